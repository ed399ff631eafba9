"""The likelihood and its exact derivatives on quadrature nodes, by Louis's identity.

Let ``l(theta, v)`` be a subject's log joint density, s and h its first and second derivatives,
and E and Cov the moments under the posterior of v. Then ::

    score = E[s_t]                Hessian = E[h_tt] + Cov(s_t, s_t)

Where the data say much about v the two terms nearly cancel, which would magnify the rule's
error. But an integral does not change when v is shifted, so ``E[s_v]`` and ::

    D = E[h_.v] + Cov(s_., s_v)

are 0 but for that error, and serve as control variates. With ``B = -Cov(s_t, s_v) / Var(s_v)`` ::

    score += B E[s_v]             Hessian += B D_tv' + D_tv B' + B D_vv B'

A parameter of the factor L moves a linear predictor by ``z'(dL)v``, so its second derivatives
need those of log f times v and times ``v v'``.
"""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csc_array

from mixedcog._typing import FloatArray, IntArray
from mixedcog.density import Derivatives
from mixedcog.engine import chain
from mixedcog.engine.block import BlockAt
from mixedcog.engine.sources import transposed_by_row
from mixedcog.engine.terms import Effects, Terms
from mixedcog.engine.tile import Tile
from mixedcog.numerics import stacked
from mixedcog.numerics.rules import Rule
from mixedcog.params.layout import Point

# Rows times nodes times components: the most that are taken at once, and else in each piece.
_MOST_CELLS, _PIECE_CELLS = 400_000, 130_000


