"""Random intercepts that are integrated along with the subject's: of visits, and of families."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.block import RandomDesign
from mixedcog.engine.data import GroupedData
from mixedcog.engine.families import Shared, as_families
from mixedcog.engine.markov import Independent, Markov
from mixedcog.engine.segments import Segments
from mixedcog.engine.sources import Source
from mixedcog.formula import Design, Grouping, Rows
from mixedcog.formula.subjects import run_starts
from mixedcog.mixing import Mixing
from mixedcog.params.covariance import Covariance, triangle_entries
from mixedcog.params.group import Group
from mixedcog.spec.part import Part

#: In closed form, time and memory grow with the cube of this.
MOST_EFFECTS = 250
_ONE_ENTRY = triangle_entries([[0]])


def single_variance(name: str, effect: str, unit: float) -> Covariance:
    """The group of ``var(effect)``, whose working value is the SD in this unit."""
    return Covariance(name, 1, effects=[effect], entries=_ONE_ENTRY, whitener=np.full((1, 1), unit))


def _with_source(
    data: GroupedData, source: Source, unit: float, slot: IntArray | None
) -> GroupedData:
    (block,) = data.blocks
    level, *others = block.linear
    own = RandomDesign(np.full((1, block.rows.n_rows), unit), slot)
    level = replace(level, random={**level.random, source.name: own})
    blocks = (replace(block, linear=(level, *others)),)
    return replace(data, blocks=blocks, sources=(*data.sources, source))


def with_places(
    data: GroupedData,
    rows: Rows,
    kind: type[Markov],
    groups: tuple[str, ...],
    places: FloatArray,
    unit: float,
) -> GroupedData:
    """The scores' data with a process in its level, which rows at one place share."""
    segments = Segments(np.bincount(rows.subject, minlength=len(rows.ids)))
    source, slot = kind.at(groups[0], groups, places, segments)
    return _with_source(data, source, unit, slot)


@dataclass(frozen=True)
class Intercepts(Part):
    """The random intercepts of a grouping. ``unit`` is the working unit of the latent level."""

    grouping: Grouping
    unit: float

    @property
    def name(self) -> str:
        """The name of its source and of its group."""
        return f"(1|{self.grouping.name})"

    def groups(self) -> tuple[Group, ...]:
        return (single_variance(self.name, self.grouping.name, self.unit),)

    def to_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        state = state | {"grouping": Grouping(*state["grouping"])}
        return cls(**state)


class Visits(Intercepts):
    """An effect that the scores of one visit share."""

    kind = "visits"

    def with_effects(self, data: GroupedData, rows: Rows) -> GroupedData:
        labels, places = rows.labels(self.grouping), np.full(len(rows.subject), np.nan)
        if labels is not None:
            # A hash is the same for a level in any table, and is exact as a float.
            hashes = pd.util.hash_array(np.array(list(map(str, labels.levels)), dtype=object))
            places = np.append((hashes >> np.uint64(12)).astype(float), np.nan)[labels.codes]
        elif rows.y is not None:
            raise ValueError(
                f"The visits need the column {' and '.join(map(repr, self.grouping.columns))}, "
                f"which says which scores share the effect of {self.grouping.name}."
            )
        return with_places(data, rows, Independent, (self.name,), places, self.unit)


@dataclass(frozen=True)
class Families(Intercepts):
    """An effect that a few subjects share, who are then one unit of the likelihood."""

    count: int
    kind = "families"

    def with_effects(self, data: GroupedData, rows: Rows) -> GroupedData:
        members = np.ones(data.n_subjects, dtype=np.intp)
        source = Shared(name=self.name, groups=(self.name,), entries=_ONE_ENTRY, members=members)
        return _with_source(data, source, self.unit, None)

    def members(self, rows: Rows) -> Segments:
        """The subjects in each family. One whose family is not given is alone."""
        labels, n = rows.labels(self.grouping), len(rows.ids)
        if labels is None or rows._group is None or not n:
            return Segments(np.ones(n, dtype=np.intp))
        codes = -1 - np.arange(n)
        codes[rows.subject[labels.codes >= 0]] = labels.codes[labels.codes >= 0]
        if (differs := (labels.codes >= 0) & (labels.codes != codes[rows.subject])).any():
            raise ValueError(
                f"{rows._group} {rows.ids[rows.subject[differs.argmax()]]} is in more than one "
                f"{self.grouping.name}, but in this model a subject has one. Check the ids."
            )
        return Segments(np.diff(run_starts(codes), append=n))

    def joined(self, data: GroupedData, rows: Rows) -> GroupedData:
        return data if rows._group is None else as_families(data, self.members(rows))

    def facts(self) -> Iterator[tuple[str, str]]:
        yield "Families", f"{self.count:,} ({self.grouping.name})"


def level_parts(design: Design, rows: Rows, mixing: Mixing, unit: float) -> list[Part]:
    """A part for each grouping of visits, and for the families."""
    parts: list[Part] = [Visits(x, unit) for x in design.groupings if x.kind == "visit"]
    for grouping in (x for x in design.groupings if x.kind == "family"):
        if mixing.varying_part:
            raise ValueError(
                f"{mixing.plural.capitalize()} cannot be combined with small groups of subjects "
                f"such as {grouping.name!r}, whose members would need every combination of them. "
                f"Remove (1|{grouping.name}), or use Gaussian random effects."
            )
        members, weights = Families(grouping, unit, 0).members(rows), rows.weights
        if weights is not None and (weights != members.spread(weights[members.starts])).any():
            raise ValueError(
                f"The weights {design.weights or design.freq_weights!r} must be the same for all "
                f"the subjects of one {grouping.name}, since they are weighted as one."
            )
        parts.append(Families(grouping, unit, len(members.counts)))
    return parts


def check_size(data: GroupedData) -> None:
    """Raise if a subject or a family has more effects than even the closed form takes."""
    if data.n_random > MOST_EFFECTS:
        raise ValueError(
            f"One subject or family would have {data.n_random:,} random effects, counting one for "
            f"each visit in a serial process, and the limit is {MOST_EFFECTS}. Thin or average "
            "the visits of the longest series."
        )


def check_visits(data: GroupedData, parts: tuple[Part, ...], identifies_one_score: bool) -> None:
    """Raise if a visit's effect cannot be told from the error of its only score."""
    for part in (x for x in parts if isinstance(x, Visits) and not identifies_one_score):
        z = (data.random_design(x.linear[0])[data.columns[part.name]] for x in data.blocks)
        scores = sum(x.rows.total(own) for x, own in zip(data.blocks, z, strict=True))
        if np.max(scores) < 1.5 * part.unit:
            name = part.grouping.name
            raise ValueError(
                f"Each {name} has one score, so its effect cannot be told from the error. Remove "
                f"(1|{name}), or put several tests on the left of the formula."
            )
