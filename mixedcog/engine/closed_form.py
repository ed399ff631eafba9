"""Gaussian effects with Gaussian errors, which need no nodes.

A subject's residuals ``r = H(y) - x'beta`` have the covariance ``V = 1/w + Z S Z'``, where w
holds the rows' precisions and ``S = L L'``. Everything follows from small cross-products:

===========  =============================================================================
``a``        ``A = Z'w Z``
``g``        ``G = L (I + L'A L)^-1 L'``, the posterior covariance of u
``mode``     ``G Z'w r``, its mean, which leaves the errors e, with ``V^-1 r = w e``
``b``        ``Z'V^-1 r``
``n``        ``N = I - A G``, so that ``Z'V^-1 = N Z'w``, and ``Q = Z'V^-1 Z = N A``
===========  =============================================================================

A parameter lowers r by a column x, raises log sigma by a column s, or changes S by dS. With
``X = Z'w x``, ``T = Z'w s e`` and ``U = Z'w s Z``, the scores and second derivatives are ::

    x     x'w e
    s     sum s (w e^2 + w z'G z - 1)
    S     tr(dS (b b' - Q)) / 2

    x x   X'G X - x'w x
    x s   2 X'G T - 2 x'w s e
    s s   4 T'G T + 2 tr(U G U G) - 2 sum s s (w e^2 + w z'G z)
    x S   -(N X)'dS b
    s S   tr(dS N U N') - 2 (N T)'dS b
    S S   tr(dS Q dS Q) / 2 - b'dS Q dS b + tr(d2S (b b' - Q)) / 2
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import accumulate, combinations_with_replacement, pairwise

import numpy as np

from mixedcog._typing import FloatArray, Index
from mixedcog.engine.block import Block, BlockAt
from mixedcog.engine.chain import add_curvature
from mixedcog.engine.data import GroupedData
from mixedcog.engine.integrator import Integrator
from mixedcog.engine.terms import Effects, Terms
from mixedcog.engine.tile import Tile
from mixedcog.numerics import stacked
from mixedcog.params.layout import Point

_LOG_ROOT_TWO_PI = float(0.5 * np.log(2 * np.pi))


class _CrossProducts:
    """A block's ``Z'Z`` and ``X'Z`` by subject, which serve every point if its error is even."""

    def __init__(self, block: Block, z: FloatArray) -> None:
        self._block, self._z = block, z

    @cached_property
    def zz(self) -> FloatArray:
        return self._block.rows.total(self._z[:, None] * self._z)

    @cached_property
    def xz(self) -> FloatArray:
        return self._block.rows.total(self._block.linear[0].design[:, None] * self._z)


class ClosedForm(Integrator):
    """The exact integral; with no Gaussian effects, there is none to take."""

    def __init__(self, data: GroupedData) -> None:
        self.data, self._tile = data, Tile(slice(None), data)
        self._products = {
            block: _CrossProducts(block, random[0])
            for block, random in zip(data.blocks, data.random, strict=True)
            if random
        }

    @staticmethod
    def suits(data: GroupedData) -> bool:
        """Whether every block that has Gaussian effects has a Gaussian error about them."""
        inside = (block for block in data.blocks if block.has_effects)
        return all(block.family.has_gaussian_error and not block.join for block in inside)

    def tiles(self, point: Point, finer: bool) -> Iterator[tuple[Tile, Terms]]:
        def integral(run: slice, batch: Point) -> Terms:
            blocks = self.data.blocks_at(batch, None, inside=True)
            rows = [_Rows(block, self._products[block.block]) for block in blocks]
            posterior = _Posterior(self.data, batch, rows)
            return Terms(posterior.loglik, posterior.derivatives, posterior.effects)

        yield self._tile, self._tile.terms(point, integral)


def _gram(left: FloatArray, right: FloatArray, weights: FloatArray) -> FloatArray:
    """Sum ``left_i' right_i`` over subjects, for stacks (..., p, k, n), under (C, n) weights."""
    if right.shape[-1] == 1:
        return (left @ weights[:, None, :, None])[..., 0] @ right[..., 0].swapaxes(-1, -2)
    size = left.shape[-2] * left.shape[-1]
    if left.ndim == 3 and (right.ndim == 4 or len(right) < len(left)):
        right = right * weights[:, None, None, :]
    else:
        left = left * weights[:, None, None, :]
    flat = right.reshape(*right.shape[:-2], size)
    return stacked.dots(left.reshape(*left.shape[:-2], size), flat)


def _flat(matrices: FloatArray) -> FloatArray:
    """Stacks (..., a, b, n) as (..., a b, n), so that ``_gram`` takes traces."""
    return matrices.reshape(*matrices.shape[:-3], -1, matrices.shape[-1])


def _joined(arrays: list[FloatArray], axis: int = 0) -> FloatArray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays, axis)


def _runs(sizes: list[int], first: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=first))]


