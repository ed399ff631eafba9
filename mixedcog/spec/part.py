"""A further part of a model, such as a serial process or an event."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Protocol, Self

from mixedcog.engine.block import Linear
from mixedcog.engine.data import GroupedData
from mixedcog.formula import Design, Rows
from mixedcog.mixing import Mixing
from mixedcog.params.group import Group
from mixedcog.params.layout import Point
from mixedcog.spec.coordinates import Coordinates


class Coding(Protocol):
    """What a part may ask of the structure that holds it."""

    @property
    def design(self) -> Design: ...
    @property
    def mixing(self) -> Mixing: ...
    @property
    def coordinates(self) -> Coordinates: ...
    def level(self, rows: Rows) -> Linear: ...


class Part(ABC):
    """Adds parameter groups, and Gaussian effects or blocks that read them.

    It holds what it learnt from the fitted data, and nothing about any row or subject.
    """

    #: Its name in a saved file.
    kind: ClassVar[str]

    @abstractmethod
    def groups(self) -> tuple[Group, ...]:
        """Its parameters."""

    def with_effects(self, data: GroupedData, rows: Rows) -> GroupedData:
        """The scores' data with its terms in their latent level, for fits and predictions alike."""
        return data

    def with_history(self, rows: Rows, data: Any, design: Design) -> Rows:
        """New subjects' rows, with whatever else it reads from their data."""
        return rows

    def with_blocks(self, data: GroupedData, rows: Rows, coding: Coding) -> GroupedData:
        """The data with its own blocks after the others."""
        return data

    def joined(self, data: GroupedData, rows: Rows) -> GroupedData:
        """The finished data, with any subjects who must be integrated together made one."""
        return data

    def design_parts(self, level: str) -> list[str]:
        """The parts of the design that its effects need, for a prediction at some level."""
        return []

    def selection(self, data: GroupedData, rows: Rows, coding: Coding) -> GroupedData | None:
        """What the subjects had to show to be in the sample; its likelihood divides theirs."""
        return None

    def start(self, point: Point, data: GroupedData) -> Point:
        """A start for its groups, given one for the scores, if their initial values will not do."""
        return point

    def relearnt(self, rows: Rows) -> Self:
        """The part for other rows, resampled or simulated."""
        return self

    def facts(self) -> Iterator[tuple[str, str]]:
        """Labelled lines for the head of the summary."""
        return iter(())

    def anonymous(self) -> Self:
        """The part with whatever could be one subject's value rounded."""
        return self

    @abstractmethod
    def to_state(self) -> dict[str, Any]:
        """Builtins and arrays from which ``from_state`` rebuilds it."""

    @classmethod
    @abstractmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        """The part that ``to_state`` described."""
