"""The mass-point paper's table of masses and points, for each family."""

import numpy as np
import pandas as pd

import mixedcog as mc
from mixedcog.report import format_number


def points_table(fits: dict[str, mc.MixedResults]) -> tuple[pd.DataFrame, str]:
    """Each fit's points in order of slope, as the paper has them, and its other estimates."""
    table = pd.concat({name: _points(fit) for name, fit in fits.items()}, names=["Fit", "Point"])
    return table, "\n".join(f"- {name}: {_others(fit)}." for name, fit in fits.items())


def _with_error(value: float, error: float) -> str:
    return format_number(value) + ("" if np.isnan(error) else f" ({format_number(error)})")


def _points(fit: mc.MixedResults) -> pd.DataFrame:
    points = fit.mass_points
    table = pd.DataFrame(np.vectorize(_with_error)(points, fit.bse_mass_points), points.index)
    table.columns = ["Mass", "Intercept", "Slope"]
    table["Subjects"] = (fit.n_groups * points["mass"]).map("{:.1f}".format)
    return table.iloc[points["age75"].argsort()]


def _others(fit: mc.MixedResults) -> str:
    names = [name for name in fit.params.index if not name.startswith(("point", "mass("))]
    return "; ".join(f"`{x}` {_with_error(fit.params[x], fit.bse[x])}" for x in names)
