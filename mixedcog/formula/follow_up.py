"""Each subject's time at risk of an event, and their covariates along it."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.formula.columns import Column
from mixedcog.formula.labels import Labels


@dataclass(frozen=True, eq=False)
class FollowUp:
    """What a joint model reads besides the scores.

    Attributes
    ----------
    columns : dict
        The covariates at every visit, scored or not, in order of subject and then of time.
    counts : ndarray
        Each subject's number of those visits, which is at least 1.
    entry, exit : ndarray
        By subject. ``exit`` is NaN where there is no event time.
    cause : ndarray
        By subject: 0 if censored, and otherwise the cause's number from 1.
    """

    columns: dict[str, Column]
    counts: IntArray
    entry: FloatArray
    exit: FloatArray
    cause: IntArray

    @cached_property
    def starts(self) -> IntArray:
        """Each subject's first visit."""
        return np.asarray(self.counts.cumsum() - self.counts)

    @cached_property
    def subject(self) -> IntArray:
        """Each visit's subject."""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    def frame(self, visits: IntArray) -> pd.DataFrame:
        """The covariates of some visits."""
        taken = {name: column[visits] for name, column in self.columns.items()}
        return pd.DataFrame(
            {name: x.to_pandas() if isinstance(x, Labels) else x for name, x in taken.items()},
            index=pd.RangeIndex(len(visits)),
            copy=False,
        )

    def changing(self) -> list[str]:
        """The covariates that change within a subject."""
        same = np.diff(self.subject) == 0
        values = {k: x.codes if isinstance(x, Labels) else x for k, x in self.columns.items()}
        return [name for name, x in values.items() if np.diff(x)[same].any()]

    def take(self, subjects: IntArray) -> FollowUp:
        """Some subjects, perhaps repeated."""
        counts = self.counts[subjects]
        shift = self.starts[subjects] - (counts.cumsum() - counts)
        visits = np.arange(counts.sum()) + np.repeat(shift, counts)
        columns = {name: column[visits] for name, column in self.columns.items()}
        return FollowUp(
            columns, counts, self.entry[subjects], self.exit[subjects], self.cause[subjects]
        )

    def to_state(self) -> dict[str, Any]:
        """Builtins and arrays."""
        columns = {
            name: {"codes": x.codes, "levels": x.levels, "ordered": x.ordered}
            if isinstance(x, Labels)
            else x
            for name, x in self.columns.items()
        }
        return {x.name: getattr(self, x.name) for x in fields(self)} | {"columns": columns}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> FollowUp:
        """Undo `to_state`."""
        columns = {
            name: Labels(**x) if isinstance(x, dict) else x for name, x in state["columns"].items()
        }
        return cls(columns, state["counts"], state["entry"], state["exit"], state["cause"])
