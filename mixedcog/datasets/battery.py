"""A multicentre cohort with a battery of tests, questionnaire items, deaths and dropout."""

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.datasets.common import CUTS, attendance, check_count, planned_ages

_DEFAULT_SEED = 3
_YEARS_OF_FOLLOW_UP = 18.0
_EFFECTS_COVARIANCE = np.array([[1.5, -0.2], [-0.2, 0.5]])
_CENTRE_SD = 0.5
_VISIT_SD = 0.4
_LEVEL_ON_HAZARD = -0.5

# Each test's error SD, the SD of its own intercept, and what it adds for men.
_TESTS = {"mmse": (1.0, 0.4, 0.0), "bvrt": (1.3, 0.6, 0.4), "ist": (0.8, 0.7, -0.4)}
# Each item's error SD and cuts.
_ITEMS = {
    "item1": (1.0, [-5.0, -3.5, -2.0]),
    "item2": (1.2, [-4.0, -2.5, -1.0]),
    "item3": (0.8, [-3.0, -1.5, 0.0]),
    "item4": (1.5, [-2.0, -0.5, 1.0]),
    "item5": (1.0, [-2.0]),
    "item6": (2.0, [0.0]),
}


def battery_cohort(
    n_subjects: int = 500, seed: int = _DEFAULT_SEED, n_centres: int = 20
) -> pd.DataFrame:
    """Simulate a battery of tests in older adults from several centres, some of whom die.

    One latent level drives three tests, six items, a timed test and the hazard of
    death. Education raises that level and leaves its decline alone.

    Parameters
    ----------
    n_subjects : int
        Number of subjects. Each has 1 to 8 visits, about 5 on average.
    seed : int
        Seed of the random draws. The global random state is not used.
    n_centres : int
        Number of centres, to which subjects are allotted at random.

    Returns
    -------
    DataFrame
        One row a visit, sorted by subject and wave, with no missing values.

        ======================  ====================================================
        ``id``                  subject, from 1
        ``centre``              centre, from 1
        ``wave``                visit, from 1; 2.5 years apart, give or take 0.25
        ``age``                 years; between 65 and 80 at entry
        ``educ``                1 for those with a school diploma, else 0
        ``sex``                 category, ``"female"`` or ``"male"``
        ``mmse``                global cognition, 0 to 30, with a marked ceiling
        ``bvrt``                visual memory, 0 to 15
        ``ist``                 verbal fluency, 0 to 40
        ``item1`` to ``item4``  graded items, 0 to 3
        ``item5``, ``item6``    items passed (1) or failed (0)
        ``tmt``                 seconds to finish a timed test; more is worse
        ``entry``               age at the first visit
        ``exit``                age at death, or 18 years after entry
        ``died``                1 if ``exit`` is the age at death, else 0
        ======================  ====================================================

    Notes
    -----
    With ``t = (age - 65) / 10``, the latent level is ::

        level = -1.2 t + 1.3 educ + u0 + u1 t + c

    where ``(u0, u1)`` is normal with variances 1.5 and 0.5 and covariance -0.2, and
    the centre's effect ``c`` has variance 0.25. Sex and ``t:educ`` have no effect.
    Each visit adds a good or a bad day, of variance 0.16, which all its scores share.

    A test or item adds its own normal error, and its score is the number of its cuts
    below the sum. The three tests have the cuts of :func:`ageing_cohort`, and also add
    an intercept of their own for each subject, and an effect of sex.

    =========  ========  ==================  =======  ==============
    Score      Error SD  Own intercept's SD  For men  Cuts
    =========  ========  ==================  =======  ==============
    ``mmse``   1         0.4                 0
    ``bvrt``   1.3       0.6                 0.4
    ``ist``    0.8       0.7                 -0.4
    ``item1``  1                                      -5, -3.5, -2
    ``item2``  1.2                                    -4, -2.5, -1
    ``item3``  0.8                                    -3, -1.5, 0
    ``item4``  1.5                                    -2, -0.5, 1
    ``item5``  1                                      -2
    ``item6``  2                                      0
    =========  ========  ==================  =======  ==============

    ``tmt`` is ``60 - 5 (level + day) + 8 sinh(arcsinh(z) + 0.6)``, with ``z`` standard
    normal, to a tenth of a second and at least 1: a sinh-arcsinh score with ``sigma`` 8,
    ``nu`` 0.6 and ``tau`` 1.

    From age 65 the yearly hazard of death is ``exp(-4.3 + 0.4 t + 0.4 male - 0.5 level)``.
    Of those alive at 65, 60% have the diploma and 40% are men. Each is invited at an age
    uniform between 65 and 80, and enters only if still alive: entry is delayed.

    After each visit a subject stops coming, with log odds
    ``-2.8 + 0.08 (age - 80) + 0.06 (26 - mmse)``. Their death is still recorded.

    Examples
    --------
    >>> battery_cohort()["centre"].nunique()
    20
    """
    check_count("n_subjects", n_subjects)
    check_count("n_centres", n_centres)
    rng = np.random.default_rng(seed)
    centre_effects = _CENTRE_SD * rng.standard_normal(n_centres)
    entrants = _entrants(n_subjects, centre_effects, rng)
    while len(entrants) < n_subjects:
        entrants = pd.concat([entrants, _entrants(n_subjects, centre_effects, rng)])
    people = {name: values.to_numpy()[:n_subjects] for name, values in entrants.items()}

    age = planned_ages(people["entry"][:, None], rng)
    level = people["at_65"][:, None] + people["slope"][:, None] * (age - 65) / 10
    scores = _scores(level + _VISIT_SD * rng.standard_normal(age.shape), people["male"], rng)
    end = np.round(people["entry"] + _YEARS_OF_FOLLOW_UP, 2)
    seen = attendance(-2.8 + 0.08 * (age - 80) + 0.06 * (26 - scores["mmse"]), rng)
    subject, wave = np.nonzero(seen & (age < people["death"][:, None]))
    columns = {
        "id": subject + 1,
        "centre": people["centre"][subject] + 1,
        "wave": wave + 1,
        "age": age[subject, wave],
        "educ": people["educ"][subject],
        "sex": pd.Categorical.from_codes(people["male"][subject], pd.Index(["female", "male"])),
        **{name: values[subject, wave] for name, values in scores.items()},
        "entry": age[subject, 0],
        "exit": np.minimum(people["death"], end)[subject],
        "died": (people["death"] < end).astype(np.int64)[subject],
    }
    return pd.DataFrame(columns, copy=False)


