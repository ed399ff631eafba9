"""Random effects, mass points and classes."""

from mixedcog.results.base import ResultsBase


class Components(ResultsBase):
    """Random effects, mass points and classes."""
