"""Find columns and select rows in the user's data, without changing it."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from mixedcog._typing import IntArray
from mixedcog.formula.errors import FormulaError, listing
from mixedcog.formula.labels import as_labels, fold


class Table:
    """The rows of a DataFrame that ``subset`` selects. Named index levels count as columns."""

    def __init__(self, data: Any, subset: Any = None) -> None:
        self.data = _as_frame(data)
        self.selected = None if subset is None else _select(self.data.index, subset)
        self.n_rows = len(self.data if self.selected is None else self.selected)
        self._labels: dict[str, Any] = {
            str(label): label
            for label in [*self.data.index.names, *self.data.columns.tolist()]
            if label is not None
        }

    @property
    def names(self) -> list[str]:
        """The names of the columns."""
        return list(self._labels)

    @cached_property
    def _composed(self) -> dict[str, str]:
        return {unicodedata.normalize("NFC", name): name for name in self._labels}

    def find(self, name: str) -> str | None:
        """The data's spelling of ``name``; composed and decomposed accents are the same."""
        if name in self._labels:
            return name
        return self._composed.get(unicodedata.normalize("NFC", name))

    def require(self, name: str, note: str = "") -> str:
        found = self.find(name)
        if found is None:
            raise self.no_such_column(name, note)
        return found

    def no_such_column(self, name: str, note: str = "") -> FormulaError:
        # A byte-order mark read as Latin-1 becomes three visible characters.
        folded = {fold(column.removeprefix("ï»¿")): column for column in self._labels}
        close = difflib.get_close_matches(fold(name), folded, n=1, cutoff=0.7)
        close = close or [key for key in folded if re.split(r"\W", key)[0] == fold(name)]
        waves = re.compile(
            rf"{re.escape(fold(name))}[\W_]*[a-z]{{0,5}}\d+|[a-z]\d+_?{re.escape(fold(name))}"
        )
        wide = [column for key, column in folded.items() if waves.fullmatch(key)]
        if len(folded) == 1 and re.search("[;\t,]", next(iter(self._labels))):
            hint = f"Its only column is {listing(list(self._labels))}: check sep= in read_csv."
        elif len(wide) > 1 and fold(name) not in folded:
            hint = (
                f"It has {listing(wide, 3)}, so it seems to be wide. Reshape it to long form, "
                "one row a visit, as with pd.wide_to_long."
            )
        elif not close and 2 * sum(x.startswith("unnamed:") for x in folded) >= max(len(folded), 1):
            hint = "Most columns are unnamed: if the file starts with a title, use header=."
        elif close:
            hint = f"Did you mean {folded[close[0]]!r}?"
            if not folded[close[0]].replace(".", "_").isidentifier():
                hint += " Rename that column, or put its name in backticks."
        else:
            hint = f"The columns are {listing(list(self._labels), 12) or 'none'}."
        return FormulaError(f"{name!r} is not in the data: no such column. {note}{hint}")

    def column(self, name: str) -> pd.Series[Any]:
        label = self._labels[self.require(name)]
        if label in self.data.columns:
            series = self.data[label]
        else:
            series = pd.Series(self.data.index.get_level_values(label))
        if series.ndim != 1:
            raise FormulaError(f"The data has several columns named {name!r}; rename or drop one.")
        return self._selection(series)

    def has_ids(self, name: str) -> bool:
        """Whether ``ids`` can be read."""
        return self.find(name) is not None or all(map(self.find, name.split(":")))

    def ids(self, name: str) -> pd.Series[Any]:
        """A column or, for a name such as ``centre:id``, the combinations of several."""
        if self.find(name) is not None:
            return self.column(name)
        labels = (as_labels(self.column(part)) for part in name.split(":"))
        first, *others = (
            pd.Series(np.array([*map(str, x.levels), None], dtype=object)[x.codes]) for x in labels
        )
        return first.str.cat(pd.concat(others, axis=1), sep=":")

    def holds(self, series: pd.Series[Any]) -> bool:
        """Whether a Series is one of the data's own columns, as ``data["id"]`` is."""
        return series.name in self.data.columns and series.equals(self.data[series.name])

    def aligned(self, name: str, values: Any) -> pd.Series[Any]:
        """Match a Series to the rows by label, or an array by position."""
        if isinstance(values, pd.Series):
            return self._selection(_align(name, values, self.data.index))
        if np.shape(values) != (len(self.data),):
            raise FormulaError(
                f"{name} must be a column name or have one value for each of the "
                f"{len(self.data):,} rows; got shape {np.shape(values)}."
            )
        return self._selection(pd.Series(values))

    def positions(self, rows: IntArray) -> IntArray:
        """Where rows of the selection are in the whole frame."""
        return rows if self.selected is None else self.selected[rows]

    def _selection(self, series: pd.Series[Any]) -> pd.Series[Any]:
        return series if self.selected is None else series.take(self.selected)


def _as_frame(data: Any) -> pd.DataFrame:
    if isinstance(data, Mapping):
        one_row = all(np.ndim(value) == 0 for value in data.values())
        data = pd.DataFrame([dict(data)] if one_row else dict(data))
    if not isinstance(data, pd.DataFrame):
        data = _from_other_library(data)
    assert isinstance(data, pd.DataFrame)
    if data.columns.nlevels > 1:
        raise FormulaError("The data has several levels of column names; flatten them to one.")
    return data


def _from_other_library(data: Any) -> pd.DataFrame:
    table = nw.from_native(data, pass_through=True)
    if not isinstance(table, nw.DataFrame):
        advice = " Collect it first." if isinstance(table, nw.LazyFrame) else ""
        raise TypeError(
            "The data must be a pandas DataFrame, or a polars or Arrow table, with one row a "
            f"visit, not {type(data).__name__}.{advice}"
        )
    frame = table.to_pandas()
    # Their unordered categories come in the order of the rows, which must not choose the reference.
    for name, column in frame.select_dtypes("category").items():
        if not column.cat.ordered:
            frame[name] = column.cat.reorder_categories(column.cat.categories.sort_values())
    return frame


def _align(name: str, series: pd.Series[Any], index: pd.Index[Any]) -> pd.Series[Any]:
    if series.index.equals(index):
        return series
    if not (series.index.is_unique and index.isin(series.index).all()):
        raise FormulaError(
            f"The index of {name} does not match the data's. Compute it from the same "
            "DataFrame, or pass .to_numpy() to match rows by position."
        )
    return series.reindex(index)


def _select(index: pd.Index[Any], subset: Any) -> IntArray:
    """Positions chosen by a boolean mask, in which missing is False, or by index labels."""
    if not pd.api.types.is_list_like(subset) or getattr(subset, "ndim", 1) != 1:
        raise FormulaError(
            "subset must be a boolean mask, such as data['age'] > 70, or a list of index labels."
        )
    values = pd.Series(subset if hasattr(subset, "dtype") else list(subset))
    if infer_dtype(values) == "boolean":
        if isinstance(subset, pd.Series):
            values = _align("subset", values, index)
        elif len(values) != len(index):
            raise FormulaError(f"subset has {len(values):,} values for {len(index):,} rows.")
        return np.flatnonzero(values.to_numpy(dtype=bool, na_value=False))
    if unknown := values[~values.isin(index)].tolist():
        raise FormulaError(f"subset names rows that are not in the index: {listing(unknown)}.")
    if index.is_unique and values.duplicated().any():
        raise FormulaError(
            "subset repeats index labels. If it is a 0/1 mask, convert it with .astype(bool)."
        )
    return np.flatnonzero(index.isin(values))
