"""A family that the package has never seen works under every mixing distribution."""

import maths_reference as reference
import numpy as np
import pytest
from maths_cases import MIXINGS, small_cohort
from numpy.testing import assert_allclose
from scipy import special, stats

import mixedcog as mc
from mixedcog.observation.base import Density, Derivatives, Observation, Start
from mixedcog.observation.errors import normal_average


@pytest.fixture
def poisson(monkeypatch):
    """Defines the family as a user would, in a registry that ends with the test."""
    monkeypatch.setattr(Observation, "registry", dict(Observation.registry))

    class Poisson(Observation):
        name = "poisson"
        discrete = True

        def working_response(self, scores):
            return np.log(scores.y + 0.5)

        def start(self, scores, error_sd):
            return Start(np.empty(0), {})

        def density(self, eta, predictors, scores):
            rate = np.exp(eta)
            return Density(
                scores.y * eta - rate - special.gammaln(scores.y + 1),
                lambda every: Derivatives([scores.y - rate], {(0, 0): -rate}),
            )

        def mean(self, own, scores, eta, spread=0.0):
            return np.exp(eta + np.square(spread) / 2)

        def probabilities(self, own, scores, eta, spread=0.0):
            levels = self.levels.reshape(-1, *[1] * eta.ndim)
            return normal_average(lambda x: stats.poisson.pmf(levels, np.exp(x)), eta, spread)

        def cdf(self, own, scores, eta):
            return tuple(stats.poisson.cdf(y, np.exp(eta)) for y in (scores.y - 1, scores.y))

        def draw(self, own, scores, eta, rng):
            return rng.poisson(np.exp(eta)).astype(float)

    return Poisson.name


def counts():
    data, rng = small_cohort(60), np.random.default_rng(4)
    intercept, slope = rng.normal(0, [0.2, 0.15], (60, 2))[data["id"]].T
    second = data["id"] % 5 < 2
    eta = 1.2 + intercept + (slope - 0.1) * data["t"] - second * (0.6 + 0.3 * data["t"])
    return data.assign(y=rng.poisson(np.exp(eta + data["offset"])))


def log_density(params, data, eta):
    return stats.poisson.logpmf(data["y"].to_numpy(), np.exp(eta))


@pytest.mark.parametrize("name", [name for name in MIXINGS if name != "three effects"])
def test_a_new_family_fits_predicts_and_simulates(poisson, name):
    mixing, data = MIXINGS[name], counts()
    formula = f"y ~ t*x + offset(offset) {mixing.bar}"
    results = mc.mixed_gamlss(formula, data, family=poisson, **mixing.options).fit_quietly()
    assert results.converged

    def brute_force(params):
        joint = reference.log_joint(log_density, params, data, mixing.effects, list(mixing.means))
        return special.logsumexp(joint, axis=0).sum()

    best = brute_force(results.params)
    assert results.llf == pytest.approx(best, abs=0.01)
    step = 0.2 * results.bse * (results.bse.index == "t:x")
    assert best > max(brute_force(results.params + sign * step.fillna(0)) for sign in (-1, 1))

    assert "poisson family" in str(results.summary())
    rng = np.random.default_rng(0)
    totals = [results.simulate(rng=rng).mean() for _ in range(30)]
    assert_allclose(np.mean(totals), results.predict(data).mean(), atol=4 * stats.sem(totals))
