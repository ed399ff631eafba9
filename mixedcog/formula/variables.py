"""Summaries of the covariates, which outlive the data."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from mixedcog._typing import FloatArray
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


class Tally(NamedTuple):
    """A numeric column's sorted distinct values, and the number of rows with each."""

    values: FloatArray
    counts: FloatArray


def tally(column: FloatArray, repeats: FloatArray | None) -> Tally:
    """Count a complete column's values, each row ``repeats`` times."""
    if repeats is None:
        distinct, counts = np.unique(column, return_counts=True)
        return Tally(distinct, counts.astype(np.float64))
    distinct, codes = np.unique(column, return_inverse=True)
    return Tally(distinct, np.bincount(codes, repeats).astype(np.float64))


def summarise_labels(
    column: Labels, levels: tuple[Level, ...] | None, repeats: FloatArray | None
) -> Variable:
    """Describe a complete factor, counting each row ``repeats`` times."""
    mode = column.levels[np.bincount(column.codes, repeats).argmax()]
    return Variable(levels or column.levels, np.nan, np.nan, np.nan, len(column.levels) == 2, mode)


def summarise_numbers(column: Tally, levels: tuple[Level, ...] | None) -> Variable:
    """Describe a numeric column."""
    distinct, counts = column
    with np.errstate(all="ignore"):
        mean = float((distinct * (counts / counts.sum())).sum())
    low, high, mode = map(float, (distinct[0], distinct[-1], distinct[counts.argmax()]))
    return Variable(levels, mean, low, high, len(distinct) == 2, mode)
