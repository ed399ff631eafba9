"""Quadrature rules for integrands near a standard normal density."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.polynomial.legendre import leggauss

from mixedcog._typing import FloatArray

MAX_DIMENSIONS = 4
_MAX_NODES = 1_700_000
_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)

# Nodes on the first axis at each level, for integrands with one mode and with perhaps several.
_SIZES = {
    True: (3, 5, 7, 10, 14, 20, 29, 42, 62, 92, 138, 206, 310, 464, 696, 1044, 1566),
    False: (9, 15, 23, 35, 53, 79, 119, 179, 269, 403, 605, 907),
}
# From this many nodes, a grid that widens away from its centre does better than Gauss-Hermite.
_FIRST_GRID = {True: 19, False: 9}
_GRID_CORE = 2.0


@dataclass(frozen=True, eq=False)
class Rule:
    """Nodes x and weights w, with ``sum(w f(x))`` near ``(2 pi)**(-q/2)`` times the integral of f.

    Attributes
    ----------
    affine : ndarray, shape (nodes, 1 + q)
        A 1 and then the coordinates, ready for an affine map.
    log_weights : ndarray, shape (nodes,)
    reach : float
        Distance of the furthest node.
    """

    affine: FloatArray
    log_weights: FloatArray
    reach: float

    def __len__(self) -> int:
        return len(self.log_weights)


def _tensor(axes: list[FloatArray]) -> FloatArray:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def _axis(size: int, unimodal: bool) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Nodes, log weights, and how far each is towards where a tensor's corners are cut."""
    if size < _FIRST_GRID[unimodal]:
        nodes, weights = hermegauss(size)
        log_weights = np.log(weights / weights.sum())
        depth = log_weights.max() - log_weights
        return nodes, log_weights + 0.5 * nodes**2, depth / max(14.0, depth.max() + 5)
    # The trapezoid rule in t, where x = sinh(t), copes with long tails and several modes.
    reach = max(3.2 * size**0.5, 0.4 * size) if unimodal else 0.8 * size
    steps, end = np.linspace(-1, 1, size), np.arcsinh(reach / _GRID_CORE)
    spacing = 2 * end * _GRID_CORE / (size - 1)
    log_weights = np.log(spacing * np.cosh(steps * end)) - _LOG_ROOT_TWO_PI
    return _GRID_CORE * np.sinh(steps * end), log_weights, (steps / 1.15) ** 2


def _product_rule(sizes: tuple[int, ...], unimodal: bool) -> Rule:
    axes = zip(*(_axis(size, unimodal) for size in sizes), strict=True)
    nodes, log_weights, depth = (_tensor(list(part)) for part in axes)
    keep = depth.sum(axis=1) <= 1
    nodes, log_weights = nodes[keep], log_weights[keep].sum(axis=1)
    # The standard normal density integrates to exactly 1.
    log_weights -= np.log(np.exp(log_weights - 0.5 * (nodes**2).sum(axis=1)).sum())
    return Rule(np.c_[np.ones(len(nodes)), nodes], log_weights, float(np.abs(nodes).max()))


class Ladder:
    """Ever finer rules, built when first needed. Axes that matter gain nodes at every level."""

    def __init__(self, aspect: tuple[float, ...], unimodal: bool) -> None:
        self._unimodal = unimodal
        self._sizes: list[tuple[int, ...]] = []
        for level, first in enumerate(_SIZES[unimodal]):
            sizes = tuple(
                max(round(2 + (first - 2) * ratio), 2 + level * (ratio > 0), 3) for ratio in aspect
            )
            if np.prod(sizes) <= _MAX_NODES:
                self._sizes.append(sizes)
        self._rules: dict[int, Rule] = {}

    def __len__(self) -> int:
        return len(self._sizes)

    def most_nodes(self, level: int) -> int:
        """A bound on the size of a rule, without building it."""
        return int(np.prod(self._sizes[level]))

    def __getitem__(self, level: int) -> Rule:
        if level not in self._rules:
            self._rules[level] = _product_rule(self._sizes[level], self._unimodal)
        return self._rules[level]


@lru_cache(maxsize=16)
def ladder(dimensions: int, unimodal: bool, aspect: tuple[float, ...] | None = None) -> Ladder:
    """The shared ladder for integrands with one mode, or perhaps several.

    ``aspect`` is each axis's share of the first axis's nodes. The less the data say
    along an axis, the nearer the integrand is to a normal density, and the fewer it needs.
    """
    return Ladder(aspect or (1.0,) * dimensions, unimodal)


def normal_grid(spread: float) -> tuple[FloatArray, FloatArray]:
    """Standard normal nodes and weights for averaging a sigmoid of ``spread`` times the node."""
    if spread == 0:
        return np.zeros(1), np.ones(1)
    half = int(np.ceil(6.4 * np.clip(spread / 0.7, 1.25, 200.0)))
    nodes = np.linspace(-6.4, 6.4, 2 * half + 1)
    weights = np.exp(-0.5 * nodes**2)
    return nodes, weights / weights.sum()


_LEGENDRE_NODES, _LEGENDRE_WEIGHTS = leggauss(4)


def panel_nodes(edges: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Gauss-Legendre nodes and weights, one row for each interval between the edges."""
    half = np.diff(edges)[:, None] / 2
    return edges[:-1, None] + half * (1 + _LEGENDRE_NODES), half * _LEGENDRE_WEIGHTS
