"""Predictions and bands, against simulation, brute force and published values."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from prediction_cases import MODELS, fit, grid, model_of, visits
from scipy import special, stats

import mixedcog as mc

DRAWS = 20_000


def test_population_means_on_paquid(paquid):
    # From a dense grid over the random effects, to two decimals.
    results = mc.latent_process("MMSE ~ t*CEP + (t|ID)", paquid, score_range=(0, 30)).fit()
    predicted = results.predict({"t": [0, 1, 2, 3] * 2, "CEP": np.repeat([0, 1], 4)})
    expected = [27.43, 25.87, 22.36, 16.71, 28.82, 27.90, 25.75, 21.29]
    assert_allclose(predicted, expected, atol=0.006)


@pytest.mark.parametrize("name", MODELS)
def test_predictions_agree_with_simulated_scores(name):
    results, new = fit(name), grid()
    many = new.loc[new.index.repeat(DRAWS)].assign(id=np.arange(3 * DRAWS))
    scores = results.simulate(many, rng=0).to_numpy().reshape(3, DRAWS)
    if name != "t":
        # A continuous model's mean is that of its scores before they are rounded.
        rounding = 0.03 * getattr(results.structure.observation, "rounds", False)
        allowed = 4 * scores.std(axis=1) / DRAWS**0.5 + rounding
        assert (np.abs(results.predict(new) - scores.mean(axis=1)) < allowed).all()
    if name != "fractional beta":
        chances = results.predict(new, "prob")
        assert_allclose(chances.sum(axis=1), 1.0, atol=1e-8)
        below = (scores[:, :, None] < chances.columns.to_numpy()[:-1] + 0.5).mean(axis=1)
        assert_allclose(chances.cumsum(axis=1).iloc[:, :-1], below, atol=2 / DRAWS**0.5)


def moved_to(results, theta):
    return type(results)(results.model, replace(results.estimate, theta=theta))


@pytest.mark.parametrize("level", ["population", "typical"])
@pytest.mark.parametrize("name", MODELS)
def test_standard_errors_are_the_delta_method(name, level):
    results, new = fit(name), grid()
    theta = results.estimate.theta
    nearby = [
        (moved_to(results, theta + step), moved_to(results, theta - step))
        for step in 1e-4 * results.estimate.root.T
    ]
    for which in ["mean", "latent"] + ["prob"] * (name in ("threshold classes", "tobit", "t")):
        slopes = [
            (up.predict(new, which, level) - down.predict(new, which, level)) / 2e-4
            for up, down in nearby
        ]
        errors = results.get_prediction(new, which, level).se_mean
        assert_allclose(errors, np.linalg.norm(slopes, axis=0), rtol=2e-3, atol=1e-7)


def test_latent_level_and_its_error_follow_from_params():
    results, new = fit("logit threshold"), grid()
    design = np.c_[new.t, new.x, new.t * new.x]
    terms = ["t", "x", "t:x"]
    covariance = results.cov_params().loc[terms, terms].to_numpy()
    frame = results.get_prediction(new, "latent").summary_frame(alpha=0.1)
    assert_allclose(frame["mean"], design @ results.params[terms])
    assert_allclose(frame["mean_se"] ** 2, np.diag(design @ covariance @ design.T))
    assert_allclose(frame["mean_ci_upper"] - frame["mean"], 1.644854 * frame["mean_se"], rtol=1e-6)


def test_bands_cover_the_true_mean():
    truth, new, data = fit("binomial"), grid(), visits()
    expected, rng, covered = truth.predict(new), np.random.default_rng(1), []
    for _ in range(100):
        refit = model_of("binomial", data.assign(y=truth.simulate(rng=rng))).fit_quietly()
        low, high = refit.get_prediction(new).conf_int().to_numpy().T
        covered.append((low < expected) & (expected < high))
    assert 0.9 < np.mean(covered) < 0.99


@pytest.mark.parametrize("name", ["threshold", "sqrt", "beta", "splines", "tobit", "binomial"])
def test_bands_stay_in_range_far_from_the_data(name):
    with pytest.warns(UserWarning, match="outside the fitted range"):
        frame = fit(name).get_prediction({"t": np.linspace(-20, 30, 40), "x": 1}, level="typical")
    mean, _, low, high = frame.summary_frame().to_numpy().T
    assert ((low >= 0) & (low <= mean) & (mean <= high) & (high <= 10)).all()


def test_subject_level_against_brute_force():
    results = fit("binomial")
    params, history = results.params, visits().query("id == 7")
    axis = np.linspace(-6, 6, 121)
    standard = np.stack(np.meshgrid(axis, axis)).reshape(2, -1, 1)
    intercept, slope = np.tensordot(np.linalg.cholesky(results.cov_re), standard, 1)

    def chance(t, x):
        fixed = params["Intercept"] + params["x"] * x + (params["t"] + params["t:x"] * x) * t
        return special.expit(fixed + intercept + slope * t)

    t, x, y = history[["t", "x", "y"]].to_numpy().T
    log_weights = stats.binom.logpmf(y, 10, chance(t, x)).sum(axis=1)
    weights = special.softmax(log_weights - (standard**2).sum(axis=(0, 2)) / 2)
    later, new = chance(3.5, x[0]), {"id": 7, "t": 3.5, "x": x[0]}
    frame = results.get_prediction(new, level="subject").summary_frame()
    assert_allclose(frame["mean"], 10 * weights @ later, atol=2e-3)
    spread = 10 * np.sqrt(weights @ (later - weights @ later) ** 2)[0]
    assert spread < frame["mean_se"][0] < 1.05 * spread
    chances = results.predict(new, "prob", "subject").iloc[0]
    assert_allclose(chances, weights @ stats.binom.pmf(np.arange(11), 10, later), atol=2e-4)


def test_subject_bands_cover_each_subjects_own_level():
    results, rng = fit("linear"), np.random.default_rng(2)
    params, data = results.params, visits(1000)
    effects = rng.multivariate_normal([0, 0], results.cov_re, 1000)[data.id].T
    level = params["x"] * data.x + (params["t"] + params["t:x"] * data.x + effects[1]) * data.t
    mean = params["link(a)"] + params["link(b)"] * (level + effects[0])
    data = data.assign(y=mean + params["link(b)"] * rng.normal(size=len(data)))
    bands = model_of("linear", data, score_range=None).fit().get_prediction(level="subject")
    low, high = bands.conf_int().to_numpy().T
    assert 0.935 < ((low < mean) & (mean < high)).mean() < 0.965


@pytest.mark.parametrize("name", MODELS)
def test_history_under_a_new_id_equals_the_fitted_subject(name):
    results, own = fit(name), visits().query("id in (5, 9)")
    history = own.assign(id=own.id + 1000).iloc[::-1]
    predicted = results.predict(history=history)
    assert predicted.index.equals(history.index)
    assert_allclose(predicted, results.fittedvalues[history.index], atol=3e-3)


@pytest.mark.parametrize("name", ["binomial points", "threshold classes"])
def test_components_average_to_the_whole(name):
    results, new = fit(name), grid()
    labels, own = results.posterior.columns, visits().query("id == 3")
    masses = results.params.filter(like="mass(").to_numpy()
    curves = np.array([results.predict(new, component=label) for label in labels])
    assert_allclose(np.r_[1 - masses.sum(), masses] @ curves, results.predict(new))
    assert_allclose(results.predict(new, component=2), curves[1])
    within = np.array([results.predict(own, level="subject", component=k) for k in labels])
    whole = results.predict(own, level="subject")
    assert_allclose(results.posterior.loc[3].to_numpy() @ within, whole, atol=1e-3)


def test_typical_is_the_median_latent_level():
    points, origin = fit("binomial points"), {"t": 0, "x": 0}
    median = points.mixing_summary.loc["Intercept", "median"]
    assert_allclose(points.predict(origin, "latent", "typical"), median)
    assert_allclose(points.predict(origin, level="typical"), 10 * special.expit(median))

    classes = fit("threshold classes")
    centres = [classes.predict(origin, "latent", component=k)[0] for k in (1, 2)]
    typical, share = classes.predict(origin, "latent", "typical")[0], classes.params["mass(class2)"]
    below = stats.norm.cdf(typical, centres, classes.params["var(Intercept)"] ** 0.5)
    assert_allclose(below @ [1 - share, share], 0.5)


@pytest.mark.parametrize("level", ["population", "typical", "subject"])
@pytest.mark.parametrize("name", ["threshold", "binomial points", "beta classes"])
def test_recoding_covariates_changes_no_prediction(name, level):
    def recode(data):
        return data.assign(t=65 + 10 * data.t, x=data.x + 1)

    new, recoded = grid().assign(id=4), model_of(name, recode(visits())).fit_quietly()
    pd.testing.assert_frame_equal(
        recoded.get_prediction(recode(new), level=level).summary_frame(),
        fit(name).get_prediction(new, level=level).summary_frame(),
        atol=2e-3,
    )


def test_many_rows_equal_their_parts():
    results, rng = fit("beta classes"), np.random.default_rng(0)
    new = pd.DataFrame({"t": rng.uniform(0, 3, 70_000), "x": 1, "z": 0.5, "id": 3})
    some = new.iloc[::997]
    for level in ("population", "subject"):
        assert_allclose(
            results.predict(new, level=level)[::997], results.predict(some, level=level)
        )
