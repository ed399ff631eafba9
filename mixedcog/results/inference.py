"""Wald tests and covariances."""

from mixedcog.results.base import ResultsBase


class Inference(ResultsBase):
    """Wald tests and covariances."""
