"""How the level that several tests share is distributed over the fitted visits."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from mixedcog._typing import FloatArray
from mixedcog.engine.data import GroupedData
from mixedcog.numerics.threads import numerical_work
from mixedcog.params.group import MEMBERSHIP
from mixedcog.params.layout import Point
from mixedcog.results.fit import Fit

#: Levels, in SDs from their mean.
GRID = np.linspace(-7.0, 7.0, 281)
_STEP = 1e-6
_MOST_VISITS = 2_000


class CommonLevel(NamedTuple):
    """A distribution in working units.

    Attributes
    ----------
    moments : ndarray
        Its mean and SD.
    jacobian : ndarray, shape (2, size)
        Their derivatives in the working parameters.
    masses : ndarray, shape (C, len(GRID))
        The probability of each component and of a level near each of ``GRID``.
    """

    moments: FloatArray
    jacobian: FloatArray
    masses: FloatArray


def _normals(data: GroupedData, point: Point) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The weight, centre and SD of the level in each component and row."""
    rows, level = data.blocks[0].rows, data.blocks[0].linear[0]
    centre, z = level.centre(point), data.random_design(level)
    spread = np.empty_like(centre)
    for run, batch in data.batches(point):
        spread[run] = np.linalg.norm(data.factor(batch).loadings(z, rows), axis=0)
    shares = np.exp(data.log_prior(point)) if point.n_components > 1 else np.ones((1, 1))
    weights = rows.spread(shares * data.weights)
    return weights / weights.sum(), centre, spread


def _moments(data: GroupedData, point: Point) -> FloatArray:
    weights, centre, spread = _normals(data, point)
    mean = (weights * centre).sum()
    return np.array([mean, np.sqrt((weights * ((centre - mean) ** 2 + spread**2)).sum())])


def _learn(fit: Fit) -> CommonLevel:
    point, layout = fit.point, fit.point.layout
    data = replace(fit.model.grouped, blocks=fit.structure.whole.scores(fit.model.rows).blocks)
    moments, jacobian = _moments(data, point), np.zeros((2, layout.size))
    groups = [x for source in data.sources for x in source.groups]
    for name in dict.fromkeys([*data.blocks[0].linear[0].groups, *groups, MEMBERSHIP]):
        for k in range(layout.size)[layout.slices[name]]:
            moved = Point(layout, point.theta + _STEP * (np.arange(layout.size) == k))
            jacobian[:, k] = (_moments(data, moved) - moments) / _STEP

    # Visits at evenly spaced ranks of the level stand for all.
    weights, centre, spread = _normals(data, point)
    order = np.argsort((weights * centre).sum(axis=0) / weights.sum(axis=0))
    step = len(order) // _MOST_VISITS + 1
    weights, centre, spread = (x[:, order[step // 2 :: step]] for x in (weights, centre, spread))
    edges = moments[0] + moments[1] * np.r_[-np.inf, (GRID[1:] + GRID[:-1]) / 2, np.inf]
    masses = np.array(
        [
            np.diff(ndtr((edges[:, None] - at) / np.maximum(sd, 0.02 * moments[1])) @ share)
            for share, at, sd in zip(weights, centre, spread, strict=True)
        ]
    )
    return CommonLevel(moments, jacobian, masses / masses.sum())


def common_level(fit: Fit) -> CommonLevel:
    """The distribution, which the fit keeps so that it outlives the data."""
    if "common_level" not in fit.kept:
        with numerical_work():
            fit.kept["common_level"] = [values.tolist() for values in _learn(fit)]
    return CommonLevel(*map(np.array, fit.kept["common_level"]))
