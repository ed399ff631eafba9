"""Fitted values and residuals."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from prediction_cases import MODELS, fit, model_of, visits
from scipy import stats

import mixedcog as mc
from mixedcog.results.posterior_draws import draw_levels
from mixedcog.results.subjects import conditioned


def on_own_draws(results, data, seed):
    """The same estimates, with scores drawn from them in place of the fitted ones."""
    rows = results.structure.design.rows(data, response=True, groups=True)
    scores = results.simulate(data, rng=seed).to_numpy()[rows.positions]
    model = type(results.model)(results.structure, replace(rows, y=scores))
    return type(results)(model, results.estimate)


@pytest.mark.parametrize("name", MODELS)
def test_standard_normal_when_the_model_is_right(name):
    residuals = on_own_draws(fit(name), visits(2500), 0).resid_quantile(rng=1)
    assert stats.kstest(residuals, "norm").pvalue > 0.001
    assert abs(residuals.std() - 1) < 0.025


def test_not_normal_for_the_normal_family_on_mmse(paquid):
    results = mc.mixed_gamlss("MMSE ~ t*CEP + (t|ID)", paquid, family="normal").fit()
    assert stats.kurtosis(results.resid_quantile(rng=0)) > 3


def test_posterior_draws_are_continuous_and_follow_the_posterior():
    results = model_of("binomial", formula="y ~ 1 + (1|id)").fit()
    history = pd.DataFrame({"id": np.arange(20_000), "y": 10})
    likelihood = conditioned(results, history)[1]
    draws = draw_levels(likelihood, results.point, np.random.default_rng(0)).levels[0]
    eta = np.linspace(-8, 14, 4001)
    prior = stats.norm(results.params["Intercept"], results.params["var(Intercept)"] ** 0.5)
    weights = prior.pdf(eta) / (1 + np.exp(-eta)) ** 10
    below = (weights.cumsum() - weights / 2) / weights.sum()
    assert stats.kstest(draws, lambda x: np.interp(x, eta, below)).pvalue > 0.001


def test_fitted_kind_is_the_cdf_at_the_fitted_mean():
    results = fit("binomial points")
    uniform = stats.norm.cdf(results.resid_quantile(0, kind="fitted"))
    at_fitted, y = stats.binom(10, results.fittedvalues / 10), visits().y
    assert ((at_fitted.cdf(y - 1) - 1e-7 < uniform) & (uniform < at_fitted.cdf(y) + 1e-7)).all()
    linear = fit("linear")
    expected = linear.resid / linear.params["link(b)"]
    assert_allclose(linear.resid_quantile(kind="fitted"), expected, atol=1e-6)


def test_residuals_follow_the_index_of_the_data():
    data = visits().sample(frac=1, random_state=0).set_axis(np.arange(800) // 2)
    data = data.assign(y=data.y.mask(np.arange(800) % 9 == 0))
    results, used = model_of("sqrt", data).fit(), data.dropna()
    for values in (results.fittedvalues_marginal, results.resid, results.resid_quantile(0)):
        assert values.index.equals(used.index)
    assert_allclose(results.fittedvalues.to_numpy() + results.resid.to_numpy(), used.y, atol=1e-12)
    assert np.corrcoef(results.resid, results.resid_quantile(0, "fitted"))[0, 1] > 0.8


def test_seeds():
    results = fit("threshold")
    first = results.resid_quantile(5)
    pd.testing.assert_series_equal(first, results.resid_quantile(np.random.default_rng(5)))
    assert not first.equals(results.resid_quantile(6))
    with pytest.raises(ValueError, match="kind must be"):
        results.resid_quantile(kind="pearson")
