"""The covariance of some Gaussian effects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.numerics.jet import Jet
from mixedcog.params.group import COVARIANCE, VARIANCES, Group, Parameter, Working
from mixedcog.params.layout import Point


def triangle_entries(correlated: Sequence[Sequence[int]]) -> tuple[IntArray, IntArray]:
    """The rows and columns of a triangular factor, given the sets of correlated effects."""
    pairs = sorted((a, b) for members in correlated for a in members for b in members if b <= a)
    rows, columns = np.array(pairs, dtype=np.intp).reshape(-1, 2).T
    return rows, columns


@dataclass(frozen=True, eq=False, kw_only=True)
class Covariance(Group):
    """The entries of a triangular factor L, reported as variances and covariances.

    A variance of 0 or a correlation of 1 is then an ordinary point, which a fit can reach.

    Attributes
    ----------
    effects : sequence of str
    entries : pair of ndarray
        The rows and the columns of L that are free.
    whitener : ndarray
        The user's effects are ``whitener @ L @ v``.
    multiplier : str, optional
        A group with the log of a number, by class, that multiplies L.
    sets_scale : bool
        The first variance is 1 by the choice of latent unit, and so is not reported.
    """

    effects: Sequence[str]
    entries: tuple[IntArray, IntArray]
    whitener: FloatArray
    multiplier: str | None = None
    sets_scale: bool = False
    title: str = VARIANCES

    def initial(self) -> FloatArray:
        return np.where(self.entries[0] == self.entries[1], 0.3, 0.0)

    def units(self, values: FloatArray, spread: float) -> float:
        return spread

    def matrix(self, values: FloatArray) -> FloatArray:
        """L, or a stack of them, from the free entries on the last axis."""
        factor = np.zeros((*values.shape[:-1], len(self.effects), len(self.effects)))
        factor[..., self.entries[0], self.entries[1]] = values
        return factor

    def parameters(self, components: Sequence[str]) -> list[Parameter]:
        names = self.effects
        owners = [(k, f"{x}:") for k, x in enumerate(components)] if self.by_class else [(None, "")]
        return [
            Parameter(f"{owner}var({names[a]})", self.name, "positive", names[a], k)
            if a == b
            else Parameter(f"{owner}cov({names[b]}, {names[a]})", self.name, "location", "", k)
            for k, owner in owners
            for a, b in zip(*self.entries, strict=True)
        ][self.sets_scale :]

    def unscaled(self, working: Working) -> Jet:
        """The covariances at ``entries``, in working latent units, of each class that has some."""
        (rows, columns), q = self.entries, len(self.effects)
        factor = np.zeros((q, q, self.size))
        factor[:, columns, np.arange(self.size)] = self.whitener[:, rows]
        maps = [factor[index].reshape(self.size * q, self.size) for index in (rows, columns)]
        maps.append(np.repeat(np.eye(self.size), q, axis=1))
        if self.by_class:
            maps = [np.kron(np.eye(working.n_components), x).astype(float) for x in maps]
        values = working.groups[self.name]
        products = maps[2] @ ((maps[0] @ values) * (maps[1] @ values))
        if self.multiplier:
            products *= (2.0 * working.groups[self.multiplier][0]).exp()
        return products

    def every_value(self, working: Working) -> Jet:
        """``unscaled``, in the reported latent units."""
        return self.unscaled(working) * working.scale**-2.0

    def reported(self, working: Working) -> Jet:
        values = self.every_value(working)
        return values[1:] if self.sets_scale else values

    def working(self, reported: FloatArray, others: Working) -> FloatArray:
        values = np.concatenate([np.ones(int(self.sets_scale)), reported]) * others.scale.value**2
        if self.multiplier:
            values = values * np.exp(-2 * others.groups[self.multiplier].value[0])
        if not values.size or not np.isfinite(values).all():
            return values * np.nan
        return np.concatenate([self._factor(own) for own in values.reshape(-1, self.size)])

    def _factor(self, values: FloatArray) -> FloatArray:
        """The working L of a covariance; NaN unless it is positive semi-definite."""
        lower = self.matrix(values)
        covariance = lower + np.tril(lower, -1).T
        half = np.linalg.solve(self.whitener, covariance)
        sizes, axes = np.linalg.eigh(np.linalg.solve(self.whitener, half.T))
        if sizes[0] < -1e-8 * (1 + sizes[-1]):
            return values * np.nan
        # Just inside the boundary, the map to the reported parameters can be inverted.
        inside = (axes * np.maximum(sizes, 1e-11 * (1 + sizes[-1]))) @ axes.T
        return np.asarray(np.linalg.cholesky(inside)[self.entries])


def covariance_of(point: Point) -> Covariance:
    """The group of the subject's random terms."""
    group = point.layout.by_name[COVARIANCE]
    assert isinstance(group, Covariance)
    return group
