"""Gaussian effects with a Gaussian error, which need no nodes.

With residuals r, row precisions w and ``V = diag(1/w) + Z L L' Z'``, everything
follows from each subject's small cross-products:

=====================  =================================================================
``information``        ``A = Z' w Z``
``covariance``         ``G = L (I + L'A L)^-1 L'``, the posterior covariance of u
``error``              ``e = r - Z G Z' w r``, so that ``V^-1 r = w e``
``pull``               ``a = Z' V^-1 r``
``shrink``             ``N = I - A G``, so that ``Z' V^-1 = N Z' w``
``marginal``           ``Q = Z' V^-1 Z = N A``
=====================  =================================================================
"""

from collections.abc import Iterator

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.layout import Point
from mixedcog.engine.panel import Panel
from mixedcog.engine.terms import Effects, Integrator, Terms, Tile
from mixedcog.numerics import stacked
from mixedcog.observation.continuous import GaussianError, GaussianParts
from mixedcog.observation.errors import LOG_ROOT_TWO_PI


class ClosedForm(Integrator):
    """The exact integral."""

    observation: GaussianError

    def tiles(self, point: Point, finer: bool = False) -> Iterator[Tile]:
        scores = self.panel.scores
        parts = self.observation.parts(self.observation.predictors(point.own, scores), scores)
        fit = _Posterior(self.panel, point, parts)
        terms = Terms(fit.loglik, fit.derivatives, fit.effects)
        yield Tile(slice(None), self.panel, terms)


def _gram(left: FloatArray, right: FloatArray, weights: FloatArray) -> FloatArray:
    """Sum ``left_i' right_i`` over subjects, for stacks (..., p, k, n), under (C, n) weights."""
    weighted = left * weights[:, None, None, :]
    size = left.shape[-2] * left.shape[-1]
    flat = right.reshape(*right.shape[:-2], size)
    return weighted.reshape(*weighted.shape[:2], size) @ flat.swapaxes(-1, -2)


