"""New data from a model: simulated scores, and subjects taken again."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.layout import Point
from mixedcog.engine.panel import Panel
from mixedcog.engine.threads import numerical_work
from mixedcog.formula import Design, Rows
from mixedcog.formula.labels import Labels
from mixedcog.models.structure import Structure

if TYPE_CHECKING:
    from mixedcog.models.base import MixedModel


def draw_scores(
    structure: Structure, point: Point, panel: Panel, rng: np.random.Generator
) -> FloatArray:
    """A score for each row, given a new component and new random effects for each subject.

    The panel's own scores and weights are not read.
    """
    with numerical_work():
        below = np.exp(panel.log_prior(point)).cumsum(axis=0)[:-1]
        component = (rng.random(panel.n_subjects) >= below).sum(axis=0)
        eta = panel.level(point)[component[panel.subject], np.arange(panel.n_rows)]
        if size := len(point.factor):
            effects = point.factor @ rng.standard_normal((size, panel.n_subjects))
            eta += np.einsum("qr,qr->r", panel.random, panel.spread(effects))
        return structure.observation.draw(point.own, panel.scores, eta, rng)


def take_subjects(model: MixedModel, subjects: IntArray, weights: FloatArray) -> Rows:
    """Some of a model's subjects as a data set of their own, in which a repeat is a new subject."""
    rows, panel = model.rows, model.panel
    taken = panel.rows_of(subjects)
    return Rows(
        y=None if rows.y is None else rows.y[taken],
        trials=None if rows.trials is None else rows.trials[taken],
        matrices={part: matrix.T.take(taken, axis=1).T for part, matrix in rows.matrices.items()},
        offset=None if rows.offset is None else rows.offset[taken],
        subject=np.repeat(np.arange(len(subjects)), panel.counts[subjects]),
        ids=pd.RangeIndex(len(subjects), name=rows.ids.name),
        positions=np.arange(len(taken)),
        index=pd.RangeIndex(len(taken)),
        weights=weights,
        n_dropped=0,
        dropped_by_column={},
        n_subjects_dropped=0,
        _columns={name: column[taken] for name, column in rows._columns.items()},
        _group=rows._group,
    )


def with_scores(design: Design, rows: Rows, y: FloatArray) -> Rows:
    """The same rows with other scores, in their ``frame`` too."""
    columns = {
        name: column
        for name, column in rows._columns.items()
        if name not in design.response_columns or name in design.variables
    }
    if design.response_columns == (design.response_name,):
        levels = design.response_levels
        columns[design.response_name] = (
            y if levels is None else Labels(y.astype(np.intp), levels, ordered=True)
        )
    return replace(rows, y=y, _columns=columns)


def simulated_rows(model: MixedModel, point: Point, rng: np.random.Generator) -> Rows:
    """The model's rows with new scores, for ``model.with_rows``.

    A subject with a frequency weight becomes that many subjects, each with its own draws.
    """
    rows, panel, design = model.rows, model.panel, model.structure.design
    if design.freq_weights:
        subjects = np.repeat(np.arange(panel.n_subjects), np.rint(panel.weights).astype(np.intp))
        rows, panel = take_subjects(model, subjects, np.ones(len(subjects))), panel.take(subjects)
    return with_scores(design, rows, draw_scores(model.structure, point, panel, rng))
