"""The special cases that statsmodels can fit."""

import numpy as np
import pytest
from maths_cases import Case, small_cohort
from maths_reference import HIGH, LOW
from numpy.testing import assert_allclose
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.regression.linear_model import OLS
from statsmodels.regression.mixed_linear_model import MixedLM

import mixedcog as mc


@pytest.fixture(scope="module")
def data():
    return small_cohort(120).eval("Intercept = 1.0\ntx = t * x")


def design(data):
    return data[["Intercept", "t", "x", "tx"]].to_numpy()


@pytest.mark.parametrize("random", ["1", "t"])
def test_normal_family_and_linear_link_agree_with_mixedlm(data, random):
    peer = MixedLM.from_formula("y ~ t*x", data, re_formula=random, groups="id").fit(reml=False)
    formula = f"y ~ t*x + ({random}|id)"
    normal = mc.mixed_gamlss(formula, data, family="normal").fit()
    # MixedLM stops a little short of the maximum.
    assert -1e-8 < normal.llf - peer.llf < 1e-5
    assert_allclose(normal.fe_params, peer.fe_params, atol=1e-4)
    assert_allclose(normal.bse_fe, peer.bse_fe, rtol=1e-3)
    assert_allclose(normal.cov_re, peer.cov_re, atol=1e-3)
    assert np.exp(2 * normal.params["log(sigma):Intercept"]) == pytest.approx(peer.scale, rel=1e-3)
    effects = [peer.random_effects[subject] for subject in normal.random_effects.index]
    assert_allclose(normal.random_effects, effects, atol=1e-3)

    linear = mc.latent_process(formula, data, link="linear").fit()
    a, b = linear.params[["link(a)", "link(b)"]]
    assert linear.llf == pytest.approx(normal.llf, abs=1e-6)
    assert_allclose(np.r_[a, b * linear.fe_params], normal.fe_params, atol=1e-4)


@pytest.mark.parametrize("error", ["probit", "logit"])
def test_thresholds_alone_agree_with_ordered_model(data, error):
    model = OrderedModel(data["y"], design(data)[:, 1:], offset=data["offset"], distr=error)
    peer = model.fit(method="bfgs", gtol=1e-7, maxiter=200, disp=False)
    results = Case(f"{error} thresholds", "no effects", data).model.fit()
    assert results.llf == pytest.approx(peer.llf, abs=1e-6)
    assert_allclose(results.fe_params, peer.params[:3], atol=1e-4)
    assert_allclose(results.bse_fe, peer.bse[:3], rtol=1e-4)
    cuts = model.transform_threshold_params(peer.params.to_numpy())[1:-1]
    assert_allclose(results.thresholds, cuts, atol=1e-4)


@pytest.mark.parametrize(
    ("block", "link"),
    [
        ("binomial", families.links.Logit()),
        ("binomial, probit", families.links.Probit()),
        ("binomial, cloglog", families.links.CLogLog()),
    ],
)
def test_binomial_alone_agrees_with_glm(data, block, link):
    counts = np.c_[data["y"] - LOW, HIGH - data["y"]]
    model = GLM(counts, design(data), families.Binomial(link), offset=data["offset"])
    peer = model.fit(tol=1e-12)
    results = Case(block, "no effects", data).model.fit()
    assert results.llf == pytest.approx(peer.llf, abs=1e-6)
    assert_allclose(results.params, peer.params, atol=1e-4)
    observed = model.hessian(peer.params, observed=True)
    assert_allclose(results.model.hessian(peer.params), observed, rtol=1e-8)
    # A fit keeps the Hessian from before its last, very short, step.
    assert_allclose(results.bse, np.sqrt(np.diag(np.linalg.inv(-observed))), rtol=1e-3)


def test_robust_errors_agree_with_clustered_least_squares(data):
    clusters = {"groups": data["id"], "use_correction": False}
    peer = OLS(data["y"] - data["offset"], design(data)).fit(cov_type="cluster", cov_kwds=clusters)
    results = Case("normal", "no effects", data).model.fit(cov_type="robust")
    assert results.llf == pytest.approx(peer.llf, abs=1e-6)
    assert_allclose(results.fe_params, peer.params, atol=1e-5)
    assert_allclose(results.bse_fe, peer.bse, rtol=1e-4)
