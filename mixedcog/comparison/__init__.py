"""Comparisons of fitted models."""

from mixedcog.comparison.criteria import compare
from mixedcog.comparison.selection import ComponentSelection, select_components

__all__ = ["ComponentSelection", "compare", "select_components"]
