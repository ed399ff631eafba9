"""What predicts the latent classes, and what they predict."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.utils.context import capture_context
from scipy.linalg import block_diag
from scipy.special import chdtrc, ndtr
from statsmodels.tools.sm_exceptions import ConvergenceWarning, PerfectSeparationWarning

from mixedcog._typing import FloatArray, IntArray
from mixedcog._warn import warn
from mixedcog.cells import estimates_table, format_pvalue
from mixedcog.formula import Design, FormulaError, build
from mixedcog.formula.coding import coding_notes
from mixedcog.formula.errors import count
from mixedcog.formula.table import Table as Columns
from mixedcog.report import Report, Table
from mixedcog.results import two_step
from mixedcog.results.estimand import Estimand, intervals
from mixedcog.results.fit import Fit

# Stands in for the response that a one-sided formula lacks.
_PLACEHOLDER = "_class_"


class _Family(NamedTuple):
    regression: type[two_step.Regression]
    unit: str
    #: What a mean is called, and the kind of its interval.
    mean: str
    kind: str


_FAMILIES = {
    "normal": _Family(two_step.Normal, "units of the outcome", "Mean", "location"),
    "binomial": _Family(two_step.Logistic, "log odds", "Probability", "share"),
    "poisson": _Family(two_step.Poisson, "log rates", "Mean", "positive"),
}


@dataclass(frozen=True, eq=False, repr=False)
class ClassAnalysis:
    """What ``class_predictors`` and ``class_outcome`` return.

    Attributes
    ----------
    nobs : int
        The number of subjects used.
    converged : bool
    """

    nobs: int
    converged: bool
    _title: str
    _facts: list[tuple[str, str]]
    _notes: list[str]
    _step: two_step.SecondStep
    _names: list[str]
    _coefficients: Estimand
    _terms: dict[str, list[int]]
    _means: tuple[_Family, list[str], Estimand] | None = None

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def params(self) -> pd.Series[float]:
        """The coefficients. Classes are compared with the first."""
        return pd.Series(self._coefficients.value, index=self._names, copy=True)

    @property
    def bse(self) -> pd.Series[float]:
        """Standard errors; NaN where the data do not bound a coefficient."""
        return pd.Series(self._coefficients.errors(self._step.root, self._step.flat), self._names)

    @property
    def pvalues(self) -> pd.Series[float]:
        """Two-sided p-values of Wald tests."""
        return pd.Series(2 * ndtr(-np.abs(np.asarray(self.params / self.bse))), self._names)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of ``params``."""
        root = self._coefficients.jacobian.T @ self._step.root
        root[self.bse.isna()] = np.nan
        return pd.DataFrame(root @ root.T, index=self._names, columns=self._names)

    def _frame(self, found: Estimand, names: list[str], kind: str, alpha: float) -> pd.DataFrame:
        errors = found.errors(self._step.root, self._step.flat)
        table = np.c_[found.value, errors, intervals(found.value, errors, [kind], alpha)]
        return pd.DataFrame(table, names, ["estimate", "se", "ci_lower", "ci_upper"])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each coefficient's ``estimate``, ``se``, ``ci_lower``, ``ci_upper`` and ``p``."""
        return self._frame(self._coefficients, self._names, "location", alpha).assign(
            p=self.pvalues
        )

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """``1 - alpha`` intervals, in columns 0 and 1 as statsmodels has them."""
        return self.summary_frame(alpha)[["ci_lower", "ci_upper"]].set_axis([0, 1], axis=1)

    def means(self, alpha: float = 0.05) -> pd.DataFrame:
        """An outcome's mean in each class, averaged over all the subjects' covariates."""
        if self._means is None:
            raise ValueError("Only class_outcome() gives means; this is class_predictors().")
        family, classes, found = self._means
        return self._frame(found, classes, family.kind, alpha).rename_axis("class")

    def wald_test_terms(self) -> pd.DataFrame:
        """A joint test of each term. That of ``class`` asks whether the classes differ at all."""
        values, covariance, rows = self._coefficients.value, self.cov_params().to_numpy(), []
        for where in self._terms.values():
            statistic = values[where] @ np.linalg.solve(covariance[where][:, where], values[where])
            rows.append((statistic, chdtrc(len(where), statistic), len(where)))
        return pd.DataFrame(rows, list(self._terms), ["statistic", "pvalue", "df_constraint"])

    def summary(self, alpha: float = 0.05) -> Report:
        """The coefficients, joint tests and any means, as text, HTML or LaTeX."""
        tables = [
            Table("Coefficients", estimates_table(self.summary_frame(alpha), alpha), self._notes)
        ]
        if self._means is not None:
            means = estimates_table(self.means(alpha).rename_axis(None), alpha)
            tables.append(Table(f"{self._means[0].mean} in each class", means))
        tests = self.wald_test_terms()
        if len(tests := tests[tests["df_constraint"] > 1]):
            cells = {
                "Chi-square": [f"{x:.2f}".replace("nan", "") for x in tests["statistic"]],
                "df": tests["df_constraint"].astype(str),
                "p": tests["pvalue"].map(format_pvalue),
            }
            tables.append(Table("Joint tests", pd.DataFrame(cells)))
        method = "two-step: they allow for misclassification and for the error of the classes' fit"
        facts = [*self._facts, ("Used", count(self.nobs, "subject")), ("Standard errors", method)]
        return Report(self._title, facts, tables, alerts=[text for text, _ in self._alerts()])

    def _alerts(self) -> list[tuple[str, type[Warning]]]:
        if not self.converged:
            text = (
                "The fit of the classes, or this second step, did not converge. Do not report it."
            )
            return [(text, ConvergenceWarning)]
        if unbounded := [name for name, se in self.bse.items() if np.isnan(se)]:
            text = (
                f"The data do not bound {', '.join(map(str, unbounded))}: a class seems to hold "
                "only one value of a variable. Merge its levels, or fit fewer classes."
            )
            return [(text, PerfectSeparationWarning)]
        return []

    def _warned(self) -> ClassAnalysis:
        for text, category in self._alerts():
            warn(text, category)
        return self


