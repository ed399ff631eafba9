"""Check an event against the data, and learn from them what its part needs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize_scalar
from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog._typing import FloatArray, IntArray
from mixedcog._warn import warn
from mixedcog.formula import Design, FormulaError, Rows
from mixedcog.formula.disclosure import is_sparse, rounded
from mixedcog.formula.follow_up import FollowUp
from mixedcog.formula.labels import Level
from mixedcog.formula.table import Table
from mixedcog.numerics.threads import numerical_work
from mixedcog.response import Response
from mixedcog.spec.coordinates import whitener_of
from mixedcog.spec.event.baseline import Baseline
from mixedcog.spec.event.course import Course, learn_relations
from mixedcog.spec.event.option import EVENT, Event
from mixedcog.spec.event.part import EventPart, Tally
from mixedcog.spec.event.reading import (
    Subjects,
    check_order,
    follow_up_of,
    learn_statuses,
    read_outcomes,
)
from mixedcog.spec.structure import Structure

# By default: the most inner knots, and the events of the rarest cause that each needs.
_KNOTS = {"splines": (2, 20), "piecewise": (4, 10)}
# Follow-up that typically outlasts the visits by this many times their range is in other units.
_FAR = 4.0
# Times that differ by less than this share of the follow-up differ by rounding.
_ROUNDING = 1e-3


def with_event(
    structure: Structure, rows: Rows, event: Event, data: Any, options: Mapping[str, Any]
) -> tuple[Structure, Rows]:
    """A model's structure and rows with an event. ``options`` are those that built the rows."""
    design = structure.design
    event = replace(event, association=event.association_under(structure.mixing))
    _check_design(structure, event)
    assert design.group is not None
    table = Table(data, options.get("subset"))
    visits = _visits(design, table, event, rows)
    subjects = Subjects(table, design.group, visits.ids)
    weights, given = np.ones(len(visits.ids)), design.weights or design.freq_weights
    if given:
        value = options["weights" if design.weights else "freq_weights"]
        weights = subjects.numbers(
            given, None if isinstance(value, str) else table.aligned(given, value)
        )
    is_scored = visits.ids.isin(rows.ids)
    is_timed = ~np.isnan(subjects.numbers(event.surv.exit))
    kept = np.flatnonzero(is_scored | (is_timed & (weights > 0)))
    subjects, weights = Subjects(table, design.group, visits.ids[kept]), weights[kept]

    statuses = learn_statuses(event, subjects)
    entry, exit, cause = read_outcomes(event, statuses, subjects)
    follow_up = follow_up_of(visits, design, event.time).take(kept)
    follow_up = replace(follow_up, entry=entry, exit=exit, cause=cause)
    _check_events(event, subjects, follow_up, statuses, options.get("missing") == "raise")
    origin = _origin(event, subjects, follow_up)
    follow_up = replace(follow_up, entry=np.fmax(entry, origin))
    check_order(event, subjects, follow_up.entry, exit)
    rows = replace(
        rows,
        subject=subjects.ids.get_indexer(rows.ids)[rows.subject],
        ids=subjects.ids,
        weights=weights if given else None,
        n_subjects_dropped=rows.n_subjects_dropped - (len(kept) - len(rows.ids)),
        follow_up=follow_up,
    )
    with numerical_work():
        part = _learn_part(structure, rows, event, statuses, origin)
    return replace(structure, parts=(*structure.parts, part)), rows


