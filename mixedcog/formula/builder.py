"""Apply a model's formulas to the data that it will be fitted to."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray
from mixedcog.formula.cautions import (
    warn_of_duplicates,
    warn_of_labels,
    warn_of_missing_code,
    warn_of_rare_levels,
)
from mixedcog.formula.columns import Column, DateError, read_column, read_labels, read_numbers
from mixedcog.formula.design import Design
from mixedcog.formula.dropped import dropped_scores
from mixedcog.formula.encoding import Encoding, Value, check_row_wise, compute, learn_encoding
from mixedcog.formula.errors import FormulaError, count
from mixedcog.formula.expression import Expression
from mixedcog.formula.groupings import by_family, choose_subject, classify
from mixedcog.formula.labels import Labels, Level, as_labels
from mixedcog.formula.misreadings import (
    check_random_factors,
    check_unquoted_names,
    proportion_advice,
)
from mixedcog.formula.parser import Formula, parse, terms_by_part
from mixedcog.formula.probes import take_probe
from mixedcog.formula.response import learn_response_levels, learn_test_levels
from mixedcog.formula.rows import Rows
from mixedcog.formula.sample import Sample, complete_rows
from mixedcog.formula.scope import Scope
from mixedcog.formula.subjects import check_weights, subject_weights
from mixedcog.formula.table import Table
from mixedcog.formula.trust import own_functions
from mixedcog.formula.variables import Variable, summarise_labels, summarise_numbers, tally

# Frequency weights repeat the rows that knots and centres are learnt from, up to this many.
_MAX_REPEATED_ROWS = 5_000_000


def build(
    formula: str,
    data: Any,
    *,
    context: Mapping[str, Any],
    extra: Mapping[str, str] = frozendict(),
    groups: Any = None,
    weights: Any = None,
    freq_weights: Any = None,
    subset: Any = None,
    missing: str = "drop",
    force_intercept: bool = False,
) -> tuple[Design, Rows]:
    """Learn how to code the data, and code it.

    Parameters
    ----------
    formula : str
        Such as ``"mmse ~ age*educ + (age | id)"``.
    data : DataFrame
        One row a visit. It is not changed, and no reference to it is kept.
    context : mapping
        The caller's namespace. Functions, constants and knots may come from it; data may not.
    extra : mapping of str to str
        A one-sided formula for each further part, such as ``{"sigma": "age"}``.
    groups : str or a column of ``data``, optional
        The column of subject ids. By default, the grouping with random slopes, or else the finest
        that has repeated rows. With no random term either, each row is a subject.
    weights, freq_weights : str or array_like, optional
        At most one, constant within a subject. Subjects with weight 0 are removed.
    subset : array_like, optional
        A boolean mask, or index labels.
    missing : {"drop", "raise"}
        What to do with rows that lack a value in any column used.
    force_intercept : bool
        Give the fixed part an intercept even if the formula removes it.

    Returns
    -------
    design : Design
    rows : Rows
        Sorted by family, if there are any, then by subject id, and within a subject in input order.

    Raises
    ------
    FormulaError
        If the formula cannot be read or does not suit the data.
    """
    if missing not in ("drop", "raise"):
        raise FormulaError(f"missing must be 'drop' or 'raise', not {missing!r}.")
    whole, table, scope = parse(formula), Table(data, subset), Scope()
    check_unquoted_names([formula, *extra.values()], table.names)
    group, others = choose_subject(table, whole, _group_column(table, groups))
    parsed = whole.without(others)
    terms = terms_by_part(parsed, extra, force_intercept)
    factors = list(dict.fromkeys(e for part in terms.values() for term in part for e in term))
    covariates = [*factors, *parsed.offsets]
    expressions = list(dict.fromkeys([*parsed.outcomes, *covariates]))

    for expression in expressions:
        scope.bind(expression, table, context)
    try:
        columns = _read_columns(table, scope, parsed, covariates)
    except DateError as error:
        raise DateError(error.args[0], error.args[1], error.args[2], group) from None
    weight_name = _add_weights(table, columns, weights, freq_weights)
    named = {table.require(name): None for bar in whole.bars for name in bar.columns}
    of_groups = [name for name in named if name != group and name not in columns]
    columns |= {name: read_labels(name, table.column(name)) for name in of_groups}
    tests = [scope.columns(test) for test in parsed.tests]
    sample = complete_rows(table, columns, group, tests, scope.columns(*covariates))
    _check_losses(sample, missing)
    sample, by_subject = _apply_weights(sample, weight_name, parsed, scope)
    groupings = classify(table, whole, others, sample)
    sample, order = by_family(sample, groupings)
    by_subject = None if by_subject is None else by_subject[order]
    _settle_levels(sample, scope.columns(*parsed.outcomes))

    repeats = None if by_subject is None or freq_weights is None else by_subject[sample.subject]
    complete = [e for e in expressions if e not in parsed.tests]
    values = {e.label: _learn_value(scope, e, sample, repeats) for e in complete}
    encodings = {e.label: learn_encoding(e.label, values[e.label], repeats) for e in factors}
    check_random_factors(parsed, encodings, scope, sample)
    levels = _levels_by_column(scope, factors, encodings, sample)
    design = Design(
        formula=formula,
        extra=dict(extra),
        force_intercept=force_intercept,
        group=group,
        weights=None if weights is None else weight_name,
        freq_weights=None if freq_weights is None else weight_name,
        response_levels=learn_response_levels(parsed, values),
        test_levels=learn_test_levels(parsed, scope, sample),
        variables={
            name: _describe(name, sample.columns[name], levels.get(name), repeats)
            for name in scope.columns(*covariates)
        },
        _scope=scope,
        _encodings=encodings,
        _factors={
            name: (column.levels, column.ordered)
            for name, column in sample.columns.items()
            if isinstance(column, Labels) and name not in of_groups
        },
        _probes={
            e.label: probe
            for e in complete
            if own_functions(scope, e) and (probe := take_probe(scope, e, sample.columns))
        },
        dropped_scores=dropped_scores(parsed, scope, table, columns, sample),
        groupings=tuple(groupings),
    )
    warn_of_labels(sample)
    warn_of_rare_levels({e.label: values[e.label] for e in factors if e.label != group}, repeats)
    warn_of_duplicates(table.data, sample, list(design.variables), design.response_columns)
    if not (parsed.response.is_name or parsed.failures or parsed.tests):
        # The model checks the score itself, in which a transformation would hide a code.
        for name in set(design.response_columns) - set(design.variables):
            _describe(name, sample.columns[name], None, repeats)
    return design, design.assemble(sample, values, list(terms), response=True, weights=by_subject)


def _read_columns(
    table: Table, scope: Scope, parsed: Formula, covariates: list[Expression]
) -> dict[str, Column]:
    roles: dict[str, set[str]] = {}
    for expression in [*parsed.outcomes, *covariates]:
        for name, role in scope.uses(expression):
            is_score = expression in parsed.outcomes and role in ("bare", "value")
            roles.setdefault(name, set()).add("score" if is_score else role)
    return {name: read_column(name, table.column(name), roles[name]) for name in roles}


def _group_column(table: Table, groups: Any) -> str | None:
    if isinstance(groups, pd.Series) and table.holds(groups):
        groups = str(groups.name)
    if groups is not None and not isinstance(groups, str):
        raise TypeError(
            f"groups must be the name of a column, such as 'id', not {type(groups).__name__}."
        )
    return groups


def _add_weights(
    table: Table, columns: dict[str, Column], weights: Any, freq_weights: Any
) -> str | None:
    """Put the weights among the columns, and return their name there."""
    if weights is not None and freq_weights is not None:
        raise FormulaError("Give weights= (sampling weights) or freq_weights= (counts), not both.")
    name, given = ("weights", weights) if freq_weights is None else ("freq_weights", freq_weights)
    if given is None:
        return None
    if isinstance(given, str):
        name, series = table.require(given), table.column(given)
    else:
        series = table.aligned(name, given)
        while table.find(name) is not None:
            name += "_"
    if isinstance(columns.get(name), Labels):
        raise FormulaError(f"{name!r} is both the weights and a factor; copy it to a new column.")
    columns[name] = values = read_numbers(name, series)
    check_weights(name, values, whole=freq_weights is not None)
    return name


def _check_losses(sample: Sample, missing: str) -> None:
    worst_first = sorted(sample.dropped_by_column.items(), key=lambda item: -item[1])
    losses = ", ".join(f"{name!r} in {count(n, 'row')}" for name, n in worst_first)
    if not len(sample):
        if not losses:
            cause = "subset selects none" if len(sample.index) else "the data is empty"
            raise FormulaError(f"There are no rows to fit: {cause}.")
        raise FormulaError(
            f"There are no complete rows among the {sample.n_dropped:,}. Values are missing for "
            f"{losses}. Check how the data was read, or leave such columns out of the model."
        )
    if losses and missing == "raise":
        raise FormulaError(
            f"Values are missing for {losses}. Fill them in, or pass missing='drop' to leave "
            "those rows out."
        )


def _apply_weights(
    sample: Sample, name: str | None, parsed: Formula, scope: Scope
) -> tuple[Sample, FloatArray | None]:
    """Return the subjects whose weight is positive, and those weights."""
    if name is None:
        return sample, None
    by_row, advice = np.asarray(sample.columns[name]), ""
    if not (parsed.failures or parsed.tests or scope.is_stateful(parsed.response)):
        score = scope.evaluate(parsed.response, sample.columns)
        if getattr(score, "dtype", None) == np.float64:
            advice = proportion_advice(parsed.response_name, np.asarray(score), name, by_row)
    weights = subject_weights(name, by_row, sample.subject, sample.ids, advice)
    if not weights.any():
        raise FormulaError(f"The weights {name!r} are all 0, which leaves no subject to fit.")
    if not weights.all():
        sample = sample.keep(np.flatnonzero(weights[sample.subject]))
    return sample, weights[weights > 0]


def _settle_levels(sample: Sample, response_columns: Iterable[str]) -> None:
    """Drop unused levels, except from an ordered response, whose scale they belong to."""
    for name, column in sample.columns.items():
        if isinstance(column, Labels) and not (column.ordered and name in response_columns):
            sample.columns[name] = column.used()


def _learn_value(
    scope: Scope, expression: Expression, sample: Sample, repeats: FloatArray | None
) -> Value:
    if repeats is not None and scope.is_stateful(expression):
        shrink = min(1.0, _MAX_REPEATED_ROWS / repeats.sum())
        rows = np.repeat(np.arange(len(sample)), np.ceil(repeats * shrink).astype(np.intp))
        scope.evaluate(expression, {n: sample.columns[n][rows] for n in scope.columns(expression)})
    value = compute(scope, expression, sample.columns, len(sample))
    check_row_wise(scope, expression, sample.columns, value)
    return value


def _levels_by_column(
    scope: Scope, factors: list[Expression], encodings: dict[str, Encoding], sample: Sample
) -> dict[str, tuple[Level, ...]]:
    """The levels, reference first, of each column that some term codes as it stands."""
    found: dict[str, tuple[Level, ...]] = {}
    for expression in factors:
        levels = encodings[expression.label].levels
        for name, role in scope.uses(expression):
            if levels and role in ("bare", "factor"):
                own = as_labels(sample.columns[name]).levels
                found.setdefault(name, levels if set(levels) == set(own) else own)
    return found


def _describe(
    name: str, column: Column, levels: tuple[Level, ...] | None, repeats: FloatArray | None
) -> Variable:
    """Summarise a column, with a warning if it seems to hold a missing-value code."""
    if isinstance(column, Labels):
        return summarise_labels(column, levels, repeats)
    counted = tally(column, repeats)
    if levels is None:
        warn_of_missing_code(name, counted)
    return summarise_numbers(counted, levels)