def _by_subject_product(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """Each subject's matrix, (a, b, n or 1), times its vectors, (b, n, ...)."""
    if matrices.shape[-1] == 1:
        flat = matrices[..., 0] @ vectors.reshape(len(vectors), -1)
    else:
        by_subject = vectors.reshape(*vectors.shape[:2], -1).swapaxes(0, 1)
        flat = (np.ascontiguousarray(matrices.transpose(2, 0, 1)) @ by_subject).swapaxes(0, 1)
    return flat.reshape(len(matrices), *vectors.shape[1:])


class _Sums(NamedTuple):
    """Sums over nodes. Those of some of the nodes add up to those of all.

    Attributes
    ----------
    moments : ndarray, shape (P + q, 1 + q, C, n)
        ``E[s]`` and ``E[s s_v']``.
    hessian : ndarray, shape (C, P, P)
        ``E[h_tt + s_t s_t']``, summed over subjects with their weights.
    defect : ndarray, shape (P + q, q, C, n)
        ``E[h_.v]``, times the weights, but for the prior's part.
    """

    moments: FloatArray
    hessian: FloatArray
    defect: FloatArray

    def derivatives(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The scores and the Hessians, with their control variates."""
        moments, hessian, defect = self
        size = hessian.shape[1]
        mean, with_v = moments[:, 0], moments[:, 1:] - moments[:, :1] * moments[size:, 0]
        mean_local = mean[:size].swapaxes(0, 1)
        hessian -= (mean_local * weights[:, None]) @ mean_local.swapaxes(1, 2)

        stacked.add_identity(defect[size:], -weights)
        defect += with_v * weights
        inverse = stacked.invert(stacked.add_identity(with_v[size:].copy(), 1e-6))[0]
        slopes = -np.einsum("pacn,abcn->pbcn", with_v[:size], inverse)
        half = defect[:size] + np.einsum("pacn,abcn->pbcn", slopes, 0.5 * defect[size:])
        correction = (slopes.transpose(1, 2, 0, 3) @ half.transpose(1, 2, 3, 0)).sum(axis=0)
        return (
            mean_local + np.einsum("pacn,acn->cpn", slopes, mean[size:]),
            hessian + correction + correction.swapaxes(1, 2),
        )


class NodeSum:
    """A tile's integrals under one rule.

    Parameters
    ----------
    frame : ndarray, shape (C, q, 1 + q, n)
        Each subject's affine map from the rule's nodes to v.
    log_volume : ndarray, shape (C, n)
        The log-determinant of that map.
    """

    def __init__(
        self, tile: Tile, batch: Point, rule: Rule, frame: FloatArray, log_volume: FloatArray
    ) -> None:
        self._tile, self._rule, self._size = tile, rule, batch.layout.n_local
        self._factor = tile.data.factor(batch)
        self._blocks = tile.data.blocks_at(batch, self._factor, inside=True)
        self._frames = [block.rows.spread(frame) for block in self._blocks]
        self._nodes = rule.affine @ frame
        joint = np.einsum("cakn,cakn->ckn", self._nodes, self._nodes)
        joint *= -0.5
        joint += rule.log_weights[:, None]
        self._densities = []
        for block, by_row in zip(self._blocks, self._frames, strict=True):
            values = [centre[:, None] for centre in block.centres]
            for r, loading in block.loadings.items():
                affine = np.einsum("ar,catr->ctr", loading, by_row)
                affine[:, :1] += values[r]
                values[r] = rule.affine @ affine
            self._densities.append(density := block.density(values))
            joint += block.rows.total(density.log)
        loglik, self._posterior = stacked.log_sum_exp(joint, axis=1)
        self.loglik = loglik + log_volume

    def terms(self) -> Terms:
        """The integrals, as an integrator gives them."""
        return Terms(self.loglik, lambda w: self.sums(w).derivatives(w), self.effects)

    def within(self, loglik: FloatArray) -> Self:
        """Make its posterior a part of that on more nodes, whose integral is given."""
        self._posterior *= np.exp(self.loglik - loglik)[:, None]
        return self

    def effects(self) -> Effects:
        """The posterior on the nodes."""
        return Effects(self._posterior, self._nodes, None)

    def sums(self, weights: FloatArray) -> _Sums:
        """What the derivatives need from these nodes."""
        size, (count, n) = self._size, weights.shape
        operator = self._tile.operator(self._blocks, size)
        by_row = [density.derivatives(True) for density in self._densities]
        posterior = np.ascontiguousarray(self._posterior.transpose(2, 0, 1))
        weighted = posterior * weights.T[:, :, None]
        hessian = np.zeros((count, size, size))

        # s at each node, (P + q, n, C, K). The chain gives it in u, from which those in L follow.
        scores = chain.by_subject(operator, [d for own in by_row for d in own.first], n)
        nodes, in_u = np.ascontiguousarray(self._nodes.transpose(1, 3, 0, 2)), scores[size:]
        mean_in_u = np.einsum("anck,nck->acn", in_u, weighted)
        for piece in self._factor.pieces:
            entries, at = piece.entries, piece.columns
            in_entries = in_u[at][entries.rows]
            in_entries *= nodes[at][entries.columns]
            scores[piece.where] += _by_subject_product(entries.first, in_entries)
            if entries.second is not None:
                curvature = entries.curvature(np.einsum("enck,nck->cen", in_entries, weighted))
                chain.add_pair(hessian, piece.where, piece.where, curvature)
        scores[size:] = _by_subject_product(self._factor.value.swapaxes(0, 1), in_u) - nodes

        against = np.concatenate([posterior[None], scores[size:] * posterior])
        moments = scores.transpose(1, 2, 0, 3) @ against.transpose(1, 2, 3, 0)
        moments = np.ascontiguousarray(moments.transpose(2, 3, 1, 0))

        flat = np.empty((count, size, *weighted.shape[::2]))
        np.multiply(scores[:size], np.sqrt(weighted), out=flat.transpose(1, 2, 0, 3))
        hessian += np.stack([np.dot(x, x.T) for x in flat.reshape(count, size, -1)])
        defect = self._add_complete(hessian, operator, by_row, weights, mean_in_u)
        return _Sums(moments, hessian, defect)

    def _add_complete(
        self,
        hessian: FloatArray,
        operator: csc_array,
        by_row: list[Derivatives],
        weights: FloatArray,
        mean_in_u: FloatArray,
    ) -> FloatArray:
        """Add ``E[h_tt]`` to the Hessians, and return ``E[h_.v]``, (P + q, q, C, n)."""
        size, pieces = self._size, self._factor.pieces
        where = np.concatenate([np.arange(size)[piece.where] for piece in pieces])
        node_weights = self._posterior * weights[:, None]
        with_v, factor_with_v = [], []
        for block, frame, own in zip(self._blocks, self._frames, by_row, strict=True):
            means, changes = self._row_means(block, frame, own, node_weights, hessian, where)
            with_v += means
            factor_with_v.append(changes)

        defect = chain.by_subject(operator, with_v, weights.shape[1]).transpose(0, 3, 2, 1)
        defect[size:] = np.einsum("ban,bdcn->adcn", self._factor.value, defect[size:])
        defect[where] += np.sum(factor_with_v, axis=0).transpose(1, 2, 0, 3)
        for piece in pieces:
            own_columns = np.einsum("mabn,acn->mbcn", piece.first, mean_in_u[piece.columns])
            defect[piece.where, piece.columns] += own_columns
        return defect

    def _row_means(
        self,
        block: BlockAt,
        frame: FloatArray,
        by_row: Derivatives,
        node_weights: FloatArray,
        hessian: FloatArray,
        where: IntArray,
    ) -> tuple[list[FloatArray], FloatArray]:
        """Add one block's ``E[h_tt]`` to the Hessians.

        Returns
        -------
        with_v : list of ndarray, shape (C, q, rows)
            The mean second derivative in each predictor and v.
        factor_with_v : ndarray, shape (C, m, q, n)
            That in the factor's parameters and v, through the rows.
        """
        rows, affine, loadings = block.rows, self._rule.affine, block.loadings
        weights, (count, q) = rows.spread(node_weights), frame.shape[:2]
        changes = {r: self._changes(z, block) for r, z in block.random.items()}
        with_v = [np.zeros((count, q, rows.n_rows)) for _ in block.predictors]
        factor_with_v = np.zeros((count, len(where), q, rows.n_rows))
        means = {}
        for (r, s), values in by_row.second.items():
            sides = [(a, b) for a, b in {(r, s), (s, r)} if a in loadings]
            if not sides:
                means[r, s] = np.einsum("ckr,ckr->cr", values, weights)
                continue
            if r in loadings and s in loadings:
                squares = (self._rule.squares @ (values * weights)).reshape(count, q + 1, q + 1, -1)
                moments = squares[:, 0]
                times_vv = np.einsum("caur,cbur->cabr", stacked.product(frame, squares), frame)
                moved = np.einsum("mar,cabr->cmbr", changes[r], times_vv)
                both = moved.reshape(count, len(where), -1) @ changes[s].reshape(len(where), -1).T
                (chain.add_pair if r == s else chain.add_both_ways)(hessian, where, where, both)
            else:
                moments = affine.T @ (values * weights)
            means[r, s], times_v = moments[:, 0], np.einsum("catr,ctr->car", frame, moments)
            for random, other in sides:
                predictor = block.predictors[other]
                moved = np.einsum("mar,car->cmr", changes[random], times_v)
                chain.add_both_ways(
                    hessian, where, predictor.where, chain.project(moved, predictor)
                )
                with_v[other] += means[r, s][:, None] * loadings[random]
                if other in loadings:
                    factor_with_v += moved[:, :, None] * loadings[other]

        curved = [r for r, predictor in enumerate(block.predictors) if predictor.curvature]
        slopes = {r: np.einsum("ckr,ckr->cr", by_row.first[r], weights) for r in curved}
        chain.add_hessian(hessian, block.predictors, means, slopes)
        return with_v, rows.total(factor_with_v)

    def _changes(self, z: FloatArray, block: BlockAt) -> FloatArray:
        """``(dL)'z`` for each of the factor's parameters, shape (m, q, rows)."""
        pieces = self._factor.pieces
        changes, first = np.zeros((sum(len(piece.first) for piece in pieces), *z.shape)), 0
        for piece in pieces:
            own = transposed_by_row(piece.first, z[piece.columns], block.rows)
            changes[first : (first := first + len(own)), piece.columns] = own
        return changes


def node_terms(
    tile: Tile, batch: Point, rule: Rule, frame: FloatArray, log_volume: FloatArray
) -> Terms:
    """A tile's integrals, from a few nodes at a time if one subject's would fill the memory."""
    cells = len(rule) * tile.data.n_rows * batch.n_components
    if cells <= _MOST_CELLS:
        return NodeSum(tile, batch, rule, frame, log_volume).terms()

    def pieces() -> Iterator[NodeSum]:
        step = max(len(rule) * _PIECE_CELLS // cells, 1)
        for first in range(0, len(rule), step):
            own = slice(first, first + step)
            part = Rule(rule.affine[own], rule.log_weights[own], rule.reach)
            yield NodeSum(tile, batch, part, frame, log_volume)

    loglik = stacked.log_sum_exp(np.array([piece.loglik for piece in pieces()]), axis=0)[0]

    def derivatives(weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        sums = (piece.within(loglik).sums(weights) for piece in pieces())
        total = reduce(lambda a, b: _Sums(*map(np.add, a, b, strict=True)), sums)
        return total.derivatives(weights)

    def effects() -> Effects:
        shares, nodes, _ = zip(*(x.within(loglik).effects() for x in pieces()), strict=True)
        return Effects(np.concatenate(shares, axis=1), np.concatenate(nodes, axis=2), None)

    return Terms(loglik, derivatives, effects)