def _check_design(structure: Structure, event: Event) -> None:
    design = structure.design
    if design.group is None:
        raise ValueError(
            'An event needs to know the subjects. Add a random term such as (1|id), or groups="id".'
        )
    if families := [x.name for x in design.groupings if x.kind == "family"]:
        raise ValueError(
            f"An event cannot be combined with small groups of subjects such as {families[0]!r}. "
            f"Remove (1|{families[0]}), or the event."
        )
    if not design.parts[EVENT].has_intercept:
        raise FormulaError(
            f"The baseline hazard is the intercept of {event.formula!r}. Remove the 0 or -1."
        )
    if clash := [name for name in event.surv[1:3] if name in design.part_variables(EVENT)]:
        raise FormulaError(f"{clash[0]!r} is on both sides of {event.formula!r}; remove that term.")
    if event.time is not None and design.variables[event.time].levels is not None:
        raise FormulaError(
            f"The event's time {event.time!r} is used as a factor, which has no value between "
            f"visits. Use it as a number, as in ns({event.time}, df=3), or copy it to a new column "
            "for the factor, which then keeps its last value."
        )
    if "level" in (event.association or "") and not (
        structure.random_names or structure.varying_names
    ):
        raise ValueError(
            f"association={event.association!r} needs subjects whose levels differ. Add a random "
            f"term such as (1|{design.group}), or use association=None."
        )


def _visits(design: Design, table: Table, event: Event, rows: Rows) -> Rows:
    """The rows that have every covariate. A subject who was never seen needs no visit time."""
    assert design.group is not None
    columns = {name: table.column(name).array for name in design.variables}
    columns[design.group] = table.ids(design.group).array
    frame = pd.DataFrame(columns, copy=False)
    if event.time is not None and frame[event.time].hasnans:
        undated = frame[event.time].isna().groupby(frame[design.group]).transform("all")
        stand_in = rows._columns[event.time]
        frame[event.time] = frame[event.time].mask(undated.eq(True), np.min(np.asarray(stand_in)))
    return design.rows(frame, groups=True, parts=list(design.parts))


def _check_events(
    event: Event, subjects: Subjects, follow_up: FollowUp, statuses: tuple[Level, ...], strict: bool
) -> None:
    surv, unknown = event.surv, np.isnan(follow_up.exit)
    columns = " or ".join(map(repr, filter(None, surv[:3])))
    counts = np.bincount(follow_up.cause, minlength=len(statuses) + 1)[1:]
    if not (counts.size and counts.all()):
        which = f" of the cause {statuses[counts.argmin()]!r}" if counts.any() else ""
        raise FormulaError(
            f"There are no events{which}: {surv.status!r} is censored, or {columns} is missing, "
            f"for {subjects.first(np.ones_like(unknown))[1]}. Check how {surv.status!r} is coded."
        )
    if unknown.any():
        message = f"There is no event time for {subjects.first(unknown)[1]}: {columns} is missing. "
        advice = "A subject with no event should exit, censored, when last known to be free of it."
        if strict:
            raise FormulaError(message + advice)
        if not (follow_up.cause[~unknown] == 0).any():
            raise FormulaError(f"{message}Only those with an event have a time. {advice}")
        warn(f"{message}Their scores are used, and the summary counts them. {advice}", ValueWarning)


def _origin(event: Event, subjects: Subjects, follow_up: FollowUp) -> float:
    """The time from which the hazard counts. Raises if the times cannot be those of the visits."""
    surv, is_timed = event.surv, ~np.isnan(follow_up.exit)
    entry, exit = follow_up.entry, follow_up.exit
    origin = float(entry[is_timed].min()) if surv.entry else 0.0
    if event.time is not None:
        times = np.asarray(follow_up.columns[event.time])
        first, last = times[follow_up.starts], times[follow_up.starts + follow_up.counts - 1]
        _check_axis(event, subjects, follow_up, first, last)
        if not surv.entry:
            earliest = float(first.min())
            origin = earliest if earliest < 0 or earliest < np.nanmin(exit) else 0.0
            start = 0.0 if event.baseline == "weibull" else origin
            if np.median(first) - start > 0.2 * (np.nanmax(exit) - start):
                warn(
                    f"Most subjects are first seen well after {event.time} = {start:.4g}, from "
                    "which they count as at risk. If they had to be free of the event to join, "
                    f"give their time of entry: Surv(entry, {surv.exit}, {surv.status}).",
                    ValueWarning,
                )
    if event.baseline != "weibull":
        return origin
    name, lowest = (surv.entry, entry) if surv.entry else (surv.exit, exit)
    if (negative := is_timed & (lowest < 0)).any():
        raise FormulaError(
            f"A Weibull baseline counts from time 0, but {name!r} is negative for "
            f'{subjects.first(negative)[1]}. Move the origin of time, or use baseline="splines".'
        )
    return 0.0


