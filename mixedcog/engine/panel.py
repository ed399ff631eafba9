"""The data of a model as arrays, with each subject's rows together."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.layout import Point
from mixedcog.numerics.stacked import log_sum_exp
from mixedcog.observation.scores import Scores

_SMALL = 40_000


@dataclass(eq=False)
class Panel:
    """Rows in order of subject.

    Attributes
    ----------
    scores : Scores
    location : ndarray, shape (common + varying, rows)
    random : ndarray, shape (q, rows)
    offset : ndarray, shape (rows,), optional
    membership : ndarray, shape (m, n)
        The design of the components' log odds.
    weights : ndarray, shape (n,)
    counts : ndarray, shape (n,)
        How many rows each subject has.
    """

    scores: Scores
    location: FloatArray
    random: FloatArray
    offset: FloatArray | None
    membership: FloatArray
    weights: FloatArray
    counts: IntArray

    @property
    def n_subjects(self) -> int:
        """The number of subjects."""
        return len(self.counts)

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return len(self.scores.y)

    @cached_property
    def starts(self) -> IntArray:
        """Each subject's first row."""
        return np.asarray(self.counts.cumsum() - self.counts)

    @cached_property
    def subject(self) -> IntArray:
        """Each row's subject."""
        return np.repeat(np.arange(self.n_subjects), self.counts)

    def total(self, by_row: FloatArray) -> FloatArray:
        """Sum over each subject's rows."""
        if by_row.size < _SMALL:
            return np.add.reduceat(by_row, self.starts, axis=-1)
        # Unlike reduceat, a sparse product lets other threads run.
        sums = self._summing @ by_row.reshape(-1, self.n_rows).T
        return np.ascontiguousarray(sums.T).reshape(*by_row.shape[:-1], -1)

    @cached_property
    def _summing(self) -> csr_array:
        pointers = np.append(self.starts, self.n_rows)
        return csr_array((np.ones(self.n_rows), np.arange(self.n_rows), pointers))

    def spread(self, by_subject: FloatArray) -> FloatArray:
        """Repeat each subject's value for its rows."""
        return by_subject.take(self.subject, axis=-1, mode="clip")

    def rows_of(self, subjects: IntArray) -> IntArray:
        """The rows of some subjects, in their order."""
        counts = self.counts[subjects]
        shift = self.starts[subjects] - (counts.cumsum() - counts)
        return np.asarray(np.arange(counts.sum()) + np.repeat(shift, counts))

    def take(self, subjects: IntArray | slice) -> Panel:
        """The panel of some subjects."""
        rows: IntArray | slice
        if isinstance(subjects, slice):
            first = self.starts[subjects.start]
            rows = slice(first, first + self.counts[subjects].sum())
        else:
            rows = self.rows_of(subjects)

        def columns(matrix: FloatArray, which: IntArray | slice) -> FloatArray:
            return matrix[:, which] if isinstance(which, slice) else matrix.take(which, axis=1)

        return Panel(
            self.scores.take(rows),
            columns(self.location, rows),
            columns(self.random, rows),
            None if self.offset is None else self.offset[rows],
            columns(self.membership, subjects),
            self.weights[subjects],
            self.counts[subjects],
        )

    def level(self, point: Point) -> FloatArray:
        """The latent level without the Gaussian effects, shape (C, rows)."""
        count = len(point.means)
        coefficients = np.empty((count, len(self.location)))
        coefficients[:, : len(point.common)] = point.common
        coefficients[:, len(point.common) :] = point.means
        level = coefficients @ self.location
        return level if self.offset is None else level + self.offset

    def log_prior(self, point: Point) -> FloatArray:
        """Each subject's log probability of each component, shape (C, n) or (C, 1)."""
        design = self.membership[:, :1] if self.shares_are_constant else self.membership
        odds = point.logits @ design
        return odds - log_sum_exp(odds, axis=0)[0]

    @cached_property
    def shares_are_constant(self) -> bool:
        """Whether every subject has the same prior probabilities."""
        return bool((self.membership == self.membership[:, :1]).all())


def even_runs(sizes: IntArray, count: int) -> list[slice]:
    """At most ``count`` runs of items, of nearly equal total size."""
    total = sizes.cumsum()
    cuts = np.unique(total.searchsorted(total[-1] * np.arange(1, count) / count) + 1)
    edges = [0, *cuts[cuts < len(sizes)].tolist(), len(sizes)]
    return list(map(slice, edges[:-1], edges[1:]))
