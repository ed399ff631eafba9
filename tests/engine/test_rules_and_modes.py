"""The rules, the searches for modes, and the sums over nodes, against direct calculations."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import mixedcog as mc
from mixedcog.engine import louis, modes
from mixedcog.engine.likelihood import Likelihood
from mixedcog.numerics import stacked
from mixedcog.numerics.normal import normal_cdf
from mixedcog.numerics.rules import ladder
from mixedcog.numerics.threads import numerical_work

DATA = mc.datasets.ageing_cohort(60, seed=2).eval("t = (age - 75) / 10")


def test_the_tabulated_normal_cdf_keeps_its_digits_in_the_tail():
    z = np.random.default_rng(0).uniform(-36, 12, 20_000)
    assert_allclose(normal_cdf(z), special.ndtr(z), rtol=1e-11)
    ends = normal_cdf(np.r_[z, -np.inf, np.inf, np.nan])[-3:]
    assert_allclose(ends, [0, 1, np.nan], atol=1e-299)


@pytest.mark.parametrize("q", [1, 2, 3])
def test_stacked_eigenvectors_rebuild_their_matrices(q):
    roots = np.random.default_rng(q).normal(size=(q, q, 2, 50))
    roots[..., 0] = np.diag(np.arange(1.0, q + 1))[..., None]
    matrices = np.einsum("abcn,dbcn->adcn", roots, roots)
    sizes, axes = stacked.eigh(matrices)
    assert_allclose(np.einsum("abcn,bcn,dbcn->adcn", axes, sizes, axes), matrices, atol=1e-12)
    assert (np.diff(sizes, axis=0) <= 0).all()


@pytest.mark.parametrize(("q", "rung"), [(2, 0), (3, 0), (4, 0), (5, 0), (7, 1), (12, 3), (18, 1)])
def test_spherical_rules_have_a_normal_vectors_moments_to_the_fifth(q, rung):
    rule = ladder(q, True)[rung]
    nodes = rule.affine[:, 1:]
    weights = np.exp(rule.log_weights - 0.5 * (nodes**2).sum(axis=1))
    along = nodes @ stats.uniform_direction(q).rvs(5, random_state=0).T
    for power, moment in enumerate([1, 0, 1, 0, 3, 0]):
        assert_allclose(weights @ along**power, moment, atol=1e-12)


def evaluated(model, point):
    with numerical_work():
        return Likelihood.of(model.grouped).evaluate(point)[1:]


@pytest.fixture(scope="module")
def classes():
    model = mc.latent_process("calc ~ t*educ + (t|id)", DATA, mixing=mc.LatentClasses(2))
    return model, model.fit_quietly(maxiter=1, cov_type="nonrobust").point


def test_nodes_taken_in_pieces_give_the_same_derivatives(classes, monkeypatch):
    whole = evaluated(*classes)
    monkeypatch.setattr(louis, "_MOST_CELLS", 0)
    monkeypatch.setattr(louis, "_PIECE_CELLS", 2_000)
    for found, expected in zip(evaluated(*classes), whole, strict=True):
        assert_allclose(found, expected, atol=1e-9)


@np.errstate(all="ignore")
def test_searches_that_go_on_apart_reach_the_same_modes(classes, monkeypatch):
    data, point = classes[0].grouped, classes[1]
    blocks, start = data.blocks_at(point, data.factor(point), True), np.zeros((2, 2, 60))
    together = modes.find_modes(blocks, start, 1e-12)
    monkeypatch.setattr(modes, "_WORTH_SPARING", 0)
    for found, expected in zip(modes.find_modes(blocks, start, 1e-12), together, strict=True):
        assert_allclose(found, expected, atol=1e-4)


def test_a_long_series_with_two_modes_is_integrated_over_both():
    rng = np.random.default_rng(0)
    level = np.repeat(rng.normal(0, 4, 30), 40)
    level[:40] = np.repeat([-4.0, 4.0], 20)
    data = pd.DataFrame({"id": np.repeat(np.arange(30), 40), "y": level + rng.standard_t(2, 1200)})
    fit = mc.mixed_gamlss("y ~ 1 + (1|id)", data, family="t").fit()
    sigma, nu = np.exp(fit.params[["log(sigma):Intercept", "log(nu):Intercept"]])
    grid = np.linspace(-20, 20, 2001)
    prior = stats.norm.logpdf(grid, fit.params["Intercept"], fit.params["var(Intercept)"] ** 0.5)
    rows = stats.t.logpdf(data["y"].to_numpy().reshape(30, 40, 1), nu, grid, sigma)
    expected = special.logsumexp(rows.sum(axis=1) + prior, b=0.02, axis=1).sum()
    assert fit.converged
    assert fit.llf == pytest.approx(expected, abs=1e-3)
