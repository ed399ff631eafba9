"""Effect sizes: differences in points, years of ageing and odds ratios."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog._typing import FloatArray
from mixedcog._warn import warn
from mixedcog.numerics.threads import numerical_work
from mixedcog.params.group import COMPONENT, FIXED
from mixedcog.results.ageing import Comparison, crossing_times
from mixedcog.results.captioned import CaptionedFrame
from mixedcog.results.estimand import Estimand, intervals, normal_quantile
from mixedcog.results.fit import Fit
from mixedcog.results.one_test import require_one_test
from mixedcog.results.prediction import by_chunk, marginal_estimand
from mixedcog.results.quantities import Mean, quantity_of
from mixedcog.results.targets import Targets, component_number, needed_parts, warn_outside


def _check_level(level: str) -> None:
    if level not in ("population", "typical"):
        raise ValueError(
            f'level must be "population" or "typical" for an effect size; got {level!r}.'
        )


def contrast(
    fit: Fit,
    newdata: Any,
    reference: Any,
    which: str = "mean",
    level: str = "population",
    component: str | int | None = None,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """The prediction for each row of ``newdata``, less that for the same row of ``reference``.

    Parameters
    ----------
    newdata, reference : DataFrame or dict
        Rows are paired by position. A ``reference`` of one row serves for all.
    which : {"mean", "latent"}
        A difference in points of the score, or in the linear predictor.
    level : {"population", "typical"}
    component : str or int, optional
        As in ``predict``.
    alpha : float
        The intervals cover ``1 - alpha``.

    Returns
    -------
    DataFrame
        ``estimate``, ``se``, ``ci_lower`` and ``ci_upper``, with the index of ``newdata``.
    """
    _check_level(level)
    reach = normal_quantile(alpha)
    if which not in ("mean", "latent"):
        raise ValueError(f'which must be "mean" or "latent" for a contrast; got {which!r}.')
    quantity, number = quantity_of(fit, which), component_number(fit.structure, component)
    parts = needed_parts(quantity, level, number)
    with numerical_work():
        first, second = (Targets.new(quantity, data, parts) for data in (newdata, reference))
        if len(second.index) not in (1, len(first.index)):
            raise ValueError(
                f"reference has {len(second.index):,} rows and newdata {len(first.index):,}. "
                "Give one reference row, or one for each row of newdata."
            )
        warn_outside(fit.structure.design, first.source.frame, second.source.frame)
        row_of_slot = np.full(len(second.index), -1)
        row_of_slot[second.slots] = np.arange(len(second.slots))
        partner = row_of_slot[first.slots % len(second.index)]
        first, partner = first.take(np.flatnonzero(partner >= 0)), partner[partner >= 0]

        def difference(rows: slice) -> Estimand:
            own, base = (
                marginal_estimand(fit, quantity, data, level, number, True)
                for data in (first.data.take(rows), second.data.take(partner[rows]))
            )
            return own - base

        (estimate,), errors = by_chunk(fit, difference, quantity, first, True)
    assert errors is not None
    se = errors[0]
    columns = {"ci_lower": estimate - reach * se, "ci_upper": estimate + reach * se}
    return pd.DataFrame({"estimate": estimate, "se": se, **columns}, index=first.index)


def years_equivalent(
    fit: Fit,
    exposure: str,
    time: str | None = None,
    at: Any = None,
    level: str = "population",
    *,
    between: tuple[Any, Any] | None = None,
    covariates: Mapping[str, Any] | None = None,
    component: str | int | None = None,
    alpha: float = 0.05,
) -> pd.DataFrame:
    """How much later the exposed group's mean score reaches the reference group's.

    The answer is in the units of the time column, and is negative if the exposed group
    gets there sooner. It is NaN, with a warning that says why, where the curves never meet.

    Parameters
    ----------
    exposure : str
        The column that sets the groups apart.
    time : str, optional
        The time column; by default, the one that has a random slope.
    at : float or sequence of float, optional
        The reference group's times; by default, the mean over the fitted rows.
    level : {"population", "typical"}
    between : pair, optional
        The exposure's reference value and its exposed value. By default the lower and
        the higher of its two values, or the first and the second of its two levels.
    covariates : dict, optional
        Values for other columns. Of the rest, those that the data show to be functions of
        others, such as a column of squared times, follow them. The others are at their
        mean or, for a factor or a column of two values, at the most frequent value.
    component : str or int, optional
        As in ``predict``.
    alpha : float
        The intervals, by the delta method, cover ``1 - alpha``.

    Returns
    -------
    DataFrame
        ``estimate``, ``ci_lower`` and ``ci_upper``, indexed by ``at``. It prints what the
        other columns did, which is also in ``attrs["caption"]``.
    """
    _check_level(level)
    normal_quantile(alpha)
    design = fit.structure.design
    comparison = Comparison.of(design, fit.relations, exposure, time, at, between, covariates)
    quantity, number = Mean(fit), component_number(fit.structure, component)
    parts, times = needed_parts(quantity, level, number), comparison.at

    def curve(exposed: bool, times: FloatArray, derivatives: bool = False) -> Estimand:
        # The number of items scales both curves alike.
        data, trials = comparison.rows(exposed, times), np.ones(len(times))
        rows = Targets.new(quantity, data, parts, trials=trials).data
        return marginal_estimand(fit, quantity, rows, level, number, derivatives)

    with numerical_work():
        met, slope, reasons = crossing_times(
            lambda exposed, times: curve(exposed, times).value[0], comparison
        )
        met_or_at = np.where(np.isnan(met), times, met)
        reference, exposed = curve(False, times, True), curve(True, met_or_at, True)
        errors = fit.standard_errors((reference - exposed) / slope)[0]
    warn_outside(design, comparison.rows(False, times), comparison.rows(True, met_or_at))
    if reasons:
        warn(f"The time that {exposure} is worth is NaN {'; '.join(reasons)}.", ValueWarning)
    table = CaptionedFrame(
        np.c_[met - times, intervals(met - times, errors, ["location"], alpha)],
        index=pd.Index(times, name=comparison.time),
        columns=["estimate", "ci_lower", "ci_upper"],
    )
    table.attrs["caption"] = comparison.caption
    return table


def odds_ratios(fit: Fit, alpha: float = 0.05) -> pd.DataFrame:
    """The odds ratio of each term of a logit model, at given random effects.

    The odds are of a correct answer or, under thresholds, of a higher score. For a sum
    score they are approximate, because its items are not independent trials.

    Returns
    -------
    DataFrame
        ``odds_ratio``, ``ci_lower`` and ``ci_upper``, named as in ``params``: a term that
        differs between mass points or classes has a row for each. Intercepts are left out.
    """
    require_one_test(fit)
    observation = fit.structure.observation
    if fit.structure.own_parts:
        raise ValueError("With effects that differ by test, use contrast() for one test's effects.")
    if not observation.is_logit:
        raise ValueError(
            f"The {observation.label} has no odds ratios. They need a logit model: the "
            'binomial or beta-binomial family, or link=mixedcog.links.Threshold("logit"). '
            "contrast() gives effects in points for any model."
        )
    terms = {
        item.name: position
        for position, item in enumerate(fit.parameters.items)
        if item.group in (FIXED, COMPONENT) and item.column != "Intercept"
    }
    positions = np.array(list(terms.values()), dtype=np.intp)
    with numerical_work():
        # Coefficients are log odds only where the error has its standard scale.
        in_errors = fit.working.scale / fit.structure.error_in(fit.working)
        logs = fit.parameters.reported(fit.theta)[positions] * in_errors
        errors = fit.standard_errors(Estimand.of(logs))
        errors[fit.estimate.masked[positions]] = np.nan
        table = np.exp(np.c_[logs.value, intervals(logs.value, errors, ["location"], alpha)])
    return pd.DataFrame(table, index=list(terms), columns=["odds_ratio", "ci_lower", "ci_upper"])
