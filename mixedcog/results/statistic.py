"""What a user's function of a fit returns, as labelled numbers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

Statistic = Callable[[Any], Any]


def _column(found: Any, name: str) -> Any:
    """A column of a table of estimates, or of what has a summary frame; else None."""
    if hasattr(found, "summary_frame"):
        renamed = {"mean": "estimate", "mean_se": "se"}
        found = found.summary_frame().rename(columns=renamed)
    return found[name] if isinstance(found, pd.DataFrame) and name in found else None


def values_of(found: Any) -> pd.Series[float]:
    """The numbers in a number, an array, a dict, a Series, or any table of estimates."""
    values = found if (column := _column(found, "estimate")) is None else column
    if isinstance(values, pd.DataFrame):
        values = values.stack()
    try:
        if isinstance(values, pd.Series | Mapping):
            return pd.Series(values, dtype=float)
        numbers = np.asarray(values).astype(float, casting="same_kind")
    except TypeError, ValueError:
        raise TypeError(
            "statistic must return numbers: one, an array, a dict, a Series, or what "
            f"marginal_means or slopes gives; got {type(found).__name__}."
        ) from None
    return pd.Series(numbers.ravel(), None if numbers.ndim else ["statistic"])


def errors_of(found: Any) -> pd.Series[float] | None:
    """Their standard errors, if they came with any."""
    errors = _column(found, "se")
    return errors if isinstance(errors, pd.Series) else None
