"""Mass points and classes, on data drawn from known ones."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special

import mixedcog as mc

N_SUBJECTS, N_VISITS = 200, 5
SHARES = np.array([0.55, 0.3, 0.15])
LINES = np.array([[0.0, -0.2], [-3.0, -1.2], [2.5, 0.8]])
EFFECT = 0.5
CUTS = np.arange(-6.0, 5.0)


def latent_cohort(rng, intercept_sd=0.0):
    """Visits with their latent level, and each subject's component."""
    component = rng.choice(len(SHARES), N_SUBJECTS, p=SHARES)
    intercept, slope = LINES[component].T
    intercept = rng.normal(intercept, intercept_sd)
    subject = np.repeat(np.arange(N_SUBJECTS), N_VISITS)
    t, x = np.tile(np.linspace(0, 2, N_VISITS), N_SUBJECTS), subject % 2
    eta = intercept[subject] + slope[subject] * t + EFFECT * x
    return pd.DataFrame({"id": subject, "t": t, "x": x, "eta": eta}), component


def beta_binomial(eta, rng):
    return rng.binomial(30, rng.beta(special.expit(eta) / 0.05, special.expit(-eta) / 0.05))


# How to draw a score from the latent level, how to model it, and the true scale parameters.
SCORES = {
    "normal": (lambda eta, rng: rng.normal(eta), {"family": "normal"}, {"log(sigma):Intercept": 0}),
    "t": (
        lambda eta, rng: eta + rng.standard_t(4, len(eta)),
        {"family": "t"},
        {"log(sigma):Intercept": 0, "log(nu):Intercept": np.log(4)},
    ),
    "binomial": (
        lambda eta, rng: rng.binomial(30, special.expit(eta)),
        {"family": "binomial", "score_range": (0, 30)},
        {},
    ),
    "betabinomial": (
        beta_binomial,
        {"family": "betabinomial", "score_range": (0, 30)},
        {"log(sigma):Intercept": np.log(0.05)},
    ),
    "tobit": (
        lambda eta, rng: np.clip(rng.normal(eta), -5, 4),
        {"family": "tobit", "score_range": (-5, 4)},
        {"log(sigma):Intercept": 0},
    ),
    "linear": (
        lambda eta, rng: 20 + 3 * rng.normal(eta),
        {"link": "linear"},
        {"link(a)": 20, "link(b)": 3},
    ),
    "threshold": (
        lambda eta, rng: np.searchsorted(CUTS, rng.normal(eta)),
        {"link": "threshold"},
        {f"cut({k}|{k + 1})": cut for k, cut in enumerate(CUTS)},
    ),
}


def simulated_model(kind, bar, mixing, intercept_sd):
    draw, options, _ = SCORES[kind]
    rng = np.random.default_rng(3)
    data, component = latent_cohort(rng, intercept_sd)
    data["y"] = draw(data["eta"].to_numpy(), rng)
    build = mc.latent_process if "link" in options else mc.mixed_gamlss
    return build(f"y ~ t + x + ({bar}|id)", data, mixing=mixing, **options), component


def check_recovery(model, component, kind, noun, **more):
    """BIC picks the true number, whose estimates are within 4 SEs of the truth."""
    fits = [
        model.with_components(size).fit_quietly(cov_type="nonrobust")
        for size in range(1, len(SHARES) + 2)
    ]
    deviances = [results.deviance for results in fits]
    assert all(np.diff(deviances) <= 1e-6)
    results = min(fits, key=lambda results: results.bic)
    assert results is fits[len(SHARES) - 1]
    assert results.converged and not results.findings

    truth = {"x": EFFECT} | SCORES[kind][2] | more
    for k, (share, (intercept, slope)) in enumerate(zip(SHARES, LINES, strict=True), 1):
        truth |= {f"{noun}{k}:Intercept": intercept, f"{noun}{k}:t": slope}
        truth[f"mass({noun}{k})"] = share
    z = (results.params - pd.Series(truth)[results.params.index]) / results.bse
    assert (z.abs() < 4).all(), z
    posterior = results.posterior.to_numpy()
    assert (posterior.argmax(axis=1) == component).mean() > 0.97
    shares = results.params.filter(like="mass(")
    assert_allclose(posterior.mean(axis=0)[1:], shares, atol=1e-4)


@pytest.mark.parametrize("kind", SCORES)
def test_points_are_recovered(kind):
    model, component = simulated_model(kind, "t", mc.MassPoints(1), 0.0)
    check_recovery(model, component, kind, "point")


@pytest.mark.parametrize("kind", ["linear", "threshold", "binomial"])
def test_classes_are_recovered(kind):
    model, component = simulated_model(kind, "1", mc.LatentClasses(1, varying="t"), 0.6)
    check_recovery(model, component, kind, "class", **{"var(Intercept)": 0.36})
