"""Covariances, and Wald tests with statsmodels' arguments and results.

A test that involves a parameter with no standard error is NaN; the others are unaffected.
"""

from __future__ import annotations

import difflib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import combinations
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import (
    ContrastResults,
    MultiCompResult,
    WaldTestResults,
    t_test_multi,
)
lazy from patsy import DesignInfo, PatsyError

from mixedcog._typing import FloatArray
from mixedcog.numerics.threads import numerical_work
from mixedcog.params.battery import SPECIFIC
from mixedcog.params.group import COMPONENT, FIXED, MEMBERSHIP
from mixedcog.results.at_means import contrasts_at_means
from mixedcog.results.fit import Fit
from mixedcog.results.small_sample import degrees, joint_degrees

# SciPy's F distribution takes no infinite degrees of freedom.
_ENDLESS = 1e9


class _TermTests(WaldTestResults):
    """statsmodels' table of tests, which may also say where each was taken."""

    @property
    def col_names(self) -> list[str]:
        """The headings under which the table prints."""
        known = super().col_names
        return [*known, *self.table.columns[len(known) :]]


def cov_params(
    fit: Fit,
    r_matrix: Any = None,
    column: Any = None,
    scale: float | None = None,
    cov_p: Any = None,
    other: Any = None,
) -> Any:
    """The covariance of ``params``, of some of them, or of linear combinations.

    Rows and columns of parameters with no standard error are NaN.
    """
    root = _root_of(fit, cov_p) * np.sqrt(1.0 if scale is None else scale)
    if r_matrix is not None:
        right = r_matrix if other is None else other
        return _combined(fit, r_matrix, root) @ _combined(fit, right, root).T
    root = np.where(fit.estimate.masked[:, None], np.nan, root)
    covariance = pd.DataFrame(root @ root.T, index=fit.params_index, columns=fit.params_index)
    if column is None:
        return covariance
    by = covariance.loc if np.asarray(column).dtype.kind in "OU" else covariance.iloc
    return by[column, column]


def normalized_cov_params(fit: Fit) -> Any:
    """``cov_params()``."""
    return cov_params(fit)


def _root_of(fit: Fit, covariance: Any) -> FloatArray:
    if covariance is None:
        return fit.params_root
    covariance = np.nan_to_num(np.asarray(covariance, dtype=float))
    sd = np.sqrt(covariance.diagonal())
    sd[sd == 0] = 1.0
    sizes, axes = np.linalg.eigh(covariance / sd / sd[:, None])
    return np.asarray(sd[:, None] * axes * np.sqrt(np.maximum(sizes, 0.0)))


def _combined(fit: Fit, matrix: Any, root: FloatArray) -> FloatArray:
    """A factor of the covariance of linear combinations; NaN rows where one is undefined."""
    matrix, masked = np.atleast_2d(np.asarray(matrix, dtype=float)), fit.estimate.masked
    combined = matrix[:, ~masked] @ root[~masked]
    return np.where(matrix[:, masked].any(axis=1, keepdims=True), np.nan, combined)


def _constraints(fit: Fit, hypotheses: Any) -> tuple[FloatArray, FloatArray]:
    names = fit.parameters.names
    # A parameter named like a number would be read in place of that number.
    known = [f"`{name}`" if name.replace(".", "").isdigit() else name for name in names]
    try:
        constraint = DesignInfo(known).linear_constraint(hypotheses)
    except (PatsyError, ValueError) as error:
        close = difflib.get_close_matches(str(hypotheses).partition("=")[0].strip(), known, 1)
        raise ValueError(
            f"Cannot read the hypothesis {hypotheses!r}"
            f"{f' (did you mean {close[0]}?)' if close else ''}. Give text such as "
            f'"{known[0]} = 0", or a matrix with {len(known)} columns, for these parameters: '
            f"{', '.join(known)}."
        ) from error
    return constraint.coefs, constraint.constants[:, 0]


def t_test(
    fit: Fit, r_matrix: Any, cov_p: Any = None, use_t: bool | None = None
) -> ContrastResults:
    """Test each linear hypothesis, given as text (``"age + age:educ = 0"``) or a matrix."""
    slopes = fit.variance_slopes
    if use_t and slopes is None:
        raise NotImplementedError(
            "Maximum likelihood has no small-sample degrees of freedom, so tests use the normal "
            "distribution. For a small sample, use fit(reml=True) or bootstrap()."
        )
    matrix, constants = _constraints(fit, r_matrix)
    effect = matrix @ fit.estimate.params
    sd = np.linalg.norm(_combined(fit, matrix, _root_of(fit, cov_p)), axis=1)
    statistic = (effect - constants) / np.where(sd > 0, sd, np.nan)
    if slopes is None or use_t is False:
        return ContrastResults(effect=effect, statistic=statistic, sd=sd, distribution="norm")
    df = degrees(slopes, _combined(fit, matrix, fit.params_root))
    return ContrastResults(effect=effect, t=statistic, sd=sd, df_denom=df if len(df) > 1 else df[0])


