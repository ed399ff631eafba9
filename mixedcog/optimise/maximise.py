"""From a start to a maximum whose integrals have been checked."""

from dataclasses import dataclass

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.integrator import DEAR
from mixedcog.engine.objective import Check, Objective
from mixedcog.optimise import settings
from mixedcog.optimise.trust_region import Step, TrustRegion
from mixedcog.params.layout import Point


@dataclass(frozen=True, eq=False)
class Maximum:
    """Where a run ended.

    Attributes
    ----------
    objective : Objective
        On the rules that it ended with.
    point : Point
    value : float
    gradient, hessian : ndarray
        In the free parameters.
    trace : tuple of Step
    status : {"converged", "iterations", "stalled", "inaccurate", "degenerate", "impossible"}
    """

    objective: Objective
    point: Point
    value: float
    gradient: FloatArray
    hessian: FloatArray
    trace: tuple[Step, ...]
    status: str

    @property
    def converged(self) -> bool:
        """Whether it is a proper maximum, with accurate integrals."""
        return self.status == "converged"

    @property
    def is_proper(self) -> bool:
        """Whether its value can be compared with others."""
        return self.status not in ("degenerate", "impossible")

    def beats(self, other: Maximum) -> bool:
        """Whether this is the better answer of the two."""
        if self.is_proper != other.is_proper:
            return self.is_proper
        benefit = settings.BENEFIT * (self.converged - other.converged)
        return self.value + benefit > other.value + settings.TIE


def _near(objective: Objective) -> float:
    return settings.NEAR + settings.NEAR_BY_SUBJECT * objective.total_weight


def coarse_stage(
    objective: Objective,
    start: Point,
    limit: int,
    enough: float | None = None,
    radius: float = settings.RADIUS,
) -> TrustRegion:
    """Run on rough rules until a step would gain under ``enough``."""
    near = _near(objective)
    enough, noise = enough or near, 0.0 if objective.is_exact else 8 * near
    run = TrustRegion(objective.coarse(), start, radius).run(limit, enough, noise)
    if run.failed_gain >= noise:
        return run
    # A small step failed. If that was the integrals' fault, the coarsest rules will not do.
    rough = run.objective.refine(run.point, settings.ROUGH)
    if abs(rough.value - run.value) < 2 * near:
        return run.run(limit, enough, 0.05 * near)
    run = TrustRegion(rough.objective, run.point, 1.0, run.trace)
    return run.run(limit, max(enough, 0.2 * near), 0.5 * near)


def rough_value(run: TrustRegion) -> float:
    """Where a paused run is likely to end, on integrals good enough to compare maxima."""
    # A large expected gain means that the run was cut short, and is no forecast.
    gain = run.gain if run.gain < 1.0 else 0.0
    if run.objective.is_exact or not np.isfinite(run.value):
        return run.value + gain
    return run.objective.refine(run.point, settings.ROUGH).value + gain


def _onward(run: TrustRegion, limit: int) -> tuple[Point, list[Step]]:
    """The point after a run's next step, taken unchecked if it is sure, and the trace with it."""
    if run.iterations >= limit:
        return run.point, run.trace
    step = Step(np.nan, run.gain, float(np.linalg.norm(run.step)), True)
    return run.ahead(), [*run.trace, step]


def _working_stage(
    run: TrustRegion, check: Check, limit: int, slack: float
) -> tuple[TrustRegion, Check]:
    """Go on with a run that began at a check. If it converges, its value is the finer rules'."""
    checked, working = run.point, run.value
    for _ in range(settings.WORKING_ROUNDS):
        run.run(min(limit, run.iterations + settings.ROUND))
        if not np.isfinite(run.value) or run.is_degenerate:
            break
        if np.abs(run.point.theta - checked.theta).max() > settings.CHECK_HOLDS:
            checked, working = run.evaluated, run.evaluated_value
            check = run.objective.refine(checked, slack)
            if check.error > 1 or run.objective.error_vanishes(checked):
                break
            if check.changed:
                run = TrustRegion(check.objective, checked, trace=run.trace)
                working = run.value
                continue
        if run.finished:
            run.value += check.value - working
            return run, check
    run.converged = False
    return run, check


