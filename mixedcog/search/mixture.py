"""The search for a mixture's best maximum, one component at a time."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.objective import Objective
from mixedcog.optimise.maximise import Maximum, coarse_stage, maximise, rough_value
from mixedcog.optimise.trust_region import Step, TrustRegion
from mixedcog.params.covariance import covariance_of
from mixedcog.params.layout import Point
from mixedcog.search import moves
from mixedcog.search.single import WELL_INFORMED, Starter, fit_single, informative_by_effect

#: Larger data is searched on a weighted sample. Its maxima are then compared on a larger one.
SEARCHED_SUBJECTS = 2_000
_COMPARED_SUBJECTS = 15_000
# Few subjects make a rugged likelihood, and cheap runs.
_FEW_SUBJECTS = 200
# A sample can misjudge which maximum is best, so more are kept from one.
_KEPT_FROM_SAMPLE = 7
_STEPS = 40
_SAME = 0.02
# A start is first looked at when its next step would gain under this.
_PAUSE = 0.3
_MOST_ROUNDS = 6
# How far the coarsest rules can put a value too low.
_ROUGHNESS = 4.0
# A maximum with so many hits and such a lead spares the search through the next size up.
_CLEAR_HITS, _CLEAR_LEAD = 2, 2.0


class _Effort(NamedTuple):
    """How many starts of each kind come from the best maximum of a size, the second, and so on."""

    additions: tuple[int, ...]
    splits: tuple[int, ...]
    removals: tuple[int, ...]
    swaps: int


_USUAL = _Effort((4, 2, 1), (4, 1, 1), (4, 2, 0), 4)
_THOROUGH = _Effort((8, 4, 3, 2), (8, 4, 3, 2), (6, 4, 3, 2), 6)


@dataclass(eq=False)
class _Found:
    """A local maximum, how many starts led to it, and the best rank at which it had each move."""

    point: Point
    value: float
    trace: tuple[Step, ...]
    hits: int = 1
    grown: float = np.inf
    shrunk: float = np.inf
    swapped: bool = False


def sample_of(objective: Objective, loglik: FloatArray, size: int) -> Objective:
    """Subjects at even steps through their order of fit, and closer among the worst."""
    data = objective.data
    if data.n_subjects <= size:
        return objective
    order = np.argsort(loglik.round(8), kind="stable")
    chance = data.weights[order] / data.weights.sum() + 0.1 / np.arange(1, len(order) + 1)
    chance = np.minimum(chance * (size / chance.sum()), 1.0)
    chosen = np.diff(np.floor(chance.cumsum() + 0.5), prepend=0.0) > 0
    weights = data.weights[order[chosen]] / chance[chosen]
    return objective.take(order[chosen], weights / weights.mean())


class _Beams:
    """The best few maxima of each size under one objective, and the moves between them."""

    def __init__(self, objective: Objective, limit: int, width: int | None = None) -> None:
        is_small = objective.is_exact and objective.data.n_subjects <= _FEW_SUBJECTS
        self._effort = _THOROUGH if is_small else _USUAL
        self._parents = len(self._effort.additions)
        self._objective, self._likelihood = objective, objective.likelihood
        self._limit, self._width = limit, width or self._parents
        self.of_size: dict[int, list[_Found]] = defaultdict(list)
        self._reached: dict[int, list[tuple[_Found, FloatArray]]] = defaultdict(list)
        self._candidates: dict[int, moves.Candidates] = {}

    def try_starts(self, size: int, starts: list[Point]) -> None:
        """Run from each start, giving up on those that cannot reach the beam."""
        beam, limit = self.of_size[size], min(_STEPS, self._limit)
        noise = 0.0 if self._objective.is_exact else 0.05
        for start in starts:
            run = coarse_stage(self._objective, moves.loosened(start), limit, _PAUSE, radius=1.0)
            least = beam[-1].value - 2 * run.gain if len(beam) == self._width else -np.inf
            if (
                self._repeats(run)
                or run.value + _ROUGHNESS < least
                or rough_value(run) + 0.5 < least
            ):
                continue
            run.run(min(run.iterations + _STEPS, self._limit), 0.004 + 0.2 * noise, noise)
            if self._repeats(run) or not np.isfinite(value := rough_value(run)):
                continue
            if same := [x for x in beam if abs(value - x.value) <= _SAME]:
                found = same[0]
                found.hits += 1
            elif run.is_degenerate:
                continue
            else:
                beam.append(found := _Found(run.point, value, tuple(run.trace)))
                beam.sort(key=lambda found: -found.value)
                del beam[self._width :]
            if not self._objective.is_exact and run.gain < _SAME:
                self._reached[size].append((found, run.objective.loglik(run.evaluated)))

    def _repeats(self, run: TrustRegion) -> bool:
        """Whether a paused run is on its last step to a known maximum, which then gains a hit."""
        reached = self._reached[run.point.n_components]
        if not reached or run.gain > _PAUSE:
            return False
        loglik, weights = run.objective.loglik(run.evaluated), run.objective.data.weights
        for found, there in reached:
            # Near a maximum, the subjects' squared shortfalls sum to about twice the total one.
            short = there - loglik
            is_near = short**2 @ weights < 0.1 + 4 * run.gain
            if is_near and abs(short @ weights - run.gain) < 2 * _SAME + run.gain:
                found.hits += 1
                return True
        return False

    def is_clear(self, size: int) -> bool:
        """Whether the best classes of a size were found repeatedly, and far ahead of any others.

        Mass points, and subjects with few visits, leave too many maxima for that to show anything.
        """
        beam = self.of_size[size]
        data, q = self._objective.data, len(covariance_of(beam[0].point).effects)
        if not q or informative_by_effect(data, q) < WELL_INFORMED or beam[0].hits < _CLEAR_HITS:
            return False
        return all(other.value < beam[0].value - _CLEAR_LEAD for other in beam[1:])

    def _candidates_of(self, size: int) -> moves.Candidates:
        if size not in self._candidates:
            recent = {k: known for k, known in self._candidates.items() if k == size - 1}
            fresh = moves.Candidates(self._likelihood, self.of_size[size][0].point)
            self._candidates = recent | {size: fresh}
        return self._candidates[size]

    def grow(self, size: int) -> None:
        """Try each parent of a size with a new component, and with one split."""
        starts: list[Point] = []
        effort = self._effort
        for rank, found in enumerate(self.of_size[size][: self._parents]):
            if found.grown > rank:
                found.grown = rank
                added = self._candidates_of(size).additions(found.point, effort.additions[rank])
                starts += [start for _, start in added]
                starts += moves.splits(self._likelihood, found.point, effort.splits[rank])
        self.try_starts(size + 1, starts)

    def shrink(self, size: int) -> None:
        """Try each parent of a size without the components that it needs least."""
        starts: list[Point] = []
        for rank, found in enumerate(self.of_size[size][: self._parents]):
            if found.shrunk > rank and (count := self._effort.removals[rank]):
                found.shrunk = rank
                removed = moves.removals(self._likelihood, found.point)[:count]
                starts += [start.select(np.arange(size - 1)) for _, start in removed]
        self.try_starts(size - 1, starts)

    def swap(self, size: int) -> bool:
        """Try the best of a size with a component moved elsewhere; False if that was done."""
        beam = self.of_size[size]
        if not beam or beam[0].swapped:
            return False
        beam[0].swapped = True
        options = [
            option
            for _, removed in moves.removals(self._likelihood, beam[0].point)
            for option in self._candidates_of(size).additions(removed, 1, np.arange(size - 1))
        ]
        options.sort(key=lambda option: -option[0])
        self.try_starts(size, [start for _, start in options[: self._effort.swaps]])
        return True


class Search:
    """Fits for one, two, ... components, each built on those before it.

    The best few maxima of each size are kept. They are grown by a new component or a
    split, and the results shrunk again, until the best stops changing. A size's
    answer never depends on which larger sizes are asked for later.
    """

    def __init__(self, objective: Objective, starter: Starter, limit: int) -> None:
        single = fit_single(objective, starter, limit)
        self._full, self._limit, self._fits, self.size = objective, limit, {1: single}, 1
        self._beams, self._compared = _Beams(objective, limit), None
        if objective.data.n_subjects > SEARCHED_SUBJECTS:
            loglik = single.objective.loglik(single.point)
            searched = sample_of(objective, loglik, SEARCHED_SUBJECTS)
            self._beams = _Beams(searched, limit, _KEPT_FROM_SAMPLE)
            self._compared = sample_of(objective, loglik, _COMPARED_SUBJECTS)
        self._beams.of_size[1] = [_Found(single.point, single.value, single.trace)]

    def advance(self) -> None:
        """Settle the next size."""
        self.size += 1
        for _ in range(_MOST_ROUNDS):
            self._beams.grow(self.size - 1)
            if not self._beams.swap(self.size) or self._beams.is_clear(self.size):
                break
            self._beams.grow(self.size)
            self._beams.shrink(self.size + 1)

    def result(self, size: int) -> Maximum:
        """The best maximum of a settled size."""
        if size not in self._fits:
            beam, smaller = self._beams.of_size[size], self._beams.of_size[size - 1]
            best = self._best_of(beam)
            # A clear lead over the size before spares fitting that one.
            leads = beam and smaller and size > 2 and beam[0].value > smaller[0].value + 5.0
            is_clear = best is not None and best.is_proper and leads
            self._fits[size] = best if best and is_clear else self._no_worse_than_before(size, best)
        return self._fits[size]

    def _best_of(self, beam: list[_Found]) -> Maximum | None:
        """The best maximum, on all the data, of those that the search could not tell apart."""
        margin = 0.1 if self._full.is_exact else 0.5
        if beam and self._compared:
            size, larger = beam[0].point.n_components, _Beams(self._compared, self._limit)
            larger.try_starts(size, [x.point for x in beam if x.value > beam[0].value - 25])
            larger.swap(size)
            beam, margin = larger.of_size[size], margin + 4.0 * (self._compared is not self._full)
        best: Maximum | None = None
        for found in beam:
            if best and best.converged and found.value < beam[0].value - margin:
                break
            maximum = refit(self._full, found.point, self._limit - len(found.trace))
            if best is None or maximum.beats(best):
                best = replace(maximum, trace=found.trace + maximum.trace)
        return best

    def _no_worse_than_before(self, size: int, best: Maximum | None) -> Maximum:
        """A size can always do as well as the one before, by repeating a component."""
        before = self.result(size - 1)
        floor = before.value + 1e-3 if before.is_proper else -np.inf
        if best and best.is_proper and best.value > floor:
            return best
        return _in_order(before, moves.duplicate(self._full.data, before.point, 0))


def _in_order(maximum: Maximum, point: Point) -> Maximum:
    """The maximum, at another point with the same likelihood, whose components are put in order."""
    point = point.select(moves.order(maximum.objective.data, point))
    objective, _, gradient, hessian = maximum.objective.evaluate(point)
    free = point.layout.free
    derivatives = gradient[free], hessian[free][:, free]
    return Maximum(objective, point, maximum.value, *derivatives, maximum.trace, maximum.status)


def refit(objective: Objective, start: Point, limit: int) -> Maximum:
    """Maximise from a start, and end with the components in their order."""
    if start.n_components == 1:
        return maximise(objective, start, limit)
    maximum = maximise(objective, start.select(moves.order(objective.data, start)), limit)
    is_in_order = (np.diff(moves.order(objective.data, maximum.point)) == 1).all()
    return maximum if is_in_order or not maximum.is_proper else _in_order(maximum, maximum.point)
