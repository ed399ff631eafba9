"""Fitted values and residuals, for the rows used, in the order and with the index of the data."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mixedcog._typing import FloatArray
from mixedcog.numerics.roots import increasing_root, widen
from mixedcog.numerics.threads import numerical_work, thread_map
from mixedcog.parallel import Seed, generator
from mixedcog.results.conditional import Conditional
from mixedcog.results.fit import Fit
from mixedcog.results.group_effects import in_groups
from mixedcog.results.one_test import each_test, side_by_side
from mixedcog.results.posterior_draws import Drawn, draw_levels
from mixedcog.results.prediction import predict
from mixedcog.results.quantities import Mean
from mixedcog.results.targets import Targets, chunks
from mixedcog.spec.battery import OneTestStructure

# The least tail probability that is told from 0: residuals end at 8.2 either way.
_TAIL = 2.0**-53


def fittedvalues(fit: Fit) -> pd.Series[float]:
    """Each row's expected score, given all its subject's scores."""
    fitted: pd.Series[float] = predict(fit, level="subject")
    return fitted


def fittedvalues_marginal(fit: Fit) -> pd.Series[float]:
    """Each row's expected score from its covariates alone: the population mean."""
    fitted: pd.Series[float] = predict(fit)
    return fitted


def resid(fit: Fit) -> pd.Series[float]:
    """The score less ``fittedvalues``, in points. To check a model, use ``resid_quantile``."""
    fitted = fittedvalues(fit)
    return fitted.rsub(fit.model.in_input_order(fit.model.scores)).rename("residual")


def resid_quantile(fit: Fit, rng: Seed = None, kind: str = "posterior") -> Any:
    """Randomised quantile residuals: the normal quantile of each score's CDF.

    Parameters
    ----------
    rng : int or Generator, optional
        A seed or a generator, to get the same residuals again.
    kind : {"posterior", "fitted"}
        The CDF is taken at one draw of each subject's effects from their posterior,
        which makes the residuals standard normal when the model is right; or where
        the mean is ``fittedvalues``, as Muniz Terrera and colleagues do, which makes their
        SD less than 1.

    Returns
    -------
    Series
        Or, for several tests, a column each, with NaN where a visit lacks the test.
    """
    if kind not in ("posterior", "fitted"):
        raise ValueError(f'kind must be "posterior" or "fitted"; got {kind!r}.')
    random, drawn = generator(rng), None
    if kind == "posterior":
        with numerical_work():
            drawn = draw_levels(fit.objective.likelihood, fit.point, random)
    found = {name: _of_score(own, drawn, random) for name, own in each_test(fit).items()}
    return side_by_side(found) if len(found) > 1 else found.popitem()[1]


def _drawn_level(fit: Fit, drawn: Drawn) -> FloatArray:
    """The drawn level of the score in each row that has one."""
    structure, rows = fit.structure, fit.model.rows
    if not isinstance(structure, OneTestStructure):
        return drawn.levels[0]
    level = np.zeros(len(rows.subject))
    for (tests, visit, item), own in zip(structure.among.places(rows), drawn.levels, strict=False):
        if structure.test in tests:
            is_own = item == tests.index(structure.test)
            level[visit[is_own]] = own[is_own]
    return level


def _of_score(fit: Fit, drawn: Drawn | None, random: np.random.Generator) -> pd.Series[float]:
    observation, scored = fit.structure.observation, np.flatnonzero(~np.isnan(fit.model.scores))
    targets, point = Targets.fitted(fit.model), fit.point
    unit = fit.model.unit[scored]
    if len(scored) < len(targets.slots):
        targets = targets.take(scored)
    with numerical_work():
        if drawn is not None:
            eta = _drawn_level(fit, drawn)[scored]
            shares = np.arange(point.n_components)[:, None] == drawn.component
        else:
            shares = fit.objective.likelihood.mixed(point).posterior
        batches = [
            (batch.working(fit.structure.family_groups), shares[run].sum(axis=0)[unit])
            for run, batch in targets.data.batches(point)
        ]
        if drawn is None:
            eta = _level_of_fitted(fit, targets, batches)

        def on_chunk(rows: slice) -> FloatArray:
            response = targets.response.take(rows)
            parts = (
                np.array(observation.cdf(x, response, eta[rows])) * w[rows] for x, w in batches
            )
            return np.asarray(sum(parts))

        below, at_most = np.concatenate(thread_map(on_chunk, chunks(len(eta), 2)), axis=1)
    uniform = below + random.random(len(eta)) * (at_most - below)
    residuals = targets.scatter(ndtri(np.clip(uniform, _TAIL, 1 - _TAIL))[None])[0]
    return pd.Series(residuals, index=targets.index, name="quantile residual")


def _level_of_fitted(
    fit: Fit, targets: Targets, batches: list[tuple[FloatArray, FloatArray]]
) -> FloatArray:
    """The latent level at which each row's expected score is its fitted value."""
    observation, point = fit.structure.observation, fit.point
    data = in_groups(fit, targets, fit.model.rows, targets.subject)
    conditional = Conditional(Mean(fit), data, targets.subject, fit.objective.likelihood)
    fitted, centres = (
        conditional.moments(point)[0, 0],
        targets.data.blocks[0].linear[0].centre(point),
    )

    def on_chunk(rows: slice) -> FloatArray:
        response = targets.response.take(rows)

        def excess(eta: FloatArray) -> FloatArray:
            means = (observation.mean(x, response, eta) * w[rows] for x, w in batches)
            return np.asarray(sum(means) - fitted[rows])

        low, high = centres[:, rows].min(axis=0), centres[:, rows].max(axis=0)
        low, high = widen(excess, low, high, 2 * observation.unit)
        return increasing_root(excess, low, high, tolerance=1e-8 * observation.unit)

    return np.concatenate(thread_map(on_chunk, chunks(len(fitted), 2)))
