"""The user's data, for an analysis that names further columns after the fit."""

from typing import Any

import pandas as pd


class KeptData:
    """A copy of the data that lives in memory alone.

    It has columns that the model never used, so no pickle or saved file may hold it.
    """

    def __init__(self, frame: pd.DataFrame | None = None) -> None:
        self.frame = None if frame is None else frame.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ()