def _check_axis(
    event: Event, subjects: Subjects, follow_up: FollowUp, first: FloatArray, last: FloatArray
) -> None:
    surv, entry, exit = event.surv, follow_up.entry, follow_up.exit
    span, is_timed = float(last.max() - first.min()), ~np.isnan(exit)
    slack, is_followed = _ROUNDING * span, is_timed & (last > first)
    is_far = exit > last + _FAR * span if span else np.zeros_like(is_timed)
    signs = [
        (surv.exit, exit, exit < first - slack, is_timed),
        (surv.exit, exit, exit < (first + last) / 2, is_followed & (follow_up.cause == 0)),
        (surv.exit, exit, is_far | bool(0 < span < np.nanmin(exit) - last.max()), is_timed),
        (surv.entry, entry, entry > last + slack, is_followed),
    ]
    for name, values, is_odd, among in signs:
        if 2 * (is_odd & among).sum() > among.sum():
            at, who = subjects.first(is_odd & among)
            raise FormulaError(
                f"{name!r} does not seem to be on the axis of {event.time!r}: for {who}, it is far "
                f"from the visits ({values[at]:.6g}, against {first[at]:.6g} to {last[at]:.6g}). "
                f"Give the event's times the origin and the unit of {event.time!r}. If they have "
                "those, censor follow-up nearer to the visits."
            )


def _weibull(follow_up: FollowUp, weights: FloatArray, cause: int) -> tuple[float, float]:
    """The intercept and the shape of a Weibull hazard with no covariates."""
    timed, latest = ~np.isnan(follow_up.exit), np.nanmax(follow_up.exit)
    entry, exit = (x[timed] / latest for x in (follow_up.entry, follow_up.exit))
    events = (weights * (follow_up.cause == cause))[timed]
    mean_log = events @ np.log(exit) / events.sum()

    def log_rate(shape: float) -> float:
        return float(np.log(shape * events.sum() / (weights[timed] @ (exit**shape - entry**shape))))

    def loss(log_shape: float) -> float:
        return float(-log_rate(np.exp(log_shape)) - np.exp(log_shape) * mean_log)

    found = minimize_scalar(loss, bounds=(-2, 4), method="bounded", options={"xatol": 0.01})
    shape = float(np.exp(found.x))
    return log_rate(shape) - shape * float(np.log(latest)), shape


