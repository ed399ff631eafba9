"""The response as the user gave it, and the checks that links and families ask of it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mixedcog._typing import BoolArray, FloatArray, IntArray
from mixedcog.formula.codes import MISSING_CODES, stray_code
from mixedcog.formula.errors import count
from mixedcog.observation.grid import Grid, find_grid
from mixedcog.response import distinct_values

# Beyond this size, or its inverse, squares and their sums leave floating point.
MAX_SIZE = 1e100


def checked_range(score_range: Any) -> tuple[float, float] | None:
    """The user's ``score_range`` as two floats."""
    if score_range is None:
        return None
    try:
        low, high = np.asarray(score_range, dtype=float).tolist()
        valid = bool(np.isfinite([low, high]).all() and low < high)
    except TypeError, ValueError:
        valid = False
    if not valid:
        raise ValueError(
            "score_range must be the lowest and then the highest possible score, such as "
            f"(0, 30); got {score_range!r}."
        )
    return low, high


def end_tolerance(score_range: tuple[float, float]) -> float:
    """How far from an end of the range single precision can put a score that is at it."""
    low, high = score_range
    return min(2e-7 * max(abs(low), abs(high)), 1e-5 * (high - low))


def check_size(name: str, size: float) -> None:
    """Raise if a column's values are too large or too small to compute with."""
    if size and not 1 / MAX_SIZE < size < MAX_SIZE:
        raise ValueError(
            f"{name} has values of the order of {size:.0e}, too {'small' if size < 1 else 'large'} "
            "to compute with. Recode any missing-value code as NaN, or rescale it."
        )


