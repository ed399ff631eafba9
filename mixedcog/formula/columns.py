"""Read a column of any dtype as float64 numbers or as a factor, or say why it is neither."""

from __future__ import annotations

import re
from collections.abc import Set
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog._typing import BoolArray, FloatArray
from mixedcog._warn import warn
from mixedcog.formula.errors import FormulaError, listing
from mixedcog.formula.labels import SAS_ZERO, Labels, Level, as_labels

Column = FloatArray | Labels

# A declared category with more numeric levels than this was probably meant as a number.
_MANY_LEVELS = 20
_MAX_BANDS = 10

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_FORMATS = {
    "thousands separators or a decimal comma; read the file with thousands=',' or decimal=','": (
        r"[-+]?[1-9]\d{0,2},\d{3}"
    ),
    "a decimal comma; read the file with decimal=','": r"[-+]?\d*,\d+([eE][-+]?\d+)?",
    "thousands separators; read the file with thousands= (and decimal=)": (
        r"[-+]?\d{1,3}([,.'’\s]\d{3})+([.,]\d+)?"
    ),
    "a unit or symbol; remove it and use pd.to_numeric": r"[−$€£]\s?[\d.,]+|-?[\d.,]+\s?[%$€£]",
}
_FORMATTED = re.compile("|".join(_FORMATS.values()))
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"""(\d{{4}}[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\d\d?[-/.]\d{{2,4}}
    | \d\d?[-/.\s]?{_MONTH}[-/.\s]?\d{{2,4}} | {_MONTH}\s\d\d?,?\s\d{{4}})([\sT:]\d\d?:.*)?""",
    re.VERBOSE | re.IGNORECASE,
)
_BAND = re.compile(r"[<>≤≥]=?\s?[\d.]+|[\d.]+\s?(\+|[-–]\s?[\d.]+|(to|or|and)\s.+)")


def is_missing(column: Column) -> BoolArray:
    return column.codes < 0 if isinstance(column, Labels) else np.isnan(column)


def read_column(name: str, series: pd.Series[Any], roles: Set[str]) -> Column:
    """Read a column for fitting, given the roles that it has in the formulas."""
    if roles <= {"factor"}:
        return read_labels(name, series)
    column = _read(name, series)
    if not isinstance(column, Labels):
        return column
    declared = isinstance(series.dtype, pd.CategoricalDtype)
    if "score" in roles:
        return _as_score(name, column)
    if roles <= {"factor", "label"}:
        return column
    if declared:
        _check_category(name, column, "bare" in roles)
    elif column.is_numeric:
        return column.numbers()
    elif len(column.levels) > 2 or not all(map(_is_number, column.levels)):
        _refuse_numbers_as_text(name, column, covariate=True)
    return column


def read_numbers(name: str, series: pd.Series[Any]) -> FloatArray:
    """Read a column that can only be numeric. The result may share the user's memory."""
    column = _read(name, series)
    if not isinstance(column, Labels):
        return column
    column = _as_score(name, column)
    if isinstance(column, Labels):
        raise FormulaError(
            f"{name!r} must be numeric, but holds {listing(column.used().levels)}. "
            "Recode it as numbers."
        )
    return column


def read_labels(name: str, series: pd.Series[Any]) -> Labels:
    try:
        return as_labels(series)
    except TypeError:
        odd = next(value for value in series if not pd.api.types.is_hashable(value))
        raise FormulaError(
            f"{name!r} holds lists or other objects, such as {str(odd)[:40]!r}; each cell must be "
            "one value, or NaN."
        ) from None


def _read(name: str, series: pd.Series[Any]) -> Column:
    dtype = series.dtype
    if dtype.kind in "biuf":
        if isinstance(dtype, np.dtype):
            values = np.asarray(series.to_numpy(), dtype=np.float64)
        else:
            values = series.to_numpy(dtype=np.float64, na_value=np.nan)
        is_zero = (values > SAS_ZERO[0]) & (values < SAS_ZERO[1])
        return np.where(is_zero, 0.0, values) if is_zero.any() else values
    kind = "category" if isinstance(dtype, pd.CategoricalDtype) else infer_dtype(series)
    if dtype.kind == "m" or kind.startswith("timedelta"):
        raise FormulaError(
            f"{name!r} is a duration. Before the fit, make a column of elapsed time, and use that: "
            f"data['years'] = pd.to_timedelta(data[{name!r}]) / pd.Timedelta(days=365.25)"
        )
    if dtype.kind == "M" or kind.startswith(("date", "time", "period")):
        is_period = isinstance(dtype, pd.PeriodDtype)
        dates = "{}.dt.to_timestamp()" if is_period else "pd.to_datetime({})"
        raise DateError(name, "a date", dates)
    if kind == "complex":
        raise FormulaError(f"{name!r} holds complex numbers; take their real part.")
    return read_labels(name, series)