class _Rows:
    """One block's share of the cross-products."""

    def __init__(self, at: BlockAt, products: _CrossProducts) -> None:
        self.rows, self.z, self.location = at.rows, at.random[0], at.predictors[0]
        self.parts = at.block.family.parts(at.predictors[1:], at.block.response)
        self._products = products
        self.w = np.exp(-2 * self.parts.log_scale.value)
        self.is_even = len(self.w) == 1
        self.a = self.w * products.zz if self.is_even else self.with_z(self.z)
        self.e = self.parts.response.value - self.location.value
        self.b = self.with_z(self.e)

    def with_z(self, columns: FloatArray) -> FloatArray:
        """``columns'w Z`` by subject, (..., k, q, n)."""
        if self.is_even:
            return self.w * self.rows.total(columns[..., None, :] * self.z)
        return self.rows.total(columns[..., None, :] * (self.z * self.w))

    def settle(self, mode: FloatArray) -> FloatArray:
        """Take the mode out of e and b, and return these rows' log-likelihood there."""
        self.e -= np.einsum("ar,car->cr", self.z, self.rows.spread(mode))
        self.b -= stacked.apply(self.a, mode)
        self.we = self.e * self.w
        self.squares = self.rows.total(self.we * self.e)
        constant = self.parts.log_slope.value - self.parts.log_scale.value - _LOG_ROOT_TWO_PI
        total = self.rows.counts * constant if len(constant) == 1 else self.rows.total(constant)
        return np.asarray(total - 0.5 * self.squares)

    def mean_columns(self) -> tuple[list[Index], FloatArray, FloatArray]:
        """The parameters that move r, their columns x, and X. A link's follow the location's."""
        x, response = self.location.jacobian, self.parts.response
        assert x is not None
        cross = self.w * self._products.xz if self.is_even else self.with_z(x)
        if response.jacobian is None:
            return [self.location.where], x, cross
        return (
            [self.location.where, response.where],
            np.concatenate([x, -response.jacobian]),
            np.concatenate([cross, self.with_z(-response.jacobian)]),
        )

    def scale_terms(
        self, x: FloatArray, x_scores: FloatArray, g: FloatArray, weights: FloatArray
    ) -> tuple[FloatArray, ...]:
        """T, U, the scores in s, and the last terms of ``s s`` and of ``x s``, without the -2."""
        s, rows, z = self.parts.log_scale.jacobian, self.rows, self.z
        assert s is not None
        if self.is_even:
            s, total = s[:, 0], self.squares + np.einsum("abn,abn->n", g, self.a)
            return (
                s[:, None, None] * self.b[:, None],
                s[:, None, None, None] * self.a,
                s[:, None] * (total - rows.counts)[:, None],
                (total * weights).sum(axis=1)[:, None, None] * np.outer(s, s),
                (x_scores @ weights[:, :, None]) * s,
            )
        by_row = self.we * self.e + self.w * np.einsum("ar,abr,br->r", z, rows.spread(g), z)
        weighted = s * rows.spread(weights)[:, None]
        return (
            self.with_z(s * self.e[:, None]),
            np.stack([self.with_z(z * column) for column in s]),
            rows.total(s * (by_row - 1)[:, None]),
            (weighted * by_row[:, None]) @ s.T,
            x @ (weighted * self.we[:, None]).swapaxes(1, 2),
        )


