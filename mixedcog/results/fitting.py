"""From a model to its maximum, and from that to its estimate."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from mixedcog._progress import progress
from mixedcog.engine.objective import Objective
from mixedcog.engine.outer import Surface
from mixedcog.numerics.threads import numerical_work
from mixedcog.optimise.alternating import maximise_in_turn
from mixedcog.optimise.maximise import Maximum
from mixedcog.optimise.outer import MANY_SUBJECTS, OuterMaximum, maximise_outer
from mixedcog.optimise.settings import MAXITER
from mixedcog.params.layout import Point
from mixedcog.results.estimate import Estimate, estimate
from mixedcog.results.integrated import integrated_maximum
from mixedcog.search.mixture import Search, refit
from mixedcog.search.single import fit_single, near_maximum
from mixedcog.spec.integrated import check_reml, integral_of, penalties, smooths_of
from mixedcog.spec.model import Model
from mixedcog.spec.outer_groups import HeldGroups, clusters, outer_groups, with_known
from mixedcog.spec.start import first_point

#: The most Newton steps from one start.
_COV_TYPES = {"nonrobust": "nonrobust", "robust": "robust", "HC0": "robust", "rivals": "rivals"}
# The first SD of each smooth's wiggles and of each grouping's effects, in working units.
_FIRST_SD = 0.5


class _OuterLoop:
    """The stages of a fit with smooths, outer groups or REML."""

    def __init__(self, model: Model, reml: bool, maxiter: int) -> None:
        self._model, self._reml, self._maxiter = model, reml, maxiter
        part = outer_groups(model.structure)
        self._effects = np.zeros(sum(part.counts) if part else 0)
        self._sds = np.full(
            len(smooths_of(model.structure)) + len(part.counts if part else ()), _FIRST_SD
        )
        self.held = self._holding(None) if part else model

    def _holding(self, rows: Any) -> Model:
        parts = with_known(self._model.structure, rows, self._effects, HeldGroups)
        return self._model.with_structure(parts=parts)

    def objective(self) -> Objective:
        """The likelihood at the effects and the smoothness found so far."""
        model = self._holding(self._model.rows) if self._effects.any() else self.held
        return replace(
            model.objective(), penalties=penalties(model.structure, np.maximum(self._sds, 0.01))
        )

    def run(self, objective: Objective, start: Point) -> OuterMaximum:
        """From a point at which ``objective`` is high, with any number of components."""
        mixing = self.held.structure.mixing
        if start.n_components != mixing.n_components:
            mixing = mixing.with_components(start.n_components)
        structure = replace(self.held.structure, mixing=mixing)
        objective = self.held.objective() if self._effects.any() else objective
        surface = Surface.of(objective, start.layout, structure.observation.unit)
        x = np.concatenate([start.theta, self._effects])
        maximise = maximise_outer if start.n_components == 1 else maximise_in_turn
        return maximise(integral_of(structure, self._reml), surface, x, self._sds, self._maxiter)

    def single(self) -> OuterMaximum:
        """The fit of one component, whose effects and smoothness are then kept."""
        starter = partial(first_point, self.held.structure)
        if (objective := self.objective()).data.n_subjects < MANY_SUBJECTS:
            first = fit_single(objective, starter, self._maxiter)
            objective, start = first.objective, first.point
        else:
            start = near_maximum(objective, starter)
        found = self.run(objective, start)
        self._effects, self._sds = found.x[start.layout.size :], found.sds
        return found


def _is_plain(model: Model) -> bool:
    return not (outer_groups(model.structure) or smooths_of(model.structure))


def _searched(model: Model, objective: Objective, sizes: list[int], limit: int) -> list[Maximum]:
    structure = model.structure
    search = Search(objective, partial(first_point, structure), limit)
    for _ in progress(range(1, sizes[-1]), f"Searching for {structure.mixing.plural}"):
        search.advance()
    return [search.result(size) for size in sizes]


@numerical_work()
def maxima(model: Model, sizes: Iterable[int], maxiter: int = MAXITER) -> dict[int, Maximum]:
    """A mixture's best maximum with each of some numbers of components, from one search.

    The search holds any smoothness and outer groups' effects at those of one component.
    """
    sizes = sorted(sizes)
    if _is_plain(model):
        return dict(zip(sizes, _searched(model, model.objective(), sizes, maxiter), strict=True))
    loop = _OuterLoop(model, False, maxiter)
    loop.single()
    found = _searched(loop.held, loop.objective(), sizes, maxiter)
    return {
        size: integrated_maximum(model.with_components(size), loop.run(own.objective, own.point))
        for size, own in zip(sizes, found, strict=True)
    }


@numerical_work()
def maximum_of(
    model: Model, start_params: Any = None, maxiter: int = MAXITER, reml: bool = False
) -> Maximum:
    """The maximum that ``start_params`` lead to, or else the best that can be found."""
    size = model.structure.mixing.n_components
    if start_params is None and size > 1:
        return maxima(model, [size], maxiter)[size]
    start = None if start_params is None else model.point_of(start_params)
    if _is_plain(model) and not reml:
        if start is not None:
            return refit(model.objective(), start, maxiter)
        return fit_single(model.objective(), partial(first_point, model.structure), maxiter)
    loop = _OuterLoop(model, reml, maxiter)
    if start is None:
        return integrated_maximum(model, loop.single())
    layout = loop.held.structure.layout
    first = refit(loop.objective(), layout.point({x: start[x] for x in layout.slices}), maxiter)
    return integrated_maximum(model, loop.run(first.objective, first.point))


@numerical_work()
def fit_model(
    model: Model,
    start_params: Any = None,
    cov_type: str | None = None,
    maxiter: int = MAXITER,
    reml: bool = False,
) -> Estimate:
    """Check the options of ``fit``, maximise, and work out the standard errors."""
    if cov_type is not None and cov_type not in _COV_TYPES:
        raise ValueError(f'cov_type must be "nonrobust", "robust" or "rivals"; got {cov_type!r}.')
    if model.design.weights and cov_type == "nonrobust":
        raise ValueError(
            "Sampling weights need robust standard errors. Leave cov_type out or, if the "
            "weights count repeated subjects, pass them as freq_weights."
        )
    if not isinstance(maxiter, Integral) or maxiter < 0:
        raise ValueError(f"maxiter must be a whole number, 0 or more; got {maxiter!r}.")
    if not isinstance(reml, bool | np.bool_):
        raise ValueError(f"reml must be True or False; got {reml!r}.")
    cov_type = _COV_TYPES[cov_type or "rivals"]
    if reml:
        check_reml(model, cov_type)
    if (part := outer_groups(model.structure)) and (cov_type == "robust" or model.design.weights):
        clusters(part, model.rows, "Robust standard errors")
    return estimate(model, maximum_of(model, start_params, int(maxiter), bool(reml)), cov_type)
