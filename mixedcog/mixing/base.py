"""What a model needs from a mixing distribution."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Integral
from typing import ClassVar, Self

from mixedcog.formula import Formula

MAX_COMPONENTS = 50


@dataclass(frozen=True)
class Mixing(ABC):
    """Components, each with a share of the subjects, its own coefficients and Gaussian effects.

    Attributes
    ----------
    noun, plural : str
        What a component, and several, are called.
    varying_part : str or None
        The part of the design whose coefficients differ between components.
    has_gaussian_effects : bool
        Whether the bar terms are Gaussian effects within each component.
    covariance, error : str
        Whether those effects' covariance, and the error's SD, differ between components.
    """

    n_components: int

    noun: ClassVar[str] = "component"
    plural: ClassVar[str] = "components"
    varying_part: ClassVar[str | None] = None
    has_gaussian_effects: ClassVar[bool] = True
    covariance = error = "shared"

    def __post_init__(self) -> None:
        count = self.n_components
        if isinstance(count, bool) or not isinstance(count, Integral):
            raise TypeError(
                f"The number of {self.plural} must be a whole number; got {count!r}. To try "
                "several, use select_components."
            )
        if not 1 <= count <= MAX_COMPONENTS:
            raise ValueError(
                f"The number of {self.plural} must be at least 1, and the limit is "
                f"{MAX_COMPONENTS}; got {count}."
            )
        object.__setattr__(self, "n_components", int(count))

    @property
    @abstractmethod
    def label(self) -> str:
        """How a summary names it."""

    def formulas(self, formula: Formula) -> dict[str, str]:
        """The further parts of the design that it needs."""
        return {}

    def with_components(self, count: int) -> Self:
        """The same distribution with another number of components."""
        return replace(self, n_components=count)

    @property
    def component_names(self) -> list[str]:
        """The components' labels, from the largest to the smallest."""
        return [f"{self.noun}{k}" for k in range(1, self.n_components + 1)]
