"""Figures that set a fit against the observed scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv, ndtri
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.lines import Line2D
lazy from matplotlib.patheffects import withStroke

from mixedcog._typing import BoolArray, FloatArray, IntArray
from mixedcog.parallel import Seed, generator
from mixedcog.plotting import style
from mixedcog.plotting.curves import component_labels, has_classes
from mixedcog.plotting.descriptive import time_bins
from mixedcog.plotting.profiles import (
    choose_time,
    covariate,
    is_categorical,
    mean_label,
    require_time,
    score_name,
    shown,
)
from mixedcog.results.components import fitted_posterior
from mixedcog.results.estimand import normal_quantile
from mixedcog.results.fit import Fit
from mixedcog.results.one_test import require_one_test
from mixedcog.results.prediction import predict
from mixedcog.results.residuals import fittedvalues, resid_quantile

_PANELS = ("scatter", "qq")
_MOST_DOTS = 5_000
_FEW_VALUES = 6
_MARKERS = "os^Dv<>"


class _Visits:
    """The fitted rows in the order of the data, as predictions and residuals come."""

    def __init__(self, fit: Fit, at: Mapping[str, Any]) -> None:
        require_one_test(fit)
        rows = fit.model.rows
        order = np.argsort(rows.positions)
        self._fit, self.frame = fit, rows.frame.iloc[order]
        self.y, self.subject = fit.model.scores[order], rows.subject[order]
        self.weights = fit.model.grouped.weights[fit.model.unit[order]]
        self.repeats = self.weights if fit.structure.design.freq_weights else np.ones(len(order))
        #: The rows that have the values asked for.
        self.kept = ~np.isnan(self.y)
        for name, values in at.items():
            covariate(fit, name, "Each fixed value")
            self.kept &= self.frame[name].isin(values if np.ndim(values) else [values]).to_numpy()
        chosen = ", ".join(f"{name} = {shown(values)}" for name, values in at.items())
        if not self.kept.any():
            raise ValueError(f"No fitted row has {chosen}. Give values that occur in the data.")
        self.caption = style.wrapped(f"Visits with {chosen}") if at else None

    def groups(self, by: str | None) -> dict[str, BoolArray]:
        """The kept rows of each level of a covariate, or of each third of its values."""
        if by is None:
            return {"": self.kept}
        variable, column = covariate(self._fit, by, "by"), self.frame[by]
        if not is_categorical(variable) and column.nunique() > _FEW_VALUES:
            bins = pd.qcut(column, 3, duplicates="drop")
            ends = column.groupby(bins, observed=True).agg(["min", "max"])
            names = {k: f"{shown(low)} to {shown(high)}" for k, low, high in ends.itertuples()}
            column = bins.cat.remove_unused_categories().cat.rename_categories(names)
        codes, levels = pd.factorize(column, sort=True)
        style.check_levels(by, len(levels))
        groups = {shown(level): self.kept & (codes == k) for k, level in enumerate(levels)}
        return {label: rows for label, rows in groups.items() if rows.any()}

    def axis(self, name: str) -> tuple[FloatArray, list[str] | None]:
        """A covariate's place on an axis, and the labels of its ticks if it is a factor."""
        if is_categorical(covariate(self._fit, name, "time")):
            codes, levels = pd.factorize(self.frame[name], sort=True)
            return codes.astype(float), [style.literal(shown(level)) for level in levels]
        return self.frame[name].to_numpy(dtype=float), None


def _means(bins: IntArray, weights: FloatArray, values: FloatArray) -> FloatArray:
    """The weighted mean in each bin; NaN where a bin is empty."""
    with np.errstate(invalid="ignore"):
        return np.bincount(bins, weights * values) / np.bincount(bins, weights)


def _set_ticks(ax: Axes, labels: list[str] | None) -> None:
    if labels is not None:
        ax.set_xticks(range(len(labels)), labels)
        ax.set_xlim(-0.4, len(labels) - 0.6)