@dataclass(frozen=True, eq=False)
class Outcome:
    """A named response.

    Attributes
    ----------
    name : str
        As typed in the formula.
    y : ndarray
        Scores; positions among ``labels`` if there are any; successes under ``cbind``.
    trials : ndarray, optional
        Totals, under ``cbind``.
    labels : tuple, optional
        The categories of a response that is not numeric; of several tests, each one's.
    score_range : tuple, optional
        The declared range.
    repeats : ndarray, optional
        How many rows each stands for.
    source : (Index, ndarray), optional
        The index of the user's table, and each row's position in it.
    """

    name: str
    y: FloatArray
    trials: FloatArray | None = None
    labels: tuple[Any, ...] | None = None
    score_range: tuple[float, float] | None = None
    repeats: FloatArray | None = None
    source: tuple[pd.Index[Any], IntArray] | None = None

    def of_test(self, test: int, name: str, score_range: tuple[float, float] | None) -> Outcome:
        """One column of several tests' scores, without its gaps."""
        rows = np.flatnonzero(~np.isnan(self.y[:, test]))
        return Outcome(
            name,
            self.y[rows, test],
            None,
            self.labels and self.labels[test],
            score_range,
            None if self.repeats is None else self.repeats[rows],
            self.source and (self.source[0], self.source[1][rows]),
        )

    @cached_property
    def table(self) -> tuple[FloatArray, FloatArray]:
        """The distinct scores, and how often each occurs."""
        values, codes = distinct_values(self.y)
        return values, np.bincount(codes, self.repeats).astype(float)

    @property
    def values(self) -> FloatArray:
        """The distinct scores."""
        return self.table[0]

    @property
    def is_whole(self) -> bool:
        """Whether every score is a whole number."""
        return bool((self.values == np.rint(self.values)).all())

    @cached_property
    def grid(self) -> Grid | None:
        """The grid of the scores, or of all but a few; None if they are continuous."""
        if self.labels is not None or self.trials is not None:
            return Grid(0.0, 1.0)
        return find_grid(*self.table, self.score_range)

    @property
    def span(self) -> tuple[float, float]:
        """The declared range, or else the observed one."""
        if self.score_range is None or self.labels is not None:
            return float(self.values[0]), float(self.values[-1])
        return self.score_range

    def first_row(self, among: BoolArray) -> str:
        """Where the first of some rows is in the user's table, as words to add to a message."""
        if self.source is None:
            return ""
        index, positions = self.source
        first = positions[among].min()
        return f" (first in row {index[first : first + 1].tolist()[0]!r})"

    def require_range(self, model: str) -> None:
        """Raise unless the range was declared."""
        if self.score_range is None:
            raise ValueError(
                f"The {model} needs the minimum and maximum possible score of {self.name!r}, "
                "which are never guessed from the data. Pass score_range=(lowest, highest), "
                "such as (0, 30) for the MMSE."
            )

    def require_single(self, model: str) -> None:
        """Raise on a ``cbind`` response."""
        if self.trials is not None:
            raise ValueError(
                f"{self.name} gives counts out of a total, which the {model} does not take. "
                "Put one score on the left, or use the binomial or betabinomial family."
            )

    def require_numbers(self, model: str) -> None:
        """Raise unless the response is one column of numbers."""
        self.require_single(model)
        if self.labels is not None:
            raise ValueError(
                f"{self.name!r} holds categories, not numbers, so the {model} cannot model it. "
                'Use LatentProcessModel with link="threshold", or recode it as numbers.'
            )

    def require_whole(self, model: str) -> None:
        """Raise on fractional scores."""
        if not self.is_whole:
            bad = self.y[self.y != np.rint(self.y)]
            raise ValueError(
                f"The {model} needs whole-number scores, but {self.name!r} has "
                f"{count(bad.size, 'non-integer value')}, such as {bad[0]}. Use the raw count, "
                "correct or round those scores, or choose a continuous link or family."
            )

    def require_grid(self, model: str, grid: Grid | None) -> None:
        """Raise on scores that are neither whole numbers nor all on a grid."""
        if self.is_whole:
            return
        if grid is None or (grid.step == 1 and grid.origin.is_integer()):
            self.require_whole(model)
        elif (is_off := ~grid.holds(self.y)).any():
            raise ValueError(
                f"The {model} needs scores in equal steps, but {self.name!r} has "
                f"{count(int(is_off.sum()), 'value')} between its steps of {grid.step:.6g}, such "
                f"as {self.y[is_off][0]:.10g}. Correct or round those scores, or choose a "
                "continuous link or family."
            )

    def check_varies(self) -> None:
        """Raise if every score is the same, or they are too large or small to compute with."""
        shares = self.y if self.trials is None else self.y / np.maximum(self.trials, 1)
        if shares.min() == shares.max():
            value = f"{self.y[0]:g}" if self.labels is None else self.labels[int(self.y[0])]
            raise ValueError(
                f"The score {self.name!r} does not vary (it is {value} throughout), so there is "
                "nothing to model. Check the column and any subset."
            )
        check_size(f"The score {self.name!r}", float(np.abs(self.values[[0, -1]]).max()))

    def check_range(self) -> None:
        """Raise on scores outside the declared range."""
        if self.score_range is None or self.labels is not None:
            return
        low, high = self.score_range
        slack = end_tolerance(self.score_range)
        if self.values[0] < low - slack or self.values[-1] > high + slack:
            is_outside = (self.y < low - slack) | (self.y > high + slack)
            outside, n_outside = np.unique(self.y[is_outside]), int(is_outside.sum())
            shown = ", ".join(f"{value:.10g}" for value in outside[:5])
            cause = (
                "That is likely a missing-value code: recode it as NaN"
                if np.isin(outside, MISSING_CODES).any()
                else "Correct them, recode any missing-value code as NaN"
            )
            raise ValueError(
                f"{self.name!r} has {count(n_outside, 'value')} outside its range "
                f"{low:g}-{high:g}: "
                f"{shown}{', ...' if outside.size > 5 else ''}{self.first_row(is_outside)}. "
                f"{cause}, or correct score_range."
            )

    def check_missing_codes(self, fitted: FloatArray | None = None) -> None:
        """With no range declared, raise if a usual missing-value code lies apart from the rest.

        The scores of new subjects are judged together with the ``fitted`` levels.
        """
        if not (self.score_range is None and self.labels is None and self.trials is None):
            return
        values, counts = self.table
        if fitted is not None:
            values = np.union1d(values, fitted)
            # A history is too short for its counts to tell: take each new score as occasional.
            counts = np.where(np.isin(values, fitted), 100.0, 3.0)
        code = stray_code(values, counts)
        if code is not None and (fitted is None or code not in fitted):
            raise ValueError(
                f"{self.name!r} is {code:.10g} in {count(int((self.y == code).sum()), 'row')}, a "
                "usual missing-value code that lies apart from every other score. Recode it as "
                "NaN or, if it is a real score, declare a score_range that holds it."
            )
