"""The normal family."""

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.observation.base import Density, Predictor
from mixedcog.observation.continuous import GaussianError, GaussianParts, fixed, scale_derivatives
from mixedcog.observation.errors import NORMAL
from mixedcog.observation.scores import Scores


class Normal(GaussianError):
    """Normal scores with mean ``eta`` and SD ``sigma``."""

    name = "normal"
    scale_names = ("sigma",)

    def parts(self, predictors: list[Predictor], scores: Scores) -> GaussianParts:
        return GaussianParts(fixed(scores.y), predictors[0], fixed(np.zeros(1)))

    def density(self, eta: FloatArray, predictors: list[Predictor], scores: Scores) -> Density:
        log_sigma = predictors[0].value
        precision = np.exp(-log_sigma)
        z = (scores.y - eta) * precision
        return Density(
            NORMAL.log_pdf(z) - log_sigma,
            lambda every: scale_derivatives(z, precision, -z, -1.0, every),
        )
