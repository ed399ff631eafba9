"""From each component's likelihood to the mixture's."""

from typing import NamedTuple

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.layout import Point
from mixedcog.engine.panel import Panel
from mixedcog.engine.terms import Terms
from mixedcog.numerics.stacked import log_sum_exp


class Mixed(NamedTuple):
    """Each subject's log-likelihood (n,) and posterior over the components (C, n)."""

    loglik: FloatArray
    posterior: FloatArray


def mix(point: Point, panel: Panel, by_component: FloatArray) -> Mixed:
    """Average the components' likelihoods."""
    if len(by_component) == 1:
        return Mixed(by_component[0], np.ones_like(by_component))
    return Mixed(*log_sum_exp(by_component + panel.log_prior(point), axis=0))


def mixed_derivatives(
    point: Point, panel: Panel, terms: Terms, posterior: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Each subject's score, (size, n), and the weighted sum of their Hessians.

    The likelihood is ``sum(exp(odds) L_c) / sum(exp(odds))``. Louis's identity gives
    the derivatives of the numerator's log; the denominator's is a multinomial logit.
    """
    layout, weights = point.layout, panel.weights
    local, local_hessians = terms.derivatives(posterior * weights)
    count, size, n = local.shape
    if count == 1:
        return local[0], local_hessians[0]

    design = panel.membership
    extended = np.empty((count, size + len(design), n))
    extended[:, :size], extended[:, size:] = local, design
    expected = extended * posterior[:, None]
    squares = (expected * weights) @ extended.swapaxes(1, 2)
    squares[:, :size, :size] += local_hessians

    common, means, own, _, logits = layout.slices
    location = layout.local[0]
    scores = np.empty((layout.size, n))
    scores[common] = expected[:, common].sum(axis=0)
    scores[means] = expected[:, common.stop : location.stop].reshape(-1, n)
    scores[own.start : logits.start] = expected[:, location.stop : size].sum(axis=0)
    scores[logits] = expected[:, size:].reshape(-1, n)

    prior = (np.exp(panel.log_prior(point))[:, None] * design).reshape(-1, n)
    weighted_prior = prior * weights
    squares[:, size:, size:] -= (weighted_prior @ design.T).reshape(count, len(design), -1)
    cells = layout.placement[:, :, None] * layout.size + layout.placement[:, None]
    summed = np.bincount(cells.ravel(), squares.ravel(), layout.size**2).reshape(layout.size, -1)
    hessian = summed - (scores * weights) @ scores.T
    hessian[logits, logits] += weighted_prior @ prior.T
    scores[logits] -= prior
    return scores, hessian
