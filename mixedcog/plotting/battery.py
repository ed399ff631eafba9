"""Figures of several tests on their one latent axis."""

from __future__ import annotations

from typing import Any

import numpy as np
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from mixedcog._typing import FloatArray
from mixedcog.numerics.threads import numerical_work
from mixedcog.plotting import style
from mixedcog.results.battery import Measurement, battery_of
from mixedcog.results.common_level import common_level
from mixedcog.results.fit import Fit

# The axis runs this many SDs to each side of the mean level.
_REACH = 3.5


def _levels(fit: Fit) -> tuple[FloatArray, FloatArray]:
    """The axis, in working and in reported units."""
    mean, sd = common_level(fit).moments
    working = mean + sd * np.linspace(-_REACH, _REACH, 201)
    return working, (working + fit.working.shift.value) / fit.working.scale.value


def _measurements(fit: Fit, what: str) -> dict[str, Measurement]:
    structure = battery_of(fit, what)
    return {x: Measurement(structure, k, fit.point) for k, x in enumerate(structure.design.tests)}


def _draw(ax: Axes, x: FloatArray, curves: dict[str, FloatArray]) -> dict[str, Any]:
    """A line for each test, and the legend's entries. Too many to tell apart are all grey."""
    if len(curves) > style.N_SERIES_STYLES:
        lines = ax.plot(x, np.transpose(list(curves.values())), color=style.GREY, linewidth=0.6)
        return {"Each test": lines[0]}
    return {
        name: ax.plot(x, y, linewidth=1.6, **style.series_style(k))[0]
        for k, (name, y) in enumerate(curves.items())
    }


def plot_tests(fit: Fit, ax: Axes | None) -> Figure:
    """Each test's expected score against the common level, as a share of its range."""
    working, reported = _levels(fit)
    curves = {}
    with numerical_work():
        for name, test in _measurements(fit, "plot_link").items():
            low, high = test.link.score_range or test.scores[[0, -1]]
            curves[name] = 100 * (test.mean(working) - low) / (high - low)
    figure, ax = style.figure_and_axes(ax, min(len(curves), style.N_SERIES_STYLES))
    entries = _draw(ax, reported, curves)
    style.label_axes(ax, "Latent level", "Expected score (% of its range)")
    style.add_legend(ax, list(entries.values()), list(entries))
    return figure


def plot_information(fit: Fit, total: bool = True, ax: Axes | None = None) -> Figure:
    """Draw how precisely each of several tests measures, along the latent level.

    The information is one over the squared error with which one score locates the level. It
    falls at a ceiling or a floor, and allows for the test's own random intercept.

    Parameters
    ----------
    total : bool
        Whether to draw the sum too, which is the information of a complete visit.
    ax : Axes, optional
    """
    tests, scale = _measurements(fit, "plot_information"), fit.working.scale.value
    working, reported = _levels(fit)
    with numerical_work():
        curves = {name: test.information(working) * scale**2 for name, test in tests.items()}
    figure, ax = style.figure_and_axes(ax, min(len(curves), style.N_SERIES_STYLES) + total)
    entries = _draw(ax, reported, curves)
    if total:
        every = np.sum(list(curves.values()), axis=0)
        entries = {"All tests": ax.plot(reported, every, color="black", linewidth=2.6)[0]} | entries
    ax.set_ylim(bottom=0)
    style.label_axes(ax, "Latent level", "Information (1 / error variance)")
    style.add_legend(ax, list(entries.values()), list(entries))
    return figure
