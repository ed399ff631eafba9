"""Quadrature rules for integrands near a standard normal density."""

from dataclasses import dataclass
from functools import cache, reduce

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.polynomial.legendre import leggauss

from mixedcog._typing import FloatArray

MAX_DIMENSIONS = 4
_MAX_NODES = 400_000
_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)

# Gauss-Hermite nodes on each axis. The axes come in order of how much the data say
# about them, and the less they say, the nearer the integrand is to a normal density.
_HERMITE_SIZES = (
    (3, 3, 3, 3),
    (5, 4, 3, 3),
    (7, 5, 4, 4),
    (10, 7, 5, 5),
    (14, 9, 7, 6),
    (20, 12, 9, 7),
    (30, 17, 12, 9),
)
# Spacing and reach, in standard deviations, of grids that widen away from their centre.
_GRIDS = (
    (1.0, 9.0),
    (0.72, 12.0),
    (0.52, 18.0),
    (0.38, 27.0),
    (0.27, 40.0),
    (0.19, 60.0),
    (0.135, 90.0),
    (0.095, 135.0),
    (0.067, 200.0),
    (0.047, 300.0),
    (0.03, 450.0),
    (0.015, 700.0),
)
_GRID_CORE = 2.0
_FIRST_GRID_AFTER_HERMITE = 4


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


def _rule(nodes: FloatArray, log_weights: FloatArray) -> Rule:
    return Rule(np.c_[np.ones(len(nodes)), nodes], log_weights, float(np.abs(nodes).max()))


def _hermite(sizes: tuple[int, ...]) -> Rule:
    axes = [hermegauss(size) for size in sizes]
    weights = reduce(np.multiply.outer, [w / w.sum() for _, w in axes]).ravel()
    keep = weights > min(1e-7, 1e-3 * axes[0][1].min())
    nodes, weights = _tensor([x for x, _ in axes])[keep], weights[keep]
    return _rule(nodes, np.log(weights / weights.sum()) + 0.5 * (nodes**2).sum(axis=1))


def _half_width(spacing: float, reach: float) -> int:
    return int(np.ceil(_GRID_CORE * np.arcsinh(reach / _GRID_CORE) / spacing))


def _grid(dimensions: int, spacing: float, reach: float) -> Rule:
    """The trapezoid rule in t, where x = sinh(t): for heavy tails and several modes."""
    half = _half_width(spacing, reach)
    steps = _tensor([np.arange(-half, half + 1.0)] * dimensions)
    t = steps[(steps**2).sum(axis=1) <= (1.15 * half) ** 2] * (spacing / _GRID_CORE)
    log_weights = (np.log(spacing * np.cosh(t)) - _LOG_ROOT_TWO_PI).sum(axis=1)
    return _rule(_GRID_CORE * np.sinh(t), log_weights)


class Ladder:
    """Ever finer rules, each built when first needed."""

    def __init__(self, dimensions: int, unimodal: bool) -> None:
        self._dimensions = dimensions
        self._hermite = _HERMITE_SIZES if unimodal else ()
        grids = _GRIDS[_FIRST_GRID_AFTER_HERMITE:] if unimodal else _GRIDS
        self._grids = [g for g in grids if (2 * _half_width(*g)) ** dimensions < 2 * _MAX_NODES]
        self._rules: dict[int, Rule] = {}

    def __len__(self) -> int:
        return len(self._hermite) + len(self._grids)

    def most_nodes(self, level: int) -> int:
        """A bound on the size of a rule, without building it."""
        if level < len(self._hermite):
            return int(np.prod(self._hermite[level][: self._dimensions]))
        return int(
            (2 * _half_width(*self._grids[level - len(self._hermite)]) + 1) ** self._dimensions
        )

    def __getitem__(self, level: int) -> Rule:
        if level not in self._rules:
            self._rules[level] = (
                _hermite(self._hermite[level][: self._dimensions])
                if level < len(self._hermite)
                else _grid(self._dimensions, *self._grids[level - len(self._hermite)])
            )
        return self._rules[level]


@cache
def ladder(dimensions: int, unimodal: bool) -> Ladder:
    """The shared ladder of rules for integrands with one mode, or perhaps several."""
    return Ladder(dimensions, unimodal)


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
