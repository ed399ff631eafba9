"""The arrays that a design gives for one data set."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.formula.columns import Column
from mixedcog.formula.follow_up import FollowUp
from mixedcog.formula.groupings import Grouping
from mixedcog.formula.kept_data import KeptData
from mixedcog.formula.labels import Labels


@dataclass(eq=False)
class Rows:
    """Complete rows as finite float64 arrays, which share no memory with the user's data.

    Attributes
    ----------
    y, trials : ndarray or None
        The score, and for ``cbind(correct, wrong)`` the sum of the two. Several tests have a
        column each, with NaN where a visit lacks one.
    matrices : dict of str to ndarray
        The design matrix of each part, rows by columns, in Fortran order.
    offset : ndarray or None
        The sum of the ``offset()`` terms.
    subject : ndarray
        Each row's subject, from 0 up and never decreasing.
    ids : Index
        The user's id for each subject; the row's index label if there is no group.
    positions : ndarray
        Each row's position in the input frame.
    index : Index
        The whole index of the input frame.
    weights : ndarray or None
        One sampling or frequency weight for each subject.
    n_dropped, n_subjects_dropped : int
        The rows, and whole subjects, lost to missing values.
    dropped_by_column : dict of str to int
        The missing values in each column that has any. A row may count in several.
    follow_up : FollowUp or None
        In a joint model, each subject's event. A subject may then have no row.
    source : KeptData
        In a model with classes, the data that the rows came from.
    """

    y: FloatArray | None
    trials: FloatArray | None
    matrices: dict[str, FloatArray]
    offset: FloatArray | None
    subject: IntArray
    ids: pd.Index[Any]
    positions: IntArray
    index: pd.Index[Any]
    weights: FloatArray | None
    n_dropped: int
    dropped_by_column: dict[str, int]
    n_subjects_dropped: int
    _columns: dict[str, Column] = field(repr=False)
    _group: str | None = field(repr=False)
    follow_up: FollowUp | None = None
    source: KeptData = field(default_factory=KeptData, repr=False)

    def labels(self, grouping: Grouping) -> Labels | None:
        """Each row's level of a grouping; None for new data that lacks its columns."""
        return grouping.labels(self._columns)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The cleaned columns in use, row for row with the arrays, under a RangeIndex."""
        columns: dict[str, Any] = {
            name: column.to_pandas() if isinstance(column, Labels) else column
            for name, column in self._columns.items()
        }
        if self._group is not None and not isinstance(self._columns.get(self._group), Labels):
            columns[self._group] = self.ids.take(self.subject).array
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self.subject)), copy=True)
