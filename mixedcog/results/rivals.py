"""The other maxima of a mixture's likelihood that another sample of subjects might prefer."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from mixedcog._typing import FloatArray
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.objective import Objective
from mixedcog.numerics.jet import Jet
from mixedcog.optimise.maximise import coarse_stage
from mixedcog.optimise.settings import ROUGH
from mixedcog.params.covariance import Covariance
from mixedcog.params.layout import Point
from mixedcog.params.link import LinkParameters
from mixedcog.params.parameters import Parameters
from mixedcog.search import moves
from mixedcog.search.mixture import SEARCHED_SUBJECTS, sample_of

#: The most rivals that are kept, the closest first.
MOST_RIVALS = 24
# A maximum that trails by more standard errors than this never wins.
_OUT_OF_REACH = 4.5
# Two points whose subjects' log-likelihoods are this close, as vectors, are one maximum.
_SAME = 0.5
# Starts of each kind: so many in all, shared among the components, and at least so many for each.
_STARTS, _FEWEST_STARTS = 12, 2
# The closest rivals are searched from too: one for every so many components beyond two.
_COMPONENTS_A_PARENT, _MOST_PARENTS = 3, 2
_STEPS = 40
# The gains at which a run is first looked at, at which it is a rival, and at which it ends.
_PILOT, _NEAR_TOP, _TOP = 0.3, 0.01, 1e-4


class Peak(NamedTuple):
    """A local maximum, each subject's log-likelihood there, and the rules that gave it."""

    point: Point
    loglik: FloatArray
    objective: Objective


def _peak(objective: Objective, point: Point, is_final: bool) -> Peak:
    """Until they are final, peaks are compared on the rules of the runs."""
    objective = objective.settled(point, ROUGH, strict=False) if is_final else objective
    return Peak(point, objective.loglik(point), objective)


def _distinct(fit: Peak) -> Objective:
    """The objective with identical subjects merged, in an order that the rows do not set."""
    objective = fit.objective
    traits = np.c_[fit.loglik, objective.scores(fit.point).T].round(7)
    _, first, kind = np.unique(traits, axis=0, return_index=True, return_inverse=True)
    weights = np.bincount(kind.ravel(), objective.data.weights).astype(float)
    return sample_of(objective.take(first, weights), fit.loglik[first], SEARCHED_SUBJECTS)


def _starts(likelihood: Likelihood, candidates: moves.Candidates, point: Point) -> Iterator[Point]:
    """The point with each component given up, for a new one or for the halves of another."""
    kept = np.arange(point.n_components - 1)
    # With variance inside them, components hand subjects over smoothly, and have few rivals.
    shared = 0 if likelihood.data.n_random else _STARTS // point.n_components
    count = max(shared, _FEWEST_STARTS)
    for _, removed in moves.removals(likelihood, point):
        yield from moves.splits(likelihood, removed.select(kept), count)
        for _, start in candidates.additions(removed, count, kept):
            yield start


def _maxima_above(
    fit: Peak, starts: list[Point], spread: FloatArray, is_final: bool = False
) -> list[Peak]:
    """The distinct maxima above the starts that are within reach of the fit, closest first."""
    weights, found = fit.objective.data.weights, [fit]

    def lag(peak: Peak, allowance: float = 0.0) -> float:
        behind = fit.loglik - peak.loglik
        return float((behind @ weights - allowance) / np.sqrt(behind**2 @ spread))

    def is_rival(peak: Peak, allowance: float) -> bool:
        is_new = all((peak.loglik - known.loglik) ** 2 @ weights > _SAME**2 for known in found)
        return is_new and lag(peak, allowance) < _OUT_OF_REACH

    for start in starts:
        run = coarse_stage(fit.objective, moves.loosened(start), _STEPS, _PILOT, radius=1.0)
        if not np.isfinite(run.value):
            continue
        if not (is_final or is_rival(_peak(run.objective, run.ahead(), False), 1.0)):
            continue
        noise = 0.0 if run.objective.is_exact else 0.05
        run.run(run.iterations + _STEPS, _TOP if is_final else _NEAR_TOP, noise)
        peak = _peak(run.objective, run.ahead(), is_final)
        if not run.is_degenerate and is_rival(peak, 0.0):
            found.append(peak)
    return sorted(found[1:], key=lag)[:MOST_RIVALS]


def _aligned(rival: Peak, fit: Peak, posterior: FloatArray, parameters: Parameters) -> Peak | None:
    """The same maximum, with the fit's order of components, anchors and signs."""
    objective, target = rival.objective, fit.point
    own = objective.likelihood.mixed(rival.point).posterior
    order = linear_sum_assignment((posterior * objective.data.weights) @ own.T, maximize=True)[1]
    reported = parameters.reported(Jet.variables(rival.point.select(order).theta)).value
    if (point := parameters.working(reported, like=target)) is None:
        return None
    for group in target.layout.groups:
        values, wanted = point[group.name], target[group.name]
        if isinstance(group, Covariance):
            agreement = (group.matrix(values) * group.matrix(wanted)).sum(axis=-2)
            values *= np.where(agreement < 0, -1.0, 1.0)[..., group.entries[1]]
        # Some of a link's parameters enter through their squares.
        for k in np.flatnonzero(values * wanted < 0) if isinstance(group, LinkParameters) else ():
            flipped = point.replace(
                {group.name: np.where(np.arange(group.size) == k, -1, 1) * values}
            )
            if np.allclose(objective.loglik(flipped), rival.loglik, rtol=0, atol=1e-6):
                values[k] *= -1
    return rival._replace(point=Point(point.layout, point.theta))


def find_rivals(fit: Peak, spread: FloatArray, parameters: Parameters) -> list[Peak]:
    """The maxima that the fit leads by no more than chance could reverse, closest first.

    They are sought from the fit alone, so they do not depend on how it was reached.

    Parameters
    ----------
    fit : Peak
    spread : ndarray, shape (n,)
        The variance of each subject's weight over resamples.
    """
    own = coarse_stage(_distinct(fit), fit.point, _STEPS, _NEAR_TOP, radius=1.0)
    searched, likelihood = _peak(own.objective, own.ahead(), False), own.objective.likelihood
    candidates = moves.Candidates(likelihood, fit.point)
    starts = list(_starts(likelihood, candidates, fit.point))
    inflation = spread.sum() / fit.objective.data.weights.sum()
    searched_spread = inflation * searched.objective.data.weights
    found = _maxima_above(searched, starts, searched_spread)
    # With many components, rivals differ from the fit in more than one of them.
    if parents := found[: min((fit.point.n_components - 2) // _COMPONENTS_A_PARENT, _MOST_PARENTS)]:
        starts = [x for peak in parents for x in _starts(likelihood, candidates, peak.point)]
        found = _maxima_above(searched, [peak.point for peak in found] + starts, searched_spread)
    rivals = _maxima_above(fit, [peak.point for peak in found], spread, is_final=True)
    posterior = fit.objective.likelihood.mixed(fit.point).posterior
    return list(filter(None, (_aligned(rival, fit, posterior, parameters) for rival in rivals)))
