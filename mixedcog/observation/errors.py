"""Error distributions, and the probability that an error falls in an interval."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy.special import expit, log_expit, log_ndtr, logit, ndtri, stdtr, stdtrit

from mixedcog._typing import FloatArray
from mixedcog.density import Density, Derivatives
from mixedcog.numerics.gamma import log_rising_ratio
from mixedcog.numerics.normal import normal_cdf
from mixedcog.numerics.rules import normal_grid

LOG_ROOT_TWO_PI = float(0.5 * np.log(2 * np.pi))
#: Stands for an infinite cut, whose zero density times the cut would be NaN.
OPEN_END = 1e30


def normal_average(
    function: Callable[[FloatArray], FloatArray],
    eta: FloatArray,
    spread: FloatArray | float,
    width: float = 1.0,
) -> FloatArray:
    """Average a function, smooth on the scale ``width``, over a normal about ``eta``."""
    nodes, weights = normal_grid(float(np.max(spread, initial=0.0)) / width)
    total = weights[0] * function(eta + spread * nodes[0])
    for node, weight in zip(nodes[1:], weights[1:], strict=True):
        total += weight * function(eta + spread * node)
    return np.asarray(total)


class Error(ABC):
    """A distribution of errors. Unless it is symmetric about 0, it overrides ``log_interval``."""

    @abstractmethod
    def cdf(self, z: FloatArray) -> FloatArray:
        """The distribution function."""

    @abstractmethod
    def quantile(self, probability: FloatArray) -> FloatArray:
        """The inverse of ``cdf``."""

    @abstractmethod
    def log_pdf(self, z: FloatArray) -> FloatArray:
        """The log density."""

    @abstractmethod
    def log_pdf_slope(self, z: FloatArray) -> FloatArray:
        """The derivative of the log density."""

    def log_cdf(self, z: FloatArray) -> FloatArray:
        """The log of ``cdf``, far into the lower tail."""
        return np.log(self.cdf(z))

    def spread_cdf(self, z: FloatArray, spread: FloatArray | float) -> FloatArray:
        """The distribution function of the error plus a normal with SD ``spread``."""
        return normal_average(self.cdf, z, spread)

    def log_interval(self, lower: FloatArray, upper: FloatArray) -> FloatArray:
        """The log probability of falling between two bounds."""
        # Mirror each interval into the lower tail, where the CDF keeps its digits.
        far, near = np.minimum(lower, -upper), np.minimum(upper, -lower)
        probability = self.cdf(near)
        probability -= self.cdf(far)
        tiny = probability < 1e-290
        result = np.log(probability, out=probability)
        if tiny.any():
            log_near = self.log_cdf(near[tiny])
            result[tiny] = log_near + np.log(-np.expm1(self.log_cdf(far[tiny]) - log_near))
        return result

    def interval(self, lower: FloatArray, upper: FloatArray) -> Density:
        """``log_interval`` of two cuts minus eta, with derivatives in eta and each cut."""
        log = self.log_interval(lower, upper)

        def derivatives(every: bool) -> Derivatives:
            by_lower, by_upper = self.log_pdf(lower), self.log_pdf(upper)
            for ratio in (by_lower, by_upper):
                ratio -= log
                np.exp(np.maximum(ratio, -300.0, out=ratio), out=ratio)
            by_eta = by_lower - by_upper
            np.negative(by_lower, out=by_lower)
            eta_lower = -by_eta - self.log_pdf_slope(lower)
            eta_lower *= by_lower
            eta_upper = -by_eta - self.log_pdf_slope(upper)
            eta_upper *= by_upper
            second = {(0, 0): -eta_lower - eta_upper}
            if every:
                both = -by_lower * by_upper
                second |= {(0, 1): eta_lower, (0, 2): eta_upper, (1, 2): both}
                second |= {(1, 1): -eta_lower - both, (2, 2): -eta_upper - both}
            return Derivatives([by_eta, by_lower, by_upper], second)

        return Density(log, derivatives)

    def scaled_interval(self, lower: FloatArray, upper: FloatArray, sigma: FloatArray) -> Density:
        """``interval`` for an error of scale sigma, with derivatives in log sigma too."""
        ends = {1: lower / sigma, 2: upper / sigma}
        standard = self.interval(*ends.values())

        def derivatives(every: bool) -> Derivatives:
            first, own = standard.derivatives(every)
            second = {pair: values / sigma**2 for pair, values in own.items()}
            if not every:
                return Derivatives([first[0] / sigma], second)
            # Raising log sigma draws both ends towards 0, each in proportion to itself.
            crossed = [
                -first[r] - ends[1] * own[min(r, 1), max(r, 1)] - ends[2] * own[r, 2]
                for r in range(3)
            ]
            second |= {(r, 3): values / sigma for r, values in enumerate(crossed)}
            second[3, 3] = -ends[1] * crossed[1] - ends[2] * crossed[2]
            by_sigma = -ends[1] * first[1] - ends[2] * first[2]
            return Derivatives([*(values / sigma for values in first), by_sigma], second)

        return Density(standard.log, derivatives)


class NormalError(Error):
    """The standard normal."""

    def cdf(self, z: FloatArray) -> FloatArray:
        return normal_cdf(z)

    def quantile(self, probability: FloatArray) -> FloatArray:
        return ndtri(probability)

    def log_pdf(self, z: FloatArray) -> FloatArray:
        result = z * z
        result *= -0.5
        result -= LOG_ROOT_TWO_PI
        return result

    def log_pdf_slope(self, z: FloatArray) -> FloatArray:
        return -z

    def log_cdf(self, z: FloatArray) -> FloatArray:
        return log_ndtr(z)

    def spread_cdf(self, z: FloatArray, spread: FloatArray | float) -> FloatArray:
        return self.cdf(z / np.sqrt(1 + np.square(spread)))


class LogisticError(Error):
    """The standard logistic."""

    def cdf(self, z: FloatArray) -> FloatArray:
        return expit(z)

    def quantile(self, probability: FloatArray) -> FloatArray:
        return logit(probability)

    def log_pdf(self, z: FloatArray) -> FloatArray:
        tail = -np.abs(z)
        return np.asarray(tail - 2 * np.log(1 + np.exp(np.maximum(tail, -50.0))))

    def log_pdf_slope(self, z: FloatArray) -> FloatArray:
        return 1 - 2 * self.cdf(z)

    def log_cdf(self, z: FloatArray) -> FloatArray:
        return log_expit(z)


class StudentError(Error):
    """Student's t, with degrees of freedom by row."""

    def __init__(self, log_nu: FloatArray) -> None:
        self.log_nu = np.minimum(log_nu, 30.0)
        self.nu = np.exp(self.log_nu)
        #: The log density at 0 above the normal's, and its derivatives in ``log_nu``.
        self.excess, self.excess_derivatives = log_rising_ratio(self.log_nu - np.log(2), 0.5)

    def cdf(self, z: FloatArray) -> FloatArray:
        return stdtr(self.nu, z)

    def quantile(self, probability: FloatArray) -> FloatArray:
        return stdtrit(self.nu, probability)

    def log_pdf(self, z: FloatArray) -> FloatArray:
        return np.asarray(
            self.excess - LOG_ROOT_TWO_PI - (self.nu + 1) / 2 * np.log1p(z * z / self.nu)
        )

    def log_pdf_slope(self, z: FloatArray) -> FloatArray:
        return np.asarray(-(self.nu + 1) * z / (self.nu + z * z))

    def log_interval(self, lower: FloatArray, upper: FloatArray) -> FloatArray:
        far, near = np.minimum(lower, -upper), np.minimum(upper, -lower)
        probability = self.cdf(near) - self.cdf(far)
        # The t has no log CDF; where the difference vanishes, the density is its leading term.
        return np.where(probability > 1e-290, np.log(probability), self.log_pdf(near))

    def spread_cdf(self, z: FloatArray, spread: FloatArray | float) -> FloatArray:
        return normal_average(self.cdf, z, spread, width=min(1.0, 0.4 * self.nu.min() ** 0.5))


NORMAL = NormalError()
LOGISTIC = LogisticError()
