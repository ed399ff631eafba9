"""From a start to a maximum whose integrals have been checked."""

from dataclasses import dataclass, replace

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.layout import Layout, Point
from mixedcog.engine.likelihood import ACCURACY, Likelihood
from mixedcog.engine.newton import Ascent
from mixedcog.engine.panel import Panel
from mixedcog.engine.start import first_point, other_starts

# Steps between two checks of the integrals.
_ROUND = 8
_MOST_ROUNDS = 16
#: The mean error of integrals that are good enough to compare maxima.
ROUGH = 200 * ACCURACY
# Larger data starts from a fit to a share of its subjects.
_MANY_SUBJECTS = 6_000
_THINNING = 12


@dataclass(frozen=True, eq=False)
class Maximum:
    """Where a climb ended.

    Attributes
    ----------
    point : Point
    value : float
    gradient, hessian : ndarray
        In the free parameters.
    iterations : int
    status : {"converged", "iterations", "stalled", "inaccurate", "spike", "impossible"}
    """

    point: Point
    value: float
    gradient: FloatArray
    hessian: FloatArray
    iterations: int
    status: str

    @property
    def is_proper(self) -> bool:
        """Whether its value can be compared with others."""
        return self.status not in ("spike", "impossible")

    def beats(self, other: "Maximum") -> bool:
        """Whether this is the better answer of the two."""
        if self.is_proper != other.is_proper:
            return self.is_proper
        settled = (self.status == "converged") - (other.status == "converged")
        return self.value > other.value + (1e-4, -1e-3, 1e-3)[settled]


def _nearly_there(likelihood: Likelihood) -> float:
    """A gain that rough integrals cannot be trusted to find."""
    return 0.05 + 1e-3 * float(likelihood.panel.weights.sum())


def approach(
    likelihood: Likelihood,
    start: Point,
    limit: int,
    enough: float | None = None,
    radius: float = 2.0,
) -> Ascent:
    """Climb on rough rules until a step would gain under ``enough``."""
    near = _nearly_there(likelihood)
    enough, noise = enough or near, 0.0 if likelihood.is_exact else 8 * near
    likelihood.coarsen()
    ascent = Ascent(likelihood, start, radius).run(limit, enough, noise)
    if ascent.failed_gain >= noise:
        return ascent
    # A small step failed. If that was the integrals' fault, the coarsest rules will not do.
    rough = likelihood.fork()
    if abs(rough.refine(ascent.point, ROUGH).value - ascent.value) < 2 * near:
        return ascent.run(limit - ascent.iterations, enough, 0.05 * near)
    likelihood.adopt(rough)
    steps, ascent = ascent.iterations, Ascent(likelihood, ascent.point, 1.0)
    ascent.iterations = steps
    return ascent.run(limit - steps, max(enough, 0.2 * near), 0.5 * near)


def rough_value(ascent: Ascent) -> float:
    """Where a paused climb is likely to end, on integrals good enough to compare maxima."""
    # A large expected gain means that the climb was cut short, and is no forecast.
    gain = ascent.gain if ascent.gain < 1.0 else 0.0
    if ascent.likelihood.is_exact or not np.isfinite(ascent.value):
        return ascent.value + gain
    return ascent.likelihood.fork().refine(ascent.point, ROUGH).value + gain


def _is_accurate(likelihood: Likelihood, error: float) -> bool:
    return error <= ACCURACY * max(1.0, 250 / likelihood.panel.n_subjects)