class _Subjects(NamedTuple):
    """The fitted subjects that have every variable, with their whitened design, (p, n)."""

    positions: IntArray
    design: Design
    y: FloatArray
    x: FloatArray
    whitener: FloatArray
    weights: FloatArray


def _class_names(fit: Fit, method: str) -> list[str]:
    mixing = fit.structure.mixing
    if mixing.n_components < 2:
        raise ValueError(
            f"{method} needs two or more classes. Fit with mixing=LatentClasses(2), or more."
        )
    return list(mixing.component_names)


def _subjects(fit: Fit, formula: str, data: Any, context: Mapping[str, Any]) -> _Subjects:
    """Read a formula whose variables have one value a subject, at any of their rows."""
    fitted, group = fit.model.rows, fit.structure.design.group
    is_lost = data is None and fitted.source.frame is None
    if data is None:
        data = fitted.frame if is_lost else fitted.source.frame
    table = Columns(data).data
    if group is None:
        owners, visits = fitted.ids.get_indexer(table.index), table
    else:
        rows = fit.structure.design.rows(table, groups=True, parts=[])
        owners, visits = fitted.ids.get_indexer(rows.ids)[rows.subject], table.iloc[rows.positions]
    if not (owners >= 0).any():
        raise ValueError(f"data has none of the fitted subjects. Check its column {group!r}.")
    by_subject = visits[owners >= 0].groupby(owners[owners >= 0])
    people = by_subject.first().assign(**{_PLACEHOLDER: lambda x: np.arange(len(x))})
    try:
        design, rows = build(formula, people, context=context)
    except FormulaError as error:
        message = str(error).replace(f"{_PLACEHOLDER} ~ ", "").replace(f", {_PLACEHOLDER!r}", "")
        saved = " A saved fit has only its model's columns: pass the others as data=."
        raise FormulaError(message + saved * is_lost) from None
    part = design.parts["fixed"]
    if part.names[:1] != ["Intercept"] or design.group or rows.offset is not None:
        raise ValueError("The formula must keep its intercept, and have no random term or offset.")
    for name in {*design.variables, *design.response_columns} - {_PLACEHOLDER}:
        if len(changes := (counts := by_subject[name].nunique()).index[counts > 1]):
            raise ValueError(
                f"{name!r} changes within a subject ({group} {fitted.ids[int(changes[0])]}), but "
                "a subject has one class. Give each subject one value, such as their first or last."
            )
    positions, matrix = people.index.to_numpy()[rows.positions], rows.matrices["fixed"]
    triangle = np.linalg.qr(matrix).R
    is_redundant = (
        np.abs(triangle.diagonal()) < 1e-9 * np.linalg.norm(matrix, axis=0)[: len(triangle)]
    )
    if is_redundant.any() or len(triangle) < matrix.shape[1]:
        name = part.names[is_redundant.argmax() if is_redundant.any() else -1]
        raise ValueError(f"{name} is constant, or a combination of the other terms. Drop it.")
    whitener = np.linalg.inv(triangle / triangle[0, 0]).astype(float)
    assert rows.y is not None
    weights = fit.model.grouped.weights[positions]
    return _Subjects(positions, design, rows.y, (matrix @ whitener).T, whitener, weights)


