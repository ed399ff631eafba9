"""Linear algebra on many small matrices, stacked along the last axis.

With the stack last, each operation is a few long vector operations, where
``numpy.linalg`` would call LAPACK once for every matrix.
"""

import numpy as np

from mixedcog._typing import FloatArray


def invert(matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Inverses and log-determinants of positive definite matrices, shaped (q, q, ...)."""
    work = matrices.copy()
    determinant = np.ones(matrices.shape[2:])
    for k in range(len(work)):
        determinant *= work[k, k]
        reciprocal = 1 / work[k, k]
        column = work[k].copy()
        scaled = column * reciprocal
        work -= column[:, None] * scaled
        work[k] = work[:, k] = scaled
        work[k, k] = -reciprocal
    return np.negative(work, out=work), np.log(determinant)


def add_identity(matrices: FloatArray, amount: FloatArray | float = 1.0) -> FloatArray:
    """Add to the diagonals of (q, q, ...) matrices in place, and return them."""
    for k in range(len(matrices)):
        matrices[k, k] += amount
    return matrices


def sandwich(outer: FloatArray, matrices: FloatArray) -> FloatArray:
    """``outer @ matrix @ outer.T`` for each of the (q, q, n) matrices."""
    size, _, count = matrices.shape
    half = outer @ matrices.reshape(size, size * count)
    return outer @ half.reshape(len(outer), size, count)


def product(left: FloatArray, right: FloatArray) -> FloatArray:
    """``left @ right`` for stacks shaped (..., a, b, n) and (..., b, c, n)."""
    result: FloatArray = np.einsum("...abn,...bcn->...acn", left, right)
    return result


def apply(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """``matrix @ vector`` for stacks shaped (a, b, n) and (..., b, n)."""
    result: FloatArray = np.einsum("abn,...bn->...an", matrices, vectors)
    return result


def log_sum_exp(values: FloatArray, axis: int) -> tuple[FloatArray, FloatArray]:
    """The log of the sum of exponentials along an axis, and each term's share of it."""
    top = values.max(axis=axis, keepdims=True)
    # The floor keeps negligible shares out of the slow subnormal range.
    shares = np.exp(np.maximum(values - top, -200.0))
    total = shares.sum(axis=axis, keepdims=True)
    shares /= total
    return (top + np.log(total)).squeeze(axis), shares
