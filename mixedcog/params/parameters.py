"""The parameters that users see, and the maps to and from the working ones."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mixedcog._typing import BoolArray, FloatArray, IntArray
from mixedcog.numerics.jet import Jet
from mixedcog.params.covariance import Covariance
from mixedcog.params.group import VARIANCES, Group, Parameter, Working
from mixedcog.params.layout import Layout, Point


@dataclass(frozen=True, eq=False, kw_only=True)
class ErrorScale(Group):
    """The error's SD, where the random intercept's is the latent unit. It has no working value."""

    name: str = "error scale"
    size: int = 0
    title: str = VARIANCES
    label: str = "sd(error)"

    def parameters(self, components: Sequence[str]) -> list[Parameter]:
        return [Parameter(self.label, self.name, "positive")]

    def reported(self, working: Working) -> Jet:
        return working.error / working.scale

    def working(self, reported: FloatArray, others: Working) -> FloatArray:
        return np.empty(0)


@dataclass(frozen=True, eq=False)
class LatentScale:
    """The origin and the unit of the reported latent level.

    Attributes
    ----------
    shift, log_error : mapping of str to ndarray
        Weights of some groups' working values, in the first component.
    intercept : Covariance, optional
        If given, its first effect's SD is the unit. Otherwise the error's is.
    """

    shift: Mapping[str, FloatArray] = field(default_factory=dict)
    log_error: Mapping[str, FloatArray] = field(default_factory=dict)
    intercept: Covariance | None = None


class Parameters:
    """The reported parameters of a layout, in order."""

    def __init__(self, layout: Layout, latent: LatentScale, components: Sequence[str]) -> None:
        self.layout, self._latent = layout, latent
        self.items = [item for group in layout.groups for item in group.parameters(components)]
        self.names = [item.name for item in self.items]
        if repeated := [name for name, count in Counter(self.names).items() if count > 1]:
            raise ValueError(f"Two parameters would be named {repeated[0]!r}. Rename that column.")

    def __len__(self) -> int:
        return len(self.items)

    def within(self, *groups: str) -> BoolArray:
        """Which parameters belong to some groups."""
        return np.array([item.group in groups for item in self.items], dtype=bool)

    def where(self, *groups: str) -> IntArray:
        """The positions of some groups' parameters."""
        return np.flatnonzero(self.within(*groups))

    def titled(self, title: str) -> IntArray:
        """The positions of the parameters in one table of the summary."""
        return self.where(*(group.name for group in self.layout.groups if group.title == title))

    def view(self, theta: Jet) -> Working:
        """The working parameters by group, with the origin and unit of the latent level."""
        layout, latent = self.layout, self._latent

        def weighted(weights: Mapping[str, FloatArray]) -> Jet:
            row = np.zeros((1, layout.size))
            for name, values in weights.items():
                row[0, layout.slices[name]][: len(values)] = values
            return row @ theta

        groups = {name: theta[where] for name, where in layout.slices.items()}
        error = weighted(latent.log_error).exp()
        view = Working(groups, layout.n_components, weighted(latent.shift), error, error)
        if latent.intercept is None:
            return view
        return view._replace(scale=latent.intercept.unscaled(view)[0] ** 0.5)

    def reported(self, theta: Jet) -> Jet:
        """The reported parameters, from the working vector."""
        view = self.view(theta)
        present = {item.group for item in self.items}
        return Jet.concatenate([g.reported(view) for g in self.layout.groups if g.name in present])

    def working(self, values: FloatArray, like: Point | None = None) -> Point | None:
        """The inverse of ``reported``, with the anchors of ``like`` or at 0; None if impossible."""
        layout, theta = self.layout, np.zeros(self.layout.size) if like is None else like.theta
        error_sd = values[self.where(ErrorScale.name)].prod()
        # The latent unit needs the error's groups, its origin the fixed effects, and a link both.
        for _ in range(4):
            view = self.view(Jet.variables(theta))
            view = view._replace(scale=view.error * (1 / error_sd))
            pieces = [g.working(values[self.where(g.name)], view) for g in layout.groups]
            before, found = theta, np.concatenate(pieces)
            if np.array_equal(theta := np.nan_to_num(found, posinf=0.0, neginf=0.0), before):
                break
        return Point(layout, theta) if error_sd > 0 and np.isfinite(found).all() else None
