"""Rows in order of subject."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import overload

import numpy as np
from scipy.sparse import csr_array

from mixedcog._typing import FloatArray, Index, IntArray

_SMALL = 24_000


@dataclass(frozen=True, eq=False)
class Segments:
    """How many rows each subject has, which may be none."""

    counts: IntArray

    @cached_property
    def n_rows(self) -> int:
        """The number of rows."""
        return int(self.counts.sum())

    @cached_property
    def starts(self) -> IntArray:
        """Each subject's first row."""
        return np.asarray(self.counts.cumsum() - self.counts)

    @cached_property
    def subject(self) -> IntArray:
        """Each row's subject."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def _has_gaps(self) -> bool:
        return not self.counts.all()

    @cached_property
    def _summing(self) -> csr_array:
        size = self.n_rows
        entries = np.ones(size), np.arange(size), np.append(self.starts, size)
        return csr_array(entries, shape=(len(self.counts), size))

    def total(self, by_row: FloatArray) -> FloatArray:
        """Sum over each subject's rows."""
        if by_row.size < _SMALL and not self._has_gaps:
            return np.add.reduceat(by_row, self.starts, axis=-1)
        # Unlike reduceat, a sparse product gives 0 for no rows, and lets other threads run.
        outer = by_row.shape[:-1]
        sums = self._summing @ by_row.reshape(int(np.prod(outer)), self.n_rows).T
        return np.ascontiguousarray(sums.T).reshape(*outer, len(self.counts))

    def spread(self, by_subject: FloatArray) -> FloatArray:
        """Repeat each subject's value for its rows."""
        return by_subject.take(self.subject, axis=-1, mode="clip")

    @overload
    def rows_of(self, subjects: IntArray) -> IntArray: ...
    @overload
    def rows_of(self, subjects: Index) -> Index: ...
    def rows_of(self, subjects: Index) -> Index:
        """The rows of some subjects, in their order."""
        counts = self.counts[subjects]
        if isinstance(subjects, slice):
            first = int(self.starts[subjects][0]) if len(counts) else 0
            return slice(first, first + int(counts.sum()))
        shift = self.starts[subjects] - (counts.cumsum() - counts)
        return np.asarray(np.arange(counts.sum()) + np.repeat(shift, counts))


def columns(matrix: FloatArray, which: Index) -> FloatArray:
    """Some places on the last axis, in an array that keeps that axis contiguous."""
    return matrix[..., which] if isinstance(which, slice) else matrix.take(which, axis=-1)


def even_runs(sizes: IntArray, count: int) -> list[slice]:
    """At most ``count`` runs of items, of nearly equal total size."""
    total = sizes.cumsum()
    cuts = np.unique(total.searchsorted(total[-1] * np.arange(1, count) / count) + 1)
    edges = [0, *cuts[cuts < len(sizes)].tolist(), len(sizes)]
    return [slice(*ends) for ends in pairwise(edges)]
