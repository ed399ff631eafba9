"""Recognise the numbers that surveys and registers put in place of a missing value."""

import numpy as np

from mixedcog._typing import FloatArray

# 99, 98, 88, 77, 999, 998 and so on, to nine digits.
_LONG = [10**n - k for n in range(2, 10) for k in range(1, 6)]
_LONG += [digit * (10**n // 9) for n in range(2, 10) for digit in (6, 7, 8)]
_LONG_CODES = np.array([*_LONG, 555, 99.9, 999.9, 99.99])
MISSING_CODES = np.r_[_LONG_CODES, -_LONG_CODES, -9.9, np.arange(-9, 0)]
# These are codes only beside a short scale, such as 0-3.
_ONE_DIGIT_CODES = (8, 9)
_SHORT_SCALE_TOP = 5
# These are codes under whole numbers that start at 0, however far those run.
_FAR_BELOW_ZERO = -np.r_[8, 9, _LONG]


def stray_code(values: FloatArray, counts: FloatArray, share: float = 0.2) -> float | None:
    """A usual missing-value code that lies apart from all other values, if there is one.

    Parameters
    ----------
    values, counts : ndarray
        A column's sorted distinct values, and how many rows have each.
    share : float
        The least gap, as a share of the other values' range.
    """
    if {values[0], values[-1]}.isdisjoint((*MISSING_CODES, *_ONE_DIGIT_CODES)):
        return None
    is_code = np.isin(values, MISSING_CODES)
    others = values[~is_code]
    if len(others) < 2:
        return None
    spread, step = others[-1] - others[0], np.quantile(np.diff(others), 0.9)
    for code in values[is_code & ((values < others[0]) | (values > others[-1]))]:
        # Values that run up to the code through other code-like values are no gap.
        low, high = sorted((code, others[0] if code < others[0] else others[-1]))
        gap = np.diff(values[(values >= low) & (values <= high)]).max()
        # One row, or a negative value among negative ones, may be a tail unless it is far out.
        may_be_tail = code < others[0] < 0 or counts[values == code][0] == 1
        if gap > max(spread if may_be_tail else share * spread, 2 * step):
            return float(code)
    return _pile_below_zero(values, counts, others) or _digit_above_scale(others, values, counts)


def _pile_below_zero(values: FloatArray, counts: FloatArray, others: FloatArray) -> float | None:
    """A negative code under a long scale that starts at 0. A near one, as -1, needs a pile."""
    if values[0] >= 0 or others[0] < 0 or len(others) < 10 or np.median(np.diff(others)) != 1:
        return None
    if values[0] in _FAR_BELOW_ZERO and values[values < 0].max() in _FAR_BELOW_ZERO:
        return float(values[0])
    is_alone = values[1] >= 0 or values[1] - values[0] > 1
    return float(values[0]) if is_alone and counts[0] >= max(5, 2 * counts[1]) else None


def _digit_above_scale(others: FloatArray, values: FloatArray, counts: FloatArray) -> float | None:
    """An occasional 8 or 9 above a short scale with no gaps."""
    is_digit = np.isin(values, _ONE_DIGIT_CODES)
    scale = others[~np.isin(others, _ONE_DIGIT_CODES)]
    is_short = len(scale) > 1 and scale[-1] <= _SHORT_SCALE_TOP and (np.diff(scale) == 1).all()
    rows = counts[is_digit].sum()
    if not (is_short and is_digit[-1] and rows < 0.1 * counts.sum()):
        return None
    # A row or two could be the tail of a count.
    return float(values[-1]) if rows > 2 or values[-1] > 2.5 * scale[-1] else None
