"""The event of a joint model, as a part of its structure."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.block import Block, Linear, RandomDesign
from mixedcog.engine.data import GroupedData
from mixedcog.engine.segments import Segments
from mixedcog.formula import Design, Rows
from mixedcog.formula.derived import Relations
from mixedcog.formula.disclosure import rounded_knots
from mixedcog.formula.errors import count
from mixedcog.formula.follow_up import FollowUp
from mixedcog.formula.labels import Level
from mixedcog.formula.table import Table
from mixedcog.params.coefficients import Coefficients
from mixedcog.params.group import Group
from mixedcog.spec.event.baseline import Baseline, Nodes
from mixedcog.spec.event.course import Course
from mixedcog.spec.event.hazard import (
    BaselineCoefficients,
    Exposure,
    Hazard,
    HazardBlock,
    log_hazard,
    over_shape,
)
from mixedcog.spec.event.option import EVENT, Event
from mixedcog.spec.event.reading import follow_up_of, read_history
from mixedcog.spec.part import Coding, Part

# The step of the slope's central difference, as a share of the follow-up.
_STEP = 1e-5
_ASSOCIATIONS = {
    "level": "the current level",
    "level + slope": "the current level and its slope",
    "class": "a baseline hazard for each class",
    None: "none: the event is independent of the scores",
}


@dataclass(frozen=True)
class Tally:
    """The fitted data's events, and its scores after them, by cause; and its odd subjects."""

    events: list[int]
    later_scores: list[int]
    censored: int
    without_time: int
    without_score: int