class DateError(FormulaError):
    """A column holds dates. ``dates`` is code that makes timestamps of it, with {} for it."""

    def __init__(self, name: str, what: str, dates: str, group: str | None = None) -> None:
        super().__init__(name, what, dates, group)

    def __str__(self) -> str:
        name, what, dates, group = self.args
        dates = dates.format(f"data[{name!r}]")
        first = f"groupby(data[{group!r}]).transform('min')" if group else "min()"
        return (
            f"{name!r} is {what}. Before the fit, make a column of elapsed time, such as the years "
            "since the first visit, and use that in the formula: "
            f"data['years'] = ({dates} - {dates}.{first}).dt.days / 365.25"
        )


def _is_number(level: Level) -> bool:
    return not isinstance(level, str) or bool(_NUMBER.fullmatch(level.strip()))


def _as_score(name: str, column: Labels) -> Column:
    """A score cannot be a nominal code, so numbers count by value however they are stored."""
    used = column.used()
    if all(map(_is_number, used.levels)) and not _are_bands(column.levels):
        return replace(used, levels=tuple(map(float, used.levels))).numbers()
    if not _are_bands(column.levels):
        _refuse_numbers_as_text(name, used, covariate=False)
    return column


def _are_bands(levels: tuple[Level, ...]) -> bool:
    """Whether the levels are a few labels such as "0", "1-2" and "3+"."""
    others = [str(level).strip() for level in levels if not _is_number(level)]
    return 0 < len(others) <= len(levels) <= _MAX_BANDS and all(map(_BAND.fullmatch, others))


def _check_category(name: str, column: Labels, is_term: bool) -> None:
    """Take a declared category at its word, unless it looks like an imported measurement."""
    used = column.used()
    many = len(used.levels) > _MANY_LEVELS
    if not used.is_numeric:
        # Stata and SPSS files give numbers mixed with text when only some values have labels.
        if many or not all(isinstance(level, str) for level in used.levels):
            _refuse_numbers_as_text(name, used, covariate=True)
    elif many and is_term:
        warn(
            f"{name!r} is a category of {len(used.levels):,} numbers, and each gets its own "
            f"effect. Use .astype(float) for one slope, or write C({name}) to confirm.",
            ValueWarning,
        )


def _refuse_numbers_as_text(name: str, column: Labels, *, covariate: bool) -> None:
    """Raise if at least half of the rows, or of the distinct values, are numbers or dates."""
    if _are_bands(column.levels):
        return
    texts = [str(level).strip() for level in column.levels]
    counts = column.counts()

    def mostly(flags: list[bool]) -> bool:
        is_most_rows = bool(2 * counts @ flags >= counts.sum())
        return any(flags) and (2 * sum(flags) > len(flags) or is_most_rows)

    as_factor = f" If its values are labels, write C({name})." if covariate else ""
    plain = [_is_number(level) for level in column.levels]
    numeric = [p or bool(_FORMATTED.fullmatch(t)) for p, t in zip(plain, texts, strict=True)]
    if not mostly(numeric):
        if mostly([bool(_DATE.fullmatch(text)) for text in texts]):
            day_first = any(re.match(r"(1[3-9]|[23]\d)[-/.]\d", text) for text in texts)
            options = ", dayfirst=True" * day_first
            dates = f"pd.to_datetime({{}}.astype(object), format='mixed'{options})"
            what = f"a date held as text ({texts[0]!r}).{as_factor}".removesuffix(".")
            raise DateError(name, what, dates)
        return
    if formatted := [t for t, p, n in zip(texts, plain, numeric, strict=True) if n and not p]:
        # The first format is ambiguous, so prefer an example of any other.
        ambiguous = re.compile(next(iter(_FORMATS.values())))
        example = next((text for text in formatted if not ambiguous.fullmatch(text)), formatted[0])
        cause = next(why for why, pattern in _FORMATS.items() if re.fullmatch(pattern, example))
        raise FormulaError(
            f"{name!r} holds numbers as text, such as {example!r}, with {cause}.{as_factor}"
        )
    if stray := [level for level, p in zip(column.levels, plain, strict=True) if not p]:
        raise FormulaError(
            f"{name!r} is not numeric: among its numbers it has {listing(stray)}. Replace such "
            f"values with numbers or NaN; pd.to_numeric(data[{name!r}], errors='coerce') makes "
            f"them all NaN. For Stata or SPSS labels, read with convert_categoricals=False."
            f"{as_factor}"
        )
    raise FormulaError(
        f"{name!r} holds numbers as text, such as {texts[0]!r}. "
        f"Convert it with pd.to_numeric(data[{name!r}]).{as_factor}"
    )
