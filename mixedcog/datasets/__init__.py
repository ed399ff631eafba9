"""Simulated data sets for examples, teaching and benchmarks."""

from mixedcog.datasets.ageing import ageing_cohort
from mixedcog.datasets.battery import battery_cohort

__all__ = ["ageing_cohort", "battery_cohort"]
