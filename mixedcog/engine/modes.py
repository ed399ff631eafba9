"""Each subject's posterior mode."""

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.panel import Panel
from mixedcog.numerics import stacked
from mixedcog.observation.base import Observation, Predictor

_MAX_STEPS = 60


def find_modes(
    observation: Observation,
    predictors: list[Predictor],
    panel: Panel,
    level: FloatArray,
    loading: FloatArray,
    start: FloatArray,
    tolerance: float,
) -> tuple[FloatArray, FloatArray]:
    """Maximise the density of standard normal v, where ``eta = level + loading' v``.

    Parameters
    ----------
    level : ndarray, shape (C, rows)
    loading : ndarray, shape (q, rows)
    start : ndarray, shape (q, C, n)
    tolerance : float
        The squared last step, in posterior standard deviations.

    Returns
    -------
    modes : ndarray, shape (q, C, n)
    precision : ndarray, shape (q, q, C, n)
    """
    rows, columns = np.tril_indices(len(loading))
    products = (loading[rows] * loading[columns])[:, None]
    symmetric = np.zeros((len(loading),) * 2, dtype=np.intp)
    symmetric[rows, columns] = symmetric[columns, rows] = np.arange(len(rows))

    def newton(v: FloatArray) -> list[FloatArray]:
        eta = level + np.einsum("ar,acr->cr", loading, panel.spread(v))
        density = observation.density(eta, predictors, panel.scores)
        first, second = density.derivatives(False)
        value = panel.total(density.log) - 0.5 * (v * v).sum(axis=0)
        gradient = panel.total(loading[:, None] * first[0]) - v
        # Where a row's density is convex, ignoring it keeps the step uphill.
        bend = panel.total(products * np.maximum(-second[0, 0], 0.0))
        precision = stacked.add_identity(bend[symmetric])
        step = np.einsum("abcn,bcn->acn", stacked.invert(precision)[0], gradient)
        decrement = (step * gradient).sum(axis=0)
        return [
            v,
            np.where(np.isfinite(value + decrement), value, -np.inf),
            step,
            decrement,
            precision,
        ]

    state = newton(start)
    if np.isinf(state[1]).any():
        state = newton(np.where(np.isinf(state[1]), 0.0, start))
    length = np.ones(state[1].shape)
    for _ in range(_MAX_STEPS):
        v, value, step, decrement, _ = state
        if not (decrement * length**2 > tolerance).any():
            break
        trial = newton(v + length * step)
        better = trial[1] >= value - 1e-10
        if better.all():
            state = trial
        else:
            state = [np.where(better, new, old) for new, old in zip(trial, state, strict=True)]
        length = np.where(better, np.minimum(4 * length, 1.0), length / 4)
    return state[0] + length * state[2], state[4]
