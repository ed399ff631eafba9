"""Predictions among those who are still free of the event."""

from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.sparse import csr_array
from scipy.special import logsumexp, ndtri
from scipy.stats import qmc

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.data import GroupedData
from mixedcog.engine.likelihood import Likelihood
from mixedcog.formula import Rows
from mixedcog.formula.follow_up import FollowUp
from mixedcog.params.group import COVARIANCE
from mixedcog.params.layout import Point
from mixedcog.results.estimand import Estimand
from mixedcog.results.events import event_part
from mixedcog.results.fit import Fit
from mixedcog.results.quantities import Quantity
from mixedcog.results.targets import Targets
from mixedcog.spec.event.hazard import LARGEST_LOG_HAZARD, Exposure, affine_log_hazard
from mixedcog.spec.event.option import EVENT, EVENT_TIME
from mixedcog.spec.event.part import censored_at, event_of, without_hazards
from mixedcog.spec.event.paths import chunks_of
from mixedcog.spec.event.reading import follow_up_of

# The grid of a row's own level, in its SDs.
_ALONG = np.linspace(-7.0, 7.0, 43)
_STEP = 1e-6
_CELLS = 400_000


def read_among(fit: Fit, among: str) -> bool:
    """Whether ``among=`` asks for the survivors."""
    if not isinstance(among, str) or among not in ("everyone", "survivors"):
        raise ValueError(f'among must be "everyone" or "survivors"; got {among!r}.')
    if among == "survivors" and event_part(fit, 'among="survivors"').option.time is None:
        raise ValueError(
            'among="survivors" needs to know when each row is. Refit with time= in the Event.'
        )
    return among == "survivors"


def among_whom(fit: Fit, survivors: bool) -> str:
    """Words to follow the name of what a joint model predicts; nothing for other models."""
    if event_of(fit.structure.parts) is None:
        return ""
    return " among survivors" if survivors else " if nobody left"


def survivor_parts(fit: Fit) -> list[str]:
    """The parts of the design that say who survives."""
    parts = fit.structure.design.parts
    return [name for name in (EVENT, EVENT_TIME, "random", "membership") if name in parts]


@cache
def normal_nodes(q: int) -> tuple[FloatArray, FloatArray]:
    """A rule for q standard normals: nodes (q, K) and weights."""
    if q > 2:
        return ndtri(qmc.Sobol(q, seed=0).random(256)).T, np.full(256, 1 / 256)
    x, w = hermegauss(13 if q == 1 else 9)
    index = np.indices([len(x)] * q).reshape(q, len(x) ** q)
    return x[index], (w / w.sum())[index].prod(axis=0)


