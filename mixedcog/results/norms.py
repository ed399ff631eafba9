"""Where a single score may fall: norms, centiles and a patient's prediction interval."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog._typing import FloatArray
from mixedcog.numerics.roots import increasing_root, widen
from mixedcog.observation.continuous import Continuous
from mixedcog.observation.grid import MAX_SCORES
from mixedcog.response import Response
from mixedcog.results.fit import Fit
from mixedcog.results.prediction import predict
from mixedcog.results.quantities import Quantity, Spread
from mixedcog.results.survivors import among_whom, read_among
from mixedcog.spec.event.part import event_of
from mixedcog.spec.learn import outcome_of

# How near to its probability a continuous quantile is brought, in probits.
_TOLERANCE = 1e-8
_TAIL = 1e-16

#: ``predict`` for some rows, as a function of ``which``.
Predictor = Callable[[Any], Any]


class _Below(Quantity):
    """The chance that a continuous score, transformed by any link, is under each row's value."""

    is_peaked = True
    observation: Continuous

    def __init__(self, fit: Fit, latent: FloatArray) -> None:
        super().__init__(fit)
        self.scores = latent

    @property
    def name(self) -> str:
        return f"chance of a lower {self.score}"

    def __call__(
        self, params: FloatArray, response: Response, centre: FloatArray, spread: Spread
    ) -> FloatArray:
        sigma = self.observation.sigma(params, response)
        error = self.observation.error(params, response)
        return error.spread_cdf((response.y - centre) / sigma, spread / sigma)[None]


def whom(fit: Fit, among: str | None) -> tuple[str, str]:
    """``among`` for ``predict``, and in words. The default is the living, who get tested."""
    if among is None:
        event = event_of(fit.structure.parts)
        among = "survivors" if event and event.option.time else "everyone"
    return among, among_whom(fit, read_among(fit, among))


def _predictor(fit: Fit, newdata: Any, history: Any, among: str) -> Predictor:
    return lambda which: predict(fit, newdata, which, history=history, among=among)


def _continuous(fit: Fit) -> Continuous | None:
    """The link or family, unless its scores lie on a grid."""
    observation = fit.structure.observation
    if isinstance(observation, Continuous) and not observation.rounds:
        return observation
    if observation.levels is None and not fit.structure.whole.design.tests:
        raise ValueError(
            f"Quantiles and centiles of a count are limited to {MAX_SCORES:,} scores, and "
            f"{fit.structure.design.response_name!r} has more. Fit it with a continuous link."
        )
    return None


def _chances(fit: Fit, predictor: Predictor) -> tuple[FloatArray, pd.DataFrame]:
    """The possible scores as numbers, and each row's probability of each."""
    chances: pd.DataFrame = predictor("prob")
    is_labelled = fit.structure.design.response_levels is not None
    return np.asarray(range(chances.shape[1]) if is_labelled else chances.columns, float), chances


def checked_probabilities(q: Any) -> FloatArray:
    """One or more probabilities, as a vector."""
    values = np.atleast_1d(q)
    is_numbers = values.ndim == 1 and values.size and values.dtype.kind in "fiu"
    if not is_numbers or not (is_inside := (values > 0) & (values < 1)).all():
        wrong = values[~is_inside][0].item() if is_numbers else q
        raise ValueError(
            f"Each quantile in q must lie between 0 and 1, as 0.05 for the 5th centile; "
            f"got {wrong!r}."
        )
    return np.asarray(values, dtype=float)


def score_quantiles(
    fit: Fit, newdata: Any, q: Any, history: Any = None, among: str | None = None
) -> pd.DataFrame:
    """``quantiles``, with an ordered factor's levels as numbers from 0."""
    among, words = whom(fit, among)
    wanted, predictor = checked_probabilities(q), _predictor(fit, newdata, history, among)
    if newdata is None:
        raise TypeError("newdata must give the rows to predict, as a DataFrame or a dict.")
    if (observation := _continuous(fit)) is None:
        scores, chances = _chances(fit, predictor)
        index, at_most = chances.index, chances.to_numpy().cumsum(axis=1)
        ranks = np.array([(at_most < p - 1e-12).sum(axis=1) for p in wanted])
        values = np.where(np.isnan(at_most[:, 0]), np.nan, np.r_[scores, np.nan][ranks])
    else:
        index, values = _solved(fit, observation, predictor, wanted)
    return pd.DataFrame(values.T, index=index, columns=pd.Index(wanted, name=f"quantile{words}"))


