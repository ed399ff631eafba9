"""Likelihoods against brute-force integration, and derivatives against finite differences."""

from functools import partial

import maths_reference as reference
import numpy as np
import pytest
from maths_cases import BLOCKS, LINKS, MIXINGS, Case, small_cohort
from numpy.testing import assert_allclose

N_SUBJECTS = 12
CONTINUOUS = [name for name, b in BLOCKS.items() if isinstance(b.reference, reference.Continuous)]
# A fit's integrals may be off by 0.01 in 500 subjects.
INTEGRAL_ERROR = 0.01 / 500


def check_likelihood(case, weights=1.0):
    errors = case.model.loglikeobs(case.params) / weights - case.loglikeobs(case.params)
    assert np.abs(errors).mean() < (INTEGRAL_ERROR if case.mixing.effects else 1e-9)
    assert case.model.loglike(case.params) == pytest.approx(
        case.model.loglikeobs(case.params).sum()
    )


def check_derivatives(case):
    """Along a random direction, in which an error in any one element would show."""
    model, params, step = case.model, case.params, 1e-5
    direction = np.random.default_rng(1).uniform(0.5, 1, len(params)) * params
    ahead, behind = params + step * direction, params - step * direction
    # Derivatives are integrals too, of rougher functions. These move an SE by under 0.1%.
    tolerance, bend_tolerance = (1e-6, 1e-6) if model.objective().is_exact else (2e-4, 1e-3)
    slopes = (model.loglikeobs(ahead) - model.loglikeobs(behind)) / (2 * step)
    assert_allclose(model.score_obs(params) @ direction, slopes, rtol=tolerance, atol=tolerance)
    bends = (model.score(ahead) - model.score(behind)) / (2 * step)
    hessian = model.hessian(params)
    assert_allclose(hessian, hessian.T, rtol=1e-8, atol=1e-8)
    scale = np.abs(hessian) @ np.abs(direction)
    assert_allclose(hessian @ direction / scale, bends / scale, rtol=0, atol=bend_tolerance)


@pytest.mark.parametrize("mixing", MIXINGS)
@pytest.mark.parametrize("block", BLOCKS)
def test_every_block_under_every_mixing(block, mixing):
    case = Case(block, mixing, small_cohort(N_SUBJECTS))
    check_likelihood(case)
    check_derivatives(case)


@pytest.mark.parametrize("block", LINKS)
def test_the_intercept_scale(block):
    case = Case(block, "two effects", small_cohort(N_SUBJECTS), latent_scale="intercept")
    check_likelihood(case)
    check_derivatives(case)


@pytest.mark.parametrize("option", ["freq_weights", "weights"])
@pytest.mark.parametrize("mixing", ["one effect", "points", "classes, membership, varying"])
@pytest.mark.parametrize("block", ["probit thresholds", "beta", "normal, sigma", "t"])
def test_weights(block, mixing, option):
    data, name = (
        small_cohort(N_SUBJECTS),
        {"freq_weights": "repeats", "weights": "sampling"}[option],
    )
    case = Case(block, mixing, data, **{option: name})
    weights = data.groupby("id")[name].first().to_numpy()
    check_likelihood(case, weights / weights.mean() if option == "weights" else weights)
    check_derivatives(case)


@pytest.mark.parametrize("mixing", ["two effects", "points", "classes, membership, varying"])
@pytest.mark.parametrize("block", CONTINUOUS)
def test_discrete_likelihood(block, mixing):
    data = small_cohort(N_SUBJECTS)
    case = Case(block, mixing, data)
    results = case.at_stated_parameters()
    for rule in ("latent", "score"):
        log_probability = partial(case.block.reference.log_probability, rule=rule)
        expected = case.loglikeobs(results.params, log_probability).sum()
        found = results.discrete_loglike(cuts=rule)
        assert found == pytest.approx(expected, abs=N_SUBJECTS * INTEGRAL_ERROR)
    assert results.llf_discrete == found
    assert results.aic_discrete == pytest.approx(2 * len(case.params) - 2 * found)


@pytest.mark.parametrize("block", ["logit thresholds", "binomial"])
def test_a_discrete_model_is_its_own_discrete_likelihood(block):
    results = Case(block, "one effect", small_cohort(N_SUBJECTS)).at_stated_parameters()
    assert (results.llf_discrete, results.aic_discrete) == (results.llf, results.aic)


@pytest.mark.parametrize("mixing", ["points", "classes, membership, varying"])
@pytest.mark.parametrize("block", ["probit thresholds", "beta", "t", "betabinomial, sigma"])
def test_posterior_follows_bayes_rule(block, mixing):
    case = Case(block, mixing, small_cohort(N_SUBJECTS))
    results = case.at_stated_parameters()
    expected = np.exp(case.log_joint(results.params) - case.loglikeobs(results.params))
    assert_allclose(results.posterior, expected.T, atol=5 * INTEGRAL_ERROR)
