"""Scores as they were observed, before any model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mixedcog.formula.columns import Column, read_labels, read_numbers
from mixedcog.formula.errors import FormulaError, listing
from mixedcog.formula.labels import Labels
from mixedcog.formula.sample import complete_rows
from mixedcog.formula.table import Table


def describe_waves(
    data: pd.DataFrame, score: str, wave: str, *, by: str | None = None
) -> pd.DataFrame:
    """Count, mean and standard deviation of a score at each wave.

    Parameters
    ----------
    data : DataFrame
        One row a visit. Rows that lack a value in a column used are left out.
    score : str
        Column of scores.
    wave : str
        Column that names the wave. A categorical keeps its own order.
    by : str, optional
        Column whose levels are described side by side.

    Returns
    -------
    DataFrame
        One row a wave, with columns ``count``, ``mean`` and ``sd``, repeated under each level of
        ``by``. The SD divides by ``count - 1``, and so is NaN for a single score.

    Examples
    --------
    >>> from mixedcog.datasets import ageing_cohort
    >>> int(describe_waves(ageing_cohort(), "mmse", "wave").loc[1, "count"])
    500
    """
    rows = observed_rows(data, numbers=[score], labels=[wave, by])
    overall = _moments(rows, score, wave)
    if by is None:
        return overall
    levels = {
        level: _moments(part, score, wave).reindex(overall.index).fillna({"count": 0})
        for level, part in rows.groupby(by, observed=True)
    }
    table = pd.concat(levels, axis="columns", names=[by, None])
    return table.astype({(level, "count"): int for level in levels})


def _moments(rows: pd.DataFrame, score: str, wave: str) -> pd.DataFrame:
    scores = rows.groupby(wave, observed=True)[score]
    table = pd.DataFrame({"count": scores.count(), "mean": scores.mean(), "sd": scores.std()})
    return table.set_axis(pd.Index(table.index.tolist(), name=wave))


def observed_rows(
    data: pd.DataFrame,
    numbers: Sequence[str],
    labels: Sequence[str | None],
    groups: str | None = None,
) -> pd.DataFrame:
    """Read columns by the rules that the models use, and keep the complete rows.

    ``numbers`` become floats, ``labels`` (of which None is skipped) categoricals, and ``groups``
    the rank of each subject's id.
    """
    for name in (*numbers, *labels, groups):
        if not isinstance(name, str | None):
            raise TypeError(f"Give each column by its name, a string; got {type(name).__name__}.")
    table = Table(data)
    columns: dict[str, Column] = {
        name: read_labels(name, table.column(name)) for name in labels if name is not None
    }
    for name in numbers:
        columns[name] = values = read_numbers(name, table.column(name))
        if np.isinf(values).any():
            raise FormulaError(f"{name!r} has infinite values. Recode them as NaN.")
    sample = complete_rows(table, columns, groups)
    if not len(sample):
        lacking = listing(list(sample.dropped_by_column))
        cause = f"each lacks a value in {lacking}" if lacking else "the data is empty"
        raise FormulaError(f"There are no complete rows: {cause}.")
    subjects = {} if groups is None else {groups: sample.subject}
    kept = {n: c.to_pandas() if isinstance(c, Labels) else c for n, c in sample.columns.items()}
    return pd.DataFrame({**subjects, **kept})
