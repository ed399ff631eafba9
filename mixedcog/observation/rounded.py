"""A continuous model's scores as intervals. They can be integrated, but not fitted."""

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.density import Density, Derivatives, Family, Predictor, fixed
from mixedcog.observation.continuous import Continuous
from mixedcog.observation.errors import OPEN_END
from mixedcog.response import Response

# Half the width, in error SDs, of an interval whose probability stands in for a density.
_NARROW = 1e-4


class Rounded(Family):
    """Each of the model's ``levels`` stands for an interval: the discrete likelihood.

    ``params`` gives the shape of the error, which no class changes.
    """

    def __init__(self, model: Continuous, params: FloatArray, rule: str = "score") -> None:
        self._model, self._params, self._rule = model, params, rule
        self.unimodal = model.unimodal

    def _bounds(self, params: FloatArray, response: Response) -> tuple[FloatArray, FloatArray]:
        return self._model.intervals(params, response, self._rule)

    def predictors(self, coefficients: FloatArray, response: Response) -> list[Predictor]:
        values = *self._bounds(coefficients, response), self._model.sigma(coefficients, response)
        return [fixed(value) for value in values]

    def density(self, eta: FloatArray, predictors: list[Predictor], response: Response) -> Density:
        lower, upper, sigma = (predictor.value for predictor in predictors)
        error = self._model.error(self._params, response)
        standard = error.interval((lower - eta) / sigma, (upper - eta) / sigma)

        def derivatives(every: bool) -> Derivatives:
            first, second = standard.derivatives(False)
            return Derivatives([first[0] / sigma], {(0, 0): second[0, 0] / sigma**2})

        return Density(standard.log, derivatives)


class Clipped(Rounded):
    """Continuous scores of a bounded model, where a score at an end stands for all beyond it."""

    def _bounds(self, params: FloatArray, response: Response) -> tuple[FloatArray, FloatArray]:
        model = self._model
        latent, reach = model.to_latent(params, response.y), _NARROW * model.sigma(params, response)
        floor, ceiling = model.at_ends(response.y)
        return np.where(floor, -OPEN_END, latent - reach), np.where(
            ceiling, OPEN_END, latent + reach
        )
