"""The summary."""

from mixedcog.results.base import ResultsBase


class Summary(ResultsBase):
    """The summary."""
