"""What the simulated cohorts share: the tests' cuts, the visits and dropout."""

from numbers import Integral

import numpy as np
from scipy.special import expit

from mixedcog._typing import BoolArray, FloatArray

_N_WAVES = 8
_YEARS_BETWEEN_WAVES = 2.5

# The cut at position c separates score c from score c + 1.
CUTS = {
    "mmse": np.r_[
        np.linspace(-7.0, -4.6, 17),
        [-4.4, -4.2, -4.0, -3.75, -3.5, -3.2, -2.8, -2.4, -1.9, -1.3, -0.6, 0.4, 1.6],
    ],
    "bvrt": np.r_[np.linspace(-7.0, -3.5, 8), [-2.8, -2.1, -1.3, -0.5, 0.4, 1.4, 2.8]],
    "ist": np.linspace(-8.0, 3.7, 40),
    "calc": np.array([-5.0, -3.8, -3.0, -2.3, -1.3]),
}


def check_count(name: str, value: int) -> None:
    """Refuse a size that is not a positive whole number."""
    if not isinstance(value, Integral) or value < 1:
        raise ValueError(f"{name} must be a whole number, at least 1; got {value!r}.")


def planned_ages(entry: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Age at every wave, (subjects, waves), had nobody left. ``entry`` is (subjects, 1)."""
    delay = rng.uniform(-0.25, 0.25, (len(entry), _N_WAVES))
    delay[:, 0] = 0
    return np.round(entry + _YEARS_BETWEEN_WAVES * np.arange(_N_WAVES) + delay, 2)


def attendance(log_odds_of_leaving: FloatArray, rng: np.random.Generator) -> BoolArray:
    """Which planned visits took place: the first, and each until the subject leaves."""
    stays = rng.random(log_odds_of_leaving.shape) >= expit(log_odds_of_leaving)
    seen = np.ones(stays.shape, dtype=bool)
    seen[:, 1:] = np.logical_and.accumulate(stays[:, :-1], axis=1)
    return seen
