"""Turn the value of one expression into numeric columns, the same way on any data."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms.contrasts import (
    Contrasts,
    CustomContrasts,
    SASContrasts,
    TreatmentContrasts,
)
from formulaic.utils.sentinels import UNSET

from mixedcog._typing import FloatArray
from mixedcog.formula.columns import Column
from mixedcog.formula.errors import MAX_COLUMNS, FormulaError, count, listing
from mixedcog.formula.expression import Expression
from mixedcog.formula.labels import Labels, Level, as_labels, as_level
from mixedcog.formula.scope import Scope

# A factor, or numeric columns keyed by the suffix of their names ("" for a lone column).
Value = Labels | dict[str, FloatArray]

_RARE_ROWS = 2


@dataclass(frozen=True)
class Encoding:
    """How an expression was coded in the fit.

    Attributes
    ----------
    suffixes : tuple of str
        One for each column. For a factor, those of its reduced coding.
    levels : tuple or None
        A factor's levels, the reference first.
    contrasts : ndarray or None
        Levels by columns; None for treatment coding.
    """

    suffixes: tuple[str, ...]
    levels: tuple[Level, ...] | None = None
    contrasts: FloatArray | None = None

    def names(self, label: str, full: bool) -> list[str]:
        if full and self.levels:
            return [f"{label}[{level}]" for level in self.levels]
        return [label + suffix for suffix in self.suffixes]

    def columns(self, label: str, value: Value, full: bool) -> list[Any]:
        """One vector for each of ``names``."""
        if self.levels is None:
            if isinstance(value, Labels) or tuple(value) != self.suffixes:
                raise FormulaError(f"{label!r} gives other columns on this data than in the fit.")
            return list(value.values())
        labels = value if isinstance(value, Labels) else as_labels(value[""])
        codes = labels.recode(self.levels, label).codes
        if full or self.contrasts is None:
            return [codes == code for code in range(0 if full else 1, len(self.levels))]
        return [weights[codes] for weights in self.contrasts.T]


def compute(scope: Scope, expression: Expression, columns: Mapping[str, Column], n: int) -> Value:
    """Evaluate an expression on ``n`` complete rows, and check that every value is finite."""
    value = as_value(expression.label, scope.evaluate(expression, columns), n)
    if isinstance(value, Labels):
        flags = [value.codes >= 0]
    else:
        flags = [np.isfinite(vector) for vector in value.values()]
    if all(flag.all() for flag in flags):
        return value
    bad = np.flatnonzero(~np.logical_and.reduce(flags))
    infinite = not isinstance(value, Labels) and any(np.isinf(v).any() for v in value.values())
    example = ", ".join(
        f"{name} = {_cell(columns[name], bad[0])!r}" for name in scope.columns(expression)
    )
    raise FormulaError(
        f"{expression.label!r} has {'infinite' if infinite else 'undefined'} values in "
        f"{count(len(bad), 'row')}, first where {example}. Set those values to NaN to drop the "
        f"rows{'' if expression.is_name else ', or change the term, as log(x + 1) does for zeros'}."
    )


def _cell(column: Column, row: int) -> Level:
    return column.levels[column.codes[row]] if isinstance(column, Labels) else as_level(column[row])


def as_value(label: str, result: Any, n: int) -> Value:
    """What an expression gave for ``n`` rows, as a factor or numeric columns."""
    if isinstance(result, Labels) and len(result) == n:
        return result
    if isinstance(result, pd.DataFrame | dict):
        parts = {f"[{key}]": vector for key, vector in result.items()}
    elif getattr(result, "ndim", 0) == 2:
        parts = {f"[{key}]": vector for key, vector in enumerate(np.asarray(result).T)}
    else:
        parts = {"": pd.Series(result) if isinstance(result, list) else result}
    if not parts or any(getattr(vector, "shape", ()) != (n,) for vector in parts.values()):
        raise FormulaError(
            f"{label!r} must give one value for each row. Compute it as a column of the data."
        )
    if all(vector.dtype.kind in "biuf" for vector in parts.values()):
        return {key: np.asarray(vector, dtype=np.float64) for key, vector in parts.items()}
    if "" not in parts or parts[""].dtype.kind in "cmM":
        raise FormulaError(f"{label!r} must give real numbers or labels.")
    labels = as_labels(parts[""])
    declared = isinstance(parts[""].dtype, pd.CategoricalDtype)
    return {"": labels.numbers()} if labels.is_numeric and not declared else labels


def check_row_wise(
    scope: Scope, expression: Expression, columns: Mapping[str, Column], value: Value
) -> None:
    """Refuse an expression like ``age - age.mean()``, which new data would silently change.

    The rows with the extreme results must give those results when evaluated alone.
    """
    if scope.is_row_wise(expression):
        return
    ranking = value.codes if isinstance(value, Labels) else next(iter(value.values()))
    for row in {int(ranking.argmin()), int(ranking.argmax()), len(ranking) - 1}:
        alone = {name: columns[name][np.array([row])] for name in scope.columns(expression)}
        try:
            same = _same(_row(compute(scope, expression, alone, 1), 0), _row(value, row))
        except FormulaError:
            same = False
        if not same:
            raise FormulaError(
                f"{expression.label!r} depends on other rows than its own, so it would change on "
                "new data. Use center(x) or scale(x), which remember the fitted mean, or write "
                "the number in, or compute it as a column of the data."
            )


def _row(value: Value, row: int) -> list[Level]:
    return [
        _cell(column, row) for column in ([value] if isinstance(value, Labels) else value.values())
    ]


def _same(left: list[Level], right: list[Level]) -> bool:
    if len(left) != len(right) or any(isinstance(cell, str) for cell in left + right):
        return left == right
    return bool(np.allclose(np.array(left, float), np.array(right, float), rtol=1e-6, atol=1e-12))


def rare_levels(value: Labels, repeats: FloatArray | None) -> list[Level]:
    """The levels with only one or two rows, if some other level has more."""
    counts = np.bincount(value.codes, repeats, len(value.levels))
    if counts.max() <= _RARE_ROWS:
        return []
    return [level for level, n in zip(value.levels, counts, strict=True) if 0 < n <= _RARE_ROWS]


def learn_encoding(label: str, value: Value, repeats: FloatArray | None = None) -> Encoding:
    """Fix the columns, and a factor's levels and contrasts, from the fitted rows."""
    if not isinstance(value, Labels):
        return Encoding(tuple(value))
    levels = list(value.used().levels)
    if len(levels) == 1:
        raise FormulaError(
            f"{label!r} is constant: it is {levels[0]!r} in every row used. Remove it from the "
            "formula."
        )
    if len(levels) > MAX_COLUMNS:
        raise FormulaError(
            f"{label!r} has {len(levels):,} levels, but a model can have at most {MAX_COLUMNS:,} "
            "design columns. Merge levels, or if it names the subjects, use it after the bar of "
            "a random term: (1 | id)."
        )
    contrasts = value.contrasts
    try:
        contrasts = contrasts() if callable(contrasts) else contrasts
        if contrasts is None or isinstance(contrasts, TreatmentContrasts):
            rare = [] if value.ordered else rare_levels(value, repeats)
            levels.insert(0, levels.pop(_reference(contrasts, levels, set(rare))))
        else:
            if not isinstance(contrasts, Contrasts):
                contrasts = CustomContrasts(contrasts)
            matrix = contrasts.get_coding_matrix(levels)
            pattern = contrasts.get_factor_format(levels)
            suffixes = tuple(pattern.format(name="", field=field) for field in matrix.columns)
            return Encoding(suffixes, tuple(levels), matrix.to_numpy(dtype=np.float64))
    except (TypeError, ValueError, IndexError) as error:
        raise FormulaError(
            f"Cannot apply the contrasts of {label!r} to its levels {listing(levels)}: {error}"
        ) from error
    return Encoding(tuple(f"[T.{level}]" for level in levels[1:]), tuple(levels))


def _reference(contrasts: Any, levels: list[Level], rare: set[Level]) -> int:
    if contrasts is None or contrasts.base is UNSET:
        common = [i for i, level in enumerate(levels) if level not in rare]
        return common[-1 if isinstance(contrasts, SASContrasts) else 0]
    base = as_level(contrasts.base)
    # R users name a numeric level in quotes.
    matches = [i for i, level in enumerate(levels) if base in (level, str(level))]
    if not matches:
        raise ValueError(f"the reference {base!r} is not one of them.")
    return matches[0]
