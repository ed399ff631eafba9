"""A copy of a design from which no subject's value can be read."""

import ast
import copy
import math
from collections.abc import Mapping, Sized
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal
from typing import Any

import numpy as np
from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog._typing import FloatArray, IntArray
from mixedcog._warn import warn
from mixedcog.formula.columns import Column
from mixedcog.formula.design import Design
from mixedcog.formula.errors import FormulaError, listing
from mixedcog.formula.expression import Expression
from mixedcog.formula.labels import Labels
from mixedcog.formula.probes import Probe, take_probe
from mixedcog.formula.rows import Rows
from mixedcog.formula.scope import Scope
from mixedcog.formula.trust import own_functions
from mixedcog.formula.variables import Variable

# A mean over fewer subjects than this gives their values away.
_CROWD = 5
# More numbers than this are a table, not knots or cut points.
_LONGEST_LIST = 20


def rounded(value: float, spread: float, direction: str = ROUND_HALF_EVEN) -> float:
    """The value to the third digit of ``spread``. One that would vanish keeps its first digit."""
    if not (value and spread and math.isfinite(spread + value)):
        return value
    place = min(math.floor(math.log10(spread)) - 2, math.floor(math.log10(abs(value))))
    steps = Decimal(repr(float(value))).scaleb(-place).to_integral_value(direction)
    return float(steps.scaleb(place))


def rounded_knots(knots: Any, outwards: bool = False) -> FloatArray:
    """Sorted knots to three digits of their range, or more where they lie close together."""
    distinct, codes = np.unique(knots, return_inverse=True)
    gaps = np.diff(distinct, prepend=-np.inf, append=np.inf)
    spreads = np.minimum(np.minimum(gaps[:-1], gaps[1:]) * 4, np.ptp(distinct))
    directions = [ROUND_HALF_EVEN] * len(distinct)
    if outwards:
        directions[0], directions[-1] = ROUND_FLOOR, ROUND_CEILING
    return np.array(list(map(rounded, distinct, spreads, directions, strict=True)))[codes]


def is_sparse(values: FloatArray, subject: IntArray) -> bool:
    """Whether all but a few subjects have one and the same value."""
    distinct, counts = np.unique(values, return_counts=True)
    return 0 < len(np.unique(subject[values != distinct[counts.argmax()]])) < _CROWD


def anonymous_design(design: Design, rows: Rows) -> Design:
    """Round what the design took from these rows, where it could be one subject's.

    Raises
    ------
    FormulaError
        If a formula looks values up by subject.
    """
    columns, scope = rows._columns, design._scope
    _check_identifiers(design, rows)
    design.check_functions(design.expressions)
    bare = Scope(scope.references, dict(scope.captured), copy.deepcopy(scope.states))
    for expression in design.expressions:
        read = [
            x for name in scope.columns(expression) if not isinstance(x := columns[name], Labels)
        ]
        for name in scope.captured_by(expression):
            for column in read:
                bare.captured[name] = _rounded_constant(bare.captured[name], column, rows.subject)
        for key, x in scope.stateful_arguments(expression, columns).items():
            # With this option a spline may be undefined beyond its bounds.
            _round_knots(bare.states[key], outwards="extrapolation=" in expression.label)
            _round_moments(bare.states[key], np.asarray(x, dtype=np.float64), rows.subject)
    probes = {
        e.label: probe
        for e in design.expressions
        if e.label in design._probes and (probe := _rounded_probe(bare, e, columns))
    }
    variables = {k: _blurred(v, columns[k], rows.subject) for k, v in design.variables.items()}
    return replace(design, variables=variables, _scope=bare, _probes=probes)


def _blurred(variable: Variable, column: Column, subject: IntArray) -> Variable:
    """A covariate's extremes and mode are somebody's values; its range only widens."""
    if variable.levels is not None or isinstance(column, Labels):
        return variable
    sparse, spread = is_sparse(column, subject), variable.max - variable.min
    if variable.binary and not sparse:
        return variable
    low = rounded(variable.min, spread, ROUND_FLOOR)
    high = rounded(variable.max, spread, ROUND_CEILING)
    mode = {variable.min: low, variable.max: high}.get(
        variable.mode, rounded(variable.mode, spread)
    )
    mean = _rounded_centre(variable.mean, column) if sparse else variable.mean
    return replace(variable, min=low, max=high, mode=mode, mean=mean)


def _rounded_centre(value: float, x: FloatArray) -> float:
    """Three digits of the distance from the value that most rows have."""
    return rounded(value, abs(value - float(np.median(x))))


def _round_knots(state: dict[str, Any], outwards: bool) -> None:
    if "knots" in state:
        state["knots"] = knots = rounded_knots(state["knots"], outwards)
        if "lower_bound" in state:
            state |= {"lower_bound": float(knots[0]), "upper_bound": float(knots[-1])}


def _round_moments(state: dict[str, Any], x: FloatArray, subject: IntArray) -> None:
    """Round what ``scale``, ``poly`` or a spline averaged from ``x``, if few subjects set it."""
    if x.shape != subject.shape or not is_sparse(x, subject):
        return
    for key in state.keys() & {"center", "alpha"}:
        state[key] = _each(lambda value: _rounded_centre(value, x), state[key])
    for key in state.keys() & {"scale", "norms2", "constraints"}:
        state[key] = _each(lambda value: rounded(value, abs(value)), state[key])


