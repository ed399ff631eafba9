"""The vector that is optimised, as named groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import ArrayLike

from mixedcog._typing import BoolArray, FloatArray, Index, IntArray
from mixedcog.numerics.jet import Jet
from mixedcog.params.group import Group


@dataclass(frozen=True, eq=False)
class Layout:
    """Where each group sits, in the whole vector and among one component's *local* parameters."""

    groups: tuple[Group, ...]
    n_components: int = 1

    def _slices(self, count: int) -> dict[str, slice]:
        sizes = (group.size * (count if group.by_class else 1) for group in self.groups)
        ends = pairwise(accumulate(sizes, initial=0))
        return {group.name: slice(*pair) for group, pair in zip(self.groups, ends, strict=True)}

    @cached_property
    def by_name(self) -> dict[str, Group]:
        """The groups."""
        return {group.name: group for group in self.groups}

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each group is in the whole vector."""
        return self._slices(self.n_components)

    @cached_property
    def local_slices(self) -> dict[str, slice]:
        """Where each group is among the local parameters."""
        return self._slices(1)

    @cached_property
    def size(self) -> int:
        """The length of the whole vector."""
        return int(self.slices[self.groups[-1].name].stop)

    @cached_property
    def n_local(self) -> int:
        """The number of local parameters."""
        return sum(group.size for group in self.groups)

    def where(self, names: Sequence[str]) -> Index:
        """Where some groups, end to end, are among the local parameters."""
        if (key := tuple(names)) not in self._places:
            self._places[key] = self._place(key)
        return self._places[key]

    @cached_property
    def _places(self) -> dict[tuple[str, ...], Index]:
        return {}

    def _place(self, names: Sequence[str]) -> Index:
        pieces = [x for name in names if (x := self.local_slices[name]).stop > x.start]
        if all(left.stop == right.start for left, right in pairwise(pieces)):
            return slice(pieces[0].start, pieces[-1].stop) if pieces else slice(0, 0)
        return np.concatenate([np.arange(piece.start, piece.stop) for piece in pieces])

    @cached_property
    def placement(self) -> IntArray:
        """For each component, the positions of its local parameters in the whole vector."""
        positions = np.empty((self.n_components, self.n_local), dtype=np.intp)
        for group in self.groups:
            where = self.slices[group.name]
            shape = (self.n_components if group.by_class else 1, group.size)
            own = np.arange(where.start, where.stop).reshape(shape)
            positions[:, self.local_slices[group.name]] = own
        return positions

    @cached_property
    def free(self) -> BoolArray:
        """The working parameters that are not anchored."""
        free = np.ones(self.size, dtype=bool)
        for group in self.groups:
            free[self.slices[group.name]][: group.anchored] = False
        return free

    def with_components(self, count: int) -> Layout:
        """The same groups with another number of components."""
        return self if count == self.n_components else _layout(self.groups, count)

    def point(self, values: Mapping[str, ArrayLike]) -> Point:
        """A point from some groups' working values. The rest take their initial ones."""
        initial = {group.name: group.initial() for group in self.groups}
        return Point(self, np.empty(self.size)).replace(initial | dict(values))


_layout = lru_cache(maxsize=128)(Layout)


@dataclass(frozen=True, eq=False)
class Point:
    """A value of the working parameters. ``point[name]`` has a row a component if by class."""

    layout: Layout
    theta: FloatArray

    @property
    def n_components(self) -> int:
        """The number of components."""
        return self.layout.n_components

    def __getitem__(self, name: str) -> FloatArray:
        group, values = self.layout.by_name[name], self.theta[self.layout.slices[name]]
        return values.reshape(self.n_components, group.size) if group.by_class else values

    def replace(self, values: Mapping[str, ArrayLike]) -> Point:
        """The point with other working values for some groups."""
        point = Point(self.layout, self.theta.copy())
        for name, value in values.items():
            point[name][...] = value
        return point

    def moved(self, step: FloatArray) -> Point:
        """The point after a step in the free parameters."""
        theta = self.theta.copy()
        theta[self.layout.free] += step
        return Point(self.layout, theta)

    def select(self, components: Sequence[int] | IntArray) -> Point:
        """Some of the components, in the given order and perhaps repeated."""
        layout = self.layout.with_components(len(components))
        theta = np.empty(layout.size)
        theta[layout.placement] = self.theta[self.layout.placement[components]]
        return Point(layout, theta)

    def working(self, names: Sequence[str]) -> FloatArray:
        """The working values of some groups, end to end, in the first component."""
        return self.theta[self.layout.placement[0, self.layout.where(names)]]

    @cached_property
    def jets(self) -> dict[str, Jet]:
        """The local values of the groups that transform their working ones."""
        found = {group.name: group.local(self[group.name]) for group in self.layout.groups}
        return {name: jet for name, jet in found.items() if jet is not None}

    @cached_property
    def local(self) -> FloatArray:
        """Each component's local parameters, shape (C, P)."""
        local = self.theta[self.layout.placement]
        for name, jet in self.jets.items():
            local[:, self.layout.local_slices[name]] = jet.value
        return local

    def gather(self, by_component: FloatArray) -> FloatArray:
        """Sum first derivatives in each component's parameters, (C, P, ...), to (size, ...)."""
        if self.n_components == 1:
            return np.asarray(by_component[0])
        layout, rest = self.layout, by_component.shape[2:]
        gathered = np.empty((layout.size, *rest))
        for group in layout.groups:
            own = by_component[:, layout.local_slices[group.name]]
            target = gathered[layout.slices[group.name]]
            target[...] = own.reshape(target.shape) if group.by_class else own.sum(axis=0)
        return gathered

    def to_working(self, first: FloatArray) -> FloatArray:
        """Turn first derivatives in local values, (size, ...), into working ones, in place."""
        for name, jet in self.jets.items():
            where = self.layout.slices[name]
            first[where] = jet.jacobian.T @ first[where]
        return first

    def hessian_to_working(self, gradient: FloatArray, hessian: FloatArray) -> FloatArray:
        """The same for a Hessian, given the gradient in the local values."""
        for name, jet in self.jets.items():
            where = self.layout.slices[name]
            hessian[where] = jet.jacobian.T @ hessian[where]
            hessian[:, where] = hessian[:, where] @ jet.jacobian
            hessian[where, where] += jet.curvature(gradient[where])
        return hessian
