"""Each link's and family's random scores against its density."""

import maths_reference as reference
import numpy as np
import pytest
from maths_cases import BLOCKS, Case, small_cohort
from maths_reference import HIGH, LOW
from scipy import stats

# Low enough that no sampler should fail by chance, since there are many.
P_VALUE = 1e-4
UNBOUNDED = ["linear", "normal", "normal, sigma", "t", "t, sigma, nu"]
# The reference takes quantile knots from the scores, which are replaced here.
WHOLE = [name for name in BLOCKS if name not in [*UNBOUNDED, "quantile splines"]]


def draw(block):
    """A case, its parameters, each row's latent level, and new scores."""
    case = Case(block, "no effects", small_cohort(4_000))
    results, data = case.at_stated_parameters(), case.data
    params = dict(results.params)
    eta = reference.common_level(params, data)
    return case, params, eta, results.simulate(rng=5).to_numpy()


@pytest.mark.parametrize("block", WHOLE)
def test_whole_scores_have_their_probabilities(block):
    case, params, eta, scores = draw(block)
    has_totals = case.block.response != "y"
    levels = np.arange(case.data["total"].max() + 1) if has_totals else np.arange(LOW, HIGH + 1)
    log_probability = case.block.reference.log_probability
    chances = np.exp([log_probability(params, case.data.assign(y=k), eta) for k in levels])
    assert np.isin(scores, levels).all()
    counts = (scores == levels[:, None]).sum(axis=1)
    assert stats.chisquare(counts, chances.sum(axis=1)).pvalue > P_VALUE

    below = (chances * (levels[:, None] < scores)).sum(axis=0)
    own = (chances * (levels[:, None] == scores)).sum(axis=0)
    uniform = below + own * np.random.default_rng(0).random(len(own))
    assert stats.kstest(uniform, "uniform").pvalue > P_VALUE


@pytest.mark.parametrize("block", UNBOUNDED)
def test_unbounded_scores_have_their_distribution(block):
    case, params, eta, scores = draw(block)
    latent = case.block.reference.transform(params, case.data, scores)[0]
    uniform = case.block.reference.law(params, case.data, eta).cdf(latent)
    assert stats.kstest(uniform, "uniform").pvalue > P_VALUE
    # The tails, which that test hardly sees.
    extreme = int((np.abs(uniform - 0.5) > 0.49).sum())
    assert stats.binomtest(extreme, len(uniform), 0.02).pvalue > P_VALUE
