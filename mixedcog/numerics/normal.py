"""The normal distribution function of large arrays, through a table."""

from functools import cache

import numpy as np
from scipy.special import log_ndtr, ndtr

from mixedcog._typing import FloatArray

# Beyond these, the function is as good as 0 or 1.
_LOWEST, _HIGHEST = -37, 9
# Parabolas at this many knots a unit match its log to 6e-12.
_KNOTS = 1024
_FEW = 2_000


@cache
def _table() -> tuple[FloatArray, FloatArray, FloatArray]:
    z = np.arange(_LOWEST * _KNOTS, _HIGHEST * _KNOTS + 1) / _KNOTS
    log = log_ndtr(z)
    slope = np.exp(-0.5 * z * z - log) / np.sqrt(2 * np.pi)
    return log, slope / _KNOTS, -0.5 * slope * (z + slope) / _KNOTS**2


def normal_cdf(z: FloatArray) -> FloatArray:
    """``scipy.special.ndtr`` to 11 significant digits, or to 1e-299, in a third of its time."""
    if np.size(z) < _FEW:
        return ndtr(z)
    constant, linear, square = _table()
    offset = np.clip(z, float(_LOWEST), float(_HIGHEST))
    offset *= _KNOTS
    knot = np.rint(offset)
    offset -= knot
    # A NaN takes the first knot, and stays NaN through its offset.
    index = np.fmax(knot, _LOWEST * _KNOTS, out=knot).astype(np.intp)
    index -= _LOWEST * _KNOTS
    log: FloatArray = square.take(index, mode="wrap")
    log *= offset
    log += linear.take(index, mode="wrap", out=knot)
    log *= offset
    log += constant.take(index, mode="wrap", out=knot)
    return np.exp(log, out=log)
