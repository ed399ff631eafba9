"""The regular grid that scores lie on, found in a way that no unit or origin changes."""

from typing import NamedTuple

import numpy as np

from mixedcog._typing import BoolArray, FloatArray

#: The most scores that each get a probability.
MAX_SCORES = 2001
_MAX_STEPS = 100_000
# In steps: how far single precision moves a score, and how far rounding for print may.
_EXACT, _ROUNDED = 1e-3, 0.21
# Scores are taken as rounded from a grid only if chance is less likely than this to put them there.
_CHANCE = 1e-6
# Scores between the steps are strays while the others outnumber them this many times.
_RARE = 10


class Grid(NamedTuple):
    """Scores a whole number of ``step`` from ``origin``."""

    origin: float
    step: float

    def position(self, y: FloatArray) -> FloatArray:
        """The number of steps to the nearest point."""
        return np.rint((y - self.origin) / self.step)

    def holds(self, y: FloatArray, within: float = _ROUNDED) -> BoolArray:
        """Which scores are at a point, but for rounding."""
        return np.abs((y - self.origin) / self.step - self.position(y)) <= within

    def points(self, low: float, high: float, seen: FloatArray) -> FloatArray | None:
        """Every point in a range, written as in ``seen`` if it is there; None if too many."""
        first = np.ceil((low - self.origin) / self.step - _ROUNDED)
        last = np.floor((high - self.origin) / self.step + _ROUNDED)
        if last - first >= MAX_SCORES:
            return None
        points = self.origin + self.step * np.arange(first, last + 1)
        # A point that no row has should read 0.3, and not 0.30000000000000004.
        points = np.clip(points.round(11 - int(np.log10(self.step))), low, high) + 0.0
        seen = seen[self.holds(seen)]
        points[(self.position(seen) - first).astype(np.intp)] = seen
        return points


def find_grid(
    values: FloatArray, counts: FloatArray, score_range: tuple[float, float] | None = None
) -> Grid | None:
    """The coarsest grid that holds the scores, or all but a few strays; None if continuous.

    Parameters
    ----------
    values, counts : ndarray
        The sorted distinct scores, and how many rows have each.
    score_range : (float, float), optional
    """
    with_ends = np.union1d(values, score_range or ())
    if len(values) < 4:
        # So few scores may share a larger step by chance, which the ends of the range rule out.
        return _common_grid(with_ends) or _common_grid(values)
    grid = _usual_grid(values, counts)
    if grid is None:
        # The scores at the extremes may have been rounded, but the ends of the range were not.
        found = filter(None, (_common_grid(values), _common_grid(with_ends)))
        if (grid := max(found, key=lambda grid: grid.step, default=None)) is None:
            return None
        positions, codes = np.unique(grid.position(values), return_inverse=True)
        if usual := _usual_grid(positions, np.bincount(codes, counts).astype(float)):
            grid = Grid(grid.origin + usual.origin * grid.step, usual.step * grid.step)
    held = values[grid.holds(values)]
    if score_range is None or grid.holds(held, 1e-9).all():
        return grid
    # Where rounding has blurred the step, the ends of the range give it exactly.
    ends = np.array(score_range, dtype=float)
    if not grid.holds(ends).all():
        return grid
    exact = Grid(float(ends[0]), float(np.ptp(ends) / np.ptp(grid.position(ends))))
    return exact if exact.holds(held).all() else grid


def _usual_grid(values: FloatArray, counts: FloatArray) -> Grid | None:
    """The grid of the commonest scores, if the others are on it too or are few."""
    if len(values) < 5:
        return None
    order = np.argsort(-counts, kind="stable")
    for gap in np.unique(np.diff(np.sort(values[order[:10]])))[::-1]:
        if values[-1] - values[0] > _MAX_STEPS * gap:
            break
        grid = Grid(float(values[order[0]]), float(gap))
        held = grid.holds(values, _EXACT)
        # The two commonest may be a floor and a ceiling, whose piles say nothing of the step.
        evidence = counts[order[held[order]][2:]]
        if len(evidence) >= 3 and evidence.sum() >= _RARE * max(counts[~held].sum(), 3):
            ends = values[held][[0, -1]]
            return Grid(float(ends[0]), float(np.ptp(ends) / np.ptp(grid.position(ends))))
    return None


def _common_grid(values: FloatArray) -> Grid | None:
    """The coarsest grid that holds every score."""
    span = float(np.ptp(values))
    # Scores that differ by rounding error alone are one score.
    shares = (values[np.diff(values, prepend=-np.inf) > 1e-7 * span] - values[0]) / (span or 1.0)
    if not 2 <= len(shares) <= _MAX_STEPS + 1:
        return None
    fewest = round(1 / np.diff(shares).min())
    if fewest > _MAX_STEPS:
        return None
    # Rounding can shrink the least gap. On a very fine grid, some two scores must be neighbours.
    counts = np.arange(max(len(shares) - 1, int(0.55 * fewest)), MAX_SCORES, dtype=float)
    if fewest >= MAX_SCORES:
        gaps = np.diff(shares)
        counts = np.r_[counts, round(1 / gaps[gaps < 1.5 * gaps.min()].mean())]

    def misses(counts: FloatArray, shares: FloatArray) -> FloatArray:
        steps = counts[:, None] * shares
        return np.asarray(np.abs(steps - np.rint(steps)).max(axis=1))

    counts = counts[misses(counts, shares[:: 1 + len(shares) // 12]) <= _ROUNDED]
    miss = misses(counts, shares)
    chance = counts * (2 * miss) ** (len(shares) - 2)
    fits = (miss <= 1e-5) | ((miss <= _ROUNDED) & (chance < _CHANCE))
    # Thirds written as 0.33 and 0.67 are too few to rule out chance, but leave no step empty.
    fits |= (counts == len(shares) - 1) & (miss <= 0.03)
    return Grid(float(values[0]), span / float(counts[fits][0])) if fits.any() else None
