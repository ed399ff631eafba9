"""A few subjects who share an effect, integrated as one: the family takes the subject's place."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mixedcog._typing import FloatArray, Index, IntArray
from mixedcog.engine.block import Block, RandomDesign
from mixedcog.engine.data import GroupedData
from mixedcog.engine.segments import Segments
from mixedcog.engine.sources import Correlated, Entries, Source


@dataclass(frozen=True, eq=False, kw_only=True)
class Shared(Correlated):
    """The effect of each family, and how many ``members`` it has."""

    members: IntArray

    def take(self, subjects: Index) -> Self:
        return replace(self, members=self.members[subjects])


@dataclass(frozen=True, eq=False, kw_only=True)
class Members(Source):
    """A source of single subjects, ``own``, with a slot for each member of a family."""

    own: Source
    slots: IntArray

    def take(self, subjects: Index) -> Self:
        own = self.own.take(Segments(self.slots).rows_of(subjects))
        return replace(super().take(subjects), own=own)

    def factor(self, values: FloatArray) -> Entries:
        own, slot = self.own.factor(values), np.c_[: self.n_slots]

        def by_slot(entries: FloatArray) -> FloatArray:
            if entries.shape[-1] == 1:
                return np.tile(entries, (self.n_slots, 1))
            # A slot that nobody fills has no rows, so any subject's factor will do for it.
            taken = entries.take(Segments(self.slots).starts + slot, axis=-1, mode="clip")
            return np.reshape(taken.swapaxes(-2, -3), (*entries.shape[:-2], -1, len(self.slots)))

        rows, columns = ((index + self.width * slot).ravel() for index in (own.rows, own.columns))
        second = None if own.second is None else by_slot(own.second)
        return Entries(self.size, rows, columns, by_slot(own.value), by_slot(own.first), second)

    def spread(self, values: FloatArray) -> float:
        return self.own.spread(values)


def members_of(data: GroupedData) -> Segments:
    """The people in each unit of integration: one, unless those are families."""
    found = (source.members for source in data.sources if isinstance(source, Shared))
    return Segments(next(found, np.ones(data.n_subjects, dtype=np.intp)))


def as_families(data: GroupedData, families: Segments) -> GroupedData:
    """The data of single subjects, as that of the families that runs of them make up."""
    member = np.arange(data.n_subjects) - families.starts[families.subject]
    largest = int(families.counts.max(initial=1))
    sources = tuple(
        replace(x, members=families.counts)
        if isinstance(x, Shared)
        else Members(
            name=x.name,
            groups=x.groups,
            width=x.size,
            slots=families.counts,
            n_slots=largest,
            own=x,
        )
        for x in data.sources
    )
    slotted = {source.name for source in sources if isinstance(source, Members)}

    def of_block(block: Block) -> Block:
        slot, linear = member[block.rows.subject], []
        for own in block.linear:
            z, names = data.random_design(own), slotted.intersection(own.random)
            moved = {name: RandomDesign(z[data.columns[name]], slot) for name in names}
            linear.append(replace(own, random={**own.random, **moved}))
        counts = np.bincount(families.subject[block.rows.subject], minlength=len(families.counts))
        return replace(block, rows=Segments(counts), linear=tuple(linear))

    return replace(
        data,
        blocks=tuple(map(of_block, data.blocks)),
        sources=sources,
        membership=data.membership[:, families.starts],
        weights=data.weights[families.starts],
    )


def by_member(data: GroupedData, name: str, effects: FloatArray) -> FloatArray:
    """One source's part of some vectors, (q, n), with a column for each person."""
    members, own = members_of(data), effects[data.columns[name]]
    source = next(source for source in data.sources if source.name == name)
    if not isinstance(source, Members):
        return members.spread(own)
    slot = np.arange(members.n_rows) - members.starts[members.subject]
    return own.reshape(source.n_slots, source.width, -1)[slot, :, members.subject].T
