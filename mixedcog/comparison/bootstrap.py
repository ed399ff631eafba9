"""The parametric bootstrap test of the number of components."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from mixedcog._typing import FloatArray
from mixedcog._warn import warn
from mixedcog.comparison.likelihood_ratio import describe, ordered, ratio
from mixedcog.comparison.summarised import Summarised
from mixedcog.models.base import MixedModel
from mixedcog.models.results import MixedResults
from mixedcog.parallel import Seed, check_count, run_tasks, seeds
from mixedcog.params.layout import Point
from mixedcog.report import Report
from mixedcog.results.fitting import maxima
from mixedcog.spec.draws import simulated_rows

_SAME_FIT = 0.05
_MOST_FAILURES = 0.1


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapLikelihoodRatioTest(Summarised):
    """The outcome of ``bootstrap_lr_test``.

    Attributes
    ----------
    statistic : float
        Twice the difference in log-likelihood.
    replicates : ndarray
        The statistic of each simulated data set whose fits converged.
    n_failed : int
        The other data sets.
    small, large : str
        The two fits, in words.
    """

    statistic: float
    replicates: FloatArray
    n_failed: int
    small: str
    large: str

    @property
    def pvalue(self) -> float:
        """The share of statistics at least as large as the observed one, itself included."""
        return float(np.mean(np.append(self.replicates >= self.statistic, True)))

    @property
    def distribution(self) -> str:
        """The reference distribution."""
        return f"parametric bootstrap, {len(self.replicates):,} replicates"

    def summary(self) -> Report:
        """The test as text, HTML or LaTeX."""
        facts = [
            ("Smaller", self.small),
            ("Larger", self.large),
            ("Statistic", f"{self.statistic:.3f}"),
            ("Reference", f"{self.distribution}; {self.n_failed:,} failed"),
            ("95th percentile", f"{np.quantile(self.replicates, 0.95):.3f}"),
            ("p-value", f"{self.pvalue:.3g}"),
        ]
        notes = []
        if self.replicates.max() < self.statistic:
            notes.append(
                "No replicate reached the statistic, so the p-value is the least that this many "
                "replicates can give."
            )
        return Report("Bootstrap likelihood-ratio test", facts, notes=notes)


def _replicate(
    null: MixedModel, point: Point, n_components: int, seed: np.random.SeedSequence
) -> float:
    """The statistic of one data set drawn from the null; NaN if a fit fails."""
    rows = simulated_rows(null, point, np.random.default_rng(seed))
    try:
        model = null.with_rows(rows)
        small, large = maxima(model, [model.structure.mixing.n_components, n_components]).values()
    except ValueError:
        return np.nan
    return ratio(small.value, large.value) if small.converged and large.converged else np.nan


def bootstrap_lr_test(
    small: MixedResults,
    large: MixedResults,
    n: int = 199,
    *,
    rng: Seed = None,
    n_jobs: int | None = None,
) -> BootstrapLikelihoodRatioTest:
    """Test G classes or mass points against more, for which no chi-square is valid.

    Scores are drawn from the smaller fit at the observed visits, and both models are
    fitted to each draw with the full search for the best maximum.

    Parameters
    ----------
    small, large : results
        Fits of one model with two numbers of components. A fit with Gaussian random
        effects counts as one class.
    n : int
        The number of simulated data sets. The p-value is at least ``1 / (n + 1)``.
    rng : int or numpy.random.Generator, optional
        The seed.
    n_jobs : int, optional
        The number of worker processes; -1 uses every core. It does not change the result.

    Returns
    -------
    BootstrapLikelihoodRatioTest
        With ``statistic``, ``pvalue``, ``replicates`` and ``n_failed``.
    """
    tasks = seeds(rng, check_count("n", n))
    small, large, _ = ordered(small, large)
    fewer, more = (fit.structure.mixing.n_components for fit in (small, large))
    if fewer >= more:
        raise ValueError(
            "bootstrap_lr_test needs two fits that differ in their number of classes or mass "
            f"points, and in nothing else; these have {fewer} and {more}. Use lr_test."
        )
    # This fit has the larger model's design, as the replicates must.
    null = large.model.with_components(fewer).fit_quietly(cov_type="nonrobust")
    if null.n_marginal != small.n_marginal or abs(null.llf - small.llf) > _SAME_FIT:
        raise ValueError(
            "The two fits must differ in their number of components alone, but the smaller is "
            f"{describe(small)}, and the larger with as many is {describe(null)}. Take both from "
            "select_components(...).results."
        )

    replicate = partial(_replicate, null.model, null.point, more)
    statistics = np.fromiter(run_tasks(replicate, tasks, n_jobs, "Bootstrap test"), float)
    replicates = statistics[~np.isnan(statistics)]
    n_failed = n - len(replicates)
    if not len(replicates):
        raise ValueError(f"None of the {n} replicates converged. Simplify the model.")
    if n_failed > _MOST_FAILURES * n:
        warn(
            f"{n_failed} of {n} replicates did not converge and were left out, so the p-value is "
            "not reliable. Simplify the model.",
            ConvergenceWarning,
        )
    return BootstrapLikelihoodRatioTest(
        ratio(small.llf, large.llf), replicates, n_failed, describe(small), describe(large)
    )
