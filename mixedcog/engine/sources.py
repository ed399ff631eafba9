"""The columns of a subject's Gaussian vector, and their factor."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mixedcog._typing import FloatArray, Index, IntArray
from mixedcog.engine.segments import Segments


@dataclass(frozen=True, eq=False)
class Entries:
    """The entries of a square factor that may not be 0, with derivatives in its m parameters.

    The last axis is over subjects, or has length 1 if they all have the same factor.

    Attributes
    ----------
    size : int
    rows, columns : ndarray, shape (E,)
    value : ndarray, shape (E, n)
    first : ndarray, shape (m, E, n)
    second : ndarray, shape (m, m, E, n), optional
    """

    size: int
    rows: IntArray
    columns: IntArray
    value: FloatArray
    first: FloatArray
    second: FloatArray | None = None

    def dense(self, values: FloatArray) -> FloatArray:
        """Values at the entries, (..., E, n), as whole matrices, (..., size, size, n)."""
        matrices = np.zeros((*values.shape[:-2], self.size, self.size, values.shape[-1]))
        matrices[..., self.rows, self.columns, :] = values
        return matrices

    def curvature(self, weights: FloatArray) -> FloatArray | float:
        """The sum of second derivatives under weights (C, E, n), shape (C, m, m)."""
        if self.second is None:
            return 0.0
        if self.second.shape[-1] == 1:
            weights = weights.sum(axis=-1, keepdims=True)
        return np.tensordot(weights, self.second, ([1, 2], [2, 3]))


@dataclass(frozen=True, eq=False, kw_only=True)
class Source(ABC):
    """Some of each subject's Gaussian effects, independent of the others.

    A source has ``width`` effects in each of its slots. A random slope needs one slot; an
    effect of each visit, or of each member of a family, needs a slot for each.

    Attributes
    ----------
    name : str
    groups : tuple of str
        The parameters of its factor.
    slots : ndarray, shape (n,), optional
        How many slots each subject fills, unless that is one.
    n_slots : int
        How many there is room for.
    """

    name: str
    groups: tuple[str, ...]
    width: int = 1
    slots: IntArray | None = None
    n_slots: int = 1

    @property
    def size(self) -> int:
        """The number of its columns."""
        return self.width * self.n_slots

    def take(self, subjects: Index) -> Self:
        """The source of some subjects, with as many slots as before."""
        return self if self.slots is None else replace(self, slots=self.slots[subjects])

    def trimmed(self) -> Self:
        """The source without the slots that none of its subjects fills."""
        if self.slots is None:
            return self
        return replace(self, n_slots=int(self.slots.max(initial=1)))

    @abstractmethod
    def factor(self, values: FloatArray) -> Entries:
        """The factor of its covariance, given its groups' local values."""

    @abstractmethod
    def spread(self, values: FloatArray) -> float:
        """The SD that it adds to a typical row's latent level."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Correlated(Source):
    """Effects with the same free factor in every slot and subject.

    Its parameters are the factor's ``entries`` and then, perhaps, the log of a multiplier.
    """

    entries: tuple[IntArray, IntArray]

    @cached_property
    def _pattern(self) -> tuple[IntArray, IntArray, IntArray, FloatArray]:
        """Each entry's row, column and parameter, and its derivatives."""
        count, slots = len(self.entries[0]), np.arange(self.n_slots)[:, None]
        rows, columns = ((index + self.width * slots).ravel() for index in self.entries)
        picks = np.arange(len(rows)) % max(count, 1)
        return rows, columns, picks, np.eye(count)[:, picks, None]

    def factor(self, values: FloatArray) -> Entries:
        count, (rows, columns, picks, first) = len(self.entries[0]), self._pattern
        value = values[picks, None]
        if len(values) == count:
            return Entries(self.size, rows, columns, value, first)
        first = np.concatenate([first, value[None]]) * np.exp(values[-1])
        second = np.zeros((count + 1, *first.shape))
        second[-1] = second[:, -1] = first
        return Entries(self.size, rows, columns, first[-1], first, second)

    def spread(self, values: FloatArray) -> float:
        count = len(self.entries[0])
        return float(np.linalg.norm(values[:count]) * np.exp(values[count:].sum()))


@dataclass(frozen=True, eq=False)
class Piece:
    """A source's factor, its ``columns`` of the vector, and ``where`` its parameters are."""

    entries: Entries
    columns: slice
    where: Index

    @cached_property
    def first(self) -> FloatArray:
        """The derivatives of its factor, shape (m, k, k, n or 1)."""
        return self.entries.dense(self.entries.first)


class Factor:
    """The block-diagonal L, shape (q, q, n or 1), of every source."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self.pieces = pieces
        size = pieces[-1].columns.stop if pieces else 0
        count = max((piece.entries.value.shape[-1] for piece in pieces), default=1)
        self.value = np.zeros((size, size, count))
        for piece in pieces:
            entries = piece.entries
            self.value[piece.columns, piece.columns][entries.rows, entries.columns] = entries.value

    def loadings(self, z: FloatArray, rows: Segments) -> FloatArray:
        """``L'z`` for each row, shape (q, rows)."""
        return transposed_by_row(self.value, z, rows)


def transposed_by_row(matrices: FloatArray, z: FloatArray, rows: Segments) -> FloatArray:
    """``M'z`` for each row, with its subject's matrices (..., k, k, n or 1): (..., k, rows)."""
    if matrices.shape[-1] == 1:
        return matrices[..., 0].swapaxes(-1, -2) @ z
    result: FloatArray = np.einsum("...abr,ar->...br", rows.spread(matrices), z)
    return result
