"""The rows that a family works on."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from mixedcog._typing import FloatArray, Index, IntArray


def distinct_values(y: FloatArray) -> tuple[FloatArray, IntArray]:
    """The sorted distinct values, and the position of each element among them."""
    low = y.min()
    steps = (y - low).astype(np.intp) if y.max() - low < 4 * len(y) + 1000 else None
    if steps is None or not np.array_equal(steps + low, y):
        return np.unique(y, return_inverse=True)
    occurs = np.bincount(steps) > 0
    return np.flatnonzero(occurs) + low, (occurs.cumsum() - 1)[steps]


@dataclass(frozen=True, eq=False)
class Response:
    """Scores, with what else their distribution needs by row.

    A family's ``prepare`` may give a subclass, with more arrays by row.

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

    def take(self, rows: Index) -> Self:
        """Some of the rows."""

        def some(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: np.ascontiguousarray(x[:, rows]) for name, x in value.items()}
            return None if value is None else value[rows]

        return type(self)(**{name: some(getattr(self, name)) for name in self.__dataclass_fields__})

    def with_scores(self, y: FloatArray) -> Response:
        """The same rows with other scores, and so without what was prepared from these."""
        return Response(y, self.trials, self.designs)

    @cached_property
    def constant_designs(self) -> frozenset[str]:
        """The scale parameters that are the same in every row."""
        return frozenset(name for name, x in self.designs.items() if (x == x[:, :1]).all())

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
