"""The population that a mean is standardised to, and the values that are set in it."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.formula.columns import read_numbers
from mixedcog.formula.derived import Drift, Plan
from mixedcog.formula.errors import count, listing
from mixedcog.formula.table import Table
from mixedcog.formula.variables import Variable
from mixedcog.results.fit import Fit
from mixedcog.results.quantities import Quantity
from mixedcog.results.targets import counts_items, trials_of

MAX_COMBINATIONS = 2000
# A column that puts visits in order may tie, or step back, between this share of them.
_DISORDER = 0.02


def covariate(fit: Fit, name: Any, role: str) -> Variable:
    """The covariate that the user named in an argument."""
    variables = fit.structure.design.variables
    if not isinstance(name, str) or name not in variables:
        close = difflib.get_close_matches(str(name), variables, 1)
        raise ValueError(
            f"{role} names {name!r}, which is not a covariate of the model"
            f"{f' (did you mean {close[0]!r}?)' if close else ''}. The covariates are "
            f"{listing(list(variables), 20) or 'none'}."
        )
    return variables[name]


def read_at(fit: Fit, at: Any) -> dict[str, list[Any]]:
    """The values of each column in ``at``, checked."""
    if not isinstance(at, Mapping):
        raise TypeError(
            'at must be a dict of columns and their values, such as {"age": [75, 85], "educ": '
            f"[0, 1]}}; got {type(at).__name__}. For rows of your own, use over= or predict()."
        )
    found = {}
    for name, given in at.items():
        variable = covariate(fit, name, "at")
        values = list(given) if pd.api.types.is_list_like(given) else [given]
        if not values or not all(map(pd.api.types.is_scalar, values)) or pd.isna(values).any():
            raise ValueError(f"at needs a value, or a list of them, for {name!r}; got {given!r}.")
        if variable.levels is None and not np.isfinite(read_numbers(name, pd.Series(values))).all():
            raise ValueError(f"at needs finite numbers for {name!r}; got {listing(values)}.")
        if (repeated := pd.Index(values).duplicated()).any():
            raise ValueError(f"at gives {name!r} the value {values[repeated.argmax()]} twice.")
        found[name] = values
    if (total := np.prod([float(len(x)) for x in found.values()])) > MAX_COMBINATIONS:
        raise ValueError(
            f"at makes {total:,.0f} combinations, and the limit is {MAX_COMBINATIONS:,}. Give "
            "fewer values, or use predict()."
        )
    return found


def _first_visits(fit: Fit, asked: Collection[str]) -> tuple[IntArray, str]:
    """Each subject's first row if the data are in order of time, and else their earliest."""
    rows, design = fit.model.rows, fit.structure.design
    is_first = np.diff(rows.subject, prepend=-1) > 0
    sloped = design.part_variables("random")

    def ranks(name: str) -> FloatArray:
        column = rows.frame[name]
        return np.asarray(column.cat.codes if column.dtype == "category" else column, dtype=float)

    def rises(values: FloatArray) -> bool:
        return bool((np.diff(values) <= 0)[~is_first[1:]].mean() <= _DISORDER)

    changing = sorted(fit.relations.changing, key=lambda x: (x not in sloped, x not in asked))
    if not any(rises(ranks(name)) for name in changing):
        for name in changing:
            order = np.lexsort((ranks(name), rows.subject))
            if rises(ranks(name)[order]):
                return order[is_first], f"at their lowest {name}"
    return np.flatnonzero(is_first), "at their first visit"


def _kept_columns(plan: Plan) -> list[str]:
    """The columns whose values come from the population."""
    drifting = [x for step in plan.steps if isinstance(step, Drift) for x in step[:2]]
    return list(dict.fromkeys([*plan.held, *drifting]))


