"""New subjects' hazards along a grid of times, and draws of their events."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.data import GroupedData
from mixedcog.engine.segments import even_runs
from mixedcog.formula import Rows
from mixedcog.formula.follow_up import FollowUp
from mixedcog.params.group import COVARIANCE
from mixedcog.params.layout import Point
from mixedcog.spec.event.baseline import Nodes
from mixedcog.spec.event.hazard import LARGEST_LOG_HAZARD, affine_log_hazard
from mixedcog.spec.event.part import EventPart, censored_at
from mixedcog.spec.part import Coding

_STEPS = 64
_CHUNK = 2000
_MOST_TRIES = 10_000


class Effects(NamedTuple):
    """Each subject's component, (n,), and standard normal vector, (q, n)."""

    component: IntArray
    v: FloatArray


class Hazards:
    """Each cause's hazard, summed over each of some stretches of time, given any effects."""

    def __init__(
        self,
        part: EventPart,
        coding: Coding,
        data: GroupedData,
        point: Point,
        follow_up: FollowUp,
        nodes: Nodes,
    ) -> None:
        blocks = part.blocks_at(coding, follow_up, nodes)
        affine = [affine_log_hazard(block, data, point) for block in blocks]
        # Of shapes (causes, C, nodes) and (causes, C, q, nodes).
        self.centre, self.slope = (np.array(x) for x in zip(*affine, strict=True))
        self.nodes = nodes

    def given(self, effects: Effects, which: IntArray) -> FloatArray:
        """At some of the nodes, shape (causes, nodes)."""
        subject = self.nodes.subject[which]
        component, v = effects.component[subject], effects.v[:, subject]
        eta = self.centre[:, component, which]
        eta += np.einsum("rka,ar->kr", self.slope[:, component, :, which], v)
        return np.asarray(np.exp(np.minimum(eta, LARGEST_LOG_HAZARD)) * self.nodes.weight[which])


def midpoints(edges: FloatArray) -> Nodes:
    """A node in the middle of each stretch between edges, (subjects, stretches + 1)."""
    subject = np.repeat(np.arange(len(edges)), edges.shape[1] - 1)
    return Nodes(subject, (edges[:, 1:] + edges[:, :-1]).ravel() / 2, np.diff(edges).ravel())