def wald_test(
    fit: Fit, r_matrix: Any, cov_p: Any = None, *, use_f: bool | None = None, scalar: bool = True
) -> ContrastResults:
    """Test some linear hypotheses jointly, given as text or a matrix. Under REML, by F."""
    matrix, constants = _constraints(fit, r_matrix)
    root, slopes = _combined(fit, matrix, _root_of(fit, cov_p)), fit.variance_slopes
    statistic, rank = np.nan, len(matrix)
    sd = np.linalg.norm(root, axis=1)
    if (sd > 0).all():
        # On unit variances, a rank is not lost to the parameters' units.
        distance = (matrix @ fit.estimate.params - constants) / sd
        solution, _, found, _ = np.linalg.lstsq(root / sd[:, None], distance, rcond=1e-11)
        statistic, rank = float(solution @ solution), int(found)
    value = statistic if scalar else np.array([[statistic]])
    if slopes is not None and use_f is not False:
        df = joint_degrees(slopes, _combined(fit, matrix, fit.params_root))
        return ContrastResults(F=value / rank, df_num=rank, df_denom=min(df, _ENDLESS))
    if use_f:
        return ContrastResults(F=value / rank, df_num=rank, df_denom=fit.df_resid)
    return ContrastResults(statistic=value, distribution="chi2", df_denom=rank)


def f_test(fit: Fit, r_matrix: Any, cov_p: Any = None) -> ContrastResults:
    """``wald_test`` over its degrees of freedom. Only REML corrects for a small sample."""
    return wald_test(fit, r_matrix, cov_p, use_f=True)


def curve_constraints(fit: Fit, curve: Mapping[str, Any]) -> FloatArray:
    """Those of Wood's (2013) test that a smooth is flat: the shapes that its penalty left free."""
    matrix = (
        curve["gram"] @ np.eye(len(fit.parameters))[fit.params_index.get_indexer(curve["names"])]
    )
    return np.asarray(np.linalg.svd(matrix @ fit.params_root)[0][:, : curve["rank"]].T @ matrix)


def _terms(fit: Fit) -> dict[str, FloatArray]:
    """The constraints that set each term of each formula to 0."""
    design, items = fit.structure.design, fit.parameters.items
    parts = {COMPONENT: fit.structure.mixing.varying_part or ""}
    prefixes = {FIXED: "", COMPONENT: "", MEMBERSHIP: "membership:", SPECIFIC: "specific:"}
    positions = defaultdict(list)
    for position, item in enumerate(items):
        if item.kind != "coefficient":
            continue
        term, part = item.name, design.parts.get(parts.get(item.group, item.group))
        if part is not None:
            own = next(t for t, where in part.terms.items() if item.column in part.names[where])
            prefix = prefixes.get(item.group, item.name.removesuffix(item.column))
            term = prefix + ("Intercept" if own == "1" else own)
        positions[term].append(position)
    terms = {term: np.eye(len(items))[where] for term, where in positions.items()}
    for curve in fit.curves.values():
        at = fit.params_index.get_indexer(curve["names"])
        term = next(term for term, where in positions.items() if at[0] in where)
        others = terms[term][~terms[term][:, at].any(axis=1)]
        terms[term] = np.vstack([others, curve_constraints(fit, curve)])
    return terms


def wald_test_terms(
    fit: Fit,
    skip_single: bool = False,
    extra_constraints: Sequence[tuple[str, Any]] | None = None,
    combine_terms: Sequence[str] | None = None,
    scalar: bool = True,
) -> WaldTestResults:
    """A joint test of each term's columns, in the scale and membership formulas too.

    A term that the components absorb is tested for being 0 in all of them. One that the
    summary gives at the mean of another variable is tested there, and the table then has a
    column ``at`` that says so.

    Parameters
    ----------
    skip_single : bool
        Leave out terms with one column.
    extra_constraints : list of (name, hypotheses), optional
    combine_terms : list of str, optional
        For each, a joint test of every term whose name contains it.
    scalar : bool
        Ignored: the table holds numbers.
    """
    terms = _terms(fit)
    moved, names = _contrasts_at_means(fit), fit.parameters.names
    tests, places = [], []
    for term, rows in terms.items():
        if len(rows) > 1 or not skip_single:
            found = [moved.get(names[np.abs(row).argmax()], ("", row)) for row in rows]
            tests.append((term, np.array([weights for _, weights in found])))
            places.append(max(at for at, _ in found))
    for text in combine_terms or []:
        if not (matching := [rows for term, rows in terms.items() if text in term]):
            raise ValueError(f"No term contains {text!r}. The terms are {', '.join(terms)}.")
        tests.append((text, np.vstack(matching)))
    tests += extra_constraints or []
    results = [wald_test(fit, rows) for _, rows in tests]
    table = pd.DataFrame(
        [(float(x.statistic), float(x.pvalue), x.df_denom) for x in results],
        index=[name for name, _ in tests],
        columns=["statistic", "pvalue", "df_constraint"],
    )
    if fit.reml:
        table = table.assign(df_constraint=[x.df_num for x in results], df_denom=table.iloc[:, 2])
    if any(places):
        table["at"] = places + [""] * (len(tests) - len(places))
    return _TermTests(None, "F" if fit.reml else "chi2", None, table=table)


