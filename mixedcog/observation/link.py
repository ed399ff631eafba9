"""What links share: parameters that set the origin and the unit of the latent level."""

import copy
from abc import abstractmethod
from typing import Self

import numpy as np

from mixedcog._typing import BoolArray, FloatArray
from mixedcog.density import Density, Derivatives, GaussianParts, Predictor, fixed
from mixedcog.numerics.jet import Jet
from mixedcog.numerics.rules import panel_nodes
from mixedcog.observation.base import Observation
from mixedcog.observation.continuous import Continuous, scale_derivatives
from mixedcog.observation.errors import NORMAL, normal_average
from mixedcog.observation.outcome import Outcome
from mixedcog.response import Response

#: A squared working parameter under this is at its boundary of 0.
AT_ZERO = 1e-7


class Link(Observation):
    """An observation block of ``LatentProcessModel``.

    The user's latent level is ``(working level + shift) / scale``. The first working
    parameter moves the whole link along the latent scale. Positive slopes and gaps are
    linear in their working parameters once they are large, so that stretching the latent
    scale is a straight line, which Newton steps follow quickly.

    Methods that take a ``response``, or map scores, accept the coefficients of any ``sigma``
    before those parameters.
    """

    noun = "link"
    eta_name = "Latent level"

    def with_sigma(self) -> Self:
        """The link with an error whose log SD has a design, as a family's has."""
        twin = copy.copy(self)
        twin.scale_names = ("sigma",)
        return twin

    @property
    def size(self) -> int:
        """The number of its own parameters."""
        return len(self.parameters)

    def coefficients(self, params: FloatArray) -> Jet | None:
        """What ``predictors`` takes, unless that is the working parameters themselves."""
        return None

    def shifted(self, params: FloatArray, distance: float) -> FloatArray:
        """The working parameters of the link, moved up the latent scale."""
        return np.concatenate([params[:1] + distance, params[1:]])

    def error_scale(self, params: FloatArray, response: Response) -> float:
        scales = Observation.predictors(self, params, response)
        return float(np.exp(scales[0].value.mean())) if scales else 1.0

    @property
    def coefficient_scale(self) -> str:
        return "latent units, not score points"

    @property
    @abstractmethod
    def parameters(self) -> dict[str, str]:
        """The name of each reported parameter, and its kind: "location" or "positive"."""

    @abstractmethod
    def reported(self, params: Jet, shift: Jet, scale: Jet) -> Jet:
        """The reported parameters, from the working ones."""

    @abstractmethod
    def working(self, reported: FloatArray, shift: float, scale: float) -> FloatArray:
        """The inverse of ``reported``; not finite if the parameters are impossible."""

    def at_boundary(self, params: FloatArray) -> BoolArray:
        """Which reported parameters are at a limit of their range."""
        return np.zeros(len(params), dtype=bool)

    @abstractmethod
    def curve(self, params: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Scores, and their working latent levels, that draw the link."""


class ContinuousLink(Link, Continuous):
    """``H(y) = eta + sigma e``, for a smooth increasing H and a standard normal error."""

    has_gaussian_error = True
    #: The declared range, or else the observed one.
    span: tuple[float, float]

    @abstractmethod
    def transform(self, params: Jet, y: FloatArray) -> tuple[Jet, Jet]:
        """H and log H' at sorted, distinct scores."""

    def learn(self, outcome: Outcome) -> None:
        self.span = outcome.span

    def predictors(self, coefficients: FloatArray, response: Response) -> list[Predictor]:
        values, codes = response.distinct
        where = slice(len(coefficients) - self.size, len(coefficients))

        def by_row(table: Jet) -> Predictor:
            return Predictor(
                table.value[codes],
                where,
                table.jacobian.T.take(codes, axis=1),
                curvature=lambda weights: table.curvature(
                    np.bincount(codes, weights, len(values)).astype(float)
                ),
            )

        tables = self.transform(Jet.variables(coefficients[where]), values)
        return [*map(by_row, tables), *super().predictors(coefficients, response)]

    def parts(self, predictors: list[Predictor], response: Response) -> GaussianParts:
        transformed, log_slope, *log_sigma = predictors
        return GaussianParts(transformed, (log_sigma or [fixed(np.zeros(1))])[0], log_slope)

    def density(self, eta: FloatArray, predictors: list[Predictor], response: Response) -> Density:
        transformed, log_sigma, log_slope = (x.value for x in self.parts(predictors, response))
        precision = np.exp(-log_sigma)
        z = (transformed - eta) * precision

        def derivatives(every: bool) -> Derivatives:
            # H moves the residual as eta does, but the other way.
            first, own = scale_derivatives(z, precision, -z, -1.0, every and bool(self.scale_names))
            second = {(0, 0): own[0, 0], (0, 1): np.broadcast_to(precision**2, z.shape)}
            second[1, 1] = own[0, 0]
            if len(first) > 1:
                second |= {(0, 3): own[0, 1], (1, 3): -own[0, 1], (3, 3): own[1, 1]}
            return Derivatives(
                [first[0], -first[0], np.broadcast_to(1.0, z.shape), *first[1:]], second
            )

        return Density(NORMAL.log_pdf(z) + (log_slope - log_sigma), derivatives)

    def log_peak(self, params: FloatArray, response: Response) -> FloatArray:
        values, codes = response.distinct
        log_slope = self.transform(Jet.variables(params[-self.size :]), values)[1].value
        peak = NORMAL.log_pdf(np.zeros(1)) - np.log(self.sigma(params, response))
        return np.asarray(peak + log_slope[codes])

    def to_latent(self, params: FloatArray, y: FloatArray) -> FloatArray:
        values, codes = np.unique(y, return_inverse=True)
        with np.errstate(all="ignore"):
            return self.transform(Jet.variables(params[-self.size :]), values)[0].value[codes]

    def curve(self, params: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self._table(params, 201)

    def _table(self, params: FloatArray, size: int) -> tuple[FloatArray, FloatArray]:
        # Links bend most at the ends of the range, so the scores crowd there.
        low, high = self.span
        y = np.clip(low + (high - low) * np.sin(np.linspace(0, np.pi / 2, size)) ** 2, low, high)
        return y, self.to_latent(params, y)

    def to_score(self, params: FloatArray, latent: FloatArray) -> FloatArray:
        y, table = self._table(params, 4001)
        return np.interp(latent, table, y)

    def mean(
        self,
        params: FloatArray,
        response: Response,
        eta: FloatArray,
        spread: FloatArray | float = 0.0,
    ) -> FloatArray:
        sd = np.hypot(self.sigma(params, response), spread)
        y, table = self._table(params, 201)
        if not (self.bounded and np.isfinite(table).all()):
            return normal_average(lambda latent: self.to_score(params, latent), eta, sd)
        # The mean is the integral of P(Y > y), on panels over which H rises by about 1.5.
        progress = (table - table[0]) / 1.5 + np.linspace(0, 6, len(y))
        steps = np.linspace(0, progress[-1], min(int(progress[-1]) + 2, 500))
        nodes, weights = (part.ravel() for part in panel_nodes(np.interp(steps, progress, y)))
        total = np.full(np.broadcast_shapes(eta.shape, np.shape(sd)), self.span[0])
        for latent, weight in zip(self.to_latent(params, nodes), weights, strict=True):
            total += weight * NORMAL.cdf((eta - latent) / sd)
        return np.asarray(np.minimum(total, self.span[1]))