@dataclass(frozen=True, eq=False)
class EventPart(Part):
    """A hazard for each cause.

    Attributes
    ----------
    option : Event
        As the user gave it, with its association settled.
    statuses : tuple
        The status that stands for each cause.
    covariates : list of str
    whitener : ndarray
        Of the baseline's columns and then the covariates.
    first : ndarray, shape (causes, baseline's columns)
        Working values from which to start.
    centre, unit, slope_unit : float
        Roughly the mean and the SD of the working level, and the SD of its slope.
    relations : Relations
        Of the columns that follow the time.
    """

    kind: ClassVar[str] = "event"

    option: Event
    statuses: tuple[Level, ...]
    baseline: Baseline
    covariates: list[str]
    whitener: FloatArray
    first: FloatArray
    centre: float
    unit: float
    slope_unit: float
    relations: Relations
    tally: Tally

    @property
    def causes(self) -> list[str]:
        """What each cause's parameters are named after."""
        return [EVENT] if len(self.statuses) == 1 else list(map(str, self.statuses))

    @property
    def features(self) -> dict[str, float]:
        """What of the subject's trajectory is in the hazard, and its working unit."""
        units = {"level": self.unit, "slope": self.slope_unit}
        return {name: x for name, x in units.items() if name in (self.option.association or "")}

    def ratio_groups(self, cause: str) -> list[str]:
        """The groups of a cause's log hazard ratios."""
        return [f"{cause} hazard: {name}" for name in ("covariates", *self.features)]

    def groups(self) -> tuple[Group, ...]:
        names, found = self.baseline.names, list[Group]()
        size, whitener = len(names), self.whitener
        by_class = self.option.association == "class"
        for cause, first in zip(self.causes, self.first, strict=True):
            prefix = cause.replace("{", "{{").replace("}", "}}")
            covariates, *features = self.ratio_groups(cause)
            shared: dict[str, Any] = {
                "title": "Event: log hazard ratios",
                "pattern": prefix + ":{column}",
            }
            found.append(
                Coefficients(
                    covariates,
                    len(self.covariates),
                    columns=self.covariates,
                    whitener=whitener[size:, size:],
                    **shared,
                )
            )
            found += [
                Coefficients(
                    group, 1, columns=[name], whitener=np.eye(1) / unit, latent_power=-1, **shared
                )
                for group, (name, unit) in zip(features, self.features.items(), strict=True)
            ]
            found.append(
                BaselineCoefficients(
                    f"{cause} hazard: baseline",
                    size,
                    by_class=by_class,
                    title="Event: log baseline hazard",
                    columns=names,
                    whitener=whitener[:size, :size],
                    also={covariates: whitener[:size, size:]},
                    pattern=prefix + ":{component}" * by_class + ":{column}",
                    first=first,
                    association=features[0] if features else None,
                    centre=self.centre,
                    unit=self.unit,
                )
            )
        return tuple(found)

    # Blocks.

    def course(self, coding: Coding, follow_up: FollowUp) -> Course:
        """The covariates that the hazard reads, at any time."""
        of_level = ["fixed", "random", *filter(None, [coding.mixing.varying_part])]
        parts = [EVENT, *of_level * bool(self.features)]
        return Course(coding.design, follow_up, self.option.time, self.relations, parts)

    def _features(
        self, coding: Coding, course: Course, rows: Rows, visit: IntArray, time: FloatArray
    ) -> list[Linear]:
        if not self.features:
            return []
        level = coding.level(rows)
        offset = np.zeros(len(time)) if level.offset is None else level.offset
        found = [replace(level, offset=offset - self.centre)]
        if "slope" in self.features:
            step = _STEP * self.baseline.span
            # Never before the origin, where the formula may not be defined.
            before = time - np.minimum(step, np.abs(time - self.baseline.origin) / 2)
            low, high = (coding.level(course.rows(visit, at)) for at in (before, time + step))
            found.append(_difference(high, low, time + step - before))
        return found

    def blocks_at(
        self, coding: Coding, follow_up: FollowUp, nodes: Nodes, cause: IntArray | None = None
    ) -> tuple[Block, ...]:
        """Each cause's hazard at some nodes. ``cause`` says which event, if any, is at each."""
        course = self.course(coding, follow_up)
        visit = course.last_visit(nodes.subject, nodes.time)
        rows = course.rows(visit, nodes.time)
        columns = [self.baseline.basis(nodes.time), rows.matrices[EVENT].T[1:]]
        design = self.whitener.T @ np.concatenate(columns)
        features = self._features(coding, course, rows, visit, nodes.time)
        units = [np.full((1, len(visit)), 1 / unit) for unit in self.features.values()]
        segments = Segments(np.bincount(nodes.subject, minlength=len(follow_up.counts)))
        blocks = []
        for number, name in enumerate(self.causes, start=1):
            covariates, *groups = self.ratio_groups(name)
            linear = [Linear((f"{name} hazard: baseline", covariates), design)]
            for feature, group, unit in zip(features, groups, units, strict=True):
                linear += [feature, Linear((group,), unit)]
            events = np.zeros(len(visit)) if cause is None else (cause == number).astype(float)
            response, join = Exposure(events, length=nodes.weight), log_hazard if groups else None
            blocks.append(HazardBlock(segments, tuple(linear), Hazard(), response, join=join))
        return tuple(blocks)

    def nodes(
        self, coding: Coding, follow_up: FollowUp, start: FloatArray, stop: FloatArray
    ) -> Nodes:
        """The nodes of each subject's hazard between two times."""
        subject, time = np.arange(len(start)), follow_up.entry
        # Before entry the nodes are then those of `selection`, so that their errors cancel.
        if jumps := self.course(coding, follow_up).jumps():
            subject, time = np.r_[subject, jumps[0]], np.r_[time, jumps[1]]
        return self.baseline.nodes(start, stop, (subject, time))

    def blocks(self, coding: Coding, follow_up: FollowUp) -> tuple[Block, ...]:
        """The chance of no event until each subject's exit, times the hazard of any event there."""
        start = follow_up.entry
        if self.option.association:
            start = np.fmin(start, self.baseline.origin)
        is_exact = self.baseline.kind == "weibull" and not self.features
        is_exact = is_exact and set(follow_up.changing()).isdisjoint(
            coding.design.part_variables(EVENT)
        )
        if is_exact:
            nodes = _ends(start, follow_up.exit)
        else:
            nodes = self.nodes(coding, follow_up, start, follow_up.exit)
        ended = np.flatnonzero(follow_up.cause)
        at = nodes.subject.searchsorted(ended, "right")
        every = Nodes(
            np.insert(nodes.subject, at, ended),
            np.insert(nodes.time, at, follow_up.exit[ended]),
            np.insert(nodes.weight, at, 0.0),
        )
        cause = np.insert(np.zeros_like(nodes.subject), at, follow_up.cause[ended])
        blocks = self.blocks_at(coding, follow_up, every, cause)
        if not is_exact:
            return blocks
        # The shape is 1 plus the coefficient of log time, and 1 in the rows of the events.
        design, ones = np.outer(self.whitener[1], cause == 0), np.ones(len(cause))
        shapes = [Linear(block.linear[0].groups, design, ones) for block in blocks]
        return tuple(
            replace(block, linear=(*block.linear, shape), join=over_shape)
            for block, shape in zip(blocks, shapes, strict=True)
        )

    def survival(
        self, coding: Coding, data: GroupedData, follow_up: FollowUp, until: FloatArray
    ) -> GroupedData:
        """The same subjects, of whom it is known only that they had no event until a time."""
        blocks = self.blocks(coding, censored_at(follow_up, until))
        used = {name for linear in blocks[0].linear for name in linear.random}
        sources = tuple(source for source in data.sources if source.name in used)
        return replace(data, blocks=blocks, sources=sources)

    def with_blocks(self, data: GroupedData, rows: Rows, coding: Coding) -> GroupedData:
        if (follow_up := rows.follow_up) is None:
            return data
        data = with_membership(data, coding, follow_up)
        return replace(data, blocks=(*data.blocks, *self.blocks(coding, follow_up)))

    def selection(self, data: GroupedData, rows: Rows, coding: Coding) -> GroupedData | None:
        follow_up = rows.follow_up
        if follow_up is None or not self.option.association:
            return None
        entry = np.where(np.isnan(follow_up.exit), np.nan, follow_up.entry)
        if not (entry > self.baseline.origin).any():
            return None
        return self.survival(coding, data, follow_up, entry)

    def with_history(self, rows: Rows, data: Any, design: Design) -> Rows:
        option, origin = self.option, self.baseline.origin
        if all(map(Table(data).find, filter(None, option.surv[:3]))):
            return read_history(option, self.statuses, origin, design, rows, data)
        if option.time is None or any(self.tally.later_scores):
            return rows
        # The event ends the visits, so they show that it had not happened by the last of them.
        seen = follow_up_of(rows, design, option.time)
        last = np.asarray(seen.columns[option.time])[seen.starts + seen.counts - 1]
        return replace(rows, follow_up=replace(seen, entry=np.full(len(last), origin), exit=last))

    # Output.

    def facts(self) -> Iterator[tuple[str, str]]:
        option, tally = self.option, self.tally
        yield "Event", option.formula + f", on the axis of {option.time}" * bool(option.time)
        events = count(sum(tally.events), "event")
        if len(self.causes) > 1:
            pairs = zip(self.causes, tally.events, strict=True)
            events += f" ({', '.join(f'{cause} {n:,}' for cause, n in pairs)})"
        yield "Events", f"{events}, {tally.censored:,} censored"
        yield "Association", _ASSOCIATIONS[option.association]
        yield "Baseline hazard", self.baseline.label
        if later := sum(tally.later_scores):
            yield "After the event", f"{count(later, 'score')}, all used"
        if tally.without_time:
            yield "No event time", f"{count(tally.without_time, 'subject')}, whose scores are used"
        if tally.without_score:
            yield "No score", f"{count(tally.without_score, 'subject')}, whose follow-up is used"
        if option.association:
            yield "Trajectories are of", "a cohort that nobody leaves"

    def anonymous(self) -> Self:
        # The knots are somebody's entry, event and exit.
        knots = rounded_knots(self.baseline.knots, outwards=True)
        return replace(self, baseline=replace(self.baseline, knots=knots))

    def to_state(self) -> dict[str, Any]:
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        nested = {name: asdict(state[name]) for name in ("option", "baseline", "tally")}
        return state | nested | {"relations": self.relations.to_state()}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        nested: dict[str, Any] = {
            "option": Event(**state["option"]),
            "baseline": Baseline(**state["baseline"]),
            "tally": Tally(**state["tally"]),
            "relations": Relations.from_state(state["relations"]),
        }
        return cls(**state | nested)


