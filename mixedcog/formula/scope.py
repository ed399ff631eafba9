"""Decide what each name in a formula stands for, and evaluate expressions on columns."""

import copy
import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial, reduce
from types import FunctionType, LazyImportType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import SpecificationWarning

from mixedcog._warn import warn
from mixedcog.formula.columns import Column
from mixedcog.formula.errors import FormulaError, listing
from mixedcog.formula.expression import Expression, Name
from mixedcog.formula.functions import CONTRASTS, FALLBACKS, ROW_WISE, STATEFUL, SUMMARIES
from mixedcog.formula.labels import Labels
from mixedcog.formula.table import Table

_ABSENT = sentinel("_ABSENT")
_VECTORS = (np.ndarray, pd.Series, pd.Index, pd.api.extensions.ExtensionArray, list, tuple)
_MISSING_VALUE_CALL = re.compile(r"\b(is\.na|isna|isnan|isnull|notna|notnull|fillna|nan_to_num)\(")
_GAMLSS_SMOOTHERS = ("cs", "scs", "pb", "pbm", "pbz", "ps", "lo")
_FROM_CALLER = "Only functions, constants and knots may come from Python variables. "


@dataclass
class Scope:
    """Everything but data that the expressions of one model need.

    Attributes
    ----------
    references : dict
        For a name that reads the data, its column and then any attributes: ``age.clip``.
    captured : dict
        Copies of the values taken from the caller's namespace.
    states : dict
        What ``scale``, ``poly`` and the splines learnt, by expression and occurrence.
    """

    references: dict[str, list[str]] = field(default_factory=dict)
    captured: dict[str, Any] = field(default_factory=dict)
    states: dict[str, dict[str, Any]] = field(default_factory=dict)

    def bind(self, expression: Expression, table: Table, context: Mapping[str, Any]) -> None:
        """Resolve each name. Calls prefer our functions; other names prefer columns."""
        if _MISSING_VALUE_CALL.search(expression.label):
            raise FormulaError(
                f"{expression.label!r} looks for missing values, but rows that have any are "
                "dropped before terms are evaluated. Compute it as a column of the data."
            )
        for name in expression.names:
            if name.role == "call" and name.text == "cs":
                raise _unknown_function(name)
            if name.role == "call" and name.text in ROW_WISE:
                _warn_if_hidden(name, context.get(name.text))
            elif reference := _find_reference(name, table):
                self.references[name.text] = reference
            elif name.role == "bare" or name.text not in CONTRASTS:
                self._capture(name, table, context)
        if not self.uses(expression):
            for name in expression.names:
                if name.role != "call":
                    raise table.no_such_column(name.text, _FROM_CALLER)
            raise FormulaError(f"{expression.label!r} uses no column of the data; remove it.")

    def _capture(self, name: Name, table: Table, context: Mapping[str, Any]) -> None:
        value = _follow(name.text, context)
        if name.role in ("bare", "factor"):
            raise table.no_such_column(name.text, "" if value is _ABSENT else _FROM_CALLER)
        if value is _ABSENT or (name.role == "call" and not callable(value)):
            if _built_in(name) is not _ABSENT:
                return
            raise (
                _unknown_function(name) if name.role == "call" else table.no_such_column(name.text)
            )
        if isinstance(getattr(value, "__self__", None), pd.Series | pd.DataFrame):
            raise FormulaError(
                f"{name.text}() reads data from outside the formula's columns. Use center(x) or "
                "scale(x), or put its result in a variable first and use that."
            )
        is_vector = isinstance(value, _VECTORS) and getattr(value, "ndim", 1) > 0
        if isinstance(value, pd.DataFrame | ModuleType) or (
            is_vector and name.role != "option" and len(value) == len(table.data)
        ):
            raise table.no_such_column(name.text, _FROM_CALLER)
        if isinstance(value, pd.Series | pd.Index):
            value = value.tolist()
        self.captured[name.text] = value if callable(value) else copy.deepcopy(value)

    def is_captured(self, name: Name) -> bool:
        """Whether a name stands for a value from the caller's namespace."""
        if self.reference(name) is not None or name.text not in self.captured:
            return False
        return name.role != "call" or (
            name.text not in ROW_WISE and callable(self.captured[name.text])
        )

    def captured_by(self, expression: Expression) -> dict[str, Any]:
        """The values that an expression takes from the caller's namespace."""
        return {n.text: self.captured[n.text] for n in expression.names if self.is_captured(n)}

    def reference(self, name: Name) -> list[str] | None:
        """The column and attributes that a name reads, if it reads the data."""
        reference = self.references.get(name.text)
        return None if reference and name.role == "call" and len(reference) == 1 else reference

    def uses(self, expression: Expression) -> list[tuple[str, str]]:
        """The (column, role) of each name that reads the data."""
        found = ((self.reference(name), name.role) for name in expression.names)
        return [(reference[0], role) for reference, role in found if reference]

    def columns(self, *expressions: Expression) -> tuple[str, ...]:
        """The columns read, in order of first use."""
        return tuple(dict.fromkeys(column for e in expressions for column, _ in self.uses(e)))

    def is_row_wise(self, expression: Expression) -> bool:
        """Whether the result for a row is known to depend on that row alone."""
        return not expression.may_mix_rows and all(map(self._is_row_wise, expression.names))

    def _is_row_wise(self, name: Name) -> bool:
        if reference := self.reference(name):
            return len(reference) == 1
        if name.role == "call" and name.text in ROW_WISE:
            return True
        value = self._constant(name)
        return name.role == "option" or isinstance(value, np.ufunc) or np.isscalar(value)

    def is_stateful(self, expression: Expression) -> bool:
        return any(self._is_stateful(name) for name in expression.names)

    def _is_stateful(self, name: Name) -> bool:
        if name.role != "call" or self.reference(name):
            return False
        return name.text in STATEFUL or hasattr(self._constant(name), "__is_stateful_transform__")

    def _constant(self, name: Name) -> Any:
        if name.role == "call" and name.text in ROW_WISE:
            return ROW_WISE[name.text]
        return self.captured[name.text] if self.is_captured(name) else _built_in(name)

    def stateful_arguments(
        self, expression: Expression, columns: Mapping[str, Column]
    ) -> dict[str, Any]:
        """What each stateful function is applied to, by its key in ``states``."""
        aliases = {name.alias for name in expression.names if self._is_stateful(name)}
        if not aliases:
            return {}
        as_series = not self.is_row_wise(expression)
        values = {n.alias: self._value(expression, n, columns, as_series) for n in expression.names}
        found = {}

        def record(alias: str, x: Any, *args: Any, **options: Any) -> Any:
            found[_state_key(expression, alias)] = x
            return values[alias](x, *args, **options)

        with np.errstate(all="ignore"):
            expression.run(values | {alias: partial(record, alias) for alias in aliases})
        return found

    def evaluate(self, expression: Expression, columns: Mapping[str, Column]) -> Any:
        """Run an expression. The first run of a stateful function fixes its state."""
        if expression.is_name and expression.label in self.references:
            return columns[self.references[expression.label][0]]
        # The user's own functions and methods expect pandas; ours are faster without it.
        as_series = not self.is_row_wise(expression)
        try:
            with np.errstate(all="ignore"):
                return expression.run(
                    {
                        n.alias: self._value(expression, n, columns, as_series)
                        for n in expression.names
                    }
                )
        except Exception as error:
            text = [
                column
                for column, role in self.uses(expression)
                if role == "value" and isinstance(columns[column], Labels)
            ]
            note = f" Note that {listing(text)} is categorical, not numeric." if text else ""
            raise FormulaError(
                f"Cannot evaluate {expression.label!r}: {str(error).rstrip('.')}.{note}"
            ) from error

    def _value(
        self, expression: Expression, name: Name, columns: Mapping[str, Column], as_series: bool
    ) -> Any:
        reference = self.reference(name)
        if reference is None:
            value = self._constant(name)
            if self._is_stateful(name):
                state = self.states.setdefault(_state_key(expression, name.alias), {})
                return partial(value, _state=state)
            return value
        column: Any = columns[reference[0]]
        is_by = name.role == "option" and expression.function == "s"
        if (name.role == "factor" or is_by) and len(reference) == 1:
            return column
        if isinstance(column, Labels):
            column = column.numbers() if column.is_numeric else column.to_pandas()
            if reference[1:2] == ["map"]:  # Mapping categories to numbers would give categories.
                column = np.asarray(column)
        if as_series:
            column = pd.Series(column, name=reference[0], copy=True)
        return reduce(getattr, reference[1:], column)


