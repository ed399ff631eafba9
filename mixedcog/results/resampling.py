"""Simulation and the bootstrap."""

from mixedcog.results.base import ResultsBase


class Resampling(ResultsBase):
    """Simulation and the bootstrap."""
