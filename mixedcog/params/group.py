"""A named group of parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.numerics.jet import Jet

# The groups that every model has, though some may be empty.
#: The fixed effects that all components share.
FIXED = "fixed"
#: Each component's own coefficients.
COMPONENT = "component"
#: The factor of the covariance of the subject's random terms.
COVARIANCE = "covariance"
#: The coefficients of the components' log odds.
MEMBERSHIP = "membership"

#: The title of the table of variances.
VARIANCES = "Variance components"


class Parameter(NamedTuple):
    """A reported parameter.

    Attributes
    ----------
    name : str
    group : str
    kind : str
        ``"coefficient"``, the one kind for which 0 is worth testing; or
        ``"location"``, ``"positive"`` or ``"share"``, which say what range it has.
    column : str
        The design column that it multiplies, if any.
    component : int or None
        The component that it belongs to, if any.
    """

    name: str
    group: str
    kind: str
    column: str = ""
    component: int | None = None


class Working(NamedTuple):
    """The working parameters, from which each group reports its own.

    The reported latent level is ``(working level + shift) / scale``.

    Attributes
    ----------
    groups : mapping of str to Jet
        Each group's values; those of a group by class, one component after another.
    error : Jet
        The working scale of the error that ``latent_scale="residual"`` sets to 1.
    """

    groups: Mapping[str, Jet]
    n_components: int
    shift: Jet
    scale: Jet
    error: Jet


@dataclass(frozen=True, eq=False)
class Group:
    """Some parameters: the only place that knows their names, transform and limits.

    The optimiser moves their *working* values, the blocks read their *local* ones, and users
    see the *reported* ones. Here the three are the same.

    Attributes
    ----------
    name : str
    size : int
        The number of working values, in each component if ``by_class``.
    by_class : bool
    anchored : int
        How many of the first component's values are held still, to identify the model.
    title : str
        The table of the summary in which it stands.
    """

    name: str
    size: int
    by_class: bool = False
    anchored: int = 0
    title: str = ""

    def initial(self) -> FloatArray:
        """Working values from which to start, where nothing better is known."""
        return np.zeros(self.size)

    def local(self, values: FloatArray) -> Jet | None:
        """What the blocks read, unless that is the working values. Not for a group by class."""
        return None

    def units(self, values: FloatArray, spread: float) -> FloatArray | float:
        """How far the working values may move, when subjects differ by ``spread`` error SDs."""
        return 1.0

    def rivals(self, errors: FloatArray) -> list[FloatArray]:
        """Working values that may lead to another maximum than one with these standard errors."""
        return []

    def parameters(self, components: Sequence[str]) -> list[Parameter]:
        """The reported parameters, given the components' labels."""
        owners = [f"{label}:" for label in components] if self.by_class else [""]
        return [
            Parameter(f"{owner}{self.name}[{k}]", self.name, "coefficient")
            for owner in owners
            for k in range(self.size)
        ][self.anchored :]

    def reported(self, working: Working) -> Jet:
        """The reported values."""
        return working.groups[self.name][self.anchored :]

    def working(self, reported: FloatArray, others: Working) -> FloatArray:
        """The inverse of ``reported``, with the anchors of ``others``; NaN if it is impossible."""
        return np.concatenate([self.anchors(others), reported])

    def anchors(self, working: Working) -> FloatArray:
        """The values that are held still."""
        return working.groups[self.name].value[: self.anchored]
