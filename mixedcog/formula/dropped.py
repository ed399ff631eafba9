"""Compare the scores of rows that lack a covariate with those of the rows used."""

import numpy as np

from mixedcog.formula.columns import Column, is_missing
from mixedcog.formula.encoding import as_value
from mixedcog.formula.errors import FormulaError
from mixedcog.formula.labels import Labels
from mixedcog.formula.parser import Formula
from mixedcog.formula.sample import Sample
from mixedcog.formula.scope import Scope
from mixedcog.formula.table import Table

# A sharp difference is this many SDs of the score, and this many standard errors.
_SDS, _ERRORS = 0.5, 3.0
# The mean of fewer subjects says too much about each.
_LEAST_SUBJECTS = 5


def dropped_scores(
    formula: Formula, scope: Scope, table: Table, columns: dict[str, Column], sample: Sample
) -> dict[str, tuple[int, float, float]]:
    """By column, where they differ sharply: its rows lost, their mean score, and that of the rest.

    The means have three digits.
    """
    of_score = scope.columns(formula.response)
    names = [name for name in sample.dropped_by_column if name in columns and name not in of_score]
    if not names or formula.tests:
        return {}
    rows = np.flatnonzero(~np.logical_or.reduce([is_missing(columns[name]) for name in of_score]))
    try:
        result = scope.evaluate(formula.response, {name: columns[name][rows] for name in of_score})
        value = as_value(formula.response.label, result, len(rows))
    except FormulaError:  # The score is defined only on the rows used.
        return {}
    if isinstance(value, Labels):
        scores = value.numbers() if value.is_numeric else value.codes.astype(np.float64)
    else:
        scores = next(iter(value.values()))
    used = scores[np.isin(table.positions(rows), sample.positions)]
    found = {}
    for name in names:
        is_lost = is_missing(columns[name])[rows] & np.isfinite(scores)
        lost = scores[is_lost]
        n = table.column(sample.group).iloc[rows[is_lost]].nunique() if sample.group else len(lost)
        if n < _LEAST_SUBJECTS:
            continue
        if abs(lost.mean() - used.mean()) > used.std() * max(_SDS, _ERRORS / np.sqrt(n)):
            found[name] = (len(lost), float(f"{lost.mean():.3g}"), float(f"{used.mean():.3g}"))
    return found
