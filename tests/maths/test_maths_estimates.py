"""Fits: their maxima, their standard errors, and what must leave them unchanged."""

import numpy as np
import pandas as pd
import pytest
from maths_cases import BLOCKS, LINKS, Case, small_cohort
from numpy.testing import assert_allclose
from threadpoolctl import threadpool_limits

import mixedcog as mc

N_SUBJECTS = 240
SOME_BLOCKS = ["probit thresholds", "beta", "normal, sigma", "binomial"]
SOME_MODELS = [(block, "two effects") for block in SOME_BLOCKS] + [
    ("logit thresholds", "points"),
    ("t", "points"),
    ("beta", "classes, membership, varying"),
]


def assert_same_covariance(found, expected, tolerance):
    """On the scale of correlations, so that every element counts alike."""
    scale = np.sqrt(np.outer(np.diag(expected), np.diag(expected)))
    assert_allclose(found / scale, expected / scale, rtol=0, atol=tolerance)


def check_maximum_and_covariances(case):
    """The fit is a stationary point, and both covariances follow from the model's derivatives."""
    model, results = case.model, case.model.fit_quietly(cov_type="nonrobust")
    assert results.converged
    assert results.bse.notna().all(), results.findings
    tolerance = 1e-5 if model.objective().is_exact else 3e-3
    assert results.llf == pytest.approx(model.loglike(results.params), abs=tolerance)
    score = model.score(results.params)
    bread = np.linalg.inv(-model.hessian(results.params))
    step = bread @ score
    assert 0 <= score @ step / 2 < tolerance / 10
    assert_allclose(results.bse, np.sqrt(np.diag(bread)), rtol=max(tolerance, 1e-3))

    # A fit keeps the Hessian from before its last, very short, step. From the top, it is exact.
    results = model.fit_quietly(results.params + step, cov_type="nonrobust")
    scores = model.score_obs(results.params)
    bread = np.linalg.inv(-model.hessian(results.params))
    assert_same_covariance(results.cov_params(), bread, tolerance)
    robust = model.fit_quietly(results.params, cov_type="robust")
    assert_same_covariance(robust.cov_params(), bread @ scores.T @ scores @ bread, tolerance)


@pytest.mark.parametrize("block", BLOCKS)
def test_covariances_under_gaussian_effects(block):
    # Counts need more noise, or they would vary less than binomial ones.
    data = small_cohort(N_SUBJECTS, noise=2.0 if "binomial" in block else 1.0)
    check_maximum_and_covariances(Case(block, "one effect", data))


@pytest.mark.parametrize(("block", "mixing"), SOME_MODELS)
def test_covariances_under_slopes_and_mixtures(block, mixing):
    check_maximum_and_covariances(Case(block, mixing, small_cohort(N_SUBJECTS)))


@pytest.mark.parametrize("block", LINKS)
def test_the_two_latent_scales_are_one_model(block):
    data = small_cohort(N_SUBJECTS)
    case = Case(block, "two effects", data, latent_scale="intercept")
    check_maximum_and_covariances(case)
    residual, intercept = Case(block, "two effects", data).model.fit(), case.model.fit()
    variance = residual.params["var(Intercept)"]
    assert intercept.llf == pytest.approx(residual.llf, abs=1e-8)
    assert intercept.params["sd(error)"] == pytest.approx(variance**-0.5)
    assert_allclose(intercept.fe_params, residual.fe_params / np.sqrt(variance))
    assert_allclose(intercept.cov_re, residual.cov_re / variance)


@pytest.mark.parametrize(("block", "mixing"), SOME_MODELS)
def test_frequency_weights_repeat_subjects(block, mixing):
    data = small_cohort(N_SUBJECTS)
    copies = [data[data["repeats"] > k].eval(f"id = id + {k * N_SUBJECTS}") for k in range(3)]
    weighted = Case(block, mixing, data, freq_weights="repeats").model
    repeated = Case(block, mixing, pd.concat(copies)).model
    start = weighted.fit_quietly().params
    for cov_type in ("nonrobust", "robust", None):
        found, expected = (m.fit_quietly(start, cov_type=cov_type) for m in (weighted, repeated))
        assert (found.nobs, found.n_groups) == (expected.nobs, expected.n_groups)
        assert found.bic == pytest.approx(expected.bic, abs=0.02)
        assert (np.abs(found.params - expected.params) < 0.01 * expected.bse).all()
        assert_allclose(found.bse, expected.bse, rtol=2e-3)