class _Posterior:
    def __init__(self, panel: Panel, point: Point, parts: GaussianParts) -> None:
        self.panel, self.point, self.parts = panel, point, parts
        z, factor, log_scale = panel.random, point.factor, parts.log_scale.value
        self.precision = np.exp(-2 * log_scale)
        self.is_even = len(log_scale) == 1
        self.information = self._with_random(z, "Z'Z")
        inverse, log_determinant = stacked.invert(
            stacked.add_identity(stacked.sandwich(factor.T, self.information))
        )
        self.covariance = stacked.sandwich(factor, inverse)

        self.error = parts.response.value - panel.level(point)
        projected = self._with_random(self.error)
        standard = stacked.apply(inverse, factor.T @ projected)
        self.mode = factor @ standard
        self.pull = projected - stacked.apply(self.information, self.mode)
        self.error -= np.einsum("ar,car->cr", z, panel.spread(self.mode))
        self.weighted_error = self.error * self.precision
        self.squares = panel.total(self.weighted_error * self.error)

        constant = parts.log_slope.value - log_scale - LOG_ROOT_TWO_PI
        constants = panel.counts * constant if len(constant) == 1 else panel.total(constant)
        penalty = (standard * standard).sum(axis=1)
        self.loglik = constants - 0.5 * (self.squares + penalty + log_determinant)

    def _with_random(self, columns: FloatArray, key: str | None = None) -> FloatArray:
        """``columns' w Z`` by subject, (k, q, n). Products with a key outlive the point."""
        panel = self.panel
        if not self.is_even:
            return panel.total(columns[:, None] * (panel.random * self.precision))

        def products() -> FloatArray:
            return panel.total(columns[:, None] * panel.random)

        return self.precision * (panel.scores.remember(key, products) if key else products())

    def effects(self) -> Effects:
        weights = np.ones((len(self.mode), 1, self.panel.n_subjects))
        return Effects(weights, self.mode[:, :, None], self.covariance)

    def derivatives(self, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        panel, layout, parts = self.panel, self.point.layout, self.parts
        at_factor = layout.local[2]
        self.scores = np.zeros((len(weights), at_factor.stop, panel.n_subjects))
        # Only blocks on or above the diagonal are filled, until the end.
        self.hessian = np.zeros((len(weights), at_factor.stop, at_factor.stop))
        self.weights, self.row_weights = weights, panel.spread(weights)
        self.shrink = stacked.add_identity(-stacked.product(self.information, self.covariance))

        # The link's parameters move the residual too; they follow the location's.
        self.design, self.cross = panel.location, self._with_random(panel.location, "X'Z")
        if parts.response.jacobian is not None:
            self.design = np.concatenate([self.design, -parts.response.jacobian])
            self.cross = np.concatenate([self.cross, self._with_random(-parts.response.jacobian)])
        self.at_mean = slice(0, len(self.design))
        self.smoothed = stacked.product(self.cross, self.covariance)

        self._add_mean()
        self._add_factor()
        if parts.response.jacobian is not None:
            self._add_link()
        if parts.log_scale.jacobian is not None:
            self._add_scale(parts.log_scale.jacobian)
        upper = np.triu(self.hessian, 1)
        return self.scores, np.triu(self.hessian) + upper.swapaxes(1, 2)

    def _add_mean(self) -> None:
        design, at = self.design, self.at_mean
        self.scores[:, at] = self.panel.total(design * self.weighted_error[:, None])
        direct = (design * (self.row_weights * self.precision)[:, None]) @ design.T
        self.hessian[:, at, at] = _gram(self.smoothed, self.cross, self.weights) - direct

    def _add_factor(self) -> None:
        layout, factor, pull = self.point.layout, self.point.factor, self.pull
        rows, columns = layout.factor_entries
        at, (count, q, n) = layout.local[2], pull.shape
        # The change in the covariance for each entry of L.
        half = np.eye(q)[rows, :, None] * factor.T[columns, None, :]
        self.changes = (half + half.swapaxes(1, 2)).reshape(len(rows), q * q)

        marginal = stacked.product(self.shrink, self.information)
        excess = (pull[:, :, None] * pull[:, None] - marginal).reshape(count, q * q, n)
        self.scores[:, at] = 0.5 * self.changes @ excess

        marginal = marginal.reshape(q * q, n)
        weighted = self.weights[:, None]
        fourth = (-(excess + 0.5 * marginal) * weighted) @ marginal.T
        fourth = fourth.reshape(count, q, q, q, q).transpose(0, 1, 3, 4, 2)
        mean_excess = (excess @ self.weights[:, :, None]).reshape(count, q, q)
        self.hessian[:, at, at] = self.changes @ fourth.reshape(count, q * q, q * q) @ (
            self.changes.T
        ) + mean_excess[:, rows[:, None], rows] * (columns[:, None] == columns)

        through = stacked.product(self.cross, self.shrink.swapaxes(0, 1))
        moments = through.reshape(-1, n) @ (pull * weighted).swapaxes(1, 2)
        self.hessian[:, self.at_mean, at] = -moments.reshape(count, -1, q * q) @ self.changes.T

    def _add_link(self) -> None:
        response, _, log_slope = self.parts
        assert response.curvature and log_slope.curvature and log_slope.jacobian is not None
        at = self.point.layout.within_own(response.where)
        self.scores[:, at] += self.panel.total(log_slope.jacobian)
        # These parameters are shared, so any component can carry the whole sum.
        self.hessian[0, at, at] += log_slope.curvature(self.row_weights.sum(axis=0))
        self.hessian[0, at, at] -= response.curvature(
            (self.row_weights * self.weighted_error).sum(axis=0)
        )

    def _add_scale(self, design: FloatArray) -> None:
        """Louis's identity for log sigma, whose complete score is quadratic in u."""
        panel, layout, weights = self.panel, self.point.layout, self.weights
        at, (count, q, n) = layout.within_own(self.parts.log_scale.where), self.pull.shape
        if self.is_even:
            level = design[:, 0]
            linear = level[:, None, None] * self.pull[:, None]
            quadratic = level[:, None, None, None] * self.information
            surplus = self.squares + np.einsum("abn,abn->n", self.covariance, self.information)
            self.scores[:, at] = level[:, None] * (surplus - panel.counts)[:, None]
            complete = (surplus * weights).sum(axis=1)[:, None, None] * np.outer(level, level)
            with_mean = (self.scores[:, self.at_mean] @ weights[:, :, None]) * level
        else:
            z = panel.random
            by_error = design * self.weighted_error[:, None]
            linear = panel.total(by_error[:, :, None] * z)
            quadratic = np.stack([self._with_random(z * column) for column in design])
            leverage = np.einsum("ar,abr,br->r", z, panel.spread(self.covariance), z)
            surplus = self.weighted_error * self.error + leverage * self.precision
            self.scores[:, at] = panel.total(design * (surplus - 1)[:, None])
            complete = (design * (surplus * self.row_weights)[:, None]) @ design.T
            with_mean = self.design @ (by_error * self.row_weights[:, None]).swapaxes(1, 2)

        size = len(design)
        turned = stacked.product(quadratic, self.covariance)
        self.hessian[:, at, at] = (
            4 * _gram(stacked.product(linear, self.covariance), linear, weights)
            + 2
            * _gram(
                turned.reshape(size, q * q, n),
                turned.swapaxes(1, 2).reshape(size, q * q, n),
                weights,
            )
            - 2 * complete
        )
        self.hessian[:, self.at_mean, at] = 2 * (_gram(self.smoothed, linear, weights) - with_mean)

        moved = stacked.apply(self.shrink, linear).reshape(count, size * q, n)
        by_pull = moved @ (self.pull * weights[:, None]).swapaxes(1, 2)
        both_sides = stacked.product(
            self.shrink, stacked.product(quadratic, self.shrink.swapaxes(0, 1))
        )
        by_marginal = weights @ both_sides.reshape(-1, n).T
        change = by_marginal.reshape(count, size, q * q) - 2 * by_pull.reshape(count, size, q * q)
        self.hessian[:, at, layout.local[2]] = change @ self.changes.T
