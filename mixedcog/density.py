"""What the engine needs from the distribution of a row's response."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mixedcog._typing import FloatArray, Index, IntArray
from mixedcog.numerics.jet import Curvature
from mixedcog.response import Response


class Predictor(NamedTuple):
    """A quantity by row, besides the latent level, that a density depends on.

    Attributes
    ----------
    value : ndarray, shape (rows,), or (1,) if it is the same in every row
    where : slice or ndarray
        The coefficients that it depends on.
    jacobian : ndarray, shape (coefficients, rows), optional
    picks : ndarray, shape (rows,), optional
        In place of ``jacobian``, when each row takes one coefficient: its position.
    curvature : callable, optional
        For a nonlinear predictor: row weights to the weighted sum of its Hessians.
    """

    value: FloatArray
    where: Index
    jacobian: FloatArray | None = None
    picks: IntArray | None = None
    curvature: Curvature | None = None


def fixed(value: FloatArray) -> Predictor:
    """A predictor that has no parameters."""
    return Predictor(value, slice(0, 0))


class Derivatives(NamedTuple):
    """Derivatives of log f in the latent level (position 0) and each predictor after it.

    ``second`` holds the pairs ``(r, s)`` with ``r <= s`` that are not zero.
    """

    first: Sequence[FloatArray]
    second: dict[tuple[int, int], FloatArray]


class Density(NamedTuple):
    """log f, and its derivatives on demand: ``derivatives(False)`` may give only position 0."""

    log: FloatArray
    derivatives: Callable[[bool], Derivatives]


class GaussianParts(NamedTuple):
    """H(y), log sigma and log H'(y), where ``H(y)`` is normal about the latent level."""

    response: Predictor
    log_scale: Predictor
    log_slope: Predictor


class Family(ABC):
    """A density of each row's response, given its latent level ``eta``. Knows no random effects.

    Arrays of ``eta`` have rows on the last axis.
    """

    #: log f is concave in ``eta``, so that the random effects' posterior has one mode.
    unimodal: bool = True
    #: It has ``parts``, so that Gaussian effects integrate in closed form.
    has_gaussian_error: bool = False

    def prepare(self, response: Response) -> Response:
        """The response, with whatever constants by row spare ``density`` some work."""
        return response

    def predictors(self, coefficients: FloatArray, response: Response) -> list[Predictor]:
        """What else each row's density depends on, given the family's coefficients."""
        return []

    @abstractmethod
    def density(self, eta: FloatArray, predictors: list[Predictor], response: Response) -> Density:
        """log f of each row's response, with every constant."""

    def parts(self, predictors: list[Predictor], response: Response) -> GaussianParts:
        """The predictors of a family with a Gaussian error, by their role."""
        raise NotImplementedError

    def error_scale(self, params: FloatArray, response: Response) -> float:
        """Roughly how far the error moves a response, in working units of the latent level."""
        return np.inf

    def log_peak(self, params: FloatArray, response: Response) -> FloatArray | None:
        """Log of the highest density that each row can have; None if that is bounded."""
        return None
