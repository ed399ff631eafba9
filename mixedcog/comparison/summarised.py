"""Outcomes that show themselves as their summary."""

from abc import ABC, abstractmethod

from mixedcog.report import Report


class Summarised(ABC):
    """Prints as its ``summary()``, and shows as its HTML in a notebook."""

    @abstractmethod
    def summary(self) -> Report:
        """The outcome as text, HTML or LaTeX."""

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()
