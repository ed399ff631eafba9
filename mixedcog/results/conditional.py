"""Predictions for subjects whose scores are known: averages over their posteriors."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.layout import Point
from mixedcog.engine.likelihood import ACCURACY, Likelihood, Posterior
from mixedcog.engine.panel import Panel
from mixedcog.formula.errors import listing
from mixedcog.results.quantities import Quantity, Spread
from mixedcog.results.targets import chunks

_NODES, _WEIGHTS = hermegauss(12)
# The step of a forward difference, in standard errors or working units, whichever is less.
_STEP = 0.02
_NEGLIGIBLE = 1e-10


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


class Conditional:
    """A quantity at some rows, given the scores of the subject that each row belongs to.

    Parameters
    ----------
    panel : Panel
        The rows, each as its own subject.
    subject : ndarray
        Each row's subject among those of ``likelihood``.
    """

    def __init__(
        self,
        quantity: Quantity,
        panel: Panel,
        subject: IntArray,
        likelihood: Likelihood,
        component: int | None = None,
    ) -> None:
        self._quantity, self._panel, self._component = quantity, panel, component
        counts = np.bincount(subject, minlength=likelihood.panel.n_subjects)
        observation = likelihood.observation
        has_few_nodes = observation.unimodal and len(panel.random) < 3 and not likelihood.is_exact
        accuracy = ACCURACY
        if quantity.is_peaked and has_few_nodes:
            # A peak can fall between a few Hermite nodes, so ask for fine, even grids.
            observation, accuracy = copy.copy(observation), ACCURACY / 100
            vars(observation)["unimodal"] = False
        if not counts.all() or observation is not likelihood.observation:
            likelihood = Likelihood(observation, likelihood.panel.take(np.flatnonzero(counts)))
            likelihood = likelihood.settled(quantity.results.point, accuracy)
        self._likelihood, self._counts = likelihood, counts[counts > 0]
        self._starts = self._counts.cumsum() - self._counts
        self._order = np.argsort(subject, kind="stable")

    def _mixture(
        self, point: Point, posterior: Posterior, panel: Panel, local: IntArray
    ) -> tuple[FloatArray, FloatArray, Spread]:
        """Each row's latent level as normals: their weights and centres, (M, rows), and SD."""
        weights, nodes, covariance = posterior.effects
        z, kept = panel.random, slice(None)
        if self._component is None:
            weights = weights * posterior.components[:, None]
        else:
            kept = slice(self._component, self._component + 1)
        centre = np.einsum("ar,cakr->ckr", z, nodes[kept][..., local])
        centre += panel.level(point)[kept, None]
        spread: Spread = 0.0
        if covariance is not None:
            variance = np.einsum("ar,abr,br->r", z, covariance[..., local], z)
            spread = np.sqrt(np.maximum(variance, 0.0))
        shape = (-1, len(local))
        weights = weights[kept][..., local].reshape(shape)
        matters = ~(weights.max(axis=1) < _NEGLIGIBLE)
        return weights[matters], centre.reshape(shape)[matters], spread

    def moments(self, point: Point, with_variance: bool = False) -> FloatArray:
        """The posterior mean on the reported scale, and perhaps SD: (1 or 2, width, rows)."""
        quantity = self._quantity
        result = np.empty((1 + with_variance, quantity.width, self._panel.n_rows))

        def on_tile(posterior: Posterior) -> None:
            counts = self._counts[posterior.subjects]
            local = np.repeat(np.arange(len(counts)), counts)
            shift = self._starts[posterior.subjects] - (counts.cumsum() - counts)
            rows = self._order[np.arange(len(local)) + shift[local]]
            for chunk in chunks(len(rows), posterior.effects.weights[..., 0].size * quantity.width):
                panel = self._panel.take(rows[chunk])
                weights, centre, spread = self._mixture(point, posterior, panel, local[chunk])
                at = quantity(point.own, panel.scores, centre, spread)
                result[0][:, rows[chunk]] = mean = (at * weights).sum(axis=1)
                if not with_variance:
                    continue
                if np.ndim(spread):
                    centre = (centre + _NODES[:, None, None] * spread).reshape(-1, panel.n_rows)
                    weights = np.kron(_WEIGHTS[:, None] / _WEIGHTS.sum(), weights)
                    at = quantity(point.own, panel.scores, centre, 0.0)
                variance = ((at - mean[:, None]) ** 2 * weights).sum(axis=1)
                result[1][:, rows[chunk]] = mean + np.sqrt(variance)

        self._likelihood.map_posteriors(point, on_tile)
        result = quantity.reported(result, point.theta)
        result[1:] -= result[0]
        return result

    def with_errors(self) -> tuple[FloatArray, FloatArray]:
        """The posterior mean, and its error as an estimate of the subject's own value.

        The error has two parts: what the scores leave unknown about the subject, and the
        delta method for the parameters.
        """
        estimate, point = self._quantity.results.estimate, self._quantity.results.point
        mean, spread = self.moments(point, with_variance=True)

        def variance_along(directions: FloatArray) -> FloatArray:
            total: FloatArray = np.zeros_like(mean)
            for direction in directions.T:
                step = _STEP / max(1.0, float(np.linalg.norm(direction)))
                moved = self.moments(point.layout.point(estimate.theta + step * direction))[0]
                total += ((moved - mean) / step) ** 2
            return total

        errors = np.sqrt(spread**2 + variance_along(estimate.root))
        is_bounded = np.sqrt(variance_along(estimate.flat)) <= 2 * errors + 1e-9
        return mean, np.where(is_bounded, errors, np.nan)
