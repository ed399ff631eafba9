"""The sinh-arcsinh family, against its definition by a transformed normal."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from statsmodels.tools.numdiff import approx_fprime

import mixedcog as mc

Z = np.linspace(-7, 7, 1401)
WEIGHTS = stats.norm.pdf(Z) / stats.norm.pdf(Z).sum()


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    subject, t = np.divmod(np.arange(600), 4)
    error = np.sinh((np.arcsinh(rng.normal(size=600)) + 0.3 + 0.1 * t) / 0.8)
    y = 40 + 2 * t + 5 * rng.normal(size=150)[subject] + 3 * error
    return pd.DataFrame({"id": subject, "t": t, "y": y.round()})


@pytest.fixture(scope="module")
def fit(data):
    return mc.mixed_gamlss("y ~ t + (1|id)", data, family="shash", sigma="t", nu="t", tau="t").fit()


def cdf(params, t, y):
    """P(score <= y) for each row, (rows, nodes), at each value of the random intercept."""
    t, y = np.asarray(t)[:, None], np.asarray(y)[:, None]
    eta, log_sigma, nu, log_tau = (
        params[f"{name}Intercept"] + params[f"{name}t"] * t
        for name in ("", "log(sigma):", "nu:", "log(tau):")
    )
    z = (y - eta - params["var(Intercept)"] ** 0.5 * Z) / np.exp(log_sigma)
    return stats.norm.cdf(np.sinh(np.exp(log_tau) * np.arcsinh(z) - nu))


def log_probability(params, data, lower, upper):
    chances = cdf(params, data.t, upper) - cdf(params, data.t, lower)
    return np.log(chances.reshape(-1, 4, len(Z)).prod(axis=1) @ WEIGHTS).sum()


def test_likelihoods_against_brute_force(fit, data):
    assert fit.converged
    density = log_probability(fit.params, data, data.y - 1e-4, data.y + 1e-4) - len(data) * np.log(
        2e-4
    )
    assert fit.llf == pytest.approx(density, abs=2e-3)
    lower = np.where(data.y == data.y.min(), -np.inf, data.y - 0.5)
    upper = np.where(data.y == data.y.max(), np.inf, data.y + 0.5)
    assert fit.llf_discrete == pytest.approx(
        log_probability(fit.params, data, lower, upper), abs=2e-3
    )


def test_derivatives_against_differences(data):
    model = mc.mixed_gamlss("y ~ t", data, family="shash", sigma="t", nu="t", tau="t")
    params = np.array([40, 2, 1.6, 0.05, 0.3, 0.1, -0.2, 0.05])
    assert_allclose(model.score(params), approx_fprime(params, model.loglike, centered=True), 1e-5)
    assert_allclose(model.hessian(params), approx_fprime(params, model.score, centered=True), 1e-5)


def test_predictions_draws_and_residuals(fit):
    chances = fit.predict({"t": [3]}, "prob").iloc[0]
    assert chances.loc[:50].sum() == pytest.approx((cdf(fit.params, [3], [50.5]) @ WEIGHTS)[0])
    edges = np.arange(-100, 400, 0.5)
    mean = np.diff(cdf(fit.params, np.full(len(edges), 3), edges) @ WEIGHTS) @ (edges[1:] - 0.25)
    assert fit.predict({"t": [3]}).iloc[0] == pytest.approx(mean, abs=1e-4)
    draws = fit.simulate(pd.DataFrame({"id": np.arange(40_000), "t": 3}), rng=0)
    assert draws.mean() == pytest.approx(mean, abs=4 * draws.sem())
    assert stats.kstest(fit.resid_quantile(0), "norm").pvalue > 0.01


def test_the_normal_family_is_nested_in_it_away_from_any_boundary(fit, data):
    normal = mc.mixed_gamlss("y ~ t + (1|id)", data, family="normal").fit()
    test = mc.lr_test(normal, fit)
    assert test.pvalue == pytest.approx(stats.chi2.sf(2 * (fit.llf - normal.llf), 5), abs=0)


def test_the_unit_of_the_score_changes_nothing(fit, data):
    moved = data.assign(y=data.y / 600 - 3)
    other = mc.mixed_gamlss(
        "y ~ t + (1|id)", moved, family="shash", sigma="t", nu="t", tau="t"
    ).fit()
    slopes = fit.params.index.str.contains(r"\bt$")
    assert_allclose(other.tvalues[slopes], fit.tvalues[slopes], atol=1e-3)
    assert other.llf_discrete == pytest.approx(fit.llf_discrete, abs=2e-3)


def test_only_this_family_has_tau(data):
    with pytest.raises(ValueError, match="t family has no tau"):
        mc.mixed_gamlss("y ~ t", data, family="t", tau="t")


def test_gamlss_value(reference_data):
    fit = mc.mixed_gamlss("math ~ year", reference_data("egsingle"), family="shash", sigma="year")
    assert fit.fit().llf == pytest.approx(-10883.723, abs=2e-3)
