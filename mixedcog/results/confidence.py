"""Confidence intervals of the parameters."""

from typing import Any

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.integrator import DEAR
from mixedcog.engine.objective import Objective
from mixedcog.numerics.threads import numerical_work
from mixedcog.params.covariance import Covariance
from mixedcog.params.group import COVARIANCE, FIXED, VARIANCES
from mixedcog.params.layout import Point
from mixedcog.results.common_level import common_level
from mixedcog.results.estimand import Estimand, intervals, normal_quantile
from mixedcog.results.fit import Fit
from mixedcog.results.small_sample import t_bounds, variance_bounds
from mixedcog.results.variance_intervals import (
    Evaluate,
    OutOfReach,
    profile_intervals,
    variance_bias,
    wald_is_trusted,
)

# The profile intervals that are worked out before the data are removed.
_USUAL_ALPHAS = (0.1, 0.05, 0.01)
# The slack of the integrals along a profile, where their error mostly cancels.
_PROFILE_SLACK = 10.0
# The coarsest rules will do if they are this near at the top.
_SLIGHT_ERROR = 1.0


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
        bounds[profiled(fit)] = _variance_intervals(fit, alpha)
    return bounds[where]


def _variance_bias(fit: Fit) -> float:
    if "n_between" not in fit.kept and fit.model.has_data:
        rows = fit.model.rows
        later = np.diff(rows.subject) == 0
        constant = sum(not np.diff(x)[later].any() for x in rows.matrices["fixed"].T)
        fit.kept["n_between"] = max(constant, 1)
    return variance_bias(fit.n_groups, fit.kept.get("n_between", 1))


def profiled(fit: Fit) -> IntArray:
    """The parameters of each covariance whose Wald intervals are not to be trusted."""
    layout, theta, names = fit.structure.layout, fit.estimate.theta, []
    for group in () if fit.estimate.integrated else layout.groups:
        if isinstance(group, Covariance) and group.size:
            own = np.arange(layout.size)[layout.slices[group.name]].reshape(-1, group.size)
            diagonal = own[:, np.equal(*group.entries)].ravel()
            errors = fit.standard_errors(Estimand.of(fit.theta[diagonal]))
            if not wald_is_trusted(theta[diagonal], errors, _variance_bias(fit)):
                names.append(group.name)
    return fit.parameters.where(*names)


def _idle(fit: Fit) -> list[str]:
    """The groups of any source whose shape the data leave open, as for a process of variance 0.

    Such a source could mimic any other, so profiles are those of the model without it.
    """
    groups, masked = fit.structure.layout.by_name, fit.estimate.masked
    return [
        name
        for source in fit.model.grouped.sources
        for other in source.groups
        if not isinstance(groups[other], Covariance) and source.name != COVARIANCE
        if masked[fit.parameters.where(other)].any()
        for name in source.groups
    ]


def _evaluator(objective: Objective, top: Point) -> Evaluate:
    """The objective near its top. Dear rules give way to the coarsest, less their error's trend."""
    objective = objective.refine(top, _PROFILE_SLACK).objective
    slope, bend = np.zeros(top.layout.size), np.zeros((top.layout.size,) * 2)
    if objective.work > 3 * max(DEAR, objective.coarse().work):
        fine, rough = objective.evaluate(top), objective.coarse().evaluate(top)
        if abs(fine.value - rough.value) < _SLIGHT_ERROR:
            objective = rough.objective
            slope, bend = fine.gradient - rough.gradient, fine.hessian - rough.hessian

    def evaluate(theta: FloatArray) -> tuple[float, FloatArray, FloatArray]:
        nonlocal objective
        if objective.error_vanishes(point := Point(top.layout, theta)):
            raise OutOfReach
        objective, value, gradient, hessian = objective.evaluate(point)
        way = theta - top.theta
        value += float(way @ (slope + bend @ way / 2))
        return value, gradient + slope + bend @ way, hessian + bend

    return evaluate


def _variance_intervals(fit: Fit, alpha: float) -> FloatArray:
    """The intervals of the ``profiled`` parameters."""
    where, layout = profiled(fit), fit.structure.layout
    known, key = fit.kept.setdefault("variance_intervals", {}), f"{alpha:.10g}"
    bounds = np.full((len(where), 2), np.nan)
    if where.size and key not in known and fit.model.has_data and fit.converged:
        idle, free = _idle(fit), layout.free.copy()
        for name in idle:
            free[layout.slices[name]] = False
        is_live = ~fit.parameters.within(*idle)[where]
        with numerical_work():
            objective = fit.model.objective()
            if objective.error_vanishes(fit.point):
                return bounds
            bounds[is_live] = profile_intervals(
                _evaluator(objective, fit.point),
                fit.parameters.reported,
                fit.estimate.theta,
                free,
                where[is_live].tolist(),
                [fit.parameters.items[k].kind == "positive" for k in where[is_live]],
                normal_quantile(alpha),
                _variance_bias(fit),
                None if fit.cov_type == "nonrobust" else fit.estimate.root,
            )
        known[key] = np.where(np.isnan(bounds), None, bounds).tolist()  # type: ignore[call-overload]
    return np.array(known.get(key, bounds), dtype=float)


def lasting(fit: Fit) -> dict[str, Any]:
    """What a fit keeps, with all that needs its data worked out, so that those can go."""
    if fit.model.has_data:
        fit.kept["relations"] = fit.relations.to_state()
        if fit.structure.design.tests:
            common_level(fit)
        for alpha in _USUAL_ALPHAS:
            _variance_intervals(fit, alpha)
    return fit.kept
