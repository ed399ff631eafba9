"""The parameters of a link."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.numerics.jet import Jet
from mixedcog.observation.link import Link
from mixedcog.params.group import Group, Parameter, Working


@dataclass(frozen=True, eq=False, kw_only=True)
class LinkParameters(Group):
    """A link's cuts or shape, with ``prefix`` before each name."""

    link: Link
    prefix: str = ""
    title: str = "Link"

    def local(self, values: FloatArray) -> Jet | None:
        return self.link.coefficients(values)

    def units(self, values: FloatArray, spread: float) -> FloatArray:
        # The first moves the whole link; the others are gaps and slopes, which stretch with it.
        return np.concatenate([[spread], np.maximum(values[1:], 1.0)])

    def parameters(self, components: Sequence[str]) -> list[Parameter]:
        kinds = self.link.parameters.items()
        return [Parameter(self.prefix + name, self.name, kind) for name, kind in kinds]

    def reported(self, working: Working) -> Jet:
        return self.link.reported(working.groups[self.name], working.shift, working.scale)

    def working(self, reported: FloatArray, others: Working) -> FloatArray:
        return self.link.working(reported, others.shift.value[0], others.scale.value[0])
