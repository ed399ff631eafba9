"""Where each working parameter sits in the vector that is optimised."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mixedcog._typing import BoolArray, FloatArray, IntArray


@dataclass(frozen=True)
class Layout:
    """The sizes of ``[beta | mu of each component | own | L | logits of each component]``.

    One component's *local* parameters are ``[beta | its mu | own | L]``.

    Attributes
    ----------
    n_common, n_varying, n_own, n_membership : int
        Lengths of beta, of one mu, of the observation block's parameters and of one gamma.
    blocks : tuple of tuple of int
        Groups of Gaussian effects that are correlated with each other.
    floating : bool
        The first entry of each mu is an intercept, and a link can shift them all.
    """

    n_common: int
    n_varying: int
    n_own: int
    blocks: tuple[tuple[int, ...], ...]
    n_components: int = 1
    n_membership: int = 1
    floating: bool = False

    @cached_property
    def n_random(self) -> int:
        """The number of Gaussian effects."""
        return sum(map(len, self.blocks))

    @cached_property
    def factor_entries(self) -> tuple[IntArray, IntArray]:
        """The rows and the columns of the free entries of L."""
        pairs = sorted((a, b) for block in self.blocks for a in block for b in block if b <= a)
        rows, columns = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
        return rows, columns

    @property
    def n_logits(self) -> int:
        """The length of one gamma; a single component has none."""
        return self.n_membership if self.n_components > 1 else 0

    def _slices(self, n_components: int, n_logits: int) -> tuple[slice, ...]:
        sizes = (self.n_common, n_components * self.n_varying, self.n_own)
        ends = np.cumsum([0, *sizes, len(self.factor_entries[0]), n_components * n_logits]).tolist()
        return tuple(map(slice, ends[:-1], ends[1:]))

    @cached_property
    def slices(self) -> tuple[slice, ...]:
        """Where beta, the mus, own, L and the logits are in the whole vector."""
        return self._slices(self.n_components, self.n_logits)

    @cached_property
    def local(self) -> tuple[slice, slice, slice]:
        """Where ``[beta | mu]``, own and L are among a component's local parameters."""
        _, means, own, factor, _ = self._slices(1, 0)
        return slice(0, means.stop), own, factor

    @property
    def size(self) -> int:
        """The length of the whole vector."""
        return int(self.slices[-1].stop)

    def within_own(self, where: slice) -> slice:
        """A slice of own, as a slice of the local parameters."""
        first = self.local[1].start
        return slice(first + where.start, first + where.stop)

    @cached_property
    def placement(self) -> IntArray:
        """For each component, the positions of its local parameters and then its logits."""
        positions = np.arange(self.size)
        pieces = [
            positions[where].reshape(self.n_components, -1)
            if k in (1, 4)
            else np.tile(positions[where], (self.n_components, 1))
            for k, where in enumerate(self.slices)
        ]
        return np.concatenate(pieces, axis=1)

    @cached_property
    def free(self) -> BoolArray:
        """All but the first component's logits and, under a link, its intercept."""
        free = np.ones(self.size, dtype=bool)
        logits = self.slices[4].start
        free[logits : logits + self.n_logits] = False
        if self.floating:
            free[self.n_common] = False
        return free

    def with_components(self, count: int) -> Layout:
        """The same layout with another number of components."""
        return self if count == self.n_components else replace(self, n_components=count)

    def point(self, theta: FloatArray) -> Point:
        """The vector, in its parts."""
        common, means, own, entries, logits = (theta[where] for where in self.slices)
        factor = np.zeros((self.n_random, self.n_random))
        factor[self.factor_entries] = entries
        count = self.n_components
        logits = logits.reshape(count, -1) if count > 1 else np.zeros((1, self.n_membership))
        return Point(self, common, means.reshape(count, self.n_varying), own, factor, logits)


@dataclass(frozen=True, eq=False)
class Point:
    """A value of the working parameters."""

    layout: Layout
    common: FloatArray
    means: FloatArray
    own: FloatArray
    factor: FloatArray
    logits: FloatArray

    @property
    def theta(self) -> FloatArray:
        """The parts, as one vector."""
        layout = self.layout
        logits = self.logits[:, : layout.n_logits].ravel()
        entries = self.factor[layout.factor_entries]
        return np.concatenate([self.common, self.means.ravel(), self.own, entries, logits])

    def with_components(self, means: FloatArray, logits: FloatArray) -> Point:
        """The same shared parameters, with other components."""
        layout = self.layout.with_components(len(means))
        return Point(layout, self.common, means, self.own, self.factor, logits - logits[0])

    def select(self, components: IntArray) -> Point:
        """Some of the components, in the given order."""
        return self.with_components(self.means[components], self.logits[components])
