"""The sinh-arcsinh family."""

from typing import ClassVar

import numpy as np
from scipy.special import kv

from mixedcog._typing import FloatArray
from mixedcog.observation.base import Density, Derivatives, Predictor, Start
from mixedcog.observation.continuous import Continuous, scale_derivatives
from mixedcog.observation.errors import NORMAL, Error, normal_average
from mixedcog.response import Response

# Beyond this, the density is 0 and the square of a sinh would overflow in products.
_FAR = 100.0


class ShashError(Error):
    """An error z for which ``sinh(tau asinh(z) - nu)`` is standard normal, with shapes by row."""

    def __init__(self, nu: FloatArray, log_tau: FloatArray) -> None:
        self.nu, self.log_tau, self.tau = nu, log_tau, np.exp(log_tau)

    def angle(self, z: FloatArray) -> FloatArray:
        """``tau asinh(z) - nu``."""
        return np.asarray(np.clip(self.tau * np.arcsinh(z) - self.nu, -_FAR, _FAR))

    def cdf(self, z: FloatArray) -> FloatArray:
        return NORMAL.cdf(np.sinh(self.angle(z)))

    def quantile(self, probability: FloatArray) -> FloatArray:
        return np.asarray(np.sinh((np.arcsinh(NORMAL.quantile(probability)) + self.nu) / self.tau))

    def log_pdf(self, z: FloatArray) -> FloatArray:
        normal = np.sinh(self.angle(z))
        stretch = 0.5 * np.log((1 + normal * normal) / (1 + z * z)) + self.log_tau
        return np.asarray(NORMAL.log_pdf(normal) + stretch)

    def log_pdf_slope(self, z: FloatArray) -> FloatArray:
        by_angle, inverse = _by_angle(self.angle(z))[0], 1 / (1 + z * z)
        return np.asarray(by_angle * self.tau * np.sqrt(inverse) - z * inverse)

    def log_interval(self, lower: FloatArray, upper: FloatArray) -> FloatArray:
        return NORMAL.log_interval(np.sinh(self.angle(lower)), np.sinh(self.angle(upper)))

    def spread_cdf(self, z: FloatArray, spread: FloatArray | float) -> FloatArray:
        return normal_average(self.cdf, z, spread, width=0.4 / self.tau.max(initial=1.0))

    def mean(self) -> FloatArray:
        """The expected error, by the formula of Jones and Pewsey."""
        bessel = kv((1 / self.tau + 1) / 2, 0.25) + kv((1 / self.tau - 1) / 2, 0.25)
        return np.asarray(np.sinh(self.nu / self.tau) * bessel * np.exp(0.25) / np.sqrt(8 * np.pi))


def _by_angle(angle: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The first two derivatives of ``log cosh(angle) - sinh(angle)**2 / 2``."""
    sinh = np.sinh(angle)
    square = sinh * sinh
    return -sinh * square / np.sqrt(1 + square), 1 / (1 + square) - 1 - 2 * square


class Shash(Continuous):
    """Scores with location ``eta``, scale ``sigma``, skew ``nu`` and tail weight ``tau``.

    This is gamlss's ``SHASHo``. It is normal at ``nu = 0`` and ``tau = 1``; a positive ``nu``
    skews it to the right, and a ``tau`` under 1 makes its tails heavy.
    """

    name = "shash"
    saved = ()
    scale_names = ("sigma", "nu", "tau")
    unlogged = ("nu",)
    unimodal = False
    limits: ClassVar[dict[str, str]] = {
        "sigma": "the error vanishes, or nu or tau makes up for sigma",
        "nu": "the error is as skewed as this family can be",
        "tau": "the error's tails are as light, or as heavy, as this family's can be",
    }

    @property
    def coefficient_scale(self) -> str:
        return "points of the score's location, which is not its mean"

    def error(self, params: FloatArray, response: Response) -> ShashError:
        _, nu, log_tau = self.predictors(params, response)
        return ShashError(nu.value, log_tau.value)

    def start(self, response: Response, error_sd: float) -> Start:
        return Start(np.empty(0), {"sigma": np.log(error_sd), "nu": 0.0, "tau": 0.0})

    def error_scale(self, params: FloatArray, response: Response) -> float:
        # sigma alone is no guide, because tau stretches the error too.
        low, high = self.error(params, response).quantile(np.array([[0.16], [0.84]]))
        return super().error_scale(params, response) * float(
            np.exp(np.log((high - low) / 2).mean())
        )

    def log_peak(self, params: FloatArray, response: Response) -> FloatArray:
        error = self.error(params, response)
        heights = error.log_pdf(error.quantile(np.linspace(0.02, 0.98, 9)[:, None]))
        return np.asarray(heights.max(axis=0) - np.log(self.sigma(params, response)))

    def mean(
        self,
        params: FloatArray,
        response: Response,
        eta: FloatArray,
        spread: FloatArray | float = 0.0,
    ) -> FloatArray:
        return eta + self.sigma(params, response) * self.error(params, response).mean()

    def density(self, eta: FloatArray, predictors: list[Predictor], response: Response) -> Density:
        log_sigma, nu, log_tau = (predictor.value for predictor in predictors)
        error, precision = ShashError(nu, log_tau), np.exp(-log_sigma)
        z = (response.y - eta) * precision

        def derivatives(every: bool) -> Derivatives:
            angle, inverse = error.angle(z), 1 / (1 + z * z)
            first, second = _by_angle(angle)
            # The angle's derivative in z; that in log tau is ``swing``.
            rate, lean = error.tau * np.sqrt(inverse), z * inverse
            slope = first * rate - lean
            bend = (second * rate - first * lean) * rate + 2 * lean * lean - inverse
            result = scale_derivatives(z, precision, slope, bend, every)
            if not every:
                return result
            swing = angle + nu
            by_nu, by_tau = second * rate, -(second * swing + first) * rate
            return Derivatives(
                [*result.first, -first, first * swing + 1],
                result.second
                | {
                    (0, 2): by_nu * precision,
                    (0, 3): by_tau * precision,
                    (1, 2): by_nu * z,
                    (1, 3): by_tau * z,
                    (2, 2): second,
                    (2, 3): -second * swing,
                    (3, 3): (second * swing + first) * swing,
                },
            )

        return Density(error.log_pdf(z) - log_sigma, derivatives)
