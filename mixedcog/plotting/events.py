"""The figure of a joint model's event."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.lines import Line2D
lazy from matplotlib.ticker import PercentFormatter

from mixedcog._typing import IntArray
from mixedcog.formula.derived import shown
from mixedcog.formula.errors import listing
from mixedcog.formula.follow_up import FollowUp
from mixedcog.numerics.threads import numerical_work
from mixedcog.plotting import style
from mixedcog.results.events import event_part
from mixedcog.results.fit import Fit
from mixedcog.results.incidence import fitted_incidence, observed_incidence


def _groups(follow_up: FollowUp, by: str | None) -> tuple[IntArray, list[str]]:
    """Each subject's level of a covariate at their first visit, or its third."""
    if by is None:
        return np.zeros(len(follow_up.counts), np.intp), [""]
    if not isinstance(by, str) or by not in follow_up.columns:
        raise ValueError(
            f"by names {by!r}, which is not a covariate of the model. The covariates are "
            f"{listing(list(follow_up.columns), 20)}."
        )
    values = follow_up.frame(follow_up.starts)[by]
    if values.dtype != "category" and values.nunique() > len(style.COLOURS):
        codes, edges = pd.qcut(values, 3, labels=False, retbins=True, duplicates="drop")
        return np.asarray(codes), [f"{a:.3g} to {b:.3g}" for a, b in pairwise(edges)]
    found, levels = pd.factorize(values, sort=True)
    style.check_levels(by, len(levels))
    return found, list(map(shown, levels))


def plot_event(
    fit: Fit, by: str | None = None, *, ax: Axes | Sequence[Axes] | None = None
) -> Figure:
    """Draw the fitted cumulative incidence of each cause over the observed one.

    The observed steps are Aalen and Johansen's estimate, which with one cause is 1 minus Kaplan
    and Meier's. The fitted curve is of the same subjects at risk, averaged over random effects.
    With delayed entry, an event while few are at risk lifts all the later steps.

    Parameters
    ----------
    by : str, optional
        A covariate whose levels, or thirds, at the first visit each get their curves.
    ax : Axes or sequence of Axes, optional
        One for each cause.
    """
    part, follow_up = event_part(fit, "plot_event"), fit.model.rows.follow_up
    assert follow_up is not None
    group, labels = _groups(follow_up, by)
    figure, panels = style.figure_and_panels(len(part.causes), ax, 2 + len(labels) * bool(by))
    for k in range(len(labels)):
        if not (subjects := np.flatnonzero((group == k) & ~np.isnan(follow_up.exit))).size:
            continue
        weights = fit.model.grouped.weights[subjects]
        with numerical_work():
            times, observed = observed_incidence(follow_up.take(subjects), weights, len(panels))
            edges, fitted = fitted_incidence(fit, part, subjects, weights)
        for panel, steps, curve in zip(panels, observed, fitted, strict=True):
            colour = style.series_colour(k)
            panel.step(times, steps, where="post", color=colour, linewidth=0.9, alpha=0.7)
            panel.plot(edges, curve, linewidth=2, **style.series_style(k))
    surv = part.option.surv
    for panel, status in zip(panels, part.statuses, strict=True):
        title = f"{surv.status} = {shown(status)}"
        style.label_axes(panel, part.option.time or surv.exit, "Cumulative incidence", title)
        panel.yaxis.set_major_formatter(PercentFormatter(1.0))
        panel.set_ylim(bottom=0)
    handles = [Line2D([], [], color=style.GREY, linewidth=width) for width in (2, 0.9)]
    names = ["fitted", "observed"]
    if by is not None:
        handles += [
            Line2D([], [], linewidth=2, **style.series_style(k)) for k in range(len(labels))
        ]
        names += [f"{by} = {label}" for label in labels]
    style.add_legend(panels[-1], handles, names)
    return figure
