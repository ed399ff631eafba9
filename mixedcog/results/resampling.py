"""Simulated scores, and the bootstrap over subjects."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from mixedcog._typing import FloatArray
from mixedcog._warn import warn
from mixedcog.formula import Rows
from mixedcog.parallel import Seed, check_count, generator, run_tasks, seeds
from mixedcog.results.bootstrap import BootstrapResults
from mixedcog.results.fit import Fit
from mixedcog.results.one_test import side_by_side
from mixedcog.results.replicates import Measure, Resampler
from mixedcog.results.statistic import Statistic, errors_of, values_of
from mixedcog.results.targets import counts_items, trials_of, warn_outside
from mixedcog.spec.checks import check_membership
from mixedcog.spec.draws import draw_tests

# The share of failed replicates above which leaving them out matters.
_MANY_FAILURES = 0.02


def simulate(fit: Fit, newdata: Any = None, rng: Seed = None) -> Any:
    """Scores of new subjects, each with a new component and new random effects.

    Parameters
    ----------
    newdata : DataFrame, optional
        Visits, with covariates and ids; by default those that were fitted. Rows with
        one id share their random effects, and an id means nothing more. Scores and
        weights are not read.
    rng : int or numpy.random.Generator, optional

    Returns
    -------
    Series
        For the fitted rows, or for every row of ``newdata`` (missing where it lacks a
        value), under their labels. It holds categories if the response does, and the
        number correct if the response is ``cbind``. Several tests get a column each.
    """
    random, design = generator(rng), fit.structure.design
    rows = fit.model.rows if newdata is None else _visits(fit, newdata)
    levels = design.test_levels or {design.response_name: design.response_levels}
    trials, drawn = rows.trials, dict.fromkeys(levels, np.empty(0))
    if len(rows.subject):
        places = replace(rows, y=None, trials=None if trials is None else np.nan_to_num(trials))
        drawn = draw_tests(fit.structure.whole, places, fit.point, random)
    columns = {name: _as_series(rows, name, own, levels[name]) for name, own in drawn.items()}
    simulated = columns.get(design.response_name)
    answer = side_by_side(columns) if simulated is None else simulated
    return answer.iloc[np.sort(rows.positions)] if newdata is None else answer


def _as_series(rows: Rows, name: str, drawn: FloatArray, levels: Any) -> pd.Series[Any]:
    scores = np.full(len(rows.index), np.nan)
    scores[rows.positions] = drawn
    if rows.trials is not None:
        scores[rows.positions[np.isnan(rows.trials)]] = np.nan
    values: Any = scores
    if levels is not None:
        codes = np.nan_to_num(scores, nan=-1).astype(np.intp)
        values = pd.Categorical.from_codes(codes, pd.Index(levels), True)
    return pd.Series(values, rows.index, name=name)


def _visits(fit: Fit, newdata: Any) -> Rows:
    structure, design = fit.structure, fit.structure.design
    rows = design.rows(newdata, groups=structure.has_effects)
    check_membership(design, rows)
    warn_outside(design, rows.frame)
    if counts_items(structure):
        rows = replace(rows, trials=trials_of(design, newdata)[rows.positions])
    return rows


def bootstrap(
    fit: Fit,
    n: int = 200,
    rng: Seed = None,
    n_jobs: int | None = None,
    *,
    search: bool = True,
    statistic: Statistic | None = None,
) -> BootstrapResults:
    """Refit the model to samples of whole subjects, drawn with replacement.

    Parameters
    ----------
    n : int
        The number of replicates.
    rng : int or numpy.random.Generator, optional
        One seed gives one result, whatever ``n_jobs`` is.
    n_jobs : int, optional
        The number of worker processes; -1 uses every core. ``joblib.parallel_config``
        can choose another backend, such as a Dask cluster.
    search : bool
        With mass points or classes, whether each replicate searches for its best
        maximum as ``fit`` does. Otherwise it starts from this fit's estimates, which
        is tens of times faster but can stop at a lower maximum.
    statistic : callable, optional
        A function of a fit, to bootstrap in place of the parameters. It returns a number, an
        array, a dict, a Series, or a table of estimates such as ``marginal_means`` gives.

    Returns
    -------
    BootstrapResults
        With a warning if more than 2% of the replicates failed.

    Notes
    -----
    A frequency weight stands for that many subjects, each drawn on its own. A sampling
    weight stays with its subject. Every replicate keeps the fit's knots and centres.
    """
    tasks = seeds(rng, check_count("n", n, least=2))
    resampler, estimates, errors = Resampler.of(fit, search), fit.params, fit.bse
    if statistic is not None:
        if not callable(statistic):
            raise TypeError(
                'statistic must be a function of a fit, such as lambda fit: fit.slopes("age"); '
                f"got {type(statistic).__name__}."
            )
        found = statistic(fit)
        estimates, given = values_of(found), errors_of(found)
        errors = estimates * np.nan if given is None else given
        resampler = replace(resampler, measure=Measure(statistic, type(fit), estimates))
    replicates = run_tasks(resampler, tasks, n_jobs, "Bootstrap")
    outcome = BootstrapResults(fit, list(replicates), search, estimates, errors)
    if outcome.n_failed > _MANY_FAILURES * n:
        warn(outcome.failure_message, ConvergenceWarning)
    return outcome
