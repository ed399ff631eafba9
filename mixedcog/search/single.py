"""The best maximum of a model with one component."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.data import GroupedData
from mixedcog.engine.objective import Objective
from mixedcog.optimise.maximise import Maximum, coarse_stage, maximise, rough_value
from mixedcog.optimise.settings import ROUND, TIE
from mixedcog.params.covariance import covariance_of
from mixedcog.params.group import COVARIANCE
from mixedcog.params.layout import Point

# Larger data starts from a fit to a share of its subjects.
_MANY_SUBJECTS = 6_000
_THINNING = 12
# Information under this, in working units, is none.
_FLAT = 1e-3
#: With this `informative_by_effect`, the variance can be shared out in only one way.
WELL_INFORMED = 150

#: A start for some data; given True, one with small random effects.
Starter = Callable[[GroupedData, bool], Point]


def _thinned(objective: Objective) -> Objective:
    """Every few subjects, and one with each response where those are few."""
    data = objective.data
    subjects = np.arange(0, data.n_subjects, _THINNING)
    for block in data.blocks:
        values, codes = block.response.distinct
        if len(values) <= 200:
            holders = np.empty(len(values), dtype=np.intp)
            holders[codes] = block.rows.subject
            subjects = np.union1d(subjects, holders)
    return objective.take(subjects, data.weights[subjects])


def near_maximum(objective: Objective, starter: Starter) -> Point:
    """A start; for many subjects, from a fit to a share of them."""
    if objective.data.n_subjects < _MANY_SUBJECTS:
        return starter(objective.data, False)
    smaller = _thinned(objective)
    return coarse_stage(smaller, near_maximum(smaller, starter), 20).ahead()


def _factor(point: Point) -> FloatArray:
    return covariance_of(point).matrix(point.working([COVARIANCE]))


def informative_by_effect(data: GroupedData, q: int) -> float:
    """How many subjects have more rows than the q effects, for each effect."""
    return float(data.weights[data.blocks[0].rows.counts > q].sum()) / q


def _other_starts(data: GroupedData, first: Point, found: Maximum, starter: Starter) -> list[Point]:
    """Starts that might reach another maximum; none where a second is unlikely.

    Rival maxima differ in how they share out the variance. They arise with few
    subjects or few visits, and on the boundary.
    """
    entries, q = covariance_of(first).entries, len(covariance_of(first).effects)
    if q == 0:
        return []
    sizes = np.linalg.svd(_factor(found.point), compute_uv=False)
    is_doubtful = informative_by_effect(data, q) < (WELL_INFORMED if sizes[-1] < 1e-3 else 40)
    if found.converged and not is_doubtful:
        return []
    spread = max(float(np.linalg.norm(_factor(first))), 0.5)
    factors = [np.eye(q) * min(2.5 * spread, max(spread / 2, 3.0)), np.eye(q) * 0.15 * spread]
    if len(entries[0]) > q:
        for sign in (1.0, -1.0):
            leaning = np.eye(q) * 0.1 * spread
            leaning[:, 0] = spread * np.where(np.arange(q), sign, 1.0)
            factors.append(leaning)
    # The others share the first start's error scale, which may be far too small.
    return [*(first.replace({COVARIANCE: x[entries]}) for x in factors), starter(data, True)]


def _group_rivals(first: Point, found: Maximum) -> list[Point]:
    """Starts that some groups ask for, because the maximum leaves their values in doubt."""
    layout = first.layout
    asking = [group for group in layout.groups if group.rivals(np.full(group.size, np.inf))]
    if not asking or not np.isfinite(found.hessian).all():
        return []
    sizes, axes = np.linalg.eigh(-found.hessian)
    errors = Point(layout, np.zeros(layout.size))
    errors.theta[layout.free] = np.sqrt(axes**2 @ (1 / np.maximum(sizes, _FLAT)))
    return [first.replace({x.name: own}) for x in asking for own in x.rivals(errors[x.name])]


def _n_flat(found: Maximum) -> int:
    return int((np.linalg.eigvalsh(-found.hessian) < _FLAT).sum())


def _is_plainer(found: Maximum, best: Maximum) -> bool:
    """Whether a maximum is as high as the best, and leaves fewer directions undetermined."""
    if not (found.converged and best.converged) or best.beats(found):
        return False
    return _n_flat(found) < _n_flat(best)


def _are_alike(data: GroupedData, one: Point, other: Point) -> bool:
    """Whether two points are near enough to lie under the same maximum."""
    covariances = np.array([(factor := _factor(point)) @ factor.T for point in (one, other)])
    distance = np.abs(covariances[0] - covariances[1]).max(initial=0.0)
    # The sign of a parameter that is squared means nothing, and nor does how far a log has fallen.
    groups = [name for block in data.blocks for name in block.groups]
    groups += [x for source in data.sources if source.name != COVARIANCE for x in source.groups]
    own = [np.abs(np.clip(point.working(groups), -6, 6)) for point in (one, other)]
    return bool(
        distance < 0.01 + 0.12 * np.abs(covariances).max(initial=0.0)
        and np.allclose(own[0], own[1], 0.15, 0.15)
    )


def fit_single(objective: Objective, starter: Starter, limit: int) -> Maximum:
    """The best maximum, from no starting values, with at most ``limit`` steps in a run."""
    start, data = near_maximum(objective, starter), objective.data
    best = maximise(objective, start, limit)
    if best.status == "inaccurate" or (best.status == "iterations" and limit < 4 * ROUND):
        return best
    visited = [best.point] if best.converged else []
    # A group's rivals often lie on flat ridges, where integrals are dear and small gains are noise.
    doubt = 0.0 if objective.is_exact else 0.3
    others = [(x, doubt) for x in _other_starts(data, start, best, starter)]
    rivals = _group_rivals(start, best)
    others += [(x, doubt if _n_flat(best) > 1 else -doubt / 2) for x in rivals]
    for other, benefit in others:
        pilot = coarse_stage(best.objective, other, min(limit, 4 * ROUND), enough=0.01)
        point = pilot.ahead()
        if any(_are_alike(data, point, known) for known in visited):
            continue
        if objective.error_vanishes(point) and objective.error_vanishes(best.point):
            continue
        visited.append(point)
        upper_bound = rough_value(pilot) + 3 * pilot.gain + benefit
        if best.converged and not upper_bound > best.value - TIE:
            continue
        found = maximise(pilot.objective, point, limit)
        if found.beats(best) or _is_plainer(found, best):
            best = replace(found, trace=(*pilot.trace, *found.trace))
    return best
