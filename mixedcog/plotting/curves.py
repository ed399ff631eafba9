"""Figures of predicted scores over time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.patches import Rectangle

from mixedcog._typing import FloatArray
from mixedcog.plotting import style
from mixedcog.plotting.profiles import (
    Profiles,
    choose_time,
    default_by,
    mean_label,
    require_time,
    shown,
)
from mixedcog.results.fit import Fit
from mixedcog.results.prediction import get_prediction, predict
from mixedcog.results.survivors import among_whom

_BAND_OPACITY = 0.18
# A component with fewer subjects than this does not set the limits of an unbounded axis.
_FEW_SUBJECTS = 1.5


def component_labels(fit: Fit) -> list[str]:
    """Each component's name and share of the subjects."""
    names, shares = fit.structure.mixing.component_names, fit.estimate.shares
    return [f"{name} ({share:.1%})" for name, share in zip(names, shares, strict=True)]


def has_classes(fit: Fit) -> bool:
    """Whether the subjects fall into several latent classes."""
    mixing = fit.structure.mixing
    return mixing.n_components > 1 and mixing.has_gaussian_effects


def _free_time(fit: Fit, time: str | None, by: object, at: Mapping[str, Any]) -> str | None:
    return choose_time(fit, time, [by, *(name for name in at if not np.ndim(at[name]))])


def _check_which(which: str) -> None:
    if which not in ("mean", "latent"):
        raise ValueError(f'which must be "mean" or "latent"; got {which!r}.')


def _draw(
    ax: Axes, profiles: Profiles, curve: pd.DataFrame, index: int, count: int, width: float = 1.8
) -> Artist:
    """A curve, and its band if it has one. Over a factor, they are points and bars."""
    look: dict[str, Any] = style.series_style(index) | {"linewidth": width}
    x, has_band = np.array(profiles.times), "mean_ci_lower" in curve
    if profiles.is_stepwise:
        ax.set_xticks(range(len(x)), [style.literal(shown(time)) for time in profiles.times])
        ax.set_xlim(-0.4, len(x) - 0.6)
        x, look["marker"] = np.arange(len(x)) + has_band * style.dodge(index, count), "o"
    if has_band:
        band = x, curve["mean_ci_lower"], curve["mean_ci_upper"]
        if profiles.is_stepwise:
            ax.vlines(*band, color=look["color"], linewidth=1.0)
        else:
            ax.fill_between(*band, color=look["color"], alpha=_BAND_OPACITY, linewidth=0)
    return ax.plot(x, curve["mean"], **look)[0]


def _mark_range(ax: Axes, fit: Fit, which: str) -> None:
    """Shade the impossible scores, where an unbounded model's curves reach them."""
    observation = fit.structure.observation
    if which == "mean" and observation.score_range and not observation.bounded:
        low, high = observation.score_range
        far = 100 * (high - low)
        for bottom in (low - far, high):
            shade = Rectangle((0, bottom), 1, far, color=style.GREY, alpha=0.1, lw=0, zorder=0)
            shade.set(transform=ax.get_yaxis_transform(), in_layout=False)
            # An artist, unlike a span, leaves the limits to the curves.
            ax.add_artist(shade)


def _quantity(fit: Fit, which: str, level: str = "population", survivors: bool = False) -> str:
    if which == "latent":
        return fit.structure.observation.eta_name + among_whom(fit, survivors)
    subject = ", typical subject" if level == "typical" else ""
    return mean_label(fit) + among_whom(fit, survivors) + subject