def chunks_of(n_subjects: int, size: int = _CHUNK) -> Iterator[IntArray]:
    """Runs of subjects whose pseudo-rows fit in memory."""
    for run in even_runs(np.ones(n_subjects, np.intp), -(-n_subjects // size)):
        yield np.arange(n_subjects)[run]


def _prior(shares: FloatArray, q: int, rng: np.random.Generator) -> Effects:
    n = shares.shape[1]
    component = (rng.random(n) >= shares.cumsum(axis=0)[:-1]).sum(axis=0)
    return Effects(component, rng.standard_normal((q, n)))


def _entrants(hazards: Hazards, shares: FloatArray, q: int, rng: np.random.Generator) -> Effects:
    """Effects, drawn again for each subject until they reach their entry."""
    effects, subject = _prior(shares, q, rng), hazards.nodes.subject
    waiting = np.ones(shares.shape[1], dtype=bool)
    for _ in range(_MOST_TRIES):
        which = np.flatnonzero(waiting[subject])
        total = np.bincount(subject[which], hazards.given(effects, which).sum(axis=0), len(waiting))
        waiting &= total > rng.exponential(size=len(waiting))
        if not waiting.any():
            return effects
        effects.component[waiting], effects.v[:, waiting] = _prior(shares[:, waiting], q, rng)
    raise ValueError(
        "Under these parameters almost nobody is still free of the event at their time of entry. "
        "Lower the hazard, or let subjects enter earlier."
    )


def draw_events(
    part: EventPart,
    coding: Coding,
    data: GroupedData,
    point: Point,
    follow_up: FollowUp,
    rng: np.random.Generator,
) -> tuple[Effects, FollowUp]:
    """New effects of subjects who reach their entry, and any event of theirs before ``exit``.

    ``data`` gives the subjects' Gaussian vector and their classes' covariates. Of that vector,
    only the subject's random terms are given back.
    """
    n, q = data.n_subjects, data.n_random
    shares = np.broadcast_to(np.exp(data.log_prior(point)), (point.n_components, n))
    effects = Effects(np.empty(n, np.intp), np.empty((q, n)))
    new = censored_at(follow_up, follow_up.exit.copy())
    for some in chunks_of(n):
        own, theirs = follow_up.take(some), data.take(some)
        is_timed, origin = ~np.isnan(own.exit), np.full(len(some), part.baseline.origin)
        before = part.nodes(coding, own, origin, np.where(is_timed, own.entry, np.nan))
        if len(before.time) and part.option.association:
            hazards = Hazards(part, coding, theirs, point, own, before)
            drawn = _entrants(hazards, shares[:, some], q, rng)
        else:
            drawn = _prior(shares[:, some], q, rng)
        effects.component[some], effects.v[:, some] = drawn

        # Steps are shorter at first, where a Weibull hazard may be steep.
        length = np.where(is_timed, own.exit - own.entry, part.baseline.span)
        edges = own.entry[:, None] + length[:, None] * np.linspace(0, 1, _STEPS + 1) ** 1.5
        hazards = Hazards(part, coding, theirs, point, own, midpoints(edges))
        steps = hazards.given(drawn, np.arange(len(some) * _STEPS)).reshape(-1, len(some), _STEPS)
        summed, limit = steps.sum(axis=0).cumsum(axis=1), rng.exponential(size=len(some))
        ended = np.flatnonzero(is_timed & (summed[:, -1] > limit))
        step = (summed[ended] <= limit[ended, None]).sum(axis=1)
        by_cause = steps[:, ended, step].cumsum(axis=0)
        share = np.clip(1 - (summed[ended, step] - limit[ended]) / by_cause[-1], 1e-6, 1.0)
        new.exit[some[ended]] = edges[ended, step] + share * np.diff(edges)[ended, step]
        new.cause[some[ended]] = 1 + (rng.random(len(ended)) * by_cause[-1] > by_cause).sum(axis=0)
    return effects._replace(v=effects.v[data.columns.get(COVARIANCE, slice(0))]), new


def uncensored(follow_up: FollowUp, rng: np.random.Generator) -> FollowUp:
    """The follow-up that was planned, had there been no event.

    For a subject with an event, its length is drawn from the Kaplan-Meier curve of censoring
    beyond their own.
    """
    length = follow_up.exit - follow_up.entry
    order = np.argsort(length)[: np.count_nonzero(~np.isnan(length))]
    leaves = (follow_up.cause[order] == 0) / np.arange(len(order), 0, -1)
    summed = -np.log1p(-np.minimum(leaves, 1 - 1e-12)).cumsum()
    ended = np.flatnonzero(follow_up.cause[order])
    later = summed.searchsorted(summed[ended] + rng.exponential(size=len(ended)))
    exit, who = follow_up.exit.copy(), order[ended]
    exit[who] = follow_up.entry[who] + length[order[np.minimum(later, len(order) - 1)]]
    return censored_at(follow_up, np.minimum(exit, np.nanmax(follow_up.exit)))


def is_seen(part: EventPart, follow_up: FollowUp, subject: IntArray, time: FloatArray) -> IntArray:
    """The visits that take place. An event ends them, unless the fitted data went on after it."""
    ends = np.array([False, *(not later for later in part.tally.later_scores)])
    return np.flatnonzero(~(ends[follow_up.cause[subject]] & (time > follow_up.exit[subject])))


def without_lost_visits(part: EventPart, rows: Rows) -> Rows:
    """The rows of the visits that take place."""
    if part.option.time is None or rows.follow_up is None:
        return rows
    kept = is_seen(part, rows.follow_up, rows.subject, np.asarray(rows._columns[part.option.time]))
    by_row = ("y", "trials", "offset", "subject", "positions")
    return replace(
        rows,
        **{name: x[kept] for name in by_row if (x := getattr(rows, name)) is not None},
        matrices={name: np.asfortranarray(x[kept]) for name, x in rows.matrices.items()},
        _columns={name: x[kept] for name, x in rows._columns.items()},
    )
