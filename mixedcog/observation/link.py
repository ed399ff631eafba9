"""What links share: parameters that set the origin and the unit of the latent level."""

from abc import abstractmethod

import numpy as np

from mixedcog._typing import BoolArray, FloatArray
from mixedcog.numerics.jet import Jet
from mixedcog.numerics.rules import panel_nodes
from mixedcog.observation.base import Density, Derivatives, Observation, Predictor
from mixedcog.observation.continuous import GaussianError, GaussianParts, fixed
from mixedcog.observation.errors import NORMAL, normal_average
from mixedcog.observation.outcome import Outcome
from mixedcog.observation.scores import Scores

#: A squared working parameter under this is at its boundary of 0.
AT_ZERO = 1e-7


class Link(Observation):
    """An observation block of ``LatentProcessModel``.

    The user's latent level is ``(working level + shift) / scale``. The first working
    parameter moves the whole link along the latent scale. Positive slopes and gaps are
    linear in their working parameters once they are large, so that stretching the latent
    scale is a straight line, which Newton steps follow quickly.
    """

    is_link = True

    @property
    def coefficient_scale(self) -> str:
        return "latent units, not score points"

    @property
    @abstractmethod
    def parameters(self) -> dict[str, str]:
        """The name of each reported parameter, and its kind: "location" or "positive"."""

    @abstractmethod
    def reported(self, own: Jet, shift: Jet, scale: Jet) -> Jet:
        """The reported parameters, from the working ones."""

    @abstractmethod
    def working(self, reported: FloatArray, shift: float, scale: float) -> FloatArray:
        """The inverse of ``reported``; not finite if the parameters are impossible."""

    def at_boundary(self, own: FloatArray) -> BoolArray:
        """Which reported parameters are at a limit of their range."""
        return np.zeros(len(own), dtype=bool)

    @abstractmethod
    def curve(self, own: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Scores, and their working latent levels, that draw the link."""


class ContinuousLink(Link, GaussianError):
    """``H(y) = eta + e``, for a smooth increasing H and a standard normal error."""

    #: The declared range, or else the observed one.
    span: tuple[float, float]

    @abstractmethod
    def transform(self, own: Jet, y: FloatArray) -> tuple[Jet, Jet]:
        """H and log H' at sorted, distinct scores."""

    def learn(self, outcome: Outcome) -> None:
        self.span = outcome.span

    def predictors(self, coefficients: FloatArray, scores: Scores) -> list[Predictor]:
        values, codes = scores.distinct

        def by_row(table: Jet) -> Predictor:
            return Predictor(
                table.value[codes],
                slice(0, len(coefficients)),
                table.jacobian.T.take(codes, axis=1),
                curvature=lambda weights: table.curvature(
                    np.bincount(codes, weights, len(values)).astype(float)
                ),
            )

        return [by_row(table) for table in self.transform(Jet.variables(coefficients), values)]

    def parts(self, predictors: list[Predictor], scores: Scores) -> GaussianParts:
        return GaussianParts(predictors[0], fixed(np.zeros(1)), predictors[1])

    def density(self, eta: FloatArray, predictors: list[Predictor], scores: Scores) -> Density:
        error = predictors[0].value - eta

        def derivatives(every: bool) -> Derivatives:
            one, minus_one = (np.broadcast_to(sign, error.shape) for sign in (1.0, -1.0))
            second = {(0, 0): minus_one, (0, 1): one, (1, 1): minus_one}
            return Derivatives([error, -error, one], second)

        return Density(NORMAL.log_pdf(error) + predictors[1].value, derivatives)

    def sigma(self, own: FloatArray, scores: Scores) -> FloatArray:
        return np.ones(1)

    def log_peak(self, own: FloatArray, scores: Scores) -> FloatArray:
        values, codes = scores.distinct
        log_slope = self.transform(Jet.variables(own), values)[1].value
        return (NORMAL.log_pdf(np.zeros(1)) + log_slope)[codes]

    def to_latent(self, own: FloatArray, y: FloatArray) -> FloatArray:
        values, codes = np.unique(y, return_inverse=True)
        with np.errstate(all="ignore"):
            return self.transform(Jet.variables(own), values)[0].value[codes]

    def curve(self, own: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self._table(own, 201)

    def _table(self, own: FloatArray, size: int) -> tuple[FloatArray, FloatArray]:
        # Links bend most at the ends of the range, so the scores crowd there.
        low, high = self.span
        y = np.clip(low + (high - low) * np.sin(np.linspace(0, np.pi / 2, size)) ** 2, low, high)
        return y, self.to_latent(own, y)

    def to_score(self, own: FloatArray, latent: FloatArray) -> FloatArray:
        y, table = self._table(own, 4001)
        return np.interp(latent, table, y)

    def mean(
        self, own: FloatArray, scores: Scores, eta: FloatArray, spread: FloatArray | float = 0.0
    ) -> FloatArray:
        sd = np.sqrt(1 + np.square(spread))
        y, table = self._table(own, 201)
        if not (self.bounded and np.isfinite(table).all()):
            return normal_average(lambda latent: self.to_score(own, latent), eta, sd)
        # The mean is the integral of P(Y > y), on panels over which H rises by about 1.5.
        progress = (table - table[0]) / 1.5 + np.linspace(0, 6, len(y))
        steps = np.linspace(0, progress[-1], min(int(progress[-1]) + 2, 500))
        nodes, weights = (part.ravel() for part in panel_nodes(np.interp(steps, progress, y)))
        total = np.full(np.broadcast_shapes(eta.shape, np.shape(sd)), self.span[0])
        for latent, weight in zip(self.to_latent(own, nodes), weights, strict=True):
            total += weight * NORMAL.cdf((eta - latent) / sd)
        return np.asarray(np.minimum(total, self.span[1]))
