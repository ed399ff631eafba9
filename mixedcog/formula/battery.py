"""Several tests on the left of a formula, any of which a visit may lack."""

import ast
from collections.abc import Mapping, Sequence

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.formula.columns import Column, is_missing
from mixedcog.formula.encoding import Value, check_row_wise, compute
from mixedcog.formula.errors import FormulaError
from mixedcog.formula.expression import Expression
from mixedcog.formula.scope import Scope
from mixedcog.formula.terms import INTERCEPT, read_side

MAX_TESTS = 100


def read_tests(left: Expression) -> tuple[Expression, ...]:
    """The tests of a left-hand side such as ``a + b + I(-c)``; none if it is one score."""
    node, summands = left.tree, list[ast.expr]()
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        summands.insert(0, node.right)
        node = node.left
    if not summands or not all(isinstance(x, ast.Name | ast.Call) for x in (node, *summands)):
        return ()
    tests = tuple(left.piece(x) for x in (node, *summands))
    if len(tests) > MAX_TESTS:
        raise FormulaError(
            f"The formula has {len(tests):,} tests on the left, and the limit is {MAX_TESTS}. "
            "Sum related items into one test, as in I(a + b)."
        )
    for position, test in enumerate(tests):
        if test in tests[:position]:
            raise FormulaError(f"The test {test.label!r} is on the left twice. Remove one.")
        if test.function == "cbind":
            raise FormulaError(f"{test.label} cannot be one of several tests. Use its count alone.")
    return tests


def read_specific(text: object) -> tuple[str | None, str | None]:
    """The terms of ``specific=`` as a formula, and the group of its random intercept."""
    if text is None:
        return None, None
    if not isinstance(text, str):
        raise TypeError(f'specific must be a formula such as "sex + (1|id)"; got {text!r:.60}.')
    side = read_side(text.strip().removeprefix("~"))
    if side.offsets or len(side.bars) > 1 or any(x.terms != (INTERCEPT,) for x in side.bars):
        raise FormulaError(
            f'specific takes covariates and one random intercept, as in "sex + (1|id)"; got '
            f"{text!r}. Random slopes and offsets go in the main formula."
        )
    terms = " + ".join(":".join(factor.source for factor in term) for term in side.terms if term)
    return terms or None, side.bars[0].group if side.bars else None


def evaluate_test(
    scope: Scope, test: Expression, columns: Mapping[str, Column]
) -> tuple[IntArray, Value]:
    """The rows that have a test, and its value in them."""
    names = scope.columns(test)
    if not names:
        raise FormulaError(f"The test {test.label!r} is no column of the data.")
    rows = np.flatnonzero(~np.logical_or.reduce([is_missing(columns[name]) for name in names]))
    if not len(rows):
        return rows, {"": np.empty(0)}
    own = {name: columns[name][rows] for name in names}
    value = compute(scope, test, own, len(rows))
    check_row_wise(scope, test, own, value)
    return rows, value


def side_by_side(scores: Sequence[tuple[IntArray, FloatArray]], n_rows: int) -> FloatArray:
    """A column a test, with NaN where a row lacks it."""
    table = np.full((n_rows, len(scores)), np.nan, order="F")
    for column, (rows, values) in zip(table.T, scores, strict=True):
        column[rows] = values
    return table