def _used(fit: Fit, subjects: _Subjects) -> tuple[int, list[str]]:
    """How many subjects are used, and notes on the others and on the coding."""
    used = round(float(fit.model.repeats[subjects.positions].sum()))
    lost = f"Left out for a missing value: {count(fit.n_groups - used, 'subject')}."
    return used, coding_notes(subjects.design) + [lost] * (used < fit.n_groups)


def _term_columns(design: Design) -> dict[str, list[int]]:
    part = design.parts["fixed"]
    every = range(len(part.names))
    return {term: list(every[where]) for term, where in part.terms.items() if term != "1"}


def _check_text(formula: Any, example: str) -> None:
    if not isinstance(formula, str):
        raise TypeError(f'formula must be text, such as "{example}"; got {formula!r}.')


def class_predictors(fit: Fit, formula: str, data: Any = None) -> ClassAnalysis:
    """What predicts the classes: a multinomial logit, with the classes held as fitted.

    Standard errors allow for misclassification and for the error of the classes' own fit.

    Parameters
    ----------
    formula : str
        Covariates with one value a subject, as ``"sex + educ"``. They replace any that
        the fit had in ``membership``.
    data : DataFrame, optional
        The ids and those covariates, by subject or by visit. By default the data that was
        fitted, of which a saved fit has only the model's own columns.
    """
    classes = _class_names(fit, "class_predictors")
    _check_text(formula, "sex + educ")
    if "~" in (terms := formula.strip().removeprefix("~").strip()):
        raise ValueError(f'Give the covariates alone, such as "sex + educ"; got {formula!r}.')
    subjects = _subjects(fit, f"{_PLACEHOLDER} ~ {terms}", data, capture_context(1) or {})
    factor = two_step.Membership(subjects.x, len(classes))
    step = two_step.second_step(fit, factor, subjects.positions)
    columns, others = subjects.design.parts["fixed"].names, range(len(classes) - 1)
    to_reported = np.kron(np.eye(len(others)), subjects.whitener).astype(float)
    used, notes = _used(fit, subjects)
    return ClassAnalysis(
        used,
        step.converged and fit.converged,
        "What predicts the classes",
        [("Formula", terms), ("Coefficients in", f"log odds against {classes[0]}")],
        notes,
        step,
        [f"logit({label}):{column}" for label in classes[1:] for column in columns],
        Estimand(to_reported @ step.params, to_reported.T),
        {
            term: [k * len(columns) + j for k in others for j in where]
            for term, where in _term_columns(subjects.design).items()
        },
    )._warned()


