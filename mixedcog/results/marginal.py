"""Predictions that use no subject's scores, with their derivatives in the working parameters.

A row depends on the parameters only through the mixture of normals that its latent level
follows, and through the family's own. So derivatives cost a few evaluations, however many fixed
effects, components and random effects there are.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from mixedcog._typing import FloatArray, Index, IntArray
from mixedcog.engine.data import GroupedData
from mixedcog.engine.sources import Factor, transposed_by_row
from mixedcog.numerics.roots import increasing_root
from mixedcog.numerics.surface import Surface
from mixedcog.observation.errors import NORMAL
from mixedcog.params.group import MEMBERSHIP
from mixedcog.params.layout import Point
from mixedcog.response import Response
from mixedcog.results.estimand import Estimand
from mixedcog.results.quantities import Quantity, Spread

# Steps of the differences: central in the latent level, forward in the family's parameters.
_LEVEL_STEP = 1e-3
_FAMILY_STEP = 1e-6
# A spread under this many latent units is a variance at its boundary of 0.
_NO_SPREAD = 1e-4


class _Batch(NamedTuple):
    """Components that share a family's parameters and a spread; ``run`` is their place here."""

    run: slice
    params: FloatArray
    factor: Factor
    loading: FloatArray
    spread: FloatArray


class Marginal:
    """The latent level of each row of some data, in which every row is its own subject.

    Attributes
    ----------
    shares, centre : ndarray, shape (C, rows)
        Each component's weight and mean.
    """

    def __init__(self, data: GroupedData, point: Point, component: int | None = None) -> None:
        self._data, self._layout, self._block = data, point.layout, data.blocks[0]
        self._positions = point.layout.placement
        if component is not None:
            point, self._positions = point.select([component]), self._positions[[component]]
        self.centre = self._block.linear[0].centre(point)
        shares = np.exp(data.log_prior(point)) if len(self.centre) > 1 else 1.0
        self.shares = np.broadcast_to(shares, self.centre.shape)
        self._z, self._batches = data.random_design(self._block.linear[0]), []
        for run, batch in data.batches(point):
            factor = data.factor(batch)
            loading = factor.loadings(self._z, self._block.rows)
            spread, params = np.linalg.norm(loading, axis=0), batch.working(self._block.groups)
            self._batches.append(_Batch(run, params, factor, loading, spread))

    def _add(
        self, jacobian: FloatArray, run: slice, where: Index, design: FloatArray, by: FloatArray
    ) -> None:
        """Add derivatives, (width, C, rows), in a quantity with this design in some parameters."""
        positions: IntArray = self._positions[run][:, where]
        is_shared = (positions == positions[0]).all(axis=0)
        jacobian[positions[0, is_shared]] += design[is_shared, None] * by.sum(axis=1)
        if not is_shared.all():
            jacobian[positions[:, ~is_shared]] += (
                design[~is_shared, None] * by.swapaxes(0, 1)[:, None]
            )

    def _chain(
        self, by_centre: FloatArray, by_variance: FloatArray, by_logit: FloatArray
    ) -> FloatArray:
        """The Jacobian, from derivatives (width, C, rows) in each component's normal and odds."""
        layout, level, every = self._layout, self._block.linear[0], slice(None)
        jacobian = np.zeros((layout.size, len(by_centre), by_centre.shape[-1]))
        self._add(jacobian, every, layout.where(level.groups), level.design, by_centre)
        self._add(jacobian, every, layout.where([MEMBERSHIP]), self._data.membership, by_logit)
        for run, _, factor, loading, _ in self._batches:
            for piece in factor.pieces:
                moved = transposed_by_row(piece.first, self._z[piece.columns], self._block.rows)
                slopes = 2 * np.einsum("mar,ar->mr", moved, loading[piece.columns])
                self._add(jacobian, run, piece.where, slopes, by_variance[:, run])
        return jacobian

    def _slopes(
        self,
        quantity: Quantity,
        params: FloatArray,
        centre: FloatArray,
        spread: Spread,
        response: Response | None = None,
    ) -> FloatArray:
        """The quantity, and its derivatives in the centre and in the variance, on a first axis."""
        step = _LEVEL_STEP * quantity.observation.unit
        moved = centre + step * np.array([-1.0, 0.0, 1.0])[:, None, None]
        response = response or self._block.response
        below, at, above = quantity(params, response, moved, spread).swapaxes(0, 1)
        # An average over a normal obeys the heat equation: d/dv is half of d2/dc2.
        return np.array(
            [at, (above - below) / (2 * step), (above - 2 * at + below) / (2 * step**2)]
        )

    def _add_family(
        self,
        jacobian: FloatArray,
        quantity: Quantity,
        batch: _Batch,
        level: tuple[FloatArray, Spread],
        at: FloatArray,
    ) -> None:
        """Add the derivatives in the family's own parameters of a batch's values ``at``."""
        positions = self._positions[batch.run][:, self._layout.where(self._block.groups)]
        shares = self.shares[batch.run]
        for k, own in enumerate(positions.T if quantity.is_of_score else ()):
            moved = batch.params + _FAMILY_STEP * (np.arange(len(batch.params)) == k)
            slopes = (quantity(moved, self._block.response, *level) - at) * (shares / _FAMILY_STEP)
            if (own == own[0]).all():
                jacobian[own[0]] += slopes.sum(axis=1)
            else:
                jacobian[own] += slopes.swapaxes(0, 1)

    def average(self, quantity: Quantity, derivatives: bool = False) -> Estimand:
        """The quantity, (width, rows), averaged over the random effects."""
        shares, response = self.shares, self._block.response
        levels = [(self.centre[x.run], x.spread) for x in self._batches]
        pairs = list(zip(self._batches, levels, strict=True))
        if not derivatives:
            parts = (quantity(x.params, response, *level) * shares[x.run] for x, level in pairs)
            return Estimand.plain(np.concatenate(list(parts), axis=1).sum(axis=1))
        at, by_centre, by_variance = np.concatenate(
            [self._slopes(quantity, x.params, *level) for x, level in pairs], axis=2
        )
        value = (at * shares).sum(axis=1)
        by_logit = (at - value[:, None]) * shares
        jacobian = self._chain(by_centre * shares, by_variance * shares, by_logit)
        for batch, level in pairs:
            self._add_family(jacobian, quantity, batch, level, at[:, batch.run])
        return Estimand(value, jacobian)

    def total(self, quantity: Quantity, weights: FloatArray) -> Estimand | None:
        """The weighted sum of ``average``, for rows that differ only in their latent level.

        The family is then needed at a few nodes alone. None if that would not be accurate.
        """
        jacobian, slopes = np.zeros(self._layout.size), np.empty((3, 1, *self.centre.shape))
        shares = self.shares * weights

        def like(nodes: FloatArray) -> Response:
            return self._block.response.take(np.zeros(len(nodes), dtype=np.intp))

        def at_nodes(params: FloatArray, centre: FloatArray, spread: FloatArray) -> FloatArray:
            return np.asarray(quantity(params, like(centre), centre[None], spread)[0, 0])

        for run, params, _, _, spread in self._batches:
            nodes = Surface.of(partial(at_nodes, params), self.centre[run], spread)
            if nodes is None:
                return None
            found = self._slopes(quantity, params, nodes.x[None], nodes.y, like(nodes.x))[:, 0, 0]
            slopes[:, 0, run] = [nodes.at_points(values) for values in found]
            of_nodes, here = nodes.at_nodes(shares[run]), at_nodes(params, nodes.x, nodes.y)
            positions = self._positions[run][:, self._layout.where(self._block.groups)]
            for own, step in zip(positions.T, _FAMILY_STEP * np.eye(len(params)), strict=True):
                change = at_nodes(params + step, nodes.x, nodes.y) - here
                np.add.at(jacobian, own, of_nodes @ change / _FAMILY_STEP)
        at, by_centre, by_variance = slopes
        value = (at * self.shares).sum(axis=1)
        by_row = self._chain(by_centre * shares, by_variance * shares, (at - value) * shares)
        return Estimand(value[0] @ weights, jacobian + by_row.sum(axis=(1, 2)))

    def typical(self, quantity: Quantity, derivatives: bool = False) -> Estimand:
        """The quantity at the median latent level, which no recoding of a covariate changes."""
        median, of_median = self._median(quantity.observation.unit)
        weights = [self.shares[batch.run].sum(axis=0) for batch in self._batches]
        pairs = list(zip(self._batches, weights, strict=True))
        if not derivatives:
            parts = (quantity(x.params, self._block.response, median, 0.0) * w for x, w in pairs)
            return Estimand.plain(np.concatenate(list(parts), axis=1).sum(axis=1))
        slopes = [self._slopes(quantity, x.params, median, 0.0) for x in self._batches]
        value, by_median, _ = np.einsum("bdwcr,br->dwr", slopes, weights)
        by_centre, by_variance, by_logit = of_median[:, None] * by_median[:, None]
        for batch, (at, _, _) in zip(self._batches, slopes, strict=True):
            by_logit[:, batch.run] += (at - value[:, None]) * self.shares[batch.run]
        jacobian = self._chain(by_centre, by_variance, by_logit)
        for batch, (at, _, _) in zip(self._batches, slopes, strict=True):
            self._add_family(jacobian, quantity, batch, (median, 0.0), at)
        return Estimand(value, jacobian)

    def _median(self, unit: float) -> tuple[FloatArray, FloatArray]:
        """The median, (1, rows), and its derivatives as ``_chain`` takes them, (3, C, rows)."""
        shares, centre, spread = self.shares, self.centre, np.empty(self.centre.shape)
        for batch in self._batches:
            spread[batch.run] = batch.spread
        order = centre.argsort(axis=0)
        rank = (np.take_along_axis(shares, order, 0).cumsum(axis=0) < 0.5).sum(axis=0)
        middle = np.take_along_axis(order, rank[None], 0)
        median, slopes = np.take_along_axis(centre, middle, 0), np.zeros((3, *centre.shape))
        slopes[0] = np.arange(len(centre))[:, None] == middle
        is_smooth = spread.max(axis=0) > _NO_SPREAD * unit
        if len(centre) == 1 or not is_smooth.any():
            return median, slopes

        spread = np.where(is_smooth, np.maximum(spread, _NO_SPREAD * unit), unit)
        root = increasing_root(
            lambda level: (shares * ndtr((level - centre) / spread)).sum(axis=0) - 0.5,
            centre.min(axis=0),
            centre.max(axis=0),
        )
        z = (root - centre) / spread
        heights = shares * np.exp(np.maximum(NORMAL.log_pdf(z), -300.0)) / spread
        smooth = np.array([heights, heights * z / (2 * spread), shares * (0.5 - ndtr(z))])
        return np.where(is_smooth, root, median), np.where(
            is_smooth, smooth / heights.sum(axis=0), slopes
        )
