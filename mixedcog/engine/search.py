"""The search for a mixture's best maximum, one component at a time."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from mixedcog.engine import moves
from mixedcog.engine.climb import Maximum, approach, climb, fit_single, rough_value
from mixedcog.engine.layout import Layout, Point
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.mixture import mix
from mixedcog.engine.panel import Panel

# Larger data is searched on a weighted sample, and only the finalists see all of it.
_MOST_SUBJECTS = 1_500
_BEAM = 3
_STEPS = 40
_SAME = 0.02
_MOST_ROUNDS = 6
ADD = (4, 2, 1)
SPLIT = (3, 1, 1)
DROP = (3, 1, 0)
SWAP = 3


@dataclass(eq=False)
class _Found:
    """A local maximum, and which moves have been tried from it."""

    point: Point
    value: float
    iterations: int
    grown: int = _BEAM
    shrunk: int = _BEAM
    swapped: bool = False


def _sample(panel: Panel, loglik: np.ndarray) -> Panel:
    """Subjects at even steps through their order of fit, and closer among the worst."""
    order = np.argsort(loglik.round(8), kind="stable")
    rank = np.arange(1, len(order) + 1)
    chance = panel.weights[order] / panel.weights.sum() + 0.05 / rank
    chance = np.minimum(chance * (_MOST_SUBJECTS / chance.sum()), 1.0)
    chosen = np.diff(np.floor(chance.cumsum() + 0.5), prepend=0.0) > 0
    sample = panel.take(order[chosen])
    weights = sample.weights / chance[chosen]
    return replace(sample, weights=weights / weights.mean())


class Search:
    """Fits for one, two, ... components, each built on those before it.

    The best few maxima of each size are kept. They are grown by a new component or a
    split, and the results shrunk again, until the best stops changing. A size's
    answer never depends on which larger sizes are asked for later.
    """

    def __init__(self, likelihood: Likelihood, layout: Layout, limit: int) -> None:
        self._full, self._layout, self.limit = likelihood, layout.with_components(1), limit
        self._beams: dict[int, list[_Found]] = defaultdict(list)
        self._candidates: moves.Candidates | None = None
        self._fits: dict[int, tuple[Maximum, Likelihood]] = {}
        self.size = 0

    def advance(self) -> None:
        """Settle the next size."""
        self.size += 1
        if self.size == 1:
            self._begin()
            return
        for _ in range(_MOST_ROUNDS):
            self._grow(self.size - 1)
            beam = self._beams[self.size]
            if not beam or beam[0].swapped:
                break
            self._swap(beam[0])
            self._grow(self.size)
            self._shrink(self.size + 1)

    def _begin(self) -> None:
        likelihood = self._full.fork()
        single = fit_single(likelihood, self._layout, self.limit)
        self._fits[1] = single, likelihood
        panel = likelihood.panel
        if panel.n_subjects > _MOST_SUBJECTS:
            panel = _sample(
                panel, mix(single.point, panel, likelihood.by_component(single.point)).loglik
            )
        self._likelihood = Likelihood(likelihood.observation, panel)
        self._beams[1] = [_Found(single.point, single.value, single.iterations)]

    def _grow(self, size: int) -> None:
        starts: list[Point] = []
        for rank, found in enumerate(self._beams[size]):
            if found.grown <= rank:
                continue
            found.grown = rank
            if rank == 0:
                self._candidates = moves.Candidates(self._likelihood, found.point)
            assert self._candidates
            starts += [start for _, start in self._candidates.additions(found.point, ADD[rank])]
            starts += moves.splits(self._likelihood, found.point, SPLIT[rank])
        self._race(size + 1, starts)

    def _shrink(self, size: int) -> None:
        starts: list[Point] = []
        for rank, found in enumerate(self._beams[size]):
            if found.shrunk > rank and DROP[rank]:
                found.shrunk = rank
                starts += [
                    s for *_, s in moves.removals(self._likelihood, found.point)[: DROP[rank]]
                ]
        self._race(size - 1, starts)

    def _swap(self, found: _Found) -> None:
        assert self._candidates
        found.swapped = True
        options = [
            option
            for _, component, smaller in moves.removals(self._likelihood, found.point)
            for option in self._candidates.additions(smaller, 1, found.point.means[component])
        ]
        options.sort(key=lambda option: -option[0])
        self._race(len(found.point.means), [start for _, start in options[:SWAP]])

    def _race(self, size: int, starts: list[Point]) -> None:
        """Climb from each start, giving up on those that cannot reach the beam."""
        beam = self._beams[size]
        for start in starts:
            limit = min(_STEPS, self.limit)
            ascent = approach(
                self._likelihood.fork(), moves.loosened(start), limit, 0.3, radius=1.0
            )
            value = rough_value(ascent)
            if len(beam) == _BEAM and value + 2 * ascent.gain + 0.5 < beam[-1].value:
                continue
            noise = 0.0 if self._likelihood.is_exact else 0.05
            ascent.run(min(_STEPS, self.limit - ascent.iterations), 0.004 + 0.2 * noise, noise)
            value = rough_value(ascent)
            if (
                np.isfinite(value)
                and not ascent.is_spike
                and all(abs(value - f.value) > _SAME for f in beam)
            ):
                beam.append(_Found(ascent.point, value, ascent.iterations))
                beam.sort(key=lambda found: -found.value)
                del beam[_BEAM:]

    def result(self, size: int) -> tuple[Maximum, Likelihood]:
        """The best maximum of a settled size, and the likelihood with its rules."""
        if size not in self._fits:
            self._fits[size] = self._finish(size)
        return self._fits[size]

    def _finish(self, size: int) -> tuple[Maximum, Likelihood]:
        beam = self._beams[size]
        is_sample = self._likelihood.panel is not self._full.panel
        doubt = 2.0 if is_sample else 0.1 if self._full.is_exact else 0.5
        best: tuple[Maximum, Likelihood] | None = None
        for found in beam:
            if best and best[0].status == "converged" and found.value < beam[0].value - doubt:
                break
            likelihood = self._full.fork()
            maximum = polish(likelihood, found.point, self.limit - found.iterations)
            if best is None or maximum.beats(best[0]):
                best = (
                    replace(maximum, iterations=maximum.iterations + found.iterations),
                    likelihood,
                )

        # A size can always do as well as the one before, by repeating a component.
        smaller = self._beams[size - 1]
        if (
            best
            and best[0].is_proper
            and smaller
            and beam[0].value > smaller[0].value + doubt
            and size > 2
        ):
            return best
        before = self.result(size - 1)[0]
        if best and best[0].is_proper and best[0].value > before.value + 1e-3:
            return best
        likelihood = self.result(size - 1)[1].fork()
        point = moves.in_order(likelihood, moves.duplicate(likelihood, before.point, 0))
        _, gradient, hessian = likelihood.evaluate(point)
        free = point.layout.free
        repeated = replace(
            before, point=point, gradient=gradient[free], hessian=hessian[free][:, free]
        )
        return repeated, likelihood


def polish(likelihood: Likelihood, start: Point, limit: int) -> Maximum:
    """Climb from a start, and end with the components in their order."""
    maximum = climb(likelihood, moves.in_order(likelihood, start), limit)
    ordered = moves.in_order(likelihood, maximum.point)
    if np.array_equal(ordered.means, maximum.point.means) or not maximum.is_proper:
        return maximum
    _, gradient, hessian = likelihood.evaluate(ordered)
    free = ordered.layout.free
    return replace(maximum, point=ordered, gradient=gradient[free], hessian=hessian[free][:, free])
