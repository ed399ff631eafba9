"""The rows that an observation block works on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from mixedcog._typing import FloatArray, IntArray

T = TypeVar("T")


def distinct_values(y: FloatArray) -> tuple[FloatArray, IntArray]:
    """The sorted distinct values, and the position of each element among them."""
    low = y.min()
    steps = (y - low).astype(np.intp) if y.max() - low < 4 * len(y) + 1000 else None
    if steps is None or not np.array_equal(steps + low, y):
        return np.unique(y, return_inverse=True)
    occurs = np.bincount(steps) > 0
    return np.flatnonzero(occurs) + low, (occurs.cumsum() - 1)[steps]


@dataclass(eq=False)
class Scores:
    """Scores, with what else their distribution needs by row.

    Attributes
    ----------
    y : ndarray, shape (rows,)
        The scores. Predictions and draws do not read them.
    trials : ndarray, shape (rows,), optional
        The number of items, where it comes from ``cbind``.
    designs : dict of ndarray, shape (columns, rows)
        The working design of each scale parameter.
    """

    y: FloatArray
    trials: FloatArray | None = None
    designs: dict[str, FloatArray] = field(default_factory=dict)
    _memory: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    def take(self, rows: IntArray | slice) -> Scores:
        """Some of the rows."""
        return Scores(
            self.y[rows],
            None if self.trials is None else self.trials[rows],
            {name: np.ascontiguousarray(design[:, rows]) for name, design in self.designs.items()},
        )

    def remember(self, key: str, compute: Callable[[], T]) -> T:
        """A constant of these rows, computed once."""
        if key not in self._memory:
            self._memory[key] = compute()
        value: T = self._memory[key]
        return value

    def is_constant(self, name: str) -> bool:
        """Whether a scale parameter is the same in every row."""
        design = self.designs[name]
        return self.remember(f"constant {name}", lambda: bool((design == design[:, :1]).all()))

    @cached_property
    def distinct(self) -> tuple[FloatArray, IntArray]:
        """The sorted distinct scores, and each row's position among them."""
        return distinct_values(self.y)

    @cached_property
    def log_spacing(self) -> FloatArray:
        """Log distance from each row's score to the next, at most the median distance."""
        values, codes = self.distinct
        gaps = np.diff(values) if len(values) > 1 else np.ones(1)
        nearest = np.minimum(np.r_[gaps, np.inf], np.r_[np.inf, gaps])
        spacing: FloatArray = np.log(np.minimum(nearest, np.median(gaps)))[codes]
        return spacing
