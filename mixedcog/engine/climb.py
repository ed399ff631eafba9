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
_ROUND = 12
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


def approach(likelihood: Likelihood, start: Point, limit: int) -> Ascent:
    """Climb on the coarsest rules until little is left to gain."""
    likelihood.coarsen()
    enough = 0.05 + 1e-3 * float(likelihood.panel.weights.sum())
    return Ascent(likelihood, start).run(limit, enough)


def climb(likelihood: Likelihood, start: Point, limit: int) -> Maximum:
    """Climb from a start, in at most ``limit`` steps."""
    point, steps, error = start, 0, 0.0
    if likelihood.is_exact:
        ascent = Ascent(likelihood, point).run(limit)
        point, steps, value = ascent.point, ascent.iterations, ascent.value
    else:
        ascent = approach(likelihood, point, min(limit, _ROUND))
        steps = ascent.iterations
        point = ascent.ahead() if steps < limit else ascent.point
        likelihood.refine(point)
        for _ in range(limit // _ROUND + 8):
            radius = 2.0 if ascent.finished else ascent.radius
            ascent = Ascent(likelihood, point, radius).run(min(limit - steps, _ROUND))
            point, steps = ascent.point, steps + ascent.iterations
            value, error, changed = likelihood.refine(point)
            if steps >= limit or (ascent.finished and not changed) or ascent.is_spike:
                break

    if not np.isfinite(ascent.value + value):
        status = "impossible"
    elif ascent.is_spike:
        status = "spike"
    elif error > ACCURACY * max(1.0, 250 / likelihood.panel.n_subjects):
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
    if best.status == "iterations" and limit < _ROUND:
        return best
    for other in other_starts(likelihood, start, best.point, best.status == "converged"):
        rival = likelihood.fork()
        glance = approach(rival, other, min(limit, 2 * _ROUND))
        if best.status == "converged" and not _may_beat(glance, best.point):
            continue
        found = climb(rival, glance.point, limit)
        if found.beats(best):
            best = replace(found, iterations=found.iterations + glance.iterations)
            likelihood.adopt(rival)
    return best


def _may_beat(glance: Ascent, best: Point) -> bool:
    """Whether a restart, now near its maximum, is somewhere new and nearly as high."""
    glance.run(_ROUND, enough=0.005)
    covariances = [p.factor @ p.factor.T for p in (glance.ahead(), best)]
    distance = np.abs(covariances[0] - covariances[1]).max(initial=0.0)
    is_new = distance > 0.1 * np.abs(covariances).max(initial=0.0) or not np.allclose(
        np.abs(glance.ahead().own), np.abs(best.own), rtol=0.1, atol=0.1
    )
    if not is_new:
        return False
    slack = 0.0 if glance.likelihood.is_exact else 1.0
    return glance.value + 4 * glance.gain + slack > glance.likelihood.evaluate(best).value
