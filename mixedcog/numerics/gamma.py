"""Ratios of gamma functions that stay exact as their argument runs to infinity."""

from collections.abc import Callable

import numpy as np

from mixedcog._typing import FloatArray

# Stirling's series is good to 1e-10 from here; smaller arguments are shifted up to it.
_SHIFT = 6
_STEPS = np.arange(float(_SHIFT))[:, None]
_LOG_LIMITS = (-300.0, 60.0)

# Series in 1/x**2 of x c(x), -x**2 c'(x) and x**3 c''(x), where c is Stirling's remainder.
_REMAINDER = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680)
_REMAINDER_FIRST = (1 / 12, -1 / 120, 1 / 252, -1 / 240)
_REMAINDER_SECOND = (1 / 6, -1 / 30, 1 / 42, -1 / 30)


def _series(coefficients: tuple[float, ...], square: FloatArray, factor: FloatArray) -> FloatArray:
    total = square * coefficients[3]
    for coefficient in coefficients[2:0:-1]:
        total += coefficient
        total *= square
    total += coefficients[0]
    total *= factor
    return total


def _is_by_row(k: FloatArray | float, x: FloatArray) -> bool:
    return np.shape(k) == x.shape[x.ndim - np.ndim(k) :]


def log_rising_ratio(
    log_x: FloatArray, k: FloatArray | float
) -> tuple[FloatArray, Callable[[], tuple[FloatArray, FloatArray]]]:
    """``log(gamma(x + k) / (gamma(x) x**k))``, which tends to 0 as x grows.

    ``k`` broadcasts to the shape of ``log_x``.

    Returns
    -------
    value : ndarray
    derivatives : callable
        Gives the first and second derivatives in ``log_x``.
    """
    x = np.exp(np.minimum(np.maximum(log_x, _LOG_LIMITS[0]), _LOG_LIMITS[1]), order="C")
    is_small = x < _SHIFT
    (small,) = is_small.ravel().nonzero()
    if small.size:
        x_small = x.ravel()[small]
        k_small = np.ravel(k)[small % np.size(k)] if _is_by_row(k, x) else (k + 0 * x)[is_small]
        x.ravel()[small] += _SHIFT

    z = x + k
    inverse_x, inverse_z = 1 / x, 1 / z
    square_x, square_z = inverse_x * inverse_x, inverse_z * inverse_z
    log_growth = np.log1p(k * inverse_x)
    value = (z - 0.5) * log_growth
    value -= k
    value += _series(_REMAINDER, square_z, inverse_z)
    value -= _series(_REMAINDER, square_x, inverse_x)

    if small.size:
        below = x_small + _STEPS
        above = below + k_small
        shrink = x_small / (x_small + _SHIFT)
        value.ravel()[small] += np.log((below / above).prod(axis=0)) - k_small * np.log(shrink)

    def derivatives() -> tuple[FloatArray, FloatArray]:
        # ``first`` is x times a difference of digammas, ``second`` x**2 times one of trigammas.
        ratio = x * inverse_z
        first = x * log_growth
        first += 0.5 * (1 - ratio)
        first -= _series(_REMAINDER_FIRST, square_z, ratio * inverse_z)
        first += _series(_REMAINDER_FIRST, square_x, inverse_x)
        ratio_squared = ratio * ratio
        second = 0.5 * (ratio_squared - 1)
        second -= k * ratio
        second += _series(_REMAINDER_SECOND, square_z, ratio_squared * inverse_z)
        second -= _series(_REMAINDER_SECOND, square_x, inverse_x)

        if small.size:
            near, far = x_small / below, x_small / above
            gap, slopes, bends = near - far, first.ravel(), second.ravel()
            slopes[small] = shrink * slopes[small] + gap.sum(axis=0)
            bends[small] = shrink**2 * bends[small] - (gap * (near + far)).sum(axis=0)
        second += first
        first -= k
        return first, second

    return value, derivatives
