"""Code the left-hand side as numbers."""

import re

import numpy as np
from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog._typing import FloatArray
from mixedcog._warn import warn
from mixedcog.formula.battery import evaluate_test, side_by_side
from mixedcog.formula.encoding import Value
from mixedcog.formula.errors import FormulaError, listing
from mixedcog.formula.labels import Labels, Level
from mixedcog.formula.parser import Formula, total_in_cbind
from mixedcog.formula.sample import Sample
from mixedcog.formula.scope import Scope

# Stata and SPSS files arrive as ordered categories with their missing codes among the labels.
_NO_ANSWER = re.compile(r"refus|missing|don.?t know|no answer|not applicable", re.IGNORECASE)


def learn_response_levels(formula: Formula, values: dict[str, Value]) -> tuple[Level, ...] | None:
    """Check the fitted response, and return its labels from lowest to highest if it has any."""
    if formula.tests:
        return None
    if formula.failures:
        correct, wrong = (as_vector(e.label, values[e.label]) for e in formula.outcomes)
        if not formula.total and np.ptp(wrong) == 0 and correct.min() < correct.max() <= wrong[0]:
            raise total_in_cbind(formula.response_name, *formula.outcomes)
    return _levels(formula.response_name, values[formula.response.label])


def learn_test_levels(
    formula: Formula, scope: Scope, sample: Sample
) -> dict[str, tuple[Level, ...] | None]:
    """The same for each of several tests, by name."""
    return {
        test.label: _levels(test.label, evaluate_test(scope, test, sample.columns)[1])
        for test in formula.tests
    }


def _levels(name: str, value: Value) -> tuple[Level, ...] | None:
    if not isinstance(value, Labels) or value.is_numeric:
        return None
    levels = value.levels if value.ordered else value.used().levels
    if len(levels) > 2 and not value.ordered:
        raise FormulaError(
            f"The score {name!r} is text with its level order unknown: "
            f"{listing(levels)}. Recode it as numbers, or declare the order with "
            "pd.Categorical(values, categories=[lowest, ..., highest], ordered=True)."
        )
    if unscored := [level for level in value.used().levels if _NO_ANSWER.search(str(level))]:
        warn(
            f"The score {name!r} has the level {listing(unscored)}, which counts "
            "as a point on its scale. If it means no answer, use .cat.remove_categories().",
            ValueWarning,
        )
    return levels


def code_response(
    formula: Formula, values: dict[str, Value], levels: tuple[Level, ...] | None
) -> tuple[FloatArray, FloatArray | None]:
    """Return the scores, and the number of trials if the response is ``cbind``."""
    y = _coded(formula.response.label, values[formula.response.label], levels)
    if formula.failures is None:
        return y, None
    return y, _whole_if_nearly(
        y + as_vector(formula.failures.label, values[formula.failures.label])
    )


def code_tests(
    formula: Formula, scope: Scope, sample: Sample, levels: dict[str, tuple[Level, ...] | None]
) -> FloatArray:
    """The scores of several tests, a column each, with NaN where a row lacks one."""
    scores = []
    for test in formula.tests:
        rows, value = evaluate_test(scope, test, sample.columns)
        scores.append((rows, _coded(test.label, value, levels[test.label])))
    return side_by_side(scores, len(sample))


def _coded(label: str, value: Value, levels: tuple[Level, ...] | None) -> FloatArray:
    if levels is not None and isinstance(value, Labels):
        return value.recode(levels, label).codes.astype(np.float64)
    return _whole_if_nearly(as_vector(label, value))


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
