"""What an integrator gives for a set of subjects."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mixedcog._typing import FloatArray


class Effects(NamedTuple):
    """The posterior of the standard normal vector v within each component: normals about nodes.

    Attributes
    ----------
    weights : ndarray, shape (C, K, n)
    nodes : ndarray, shape (C, q, K, n)
    covariance : ndarray, shape (C, q, q, n), optional
        About each node; None where the nodes are points.
    """

    weights: FloatArray
    nodes: FloatArray
    covariance: FloatArray | None


class Terms(NamedTuple):
    """Each subject's log-likelihood under each component, and what follows from it.

    Attributes
    ----------
    loglik : ndarray, shape (C, n)
    derivatives : callable
        Takes weights (C, n). Gives the scores in the local parameters, (C, P, n), and
        each component's weighted sum of Hessians, (C, P, P).
    effects : callable
        Gives the posterior of the Gaussian effects.
    """

    loglik: FloatArray
    derivatives: Callable[[FloatArray], tuple[FloatArray, FloatArray]]
    effects: Callable[[], Effects]

    def times(self, outside: Terms) -> Terms:
        """The product with a likelihood that does not involve the Gaussian effects."""

        def derivatives(weights: FloatArray) -> tuple[FloatArray, FloatArray]:
            own, other = self.derivatives(weights), outside.derivatives(weights)
            return own[0] + other[0], own[1] + other[1]

        return Terms(self.loglik + outside.loglik, derivatives, self.effects)


def stack_terms(batches: Sequence[tuple[slice, Terms]]) -> Terms:
    """The terms of every component, from those of each run of them."""
    if len(batches) == 1:
        return batches[0][1]

    def derivatives(weights: FloatArray) -> tuple[FloatArray, FloatArray]:
        scores, hessians = zip(*(x.derivatives(weights[run]) for run, x in batches), strict=True)
        return np.concatenate(scores), np.concatenate(hessians)

    def effects() -> Effects:
        weights, nodes, covariance = zip(*(terms.effects() for _, terms in batches), strict=True)
        within = None if covariance[0] is None else np.concatenate(covariance)
        return Effects(np.concatenate(weights), np.concatenate(nodes), within)

    return Terms(np.concatenate([terms.loglik for _, terms in batches]), derivatives, effects)
