"""Figures of the observed scores: each subject's course, and their distribution."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from numbers import Integral

import numpy as np
import pandas as pd
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.collections import LineCollection
lazy from matplotlib.figure import Figure
lazy from matplotlib.patheffects import withStroke

from mixedcog._typing import FloatArray, IntArray
from mixedcog.describe import observed_rows
from mixedcog.observation.outcome import Outcome, checked_range
from mixedcog.plotting import style
from mixedcog.response import distinct_values

ScoreRange = tuple[float, float]

_MAX_MEAN_POINTS = 12
_MIN_VISITS_PER_MEAN = 25
_MAX_BARS = 101
_BINS = 30
# More groups than there are hatches are drawn as lines, since their bars would be slivers.
_HATCHES = ("", "/////", ".....")


def plot_spaghetti(
    data: pd.DataFrame,
    score: str,
    time: str,
    groups: str,
    *,
    by: str | None = None,
    max_subjects: int | None = 150,
    ax: Axes | None = None,
) -> Figure:
    """Draw each subject's scores over time, under the observed mean.

    Parameters
    ----------
    data : DataFrame
        One row a visit, in any order. Rows that lack a value in a column used are left out.
    score, time, groups : str
        Columns of the score, the time and the subject's id.
    by : str, optional
        Column whose levels each get a colour and a mean.
    max_subjects : int or None
        Draw at most this many subjects, or all if None. The sample is random but always the same,
        and the figure gives its size. The means use every subject.
    ax : Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    Figure

    Notes
    -----
    A subject seen once is a dot. The mean is taken at each time if there are 12 or fewer, and else
    in up to 12 bins with equal numbers of visits. It describes those still in the study, so dropout
    can make it flatter than the subjects' own courses.
    """
    rows = observed_rows(data, numbers=[score, time], labels=[by], groups=groups)
    drawn, caption = _sample_subjects(rows[groups], max_subjects)
    levels = _split(rows, by)
    figure, ax = style.figure_and_axes(ax)

    opacity = float(np.clip(3 / np.sqrt(len(drawn)), 0.05, 0.7))
    means = []
    for index, part in enumerate(levels.values()):
        visits = part[part[groups].isin(drawn)].sort_values([time, score])
        colour = style.GREY if by is None else style.series_colour(index)
        _draw_subjects(ax, visits[groups], visits[[time, score]].to_numpy(), colour, opacity)
        means.append(_draw_mean(ax, part[time], part[score], index))

    style.label_axes(ax, time, score, caption)
    if _whole(rows[score]):
        style.whole_number_ticks(ax, "y")
    if by is None:
        style.add_legend(ax, means, ["Observed mean"])
    else:
        style.add_legend(ax, means, list(levels), f"Mean by {by}")
    return figure


def _sample_subjects(ids: pd.Series, max_subjects: int | None) -> tuple[pd.Index, str | None]:
    """The subjects to draw, and a caption if they are not all."""
    if max_subjects is not None and not (isinstance(max_subjects, Integral) and max_subjects >= 1):
        raise ValueError(
            f"max_subjects must be a whole number, at least 1, or None; got {max_subjects!r}."
        )
    subjects = pd.Index(ids.unique())
    if max_subjects is None or len(subjects) <= max_subjects:
        return subjects, None
    chosen = np.random.default_rng(0).choice(len(subjects), max_subjects, replace=False)
    return subjects[chosen], f"{max_subjects:,} of {len(subjects):,} subjects drawn"


def _draw_subjects(
    ax: Axes, ids: pd.Series, points: FloatArray, colour: str, opacity: float
) -> None:
    courses = [points[rows] for rows in ids.groupby(ids, observed=True).indices.values()]
    ax.add_collection(LineCollection(courses, colors=colour, alpha=opacity, linewidths=0.7))
    # Visits on a line get dots of no size, because a legend avoids dots but not collected lines.
    sizes = np.where(ids.duplicated(keep=False), 0, 8)
    ax.scatter(points[:, 0], points[:, 1], s=sizes, color=colour, alpha=opacity, linewidths=0)


def time_bins(time: FloatArray, weights: FloatArray | None = None) -> IntArray:
    """Each visit's bin: its time if there are few times, or else one of equal numbers of visits."""
    values, codes = distinct_values(time)
    if len(values) <= _MAX_MEAN_POINTS:
        return codes
    visits = np.bincount(codes, weights)
    n_bins = np.clip(visits.sum() // _MIN_VISITS_PER_MEAN, 2, _MAX_MEAN_POINTS)
    middle = (visits.cumsum() - visits / 2) / (visits.sum() or 1)
    bins: IntArray = np.minimum(middle * n_bins, n_bins - 1).astype(np.intp)[codes]
    return bins


def _draw_mean(ax: Axes, time: pd.Series, score: pd.Series, index: int) -> Artist:
    bins = time_bins(time.to_numpy())
    mean_time, mean_score = time.groupby(bins).mean(), score.groupby(bins).mean()
    (line,) = ax.plot(
        mean_time,
        mean_score,
        linewidth=2.2,
        marker="o" if len(mean_time) == 1 else "",
        path_effects=[withStroke(linewidth=4, foreground="white")],
        **style.series_style(index),
    )
    return line


def plot_scores(
    data: pd.DataFrame,
    scores: str | Sequence[str],
    *,
    by: str | None = None,
    score_range: ScoreRange | Mapping[str, ScoreRange] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> Figure:
    """Draw the distribution of each score, which shows its ceiling and floor.

    Parameters
    ----------
    data : DataFrame
        One row a visit. Each panel leaves out the rows that lack its score, or ``by``.
    scores : str or sequence of str
        Columns of scores, each with a panel of its own.
    by : str, optional
        Column whose levels are compared. The percentages sum to 100 within each level.
    score_range : (lo, hi), or a dict of them by score, optional
        The lowest and highest possible scores, which the axis then spans. Scores outside it are an
        error. By default the axis spans the scores observed.
    ax : Axes or sequence of Axes, optional
        Where to draw, one for each score; by default, in a new figure.

    Returns
    -------
    Figure

    Notes
    -----
    Whole-number scores with up to 101 levels get a bar each. Others are put in about 30 bins.
    """
    names = [scores] if isinstance(scores, str) else list(scores)
    if not names:
        raise ValueError("scores is empty; name at least one column.")
    ranges = score_range if isinstance(score_range, Mapping) else dict.fromkeys(names, score_range)
    tables = [observed_rows(data, numbers=[name], labels=[by]) for name in names]
    edges = [
        _bin_edges(rows[name], ranges.get(name)) for name, rows in zip(names, tables, strict=True)
    ]
    # A level keeps its colour in every panel, even where another level has no scores.
    levels = list(_split(pd.concat(tables), by))
    figure, panels = style.figure_and_panels(len(names), ax)

    for name, rows, bins, panel in zip(names, tables, edges, panels, strict=True):
        parts = _split(rows, by)
        samples = [parts.get(level, rows.iloc[:0])[name] for level in levels]
        handles = _draw_histograms(panel, samples, bins)
        style.label_axes(panel, name, "Visits (%)")
        style.whole_number_ticks(panel, "y")
        if _whole(rows[name]):
            style.whole_number_ticks(panel, "x")
    if by is not None:
        style.add_legend(panels[-1], handles, levels, by)
    return figure


def _bin_edges(score: pd.Series, score_range: ScoreRange | None) -> FloatArray:
    score_range = checked_range(score_range)
    Outcome(str(score.name), score.to_numpy(), score_range=score_range).check_range()
    lo, hi = score_range or (score.min(), score.max())
    if not _whole(score):
        return np.histogram_bin_edges(score, _BINS, (lo, hi))
    # Bins of a whole width hold equally many possible scores; others would draw false spikes.
    lo, hi = np.floor(lo), np.ceil(hi)
    width = 1 if hi - lo < _MAX_BARS else np.ceil((hi - lo + 1) / _BINS)
    return np.arange(lo - 0.5, hi + width, width, dtype=np.float64)


def _draw_histograms(ax: Axes, samples: Sequence[pd.Series], edges: FloatArray) -> list[Artist]:
    step = edges[1] - edges[0]
    centres = edges[:-1] + step / 2
    width = 0.85 * step / len(samples)
    handles: list[Artist] = []
    for index, sample in enumerate(samples):
        percent = 100 * np.histogram(sample, edges)[0] / (len(sample) or np.nan)
        if len(samples) > len(_HATCHES):
            handles += ax.plot(centres, percent, linewidth=1.4, **style.series_style(index))
        else:
            bars = ax.bar(
                centres + (index - (len(samples) - 1) / 2) * width,
                percent,
                width,
                color=style.series_colour(index),
                hatch=_HATCHES[index],
                edgecolor="white",
                linewidth=0,
            )
            handles.append(bars[0])
    ax.set_xlim(edges[0] - step / 4, edges[-1] + step / 4)
    ax.set_ylim(bottom=0)
    return handles


def _split(rows: pd.DataFrame, by: str | None) -> dict[object, pd.DataFrame]:
    """The rows of each level of ``by``, in the levels' order."""
    if by is None:
        return {None: rows}
    style.check_levels(by, rows[by].nunique())
    return dict(iter(rows.groupby(by, observed=True)))


def _whole(score: pd.Series) -> bool:
    return bool((score == score.round()).all())
