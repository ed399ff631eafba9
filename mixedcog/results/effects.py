"""Effect sizes."""

from mixedcog.results.base import ResultsBase


class Effects(ResultsBase):
    """Effect sizes."""
