"""The covariate values at which a figure draws a fitted model."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from mixedcog.formula import FormulaError, Variable, parse
from mixedcog.formula.derived import shown as shown
from mixedcog.formula.discovery import is_categorical as is_categorical
from mixedcog.plotting import style
from mixedcog.results.fit import Fit

_N_TIMES = 80
_FEW_VALUES = 6
_QUANTILES = (0.1, 0.5, 0.9)


def score_name(fit: Fit) -> str:
    """The score as typed; under ``cbind``, the count of correct items."""
    parsed = parse(fit.model.formula)
    return fit.structure.design.response_name if parsed.tests else parsed.response.label


def mean_label(fit: Fit) -> str:
    """The name of an axis of mean scores."""
    levels = fit.structure.design.response_levels
    scale = f", from {levels[0]} = 0 to {levels[-1]} = {len(levels) - 1}" if levels else ""
    return f"Mean {score_name(fit)}{scale}"


def covariate(fit: Fit, name: Any, role: str) -> Variable:
    """The covariate that the user named as ``role``."""
    variables = fit.structure.design.variables
    if not isinstance(name, str) or name not in variables:
        raise ValueError(
            f"{role} must name a covariate of the model ({', '.join(variables) or 'it has none'}); "
            f"got {name!r}."
        )
    return variables[name]


def choose_time(fit: Fit, time: str | None, taken: Iterable[Any] = ()) -> str | None:
    """The user's time variable, or that of the random slope, or what varies most in a subject."""
    if time is not None:
        covariate(fit, time, "time")
        return time
    design = fit.structure.design
    names = [name for name in design.variables if name not in taken]
    slopes = [name for name in design.part_variables("random") if name in names]
    if len(slopes) > 1:
        slopes = fit.relations.originals(slopes)
    if slopes or not names:
        return min(slopes, key=lambda x: is_categorical(design.variables[x]), default=None)

    changing = fit.relations.changing

    def rank(name: str) -> tuple[bool, bool, float]:
        within = _share_within(fit, name) if fit.model.has_data else 1.0 * (name in changing)
        return within > 1e-9, not is_categorical(design.variables[name]), round(within, 1)

    # A column of squared times varies as much as time itself.
    return max(fit.relations.originals(names), key=rank)


def _share_within(fit: Fit, name: str) -> float:
    """The share of a covariate's variance that is within subjects."""
    subject, column = fit.model.rows.subject, fit.model.rows.frame[name]
    values = np.asarray(column.cat.codes if column.dtype == "category" else column, dtype=float)
    within = values - pd.Series(values).groupby(subject).transform("mean").to_numpy()
    return float(within.var() / values.var()) if values.var() else 0.0


def require_time(time: str | None) -> str:
    """``time``, for a figure that cannot do without."""
    if time is None:
        raise ValueError(
            "This figure needs a covariate for its horizontal axis, and the model has none that "
            "is free. Add time to the formula, or name a covariate as time=."
        )
    return time


def default_by(fit: Fit, time: str, taken: Iterable[str]) -> str | None:
    """The first factor or binary covariate that interacts with time, or else the first of all."""
    design = fit.structure.design
    terms = sorted(design.parts["fixed"].term_variables.values(), key=lambda x: time not in x)
    for name in (name for term in terms for name in term if name not in (time, *taken)):
        variable = design.variables[name]
        if is_categorical(variable) and len(variable.levels or ()) <= len(style.COLOURS):
            # A column that is tied to time, such as an age band, cannot have its own curves.
            with suppress(FormulaError):
                if fit.relations.is_known:
                    fit.relations.plan(design.variables, [time, name], dict.fromkeys(taken))
                return name
    return None


