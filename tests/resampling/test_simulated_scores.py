"""Simulated scores, against moments and probabilities worked out from the reported parameters."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit

import mixedcog as mc
from mixedcog.spec.draws import draw_scores, simulated_rows

N = 40_000


@pytest.fixture(scope="module")
def data(cohort):
    return cohort.assign(t=(cohort["age"] - 75) / 10).dropna()


@pytest.fixture(scope="module")
def threshold(data):
    return mc.latent_process("calc ~ t + educ + (1|id)", data).fit()


def two_visits(**columns):
    """Every subject's first visit and then every second one, so that ids are not in runs."""
    return pd.DataFrame({"id": np.tile(np.arange(N), 2), "t": np.repeat([0.0, 1.0], N), **columns})


def test_normal_draws_have_the_models_mean_and_covariance(data):
    res = mc.mixed_gamlss("ist ~ t + (t|id)", data, family="normal", sigma="t").fit()
    y = res.simulate(two_visits(), rng=0).to_numpy().reshape(2, N)
    z, p = np.array([[1.0, 0.0], [1.0, 1.0]]), res.params
    sigma = np.exp(z @ p[["log(sigma):Intercept", "log(sigma):t"]])
    assert_allclose(y.mean(axis=1), z @ p[["Intercept", "t"]], atol=4 * y.std() / N**0.5)
    assert_allclose(np.cov(y), z @ res.cov_re.to_numpy() @ z.T + np.diag(sigma**2), rtol=0.04)


def test_threshold_draws_have_the_models_probabilities(threshold):
    y = threshold.simulate(two_visits(educ=1), rng=1).iloc[N:]
    p = threshold.params
    below = stats.norm.cdf(
        threshold.thresholds, p["t"] + p["educ"], np.sqrt(1 + p["var(Intercept)"])
    )
    expected = N * np.diff(below, prepend=0, append=1)
    assert stats.chisquare(y.value_counts().sort_index(), expected).pvalue > 0.001


def test_a_subject_keeps_one_mass_point(data):
    res = mc.mixed_gamlss(
        "bvrt ~ t + (1|id)", data, family="binomial", score_range=(0, 15), mixing=mc.MassPoints(2)
    ).fit()
    y = res.simulate(two_visits(), rng=2).to_numpy().reshape(2, N)
    p = res.params
    masses = np.array([1 - p["mass(point2)"], p["mass(point2)"]])
    levels = p[["point1:Intercept", "point2:Intercept"]].to_numpy()
    means = 15 * expit(levels + p["t"] * np.array([[0], [1]]))
    assert_allclose(y.mean(axis=1), means @ masses, atol=0.05)
    assert_allclose(np.cov(y)[0, 1], np.cov(means, aweights=masses, ddof=0)[0, 1], rtol=0.06)


def test_stated_parameters_with_membership_need_no_fit():
    visits = two_visits(x=np.tile(np.arange(N) % 2, 2), y=np.arange(2 * N) / N)
    mixing = mc.LatentClasses(2, membership="x")
    model = mc.mixed_gamlss("y ~ 1", visits, family="normal", groups="id", mixing=mixing)
    stated = {
        "class1:Intercept": 0,
        "class2:Intercept": 100,
        "log(sigma):Intercept": 0,
        "logit(class2):Intercept": -1,
        "logit(class2):x": 1.5,
    }
    y = draw_scores(model.grouped, model.point_of(stated), np.random.default_rng(3))
    second = (y > 50).reshape(N, 2)
    assert_array_equal(second[:, 0], second[:, 1])
    assert_allclose(second[:, 0].reshape(-1, 2).mean(axis=0), expit([-1, 0.5]), atol=0.013)


def test_scores_follow_the_users_rows(data):
    messy = data.sample(frac=1, random_state=0).set_axis(np.arange(len(data)) // 2)
    messy["y"] = 1000 * messy["t"] + messy["ist"]
    messy.iloc[::7, messy.columns.get_loc("t")] = np.nan
    res = mc.mixed_gamlss("y ~ t + (1|id)", messy, family="normal").fit()
    fitted, new = res.simulate(rng=0), res.simulate(messy.drop(columns="y"), rng=0)
    assert fitted.name == new.name == "y"
    assert new.index.equals(messy.index)
    assert_array_equal(new.isna(), messy["t"].isna())
    pd.testing.assert_series_equal(fitted, new.dropna())
    assert np.abs(fitted.to_numpy() - messy.dropna()["y"].to_numpy()).max() < 60


def test_categories_come_back_as_labels(data):
    bands = pd.cut(data["mmse"], [-1, 23, 27, 30], labels=["low", "middle", "high"])
    res = mc.latent_process("band ~ t + (1|id)", data.assign(band=bands)).fit()
    y = res.simulate(rng=0)
    assert y.dtype == bands.dtype
    assert_allclose(*(x.value_counts(normalize=True, sort=False) for x in (y, bands)), atol=0.05)
    new = pd.DataFrame({"id": [1, 1], "t": [0.0, np.nan]})
    assert res.simulate(new, rng=0).isna().tolist() == [False, True]


def test_each_row_has_its_own_number_of_items(data):
    res = mc.mixed_gamlss(
        "cbind(bvrt, n - bvrt) ~ t + (1|id)", data.assign(n=15), family="binomial"
    )
    new = pd.DataFrame({"id": [3, 2, 1], "t": 0.0, "n": [10_000, np.nan, 2]})
    many, unknown, few = res.fit().simulate(new, rng=0)
    assert many > 1000
    assert np.isnan(unknown)
    assert few <= 2


def test_a_seed_repeats_and_a_generator_moves_on(threshold):
    rng = np.random.default_rng(5)
    first, second = threshold.simulate(rng=rng), threshold.simulate(rng=rng)
    assert first.equals(threshold.simulate(rng=5))
    assert not first.equals(second)


def test_new_data_is_checked(threshold, data):
    assert threshold.simulate(data.iloc[:0], rng=0).empty
    assert threshold.simulate(data.assign(t=np.nan), rng=0).isna().all()
    with pytest.raises(ValueError, match="'id'"):
        threshold.simulate(data.drop(columns="id"))
    with pytest.raises(TypeError, match="rng must be"):
        threshold.simulate(rng="seed")


def test_frequency_weights_become_separate_subjects(data):
    weighted = data.assign(w=data["id"] % 3 + 1)
    repeated = pd.concat(
        [weighted[weighted["w"] > k].assign(id=lambda d, k=k: 3 * d["id"] + k) for k in range(3)]
    )
    formula = "ist ~ t + (1|id)"
    models = (
        mc.latent_process(formula, weighted, link="linear", freq_weights="w"),
        mc.latent_process(formula, repeated, link="linear"),
    )
    params = models[0].fit().params
    rows = [simulated_rows(m, m.point_of(params), np.random.default_rng(0)) for m in models]
    assert_allclose(rows[0].y, rows[1].y)
    assert_array_equal(rows[0].frame["ist"], rows[0].y)
    assert models[0].with_rows(rows[0]).fit().n_groups == repeated["id"].nunique()
