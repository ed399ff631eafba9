"""Prediction."""

from mixedcog.results.base import ResultsBase


class Prediction(ResultsBase):
    """Prediction."""