def _knots(event: Event, follow_up: FollowUp, weights: FloatArray, origin: float) -> FloatArray:
    ended, latest = follow_up.cause > 0, float(np.nanmax(follow_up.exit))
    inner = event.knots
    if inner is None:
        most, each = _KNOTS[event.baseline]
        inner = min(most, int(np.bincount(follow_up.cause, weights)[1:].min() // each))
    if isinstance(inner, int):
        shares = np.arange(1, inner + 1) / (inner + 1)
        times, counts = follow_up.exit[ended], weights[ended]
        found = np.unique(np.quantile(times, shares, weights=counts, method="inverted_cdf"))
        return np.array([origin, *found[found < times.max()], latest])
    if inner and not origin < inner[0] <= inner[-1] < latest:
        raise ValueError(
            f"The event's knots must lie inside the follow-up, {origin:.6g} to {latest:.6g}; got "
            f"{list(inner)}."
        )
    return np.array([origin, *inner, latest])


def _learn_part(
    structure: Structure, rows: Rows, event: Event, statuses: tuple[Level, ...], origin: float
) -> EventPart:
    design, follow_up = structure.design, rows.follow_up
    assert follow_up is not None
    weights = rows.weights if design.freq_weights else None
    weights = np.ones(len(rows.ids)) if weights is None else weights
    timed, causes = np.flatnonzero(~np.isnan(follow_up.exit)), range(1, len(statuses) + 1)
    entry, exit = follow_up.entry[timed], follow_up.exit[timed]
    if event.baseline == "weibull":
        intercepts, shapes = np.transpose([_weibull(follow_up, weights, k) for k in causes])
        # Given the level, the shape is often lower than it is over all subjects.
        power = 3 / min(shapes.min(), max(1.0, shapes.min() / 2))
        baseline = Baseline("weibull", np.array([0.0, exit.max()]), float(power))
        first = np.c_[intercepts, shapes - 1]
    else:
        baseline = Baseline(event.baseline, _knots(event, follow_up, weights, origin))
        rates = np.bincount(follow_up.cause, weights)[1:] / (weights[timed] @ (exit - entry))
        first = np.log(rates)[:, None] * np.eye(1, len(baseline.names))

    relations = learn_relations(design, follow_up, event.time)
    course = Course(design, follow_up, event.time, relations, [EVENT])
    # Two times a subject, since exits alone may be few, or all the same.
    subject, time = np.r_[timed, timed], np.r_[exit, (entry + exit) / 2]
    covariates = course.rows(course.last_visit(subject, time), time).matrices[EVENT][:, 1:]
    names, size = design.parts[EVENT].names[1:], len(baseline.names)
    columns = np.column_stack(
        [*baseline.basis(time), *(_blurred(x, subject) for x in covariates.T)]
    )
    whitener = whitener_of(columns, [*baseline.names, *names], "event's hazard")

    observation, centre = structure.observation, 0.0
    if structure.link is None and rows.y is not None:
        centre = float(observation.working_response(Response(rows.y, rows.trials)).mean())
    part = EventPart(
        event,
        statuses,
        baseline,
        names,
        whitener,
        np.linalg.solve(whitener[:size, :size], first.T).T.astype(float),
        centre,
        float(observation.unit),
        float(f"{3 * observation.unit / baseline.span:.2g}"),
        relations,
        _tally(rows, event, weights, len(statuses), _ROUNDING * baseline.span),
    )
    breaks = part.course(structure, follow_up).breaks(origin, float(exit.max()))
    return replace(part, baseline=replace(baseline, breaks=breaks))


def _blurred(column: FloatArray, subject: IntArray) -> FloatArray:
    """A column whose exact mean would give away the few subjects who differ, roughly."""
    if not is_sparse(column, subject):
        return column
    usual, column = np.median(column), column.copy()
    odd = column != usual
    column[odd] = [usual + rounded(x, 10 * abs(x)) for x in (column[odd] - usual).tolist()]
    return column


def _tally(rows: Rows, event: Event, weights: FloatArray, n_causes: int, slack: float) -> Tally:
    follow_up = rows.follow_up
    assert follow_up is not None
    later = np.zeros(len(weights))
    if event.time is not None:
        is_later = np.asarray(rows._columns[event.time]) > follow_up.exit[rows.subject] + slack
        later = np.bincount(rows.subject, is_later, len(weights)).astype(float)

    def by_cause(values: FloatArray) -> list[int]:
        return [round(x) for x in np.bincount(follow_up.cause, values, n_causes + 1).tolist()]

    is_timed = ~np.isnan(follow_up.exit)
    censored, *events = by_cause(weights * is_timed)
    is_unscored = np.bincount(rows.subject, minlength=len(weights)) == 0
    odd = (round(float(weights @ which)) for which in (~is_timed, is_unscored))
    return Tally(events, by_cause(weights * later)[1:], censored, *odd)
