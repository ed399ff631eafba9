"""The one rule for covariates that are not being varied: derived ones follow, and the rest stay."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog._typing import FloatArray, IntArray
from mixedcog._warn import warn
from mixedcog.formula import shapes
from mixedcog.formula.discovery import Relation, Search, coded, is_categorical
from mixedcog.formula.errors import FormulaError, listing
from mixedcog.formula.variables import Variable

_WAY_OUT = "Write it in the formula, as in I(t^2) or t*group, or give it a value"


def usual_value(variable: Variable) -> Any:
    """Where a covariate is held: its mean or, for a factor or two values, the most frequent."""
    return variable.mode if is_categorical(variable) else variable.mean


def shown(value: Any) -> str:
    """A covariate's value in a label."""
    return f"{value:.5g}" if isinstance(value, float) else str(value)


class Drift(NamedTuple):
    """A column that moves in step with another within every subject, as age does with time."""

    target: str
    source: str
    slope: float


@dataclass(frozen=True)
class Relations:
    """Which covariates are functions of which. It holds no subject's values.

    Attributes
    ----------
    relations : list of Relation
        Simplest first.
    drifts : list of Drift
    changing : list of str
        The covariates that change within a subject.
    is_known : bool
        False for a fit that lost its data before they were searched.
    """

    relations: list[Relation]
    drifts: list[Drift]
    changing: list[str]
    is_known: bool = True

    @classmethod
    def learn(
        cls, frame: pd.DataFrame, variables: Mapping[str, Variable], subject: IntArray
    ) -> Relations:
        """Search complete rows, which are in order of subject."""
        search = Search(frame, variables, subject)
        return cls(search.relations(), [Drift(*x) for x in search.drifts()], search.changing)

    def to_state(self) -> dict[str, Any]:
        """The relations in JSON's types."""
        relations = [[*x[:3], [list(cell) for cell in x.cells], x.cost] for x in self.relations]
        drifts = [list(x) for x in self.drifts]
        return {"relations": relations, "drifts": drifts, "changing": self.changing}

    @classmethod
    def from_state(cls, state: Mapping[str, Any] | None) -> Relations:
        """Undo `to_state`. None gives relations that are not known."""
        if state is None:
            return cls([], [], [], is_known=False)
        relations = [Relation(*x) for x in state["relations"]]
        return cls(relations, [Drift(*x) for x in state["drifts"]], list(state["changing"]))

    def derivation_cost(self, name: str) -> float:
        """How hard it is to get a column from others. Original columns cost the most."""
        return min((x.cost for x in self.relations if x.target == name), default=np.inf)

    def made_from(self, name: str) -> set[str]:
        """The columns that are known functions of this one alone."""
        return {x.target for x in self.relations if x.sources == [name] and x.cells}

    def originals(self, names: Collection[str]) -> list[str]:
        """Those of some columns that are not made from another of them: t, of t and its square."""
        kept: list[str] = []
        for name in sorted(names, key=lambda x: -self.derivation_cost(x)):
            if not any(x.target == name and set(x.sources) <= set(kept) for x in self.relations):
                kept.append(name)
        return [name for name in names if name in kept]

    def plan(
        self,
        variables: Mapping[str, Variable],
        varied: Collection[str],
        fixed: Mapping[str, Any] | None = None,
    ) -> Plan:
        """Decide what each covariate does while some are varied and some have fixed values.

        Raises
        ------
        FormulaError
            If a column is tied to the varied ones and cannot follow them.
        """
        fixed = dict(fixed or {})
        # For each settled column, the varied, fixed and held ones that it comes from.
        origins = {name: {name} for name in (*fixed, *varied)}
        steps: list[Relation | Drift] = []
        held: list[str] = []
        while waiting := [name for name in variables if name not in origins]:
            step = self._next_step(waiting, origins)
            if step is None:
                name = min(waiting, key=lambda x: (x in self.changing, -self.derivation_cost(x)))
                held.append(name)
                origins[name] = {name}
            else:
                steps.append(step)
                sources = [step.source] if isinstance(step, Drift) else step.sources
                origins[step.target] = set().union(*(origins[name] for name in sources))
        if varied:
            self._check(variables, varied, fixed, held, origins)
        drivers = {name: found.intersection(varied) for name, found in origins.items()}
        return Plan(dict(variables), list(varied), fixed, held, steps, drivers)

    def _next_step(self, waiting: list[str], settled: Collection[str]) -> Relation | Drift | None:
        ready = [
            x
            for x in self.relations
            if x.cells and x.target in waiting and all(name in settled for name in x.sources)
        ]
        if ready and ready[0].cost < shapes.ROUGH:
            return ready[0]
        # Holding what is fixed for a subject may yet give an exact relation.
        if any(name not in self.changing for name in waiting):
            return next((x for x in ready if x.target not in self.changing), None)
        drifts = [x for x in self.drifts if x.target in waiting and x.source in settled]
        return ready[0] if ready else drifts[0] if drifts else None

    def _check(
        self,
        variables: Mapping[str, Variable],
        varied: Collection[str],
        fixed: Collection[str],
        held: list[str],
        origins: dict[str, set[str]],
    ) -> None:
        if held and not self.is_known:
            numeric = [name for name in held if not is_categorical(variables[name])]
            message = (
                "This fit was saved without its data by an earlier release, so it does not say "
                f"whether {listing(numeric or held)} can be held while {listing(list(varied))} "
                "varies. Refit the model, or give each a value."
            )
            if numeric:
                raise FormulaError(message)
            warn(message, ValueWarning)
        for relation in self.relations:
            target, sources = relation.target, relation.sources
            if not all(name in origins for name in (target, *sources)):
                continue
            behind = set().union(*(origins[name] for name in sources))
            if target in behind:
                continue
            if target in held and behind.intersection(varied):
                raise FormulaError(
                    f"The column {target!r} is a function of {listing(sources)} in the data, but "
                    f"not one that can be worked out, so it cannot follow. {_WAY_OUT}."
                )
            is_exact = relation.cost < shapes.ROUGH or len(sources) == 1
            if target in varied and is_exact and not any(name in fixed for name in sources):
                raise FormulaError(
                    f"The column {target!r} is a function of {listing(sources)} in the data, so "
                    f"it cannot be varied on its own. Vary {listing(sources)} instead, or use "
                    "contrast() or predict() with rows of your own."
                )