def _binned(visits: _Visits, x: FloatArray, shares: FloatArray, fitted: FloatArray) -> FloatArray:
    """By bin of ``x``: its mean, the fitted and the observed mean, and the latter's error.

    ``shares`` says how much each row belongs to the series.
    """
    rows = np.flatnonzero(shares)
    x, shares, y, repeats = x[rows], shares[rows], visits.y[rows], visits.repeats[rows]
    weights = shares * visits.weights[rows]
    bins = time_bins(x, shares * repeats)
    means = np.array([_means(bins, weights, values) for values in (x, fitted[rows], y)])

    # A subject's visits in one bin are not independent, so their errors are summed first.
    cells = visits.subject[rows] * (bins.max() + 1) + bins
    _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
    totals = np.bincount(cell, weights * (y - means[2, bins]))
    count = np.bincount(bins[first], (shares * repeats)[first])
    with np.errstate(all="ignore"):
        variance = np.bincount(bins[first], totals**2 / repeats[first]) * count / (count - 1)
        errors = np.where(count > 1.5, np.sqrt(variance) / np.bincount(bins, weights), np.nan)
    # A bin that holds only a sliver of a subject says nothing about the series.
    return np.vstack([means, errors])[:, count > 0.5]


def plot_fit(
    fit: Fit,
    time: str | None,
    by: str | None,
    at: Mapping[str, Any],
    level: str,
    alpha: float,
    ax: Axes | None,
) -> Figure:
    """Observed and fitted means over time; see the results' method."""
    if level not in ("subject", "population"):
        raise ValueError(f'level must be "subject" or "population"; got {level!r}.')
    reach, visits = normal_quantile(alpha), _Visits(fit, at)
    time = require_time(choose_time(fit, time, [by, *at]))
    x, ticks = visits.axis(time)

    # Each series is a weight and a fitted value for every row.
    series: dict[str, tuple[FloatArray, FloatArray]] = {}
    if by is None and has_classes(fit):
        posterior = fitted_posterior(fit).to_numpy()[visits.subject]
        for k, label in enumerate(component_labels(fit)):
            fitted = predict(fit, level=level, component=k + 1).to_numpy()
            series[label] = posterior[:, k] * visits.kept, fitted
    else:
        fitted = predict(fit, level=level).to_numpy()
        series = {
            label: (rows.astype(np.float64), fitted) for label, rows in visits.groups(by).items()
        }

    figure, ax = style.figure_and_axes(ax, len(series) + 2)
    handles: list[Artist] = []
    for index, (shares, fitted) in enumerate(series.values()):
        look, marker = style.series_style(index), _MARKERS[index % len(_MARKERS)]
        where, line, observed, errors = (
            _binned(visits, x, shares, fitted) if shares.any() else np.empty((4, 0))
        )
        where += style.dodge(index, len(series)) if ticks else 0.0
        handles += ax.plot(where, line, linewidth=1.8, **look)
        ax.errorbar(where, observed, reach * errors, fmt=marker, color=look["color"], ms=4, lw=0.9)
    _set_ticks(ax, ticks)
    style.label_axes(ax, time, mean_label(fit), visits.caption)

    labels = [f"Observed ({100 * (1 - alpha):g}% CI)", f"Fitted, {level} level"]
    colour = style.GREY if len(series) > 1 or by else style.series_colour(0)
    key: list[Artist] = [
        Line2D([], [], color=colour, marker="o", markersize=4, linestyle=""),
        Line2D([], [], color=colour, linewidth=1.8),
    ]
    if "" not in series:
        key += handles
        labels += [label if by is None else f"{by} = {label}" for label in series]
    style.add_legend(ax, key, labels)
    return figure


