"""Adaptive quadrature that gives each subject the coarsest rule that is accurate enough."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.data import GroupedData
from mixedcog.engine.integrator import DEAR, Integrator, Refined
from mixedcog.engine.louis import node_terms
from mixedcog.engine.mixture import mix
from mixedcog.engine.modes import find_modes, has_other_modes, ridge_precision
from mixedcog.engine.segments import even_runs
from mixedcog.engine.terms import Terms
from mixedcog.engine.tile import Tile
from mixedcog.numerics.rules import Ladder, ladder
from mixedcog.params.layout import Point

# Sizes count cells: rows times nodes times components.
# Larger tiles spill the cache; with smaller ones, threads queue for the interpreter.
_TILE_SIZE = 130_000
_LARGEST_SUBJECT = 10_000_000
# A tile's fixed cost: a rung that saves less joins the next one up.
_TILE_OVERHEAD = 8_000
# Tiles copy their rows. Larger data takes too few steps to repay the memory of keeping them.
_MOST_KEPT_ROWS = 20_000
# Rules are refined to this share of the tolerance, so that they last for a few more steps.
_MARGIN = 0.7
# Subjects move up if their error is over one of these multiples of the tolerance: the highest that
# is enough, if a rung leaves this share of a subject's error.
_BARS, _LEFT = 2.0 ** np.arange(6, -1, -1), 0.25
# Past this slack a value only ranks one start among hundreds, and may cost so many times less.
# The optimiser's ``settings.ROUGH``, times ``_MARGIN``, must stay above it.
_ROUGH, _THRIFT = 100.0, 20
# With this many rows for each effect, a subject's posterior is searched for other modes.
_MANY_ROWS = 5


class Centres(NamedTuple):
    """Where each subject's posterior lies, at the working parameters ``theta``.

    Attributes
    ----------
    frame : ndarray, shape (C, q, 1 + q, n)
        The mode, and axes along which the posterior is near standard normal.
    log_volume : ndarray, shape (C, n)
    """

    theta: FloatArray
    frame: FloatArray
    log_volume: FloatArray


@dataclass(frozen=True, eq=False)
class Plan:
    """Each subject's rung on a ladder of rules, for a number of components."""

    data: GroupedData
    ladder: Ladder
    rungs: IntArray
    n_components: int
    _kept: dict[bool, list[tuple[int, Tile]]] = field(default_factory=dict, init=False)

    def cut(self, rungs: IntArray, subjects: IntArray) -> Iterator[tuple[int, Tile]]:
        """Cache-sized tiles of subjects that share a rung."""
        data = self.data
        for rung in np.unique(rungs).tolist():
            members = subjects[rungs == rung]
            sizes = np.maximum(data.counts[members], 1) * len(self.ladder[rung]) * self.n_components
            for run in even_runs(sizes, min(-(-int(sizes.sum()) // _TILE_SIZE), len(members))):
                is_whole = len(members[run]) == data.n_subjects
                yield rung, Tile(members[run], data if is_whole else data.take(members[run]))

    def tiles(self, finer: bool) -> Iterable[tuple[int, Tile]]:
        """Every subject, on their own rung or the next."""
        tiles = self.cut(self.rungs + finer, np.arange(self.data.n_subjects))
        if self.data.n_rows >= _MOST_KEPT_ROWS:
            return tiles
        if finer not in self._kept:
            self._kept[finer] = list(tiles)
        return self._kept[finer]

    @property
    def top(self) -> IntArray:
        """The highest rung that each subject can take and still be checked against the next."""
        top = np.full(self.data.n_subjects, len(self.ladder) - 2)
        cost = self.data.counts * self.n_components
        for rung in range(len(self.ladder) - 1, 2, -1):
            top[cost * self.ladder.most_nodes(rung) > _LARGEST_SUBJECT] = rung - 2
        return top

    def merged(self, rungs: IntArray) -> Plan:
        """The plan with these rungs, less those that hold too few rows to be worth a tile."""
        rows, top = np.bincount(rungs, self.data.counts) * self.n_components, self.top
        overhead = max(_TILE_OVERHEAD, self.data.n_rows)
        for rung, above in pairwise(np.flatnonzero(rows).tolist()):
            if rows[rung] * (len(self.ladder[above]) - len(self.ladder[rung])) < overhead:
                rungs = np.where((rungs == rung) & (top >= above), above, rungs)
                rows[above] += rows[rung]
        return replace(self, rungs=rungs)


@dataclass(frozen=True, eq=False)
class Quadrature(Integrator):
    """Rules centred on each subject's mode and scaled by its curvature.

    Every subject starts on the coarsest rule, which is enough to approach a maximum.
    ``refine`` then moves each up the ladder, to a working rule that agrees with the next
    finer one.

    Attributes
    ----------
    known : mapping of bool to ndarray
        The subjects' log-likelihoods at the ``centres``, by whether the rules were the finer.
    """

    data: GroupedData
    plan: Plan
    lowest: Plan
    centres: Centres | None = None
    known: Mapping[bool, FloatArray] = field(default_factory=dict)

    @classmethod
    def of(cls, data: GroupedData, unimodal: bool) -> Self:
        """On the coarsest rule for integrands with one mode, or perhaps several."""
        plan = Plan(data, ladder(data.n_random, unimodal), np.zeros(data.n_subjects, np.intp), 1)
        return cls(data, plan, plan)

    @property
    def tolerance(self) -> float:
        return self.plan.ladder.tolerance

    @property
    def is_random(self) -> bool:
        return self.plan.ladder.is_random

    @property
    def work(self) -> int:
        rungs, rules = self.plan.rungs, self.plan.ladder
        rows = np.bincount(rungs, self.data.counts)
        cells = sum(rows[rung] * len(rules[rung]) for rung in np.flatnonzero(rows).tolist())
        return int(cells) * self.plan.n_components

    def coarse(self) -> Self:
        return self if self.plan is self.lowest else replace(self, plan=self.lowest, known={})

    def raised(self) -> Self:
        rungs = np.minimum(self.plan.rungs + 1, self.plan.top)
        return replace(self, plan=replace(self.plan, rungs=rungs), known={})

    def knowing(self, finer: bool, loglik: FloatArray) -> Self:
        return replace(self, known={**self.known, finer: loglik})

    def centred(self, point: Point) -> Self:
        data, count, before = self.data, point.n_components, self.centres
        if before and np.array_equal(before.theta, point.theta):
            return self
        plan, lowest = self.plan, self.lowest
        if plan.n_components != count:
            lowest = replace(lowest, n_components=count)
            plan = lowest if plan is self.lowest else replace(plan, n_components=count)
        start = np.zeros((data.n_random, count, data.n_subjects))
        if before and len(before.frame) == count:
            start = before.frame[:, :, 0].swapaxes(0, 1)
        found = []
        for run, batch in data.batches(point):
            blocks = data.blocks_at(batch, data.factor(batch), inside=True)
            peak = find_modes(blocks, start[:, run], 1e-3 if plan.rungs.any() else 0.03)
            if plan.ladder.follows_ridges:
                peak = peak[0], ridge_precision(blocks, peak[0])
            found.append(peak)
        modes, precision = (np.concatenate(parts, axis=-2) for parts in zip(*found, strict=True))
        axes, log_volume = plan.ladder.axes(precision)
        frame = np.concatenate([modes[:, None], axes], axis=1).transpose(2, 0, 1, 3)
        centres = Centres(point.theta, np.ascontiguousarray(frame), log_volume)
        return type(self)(data, plan, lowest, centres)

    def _terms(self, point: Point, rung: int, tile: Tile) -> Terms:
        assert self.centres is not None
        frame = self.centres.frame[..., tile.subjects]
        rule, log_volume = self.plan.ladder[rung], self.centres.log_volume[:, tile.subjects]

        def integral(run: slice, batch: Point) -> Terms:
            own = np.ascontiguousarray(frame[run])
            return node_terms(tile, batch, rule, own, log_volume[run])

        return tile.terms(point, integral)

    def tiles(self, point: Point, finer: bool) -> Iterator[tuple[Tile, Terms]]:
        for rung, tile in self.plan.tiles(finer):
            yield tile, self._terms(point, rung, tile)

    def loglik(self, point: Point, finer: bool) -> FloatArray:
        return self.known[finer].copy() if finer in self.known else super().loglik(point, finer)

    def _reach(self, point: Point) -> FloatArray:
        """How far each axis moves the linear predictors, in the hardest subjects."""
        assert self.centres is not None
        data, fourth = self.data, np.zeros(self.data.n_random)
        for run, batch in data.batches(point):
            factor, axes = data.factor(batch), self.centres.frame[run, :, 1:]
            for block, random in zip(data.blocks, data.random, strict=True):
                for z in random.values():
                    loading = factor.loadings(z, block.rows)
                    moves = np.einsum("ar,catr->ctr", loading, block.rows.spread(axes))
                    fourth += np.square(moves * moves).sum(axis=(0, 2))
        return fourth**0.25

    def _restarted(self, point: Point, rules: Ladder, is_new: bool, accuracy: float) -> Self:
        """On a ladder, with no subject too low to be checked."""
        assert self.centres is not None
        plan = replace(self.plan, ladder=rules)
        floor = rules.floor(self.centres.frame[:, :, 1:], accuracy)
        # A long series has a narrow peak, and a grid from there to the prior's edge is vast.
        long = np.flatnonzero((floor > 1) & (self.data.counts >= _MANY_ROWS * self.data.n_random))
        if long.size and not rules.is_random:
            data, frame = self.data.take(long), self.centres.frame[..., long]
            has_several = np.zeros(len(long), dtype=bool)
            for c, own in enumerate(frame):
                batch = point.select([c])
                blocks = data.blocks_at(batch, data.factor(batch), inside=True)
                has_several |= has_other_modes(blocks, own[:, 0])
            floor[long[~has_several]] = 1
        rungs = np.minimum(floor if is_new else np.maximum(floor, plan.rungs), plan.top)
        if not is_new and np.array_equal(rungs, plan.rungs):
            return self
        return replace(self, plan=replace(plan, rungs=rungs), known={})

    def refine(self, point: Point, slack: float) -> Refined:
        """Check each subject against the next finer rule, and move up those that need it."""
        assert self.centres is not None
        rules, weights, slack = self.plan.ladder, self.data.weights, _MARGIN * slack
        suited = rules.suited(self.centres.frame[:, :, 1:], lambda: self._reach(point))
        highest = min(len(suited), len(rules)) - 1
        growth = suited.most_nodes(highest) / rules.most_nodes(highest)
        # An axis that has come to matter may have too few nodes for any check to notice.
        is_usable = self.plan.rungs.any() and growth < 2.5
        if is_usable:
            working, finer = self.loglik(point, False), self.loglik(point, True)
            self = replace(self, known={False: working, True: finer})
            if not (error := float(rules.error(finer - working, weights))) > slack:
                return Refined(self, finer, error, False)
        is_new = not (is_usable and 0.5 < growth < 1.6)
        start = self._restarted(point, suited if is_new else rules, is_new, slack * rules.tolerance)
        rungs, working, finer = start._climb_ladder(point, slack)
        rules = start.plan.ladder
        changed = rules is not self.plan.ladder or not np.array_equal(rungs, self.plan.rungs)
        refined = replace(self, plan=start.plan.merged(rungs), known={}) if changed else self
        return Refined(refined, finer, float(rules.error(finer - working, weights)), changed)

    def _climb_ladder(self, point: Point, slack: float) -> tuple[IntArray, FloatArray, FloatArray]:
        """Rungs that agree with the next, as far as the work allows, and the values on both."""
        plan, data = self.plan, self.data
        working, finer = self.loglik(point, False), self.loglik(point, True)
        rules, rungs, top = plan.ladder, plan.rungs.copy(), plan.top
        nodes = np.array([rules.most_nodes(rung) for rung in range(len(rules))])
        in_all, by_row = rules.most_work
        budget = in_all / plan.n_components + by_row * data.n_rows
        budget /= _THRIFT if slack > _ROUGH else 1
        bars = slack * rules.tolerance * (_BARS if self.work > DEAR else _BARS[-2:])
        while True:
            difference = finer - working
            is_off = (np.abs(difference) > bars[:, None]) & (rungs < top)
            forecast = rules.error(np.where(is_off, _LEFT, 1.0) * difference, data.weights)
            moving = np.flatnonzero(is_off[np.append(forecast[:-1] <= slack, True).argmax()])
            wanted = rungs + 1
            wanted[moving] += 1
            if not moving.size or nodes[wanted] @ data.counts > budget:
                return rungs, working, finer
            rungs[moving] += 1
            working[moving] = finer[moving]
            for rung, tile in plan.cut(rungs[moving] + 1, moving):
                by_component = self._terms(point, rung, tile).loglik
                finer[tile.subjects] = mix(point, tile.data, by_component).loglik
