"""Predictions for subjects whose scores are known: averages over their posteriors."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss

from mixedcog._typing import BoolArray, FloatArray, IntArray
from mixedcog.engine.data import GroupedData
from mixedcog.engine.families import members_of
from mixedcog.engine.likelihood import Likelihood, Posterior
from mixedcog.engine.new_rows import new_loadings
from mixedcog.engine.node_scores import node_scores
from mixedcog.engine.segments import Segments
from mixedcog.engine.terms import Effects
from mixedcog.formula.errors import listing
from mixedcog.params.group import MEMBERSHIP
from mixedcog.params.layout import Point
from mixedcog.response import Response
from mixedcog.results.estimand import Estimand
from mixedcog.results.lattice import Lattice
from mixedcog.results.quantities import Quantity, Spread
from mixedcog.results.targets import chunks

_NODES, _WEIGHTS = hermegauss(12)
# A normal posterior of up to this many effects is given this many nodes for each, for derivatives.
_FEW_EFFECTS, _NODES_EACH = 2, 4
# The step of a forward difference, in standard errors or working units, whichever is less.
_STEP = 0.02
# The step of a difference that involves no new integral.
_SMALL_STEP = 1e-6
_NEGLIGIBLE = 1e-10
# How closely a lattice follows a quantity, for its values and for their standard errors.
_FOR_VALUES, _FOR_ERRORS = 1e-8, 1e-5
# The most numbers in one array while a chunk of rows is worked on.
_CHUNK_CELLS = 2_000_000


def find_subjects(
    wanted: pd.Index[Any], known: pd.Index[Any], group: str | None, source: str
) -> IntArray:
    """The position of each id among those whose scores are known."""
    found = known.get_indexer(wanted)
    if (found < 0).any():
        raise ValueError(
            f"{source} has no usable visit with {group} = {listing(wanted[found < 0].tolist())}. "
            'Pass the earlier visits of new subjects as history=, or use level="population".'
        )
    return found


class _Normals(NamedTuple):
    """Some rows' latent level as normals, whose weights and centres are (M, rows).

    ``kept`` says which of the posterior's nodes they are.
    """

    response: Response
    params: FloatArray
    weights: FloatArray
    centre: FloatArray
    spread: Spread
    kept: BoolArray

    def as_points(self) -> _Normals:
        """The same distribution with no spread: each normal becomes a run of Hermite nodes."""
        if not np.ndim(self.spread):
            return self
        centre = self.centre[:, None] + _NODES[:, None] * self.spread
        weights = np.kron(self.weights, _WEIGHTS[:, None] / _WEIGHTS.sum()).astype(float)
        return self._replace(weights=weights, centre=centre.reshape(weights.shape), spread=0.0)

    def lattice(self, quantity: Quantity, tolerance: float = _FOR_ERRORS) -> Lattice:
        """The quantity at its centres. Those with no weight do not stretch the lattice."""
        centre, matters = self.centre, self.weights > _NEGLIGIBLE**2
        heaviest = np.take_along_axis(centre, self.weights.argmax(axis=0)[None], axis=0)
        levels = np.where(matters, centre, heaviest)
        return Lattice(quantity, self.params, self.response, levels, tolerance)


def _to_working(point: Point, first: FloatArray) -> FloatArray:
    """`Point.to_working`, for derivatives with any number of further axes."""
    return point.to_working(first.reshape(len(first), -1)).reshape(first.shape)


def _on_nodes(effects: Effects) -> Effects:
    """A posterior as weighted points."""
    if effects.covariance is None:
        return effects
    count, (points, masses) = effects.nodes.shape[1], hermegauss(_NODES_EACH)
    picks = np.array(list(product(range(_NODES_EACH), repeat=count)))
    root = np.linalg.cholesky(np.moveaxis(effects.covariance, -1, 1) + 1e-14 * np.eye(count))
    nodes = effects.nodes + np.einsum("cnab,kb->cakn", root, points[picks])
    weights = (masses / masses.sum())[picks].prod(axis=1)
    return Effects(effects.weights * weights[:, None], nodes, None)


class Conditional:
    """A quantity at some rows, given the scores of the subject that each row belongs to.

    Parameters
    ----------
    targets : GroupedData
        The rows, each as its own subject.
    subject : ndarray
        Each row's subject among those of ``likelihood``.
    """

    def __init__(
        self,
        quantity: Quantity,
        targets: GroupedData,
        subject: IntArray,
        likelihood: Likelihood,
        component: int | None = None,
    ) -> None:
        self._quantity, self._block, self._component = quantity, targets.blocks[0], component
        data, self._targets = likelihood.data, targets
        members = members_of(data)
        subject, person = members.subject[subject], subject
        self._member = person - members.starts[subject]
        counts = np.bincount(subject, minlength=data.n_subjects)
        # A peak can fall between a few Hermite nodes, so it needs fine, even grids.
        needs_grids = quantity.is_peaked and data.n_random < 3 and not likelihood.is_exact
        needs_grids &= quantity.observation.unimodal
        if needs_grids or not counts.all():
            likelihood = Likelihood.of(data.take(np.flatnonzero(counts)), even_grids=needs_grids)
            likelihood = likelihood.settled(
                quantity.fit.point, 0.01 if needs_grids else 1.0, quantity.fit.converged
            )
        self._likelihood, self._rows = likelihood, Segments(counts[counts > 0])
        self._order = np.argsort(subject, kind="stable")

    def _chosen(self, posterior: Posterior) -> Posterior:
        """The posterior, given the component that was asked for, if any."""
        if self._component is None:
            return posterior
        shares = np.zeros_like(posterior.components)
        shares[self._component] = 1.0
        return posterior._replace(components=shares)

    def _chunks(self, posterior: Posterior, cells: int) -> Iterator[tuple[IntArray, IntArray]]:
        """Runs of a posterior's rows, and each row's subject in it. A row takes up ``cells``."""
        local = Segments(self._rows.counts[posterior.subjects]).subject
        rows = self._order[self._rows.rows_of(posterior.subjects)]
        size = max(_CHUNK_CELLS // cells, 1)
        for first in range(0, len(rows), size):
            yield rows[first : first + size], local[first : first + size]

    def _mixtures(
        self, point: Point, posterior: Posterior, rows: IntArray, local: IntArray
    ) -> Iterator[_Normals]:
        """Some rows' level in each batch. ``local`` is each row's subject in the posterior."""
        data, (weights, nodes, covariance) = posterior.data, posterior.effects
        new, person = self._targets.take(rows), members_of(data).starts[local] + self._member[rows]
        block, weights = new.blocks[0], (weights * posterior.components[:, None])[..., local]
        for run, batch in data.batches(point):
            loading, variance = new_loadings(data, batch, new, person)
            centre = np.einsum("ar,cakr->ckr", loading, nodes[run][..., local])
            centre += block.linear[0].centre(batch)[:, None]
            if covariance is not None:
                variance += np.einsum(
                    "ar,abr,br->r", loading, covariance[run][0][..., local], loading
                )
            spread: Spread = np.sqrt(np.maximum(variance, 0.0)) if variance.any() else 0.0
            own, centre = (values.reshape(-1, len(local)) for values in (weights[run], centre))
            if (kept := ~(own.max(axis=1) < _NEGLIGIBLE)).any():
                params = batch.working(block.groups)
                yield _Normals(block.response, params, own[kept], centre[kept], spread, kept)

    def _mean(self, x: _Normals) -> FloatArray:
        """The weighted sum of the quantity, (width, rows)."""
        quantity = self._quantity
        if quantity.width > 1 and not np.ndim(x.spread):
            lattice = x.lattice(quantity, _FOR_VALUES)
            return lattice.average(x.weights, lattice.table).T
        total = np.empty((quantity.width, x.centre.shape[1]))
        for rows in chunks(total.shape[1], len(x.centre) * quantity.width):
            spread = x.spread[rows] if isinstance(x.spread, np.ndarray) else x.spread
            values = quantity(x.params, x.response.take(rows), x.centre[:, rows], spread)
            total[:, rows] = (values * x.weights[:, rows]).sum(axis=1)
        return total

    def _squares(self, x: _Normals, mean: FloatArray) -> FloatArray:
        """The weighted sum of its squared distances from a mean."""
        quantity, points = self._quantity, x.as_points()
        if quantity.width == 1 and points is x:
            values = quantity(x.params, x.response, x.centre, 0.0)
        else:
            lattice = points.lattice(quantity)
            values = lattice.values(lattice.table).T
        return np.asarray(((values - mean[:, None]) ** 2 * points.weights).sum(axis=1))

    def moments(self, point: Point, with_variance: bool = False) -> FloatArray:
        """The posterior mean on the reported scale, and perhaps SD: (1 or 2, width, rows)."""
        quantity = self._quantity
        result = np.empty((1 + with_variance, quantity.width, len(self._order)))

        def on_tile(posterior: Posterior) -> None:
            posterior, nodes = self._chosen(posterior), posterior.effects.weights[..., 0].size
            cells = len(_NODES) * nodes * quantity.width**with_variance + quantity.width
            for rows, local in self._chunks(posterior, cells):
                mixtures = list(self._mixtures(point, posterior, rows, local))
                result[0][:, rows] = mean = np.sum([self._mean(x) for x in mixtures], axis=0)
                if with_variance:
                    variance = sum(self._squares(x, mean) for x in mixtures)
                    result[1][:, rows] = mean + np.sqrt(variance)

        self._likelihood.map_posteriors(point, on_tile)
        result = quantity.reported(Estimand.plain(result), point).value
        result[1:] -= result[0]
        return result

    def with_errors(self) -> tuple[FloatArray, FloatArray]:
        """The posterior mean, and its error as an estimate of the subject's own value.

        The error has two parts: what the scores leave unknown about the subject, and the
        delta method for the parameters.
        """
        quantity, likelihood = self._quantity, self._likelihood
        estimate, point = quantity.fit.estimate, quantity.fit.point
        mean, spread = self.moments(point, with_variance=True)
        # A closed form is cheap to take again, where many nodes would be needed in its place.
        if likelihood.is_exact and likelihood.data.n_random > _FEW_EFFECTS * (quantity.width == 1):
            bounded, flat = (self._by_differences(mean, x) for x in (estimate.root, estimate.flat))
        else:
            bounded, flat = self._by_scores()
        errors = np.sqrt(spread**2 + bounded)
        return mean, np.where(np.sqrt(flat) <= 2 * errors + 1e-9, errors, np.nan)

    def _by_differences(self, mean: FloatArray, directions: FloatArray) -> FloatArray:
        """The mean's variance as the parameters move along some directions."""
        point, total = self._quantity.fit.point, np.zeros_like(mean)
        for direction in directions.T:
            step = _STEP / max(1.0, float(np.linalg.norm(direction)))
            moved = self.moments(Point(point.layout, point.theta + step * direction))[0]
            total += ((moved - mean) / step) ** 2
        return total

    def _by_scores(self) -> FloatArray:
        """Its variance along the fit's bounded and flat directions, (2, width, rows).

        By Fisher's identity, ``dE[g] = E[dg] + Cov(g, score)``, so one integral serves all.
        """
        quantity = self._quantity
        estimate, point = quantity.fit.estimate, quantity.fit.point
        result = np.empty((2, quantity.width, len(self._order)))
        alone = [point.select([c]) for c in range(point.n_components)]

        def on_tile(posterior: Posterior) -> None:
            posterior = self._chosen(posterior._replace(effects=_on_nodes(posterior.effects)))
            (weights, nodes, _), data = posterior.effects, posterior.data
            scores = [node_scores(data, own, v) for own, v in zip(alone, nodes, strict=True)]
            for each in scores:
                each[point.layout.local_slices[MEMBERSHIP]] = data.membership[:, :, None]
            count, size = weights.shape[1], point.layout.n_local
            cells = point.n_components * (quantity.width * (count + size) + count * size)
            for rows, local in self._chunks(posterior, cells):
                found = self._estimand(alone, posterior, scores, rows, local)
                jacobian = quantity.reported(found, point).jacobian
                for k, directions in enumerate((estimate.root, estimate.flat)):
                    result[k][:, rows] = (np.tensordot(directions.T, jacobian, 1) ** 2).sum(axis=0)

        # The working rules are those that gave the fit its own derivatives.
        replace(self._likelihood, finer=False).map_posteriors(point, on_tile)
        return result

    def _estimand(
        self,
        alone: list[Point],
        posterior: Posterior,
        scores: list[FloatArray],
        rows: IntArray,
        local: IntArray,
    ) -> Estimand:
        """Some rows' means and Jacobian, from each component's point and its nodes' scores."""
        layout, (weights, nodes, _) = self._quantity.fit.point.layout, posterior.effects
        mean = np.zeros((self._quantity.width, len(rows)))
        jacobian, mean_score = (
            np.zeros((layout.size, *mean.shape)),
            np.zeros((layout.size, len(rows))),
        )
        for c, point in enumerate(alone):
            effects = Effects(weights[[c]], nodes[[c]], None)
            own = posterior._replace(components=posterior.components[[c]], effects=effects)
            for x in self._mixtures(point, own, rows, local):
                points = x.as_points()
                lattice, repeats = (
                    points.lattice(self._quantity),
                    len(points.centre) // len(x.centre),
                )
                weighted = lattice.values(lattice.table) * points.weights.T[:, :, None]
                weighted = weighted.reshape(len(rows), -1, repeats, len(mean)).sum(axis=2)
                mean += weighted.sum(axis=1).T
                by_node = np.ascontiguousarray(scores[c][:, :, x.kept].transpose(1, 2, 0))[local]
                products = np.concatenate([weighted, x.weights.T[:, :, None]], axis=2).mT @ by_node
                products = _to_working(point, products.T)
                direct = self._direct(point, own, rows, local, points, lattice)
                jacobian[layout.placement[c]] += products[:, :-1] + direct
                mean_score[layout.placement[c]] += products[:, -1]
        return Estimand(mean, jacobian - mean_score[:, None] * mean)

    def _direct(
        self,
        point: Point,
        posterior: Posterior,
        rows: IntArray,
        local: IntArray,
        x: _Normals,
        lattice: Lattice,
    ) -> FloatArray:
        """``E[dg]`` in one component's working parameters, with v held still: (P, width, rows)."""
        quantity, layout, level = self._quantity, point.layout, self._block.linear[0]
        every, step = np.arange(layout.size), _SMALL_STEP * quantity.observation.unit
        slopes = lattice.values((lattice.tabulate(x.params, step) - lattice.table) / step)
        slopes = (slopes * x.weights.T[:, :, None]).T
        result = np.zeros((layout.size, quantity.width, len(rows)))
        result[layout.where(level.groups)] = level.design[:, None, rows] * slopes.sum(axis=1)
        result = _to_working(point, result)
        sources = dict.fromkeys(name for source in posterior.data.sources for name in source.groups)
        for k in every[layout.where(list(sources))]:
            moved = Point(layout, point.theta + _SMALL_STEP * (every == k))
            centre = next(self._mixtures(moved, posterior, rows, local)).as_points().centre
            result[k] += (slopes * (centre - x.centre)).sum(axis=1) / _SMALL_STEP
        own = every[layout.where(self._block.groups)]
        if quantity.is_of_score and len(own):
            tables = [lattice.tabulate(x.params + d) for d in _SMALL_STEP * np.eye(len(own))]
            changes = (np.hstack(tables) - np.tile(lattice.table, len(own))) / _SMALL_STEP
            result[own] += lattice.average(x.weights, changes).T.reshape(len(own), -1, len(rows))
        return result
