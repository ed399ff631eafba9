"""Quadrature rules for integrands near a standard normal density."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.polynomial.legendre import leggauss

from mixedcog._typing import FloatArray, IntArray
from mixedcog.numerics import spheres, stacked

MAX_DIMENSIONS = 60
MOST_PRODUCT_DIMENSIONS = 4
_MAX_NODES = 1_700_000
_MOST_SHELL_NODES, _MOST_RADII = 200_000, 12
# The errors of this many subjects are allowed to cancel.
_POOLED = 500
_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)

# Nodes on the first axis at each rung, for integrands with one mode and with perhaps several.
_SIZES = {
    True: (3, 5, 7, 10, 14, 20, 29, 42, 62, 92, 138, 206, 310, 464, 696, 1044, 1566),
    False: (9, 15, 23, 35, 53, 79, 119, 179, 269, 403, 605, 907),
}
# From this many nodes, a grid that widens away from its centre does better than Gauss-Hermite.
_FIRST_GRID = {True: 19, False: 9}
_GRID_CORE = 2.0
_HIGHEST_FLOOR = 4
_PRIOR_EDGE = 5.5
_ASPECTS = np.array([0.0, 0.05, 0.12, 0.25, 0.4, 0.6, 1.0])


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

    @cached_property
    def squares(self) -> FloatArray:
        """The products of each two columns of ``affine``, shape ((1 + q)**2, nodes)."""
        return (self.affine[:, :, None] * self.affine[:, None]).reshape(len(self), -1).T


def _tensor(axes: list[FloatArray]) -> FloatArray:
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def _axis(size: int, unimodal: bool, q: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Nodes, log weights, and how far each is towards where a tensor's corners are cut."""
    if size < _FIRST_GRID[unimodal]:
        nodes, weights = hermegauss(size)
        log_weights = np.log(weights / weights.sum())
        depth = log_weights.max() - log_weights
        # More dimensions put more mass in the corners, and its loss does not cancel.
        return nodes, log_weights + 0.5 * nodes**2, depth / max(10.0 + 2 * q, depth.max() + 5)
    # The trapezoid rule in t, where x = sinh(t), copes with long tails and several modes.
    reach = max(3.2 * size**0.5, 0.4 * size) if unimodal else 0.8 * size
    steps, end = np.linspace(-1, 1, size), np.arcsinh(reach / _GRID_CORE)
    spacing = 2 * end * _GRID_CORE / (size - 1)
    log_weights = np.log(spacing * np.cosh(steps * end)) - _LOG_ROOT_TWO_PI
    return _GRID_CORE * np.sinh(steps * end), log_weights, (steps / 1.15) ** 2


def _product_rule(sizes: tuple[int, ...], unimodal: bool) -> Rule:
    axes = zip(*(_axis(size, unimodal, len(sizes)) for size in sizes), strict=True)
    nodes, log_weights, depth = (_tensor(list(part)) for part in axes)
    keep = depth.sum(axis=1) <= 1
    return _normalised(nodes[keep], log_weights[keep].sum(axis=1))


def _normalised(nodes: FloatArray, log_weights: FloatArray) -> Rule:
    # The standard normal density integrates to exactly 1.
    log_weights -= np.log(np.exp(log_weights - 0.5 * (nodes**2).sum(axis=1)).sum())
    return Rule(np.c_[np.ones(len(nodes)), nodes], log_weights, float(np.abs(nodes).max()))


def _spherical_rule(q: int, rung: int) -> Rule:
    """The centre and ``2**rung`` shells, all but the first turned at random."""
    points, shares = spheres.directions(q)
    radii, weights = spheres.radii(q, min(rung + 1, _MOST_RADII))
    # The integrand is further from normal at a larger radius, which so gets more shells.
    copies, need = np.ones(len(radii), dtype=np.intp), weights * radii**4
    for _ in range(2**rung - len(radii)):
        copies[(need / copies).argmax()] += 1
    radii, weights = np.repeat(radii, copies), np.repeat(weights / copies, copies)
    turns = np.concatenate([np.eye(q)[None], spheres.rotations(q, len(radii) - 1, seed=rung)])
    nodes = np.concatenate([np.zeros((1, q)), *(points @ turns * radii[:, None, None])])
    log_weights = np.log(np.r_[1 - weights.sum(), np.outer(weights, shares).ravel()])
    log_weights += 0.5 * (nodes**2).sum(axis=1)
    return Rule(np.c_[np.ones(len(nodes)), nodes], log_weights, float(radii.max()))


