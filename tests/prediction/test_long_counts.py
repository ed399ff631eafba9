"""Probabilities of counts out of very many items, against brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from mixedcog.observation.betabinomial import BetaBinomial
from mixedcog.observation.binomial import Binomial
from mixedcog.observation.outcome import Outcome
from mixedcog.response import Response

CHANCES = {
    "logit": lambda eta: (special.expit(eta), special.expit(-eta)),
    "probit": lambda eta: (special.ndtr(eta), special.ndtr(-eta)),
    "cloglog": lambda eta: (-np.expm1(-np.exp(eta)), np.exp(-np.exp(eta))),
}


@pytest.mark.parametrize("link", CHANCES)
@pytest.mark.parametrize("sigma", [None, 1e-4, 0.01, 2.0])
def test_each_score_of_a_long_test(link, sigma):
    trials = np.array([2000.0, 2000, 2000, 700, 1, 0])
    eta, spread = np.array([0.5, -2, 1, 0, 1, 1]), np.array([1.5, 0.3, 0.01, 1, 1, 1])
    tilt = np.array([0, 0, 0, 1.0, 0, 0])
    family = (Binomial if sigma is None else BetaBinomial)(link)
    family = family.bind(Outcome("y", trials // 3, trials))
    scores = Response(np.zeros(6), trials, {"sigma": np.array([np.ones(6), tilt])})
    found = family.probabilities(np.log([sigma or 1, 1.5]), scores, eta[None], spread)[:, 0]
    assert_allclose(found.sum(axis=0), 1, atol=1e-9)

    z = np.linspace(-8, 8, 4001)
    weights = stats.norm.pdf(z) / stats.norm.pdf(z).sum()
    for row, n in enumerate(trials):
        k = np.unique(np.rint(n * np.array([0, 0.001, 0.022, 0.1, 0.5, 0.73, 0.99, 0.9995, 1])))
        p, q = np.maximum(CHANCES[link](eta[row] + spread[row] * z), 1e-200)
        if sigma is None:
            pmf = stats.binom.pmf(k[:, None], n, p)
        else:
            size = 1 / (sigma * 1.5 ** tilt[row])
            pmf = stats.betabinom.pmf(k[:, None], n, p * size, q * size)
        assert_allclose(found[k.astype(int), row], pmf @ weights, atol=1e-7)
