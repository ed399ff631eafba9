"""The log-likelihood of some grouped data."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from mixedcog._typing import FloatArray, Index, IntArray
from mixedcog.engine.closed_form import ClosedForm
from mixedcog.engine.data import GroupedData
from mixedcog.engine.integrator import Integrator, Refined
from mixedcog.engine.mixture import Mixed, mix, mixed_derivatives
from mixedcog.engine.quadrature import Quadrature
from mixedcog.engine.segments import even_runs
from mixedcog.engine.terms import Effects, Terms
from mixedcog.engine.tile import Tile
from mixedcog.numerics.rules import MAX_DIMENSIONS
from mixedcog.numerics.threads import thread_map
from mixedcog.params.layout import Point

# Rows in a slab, with up to four effects. Its arrays grow with their number squared.
_SLAB_ROWS = 42_000
# With fewer rows times effects, the closed form's time is Python's, which threads cannot share.
_THREADED = 150_000
# Below this many subjects, the error allowed in all is that of this many.
_FEW_SUBJECTS = 250


class Posterior(NamedTuple):
    """Some subjects, their data, their probabilities of each component (C, n) and their effects."""

    subjects: IntArray
    data: GroupedData
    components: FloatArray
    effects: Effects


def check_dimensions(count: int) -> None:
    """Raise if an integral is over too many effects."""
    if count > MAX_DIMENSIONS:
        raise ValueError(
            f"This needs an integral over {count} random effects for a subject, and the limit is "
            f"{MAX_DIMENSIONS}. Drop some, or fit a model that needs no integral: the normal "
            "family, a continuous link such as Beta or splines, or any model with MassPoints."
        )


def _slabs(data: GroupedData, is_exact: bool) -> Iterator[Index]:
    """Runs of subjects with Gaussian vectors of similar length."""
    dimensions = data.dimensions
    # Nodes cost more than the closed form does for each column that a subject leaves empty.
    bands = np.ceil(np.log2(np.maximum(dimensions, 1)) * (1.0 if is_exact else 2.0))
    is_even = bands.min() == bands.max()
    for band in bands[:1] if is_even else np.unique(bands):
        members = np.flatnonzero(bands == band)
        counts, width = data.counts[members], max(dimensions[members].max() / 4, 1.0)
        count = int(np.ceil(counts.sum() * width**2 / _SLAB_ROWS))
        for run in even_runs(counts, count + count % 2 if count > 1 else 1):
            yield run if is_even else members[run]


@dataclass(frozen=True, eq=False)
class Likelihood:
    """Data cut into slabs, each with its own integrator, that threads share out.

    The cut depends on the data alone, so results do not depend on the number of threads.
    It never changes: methods that place nodes or refine rules hand back a new one.

    Attributes
    ----------
    finer : bool
        Whether to use the finer of each subject's two rules, as final answers do.
    """

    data: GroupedData
    slabs: tuple[Index, ...]
    integrators: tuple[Integrator, ...]
    finer: bool = False

    @classmethod
    def of(cls, data: GroupedData, even_grids: bool = False) -> Likelihood:
        """On the coarsest rules that the blocks' traits call for, or else on ``even_grids``."""
        is_exact = ClosedForm.suits(data)
        if not is_exact:
            check_dimensions(data.n_random)
        unimodal = not even_grids and all(block.family.unimodal for block in data.blocks)
        slabs = tuple(_slabs(data, is_exact))
        data = data.trimmed() if len(slabs) == 1 else data
        parts = [data if len(slabs) == 1 else data.take(slab).trimmed() for slab in slabs]
        return cls(
            data,
            slabs,
            tuple(ClosedForm(x) if is_exact else Quadrature.of(x, unimodal) for x in parts),
        )

    @property
    def is_exact(self) -> bool:
        """Whether there are no nodes."""
        return not self.integrators[0].tolerance

    @property
    def tolerance(self) -> float:
        """The error that a fit's log-likelihood may have."""
        return sum(x.tolerance * float(x.data.weights.sum()) for x in self.integrators)

    def _each[T](self, function: Callable[[Any], T], slabs: Sequence[Any]) -> list[T]:
        is_small = self.is_exact and self.data.n_rows * max(self.data.n_random, 4) < _THREADED
        return thread_map(function, slabs, in_turn=is_small)

    def coarse(self) -> Likelihood:
        """On the coarsest rules."""
        return replace(self, integrators=tuple(x.coarse() for x in self.integrators), finer=False)

    def centred(self, point: Point) -> Likelihood:
        """With its nodes placed for a point, which makes several calls there cheaper."""
        if self.is_exact:
            return self
        centred = self._each(lambda integrator: integrator.centred(point), self.integrators)
        return replace(self, integrators=tuple(centred))

    def evaluate(
        self, point: Point, floor: float = -np.inf
    ) -> tuple[Likelihood, float, FloatArray, FloatArray]:
        """The likelihood centred at a point, and the value, gradient and Hessian there.

        If the value is under ``floor``, the derivatives may be left at 0.
        """
        size = point.layout.size

        def on_slab(integrator: Integrator) -> tuple[Integrator, float, FloatArray, FloatArray]:
            integrator, gradient = integrator.centred(point), np.zeros(size)
            loglik, hessian = np.zeros(integrator.data.n_subjects), np.zeros((size, size))
            for tile, terms in integrator.tiles(point, self.finer):
                loglik[tile.subjects], posterior = mix(point, tile.data, terms.loglik)
                if not np.isfinite(loglik[tile.subjects]).all():
                    return integrator, -np.inf, gradient, hessian
                if tile.data is self.data and loglik @ self.data.weights < floor:
                    break
                scores, curvature = mixed_derivatives(point, tile.data, terms, posterior)
                gradient += scores @ tile.data.weights
                hessian += curvature
            value = float(loglik @ integrator.data.weights)
            return integrator.knowing(self.finer, loglik), value, gradient, hessian

        integrators, values, *parts = zip(*self._each(on_slab, self.integrators), strict=True)
        gradient, hessian = (sum(part[1:], part[0]) for part in parts)
        hessian = point.hessian_to_working(gradient, hessian)
        centred = replace(self, integrators=integrators)
        return centred, sum(values), point.to_working(gradient), hessian

    def map_tiles[T](self, point: Point, function: Callable[[IntArray, Tile, Terms], T]) -> list[T]:
        """``function`` of the subjects, tile and terms of tiles that cover every subject once."""
        everyone = np.arange(self.data.n_subjects)

        def on_slab(position: int) -> list[T]:
            subjects, integrator = everyone[self.slabs[position]], self.integrators[position]
            tiles = integrator.centred(point).tiles(point, self.finer)
            return [function(subjects[tile.subjects], tile, terms) for tile, terms in tiles]

        by_slab = self._each(on_slab, range(len(self.slabs)))
        return [result for results in by_slab for result in results]

    def by_component(self, point: Point) -> FloatArray:
        """Each subject's log-likelihood under each component, shape (C, n)."""
        result = np.empty((point.n_components, self.data.n_subjects))

        def fill(subjects: IntArray, tile: Tile, terms: Terms) -> None:
            result[:, subjects] = terms.loglik

        self.map_tiles(point, fill)
        return result

    def mixed(self, point: Point) -> Mixed:
        """Each subject's log-likelihood, and their posterior over the components."""
        return mix(point, self.data, self.by_component(point))

    def loglik(self, point: Point) -> FloatArray:
        """Each subject's log-likelihood, which costs nothing where it was last evaluated."""
        loglik = np.empty(self.data.n_subjects)
        parts = self._each(lambda x: x.centred(point).loglik(point, self.finer), self.integrators)
        for slab, part in zip(self.slabs, parts, strict=True):
            loglik[slab] = part
        return loglik

    def scores(self, point: Point) -> FloatArray:
        """Each subject's score, unweighted, shape (size, n)."""
        result = np.empty((point.layout.size, self.data.n_subjects))

        def fill(subjects: IntArray, tile: Tile, terms: Terms) -> None:
            posterior = mix(point, tile.data, terms.loglik).posterior
            result[:, subjects] = mixed_derivatives(point, tile.data, terms, posterior)[0]

        self.map_tiles(point, fill)
        return point.to_working(result)

    def map_posteriors[T](self, point: Point, function: Callable[[Posterior], T]) -> list[T]:
        """``function`` of the posterior of each tile of subjects."""

        def of_tile(subjects: IntArray, tile: Tile, terms: Terms) -> T:
            components = mix(point, tile.data, terms.loglik).posterior
            return function(Posterior(subjects, tile.data, components, terms.effects()))

        return self.map_tiles(point, of_tile)

    def refine(self, point: Point, slack: float = 1.0) -> tuple[Likelihood, float, float, bool]:
        """Check the integrals at a point, and refine those that need it.

        Returns
        -------
        likelihood : Likelihood
            With rules whose error is within ``slack`` times what a fit may have, if possible.
        value : float
            From the finer rules.
        error : float
            The working rules', as a share of what a fit may have.
        changed : bool
        """

        def on_slab(integrator: Integrator) -> Refined:
            return integrator.centred(point).refine(point, slack)

        parts = self._each(on_slab, self.integrators)
        weights = [part.integrator.data.weights for part in parts]
        value = sum(float(part.loglik @ own) for part, own in zip(parts, weights, strict=True))
        error = np.average([part.error for part in parts], weights=[own.sum() for own in weights])
        return (
            replace(self, integrators=tuple(part.integrator for part in parts)),
            value,
            float(error) * min(1.0, self.data.n_subjects / _FEW_SUBJECTS),
            any(part.changed for part in parts),
        )

    def settled(self, point: Point, slack: float = 1.0, strict: bool = True) -> Likelihood:
        """On the finer rules, refined for a point. If ``strict``, they must be accurate."""
        if self.is_exact:
            return self
        refined, _, error, _ = self.refine(point, slack)
        if strict and error > max(slack, 1.0):
            raise inaccurate(error)
        return replace(refined, finer=True)


def inaccurate(error: float) -> ValueError:
    """The error for integrals whose finest affordable rules still disagree."""
    return ValueError(
        "The integrals over the random effects cannot be made accurate at these parameters: "
        f"their error is {error:.3g} times what is allowed. That happens when the effects are "
        "many, or explain the scores with almost no error. Use fewer random effects, or MassPoints."
    )
