"""From derivatives in each row's predictors to derivatives in the local parameters."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import csc_array

from mixedcog._typing import FloatArray, Index, IntArray
from mixedcog.density import Predictor
from mixedcog.engine.block import BlockAt


class Chain:
    """A sparse map from (block, predictor, row) to (output, subject).

    The outputs are the P local parameters and then the q Gaussian effects. The map is the same
    at every point, but for the Jacobians of predictors that are not linear.
    """

    def __init__(self, blocks: Sequence[BlockAt], n_local: int, n_random: int) -> None:
        self._n_local, self._size = n_local, n_local + n_random
        self._n_subjects = n = len(blocks[0].rows.counts)
        columns = list(self._columns(blocks))
        targets = [(outputs * n + subject).T.ravel() for _, outputs, subject in columns]
        lengths = np.repeat(*np.transpose([entries.shape for entries, _, _ in columns]))
        pointers = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
        entries = np.concatenate([entries.T.ravel() for entries, _, _ in columns])
        self._operator = csc_array(
            (entries, np.concatenate(targets).astype(np.int32), pointers),
            shape=(self._size * n, len(lengths)),
        )

    def _columns(
        self, blocks: Sequence[BlockAt]
    ) -> Iterator[tuple[FloatArray, IntArray, IntArray]]:
        """For each predictor: its Jacobian's entries by row, their outputs, and rows' subjects."""
        outputs = np.arange(self._size)
        for block in blocks:
            for r, predictor in enumerate(block.predictors):
                reached, entries = outputs[predictor.where][:, None], predictor.jacobian
                if predictor.picks is not None:
                    reached, entries = (
                        reached.T[:, predictor.picks],
                        np.ones((1, block.rows.n_rows)),
                    )
                elif entries is None:
                    entries = np.empty((0, block.rows.n_rows))
                elif r in block.random:
                    reached = np.concatenate([reached, outputs[self._n_local :, None]])
                    entries = np.concatenate([entries, block.random[r]])
                yield entries, reached, block.rows.subject

    def at(self, blocks: Sequence[BlockAt]) -> csc_array:
        """The map at the point of these blocks."""
        known = self._operator
        if not any(predictor.curvature for block in blocks for predictor in block.predictors):
            return known
        entries = np.concatenate([entries.T.ravel() for entries, _, _ in self._columns(blocks)])
        return csc_array((entries, known.indices, known.indptr), shape=known.shape)


def by_subject(operator: csc_array, first: Sequence[FloatArray], n_subjects: int) -> FloatArray:
    """Sum (C, K, rows) derivatives in each predictor of each block to (outputs, n, C, K)."""
    count, nodes, _ = first[0].shape
    stacked, row = np.empty((operator.shape[1], count, nodes)), 0
    for source in first:
        stacked[row : (row := row + source.shape[-1])] = source.transpose(2, 0, 1)
    summed = operator @ stacked.reshape(-1, count * nodes)
    return np.asarray(summed).reshape(-1, n_subjects, count, nodes)


def add_pair(hessian: FloatArray, rows: Index, columns: Index, values: FloatArray | float) -> None:
    """Add to the cells of (C, P, P) Hessians that two sets of parameters share."""
    if not (isinstance(rows, slice) or isinstance(columns, slice)):
        rows = rows[:, None]
    hessian[:, rows, columns] += values


def add_both_ways(hessian: FloatArray, rows: Index, columns: Index, values: FloatArray) -> None:
    """``add_pair``, and its mirror image."""
    add_pair(hessian, rows, columns, values)
    add_pair(hessian, columns, rows, values.swapaxes(1, 2))


def add_hessian(
    hessian: FloatArray,
    predictors: Sequence[Predictor],
    second: dict[tuple[int, int], FloatArray],
    first: dict[int, FloatArray],
) -> None:
    """Add (C, rows) second derivatives in pairs of predictors to (C, P, P) Hessians.

    ``first`` holds the first derivatives in the predictors that have a curvature.
    """
    for (r, s), weights in second.items():
        left, right = predictors[r], predictors[s]
        if _width(left) and _width(right):
            add = add_pair if r == s else add_both_ways
            add(hessian, left.where, right.where, _weighted_product(left, right, weights))
    for r, weights in first.items():
        add_curvature(hessian, predictors[r], weights)


def add_curvature(hessian: FloatArray, predictor: Predictor, weights: FloatArray) -> None:
    """Add a family's nonlinear predictor's own Hessians, under (C, rows) weights."""
    assert predictor.curvature
    # The components of one batch share a family's coefficients, so the first can carry the sum.
    add_pair(
        hessian[:1], predictor.where, predictor.where, predictor.curvature(weights.sum(axis=0))
    )


def _width(predictor: Predictor) -> int:
    where = predictor.where
    return int(where.stop - where.start) if isinstance(where, slice) else len(where)


def project(values: FloatArray, predictor: Predictor) -> FloatArray:
    """``values @ jacobian.T``, over the rows on the last axis."""
    if predictor.picks is not None:
        return _scatter(values, predictor.picks, _width(predictor))
    return values[..., :0] if predictor.jacobian is None else values @ predictor.jacobian.T


def _scatter(values: FloatArray, index: IntArray, size: int) -> FloatArray:
    count = values.size // len(index)
    bins = (index + size * np.arange(count)[:, None]).ravel()
    sums = np.bincount(bins, values.ravel(), count * size)
    return sums.astype(float, copy=False).reshape(*values.shape[:-1], size)


def _weighted_product(left: Predictor, right: Predictor, weights: FloatArray) -> FloatArray:
    """The sum over rows of a weight times the outer product of two Jacobians."""
    if left.jacobian is not None:
        return project(left.jacobian * weights[:, None], right)
    if right.jacobian is not None:
        return _weighted_product(right, left, weights).swapaxes(1, 2)
    assert left.picks is not None and right.picks is not None
    rows, columns = _width(left), _width(right)
    pairs = left.picks * columns + right.picks
    return _scatter(weights, pairs, rows * columns).reshape(-1, rows, columns)
