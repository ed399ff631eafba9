"""Random intercepts that many subjects share: of centres, say, or of crossed interviewers."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.block import RandomDesign
from mixedcog.engine.data import GroupedData
from mixedcog.engine.outer import SharedLinear
from mixedcog.engine.sources import Correlated
from mixedcog.formula import Design, Grouping, Rows
from mixedcog.formula.labels import Labels, Level
from mixedcog.params.covariance import Covariance, triangle_entries
from mixedcog.params.group import Group
from mixedcog.params.layout import Point
from mixedcog.spec.part import Coding, Part
from mixedcog.spec.structure import Structure

MOST_CROSSED, MOST_LEVELS = 1_000, 2_000
_ONE_ENTRY = triangle_entries([[0]])

#: For each grouping, the working effect of each level.
Effects = tuple[Mapping[Level, float], ...]


def fitted_labels(rows: Rows, grouping: Grouping) -> Labels:
    """The levels of rows that all have one."""
    labels = rows.labels(grouping)
    if labels is None or (labels.codes < 0).any():
        raise ValueError(f"Every row needs its {' and '.join(map(repr, grouping.columns))}.")
    return labels


@dataclass(frozen=True, eq=False)
class OuterGroups(Part):
    """Groupings with unknown effects, over which a prediction for each row is averaged.

    Attributes
    ----------
    counts : tuple of int
        The number of levels of each, in the fitted rows.
    unit : float
        The working unit of the latent level.
    """

    groupings: tuple[Grouping, ...]
    counts: tuple[int, ...]
    unit: float
    kind = "outer groups"

    @property
    def names(self) -> list[str]:
        """The name of each one's source and group."""
        return [f"(1|{grouping.name})" for grouping in self.groupings]

    def groups(self) -> tuple[Group, ...]:
        whitener = np.full((1, 1), self.unit)
        return tuple(
            Covariance(name, 1, effects=[grouping.name], entries=_ONE_ENTRY, whitener=whitener)
            for name, grouping in zip(self.names, self.groupings, strict=True)
        )

    def relearnt(self, rows: Rows) -> Self:
        counts = tuple(len(fitted_labels(rows, x).levels) for x in self.groupings)
        return replace(self, counts=counts)

    def with_effects(self, data: GroupedData, rows: Rows) -> GroupedData:
        return self.with_unknown(data, dict.fromkeys(self.names, np.ones(len(rows.subject))))

    def with_unknown(self, data: GroupedData, which: Mapping[str, FloatArray]) -> GroupedData:
        """The data with an effect of each subject's own, in some rows, for some groupings."""
        block, sources = data.blocks[0], {source.name: source for source in data.sources}
        own = {name: RandomDesign(self.unit * rows[None]) for name, rows in which.items()}
        level = replace(block.linear[0], random={**block.linear[0].random, **own})
        sources |= {x: Correlated(name=x, groups=(x,), entries=_ONE_ENTRY) for x in which}
        blocks = (replace(block, linear=(level, *block.linear[1:])), *data.blocks[1:])
        return replace(data, blocks=blocks, sources=tuple(sources.values()))

    def selection(self, data: GroupedData, rows: Rows, coding: Coding) -> None:
        raise ValueError(
            f"Subjects share the effects of {self.groupings[0].name!r}, so the likelihood is not "
            "a sum over subjects, and has no scores or Hessian by subject. Use the results' llf, "
            "cov_params and tests."
        )

    def facts(self) -> Iterator[tuple[str, str]]:
        pairs = zip(self.groupings, self.counts, strict=True)
        yield "Outer groups", "; ".join(f"{n:,} ({x.name}, {x.kind})" for x, n in pairs)

    def to_state(self) -> dict[str, Any]:
        return {"groupings": self.groupings, "counts": self.counts, "unit": self.unit}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(tuple(Grouping(*x) for x in state["groupings"]), state["counts"], state["unit"])


@dataclass(frozen=True, eq=False)
class KnownGroups(OuterGroups):
    """The same groupings with their effects given.

    A subject in a new nested group stands for it alone. A new crossed level has no effect.
    """

    effects: Effects

    def by_row(self, rows: Rows) -> FloatArray:
        """Each grouping's effect in each row; NaN where its level is new or not given."""
        found = np.full((len(self.groupings), len(rows.subject)), np.nan)
        for own, grouping, effects in zip(found, self.groupings, self.effects, strict=True):
            if (labels := rows.labels(grouping)) is not None:
                by_level = [effects.get(level, np.nan) for level in labels.levels]
                own[:] = np.append(by_level, np.nan)[labels.codes]
        return found

    def shifted(self, data: GroupedData, effects: FloatArray) -> GroupedData:
        """The data with those of some effects by row that are known, in its offset."""
        block, offset = data.blocks[0], self.unit * np.nansum(effects, axis=0)
        level = block.linear[0]
        level = replace(level, offset=offset if level.offset is None else level.offset + offset)
        blocks = (replace(block, linear=(level, *block.linear[1:])), *data.blocks[1:])
        return replace(data, blocks=blocks)

    def with_effects(self, data: GroupedData, rows: Rows) -> GroupedData:
        effects = self.by_row(rows)
        new = {
            name: 1.0 * is_new
            for name, x, is_new in zip(self.names, self.groupings, np.isnan(effects), strict=True)
            if x.kind == "nested" and is_new.any()
        }
        return self.with_unknown(self.shifted(data, effects), new)

    def selection(self, data: GroupedData, rows: Rows, coding: Coding) -> None:
        return None


