"""Further rows of subjects whose Gaussian vectors are already laid out."""

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.block import RandomDesign
from mixedcog.engine.data import GroupedData
from mixedcog.engine.families import Members, members_of
from mixedcog.engine.markov import Markov
from mixedcog.engine.segments import columns
from mixedcog.engine.sources import Source
from mixedcog.params.layout import Point


def new_loadings(
    data: GroupedData, batch: Point, new: GroupedData, person: IntArray
) -> tuple[FloatArray, FloatArray]:
    """How the latent level of some new rows depends on the vectors of ``data``.

    Parameters
    ----------
    new : GroupedData
        The rows, each as its own subject.
    person : ndarray
        Whose each is, among the people of ``data``.

    Returns
    -------
    loadings : ndarray, shape (q, rows)
    variance : ndarray, shape (rows,)
        Of the effects that the vector lacks, such as that of a new visit.
    """
    members, random = members_of(data), new.blocks[0].linear[0].random
    unit, rows = members.subject[person], np.arange(len(person))
    loadings, variance = np.zeros((data.n_random, len(rows))), np.zeros(len(rows))
    targets = {source.name: source for source in new.sources}
    for source in (source for source in data.sources if source.name in random):
        values = batch.local[0, batch.layout.where(source.groups)]
        own, owner, slot = source, unit, np.zeros_like(rows)
        if isinstance(source, Members):
            own, owner, slot = source.own, person, person - members.starts[unit]
        found, left = _of_source(own, values, targets[source.name], random[source.name], owner)
        loadings[data.columns[source.name]][slot * own.size + np.c_[: own.size], rows] = found
        variance += left
    for name in random.keys() - data.columns.keys():
        values = batch.local[0, batch.layout.where(targets[name].groups)]
        variance += (random[name].design[0] * targets[name].spread(values)) ** 2
    return loadings, variance


def _of_source(
    source: Source, values: FloatArray, target: Source, random: RandomDesign, owner: IntArray
) -> tuple[FloatArray, FloatArray | float]:
    design, slot = random
    if isinstance(source, Markov):
        assert isinstance(target, Markov)
        loadings, variance = source.elsewhere(values, target.places[0], owner)
        return design * loadings, design[0] ** 2 * variance
    z, entries = np.zeros((source.size, len(owner))), source.factor(values)
    first = 0 if slot is None else slot * len(design)
    z[first + np.c_[: len(design)], np.arange(len(owner))] = design
    factor = entries.dense(entries.value)
    if factor.shape[-1] == 1:
        return factor[..., 0].T @ z, 0.0
    return np.einsum("abr,ar->br", columns(factor, owner), z), 0.0
