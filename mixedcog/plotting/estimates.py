"""The figure of adjusted means, slopes or their differences."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from mixedcog.formula.derived import shown
from mixedcog.plotting import style

# From this many values, a numeric column gets curves with bands, and not points with bars.
_CURVE = 6


def plot_estimates(
    table: pd.DataFrame, x: str | None, label: str, caption: str, ax: Axes | None
) -> Figure:
    """A summary frame against one level of its index, with a series for each of the others."""
    keys = table.index.to_frame(index=False)
    counts = {name: keys[name].nunique() for name in keys}
    along: Any = max(counts, key=counts.__getitem__) if x is None else x
    by = [name for name in keys if name != along and counts[name] > 1]
    groups = [", ".join(map(shown, row)) for row in keys[by].to_numpy(object)]
    names, values = list(dict.fromkeys(groups)), list(keys[along].unique())
    style.check_levels(", ".join(map(str, by)), len(names))
    is_numeric = keys[along].dtype.kind in "iuf" and len(values) > 2
    places = keys[along].to_numpy(float) if is_numeric else pd.factorize(keys[along])[0]

    figure, ax = style.figure_and_axes(ax, len(names))
    handles = []
    for index, name in enumerate(names):
        rows = np.flatnonzero(np.array(groups) == name)
        rows = rows[places[rows].argsort()]
        at, part = places[rows], table.iloc[rows]
        look: dict[str, Any] = style.series_style(index)
        ends = part["ci_lower"], part["ci_upper"]
        if is_numeric and len(values) >= _CURVE:
            ax.fill_between(at, *ends, color=look["color"], alpha=0.18, linewidth=0)
        else:
            at = at + style.dodge(index, len(names)) * (np.diff(at).min() if len(at) > 1 else 1)
            ax.vlines(at, *ends, color=look["color"], linewidth=1.0)
            look["marker"] = "o"
        handles += ax.plot(at, part["estimate"], **look)
    if not is_numeric:
        ax.set_xticks(range(len(values)), [style.literal(shown(value)) for value in values])
        ax.set_xlim(-0.5, len(values) - 0.5)
    elif len(values) < _CURVE:
        ax.set_xticks(values)
    if "p" in table:
        ax.axhline(0, color=style.GREY, linewidth=0.8, linestyle=":")
    single = [name for name in keys if name != along and counts[name] == 1]
    still = ", ".join(f"{name} = {shown(keys[name].iloc[0])}" for name in single)
    title = style.wrapped(f"At {still}. " * bool(still) + caption)
    style.label_axes(ax, along or "", style.wrapped(label), title)
    if by:
        style.add_legend(ax, handles, names, ", ".join(map(str, by)))
    return figure