def _solved(
    fit: Fit, observation: Continuous, predictor: Predictor, wanted: FloatArray
) -> tuple[pd.Index[Any], FloatArray]:
    """A continuous score's quantiles, (q, rows), found on the latent scale."""
    params, mean = fit.point.working(fit.structure.family_groups), predictor("mean")
    start, values = np.zeros(len(mean)), np.full((len(wanted), len(mean)), np.nan)
    if (is_known := mean.notna().to_numpy()).any():
        start[is_known] = observation.to_latent(params, mean.to_numpy()[is_known])
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ValueWarning)  # The mean has given them.
        for k, target in enumerate(ndtri(wanted)):

            def excess(latent: FloatArray, target: float = target) -> FloatArray:
                below = predictor(_Below(fit, latent)).to_numpy()
                return np.asarray(ndtri(np.clip(below, _TAIL, 1 - _TAIL)) - target)

            reach = observation.unit * (1 + abs(target))
            low, high = widen(excess, start - reach, start + reach, 2 * reach)
            is_known = ~np.isnan(excess(low))
            roots = increasing_root(excess, low, high, _TOLERANCE)
            values[k, is_known] = observation.to_score(params, roots[is_known])
    return mean.index, values


def quantiles(
    fit: Fit,
    newdata: Any,
    q: Any = (0.05, 0.5, 0.95),
    history: Any = None,
    *,
    among: str | None = None,
) -> Any:
    """Quantiles of a single score, not of its mean: norms, or a patient's prediction interval.

    For scores in whole steps, each is the lowest score whose chance, with that of those under
    it, reaches ``q``. So the 5% and 95% quantiles, both included, hold at least 90% of scores.
    The parameters are taken as known.

    Parameters
    ----------
    newdata : DataFrame or dict
        As in ``predict``.
    q : float or list of float
        Probabilities, between 0 and 1.
    history : DataFrame, optional
        Subjects' earlier visits, as in ``predict``. Without it the quantiles are norms: those
        of anyone with the row's covariates.
    among : {"survivors", "everyone"}, optional
        As in ``predict``. The default is the survivors, if the model has an event with a ``time``.

    Returns
    -------
    DataFrame, with a column for each of ``q``; or a Series if ``q`` is one number

    Examples
    --------
    >>> results.quantiles({"age": [70, 80], "educ": 1}, [0.05, 0.5])  # doctest: +SKIP
    """
    table = score_quantiles(fit, newdata, q, history, among)
    if (labels := fit.structure.design.response_levels) is not None:
        kind = pd.CategoricalDtype(list(labels), ordered=True)
        table = table.map(dict(enumerate(labels)).get).astype(kind)
    return table if np.ndim(q) else table.iloc[:, 0]


def observed_scores(fit: Fit, visits: Any) -> FloatArray:
    """The score in every row of some visits, checked; NaN where there is none."""
    whole = fit.structure.whole
    rows = whole.design.rows(visits, response=True, parts=[])
    scores = np.full(len(rows.index), np.nan)
    if len(rows.positions):
        whole.observation.check_new(outcome_of(whole.design, rows, whole.observation.score_range))
        scores[rows.positions] = fit.structure.scores_in(rows)
    return scores


def centile(
    fit: Fit, visits: Any, history: Any = None, *, among: str | None = None
) -> pd.Series[float]:
    """Where each observed score lies among those that the model expects, from 0 to 100.

    It is the percentage of scores that are lower, plus half of those that are equal (mid-P).

    Parameters
    ----------
    visits : DataFrame or dict
        Scores with their covariates. A row that lacks one gives NaN.
    history : DataFrame, optional
        The same subjects' earlier visits, which must not include ``visits``. The centile then
        says how unusual the score is for that subject. Without it, it is against the norms.
    among : {"survivors", "everyone"}, optional
        As in ``quantiles``.
    """
    among, words = whom(fit, among)
    y, predictor = observed_scores(fit, visits), _predictor(fit, visits, history, among)
    if (observation := _continuous(fit)) is None:
        scores, chances = _chances(fit, predictor)
        gaps = (y[:, None] - scores) / np.diff(scores).min(initial=fit.structure.observation.step)
        share = (chances * np.where(np.abs(gaps) < 0.1, 0.5, gaps > 0)).sum(axis=1, skipna=False)
    else:
        latent, params = np.zeros(len(y)), fit.point.working(fit.structure.family_groups)
        if (is_known := ~np.isnan(y)).any():
            latent[is_known] = observation.to_latent(params, y[is_known])
        share = predictor(_Below(fit, latent))
        if observation.bounded and observation.score_range:
            # Whatever would fall beyond an end of the range is tied at that end.
            floor, ceiling = observation.at_ends(y)
            share = share.mask(floor, share / 2).mask(ceiling, (1 + share) / 2)
    return pd.Series(100 * share.clip(0, 1).mask(np.isnan(y)), name=f"centile{words}")
