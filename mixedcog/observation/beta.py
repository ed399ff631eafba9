"""The Beta link."""

import numpy as np
from scipy.special import log_expit, logit

from mixedcog._typing import BoolArray, FloatArray
from mixedcog.numerics.jet import Jet, inverse_softplus
from mixedcog.numerics.rules import panel_nodes
from mixedcog.observation.base import Start
from mixedcog.observation.link import AT_ZERO, ContinuousLink
from mixedcog.observation.outcome import Outcome
from mixedcog.response import Response


class Beta(ContinuousLink):
    """``(h(y) - a) / b = eta + e``, where h is a Beta CDF with two free shapes.

    The CDF is taken at ``x = (y - lo + step / 2) / (hi - lo + step)``.
    """

    # H is computed as the integral of its slope from a central score. That has exact
    # derivatives in the shapes and, unlike the CDF, a proper limit as a shape goes to 0.
    # The working parameters are H and its slope in logit(x) at that score, and the
    # square roots of the shapes.

    name = "beta"
    saved = ("span", "anchor", "first_shapes")
    needs_range = True

    def _fraction(self, y: FloatArray) -> FloatArray:
        low, high = self.span
        return (y - low + self.step / 2) / (high - low + self.step)

    def learn(self, outcome: Outcome) -> None:
        super().learn(outcome)
        values, counts = outcome.table
        fraction = self._fraction(values)
        self.anchor = float(np.average(fraction, weights=counts))
        self.first_shapes = self._normalising_shapes(fraction, counts)

    def _normalising_shapes(self, fraction: FloatArray, counts: FloatArray) -> FloatArray:
        """Of a few shapes, those under which the scores, pooled, look most normal."""
        thinned = np.unique(np.linspace(0, len(fraction) - 1, 60).astype(int))
        weights = np.add.reduceat(counts, thinned) / counts.sum()
        x = fraction[thinned]
        grid = np.array([0.1, 0.3, 0.6, 1.0, 1.5])
        shapes = np.stack(np.meshgrid(grid, grid), axis=-1).reshape(-1, 2)
        logs = np.stack([np.log(x), np.log1p(-x)])
        slope = np.exp(shapes @ logs)
        rises = (slope[:, 1:] + slope[:, :-1]) / 2 * np.diff(logit(x))
        level = np.c_[np.zeros(len(shapes)), rises.cumsum(axis=1)]
        variance = (level - (level @ weights)[:, None]) ** 2 @ weights
        best: FloatArray = shapes[np.argmax((shapes - 1) @ logs @ weights - np.log(variance) / 2)]
        return best

    @property
    def parameters(self) -> dict[str, str]:
        positive = ("link(b)", "link(shape1)", "link(shape2)")
        return {"link(a)": "location"} | dict.fromkeys(positive, "positive")

    def notes(self) -> list[str]:
        return ["(h(score) - a) / b is the latent level plus the error, and h is a Beta CDF."]

    def _cdf_terms(self, shapes: Jet) -> tuple[Jet, Jet]:
        """At the anchor: the log slope of the Beta CDF in logit(x), and the CDF over that slope."""
        x, first, total = self.anchor, shapes[0], shapes.sum()
        log_beta = shapes.gammaln().sum() - total.gammaln()
        log_slope = np.log([[x, 1 - x]]) @ shapes - log_beta
        # The hypergeometric series of the incomplete Beta function, whose terms are positive.
        steps = np.arange(min((40 + 2 * total.value[0]) / (1 - x), 1e5))
        log_ratios = (total + steps).log() - (first + (steps + 1)).log() + np.log(x)
        return log_slope, (log_ratios.cumsum().exp().sum() + 1.0) / first

    def reported(self, params: Jet, shift: Jet, scale: Jet) -> Jet:
        shapes = params[2:] ** 2.0 + 1e-12
        log_slope, ratio = self._cdf_terms(shapes)
        residual_sd = log_slope.exp() / params[1].softplus()
        location = ratio * log_slope.exp() - (params[0] + shift) * residual_sd
        return Jet.concatenate([location, residual_sd * scale, shapes])

    def working(self, reported: FloatArray, shift: float, scale: float) -> FloatArray:
        shapes = reported[2:]
        if not (shapes > 0).all():
            return np.full(4, np.nan)
        log_slope, ratio = (term.value[0] for term in self._cdf_terms(Jet.variables(shapes)))
        residual_sd = reported[1] / scale
        level = (ratio * np.exp(log_slope) - reported[0]) / residual_sd - shift
        return np.array(
            [level, inverse_softplus(np.exp(log_slope) / residual_sd), *np.sqrt(shapes)]
        )

    def at_boundary(self, params: FloatArray) -> BoolArray:
        shapes = params[2:] ** 2 < AT_ZERO
        return np.array([shapes.any(), shapes.any(), *shapes])

    def _start(self, response: Response, sd: float) -> tuple[FloatArray, FloatArray]:
        """Working parameters under which H has mean 0 and the given SD, and that H."""
        params = np.array([0.0, inverse_softplus(1.0), *np.sqrt(self.first_shapes)])
        values, codes = response.distinct
        latent = self.to_latent(params, values)[codes]
        mean, slope = latent.mean(), sd / (latent.std() or 1.0)
        params[:2] = -mean * slope, inverse_softplus(slope)
        return params, (latent - mean) * slope

    def working_response(self, response: Response) -> FloatArray:
        return self._start(response, 1.0)[1]

    def start(self, response: Response, error_sd: float) -> Start:
        return Start(self._start(response, 1 / error_sd)[0], {}, 1 / error_sd)

    def _features(self, t: FloatArray) -> FloatArray:
        """What the log slope in ``t = logit(x)`` is linear in, on a new last axis."""
        features, log_x = np.ones((*t.shape, 3)), log_expit(t)
        features[..., 1] = log_x - np.log(self.anchor)
        features[..., 2] = log_x - t - np.log1p(-self.anchor)
        return features

    def _integral(self, linear: Jet, t: FloatArray) -> Jet:
        """The integral of ``exp(features @ linear)`` from the anchor to each of a sorted t."""
        anchor = logit(self.anchor)
        # Panels are narrow against the width of the Beta density.
        width = 0.25 / np.sqrt(min(1 + linear.value[1:].sum() / 4, 1e4))
        grid = np.arange(min(t[0], anchor), max(t[-1], anchor), width)
        edges = np.sort(np.concatenate([t, [anchor], grid]))
        nodes, weights = panel_nodes(edges)
        features = self._features(nodes)
        ends, origin = edges.searchsorted(t), edges.searchsorted(anchor)
        rises = np.exp(features @ linear.value) * weights
        # The first feature is 1, so the first of the derivatives in ``linear`` is the value too.
        first = np.zeros((len(edges), 3))
        np.cumsum(np.vecmat(rises, features), axis=0, out=first[1:])
        first = first[ends] - first[origin]

        def curvature(weights: FloatArray) -> FloatArray:
            by_edge = np.bincount(ends, weights, len(edges))
            by_edge[origin] -= weights.sum()
            by_node = (rises * by_edge[:0:-1].cumsum()[::-1, None]).ravel()
            slopes = features.reshape(-1, 3) @ linear.jacobian
            return np.asarray((slopes.T * by_node) @ slopes + linear.curvature(weights @ first))

        return Jet(first[:, 0], first @ linear.jacobian, curvature)

    def transform(self, params: Jet, y: FloatArray) -> tuple[Jet, Jet]:
        x = self._fraction(y)
        t = logit(x)
        linear = Jet.concatenate([params[1].softplus().log(), params[2:] ** 2.0])
        log_stretch = -np.log(x * (1 - x) * (self.span[1] - self.span[0] + self.step))
        return self._integral(linear, t) + params[0], self._features(t) @ linear + log_stretch
