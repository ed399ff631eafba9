"""The likelihood and its exact derivatives on quadrature nodes, by Louis's identity."""

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.chain import Chain, project
from mixedcog.engine.layout import Point
from mixedcog.engine.panel import Panel
from mixedcog.engine.terms import Effects, Terms
from mixedcog.numerics import stacked
from mixedcog.numerics.rules import Rule
from mixedcog.observation.base import Derivatives, Observation


class NodeSum:
    """A panel's integrals under one rule.

    Parameters
    ----------
    frame : ndarray, shape (C, q, 1 + q, n)
        Each subject's affine map from the rule's nodes to v.
    log_volume : ndarray, shape (C, n)
        The log-determinant of that map.
    """

    def __init__(
        self,
        observation: Observation,
        panel: Panel,
        point: Point,
        rule: Rule,
        frame: FloatArray,
        log_volume: FloatArray,
    ) -> None:
        self._panel, self._point, self._rule = panel, point, rule
        self._predictors = observation.predictors(point.own, panel.scores)
        self._loading = point.factor.T @ panel.random
        self._row_frame = panel.spread(frame)
        affine = np.einsum("ar,catr->ctr", self._loading, self._row_frame)
        affine[:, 0] += panel.level(point)
        self._density = observation.density(rule.affine @ affine, self._predictors, panel.scores)
        self._nodes = rule.affine @ frame
        joint = panel.total(self._density.log)
        joint -= 0.5 * np.einsum("cakn,cakn->ckn", self._nodes, self._nodes)
        joint += rule.log_weights[:, None]
        loglik, self._posterior = stacked.log_sum_exp(joint, axis=1)
        self._loglik = loglik + log_volume

    def terms(self) -> Terms:
        """The integrals, as an integrator gives them."""
        return Terms(self._loglik, self._derivatives, self._effects)

    def _effects(self) -> Effects:
        nodes = np.einsum("ab,cbkn->cakn", self._point.factor, self._nodes)
        return Effects(self._posterior, nodes, None)

    def _derivatives(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The score and Hessian, with v's own score as a control variate.

        Where the data say much about v, Louis's two terms nearly cancel, which would
        magnify the rule's error. So v is treated as q more parameters, whose score and
        Hessian are 0 in the exact integral, and the others are regressed on them.
        """
        panel, layout = self._panel, self._point.layout
        chain = Chain(panel, layout, self._predictors)
        size = chain.n_local
        rows, columns = layout.factor_entries
        by_row = self._density.derivatives(True)

        # Complete-data scores at each node: (parameters and then v, n, C, K).
        scores = chain.by_subject(by_row.first)
        nodes = np.ascontiguousarray(self._nodes.transpose(1, 3, 0, 2))
        posterior = np.ascontiguousarray(self._posterior.transpose(2, 0, 1))
        by_effect = scores[size:]
        mean_by_effect = np.einsum("anck,nck->anc", by_effect, posterior) * weights.T
        for position, (a, b) in enumerate(zip(rows, columns, strict=True), layout.local[2].start):
            np.multiply(by_effect[a], nodes[b], out=scores[position])
        scores[size:] = np.tensordot(self._point.factor.T, by_effect, 1) - nodes

        # Their means, and their covariances with v's score.
        against = np.concatenate([posterior[None], scores[size:] * posterior])
        moments = scores.transpose(1, 2, 0, 3) @ against.transpose(1, 2, 3, 0)
        moments = np.ascontiguousarray(moments.transpose(2, 3, 1, 0))
        mean, with_v = moments[:, 0], moments[:, 1:] - moments[:, :1] * moments[size:, 0]

        local = scores[:size]
        local *= np.sqrt(posterior * weights.T[:, :, None])
        flat = local.transpose(2, 0, 1, 3).reshape(len(weights), size, -1)
        hessian = np.stack([np.dot(component, component.T) for component in flat])
        mean_local = mean[:size].swapaxes(0, 1)
        hessian -= (mean_local * weights[:, None]) @ mean_local.swapaxes(1, 2)

        complete, complete_with_v = self._complete(chain, by_row, weights, mean_by_effect)
        defect = complete_with_v + with_v * weights
        inverse = stacked.invert(stacked.add_identity(with_v[size:].copy(), 1e-6))[0]
        slopes = -np.einsum("pacn,abcn->cpbn", with_v[:size], inverse)
        half = defect[:size].transpose(2, 0, 1, 3) + 0.5 * np.einsum(
            "cpan,abcn->cpbn", slopes, defect[size:]
        )
        shape = (len(weights), size, -1)
        correction = slopes.reshape(shape) @ half.reshape(shape).swapaxes(1, 2)
        return (
            mean_local + np.einsum("cpan,acn->cpn", slopes, mean[size:]),
            hessian + complete + correction + correction.swapaxes(1, 2),
        )

    def _complete(
        self, chain: Chain, by_row: Derivatives, weights: FloatArray, mean_by_effect: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The weighted mean complete-data Hessian: (C, P, P), and against v, (P + q, q, C, n)."""
        panel, layout, affine = self._panel, self._point.layout, self._rule.affine
        z, frame, size, q = panel.random, self._row_frame, chain.n_local, layout.n_random
        rows, columns = layout.factor_entries
        at_factor, count = layout.local[2], len(weights)
        row_weights = panel.spread(self._posterior * weights[:, None])

        def average(values: FloatArray) -> FloatArray:
            result: FloatArray = np.einsum("ckr,ckr->cr", values, row_weights)
            return result

        # Derivatives that involve eta are also needed times v, and eta's own times v v'.
        means, times_v = {}, {}
        for pair, values in by_row.second.items():
            if pair[0] > 0:
                means[pair] = average(values)
                continue
            if pair[1] == 0:
                pairs = (affine[:, :, None] * affine[:, None]).reshape(len(affine), -1)
                squares = (pairs.T @ (values * row_weights)).reshape(count, q + 1, q + 1, -1)
                moments = squares[:, 0]
            else:
                moments = affine.T @ (values * row_weights)
            means[pair] = moments[:, 0]
            by_v = np.einsum("catr,ctr->car", frame, moments)
            times_v[pair[1]] = by_v[:, columns] * z[rows]

        curved = [r for r, predictor in enumerate(chain.predictors) if predictor.curvature]
        hessian = chain.hessian(means, {r: average(by_row.first[r]) for r in curved})
        for r, values in times_v.items():
            block, where = project(values, chain.predictors[r]), chain.predictors[r].where
            hessian[:, at_factor, where] += block
            hessian[:, where, at_factor] += block.swapaxes(1, 2)
        times_vv = np.einsum("caur,cbur->cabr", stacked.product(frame, squares), frame)
        both = times_vv.reshape(count, q * q, -1) @ (z[:, None] * z).reshape(q * q, -1).T
        hessian[:, at_factor, at_factor] = both[
            :, columns[:, None] * q + columns, rows[:, None] * q + rows
        ]

        nothing = np.zeros((count, panel.n_rows))
        with_v = chain.by_subject(
            [means.get((0, r), nothing)[:, None] * self._loading for r in range(len(by_row.first))]
        ).transpose(0, 3, 2, 1)
        with_v[size:] = stacked.add_identity(
            np.einsum("ba,bdcn->adcn", self._point.factor, with_v[size:]), -weights
        )
        with_v[at_factor] = panel.total(times_v[0][:, :, None] * self._loading).transpose(
            1, 2, 0, 3
        )
        with_v[np.arange(at_factor.start, size), columns] += mean_by_effect[rows].swapaxes(1, 2)
        return hessian, with_v
