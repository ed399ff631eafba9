"""Categorical values, held as integer codes and plain Python levels."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog._typing import BoolArray, FloatArray, IntArray
from mixedcog._warn import warn
from mixedcog.formula.errors import FormulaError, listing

Level = bool | int | float | str

# pandas reads the 0 of a SAS transport file as 16 ** -65.
SAS_ZERO = (5.3e-79, 5.5e-79)

_MISSING_WORDS = frozenset({".", "na", "n/a", "nan", "<na>", "#n/a", "null", "#null!"})


@dataclass(frozen=True, eq=False)
class Labels:
    """A factor. ``codes`` index ``levels``, and -1 is missing."""

    codes: IntArray
    levels: tuple[Level, ...]
    ordered: bool = False
    contrasts: Any = None

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: IntArray | BoolArray) -> Labels:
        return replace(self, codes=self.codes[rows])

    @property
    def is_numeric(self) -> bool:
        return not any(isinstance(level, str) for level in self.levels)

    def counts(self) -> IntArray:
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def numbers(self) -> FloatArray:
        """The values of a factor whose levels are numbers."""
        return np.array([*self.levels, np.nan], dtype=np.float64)[self.codes]

    def used(self) -> Labels:
        """Drop the levels that no row has."""
        return self._relabel([v for v, n in zip(self.levels, self.counts(), strict=True) if n])

    def recode(self, levels: Sequence[Level], name: str) -> Labels:
        """Code against ``levels``, which must hold every value."""
        known = [as_level(level) for level in levels]
        if unseen := sorted(set(self.used().levels).difference(known), key=sort_key):
            raise FormulaError(
                f"{name!r} has the unknown level {listing(unseen)}; the model's levels are "
                f"{listing(levels)}. Recode or remove those rows."
            )
        return replace(self._relabel(known), levels=tuple(levels))

    def _relabel(self, levels: Sequence[Level]) -> Labels:
        levels = tuple(levels)
        if levels == self.levels:
            return replace(self, levels=levels)
        return replace(self, codes=_lookup(self.levels, levels)[self.codes], levels=levels)

    def to_pandas(self) -> pd.Categorical[Any]:
        return pd.Categorical.from_codes(self.codes, pd.Index(self.levels), ordered=self.ordered)


def as_labels(values: Any) -> Labels:
    """Read any vector as a factor. Levels are sorted unless declared; blank text is missing."""
    if isinstance(values, Labels):
        return values
    values = values.array if isinstance(values, pd.Series | pd.Index) else values
    declared = isinstance(values, pd.Categorical)
    codes, distinct = (values.codes, values.categories) if declared else pd.factorize(values)
    if not declared and distinct.dtype.kind in "iu":
        ordered, ranks = np.unique(np.asarray(distinct), return_inverse=True)
        return Labels(np.append(ranks, -1)[codes], tuple(ordered.tolist()))
    found = [as_level(value) for value in distinct.tolist()]
    levels = [level for level in dict.fromkeys(found) if not is_blank(level)]
    if not declared:
        levels.sort(key=sort_key)
    return Labels(_lookup(found, levels)[codes], tuple(levels), declared and bool(values.ordered))


def as_level(value: object) -> Level:
    """Reduce a value to a builtin, so that 1 and 1.0 are one level and any level can be saved."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, Real | Decimal):
        number = 0.0 if SAS_ZERO[0] < float(value) < SAS_ZERO[1] else float(value)
        return int(number) if number.is_integer() else number
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def is_blank(value: object) -> bool:
    return isinstance(value, str | bytes) and not value.strip()


def sort_key(level: Level) -> tuple[bool, Level]:
    """Order numbers before text."""
    return isinstance(level, str), level


def fold(text: str) -> str:
    """Remove the differences that are hard to see: case, spaces and Unicode form."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\ufeff", "").replace("\u200b", "")
    return "".join(text.casefold().split())


def plain_levels(levels: Sequence[Level]) -> list[Level]:
    """The levels that `warn_of_lookalikes` would not name."""
    folded = [fold(str(level)) for level in levels]
    times = Counter(folded)
    pairs = zip(levels, folded, strict=True)
    return [level for level, text in pairs if times[text] == 1 and text not in _MISSING_WORDS]


def warn_of_lookalikes(name: str, values: Sequence[object], noun: str) -> None:
    """Warn of distinct values that are probably one value, or a missing one."""
    # Folding one long text is several times faster than folding each id.
    folded = fold("\0".join(map(str, values))).split("\0")
    if len(folded) != len(values):
        folded = [fold(str(value)) for value in values]
    distinct = set(folded)
    if len(distinct) < len(folded):
        clashing = np.flatnonzero(pd.Index(folded).duplicated(keep=False)).tolist()
        alike = [values[i] for i in sorted(clashing, key=lambda i: folded[i])]
        warn(
            f"{name!r} has {noun} that differ only by case or spaces, or as text and number: "
            f"{listing(alike)}. They are kept apart; if they are the same, clean the column, "
            "as with .astype('string').str.strip().str.lower().",
            ValueWarning,
        )
    if not distinct.isdisjoint(_MISSING_WORDS):
        words = [v for v, text in zip(values, folded, strict=True) if text in _MISSING_WORDS]
        warn(
            f"{name!r} has the text {listing(words)}, which counts as one of its {noun}. "
            "If it means a missing value, replace it with NaN.",
            ValueWarning,
        )


def _lookup(old: Sequence[Level], new: Sequence[Level]) -> IntArray:
    """Map old codes to new ones. The extra last entry keeps -1 as -1."""
    position = {level: code for code, level in enumerate(new)}
    return np.array([*(position.get(level, -1) for level in old), -1], dtype=np.intp)
