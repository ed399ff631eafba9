"""Recover the function that made one column from others, as plain numbers.

A shape is a dict of JSON's types. It holds coefficients and round cut points, never a row.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np
from numpy.polynomial.polynomial import polyroots, polysub, polyval, polyvander
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import gammaln

from mixedcog._typing import FloatArray, IntArray

Shape = dict[str, Any]

#: A column with at most this many values is never taken for a rounded measurement.
FEW_VALUES = 12
#: The cost of a shape that only approximates its column. Exact ones cost less.
ROUGH = 20.0
# Errors, in SDs of the column: that of single precision, and those allowed to rounded copies.
_EXACT = 1e-5
_ROUNDED = (1e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.2, 0.3)
_MOST_PIECES = 10
_MOST_POINTS = 1000
# Minus the log of the chance that a table arose by accident.
_EVIDENCE = 9.0
# How far beyond the data, in lengths of their range, a shape with no formula is followed.
_MARGIN = 0.06

_FORMS: dict[str, Callable[[FloatArray, float], FloatArray]] = {
    "log": lambda u, shift: np.log(u + shift),
    "sqrt": lambda u, shift: np.sqrt(np.where(u + shift > -1e-3, np.abs(u + shift), np.nan)),
    "inverse": lambda u, shift: 1 / np.where(u + shift > 0, u + shift, np.nan),
    "growth": lambda u, rate: np.exp(np.minimum(rate, 50) * u),
    "decay": lambda u, rate: np.exp(-np.minimum(rate, 50) * u),
}


def thinned(count: int, most: int = _MOST_POINTS) -> IntArray:
    """At most ``most`` evenly spread positions, with the first and the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(np.intp)


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits from ``low`` to ``high``."""
    first = -int(np.ceil(np.log10(max(abs(low), abs(high), 1e-300)))) - 1
    middle = (low + high) / 2
    rounded = (round(middle, digits) for digits in range(first, first + 19))
    return float(next((x for x in rounded if low <= x <= high), middle))


def _cut(below: float, above: float) -> float:
    """A round value that is over ``below``, and at most ``above``."""
    cut = _roundest(below, above)
    return cut if cut > below else float(np.nextafter(cut, np.inf))


def _axis(x: FloatArray) -> list[float]:
    """A round origin and unit under which the values lie between about 0 and 1."""
    low, span = float(x.min()), float(np.ptp(x)) or 1.0
    return [_roundest(low - 0.02 * span, low), _roundest(span, 1.04 * span)]


def _fit(basis: NDArray[np.floating[Any]], y: FloatArray) -> tuple[list[float], FloatArray]:
    weights = np.linalg.lstsq(basis, y, rcond=1e-11)[0]
    return weights.tolist(), np.abs(y - basis @ weights)


def _form(name: str, u: FloatArray, y: FloatArray) -> tuple[Shape, float]:
    start = 0.0 if name in ("growth", "decay") else -float(u[0])

    def fit(power: float) -> tuple[list[float], FloatArray]:
        return _fit(polyvander(_FORMS[name](u, start + np.exp(power)), 1), y)

    def loss(power: float) -> float:
        return float((fit(power)[1] ** 2).sum())

    nearest = min(np.arange(-30.0, 5.0, 2.0), key=loss)
    best = minimize_scalar(loss, bounds=(nearest - 2, nearest + 2), options={"xatol": 1e-9}).x
    weights, errors = fit(best)
    # With a root at the lowest value, the shift would be one subject's value but for rounding.
    shift = float(f"{start + np.exp(best):.9g}")
    return {"kind": name, "shift": shift, "weights": weights, "cost": 3.5}, errors.max()


def _formulas(u: FloatArray, y: FloatArray) -> Iterator[tuple[Shape, float]]:
    """Simple functions, simplest first, each with its greatest error."""
    options: list[int | str] = [1, 2, *_FORMS, 3, 4]
    for option in options:
        if isinstance(option, str):
            if len(u) > 4:
                yield _form(option, u, y)
        elif len(u) > option + 1 or option == 1:
            weights, errors = _fit(polyvander(u, option), y)
            yield {"kind": "pieces", "cuts": [], "weights": [weights], "cost": option}, errors.max()


def _pieces(x: FloatArray, axis: list[float], y: FloatArray, tolerance: float) -> Shape | None:
    """The fewest lines, or else parabolas or cubics, that pass within a tolerance of each point."""
    u = (x - axis[0]) / axis[1]
    for degree in (1, 2, 3):
        basis, ends = polyvander(u, degree), [0]
        weights: list[list[float]] = []
        most = min(_MOST_PIECES, max(len(u) // (3 * degree + 3), 2 * (degree == 1 and len(u) > 4)))
        while ends[-1] < len(u) and len(weights) < most:
            start = ends[-1]
            good, bad = min(start + degree + 1, len(u)), len(u) + 1
            while bad - good > 1:
                stop = (good + bad) // 2
                fits = _fit(basis[start:stop], y[start:stop])[1].max() <= tolerance
                good, bad = (stop, bad) if fits else (good, stop)
            if good - start < degree + 2 and len(u) > FEW_VALUES:
                break  # This piece would only copy its points.
            ends.append(good)
            weights.append(_fit(basis[start:good], y[start:good])[0])
        if ends[-1] < len(u) or min(np.diff(ends)) < 2:
            continue
        cuts = []
        for end, left, right in zip(ends[1:-1], weights[:-1], weights[1:], strict=True):
            meetings = polyroots(polysub(left, right)) if degree == 1 else np.empty(0)
            near = [m for m in meetings.real if u[max(end - 3, 0)] - 1e-9 <= m <= u[end] + 1e-9]
            cuts.append(float(near[0]) if near else (_cut(x[end - 1], x[end]) - axis[0]) / axis[1])
        shape = {"kind": "pieces", "cuts": sorted(cuts), "weights": weights}
        return shape | {"cost": 5 + degree, "is_local": degree > 1 or len(cuts) > 3}
    return None


def is_table(cells: FloatArray, y: FloatArray) -> bool:
    """Whether ``y`` is constant in each of the sorted cells, in runs too long to be chance."""
    is_new, changes = np.diff(cells) != 0, np.diff(y) != 0
    if (changes & ~is_new).any():
        return False
    counts, gaps, jumps = np.unique(y, return_counts=True)[1], is_new.sum(), changes.sum()
    orders = gammaln(len(y) + 1) - gammaln(counts + 1).sum()
    tables = gammaln(gaps + 1) - gammaln(jumps + 1) - gammaln(gaps - jumps + 1)
    return bool(orders - tables - (jumps + 1) * np.log(len(counts)) > _EVIDENCE)


def _table(x: FloatArray, y: FloatArray, is_categorical: bool) -> Shape:
    """Steps; or, for a measurement at a few shared times, lines from one to the next."""
    values, first, counts = np.unique(x, return_index=True, return_counts=True)
    if not is_categorical and (shared := counts > 2).mean() > 0.7:
        knots, heights = values[shared].tolist(), y[first[shared]].tolist()
        if len(knots) == 3 and np.allclose(heights, np.square(knots)):
            return {"kind": "pieces", "cuts": [], "weights": [[0, 0, 1]], "cost": 2, "axis": [0, 1]}
        return {"kind": "lines", "knots": knots, "heights": heights, "cost": 9, "is_local": True}
    jumps = np.flatnonzero(np.diff(y))
    cuts, heights = [_cut(x[k], x[k + 1]) for k in jumps], y[np.r_[jumps, -1]]
    if not is_categorical:
        heights = np.where(np.diff(np.r_[-1, jumps, len(y) - 1]) > 1, heights, np.nan)
    # The staircase of a rounded measurement gives way to a smooth relation.
    cost = 9 if is_categorical or len(cuts) < 4 else ROUGH + 9
    weights = [[None if np.isnan(height) else float(height)] for height in heights]
    return {"kind": "pieces", "cuts": cuts, "weights": weights, "cost": cost, "axis": [0, 1]}


def learn_curve(x: FloatArray, y: FloatArray, is_categorical: bool) -> Shape | None:
    """``y`` as a function of ``x``; None if it is none. Rows must be independent evidence."""
    if not np.ptp(y):
        return {"kind": "constant", "value": float(y[0]), "cost": 0}
    order = np.argsort(x, kind="stable")
    x, y = x[order], y[order]
    axis, is_tabular = _axis(x), is_table(x, y)
    if is_categorical:
        return _table(x, y, True) if is_tabular else None
    distinct = np.flatnonzero(np.r_[True, (np.diff(x) != 0) | (np.diff(y) != 0)])
    by_value = np.searchsorted(x[distinct], np.linspace(x[0], x[-1], 200)[:-1])
    kept = distinct[np.union1d(thinned(len(distinct)), by_value)]
    xs, ys, spread = x[kept], y[kept], float(y.std())
    if len(np.unique(xs)) < 2 or (len(kept) < 8 and not is_tabular):
        return None
    formulas: list[tuple[Shape, float]] = []
    waiting = _formulas((xs - axis[0]) / axis[1], ys)

    def within(share: float) -> Shape | None:
        tolerance = share * spread + 2e-7 * float(np.abs(ys).max())
        for shape, error in formulas:
            if error <= tolerance:
                return shape
        for shape, error in waiting:
            formulas.append((shape, error))
            if error <= tolerance:
                return shape
        return _pieces(xs, axis, ys, tolerance) if is_many or not is_stepped else None

    is_many = len(np.unique(ys)) > FEW_VALUES
    is_stepped = is_tabular and len(kept) > 3 * FEW_VALUES
    shape = within(_EXACT)
    # A few values can show that they were rounded only if the rounding was slight.
    shares = _ROUNDED if len(kept) > 2 * FEW_VALUES and (is_many or not is_tabular) else (1e-3,)
    if shape is None and (rough := next(filter(None, map(within, shares)), None)):
        errors = ys - evaluate(rough | {"axis": axis, "is_local": False}, [xs])
        if errors.std() < 0.1 * spread:
            shape = rough | {"cost": rough["cost"] + ROUGH}
    # Many rows at 0 make a table of any column, so its other values must be shared too.
    counts = np.sort(np.unique(y, return_counts=True)[1])[:-1]
    if shape is None and is_tabular and counts[counts > 1].sum() > 0.9 * counts.sum():
        shape = _table(x, y, False)
    return shape and {"axis": axis} | shape


def _powers(count: int, degree: int) -> list[list[int]]:
    """Those of a polynomial; for a degree of 1, with the products of different columns."""
    every = product(range(degree + 1), repeat=count)
    return [list(powers) for powers in every if degree == 1 or sum(powers) <= degree]


def monomials(columns: list[FloatArray], degree: int) -> FloatArray:
    """The basis of polynomials in several columns."""
    tables, powers = (
        [polyvander(u, degree) for u in columns],
        np.array(_powers(len(columns), degree)),
    )
    return np.asarray(np.prod([t[:, p] for t, p in zip(tables, powers.T, strict=True)], axis=0))


def learn_surface(xs: list[FloatArray], y: FloatArray) -> Shape | None:
    """``y`` as a polynomial in several columns; None if it is none."""
    if not np.ptp(y):
        return {"kind": "constant", "value": float(y[0]), "cost": 0}
    axes, kept = [_axis(x) for x in xs], thinned(len(y), 4 * _MOST_POINTS)
    columns = [(x[kept] - origin) / unit for x, (origin, unit) in zip(xs, axes, strict=True)]
    fits = []
    for degree in (1, 2, 3):
        basis = monomials(columns, degree)
        if len(basis) >= 3 * basis.shape[1] + 5:
            weights, errors = _fit(basis, y[kept])
            shape: Shape = {"kind": "surface", "axes": axes, "degree": degree, "weights": weights}
            fits.append((shape | {"cost": degree}, errors / y.std()))
    for share in (_EXACT, *_ROUNDED):
        for shape, errors in fits:
            if errors.max() <= share and np.sqrt((errors**2).mean()) < 0.07:
                return shape | {"cost": shape["degree"] + ROUGH * (share > _EXACT)}
    return None


def evaluate(shape: Shape, xs: list[FloatArray]) -> FloatArray:
    """A shape's values; NaN where the data did not show them."""
    kind = shape["kind"]
    if kind == "constant":
        return np.asarray(shape["value"], dtype=float)
    if kind == "surface":
        columns = [(x - origin) / unit for x, (origin, unit) in zip(xs, shape["axes"], strict=True)]
        return np.asarray(monomials(columns, shape["degree"]) @ shape["weights"])
    x = np.asarray(shape.get("index", [1.0])) @ np.array(xs)
    u = (x - shape["axis"][0]) / shape["axis"][1]
    if kind == "lines":
        return np.asarray(np.interp(x, shape["knots"], shape["heights"], np.nan, np.nan))
    if kind == "pieces":
        weights = np.array(shape["weights"], dtype=float)
        y = polyval(u, weights[np.searchsorted(shape["cuts"], u, "right")].T, tensor=False)
    else:
        with np.errstate(all="ignore"):
            y = polyval(_FORMS[kind](u, shape["shift"]), shape["weights"])
    is_beyond = (np.abs(u - 0.5) > 0.5 + _MARGIN) & shape.get("is_local", False)
    return np.where(is_beyond | ~np.isfinite(y), np.nan, y)
