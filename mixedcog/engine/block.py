"""A block: some rows, their linear predictors, and a family."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from mixedcog._typing import FloatArray, Index, IntArray
from mixedcog.density import Density, Derivatives, Family, Predictor
from mixedcog.engine.segments import Segments, columns
from mixedcog.numerics.local import Local
from mixedcog.params.layout import Point
from mixedcog.response import Response


class RandomDesign(NamedTuple):
    """A row's design of one source's effects, (width, rows), and its slot if there are several."""

    design: FloatArray
    slot: IntArray | None = None

    def take(self, rows: Index) -> RandomDesign:
        """Some of the rows."""
        slot = None if self.slot is None else self.slot[rows]
        return RandomDesign(columns(self.design, rows), slot)


@dataclass(frozen=True, eq=False)
class Linear:
    """A linear predictor, ``x'beta + offset + z'u``.

    Attributes
    ----------
    groups : tuple of str
        The groups that make up beta. Any may be by class.
    design : ndarray, shape (columns, rows)
    offset : ndarray, shape (rows,), optional
    random : mapping of str to RandomDesign
        By the name of the source.
    """

    groups: tuple[str, ...]
    design: FloatArray
    offset: FloatArray | None = None
    random: Mapping[str, RandomDesign] = field(default_factory=dict)

    def take(self, rows: Index) -> Linear:
        """Some of the rows."""
        return Linear(
            self.groups,
            columns(self.design, rows),
            None if self.offset is None else self.offset[rows],
            {name: own.take(rows) for name, own in self.random.items()},
        )

    def centre(self, point: Point) -> FloatArray:
        """Its value without the Gaussian effects, shape (C, rows)."""
        value = point.local[:, point.layout.where(self.groups)] @ self.design
        return value if self.offset is None else value + self.offset

    def design_of(self, name: str, point: Point) -> FloatArray:
        """The columns of one of its groups."""
        sizes = [point.layout.by_name[group].size for group in self.groups]
        position = self.groups.index(name)
        return self.design[sum(sizes[:position]) :][: sizes[position]]


@dataclass(frozen=True, eq=False)
class Block:
    """Rows whose responses are independent, given their subject's component and effects.

    Attributes
    ----------
    rows : Segments
    linear : tuple of Linear
    family : Family
    response : Response
        As the family has prepared it.
    groups : tuple of str
        The groups that make up the family's coefficients.
    join : callable, optional
        Takes a `Local` for each linear predictor, and gives the family's ``eta``. Without it,
        ``eta`` is the one linear predictor.
    """

    rows: Segments
    linear: tuple[Linear, ...]
    family: Family
    response: Response
    groups: tuple[str, ...] = ()
    join: Callable[..., Local] | None = None

    @property
    def has_effects(self) -> bool:
        """Whether it belongs inside the integral."""
        return any(linear.random for linear in self.linear)

    def collapses(self, point: Point) -> bool:
        """Whether its linear predictors make a spike, under which the likelihood has no bound."""
        return False

    def take(self, subjects: Index) -> Self:
        """The rows of some subjects."""
        return self.take_rows(self.rows.rows_of(subjects), Segments(self.rows.counts[subjects]))

    def take_rows(self, which: Index, rows: Segments) -> Self:
        """Some rows, shared out anew."""
        linear = tuple(own.take(which) for own in self.linear)
        return replace(self, rows=rows, linear=linear, response=self.response.take(which))


@dataclass(frozen=True, eq=False)
class BlockAt:
    """A block at a point.

    Attributes
    ----------
    predictors : list of Predictor
        The linear predictors, whose values are (C, rows), and then the family's. Each is
        placed among the local parameters. Derivatives are numbered by this list.
    random, loadings : dict of int to ndarray, shape (q, rows)
        z and ``L'z``, of the linear predictors that have Gaussian effects.
    """

    block: Block
    predictors: list[Predictor]
    random: dict[int, FloatArray]
    loadings: dict[int, FloatArray]

    @property
    def rows(self) -> Segments:
        """The block's rows."""
        return self.block.rows

    @property
    def centres(self) -> list[FloatArray]:
        """The linear predictors without their Gaussian effects."""
        return [predictor.value for predictor in self.predictors[: len(self.block.linear)]]

    def joined(self, values: Sequence[FloatArray]) -> tuple[Density, Local | None]:
        """The family's density at these linear predictors and, under a join, its ``eta``."""
        block, own = self.block, self.predictors[len(values) :]
        if block.join is None:
            return block.family.density(values[0], own, block.response), None
        eta = block.join(*(Local(value, {r: 1.0}) for r, value in enumerate(values)))
        return block.family.density(eta.value, own, block.response), eta

    def density(self, values: Sequence[FloatArray]) -> Density:
        """log f at these linear predictors, with derivatives in every predictor."""
        inner, eta = self.joined(values)
        if eta is None:
            return inner

        def derivatives(every: bool) -> Derivatives:
            first, second = inner.derivatives(True)
            outer, shift = eta.apply(inner.log, first[0], second[0, 0]), len(values) - 1
            pairs = {pair: np.asarray(d) for pair, d in outer.second.items()}
            for (r, s), d in second.items():
                if r:
                    pairs[r + shift, s + shift] = d
                elif s:
                    pairs |= {(j, s + shift): d * slope for j, slope in eta.first.items()}
            own = [np.asarray(outer.first[r]) for r in range(len(values))]
            return Derivatives([*own, *first[1:]], pairs)

        return Density(inner.log, derivatives)


def placed_predictors(block: Block, point: Point) -> list[Predictor]:
    """A block's predictors, for components that share its family's coefficients."""
    layout = point.layout
    where = layout.where(block.groups)
    return [
        *(Predictor(x.centre(point), layout.where(x.groups), x.design) for x in block.linear),
        *(
            predictor._replace(where=_within(where, predictor.where))
            for predictor in block.family.predictors(point.local[0, where], block.response)
        ),
    ]


def _within(outer: Index, inner: Index) -> Index:
    if not isinstance(outer, slice):
        return outer[inner]
    if isinstance(inner, slice):
        return slice(outer.start + inner.start, outer.start + inner.stop)
    return np.asarray(outer.start + inner)
