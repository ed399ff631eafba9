"""An objective in which effects shared between subjects, such as centres', are coefficients.

The engine never sees those coefficients, of which there may be a thousand. A subject's rows fall
into a few *slots*, one for each combination of levels that they have, and the engine gives each
subject's score in each slot. Differences of those scores give every subject's own second and
third derivatives, which are then added up by level. So the work does not grow with the levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from mixedcog._typing import FloatArray, Index, IntArray
from mixedcog.engine.block import Block, Linear
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.mixture import mix, mixed_derivatives
from mixedcog.engine.objective import Objective
from mixedcog.engine.terms import Terms
from mixedcog.engine.tile import Tile
from mixedcog.numerics import stacked
from mixedcog.params.group import Group
from mixedcog.params.layout import Layout, Point

_SLOTS = "slots"
# Steps for second derivatives, in working units, and for third ones, in posterior SDs.
# The nodes stay where they are over both, so the differences are smooth.
_STEP, _LONG_STEP = 1e-6, 0.1
# A level's curvature is at least this share of the sum of its subjects' absolute curvatures.
_LEAST_BEND = 0.1


@dataclass(frozen=True, eq=False)
class _ShiftedPoint(Point):
    """A point, with what is added to the level in each subject's slots, shape (k n,)."""

    shifts: FloatArray

    def select(self, components: Sequence[int] | IntArray) -> Point:
        chosen = super().select(components)
        return _ShiftedPoint(chosen.layout, chosen.theta, self.shifts)


@dataclass(frozen=True, eq=False)
class SharedLinear(Linear):
    """A level with the shared effect that each grouping adds to each row, (groupings, rows)."""

    codes: IntArray = field(kw_only=True)

    def take(self, rows: Index) -> Self:
        return replace(self, **vars(super().take(rows)), codes=self.codes[:, rows])


@dataclass(frozen=True, eq=False)
class _SlottedLinear(SharedLinear):
    """A level whose one code is each row's place among a point's shifts."""

    def centre(self, point: Point) -> FloatArray:
        assert isinstance(point, _ShiftedPoint)
        return np.asarray(super().centre(point) + point.shifts[self.codes[0]])


def _slotted(objective: Objective, unit: float) -> tuple[Objective, IntArray]:
    """The objective with a parameter for each slot, and the effects in each subject's slots."""
    n, every = objective.data.n_subjects, [x for _, own in objective.parts for x in own.data.blocks]
    found = [(x.rows.subject, x, y) for x in every for y in x.linear if isinstance(y, SharedLinear)]
    cell = subject = np.concatenate([own for own, _, _ in found])
    codes = np.concatenate([linear.codes for _, _, linear in found], axis=1)
    for own in codes:
        cell = np.unique(cell * (int(own.max()) + 1) + own, return_inverse=True)[1]
    first = np.full(n, len(cell))
    np.minimum.at(first, subject, cell)
    slot = cell - first[subject]
    by_slot = np.zeros((len(codes), slot.max() + 1, n), np.intp)
    by_slot[:, slot, subject] = codes

    slotted: dict[tuple[Block, Linear], Linear] = {}
    ends = np.cumsum([len(own) for own, _, _ in found])
    for (subject, block, linear), own in zip(found, np.split(slot, ends[:-1]), strict=True):
        design = np.vstack([linear.design, unit * (own == np.c_[: by_slot.shape[1]])])
        changes: dict[str, Any] = {"groups": (*linear.groups, _SLOTS), "design": design}
        changes["codes"] = (own * n + subject)[None]
        slotted[block, linear] = _SlottedLinear(**vars(linear) | changes)

    def with_slots(likelihood: Likelihood) -> Likelihood:
        blocks = (
            replace(x, linear=tuple(slotted.get((x, linear), linear) for linear in x.linear))
            for x in likelihood.data.blocks
        )
        return Likelihood.of(replace(likelihood.data, blocks=tuple(blocks)))

    return objective.map(with_slots), by_slot