@dataclass(frozen=True)
class Plan:
    """What each covariate does while some are varied. Made by `Relations.plan`.

    Attributes
    ----------
    varied, held : list of str
    fixed : dict
        The values that the user gave.
    steps : list
        How the other columns follow, in order.
    drivers : dict of str to set of str
        The varied columns that each column moves with.
    """

    variables: dict[str, Variable]
    varied: list[str]
    fixed: dict[str, Any]
    held: list[str]
    steps: list[Relation | Drift]
    drivers: dict[str, set[str]]

    def complete(self, values: Any, base: pd.DataFrame | None = None) -> pd.DataFrame:
        """Rows with every covariate.

        Parameters
        ----------
        values : DataFrame or dict
            The varied columns.
        base : DataFrame, optional
            For each row, the visit whose values the held columns keep. By default they are
            at their `usual_value`.

        Raises
        ------
        FormulaError
            If the data do not show what a derived column is at these values.
        """
        frame = pd.DataFrame(values).copy()

        def start(name: str) -> Any:
            return usual_value(self.variables[name]) if base is None else base[name].to_numpy()

        for name, value in (self.fixed | {name: start(name) for name in self.held}).items():
            frame[name] = value
        for step in self.steps:
            if isinstance(step, Drift):
                moved = frame[step.source].to_numpy(float) - start(step.source)
                frame[step.target] = start(step.target) + step.slope * moved
            else:
                frame[step.target] = self._follow(step, frame)
        return frame

    def _follow(self, relation: Relation, frame: pd.DataFrame) -> Any:
        keys, xs = (
            [coded(frame[name], self.variables[name]) for name in names]
            for names in (relation.by, relation.along)
        )
        y = np.full(len(frame), np.nan)
        for cell, shape in relation.cells:
            share = np.ones(len(frame))
            for name, key, code in zip(relation.by, keys, cell, strict=True):
                share *= self._share(name, key, code, relation.target)
            if (rows := share != 0).any():
                part = share[rows] * shapes.evaluate(shape, [x[rows] for x in xs])
                y[rows] = np.where(np.isnan(y[rows]), 0.0, y[rows]) + np.nan_to_num(
                    part, nan=np.inf
                )
        if (unknown := ~np.isfinite(y)).any():
            row = frame.iloc[int(unknown.argmax())]
            where = ", ".join(f"{name} = {shown(row[name])}" for name in relation.sources)
            raise FormulaError(
                f"The column {relation.target!r} is a function of {listing(relation.sources)}, "
                f"and the data do not show its value at {where}. {_WAY_OUT}."
            )
        levels = self.variables[relation.target].levels
        return y if levels is None else [levels[int(code)] for code in y]

    def _share(self, name: str, key: FloatArray, code: float, target: str) -> FloatArray:
        """A cell's weight in each row. A 0/1 column may be set to a proportion, as in a formula."""
        source = self.variables[name]
        if source.levels is None and self.variables[target].levels is None:
            other = source.min + source.max - code
            share = (key - other) / (code - other)
            return np.where(np.abs(share) < 1e-9, 0.0, share)
        return np.asarray(key == code, dtype=float)

    def describe(self, values: Any) -> str:
        """The values that are held, and the columns that follow, in words."""
        frame = self.complete(values)
        names = dict.fromkeys([*self.fixed, *self.variables])
        still = [f"{x} = {shown(frame[x].iloc[0])}" for x in names if not self.drivers[x]]
        parts = [f"At {', '.join(still)}"] if still else []
        followers: dict[str, list[str]] = {}
        for name in names:
            if self.drivers[name] and name not in self.varied:
                leaders = " and ".join(x for x in self.varied if x in self.drivers[name])
                followers.setdefault(leaders, []).append(name)
        for leaders, group in followers.items():
            parts.append(f"{', '.join(group)} follow{'s' * (len(group) == 1)} {leaders}")
        return "; ".join(parts)
