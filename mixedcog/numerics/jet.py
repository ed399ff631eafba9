"""Vectors that carry their exact first and second derivatives."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np
from scipy.special import digamma, expit, gammaln, zeta

from mixedcog._typing import FloatArray, IntArray

Curvature = Callable[[FloatArray], FloatArray | float]


def _flat(weights: FloatArray) -> float:
    return 0.0


def inverse_softplus(values: FloatArray | float) -> FloatArray:
    """The x whose ``log(1 + exp(x))`` is each value."""
    return np.asarray(values + np.log(-np.expm1(-values)))


class Jet:
    """A vector function of some parameters, at one point.

    Attributes
    ----------
    value : ndarray, shape (m,)
    jacobian : ndarray, shape (m, p)
    curvature : callable
        Maps m weights to the weighted sum of the elements' Hessians, which is all
        that the chain rule needs, and spares an (m, p, p) array.
    """

    __slots__ = ("curvature", "jacobian", "value")
    __array_ufunc__ = None  # So that ``array * jet`` reaches __rmul__.

    def __init__(
        self, value: FloatArray, jacobian: FloatArray, curvature: Curvature = _flat
    ) -> None:
        self.value = value
        self.jacobian = jacobian
        self.curvature = curvature

    @classmethod
    def variables(cls, values: FloatArray) -> Jet:
        """The parameters themselves."""
        return cls(values, np.eye(len(values)))

    @classmethod
    def concatenate(cls, jets: Sequence[Jet]) -> Jet:
        """Several jets, end to end."""

        def curvature(weights: FloatArray) -> FloatArray | float:
            ends = pairwise(accumulate((len(jet.value) for jet in jets), initial=0))
            return sum(jet.curvature(weights[a:b]) for jet, (a, b) in zip(jets, ends, strict=True))

        return cls(
            np.concatenate([jet.value for jet in jets]),
            np.concatenate([jet.jacobian for jet in jets]),
            curvature,
        )

    def constant(self, value: float) -> Jet:
        """A number, as a function of the same parameters."""
        return Jet(np.array([value]), np.zeros((1, self.jacobian.shape[1])))

    def __len__(self) -> int:
        return len(self.value)

    def __getitem__(self, key: int | slice | IntArray) -> Jet:
        size = len(self.value)
        index = np.arange(size)[key].reshape(-1)

        def curvature(weights: FloatArray) -> FloatArray | float:
            return self.curvature(np.bincount(index, weights, size).astype(float, copy=False))

        is_flat = self.curvature is _flat
        return Jet(self.value[index], self.jacobian[index], _flat if is_flat else curvature)

    def _stretch(self, size: int) -> Jet:
        return self[np.zeros(size, np.intp)] if len(self) == 1 and size != 1 else self

    def __add__(self, other: Jet | FloatArray | float) -> Jet:
        if not isinstance(other, Jet):
            own = self._stretch(np.size(other))
            return Jet(own.value + other, own.jacobian, own.curvature)
        left, right = self._stretch(len(other)), other._stretch(len(self))
        return Jet(
            left.value + right.value,
            left.jacobian + right.jacobian,
            lambda weights: left.curvature(weights) + right.curvature(weights),
        )

    def __mul__(self, other: Jet | FloatArray | float) -> Jet:
        if not isinstance(other, Jet):
            own = self._stretch(np.size(other))
            return Jet(
                own.value * other,
                own.jacobian * np.reshape(other, (-1, 1)),
                lambda weights: own.curvature(weights * other),
            )
        left, right = self._stretch(len(other)), other._stretch(len(self))

        def curvature(weights: FloatArray) -> FloatArray | float:
            cross = (left.jacobian.T * weights) @ right.jacobian
            chained = left.curvature(weights * right.value) + right.curvature(weights * left.value)
            return np.asarray(cross + cross.T + chained)

        return Jet(
            left.value * right.value,
            left.jacobian * right.value[:, None] + right.jacobian * left.value[:, None],
            curvature,
        )

    def __radd__(self, other: FloatArray | float) -> Jet:
        return self + other

    def __rmul__(self, other: FloatArray | float) -> Jet:
        return self * other

    def __neg__(self) -> Jet:
        return self * -1.0

    def __sub__(self, other: Jet | FloatArray | float) -> Jet:
        return self + -other

    def __truediv__(self, other: Jet) -> Jet:
        return self * other**-1.0

    def __rmatmul__(self, matrix: FloatArray) -> Jet:
        return Jet(
            matrix @ self.value,
            matrix @ self.jacobian,
            lambda weights: self.curvature(weights @ matrix),
        )

    def __pow__(self, power: float) -> Jet:
        x = self.value
        return self._chain(
            x**power, power * x ** (power - 1), power * (power - 1) * x ** (power - 2)
        )

    def _chain(self, value: FloatArray, first: FloatArray, second: FloatArray) -> Jet:
        def curvature(weights: FloatArray) -> FloatArray | float:
            own = (self.jacobian.T * (weights * second)) @ self.jacobian
            return np.asarray(own + self.curvature(weights * first))

        return Jet(value, self.jacobian * first[:, None], curvature)

    def exp(self) -> Jet:
        """Element-wise exponential."""
        value = np.exp(self.value)
        return self._chain(value, value, value)

    def log(self) -> Jet:
        """Element-wise logarithm."""
        return self._chain(np.log(self.value), 1 / self.value, -1 / self.value**2)

    def softplus(self) -> Jet:
        """Element-wise ``log(1 + exp(x))``."""
        slope = expit(self.value)
        return self._chain(np.logaddexp(0.0, self.value), slope, slope * expit(-self.value))

    def gammaln(self) -> Jet:
        """Element-wise log-gamma."""
        return self._chain(gammaln(self.value), digamma(self.value), zeta(2.0, self.value))

    def cumsum(self) -> Jet:
        """Running totals."""
        return Jet(
            self.value.cumsum(),
            self.jacobian.cumsum(axis=0),
            lambda weights: self.curvature(weights[::-1].cumsum()[::-1]),
        )

    def sum(self) -> Jet:
        """The total, as a jet of one element."""
        return np.ones((1, len(self))) @ self

    def logsumexp(self) -> Jet:
        """``log(sum(exp(self)))``, without overflow."""
        top = float(self.value.max())
        return (self - top).exp().sum().log() + top
