"""Predictions that use no subject's scores, with their derivatives in the working parameters.

A row depends on the parameters only through the mixture of normals that its latent level
follows, and through the observation block's own. So derivatives cost a few evaluations,
however many fixed effects, components and random effects there are.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from mixedcog._typing import FloatArray
from mixedcog.engine.layout import Point
from mixedcog.engine.panel import Panel
from mixedcog.numerics.roots import increasing_root
from mixedcog.observation.errors import NORMAL
from mixedcog.results.quantities import Quantity, Spread

# Steps of the differences: central in the latent level, forward in the block's parameters.
_LEVEL_STEP = 1e-3
_OWN_STEP = 1e-6
# A spread under this many latent units is a variance at its boundary of 0.
_NO_SPREAD = 1e-4


class Linearised(NamedTuple):
    """Values, (width, rows), and their Jacobian, (size, width, rows), if it was asked for."""

    value: FloatArray
    jacobian: FloatArray | None


class Population:
    """The latent level of each row of a panel, in which every row is its own subject.

    Attributes
    ----------
    shares, centre : ndarray, shape (C, rows)
        Each component's weight and mean.
    spread : ndarray, shape (rows,)
        The SD within a component.
    """

    def __init__(self, panel: Panel, point: Point, component: int | None = None) -> None:
        self.panel, self.point = panel, point
        self._kept = slice(None) if component is None else slice(component, component + 1)
        self.centre = panel.level(point)[self._kept]
        shares = np.exp(panel.log_prior(point)) if len(self.centre) > 1 else 1.0
        self.shares = np.broadcast_to(shares, self.centre.shape)
        self._loading = point.factor.T @ panel.random
        self.spread = np.sqrt(np.square(self._loading).sum(axis=0))

    def _chain(
        self, by_centre: FloatArray, by_variance: Spread = 0.0, by_logit: Spread = 0.0
    ) -> FloatArray:
        """The Jacobian, from derivatives in each component's centre and logit, (width, C, rows).

        Those in the variance are (width, rows).
        """
        panel, layout = self.panel, self.point.layout
        width, _, n_rows = by_centre.shape
        jacobian = np.zeros((layout.size, width, n_rows))
        common, means, _, factor, logits = (jacobian[where] for where in layout.slices)
        common[:] = panel.location[: layout.n_common, None] * by_centre.sum(axis=1)
        for block, design, slopes in (
            (means, panel.location[layout.n_common :], by_centre),
            (logits, panel.membership[: layout.n_logits], by_logit),
        ):
            by_component = np.broadcast_to(slopes, by_centre.shape).swapaxes(0, 1)[:, None]
            block.reshape(layout.n_components, len(design), width, n_rows)[self._kept] = (
                by_component * design[:, None]
            )
        rows, columns = layout.factor_entries
        factor[:] = (2 * panel.random[rows] * self._loading[columns])[:, None] * by_variance
        return jacobian

    def _slopes(
        self, quantity: Quantity, centre: FloatArray, spread: Spread
    ) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The quantity, and its derivatives in the centre and in the variance."""
        step = _LEVEL_STEP * quantity.observation.unit
        moved = centre + step * np.array([-1.0, 0.0, 1.0])[:, None, None]
        values = quantity(self.point.own, self.panel.scores, moved, spread)
        below, at, above = values.swapaxes(0, 1)
        # An average over a normal obeys the heat equation: d/dv is half of d2/dc2.
        return at, (above - below) / (2 * step), (above - 2 * at + below) / (2 * step**2)

    def _by_own(
        self,
        quantity: Quantity,
        centre: FloatArray,
        spread: Spread,
        at: FloatArray,
        by_centre: FloatArray,
    ) -> FloatArray:
        """Derivatives of ``at`` in the block's own parameters, on a new first axis."""
        own = self.point.own
        slopes = np.zeros((len(own), *at.shape))
        if not quantity.is_of_score:
            return slopes
        # A link's first parameter only moves it along the latent scale.
        first = int(quantity.observation.is_link)
        slopes[:first] = -by_centre
        for k in range(first, len(own)):
            moved = own + _OWN_STEP * (np.arange(len(own)) == k)
            slopes[k] = (quantity(moved, self.panel.scores, centre, spread) - at) / _OWN_STEP
        return slopes

    def average(self, quantity: Quantity, derivatives: bool = False) -> Linearised:
        """The quantity, averaged over the random effects."""
        shares, centre, spread = self.shares, self.centre, self.spread
        if not derivatives:
            at = quantity(self.point.own, self.panel.scores, centre, spread)
            return Linearised((at * shares).sum(axis=1), None)
        at, by_centre, by_variance = self._slopes(quantity, centre, spread)
        value = (at * shares).sum(axis=1)
        jacobian = self._chain(
            by_centre * shares, (by_variance * shares).sum(axis=1), (at - value[:, None]) * shares
        )
        by_own = self._by_own(quantity, centre, spread, at, by_centre)
        jacobian[self.point.layout.slices[2]] = (by_own * shares).sum(axis=2)
        return Linearised(value, jacobian)

    def typical(self, quantity: Quantity, derivatives: bool = False) -> Linearised:
        """The quantity at the median latent level, which no recoding of a covariate changes."""
        median, of_median = self._median(quantity.observation.unit)
        if not derivatives:
            return Linearised(quantity(self.point.own, self.panel.scores, median, 0.0)[:, 0], None)
        at, by_centre, _ = self._slopes(quantity, median, 0.0)
        jacobian = self._chain(*of_median) * by_centre[:, 0]
        by_own = self._by_own(quantity, median, 0.0, at, by_centre)
        jacobian[self.point.layout.slices[2]] = by_own[:, :, 0]
        return Linearised(at[:, 0], jacobian)

    def _median(self, unit: float) -> tuple[FloatArray, tuple[FloatArray, Spread, Spread]]:
        """The median, (1, rows), and its derivatives as ``_chain`` takes them."""
        shares, centre = self.shares, self.centre
        order = centre.argsort(axis=0)
        rank = (np.take_along_axis(shares, order, 0).cumsum(axis=0) < 0.5).sum(axis=0)
        middle = np.take_along_axis(order, rank[None], 0)
        median = np.take_along_axis(centre, middle, 0)
        is_middle = 1.0 * (np.arange(len(centre))[:, None] == middle)
        is_smooth = self.spread > _NO_SPREAD * unit
        if len(centre) == 1 or not is_smooth.any():
            return median, (is_middle[None], 0.0, 0.0)

        spread = np.where(is_smooth, self.spread, unit)
        root = increasing_root(
            lambda level: (shares * ndtr((level - centre) / spread)).sum(axis=0) - 0.5,
            centre.min(axis=0),
            centre.max(axis=0),
        )
        z = (root - centre) / spread
        heights = shares * np.exp(np.maximum(NORMAL.log_pdf(z), -300.0)) / spread
        density = heights.sum(axis=0)
        by_centre = np.where(is_smooth, heights / density, is_middle)
        by_variance = is_smooth * (by_centre * z).sum(axis=0) / (2 * spread)
        by_logit = is_smooth * shares * (0.5 - ndtr(z)) / density
        return np.where(is_smooth, root, median), (by_centre[None], by_variance, by_logit)
