"""Choose the complete rows and put them in order of subject."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mixedcog._typing import IntArray
from mixedcog.formula.columns import Column, is_missing
from mixedcog.formula.subjects import read_ids, run_codes, run_starts
from mixedcog.formula.table import Table


@dataclass(frozen=True)
class Sample:
    """Private copies of the columns in use, for the rows in use. See `Rows` for the fields."""

    columns: dict[str, Column]
    group: str | None
    subject: IntArray
    ids: pd.Index[Any]
    positions: IntArray
    index: pd.Index[Any]
    n_dropped: int
    dropped_by_column: dict[str, int]
    n_subjects_dropped: int

    def __len__(self) -> int:
        return len(self.positions)

    def keep(self, rows: IntArray) -> Sample:
        """Keep some rows, which are not counted as missing."""
        subject, present = _renumber(self.subject[rows])
        return replace(
            self,
            columns={name: column[rows] for name, column in self.columns.items()},
            subject=subject,
            ids=self.ids.take(present),
            positions=self.positions[rows],
        )


def complete_rows(
    table: Table,
    columns: dict[str, Column],
    group: str | None,
    tests: Sequence[Collection[str]] = (),
    covariates: Collection[str] = (),
) -> Sample:
    """Drop each row that lacks any column or its id. With no group, each row is a subject.

    Of several ``tests``, given by their columns, a row needs only one.
    """
    missing = {name: is_missing(column) for name, column in columns.items()}
    if group is not None:
        codes, ids = read_ids(group, table.ids(group))
        missing[group] = codes < 0
    counts = {name: n for name, flags in missing.items() if (n := int(np.count_nonzero(flags)))}
    if counts:
        optional = {name for test in tests for name in test}.difference(covariates, [group])
        lost = [missing[name] for name in counts if name not in optional]
        if tests:
            lacks = [np.logical_or.reduce([missing[name] for name in test]) for test in tests]
            lost.append(np.logical_and.reduce(np.broadcast_arrays(*lacks)))
        rows = np.flatnonzero(~np.logical_or.reduce(lost))
    else:
        rows = np.arange(table.n_rows)
    index = table.data.index.copy(deep=True)
    if group is None:
        subject, kept_ids = np.arange(len(rows)), index.take(table.positions(rows))
        n_subjects = table.n_rows
    else:
        codes = codes[rows] if counts else codes
        if (codes[1:] < codes[:-1]).any():
            # Sorting one combined key is stable, and much faster than a stable argsort.
            bits = table.n_rows.bit_length()
            keys = np.sort(codes.astype(np.int64) << bits | rows)
            codes, rows = (keys >> bits).astype(np.intp), (keys & (1 << bits) - 1).astype(np.intp)
        subject, present = _renumber(codes)
        kept_ids, n_subjects = ids.take(present), len(ids)
    return Sample(
        columns={name: column[rows] for name, column in columns.items()},
        group=group,
        subject=subject,
        ids=kept_ids,
        positions=table.positions(rows),
        index=index,
        n_dropped=table.n_rows - len(rows),
        dropped_by_column=counts,
        n_subjects_dropped=n_subjects - len(kept_ids),
    )


def _renumber(codes: IntArray) -> tuple[IntArray, IntArray]:
    """Close the gaps in sorted codes. Also return the old code of each new one."""
    starts = run_starts(codes)
    present = codes[starts]
    if len(present) and present[-1] >= len(present):
        codes = run_codes(starts, len(codes))
    return codes, present
