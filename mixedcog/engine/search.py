"""The search for a mixture's best maximum, one component at a time."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine import moves
from mixedcog.engine.climb import Maximum, approach, climb, fit_single, rough_value
from mixedcog.engine.layout import Layout, Point
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.panel import Panel

# Larger data is searched on a weighted sample. Its maxima then race on a larger one.
SEARCHED_SUBJECTS = 2_000
_RACED_SUBJECTS = 15_000
# Few subjects make a rugged likelihood, and cheap climbs.
_FEW_SUBJECTS = 200
# A sample can misjudge which maximum is best, so more are kept from one.
_KEPT_FROM_SAMPLE = 7
_STEPS = 40
_SAME = 0.02
_MOST_ROUNDS = 6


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
    """A local maximum, and the best rank at which each kind of move was tried from it."""

    point: Point
    value: float
    iterations: int
    grown: float = np.inf
    shrunk: float = np.inf
    swapped: bool = False


def sample_of(panel: Panel, loglik: FloatArray, size: int) -> Panel:
    """Subjects at even steps through their order of fit, and closer among the worst."""
    if panel.n_subjects <= size:
        return panel
    order = np.argsort(loglik.round(8), kind="stable")
    chance = panel.weights[order] / panel.weights.sum() + 0.1 / np.arange(1, len(order) + 1)
    chance = np.minimum(chance * (size / chance.sum()), 1.0)
    chosen = np.diff(np.floor(chance.cumsum() + 0.5), prepend=0.0) > 0
    sample = panel.take(order[chosen])
    weights = sample.weights / chance[chosen]
    return replace(sample, weights=weights / weights.mean())


class _Beams:
    """The best few maxima of each size under one likelihood, and the moves between them."""

    def __init__(self, likelihood: Likelihood, limit: int, width: int | None = None) -> None:
        is_small = likelihood.is_exact and likelihood.panel.n_subjects <= _FEW_SUBJECTS
        self._effort = _THOROUGH if is_small else _USUAL
        self._parents = len(self._effort.additions)
        self.likelihood, self._limit, self._width = likelihood, limit, width or self._parents
        self.of_size: dict[int, list[_Found]] = defaultdict(list)
        self._candidates: dict[int, moves.Candidates] = {}

    def race(self, size: int, starts: list[Point]) -> None:
        """Climb from each start, giving up on those that cannot reach the beam."""
        beam, limit = self.of_size[size], min(_STEPS, self._limit)
        noise = 0.0 if self.likelihood.is_exact else 0.05
        for start in starts:
            ascent = approach(self.likelihood.fork(), moves.loosened(start), limit, 0.3, radius=1.0)
            hope = rough_value(ascent) + 2 * ascent.gain + 0.5
            if len(beam) == self._width and hope < beam[-1].value:
                continue
            ascent.run(min(_STEPS, self._limit - ascent.iterations), 0.004 + 0.2 * noise, noise)
            value = rough_value(ascent)
            is_new = all(abs(value - found.value) > _SAME for found in beam)
            if np.isfinite(value) and is_new and not ascent.is_spike:
                beam.append(_Found(ascent.point, value, ascent.iterations))
                beam.sort(key=lambda found: -found.value)
                del beam[self._width :]

    def _candidates_of(self, size: int) -> moves.Candidates:
        if size not in self._candidates:
            recent = {k: known for k, known in self._candidates.items() if k == size - 1}
            fresh = moves.Candidates(self.likelihood, self.of_size[size][0].point)
            self._candidates = recent | {size: fresh}
        return self._candidates[size]

    def grow(self, size: int) -> None:
        """Try each parent of a size with a new component, and with one split."""
        starts: list[Point] = []
        for rank, found in enumerate(self.of_size[size][: self._parents]):
            if found.grown > rank:
                found.grown = rank
                added = self._candidates_of(size).additions(
                    found.point, self._effort.additions[rank]
                )
                starts += [start for _, start in added]
                starts += moves.splits(self.likelihood, found.point, self._effort.splits[rank])
        self.race(size + 1, starts)

    def shrink(self, size: int) -> None:
        """Try each parent of a size without the components that it needs least."""
        starts: list[Point] = []
        for rank, found in enumerate(self.of_size[size][: self._parents]):
            if found.shrunk > rank and self._effort.removals[rank]:
                found.shrunk = rank
                removed = moves.removals(self.likelihood, found.point)[
                    : self._effort.removals[rank]
                ]
                starts += [start for *_, start in removed]
        self.race(size - 1, starts)

    def swap(self, size: int) -> bool:
        """Try the best of a size with a component moved elsewhere; False if that was done."""
        beam = self.of_size[size]
        if not beam or beam[0].swapped:
            return False
        beam[0].swapped, point = True, beam[0].point
        options = [
            option
            for _, component, smaller in moves.removals(self.likelihood, point)
            for option in self._candidates_of(size).additions(smaller, 1, point.means[component])
        ]
        options.sort(key=lambda option: -option[0])
        self.race(size, [start for _, start in options[: self._effort.swaps]])
        return True


class Search:
    """Fits for one, two, ... components, each built on those before it.

    The best few maxima of each size are kept. They are grown by a new component or a
    split, and the results shrunk again, until the best stops changing. A size's
    answer never depends on which larger sizes are asked for later.
    """

    def __init__(self, likelihood: Likelihood, layout: Layout, limit: int) -> None:
        self._full, self._layout, self._limit = likelihood, layout.with_components(1), limit
        self._fits: dict[int, tuple[Maximum, Likelihood]] = {}
        self.size = 0

    def advance(self) -> None:
        """Settle the next size."""
        size = self.size + 1
        if size == 1:
            self._begin()
        for _ in range(_MOST_ROUNDS if size > 1 else 0):
            self._beams.grow(size - 1)
            if not self._beams.swap(size):
                break
            self._beams.grow(size)
            self._beams.shrink(size + 1)
        self.size = size

    def _begin(self) -> None:
        likelihood = self._full.fork()
        single = fit_single(likelihood, self._layout, self._limit)
        self._fits[1] = single, likelihood
        panel, observation = likelihood.panel, likelihood.observation
        self._is_sampled = panel.n_subjects > SEARCHED_SUBJECTS
        self._beams = _Beams(self._full.fork(), self._limit)
        if self._is_sampled:
            loglik = likelihood.mixed(single.point).loglik
            searched = Likelihood(observation, sample_of(panel, loglik, SEARCHED_SUBJECTS))
            self._beams = _Beams(searched, self._limit, _KEPT_FROM_SAMPLE)
            self._raced = Likelihood(observation, sample_of(panel, loglik, _RACED_SUBJECTS))
        self._beams.of_size[1] = [_Found(single.point, single.value, single.iterations)]

    def result(self, size: int) -> tuple[Maximum, Likelihood]:
        """The best maximum of a settled size, and the likelihood with its rules."""
        if size not in self._fits:
            best, lead = self._best_finalist(size)
            # A clear lead over the size before spares fitting that one.
            if best is None or not (best[0].is_proper and lead > 5.0):
                best = self._no_worse_than_before(size, best)
            self._fits[size] = best
        return self._fits[size]

    def _best_finalist(self, size: int) -> tuple[tuple[Maximum, Likelihood] | None, float]:
        """The best maximum on all the data, and the search's lead over the size before."""
        beam, smaller = self._beams.of_size[size], self._beams.of_size[size - 1]
        lead = beam[0].value - smaller[0].value if beam and smaller and size > 2 else 0.0
        doubt = 0.1 if self._full.is_exact else 0.5
        if self._is_sampled:
            finals = _Beams(self._raced, self._limit)
            finals.race(size, [found.point for found in beam if found.value > beam[0].value - 25])
            finals.swap(size)
            beam = finals.of_size[size]
            doubt += 4.0 * (self._raced.panel is not self._full.panel)

        best: tuple[Maximum, Likelihood] | None = None
        for found in beam:
            if best and best[0].status == "converged" and found.value < beam[0].value - doubt:
                break
            likelihood = self._full.fork()
            maximum = polish(likelihood, found.point, self._limit - found.iterations)
            if best is None or maximum.beats(best[0]):
                steps = maximum.iterations + found.iterations
                best = replace(maximum, iterations=steps), likelihood
        return best, lead

    def _no_worse_than_before(
        self, size: int, best: tuple[Maximum, Likelihood] | None
    ) -> tuple[Maximum, Likelihood]:
        """A size can always do as well as the one before, by repeating a component."""
        before, rules = self.result(size - 1)
        floor = before.value + 1e-3 if before.is_proper else -np.inf
        if best and best[0].is_proper and best[0].value > floor:
            return best
        likelihood = rules.fork()
        return _moved(likelihood, before, moves.duplicate(likelihood, before.point, 0)), likelihood


def _moved(likelihood: Likelihood, maximum: Maximum, point: Point) -> Maximum:
    """The maximum, at another point with the same likelihood, whose components are put in order."""
    point = moves.in_order(likelihood, point)
    _, gradient, hessian = likelihood.evaluate(point)
    free = point.layout.free
    return replace(maximum, point=point, gradient=gradient[free], hessian=hessian[free][:, free])


def polish(likelihood: Likelihood, start: Point, limit: int) -> Maximum:
    """Climb from a start, and end with the components in their order."""
    maximum = climb(likelihood, moves.in_order(likelihood, start), limit)
    is_in_order = np.array_equal(
        moves.in_order(likelihood, maximum.point).means, maximum.point.means
    )
    if is_in_order or not maximum.is_proper:
        return maximum
    return _moved(likelihood, maximum, maximum.point)
