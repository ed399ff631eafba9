"""Subjects whose terms are computed together."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.sparse import csc_array

from mixedcog._typing import FloatArray, Index
from mixedcog.engine.block import BlockAt
from mixedcog.engine.chain import Chain, add_hessian, by_subject
from mixedcog.engine.data import GroupedData
from mixedcog.engine.terms import Effects, Terms, stack_terms
from mixedcog.params.layout import Point

#: Integrates the blocks that have effects, for a run of components and their point.
Integral = Callable[[slice, Point], Terms]


class Tile:
    """Some of an integrator's ``subjects``, and their ``data``."""

    def __init__(self, subjects: Index, data: GroupedData) -> None:
        self.subjects, self.data = subjects, data
        self._chains: dict[bool, Chain] = {}
        present = {block.has_effects for block in data.blocks if block.rows.n_rows}
        self._has_inside, self._has_outside = True in present, False in present

    def operator(self, blocks: Sequence[BlockAt], n_local: int) -> csc_array:
        """The `Chain` of the blocks inside the integral, or of those outside it."""
        inside = bool(blocks[0].random)
        if inside not in self._chains:
            self._chains[inside] = Chain(blocks, n_local, self.data.n_random * inside)
        return self._chains[inside].at(blocks)

    def terms(self, point: Point, integral: Integral) -> Terms:
        """The integral, times the blocks that have no Gaussian effects."""

        def of_batch(run: slice, batch: Point) -> Terms:
            if not self._has_inside:
                return self._outside(batch)
            inside = integral(run, batch)
            return inside.times(self._outside(batch)) if self._has_outside else inside

        return stack_terms([(run, of_batch(run, x)) for run, x in self.data.batches(point)])

    def _outside(self, batch: Point) -> Terms:
        data, count, size = self.data, batch.n_components, batch.layout.n_local
        blocks, n = data.blocks_at(batch, None, inside=False), data.n_subjects
        densities = [block.density(block.centres) for block in blocks]
        loglik = np.zeros((count, n))
        for block, density in zip(blocks, densities, strict=True):
            loglik += block.rows.total(density.log)

        def derivatives(weights: FloatArray) -> tuple[FloatArray, FloatArray]:
            hessian, slopes = np.zeros((count, size, size)), []
            for block, density in zip(blocks, densities, strict=True):
                (first, second), by_row = density.derivatives(True), block.rows.spread(weights)
                slopes += [values[:, None] for values in first]
                add_hessian(
                    hessian,
                    block.predictors,
                    {pair: values * by_row for pair, values in second.items()},
                    {r: first[r] * by_row for r, p in enumerate(block.predictors) if p.curvature},
                )
            if not blocks:
                return np.zeros((count, size, n)), hessian
            scores = by_subject(self.operator(blocks, size), slopes, n)
            return scores[..., 0].transpose(2, 0, 1), hessian

        def effects() -> Effects:
            q = data.n_random
            prior = np.broadcast_to(np.eye(q)[:, :, None], (count, q, q, n))
            return Effects(np.ones((count, 1, n)), np.zeros((count, q, 1, n)), prior if q else None)

        return Terms(loglik, derivatives, effects)
