"""Whatever is estimated, as a value with its Jacobian; and the one delta method."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np
from scipy.special import expit, logit, ndtri

from mixedcog._typing import BoolArray, FloatArray
from mixedcog.numerics.jet import Jet


def normal_quantile(alpha: float) -> float:
    """The half-width, in standard errors, of a ``1 - alpha`` interval."""
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise ValueError(f"alpha must lie between 0 and 1, as 0.05 for 95%; got {alpha!r}.")
    return float(ndtri(1 - alpha / 2))


def intervals(
    values: FloatArray, errors: FloatArray, kinds: Sequence[str], alpha: float
) -> FloatArray:
    """Wald intervals, (m, 2), on the log scale for positive values and the logit for shares."""
    reach = normal_quantile(alpha) * errors[:, None] * [-1, 1]
    x, kind = values[:, None], np.array(kinds, dtype=str)[:, None]
    with np.errstate(all="ignore"):
        return np.select(
            [kind == "positive", kind == "share"],
            [x * np.exp(reach / x), expit(logit(x) + reach / (x * (1 - x)))],
            x + reach,
        )


def is_unbounded(jacobian: FloatArray, root: FloatArray, flat: FloatArray) -> BoolArray:
    """For quantities with this (m, size) Jacobian, whether flat directions dominate their error."""
    return np.asarray(
        ((jacobian @ flat) ** 2).sum(axis=1) > 4 * ((jacobian @ root) ** 2).sum(axis=1)
    )


@dataclass(frozen=True, eq=False)
class Estimand:
    """Values of any shape, and their derivatives in the working parameters on a new first axis.

    Where no standard error is wanted, that axis may be empty.
    """

    value: FloatArray
    jacobian: FloatArray

    @classmethod
    def of(cls, jet: Jet) -> Estimand:
        """From a function of the working parameters."""
        return cls(jet.value, jet.jacobian.T)

    @classmethod
    def plain(cls, value: FloatArray) -> Estimand:
        """Values with no derivatives."""
        return cls(value, np.empty((0, *value.shape)))

    def __sub__(self, other: Estimand) -> Estimand:
        return Estimand(self.value - other.value, self.jacobian - other.jacobian)

    def __truediv__(self, divisor: FloatArray) -> Estimand:
        return Estimand(self.value / divisor, self.jacobian / divisor)

    def errors(self, root: FloatArray, flat: FloatArray) -> FloatArray:
        """Standard errors, given an `Estimate`'s two factors. NaN where a value is unbounded."""
        jacobian = self.jacobian.reshape(len(self.jacobian), self.value.size).T
        errors = np.linalg.norm(jacobian @ root, axis=1)
        return np.where(is_unbounded(jacobian, root, flat), np.nan, errors).reshape(
            self.value.shape
        )
