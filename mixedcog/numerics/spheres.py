"""Points on a sphere, and radii, from which rules in many dimensions are built."""

from functools import lru_cache

import numpy as np
from scipy.special import roots_genlaguerre

from mixedcog._typing import FloatArray

_MOST_RUNS = 512


@lru_cache(maxsize=64)
def _corners(dimensions: int) -> FloatArray:
    """Corners of a cube, few but balanced in every five coordinates: a fractional factorial."""
    # Each column is a product of basic factors, and no four columns multiply to a constant.
    columns, pairs, taken = [0], {0}, {0}
    for column in range(_MOST_RUNS):
        if len(columns) < dimensions and column not in taken:
            taken |= {column ^ pair for pair in pairs}
            pairs |= {column ^ other for other in columns}
            columns.append(column)
    # Past about 20 columns there are no more such, and the balance is in every three.
    spare = np.random.default_rng(0).permutation(np.setdiff1d(np.arange(_MOST_RUNS), columns))
    columns += spare[: dimensions - len(columns)].tolist()
    runs = np.arange(2 ** max(columns).bit_length())
    half = 1.0 - 2.0 * (np.bitwise_count(runs[:, None] & np.array(columns)) % 2)
    return np.concatenate([half, -half])


def directions(dimensions: int) -> tuple[FloatArray, FloatArray]:
    """Unit vectors and weights that average polynomials of degree 5 over a sphere."""
    if dimensions == 2:
        angles = np.pi / 3 * np.arange(6)
        return np.c_[np.cos(angles), np.sin(angles)], np.full(6, 1 / 6)
    corners, axes = _corners(dimensions), np.eye(dimensions)
    weights = np.repeat([dimensions / len(corners), 1 / dimensions], [len(corners), 2 * dimensions])
    return np.concatenate([corners / np.sqrt(dimensions), axes, -axes]), weights / (dimensions + 2)


def radii(dimensions: int, count: int) -> tuple[FloatArray, FloatArray]:
    """A Gauss rule for the length of a standard normal vector. The rest of the weight is at 0."""
    halves, weights = roots_genlaguerre(count, dimensions / 2)
    return np.sqrt(2 * halves), weights / weights.sum() * dimensions / (2 * halves)


def rotations(dimensions: int, count: int, seed: int) -> FloatArray:
    """Orthogonal matrices from the uniform distribution, shape (count, q, q)."""
    normal = np.random.default_rng(seed).standard_normal((count, dimensions, dimensions))
    axes, triangle = np.linalg.qr(normal)
    return np.asarray(axes * np.sign(triangle.diagonal(0, 1, 2))[:, None])
