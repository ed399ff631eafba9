"""Saving."""

from mixedcog.results.base import ResultsBase


class Saving(ResultsBase):
    """Saving."""
