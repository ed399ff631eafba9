"""Code the left-hand side as numbers."""

import re

import numpy as np
from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog._typing import FloatArray
from mixedcog._warn import warn
from mixedcog.formula.encoding import Value
from mixedcog.formula.errors import FormulaError, listing
from mixedcog.formula.labels import Labels, Level
from mixedcog.formula.parser import Formula, total_in_cbind

# Stata and SPSS files arrive as ordered categories with their missing codes among the labels.
_NO_ANSWER = re.compile(r"refus|missing|don.?t know|no answer|not applicable", re.IGNORECASE)


def learn_response_levels(formula: Formula, values: dict[str, Value]) -> tuple[Level, ...] | None:
    """Check the fitted response, and return its labels from lowest to highest if it has any."""
    value = values[formula.response.label]
    if formula.failures:
        correct, wrong = (as_vector(e.label, values[e.label]) for e in formula.outcomes)
        if not formula.total and np.ptp(wrong) == 0 and correct.min() < correct.max() <= wrong[0]:
            raise total_in_cbind(formula.response_name, *formula.outcomes)
    if not isinstance(value, Labels) or value.is_numeric:
        return None
    levels = value.levels if value.ordered else value.used().levels
    if len(levels) > 2 and not value.ordered:
        raise FormulaError(
            f"The score {formula.response_name!r} is text with its level order unknown: "
            f"{listing(levels)}. Recode it as numbers, or declare the order with "
            "pd.Categorical(values, categories=[lowest, ..., highest], ordered=True)."
        )
    if unscored := [level for level in value.used().levels if _NO_ANSWER.search(str(level))]:
        warn(
            f"The score {formula.response_name!r} has the level {listing(unscored)}, which counts "
            "as a point on its scale. If it means no answer, use .cat.remove_categories().",
            ValueWarning,
        )
    return levels


def code_response(
    formula: Formula, values: dict[str, Value], levels: tuple[Level, ...] | None
) -> tuple[FloatArray, FloatArray | None]:
    """Return the scores, and the number of trials if the response is ``cbind``."""
    label, value = formula.response.label, values[formula.response.label]
    if levels is not None and isinstance(value, Labels):
        return value.recode(levels, label).codes.astype(np.float64), None
    y = _whole_if_nearly(as_vector(label, value))
    if formula.failures is None:
        return y, None
    return y, _whole_if_nearly(
        y + as_vector(formula.failures.label, values[formula.failures.label])
    )


def _whole_if_nearly(scores: FloatArray) -> FloatArray:
    """A copy, without the rounding error that ``share * 30`` leaves on whole numbers."""
    whole = np.rint(scores)
    if np.array_equal(whole, scores):
        return whole
    tolerance = min(1e-13 * np.abs(scores).max(), 1e-9)
    return whole if np.abs(scores - whole).max() <= tolerance else scores.copy()


def as_vector(label: str, value: Value) -> FloatArray:
    """The single numeric column that a score or an offset must be."""
    if isinstance(value, Labels):
        if not value.is_numeric:
            raise FormulaError(f"{label!r} must be numeric, but holds {listing(value.levels)}.")
        return value.numbers()
    if len(value) != 1:
        raise FormulaError(f"{label!r} must be one column of numbers, but gives {len(value)}.")
    return next(iter(value.values()))
