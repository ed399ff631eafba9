"""Random effects, mass points and classes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.families import by_member, members_of
from mixedcog.engine.likelihood import Posterior
from mixedcog.numerics import stacked
from mixedcog.numerics.jet import Jet
from mixedcog.numerics.threads import numerical_work
from mixedcog.params.coefficients import Coefficients
from mixedcog.params.group import COMPONENT, COVARIANCE, MEMBERSHIP
from mixedcog.results.confidence import conf_int
from mixedcog.results.estimand import Estimand
from mixedcog.results.fit import Fit
from mixedcog.results.subjects import conditioned


def weighted_median(values: FloatArray, weights: FloatArray) -> FloatArray:
    """For each column of ``values``, the first value at which the weights reach half."""
    order = np.argsort(values, axis=0, kind="stable")
    reached = weights[order].cumsum(axis=0) >= 0.5 * weights.sum()
    columns = np.arange(values.shape[1])
    return np.asarray(values[order[reached.argmax(axis=0), columns], columns])


def _require_components(fit: Fit, what: str) -> None:
    if not fit.structure.mixing.varying_part:
        raise AttributeError(
            f"Gaussian random effects have no {what}. See cov_re and random_effects, or fit "
            "with mixing=MassPoints(K) or mixing=LatentClasses(G)."
        )


def _labels(fit: Fit) -> pd.Index[str]:
    mixing = fit.structure.mixing
    return pd.Index(mixing.component_names, name=mixing.noun)


def _component_values(fit: Fit) -> Jet:
    group = fit.structure.layout.by_name[COMPONENT]
    assert isinstance(group, Coefficients)
    return group.every_value(fit.working)


def _means(fit: Fit) -> FloatArray:
    """Each component's coefficients, one row a component."""
    return _component_values(fit).value.reshape(len(_labels(fit)), -1)


def cov_re(fit: Fit) -> pd.DataFrame:
    """The covariance of the random effects: within a class, or that of the mass points.

    If it differs by class, each class's stands under the class's label.
    """
    structure = fit.structure
    if not structure.mixing.has_gaussian_effects:
        names = structure.varying_names
        covariance = np.cov(_means(fit).T, aweights=fit.estimate.shares, ddof=0)
        return pd.DataFrame(np.atleast_2d(covariance), index=names, columns=names)
    group, names = structure.covariance, structure.random_names
    values = group.every_value(fit.working).value
    if group.multiplier:
        logs = fit.point[group.multiplier]
        values = values * np.exp(2 * (logs - logs[0]))
    is_by_class = group.by_class or group.multiplier
    lower = group.matrix(values.reshape(len(_labels(fit)) if is_by_class else 1, group.size))
    tables = [pd.DataFrame(x + np.tril(x, -1).T, index=names, columns=names) for x in lower]
    return pd.concat(tables, keys=_labels(fit)) if is_by_class else tables[0]


def predict_random_effects(fit: Fit, history: Any = None) -> pd.DataFrame:
    """Posterior means of the random effects, one row a subject.

    With mass points or classes they include the components' own coefficients, so
    that they and ``fe_params`` always make up a subject's whole trajectory.

    Parameters
    ----------
    history : DataFrame, optional
        The visits of new subjects; by default the fitted ones.
    """
    structure = fit.structure
    rows, likelihood = conditioned(fit, history)
    names = list(dict.fromkeys(structure.varying_names + structure.random_names))
    whitener, means = structure.covariance.whitener / fit.working.scale.value, _means(fit)
    gaussian, point = [names.index(name) for name in structure.random_names], fit.point
    members = members_of(likelihood.data)

    def of_tile(posterior: Posterior) -> tuple[IntArray, FloatArray]:
        subjects, data, components, (weights, nodes, _) = posterior
        subjects = members.rows_of(subjects)
        effects = np.zeros((len(subjects), len(names)))
        effects[:, : means.shape[1]] = members_of(data).spread(components).T @ means
        joint = weights * components[:, None]
        for run, batch in data.batches(point) if gaussian else ():
            v = np.einsum("ckn,cakn->an", joint[run], nodes[run])
            own = by_member(data, COVARIANCE, stacked.apply(data.factor(batch).value, v))
            effects[:, gaussian] += (whitener @ own).T
        return subjects, effects

    result = np.empty((len(rows.ids), len(names)))
    for subjects, effects in likelihood.map_posteriors(fit.point, of_tile):
        result[subjects] = effects
    return pd.DataFrame(result, index=rows.ids, columns=names)


def random_effects(fit: Fit) -> pd.DataFrame:
    """The fitted subjects' posterior means, by id; see ``predict_random_effects``."""
    return predict_random_effects(fit)


def predict_posterior(fit: Fit, history: Any = None) -> pd.DataFrame:
    """Each subject's probability of each mass point or class.

    Parameters
    ----------
    history : DataFrame, optional
        The visits of new subjects; by default the fitted ones.
    """
    _require_components(fit, "posterior over components")
    (rows, likelihood), point = conditioned(fit, history), fit.point
    with numerical_work():
        posterior = likelihood.mixed(point).posterior
    return pd.DataFrame(posterior.T, index=rows.ids, columns=_labels(fit))


def fitted_posterior(fit: Fit) -> pd.DataFrame:
    """Each fitted subject's probability of each mass point or class."""
    return predict_posterior(fit)


def classify(fit: Fit, history: Any = None) -> pd.Series[Any]:
    """The most likely class, or point, of each subject in ``history`` or in the fit."""
    posterior = predict_posterior(fit, history)
    codes = posterior.to_numpy().argmax(axis=1)
    classes = pd.Categorical.from_codes(codes, _labels(fit).rename(None))
    return pd.Series(classes, index=posterior.index, name=_labels(fit).name)


