"""Weighted sums of population predictions over very many rows."""

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.data import GroupedData
from mixedcog.response import Response
from mixedcog.results.estimand import Estimand
from mixedcog.results.marginal import Marginal
from mixedcog.results.quantities import Quantity
from mixedcog.results.targets import chunks

#: From this many rows that are alike to the family, their sum is taken by interpolation.
MANY_ROWS = 256


def _kinds(response: Response) -> IntArray:
    """A number for each row, shared by those with the same items and scale parameters."""
    key = np.zeros(len(response.y)) if response.trials is None else response.trials
    for k, column in enumerate(x for design in response.designs.values() for x in design):
        key = key + np.sqrt(k + np.pi) * column
    return pd.factorize(key.round(11))[0]


def totals(quantity: Quantity, data: GroupedData, cell: IntArray, weights: FloatArray) -> Estimand:
    """A quantity of one value a row, summed over the rows of each cell, from 0 up."""
    point, count = quantity.fit.point, int(cell.max()) + 1
    value, jacobian = np.zeros(count), np.zeros((point.layout.size, count))
    group = _kinds(data.blocks[0].response) * count + cell
    is_left = np.ones(len(cell), dtype=bool)
    for label in np.flatnonzero(np.bincount(group) >= MANY_ROWS):
        rows = np.flatnonzero(group == label)
        alike = data if len(rows) == len(cell) else data.take(rows)
        if (found := Marginal(alike, point).total(quantity, weights[rows])) is not None:
            value[label % count] += found.value
            jacobian[:, label % count] += found.jacobian
            is_left[rows] = False
    left = np.flatnonzero(is_left)
    for run in chunks(len(left), point.n_components * point.layout.size):
        rows = left[run]
        found = Marginal(data.take(rows), point).average(quantity, True)
        np.add.at(value, cell[rows], found.value[0] * weights[rows])
        np.add.at(jacobian.T, cell[rows], (found.jacobian[:, 0] * weights[rows]).T)
    return Estimand(value, jacobian)
