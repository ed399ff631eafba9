"""The Tobit family."""

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.observation.base import Density, Derivatives, Predictor
from mixedcog.observation.continuous import Continuous, scale_derivatives
from mixedcog.observation.errors import NORMAL
from mixedcog.response import Response


class Tobit(Continuous):
    """A normal score, censored at both ends of its range."""

    name = "tobit"
    saved = ()
    scale_names = ("sigma",)
    needs_range = True
    score_range: tuple[float, float]

    @property
    def coefficient_scale(self) -> str:
        return "points of the uncensored score"

    def density(self, eta: FloatArray, predictors: list[Predictor], response: Response) -> Density:
        floor, ceiling = self.at_ends(response.y)
        side, censored = 1.0 * floor - ceiling, np.flatnonzero(floor | ceiling)
        log_sigma = predictors[0].value
        precision = np.exp(-log_sigma)
        z = (response.y - eta) * precision
        log = NORMAL.log_pdf(z) - log_sigma
        beyond = z[..., censored] * side[censored]
        log[..., censored] = log_tail = NORMAL.log_cdf(beyond)

        def derivatives(every: bool) -> Derivatives:
            hazard = np.exp(NORMAL.log_pdf(beyond) - log_tail)
            slope, bend = -z, np.full(z.shape, -1.0)
            slope[..., censored] = hazard * side[censored]
            bend[..., censored] = -hazard * (beyond + hazard)
            return scale_derivatives(z, precision, slope, bend, every, 1 - np.abs(side))

        return Density(log, derivatives)

    def mean(
        self,
        params: FloatArray,
        response: Response,
        eta: FloatArray,
        spread: FloatArray | float = 0.0,
    ) -> FloatArray:
        sd = np.hypot(self.sigma(params, response), spread)

        def excess_over(bound: float) -> FloatArray:
            z = (eta - bound) / sd
            return np.asarray(sd * (z * NORMAL.cdf(z) + np.exp(NORMAL.log_pdf(z))))

        low, high = self.score_range
        return np.clip(low + excess_over(low) - excess_over(high), low, high)
