"""Figures of the link between the latent level and the score."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import make_interp_spline
lazy from matplotlib.artist import Artist
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from mixedcog._typing import FloatArray
from mixedcog.numerics.threads import numerical_work
from mixedcog.plotting import style
from mixedcog.plotting.profiles import score_name
from mixedcog.results.fit import Fit
from mixedcog.results.named import named
from mixedcog.results.one_test import each_test

_N_POINTS = 201
# How far the end steps of thresholds are drawn, as a share of the span of the cuts.
_OVERHANG = 0.08


class _Curve(NamedTuple):
    """Scores against latent levels. With ``steps``, the latent levels are the cuts between them."""

    latent: FloatArray
    scores: FloatArray
    steps: FloatArray | None = None


def _curve(fit: Fit) -> _Curve:
    """A link on the reported latent scale, or a family's mean against its linear predictor."""
    observation, link = fit.structure.observation, fit.structure.link
    params = fit.point.working(fit.structure.family_groups)
    with numerical_work():
        if link:
            scores, latent = link.curve(params)
            shift, scale = fit.working.shift.value, fit.working.scale.value
            return _Curve((latent + shift) / scale, scores, link.levels if link.discrete else None)
        observed = fit.model.grouped.blocks[0].response
        rough = observation.working_response(observed)
        reach = 0.2 * np.ptp(rough) * observation.bounded
        eta = np.linspace(rough.min() - reach, rough.max() + reach, _N_POINTS)
        # The mean may depend on sigma and on the number of items: take their averages.
        typical = observed.take(np.zeros(_N_POINTS, dtype=np.intp))
        for name, design in observed.designs.items():
            typical.designs[name][:] = design.mean(axis=1, keepdims=True)
        if typical.trials is not None and observed.trials is not None:
            typical.trials[:] = observed.trials.mean()
        return _Curve(eta, observation.mean(params, typical, eta))


def _standardised(fit: Fit) -> _Curve:
    """The curve in units in which the observed scores have mean 0 and SD 1."""
    curve, is_scored = _curve(fit), ~np.isnan(fit.model.scores)
    y = fit.model.scores[is_scored]
    finite = np.isfinite(curve.latent)
    scores, first = np.unique(curve.scores[finite], return_index=True)
    latent = curve.latent[finite][first]
    if curve.steps is None:
        levels = np.interp(y, scores, latent)
    elif len(scores) > 1:
        # The lowest and the highest score lie beyond the cuts.
        levels = make_interp_spline(scores, latent, k=1)(y)
    else:
        levels = y - scores + latent
    weights = fit.model.grouped.weights[fit.model.unit[is_scored]]
    mean = np.average(levels, weights=weights)
    sd = np.sqrt(np.average((levels - mean) ** 2, weights=weights))
    return curve._replace(latent=(curve.latent - mean) / sd)


def _draw(ax: Axes, curve: _Curve, index: int) -> Artist:
    look: dict[str, Any] = style.series_style(index) | {"linewidth": 1.8}
    if curve.steps is None:
        return ax.plot(curve.latent, curve.scores, **look)[0]
    cuts, overhang = curve.latent, _OVERHANG * (np.ptp(curve.latent) or 10.0)
    edges = np.r_[cuts[0] - overhang, cuts, cuts[-1] + overhang]
    # The steps set this curve apart, and a dash pattern would hide them.
    look |= {"linestyle": "-", "linewidth": 1.3}
    return ax.plot(edges, np.r_[curve.steps, curve.steps[-1]], drawstyle="steps-post", **look)[0]


def _has_whole_scores(fit: Fit) -> bool:
    link = fit.structure.link
    return link is not None and link.levels is not None and not (link.levels % 1).any()


def _label(ax: Axes, fits: Sequence[Fit], latent: str, title: str | None = None) -> None:
    design = fits[0].structure.design
    names = dict.fromkeys(map(score_name, fits))
    style.label_axes(ax, latent, ", ".join(names), title)
    if design.response_levels and len(names) == 1:
        labels = design.response_levels
        ax.set_yticks(range(len(labels)), [style.literal(label) for label in labels])
    elif all(map(_has_whole_scores, fits)):
        style.whole_number_ticks(ax, "y")


def plot_link(fit: Fit, ax: Axes | None) -> Figure:
    """One fit's link; see the results' method."""
    curve, observation = _curve(fit), fit.structure.observation
    figure, ax = style.figure_and_axes(ax)
    _draw(ax, curve, 0)
    _label(ax, [fit], observation.eta_name, observation.label[0].upper() + observation.label[1:])
    if not fit.structure.link:
        ax.set_ylabel(f"Expected {ax.get_ylabel()}")
    return figure


def plot_links(
    fits: Mapping[Any, Fit] | Sequence[Fit],
    *,
    standardise: bool = True,
    ax: Axes | None = None,
) -> Figure:
    """Overlay fitted links on one latent scale.

    Where a curve is flat, one point of the score spans much of the latent level: a ceiling
    or a floor. The linear mixed model assumes a straight line.

    Parameters
    ----------
    fits : dict of results, or a list of them
        The keys label the curves. A family is drawn as its mean against its linear predictor.
    standardise : bool
        Each fit has its own latent origin and unit. By default they are reset, so that the
        latent levels of the observed scores have mean 0 and SD 1. False keeps each fit's own
        scale, which suits ``latent_scale="intercept"`` and needs no data.
    ax : Axes, optional
        Where to draw; by default, in a new figure.

    Returns
    -------
    Figure
    """
    by_name = {
        name if own is fit else f"{name}: {test}": own
        for name, fit in named(fits).items()
        for test, own in each_test(fit).items()
    }
    curves = [(_standardised if standardise else _curve)(fit) for fit in by_name.values()]
    figure, ax = style.figure_and_axes(ax, len(curves))
    handles = [_draw(ax, curve, index) for index, curve in enumerate(curves)]
    _label(ax, list(by_name.values()), "Latent level" + " (standardised)" * standardise)
    style.add_legend(ax, handles, list(by_name))
    return figure