class Ladder(ABC):
    """Ever finer rules, built when first needed, and how to judge their error.

    Attributes
    ----------
    tolerance : float
        The error that a fit's log-likelihood may have, for each subject.
    is_random : bool
        Whether its errors are like sampling errors, which an accurate value does not rule out in
        the derivatives.
    follows_ridges : bool
        Whether its axes must be as narrow as if no row were an outlier.
    most_work : (int, int)
        The most cells that an evaluation may cost: this many, and this many for each row.
    """

    tolerance: float
    is_random = False
    follows_ridges = False
    most_work: tuple[int, int] = (20_000_000, 25_000)

    def __init__(self, sizes: list[int]) -> None:
        self._most_nodes = sizes
        self._rules: dict[int, Rule] = {}

    def __len__(self) -> int:
        return len(self._most_nodes)

    def most_nodes(self, rung: int) -> int:
        """A bound on the size of a rule, without building it."""
        return self._most_nodes[rung]

    def __getitem__(self, rung: int) -> Rule:
        if rung not in self._rules:
            self._rules[rung] = self._build(rung)
        return self._rules[rung]

    @abstractmethod
    def _build(self, rung: int) -> Rule: ...

    def axes(self, precision: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Factors of the inverses of (q, q, C, n) precisions, and their log-determinants."""
        # A point far out can overflow; its likelihood is then NaN, and it is rejected.
        sizes, axes = stacked.eigh(np.where(np.isfinite(precision), precision, 0.0))
        sd = 1 / np.sqrt(sizes)
        return axes * sd, np.log(sd).sum(axis=0)

    def pooled(self, count: int) -> int:
        """Over how many subjects errors may cancel, given how many there are here."""
        return min(count, _POOLED)

    def error(self, differences: FloatArray, weights: FloatArray) -> FloatArray:
        """From subjects' differences between two rungs, (..., n), the share of the error allowed.

        Differences may cancel, but twice the total that chance would give them counts too.
        """
        shares, pooled = weights / weights.sum(), self.pooled(len(weights))
        total = np.abs(differences @ shares) * min(len(weights) / pooled, 1.0) ** 0.5
        by_chance = np.sqrt(differences**2 @ shares / pooled)
        return np.asarray(np.maximum(total, 2 * by_chance) / self.tolerance)

    def floor(self, axes: FloatArray, accuracy: float) -> IntArray:
        """The lowest rung at which a check means anything, given (C, q, q, n) axes."""
        return np.ones(axes.shape[-1], dtype=np.intp)

    def suited(self, axes: FloatArray, reach: Callable[[], FloatArray]) -> Ladder:
        """The ladder that suits these axes, which move the linear predictors this far."""
        return self


class ProductLadder(Ladder):
    """Products of rules for each axis. Axes that matter gain nodes at every rung.

    ``aspect`` is each axis's share of the first axis's nodes. The less the data say
    along an axis, the nearer the integrand is to a normal density, and the fewer it needs.
    """

    tolerance = 0.01 / 500

    def __init__(self, aspect: tuple[float, ...], unimodal: bool) -> None:
        self._unimodal = unimodal
        every = (
            tuple(max(round(2 + (first - 2) * x), 2 + rung * (x > 0), 3) for x in aspect)
            for rung, first in enumerate(_SIZES[unimodal])
        )
        self._sizes = [sizes for sizes in every if math.prod(sizes) <= _MAX_NODES]
        super().__init__([math.prod(sizes) for sizes in self._sizes])

    def _build(self, rung: int) -> Rule:
        if rung == 0 and self._unimodal and len(self._sizes[0]) > 1:
            # Of the same degree as three nodes an axis, with fewer in all.
            return _spherical_rule(len(self._sizes[0]), 0)
        return _product_rule(self._sizes[rung], self._unimodal)

    def floor(self, axes: FloatArray, accuracy: float) -> IntArray:
        floor = np.ones(axes.shape[-1], dtype=np.intp)
        if not self._unimodal:
            # Another mode can lie wherever the prior has mass, so the finer grid must reach there.
            narrowest = np.linalg.norm(axes[:, :, 0], axis=1).min(axis=0)
            needed = np.sqrt(-2 * np.log(accuracy)) / narrowest
            for rung in range(2, min(_HIGHEST_FLOOR + 1, len(self) - 1)):
                floor[needed > self[rung].reach] = rung
        return floor

    def suited(self, axes: FloatArray, reach: Callable[[], FloatArray]) -> Ladder:
        first, *others = reach()
        ratios = np.nan_to_num(np.array(others) / first, nan=1.0) * (0.65 if self._unimodal else 1)
        aspect = (1.0, *_ASPECTS[_ASPECTS[:-1].searchsorted(ratios - 1e-3)].tolist())
        return ladder(len(aspect), self._unimodal, aspect)


class RidgeLadder(Ladder):
    """Grids for heavy tails in three or four dimensions, where equal axes would cost too much.

    Each row puts a narrow ridge across the posterior, wherever it would be fitted. So the grid's
    spacing is the same on every axis, in ridges' widths, and its ``ends`` are the prior's.
    """

    tolerance = ProductLadder.tolerance
    follows_ridges = True
    most_work = (20_000_000, 100_000)

    def __init__(self, ends: tuple[float, ...]) -> None:
        self._ends = np.array(ends)
        sizes = (int(np.prod(2 * self._halves(rung) + 1)) for rung in range(12))
        super().__init__([size for size in sizes if size <= _MAX_NODES])

    @staticmethod
    def _shape(rung: int) -> tuple[float, float]:
        """The spacing at the centre, and the distance from which it widens."""
        return 1.4 * 0.84**rung, 2.0 * 1.2**rung

    def _halves(self, rung: int) -> IntArray:
        spacing, core = self._shape(rung)
        return np.asarray(np.arcsinh(self._ends / core) * core / spacing).astype(np.intp)

    def _build(self, rung: int) -> Rule:
        spacing, core = self._shape(rung)
        steps = _tensor([np.arange(-x, x + 1) * spacing / core for x in self._halves(rung)])
        steps = steps[((core * np.sinh(steps) / self._ends) ** 2).sum(axis=1) <= 1]
        return _normalised(core * np.sinh(steps), np.log(np.cosh(steps)).sum(axis=1))

    def suited(self, axes: FloatArray, reach: Callable[[], FloatArray]) -> Ladder:
        narrow = np.quantile(np.nan_to_num(np.linalg.norm(axes, axis=1)), 0.05, axis=(0, 2))
        widths = 1.25 ** np.ceil(np.log(np.clip(narrow, 0.1, 1.0)) / np.log(0.8))
        return ladder(len(widths), False, tuple((_PRIOR_EDGE * widths).tolist()))


class SphericalLadder(Ladder):
    """Shells of points about the centre, twice as many at each rung.

    Each rule is exact for polynomials of degree 5, as the Hessian needs: a score in a variance is
    quadratic in the effects. What error is left depends on how the shells are turned. They are
    turned differently for each subject, so that it cancels.
    """

    tolerance = 0.1 / 500
    most_work = (20_000_000, 20_000)
    is_random = True

    def __init__(self, dimensions: int, unimodal: bool) -> None:
        # Small rules can agree with each other, and yet all miss a heavy tail.
        self._floor = 1 if unimodal else 4
        self._dimensions, size = dimensions, len(spheres.directions(dimensions)[0])
        count = (_MOST_SHELL_NODES // size).bit_length()
        super().__init__([1 + size * 2**rung for rung in range(count)])

    def _build(self, rung: int) -> Rule:
        return _spherical_rule(self._dimensions, rung)

    def axes(self, precision: FloatArray) -> tuple[FloatArray, FloatArray]:
        # A triangular factor, unlike eigenvectors, moves smoothly with the parameters.
        inverse, log_determinant = stacked.invert(precision)
        turns = self._turns[np.arange(precision.shape[-1]) % _POOLED]
        turned = stacked.cholesky(inverse).transpose(2, 3, 0, 1) @ turns
        return turned.transpose(2, 3, 0, 1), -0.5 * log_determinant

    @cached_property
    def _turns(self) -> FloatArray:
        return spheres.rotations(self._dimensions, _POOLED, seed=len(self))

    def pooled(self, count: int) -> int:
        return _POOLED

    def floor(self, axes: FloatArray, accuracy: float) -> IntArray:
        return np.full(axes.shape[-1], self._floor)


@lru_cache(maxsize=32)
def ladder(dimensions: int, unimodal: bool, aspect: tuple[float, ...] | None = None) -> Ladder:
    """The shared ladder for integrands with one mode, or perhaps several."""
    if dimensions > MOST_PRODUCT_DIMENSIONS:
        return SphericalLadder(dimensions, unimodal)
    if dimensions > 2 and not unimodal:
        return RidgeLadder(aspect or (3 * _PRIOR_EDGE, *[1.5 * _PRIOR_EDGE] * (dimensions - 1)))
    return ProductLadder(aspect or (1.0,) * dimensions, unimodal)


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