def _scores(likelihood: Likelihood, point: Point) -> tuple[float, FloatArray, FloatArray]:
    """The value, each subject's weighted score and the Hessian, from one pass."""
    scores = np.empty((point.layout.size, likelihood.data.n_subjects))

    def fill(subjects: IntArray, tile: Tile, terms: Terms) -> tuple[float, FloatArray]:
        loglik, posterior = mix(point, tile.data, terms.loglik)
        scores[:, subjects], hessian = mixed_derivatives(point, tile.data, terms, posterior)
        return float(loglik @ tile.data.weights), hessian

    values, hessians = zip(*likelihood.map_tiles(point, fill), strict=True)
    scores *= likelihood.data.weights
    hessian = point.hessian_to_working(scores.sum(axis=1), np.sum(hessians, axis=0))
    return sum(values), point.to_working(scores), hessian


class Expansion(NamedTuple):
    """A `Surface` about ``x``, with its nodes there.

    Attributes
    ----------
    scores : ndarray, shape (size + k, n)
        Each subject's, weighted, if there are shared effects.
    slopes : ndarray, shape (k, size + k, n)
        Their derivatives in each slot.
    """

    surface: Surface
    x: FloatArray
    value: float
    gradient: FloatArray
    hessian: FloatArray
    scores: FloatArray
    slopes: FloatArray


