"""Linear algebra on many small matrices, stacked along the last axis.

With the stack last, each operation is a few long vector operations, where
``numpy.linalg`` would call LAPACK once for every matrix.
"""

import numpy as np

from mixedcog._typing import FloatArray

# Matrices wider than this are faster one at a time: in products, and in inverses.
_WIDE, _WIDE_INVERSE = 12, 64
# Up to this many inner products are faster one at a time than as a product of matrices.
_FEW_DOTS = 25
_NEGLIGIBLE = np.exp(-199.0)


def invert(matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Inverses and log-determinants of positive definite matrices, shaped (q, q, ...)."""
    if len(matrices) > _WIDE_INVERSE:
        sign, log_determinant = np.linalg.slogdet(matrices.T)
        if (sign > 0).all():
            return np.ascontiguousarray(np.linalg.inv(matrices.T).T), log_determinant.T
    work = matrices.copy()
    pivots = np.empty(matrices.shape[1:])
    for k in range(len(work)):
        pivots[k] = work[k, k]
        reciprocal = 1 / work[k, k]
        column = work[k].copy()
        scaled = column * reciprocal
        work -= column[:, None] * scaled
        work[k] = work[:, k] = scaled
        work[k, k] = -reciprocal
    return np.negative(work, out=work), np.log(pivots).sum(axis=0)


def add_identity(matrices: FloatArray, amount: FloatArray | float = 1.0) -> FloatArray:
    """Add to the diagonals of (q, q, ...) matrices in place, and return them."""
    for k in range(len(matrices)):
        matrices[k, k] += amount
    return matrices


def cholesky(matrices: FloatArray) -> FloatArray:
    """Lower triangular factors of (q, q, ...) matrices; NaN for any that is not definite."""
    work = matrices.copy()
    for k in range(len(work)):
        work[k:, k] /= np.sqrt(work[k, k])
        work[k, k + 1 :] = 0.0
        work[k + 1 :, k + 1 :] -= work[k + 1 :, None, k] * work[None, k + 1 :, k]
    return work


def eigh(matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Eigenvalues, largest first, and eigenvectors as columns, of symmetric (q, q, ...) arrays."""
    if len(matrices) == 1:
        return matrices[0], np.ones_like(matrices)
    if len(matrices) > 2:
        sizes, axes = np.linalg.eigh(-matrices.T)
        return -sizes.T, axes.T.swapaxes(0, 1)
    (a, b), (_, d) = matrices
    half = (a - d) / 2
    angle, largest = np.arctan2(b, half) / 2, (a + d) / 2 + np.sqrt(half * half + b * b)
    slope = np.tan(angle)
    cosine = 1 / np.sqrt(1 + slope * slope)
    sine = slope * cosine
    sizes = np.array([largest, (a * d - b * b) / largest])
    return sizes, np.array([[cosine, -sine], [sine, cosine]])


def product(left: FloatArray, right: FloatArray) -> FloatArray:
    """``left @ right`` for stacks shaped (..., a, b, n) and (..., b, c, n); either n may be 1."""
    if left.shape[-1] == 1:
        flat = left[..., 0] @ right.reshape(*right.shape[:-2], -1)
        return flat.reshape(*flat.shape[:-1], *right.shape[-2:])
    if left.shape[-2] > _WIDE:
        left, right = (np.ascontiguousarray(np.moveaxis(x, -1, -3)) for x in (left, right))
        return np.ascontiguousarray(np.moveaxis(left @ right, -3, -1))
    result: FloatArray = np.einsum("...abn,...bcn->...acn", left, right)
    return result


def apply(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """``matrix @ vector`` for stacks shaped (a, b, n or 1) and (..., b, n)."""
    if matrices.shape[-1] == 1:
        return matrices[..., 0] @ vectors
    if matrices.shape[1] > _WIDE and vectors.ndim > 2 and vectors.shape[-1] > 1:
        applied = product(vectors.reshape(-1, *vectors.shape[-2:]), matrices.swapaxes(0, 1))
        return applied.reshape(*vectors.shape[:-2], *applied.shape[-2:])
    result: FloatArray = np.einsum("abn,...bn->...an", matrices, vectors)
    return result


def sandwich(outer: FloatArray, matrices: FloatArray) -> FloatArray:
    """``outer @ matrix @ outer.T`` for stacks shaped (a, b, n or 1) and (..., b, b, n)."""
    return apply(outer, product(outer, matrices))


def dots(left: FloatArray, right: FloatArray) -> FloatArray:
    """The inner product of every row of (..., a, n) with every row of (..., b, n)."""
    if left.shape[-2] * right.shape[-2] > _FEW_DOTS:
        return left @ right.swapaxes(-1, -2)
    return np.asarray(np.vecdot(left[..., None, :], right[..., None, :, :]))


def log_sum_exp(values: FloatArray, axis: int) -> tuple[FloatArray, FloatArray]:
    """The log of the sum of exponentials along an axis, and each term's share of it."""
    top = values.max(axis=axis, keepdims=True)
    # The floor keeps negligible shares out of the slow subnormal range. They must then be exactly
    # 0, since the derivatives that they weigh can be vast.
    shares = np.exp(np.maximum(values - top, -200.0))
    shares -= _NEGLIGIBLE
    np.maximum(shares, 0.0, out=shares)
    total = shares.sum(axis=axis, keepdims=True)
    shares /= total
    return (top + np.log(total)).squeeze(axis), shares
