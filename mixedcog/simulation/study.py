"""What a simulation study found, with Monte Carlo errors."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from mixedcog._typing import FloatArray
from mixedcog._warn import warn
from mixedcog.observation.errors import NORMAL
from mixedcog.parallel import check_count
from mixedcog.report import Report
from mixedcog.results.estimand import intervals
from mixedcog.simulation.display import plot_study, summarise_study
from mixedcog.simulation.trial import Outcome, Target, Trial

_KEYS = ["n_subjects", "model", "term"]


def _estimates(
    targets: Sequence[Target], outcomes: Sequence[Outcome], alpha: float
) -> pd.DataFrame:
    samples = pd.DataFrame([x[:2] for x in outcomes], columns=["n_subjects", "sample"])
    frame = samples.merge(pd.DataFrame(targets), how="cross")
    estimate = np.ravel([x.estimates for x in outcomes])
    error = np.ravel([x.errors for x in outcomes])
    kinds = frame.pop("kind")
    frame["estimate"], frame["se"] = estimate, error
    frame["pvalue"] = np.where(kinds == "coefficient", 2 * ndtr(-np.abs(estimate / error)), np.nan)
    bounds = intervals(estimate, error, kinds.tolist(), alpha)
    for row, outcome in enumerate(outcomes):
        for position, lower, upper in outcome.limits:
            bounds[row * len(targets) + position] = lower, upper
    frame[["ci_lower", "ci_upper"]] = bounds
    frame["failure"] = [reason for x in outcomes for reason in x.failures]
    return frame


def _performance(estimates: pd.DataFrame, alpha: float) -> pd.DataFrame:
    truth, failed = estimates["truth"], estimates["failure"] != ""
    covered = truth.between(estimates["ci_lower"], estimates["ci_upper"])
    by_fit = pd.DataFrame(
        {
            "rejection": (1.0 * (estimates["pvalue"] < alpha)).mask(estimates["pvalue"].isna()),
            "coverage": (1.0 * covered).mask(truth.isna()),
            "estimate": estimates["estimate"],
            "se": estimates["se"],
        }
    ).mask(failed)
    groups = by_fit.assign(truth=truth, failed=failed).groupby(
        [estimates[key] for key in _KEYS], sort=False
    )
    mean, count, spread = groups.mean(), groups["estimate"].count(), groups["estimate"].std()
    true = groups["truth"].first()

    def share_error(name: str) -> pd.Series[float]:
        return (mean[name] * (1 - mean[name]) / count) ** 0.5

    return pd.DataFrame(
        {
            "truth": true,
            "rejection": mean["rejection"],
            "rejection_mcse": share_error("rejection"),
            "bias": mean["estimate"] - true,
            "bias_mcse": (spread / count**0.5).mask(true.isna()),
            "coverage": mean["coverage"],
            "coverage_mcse": share_error("coverage"),
            "mean_estimate": mean["estimate"],
            "sd_estimate": spread,
            "mean_se": mean["se"],
            "fits": count,
            "failed": groups["failed"].sum(),
        }
    )


def _crossing(curve: pd.DataFrame, power: float) -> tuple[float, float]:
    """The size from which a power curve stays at ``power`` or more, and its Monte Carlo error."""
    curve = curve[curve["rejection"].notna()]
    count = curve["fits"].to_numpy(float)
    # Half a sample keeps a rate of 0 or 1 finite on the probit scale.
    rate: FloatArray = np.clip(curve["rejection"].to_numpy(), 0.5 / count, 1 - 0.5 / count)
    short = np.flatnonzero(rate < power)
    if not short.size or short[-1] == len(rate) - 1:
        return np.nan, np.nan
    pair = slice(short[-1], short[-1] + 2)
    root = np.sqrt(curve.index.get_level_values("n_subjects").to_numpy(float)[pair])
    probit = ndtri(rate[pair])
    errors = np.sqrt(rate * (1 - rate) / count)[pair] / np.exp(NORMAL.log_pdf(probit))
    share = (ndtri(power) - probit[0]) / (probit[1] - probit[0])
    weights = np.array([1 - share, share])
    slope = 2 * (weights @ root) * (root[1] - root[0]) / (probit[1] - probit[0])
    return float(np.ceil((weights @ root) ** 2)), float(slope * np.linalg.norm(weights * errors))


class Study:
    """The results of `run_study`. It prints as its `summary`.

    Attributes
    ----------
    table : DataFrame
        One row for each ``n_subjects``, ``model`` and ``term``. Rates are from 0 to 1, each
        ``_mcse`` is a Monte Carlo standard error, and all leave out the failed fits.

        =================  ===============================================================
        ``truth``          the true value; NaN if it is unknown on that model's scale
        ``rejection``      how often the test rejects 0: type I error if true, else power
        ``bias``           ``mean_estimate - truth``
        ``coverage``       how often the interval holds the truth
        ``mean_estimate``  the mean of the estimates
        ``sd_estimate``    their SD, which ``mean_se`` should match
        ``mean_se``        the mean of the standard errors
        ``fits``           the fits that count
        ``failed``         those that raised, did not converge or gave no interval
        =================  ===============================================================

    estimates : DataFrame
        One row for each size, sample, model and term, with the reason for any ``failure``.
    population : Population
    alpha : float
    cpu_seconds : float
        The workers' processor time for all the samples, those from a checkpoint included.
        Workers that are threads of one process count each other's time too.
    """

    def __init__(self, trial: Trial, outcomes: Sequence[Outcome], alpha: float) -> None:
        self._trial, self.population, self.alpha = trial, trial.population, alpha
        self.estimates = _estimates(trial.targets, outcomes, alpha)
        self.table = _performance(self.estimates, alpha)
        self.cpu_seconds = sum(outcome.cpu_seconds for outcome in outcomes)

    @property
    def failures(self) -> pd.Series[int]:
        """The number of failed fits, by size, model, term and reason."""
        failed = self.estimates[self.estimates["failure"] != ""]
        return failed.groupby([*_KEYS, "failure"], sort=False).size().rename("count")

    def data(self, n_subjects: int, sample: int) -> pd.DataFrame:
        """The data behind a row of ``estimates``, such as one whose fit failed."""
        return self._trial.data(
            check_count("n_subjects", n_subjects), check_count("sample", sample, 0)
        )

    def subjects_needed(self, power: float = 0.8) -> pd.DataFrame:
        """The sample size that gives this power, for each model and each term that has an effect.

        It is interpolated between the two simulated sizes on either side, with the probit of
        the power linear in the square root of the size, as it is for a Wald test.

        Returns
        -------
        DataFrame
            Columns ``n_subjects`` and ``mcse``. NaN, with a warning, where the sizes do not
            lie on both sides of the answer.
        """
        if not (isinstance(power, Real) and 0 < power < 1):
            raise ValueError(f"power must lie between 0 and 1, as 0.8 for 80%; got {power!r}.")
        effects = self.table[(self.table["truth"] != 0) & self.table["rejection"].notna()]
        if effects.empty:
            raise ValueError(
                "No tested term of this study has an effect, so there is no power. Give one a "
                'value with population.with_params({"term": value}).'
            )
        found = {}
        for (model, term), curve in effects.groupby(_KEYS[1:], sort=False):
            found[model, term] = _crossing(curve, power)
            if np.isnan(found[model, term][0]):
                rates = curve["rejection"]
                warn(
                    f"The power for {term} under {model!r} runs from {rates.iloc[0]:.0%} to "
                    f"{rates.iloc[-1]:.0%}. To find where it reaches {power:.0%}, add "
                    f"{'larger' if rates.iloc[-1] < power else 'smaller'} sizes to n_subjects.",
                    UserWarning,
                )
        index = pd.MultiIndex.from_tuples(found, names=_KEYS[1:])
        return pd.DataFrame(list(found.values()), index, ["n_subjects", "mcse"])

    def summary(self) -> Report:
        """The table and the failures, as text, HTML or LaTeX."""
        return summarise_study(self)

    def plot(
        self, measure: str = "rejection", *, ax: Axes | Sequence[Axes] | None = None
    ) -> Figure:
        """Draw a measure with 95% Monte Carlo intervals, by model or against the sample size.

        Parameters
        ----------
        measure : {"rejection", "bias", "coverage"}
        ax : Axes or sequence of Axes, optional
            Where to draw, one for each term; by default, in a new figure.
        """
        return plot_study(self, measure, ax)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