@dataclass(frozen=True, eq=False)
class Surface:
    """A log-likelihood of x: the working parameters, and after them the shared effects.

    Attributes
    ----------
    codes : ndarray, shape (groupings, k, n)
        The effect that each grouping adds to each slot of each subject.
    unit : float
        What an effect of 1 adds to the level.
    is_central : bool
        Whether second derivatives take twice the work, so that they can be differenced again.
    """

    objective: Objective
    layout: Layout
    codes: IntArray
    slotted: Layout
    unit: float = 1.0
    is_central: bool = False

    @classmethod
    def of(cls, objective: Objective, layout: Layout, unit: float) -> Self:
        """An objective without its penalties, and with the effects of any `SharedLinear`."""
        data, objective = objective.data, replace(objective, penalties={})
        if not isinstance(data.blocks[0].linear[0], SharedLinear):
            objective = objective.map(lambda likelihood: replace(likelihood, finer=False))
            return cls(objective, layout, np.empty((0, 0, data.n_subjects), np.intp), layout)
        objective, codes = _slotted(objective, unit)
        slotted = Layout((*layout.groups, Group(_SLOTS, codes.shape[1])), layout.n_components)
        return cls(objective, layout, codes, slotted, unit)

    def point(self, x: FloatArray, extra: FloatArray | float = 0.0) -> Point:
        """The engine's point for x, with ``extra`` added to each slot of each subject."""
        size = self.layout.size
        if not len(self.codes):
            return Point(self.layout, x)
        shifts = self.unit * (x[size:][self.codes].sum(axis=0) + extra)
        theta = np.concatenate([x[:size], np.zeros(self.codes.shape[1])])
        return _ShiftedPoint(self.slotted, theta, shifts.ravel())

    @property
    def _is_normal(self) -> bool:
        """Whether the scores are quadratic in the level, so that long differences are exact."""
        blocks = self.objective.data.blocks
        return self.layout.n_components == 1 and all(x.family.has_gaussian_error for x in blocks)

    @property
    def long_step(self) -> float:
        """The step for third derivatives, in posterior SDs."""
        return 1.0 if self._is_normal else _LONG_STEP

    def refined(self, x: FloatArray, slack: float = 1.0) -> tuple[Surface, float, float, bool]:
        """The surface with rules that suit x, and the rest of what `Objective.refine` gives."""
        objective, *rest = self.objective.refine(self.point(x), slack)
        return replace(self, objective=objective), *rest  # type: ignore[return-value]

    def _pass(self, point: Point) -> tuple[float, FloatArray, FloatArray]:
        found = [(sign, _scores(likelihood, point)) for sign, likelihood in self.objective.parts]
        value, scores, hessian = (sum(sign * own[k] for sign, own in found) for k in range(3))
        return float(value), np.asarray(scores), np.asarray(hessian)

    def _total(self, scores: FloatArray, length: int) -> FloatArray:
        """The gradient in x, from the subjects' scores."""
        size = self.layout.size
        by_level = (
            np.bincount(x.ravel(), scores[size:].ravel(), length - size) for x in self.codes
        )
        return np.concatenate([scores[:size].sum(axis=1), np.sum(list(by_level), axis=0)])

    def gradient(self, x: FloatArray) -> FloatArray:
        """The first derivatives alone."""
        if not len(self.codes):
            return self.objective.evaluate(self.point(x)).gradient
        return self._total(self._pass(self.point(x))[1], len(x))

    def _slope(self, x: FloatArray, along: FloatArray, scores: FloatArray) -> FloatArray:
        if not self.is_central:
            return (self._pass(self.point(x, _STEP * along))[1] - scores) / _STEP
        step = 1.0 if self._is_normal else 100 * _STEP
        above, below = (self._pass(self.point(x, h * along))[1] for h in (step, -step))
        return (above - below) / (2 * step)

    def expand(self, x: FloatArray) -> Expansion:
        """The value and two derivatives."""
        point, size, (count, k, n) = self.point(x), self.layout.size, self.codes.shape
        if not count:
            objective, value, gradient, hessian = self.objective.evaluate(point)
            centred, none = replace(self, objective=objective), np.empty((0, 0, 0))
            return Expansion(centred, x, value, gradient, hessian, none, none)
        self = replace(self, objective=self.objective.map(lambda own: own.centred(point)))
        value, scores, own = self._pass(point)
        slopes = np.array([self._slope(x, along, scores) for along in np.eye(k)[:, :, None]])

        m, hessian = len(x) - size, np.zeros((len(x), len(x)))
        hessian[:size, :size] = own[:size, :size]
        for codes, slope in zip(self.codes.swapaxes(0, 1), slopes, strict=True):
            pointers = np.arange(0, count * n + 1, count)
            members = csr_array((np.ones(count * n), codes.T.ravel(), pointers), shape=(n, m))
            hessian[size:, :size] += members.T @ slope[:size].T
        hessian[:size, size:] = hessian[size:, :size].T
        cells = self.codes[:, None, :, None] * m + self.codes[:, None]
        weights = np.broadcast_to(slopes[:, size:], cells.shape)
        shared = np.bincount(cells.ravel(), weights.ravel(), m * m).reshape(m, m)
        if self.layout.n_components > 1:
            # Subjects between two components bend the other way, and by chance can cancel the
            # rest. That is a ripple, and Laplace's method would take it for a wide peak.
            is_same = self.codes[:, :, None] == self.codes[:, None]
            bends = np.abs((is_same * slopes[:, size:]).sum(axis=2))
            least = _LEAST_BEND * np.bincount(self.codes.ravel(), bends.ravel(), m)
            np.fill_diagonal(shared, np.minimum(shared.diagonal(), -least))
        hessian[size:, size:] = (shared + shared.T) / 2
        return Expansion(self, x, value, self._total(scores, len(x)), hessian, scores, slopes)

    def mean_change(self, about: Expansion, covariance: FloatArray) -> FloatArray:
        """How the gradient changes on average, when the shared effects have this covariance."""
        if not len(self.codes):
            return np.zeros(len(about.x))
        local = covariance[self.codes[:, None, :, None], self.codes[:, None]].sum(axis=(0, 1))
        root = stacked.cholesky(stacked.add_identity(local, 1e-10 * local.max() + 1e-30))
        change = np.zeros_like(about.scores)
        length = self.long_step
        for step in length * root.swapaxes(0, 1):
            change += self._pass(self.point(about.x, step))[1] - about.scores
            change -= np.einsum("kpn,kn->pn", about.slopes, step)
        return self._total(change, len(about.x)) / length**2