class Profiles:
    """Rows that run through time, with the other covariates held still or following it.

    Attributes
    ----------
    time, by : str or None
    times : list
        Where the curves are evaluated.
    groups : list
        The values of ``by``; one None if there is no ``by``.
    is_stepwise : bool
        Whether there is nothing between the times.
    """

    def __init__(self, fit: Fit, time: str | None, by: str | None, at: Mapping[str, Any]) -> None:
        design = fit.structure.design
        self._fit, self.time, self.by = fit, time, by
        self._frame = fit.model.rows.frame if fit.model.has_data else None
        for name in at.keys() - set(design.response_columns):
            covariate(fit, name, "Each fixed value")
        if missing := [name for name in at if np.any(pd.isna(at[name]))]:
            raise ValueError(f"The value given for {missing[0]!r} is missing. Give another.")
        if by is not None and by == time:
            raise ValueError(f"time and by are both {by!r}. Name another covariate as one of them.")
        self.is_stepwise = time is None or is_categorical(design.variables[time])
        self.times = [None] if time is None else self._times(time, at.get(time))
        self.groups = [None] if by is None else self._groups(by, at.get(by))
        self._held = {name: at[name] for name in at if name not in (time, by)}
        for name, value in self._held.items():
            if np.ndim(value):
                raise ValueError(f"{name} takes one value. For a curve at each, add by={name!r}.")
        varied = [name for name in (time, by) if name is not None]
        self._plan = fit.relations.plan(design.variables, varied, self._held)
        self._counts = self._typical_counts()

    def _values(self, name: str) -> list[Any] | None:
        """Every value of a covariate that has few."""
        variable = self._fit.structure.design.variables[name]
        if is_categorical(variable):
            return list(variable.levels or (variable.min, variable.max))
        return None

    def _times(self, time: str, given: Any) -> list[Any]:
        variable = self._fit.structure.design.variables[time]
        if given is None:
            return self._values(time) or list(np.linspace(variable.min, variable.max, _N_TIMES))
        if np.ndim(given) != 1 or len(given) < 2:
            raise ValueError(
                f"{time!r} is the horizontal axis, so it takes its two ends or a list of values; "
                f"got {given!r}. To hold it still, name another covariate as time=."
            )
        if self.is_stepwise:
            return list(given)
        return list(np.linspace(given[0], given[1], _N_TIMES)) if len(given) == 2 else sorted(given)

    def _groups(self, by: str, given: Any) -> list[Any]:
        variable = covariate(self._fit, by, "by")
        if given is not None:
            groups = list(given) if np.ndim(given) else [given]
        elif (values := self._values(by)) is not None:
            groups = values
        elif self._frame is None:
            groups = [variable.min, variable.mean, variable.max]
        elif self._frame[by].nunique() <= _FEW_VALUES:
            groups = np.unique(self._frame[by]).tolist()
        else:
            groups = np.unique(np.quantile(self._frame[by], _QUANTILES, method="nearest")).tolist()
        style.check_levels(by, len(groups))
        return groups

    def _typical_counts(self) -> dict[str, Any]:
        """Under ``cbind``, the response columns of a row with the median number of items."""
        if self._frame is None or (trials := self._fit.model.rows.trials) is None:
            return {}
        row = np.argsort(trials)[len(trials) // 2]
        columns = self._fit.structure.design.response_columns
        return {name: self._frame[name].iloc[row] for name in columns}

    def rows(self, group: Any = None) -> pd.DataFrame:
        """One row for each of ``times``, at one of ``groups``."""
        rows = self._plan.complete(self._axes(group))
        return rows.assign(**{name: x for name, x in self._counts.items() if name not in rows})

    def _axes(self, group: Any) -> pd.DataFrame:
        axes = {self.time: self.times, self.by: group}
        columns = {name: value for name, value in axes.items() if name is not None}
        return pd.DataFrame(columns, index=range(len(self.times)))

    @property
    def caption(self) -> str | None:
        """The values that are held still and the columns that follow, in words."""
        held = self._plan.describe(self._axes(self.groups[0]))
        trials = self._fit.structure.design.trials(self.rows(self.groups[0]))
        parts = [held] if held else []
        if trials is not None:
            parts.append(f"{'out' if held else 'Out'} of {trials[0]:g}")
        return style.wrapped("; ".join(parts)) or None
