"""A smooth function of two variables at very many points, from its values at a few."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.polynomial.chebyshev import chebpts1, chebvander

from mixedcog._typing import FloatArray

# The numbers of nodes in x that are tried; y takes half as many.
_SIZES = (20, 40, 80)
# The last coefficients must be under this share of the largest value.
_TOLERANCE = 1e-8


class _Axis:
    """Chebyshev nodes across some points; one node if they are all alike."""

    def __init__(self, points: FloatArray, size: int) -> None:
        low, high = points.min(), points.max()
        self._points, self._middle, self._half = points, (low + high) / 2, (high - low) / 2
        self.size = size if self._half > 1e-12 * (1 + abs(high)) else 1
        unit = chebpts1(self.size)
        self.nodes = self._middle + self._half * unit
        self.to_coefficients = np.linalg.inv(chebvander(unit, self.size - 1))

    @cached_property
    def basis(self) -> FloatArray:
        """The polynomials at the points, on a first axis."""
        unit = (self._points - self._middle) / (self._half or 1.0)
        return np.moveaxis(np.asarray(chebvander(unit, self.size - 1), float), -1, 0)


class Surface:
    """Chebyshev interpolation at the points ``x``, (runs, n), and ``y``, (n,).

    Attributes
    ----------
    x, y : ndarray, shape (nodes,)
    """

    def __init__(self, x: FloatArray, y: FloatArray, size: int) -> None:
        self._x, self._y = _Axis(x, size), _Axis(y, size // 2)
        self.x, self.y = (grid.ravel() for grid in np.meshgrid(self._x.nodes, self._y.nodes))

    @classmethod
    def of(
        cls, function: Callable[[FloatArray, FloatArray], FloatArray], x: FloatArray, y: FloatArray
    ) -> Surface | None:
        """The smallest that is accurate for a function; None if none saves any work."""
        for size in _SIZES:
            surface = cls(x, y, size)
            if len(surface.x) > x.size:
                break
            values = function(surface.x, surface.y)
            sizes = np.abs(surface._coefficients(values))
            tail = max(sizes[:, 1:][:, -2:].max(initial=0), sizes[1:][-2:].max(initial=0))
            if tail <= _TOLERANCE * np.abs(values).max():
                return surface
        return None

    def _coefficients(self, values: FloatArray) -> FloatArray:
        grid = values.reshape(self._y.size, self._x.size)
        return np.asarray(self._y.to_coefficients @ grid @ self._x.to_coefficients.T)

    def at_points(self, values: FloatArray) -> FloatArray:
        """The function at every point, from its values at the nodes."""
        along_x = np.tensordot(self._coefficients(values), self._x.basis, 1)
        return np.asarray(np.einsum("jcn,jn->cn", along_x, self._y.basis))

    def at_nodes(self, weights: FloatArray) -> FloatArray:
        """Weights of the nodes, (runs, nodes), that give each run's weighted sum of its points."""
        moments = (weights[:, None] * self._y.basis) @ self._x.basis.transpose(1, 2, 0)
        grid = self._y.to_coefficients.T @ moments @ self._x.to_coefficients
        return np.asarray(grid.reshape(len(weights), -1))