def _finish(likelihood: Likelihood, ascent: Ascent, limit: int) -> tuple[Ascent, int, float]:
    """Climb on ever better rules, until those at the maximum need no refining.

    Returns the last climb, the steps taken in all, and the integrals' mean error.
    """
    steps = ascent.iterations
    point = ascent.ahead() if steps < limit else ascent.point
    likelihood.refine(point)
    ascent = Ascent(likelihood, point)
    ascent.run(min(limit - steps, _ROUND), 0.1 * _nearly_there(likelihood), 0.01)
    steps, point = steps + ascent.iterations, ascent.point
    if steps < limit:
        steps, point = steps + 1, ascent.ahead()
    if ascent.iterations > 1:
        likelihood.refine(point)

    likelihood.finer = True
    for _ in range(_MOST_ROUNDS):
        radius, length = 2.0, _ROUND
        if likelihood.is_sharp(point):
            # Each step towards a vanishing error soon outgrows the rules.
            radius, length = 0.4 * float(np.linalg.norm(point.theta)), 2
        ascent = Ascent(likelihood, point, radius).run(min(limit - steps, length))
        steps, point = steps + ascent.iterations, ascent.point
        _, error, changed = likelihood.refine(ascent.evaluated)
        is_hopeless = ascent.is_spike or not _is_accurate(likelihood, error / 5)
        if steps >= limit or is_hopeless or (ascent.finished and not changed):
            return ascent, steps, error
    # The rules never settled, so the last value is not to be trusted.
    ascent.converged, ascent.finished = False, True
    return ascent, steps, error


def climb(likelihood: Likelihood, start: Point, limit: int) -> Maximum:
    """Climb from a start, in at most ``limit`` steps."""
    if likelihood.is_exact:
        ascent = Ascent(likelihood, start).run(limit)
        steps, error = ascent.iterations, 0.0
    else:
        rough = approach(likelihood, start, min(limit, 3 * _ROUND))
        ascent, steps, error = _finish(likelihood, rough, limit)
    point, value = ascent.point, ascent.value

    if not np.isfinite(value + error):
        status = "impossible"
    elif ascent.is_spike:
        status = "spike"
    elif not _is_accurate(likelihood, error):
        status = "inaccurate"
    else:
        status = "converged" if ascent.converged else "stalled" if ascent.finished else "iterations"
    return Maximum(point, value, ascent.gradient, ascent.hessian, steps, status)


def _thinned(panel: Panel) -> Panel:
    """Every few subjects, and one with each score if the scores are few."""
    subjects = np.arange(0, panel.n_subjects, _THINNING)
    values, codes = panel.scores.distinct
    if len(values) <= 200:
        holders = np.empty(len(values), dtype=np.intp)
        holders[codes] = panel.subject
        subjects = np.union1d(subjects, holders)
    return panel.take(subjects)


def _near_maximum(likelihood: Likelihood, layout: Layout) -> Point:
    panel = likelihood.panel
    if panel.n_subjects < _MANY_SUBJECTS:
        return first_point(likelihood, layout)
    smaller = Likelihood(likelihood.observation, _thinned(panel))
    return approach(smaller, _near_maximum(smaller, layout), 20).ahead()


def fit_single(likelihood: Likelihood, layout: Layout, limit: int) -> Maximum:
    """The best maximum of a model with one component, from no starting values."""
    start = _near_maximum(likelihood, layout)
    best = climb(likelihood, start, limit)
    if best.status == "inaccurate" or (best.status == "iterations" and limit < 4 * _ROUND):
        return best
    visited = [best.point] if best.status == "converged" else []
    for other in other_starts(likelihood, start, best.point, best.status == "converged"):
        rival = likelihood.fork()
        glance = approach(rival, other, min(limit, 4 * _ROUND), enough=0.01)
        point = glance.ahead()
        if any(_are_alike(point, known) for known in visited):
            continue
        if rival.is_sharp(point) and likelihood.is_sharp(best.point):
            continue
        visited.append(point)
        hope = rough_value(glance) + 3 * glance.gain + 0.3 * (not rival.is_exact)
        if best.status == "converged" and not hope > best.value:
            continue
        found = climb(rival, point, limit)
        if found.beats(best):
            best = replace(found, iterations=found.iterations + glance.iterations)
            likelihood.adopt(rival)
    return best


def _are_alike(one: Point, other: Point) -> bool:
    """Whether two points are near enough to lie under the same maximum."""
    covariances = np.array([point.factor @ point.factor.T for point in (one, other)])
    distance = np.abs(covariances[0] - covariances[1]).max()
    # The sign of a parameter that is squared means nothing, and nor does how far a log has fallen.
    own = [np.abs(np.clip(point.own, -6, 6)) for point in (one, other)]
    return bool(
        distance < 0.01 + 0.12 * np.abs(covariances).max()
        and np.allclose(own[0], own[1], 0.15, 0.15)
    )