def most_likely_class(fit: Fit) -> pd.Series[Any]:
    """The most likely class, or point, of each fitted subject."""
    return classify(fit)


def _component_table(fit: Fit, values: FloatArray, shares: FloatArray) -> pd.DataFrame:
    columns = ["mass", *fit.structure.varying_names]
    table = np.c_[shares, values.reshape(len(shares), -1)]
    return pd.DataFrame(table, index=_labels(fit), columns=columns)


def mass_points(fit: Fit) -> pd.DataFrame:
    """One row a point or class: its mass, then its coefficients.

    Under a link, the intercept of the first is 0.
    """
    _require_components(fit, "mass points")
    return _component_table(fit, _means(fit), fit.estimate.shares)


def bse_mass_points(fit: Fit) -> pd.DataFrame:
    """The standard errors of ``mass_points``; NaN where fixed, unbounded or redundant."""
    _require_components(fit, "mass points")
    errors = fit.bse.to_numpy()[fit.parameters.where(COMPONENT)]
    fixed = [np.nan] * fit.structure.layout.by_name[COMPONENT].anchored
    shares = fit.standard_errors(Estimand(fit.estimate.shares, fit.estimate.shares_jacobian.T))
    shares[[mark == "empty" for mark in fit.estimate.marks]] = np.nan
    return _component_table(fit, np.r_[fixed, errors], shares)


def mixing_summary(fit: Fit) -> pd.DataFrame:
    """The weighted ``median`` and ``mean`` of each coefficient that the components absorb.

    ``mean`` and ``mean_se`` are NaN if a component holds one subject or is
    unbounded, because such a component can drag the mean anywhere.
    """
    _require_components(fit, "mixing summary")
    estimate, width = fit.estimate, len(fit.structure.varying_names)
    shares = Jet(estimate.shares, estimate.shares_jacobian)
    each = shares[np.repeat(np.arange(len(shares)), width)]
    mean = np.tile(np.eye(width), len(shares)) @ (each * _component_values(fit))
    is_dragged = any("one subject" in mark or "unbounded" in mark for mark in estimate.marks)
    withheld = np.nan if is_dragged else 1.0
    return pd.DataFrame(
        {
            "median": weighted_median(_means(fit), estimate.shares),
            "mean": mean.value * withheld,
            "mean_se": fit.standard_errors(Estimand.of(mean)) * withheld,
        },
        index=fit.structure.varying_names,
    )


def _assignments(fit: Fit) -> tuple[FloatArray, FloatArray]:
    """The posterior, and each subject's weight in the column of their most likely class."""
    posterior = fitted_posterior(fit).to_numpy()
    chosen = np.eye(posterior.shape[1])[posterior.argmax(axis=1)]
    return posterior, chosen * fit.model.grouped.weights[:, None]


def class_sizes(fit: Fit) -> pd.DataFrame:
    """Each class's ``share``, its ``expected`` subjects, and those ``assigned`` to it."""
    assigned = _assignments(fit)[1].sum(axis=0)
    columns = {"share": fit.estimate.shares, "expected": fit.estimate.sizes}
    whole = assigned if fit.structure.design.weights else assigned.round().astype(int)
    return pd.DataFrame(columns | {"assigned": whole}, index=_labels(fit))


def mean_posterior(fit: Fit) -> pd.DataFrame:
    """Among subjects assigned to each class (rows), the mean probability of every class."""
    posterior, assigned = _assignments(fit)
    with np.errstate(invalid="ignore"):
        means = assigned.T @ posterior / assigned.sum(axis=0)[:, None]
    return pd.DataFrame(means, index=_labels(fit).rename("assigned to"), columns=_labels(fit))


def entropy(fit: Fit) -> float:
    """Relative entropy: 1 if every subject's class is certain, 0 if the visits say nothing."""
    _require_components(fit, "entropy")
    count = len(_labels(fit))
    if count == 1:
        return 1.0
    posterior = fitted_posterior(fit).to_numpy()
    doubt = np.average(-xlogy(posterior, posterior).sum(axis=1), weights=fit.model.grouped.weights)
    return float(1 - doubt / np.log(count))


def icl(fit: Fit) -> float:
    """The integrated completed likelihood: BIC plus twice the posterior's entropy."""
    return fit.bic + 2 * (1 - entropy(fit)) * fit.n_groups * float(np.log(len(_labels(fit))))


def membership_odds_ratios(fit: Fit, alpha: float = 0.05) -> pd.DataFrame:
    """The odds of each class against the first, for a unit of each membership covariate."""
    items = fit.parameters.items
    where = [
        k for k in fit.parameters.where(MEMBERSHIP) if items[k].column not in ("", "Intercept")
    ]
    if not where:
        raise ValueError(
            "The model has no covariates of class membership. Fit it with, for example, "
            'mixing=LatentClasses(2, membership="sex").'
        )
    logs = np.c_[fit.params, conf_int(fit, alpha)][where]
    index = pd.MultiIndex.from_tuples(
        [(_labels(fit)[items[k].component or 0], items[k].column) for k in where],
        names=["class", "term"],
    )
    with np.errstate(over="ignore"):
        table = np.c_[np.exp(logs), fit.pvalues.iloc[where]]
    return pd.DataFrame(
        table, index=index, columns=["odds_ratio", "ci_lower", "ci_upper", "pvalue"]
    )
