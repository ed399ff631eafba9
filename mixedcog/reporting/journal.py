"""Models side by side, as a journal prints them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from mixedcog.formula.errors import listing
from mixedcog.parallel import check_count
from mixedcog.params.group import COMPONENT, FIXED, VARIANCES, Parameter
from mixedcog.params.link import LinkParameters
from mixedcog.report import Report, Table
from mixedcog.reporting.pooling import PooledResults
from mixedcog.reporting.sections import section_of
from mixedcog.results.confidence import conf_int
from mixedcog.results.estimand import normal_quantile
from mixedcog.results.fit import Fit
from mixedcog.results.inference import effects_at_means
from mixedcog.results.named import named
from mixedcog.results.smooth_terms import is_basis
from mixedcog.spec.event.part import event_of

Results = Fit | PooledResults
_INTERVAL = re.compile(r"(\([-$\d.]+,) ([-$\d.]+\))")


class ModelTable(Report):
    """What ``table`` returns: ``as_text()``, ``as_html()``, ``as_latex()`` or ``as_frame()``."""

    def as_text(self, width: int = 200) -> str:
        """Aligned plain text. The models stay side by side up to this width."""
        return super().as_text(width)

    def as_latex(self) -> str:
        r"""A LaTeX fragment that needs only ``\usepackage{booktabs}``. No interval is broken."""
        return _INTERVAL.sub(r"\1\\,\2", super().as_latex())

    def as_frame(self) -> pd.DataFrame:
        """The cells as text, with a column for each model."""
        return self.tables[0].copy()


def _fits(results: Results) -> list[Fit]:
    return results.fits if isinstance(results, PooledResults) else [results]


def _is_shown(fit: Fit, item: Parameter) -> bool:
    """A journal leaves out what only gives a shape, as cuts and a baseline hazard do."""
    if isinstance(fit.structure.layout.by_name[item.group], LinkParameters):
        return False
    is_described = item.group in (FIXED, COMPONENT, *fit.structure.observation.scale_names)
    return item.kind != "location" or is_described or section_of(fit, item) == VARIANCES


def _default_terms(fits: list[Fit]) -> list[str]:
    """Fixed effects, then other coefficients, then variances."""
    ranks: dict[str, int] = {}
    for fit in fits:
        plain = compress(fit.parameters.items, ~is_basis(fit))
        for item in (item for item in plain if _is_shown(fit, item)):
            rank = 0 if item.group == FIXED else 1 + (section_of(fit, item) == VARIANCES)
            ranks.setdefault(item.name, -1 if item.name == "Intercept" else rank)
    return sorted(ranks, key=ranks.__getitem__)


def _cell(numbers: Sequence[float], digits: int | None) -> str:
    """An estimate and its interval, by default to the second digit of the interval's width."""
    value, lower, upper = numbers
    if digits is None:
        width = upper - lower
        digits = int(np.clip(1 - np.floor(np.log10(width)), 2, 12)) if 0 < width < np.inf else 2
    texts = [f"{round(x, digits) + 0.0:.{digits}f}" for x in numbers]
    return texts[0] if np.isnan([value, lower, upper]).any() else "{} ({}, {})".format(*texts)


def _counts(results: Results) -> dict[str, str]:
    fits = _fits(results)
    first = fits[0]
    has_aic = len(fits) == 1 and not first.structure.design.weights
    return {
        "Subjects": f"{round(np.mean([fit.n_groups for fit in fits])):,}",
        "Rows": f"{round(np.mean([fit.nobs for fit in fits])):,}",
        "Imputations": str(len(fits)) * (len(fits) > 1),
        "AIC": f"{first.aic:.1f}" * has_aic,
    }


