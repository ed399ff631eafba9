"""A subject's covariates at any time, from those at their visits."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.formula import Design, Rows
from mixedcog.formula.derived import Plan, Relations
from mixedcog.formula.follow_up import FollowUp

# Jumps are sought in the terms of this many subjects, at this many times.
_PROBES, _STEPS = 12, 100
# A column with more steps than this is only a function of time because no two times are equal.
_MOST_PIECES = 20


def learn_relations(design: Design, follow_up: FollowUp, time: str | None) -> Relations:
    """How the covariates that change within a subject are tied to the time."""
    changing = [name for name in follow_up.changing() if name != time]
    if time is None or not changing:
        return Relations([], [], [])
    frame = follow_up.frame(np.arange(len(follow_up.subject)))
    found = Relations.learn(frame, design.variables, follow_up.subject)
    # A function of time that cannot be worked out, such as a wave's number, keeps its last value.
    usable = [
        x
        for x in found.relations
        if x.target in changing
        and x.cells
        and all(len(shape.get("cuts", ())) <= _MOST_PIECES for _, shape in x.cells)
    ]
    return replace(found, relations=usable)


@dataclass(frozen=True, eq=False)
class Course:
    """Functions of the time follow it. Other columns keep the last visit's value, or the first's.

    Attributes
    ----------
    parts : list of str
        The parts of the design that are wanted.
    """

    design: Design
    follow_up: FollowUp
    time: str | None
    relations: Relations
    parts: list[str]

    def __post_init__(self) -> None:
        if self.time is None and (carried := self._carried(self._plan)):
            raise ValueError(
                f"The event's covariate {carried[0]!r} changes within a subject. Pass time= to "
                "Event, so that its last value can be carried forward, or use its first value."
            )

    @property
    def _plan(self) -> Plan:
        known = self.follow_up.columns
        variables = {name: x for name, x in self.design.variables.items() if name in known}
        plan = self.relations.plan(variables, [self.time] if self.time else [])
        steps = [step for step in plan.steps if plan.drivers[step.target]]
        still = [name for name in variables if not plan.drivers[name]]
        return replace(plan, held=still, steps=steps)

    def _carried(self, plan: Plan) -> list[str]:
        used = {name for part in self.parts for name in self.design.part_variables(part)}
        return [name for name in self.follow_up.changing() if name in used and name in plan.held]

    @property
    def visit_times(self) -> FloatArray:
        """When each visit was."""
        assert self.time is not None
        return np.asarray(self.follow_up.columns[self.time])

    def jumps(self) -> tuple[IntArray, FloatArray] | None:
        """The subjects and times at which a column that keeps its last value takes a new one."""
        if not (carried := self._carried(self._plan)):
            return None
        subject = self.follow_up.subject
        values = self.follow_up.frame(np.arange(len(subject)))[carried]
        moved = np.flatnonzero((values != values.shift()).any(axis=1).to_numpy())
        moved = np.setdiff1d(moved, self.follow_up.starts)
        return subject[moved], self.visit_times[moved]

    def last_visit(self, subject: IntArray, time: FloatArray) -> IntArray:
        """Each subject's last visit before a time, or else their first."""
        follow_up = self.follow_up
        if self.time is None or follow_up.changing() in ([], [self.time]):
            return follow_up.starts[subject]
        # Complex numbers sort by their real part, and then by their imaginary part.
        visits = follow_up.subject + 1j * self.visit_times
        return np.maximum(visits.searchsorted(subject + 1j * time) - 1, follow_up.starts[subject])

    def frame(self, visit: IntArray, time: FloatArray) -> pd.DataFrame:
        """The covariates at some times, each reached from a visit."""
        frame, plan = self.follow_up.frame(visit), self._plan
        if plan.steps:
            frame = plan.complete(pd.DataFrame({self.time: time}), frame)
        elif self.time is not None:
            frame[self.time] = time
        return frame

    def breaks(self, first: float, last: float) -> tuple[float, ...]:
        """The times at which a term such as ``I(t > 1)`` jumps, for several subjects at once."""
        if self.time is None:
            return ()
        starts = self.follow_up.starts
        visits = starts[np.linspace(0, len(starts) - 1, _PROBES).astype(np.intp)]

        def columns(visit: IntArray, time: FloatArray) -> FloatArray:
            return np.hstack(list(self.rows(visit, time).matrices.values()))

        grid = first + (last - first) * (np.arange(_STEPS) + 0.5) / _STEPS
        values = columns(visits.repeat(_STEPS), np.tile(grid, _PROBES)).reshape(_PROBES, _STEPS, -1)
        moves = np.abs(np.diff(values, axis=1))
        is_jump = moves[:, 1:-1] > 3 * (moves[:, :-2] + moves[:, 2:]) + 1e-9 * np.abs(
            values[:, 1:-2]
        )
        probe, step, column = np.nonzero(is_jump)
        if not len(probe):
            return ()
        low, high, each = grid[step + 1], grid[step + 2], np.arange(len(probe))
        before, size = values[probe, step + 1, column], moves[probe, step + 1, column]
        for _ in range(20):
            middle = (low + high) / 2
            is_past = np.abs(columns(visits[probe], middle)[each, column] - before) > size / 2
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        owners = {time: set(visits[probe[high == time]]) for time in high.tolist()}
        return tuple(sorted(time for time, who in owners.items() if len(who) > 1))

    def rows(self, visit: IntArray, time: FloatArray) -> Rows:
        """The design of `frame`."""
        try:
            return self.design.rows(self.frame(visit, time), parts=self.parts)
        except ValueError as error:
            raise type(error)(
                f"The hazard needs the formula at every {self.time} from {time.min():.4g} to "
                f"{time.max():.4g}, and not only at the visits. {error}"
            ) from None
