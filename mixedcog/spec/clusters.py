"""The outermost groups of subjects, drawn whole as a bootstrap needs them."""

from dataclasses import replace

import numpy as np

from mixedcog._typing import IntArray
from mixedcog.engine.segments import Segments
from mixedcog.formula import Rows
from mixedcog.formula.labels import Labels
from mixedcog.spec.draws import take_subjects
from mixedcog.spec.model import Model
from mixedcog.spec.outer_groups import OuterGroups, clusters, fitted_labels


def cluster_of(model: Model, part: OuterGroups, purpose: str) -> IntArray:
    """The independent unit of each subject, or family, that has a score."""
    found = np.zeros(len(model.repeats), dtype=np.intp)
    found[model.unit] = clusters(part, model.rows, purpose)
    return found


def drawn_clusters(
    model: Model, part: OuterGroups, rng: np.random.Generator
) -> tuple[IntArray, Rows]:
    """The subjects of clusters drawn with replacement, and their rows. A repeat is a new group."""
    cluster = cluster_of(model, part, "Bootstrap samples")
    members = Segments(np.bincount(cluster))
    drawn = rng.integers(len(members.counts), size=len(members.counts))
    subjects = np.argsort(cluster, kind="stable")[members.rows_of(drawn)]
    rows = take_subjects(model, subjects, model.grouped.weights[subjects])
    n_rows = np.bincount(model.unit, minlength=len(cluster))[subjects]
    draw, columns = Segments(members.counts[drawn]).subject.repeat(n_rows), dict(rows._columns)
    for grouping, count in zip(part.groupings, part.counts, strict=True):
        pairs = draw * count + fitted_labels(rows, grouping).codes
        levels, codes = np.unique(pairs, return_inverse=True)
        columns[grouping.columns[-1]] = Labels(codes, tuple(range(len(levels))))
    return subjects, replace(rows, _columns=columns)
