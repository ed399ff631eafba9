"""The data of a model as blocks of arrays, with each subject's rows together."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from mixedcog._typing import FloatArray, Index, IntArray
from mixedcog.engine.block import Block, BlockAt, Linear, placed_predictors
from mixedcog.engine.segments import columns
from mixedcog.engine.sources import Factor, Piece, Source
from mixedcog.numerics.stacked import log_sum_exp
from mixedcog.params.group import MEMBERSHIP
from mixedcog.params.layout import Point


@dataclass(frozen=True, eq=False)
class GroupedData:
    """Subjects, each with rows in some of the blocks.

    Attributes
    ----------
    blocks : tuple of Block
    sources : tuple of Source
        What makes up each subject's Gaussian vector.
    membership : ndarray, shape (m, n)
        The design of the components' log odds.
    weights : ndarray, shape (n,)
    """

    blocks: tuple[Block, ...]
    sources: tuple[Source, ...]
    membership: FloatArray
    weights: FloatArray

    @property
    def n_subjects(self) -> int:
        """The number of subjects."""
        return len(self.weights)

    @cached_property
    def counts(self) -> IntArray:
        """How many rows each subject has, in all."""
        first, *others = (block.rows.counts for block in self.blocks)
        return sum(others, first)

    @cached_property
    def n_rows(self) -> int:
        """The number of rows, in all."""
        return int(self.counts.sum())

    def take(self, subjects: Index) -> GroupedData:
        """The data of some subjects."""
        return GroupedData(
            tuple(block.take(subjects) for block in self.blocks),
            tuple(source.take(subjects) for source in self.sources),
            columns(self.membership, subjects),
            self.weights[subjects],
        )

    # The Gaussian vector.

    def trimmed(self) -> GroupedData:
        """The same data, with no more slots than its subjects fill."""
        return replace(self, sources=tuple(source.trimmed() for source in self.sources))

    @cached_property
    def columns(self) -> dict[str, slice]:
        """Where each source is in the vector."""
        ends = pairwise(accumulate((source.size for source in self.sources), initial=0))
        return {x.name: slice(*pair) for x, pair in zip(self.sources, ends, strict=True)}

    @cached_property
    def n_random(self) -> int:
        """The length of the vector."""
        return sum(source.size for source in self.sources)

    @property
    def dimensions(self) -> IntArray:
        """How much of the vector each subject uses."""
        used = (x.width * (1 if x.slots is None else x.slots) for x in self.sources)
        return np.asarray(sum(used, np.zeros(self.n_subjects, dtype=np.intp)))

    def random_design(self, linear: Linear) -> FloatArray:
        """z for each row of a linear predictor, shape (q, rows)."""
        rows = np.arange(linear.design.shape[1])
        if len(self.sources) == len(linear.random) == 1 and self.sources[0].n_slots == 1:
            return linear.random[self.sources[0].name].design
        z = np.zeros((self.n_random, len(rows)))
        for name, (design, slot) in linear.random.items():
            if slot is None:
                z[self.columns[name]][: len(design)] = design
            else:
                z[self.columns[name]][slot * len(design) + np.c_[: len(design)], rows] = design
        return z

    @cached_property
    def random(self) -> list[dict[int, FloatArray]]:
        """For each block, z of each linear predictor that has Gaussian effects."""
        return [
            {r: self.random_design(x) for r, x in enumerate(block.linear) if x.random}
            for block in self.blocks
        ]

    def factor(self, point: Point) -> Factor:
        """L, in the first component."""
        pieces = []
        for source in self.sources:
            where = point.layout.where(source.groups)
            entries = source.factor(point.local[0, where])
            pieces.append(Piece(entries, self.columns[source.name], where))
        return Factor(pieces)

    # At a point.

    def batches(self, point: Point) -> Sequence[tuple[slice, Point]]:
        """Runs of components that differ in linear predictors alone, and so share most work."""
        readers: Iterable[Block | Source] = (*self.blocks, *self.sources)
        groups = point.layout.by_name
        own = [point[name] for x in readers for name in x.groups if groups[name].by_class]
        if all((values == values[0]).all() for values in own):
            return [(slice(None), point)]
        return [(slice(c, c + 1), point.select([c])) for c in range(point.n_components)]

    def blocks_at(self, batch: Point, factor: Factor | None, inside: bool) -> list[BlockAt]:
        """The blocks inside the integral, or those outside it. Loadings need the ``factor``."""
        return [
            BlockAt(
                block,
                placed_predictors(block, batch),
                random,
                {r: factor.loadings(z, block.rows) for r, z in random.items()} if factor else {},
            )
            for block, random in zip(self.blocks, self.random, strict=True)
            if bool(random) == inside and block.rows.n_rows
        ]

    def log_prior(self, point: Point) -> FloatArray:
        """Each subject's log probability of each component, shape (C, n) or (C, 1)."""
        design = self.membership[:, :1] if self.shares_are_constant else self.membership
        odds = point[MEMBERSHIP] @ design
        return odds - log_sum_exp(odds, axis=0)[0]

    @cached_property
    def shares_are_constant(self) -> bool:
        """Whether every subject has the same prior probabilities."""
        return bool((self.membership == self.membership[:, :1]).all())

    def spread(self, batch: Point) -> float:
        """The SD of a typical row's latent level, within the first component."""
        where = batch.layout.where
        return float(
            np.hypot.reduce([x.spread(batch.local[0, where(x.groups)]) for x in self.sources])
        )

    def error_scale(self, batch: Point) -> float:
        """The scale of the most precise block's error, within the first component."""
        return min(x.family.error_scale(batch.working(x.groups), x.response) for x in self.blocks)
