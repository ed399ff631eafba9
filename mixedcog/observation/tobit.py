"""The Tobit family."""

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.observation.base import Density, Derivatives, Predictor
from mixedcog.observation.continuous import Continuous, scale_derivatives
from mixedcog.observation.errors import NORMAL
from mixedcog.observation.scores import Scores


class Tobit(Continuous):
    """A normal score, censored at both ends of its range."""

    name = "tobit"
    scale_names = ("sigma",)
    needs_range = True
    score_range: tuple[float, float]

    @property
    def coefficient_scale(self) -> str:
        return "points of the uncensored score"

    def density(self, eta: FloatArray, predictors: list[Predictor], scores: Scores) -> Density:
        side = scores.remember("side", lambda: np.subtract(*self.at_ends(scores.y), dtype=float))
        censored = scores.remember("censored", lambda: np.flatnonzero(side))
        log_sigma = predictors[0].value
        precision = np.exp(-log_sigma)
        z = (scores.y - eta) * precision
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
        self, own: FloatArray, scores: Scores, eta: FloatArray, spread: FloatArray | float = 0.0
    ) -> FloatArray:
        sd = np.hypot(self.sigma(own, scores), spread)

        def excess_over(bound: float) -> FloatArray:
            z = (eta - bound) / sd
            return np.asarray(sd * (z * NORMAL.cdf(z) + np.exp(NORMAL.log_pdf(z))))

        low, high = self.score_range
        return np.clip(low + excess_over(low) - excess_over(high), low, high)