@pytest.mark.parametrize("block", SOME_BLOCKS)
def test_sampling_weights_get_a_sandwich_whatever_their_scale(block):
    data = small_cohort(N_SUBJECTS)
    results, rescaled = (
        Case(block, "one effect", frame, weights="sampling").model.fit()
        for frame in (data, data.eval("sampling = 1000 * sampling"))
    )
    scores = results.model.score_obs(results.params)
    bread = np.linalg.inv(results.model.hessian(results.params))
    assert results.cov_type == "robust"
    assert_same_covariance(results.cov_params(), bread @ scores.T @ scores @ bread, 2e-3)
    assert_allclose(rescaled.params, results.params, rtol=1e-8)
    assert_allclose(rescaled.bse, results.bse, rtol=1e-8)


@pytest.mark.parametrize("options", [{"link": "threshold"}, {"link": "beta"}, {"family": "tobit"}])
def test_one_class_is_gaussian_and_one_point_is_no_effect(options):
    build = mc.latent_process if "link" in options else mc.mixed_gamlss

    def fit(bar, **mixing):
        data = small_cohort(N_SUBJECTS)
        return build(f"y ~ t*x {bar}", data, score_range=(2, 9), **options, **mixing).fit()

    for single, plain in [
        (fit("+ (t|id)", mixing=mc.LatentClasses(1)), fit("+ (t|id)", mixing=mc.Gaussian())),
        (fit("+ (t|id)", mixing=mc.MassPoints(1)), fit("", groups="id")),
    ]:
        assert single.llf == pytest.approx(plain.llf, abs=1e-3)
        names = single.params.index.str.replace(r"^(class|point)1:", "", regex=True)
        assert sorted(names) == sorted(plain.params.index)
        assert (
            np.abs(single.params.to_numpy() - plain.params[names]) < 0.01 * plain.bse[names]
        ).all()
        assert_allclose(single.bse, plain.bse[names], rtol=2e-3)


@pytest.mark.parametrize(
    ("block", "mixing"),
    [("probit thresholds", "two effects"), ("beta", "two effects"), ("binomial", "points")],
)
def test_two_threads_give_the_same_fit_as_one(block, mixing):
    # The engine shares out work from 42,000 rows, among as many threads as BLAS may use.
    data, fits = small_cohort(12_600), []
    assert len(data) > 42_000
    for threads in (1, 2):
        with threadpool_limits(threads):
            fits.append(Case(block, mixing, data).model.fit())
    assert fits[0].llf == fits[1].llf
    assert fits[0].params.equals(fits[1].params)
    assert fits[0].bse.equals(fits[1].bse)


@pytest.mark.parametrize("block", ["probit thresholds", "beta"])
def test_work_that_is_shared_out_comes_back_in_order(block):
    data = small_cohort(12_600)
    whole, few = (Case(block, "one effect", d) for d in (data, data[data["id"] % 97 == 0]))
    found = whole.model.loglikeobs(whole.params)[::97]
    assert_allclose(found, few.loglikeobs(whole.params), atol=2e-5, rtol=0)


def test_a_vanishing_error_is_reported_as_a_boundary():
    """Two visits that lie exactly on each subject's own line leave the error nothing."""
    # In some other samples, chance gives the error a small positive estimate.
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.repeat(np.arange(60), 2), "t": rng.uniform(0, 2, 120)})
    effects = rng.normal(size=(60, 2))[data["id"]]
    data["y"] = effects[:, 0] + effects[:, 1] * data["t"]
    normal = mc.mixed_gamlss("y ~ t + (t|id)", data, family="normal").fit_quietly()
    linear = mc.latent_process("y ~ t + (t|id)", data, link="linear").fit_quietly()
    for results in (normal, linear):
        assert results.converged
        assert [kind for kind, _ in results.findings] == ["boundary"]
    assert linear.llf == pytest.approx(normal.llf, abs=1e-3)
    assert normal.bse_fe.notna().all()