class HeldGroups(KnownGroups):
    """The groupings as a fit sees them: it finds their variances outside the layout."""

    def groups(self) -> tuple[Group, ...]:
        return ()

    def with_effects(self, data: GroupedData, rows: Rows) -> GroupedData:
        data = self.shifted(data, self.by_row(rows)) if any(self.effects) else data
        codes = np.array([fitted_labels(rows, x).codes for x in self.groupings])
        codes += np.cumsum([0, *self.counts[:-1]])[:, None]
        block = data.blocks[0]
        level = SharedLinear(**vars(block.linear[0]), codes=codes)
        return replace(data, blocks=(replace(block, linear=(level, *block.linear[1:])),))


def outer_parts(design: Design, rows: Rows, unit: float) -> tuple[Part, ...]:
    """The part for a formula's nested and crossed groupings, if it has any."""
    groupings = tuple(x for x in design.groupings if x.kind in ("nested", "crossed"))
    counts = tuple(len(fitted_labels(rows, x).levels) for x in groupings)
    for grouping, count in zip(groupings, counts, strict=True):
        if grouping.kind == "crossed" and count > MOST_CROSSED:
            raise ValueError(
                f"{grouping.name!r} has {count:,} levels that cross the subjects, and the limit "
                f"is {MOST_CROSSED:,}. Merge the rarest levels, or remove (1|{grouping.name})."
            )
    if sum(counts) > MOST_LEVELS:
        names = " and ".join(repr(x.name) for x in groupings)
        raise ValueError(
            f"There are {sum(counts):,} levels in {names}, and the limit for groups that are "
            f"larger than families is {MOST_LEVELS:,} in all. Merge levels, or remove a term."
        )
    return (OuterGroups(groupings, counts, unit),) if groupings else ()


def outer_groups(structure: Structure) -> OuterGroups | None:
    """A structure's nested and crossed groupings."""
    return next((part for part in structure.parts if isinstance(part, OuterGroups)), None)


def with_known(
    structure: Structure, rows: Rows | None, values: FloatArray, kind: type[KnownGroups]
) -> tuple[Part, ...]:
    """The parts, given the effects of the levels in some rows, end to end; or of none."""

    def known(part: OuterGroups) -> Part:
        effects: Effects = ({},) * len(part.groupings)
        if rows is not None:
            each = iter(values.tolist())
            levels = (fitted_labels(rows, x).levels for x in part.groupings)
            effects = tuple({level: next(each) for level in own} for own in levels)
        return kind(part.groupings, part.counts, part.unit, effects)

    return tuple(known(x) if isinstance(x, OuterGroups) else x for x in structure.parts)


def with_new_groups(
    structure: Structure, rows: Rows, point: Point, rng: np.random.Generator
) -> Structure:
    """The structure with a new effect drawn for each level in some rows."""
    if (part := outer_groups(structure)) is None:
        return structure
    sizes = [len(fitted_labels(rows, x).levels) for x in part.groupings]
    values = np.repeat([point[name][0] for name in part.names], sizes) * rng.normal(size=sum(sizes))
    return replace(structure, parts=with_known(structure, rows, values, KnownGroups))


def clusters(part: OuterGroups, rows: Rows, purpose: str) -> IntArray:
    """Each row's level in the grouping that holds all the others: the independent units."""
    codes = [fitted_labels(rows, x).codes for x in part.groupings]
    outermost = int(np.argmin(part.counts))
    for grouping, own, count in zip(part.groupings, codes, part.counts, strict=True):
        is_within = len(np.unique(own * part.counts[outermost] + codes[outermost])) == count
        if not is_within or part.groupings[outermost].kind != "nested":
            raise ValueError(
                f"{purpose} need independent groups of subjects, but {grouping.name!r} is "
                "crossed with the subjects or with another grouping. Use the model's own "
                f"standard errors, without sampling weights, or remove (1|{grouping.name})."
            )
    return codes[outermost]
