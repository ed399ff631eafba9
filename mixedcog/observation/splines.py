"""The spline link."""

from collections.abc import Sequence
from functools import lru_cache
from numbers import Integral

import numpy as np
from scipy.interpolate import BSpline

from mixedcog._typing import BoolArray, FloatArray
from mixedcog.numerics.jet import Jet
from mixedcog.observation.base import Start
from mixedcog.observation.errors import NORMAL
from mixedcog.observation.link import AT_ZERO, ContinuousLink
from mixedcog.observation.outcome import Outcome, end_tolerance
from mixedcog.response import Response

MAX_KNOTS = 50
_DEGREE = 3


def _rises(params: Jet) -> Jet:
    """The rises, whose working parameters follow H at the mean score.

    They are squares near 0, so that a fit can reach that boundary.
    """
    square = params[1:] ** 2.0
    return square / ((square + 1.0) ** 0.5 + 1.0) * 2.0


def _working_rises(rises: FloatArray) -> FloatArray:
    return np.sqrt(rises * (1 + rises / 4) * np.where(rises < 0, np.nan, 1.0))


@lru_cache(maxsize=128)
def _integrated_splines(knots: tuple[float, ...]) -> BSpline[np.float64]:
    size, padded = len(knots) + _DEGREE - 1, knots[:1] * _DEGREE + knots + knots[-1:] * _DEGREE
    return BSpline.construct_fast(np.array(padded), np.tri(size, size - 1, -1), _DEGREE)


class Splines(ContinuousLink):
    """``H(y) = eta + e``, where H is a cubic B-spline with non-decreasing coefficients.

    The reported parameters are H at the lowest score and the rise of each later
    coefficient.

    Parameters
    ----------
    knots : int or sequence of float
        How many knots, both ends of the range included; or the knots themselves,
        to which the ends are added.
    placement : {"quantile", "equal"} or sequence of float
        Where counted knots go. Tied quantiles merge.
    """

    name = "splines"
    saved = ("span", "anchor", "knots", "count", "placement", "first_rises")
    needs_range = True

    def __init__(
        self, knots: int | Sequence[float] = 5, placement: str | Sequence[float] = "quantile"
    ) -> None:
        listed = knots if isinstance(placement, str) else placement
        if isinstance(placement, str) and placement not in ("quantile", "equal"):
            raise ValueError(f'placement must be "quantile", "equal" or a list; got {placement!r}.')
        if isinstance(listed, Integral):
            self.count, self.placement, self.knots = int(listed), str(placement), np.empty(0)
        else:
            self.knots = np.asarray(listed, dtype=float)
            if self.knots.ndim != 1 or not np.isfinite(self.knots).all():
                raise ValueError(f"knots must be a count or a list of scores; got {listed!r}.")
            self.count, self.placement = max(len(self.knots), 2), "listed"
        if not 2 <= self.count <= MAX_KNOTS:
            raise ValueError(
                f"A spline link takes 2 to {MAX_KNOTS} knots, both ends included; got {self.count}."
            )

    @property
    def label(self) -> str:
        return "spline link"

    def learn(self, outcome: Outcome) -> None:
        super().learn(outcome)
        low, high = self.span
        values, counts = outcome.table
        shares, cumulative = np.linspace(0, 1, self.count)[1:-1], counts.cumsum()
        inner = self.knots
        if self.placement == "equal":
            inner = low + (high - low) * shares
        elif self.placement == "quantile":
            rank = shares * (cumulative[-1] - 1)
            below, above = (
                values[cumulative.searchsorted(r, "right")] for r in (np.floor(rank), np.ceil(rank))
            )
            inner = below + (above - below) * (rank % 1)
        elif ((inner < low) | (inner > high)).any():
            raise ValueError(
                f"The spline knots {inner.tolist()} must lie within the range of "
                f"{outcome.name!r}, {low:g} to {high:g}."
            )
        # Knots that differ by rounding error alone are tied too.
        inner, slack = np.sort(inner), end_tolerance(self.span)
        is_apart = (np.diff(inner, prepend=low) > slack) & (inner < high - slack)
        self.knots = np.r_[low, inner[is_apart], high]
        self.placement = "listed"  # A refit to resampled subjects keeps these knots.
        self.anchor = float(np.average(values, weights=counts))
        # Start near the transformation that makes the pooled scores normal.
        normal = NORMAL.quantile((cumulative - counts / 2) / cumulative[-1])
        sites = np.convolve(
            np.pad(self.knots, _DEGREE - 1, "edge"), np.ones(_DEGREE) / _DEGREE, "valid"
        )
        even = np.diff(sites) / (high - low)
        self.first_rises = np.diff(np.interp(sites, values, normal)) + 0.3 * even

    def notes(self) -> list[str]:
        merged = " (tied knots were merged)" if len(self.knots) < self.count else ""
        return [f"Knots: {', '.join(f'{knot:.5g}' for knot in self.knots)}{merged}."]

    def _basis(self, y: FloatArray, derivative: int = 0) -> FloatArray:
        """The I-splines: what H gains from each rise."""
        return np.asarray(_integrated_splines(tuple(self.knots))(y, derivative))

    @property
    def _at_anchor(self) -> FloatArray:
        return self._basis(np.array([self.anchor]))

    @property
    def parameters(self) -> dict[str, str]:
        rises = (f"link(rise{k})" for k in range(1, len(self.knots) + _DEGREE - 1))
        return {"link(lowest)": "location"} | dict.fromkeys(rises, "positive")

    def reported(self, params: Jet, shift: Jet, scale: Jet) -> Jet:
        rises = _rises(params)
        return Jet.concatenate([params[0] + shift - self._at_anchor @ rises, rises]) / scale

    def working(self, reported: FloatArray, shift: float, scale: float) -> FloatArray:
        rises = reported[1:] * scale
        level = reported[0] * scale - shift + self._at_anchor @ rises
        return np.concatenate([level, _working_rises(rises)])

    def at_boundary(self, params: FloatArray) -> BoolArray:
        return np.concatenate([[False], params[1:] ** 2 < AT_ZERO])

    def _start(self, response: Response, stretch: float) -> tuple[FloatArray, FloatArray]:
        """Working parameters under which H has mean 0, and that H."""
        params = np.concatenate([[0.0], _working_rises(self.first_rises * stretch)])
        values, codes = response.distinct
        latent = self.to_latent(params, values)[codes]
        params[0] = -latent.mean()
        return params, latent + params[0]

    def working_response(self, response: Response) -> FloatArray:
        return self._start(response, 1.0)[1]

    def start(self, response: Response, error_sd: float) -> Start:
        return Start(self._start(response, 1 / error_sd)[0], {}, 1 / error_sd)

    def transform(self, params: Jet, y: FloatArray) -> tuple[Jet, Jet]:
        rises, basis = _rises(params), self._basis(np.append(y, self.anchor))
        level = (basis[:-1] - basis[-1]) @ rises + params[0]
        return level, (np.maximum(self._basis(y, 1), 0.0) @ rises).log()
