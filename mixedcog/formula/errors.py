"""The layer's exception and size limit, and the wording that its messages share."""

from collections.abc import Sequence

MAX_COLUMNS = 1000


class FormulaError(ValueError):
    """A formula cannot be read, or cannot be applied to the data."""


def listing(values: Sequence[object], limit: int = 6) -> str:
    """Quote the first few values."""
    shown = ", ".join(repr(value) for value in values[:limit])
    return shown if len(values) <= limit else f"{shown} and {len(values) - limit:,} more"


def count(n: int, noun: str) -> str:
    """Write "1 row" or "1,200 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"