def plot_trajectories(
    fit: Fit,
    time: str | None,
    by: str | bool | None,
    at: Mapping[str, Any],
    which: str,
    level: str,
    among: str,
    alpha: float,
    ax: Axes | None,
) -> Figure:
    """Mean trajectories with bands; see the results' method."""
    _check_which(which)
    if level not in ("population", "typical"):
        raise ValueError(f'level must be "population" or "typical"; got {level!r}.')
    time = require_time(_free_time(fit, time, by, at))
    by_class = has_classes(fit) and by is None
    if by is None and not by_class:
        listed = [name for name in at if name != time and np.ndim(at[name])]
        by = listed[0] if listed else default_by(fit, time, at)
    profiles = Profiles(fit, time, None if by is False or by is None else str(by), at)

    series: Sequence[tuple[Any, str | None]] = [(group, None) for group in profiles.groups]
    if by_class:
        series = [(None, name) for name in fit.structure.mixing.component_names]
    curves = [
        get_prediction(
            fit, profiles.rows(group), which, level, None, name, among=among
        ).summary_frame(alpha)
        for group, name in series
    ]
    quantity = _quantity(fit, which, level, among == "survivors")
    if which == "latent" and fit.structure.link:
        # A link's latent origin is arbitrary, and bands would mostly show its uncertainty.
        curves = [curve[["mean"]] for curve in curves]
    else:
        quantity += f" ({100 * (1 - alpha):g}% CI)"
    figure, ax = style.figure_and_axes(ax, len(curves))
    handles = [_draw(ax, profiles, curve, k, len(curves)) for k, curve in enumerate(curves)]
    style.label_axes(ax, time, quantity, profiles.caption)
    _mark_range(ax, fit, which)
    if by_class:
        style.add_legend(ax, handles, component_labels(fit))
    elif profiles.by is not None:
        style.add_legend(ax, handles, list(map(shown, profiles.groups)), profiles.by)
    return figure


def plot_components(
    fit: Fit,
    time: str | None,
    by: str | None,
    at: Mapping[str, Any],
    which: str,
    ax: Axes | Sequence[Axes] | None,
) -> Figure:
    """Each component's curve with its mass; see the results' method."""
    _check_which(which)
    mixing, shares = fit.structure.mixing, fit.estimate.shares
    if not mixing.varying_part:
        raise ValueError(
            "Gaussian random effects have no components. Use plot_trajectories(), or fit with "
            "mixing=MassPoints(K) or mixing=LatentClasses(G)."
        )
    profiles = Profiles(fit, _free_time(fit, time, by, at), by, at)
    curves = [
        np.array([predict(fit, rows, which, component=name) for name in mixing.component_names])
        for rows in map(profiles.rows, profiles.groups)
    ]
    figure, panels = style.figure_and_panels(len(curves), ax, legend_entries=len(shares))
    widths = 0.8 + 2.4 * np.sqrt(shares / shares.max())
    for panel, group, means in zip(panels, profiles.groups, curves, strict=True):
        title = profiles.caption
        if by is not None:
            title = "\n".join(filter(None, [f"{by} = {shown(group)}", title]))
        if profiles.time is None:
            handles = _draw_masses(panel, means[:, 0], shares)
            style.label_axes(panel, _quantity(fit, which), "Mass", title)
            continue
        handles = [
            _draw(panel, profiles, pd.DataFrame({"mean": mean}), k, len(means), widths[k])
            for k, mean in enumerate(means)
        ]
        style.label_axes(panel, profiles.time, _quantity(fit, which), title)
        # One subject's point can lie so far out that it would flatten all the others.
        held = np.array(curves)[:, fit.estimate.sizes >= min(_FEW_SUBJECTS, fit.estimate.sizes[0])]
        is_bounded = which == "mean" and fit.structure.observation.bounded
        style.span_y(panel, np.array(curves) if is_bounded else held)
        _mark_range(panel, fit, which)
    style.add_legend(panels[-1], handles, component_labels(fit))
    return figure


def _draw_masses(ax: Axes, means: FloatArray, shares: FloatArray) -> list[Artist]:
    handles: list[Artist] = []
    for index, (mean, share) in enumerate(zip(means, shares, strict=True)):
        look = style.series_style(index)
        handles += ax.plot([mean, mean], [0, share], marker="o", markevery=[1], **look)
    ax.set_ylim(bottom=0)
    return handles
