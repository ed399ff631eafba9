"""Figures."""

from mixedcog.results.base import ResultsBase


class Plots(ResultsBase):
    """Figures."""
