"""Read the times and statuses of an event, and say what is wrong with them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mixedcog._typing import BoolArray, FloatArray, IntArray
from mixedcog.formula import Design, FormulaError, Rows
from mixedcog.formula.columns import read_labels, read_numbers
from mixedcog.formula.errors import count, listing
from mixedcog.formula.follow_up import FollowUp
from mixedcog.formula.labels import Labels, Level
from mixedcog.formula.subjects import read_ids
from mixedcog.formula.table import Table
from mixedcog.spec.event.option import Event

MAX_CAUSES = 10


class Subjects:
    """Reads columns that have one value a subject, which need be in only one of their rows."""

    def __init__(self, table: Table, group: str, ids: pd.Index[Any]) -> None:
        self.table, self.ids, self._group = table, ids, group
        codes, found = read_ids(group, table.ids(group))
        self._subject = np.r_[ids.get_indexer(found), -1][codes]

    def first(self, which: BoolArray) -> tuple[int, str]:
        """The first of some subjects, and words for them all."""
        at, more = int(which.argmax()), int(which.sum()) - 1
        return at, f"{self._group} {self.ids[at]}" + f" and {count(more, 'other')}" * (more > 0)

    def _one_each(self, name: str, values: FloatArray, labels: Sequence[Level] = ()) -> FloatArray:
        rows = np.flatnonzero((self._subject >= 0) & ~np.isnan(values))
        subject, values = self._subject[rows], values[rows]
        found = np.full(len(self.ids), np.nan)
        found[subject[::-1]] = values[::-1]
        if (differs := ~np.isclose(values, found[subject], rtol=1e-9, atol=0)).any():
            at, who = self.first(np.isin(np.arange(len(found)), subject[differs]))
            pair = found[at], values[differs & (subject == at)][0]
            shown = (repr(labels[int(x)]) if labels else f"{x:.8g}" for x in pair)
            raise FormulaError(
                f"{name!r} changes within a subject ({who}: {' and '.join(shown)}). It must hold "
                "the subject's one entry, exit or final status in each of their rows, as from "
                f"data.groupby({self._group!r})[{name!r}].transform('last')."
            )
        return found

    def numbers(self, name: str, series: pd.Series[Any] | None = None) -> FloatArray:
        """A numeric column."""
        values = read_numbers(name, self.table.column(name) if series is None else series)
        values = self._one_each(name, values)
        if np.isinf(values).any():
            raise FormulaError(
                f"{name!r} is infinite for {self.first(np.isinf(values))[1]}. A subject with no "
                "event exits, censored, when they were last known to be free of it."
            )
        return values

    def labels(self, name: str) -> Labels:
        """A column of statuses."""
        column = read_labels(name, self.table.column(name))
        codes = np.where(column.codes < 0, np.nan, column.codes)
        codes = np.nan_to_num(self._one_each(name, codes, column.levels), nan=-1)
        return replace(column, codes=codes.astype(np.intp))


def learn_statuses(event: Event, subjects: Subjects) -> tuple[Level, ...]:
    """The statuses that are events."""
    name, equals = event.surv.status, event.surv.equals
    status = subjects.labels(name)
    levels = status.used().levels
    censored = event.censored or (0,)
    if equals is not None:
        censored = tuple(level for level in levels if level != equals)
    elif event.censored is not None:
        if unknown := [x for x in censored if x not in status.levels]:
            raise FormulaError(
                f"censored={unknown[0]!r} is not in {name!r}, which holds {listing(levels)}."
            )
    elif not status.is_numeric or (len(levels) > 1 and 0 not in levels):
        raise FormulaError(
            f"{name!r} holds {listing(levels)}, so it is not clear which means no event. Say so "
            f"with Event(..., censored={levels[0]!r}), or code it 0 and the event 1."
        )
    elif odd := [x for x in levels if not isinstance(x, int) or x < 0]:
        who = subjects.first(status.codes == status.levels.index(odd[0]))[1]
        raise FormulaError(
            f"{name!r} is {odd[0]} for {who}, but a status is 0 for censored, or 1, 2, ... for a "
            "cause. Recode missing-value codes as NaN, and check the order of Surv(exit, status)."
        )
    statuses = tuple(level for level in levels if level not in censored)
    if len(statuses) > MAX_CAUSES:
        raise FormulaError(
            f"{name!r} has {len(statuses)} causes, and the limit is {MAX_CAUSES}. Merge some, and "
            "check the order of Surv(exit, status)."
        )
    return statuses


def read_outcomes(
    event: Event, statuses: tuple[Level, ...], subjects: Subjects
) -> tuple[FloatArray, FloatArray, IntArray]:
    """Each subject's entry (NaN if there is no such column), exit and cause."""
    surv = event.surv
    exit, status = subjects.numbers(surv.exit), subjects.labels(surv.status)
    entry = subjects.numbers(surv.entry) if surv.entry else np.full(len(exit), np.nan)
    numbers = [statuses.index(x) + 1 if x in statuses else 0 for x in status.levels]
    if surv.equals is None:
        known = (*statuses, *(event.censored or (0,)))
        if unknown := [x for x in status.used().levels if x not in known]:
            raise FormulaError(
                f"{surv.status!r} has the unknown status {listing(unknown)}; the model's are "
                f"{listing(known)}."
            )
    is_missing = np.isnan(exit) | (status.codes < 0) | (np.isnan(entry) & bool(surv.entry))
    cause = np.array([*numbers, 0], dtype=np.intp)[status.codes]
    return entry, np.where(is_missing, np.nan, exit), np.where(is_missing, 0, cause)


def check_order(event: Event, subjects: Subjects, entry: FloatArray, exit: FloatArray) -> None:
    """Raise unless every exit is after its entry."""
    if (early := exit <= entry).any():
        surv, (at, who) = event.surv, subjects.first(early)
        start = repr(surv.entry) if surv.entry else "the start of follow-up"
        raise FormulaError(
            f"{surv.exit!r} must be after {start}, but is {exit[at]:.6g} against {entry[at]:.6g} "
            f"for {who}. Leave out those who had the event before they entered. Give those seen "
            "only once a short follow-up, or a missing exit."
        )


def follow_up_of(visits: Rows, design: Design, time: str | None) -> FollowUp:
    """Some visits, with no event times yet."""
    n, order = len(visits.ids), np.arange(len(visits.subject))
    if time is not None:
        times = np.asarray(visits._columns[time])
        if ((np.diff(times) < 0) & (np.diff(visits.subject) == 0)).any():
            order = np.lexsort((times, visits.subject))
    columns = {name: x[order] for name, x in visits._columns.items() if name in design.variables}
    unknown = np.full(n, np.nan)
    counts = np.bincount(visits.subject, minlength=n)
    return FollowUp(columns, counts, unknown, unknown, np.zeros(n, np.intp))


def read_history(
    event: Event,
    statuses: tuple[Level, ...],
    origin: float,
    design: Design,
    rows: Rows,
    data: Any,
) -> Rows:
    """New subjects' rows with their events."""
    assert design.group is not None
    subjects = Subjects(Table(data), design.group, rows.ids)
    entry, exit, cause = read_outcomes(event, statuses, subjects)
    entry = np.fmax(entry, origin)
    check_order(event, subjects, entry, exit)
    visits = design.rows(data, groups=True)
    follow_up = follow_up_of(visits, design, event.time).take(visits.ids.get_indexer(rows.ids))
    return replace(rows, follow_up=replace(follow_up, entry=entry, exit=exit, cause=cause))
