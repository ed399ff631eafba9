"""Predictions for subjects whose scores are known: averages over their posteriors."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial.hermite_e import hermegauss

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.data import GroupedData
from mixedcog.engine.families import members_of
from mixedcog.engine.likelihood import Likelihood, Posterior
from mixedcog.engine.new_rows import new_loadings
from mixedcog.engine.segments import Segments
from mixedcog.formula.errors import listing
from mixedcog.params.layout import Point
from mixedcog.response import Response
from mixedcog.results.estimand import Estimand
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


class _Normals(NamedTuple):
    """Some rows' latent level as normals, whose weights and centres are (M, rows)."""

    response: Response
    params: FloatArray
    weights: FloatArray
    centre: FloatArray
    spread: Spread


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

    def _mixtures(
        self, point: Point, posterior: Posterior, rows: IntArray, local: IntArray
    ) -> Iterator[_Normals]:
        """Some rows' level in each batch. ``local`` is each row's subject in the posterior."""
        data, (weights, nodes, covariance) = posterior.data, posterior.effects
        block = self._block.take_rows(rows, Segments(np.bincount(local, minlength=data.n_subjects)))
        shares, new = posterior.components, self._targets.take(rows)
        person = members_of(data).starts[local] + self._member[rows]
        if self._component is not None:
            shares = np.arange(len(shares))[:, None] == self._component
        weights = (weights * shares[:, None])[..., local]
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
            if (matters := ~(own.max(axis=1) < _NEGLIGIBLE)).any():
                params = batch.working(block.groups)
                yield _Normals(block.response, params, own[matters], centre[matters], spread)

    def moments(self, point: Point, with_variance: bool = False) -> FloatArray:
        """The posterior mean on the reported scale, and perhaps SD: (1 or 2, width, rows)."""
        quantity = self._quantity
        result = np.empty((1 + with_variance, quantity.width, len(self._order)))

        def on_tile(posterior: Posterior) -> None:
            local = Segments(self._rows.counts[posterior.subjects]).subject
            rows = self._order[self._rows.rows_of(posterior.subjects)]
            for chunk in chunks(len(rows), posterior.effects.weights[..., 0].size * quantity.width):
                mixtures = list(self._mixtures(point, posterior, rows[chunk], local[chunk]))
                values = [quantity(x.params, x.response, x.centre, x.spread) for x in mixtures]
                mean = sum(
                    (at * x.weights).sum(axis=1) for at, x in zip(values, mixtures, strict=True)
                )
                result[0][:, rows[chunk]] = mean
                if not with_variance:
                    continue
                variance = 0.0
                for at, (response, params, weights, centre, spread) in zip(
                    values, mixtures, strict=True
                ):
                    if np.ndim(spread):
                        centre = (centre + _NODES[:, None, None] * spread).reshape(
                            -1, centre.shape[1]
                        )
                        weights = np.kron(_WEIGHTS[:, None] / _WEIGHTS.sum(), weights)
                        at = quantity(params, response, centre, 0.0)
                    variance += ((at - np.asarray(mean)[:, None]) ** 2 * weights).sum(axis=1)
                result[1][:, rows[chunk]] = mean + np.sqrt(variance)

        self._likelihood.map_posteriors(point, on_tile)
        result = quantity.reported(Estimand.plain(result), point).value
        result[1:] -= result[0]
        return result

    def with_errors(self) -> tuple[FloatArray, FloatArray]:
        """The posterior mean, and its error as an estimate of the subject's own value.

        The error has two parts: what the scores leave unknown about the subject, and the
        delta method for the parameters.
        """
        estimate, point = self._quantity.fit.estimate, self._quantity.fit.point
        mean, spread = self.moments(point, with_variance=True)

        def variance_along(directions: FloatArray) -> FloatArray:
            total: FloatArray = np.zeros_like(mean)
            for direction in directions.T:
                step = _STEP / max(1.0, float(np.linalg.norm(direction)))
                moved = self.moments(Point(point.layout, point.theta + step * direction))[0]
                total += ((moved - mean) / step) ** 2
            return total

        errors = np.sqrt(spread**2 + variance_along(estimate.root))
        is_bounded = np.sqrt(variance_along(estimate.flat)) <= 2 * errors + 1e-9
        return mean, np.where(is_bounded, errors, np.nan)
