"""The log-likelihood of a whole panel."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.closed_form import ClosedForm
from mixedcog.engine.layout import Point
from mixedcog.engine.mixture import Mixed, mix, mixed_derivatives
from mixedcog.engine.panel import Panel, even_runs
from mixedcog.engine.points import Points
from mixedcog.engine.quadrature import Quadrature
from mixedcog.engine.terms import Effects, Integrator, Tile
from mixedcog.engine.threads import thread_map
from mixedcog.numerics.rules import MAX_DIMENSIONS
from mixedcog.observation.base import Observation
from mixedcog.observation.continuous import GaussianError

#: The mean absolute error of a subject's integral that a fit may have: 0.01 in 500.
ACCURACY = 2e-5
_SLAB_ROWS = 42_000
# A density 20 times higher than the spacing of the scores allows is a spike.
_LOG_SPIKE = np.log(20.0)
# Random effects this many times the size of the error leave it all but nothing to explain.
_SHARP = 10.0

T = TypeVar("T")


class Evaluation(NamedTuple):
    """The log-likelihood and its derivatives in every working parameter."""

    value: float
    gradient: FloatArray
    hessian: FloatArray


class Check(NamedTuple):
    """The log-likelihood under finer rules, the working rules' mean error, and if any changed."""

    value: float
    error: float
    changed: bool


class Posterior(NamedTuple):
    """Some subjects, their probabilities of each component (C, n), and their effects."""

    subjects: IntArray
    components: FloatArray
    effects: Effects


def choose_integrator(observation: Observation, n_random: int) -> type[Integrator]:
    """The integrator that an observation block's traits call for."""
    if n_random == 0:
        return Points
    if isinstance(observation, GaussianError):
        return ClosedForm
    if n_random > MAX_DIMENSIONS:
        raise ValueError(
            f"This needs an integral over {n_random} random effects, and the limit is "
            f"{MAX_DIMENSIONS}. Drop some, or fit a model that needs no integral: the normal "
            "family, a continuous link such as Beta or splines, or any model with MassPoints."
        )
    return Quadrature


def error_is_negligible(observation: Observation, panel: Panel, point: Point) -> bool:
    """Whether the Gaussian effects are many times the size of the error."""
    error = observation.error_scale(point.own, panel.scores)
    return bool(np.linalg.norm(point.factor) > _SHARP * error)