def _entrants(n: int, centre_effects: FloatArray, rng: np.random.Generator) -> pd.DataFrame:
    """Of ``n`` people alive at 65, those who live to the age at which they are invited."""
    centre = rng.integers(len(centre_effects), size=n)
    educ = (rng.random(n) < 0.6).astype(np.int64)
    male = (rng.random(n) < 0.4).astype(np.int64)
    effects = rng.standard_normal((n, 2)) @ np.linalg.cholesky(_EFFECTS_COVARIANCE).T
    at_65 = 1.3 * educ + effects[:, 0] + centre_effects[centre]
    slope = -1.2 + effects[:, 1]
    # The log hazard is linear in age, so the cumulative hazard inverts in closed form.
    start = np.exp(-4.3 + 0.4 * male + _LEVEL_ON_HAZARD * at_65)
    growth = (0.4 + _LEVEL_ON_HAZARD * slope) / 10
    reach = growth * rng.exponential(size=n) / start
    mortal = reach > -1  # a falling hazard may never add up to the draw
    years = np.where(mortal, np.log1p(np.where(mortal, reach, 0)) / growth, np.inf)
    people = pd.DataFrame(
        {
            "centre": centre,
            "educ": educ,
            "male": male,
            "at_65": at_65,
            "slope": slope,
            "entry": np.round(rng.uniform(65, 80, n), 2),
            "death": np.round(65 + years, 2),
        }
    )
    return people[people["death"] > people["entry"]]


def _scores(
    level: FloatArray, male: IntArray, rng: np.random.Generator
) -> dict[str, FloatArray | IntArray]:
    """Every score at every planned visit, each (subjects, waves)."""
    scores: dict[str, FloatArray | IntArray] = {}
    for test, (error_sd, own_sd, for_men) in _TESTS.items():
        own = own_sd * rng.standard_normal(len(male)) + for_men * male
        error = error_sd * rng.standard_normal(level.shape)
        scores[test] = np.searchsorted(CUTS[test], level + own[:, None] + error)
    for item, (error_sd, cuts) in _ITEMS.items():
        scores[item] = np.searchsorted(cuts, level + error_sd * rng.standard_normal(level.shape))
    skewed = np.sinh(np.arcsinh(rng.standard_normal(level.shape)) + 0.6)
    scores["tmt"] = np.maximum(np.round(60 - 5 * level + 8 * skewed, 1), 1)
    return scores
