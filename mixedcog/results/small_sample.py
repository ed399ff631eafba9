"""Satterthwaite's degrees of freedom, as lmerTest has them.

Each function takes the slopes that a REML fit keeps, and a factor of the covariance of some
linear combinations in the coordinates of the fit's own.
"""

import numpy as np
from scipy.special import chdtri, stdtrit

from mixedcog._typing import FloatArray


def degrees(slopes: FloatArray, root: FloatArray) -> FloatArray:
    """Those of each combination; infinite for one that involves more than the fixed effects."""
    own, others = np.split(root, [slopes.shape[1]], axis=1)
    changes = np.einsum("rma,ma->mr", own @ slopes, own)
    with np.errstate(all="ignore"):
        found = 2 * (own**2).sum(axis=1) ** 2 / (changes**2).sum(axis=1)
    return np.where((others != 0).any(axis=1), np.inf, found)


def joint_degrees(slopes: FloatArray, root: FloatArray) -> float:
    """The denominator's in a joint F test, from those of uncorrelated combinations."""
    if not np.isfinite(root).all():
        return np.nan
    axes, sizes, _ = np.linalg.svd(root, full_matrices=False)
    each = degrees(slopes, axes[:, sizes > 1e-11 * sizes[0]].T @ root)
    if len(each) == 1 or np.isinf(each).all():
        return float(each[0])
    if (each <= 2).any():
        return 2.0
    mean = (1 + 2 / (each - 2)).sum()
    return float(2 * mean / (mean - len(each)))


def t_bounds(
    values: FloatArray, errors: FloatArray, df: FloatArray | float, alpha: float
) -> FloatArray:
    """Intervals, (m, 2), from the t distribution."""
    return np.asarray(values[:, None] + np.outer(stdtrit(df, 1 - alpha / 2) * errors, [-1, 1]))


def variance_bounds(values: FloatArray, errors: FloatArray, alpha: float) -> FloatArray:
    """Intervals, (m, 2), from the scaled chi-square that has each variance's standard error."""
    with np.errstate(all="ignore"):
        df = np.maximum(2 * (values / errors) ** 2, 1.0)[:, None]
        return np.asarray(df * values[:, None] / chdtri(df, [alpha / 2, 1 - alpha / 2]))
