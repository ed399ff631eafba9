"""A quantity at very many latent levels, interpolated from an even lattice of them.

Rows differ in few ways besides their level, so a costly quantity, such as the probability of
each of a thousand scores, is worked out once for each kind of row and each lattice point.
"""

import numpy as np
from scipy.sparse import csr_array

from mixedcog._typing import FloatArray, IntArray
from mixedcog.response import Response
from mixedcog.results.quantities import Quantity

# Quintics through six points. They miss by at most this multiple of the sixth difference.
_OFFSETS = np.arange(-2, 4)
_BASIS = np.linalg.inv(np.vander(_OFFSETS, increasing=True))
_MISS = 5 / 1024
# The first spacing tried, in scales of the error, is this times the sixth root of the tolerance.
_SPACING = 2.0


def _kinds(response: Response) -> tuple[IntArray, IntArray]:
    """One row of each kind, and each row's kind: those of a kind differ in their level alone."""
    traits = [*response.designs.values(), *([] if response.trials is None else [response.trials])]
    count = len(response.y)
    varying = [x for trait in traits for x in np.atleast_2d(trait) if (x != x[0]).any()]
    if not varying:
        return np.zeros(1, dtype=np.intp), np.zeros(count, dtype=np.intp)
    _, firsts, kind = np.unique(varying, axis=1, return_index=True, return_inverse=True)
    return firsts, kind.ravel()


class Lattice:
    """A quantity at some rows' levels, (M, rows). Where a lattice saves nothing, they are its own.

    Parameters
    ----------
    tolerance : float
        The error allowed, as a share of the quantity's range.

    Attributes
    ----------
    table : ndarray, shape (points, width)
        The quantity at the lattice's points.
    """

    def __init__(
        self,
        quantity: Quantity,
        params: FloatArray,
        response: Response,
        levels: FloatArray,
        tolerance: float,
    ) -> None:
        self._quantity, self._shape = quantity, levels.T.shape
        observation, (firsts, kind) = quantity.observation, _kinds(response)
        scale = min(observation.error_scale(params, response), 1.5 / np.sqrt(quantity.width))
        spacing = _SPACING * tolerance ** (1 / len(_OFFSETS)) * scale * observation.unit
        low, high = np.full(len(firsts), np.inf), np.full(len(firsts), -np.inf)
        np.minimum.at(low, kind, levels.min(axis=0))
        np.maximum.at(high, kind, levels.max(axis=0))
        while (counts := np.floor((high - low) / spacing) + len(_OFFSETS) + 1).sum() < levels.size:
            owner = np.repeat(np.arange(len(firsts)), counts.astype(np.intp))
            starts = owner.searchsorted(np.arange(len(firsts)))
            steps = np.arange(len(owner)) - starts[owner] + _OFFSETS[0]
            self._points: FloatArray = low[owner] + spacing * steps
            self._rows = response.take(firsts[owner])
            self.table = self.tabulate(params)
            is_within = owner[len(_OFFSETS) :] == owner[: -len(_OFFSETS)]
            miss = _MISS * np.abs(np.diff(self.table, len(_OFFSETS), axis=0)[is_within]).max()
            allowed = tolerance * np.ptp(self.table) + 1e-14 * np.abs(self.table).max()
            if not miss > allowed:
                self._place((levels - low[kind]).T / spacing, starts[kind])
                return
            spacing *= 0.8 * (allowed / miss) ** (1 / len(_OFFSETS))
        self._points = levels.T.ravel()
        self._rows = response.take(np.repeat(np.arange(levels.shape[1]), len(levels)))
        self.table = self.tabulate(params)
        self._columns, self._shares = np.arange(levels.size)[:, None], np.ones((levels.size, 1))

    def _place(self, position: FloatArray, starts: IntArray) -> None:
        """Each level's lattice points and their shares, from its position in lattice steps."""
        cell = position.astype(np.int32)
        powers = np.ones((len(_OFFSETS), position.size))
        powers[1] = (position - cell).ravel()
        for degree in range(2, len(powers)):
            np.multiply(powers[degree - 1], powers[1], out=powers[degree])
        cell += starts[:, None]
        self._columns = np.add.outer(cell.ravel(), np.arange(len(_OFFSETS), dtype=np.int32))
        self._shares = powers.T @ _BASIS

    def _matrix(self, shares: FloatArray, count: int) -> csr_array:
        pointers = np.arange(count + 1, dtype=np.int32) * (shares.size // count)
        entries = shares.ravel(), self._columns.ravel(), pointers
        return csr_array(entries, shape=(count, len(self._points)))

    def tabulate(self, params: FloatArray, shift: float = 0.0) -> FloatArray:
        """``table`` under other parameters of the family, or with every level moved."""
        return self._quantity(params, self._rows, self._points + shift, 0.0).T

    def values(self, table: FloatArray) -> FloatArray:
        """A table's columns at each level, (rows, M, columns)."""
        found = self._matrix(self._shares, len(self._shares)) @ table
        return np.asarray(found).reshape(*self._shape, -1)

    def average(self, weights: FloatArray, table: FloatArray) -> FloatArray:
        """Each row's sum of ``values`` under weights (M, rows), shape (rows, columns)."""
        matrix = self._matrix(self._shares * weights.T.reshape(-1, 1), self._shape[0])
        is_dense = table.shape[1] > 4 and np.prod(matrix.shape) < 16 * self._shares.size
        return np.asarray((matrix.toarray() if is_dense else matrix) @ table)
