"""Continuous models, in which ``H(y) = eta + sigma * error`` for an increasing H."""

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.observation.base import Derivatives, Observation, Start
from mixedcog.observation.errors import NORMAL, OPEN_END, Error
from mixedcog.observation.outcome import Outcome
from mixedcog.response import Response

CUT_RULES = ("score", "latent")


class Continuous(Observation):
    """A score that is a transformed, shifted and scaled error. H is the identity by default."""

    def error(self, params: FloatArray, response: Response) -> Error:
        """The distribution of the error."""
        return NORMAL

    def sigma(self, params: FloatArray, response: Response) -> FloatArray:
        """The scale of the error."""
        scales = Observation.predictors(self, params, response)
        return np.exp(scales[0].value) if scales else np.ones(1)

    def to_latent(self, params: FloatArray, y: FloatArray) -> FloatArray:
        """H, for a vector of scores."""
        return y

    def to_score(self, params: FloatArray, latent: FloatArray) -> FloatArray:
        """The inverse of H, clipped to the range of a bounded model."""
        if self.bounded and self.score_range:
            return np.clip(latent, *self.score_range)
        return latent

    def learn(self, outcome: Outcome) -> None:
        mean = np.average(outcome.y, weights=outcome.repeats)
        self.unit = float(np.average((outcome.y - mean) ** 2, weights=outcome.repeats)) ** 0.5

    def start(self, response: Response, error_sd: float) -> Start:
        return Start(np.empty(0), {"sigma": np.log(error_sd)})

    def error_scale(self, params: FloatArray, response: Response) -> float:
        return float(np.exp(np.log(self.sigma(params, response)).mean()) / self.unit)

    def log_peak(self, params: FloatArray, response: Response) -> FloatArray:
        return self.error(params, response).log_pdf(np.zeros(1)) - np.log(
            self.sigma(params, response)
        )

    def cuts(self, params: FloatArray, rule: str = "score") -> FloatArray:
        """The edges of the interval of H that each of ``levels`` stands for."""
        assert self.levels is not None
        if rule == "score":
            inner = self.to_latent(params, (self.levels[:-1] + self.levels[1:]) / 2)
        else:
            latent = self.to_latent(params, self.levels)
            inner = (latent[:-1] + latent[1:]) / 2
        return np.concatenate([[-OPEN_END], inner, [OPEN_END]])

    def intervals(
        self, params: FloatArray, response: Response, rule: str = "score"
    ) -> tuple[FloatArray, FloatArray]:
        """The ``cuts`` below and above each row's score."""
        assert self.levels is not None
        cuts = self.cuts(params, rule)
        # A stray score counts as the nearest, and as the lower of two that are equally near.
        middles = (self.levels[:-1] + self.levels[1:]) / 2
        position = np.searchsorted(middles + 0.05 * np.diff(self.levels), response.y)
        return cuts[position], cuts[position + 1]

    def mean(
        self,
        params: FloatArray,
        response: Response,
        eta: FloatArray,
        spread: FloatArray | float = 0.0,
    ) -> FloatArray:
        return eta

    def probabilities(
        self,
        params: FloatArray,
        response: Response,
        eta: FloatArray,
        spread: FloatArray | float = 0.0,
    ) -> FloatArray:
        sigma = self.sigma(params, response)
        inner = self.cuts(params)[1:-1].reshape(-1, *[1] * eta.ndim)
        below = self.error(params, response).spread_cdf((inner - eta) / sigma, spread / sigma)
        return np.diff(below, axis=0, prepend=0.0, append=1.0)

    @property
    def rounds(self) -> bool:
        """Whether draws are rounded to ``levels``."""
        return self.bounded and self.levels is not None

    def cdf(
        self, params: FloatArray, response: Response, eta: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        if self.rounds:
            lower, upper = self.intervals(params, response)
        else:
            lower = upper = self.to_latent(params, response.y)
            if self.bounded and self.score_range:
                floor, ceiling = self.at_ends(response.y)
                lower, upper = np.where(floor, -OPEN_END, lower), np.where(ceiling, OPEN_END, upper)
        error, sigma = self.error(params, response), self.sigma(params, response)
        return error.cdf((lower - eta) / sigma), error.cdf((upper - eta) / sigma)

    def draw(
        self, params: FloatArray, response: Response, eta: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        error = self.error(params, response).quantile(rng.random(eta.shape))
        latent = eta + self.sigma(params, response) * error
        if self.rounds and self.levels is not None:
            return self.levels[np.searchsorted(self.cuts(params)[1:-1], latent)]
        return self.to_score(params, latent)


def scale_derivatives(
    z: FloatArray,
    precision: FloatArray,
    slope: FloatArray,
    bend: FloatArray | float,
    every: bool,
    has_density: FloatArray | float = 1.0,
) -> Derivatives:
    """Derivatives in eta and log sigma of ``g(z) - log sigma``, for ``z = (y - eta) / sigma``.

    ``slope`` and ``bend`` are g' and g''; ``precision`` is 1 / sigma. The last term
    is left out of rows whose ``has_density`` is 0.
    """
    first = [slope * -precision]
    second = {(0, 0): np.broadcast_to(bend * precision**2, z.shape)}
    if every:
        mixed = bend * z + slope
        first.append(-(z * slope) - has_density)
        second |= {(0, 1): mixed * precision, (1, 1): mixed * z}
    return Derivatives(first, second)