class Likelihood:
    """A panel cut into slabs, each with its own integrator, that threads share out.

    The cut depends on the data alone, so results do not depend on the number of threads.

    Attributes
    ----------
    is_exact : bool
        Whether there is no quadrature.
    finer : bool
        Whether to use the finer of each subject's two rules, as final answers do.
    """

    def __init__(self, observation: Observation, panel: Panel) -> None:
        self.observation, self.panel = observation, panel
        kind = choose_integrator(observation, len(panel.random))
        self.is_exact = kind is not Quadrature
        self.finer = False
        count = -(-panel.n_rows // _SLAB_ROWS)
        self._runs = even_runs(panel.counts, count + count % 2 if count > 1 else 1)
        self._slabs = [kind(observation, panel.take(run)) for run in self._runs]

    def fork(self) -> Likelihood:
        """A likelihood whose refinement leaves this one's rules alone."""
        twin = copy.copy(self)
        twin._slabs = [copy.copy(slab) for slab in self._slabs]
        return twin

    def adopt(self, fork: Likelihood) -> None:
        """Take over a fork's rules."""
        self._slabs, self.finer = fork._slabs, fork.finer

    def coarsen(self) -> None:
        """Return to the coarsest rules."""
        self.finer = False
        for slab in self._slabs:
            if isinstance(slab, Quadrature):
                slab.coarsen()

    def is_sharp(self, point: Point) -> bool:
        """Whether the error is so small beside the random effects that integrands are steps.

        The likelihood then often rises, ever more slowly and dearly, as the error vanishes.
        """
        return not self.is_exact and error_is_negligible(self.observation, self.panel, point)

    def is_spike(self, point: Point) -> bool:
        """Whether the density is collapsing on to tied scores, and so has no maximum.

        A narrow error alone is not enough, because the random effects may spread it out.
        """
        panel = self.panel
        peak = self.observation.log_peak(point.own, panel.scores)
        if peak is None or not (peak + panel.scores.log_spacing).max() > _LOG_SPIKE:
            return False
        loglik = self.mixed(point).loglik
        return bool((loglik + panel.total(panel.scores.log_spacing)).max() > _LOG_SPIKE)

    def _expand(self, point: Point) -> Point:
        jet = self.observation.coefficients(point.own)
        return point if jet is None else replace(point, own=jet.value)

    def evaluate(self, point: Point) -> Evaluation:
        """The value, gradient and Hessian."""
        jet = self.observation.coefficients(point.own)
        inner = point if jet is None else replace(point, own=jet.value)
        size = point.layout.size

        def on_slab(slab: Integrator) -> Evaluation:
            value, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
            for _, panel, terms in slab.tiles(inner, self.finer):
                loglik, posterior = mix(inner, panel, terms.loglik)
                value += float(loglik @ panel.weights)
                if not np.isfinite(value):
                    break
                scores, curvature = mixed_derivatives(inner, panel, terms, posterior)
                gradient += scores @ panel.weights
                hessian += curvature
            return Evaluation(value, gradient, hessian)

        parts = thread_map(on_slab, self._slabs)
        value = sum(part.value for part in parts)
        gradient = np.sum([part.gradient for part in parts], axis=0)
        hessian = np.sum([part.hessian for part in parts], axis=0)
        if jet is not None:
            own = point.layout.slices[2]
            hessian[own] = jet.jacobian.T @ hessian[own]
            hessian[:, own] = hessian[:, own] @ jet.jacobian
            hessian[own, own] += jet.curvature(gradient[own])
            gradient[own] = gradient[own] @ jet.jacobian
        return Evaluation(value, gradient, hessian)

    def _by_subject(
        self, point: Point, of_tile: Callable[[Point, Tile], FloatArray], size: int
    ) -> FloatArray:
        inner, result = self._expand(point), np.empty((size, self.panel.n_subjects))

        def on_slab(position: int) -> None:
            for tile in self._slabs[position].tiles(inner, self.finer):
                result[:, self._runs[position]][:, tile.subjects] = of_tile(inner, tile)

        thread_map(on_slab, range(len(self._slabs)))
        return result

    def by_component(self, point: Point) -> FloatArray:
        """Each subject's log-likelihood under each component, shape (C, n)."""
        return self._by_subject(point, lambda _, tile: tile.terms.loglik, len(point.means))

    def mixed(self, point: Point) -> Mixed:
        """Each subject's log-likelihood, and their posterior over the components."""
        return mix(point, self.panel, self.by_component(point))

    def scores(self, point: Point) -> FloatArray:
        """Each subject's score, unweighted, shape (size, n)."""

        def of_tile(inner: Point, tile: Tile) -> FloatArray:
            posterior = mix(inner, tile.panel, tile.terms.loglik).posterior
            return mixed_derivatives(inner, tile.panel, tile.terms, posterior)[0]

        scores = self._by_subject(point, of_tile, point.layout.size)
        if (jet := self.observation.coefficients(point.own)) is not None:
            own = point.layout.slices[2]
            scores[own] = jet.jacobian.T @ scores[own]
        return scores

    def map_posteriors(self, point: Point, function: Callable[[Posterior], T]) -> list[T]:
        """``function`` of the posterior of each tile of subjects, which cover them all once."""
        inner = self._expand(point)

        def posteriors(position: int) -> Iterator[Posterior]:
            run = self._runs[position]
            for subjects, panel, terms in self._slabs[position].tiles(inner, self.finer):
                components = mix(inner, panel, terms.loglik).posterior
                yield Posterior(
                    np.arange(run.start, run.stop)[subjects], components, terms.effects()
                )

        by_slab = thread_map(lambda k: list(map(function, posteriors(k))), range(len(self._slabs)))
        return [result for results in by_slab for result in results]

    def refine(self, point: Point, accuracy: float = ACCURACY) -> Check:
        """Check the integrals at a point, and refine those that need it."""
        inner, weights = self._expand(point), self.panel.weights
        if self.is_exact:
            loglik = self.mixed(point).loglik
            return Check(float(loglik @ weights), 0.0, False)

        def on_slab(slab: Integrator) -> tuple[FloatArray, FloatArray, bool]:
            assert isinstance(slab, Quadrature)
            return slab.refine(inner, 0.7 * accuracy)

        logliks, errors, changed = zip(*thread_map(on_slab, self._slabs), strict=True)
        error = np.average(np.concatenate(errors), weights=weights)
        return Check(float(np.concatenate(logliks) @ weights), float(error), any(changed))

    def settled(self, point: Point, accuracy: float = ACCURACY) -> Likelihood:
        """A fork that uses the finer rules, refined for a point."""
        twin = self.fork()
        twin.finer = True
        if not self.is_exact:
            twin.refine(point, accuracy)
        return twin
