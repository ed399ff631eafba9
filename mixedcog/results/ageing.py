"""When one group's trajectory reaches the score that another had at a given time."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray
from mixedcog.formula import Design, FormulaError
from mixedcog.formula.derived import Plan, Relations
from mixedcog.formula.errors import listing
from mixedcog.formula.variables import Variable
from mixedcog.numerics.roots import increasing_root

_GRID = 241
# The step of a slope's central difference, in lengths of the fitted range of times.
_STEP = 1e-5

Curve = Callable[[bool, FloatArray], FloatArray]


def _variable(design: Design, name: str, role: str) -> Variable:
    if not isinstance(name, str) or name not in design.variables:
        used = listing(list(design.variables), 12)
        raise ValueError(f"The {role} must be a column that the model uses ({used}); got {name!r}.")
    return design.variables[name]


def _time_column(design: Design, relations: Relations, time: str | None) -> str:
    if time is None:
        slopes = design.part_variables("random")
        if len(slopes) > 1:
            slopes = relations.originals(slopes)
        if len(slopes) != 1:
            raise ValueError('Name the time column, as in time="age".')
        time = slopes[0]
    if _variable(design, time, "time").levels is not None:
        raise ValueError(
            f"The time {time!r} is a factor in this model, so has no values between its levels. "
            "Fit it as a number, or use contrast()."
        )
    return time


def _groups(variable: Variable, name: str, between: Any) -> tuple[Any, Any]:
    if between is None and variable.binary:
        between = variable.levels or (variable.min, variable.max)
    if between is None:
        example = variable.levels[:2] if variable.levels else (variable.min, variable.max)
        raise ValueError(
            f"{name!r} has more than two values. Say which to compare, reference first, as in "
            f"between={example}."
        )
    if np.shape(between) != (2,) or pd.isna(list(between)).any():
        raise ValueError(
            f"between must be two values of {name!r}, reference first; got {between!r}."
        )
    reference, exposed = between
    return reference, exposed


def _times(at: Any, name: str) -> FloatArray:
    with suppress(TypeError, ValueError):
        times = np.atleast_1d(np.asarray(at, dtype=float))
        if times.ndim == 1 and times.size and np.isfinite(times).all():
            return times
    raise ValueError(f"at must be one or more values of {name!r}; got {at!r}.")


@dataclass(frozen=True)
class Comparison:
    """Two groups that differ in one column, the times to compare them at, and all other values."""

    exposure: str
    groups: tuple[Any, Any]
    time: str
    at: FloatArray
    fitted_times: tuple[float, float]
    plan: Plan

    @classmethod
    def of(
        cls,
        design: Design,
        relations: Relations,
        exposure: str,
        time: str | None,
        at: Any,
        between: Any,
        covariates: Mapping[str, Any] | None,
    ) -> Comparison:
        """Check the arguments of ``years_equivalent``, and fill in their defaults."""
        groups = _groups(_variable(design, exposure, "exposure"), exposure, between)
        time = _time_column(design, relations, time)
        if time == exposure:
            raise ValueError(f"The exposure and the time must differ; both are {time!r}.")
        for name, value in (covariates or {}).items():
            _variable(design, name, "covariate")
            if name in (exposure, time) or np.ndim(value) or pd.isna(value):
                raise ValueError(
                    f"covariates takes one value for each column besides {exposure!r} and "
                    f"{time!r}; got {name!r}: {value!r}."
                )
        plan = relations.plan(design.variables, [time, exposure], covariates)
        clock = design.variables[time]
        times = _times(clock.mean if at is None else at, time)
        return cls(exposure, groups, time, times, (clock.min, clock.max), plan)

    def rows(self, exposed: bool, times: FloatArray) -> pd.DataFrame:
        """One group's covariates at some times."""
        return self.plan.complete({self.exposure: self.groups[exposed], self.time: times})

    @property
    def caption(self) -> str:
        """What the other covariates do, in words."""
        return self.plan.describe({self.exposure: self.groups[0], self.time: self.at})


def _scan(curve: Curve, comparison: Comparison) -> tuple[FloatArray, FloatArray]:
    """The exposed group's curve, to a range's length beyond the fitted times where it exists."""
    (low, high), at = comparison.fitted_times, comparison.at
    inner, length = (min(low, at.min()), max(high, at.max())), high - low
    ends = list(inner)
    for side, sign in enumerate((-1, 1)):
        # A term such as log(t) has no value beyond some time.
        for share in (1.0, 0.25, 0.05):
            with suppress(FormulaError):
                curve(True, np.array([end := inner[side] + sign * share * length]))
                ends[side] = end
                break
    grid = np.linspace(ends[0], ends[1], _GRID)
    return grid, curve(True, grid)


def crossing_times(
    curve: Curve, comparison: Comparison
) -> tuple[FloatArray, FloatArray, list[str]]:
    """When the exposed curve has the reference's scores, its slopes there, and why any are NaN.

    Of several crossings, the nearest is taken among those where the exposed group moves
    in the same direction as the reference.
    """
    at, time = comparison.at, comparison.time
    grid, scores = _scan(curve, comparison)
    step = _STEP * (comparison.fitted_times[1] - comparison.fitted_times[0])

    def slope(exposed: bool, times: FloatArray) -> FloatArray:
        ends = np.clip([times - step, times + step], grid[0], grid[-1])
        before, after = curve(exposed, ends.ravel()).reshape(2, -1)
        return np.asarray((after - before) / (ends[1] - ends[0]))

    target, direction = curve(False, at), np.sign(slope(False, at))
    gap = (scores - target[:, None]) * direction[:, None]
    crosses = (gap[:, :-1] < 0) & (gap[:, 1:] >= 0)
    cell = np.where(crosses, np.abs(grid[:-1] - at[:, None]), np.inf).argmin(axis=1)
    meets = crosses.any(axis=1)
    met = increasing_root(
        lambda times: (curve(True, times) - target) * direction * meets, grid[cell], grid[cell + 1]
    )

    reasons = []
    if (is_flat := direction == 0).any():
        reasons.append(
            f"at {time} = {listing(at[is_flat].tolist())}, where the reference group's score "
            f"does not change with {time}"
        )
    if (misses := ~meets & ~is_flat).any():
        reasons.append(
            f"at {time} = {listing(at[misses].tolist())}, as the curves never meet: from {time} = "
            f"{grid[0]:.4g} to {grid[-1]:.4g}, the exposed group does not pass the reference "
            "group's score in the same direction"
        )
    return np.where(meets, met, np.nan), np.where(meets, slope(True, met), np.nan), reasons
