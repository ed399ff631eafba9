"""Confidence intervals of the parameters."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.numerics.threads import numerical_work
from mixedcog.params.covariance import Covariance
from mixedcog.params.group import FIXED, VARIANCES
from mixedcog.params.layout import Point
from mixedcog.results.common_level import common_level
from mixedcog.results.estimand import Estimand, intervals, normal_quantile
from mixedcog.results.fit import Fit
from mixedcog.results.small_sample import t_bounds, variance_bounds
from mixedcog.results.variance_intervals import profile_intervals, variance_bias, wald_is_trusted

# The profile intervals that are worked out before the data are removed.
_USUAL_ALPHAS = (0.1, 0.05, 0.01)
# The slack of the integrals along a profile, where their error mostly cancels.
_PROFILE_SLACK = 10.0


def conf_int(fit: Fit, alpha: float = 0.05) -> pd.DataFrame:
    """Confidence intervals, in columns 0 and 1. Those of variances and masses stay in range.

    They are Wald intervals, but for variances and covariances near a boundary or from few
    subjects, which come from the profile likelihood. Those are NaN where the data do not
    bound them and, after ``remove_data``, at any new ``alpha`` but 0.1, 0.05 and 0.01.
    With smooths, outer groups or REML, those of variances are Satterthwaite's chi-square
    intervals; and under REML, those of fixed effects use t.
    """
    return pd.DataFrame(
        bounds_of(fit, np.arange(len(fit.params_index)), alpha), index=fit.params_index
    )


def bounds_of(fit: Fit, where: IntArray, alpha: float) -> FloatArray:
    """The intervals of some of the parameters."""
    kinds = [item.kind for item in fit.parameters.items]
    bounds = intervals(fit.estimate.params, fit.params_errors, kinds, alpha)
    variances, values, errors = (
        fit.parameters.titled(VARIANCES),
        fit.estimate.params,
        fit.params_errors,
    )
    if fit.reml:
        fixed = fit.parameters.where(FIXED)
        bounds[fixed] = t_bounds(values, errors, np.asarray(fit.df_denom, float), alpha)[fixed]
    if fit.estimate.integrated:
        own = [k for k in variances if "var(" in fit.parameters.names[k]]
        bounds[own] = variance_bounds(values[own], errors[own], alpha)
    elif np.isin(variances, where).any():
        profiled = _variance_intervals(fit, alpha)
        bounds[variances] = bounds[variances] if profiled is None else profiled
    return bounds[where]


def _variance_bias(fit: Fit) -> float:
    if "n_between" not in fit.kept and fit.model.has_data:
        rows = fit.model.rows
        later = np.diff(rows.subject) == 0
        constant = sum(not np.diff(x)[later].any() for x in rows.matrices["fixed"].T)
        fit.kept["n_between"] = max(constant, 1)
    return variance_bias(fit.n_groups, fit.kept.get("n_between", 1))


def profiles_variances(fit: Fit) -> bool:
    """Whether Wald intervals for the variances and covariances are not to be trusted."""
    if fit.estimate.integrated:
        return False
    layout, theta = fit.structure.layout, fit.estimate.theta
    is_diagonal = Point(layout, np.zeros(layout.size))
    for group in layout.groups:
        if isinstance(group, Covariance):
            is_diagonal[group.name][...] = np.equal(*group.entries)
    diagonal = np.flatnonzero(is_diagonal.theta)
    errors = fit.standard_errors(Estimand.of(fit.theta[diagonal]))
    return diagonal.size > 0 and not wald_is_trusted(theta[diagonal], errors, _variance_bias(fit))


def _variance_intervals(fit: Fit, alpha: float) -> FloatArray | None:
    """Profile intervals of the covariance section; None where Wald's will do."""
    if not profiles_variances(fit):
        return None
    where, layout = fit.parameters.titled(VARIANCES), fit.structure.layout
    known, key = fit.kept.setdefault("variance_intervals", {}), f"{alpha:.10g}"
    if key not in known and fit.model.has_data and fit.converged:
        with numerical_work():
            objective = fit.model.objective().refine(fit.point, _PROFILE_SLACK).objective
            bounds = profile_intervals(
                lambda theta: objective.evaluate(Point(layout, theta))[1:],
                fit.parameters.reported,
                fit.estimate.theta,
                layout.free,
                where.tolist(),
                [fit.parameters.items[k].kind == "positive" for k in where],
                normal_quantile(alpha),
                _variance_bias(fit),
                None if fit.cov_type == "nonrobust" else fit.estimate.root,
            )
        known[key] = np.where(np.isnan(bounds), None, bounds).tolist()  # type: ignore[call-overload]
    return np.array(known.get(key, np.full((len(where), 2), np.nan)), dtype=float)


def lasting(fit: Fit) -> dict[str, Any]:
    """What a fit keeps, with all that needs its data worked out, so that those can go."""
    if fit.model.has_data:
        fit.kept["relations"] = fit.relations.to_state()
        if fit.structure.design.tests:
            common_level(fit)
        for alpha in _USUAL_ALPHAS:
            _variance_intervals(fit, alpha)
    return fit.kept
