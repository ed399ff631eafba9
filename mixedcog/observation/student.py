"""The t family."""

from typing import ClassVar

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.observation.base import Density, Derivatives, Predictor, Start
from mixedcog.observation.continuous import Continuous, scale_derivatives
from mixedcog.observation.errors import LOG_ROOT_TWO_PI, StudentError
from mixedcog.response import Response


class StudentT(Continuous):
    """Scores that are t with centre ``eta``, scale ``sigma`` and ``nu`` degrees of freedom.

    Its ``mean`` is the centre, which is the mean wherever ``nu > 1``.
    """

    name = "t"
    saved = ()
    scale_names = ("sigma", "nu")
    unimodal = False
    limits: ClassVar[dict[str, str]] = Continuous.limits | {
        "nu": "the tails are no heavier than a normal's, and the normal family fits as well"
    }

    def error(self, params: FloatArray, response: Response) -> StudentError:
        return StudentError(self.predictors(params, response)[1].value)

    def start(self, response: Response, error_sd: float) -> Start:
        return Start(np.empty(0), {"sigma": np.log(0.75 * error_sd), "nu": np.log(5.0)})

    def density(self, eta: FloatArray, predictors: list[Predictor], response: Response) -> Density:
        log_sigma = predictors[0].value
        error = StudentError(predictors[1].value)
        nu, precision = error.nu, np.exp(-log_sigma)
        z = (response.y - eta) * precision
        square = z * z
        log_kernel = np.log1p(square / nu)

        def derivatives(every: bool) -> Derivatives:
            inverse = 1 / (nu + square)
            weight, share = (nu + 1) * inverse, square * inverse
            result = scale_derivatives(z, precision, -weight * z, weight * (2 * share - 1), every)
            if not every:
                return result
            excess_first, excess_second = error.excess_derivatives()
            kernel = log_kernel * (-nu / 2)
            weight_by_nu = (square - 1) * nu * inverse * inverse
            sigma_nu = weight_by_nu * square
            return Derivatives(
                [*result.first, kernel + share * ((nu + 1) / 2) + excess_first],
                result.second
                | {
                    (0, 2): weight_by_nu * z * precision,
                    (1, 2): sigma_nu,
                    (2, 2): kernel + share * (nu / 2) + 0.5 * sigma_nu + excess_second,
                },
            )

        constant = error.excess - LOG_ROOT_TWO_PI - log_sigma
        return Density(constant - (nu + 1) / 2 * log_kernel, derivatives)
