"""New data from a model: simulated scores, and subjects taken again."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.data import GroupedData
from mixedcog.engine.families import members_of
from mixedcog.engine.segments import Segments
from mixedcog.formula import Design, Rows
from mixedcog.formula.labels import Labels
from mixedcog.numerics.threads import numerical_work
from mixedcog.observation.base import Observation
from mixedcog.params.layout import Point
from mixedcog.spec.model import Model


def draw_effects(
    data: GroupedData, point: Point, rng: np.random.Generator
) -> tuple[IntArray, FloatArray]:
    """A new component, (n,), and a new standard normal vector, (q, n), for each subject."""
    below = np.exp(data.log_prior(point)).cumsum(axis=0)[:-1]
    component = (rng.random(data.n_subjects) >= below).sum(axis=0)
    return component, rng.standard_normal((data.n_random, data.n_subjects))


@numerical_work()
def draw_scores(data: GroupedData, point: Point, rng: np.random.Generator) -> FloatArray:
    """A score for each row, given a new component and new random effects for each subject.

    The data's own scores and weights are not read.
    """
    (component, v), block = draw_effects(data, point, rng), data.blocks[0]
    rows, level, family = block.rows, block.linear[0], block.family
    assert isinstance(family, Observation)
    eta, scores = (
        level.centre(point)[component[rows.subject], np.arange(rows.n_rows)],
        np.empty(rows.n_rows),
    )
    for run, batch in data.batches(point):
        loading = data.factor(batch).loadings(data.random_design(level), rows)
        own = eta + np.einsum("qr,qr->r", loading, rows.spread(v))
        is_own = np.isin(component, np.arange(point.n_components)[run])[rows.subject]
        scores[is_own] = family.draw(batch.working(block.groups), block.response, own, rng)[is_own]
    return scores


def take_subjects(model: Model, subjects: IntArray, weights: FloatArray) -> Rows:
    """Some of a model's subjects as a data set of their own, in which a repeat is a new subject.

    They are numbered as in ``model.grouped``, so each may be a whole family.
    """
    rows, members = model.rows, members_of(model.grouped)
    drawn = Segments(members.counts[subjects]).subject
    subjects, weights = members.rows_of(subjects), weights[drawn]
    segments = Segments(np.bincount(rows.subject, minlength=len(rows.ids)))
    taken = segments.rows_of(subjects)
    columns = {name: column[taken] for name, column in rows._columns.items()}
    for family in (x for x in model.design.groupings if x.kind == "family"):
        codes = np.repeat(drawn, segments.counts[subjects])
        columns[family.columns[-1]] = Labels(codes, tuple(range(drawn[-1] + 1)))
    return Rows(
        y=None if rows.y is None else rows.y[taken],
        trials=None if rows.trials is None else rows.trials[taken],
        matrices={part: matrix.T.take(taken, axis=1).T for part, matrix in rows.matrices.items()},
        offset=None if rows.offset is None else rows.offset[taken],
        subject=np.repeat(np.arange(len(subjects)), segments.counts[subjects]),
        ids=pd.RangeIndex(len(subjects), name=rows.ids.name),
        positions=np.arange(len(taken)),
        index=pd.RangeIndex(len(taken)),
        weights=weights,
        n_dropped=0,
        dropped_by_column={},
        n_subjects_dropped=0,
        _columns=columns,
        _group=rows._group,
        follow_up=rows.follow_up and rows.follow_up.take(subjects),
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


def simulated_rows(model: Model, point: Point, rng: np.random.Generator) -> Rows:
    """The model's rows with new scores, for ``model.with_rows``.

    A subject with a frequency weight becomes that many subjects, each with its own draws.
    """
    rows, design = model.rows, model.design
    if design.freq_weights:
        subjects = np.repeat(np.arange(len(model.repeats)), np.rint(model.repeats).astype(np.intp))
        rows = take_subjects(model, subjects, np.ones(len(subjects)))
    return with_scores(design, rows, draw_scores(model.structure.scores(rows), point, rng))
