"""A cohort of older adults drawn from a probit threshold model."""

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.datasets.common import CUTS, attendance, check_count, planned_ages

_DEFAULT_SEED = 12
_SLOPE = -1.2
_EDUCATION_EFFECT = 1.3
_EFFECTS_COVARIANCE = np.array([[1.5, -0.3], [-0.3, 0.5]])


def ageing_cohort(n_subjects: int = 500, seed: int = _DEFAULT_SEED) -> pd.DataFrame:
    """Simulate four cognitive tests in a cohort of older adults.

    Education raises the level of cognition and leaves its decline alone. The
    educated sit nearer the ceiling of the MMSE, where a point is worth more, so
    a linear mixed model wrongly finds that they decline more slowly.

    Parameters
    ----------
    n_subjects : int
        Number of subjects. Each has 1 to 8 visits, about 5.6 on average.
    seed : int
        Seed of the random draws. The global random state is not used.

    Returns
    -------
    DataFrame
        One row a visit, sorted by subject and wave, with no missing values.

        ========  ==============================================================
        ``id``    subject, from 1
        ``wave``  visit, from 1; waves are 2.5 years apart, give or take 0.25
        ``age``   years; uniform between 65 and 80 at entry
        ``educ``  1 for the 60% with a school diploma, else 0
        ``sex``   category, ``"female"`` (60%) or ``"male"``
        ``mmse``  global cognition, 0 to 30, with a marked ceiling
        ``bvrt``  visual memory, 0 to 15, with a mild ceiling
        ``ist``   verbal fluency, 0 to 40, with equal steps
        ``calc``  serial subtraction, 0 to 5, with over half at the ceiling
        ========  ==============================================================

    Notes
    -----
    With ``t = (age - 65) / 10``, the latent level is ::

        -1.2 t + 1.3 educ + u0 + u1 t

    where ``(u0, u1)`` is normal with variances 1.5 and 0.5 and covariance -0.3.
    Sex and ``t:educ`` have no effect. With age in years, the coefficient of
    ``age`` is -0.12, the variances are 26.525 and 0.005, and the covariance is
    -0.355.

    Each test adds its own standard normal error to that level, and its score is
    the number of its cuts that lie below the sum. On the scale of ``t`` they are:

    - ``mmse``: 17 equally spaced from -7 to -4.6, then -4.4, -4.2, -4, -3.75,
      -3.5, -3.2, -2.8, -2.4, -1.9, -1.3, -0.6, 0.4, 1.6
    - ``bvrt``: 8 equally spaced from -7 to -3.5, then -2.8, -2.1, -1.3, -0.5,
      0.4, 1.4, 2.8
    - ``ist``: 40 equally spaced from -8 to 3.7
    - ``calc``: -5, -3.8, -3, -2.3, -1.3

    After each visit a subject leaves for good, with log odds
    ``-2.0 + 0.08 (age - 80) + 0.06 (26 - mmse)``. Dropout is thus missing at
    random for ``mmse``. The other tests are correlated with ``mmse``, so for
    one of them alone that holds only approximately.

    Examples
    --------
    >>> ageing_cohort()["id"].nunique()
    500
    """
    visits, _ = _simulate(n_subjects, seed)
    return visits


def _simulate(n_subjects: int, seed: int) -> tuple[pd.DataFrame, FloatArray]:
    """The visits, and the latent level plus error behind each MMSE score."""
    check_count("n_subjects", n_subjects)
    rng = np.random.default_rng(seed)
    educ = (rng.random(n_subjects) < 0.6).astype(np.int64)
    male = (rng.random(n_subjects) < 0.4).astype(np.int8)
    age = planned_ages(rng.uniform(65, 80, (n_subjects, 1)), rng)
    level = _latent_levels(age, educ, rng)

    # Dropout looks at the MMSE, so that test is drawn at every planned visit.
    latent_mmse = level + rng.standard_normal(level.shape)
    mmse = np.searchsorted(CUTS["mmse"], latent_mmse)
    seen = attendance(-2.0 + 0.08 * (age - 80) + 0.06 * (26 - mmse), rng)

    subject, wave = np.nonzero(seen)
    level = level[seen]
    columns = {
        "id": subject + 1,
        "wave": wave + 1,
        "age": age[seen],
        "educ": educ[subject],
        "sex": pd.Categorical.from_codes(male[subject], pd.Index(["female", "male"])),
        "mmse": mmse[seen],
    }
    for test in ("bvrt", "ist", "calc"):
        columns[test] = np.searchsorted(CUTS[test], level + rng.standard_normal(level.size))
    return pd.DataFrame(columns, copy=False), latent_mmse[seen]


def _latent_levels(age: FloatArray, educ: IntArray, rng: np.random.Generator) -> FloatArray:
    effects = rng.standard_normal((len(age), 2)) @ np.linalg.cholesky(_EFFECTS_COVARIANCE).T
    at_65 = _EDUCATION_EFFECT * educ + effects[:, 0]
    slope = _SLOPE + effects[:, 1]
    level: FloatArray = at_65[:, None] + slope[:, None] * (age - 65) / 10
    return level