class _Survivors:
    """Rows, each its own subject, on a grid of the effects whose first axis is its own level."""

    def __init__(
        self, quantity: Quantity, data: GroupedData, follow_up: FollowUp, component: int | None
    ) -> None:
        fit = quantity.fit
        self._quantity, self._data, self._component = quantity, data, component
        self._hazards = event_part(fit, "among").blocks(fit.structure, follow_up)
        self._own = data.columns.get(COVARIANCE, slice(0, 0))
        q = self._own.stop - self._own.start
        self._along = _ALONG if q else np.zeros(1)
        self._across, self._across_weights = normal_nodes(max(q - 1, 0))

    def grid(self, point: Point) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The log chance of being alive at each node (C, K, rows), the level, and its other SD."""
        data, block, along = self._data, self._data.blocks[0], self._along[:, None]
        z = data.random_design(block.linear[0])
        loading = np.empty((point.n_components, *z.shape))
        for run, batch in data.batches(point):
            loading[run] = data.factor(batch).loadings(z, block.rows)
        own, spread = loading[:, self._own], np.linalg.norm(loading[:, self._own.stop :], axis=1)
        # The reflection in this vector turns the row's loading on to the first axis.
        size, mirror = np.linalg.norm(own, axis=1), own.copy()
        mirror[:, :1] += np.copysign(size[:, None] + 1e-100, own[:, :1])
        mirror /= np.linalg.norm(mirror, axis=1, keepdims=True)

        def turned(vectors: FloatArray, mirror: FloatArray) -> FloatArray:
            return np.asarray(vectors - 2 * mirror * (vectors * mirror).sum(axis=1, keepdims=True))

        total = np.zeros((len(own), len(along), len(self._across_weights), data.n_subjects))
        for hazard in self._hazards if self._hazards[0].rows.n_rows else ():
            assert isinstance(hazard.response, Exposure)
            centre, slope = affine_log_hazard(hazard, data, point)
            slope = turned(slope[:, self._own], hazard.rows.spread(mirror))
            first = centre[:, None] + slope[:, :1].sum(axis=1, keepdims=True) * along
            first, rest = (
                np.exp(np.minimum(x, LARGEST_LOG_HAZARD))
                for x in (first, self._across.T @ slope[:, 1:])
            )
            total += hazard.rows.total((first * hazard.response.length)[:, :, None] * rest[:, None])
        alive = logsumexp(-total, axis=2, b=self._across_weights[:, None])
        alive += -(along**2) / 2 - logsumexp(-(along**2) / 2) + data.log_prior(point)[:, None]
        if self._component is not None:
            alive[np.arange(len(alive)) != self._component] = -np.inf
        reach = turned(own, mirror)[:, :1].sum(axis=1, keepdims=True)
        return alive, block.linear[0].centre(point)[:, None] + reach * along, spread

    def at(self, point: Point, grid: tuple[FloatArray, FloatArray, FloatArray]) -> FloatArray:
        """The quantity among survivors and, under it, the log chance of surviving."""
        (alive, level, spread), block = grid, self._data.blocks[0]
        total, value = logsumexp(alive, axis=(0, 1)), np.zeros(1)
        for run, batch in self._data.batches(point):
            nodes, weights = (x[run].reshape(-1, len(total)) for x in (level, alive))
            other = spread[run][0] if spread.any() else 0.0
            found = self._quantity(batch.working(block.groups), block.response, nodes, other)
            value = value + (found * np.exp(weights - total)).sum(axis=1)
        return np.vstack([self._quantity.reported(Estimand.plain(value), point).value, total])

    def estimand(self, derivatives: bool) -> Estimand:
        """`at` the estimates, with forward differences."""
        point = self._quantity.fit.point
        value = self.at(point, grid := self.grid(point))
        if not derivatives:
            return Estimand.plain(value)
        layout, jacobian = point.layout, np.zeros((point.layout.size, *value.shape))
        for name, where in layout.slices.items():
            keeps_grid = name in self._quantity.fit.structure.family_groups
            for k in np.arange(layout.size)[where][layout.free[where]]:
                moved = Point(layout, point.theta + _STEP * (np.arange(layout.size) == k))
                jacobian[k] = self.at(moved, grid if keeps_grid else self.grid(moved)) - value
        return Estimand(value, jacobian / _STEP)


def _source_rows(targets: Targets) -> IntArray:
    """Where each target is among the rows that they were read from."""
    return np.arange(len(targets.slots)) if targets.kept is None else targets.kept


def among_survivors(
    quantity: Quantity, targets: Targets, rows: slice, component: int | None, derivatives: bool
) -> tuple[Estimand, Estimand]:
    """A quantity among those still free of the event, (width, rows), and the log of their share.

    Covariates that do not follow the time have had the row's values all along.
    """
    source, data, which = targets.source, targets.data.take(rows), _source_rows(targets)[rows]
    part, n = event_part(quantity.fit, "among"), len(which)
    variables = quantity.fit.structure.design.variables
    columns = {name: x[which] for name, x in source._columns.items() if name in variables}
    times, origin = np.asarray(columns[str(part.option.time)]), np.full(n, part.baseline.origin)
    follow_up = FollowUp(columns, np.ones(n, np.intp), origin, times, np.zeros(n, np.intp))
    across = len(normal_nodes(max(len(quantity.fit.structure.random_names) - 1, 0))[1])
    cells = len(_ALONG) * quantity.fit.point.n_components * max(8 * across, quantity.width)
    parts = [
        _Survivors(quantity, data.take(some), follow_up.take(some), component).estimand(derivatives)
        for some in chunks_of(n, max(_CELLS // cells, 1))
    ]
    value = np.concatenate([x.value for x in parts], axis=-1)
    jacobian = np.concatenate([x.jacobian for x in parts], axis=-1)
    return Estimand(value[:-1], jacobian[:, :-1]), Estimand(value[-1], jacobian[:, -1])


def survivor_totals(
    quantity: Quantity, targets: Targets, cell: IntArray, weights: FloatArray
) -> tuple[Estimand, Estimand]:
    """By cell, from 0 up: the survivors' weighted sum of a quantity of one value, and of 1."""
    rows = np.arange(len(cell))
    found, alive = among_survivors(quantity, targets, slice(None), None, True)
    share = weights * np.exp(alive.value)
    summing: Any = csr_array((share, (rows, cell)))
    moved = found.jacobian[:, 0] + found.value * alive.jacobian
    return (
        Estimand(found.value[0] @ summing, moved @ summing),
        Estimand(np.ones(len(rows)) @ summing, alive.jacobian @ summing),
    )


def ratio_of(total: Estimand, count: Estimand) -> Estimand:
    """A mean, from the two answers of `survivor_totals`."""
    mean = total.value / count.value
    return Estimand(mean, (total.jacobian - mean * count.jacobian) / count.value)


def surviving(
    fit: Fit, known: Rows, likelihood: Likelihood, subject: IntArray, targets: Targets
) -> Likelihood:
    """For each target row: the scores of its subject, and no event by the time of that row."""
    part, structure = event_part(fit, "among"), fit.structure
    follow_up = known.follow_up or follow_up_of(known, structure.design, part.option.time)
    times = np.asarray(targets.source._columns[str(part.option.time)])[_source_rows(targets)]
    origin = np.full(len(times), part.baseline.origin)
    follow_up = censored_at(replace(follow_up.take(subject), entry=origin), times)
    data = without_hazards(likelihood.data).take(subject)
    data = replace(data, blocks=(*data.blocks, *part.blocks(structure, follow_up)))
    return Likelihood.of(data).settled(fit.point, strict=fit.converged)
