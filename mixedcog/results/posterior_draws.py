"""One draw of each subject's effects from their posterior, for quantile residuals."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.layout import Point
from mixedcog.engine.likelihood import Likelihood, Posterior
from mixedcog.numerics.rules import MAX_DIMENSIONS
from mixedcog.observation.base import Observation, Predictor
from mixedcog.observation.continuous import Continuous, Rounded, fixed
from mixedcog.observation.errors import OPEN_END
from mixedcog.observation.scores import Scores

# Metropolis steps from a node of the posterior, and the proposal's degrees of freedom.
_STEPS = 16
_DEGREES = 5.0
# Half the width, in error SDs, of an interval whose probability stands in for a density.
_NARROW = 1e-4


class Clipped(Rounded):
    """Continuous scores of a bounded model, where a score at an end stands for all beyond it."""

    def predictors(self, coefficients: FloatArray, scores: Scores) -> list[Predictor]:
        model, own = self._model, self._own
        floor, ceiling = model.at_ends(scores.y)
        latent, sigma = model.to_latent(own, scores.y), model.sigma(own, scores)
        lower = np.where(floor, -OPEN_END, latent - _NARROW * sigma)
        upper = np.where(ceiling, OPEN_END, latent + _NARROW * sigma)
        return [fixed(lower), fixed(upper), fixed(sigma)]


def _as_drawn(observation: Observation, own: FloatArray) -> Observation:
    """The block whose likelihood is that of ``observation.draw``, which may round and clip."""
    if not (isinstance(observation, Continuous) and observation.bounded):
        return observation
    return (Rounded if observation.rounds else Clipped)(observation, own, "score")


class _Start(NamedTuple):
    """By subject: a drawn component, a node drawn within it, and its mean and covariance."""

    subjects: IntArray
    component: IntArray
    node: FloatArray
    mean: FloatArray
    covariance: FloatArray


def _choose(weights: FloatArray, uniform: FloatArray) -> IntArray:
    """For each row of weights, a column drawn in proportion to them."""
    return np.asarray((weights.cumsum(axis=1)[:, :-1] < uniform[:, None]).sum(axis=1))


def _starts(likelihood: Likelihood, point: Point, rng: np.random.Generator) -> _Start:
    uniform = rng.random((2, likelihood.panel.n_subjects))

    def on_tile(posterior: Posterior) -> _Start:
        subjects, components, (weights, nodes, within) = posterior
        each = np.arange(len(subjects))
        component = _choose(components.T, uniform[0, subjects])
        weights, nodes = weights[component, :, each], nodes[component, :, :, each]
        mean = np.einsum("nk,nak->na", weights, nodes)
        centred = nodes - mean[:, :, None]
        covariance = (centred * weights[:, None]) @ centred.swapaxes(1, 2)
        if within is not None:
            covariance += within.transpose(2, 0, 1)
        node = nodes[each, :, _choose(weights, uniform[1, subjects])]
        return _Start(subjects, component, node, mean, covariance)

    parts = list(map(np.concatenate, zip(*likelihood.map_posteriors(point, on_tile), strict=True)))
    order = parts[0].argsort()
    return _Start(*(part[order] for part in parts))


def _metropolis(
    log_density: Callable[[FloatArray], FloatArray], x: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Independence sampling from a standard t, for each row of x with its own log density."""

    def log_weight(x: FloatArray) -> FloatArray:
        kernel = np.log1p((x * x).sum(axis=1) / _DEGREES)
        return np.asarray(log_density(x) + (_DEGREES + x.shape[1]) / 2 * kernel)

    current = log_weight(x)
    for _ in range(_STEPS):
        stretch = np.sqrt(_DEGREES / rng.chisquare(_DEGREES, (len(x), 1)))
        proposal = rng.standard_normal(x.shape) * stretch
        proposed = log_weight(proposal)
        accepts = proposed - current > -rng.standard_exponential(len(x))
        x, current = np.where(accepts[:, None], proposal, x), np.where(accepts, proposed, current)
    return x


def draw_levels(likelihood: Likelihood, point: Point, rng: np.random.Generator) -> FloatArray:
    """Each row's latent level, at one draw of its subject's component and Gaussian effects.

    A quadrature rule has too few nodes to draw from, so a node only starts a short chain
    whose target is the exact posterior.
    """
    panel, observation = likelihood.panel, _as_drawn(likelihood.observation, point.own)
    if observation is not likelihood.observation and len(panel.random) <= MAX_DIMENSIONS:
        likelihood = Likelihood(observation, panel)
        likelihood.refine(point)
    start = _starts(likelihood, point, rng)
    level = panel.level(point)[start.component[panel.subject], np.arange(panel.n_rows)]
    if not point.factor.any():
        return level

    # Standard normal effects v, in the directions that have any variance.
    axes, sizes, _ = np.linalg.svd(point.factor)
    kept = sizes > 1e-6 * sizes[0]
    to_v, loading = (axes[:, kept] / sizes[kept]), (axes[:, kept] * sizes[kept]).T @ panel.random
    mean = start.mean @ to_v
    root = np.linalg.cholesky(to_v.T @ start.covariance @ to_v + 1e-12 * np.eye(len(loading)))

    def effects(x: FloatArray) -> tuple[FloatArray, FloatArray]:
        v = mean + np.einsum("nab,nb->na", root, x)
        return v, level + np.einsum("ar,ar->r", loading, panel.spread(v.T))

    if likelihood.is_exact and likelihood.observation is observation:
        return effects(rng.standard_normal(mean.shape))[1]

    predictors = observation.predictors_at(point.own, panel.scores)

    def log_posterior(x: FloatArray) -> FloatArray:
        v, eta = effects(x)
        log_density = observation.density(eta, predictors, panel.scores).log
        return np.asarray(panel.total(log_density) - 0.5 * (v * v).sum(axis=1))

    first = np.linalg.solve(root, (start.node @ to_v - mean)[:, :, None])[:, :, 0]
    return effects(_metropolis(log_posterior, first, rng))[1]
