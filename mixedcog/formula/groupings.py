"""Decide which grouping is the subject, and how each of the others lies to it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from mixedcog._typing import IntArray
from mixedcog.formula.columns import Column
from mixedcog.formula.errors import FormulaError
from mixedcog.formula.labels import Labels, as_labels
from mixedcog.formula.parser import Formula
from mixedcog.formula.sample import Sample
from mixedcog.formula.subjects import read_ids, run_codes, run_starts
from mixedcog.formula.table import Table

# Groups of subjects are families up to this mean size, and this largest one.
_USUAL_FAMILY = 5
_LARGEST_FAMILY = 25


class Grouping(NamedTuple):
    """A random intercept other than the subject's.

    Attributes
    ----------
    name : str
        As in the formula, such as ``"centre"`` or ``"id:wave"``.
    columns : tuple of str
        The columns that tell its levels apart; for a visit, within one subject.
    kind : {"visit", "family", "nested", "crossed"}
        Part of a subject's rows; a few whole subjects; many whole subjects; or none of these.
        A model has at most one ``"family"``, whose members' rows then lie together.
    """

    name: str
    columns: tuple[str, ...]
    kind: str

    def labels(self, columns: Mapping[str, Column]) -> Labels | None:
        """Each row's level, with the code -1 if it is missing; None if a column is absent."""
        if any(name not in columns for name in self.columns):
            return None
        first, *others = (as_labels(columns[name]) for name in self.columns)
        for other in others:
            size, is_known = len(other.levels), (first.codes >= 0) & (other.codes >= 0)
            codes = np.full(len(first), -1)
            pairs, codes[is_known] = np.unique(
                (first.codes * size + other.codes)[is_known], return_inverse=True
            )
            levels = (f"{first.levels[k // size]}:{other.levels[k % size]}" for k in pairs.tolist())
            first = Labels(codes, tuple(levels))
        return first.used()


def _count(*codes: IntArray) -> int:
    """The number of distinct combinations of one or two codes."""
    return len(pd.unique(codes[0] * (codes[-1].max(initial=0) + 1) + codes[-1]))


def choose_subject(
    table: Table, parsed: Formula, groups: str | None
) -> tuple[str | None, list[str]]:
    """The name of the subjects' ids, and those of the formula's other groupings.

    The subject is ``groups``, else the grouping with random slopes, else the finest that has
    repeated rows.
    """
    bars = {bar.group: bar for bar in parsed.bars}
    # A table that lacks every column is better told about its score, later.
    spelt = {name: ":".join(table.find(x) or x for x in bar.columns) for name, bar in bars.items()}
    given = [] if groups is None else [table.require(groups)]
    names = list(dict.fromkeys([*spelt.values(), *given]))
    if len(names) < 2 and all(len(bar.columns) == 1 for bar in parsed.bars):
        return next(iter(names), None), []

    # Ids that need no qualifying, such as those of centre:id often, are kept as they are.
    singles = [table.require(x) for bar in parsed.bars for x in reversed(bar.columns)]
    codes = {name: read_ids(name, table.ids(name))[0] for name in dict.fromkeys(names + singles)}
    is_complete = np.logical_and.reduce([own >= 0 for own in codes.values()])
    codes = {name: own[is_complete] for name, own in codes.items()}
    sizes, n_rows = {name: _count(own) for name, own in codes.items()}, is_complete.sum()
    if not n_rows:
        return names[0], list(bars)[1:]

    def are_same(a: str, b: str) -> bool:
        return sizes[a] == sizes[b] == _count(codes[a], codes[b])

    for a, b in combinations(bars, 2):
        if are_same(spelt[a], spelt[b]):
            raise FormulaError(
                f"{a!r} and {b!r} group the rows in the same way, so their variances cannot be "
                "told apart. Remove one of the two random terms."
            )
    finest = max(names, key=lambda name: (sizes[name] < n_rows, sizes[name]))
    subject = next(iter(given), spelt[parsed.sloped] if parsed.sloped else finest)
    others = [name for name in bars if not are_same(spelt[name], subject)]
    if parsed.sloped in others:
        raise slope_on_outer(str(parsed.sloped), subject)
    for name in others if parsed.sloped and not given else ():
        own = spelt[name]
        is_within = sizes[subject] < sizes[own] == _count(codes[own], codes[subject]) < n_rows
        if is_within and not set(bars[str(parsed.sloped)].columns) < set(bars[name].columns):
            raise slope_on_outer(str(parsed.sloped), name)
    simple = (name for name in singles if are_same(name, subject))
    return subject if table.find(subject) else next(simple, subject), others


def slope_on_outer(outer: str, subject: str) -> FormulaError:
    return FormulaError(
        f"Only the subject can have random slopes, and {outer!r} is a grouping outside or across "
        f"the subjects, {subject!r}. Write (1 | {outer}), or pass groups={outer!r} if those are "
        "the subjects."
    )


def classify(table: Table, parsed: Formula, names: Sequence[str], sample: Sample) -> list[Grouping]:
    """Find from the rows in use how some of the formula's groupings lie to the subjects."""
    found, small, own = [], {}, [sample.group, *str(sample.group).split(":")]
    for name in names:
        typed = next(bar.columns for bar in parsed.bars if bar.group == name)
        columns = tuple(map(table.require, typed))
        if sample.group in columns or set(own[1:]) < set(columns):
            found.append(Grouping(name, tuple(x for x in columns if x not in own), "visit"))
            continue
        labels = Grouping(name, columns, "").labels(sample.columns)
        assert labels is not None
        if len(labels.levels) < 2:
            raise FormulaError(
                f"The grouping {name!r} has only one level, {labels.levels[0]!r}, in the rows "
                f"used, so it has no variance. Remove (1 | {name}) from the formula."
            )
        cells, kind = _count(labels.codes, sample.subject), "crossed"
        if cells == len(labels.levels):
            kind = "visit"
        elif cells == len(sample.ids):
            kind, sizes = "nested", np.bincount(labels.codes[run_starts(sample.subject)])
            if sizes.mean() <= _USUAL_FAMILY and sizes.max() <= _LARGEST_FAMILY:
                small[name] = len(sizes)
        found.append(Grouping(name, columns, kind))
    family = max(small, key=small.__getitem__, default=None)
    return [x._replace(kind="family") if x.name == family else x for x in found]


def by_family(sample: Sample, groupings: Sequence[Grouping]) -> tuple[Sample, IntArray]:
    """The sample with each family's subjects together, and each subject's former position."""
    families = [x.labels(sample.columns) for x in groupings if x.kind == "family"]
    if not families or families[0] is None:
        return sample, np.arange(len(sample.ids))
    family = np.full(len(sample.ids), -1)
    np.maximum.at(family, sample.subject, families[0].codes)
    rows, order = (np.argsort(x, kind="stable") for x in (family[sample.subject], family))
    return replace(
        sample,
        columns={name: column[rows] for name, column in sample.columns.items()},
        subject=run_codes(run_starts(sample.subject[rows]), len(rows)),
        ids=sample.ids.take(order),
        positions=sample.positions[rows],
    ), order
