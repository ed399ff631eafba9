"""Groups that multiply the columns of a design."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.numerics.jet import Jet
from mixedcog.params.group import Group, Parameter, Working


@dataclass(frozen=True, eq=False, kw_only=True)
class Coefficients(Group):
    """Coefficients of whitened columns, reported for the user's columns.

    An anchored column is reported as a difference from the first component's.

    Attributes
    ----------
    columns : sequence of str
    whitener : ndarray
        The upper triangular map from the working values to the reported ones.
    also : mapping of str to ndarray
        The maps from other groups, not by class, whose columns were whitened against these.
    pattern : str
        A parameter's name, from its ``{column}`` and ``{component}``.
    latent_power : int
        1 for coefficients in latent units, -1 for coefficients of the latent level, else 0.
    """

    columns: Sequence[str]
    whitener: FloatArray
    also: Mapping[str, FloatArray] = field(default_factory=dict)
    pattern: str = "{column}"
    latent_power: int = 0

    def units(self, values: FloatArray, spread: float) -> float:
        return spread if self.latent_power > 0 else 1.0

    def parameters(self, components: Sequence[str]) -> list[Parameter]:
        owners = list(enumerate(components)) if self.by_class else [(None, "")]
        return [
            Parameter(
                self.pattern.format(column=column, component=label),
                self.name,
                "coefficient",
                column,
                number,
            )
            for number, label in owners
            for column in self.columns
        ][self.anchored :]

    def _maps(self, n_components: int) -> dict[str, FloatArray]:
        """From each group that it reads to every component's coefficients, anchors included."""
        if not self.by_class:
            return {self.name: self.whitener, **self.also}
        maps = {name: np.tile(matrix, (n_components, 1)) for name, matrix in self.also.items()}
        maps[self.name] = np.kron(np.eye(n_components), self.whitener).astype(float)
        for matrix in maps.values():
            by_component = matrix.reshape(n_components, self.size, matrix.shape[1])
            by_component[:, : self.anchored] -= by_component[0, : self.anchored].copy()
        return maps

    def every_value(self, working: Working) -> Jet:
        """The reported values, after the zeros of the anchored ones."""
        first, *others = (
            matrix @ working.groups[name]
            for name, matrix in self._maps(working.n_components).items()
        )
        total = sum(others, first)
        return total * working.scale ** float(-self.latent_power) if self.latent_power else total

    def reported(self, working: Working) -> Jet:
        values = self.every_value(working)
        return values[self.anchored :] if self.anchored else values

    def working(self, reported: FloatArray, others: Working) -> FloatArray:
        maps, free = self._maps(others.n_components), slice(self.anchored, None)
        target = reported * others.scale.value**self.latent_power
        target = target - maps[self.name][free, : self.anchored] @ self.anchors(others)
        for name in self.also:
            target = target - maps[name][free] @ others.groups[name].value
        solved = np.linalg.solve(maps[self.name][free, free], target)
        return super().working(solved.astype(float), others)


@dataclass(frozen=True, eq=False, kw_only=True)
class Ratios(Group):
    """Logs of one positive number a component, reported as ratios to the first component's."""

    size: int = 1
    by_class: bool = True
    anchored: int = 1
    pattern: str

    def parameters(self, components: Sequence[str]) -> list[Parameter]:
        return [
            Parameter(self.pattern.format(component=label), self.name, "positive", component=k)
            for k, label in enumerate(components)
        ][1:]

    def reported(self, working: Working) -> Jet:
        logs = working.groups[self.name]
        return (logs - logs[0])[1:].exp()

    def working(self, reported: FloatArray, others: Working) -> FloatArray:
        return super().working(np.log(reported) + self.anchors(others), others)


@dataclass(frozen=True, eq=False, kw_only=True)
class Masses(Ratios):
    """The components' log odds, where every subject has the same, reported as probabilities."""

    pattern: str = "mass({component})"

    def parameters(self, components: Sequence[str]) -> list[Parameter]:
        return [item._replace(kind="share") for item in super().parameters(components)]

    def reported(self, working: Working) -> Jet:
        odds = working.groups[self.name]
        return (odds - odds.logsumexp())[1:].exp()

    def working(self, reported: FloatArray, others: Working) -> FloatArray:
        masses = np.where(reported < 0, np.nan, reported + 1e-300)
        return super().working(masses / max(1 - reported.sum(), 0.0), others)