def t_test_pairwise(
    fit: Fit, term_name: str, method: str | list[str] = "hs", alpha: float = 0.05
) -> MultiCompResult:
    """Compare every two levels of a factor's main effect, with adjusted p-values."""
    design, names = fit.structure.design, fit.parameters.names
    fixed = design.parts["fixed"]
    used = fixed.term_variables.get(term_name, ())
    levels = design.variables[used[0]].levels if len(used) == 1 else None
    if levels is None or not set(fixed.names[fixed.terms[term_name]]) <= set(names):
        raise ValueError(
            f"{term_name!r} is not the main effect of a factor among the common fixed "
            f"effects. The terms are {', '.join(fixed.terms)}."
        )
    probe = {x: [design.variables[x].mode] * len(levels) for x in design.part_variables("fixed")}
    matrix = design.rows(probe | {used[0]: list(levels)}, parts=["fixed"]).matrices["fixed"]
    where = fixed.terms[term_name]
    coding = matrix[:, where] @ np.eye(len(names))[[names.index(x) for x in fixed.names[where]]]
    pairs = list(combinations(range(len(levels)), 2))
    contrasts = np.array([coding[b] - coding[a] for a, b in pairs])
    labels = [f"{levels[b]}-{levels[a]}" for a, b in pairs]
    table = t_test_multi(
        SimpleNamespace(t_test=partial(t_test, fit)),
        contrasts,
        method=method,
        alpha=alpha,
        contrast_names=labels,
    )
    return MultiCompResult(table, contrasts, term_name, labels, matrix[:, where])


def _contrasts_at_means(fit: Fit) -> dict[str, tuple[str, FloatArray]]:
    """For each coefficient that is moved to a mean: where, and its weights on ``params``."""
    structure = fit.structure
    found = contrasts_at_means(structure.design, structure.common_names, lambda: fit.relations)
    fixed = np.eye(len(fit.parameters))[fit.parameters.where("fixed")]
    return {name: (at, weights @ fixed) for name, (at, weights) in found.items()}


def effects_at_means(fit: Fit) -> pd.DataFrame:
    """Effects at the mean of a variable that they interact with and that is never near 0.

    With ``age*educ`` and age in years, the coefficient ``educ`` is an effect at
    birth; this table gives it at the mean age. It is empty if nothing needs that.
    """
    contrasts = _contrasts_at_means(fit)
    table = pd.DataFrame(
        {"at": [at for at, _ in contrasts.values()]}, index=pd.Index(list(contrasts), dtype=str)
    )
    columns = np.empty((4, 0))
    if contrasts:
        test = t_test(fit, np.array([weights for _, weights in contrasts.values()]))
        columns = np.array([test.effect, test.sd, test.statistic, np.atleast_1d(test.pvalue)])
    table = table.assign(**dict(zip(("estimate", "se", "z", "pvalue"), columns, strict=True)))
    return table.assign(df=test.df_denom) if contrasts and fit.reml else table


def _covariance_from(fit: Fit, root: FloatArray) -> FloatArray:
    """The covariance of ``params``, from a factor of the working parameters'."""
    with np.errstate(all="ignore"):
        reported = fit.parameters.reported(fit.theta).jacobian @ root
    reported[fit.estimate.masked] = np.nan
    return reported @ reported.T


def _standard_scores(fit: Fit) -> tuple[FloatArray, FloatArray]:
    """A factor of the inverse information, and the subjects' scores in its coordinates.

    The working parameters have no boundary, so these hold at one too.
    """
    if fit.estimate.integrated:
        raise ValueError(
            "With smooths, outer groups or REML, subjects have no scores of their own. For a "
            'sandwich, use fit(cov_type="robust").'
        )
    point, objective = fit.point, fit.objective
    with numerical_work():
        # The fit's own factor spans the directions that the data bound.
        basis = np.linalg.qr(fit.estimate.root).Q
        sizes, axes = np.linalg.eigh(-basis.T @ objective.evaluate(point).hessian @ basis)
        root = basis @ axes / np.sqrt(sizes)
        return root, (root.T @ objective.scores(point)) * fit.model.weight_noise


def covjac(fit: Fit) -> FloatArray:
    """The covariance of ``params`` from the outer product of the subjects' scores."""
    root, scores = _standard_scores(fit)
    sizes, axes = np.linalg.eigh(scores @ scores.T)
    # At a boundary no subject's score points off it, and the information stands in.
    return _covariance_from(fit, root @ axes / np.sqrt(np.where(sizes > 1e-5, sizes, 1.0)))


def covjhj(fit: Fit) -> FloatArray:
    """The sandwich covariance of ``params``, over subjects: that of ``cov_type="robust"``."""
    if fit.cov_type == "robust":
        return _covariance_from(fit, fit.estimate.root)
    root, scores = _standard_scores(fit)
    return _covariance_from(fit, root @ np.linalg.qr(scores.T).R.T)