def _thinned(count: int) -> IntArray:
    """At most a few thousand of so many ranks: all in the tails, and ever fewer inwards."""
    if count <= _MOST_DOTS:
        return np.arange(count)
    half = np.unique(np.geomspace(1, count / 2, _MOST_DOTS // 2).astype(np.intp)) - 1
    return np.concatenate([half, count - 1 - half[::-1]])


def _dots(ax: Axes, x: FloatArray, y: FloatArray, index: int, opacity: float) -> Artist:
    marker, colour = _MARKERS[index % len(_MARKERS)], style.series_colour(index)
    return ax.scatter(x, y, s=7, marker=marker, color=colour, alpha=opacity, linewidths=0)


def _draw_qq(ax: Axes, residuals: FloatArray, index: int, alpha: float, colour: str) -> None:
    count = len(residuals)
    rank = _thinned(count) + 1
    expected = ndtri((rank - 0.5) / count)
    # The k-th smallest of n uniform values is Beta(k, n + 1 - k).
    band = ndtri(betaincinv(rank, count + 1 - rank, np.array([[alpha / 2], [1 - alpha / 2]])))
    ax.fill_between(expected, band[0], band[1], color=colour, alpha=0.2, linewidth=0)
    _dots(ax, expected.astype(float), np.sort(residuals)[rank - 1], index, 0.9)


def _draw_scatter(
    ax: Axes, x: FloatArray, residuals: FloatArray, index: int, total: int, jitter: float
) -> None:
    # A large sample is thinned at random, but keeps its extreme residuals.
    lottery, sideways = np.random.default_rng(index).random((2, len(x)))
    drawn = lottery < _MOST_DOTS / total
    drawn[np.argsort(-np.abs(residuals))[:20]] = True
    opacity = float(np.clip(16 / np.sqrt(min(total, _MOST_DOTS)), 0.2, 0.8))
    _dots(ax, (x + jitter * (sideways - 0.5))[drawn], residuals[drawn], index, opacity)
    bins, ones = time_bins(x), np.ones(len(x))
    means = np.array([_means(bins, ones, values) for values in (x, residuals)])
    ax.plot(
        *means[:, ~np.isnan(means[0])],
        linewidth=1.8,
        path_effects=[withStroke(linewidth=3.4, foreground="white")],
        **style.series_style(index),
    )


def plot_residuals(
    fit: Fit,
    time: str | None,
    by: str | None,
    at: Mapping[str, Any],
    panel: str | None,
    kind: str,
    alpha: float,
    rng: Seed,
    ax: Axes | Sequence[Axes] | None,
) -> Figure:
    """Quantile residuals against fitted values, and their QQ plot; see the results' method."""
    normal_quantile(alpha)
    if panel not in (None, *_PANELS):
        raise ValueError(f'panel must be "scatter", "qq" or None for both; got {panel!r}.')
    if panel is None and isinstance(ax, Axes):
        panel = "qq" if time is None else "scatter"
    names = _PANELS if panel is None else (panel,)
    visits = _Visits(fit, at)
    groups = visits.groups(by)
    residuals = np.asarray(resid_quantile(fit, generator(rng), kind), dtype=float)
    x, ticks = visits.y, None
    if "scatter" in names:
        x, ticks = visits.axis(time) if time else (np.asarray(fittedvalues(fit), dtype=float), None)

    figure, panels = style.figure_and_panels(len(names), ax, legend_entries=len(groups))
    guide: dict[str, Any] = {"color": "black", "linewidth": 0.8, "zorder": 1.5}
    for name, axes in zip(names, panels, strict=True):
        for index, rows in enumerate(groups.values()):
            if name == "qq":
                colour = style.GREY if by is None else style.series_colour(index)
                _draw_qq(axes, residuals[rows], index, alpha, colour)
            else:
                total, jitter = int(visits.kept.sum()), 0.3 if ticks else 0.0
                _draw_scatter(axes, x[rows], residuals[rows], index, total, jitter)
        if name == "qq":
            axes.axline((0, 0), slope=1, **guide)
            label = f"Normal quantile ({100 * (1 - alpha):g}% band)"
        else:
            axes.axhline(0, **guide)
            _set_ticks(axes, ticks)
            label = time or f"Fitted {score_name(fit)}"
        style.label_axes(axes, label, "Quantile residual", visits.caption)
    if by is not None:
        handles = [
            Line2D(
                [], [], marker=_MARKERS[k % len(_MARKERS)], markersize=4, **style.series_style(k)
            )
            for k in range(len(groups))
        ]
        style.add_legend(panels[-1], handles, list(groups), by)
    return figure