def _notes(models: Mapping[str, Results], labels: Mapping[str, str], alpha: float) -> Iterator[str]:
    yield f"Estimates, with {100 * (1 - alpha):g}% confidence intervals in brackets."
    units: dict[str, list[str]] = {}
    for name, results in models.items():
        structure = _fits(results)[0].structure
        observation = structure.observation
        unit = f"{observation.label}, coefficients in {observation.coefficient_scale}"
        if structure.link:
            fixed = "intercept SD" if structure.latent_scale == "intercept" else "error scale"
            unit += f" ({fixed} is 1)"
        fit = _fits(results)[0]
        if fit.estimate.integrated and fit.estimate.integrated.curves:
            unit += f", adjusted for {', '.join(fit.estimate.integrated.curves)}"
        units.setdefault(unit + ", by REML" * fit.reml, []).append(name)
    for unit, names in units.items():
        yield f"{', '.join(names)}: {unit}."
    moved = {term for x in models.values() for term in effects_at_means(_fits(x)[0]).index}
    if at_origin := [str(label) for term, label in labels.items() if term in moved]:
        yield (
            f"{', '.join(at_origin)}: the effect where the variable that it interacts with is 0, "
            "or at its origin, which may lie outside the data."
        )
    kinds = {
        (
            x.nobs,
            x.n_groups,
            x.structure.design.response_name,
            x.structure.observation.discrete,
            event_of(x.structure.parts) is None,
            x.reml and frozenset(x.structure.common_names),
        )
        for x in models.values()
        if isinstance(x, Fit)
    }
    if len(kinds) > 1:
        yield (
            "The AICs cannot be compared: the models differ in their rows, scores or events, or "
            "in the kind of likelihood (of densities or probabilities, or by REML)."
        )


def table(
    fits: Mapping[Any, Results] | Sequence[Results] | Results,
    *,
    terms: Sequence[str] | Mapping[str, str] | None = None,
    digits: int | None = None,
    alpha: float = 0.05,
    title: str = "Estimates",
) -> ModelTable:
    """Models side by side: estimates with intervals, variances, subjects, rows and AIC.

    Parameters
    ----------
    fits : dict
        Fits, or what ``pool`` made of them, under the headings of their columns.
    terms : list or dict, optional
        The parameters to show, in order; a dict also gives each a label. By default, all but
        those of a link, a smooth or a baseline hazard.
    digits : int, optional
        Decimals. By default 2, or more where an interval needs them.
    alpha : float
        The intervals cover ``1 - alpha``.
    title : str

    Returns
    -------
    ModelTable
        It prints as text, and has ``as_html()``, ``as_latex()`` and ``as_frame()``.
    """
    normal_quantile(alpha)
    digits = None if digits is None else check_count("digits", digits, 0)
    given: Any = [fits] if isinstance(fits, Results) else fits
    if isinstance(given, list | tuple):
        given = {f"model {number}": x for number, x in enumerate(given, start=1)}
    if isinstance(given, Mapping):
        firsts = named(
            {k: x.fits[0] if isinstance(x, PooledResults) else x for k, x in given.items()}
        )
    else:
        firsts = named(given)
    models: dict[str, Results] = {str(name): given[name] for name in firsts}

    wanted = _default_terms(list(firsts.values())) if terms is None else terms
    wanted = [wanted] if isinstance(wanted, str) else wanted
    labels = dict(wanted) if isinstance(wanted, Mapping) else {term: term for term in wanted}
    known = list(dict.fromkeys(name for fit in firsts.values() for name in fit.parameters.names))
    if unknown := [term for term in labels if term not in known]:
        raise ValueError(
            f"No model has the term {listing(unknown)}. Their parameters are {listing(known, 20)}."
        )
    columns = {}
    for name, results in models.items():
        bounds = conf_int(results, alpha) if isinstance(results, Fit) else results.conf_int(alpha)
        numbers = dict(zip(bounds.index, np.c_[results.params, bounds].tolist(), strict=True))
        columns[name] = [_cell(numbers[x], digits) if x in numbers else "" for x in labels]
    counts = pd.DataFrame({name: _counts(results) for name, results in models.items()})
    frame = pd.concat(
        [pd.DataFrame(columns, list(map(str, labels.values()))), counts[(counts != "").any(axis=1)]]
    )
    alerts = [f"{name} did not converge." for name, x in models.items() if not x.converged]
    return ModelTable(
        title, tables=[Table("", frame, list(_notes(models, labels, alpha)))], alerts=alerts
    )
