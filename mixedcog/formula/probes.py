"""Notice when a function of the user's no longer gives what it gave in the fit.

A function cannot be copied as a constant is: it may read globals, a closure or a file. So its
term is tried on fixed values at the fit, and again before each use.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.formula.columns import Column
from mixedcog.formula.encoding import as_value
from mixedcog.formula.errors import FormulaError, listing
from mixedcog.formula.expression import Expression
from mixedcog.formula.labels import Labels
from mixedcog.formula.scope import Scope
from mixedcog.formula.trust import own_functions

_MAX_ROWS = 5000
_GRID = 101


@dataclass(frozen=True)
class Probe:
    """Values of a term's columns, and what the term gave for them: numbers, or labels.

    A factor's column is held as the fields of its `Labels`.
    """

    columns: dict[str, Any]
    result: FloatArray | list[str]
    tolerance: float = 0.0

    def check(self, scope: Scope, expression: Expression) -> None:
        """Raise if the term now gives something else."""
        now, then = _result(scope, expression, self.columns), self.result
        if isinstance(now, np.ndarray) and isinstance(then, np.ndarray):
            size = np.abs(then[np.isfinite(then)])
            slack = self.tolerance + (1e-9 * np.median(size) if size.size else 0.0)
            same = now.shape == then.shape and np.allclose(now, then, 1e-9, slack, equal_nan=True)
        else:
            same = isinstance(now, list) and isinstance(then, list) and now == then
        if not same:
            raise FormulaError(
                f"The function {listing(own_functions(scope, expression))} has changed since the "
                f"fit: {expression.label!r} gives other values than it did. Restore the function "
                "and any variable that it reads, or refit. A constant that is passed as an "
                "argument in the formula is remembered."
            )


def take_probe(scope: Scope, expression: Expression, columns: Mapping[str, Column]) -> Probe | None:
    """Try a term on the distinct rows of ``columns``, and beyond their range if it allows that."""
    used = {name: columns[name] for name in scope.columns(expression)}
    table = np.column_stack([c.codes if isinstance(c, Labels) else c for c in used.values()])
    table = np.unique(table, axis=0)
    table = table[np.linspace(0, len(table) - 1, min(len(table), _MAX_ROWS)).astype(int)]
    low, high = table.min(axis=0), table.max(axis=0)
    wider = np.where(
        [isinstance(column, Labels) for column in used.values()],
        np.resize(table, (_GRID, len(used))),
        np.linspace(2 * low - high, 2 * high - low, _GRID),
    )
    for rows in (np.r_[table, wider], table):
        plain = {
            name: {"codes": x.astype(np.intp), "levels": column.levels, "ordered": column.ordered}
            if isinstance(column, Labels)
            else x.copy()
            for (name, column), x in zip(used.items(), rows.T, strict=True)
        }
        if (result := _result(scope, expression, plain)) is not None:
            return Probe(plain, result)
    return None


def _result(
    scope: Scope, expression: Expression, plain: Mapping[str, Any]
) -> FloatArray | list[str] | None:
    columns = {k: Labels(**x) if isinstance(x, dict) else x for k, x in plain.items()}
    n_rows = len(next(iter(columns.values())))
    try:
        with warnings.catch_warnings(action="ignore"):
            value = as_value(expression.label, scope.evaluate(expression, columns), n_rows)
    except FormulaError:
        return None
    if isinstance(value, Labels):
        names = [*map(str, value.levels), ""]
        return [names[code] for code in value.codes]
    return np.array(list(value.values()))
