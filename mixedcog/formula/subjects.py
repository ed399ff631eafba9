"""Identify the subjects, and check their weights."""

from __future__ import annotations

from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.formula.errors import FormulaError
from mixedcog.formula.labels import as_level, is_blank, sort_key


def read_ids(name: str, series: pd.Series[Any]) -> tuple[IntArray, pd.Index[Any]]:
    """Return each row's code (-1 if its id is missing or blank) and the sorted ids."""
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf" and len(series):
        values = series.to_numpy()
        if not np.isnan(values[0]) and (values[1:] >= values[:-1]).all():
            starts = run_starts(values)
            return run_codes(starts, len(values)), _exact(pd.Index(values[starts], name=name))
    try:
        codes, distinct = _factorize(series)
    except TypeError:
        raise FormulaError(f"{name!r} holds lists; each subject needs a single id.") from None
    ids = pd.Index(distinct, name=name)
    if isinstance(ids, pd.CategoricalIndex):
        ids = ids.astype(ids.categories.dtype)
    order = ids.argsort() if ids.dtype.kind in "biufmM" else _order_of_text(ids.tolist())
    rank = np.full(len(ids) + 1, -1, dtype=np.intp)
    rank[order] = np.arange(len(order))
    return rank[codes], _exact(ids.take(order))


def _factorize(series: pd.Series[Any]) -> tuple[IntArray, Any]:
    """Hash text once for each run of equal ids, when a subject's visits lie together."""
    if series.dtype == object or getattr(series.dtype, "storage", None) == "python":
        values = np.asarray(series.array)
        with suppress(TypeError, ValueError):  # pd.NA and arrays cannot be compared.
            if len(run_starts(values[:200])) < 100:
                starts = run_starts(values)
                codes, distinct = pd.factorize(series.array.take(starts))
                return np.repeat(codes, np.diff(starts, append=len(values))), distinct
    return pd.factorize(series.array)


def _order_of_text(ids: list[Any]) -> IntArray:
    """Sort the ids that are not blank."""
    if set(map(type, ids)) == {str}:
        keys, kept = ids, list(compress(range(len(ids)), map(str.strip, ids)))
    else:
        keys = [sort_key(as_level(value)) for value in ids]
        kept = [i for i, value in enumerate(ids) if not is_blank(value)]
    return np.array(sorted(kept, key=keys.__getitem__), dtype=np.intp)


def _exact(ids: pd.Index[Any]) -> pd.Index[Any]:
    """Refuse floating-point ids so long that neighbours round to the same number."""
    if ids.dtype.kind == "f" and len(ids):
        largest = np.abs(ids.to_numpy()).max()
        if not np.isfinite(largest) or np.spacing(largest) > 1:
            raise FormulaError(
                f"{ids.name!r} holds ids as large as {largest:.3g} as floating-point numbers, "
                "which lose the last digits and so merge subjects. Read the column again as "
                "text or as 'Int64'."
            )
    return ids


def run_starts(values: Any) -> IntArray:
    """The position of the first of each run of equal values."""
    changes = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=changes[1:])
    return np.flatnonzero(changes)


def run_codes(starts: IntArray, n_rows: int) -> IntArray:
    """Number each row by its run."""
    return np.repeat(np.arange(len(starts)), np.diff(starts, append=n_rows))


def check_weights(name: str, weights: FloatArray, *, whole: bool) -> None:
    """Check the values that are not missing."""
    bad = np.isinf(weights) | (weights < 0)
    if bad.any():
        raise FormulaError(
            f"The weights {name!r} must be finite and not negative; found {weights[bad][0]:g}. "
            "Recode missing-value codes as NaN."
        )
    if whole and (bad := weights % 1 > 0).any():
        raise FormulaError(
            f"freq_weights {name!r} count subjects, so must be whole numbers; found "
            f"{weights[bad][0]}. For sampling weights, use weights=."
        )


def subject_weights(
    name: str, weights: FloatArray, subject: IntArray, ids: pd.Index[Any], advice: str = ""
) -> FloatArray:
    """Reduce the weights of rows sorted by subject to one for each subject."""
    first = weights[run_starts(subject)]
    differs = np.abs(weights - first[subject]) > 1e-12 * weights
    if differs.any():
        row = differs.argmax()
        raise FormulaError(
            f"The weights {name!r} must be constant within a subject, but subject "
            f"{ids[subject[row]]} has {first[subject[row]]} and {weights[row]}. Give each "
            f"subject one weight, such as that of the first visit. {advice}".rstrip()
        )
    return first
