"""What a formula from someone else's file may run: our own functions and NumPy's maths."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from mixedcog.formula.errors import FormulaError, listing
from mixedcog.formula.expression import Expression, Name
from mixedcog.formula.functions import CONTRASTS, FALLBACKS, ROW_WISE, SUMMARIES
from mixedcog.formula.scope import Scope

# None of these reads a file, or calls a function that it is given.
_BESIDE_UFUNCS = (
    "arange around array asarray clip column_stack digitize e float64 inf int64 interp isclose "
    "isin linspace max mean median min nan pi polyval quantile round searchsorted select sinc "
    "std take where"
)
NUMPY_MATHS: dict[str, Any] = {
    name: value
    for name, value in vars(np).items()
    if isinstance(value, np.ufunc) or name in _BESIDE_UFUNCS.split()
}
# Known by their text, because merely following a dotted name can import a module.
_BUILT_IN = {*CONTRASTS, *FALLBACKS} - {"np", "numpy"}
_BUILT_IN |= {f"{module}.{name}" for module in ("np", "numpy") for name in NUMPY_MATHS}

_SYNTAX = (ast.Constant, ast.List, ast.Tuple, ast.Set, ast.Dict, ast.Subscript, ast.Slice, ast.Load)
_OPERATIONS = (ast.BinOp, ast.BoolOp, ast.Compare, ast.UnaryOp)
_OPERATORS = (ast.operator, ast.boolop, ast.cmpop, ast.unaryop)


def needs_trust(code: Iterable[str]) -> FormulaError:
    """The error for a saved formula that would run ``code``."""
    return FormulaError(
        f"The saved formula uses {listing(list(code))}, which goes beyond mixedcog's formula "
        "functions and NumPy's maths, and so could run any code. If you trust whoever made the "
        "file, open it with mixedcog.load(file, trusted=True)."
    )


def check_harmless(scope: Scope, expressions: Iterable[Expression]) -> None:
    """Raise unless each expression is on the allowlist. Nothing is evaluated.

    The scope's captured values must come from ``from_plain`` without ``trusted``.
    """
    if beyond := [code for expression in expressions for code in _beyond(scope, expression)]:
        raise needs_trust(dict.fromkeys(beyond))


def _beyond(scope: Scope, expression: Expression) -> Iterator[str]:
    yield from (name.text for name in expression.names if not _is_allowed_name(scope, name))
    aliases = {name.alias for name in expression.names}
    if not all(_is_allowed_node(node, aliases) for node in ast.walk(expression.tree)):
        yield expression.label


def _is_allowed_node(node: ast.AST, aliases: set[str]) -> bool:
    match node:
        case ast.Name():
            return node.id in aliases
        case ast.Call():
            return isinstance(node.func, ast.Name)
        case ast.keyword():
            return node.arg is not None
    return isinstance(node, _SYNTAX + _OPERATIONS + _OPERATORS)


def _is_allowed_name(scope: Scope, name: Name) -> bool:
    if (reference := scope.reference(name)) is not None:
        return len(reference) == 1
    is_function = name.role == "call" and (name.text in ROW_WISE or name.text in SUMMARIES)
    return is_function or scope.is_captured(name) or name.text in _BUILT_IN


def own_functions(scope: Scope, expression: Expression) -> list[str]:
    """The names in an expression that stand for the user's own code."""
    return [
        name
        for name, value in scope.captured_by(expression).items()
        if callable(value) and not any(value is known for known in NUMPY_MATHS.values())
    ]
