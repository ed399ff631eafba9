import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr
from statsmodels.regression.mixed_linear_model import MixedLM

from mixedcog.datasets import ageing, ageing_cohort

MAXIMA = {"mmse": 30, "bvrt": 15, "ist": 40, "calc": 5}


@pytest.fixture(scope="module")
def large():
    return ageing_cohort(50_000)


def linear_mixed_model(data, score):
    data = data.assign(y=score, t=(data["age"] - 65) / 10)
    return MixedLM.from_formula("y ~ t*educ", data, re_formula="t", groups="id").fit(reml=False)


def test_columns_and_visits(large):
    assert list(large) == ["id", "wave", "age", "educ", "sex", *MAXIMA]
    assert large.notna().all().all()
    subjects = large.groupby("id")
    assert subjects.ngroups == 50_000
    assert 5.3 < subjects.size().mean() < 5.8
    assert (large["wave"] == subjects.cumcount() + 1).all()
    assert subjects["age"].diff().min() > 1.9
    assert (subjects[["educ", "sex"]].nunique() == 1).all().all()


def test_scores_fill_their_ranges_and_have_ceilings(large):
    for test, maximum in MAXIMA.items():
        assert set(large[test]) == set(range(maximum + 1))
    at_ceiling = (large[list(MAXIMA)] == pd.Series(MAXIMA)).mean()
    assert at_ceiling["calc"] > 0.5 > at_ceiling["mmse"] > 0.08 > at_ceiling["ist"]


def test_the_seed_decides_the_data(cohort):
    pd.testing.assert_frame_equal(ageing_cohort(), cohort)
    assert not ageing_cohort(seed=1).equals(cohort)


@pytest.mark.parametrize(
    ("test", "score", "cut"),
    [("mmse", 29, 1.6), ("mmse", 23, -2.8), ("bvrt", 11, -0.5), ("ist", 20, -2), ("calc", 4, -1.3)],
)
def test_first_visits_follow_the_documented_parameters(large, test, score, cut):
    first = large[large["wave"] == 1]
    t = (first["age"] - 65) / 10
    mean, sd = -1.2 * t + 1.3 * first["educ"], np.sqrt(1 + 1.5 - 0.6 * t + 0.5 * t**2)
    # Three standard errors of a share among 50,000.
    assert_allclose((first[test] <= score).mean(), ndtr((cut - mean) / sd).mean(), atol=0.007)


def test_dropout_follows_the_documented_rule(large):
    visits = large.assign(last=~large.duplicated("id", keep="last")).query("wave < 8")
    visits["risk"] = expit(-2 + 0.08 * (visits["age"] - 80) + 0.06 * (26 - visits["mmse"]))
    by_score = visits.groupby(visits["mmse"] < 24)[["last", "risk"]].mean()
    assert_allclose(by_score["last"], by_score["risk"], atol=0.006)


def test_linear_model_finds_a_slope_effect_that_is_not_there(cohort):
    assert linear_mixed_model(cohort, cohort["mmse"]).pvalues["t:educ"] < 0.001


def test_latent_values_show_no_slope_effect():
    fit = linear_mixed_model(*ageing._simulate(500, ageing._DEFAULT_SEED))
    assert fit.pvalues["t:educ"] > 0.3
    assert_allclose(fit.fe_params[["t", "educ"]], [-1.2, 1.3], atol=0.15)


@pytest.mark.parametrize("n_subjects", [0, -1, 2.5, "many"])
def test_impossible_sizes_are_refused(n_subjects):
    with pytest.raises(ValueError, match="n_subjects must be a whole number"):
        ageing_cohort(n_subjects)
