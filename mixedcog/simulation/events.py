"""Cohorts that an event thins: who is followed until when, and who is lost on the way."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mixedcog._typing import IntArray
from mixedcog.engine.segments import Segments
from mixedcog.formula import Rows
from mixedcog.formula.follow_up import FollowUp
from mixedcog.formula.table import Table
from mixedcog.parallel import generator
from mixedcog.params.layout import Point
from mixedcog.spec.event.option import EVENT, Event
from mixedcog.spec.event.part import EventPart
from mixedcog.spec.event.paths import Effects, draw_events, is_seen, uncensored
from mixedcog.spec.event.reading import Subjects, check_order, follow_up_of
from mixedcog.spec.model import Model
from mixedcog.spec.structure import Structure

_CAUSE = re.compile(r"(?!(?:class|point)\d+:|nu:|tau:|sigma:)([^():]+):(?:\w+\d+:)?Intercept")


def _censored_status(event: Event, statuses: Iterable[Any]) -> Any:
    if event.censored:
        return event.censored[0]
    first = next(iter(statuses))
    return (
        "censored" if isinstance(first, str) else type(first)(not first if first in (0, 1) else 0)
    )


def _planned(event: Event, visits: pd.DataFrame, group: str) -> pd.DataFrame:
    """The visits with any columns of entry and exit that the cohort leaves to its schedule."""
    surv = event.surv
    if not (lacking := [name for name in surv[:2] if name and name not in visits]):
        return visits
    if event.time is None:
        raise ValueError(
            f"The cohort needs the column {lacking[0]!r}, since the event has no time= from "
            "which to take the start and the end of follow-up."
        )
    times = Table(visits).column(event.time).groupby(visits[group])
    first, last = times.transform("min"), times.transform("max")
    # Those with one planned visit are followed half way to where a second would have been.
    ends = {
        surv.entry: first,
        surv.exit: last.where(last > first, last + times.diff().median() / 2),
    }
    return visits.assign(**{name: ends[name] for name in lacking})


def with_stand_in_events(
    event: Event, template: pd.DataFrame, group: str | None, names: Iterable[str]
) -> pd.DataFrame:
    """A table from which a model learns the event's coding. ``names`` are its parameters'."""
    if not isinstance(event, Event) or group is None:
        return template  # Building the model says what is wrong.
    template, surv = _planned(event, template, group), event.surv
    causes = list(dict.fromkeys(x[1] for name in names if (x := _CAUSE.fullmatch(str(name)))))
    statuses: list[Any] = [int(x) if x.isdigit() else x for x in causes]
    if surv.equals is not None or causes in ([], [EVENT]):
        statuses = [1 if surv.equals is None else surv.equals]
    subject = pd.factorize(template[group])[0]
    every = pd.Series([_censored_status(event, statuses), *statuses])
    fate, exit = subject % len(every), template[surv.exit]
    if event.time is not None:
        # Events are spread over the follow-up, and end the visits.
        first = template[event.time].groupby(subject).transform("min")
        first = first.clip(lower=template[surv.entry]) if surv.entry else first
        share = generator(0).uniform(0.05, 1.0, subject.max() + 1)[subject]
        exit = exit.where(fate == 0, first + share * (exit - first))
    columns: dict[str, Any] = {surv.exit: exit, surv.status: every.array.take(fate)}
    return template.assign(**columns)


def as_fatal(structure: Structure, part: EventPart) -> Structure:
    """The structure in which every cause ends the visits."""
    tally = replace(part.tally, later_scores=[0] * len(part.causes))
    parts = tuple(replace(part, tally=tally) if x is part else x for x in structure.parts)
    return replace(structure, parts=parts)


def planned_visits(model: Model, part: EventPart) -> pd.DataFrame:
    """The fitted visits and follow-up, continued at the usual interval where an event cut them."""
    rows, surv, time = model.rows, part.option.surv, part.option.time
    assert rows.follow_up is not None
    follow_up, frame, subject = uncensored(rows.follow_up, generator(0)), rows.frame, rows.subject
    if time is not None:
        by_subject = frame[time].groupby(subject)
        gap = np.diff(np.asarray(follow_up.columns[time]))[np.diff(follow_up.subject) == 0]
        every = float(np.median(gap[gap > 0])) if (gap > 0).any() else np.inf
        last = by_subject.idxmax().to_numpy()
        who, since = subject[last], frame[time].to_numpy()[last]
        room = np.nan_to_num((follow_up.exit[who] - since) / every + 1e-6)
        added = Segments((np.maximum(room, 0) * (rows.follow_up.cause[who] > 0)).astype(np.intp))
        rank = np.arange(added.n_rows) - added.starts[added.subject] + 1
        times, who = since[added.subject] + every * rank, who[added.subject]
        course = part.course(model.structure, follow_up)
        later = frame.take(last[added.subject]).reset_index(drop=True)
        later[list(follow_up.columns)] = course.frame(course.last_visit(who, times), times)[
            list(follow_up.columns)
        ]
        for grouping in (x for x in model.design.groupings if x.kind == "visit"):
            later[grouping.columns[-1]] = [f"added {k}" for k in rank]
        frame, subject = pd.concat([frame, later], ignore_index=True), np.r_[subject, who]
    ends = {surv.entry: follow_up.entry[subject], surv.exit: follow_up.exit[subject]}
    return frame.assign(**{name: values for name, values in ends.items() if name})


def draw_fates(
    structure: Structure,
    part: EventPart,
    point: Point,
    visits: pd.DataFrame,
    rows: Rows,
    rng: np.random.Generator,
) -> tuple[Effects, FollowUp]:
    """The effects and the events of the subjects of some planned visits."""
    design, event = structure.design, part.option
    assert design.group is not None
    subjects = Subjects(Table(_planned(event, visits, design.group)), design.group, rows.ids)
    exit, entry = subjects.numbers(event.surv.exit), np.full(len(rows.ids), part.baseline.origin)
    if event.surv.entry:
        entry = np.nan_to_num(subjects.numbers(event.surv.entry), nan=part.baseline.origin)
    check_order(event, subjects, entry, exit)
    planned = replace(follow_up_of(rows, design, event.time), entry=entry, exit=exit)
    return draw_events(part, structure, structure.scores(rows), point, planned, rng)


def after_fates(
    part: EventPart, visits: pd.DataFrame, subject: IntArray, follow_up: FollowUp
) -> pd.DataFrame:
    """The visits that take place, with the event's columns. ``subject`` is -1 where unknown."""
    event, surv = part.option, part.option.surv
    visits, subject = visits[subject >= 0], subject[subject >= 0]
    statuses = pd.Series([_censored_status(event, part.statuses), *part.statuses])
    columns: dict[str | None, Any] = {
        surv.entry: follow_up.entry[subject],
        surv.exit: follow_up.exit[subject],
        surv.status: statuses.array.take(follow_up.cause[subject]),
    }
    visits = visits.assign(**{name: values for name, values in columns.items() if name})
    if event.time is not None:
        visits = visits.take(is_seen(part, follow_up, subject, visits[event.time].to_numpy(float)))
    return visits.reset_index(drop=True)
