"""Roots of many one-dimensional functions at once."""

from collections.abc import Callable

import numpy as np

from mixedcog._typing import FloatArray

_MAX_STEPS = 100
_MAX_DOUBLINGS = 10


def widen(
    function: Callable[[FloatArray], FloatArray], low: FloatArray, high: FloatArray, step: float
) -> tuple[FloatArray, FloatArray]:
    """Move bounds apart, by steps that double, until an increasing function's roots lie within."""
    for distance in step * 2.0 ** np.arange(_MAX_DOUBLINGS):
        is_below, is_above = function(low) > 0, function(high) < 0
        if not (is_below | is_above).any():
            break
        low, high = low - distance * is_below, high + distance * is_above
    return low, high


def increasing_root(
    function: Callable[[FloatArray], FloatArray],
    low: FloatArray,
    high: FloatArray,
    tolerance: float = 1e-11,
) -> FloatArray:
    """Where each element of a function rises through 0, by Ridders' method.

    Stops when the function is within ``tolerance`` of 0. Where it does not change sign
    between the bounds, the result is the nearer bound.
    """
    at_low, at_high = function(low), function(high)
    best = np.where(at_low >= 0, low, high)
    is_open = (at_low < 0) & (at_high > 0)
    for _ in range(_MAX_STEPS):
        if not is_open.any():
            break
        middle = (low + high) / 2
        at_middle = function(middle)
        scale = np.sqrt(at_middle**2 + np.abs(at_low * at_high)) + 1e-300
        guess = middle - (middle - low) * at_middle / scale
        at_guess = function(guess)
        for x, value in ((middle, at_middle), (guess, at_guess)):
            raises, lowers = (value <= 0) & (x > low), (value >= 0) & (x < high)
            low, at_low = np.where(raises, x, low), np.where(raises, value, at_low)
            high, at_high = np.where(lowers, x, high), np.where(lowers, value, at_high)
        best = np.where(is_open, guess, best)
        is_open &= (np.abs(at_guess) > tolerance) & (high - low > 1e-14 * np.abs(middle))
    return best