def _state_key(expression: Expression, alias: str) -> str:
    return f"{expression.label} {alias}"


def _find_reference(name: Name, table: Table) -> list[str] | None:
    """Match the whole name to a column, or else its start to a column with a Series method."""
    if name.role != "call" and (column := table.find(name.text)) is not None:
        return [column]
    pieces = name.text.split(".")
    if name.role != "bare" and name.typed == name.text and pieces[0] != "np":
        for n in range(len(pieces) - 1, 0, -1):
            column = table.find(".".join(pieces[:n]))
            if column is not None and hasattr(pd.Series, pieces[n]):
                return [column, *pieces[n:]]
    return None


def _follow(dotted: str, namespace: Mapping[str, Any]) -> Any:
    head, *attributes = dotted.split(".")
    value = namespace.get(head, _ABSENT)
    if isinstance(value, LazyImportType):
        value = value.resolve()
    for attribute in attributes:
        value = _ABSENT if value is _ABSENT else getattr(value, attribute, _ABSENT)
    return value


def _built_in(name: Name) -> Any:
    if name.role == "call" and name.text in SUMMARIES:
        return SUMMARIES[name.text]
    return CONTRASTS.get(name.text) or _follow(name.text, FALLBACKS)


def _warn_if_hidden(name: Name, own: object) -> None:
    libraries = ("formulaic", "mixedcog", "numpy", "patsy", "scipy", "sklearn")
    if isinstance(own, FunctionType) and str(own.__module__).partition(".")[0] not in libraries:
        warn(
            f"In a formula, {name.text}() is the built-in function, not the one you defined. "
            "To use yours, give it another name.",
            SpecificationWarning,
        )


def _unknown_function(name: Name) -> FormulaError:
    if name.text == "cbind":
        return FormulaError("cbind(correct, wrong) can only be the whole left-hand side.")
    if name.text == "offset":
        return FormulaError("offset(x) can only be added to the fixed terms: y ~ t + offset(x).")
    if name.text in _GAMLSS_SMOOTHERS:
        return FormulaError(
            f"In gamlss, {name.text}() is a penalised smoother, which is not available under that "
            "name. Did you mean s()? s(x) chooses its own smoothness. For a set one, ns(x, df=4) "
            "is about as flexible as gamlss's df=3, which counts those beyond the straight line."
        )
    smooth = {"te": ["s"], "ti": ["s"], "rcs": ["ns"]}.get(name.text)
    close = smooth or difflib.get_close_matches(name.text, ROW_WISE, n=1, cutoff=0.7)
    hint = f"Did you mean {close[0]}()?" if close else "Define or import it before the call."
    return FormulaError(
        f"The formula calls {name.text}(), which is not a known function. {hint} "
        f"If {name.text!r} is a column, a + is missing after it."
    )
