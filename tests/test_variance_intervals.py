"""Intervals for variances and covariances, and sandwich errors, at and near a boundary."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import norm

import mixedcog as mc
from mixedcog.results.variance_intervals import variance_bias

TERMS = ["var(Intercept)", "cov(Intercept, t)", "var(t)"]
TIMES = np.linspace(0, 2, 5)


def sample(n, slope_sd, seed):
    rng = np.random.default_rng(seed)
    level, slope = rng.normal(size=(2, n, 1))
    y = level + (slope_sd * slope - 0.5) * TIMES + rng.normal(size=(n, 5))
    return pd.DataFrame({"id": np.repeat(np.arange(n), 5), "t": np.tile(TIMES, n), "y": y.ravel()})


def normal_fit(data, formula="y ~ t + (t|id)", **options):
    return mc.mixed_gamlss(formula, data, family="normal").fit_quietly(**options)


def profile(data, position, value):
    """The greatest multivariate normal log-likelihood with one entry of the covariance held."""
    y, design = data["y"].to_numpy().reshape(-1, 5), np.c_[np.ones(5), TIMES]
    # In a balanced design the best coefficients do not depend on the covariance.
    residuals = y - design @ np.linalg.lstsq(design, y.mean(axis=0))[0]

    def loss(x):
        a, b, c = [(value**0.5 if value > 0 else 0, *x[:2]), (x[0], value / x[0], x[1])][
            position % 2
        ]
        factor = np.array([[a, 0], [b, c]])[:: -1 if position == 2 else 1]
        total = design @ factor @ factor.T @ design.T + np.exp(x[2]) * np.eye(5)
        squares = (residuals * np.linalg.solve(total, residuals.T).T).sum()
        return 0.5 * (squares + len(y) * np.linalg.slogdet(2 * np.pi * total)[1])

    return -min(minimize(loss, [start, 0.3, 0.0]).fun for start in (0.5, -0.5))


@pytest.mark.parametrize(("slope_sd", "seed"), [(0.0, 0), (0.0, 1), (0.3, 2), (0.6, 3)])
def test_limits_lie_on_an_independent_profile(slope_sd, seed):
    data = sample(30, slope_sd, seed)
    fit = normal_fit(data)
    for position, term in enumerate(TERMS):
        outward = int(fit.params[term] >= 0)
        for side, limit in enumerate(fit.conf_int().loc[term]):
            reach = norm.ppf(0.975) + variance_bias(30, 1) * (side == outward)
            root = np.sqrt(2 * max(fit.llf - profile(data, position, limit), 0))
            assert root < reach if limit == 0 else root == pytest.approx(reach, abs=0.02)


def test_a_variance_of_zero_has_an_interval_that_outlives_the_data():
    data = sample(30, 0.0, 0)
    data["y"] -= data.groupby("id")["y"].transform("mean")
    fit = normal_fit(data, "y ~ t + (1|id)")
    fit.save(file := io.BytesIO(), remove_data=True)
    file.seek(0)
    loaded = mc.load(file)
    lower, upper = loaded.conf_int().loc["var(Intercept)"]
    assert lower == 0 < upper < 0.1
    assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(loaded.conf_int(0.1), fit.conf_int(0.1))
    assert loaded.conf_int(0.3).loc["var(Intercept)"].isna().all()


def test_well_determined_variances_keep_walds_intervals():
    fit = normal_fit(sample(300, 1.0, 0))
    reach = norm.ppf(0.975) * fit.bse[TERMS[1]]
    assert_allclose(fit.conf_int().loc[TERMS[1]], fit.params[TERMS[1]] + np.array([-reach, reach]))


def test_a_study_reports_the_same_intervals():
    data = sample(30, 0.3, 2)
    population = mc.simulation.Population.from_fit(normal_fit(data))
    study = mc.simulation.run_study(population, n_subjects=20, n_samples=4, terms=TERMS, rng=0)
    for number, rows in study.estimates.groupby("sample"):
        expected = normal_fit(study.data(20, number)).conf_int().loc[TERMS]
        assert_allclose(rows[["ci_lower", "ci_upper"]], expected, rtol=1e-3)
    assert (study.table["failed"] == 0).all()


@pytest.mark.parametrize(("slope_sd", "at_boundary"), [(0.0, True), (1.0, False)])
def test_the_sandwich_has_one_value(slope_sd, at_boundary):
    data = sample(30, slope_sd, 1)
    plain, robust = normal_fit(data), normal_fit(data, cov_type="robust")
    assert any(kind == "boundary" for kind, _ in plain.findings) == at_boundary
    assert_allclose(plain.bsejhj, robust.bse, rtol=1e-3)
    assert_allclose(robust.bsejhj, robust.bse)
    assert_allclose(robust.bsejac, plain.bsejac, rtol=1e-6)
    if not at_boundary:
        assert_allclose(
            plain.covjac, np.linalg.inv(plain.score_obsv.T @ plain.score_obsv), rtol=1e-4
        )
