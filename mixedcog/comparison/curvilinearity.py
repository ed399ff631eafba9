"""Whether the linear mixed model misleads on a score, and about what."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from mixedcog._warn import warn
from mixedcog.comparison.checks import refuse_sampling_weights
from mixedcog.comparison.criteria import criteria, displayed
from mixedcog.comparison.effect_tests import effect_contrasts, effect_tests
from mixedcog.comparison.skew import DECISIVE_AIC, charged_aic, could_be_skew, gain_within_classes
from mixedcog.comparison.summarised import Summarised
from mixedcog.mixing import LatentClasses
from mixedcog.models.latent_process import LatentProcessModel
from mixedcog.models.results import MixedResults
from mixedcog.observation.threshold import MAX_LEVELS
from mixedcog.plotting.links import plot_links
from mixedcog.report import Report, Table, format_number, format_pvalue
from mixedcog.results.estimand import normal_quantile
from mixedcog.results.smooth_terms import is_basis
from mixedcog.spec.learn import outcome_of

_LINEAR = "linear"
_FEW_LEVELS = 6


@dataclass(frozen=True, eq=False, repr=False)
class CurvilinearityCheck(Summarised):
    """One model under the linear link and under curved ones.

    Attributes
    ----------
    fits : dict of str to MixedResults
        By link: ``"linear"``, and ``"beta"`` and ``"threshold"`` where they suit the score.
    table : DataFrame
        The fit of each link, as from ``compare``.
    effects : DataFrame
        One row a fixed effect; the columns are each link's ``estimate``, ``se``, ``z`` and
        ``pvalue``.
    tests : DataFrame
        One row a covariate or an interaction, with all its columns tested together; the columns
        are each link's ``chi2``, ``df``, ``pvalue`` and ``sign``. The verdict rests on these.
    at : Series
        For the effects that are taken at the mean of a variable they interact with, where.
    alpha : float
        The level of the Wald tests.
    notes : tuple of str
        Why a link was left out.
    gain_with_classes : float or None
        The AIC that a curved link still gains when latent classes allow for a skewed population;
        None if the verdict did not need it.
    """

    fits: dict[str, MixedResults]
    table: pd.DataFrame
    effects: pd.DataFrame
    tests: pd.DataFrame
    at: pd.Series[Any]
    alpha: float
    notes: tuple[str, ...]
    gain_with_classes: float | None = None

    def _by_link(self, table: pd.DataFrame, column: str) -> pd.DataFrame:
        return pd.DataFrame({link: table[link, column] for link in self.fits})

    @property
    def estimates(self) -> pd.DataFrame:
        """The fixed effects, one column a link."""
        return self._by_link(self.effects, "estimate")

    @property
    def pvalues(self) -> pd.DataFrame:
        """Their Wald p-values."""
        return self._by_link(self.effects, "pvalue")

    @property
    def _curved(self) -> list[str]:
        return [link for link, fit in self.fits.items() if link != _LINEAR and fit.converged]

    @property
    def _charged_aic(self) -> pd.Series[float]:
        return charged_aic({x: self.fits[x] for x in (_LINEAR, *self._curved)}, self.table)

    @property
    def best(self) -> str:
        """The converged link with the lowest AIC, once thresholds pay for their empty levels."""
        return str(self._charged_aic.idxmin())

    @property
    def aic_gain(self) -> float:
        """How much lower the best link's AIC is than the linear link's."""
        aic = self.table["aic"]
        return float(aic[_LINEAR] - aic[self.best])

    @property
    def curvilinear(self) -> bool:
        """Whether a curved link wins by over 10 points of AIC, even in a skewed population."""
        aic, left = self._charged_aic, self.gain_with_classes
        return bool((aic[_LINEAR] - aic.min() if left is None else left) > DECISIVE_AIC)

    @property
    def _conclusions(self) -> pd.DataFrame:
        """The sign of each significant effect, 0 for the others, and NaN where there is no test."""
        signs, pvalues = (self._by_link(self.tests, column) for column in ("sign", "pvalue"))
        return (signs * (pvalues < self.alpha)).where(pvalues.notna())

    @property
    def changed(self) -> list[str]:
        """The effects on which the linear link and a clearly better one disagree."""
        difference = (self._conclusions[_LINEAR] - self._conclusions[self.best]).abs()
        return list(difference.index[difference > 0]) if self.curvilinear else []

    @property
    def verdict(self) -> str:
        """The answer, in plain words."""
        if not (self._curved and self.fits[_LINEAR].converged):
            return "None: the links cannot be compared, because fits did not converge."
        gain = f"{self.aic_gain:,.0f} AIC points"
        if self.best == _LINEAR:
            return "The linear mixed model is adequate: no curved link fits better."
        if not self.curvilinear and self.gain_with_classes is not None:
            return (
                f"The linear link is adequate: the {self.best} link gains {gain}, but not once "
                "latent classes allow for random effects that are not normal. That points to a "
                "skewed population, and not to a curved scale."
            )
        if not self.curvilinear:
            return (
                f"The linear mixed model is adequate: the {self.best} link gains only "
                f"{self.aic_gain:.1f} AIC points, which chance can give."
            )
        better = f"the {self.best} link fits better by {gain}"
        if not self.changed:
            return (
                f"The score is curvilinear: {better}. No conclusion changes at the "
                f"{100 * self.alpha:g}% level, but report the {self.best} fit, whose effect sizes "
                "and predictions are the more reliable."
            )
        changes = " ".join(map(self._change, self.changed))
        return (
            f"The linear mixed model misleads here: {better}. {changes} Report the {self.best} fit."
        )

    def _change(self, name: str) -> str:
        conclusions = {link: self._conclusions[link][name] for link in self.fits}
        linear, best = (_p(self.tests[link, "pvalue"][name]) for link in (_LINEAR, self.best))
        if not conclusions[_LINEAR]:
            what = "is missed by the linear link"
        elif conclusions[self.best]:
            what = "has the opposite sign under the linear link"
        elif not any(conclusions[link] for link in self._curved):
            what = "is a finding of the linear link alone"
        else:
            what = "is a finding of the linear link that the best link does not share"
        return f"{name} {what} ({linear}, against {best})."

    def _label(self, name: str) -> str:
        return f"{name} at {self.at[name]}" if name in self.at else name

    def _effects_tables(self) -> list[Table]:
        estimates = pd.DataFrame(
            {
                link: [
                    format_number(estimate) + (f" ({format_number(se)})" if np.isfinite(se) else "")
                    for estimate, se in self.effects[link][["estimate", "se"]].to_numpy()
                ]
                for link in self.fits
            },
            index=self.effects.index,
        )
        pvalues = self._by_link(self.tests, "pvalue").map(format_pvalue)
        pvalues.insert(0, "df", self.tests[_LINEAR, "df"].map(str))
        if self.changed:
            pvalues["Conclusion"] = np.where(pvalues.index.isin(self.changed), "changes", "same")
        units = "In each link's own latent units, not points of the score."
        joint = "Each tests all of an effect's terms, averaged over what it interacts with."
        if len(self.at):
            units += " Where 0 is outside a variable's range, effects are taken at its mean."
        return [
            Table("Fixed effects (standard errors)", estimates.rename(index=self._label), [units]),
            Table("Wald p-values", pvalues, [joint]),
        ]

    def summary(self) -> Report:
        """The verdict, the fit of each link and the effects side by side."""
        linear = self.fits[_LINEAR]
        facts = [
            ("Formula", linear.model.formula),
            ("Data", f"{linear.nobs:,} rows, {linear.n_groups:,} subjects"),
            ("Verdict", self.verdict),
        ]
        reading = "Lower is better."
        if self.table.attrs["likelihood"] == "discrete":
            reading += " All use the discrete likelihood, so that they can be compared."
        if self.best != self.table["aic"][self._charged_aic.index].idxmin() or (
            self.aic_gain > DECISIVE_AIC and not self.curvilinear and self.gain_with_classes is None
        ):
            reading += (
                " Thresholds gain from ruling out scores that happen not to occur, so the verdict "
                "counts a parameter for each."
            )
        if self.gain_with_classes is not None:
            reading += (
                f" With latent classes under each link, a curved one gains "
                f"{self.gain_with_classes:,.1f} points."
            )
        tables = [Table("Fit", displayed(self.table), [reading])]
        tables += self._effects_tables() if len(self.effects) else []
        alerts: list[str] = []
        notes = list(self.notes)
        for link, fit in self.fits.items():
            for kind, message in fit.findings:
                if kind != "note":
                    (alerts if kind == "convergence" else notes).append(f"{link} link: {message}")
        title = f"Curvilinearity of {linear.structure.design.response_name}"
        return Report(title, facts, tables, notes, alerts)

    def plot(self, ax: Axes | None = None) -> Figure:
        """Overlay the fitted links, as ``plot_links`` does."""
        return plot_links(self.fits, ax=ax)


def _p(pvalue: float) -> str:
    text = format_pvalue(pvalue)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def _curved_links(model: LatentProcessModel) -> tuple[list[str], tuple[str, ...]]:
    """The links that suit the score, and why any other does not."""
    structure = model.structure
    outcome = outcome_of(structure.design, model.rows, structure.observation.score_range)
    n_levels = len(outcome.values)
    grid = None if structure.observation.levels is None else outcome.grid
    if grid is None or n_levels > MAX_LEVELS or not grid.holds(outcome.values).all():
        note = f"Thresholds were not fitted: they need at most {MAX_LEVELS} scores, in equal steps."
        return ["beta"], (note,)
    if n_levels <= _FEW_LEVELS:
        return ["threshold"], (f"The Beta link was not fitted: {n_levels} levels are too few.",)
    if outcome.score_range is None:
        return ["threshold"], ("The Beta link was not fitted: it needs score_range.",)
    return ["beta", "threshold"], ()


def _effects(fit: MixedResults, at_means: pd.DataFrame) -> pd.DataFrame:
    columns = {"estimate": fit.params, "se": fit.bse, "z": fit.tvalues, "pvalue": fit.pvalues}
    table = pd.DataFrame(columns).loc[fit.fe_params.index]
    table = table[~table.index.isin(fit.params.index[is_basis(fit)])]
    moved = at_means.index.intersection(table.index)
    table.loc[moved] = at_means.loc[moved, list(columns)].astype(float)
    return table


def check_curvilinearity(
    formula: str,
    data: pd.DataFrame,
    score_range: tuple[float, float] | None = None,
    *,
    alpha: float = 0.05,
    eval_env: int = 0,
    **options: Any,
) -> CurvilinearityCheck:
    """Find out whether the linear mixed model misleads on these data.

    Fits the model with the linear link, the Beta link (above six levels) and thresholds
    (for scores in equal steps), and compares their fit and each Wald test.

    Parameters
    ----------
    formula : str
        Such as ``"mmse ~ age*educ + (age|id)"``.
    data : DataFrame
    score_range : (float, float), optional
        The lowest and the highest possible score. The Beta link needs it.
    alpha : float
        The level at which an effect counts as a finding.
    eval_env, **options
        As in :meth:`LatentProcessModel.from_formula`, but for ``link`` and ``weights``.

    Returns
    -------
    CurvilinearityCheck
        Print it for the verdict. ``changed`` lists the effects whose conclusion changes.

    Notes
    -----
    A conclusion changes when an effect is significant under only one of the linear and the best
    link, or has opposite signs, and the best link wins by more than 10 points of AIC. All the terms
    of a covariate, such as a spline's, are tested together and averaged over what it interacts
    with, so the verdict does not depend on the origin or the basis of time.

    A skewed population can give a curved link a modest gain. So a gain of under 1 point a subject
    counts only if it remains when each link has two, three and perhaps four latent classes.
    """
    normal_quantile(alpha)
    if "link" in options:
        raise TypeError("check_curvilinearity chooses the links. For others, use compare.")
    options |= {"score_range": score_range, "eval_env": eval_env + 1}
    models = {_LINEAR: LatentProcessModel.from_formula(formula, data, link=_LINEAR, **options)}
    refuse_sampling_weights(models[_LINEAR], formula)
    if names := models[_LINEAR].design.tests:
        raise ValueError(
            f"check_curvilinearity takes one score, such as {names[0]!r}. Check each test apart, "
            "or fit them together under each link and use compare."
        )
    links, notes = _curved_links(models[_LINEAR])
    # Not a comprehension, whose frame would come between the formula and its caller.
    for link in links:
        models[link] = LatentProcessModel.from_formula(formula, data, link=link, **options)

    fits = {link: model.fit_quietly() for link, model in models.items()}
    if failed := [link for link, fit in fits.items() if not fit.converged]:
        warn(
            f"The fit did not converge under the {' and '.join(failed)} link. The summary says "
            "what to try.",
            ConvergenceWarning,
        )
    at_means = {link: fit.effects_at_means() for link, fit in fits.items()}
    effects = pd.concat({link: _effects(fits[link], at_means[link]) for link in fits}, axis=1)
    linear = fits[_LINEAR]
    contrasts, at = effect_contrasts(linear), at_means[_LINEAR]["at"]
    tests = pd.concat({link: effect_tests(fit, contrasts) for link, fit in fits.items()}, axis=1)
    check = CurvilinearityCheck(fits, criteria(fits), effects, tests, at, alpha, notes)
    if linear.structure.varying_names or not linear.structure.random_names:
        return check

    aic = check._charged_aic
    gains = aic[_LINEAR] - aic.drop(_LINEAR)
    if not could_be_skew(gains, linear.n_groups):
        return check
    options |= {"mixing": LatentClasses(2), "latent_scale": "residual"}
    for link in models:
        models[link] = LatentProcessModel.from_formula(formula, data, link=link, **options)
    return replace(check, gain_with_classes=gain_within_classes(gains, models))
