"""Starting values for one component, from a linear mixed model of a working response."""

from dataclasses import replace

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.layout import Layout, Point
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.newton import Ascent
from mixedcog.engine.panel import Panel
from mixedcog.observation.base import Observation
from mixedcog.observation.normal import Normal
from mixedcog.observation.scores import Scores


def constant_coefficients(design: FloatArray, value: float) -> FloatArray:
    """The coefficients that bring a whitened design nearest to a constant."""
    return np.asarray(value * design.mean(axis=1))


def _least_squares(design: FloatArray, response: FloatArray) -> FloatArray:
    # A sample of the subjects can miss a rare level, which the ridge allows for.
    gram = design @ design.T
    ridge = 1e-10 * np.trace(gram) * np.eye(len(gram))
    return np.linalg.solve(gram + ridge, design @ response).astype(float)


def _moment_fit(
    panel: Panel, response: FloatArray, layout: Layout, unit: float, pooled: bool
) -> Point:
    """Least squares, with the residual variance split within and between subjects."""
    design = panel.location
    coefficients = _least_squares(design, response)
    residual = response - coefficients @ design
    total = max(float(residual @ residual) / panel.n_rows, 1e-12 * unit**2)
    within = total * (0.95 if layout.n_random else 1.0)
    if layout.n_random and not pooled:
        between = float((panel.total(residual) ** 2 / panel.counts).sum())
        spare = panel.n_rows - panel.n_subjects
        within = (total * panel.n_rows - between) / spare if spare else total / 2
        within = 0.9 * float(np.clip(within, 1e-6 * total, total))
    sd = np.sqrt(total - within) / unit * np.where(np.arange(layout.n_random), 0.35, 0.95)
    common, means = coefficients[: layout.n_common], coefficients[None, layout.n_common :]
    log_sd = np.array([0.5 * np.log(within)])
    linear = replace(layout, n_own=1, floating=False)
    return Point(linear, common, means, log_sd, np.diag(sd), np.zeros((1, layout.n_membership)))


def first_point(likelihood: Likelihood, layout: Layout, pooled: bool = False) -> Point:
    """A start for a model with one component; if ``pooled``, one with small random effects."""
    observation, panel = likelihood.observation, likelihood.panel
    response = observation.working_response(panel.scores)
    if panel.offset is not None and not observation.is_link:
        response = response - panel.offset
    rough = _moment_fit(panel, response, layout, observation.unit, pooled)
    if not (likelihood.is_exact or pooled) and panel.n_rows > panel.n_subjects:
        # Steps of the closed form cost a fraction of steps on nodes.
        scores = Scores(response, designs={"sigma": np.ones((1, panel.n_rows))})
        linear = Likelihood(Normal(), replace(panel, scores=scores, offset=None))
        fitted = Ascent(linear, rough).run(6, enough=0.002 * panel.n_subjects).point
        covariance = fitted.factor @ fitted.factor.T + 0.03 * rough.factor**2
        own = np.maximum(fitted.own, rough.own - 1.0)
        rough = replace(fitted, factor=np.linalg.cholesky(covariance).astype(float), own=own)
    return _translate(observation, panel, rough, layout)


def _translate(observation: Observation, panel: Panel, rough: Point, layout: Layout) -> Point:
    own, log_scales, stretch = observation.start(panel.scores, float(np.exp(rough.own[0])))
    scales = [
        constant_coefficients(panel.scores.designs[name], log_scales[name])
        for name in observation.scale_names
    ]
    location = np.concatenate([rough.common, rough.means[0]]) * stretch
    if panel.offset is not None and observation.is_link:
        # An offset is on the latent scale, so the design and the link take it back out.
        design = panel.location
        location -= _least_squares(design, panel.offset)
        remainder = float(np.mean(panel.offset + location @ design))
        own[0] += remainder
    common, means = location[: layout.n_common], location[None, layout.n_common :]
    factor = rough.factor * stretch
    return Point(layout, common, means, np.concatenate([*scales, own]), factor, rough.logits)


def other_starts(
    likelihood: Likelihood, first: Point, found: Point, converged: bool
) -> list[Point]:
    """Starts that might reach another maximum; none where a second is unlikely.

    Rival maxima differ in how they share out the variance. They arise with few
    subjects or few visits, and on the boundary.
    """
    panel, q = likelihood.panel, first.layout.n_random
    if q == 0:
        return []
    sizes = np.linalg.svd(found.factor, compute_uv=False)
    informative = panel.weights[panel.counts > q].sum()
    is_doubtful = informative < 40 * q or (sizes[-1] < 1e-3 and informative < 150 * q)
    if converged and not is_doubtful:
        return []
    spread = max(float(np.linalg.norm(first.factor)), 0.5)
    factors = [np.eye(q) * min(2.5 * spread, max(spread / 2, 3.0)), np.eye(q) * 0.15 * spread]
    if len(first.layout.factor_entries[0]) > q:
        for sign in (1.0, -1.0):
            leaning = np.eye(q) * 0.1 * spread
            leaning[:, 0] = spread * np.where(np.arange(q), sign, 1.0)
            factors.append(leaning)
    layout = first.layout
    starts = [layout.point(replace(first, factor=factor).theta) for factor in factors]
    # The others share the first start's error scale, which may be far too small.
    return [*starts, first_point(likelihood, layout, pooled=True)]