def _rounded_constant(constant: Any, x: FloatArray, subject: IntArray) -> Any:
    """Round the user's own numbers where they came from the data, as ``age.max()`` does."""

    def blur(value: float) -> float:
        if 0 < len(np.unique(subject[x == value])) < _CROWD:
            return rounded(value, float(np.ptp(x)))
        return _rounded_centre(value, x) if is_sparse(x, subject) else value

    return _each(blur, constant)


def _each(function: Any, value: Any) -> Any:
    """Apply a function to every float within a value."""
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return np.reshape([function(float(x)) for x in value.flat], value.shape)
    if isinstance(value, dict):
        return {key: _each(function, item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_each(function, item) for item in value)
    return function(float(value)) if isinstance(value, float | np.floating) else value


def _rounded_probe(
    scope: Scope, expression: Expression, columns: Mapping[str, Column]
) -> Probe | None:
    """A probe on evenly spaced values in place of the subjects' own."""
    grid: dict[str, Column] = {}
    for name in scope.columns(expression):
        if isinstance(x := columns[name], Labels):
            grid[name] = replace(x, codes=np.arange(101) % len(x.levels))
        else:
            low, high = rounded_knots([x.min(), x.max()])
            even = np.linspace(low, high, 101)
            grid[name] = even if (x % 1).any() else even.round()
    probe = take_probe(scope, expression, grid)
    if probe is None or isinstance(probe.result, list):
        return probe
    finite = probe.result[np.isfinite(probe.result)]
    spread = float(np.ptp(finite)) if finite.size else 0.0
    step = 10.0 ** (math.floor(math.log10(spread or 1.0)) - 2)
    return replace(probe, result=np.round(probe.result / step) * step, tolerance=step)


def _check_identifiers(design: Design, rows: Rows) -> None:
    scope, visible = design._scope, []
    for expression in design.expressions:
        tables = _tables(scope, expression)
        for name, role in scope.uses(expression):
            column = rows._columns[name]
            is_term = role in ("bare", "factor")
            if is_term and not isinstance(column, Labels) and name != design.group:
                continue
            is_id = name == design.group or _is_id(column, rows.subject)
            lookups = [key for key, is_long in tables.items() if is_id or is_long]
            if lookups and not is_term and (is_id or _is_personal(column, rows, design.group)):
                raise FormulaError(
                    f"The data cannot be removed: {expression.label!r} looks up {name!r} in "
                    f"{listing(lookups)}, which would keep a value for each subject. Compute that "
                    "term as a column of the data, and refit."
                )
            if is_id and isinstance(column, Labels) and not is_term:
                raise FormulaError(
                    f"The data cannot be removed: {expression.label!r} would keep every subject's "
                    f"{name!r}. Compute that term as a column of the data, and refit."
                )
            if name == design.group or (is_id and isinstance(column, Labels)):
                visible.append(name)
    for name in dict.fromkeys(visible):
        warn(
            f"The formula uses the ids in {name!r} as a covariate, so they may remain in "
            "the model after its data is removed. Recode them before sharing it.",
            ValueWarning,
        )


def _tables(scope: Scope, expression: Expression) -> dict[str, bool]:
    """The collections and functions that a term holds, and whether each is keyed or long."""
    found = {}
    for name, value in scope.captured_by(expression).items():
        holder = getattr(value, "__self__", value)
        if isinstance(holder, Sized) and not isinstance(holder, str) and np.iterable(holder):
            found[name] = isinstance(holder, Mapping) or len(holder) > _LONGEST_LIST
        elif callable(value) and name in own_functions(scope, expression):
            found[name] = False
    nodes = list(ast.walk(expression.tree))
    if any(isinstance(node, ast.Dict | ast.List | ast.Tuple | ast.Set) for node in nodes) or any(
        name.text == "c" and name.role == "call" for name in expression.names
    ):
        size = sum(isinstance(node, ast.Constant) for node in nodes)
        found["the values written in it"] = size > _LONGEST_LIST
    return found


def _owners(column: Column, subject: IntArray) -> IntArray:
    """For each distinct value, how many subjects have it."""
    values = column.codes if isinstance(column, Labels) else column
    codes = np.unique(values, return_inverse=True)[1]
    n_subjects = int(subject[-1]) + 1
    return np.bincount(np.unique(codes * n_subjects + subject) // n_subjects)


def _is_id(column: Column, subject: IntArray) -> bool:
    """Whether a column names the subjects, or their visits, as a second id does."""
    owners = _owners(column, subject)
    if isinstance(column, Labels):
        return bool(2 * np.sum(owners == 1) > subject[-1] + 1)
    return bool(len(owners) == subject[-1] + 1 == owners.sum() and not (column % 1).any())


def _is_personal(column: Column, rows: Rows, group: str | None) -> bool:
    """Whether most of a column's values may each be one subject's."""
    owners = _owners(column, rows.subject)
    return bool(np.median(owners) < 2 or (group is None and len(owners) > _LONGEST_LIST))
