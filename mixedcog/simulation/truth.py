"""Estimates that are functions of a fit, such as a difference in points, and their true values."""

from typing import Any

import numpy as np

from mixedcog.models.results import MixedResults
from mixedcog.results.estimate import Estimate
from mixedcog.results.statistic import Statistic, errors_of, values_of
from mixedcog.simulation.population import Population

# A true value is averaged over the covariates of this many subjects.
_SUBJECTS = 20_000


def true_fit(population: Population) -> MixedResults:
    """The true model, as a fit with no error to a large sample."""
    structure, params = population.model.structure, np.asarray(population.params, dtype=float)
    rows = structure.design.rows(population.sample(_SUBJECTS, 0), response=True, groups=True)
    theta, count = population.model.point_of(params).theta, structure.mixing.n_components
    exact, unknown = np.zeros((len(theta), 0)), np.full(count, np.nan)
    estimate = Estimate(
        theta=theta,
        root=exact,
        flat=exact,
        params=params,
        masked=np.zeros(len(params), dtype=bool),
        llf=np.nan,
        converged=True,
        iterations=0,
        trace=np.empty((0, 0)),
        cov_type="nonrobust",
        sizes=unknown,
        shares=unknown,
        shares_jacobian=np.zeros((count, len(theta))),
        marks=[""] * count,
        findings=[],
        nobs=len(rows.subject),
        n_groups=len(rows.ids),
        n_dropped=0,
        n_subjects_dropped=0,
        dropped_by_column={},
    )
    return MixedResults(type(population.model)(structure, rows), estimate)


def one_estimate(name: str, statistic: Statistic, fit: Any) -> tuple[float, float]:
    """The value of a study's function, and its standard error."""
    found = statistic(fit)
    errors = errors_of(found)
    if errors is None or len(errors) != 1:
        got = type(found).__name__ if errors is None else f"{len(errors)} estimates"
        raise TypeError(
            f"The term {name!r} must give one estimate with its standard error, as "
            f'fit.marginal_means({{"t": 2, "arm": [0, 1]}}).diff("arm") does; got {got}.'
        )
    return float(values_of(found).iloc[0]), float(errors.iloc[0])
