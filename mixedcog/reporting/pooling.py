"""Fits to multiply imputed data, as one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, overload

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from mixedcog._typing import FloatArray
from mixedcog._warn import warn
from mixedcog.formula.errors import count, listing
from mixedcog.numerics.threads import numerical_work
from mixedcog.params.link import LinkParameters
from mixedcog.report import Report, Table
from mixedcog.reporting.estimates import Estimates
from mixedcog.reporting.means import marginal_means, slopes
from mixedcog.reporting.sections import estimate_cells, section_of
from mixedcog.results.estimand import intervals
from mixedcog.results.fit import Fit
from mixedcog.results.inference import cov_params
from mixedcog.results.named import named
from mixedcog.results.one_test import takes_test
from mixedcog.results.relabel import posterior_of, relabelled
from mixedcog.results.rubin import Rubin
from mixedcog.results.smooth_terms import is_basis

_WAY_OUT = "Or pool their marginal_means() or slopes(), which are in points whatever the coding."


class PooledResults:
    """Rubin's rules over fits of one model to imputed data sets. Made by ``pool``.

    Attributes
    ----------
    fits : list of MixedResults
        With the components of any mixture in the first fit's order.
    """

    def __init__(self, fits: list[Fit]) -> None:
        self.fits, self.parameters = fits, fits[0].parameters
        values = np.array([fit.estimate.params for fit in fits])
        within = np.mean([cov_params(fit).to_numpy() for fit in fits], axis=0)
        self._rubin = Rubin(values, within, np.mean([x.df_denom for x in fits], axis=0))
        self._kinds = [item.kind for item in self.parameters.items]

    def __repr__(self) -> str:
        return f"<results of {self.fits[0].model.formula!r}, pooled over {len(self.fits)} fits>"

    def _series(self, values: FloatArray) -> pd.Series[float]:
        return pd.Series(values, self.fits[0].params_index, copy=True)

    def _tested(self, values: FloatArray) -> pd.Series[float]:
        return self._series(values).where(np.array(self._kinds) == "coefficient")

    @property
    def converged(self) -> bool:
        """Whether every fit did."""
        return all(fit.converged for fit in self.fits)

    @property
    def params(self) -> pd.Series[float]:
        """The mean of the estimates."""
        return self._series(self._rubin.estimate)

    @property
    def bse(self) -> pd.Series[float]:
        """Standard errors, within and between imputations; NaN where any fit has none."""
        return self._series(self._rubin.se)

    @property
    def frac_miss_info(self) -> pd.Series[float]:
        """The fraction of missing information: the share of each variance between imputations."""
        return self._series(self._rubin.missing)

    @property
    def df(self) -> pd.Series[float]:
        """The degrees of freedom of each interval and test."""
        return self._series(self._rubin.df)

    @property
    def tvalues(self) -> pd.Series[float]:
        """Each coefficient over its standard error."""
        return self._tested(self._rubin.statistics)

    @property
    def pvalues(self) -> pd.Series[float]:
        """Two-sided p-values of ``tvalues``, from t distributions."""
        return self._tested(self._rubin.pvalues)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of ``params``."""
        index = self.fits[0].params_index
        return pd.DataFrame(self._rubin.cov, index, index, copy=True)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """t intervals, in columns 0 and 1. Those of variances and masses stay in range."""
        bounds = intervals(self._rubin.estimate, self._rubin.widened(alpha), self._kinds, alpha)
        return pd.DataFrame(bounds, self.fits[0].params_index)

    def marginal_means(self, *args: Any, **kwargs: Any) -> Estimates:
        """Each fit's ``marginal_means``, pooled."""
        method: Callable[..., Estimates] = takes_test(marginal_means)
        return pool([method(fit, *args, **kwargs) for fit in self.fits])

    def slopes(self, *args: Any, **kwargs: Any) -> Estimates:
        """Each fit's ``slopes``, pooled."""
        method: Callable[..., Estimates] = takes_test(slopes)
        return pool([method(fit, *args, **kwargs) for fit in self.fits])

    def summary(self, alpha: float = 0.05) -> Report:
        """The pooled estimates, as text, HTML or LaTeX."""
        first, bounds = self.fits[0], self.conf_int(alpha)
        numbers = {"estimate": self.params, "se": self.bse, "p": self.pvalues}
        numbers |= {"ci_lower": bounds[0], "ci_upper": bounds[1], "fmi": self.frac_miss_info}
        plain = ~is_basis(first)
        titles = np.array([section_of(first, item) for item in self.parameters.items])
        tables = [
            Table(str(title), estimate_cells(part, alpha))
            for title, part in pd.DataFrame(numbers)[plain].groupby(titles[plain], sort=False)
        ]
        facts = [
            ("Formula", first.model.formula),
            ("Model", first.structure.observation.label),
            ("Imputations", str(len(self.fits))),
            ("Used", f"{count(first.nobs, 'row')}, {count(first.n_groups, 'subject')}"),
        ]
        notes = ["FMI is the fraction of missing information. Use about 100 × FMI imputations."]
        if not plain.all():
            notes.append("Smooths are not shown: see marginal_means() and slopes().")
        if self.bse.isna().any():
            notes.append("A parameter at a boundary, or unbounded, in any fit has no SE.")
        return Report("Pooled by Rubin's rules", facts, tables, notes, _failures(self.fits))


