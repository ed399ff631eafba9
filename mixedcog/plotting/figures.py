"""Figures of a fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from mixedcog.parallel import Seed
from mixedcog.plotting import battery, curves, diagnostics, links
from mixedcog.results.fit import Fit


def merged(at: Mapping[str, Any] | None, values: dict[str, Any]) -> dict[str, Any]:
    """Covariate values that were given in ``at`` or as keywords."""
    if not isinstance(at, Mapping | None):
        raise TypeError(f'at must be a dict of covariates, such as {{"educ": 1}}; got {at!r}.')
    return {**(at or {}), **values}


def plot_link(fit: Fit, ax: Axes | None = None) -> Figure:
    """Draw the score against the latent level.

    Where the curve is flat, one point of the score spans much of the latent level: a ceiling
    or a floor. A family is drawn as its mean against its linear predictor. To overlay several
    fits, use ``mixedcog.plot_links``. Several tests are drawn together, as expected scores.
    """
    if fit.structure.design.tests and not fit.structure.design.focus:
        return battery.plot_tests(fit, ax)
    return links.plot_link(fit, ax)


def plot_trajectories(
    fit: Fit,
    time: str | None = None,
    by: str | bool | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    which: str = "mean",
    level: str = "population",
    among: str = "everyone",
    alpha: float = 0.05,
    ax: Axes | None = None,
    **values: Any,
) -> Figure:
    """Draw the predicted mean score over time, with pointwise confidence bands.

    Where an unbounded model leaves the declared ``score_range``, the background is grey.

    Parameters
    ----------
    time : str, optional
        The covariate on the horizontal axis. By default that of the random slope, or else
        the one that varies most within subjects.
    by : str or False, optional
        A covariate with a curve for each level, or for its 10th, 50th and 90th percentiles.
        By default there is a curve for each latent class, or else for each level of the
        first factor or 0/1 covariate, taking those that interact with time first. False
        draws one curve.
    at, **values
        Values of covariates, as ``sex="female"`` or ``at={"my column": 1}``. ``by`` takes a
        list, and ``time`` its two ends. Of the rest, those that the data show to be functions
        of others, such as a column of squared times, follow them. The others stay at their
        mean or, for a factor or a column of two values, the most frequent value. The figure
        states both.
    which : {"mean", "latent"}
        A link's latent level has an arbitrary origin, so it is drawn without bands.
    level : {"population", "typical"}
    among : {"everyone", "survivors"}
        As in ``predict``.
    alpha : float
        0.05 gives 95% bands.
    ax : Axes, optional

    Examples
    --------
    >>> results.plot_trajectories("age", by="educ", age=(65, 90))  # doctest: +SKIP
    """
    fixed = merged(at, values)
    return curves.plot_trajectories(fit, time, by, fixed, which, level, among, alpha, ax)


def plot_components(
    fit: Fit,
    time: str | None = None,
    by: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    which: str = "mean",
    ax: Axes | Sequence[Axes] | None = None,
    **values: Any,
) -> Figure:
    """Draw the curve of each mass point or class, the heavier the thicker, with its mass.

    With no covariate to draw against, it shows the masses over the mean scores.

    Parameters
    ----------
    by : str, optional
        A covariate with a panel for each level. ``ax`` then holds as many Axes.
    time, at, which, ax, **values
        As in ``plot_trajectories``.
    """
    return curves.plot_components(fit, time, by, merged(at, values), which, ax)


def plot_residuals(
    fit: Fit,
    time: str | None = None,
    by: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    panel: str | None = None,
    kind: str = "posterior",
    alpha: float = 0.05,
    rng: Seed = 0,
    ax: Axes | Sequence[Axes] | None = None,
    **values: Any,
) -> Figure:
    """Draw the quantile residuals against fitted values, and their normal QQ plot.

    The line through the scatter is the residuals' mean. Past 5,000 rows the dots are thinned,
    but the extreme ones stay. Each row is one dot, whatever its weight.

    Parameters
    ----------
    time : str, optional
        A covariate to draw the residuals against, in place of the fitted values.
    by : str, optional
        A covariate whose levels, or thirds, each get a colour.
    at, **values
        Keep only the visits with these values of covariates, as ``educ=1``.
    panel : {"scatter", "qq"}, optional
        Draw only this one.
    kind, rng
        As in ``resid_quantile``. The seed is fixed, so that the figure can be redrawn.
    alpha : float
        0.05 gives the QQ plot a pointwise 95% band.
    ax : Axes or a pair of Axes, optional
        A single Axes gets the QQ plot, unless ``panel`` or ``time`` asks for the scatter.

    Notes
    -----
    Fitted values come from the subject's own scores, so under a right model the residuals
    still rise a little with them. Against a covariate they are flat.
    """
    fixed = merged(at, values)
    return diagnostics.plot_residuals(fit, time, by, fixed, panel, kind, alpha, rng, ax)


def plot_fit(
    fit: Fit,
    time: str | None = None,
    by: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    level: str = "subject",
    alpha: float = 0.05,
    ax: Axes | None = None,
    **values: Any,
) -> Figure:
    """Draw the observed and the fitted mean score of the same visits, over time.

    The means are taken at each time if there are 12 or fewer, and else in up to 12 bins.

    Parameters
    ----------
    time : str, optional
        As in ``plot_trajectories``.
    by : str, optional
        A covariate whose levels, or thirds, each get their means. By default latent classes
        do, with each subject weighted by their probability of the class.
    at, **values
        Keep only the visits with these values of covariates, as ``educ=1``.
    level : {"subject", "population"}
        As in ``predict``. Dropout of low scorers lifts the observed means above the
        population's even under a right model; the subject level allows for that.
    alpha : float
        0.05 gives the observed means 95% intervals.
    ax : Axes, optional
    """
    return diagnostics.plot_fit(fit, time, by, merged(at, values), level, alpha, ax)