@dataclass(frozen=True, eq=False)
class Standard:
    """The distinct rows of a population, with weights that sum to 1.

    Attributes
    ----------
    trials : ndarray, optional
        Each row's number of items, where it comes from ``cbind``.
    caption : str
        Who they are, in words.
    """

    plan: Plan
    frame: pd.DataFrame
    weights: FloatArray
    trials: FloatArray | None
    caption: str

    @classmethod
    def of(
        cls,
        quantity: Quantity,
        parts: list[str],
        at: dict[str, list[Any]],
        over: Any,
        moving: str | None = None,
    ) -> Standard:
        """The fitted subjects, or the rows of ``over``. A slope is taken along ``moving``."""
        fit, structure = quantity.fit, quantity.fit.structure
        design, relations = structure.design, fit.relations
        table = None if over is None else Table(over)
        needed = {*at, moving, *(name for part in parts for name in design.part_variables(part))}
        variables = {
            name: variable
            for name, variable in design.variables.items()
            if name in needed or (table.find(name) if table else fit.model.has_data)
        }
        fixed = {name: x[0] for name, x in at.items() if len(x) == 1 and name != moving}
        # A derived column may be pinned to one value, which is not to vary it on its own.
        pinned = fixed.keys() & {relation.target for relation in relations.relations}
        varied = [name for name in variables if name in (*at, moving) and name not in pinned]
        plan = relations.plan(variables, varied, fixed)
        # Other columns are held only if one that is needed follows them.
        for step in reversed(plan.steps):
            if step.target in needed:
                needed.update([step.source] if isinstance(step, Drift) else step.sources)
        steps, held = (
            [x for x in plan.steps if x.target in needed],
            [x for x in plan.held if x in needed],
        )
        plan = replace(plan, steps=steps, held=held)
        own = [moving] if moving is not None and moving not in at else []
        columns, has_items = list(dict.fromkeys(_kept_columns(plan) + own)), counts_items(structure)

        trials = None
        if table is not None:
            note = "over needs every covariate that at does not set. "
            frame = pd.DataFrame(
                {x: table.column(table.require(x, note)).array for x in columns},
                pd.RangeIndex(table.n_rows),
            )
            for name in (name for name in columns if variables[name].levels is None):
                frame[name] = read_numbers(name, frame[name])
            trials = trials_of(design, over) if has_items else None
            _check_complete(frame, trials)
            weights, who = np.ones(len(frame)), f"the {count(len(frame), 'row')} given"
        elif columns or has_items:
            if not fit.model.has_data:
                raise ValueError(
                    f"The mean is over the subjects' {listing(columns) or 'numbers of items'}, "
                    "which remove_data() took out. Pass rows to average over as over=, or give "
                    "every covariate a value in at."
                )
            rows, (first, when) = fit.model.rows, _first_visits(fit, varied)
            frame = rows.frame[columns].take(first)
            trials = None if rows.trials is None else rows.trials[first]
            weights = (
                np.ones(len(first)) if rows.weights is None else rows.weights[rows.subject[first]]
            )
            n = round(weights.sum()) if design.freq_weights else len(first)
            who = f"the {count(n, 'subject')}"
            who += f" {when}" * any(name in relations.changing for name in columns)
        else:
            frame, weights, who = pd.DataFrame(index=[0]), np.ones(1), ""

        keys = [frame[x].array for x in columns] + ([] if trials is None else [trials])
        kind = np.zeros(len(frame), dtype=np.intp)
        for key in keys:
            kind = pd.factorize(kind * len(frame) + pd.factorize(key)[0])[0]
        distinct = np.unique(kind, return_index=True)[1]
        return cls(
            plan,
            frame.take(distinct).reset_index(drop=True),
            np.bincount(kind, weights) / weights.sum(),
            None if trials is None else trials[distinct],
            _caption(plan, [*plan.held, *own, *["the number of items"] * has_items], who),
        )


def _check_complete(frame: pd.DataFrame, trials: FloatArray | None) -> None:
    if not len(frame):
        raise ValueError("over has no rows. Leave it out to average over the fitted subjects.")
    lacking = [repr(name) for name in frame if frame[name].isna().any()]
    if trials is not None and np.isnan(trials).any():
        lacking.append("the number of items")
    if lacking:
        raise ValueError(
            f"over has missing values in {', '.join(lacking)}. Drop those rows, or fill them in."
        )


def _caption(plan: Plan, averaged: list[str], who: str) -> str:
    following = [x.target for x in plan.steps if plan.drivers[x.target]]
    sentences = [f"Averaged over {', '.join(averaged)} in {who}."] if averaged else []
    if following:
        leaders = [x for x in plan.varied if any(x in plan.drivers[name] for name in following)]
        sentences.append(f"Moving with {' and '.join(leaders)}: {', '.join(following)}.")
    return " ".join(sentences)
