"""A costly smooth function of very many values, through a table."""

from collections.abc import Callable

import numpy as np

from mixedcog._typing import FloatArray

# Cubics at this spacing match a function that bends on a scale of 1 to about 1e-10.
_SPACING = 1 / 128
# The table must be this many times smaller than the job to pay for itself.
_SAVING = 4
# The cubic through values at -1, 0, 1 and 2, from the highest power down.
_CUBIC = np.linalg.inv(np.vander([-1.0, 0.0, 1.0, 2.0]))


def tabulated(function: Callable[[FloatArray], FloatArray], x: FloatArray) -> FloatArray:
    """``function(x)`` for an element-wise function that is smooth on a scale of 1."""
    if not x.size or not _SAVING * (np.ptp(x) / _SPACING + 200) < x.size:
        return function(x)
    position = x / _SPACING
    cell = np.floor(position)
    first, fraction = cell.min(), position - cell
    values = function(np.arange(first - 1, cell.max() + 3) * _SPACING)
    powers = _CUBIC @ np.lib.stride_tricks.sliding_window_view(values, 4).T
    index = (cell - first).astype(np.intp)
    result: FloatArray = powers[0].take(index)
    for coefficients in powers[1:]:
        result *= fraction
        result += coefficients.take(index)
    return result
