"""The options and names that users bring from lcmm, lme4, gamlss and statsmodels."""

import difflib
import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

from mixedcog.observation import Observation, by_name
from mixedcog.observation.link import Link
from mixedcog.observation.splines import Splines

_ADVICE = {
    "re_formula vc_formula random exog_re": (
        "Random effects go in the formula, as in 'mmse ~ age + (age|id)'."
    ),
    "subject id group": "Name the subjects in the formula, as in 'mmse ~ age + (1|id)'.",
    "ng classmb mixture n_classes": (
        'For latent classes, pass mixing=LatentClasses(2, membership="sex", varying="age").'
    ),
    "k n_components": "Pass mixing=MassPoints(K) or mixing=LatentClasses(G).",
    "range max_score maximum bd trials size": "Pass score_range=(lowest, highest).",
    "intnodes knots": "Pass link=mixedcog.links.Splines(knots=...).",
    "nwg": (
        "For a covariance that is proportional between classes, pass "
        'mixing=LatentClasses(2, covariance="proportional").'
    ),
    "cor correlation corstruct cov_struct": (
        'For serial correlation, pass serial=mc.AR1("t") or serial=mc.Brownian("t").'
    ),
    "randomy": 'For a random intercept of each test\'s own, pass specific="(1|id)".',
    "contrast": 'For an effect that differs between tests, pass specific="sex".',
    "survival surv survobject timevar timedepvar cause": (
        'For a joint model, pass event=mc.Event("Surv(entry, exit, status) ~ sex", time="t").'
    ),
    "hazard hazardtype hazardnodes hazardrange logscale": (
        'The baseline hazard is an option of the event: event=mc.Event("Surv(exit, status) ~ '
        'sex", time="t", baseline="weibull"), or "piecewise" or "splines".'
    ),
    "fixed": "The formula is the first argument, as in 'mmse ~ age + (age|id)'.",
    "sigma_formula sigma_fo dispformula": 'Pass sigma="age".',
    "nu_formula nu_fo": 'Pass nu="age".',
    "na_action": 'Pass missing="drop" or missing="raise".',
    "b start": "Pass starting values to fit(), as start_params=.",
    "maxiter cov_type start_params": "That is an option of fit().",
    "reml": "The default is maximum likelihood. For REML, call fit(reml=True).",
    "idiag": "For uncorrelated random effects, write (age||id).",
    "offset": "Write offset(x) in the formula.",
    "family nu tau": "A family, with its nu and tau, is an option of MixedGAMLSS.",
    "latent_scale": "That is an option of LatentProcessModel.",
    "method optimizer nagq control convb convl convg nmc methinteg": (
        "The optimiser and the quadrature need no settings; leave it out."
    ),
}
_ADVICE_BY_OPTION = {name: text for names, text in _ADVICE.items() for name in names.split()}

_FAMILY_NAMES = {"gaussian": "normal", "no": "normal", "bi": "binomial", "bb": "betabinomial"}
_FAMILY_NAMES |= {"bernoulli": "binomial", "tf": "t", "student": "t", "studentt": "t"}
_FAMILY_NAMES |= {"shasho": "shash"}
_LINK_NAMES = {"thresholds": "threshold", "spline": "splines", "identity": "linear"}
_LCMM_SPLINES = re.compile(r"(\d+)-(quant|equi|manual)-splines")


def explains_options[**P, T](method: Callable[P, T]) -> Callable[P, T]:
    """Make a method say what to write in place of an option that it does not take."""
    parameters = inspect.signature(method).parameters
    keywords = [name for name, x in parameters.items() if x.kind is x.KEYWORD_ONLY]
    n_positional = len(parameters) - len(keywords)

    @functools.wraps(method)
    def checked(*args: P.args, **options: P.kwargs) -> T:
        if len(args) > n_positional:
            raise TypeError(
                f"{method.__name__}() takes its options by keyword, not by position: "
                f"{', '.join(f'{name}=' for name in keywords)}."
            )
        for name in options:
            if name not in parameters:
                close = difflib.get_close_matches(name.lower(), parameters, 1)
                advice = _ADVICE_BY_OPTION.get(name.lower().replace(".", "_")) or (
                    f"Did you mean {close[0]!r}?" if close else f"It takes {', '.join(keywords)}."
                )
                raise TypeError(
                    f"{method.__name__}() got an unexpected keyword argument {name!r}. {advice}"
                )
        return method(*args, **options)

    return checked


def _plain(name: object) -> str:
    return re.sub(r"[-_ ()]", "", str(name).lower())


def read_link(link: Any) -> Link:
    """The link that a user asked for, by its name here or in lcmm."""
    if isinstance(link, type) and issubclass(link, Link):
        return link()
    if isinstance(link, Link):
        return link
    if match := _LCMM_SPLINES.fullmatch(str(link)):
        if match[2] == "manual":
            raise ValueError(f"link={link!r} needs its knots. {_ADVICE_BY_OPTION['knots']}")
        return Splines(int(match[1]), "equal" if match[2] == "equi" else "quantile")
    if (name := _plain(link)) in ("logit", "probit"):
        raise ValueError(
            f"link={link!r} could mean two models. For a cumulative {name} model, pass "
            f"link=mixedcog.links.Threshold({name!r}); for items correct out of a total, use "
            f'MixedGAMLSS with family="binomial" and link={name!r}.'
        )
    found = by_name(_LINK_NAMES.get(name, link), "link")()
    assert isinstance(found, Link)
    return found


def read_family(family: Any, link: Any) -> Observation:
    """The family that a user asked for, by its name here or in R, or as statsmodels' object."""
    if _is_from_statsmodels(family):
        family = family() if isinstance(family, type) else family
        family, link = type(family).__name__, family.link if link is None else link
    if _is_from_statsmodels(link):
        link = getattr(link, "__name__", type(link).__name__)
    kind = by_name(_FAMILY_NAMES.get(_plain(family), family), "family")
    return kind.with_link(None if link is None else str(link).lower())


def _is_from_statsmodels(value: object) -> bool:
    return getattr(value, "__module__", "").startswith("statsmodels.genmod.families")
