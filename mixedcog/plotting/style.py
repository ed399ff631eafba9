"""The look that all figures share. Nothing here changes matplotlib's global settings."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import matplotlib.pyplot as plt
lazy from matplotlib import rcParams
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.legend import Legend
lazy from matplotlib.ticker import MaxNLocator

from mixedcog._typing import FloatArray
from mixedcog.report import escape_latex

# Okabe and Ito's palette for colour-blind readers, without the yellow that vanishes on white.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
# Five patterns against seven colours: no pair recurs within 35 series, and neighbours differ in
# greyscale print too.
LINE_STYLES = ("-", "--", "-.", ":", (0, (5, 1.2, 1, 1.2, 1, 1.2)))
N_SERIES_STYLES = math.lcm(len(COLOURS), len(LINE_STYLES))
GREY = "#666666"

_SINGLE_INCHES = (5.6, 3.8)
_PANEL_INCHES = (3.5, 2.8)
_LEGEND_INCHES = 1.4
_CAPTION_CHARACTERS = 48
_MAX_ENTRIES_INSIDE = 4
_MAX_LEGEND_ROWS = 14


def figure_and_axes(ax: Axes | None = None, legend_entries: int = 0) -> tuple[Figure, Axes]:
    """The axes to draw on and their figure: the user's, untouched, or new ones."""
    figure, (axes,) = figure_and_panels(1, ax, legend_entries)
    return figure, axes


def figure_and_panels(
    n_panels: int, ax: Axes | Sequence[Axes] | None = None, legend_entries: int = 0
) -> tuple[Figure, list[Axes]]:
    """Axes for each panel of a figure, and that figure.

    Parameters
    ----------
    n_panels : int
        Number of panels.
    ax : Axes, or sequence or array of Axes, optional
        The user's axes, one for each panel. By default a new figure holds a grid of them.
    legend_entries : int
        The length of the legend. A new figure is widened for one that goes beside the axes.

    Returns
    -------
    figure : Figure
    panels : list of Axes
    """
    if ax is None:
        ax = _new_panels(n_panels, legend_entries)
    panels = list(np.array(ax, dtype=object).flat)
    for panel in panels:
        if not isinstance(panel, Axes):
            raise TypeError(
                f"ax must be matplotlib Axes, as from plt.subplots(); got {type(panel).__name__}."
            )
    if len(panels) != n_panels:
        raise ValueError(
            f"This figure has {n_panels} panel(s), but ax holds {len(panels)}. "
            "Pass one Axes for each panel, or leave ax out."
        )
    figure = panels[0].figure
    while not isinstance(figure, Figure):  # A subfigure cannot be saved or shown.
        figure = figure.figure
    return figure, panels


def _new_panels(n_panels: int, legend_entries: int) -> list[Axes]:
    n_columns = n_panels if n_panels <= 3 else math.ceil(math.sqrt(n_panels))
    n_rows = math.ceil(n_panels / n_columns)
    width, height = _SINGLE_INCHES if n_panels == 1 else _PANEL_INCHES
    beside = math.ceil(legend_entries / _MAX_LEGEND_ROWS) * (legend_entries > _MAX_ENTRIES_INSIDE)
    size = n_columns * width + beside * _LEGEND_INCHES, n_rows * height
    figure = plt.figure(figsize=size, layout="constrained")
    panels = [figure.add_subplot(n_rows, n_columns, i + 1) for i in range(n_panels)]
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return panels


def series_colour(index: int) -> str:
    """The colour of a series, counted from 0."""
    return COLOURS[index % len(COLOURS)]


def series_style(index: int) -> dict[str, Any]:
    """The ``color`` and ``linestyle`` of a series, as keywords for ``Axes.plot``."""
    return {"color": series_colour(index), "linestyle": LINE_STYLES[index % len(LINE_STYLES)]}


def check_levels(name: str, n_levels: int) -> None:
    """Raise unless each level of a column can have a style of its own."""
    if n_levels > N_SERIES_STYLES:
        raise ValueError(
            f"{name!r} has {n_levels:,} levels, but a figure can tell at most "
            f"{N_SERIES_STYLES} apart. Group them first, for example with pd.cut."
        )


def dodge(index: int, count: int) -> float:
    """How far to move a series sideways, so that bars at the same category do not overlap."""
    return (index - (count - 1) / 2) * min(0.06, 0.5 / count)


def span_y(ax: Axes, values: FloatArray) -> None:
    """Make the vertical axis span these values, whatever else is drawn."""
    if margin := 0.05 * float(np.ptp(values)):
        ax.set_ylim(values.min() - margin, values.max() + margin)


def wrapped(caption: str) -> str:
    """A caption on lines that fit above a panel."""
    return textwrap.fill(caption, _CAPTION_CHARACTERS, break_long_words=False)


def literal(text: object) -> str:
    """A name or level, escaped so that matplotlib shows it as typed and not as mathematics."""
    if rcParams["text.usetex"]:
        return escape_latex(str(text))
    return str(text).replace("$", r"\$") if rcParams["text.parse_math"] else str(text)


def label_axes(ax: Axes, x: object, y: object, title: object = None) -> None:
    """Name the axes, and the panel if a title is given, in literal text."""
    ax.set_xlabel(literal(x))
    ax.set_ylabel(literal(y))
    if title is not None:
        ax.set_title(literal(title), loc="left", fontsize="medium")


def whole_number_ticks(ax: Axes, axis: str) -> None:
    """Keep the ticks of the ``"x"`` or ``"y"`` axis on whole numbers."""
    locator = MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
    {"x": ax.xaxis, "y": ax.yaxis}[axis].set_major_locator(locator)


def add_legend(
    ax: Axes, handles: Sequence[Artist], labels: Sequence[object], title: object = None
) -> Legend:
    """Add a legend in literal text: inside the axes if it is short, and else beside them.

    Parameters
    ----------
    ax : Axes
        The axes that it explains.
    handles : sequence of Artist
        A line, bar or band for each entry.
    labels : sequence
        The text of each entry, not yet escaped.
    title : object, optional
        Its heading, not yet escaped.

    Returns
    -------
    Legend
    """
    place: dict[str, Any] = {"loc": "best"}
    if len(handles) > _MAX_ENTRIES_INSIDE:
        n_columns = math.ceil(len(handles) / _MAX_LEGEND_ROWS)
        place = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "ncols": n_columns}
    legend = ax.legend(
        handles,
        [" "] * len(handles),
        title=None if title is None else literal(title),
        fontsize="small",
        title_fontsize="small",
        alignment="left",
        handlelength=2.8,
        edgecolor="none",
        **place,
    )
    # Set afterwards, because matplotlib before 3.10 drops entries that start with an underscore.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(literal(label))
    return legend