def _ends(start: FloatArray, stop: FloatArray) -> Nodes:
    """For `over_shape`: the hazard summed up to each stop, less that up to its start."""
    lengths = np.c_[-start, stop]
    subject, end = np.nonzero((stop > start)[:, None] & (lengths != 0))
    return Nodes(subject, np.abs(lengths[subject, end]), lengths[subject, end])


def _difference(high: Linear, low: Linear, step: FloatArray) -> Linear:
    random = {
        name: RandomDesign((own.design - low.random[name].design) / step)
        for name, own in high.random.items()
    }
    offset = (
        None if high.offset is None or low.offset is None else (high.offset - low.offset) / step
    )
    return Linear(high.groups, (high.design - low.design) / step, offset, random)


def censored_at(follow_up: FollowUp, time: FloatArray) -> FollowUp:
    """The same subjects, last seen free of the event at these times."""
    return replace(follow_up, exit=time, cause=np.zeros_like(follow_up.cause))


def with_membership(data: GroupedData, coding: Coding, follow_up: FollowUp) -> GroupedData:
    """The data with the classes' covariates from the visits, which unscored subjects have too."""
    whitener = coding.coordinates.parts.get("membership")
    if whitener is None or data.blocks[0].rows.counts.all():
        return data
    first = coding.design.rows(follow_up.frame(follow_up.starts), parts=["membership"])
    return replace(data, membership=whitener.T @ first.matrices["membership"].T)


def without_hazards(data: GroupedData) -> GroupedData:
    """The data of the scores alone."""
    return replace(data, blocks=tuple(x for x in data.blocks if not isinstance(x.family, Hazard)))


def event_of(parts: tuple[Part, ...]) -> EventPart | None:
    """The event among a structure's parts."""
    return next((part for part in parts if isinstance(part, EventPart)), None)