class _Posterior:
    def __init__(self, data: GroupedData, batch: Point, blocks: list[_Rows]) -> None:
        self._blocks, self._size = blocks, batch.layout.n_local
        self._factor = data.factor(batch)
        first, *others = blocks
        factor, transposed = self._factor.value, self._factor.value.swapaxes(0, 1)
        self.a = sum((block.a for block in others), first.a)
        inverse, log_determinant = stacked.invert(
            stacked.add_identity(stacked.sandwich(transposed, self.a))
        )
        self.g = stacked.sandwich(factor, inverse)
        projected = sum((block.b for block in others), first.b)
        standard = stacked.apply(inverse, stacked.apply(transposed, projected))
        mode, self._in_v = stacked.apply(factor, standard), (standard, inverse)
        self.loglik = -0.5 * ((standard * standard).sum(axis=1) + log_determinant)
        for block in blocks:
            self.loglik += block.settle(mode)
        self.b = sum((block.b for block in others), first.b)

    def effects(self) -> Effects:
        (count, n), (mean, covariance) = self.loglik.shape, self._in_v
        covariance = np.broadcast_to(covariance, (count, *covariance.shape))
        return Effects(np.ones((count, 1, n)), mean[:, :, None], covariance)

    def derivatives(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Derivatives in every x, s and dS, in that order, and then in the local parameters."""
        blocks, pieces, (count, n) = self._blocks, self._factor.pieces, weights.shape
        where_by_block, columns, crosses = zip(*(x.mean_columns() for x in blocks), strict=True)
        scaled = [k for k, x in enumerate(blocks) if x.parts.log_scale.jacobian is not None]
        where = [index for indexes in where_by_block for index in indexes]
        where += [blocks[k].parts.log_scale.where for k in scaled] + [x.where for x in pieces]
        identity = np.eye(self._size)
        placing = np.concatenate([identity[index] for index in where])
        scores = np.empty((count, len(placing), n))
        # Only the cells on or above the diagonal count, until the end.
        hessian = np.zeros((count, len(placing), len(placing)))

        cross, at_x = _joined(list(crosses)), _runs([len(x) for x in columns], 0)
        every_x, smoothed = slice(0, len(cross)), stacked.product(cross, self.g)
        hessian[:, every_x, every_x] = _gram(smoothed, cross, weights)
        for block, x, at in zip(blocks, columns, at_x, strict=True):
            scores[:, at] = block.rows.total(x * block.we[:, None])
            hessian[:, at, at] -= (x * (block.rows.spread(weights) * block.w)[:, None]) @ x.T

        n_matrix = stacked.add_identity(-stacked.product(self.a, self.g))
        # The x S and s S terms are minus these times dS b, and these traced with dS.
        with_b, traced = stacked.apply(n_matrix, cross)[None], None
        if scaled:
            terms = [
                blocks[k].scale_terms(columns[k], scores[:, at_x[k]], self.g, weights)
                for k in scaled
            ]
            t, u = _joined([x[0] for x in terms], 1), _joined([x[1] for x in terms])
            every_s, ug = slice(len(cross), len(cross) + len(u)), stacked.product(u, self.g)
            hessian[:, every_x, every_s] = 2 * _gram(smoothed, t, weights)
            hessian[:, every_s, every_s] = 4 * _gram(stacked.product(t, self.g), t, weights)
            hessian[:, every_s, every_s] += 2 * _gram(_flat(ug), _flat(ug.swapaxes(1, 2)), weights)
            at_s = _runs([len(x[1]) for x in terms], len(cross))
            for k, at, (_, _, scores[:, at], own, with_x) in zip(scaled, at_s, terms, strict=True):
                hessian[:, at, at] -= 2 * own
                hessian[:, at_x[k], at] -= 2 * with_x
            with_b = np.concatenate([with_b.repeat(count, 0), 2 * stacked.apply(n_matrix, t)], 1)
            traced = stacked.sandwich(n_matrix, u)
        self._add_factor(scores, hessian, weights, n_matrix, with_b, traced)

        order = np.arange(len(placing))
        hessian = np.where(order[:, None] <= order, hessian, hessian.swapaxes(1, 2))
        scores, hessian = placing.T @ scores, placing.T @ hessian @ placing
        for block in blocks:
            response, _, log_slope = block.parts
            if response.curvature and log_slope.jacobian is not None:
                by_row = block.rows.spread(weights)
                scores[:, log_slope.where] += block.rows.total(log_slope.jacobian)
                add_curvature(hessian, log_slope, by_row)
                add_curvature(hessian, response, -by_row * block.we)
        return scores, hessian

    def _add_factor(
        self,
        scores: FloatArray,
        hessian: FloatArray,
        weights: FloatArray,
        n_matrix: FloatArray,
        with_b: FloatArray,
        traced: FloatArray | None,
    ) -> None:
        """Fill in the derivatives in S, where ``dS = dL L' + L dL'``, a source at a time."""
        pieces, before = self._factor.pieces, with_b.shape[1]
        q_matrix, (count, n) = stacked.product(n_matrix, self.a), weights.shape
        changes = []
        for piece, at in zip(pieces, _runs([len(x.first) for x in pieces], before), strict=True):
            own, entries, dl = piece.columns, piece.entries, piece.first
            factor, b, (m, k) = entries.dense(entries.value), self.b[:, own], dl.shape[:2]
            half = stacked.product(dl, factor.swapaxes(0, 1))
            ds = half + half.swapaxes(1, 2)
            ds_b = stacked.apply(ds.reshape(m * k, k, -1), b).reshape(count, m, k, n)
            changes.append((at, own, ds_b, stacked.product(ds, q_matrix[own])))

            excess = b[:, :, None] * b[:, None] - q_matrix[own, own]
            scores[:, at] = stacked.apply(0.5 * _flat(ds), _flat(excess))
            hessian[:, :before, at] = -_gram(with_b[:, :, own], ds_b, weights)
            if traced is not None:
                with_s = _gram(_flat(traced[:, own, own]), _flat(ds), weights)
                hessian[:, before - len(traced) : before, at] += with_s
            # The d2S term. A factor that all subjects share needs only the sum of their excesses.
            if dl.shape[-1] == 1:
                excess = excess @ weights[:, None, :, None]
            else:
                excess *= weights[:, None, None]
            moved = stacked.product(excess[:, None], dl).reshape(count, m, -1)
            hessian[:, at, at] = moved @ dl.reshape(m, -1).T
            if entries.second is not None:
                by_entry = stacked.product(excess, factor)[:, entries.rows, entries.columns]
                hessian[:, at, at] += entries.curvature(by_entry)

        for left, right in combinations_with_replacement(changes, 2):
            (at, own, ds_b, ds_q), (other_at, other, other_ds_b, other_ds_q) = left, right
            turned = _flat(other_ds_q[:, :, own].swapaxes(1, 2))
            hessian[:, at, other_at] += 0.5 * _gram(_flat(ds_q[:, :, other]), turned, weights)
            q_ds_b = stacked.apply(q_matrix[other, own], ds_b)
            hessian[:, at, other_at] -= _gram(q_ds_b, other_ds_b, weights)
