"""Warnings that point at the user's line, however deep they are raised."""

import sys
import warnings
from types import FrameType

_LIBRARIES = {"mixedcog", "statsmodels", "formulaic", "functools", "contextlib"}


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning attributed to the first caller outside the library."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in _LIBRARIES:
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