def _family_of(family: str | None, subjects: _Subjects) -> str:
    """The family that was asked for or suits the outcome, after checking that it can be used."""
    y, name, levels = subjects.y, subjects.design.response_name, subjects.design.response_levels
    is_binary = bool(np.isin(y, (0, 1)).all())
    if family is None:
        family = "binomial" if is_binary else "normal"
    if not isinstance(family, str) or family not in _FAMILIES:
        raise ValueError(f'family must be "normal", "binomial" or "poisson"; got {family!r}.')
    if not np.ptp(y):
        raise ValueError(f"{name!r} is the same for every subject, so the classes cannot differ.")
    if (family == "binomial" or levels) and not is_binary:
        raise ValueError(f"{name!r} must be 0 or 1, or have two levels. Recode it.")
    if family == "poisson" and ((y < 0) | (y % 1 > 0)).any():
        raise ValueError(f'{name!r} must be a count for family="poisson". Use family="normal".')
    if family == "normal" and len(np.unique(y)) == 2:
        raise ValueError(f'{name!r} has two values. Code them 0 and 1, for family="binomial".')
    return family


def class_outcome(
    fit: Fit, formula: str, family: str | None = None, data: Any = None
) -> ClassAnalysis:
    """What the classes predict: an outcome's regression on them, with the classes held as fitted.

    Standard errors allow for misclassification and for the error of the classes' own fit.
    Within a class, and given the covariates, the outcome must be unrelated to the scores.

    Parameters
    ----------
    formula : str
        An outcome with one value a subject, as ``"dementia"``, or with covariates to adjust
        for, as ``"dementia ~ sex"``.
    family : {"normal", "binomial", "poisson"}, optional
        By default binomial for an outcome of 0 or 1, and else normal, with an SD for each class.
    data : DataFrame, optional
        As in ``class_predictors``.
    """
    classes = _class_names(fit, "class_outcome")
    _check_text(formula, "dementia ~ sex")
    whole = formula if "~" in formula else f"{formula} ~ 1"
    subjects = _subjects(fit, whole, data, capture_context(1) or {})
    family = _family_of(family, subjects)
    kind, size, x = _FAMILIES[family], len(classes), subjects.x[1:]
    origin, unit = (subjects.y.mean(), subjects.y.std()) if family == "normal" else (0.0, 1.0)
    factor = kind.regression((subjects.y - origin) / unit, x, size)
    step = two_step.second_step(fit, factor, subjects.positions)

    # From each class's level and the whitened columns, to the first's, differences and slopes.
    to_reported = block_diag(np.eye(size), subjects.whitener[1:, 1:])
    to_reported[1:size, 0], to_reported[0, size:] = -1.0, subjects.whitener[0, 1:]
    located = np.eye(len(step.params))[: size + len(x)]
    to_reported = unit * to_reported @ located
    values = to_reported @ step.params + origin * (np.arange(len(located)) == 0)

    shares = subjects.weights / subjects.weights.sum()
    mean, slope = kind.regression.mean(factor.predictor(step.params))
    by_params = np.concatenate([np.diag(slope @ shares), (x * shares) @ slope.T])
    means = Estimand(origin + unit * (mean @ shares), unit * located.T @ by_params)

    design, (used, notes) = subjects.design, _used(fit, subjects)
    terms = {term: [size - 1 + j for j in where] for term, where in _term_columns(design).items()}
    event = f" of {design.response_levels[1]}" if design.response_levels else ""
    return ClassAnalysis(
        used,
        step.converged and fit.converged,
        "What the classes predict",
        [
            ("Outcome", f"{formula} ({family} family)"),
            ("Coefficients in", f"{kind.unit}{event}; classes against {classes[0]}"),
        ],
        notes,
        step,
        ["Intercept", *classes[1:], *design.parts["fixed"].names[1:]],
        Estimand(values, to_reported.T),
        {"class": list(range(1, size)), **terms},
        (kind, classes, means),
    )._warned()
