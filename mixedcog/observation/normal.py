"""The normal family."""

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.density import Density, GaussianParts, Predictor, fixed
from mixedcog.observation.continuous import Continuous, scale_derivatives
from mixedcog.observation.errors import NORMAL
from mixedcog.response import Response


class Normal(Continuous):
    """Normal scores with mean ``eta`` and SD ``sigma``."""

    name = "normal"
    saved = ()
    scale_names = ("sigma",)
    has_gaussian_error = True

    def parts(self, predictors: list[Predictor], response: Response) -> GaussianParts:
        return GaussianParts(fixed(response.y), predictors[0], fixed(np.zeros(1)))

    def density(self, eta: FloatArray, predictors: list[Predictor], response: Response) -> Density:
        log_sigma = predictors[0].value
        precision = np.exp(-log_sigma)
        z = (response.y - eta) * precision
        return Density(
            NORMAL.log_pdf(z) - log_sigma,
            lambda every: scale_derivatives(z, precision, -z, -1.0, every),
        )
