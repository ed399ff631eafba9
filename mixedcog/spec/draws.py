"""New data from a model: simulated scores, and subjects taken again."""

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
from mixedcog.spec.event.part import event_of, with_membership
from mixedcog.spec.event.paths import draw_events, uncensored, without_lost_visits
from mixedcog.spec.model import Model
from mixedcog.spec.outer_groups import with_new_groups
from mixedcog.spec.structure import Structure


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
    return _given_effects(data, point, *draw_effects(data, point, rng), rng)


@numerical_work()
def draw_tests(
    structure: Structure,
    rows: Rows,
    point: Point,
    rng: np.random.Generator,
    given: tuple[IntArray, FloatArray] | None = None,
) -> dict[str, FloatArray]:
    """``draw_scores`` of every test in every row, by name. A subject's tests share effects.

    Their components, and the first of their Gaussian effects, may be ``given``.
    """
    structure = with_new_groups(structure, rows, point, rng)
    tests = [structure.of_test(k) for k in range(len(structure.design.tests) or 1)]
    places, scores, effects = replace(rows, y=None), {}, None
    for test in tests:
        data = test.scores(places)
        if effects is None:
            effects = draw_effects(data, point, rng)
            if given is not None:
                effects[0][:], effects[1][: len(given[1])] = given
        scores[test.design.response_name] = _given_effects(data, point, *effects, rng)
    return scores


def _given_effects(
    data: GroupedData, point: Point, component: IntArray, v: FloatArray, rng: np.random.Generator
) -> FloatArray:
    block = data.blocks[0]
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
    every = design.test_levels or {design.response_name: design.response_levels}
    for (name, levels), own in zip(every.items(), y.reshape(len(y), -1).T, strict=True):
        if name in design.response_columns:
            codes = np.nan_to_num(own, nan=-1).astype(np.intp)
            columns[name] = own if levels is None else Labels(codes, levels, ordered=True)
    return replace(rows, y=y, _columns=columns)


def simulated_rows(model: Model, point: Point, rng: np.random.Generator) -> Rows:
    """The model's rows with new scores and any new events, for ``model.with_rows``.

    A subject with a frequency weight becomes that many subjects, each with its own draws.
    """
    rows, design = model.rows, model.design
    if design.freq_weights:
        subjects = np.repeat(np.arange(len(model.repeats)), np.rint(model.repeats).astype(np.intp))
        rows = take_subjects(model, subjects, np.ones(len(subjects)))
    structure, effects, part = model.structure, None, event_of(model.structure.parts)
    if part and rows.follow_up:
        data = with_membership(structure.scores(rows), structure, rows.follow_up)
        effects, fates = draw_events(
            part, structure, data, point, uncensored(rows.follow_up, rng), rng
        )
        rows = replace(rows, follow_up=fates)
    assert rows.y is not None
    drawn = np.column_stack(list(draw_tests(structure, rows, point, rng, effects).values()))
    rows = with_scores(
        design, rows, np.where(np.isnan(rows.y), np.nan, drawn.reshape(rows.y.shape))
    )
    return without_lost_visits(part, rows) if part else rows
