"""Warn of data that can be fitted, but is probably not what the user meant."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog._typing import FloatArray
from mixedcog._warn import warn
from mixedcog.formula.codes import stray_code
from mixedcog.formula.columns import Column
from mixedcog.formula.encoding import Value, rare_levels
from mixedcog.formula.errors import count, listing
from mixedcog.formula.labels import Labels, plain_levels, warn_of_lookalikes
from mixedcog.formula.sample import Sample
from mixedcog.formula.variables import Tally

# Covariates have longer tails than scores, so a code has to lie further out.
_CODE_GAP = 0.75
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def warn_of_labels(sample: Sample) -> None:
    """Warn of levels, or ids, that differ only by case or spaces."""
    for name, column in sample.columns.items():
        if isinstance(column, Labels) and not column.is_numeric and name != sample.group:
            warn_of_lookalikes(name, column.levels, "levels")
    if sample.group is not None and sample.ids.dtype.kind not in "biufmM":
        warn_of_lookalikes(sample.group, sample.ids.tolist(), "ids")


def warn_of_rare_levels(values: Mapping[str, Value], repeats: FloatArray | None) -> None:
    """Warn of levels with so few rows that they may be slips of typing."""
    for label, value in values.items():
        if isinstance(value, Labels) and (rare := rare_levels(value, repeats)):
            plain = set(plain_levels(value.levels))
            if rare := [level for level in rare if level in plain]:
                warn(
                    f"{label!r} has only one or two rows at the level {listing(rare)}, too few to "
                    "estimate an effect. Correct it if it is mistyped, or merge it with another.",
                    ValueWarning,
                )


def warn_of_missing_code(name: str, tally: Tally) -> None:
    """Warn if a numeric column seems to hold a code such as 999."""
    if (code := stray_code(*tally, _CODE_GAP)) is not None:
        rows = count(int(tally.counts[tally.values.searchsorted(code)]), "row")
        warn(
            f"{name!r} is {code:.10g} in {rows}, a usual missing-value code that lies apart from "
            "its other values. It is used as a number; if it means missing, recode it as NaN.",
            ValueWarning,
        )


def warn_of_duplicates(
    data: pd.DataFrame, sample: Sample, covariates: Sequence[str], scores: Sequence[str]
) -> None:
    """Warn of visits that are in the data twice, as a merge or a second export leaves them.

    Where some visits share their covariates but not their score, the design has replicates,
    and equal rows are no surprise.
    """
    columns = [sample.columns[name] for name in covariates]
    if sample.group is None or not columns or _are_in_order(sample, columns):
        return
    repeats = _count_repeats(sample, columns)
    if not repeats or repeats > _count_repeats(
        sample, [*columns, *(sample.columns[name] for name in scores)]
    ):
        return
    # Any column that the model does not use, such as a trial number, tells the rows apart.
    everything = data.take(sample.positions).reset_index(drop=True)
    everything.columns = pd.RangeIndex(everything.shape[1])
    everything[-1] = sample.subject
    try:
        copies = np.flatnonzero(everything.duplicated())
    except TypeError:  # An unused column holds lists.
        return
    if n_copies := min(len(copies), repeats):
        warn(
            f"The data has {count(n_copies, 'duplicate row')}, first for {sample.group} "
            f"{sample.ids[sample.subject[copies[0]]]}. Each counts as a further visit; if they "
            "are copies, as a merge can leave, use data.drop_duplicates().",
            ValueWarning,
        )


def _numbers(column: Column) -> FloatArray:
    return column.codes.astype(np.float64) if isinstance(column, Labels) else column


def _are_in_order(sample: Sample, columns: Iterable[Column]) -> bool:
    """Whether some column rises from each visit to the next, which rules out copies cheaply."""
    is_new = sample.subject[1:] != sample.subject[:-1]
    return any((is_new | (x[1:] > x[:-1])).all() for x in map(_numbers, columns))


def _count_repeats(sample: Sample, columns: Iterable[Column]) -> int:
    """How many rows equal an earlier one of their subject, by a 64-bit hash."""
    keys = sample.subject.astype(np.uint64)
    for column in columns:
        keys *= _MULTIPLIER
        keys ^= keys >> np.uint64(32)
        keys += _numbers(column).view(np.uint64)
    keys.sort()
    return int(np.count_nonzero(keys[1:] == keys[:-1]))
