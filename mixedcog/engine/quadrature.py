"""Adaptive quadrature that gives each subject the coarsest rule that is accurate enough."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.layout import Point
from mixedcog.engine.louis import NodeSum
from mixedcog.engine.mixture import mix
from mixedcog.engine.modes import find_modes
from mixedcog.engine.panel import Panel, even_runs
from mixedcog.engine.terms import Integrator, Tile
from mixedcog.numerics.rules import Ladder, ladder
from mixedcog.observation.base import Observation

# Sizes count rows times nodes times components.
# Larger tiles spill the cache; with smaller ones, threads queue for the interpreter.
_TILE_SIZE = 130_000
_LARGEST_SUBJECT = 10_000_000
# The most that an evaluation may cost: this much, and this much for each row and component.
_MOST_WORK = (20_000_000, 10_000)
# Posteriors with several modes in three dimensions or more need grids this large.
_MOST_GRID_WORK = (10_000_000, 150_000)
# A tile's fixed cost, in the same unit: a level that saves less joins the next one up.
_TILE_OVERHEAD = 8_000
_MOST_KEPT_ROWS = 20_000
_HIGHEST_FLOOR = 4
_ASPECTS = np.array([0.0, 0.05, 0.12, 0.25, 0.4, 0.6, 1.0])

_Group = tuple[int, IntArray, Panel]


class Quadrature(Integrator):
    """Rules centred on each subject's mode and scaled by its curvature.

    Every subject starts on the coarsest rule, which is enough to approach a maximum.
    ``refine`` then moves each up the ladder, to a working rule that agrees with the next
    finer one. The state is replaced and never changed in place, so a shallow copy is
    independent.
    """

    def __init__(self, observation: Observation, panel: Panel) -> None:
        super().__init__(observation, panel)
        self._modes = np.zeros((len(panel.random), 0, panel.n_subjects))
        self._centred_at = np.empty(0)
        self.coarsen()

    def coarsen(self) -> None:
        """Put every subject back on the coarsest rule."""
        self._ladder = ladder(len(self.panel.random), self.observation.unimodal)
        self._set_levels(np.zeros(self.panel.n_subjects, dtype=np.intp))

    def _set_levels(self, levels: IntArray) -> None:
        self._levels = levels
        # Both are by whether the rules are the finer ones.
        self._groups: dict[bool, list[_Group]] = {}
        self._known: dict[bool, FloatArray] = {}

    def _centre(self, point: Point) -> None:
        """Find the modes, and axes along which each posterior is near standard normal."""
        if np.array_equal(self._centred_at, theta := point.theta):
            return
        panel, count = self.panel, len(point.means)
        if self._modes.shape[1] != count:
            self._modes, self._groups = np.zeros((len(panel.random), count, panel.n_subjects)), {}
        self._modes, precision = find_modes(
            self.observation,
            self.observation.predictors(point.own, panel.scores),
            panel,
            panel.level(point),
            point.factor.T @ panel.random,
            self._modes,
            tolerance=1e-3 if self._levels.any() else 0.03,
        )
        # A point far out can overflow; its likelihood is then NaN, and it is rejected.
        sizes, axes = np.linalg.eigh(np.where(np.isfinite(precision), -precision, 0.0).T)
        self._sd = (-sizes.T) ** -0.5
        frame = np.concatenate([self._modes[None], axes.T * self._sd[:, None]])
        self._frame = np.ascontiguousarray(frame.transpose(2, 1, 0, 3))
        self._log_volume = np.log(self._sd).sum(axis=0)
        self._centred_at, self._known = theta, {}

    def _group(self, levels: IntArray, subjects: IntArray) -> Iterator[_Group]:
        """Cache-sized tiles of subjects that share a level."""
        for level in np.unique(levels).tolist():
            members = subjects[levels == level]
            sizes = self.panel.counts[members] * (len(self._ladder[level]) * len(self._frame))
            for run in even_runs(sizes, min(-(-int(sizes.sum()) // _TILE_SIZE), len(members))):
                whole = len(members[run]) == self.panel.n_subjects
                yield level, members[run], self.panel if whole else self.panel.take(members[run])

    def _tiles(self, point: Point, groups: Iterable[_Group], out: FloatArray) -> Iterator[Tile]:
        """The groups' tiles, with each subject's log-likelihood written to ``out``."""
        for level, subjects, panel in groups:
            frame, log_volume = self._frame.take(subjects, axis=-1), self._log_volume[:, subjects]
            rule = self._ladder[level]
            terms = NodeSum(self.observation, panel, point, rule, frame, log_volume).terms()
            out[subjects] = mix(point, panel, terms.loglik).loglik
            yield Tile(subjects, panel, terms)

    def tiles(self, point: Point, finer: bool = False) -> Iterator[Tile]:
        self._centre(point)
        groups: Iterable[_Group] = self._groups.get(finer) or self._group(
            self._levels + finer, np.arange(self.panel.n_subjects)
        )
        # Tiles copy their rows. Large data takes too few steps to repay the memory.
        if self.panel.n_rows < _MOST_KEPT_ROWS:
            groups = list(groups)
            self._groups = self._groups | {finer: groups}
        loglik = np.empty(self.panel.n_subjects)
        yield from self._tiles(point, groups, loglik)
        self._known = self._known | {finer: loglik}

    def _loglik(self, point: Point, finer: bool) -> FloatArray:
        if finer not in self._known:
            for _ in self.tiles(point, finer):
                pass
        return self._known[finer].copy()

    def _aspect(self, point: Point) -> tuple[float, ...]:
        """How far each axis moves the latent level, against the first, in the hardest subjects."""
        loading = point.factor.T @ self.panel.random
        moves = np.einsum("ar,catr->ctr", loading, self.panel.spread(self._frame[:, :, 1:]))
        reach = np.sqrt(np.sqrt(np.square(moves * moves).mean(axis=(0, 2))))
        ratios = np.nan_to_num(reach / reach[0], nan=1.0) * (
            0.65 if self.observation.unimodal else 1.0
        )
        return (1.0, *_ASPECTS[_ASPECTS[:-1].searchsorted(ratios[1:] - 1e-3)].tolist())

    def _top_levels(self) -> IntArray:
        """The highest level that each subject can take and still be checked against the next."""
        top = np.full(self.panel.n_subjects, len(self._ladder) - 2)
        cost = self.panel.counts * len(self._frame)
        for level in range(len(self._ladder) - 1, 2, -1):
            top[cost * self._ladder.most_nodes(level) > _LARGEST_SUBJECT] = level - 2
        return top

    def _suited(self, point: Point) -> tuple[Ladder, float]:
        """The ladder that suits a point, and the size of its rules against the present ones."""
        suited = ladder(len(self._sd), self.observation.unimodal, self._aspect(point))
        top = min(len(suited), len(self._ladder)) - 1
        return suited, suited.most_nodes(top) / self._ladder.most_nodes(top)

    def _restart(self, suited: Ladder | None, accuracy: float) -> None:
        """Change to a ladder, if one is given, and start no subject too low to be checked."""
        floor = self._levels.copy() if suited is None else np.ones_like(self._levels)
        self._ladder = suited or self._ladder
        if not self.observation.unimodal:
            # Another mode can lie wherever the prior has mass, so the finer grid must reach there.
            needed = np.sqrt(-2 * np.log(accuracy)) / self._sd[0].min(axis=0)
            for level in range(2, min(_HIGHEST_FLOOR + 1, len(self._ladder) - 1)):
                floor[(needed > self._ladder[level].reach) & (floor < level)] = level
        floor = np.minimum(floor, self._top_levels())
        if suited or not np.array_equal(floor, self._levels):
            self._set_levels(floor)

    def refine(self, point: Point, accuracy: float) -> tuple[FloatArray, FloatArray, bool]:
        """Check each subject against the next finer rule, and move up those that need it.

        Nobody moves while the mean error is within ``accuracy``.

        Returns
        -------
        loglik : ndarray, shape (n,)
            From the finer rules.
        error : ndarray, shape (n,)
            Their distance from the working rules' values.
        changed : bool
        """
        self._centre(point)
        suited, growth = self._suited(point)
        # An axis that has come to matter may have too few nodes for any check to notice.
        is_usable = self._levels.any() and growth < 2.5
        if is_usable:
            finer = self._loglik(point, True)
            error = np.abs(finer - self._loglik(point, False))
            if not np.average(error, weights=self.panel.weights) > accuracy:
                return finer, error, False
        before = self._ladder, self._levels
        self._restart(None if is_usable and 0.5 < growth < 1.6 else suited, accuracy)
        current, finer = self._loglik(point, False), self._loglik(point, True)
        levels, top = self._levels.copy(), self._top_levels()
        nodes = np.array([self._ladder.most_nodes(level) for level in range(len(self._ladder))])
        needs_grids = not self.observation.unimodal and len(self._sd) > 2
        in_all, by_row = _MOST_GRID_WORK if needs_grids else _MOST_WORK
        budget = in_all / len(self._frame) + by_row * self.panel.n_rows
        while True:
            moving = np.flatnonzero((np.abs(finer - current) > 2 * accuracy) & (levels < top))
            wanted = levels + 1
            wanted[moving] += 1
            if not moving.size or nodes[wanted] @ self.panel.counts > budget:
                break
            levels[moving] += 1
            current[moving] = finer[moving]
            for _ in self._tiles(point, self._group(levels[moving] + 1, moving), finer):
                pass
        changed = self._ladder is not before[0] or not np.array_equal(levels, before[1])
        if changed:
            self._set_levels(self._merge_small(levels, top))
        return finer, np.abs(finer - current), changed

    def _merge_small(self, levels: IntArray, top: IntArray) -> IntArray:
        rows = np.bincount(levels, self.panel.counts) * len(self._frame)
        overhead = max(_TILE_OVERHEAD, self.panel.n_rows)
        for level, above in pairwise(np.flatnonzero(rows).tolist()):
            if rows[level] * (len(self._ladder[above]) - len(self._ladder[level])) < overhead:
                levels[(levels == level) & (top >= above)] = above
                rows[above] += rows[level]
        return levels
