"""Polynomial and spline bases. Each keeps what it learns from the fitted data in ``_state``."""

from typing import Any

import numpy as np
from formulaic import transforms
lazy from scipy.interpolate import BSpline

from mixedcog._typing import FloatArray
from mixedcog.formula.errors import MAX_COLUMNS

Basis = dict[Any, FloatArray]

MAX_DEGREE = 30


def poly(x: Any, degree: int = 1, raw: bool = False, *, _state: dict[str, Any]) -> Basis:
    """Orthonormal polynomials, or plain powers, numbered by degree."""
    x, degree = np.asarray(x, dtype=np.float64), _size("degree", degree)
    if degree > MAX_DEGREE:
        raise ValueError(
            f"the degree is past the limit of {MAX_DEGREE}; for a flexible curve use ns(x, df=5)"
        )
    if raw:
        return {power: x**power for power in range(1, degree + 1)}
    if not _state and degree >= len(np.unique(x)):
        raise ValueError("the degree must be less than the number of distinct values")
    return dict(enumerate(np.asarray(transforms.poly(x, degree, _state=_state)).T, start=1))


def bs(x: Any, df: int | None = None, knots: Any = None, degree: int = 3, **options: Any) -> Basis:
    """B-splines, which continue beyond the fitted range as they do in R."""
    options.setdefault("extrapolation", "extend")
    if "intercept" in options:
        options["include_intercept"] = options.pop("intercept")
    if "Boundary_knots" in options:
        options["lower_bound"], options["upper_bound"] = options.pop("Boundary_knots")
    x = np.asarray(x, dtype=np.float64)
    df = None if df is None else _size("df", df)
    if _size("degree", degree) > MAX_DEGREE:
        raise ValueError(f"the degree is past the limit of {MAX_DEGREE}; raise df in its place")
    basis = transforms.basis_spline(x, df, _sorted(knots), int(degree), **options)
    if np.any(np.diff(options["_state"]["knots"]) < 0):
        raise ValueError("the knots must lie inside the range of the data")
    return dict(basis)


def cr(x: Any, df: int | None = None, knots: Any = None, **options: Any) -> Basis:
    """Cubic regression splines, centred so as not to repeat the intercept."""
    return _centred(transforms.natural_cubic_spline, x, df, knots, options)


def cc(x: Any, df: int | None = None, knots: Any = None, **options: Any) -> Basis:
    """Cyclic cubic splines, centred so as not to repeat the intercept."""
    return _centred(transforms.cyclic_cubic_spline, x, df, knots, options)


def ns(
    x: Any,
    df: int | None = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
    *,
    _state: dict[str, Any],
) -> Basis:
    """Natural cubic splines in R's basis: B-splines with no curvature at the boundary knots."""
    x = np.asarray(x, dtype=np.float64)
    if not _state:
        low, high = (x.min(), x.max()) if Boundary_knots is None else sorted(Boundary_knots)
        if knots is None:
            n_inner = max(_size("df", 1 if df is None else df) - 1 - intercept, 0)
            knots = np.quantile(x[(low <= x) & (x <= high)], np.linspace(0, 1, n_inner + 2)[1:-1])
        inner = _sorted(knots) or []
        if np.any(np.diff([low, *inner, high]) <= 0):
            raise ValueError(
                f"the knots must be distinct and lie strictly between {low:g} and {high:g}; "
                "lower df or give other knots"
            )
        _state["knots"] = np.array([low] * 4 + inner + [high] * 4, dtype=np.float64)
    knots = _state["knots"]
    splines = np.eye(len(knots) - 4)[:, 0 if intercept else 1 :]
    curvature = BSpline(knots, splines, 3)(knots[[0, -1]], nu=2)
    natural = BSpline(knots, splines @ np.linalg.qr(curvature.T, mode="complete").Q[:, 2:], 3)
    inside = np.clip(x, knots[0], knots[-1])
    values = natural(inside) + (x - inside)[:, None] * natural(inside, nu=1)
    return dict(enumerate(values.T, start=1))


def scale(x: Any, center: Any = True, scale: Any = True, ddof: float = 1, *, _state: Any) -> Any:
    """Subtract the mean and divide by the standard deviation, or by the numbers given."""
    x = np.asarray(x, dtype=np.float64)
    if np.ndim(center) or np.ndim(scale):
        raise ValueError("center and scale must be single numbers; to subtract a column, use I()")
    if not _state and center is True and scale is True and np.ptp(x) == 0:
        raise ValueError("the variable is constant; remove the term")
    return transforms.scale(x, center, scale, ddof, _state=_state)


def center(x: Any, *, _state: dict[str, Any]) -> Any:
    """Subtract the mean."""
    return scale(x, scale=False, _state=_state)


def _centred(spline: Any, x: Any, df: int | None, knots: Any, options: dict[str, Any]) -> Basis:
    options.setdefault("constraints", "center")
    df = None if df is None else _size("df", df)
    return dict(spline(np.asarray(x, dtype=np.float64), df, _sorted(knots), **options))


def _sorted(knots: Any) -> list[float] | None:
    return None if knots is None else sorted(np.ravel(knots).astype(float).tolist())


def _size(name: str, value: Any) -> int:
    if np.ndim(value) or not 1 <= value <= MAX_COLUMNS or value != int(value):
        raise ValueError(f"{name} must be a whole number from 1 to {MAX_COLUMNS:,}")
    return int(value)
