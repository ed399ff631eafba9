"""The rows that a prediction is for: read, checked and put in working coordinates."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog._typing import FloatArray, IntArray
from mixedcog._warn import warn
from mixedcog.engine.data import GroupedData
from mixedcog.formula import Design, Rows
from mixedcog.response import Response
from mixedcog.results.quantities import Quantity
from mixedcog.spec.model import Model
from mixedcog.spec.structure import Structure

LEVELS = ("population", "typical", "subject")
# How far beyond a variable's fitted range, in lengths of that range, goes without a warning.
_NEARBY = 0.25
# The most numbers in one array while a chunk of rows is worked on.
_CHUNK_CELLS = 60_000


def component_number(structure: Structure, component: str | int | None) -> int | None:
    """The position of a component given by its label or its number from 1."""
    if component is None:
        return None
    mixing = structure.mixing
    if mixing.varying_part is None:
        raise ValueError(
            "component= needs a fit with MassPoints or LatentClasses; this one has "
            f"{mixing.label} random effects."
        )
    names = mixing.component_names
    if isinstance(component, str) and component in names:
        return names.index(component)
    if isinstance(component, Integral) and 1 <= int(component) <= len(names):
        return int(component) - 1
    raise ValueError(
        f"component must be one of {', '.join(names)}, or a number from 1 to {len(names)}; "
        f"got {component!r}."
    )


def needed_parts(quantity: Quantity, level: str, component: int | None) -> list[str]:
    """The parts of the design that a prediction depends on, and any that cost no more columns."""
    structure = quantity.fit.structure
    design, mixing = structure.design, structure.mixing
    mixes = mixing.n_components > 1 and component is None and level != "subject"
    parts = ["fixed", *filter(None, [mixing.varying_part]), *structure.own_parts]
    if mixes and "membership" in design.parts:
        parts.append("membership")
    parts += [name for part in structure.parts for name in part.design_parts(level)]
    known = {name for part in parts for name in design.part_variables(part)}

    def is_needed(part: str) -> bool:
        if known.issuperset(design.part_variables(part)):
            return True
        if part == "random" and level != "population":
            return mixes or level == "subject"
        return quantity.needs(part)

    optional = [*["random"] * bool(structure.random_names), *structure.observation.scale_names]
    return parts + list(filter(is_needed, optional))


def counts_items(structure: Structure) -> bool:
    """Whether each row has its own number of items, from ``cbind``."""
    return structure.observation.needs_range and structure.observation.score_range is None


def trials_of(design: Design, data: Any) -> FloatArray:
    trials = design.trials(data)
    if trials is None:
        raise ValueError(
            f"The number of items comes from the total of {design.response_name}, so the new "
            f"data needs the columns that give it ({', '.join(design.response_columns)}). "
            'Only their total is read. which="latent" needs none of them.'
        )
    if (impossible := trials[(trials < 0) | (trials % 1 > 0)]).size:
        raise ValueError(
            f"The total of {design.response_name} must be a whole number of items, 0 or more; "
            f"got {impossible[0]:g}. Recode missing-value codes as NaN."
        )
    return trials


def warn_outside(design: Design, *frames: pd.DataFrame) -> None:
    """One warning for all covariates that lie well outside the values in the fit."""
    outside = []
    for name, variable in design.variables.items():
        columns = [frame[name].to_numpy() for frame in frames if name in frame and len(frame)]
        if variable.levels is not None or not columns:
            continue
        low, high = min(c.min() for c in columns), max(c.max() for c in columns)
        margin = _NEARBY * (variable.max - variable.min)
        if low < variable.min - margin or high > variable.max + margin:
            asked = f"{low:.4g}" if low == high else f"{low:.4g} to {high:.4g}"
            outside.append(f"{name} = {asked} (fitted {variable.min:.4g} to {variable.max:.4g})")
    if outside:
        warn(
            f"Predicting well outside the fitted range: {'; '.join(outside)}. The data say "
            "little about these values; check their units.",
            ValueWarning,
        )


def one_a_subject(rows: Rows) -> Rows:
    """The same rows, each as its own subject."""
    count = len(rows.subject)
    ids = pd.RangeIndex(count)
    return replace(rows, subject=np.arange(count), ids=ids, weights=None, _group=None)


@dataclass(frozen=True, eq=False)
class Targets:
    """Complete rows to predict.

    Attributes
    ----------
    source : Rows
        What they were read from.
    data : GroupedData
        The rows, each as its own subject.
    subject : ndarray
        Each one's position in ``source.ids``.
    slots : ndarray
        Where each belongs in the answer.
    index : Index
        The answer's labels.
    kept : ndarray, optional
        Which rows of ``source`` they are, unless all.
    """

    source: Rows
    data: GroupedData
    subject: IntArray
    slots: IntArray
    index: pd.Index[Any]
    kept: IntArray | None = None

    @classmethod
    def fitted(cls, model: Model) -> Targets:
        """The rows of a fit. The answer has those alone, in the order of the data."""
        rows, order = model.rows, np.argsort(model.rows.positions)
        slots = np.empty_like(order)
        slots[order] = np.arange(len(order))
        data = model.structure.scores(one_a_subject(rows))
        return cls(rows, data, rows.subject, slots, rows.index.take(rows.positions[order]))

    @classmethod
    def new(
        cls,
        quantity: Quantity,
        data: Any,
        parts: list[str],
        groups: bool = False,
        trials: FloatArray | None = None,
    ) -> Targets:
        """New data. The answer has all its rows. ``trials`` replaces the data's own."""
        structure = quantity.fit.structure
        rows = structure.design.rows(data, groups=groups, parts=parts)
        if quantity.is_of_score and counts_items(structure):
            trials = trials_of(structure.design, data) if trials is None else trials
            rows = replace(rows, trials=trials[rows.positions])
        if quantity.scores is not None:
            y, tests = quantity.scores[rows.positions], len(structure.design.tests)
            rows = replace(rows, y=np.tile(y[:, None], tests) if tests else y)
        singly = one_a_subject(rows)
        targets = cls(rows, structure.scores(singly), rows.subject, rows.positions, rows.index)
        if rows.trials is not None:
            targets = targets.take(np.flatnonzero(~np.isnan(rows.trials)))
            quantity.allow_for(np.nan_to_num(rows.trials))
        return targets

    @property
    def response(self) -> Response:
        """What the family needs of each row."""
        return self.data.blocks[0].response

    def take(self, kept: IntArray) -> Targets:
        """Some of the rows; the answer keeps its length."""
        data, among = self.data.take(kept), kept if self.kept is None else self.kept[kept]
        return Targets(self.source, data, self.subject[kept], self.slots[kept], self.index, among)

    def scatter(self, values: FloatArray) -> FloatArray:
        """Values by row, (width, rows), in the order of the answer, with NaN in the gaps."""
        answer = np.full((len(values), len(self.index)), np.nan)
        answer[:, self.slots] = values
        return answer


def chunks(n_rows: int, cells: int) -> list[slice]:
    """Runs of rows that stay in the cache, when each row takes up ``cells`` numbers."""
    size = max(_CHUNK_CELLS // cells, 8)
    return [slice(first, min(first + size, n_rows)) for first in range(0, n_rows, size)]