def _failures(fits: list[Fit]) -> list[str]:
    failed = [number for number, fit in enumerate(fits, start=1) if not fit.converged]
    return [f"These fits did not converge, and are pooled: {listing(failed)}."] * bool(failed)


def _model_of(fit: Fit) -> dict[str, Any]:
    """What gives parameters of the same names their meaning."""
    structure = fit.structure
    links = [x.link for x in structure.layout.groups if isinstance(x, LinkParameters)]
    return {
        "score": structure.design.response_name,
        "link or family": structure.observation.label,
        "reml": fit.reml,
        "latent_scale": structure.latent_scale,
        "link's knots": [np.asarray(getattr(link, "knots", [])).tolist() for link in links],
    }


def _check_alike(first: Fit, other: Fit, number: int) -> None:
    """Raise unless two fits have the same parameters, with the same meaning."""
    names = [fit.parameters.names for fit in (first, other)]
    if names[0] != names[1]:
        alone = [[x for x in own if x not in rest] for own, rest in (names, names[::-1])]
        faults = [
            f"only fit {k} has {listing(x)}" for k, x in zip((1, number), alone, strict=True) if x
        ]
        raise ValueError(
            f"Fits 1 and {number} have different parameters: {'; '.join(faults) or 'their order'}. "
            f"Fit one model to each, and merge any level or score that only some have. {_WAY_OUT}"
        )
    for what, own in _model_of(first).items():
        if own != (theirs := _model_of(other)[what]):
            raise ValueError(
                f"Fits 1 and {number} differ in their {what}: {own!r} and {theirs!r}. Give each "
                f"the same. {_WAY_OUT}"
            )
    design = first.structure.design
    probe = {
        name: [x.mode] * 3 if x.levels else [x.min, x.mean, x.max]
        for name, x in design.variables.items()
    }
    coded = [fit.structure.design.rows(probe).matrices for fit in (first, other)] if probe else []
    for part in coded[0] if coded else ():
        agrees = np.isclose(coded[0][part], coded[1][part], rtol=1e-6).all(axis=0)
        if not agrees.all():
            raise ValueError(
                f"Fits 1 and {number} code {design.parts[part].names[agrees.argmin()]!r} "
                "differently, because each took its centre, scale or knots from its own imputed "
                f"values. State them in the formula, as in I(bmi - 25). {_WAY_OUT}"
            )


def _in_first_order(fits: list[Fit]) -> list[Fit]:
    """The fits with their components matched to the first's, by the subjects that they share."""
    first = fits[0]
    if first.point.n_components == 1:
        return fits
    matched = [first]
    with numerical_work():
        reference = posterior_of(first)
        for number, fit in enumerate(fits[1:], start=2):
            if not fit.model.rows.ids.equals(first.model.rows.ids):
                raise ValueError(
                    f"Fits 1 and {number} have different subjects, so their "
                    f"{first.structure.mixing.plural} cannot be matched. {_WAY_OUT}"
                )
            overlap = (reference * fit.model.grouped.weights) @ posterior_of(fit).T
            matched.append(type(fit)(fit.model, relabelled(fit, overlap)))
    return matched


@overload
def pool(fits: Iterable[Estimates]) -> Estimates: ...
@overload
def pool(fits: Iterable[Fit]) -> PooledResults: ...
def pool(fits: Iterable[Any]) -> PooledResults | Estimates:
    """Combine the analyses of multiply imputed data sets by Rubin's rules.

    Parameters
    ----------
    fits : iterable
        For each imputation, the fit of one model, or the same ``marginal_means`` or ``slopes``.
        Classes and mass points are matched between fits by the subjects that they share.

    Returns
    -------
    PooledResults or Estimates
        Both have ``params``, ``bse``, ``conf_int()``, ``summary()`` and ``frac_miss_info``.

    Raises
    ------
    ValueError
        If the fits' parameters differ in name or in meaning.
    """
    if not isinstance(fits, Iterable):
        raise TypeError(
            f"pool takes a list, with a fit for each imputation; got {type(fits).__name__}."
        )
    given = list(fits.values() if isinstance(fits, Mapping) else fits)
    if len(given) < 2:
        raise ValueError(f"pool needs the fits of at least 2 imputations; got {len(given)}.")
    if all(isinstance(item, Estimates) for item in given):
        first: Estimates = given[0]
        return first.pooled_with(given[1:])
    checked = list(named({f"fit {k}": fit for k, fit in enumerate(given, start=1)}).values())
    for number, fit in enumerate(checked[1:], start=2):
        _check_alike(checked[0], fit, number)
    for message in _failures(checked):
        warn(message, ConvergenceWarning)
    return PooledResults(_in_first_order(checked))
