"""From derivatives in each row's predictors to derivatives in the local parameters."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csc_array

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.layout import Layout
from mixedcog.engine.panel import Panel
from mixedcog.observation.base import Predictor


class Chain:
    """The Jacobians of a panel's predictors, the latent level first.

    Its outputs hold the local parameters, with zeros for L, and then one entry for
    each column of Z.
    """

    def __init__(self, panel: Panel, layout: Layout, predictors: Sequence[Predictor]) -> None:
        self._panel = panel
        location, _, factor = layout.local
        self.n_local = factor.stop
        self.size = factor.stop + layout.n_random
        self.predictors = [
            Predictor(np.empty(0), location, panel.location),
            *(p._replace(where=layout.within_own(p.where)) for p in predictors),
        ]
        self._operator = panel.scores.remember(f"operator {self.size}", self._build)
        if any(predictor.curvature for predictor in predictors):
            self._operator.data = self._entries()

    def _columns(self) -> list[tuple[FloatArray, IntArray]]:
        """For each predictor, its Jacobian's entries in each row and the outputs they reach."""
        columns = []
        for predictor in self.predictors:
            if predictor.picks is None:
                assert predictor.jacobian is not None
                outputs = np.arange(predictor.where.start, predictor.where.stop)[:, None]
                columns.append((predictor.jacobian, outputs))
            else:
                outputs = predictor.picks[None] + predictor.where.start
                columns.append((np.ones(outputs.shape), outputs))
        entries, outputs = columns[0]
        with_random = np.concatenate([outputs, np.arange(self.n_local, self.size)[:, None]])
        return [(np.concatenate([entries, self._panel.random]), with_random), *columns[1:]]

    def _entries(self) -> FloatArray:
        return np.concatenate([entries.T.ravel() for entries, _ in self._columns()])

    def _build(self) -> csc_array:
        """A sparse map from (predictor, row) to (output, subject)."""
        panel, columns = self._panel, self._columns()
        targets = [(outputs * panel.n_subjects + panel.subject).T.ravel() for _, outputs in columns]
        lengths = np.repeat([len(entries) for entries, _ in columns], panel.n_rows)
        pointers = np.concatenate([[0], lengths.cumsum()]).astype(np.int32)
        return csc_array(
            (self._entries(), np.concatenate(targets).astype(np.int32), pointers),
            shape=(self.size * panel.n_subjects, len(lengths)),
        )

    def by_subject(self, first: Sequence[FloatArray]) -> FloatArray:
        """Sum (C, K, rows) derivatives in each predictor to (outputs, n, C, K)."""
        count, nodes, rows = first[0].shape
        stacked = np.empty((len(first), rows, count, nodes))
        for target, source in zip(stacked, first, strict=True):
            target[...] = source.transpose(2, 0, 1)
        summed = self._operator @ stacked.reshape(-1, count * nodes)
        return np.asarray(summed).reshape(self.size, -1, count, nodes)

    def hessian(
        self, second: dict[tuple[int, int], FloatArray], first: dict[int, FloatArray]
    ) -> FloatArray:
        """Sum (C, rows) second derivatives to (C, P, P).

        ``first`` holds the first derivatives of the predictors that have a curvature.
        """
        count = len(second[0, 0])
        hessian = np.zeros((count, self.n_local, self.n_local))
        for (r, s), weights in second.items():
            left, right = self.predictors[r], self.predictors[s]
            block = _weighted_product(left, right, weights)
            hessian[:, left.where, right.where] += block
            if r != s:
                hessian[:, right.where, left.where] += block.swapaxes(1, 2)
        for r, weights in first.items():
            predictor = self.predictors[r]
            assert predictor.curvature
            # These parameters are shared, so any component can carry the whole sum.
            hessian[0, predictor.where, predictor.where] += predictor.curvature(weights.sum(axis=0))
        return hessian


def project(values: FloatArray, predictor: Predictor) -> FloatArray:
    """``values @ jacobian.T``, over the rows on the last axis."""
    if predictor.picks is None:
        assert predictor.jacobian is not None
        return values @ predictor.jacobian.T
    size = predictor.where.stop - predictor.where.start
    return _scatter(values, predictor.picks, size)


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
    rows, columns = (p.where.stop - p.where.start for p in (left, right))
    pairs = left.picks * columns + right.picks
    return _scatter(weights, pairs, rows * columns).reshape(-1, rows, columns)
