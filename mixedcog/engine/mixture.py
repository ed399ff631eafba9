"""From each component's likelihood to the mixture's."""

from typing import NamedTuple

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.data import GroupedData
from mixedcog.engine.terms import Terms
from mixedcog.numerics.stacked import dots, log_sum_exp
from mixedcog.params.group import MEMBERSHIP
from mixedcog.params.layout import Point


class Mixed(NamedTuple):
    """Each subject's log-likelihood (n,) and posterior over the components (C, n)."""

    loglik: FloatArray
    posterior: FloatArray


def mix(point: Point, data: GroupedData, by_component: FloatArray) -> Mixed:
    """Average the components' likelihoods."""
    if len(by_component) == 1:
        return Mixed(by_component[0], np.ones_like(by_component))
    return Mixed(*log_sum_exp(by_component + data.log_prior(point), axis=0))


def mixed_derivatives(
    point: Point, data: GroupedData, terms: Terms, posterior: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Each subject's score, (size, n), and the weighted sum of their Hessians.

    The likelihood is ``sum(exp(odds) L_c) / sum(exp(odds))``. Louis's identity gives
    the derivatives of the numerator's log; the denominator's is a multinomial logit.
    """
    layout, weights, design = point.layout, data.weights, data.membership
    local, local_hessians = terms.derivatives(posterior * weights)
    if len(local) == 1:
        return local[0], local_hessians[0]

    own, odds = layout.local_slices[MEMBERSHIP], layout.slices[MEMBERSHIP]
    local = np.ascontiguousarray(local)
    local[:, own] = design
    expected = local * posterior[:, None]
    squares = dots(expected * weights, local) + local_hessians
    scores = point.gather(expected)

    prior = (np.exp(data.log_prior(point))[:, None] * design).reshape(-1, data.n_subjects)
    weighted_prior = prior * weights
    squares[:, own, own] -= (weighted_prior @ design.T).reshape(len(local), len(design), -1)
    cells = layout.placement[:, :, None] * layout.size + layout.placement[:, None]
    summed = np.bincount(cells.ravel(), squares.ravel(), layout.size**2).reshape(layout.size, -1)
    hessian = summed - (scores * weights) @ scores.T
    hessian[odds, odds] += weighted_prior @ prior.T
    scores[odds] -= prior
    return scores, hessian
