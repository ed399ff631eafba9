"""Gaussian random effects."""

from dataclasses import dataclass, field
from typing import Self

from mixedcog.mixing.base import Mixing


@dataclass(frozen=True)
class Gaussian(Mixing):
    """Normal random effects, with the covariance that the formula's bar terms give."""

    n_components: int = field(default=1, init=False, repr=False)

    @property
    def label(self) -> str:
        return "Gaussian"

    def with_components(self, count: int) -> Self:
        raise ValueError(
            "Gaussian random effects have no number of components. Build the model with "
            "mixing=MassPoints(2) or mixing=LatentClasses(2)."
        )
