"""Norm charts, and one patient on them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.patches import Patch

from mixedcog._typing import FloatArray
from mixedcog.plotting import style
from mixedcog.plotting.figures import merged
from mixedcog.plotting.profiles import Profiles, choose_time, require_time, score_name, shown
from mixedcog.results.estimand import normal_quantile
from mixedcog.results.fit import Fit
from mixedcog.results.norms import checked_probabilities, score_quantiles, whom
from mixedcog.results.prediction import predict
from mixedcog.results.subjects import conditioned

_CENTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
_N_TIMES = 120
# By default a forecast reaches this share of the fitted range of times past the last visit.
_AHEAD = 0.25


def _centile_name(p: float) -> str:
    number = f"{100 * p:.6g}"
    is_plain = "." in number or number[-2:] in ("11", "12", "13")
    return number + ("th" if is_plain else {"1": "st", "2": "nd", "3": "rd"}.get(number[-1], "th"))


def _draw_norms(
    ax: Axes, x: FloatArray, table: pd.DataFrame, colour: str, opacity: float
) -> dict[str, Artist]:
    """Nested bands between the outer quantiles, and a line for a middle one; by their labels."""
    names, curves = [_centile_name(float(p)) for p in table.columns], table.to_numpy().T
    handles: dict[str, Artist] = {}
    for k in range(len(names) // 2):
        ax.fill_between(x, curves[k], curves[-1 - k], color=colour, alpha=opacity, lw=0)
        seen = Patch(color=colour, alpha=1 - (1 - opacity) ** (k + 1), lw=0)
        handles[f"{names[k]} to {names[-1 - k]} centile"] = seen
    if len(names) % 2:
        middle = len(names) // 2
        handles[f"{names[middle]} centile"] = ax.plot(x, curves[middle], color=colour, lw=1.4)[0]
    return handles


def _label_scores(ax: Axes, fit: Fit) -> None:
    if levels := fit.structure.design.response_levels:
        ax.set_yticks(range(len(levels)), [style.literal(level) for level in levels])
    elif fit.structure.observation.levels is not None and fit.structure.observation.step == 1:
        style.whole_number_ticks(ax, "y")


def plot_centiles(
    fit: Fit,
    time: str | None = None,
    by: str | None = None,
    *,
    q: Sequence[float] = _CENTILES,
    among: str | None = None,
    at: Mapping[str, Any] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
    **values: Any,
) -> Figure:
    """Draw a norm chart: the ``quantiles`` of a single score over time.

    Parameters
    ----------
    by : str, optional
        A covariate with a panel for each level. ``ax`` then holds as many Axes.
    q : list of float
        The quantiles. The outermost two make a band, then the next two; a middle one is a line.
    among : {"survivors", "everyone"}, optional
        As in ``quantiles``.
    time, at, ax, **values
        As in ``plot_trajectories``.
    """
    wanted, fixed = np.unique(checked_probabilities(q)), merged(at, values)
    taken = [by, *(name for name in fixed if not np.ndim(fixed[name]))]
    profiles = Profiles(fit, require_time(choose_time(fit, time, taken)), by, fixed)
    among, words = whom(fit, among)
    tables = [score_quantiles(fit, profiles.rows(x), wanted, None, among) for x in profiles.groups]
    figure, panels = style.figure_and_panels(len(tables), ax)
    for panel, group, table in zip(panels, profiles.groups, tables, strict=True):
        x = np.array(profiles.times)
        if profiles.is_stepwise:
            x = np.arange(len(x))
            panel.set_xticks(x, [style.literal(shown(value)) for value in profiles.times])
        handles = _draw_norms(panel, x, table, style.series_colour(0), 0.2)
        heading = None if by is None else f"{by} = {shown(group)}"
        title = "\n".join(filter(None, [heading, profiles.caption]))
        style.label_axes(panel, profiles.time, score_name(fit) + words, title)
        style.span_y(panel, np.array(tables))
        _label_scores(panel, fit)
    style.add_legend(panels[-1], list(handles.values()), list(handles))
    return figure


def plot_subject(
    fit: Fit,
    history: Any,
    time: str | None = None,
    *,
    until: float | None = None,
    alpha: float = 0.1,
    among: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw one subject's scores and their forecast, over the norms for their covariates.

    Parameters
    ----------
    history : DataFrame
        The subject's visits. Covariates stay as at the last, unless they follow time.
    time : str, optional
        As in ``plot_trajectories``.
    until : float, optional
        Where the forecast ends. By default that is a quarter of the fitted times' range ahead.
    alpha : float
        0.1 gives a 90% interval for a single future score.
    among : {"survivors", "everyone"}, optional
        As in ``quantiles``.
    ax : Axes, optional
    """
    normal_quantile(alpha)
    design, time = fit.structure.design, require_time(choose_time(fit, time))
    if history is None or len((known := conditioned(fit, history)[0]).ids) > 1:
        raise ValueError("history must hold the visits of one subject. Select them by their id.")
    if (variable := design.variables[time]).levels is not None:
        raise ValueError(f"time must be a number, and {time!r} is a factor. Name another as time=.")
    times, scores = known.frame[time].to_numpy(float), fit.structure.scores_in(known)
    last, span = times.max(), variable.max - variable.min
    until = last + _AHEAD * span if until is None else until
    if not last < until < np.inf:
        raise ValueError(
            f"until must be after the last visit, at {time} = {last:g}; got {until!r}."
        )
    x = np.union1d(np.linspace(times.min(), until, _N_TIMES), [last])
    base = known.frame.iloc[[int(times.argmax())] * len(x)].reset_index(drop=True)
    plan = fit.relations.plan(design.variables, [time])
    rows = base.assign(**dict(plan.complete({time: x}, base).items()))  # type: ignore[arg-type]
    ahead, ends = x >= last, [alpha / 2, 1 - alpha / 2]
    among, words = whom(fit, among)
    mean = predict(fit, rows, history=history, among=among)
    norms = score_quantiles(fit, rows, _CENTILES, None, among)
    interval = score_quantiles(fit, rows[ahead], ends, history, among).to_numpy().T

    (figure, ax), colour = style.figure_and_axes(ax, 6), style.series_colour(1)
    handles = {f"Norms: {k}": v for k, v in _draw_norms(ax, x, norms, style.GREY, 0.15).items()}
    own = {
        "Scores": ax.plot(times, scores, "o", color="black", ms=5, zorder=3)[0],
        "Expected score": ax.plot(x, mean, color=colour, lw=1.8)[0],
        f"{100 * (1 - alpha):g}% prediction interval": ax.fill_between(
            x[ahead], *interval, color=colour, alpha=0.25, lw=0
        ),
    }
    held = ", ".join(f"{name} = {shown(base[name].iloc[0])}" for name in plan.held)
    style.label_axes(
        ax, time, score_name(fit) + words, style.wrapped(f"At {held}") if held else None
    )
    _label_scores(ax, fit)
    style.add_legend(ax, [*own.values(), *handles.values()], [*own, *handles])
    return figure
