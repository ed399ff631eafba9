"""The cumulative incidence of each cause: observed, and as a joint model expects it."""

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.formula.follow_up import FollowUp
from mixedcog.params.group import COVARIANCE
from mixedcog.results.fit import Fit
from mixedcog.results.survivors import normal_nodes
from mixedcog.spec.event.hazard import LARGEST_LOG_HAZARD
from mixedcog.spec.event.part import EventPart
from mixedcog.spec.event.paths import Hazards, chunks_of, midpoints

_STEPS = 80
# The fitted curve averages over at most this many subjects.
_MOST = 1000


def _accumulated(chances: FloatArray) -> FloatArray:
    """Incidence from 0, given each cause's chance in each step for those who reach it."""
    reaching = np.cumprod(np.r_[1.0, 1 - chances.sum(axis=0)[:-1]])
    return np.pad((chances * reaching).cumsum(axis=1), [(0, 0), (1, 0)])


def observed_incidence(
    follow_up: FollowUp, weights: FloatArray, n_causes: int
) -> tuple[FloatArray, FloatArray]:
    """Aalen and Johansen's estimate, with delayed entry: times, and (causes, times)."""
    times, step = np.unique(follow_up.exit, return_inverse=True)
    entered = np.bincount(times.searchsorted(follow_up.entry, "right"), weights, len(times))
    left = np.bincount(step, weights)
    at_risk = (entered - left).cumsum() + left
    events = [np.bincount(step, weights * (follow_up.cause == k + 1)) for k in range(n_causes)]
    return np.r_[follow_up.entry.min(), times], _accumulated(np.array(events) / at_risk)


def fitted_incidence(
    fit: Fit, part: EventPart, subjects: IntArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The same from the model, which is told who is at risk but none of their scores."""
    every, data, point = fit.model.rows.follow_up, fit.model.grouped, fit.point
    assert every is not None
    first, last = every.entry[subjects].min(), every.exit[subjects].max()
    origin = part.baseline.origin
    lead = np.linspace(origin, first, 24 * int(first > origin), endpoint=False)
    edges = np.r_[lead, np.linspace(first, last, _STEPS + 1)]
    kept = np.unique(np.linspace(0, len(subjects) - 1, min(len(subjects), _MOST)).astype(np.intp))
    own = data.columns.get(COVARIANCE, slice(0, 0))
    nodes, node_weights = normal_nodes(own.stop - own.start)
    expected, exposed = np.zeros((len(part.causes), len(edges) - 1)), np.zeros(len(edges) - 1)
    for some in chunks_of(len(kept), max(100 // point.n_components, 1)):
        who = subjects[kept[some]]
        follow_up, theirs = every.take(who), data.take(who)
        grid = midpoints(np.tile(edges, (len(who), 1)))
        hazards = Hazards(part, fit.structure, theirs, point, follow_up, grid)
        eta = hazards.centre[:, :, None] + nodes.T @ hazards.slope[:, :, own]
        steps = np.exp(np.minimum(eta, LARGEST_LOG_HAZARD)) * grid.weight
        steps = steps.reshape(*steps.shape[:3], len(who), -1)
        total = steps.sum(axis=0) + 1e-300
        alive = theirs.log_prior(point)[:, None, :, None] - (total.cumsum(axis=-1) - total)
        alive = np.exp(alive - alive.max(axis=(0, 1))) * node_weights[:, None, None]
        alive /= alive.sum(axis=(0, 1))
        chances = (steps * (alive * -np.expm1(-total) / total)).sum(axis=(1, 2))
        inside = np.diff(np.clip(edges, follow_up.entry[:, None], follow_up.exit[:, None]))
        inside *= weights[kept[some], None]
        expected += (chances * inside).sum(axis=1)
        exposed += inside.sum(axis=0)
    return edges[len(lead) :], _accumulated(
        (expected / np.maximum(exposed, 1e-300))[:, len(lead) :]
    )