def _disagreement(run: TrustRegion, finer: TrustRegion) -> float:
    """How far the finer rules move a maximum and its standard errors, as a share of the limit."""
    if not np.isfinite(finer.value):
        return np.inf
    ridge = settings.LEAST_INFORMATION * np.eye(len(run.hessian))
    rough, fine = (np.linalg.pinv(ridge - x.hessian) for x in (run, finer))
    errors = np.sqrt(np.abs([rough.diagonal(), fine.diagonal()]))
    slope = finer.gradient - (0.0 if run.converged else run.gradient)
    moved = np.abs(fine @ slope / errors[1]).max() / settings.ESTIMATES_AGREE
    return float(max(moved, np.abs(errors[0] / errors[1] - 1).max() / settings.ERRORS_AGREE))


def _confirmed(run: TrustRegion, limit: int) -> tuple[TrustRegion, float]:
    """A run on rules whose derivatives agree with those a rung lower, and their error."""
    finer = TrustRegion(run.objective.finer(), run.point, trace=run.trace)
    for _ in range(settings.MOST_RAISES):
        if not 1 < _disagreement(run, finer) < np.inf or finer.objective.work > settings.MOST_WORK:
            break
        run, finer = finer, TrustRegion(finer.objective.raised(), finer.point, trace=run.trace)
    error = _disagreement(run, finer) / settings.HOPELESS
    return finer.run(min(limit, finer.iterations + settings.ROUND)), error


def _fine_stage(run: TrustRegion, limit: int) -> tuple[TrustRegion, Objective, float]:
    """Run on ever better rules, until those at the maximum need no refining.

    Returns the last run, the objective on its rules, and the integrals' error.
    """
    point, before = _onward(run, limit)[0], run.iterations
    slack = min(settings.MANY_SUBJECTS / run.objective.total_weight, 1.0) ** 0.5
    check = run.objective.refine(point, slack)
    run = TrustRegion(check.objective, point, trace=run.trace)
    is_random = check.objective.is_random
    spares_finer = check.objective.work > DEAR and not check.objective.error_vanishes(point)
    if check.error <= 1 and (is_random or spares_finer):
        run, check = _working_stage(run, check, limit, slack)
        error = check.error
        if run.converged and is_random:
            run, error = _confirmed(run, limit)
        if run.converged and check.error <= 1:
            return run, run.objective.finer(), max(error, check.error)
        run.objective = check.objective
    else:
        run.run(min(limit, before + settings.ROUND), 0.1 * _near(run.objective), 0.01)
    (point, trace), objective = _onward(run, limit), run.objective
    if run.iterations > before + 1:
        objective = objective.refine(point).objective

    objective = objective.finer()
    for _ in range(settings.MOST_ROUNDS):
        radius, length = settings.RADIUS, settings.ROUND
        if objective.error_vanishes(point):
            # Each step towards a vanishing error soon outgrows the rules.
            radius, length = 0.4 * float(np.linalg.norm(point.theta)), 2
        run = TrustRegion(objective, point, radius, trace).run(min(limit, len(trace) + length))
        point, trace = run.point, run.trace
        objective, _, error, changed = run.objective.refine(run.evaluated)
        is_hopeless = run.is_degenerate or not error <= settings.HOPELESS
        if len(trace) >= limit or is_hopeless or (run.finished and not changed):
            return run, objective, error
    # The rules never settled, so the last value is not to be trusted.
    run.converged, run.finished = False, True
    return run, objective, error


def maximise(objective: Objective, start: Point, limit: int) -> Maximum:
    """The maximum that a start leads to, in at most ``limit`` steps."""
    if objective.is_exact:
        run, error = TrustRegion(objective, start).run(limit), 0.0
    else:
        rough = coarse_stage(objective, start, min(limit, 3 * settings.ROUND))
        run, objective, error = _fine_stage(rough, limit)

    if not np.isfinite(run.value + error):
        status = "impossible"
    elif run.is_degenerate:
        status = "degenerate"
    elif error > 1:
        status = "inaccurate"
    else:
        status = "converged" if run.converged else "stalled" if run.finished else "iterations"
    return Maximum(
        objective, run.point, run.value, run.gradient, run.hessian, tuple(run.trace), status
    )
