"""Residuals."""

from mixedcog.results.base import ResultsBase


class Residuals(ResultsBase):
    """Residuals."""
