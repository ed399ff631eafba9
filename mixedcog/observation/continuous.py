"""Continuous models, in which ``H(y) = eta + sigma * error`` for an increasing H."""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.observation.base import Density, Derivatives, Observation, Predictor, Start
from mixedcog.observation.errors import NORMAL, OPEN_END, Error
from mixedcog.observation.outcome import Outcome
from mixedcog.observation.scores import Scores

CUT_RULES = ("score", "latent")


class GaussianParts(NamedTuple):
    """H(y), log sigma and log H'(y) of a model with a Gaussian error.

    A part that has no parameters has an empty ``where``.
    """

    response: Predictor
    log_scale: Predictor
    log_slope: Predictor


def fixed(value: FloatArray) -> Predictor:
    """A predictor that has no parameters."""
    return Predictor(value, slice(0, 0))


class Continuous(Observation):
    """A score that is a transformed, shifted and scaled error. H is the identity by default."""

    def error(self, own: FloatArray, scores: Scores) -> Error:
        """The distribution of the error."""
        return NORMAL

    def sigma(self, own: FloatArray, scores: Scores) -> FloatArray:
        """The scale of the error."""
        return np.exp(self.predictors(own, scores)[0].value)

    def to_latent(self, own: FloatArray, y: FloatArray) -> FloatArray:
        """H, for a vector of scores."""
        return y

    def to_score(self, own: FloatArray, latent: FloatArray) -> FloatArray:
        """The inverse of H, clipped to the range of a bounded model."""
        if self.bounded and self.score_range:
            return np.clip(latent, *self.score_range)
        return latent

    def learn(self, outcome: Outcome) -> None:
        self.unit = float(np.sqrt(np.cov(outcome.y, aweights=outcome.repeats, ddof=0)))

    def start(self, scores: Scores, error_sd: float) -> Start:
        return Start(np.empty(0), {"sigma": np.log(error_sd)})

    def error_scale(self, own: FloatArray, scores: Scores) -> float:
        return float(np.exp(np.log(self.sigma(own, scores)).mean()) / self.unit)

    def log_peak(self, own: FloatArray, scores: Scores) -> FloatArray:
        return self.error(own, scores).log_pdf(np.zeros(1)) - np.log(self.sigma(own, scores))

    def cuts(self, own: FloatArray, rule: str = "score") -> FloatArray:
        """The edges of the interval of H that each of ``levels`` stands for."""
        assert self.levels is not None
        if rule == "score":
            inner = self.to_latent(own, (self.levels[:-1] + self.levels[1:]) / 2)
        else:
            latent = self.to_latent(own, self.levels)
            inner = (latent[:-1] + latent[1:]) / 2
        return np.concatenate([[-OPEN_END], inner, [OPEN_END]])

    def intervals(
        self, own: FloatArray, scores: Scores, rule: str = "score"
    ) -> tuple[FloatArray, FloatArray]:
        """The ``cuts`` below and above each row's score."""
        assert self.levels is not None
        cuts = self.cuts(own, rule)
        # A stray score counts as the nearest, and as the lower of two that are equally near.
        middles = (self.levels[:-1] + self.levels[1:]) / 2
        position = np.searchsorted(middles + 0.05 * np.diff(self.levels), scores.y)
        return cuts[position], cuts[position + 1]

    def mean(
        self, own: FloatArray, scores: Scores, eta: FloatArray, spread: FloatArray | float = 0.0
    ) -> FloatArray:
        return eta

    def probabilities(
        self, own: FloatArray, scores: Scores, eta: FloatArray, spread: FloatArray | float = 0.0
    ) -> FloatArray:
        sigma = self.sigma(own, scores)
        inner = self.cuts(own)[1:-1].reshape(-1, *[1] * eta.ndim)
        below = self.error(own, scores).spread_cdf((inner - eta) / sigma, spread / sigma)
        return np.diff(below, axis=0, prepend=0.0, append=1.0)

    @property
    def rounds(self) -> bool:
        """Whether draws are rounded to ``levels``."""
        return self.bounded and self.levels is not None

    def cdf(
        self, own: FloatArray, scores: Scores, eta: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        if self.rounds:
            lower, upper = self.intervals(own, scores)
        else:
            lower = upper = self.to_latent(own, scores.y)
            if self.bounded and self.score_range:
                floor, ceiling = self.at_ends(scores.y)
                lower, upper = np.where(floor, -OPEN_END, lower), np.where(ceiling, OPEN_END, upper)
        error, sigma = self.error(own, scores), self.sigma(own, scores)
        return error.cdf((lower - eta) / sigma), error.cdf((upper - eta) / sigma)

    def draw(
        self, own: FloatArray, scores: Scores, eta: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        error = self.error(own, scores).quantile(rng.random(eta.shape))
        latent = eta + self.sigma(own, scores) * error
        if self.rounds and self.levels is not None:
            return self.levels[np.searchsorted(self.cuts(own)[1:-1], latent)]
        return self.to_score(own, latent)


class GaussianError(Continuous):
    """A continuous model whose Gaussian random effects integrate in closed form."""

    @abstractmethod
    def parts(self, predictors: list[Predictor], scores: Scores) -> GaussianParts:
        """The predictors, by their role."""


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


class Rounded(Continuous):
    """A continuous model's ``levels`` as intervals: the discrete likelihood.

    It gives derivatives in the latent level only, so it can be integrated but not fitted.
    """

    discrete = True

    def __init__(self, model: Continuous, own: FloatArray, rule: str) -> None:
        self._model, self._own, self._rule = model, own, rule
        vars(self)["unimodal"] = model.unimodal

    def predictors(self, coefficients: FloatArray, scores: Scores) -> list[Predictor]:
        lower, upper = self._model.intervals(self._own, scores, self._rule)
        return [fixed(lower), fixed(upper), fixed(self._model.sigma(self._own, scores))]

    def density(self, eta: FloatArray, predictors: list[Predictor], scores: Scores) -> Density:
        lower, upper, sigma = (predictor.value for predictor in predictors)
        error = self._model.error(self._own, scores)
        standard = error.interval((lower - eta) / sigma, (upper - eta) / sigma)

        def derivatives(every: bool) -> Derivatives:
            first, second = standard.derivatives(False)
            return Derivatives([first[0] / sigma], {(0, 0): second[0, 0] / sigma**2})

        return Density(standard.log, derivatives)
