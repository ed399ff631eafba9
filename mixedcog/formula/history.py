"""Visits of one subject, given with no id."""

from typing import Any

import numpy as np

from mixedcog.formula.design import Design
from mixedcog.formula.labels import Labels, fold
from mixedcog.formula.rows import Rows
from mixedcog.formula.table import Table


def one_subject(design: Design, history: Any, fitted: Rows | None) -> Any:
    """The visits, with an id of 1 if they have none and can be one subject's."""
    table, group = Table(history), design.group
    if group is None or table.has_ids(group):
        return table.data
    if fold(group) in map(fold, table.names):
        raise table.no_such_column(group)
    for name in _constant_within_subjects(design, fitted):
        if table.find(name) is not None and table.column(name).nunique() > 1:
            raise table.no_such_column(
                group, f"The visits seem to be of several subjects, since {name!r} varies. "
            )
    return table.data.assign(**{group: 1})


def _constant_within_subjects(design: Design, rows: Rows | None) -> list[str]:
    if rows is None:
        return []
    same = rows.subject[1:] == rows.subject[:-1]
    columns = {name: rows._columns[name] for name in design.variables}
    values = {name: x.codes if isinstance(x, Labels) else x for name, x in columns.items()}
    return [name for name, x in values.items() if same.any() and not np.diff(x)[same].any()]


def needs_matching(group: str, history: Any, newdata: Any) -> bool:
    """Whether ``newdata`` has ids to match with that of a history of one subject."""
    known, new = Table(history), Table(newdata)
    if not new.has_ids(group):
        return False
    if not known.has_ids(group) and new.ids(group).nunique() > 1:
        raise known.no_such_column(group, "history needs it, as newdata has several subjects. ")
    return known.has_ids(group)
