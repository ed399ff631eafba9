"""Summaries of the covariates, which outlive the data."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.formula.columns import Column
from mixedcog.formula.labels import Labels, Level


@dataclass(frozen=True)
class Variable:
    """One data column used as a covariate, over the fitted rows.

    Attributes
    ----------
    levels : tuple or None
        The levels, reference first, if any term treats the column as a factor.
    mean, min, max : float
        NaN unless the column is read as numbers.
    binary : bool
        Whether it has exactly two distinct values.
    mode : object
        The most frequent level or value; of several, the first.
    """

    levels: tuple[Any, ...] | None
    mean: float
    min: float
    max: float
    binary: bool
    mode: Any


def summarise(
    column: Column, levels: tuple[Level, ...] | None, repeats: FloatArray | None
) -> Variable:
    """Describe a complete column, counting each row ``repeats`` times."""
    if isinstance(column, Labels):
        mode = column.levels[np.bincount(column.codes, repeats).argmax()]
        return Variable(
            levels or column.levels, np.nan, np.nan, np.nan, len(column.levels) == 2, mode
        )
    if repeats is None:
        distinct, counts = np.unique(column, return_counts=True)
    else:
        distinct, codes = np.unique(column, return_inverse=True)
        counts = np.bincount(codes, repeats)
    with np.errstate(all="ignore"):
        mean = float((distinct * (counts / counts.sum())).sum())
    low, high, mode = map(float, (distinct[0], distinct[-1], distinct[counts.argmax()]))
    return Variable(levels, mean, low, high, len(distinct) == 2, mode)
