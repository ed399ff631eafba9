"""The results of a bootstrap."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from mixedcog.formula.derived import shown
from mixedcog.report import Report, Table, format_number
from mixedcog.results.estimand import normal_quantile
from mixedcog.results.fit import Fit
from mixedcog.results.replicates import Replicate
from mixedcog.spec.outer_groups import outer_groups

_EVENTS = {
    "cut": (
        "lacked a score. The cuts on its two sides then coincide; a cut with no score beyond it "
        "is infinite, and counts in the interval but not in the SE."
    ),
    "boundary": "ended on a boundary, such as a variance of 0, and are kept.",
    "separation": (
        "had a coefficient that runs to infinity. They are kept, and inflate its SE: use the "
        "interval."
    ),
    "components": "had an empty or repeated component, whose values are arbitrary.",
}
# An interval's end rests on too few replicates if fewer than this lie beyond it.
_FEWEST_IN_TAIL = 5


class BootstrapResults:
    """The estimates from refits to resampled subjects. Made by a fit's ``bootstrap``.

    Attributes
    ----------
    n : int
        The number of replicates asked for.
    failures : Series
        Why each failed replicate failed, by its number. These are in no statistic.
    """

    def __init__(
        self,
        results: Fit,
        replicates: Sequence[Replicate],
        searched: bool,
        estimates: pd.Series[float],
        errors: pd.Series[float],
    ) -> None:
        self.n = len(replicates)
        self._estimates, self._model_errors = estimates, errors
        self._formula = results.model.formula
        self._drawn = f"{results.n_groups:,} subjects"
        if part := outer_groups(results.structure):
            size, grouping = min(zip(part.counts, part.groupings, strict=True))
            self._drawn = f"{size:,} whole groups ({grouping.name})"
        self._is_mixture, self._searched = results.structure.layout.n_components > 1, searched
        self._events = Counter(event for replicate in replicates for event in replicate.events)
        failed = {k: x.failure for k, x in enumerate(replicates) if x.params is None}
        self.failures = pd.Series(failed, dtype=str, name="cause").rename_axis("replicate")
        self._values = pd.DataFrame(
            [x.params for x in replicates if x.params is not None],
            pd.Index([k for k in range(self.n) if k not in failed], name="replicate"),
            self._estimates.index,
            dtype=float,
        )

    def __repr__(self) -> str:
        return f"<bootstrap of {self._formula!r}: {self.n} replicates, {self.n_failed} failed>"

    @property
    def n_failed(self) -> int:
        """The number of replicates that could not be fitted, or did not converge."""
        return len(self.failures)

    @property
    def params(self) -> pd.DataFrame:
        """A row for each replicate that succeeded; the columns are the parameters or statistic.

        Where a replicate lacks a score, the cuts on its two sides are equal. A cut with no
        score beyond it is NaN.
        """
        return self._values.where(np.isfinite(self._values))

    @property
    def bse(self) -> pd.Series[float]:
        """The standard deviation of each parameter over the replicates that have it."""
        return self.params.std()

    def cov_params(self) -> pd.DataFrame:
        """The covariance of each pair of parameters, over the replicates that have both."""
        return self.params.cov(min_periods=2)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Percentile intervals, in columns 0 and 1.

        An end is infinite for a cut that more than ``alpha / 2`` of the replicates lost.
        """
        normal_quantile(alpha)
        values, tails = self._values.to_numpy(), [alpha / 2, 1 - alpha / 2]
        bounds = np.full((2, values.shape[1]), np.nan)
        if len(values) > 1:
            with np.errstate(invalid="ignore"):
                low, high, between = (
                    np.quantile(values, tails, axis=0, method=method)
                    for method in ("lower", "higher", "linear")
                )
            bounds = np.select(
                [np.isinf(low), np.isinf(high), low == high], [low, high, low], between
            )
        return pd.DataFrame(bounds.T, index=self._estimates.index)

    def summary(self, alpha: float = 0.05) -> Report:
        """The estimates with both kinds of standard error, and percentile intervals."""
        bounds, level = self.conf_int(alpha), f"{100 * (1 - alpha):g}%"
        numbers = {
            "Estimate": self._estimates,
            "Model SE": self._model_errors,
            "Bootstrap SE": self.bse,
            f"{level} lower": bounds[0],
            f"{level} upper": bounds[1],
        }
        cells = pd.DataFrame(numbers).map(format_number)
        if (index := cells.index).nlevels > 1:
            labels = [", ".join(map(shown, key)) for key in index]
            cells.index = pd.Index(labels, name=", ".join(str(x) for x in index.names if x))
        facts = [
            ("Formula", self._formula),
            (
                "Replicates",
                f"{self.n:,}, each of {self._drawn} drawn with replacement",
            ),
            ("Failed", f"{self.n_failed:,}"),
            ("Intervals", "percentile"),
        ]
        return Report(
            "Bootstrap over subjects",
            facts,
            [Table("", cells.loc[:, (cells != "").any() | (cells.columns != "Model SE")])],
            list(self._notes(alpha)),
            [self.failure_message] if self.n_failed else [],
        )

    @property
    def failure_message(self) -> str:
        """How many replicates failed, and the commonest causes."""
        causes = self.failures.value_counts().head(3).items()
        return (
            f"{self.n_failed:,} of {self.n:,} replicates failed and are left out, so the spread "
            "may be understated. " + " ".join(f"In {count:,}: {cause}" for cause, count in causes)
        ).strip()

    def _notes(self, alpha: float) -> Iterator[str]:
        for event, text in _EVENTS.items():
            if self._events[event]:
                yield f"{self._events[event]:,} of the replicates {text}"
        if self._is_mixture:
            yield "Components are matched to the fit's by the subjects that they share."
        if self._is_mixture and not self._searched:
            yield (
                "Each replicate climbed from the fit's estimates to the nearest maximum, so the "
                "spread leaves out any doubt about which maximum is the best."
            )
        if len(self._values) < (needed := round(2 * _FEWEST_IN_TAIL / alpha)):
            yield f"These intervals are rough: use at least {needed:,} replicates."
