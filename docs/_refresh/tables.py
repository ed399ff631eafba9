"""A DataFrame as a Markdown table."""

import re
from collections.abc import Sequence

import pandas as pd

# An underscore inside a word, as in n_params, is not emphasis.
_MARKUP = re.compile(r"[\\|*<`$\[]|(?<!\w)_|_(?!\w)")


def escape(text: str) -> str:
    """Text that Markdown shows as typed."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))


def markdown(frame: pd.DataFrame) -> str:
    """The table with the digits that pandas prints. An index that only counts rows is left out."""
    columns = []
    if frame.index.names != [None] or not frame.index.equals(pd.RangeIndex(len(frame))):
        for level, name in enumerate(frame.index.names):
            columns.append(_column(name, pd.Series(frame.index.get_level_values(level)), True))
    for name, values in frame.items():
        columns.append(_column(name, values, not pd.api.types.is_numeric_dtype(values)))
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def _column(name: object, values: pd.Series, flush_left: bool) -> Sequence[str]:
    """The heading, the rule and the cells, all of one width."""
    parts = name if isinstance(name, tuple) else [name]
    heading = escape(", ".join(str(part) for part in parts if part not in (None, "")))
    if pd.api.types.is_float_dtype(values) and len(values):
        cells = values.to_string(index=False, header=False, na_rep="").split("\n")
    else:
        cells = ["" if pd.isna(value) is True else str(value) for value in values]
    cells = list(map(escape, cells))
    width = max(4, *map(len, [heading, *cells]))
    pad = str.ljust if flush_left else str.rjust
    return [pad(heading, width), pad(":", width, "-"), *(pad(cell, width) for cell in cells)]
