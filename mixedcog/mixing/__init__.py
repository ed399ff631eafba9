"""Distributions of the random effects. They know no link or family."""

from mixedcog.mixing.base import Mixing
from mixedcog.mixing.classes import LatentClasses
from mixedcog.mixing.gaussian import Gaussian
from mixedcog.mixing.mass_points import MassPoints

__all__ = ["Gaussian", "LatentClasses", "MassPoints", "Mixing"]
