"""The log baseline hazard's basis, and the times at which a hazard is summed."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss
from scipy.interpolate import CubicSpline

from mixedcog._typing import FloatArray, IntArray

# A stretch gets the fewest nodes, and up to this many more if it spans the whole follow-up.
_FEWEST, _MORE = 2, 6
_FEWEST_FROM_ZERO = 8


class Nodes(NamedTuple):
    """Times, in order of subject, and the length of follow-up that each stands for."""

    subject: IntArray
    time: FloatArray
    weight: FloatArray


@cache
def _legendre(most: int) -> FloatArray:
    """``[nodes or weights, n, k]`` of the rules of up to ``most`` nodes on (0, 1)."""
    table = np.zeros((2, most + 1, most))
    for n in range(1, most + 1):
        nodes, weights = leggauss(n)
        table[:, n, :n] = (nodes + 1) / 2, weights / 2
    return table


@dataclass(frozen=True, eq=False)
class Baseline:
    """A log baseline hazard that is linear in its coefficients.

    Attributes
    ----------
    kind : {"splines", "piecewise", "weibull"}
    knots : ndarray
        The time from which the hazard counts, any inner knots, and the last exit.
    power : float
        Nodes are placed in ``time ** (1 / power)``, in which a Weibull hazard is smooth at 0.
    fineness : int
        What multiplies the number of nodes.
    breaks : tuple of float
        Times at which a term of the formulas jumps.
    """

    kind: str
    knots: FloatArray
    power: float = 1.0
    fineness: int = 1
    breaks: tuple[float, ...] = ()

    @property
    def origin(self) -> float:
        """The time from which the hazard counts."""
        return float(self.knots[0])

    @property
    def span(self) -> float:
        """The length of the follow-up."""
        return float(self.knots[-1] - self.knots[0])

    @property
    def names(self) -> list[str]:
        """The basis's columns. Each after the first is a difference from the earliest hazard."""
        if self.kind == "weibull":
            return ["Intercept", "log(time)"]
        if self.kind == "piecewise":
            return ["Intercept", *(f"step{k}" for k in range(1, len(self.knots) - 1))]
        return ["Intercept", *(f"knot{k}" for k in range(1, len(self.knots)))]

    @property
    def label(self) -> str:
        """How a summary names it."""
        knots = ", ".join(f"{knot:.4g}" for knot in self.knots[1:-1])
        if self.kind == "weibull":
            return "Weibull, from time 0"
        if self.kind == "piecewise":
            return f"constant from {self.origin:.4g}" + f", with steps at {knots}" * bool(knots)
        listed = ", ".join(f"{knot:.4g}" for knot in self.knots[1:])
        return f"natural spline from {self.origin:.4g}, with knots at {listed}"

    def basis(self, time: FloatArray) -> FloatArray:
        """The columns at some times, shape (columns, times)."""
        knots, ones = self.knots, np.ones((1, len(time)))
        if self.kind == "weibull":
            return np.concatenate([ones, np.log(time)[None]])
        if self.kind == "piecewise":
            piece = knots[1:-1].searchsorted(time)
            return np.concatenate([ones, piece == np.arange(1, len(knots) - 1)[:, None]])
        spline = CubicSpline(knots, np.eye(len(knots))[:, 1:], bc_type="natural")
        inside = np.clip(time, knots[0], knots[-1])
        values = spline(inside)
        if (beyond := np.flatnonzero(inside != time)).size:
            values[beyond] += (time - inside)[beyond, None] * spline(inside[beyond], 1)
        return np.concatenate([ones, values.T])

    def nodes(
        self, start: FloatArray, stop: FloatArray, jumps: tuple[IntArray, FloatArray]
    ) -> Nodes:
        """Gauss-Legendre nodes from each subject's start to their stop, if that is later.

        No rule straddles a step, a break, or the ``jumps``: some subjects, and their times.
        """
        subject, time = jumps
        steps = np.r_[self.knots[1:-1] if self.kind == "piecewise" else [], self.breaks]
        if steps.size:
            subject = np.r_[subject, np.repeat(np.arange(len(start)), len(steps))]
            time = np.r_[time, np.tile(steps, len(start))]
        owner = np.flatnonzero(stop > start)
        low, high = start[owner], stop[owner]
        if (inside := (start[subject] < time) & (time < stop[subject])).any():
            owners, ends = np.r_[owner, owner, subject[inside]], np.r_[low, high, time[inside]]
            order = np.lexsort((ends, owners))
            owners, ends = owners[order], ends[order]
            kept = np.flatnonzero((np.diff(owners) == 0) & (np.diff(ends) > 0))
            owner, low, high = owners[kept], ends[kept], ends[kept + 1]

        share = np.minimum((high - low) / self.span, 4.0)
        counts = _FEWEST + np.ceil(_MORE * np.sqrt(share) - 1e-6).astype(np.intp)
        if self.kind == "weibull":
            counts = np.where(low < high / 2, np.maximum(counts, _FEWEST_FROM_ZERO), counts)
            low, high = ((end / self.span) ** (1 / self.power) for end in (low, high))
        counts *= self.fineness
        panel = np.repeat(np.arange(len(counts)), counts)
        rank = np.arange(len(panel)) - (counts.cumsum() - counts)[panel]
        x, weight = _legendre(int(counts.max(initial=1)))[:, counts[panel], rank]
        width = (high - low)[panel]
        x, weight = low[panel] + width * x, width * weight
        if self.kind == "weibull":
            weight = weight * self.span * self.power * x ** (self.power - 1)
            x = self.span * x**self.power
        return Nodes(owner[panel], x, weight)
