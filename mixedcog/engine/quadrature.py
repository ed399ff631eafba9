"""Adaptive quadrature that gives each subject the coarsest rule that is accurate enough."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.layout import Point
from mixedcog.engine.louis import NodeSum
from mixedcog.engine.modes import find_modes
from mixedcog.engine.panel import Panel, even_runs
from mixedcog.engine.terms import Integrator, Tile
from mixedcog.numerics.rules import ladder
from mixedcog.numerics.stacked import log_sum_exp
from mixedcog.observation.base import Observation

# Sizes count rows times nodes times components.
_TILE_SIZE = 60_000
_LARGEST_SUBJECT = 10_000_000
# A tile's fixed cost, in the same unit: a level that saves less joins the next one up.
_TILE_OVERHEAD = 8_000
# Grids for posteriors with several modes reach this many prior standard deviations.
_PRIOR_REACH = 5.0
_HIGHEST_FLOOR = 4

_Group = tuple[int, IntArray, Panel]


class Quadrature(Integrator):
    """Rules centred on each subject's mode and scaled by its curvature.

    Every subject starts on the coarsest rule, which is enough to approach a maximum.
    ``refine`` then moves each up the ladder. Its state is replaced and never changed in
    place, so a shallow copy is independent.
    """

    def __init__(self, observation: Observation, panel: Panel) -> None:
        super().__init__(observation, panel)
        self._ladder = ladder(len(panel.random), observation.unimodal)
        self._modes = np.zeros((len(panel.random), 0, panel.n_subjects))
        self._centred_at: Point | None = None
        self.coarsen()

    def coarsen(self) -> None:
        """Put every subject back on the coarsest rule."""
        self._levels = np.zeros(self.panel.n_subjects, dtype=np.intp)
        self._groups: list[_Group] = []

    def _centre(self, point: Point) -> None:
        """Find the modes, and axes along which each posterior is near standard normal."""
        if self._centred_at is not None and np.array_equal(self._centred_at.theta, point.theta):
            return
        panel, count = self.panel, len(point.means)
        if self._modes.shape[1] != count:
            self._modes, self._groups = np.zeros((len(panel.random), count, panel.n_subjects)), []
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
        sizes, axes = np.linalg.eigh(-np.nan_to_num(precision, posinf=0, neginf=0).T)
        self._sd = (-sizes.T) ** -0.5
        frame = np.concatenate([self._modes[None], axes.T * self._sd[:, None]])
        self._frame = np.ascontiguousarray(frame.transpose(2, 1, 0, 3))
        self._log_volume = np.log(self._sd).sum(axis=0)
        self._centred_at = point

    def _group(self, levels: IntArray, subjects: IntArray) -> Iterator[_Group]:
        """Cache-sized tiles of subjects that share a level."""
        for level in np.unique(levels).tolist():
            members = subjects[levels == level]
            sizes = self.panel.counts[members] * (len(self._ladder[level]) * len(self._frame))
            for run in even_runs(sizes, min(-(-int(sizes.sum()) // _TILE_SIZE), len(members))):
                whole = len(members[run]) == self.panel.n_subjects
                yield level, members[run], self.panel if whole else self.panel.take(members[run])

    def _tile(self, point: Point, level: int, subjects: IntArray, panel: Panel) -> Tile:
        frame, log_volume = self._frame.take(subjects, axis=-1), self._log_volume[:, subjects]
        sums = NodeSum(self.observation, panel, point, self._ladder[level], frame, log_volume)
        return Tile(subjects, panel, sums.terms())

    def tiles(self, point: Point, finer: bool = False) -> Iterator[Tile]:
        self._centre(point)
        everyone = np.arange(self.panel.n_subjects)
        if not self._groups:
            self._groups = list(self._group(self._levels, everyone))
        for group in self._group(self._levels + 1, everyone) if finer else self._groups:
            yield self._tile(point, *group)

    def _loglik(
        self, point: Point, groups: Iterator[_Group] | list[_Group], out: FloatArray
    ) -> None:
        for group in groups:
            subjects, panel, terms = self._tile(point, *group)
            out[subjects] = log_sum_exp(terms.loglik + panel.log_prior(point), axis=0)[0]

    def _top_levels(self) -> IntArray:
        """The highest level that each subject can take and still be checked against the next."""
        top = np.full(self.panel.n_subjects, len(self._ladder) - 2)
        cost = self.panel.counts * len(self._frame)
        for level in range(len(self._ladder) - 1, 2, -1):
            top[cost * self._ladder.most_nodes(level) > _LARGEST_SUBJECT] = level - 2
        return top

    def _floor_levels(self) -> IntArray:
        floor = np.ones(self.panel.n_subjects, dtype=np.intp)
        if not self.observation.unimodal:
            needed = _PRIOR_REACH / self._sd[0].min(axis=0)
            for level in range(1, min(_HIGHEST_FLOOR, len(self._ladder) - 2)):
                floor[needed > self._ladder[level].reach] = level + 1
        return floor

    def refine(
        self, point: Point, tolerance: float, allowance: float
    ) -> tuple[FloatArray, FloatArray, bool]:
        """Check each subject against the next finer rule, and move up those that need it.

        Parameters
        ----------
        tolerance : float
            The error that sends a subject up a level.
        allowance : float
            The mean error under which nobody moves.

        Returns
        -------
        loglik : ndarray, shape (n,)
            From the finer rules.
        error : ndarray, shape (n,)
            Their distance from the working rules' values.
        changed : bool
        """
        self._centre(point)
        everyone, top = np.arange(self.panel.n_subjects), self._top_levels()
        before = self._levels
        levels = before if before.any() else np.minimum(self._floor_levels(), top)
        current, finer = np.empty((2, len(everyone)))
        working = self._groups if levels is before and self._groups else None
        self._loglik(point, working or self._group(levels, everyone), current)
        self._loglik(point, self._group(levels + 1, everyone), finer)
        if (
            levels is not before
            or np.average(np.abs(finer - current), weights=self.panel.weights) > allowance
        ):
            levels = levels.copy()
            while (
                moving := np.flatnonzero((np.abs(finer - current) > tolerance) & (levels < top))
            ).size:
                levels[moving] += 1
                current[moving] = finer[moving]
                self._loglik(point, self._group(levels[moving] + 1, moving), finer)
        changed = not np.array_equal(levels, before)
        if changed:
            self._levels, self._groups = self._merge_small(levels, top), []
        return finer, np.abs(finer - current), changed

    def _merge_small(self, levels: IntArray, top: IntArray) -> IntArray:
        rows = np.bincount(levels, self.panel.counts) * len(self._frame)
        occupied = np.flatnonzero(rows).tolist()
        for level, above in zip(occupied[:-1], occupied[1:], strict=True):
            if rows[level] * (len(self._ladder[above]) - len(self._ladder[level])) < _TILE_OVERHEAD:
                levels[(levels == level) & (top >= above)] = above
                rows[above] += rows[level]
        return levels
