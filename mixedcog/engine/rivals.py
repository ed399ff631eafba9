"""The other maxima of a mixture's likelihood that another sample of subjects might prefer."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from mixedcog._typing import FloatArray
from mixedcog.engine import moves
from mixedcog.engine.climb import ROUGH, approach
from mixedcog.engine.layout import Point
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.search import SEARCHED_SUBJECTS, sample_of

#: The most rivals that are kept, the closest first.
MOST_RIVALS = 24
# A maximum that trails by more standard errors than this never wins.
_HOPELESS = 4.5
# Two points whose subjects' log-likelihoods are this close, as vectors, are one maximum.
_SAME = 0.5
# Starts of each kind: so many in all, shared among the components, and at least so many for each.
_STARTS, _FEWEST_STARTS = 12, 2
# The closest rivals are searched from too: one for every so many components beyond two.
_COMPONENTS_A_PARENT, _MOST_PARENTS = 3, 2
_STEPS = 40
# The gains at which a climb is first looked at, and at which it ends.
_GLANCE, _TOP = 0.3, 1e-4


class Peak(NamedTuple):
    """A local maximum, each subject's log-likelihood there, and the rules that gave it."""

    point: Point
    loglik: FloatArray
    likelihood: Likelihood


def _peak(likelihood: Likelihood, point: Point) -> Peak:
    if not likelihood.is_exact:
        likelihood = likelihood.settled(point, ROUGH)
    return Peak(point, likelihood.mixed(point).loglik, likelihood)


def _distinct(fit: Peak) -> Likelihood:
    """The likelihood with identical subjects merged, in an order that the rows do not set."""
    likelihood, panel = fit.likelihood, fit.likelihood.panel
    traits = np.c_[fit.loglik, likelihood.scores(fit.point).T].round(7)
    _, first, kind = np.unique(traits, axis=0, return_index=True, return_inverse=True)
    weights = np.bincount(kind.ravel(), panel.weights).astype(float)
    merged = replace(panel.take(first), weights=weights)
    return Likelihood(
        likelihood.observation, sample_of(merged, fit.loglik[first], SEARCHED_SUBJECTS)
    )


def _starts(likelihood: Likelihood, point: Point) -> Iterator[Point]:
    """The point with each component given up, for a new one or for the halves of another."""
    candidates = moves.Candidates(likelihood, point)
    count = max(_STARTS // len(point.means), _FEWEST_STARTS)
    for _, component, smaller in moves.removals(likelihood, point):
        yield from moves.splits(likelihood, smaller, count)
        for _, start in candidates.additions(smaller, count, point.means[component]):
            yield start


def _climbed(fit: Peak, starts: list[Point], spread: FloatArray) -> list[Peak]:
    """The distinct maxima above the starts that are within reach of the fit, closest first."""
    weights, found = fit.likelihood.panel.weights, [fit]

    def lag(peak: Peak, hope: float = 0.0) -> float:
        behind = fit.loglik - peak.loglik
        return float((behind @ weights - hope) / np.sqrt(behind**2 @ spread))

    def is_rival(peak: Peak, hope: float) -> bool:
        is_new = all((peak.loglik - known.loglik) ** 2 @ weights > _SAME**2 for known in found)
        return is_new and lag(peak, hope) < _HOPELESS

    for start in starts:
        likelihood = fit.likelihood.fork()
        ascent = approach(likelihood, moves.loosened(start), _STEPS, _GLANCE, radius=1.0)
        if not np.isfinite(ascent.value) or not is_rival(_peak(likelihood, ascent.ahead()), 1.0):
            continue
        ascent.run(_STEPS, _TOP, 0.0 if likelihood.is_exact else 0.05)
        peak = _peak(likelihood, ascent.ahead())
        if not ascent.is_spike and is_rival(peak, 0.0):
            found.append(peak)
    return sorted(found[1:], key=lag)[:MOST_RIVALS]


def _aligned(rival: Peak, fit: Peak, posterior: FloatArray) -> Peak:
    """The same maximum, with the fit's order of components, latent origin and signs."""
    likelihood, target = rival.likelihood, fit.point
    overlap = (posterior * likelihood.panel.weights) @ likelihood.mixed(rival.point).posterior.T
    point = rival.point.select(linear_sum_assignment(overlap, maximize=True)[1])
    signs = np.where((point.factor * target.factor).sum(axis=0) < 0, -1.0, 1.0)
    point = replace(point, own=point.own.copy(), factor=point.factor * signs)
    if point.layout.floating:
        shift = target.means[0, 0] - point.means[0, 0]
        point.means[:, 0] += shift
        point.own[0] += shift
    # Some of a link's parameters enter through their squares.
    for k in np.flatnonzero(point.own * target.own < 0):
        flipped = replace(point, own=np.where(np.arange(len(point.own)) == k, -1, 1) * point.own)
        if np.allclose(likelihood.mixed(flipped).loglik, rival.loglik, rtol=0, atol=1e-6):
            point = flipped
    return rival._replace(point=point)


def find_rivals(fit: Peak, spread: FloatArray) -> list[Peak]:
    """The maxima that the fit leads by no more than chance could reverse, closest first.

    They are sought from the fit alone, so they do not depend on how it was reached.

    Parameters
    ----------
    fit : Peak
    spread : ndarray, shape (n,)
        The variance of each subject's weight over resamples.
    """
    searched = _peak(_distinct(fit), fit.point)
    starts = list(_starts(searched.likelihood.fork(), fit.point))
    inflation = spread.sum() / fit.likelihood.panel.weights.sum()
    searched_spread = inflation * searched.likelihood.panel.weights
    found = _climbed(searched, starts, searched_spread)
    # With many components, rivals differ from the fit in more than one of them.
    if parents := found[: min((len(fit.point.means) - 2) // _COMPONENTS_A_PARENT, _MOST_PARENTS)]:
        starts = [x for peak in parents for x in _starts(searched.likelihood.fork(), peak.point)]
        found = _climbed(searched, [peak.point for peak in found] + starts, searched_spread)
    rivals = _climbed(fit, [peak.point for peak in found], spread)
    posterior = fit.likelihood.mixed(fit.point).posterior
    return [_aligned(rival, fit, posterior) for rival in rivals]
