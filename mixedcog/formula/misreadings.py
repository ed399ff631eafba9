"""Refuse formulas that could be fitted, but not as their writer meant."""

import re
from collections.abc import Iterable, Mapping

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.formula.encoding import Encoding
from mixedcog.formula.errors import FormulaError, listing
from mixedcog.formula.expression import QUOTED
from mixedcog.formula.functions import ROW_WISE
from mixedcog.formula.labels import Labels
from mixedcog.formula.layout import Layout
from mixedcog.formula.parser import Formula
from mixedcog.formula.sample import Sample
from mixedcog.formula.scope import Scope
from mixedcog.formula.terms import term_label

# Quoted text, and arithmetic inside I(), are meant as they stand.
_EXPLICIT = re.compile(rf"{QUOTED}|\bI\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_HAS_OPERATOR = re.compile(r"(?=.*[^\W\d])\w.*[-+*/:^(].*[\w)]")
_FEW_LEVELS = 4


def check_unquoted_names(formulas: Iterable[str], columns: Iterable[str]) -> None:
    """Raise if a column's name, such as ``IST-BVRT``, would be read as an operation."""
    for name in filter(_HAS_OPERATOR.fullmatch, columns):
        if name.partition("(")[0] in ROW_WISE:
            continue
        exact = re.escape(name)
        # Among the terms a minus removes one, however it is spaced.
        spaced = r"\s*-\s*".join(re.escape(piece.strip()) for piece in name.split("-"))
        for formula in formulas:
            left, _, right = _EXPLICIT.sub("?", formula).rpartition("~")
            if any(
                re.search(rf"(?<![\w.]){pattern}(?![\w.])", side)
                for pattern, side in ((exact, left), (spaced, right))
            ):
                raise FormulaError(
                    f"{name!r} is a column, but a formula reads that text as an operation. For the "
                    f"column, put its name in backticks: `{name}`. For arithmetic, write "
                    f"I({name}); for anything else, rename the column."
                )


def check_random_factors(
    formula: Formula, encodings: Mapping[str, Encoding], scope: Scope, sample: Sample
) -> None:
    """Raise if a factor in the random terms would lose a level, or stands for time."""
    factors = {e.label: e for term in formula.random for e in term if encodings[e.label].levels}
    for expression in factors.values():
        if expression.is_name:
            (name,) = scope.columns(expression)
            _check_not_time(name, sample)
    if not factors or len(formula.bars) < 2:
        return
    together = Layout(formula.random, encodings, scope).part
    for bar in formula.bars:
        alone = Layout(bar.terms, encodings, scope).part
        for label in map(term_label, bar.terms):
            if alone.names[alone.terms[label]] != together.names[together.terms[label]]:
                joined = " + ".join(term_label(term) for term in formula.random if term)
                raise FormulaError(
                    f"The random effects of {label!r}, one for each level, overlap with those of "
                    "another random term, so they cannot be told apart. Write one term, as in "
                    f"({joined} | {bar.group}), or make a 0/1 column for each level that you want."
                )


def _check_not_time(name: str, sample: Sample) -> None:
    column = sample.columns[name]
    assert isinstance(column, Labels)
    levels = column.levels
    cells = len(np.unique(sample.subject * len(levels) + column.codes))
    is_numbered = all(re.search(r"\d", str(level)) for level in levels)
    if len(sample) < 1.5 * cells and (is_numbered or len(levels) > _FEW_LEVELS):
        kind = "a category" if column.is_numeric else "text"
        raise FormulaError(
            f"{name!r} is {kind} with {len(levels)} levels ({listing(levels, 3)}), so each level "
            "would get its own random effect, from one row a subject. For a random slope, make it "
            f"a number: data[{name!r}] = data[{name!r}].astype(str).str.extract(r'(\\d+\\.?\\d*)')"
            f"[0].astype(float). If you do want an effect for each level, write C({name})."
        )


def proportion_advice(score: str, y: FloatArray, name: str, weights: FloatArray) -> str:
    """What to write if the score is a proportion with its totals as weights, as lme4 takes it."""
    if y.min() < 0 or y.max() > 1 or (weights % 1).any():
        return ""
    score, name = (
        x if re.fullmatch(r"[\w.]+|`.*`", x) else form.format(x)
        for x, form in ((score, "({})"), (name, "`{}`"))
    )
    correct = f"round({score} * {name})"
    return (
        f"If {name} is the number of items behind the proportion {score}, leave out the weights, "
        f"which are for subjects, and write the score as cbind({correct}, {name} - {correct})."
    )
