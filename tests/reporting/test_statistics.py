"""Bootstraps and simulation studies of a function of a fit."""

import numpy as np
import pytest

import mixedcog as mc
from mixedcog.simulation import Population, run_study


@pytest.fixture(scope="module")
def fit():
    data = mc.datasets.ageing_cohort(150)
    return mc.mixed_gamlss("mmse ~ age*educ + (1|id)", data, family="normal").fit()


def difference(fit):
    return fit.marginal_means({"age": [75, 85], "educ": [0, 1]}).diff("age").diff("educ")


def test_a_statistic_is_bootstrapped_on_the_same_resamples(fit):
    plain, found = fit.bootstrap(8, rng=0), fit.bootstrap(8, rng=0, statistic=difference)
    np.testing.assert_allclose(found.params.iloc[:, 0], 10 * plain.params["age:educ"])
    assert "85, 1" in found.summary().as_text()


def test_a_statistic_sees_each_draw_as_a_subject(fit):
    found = fit.bootstrap(3, rng=0, statistic=lambda x: {"n": len(x.random_effects)})
    assert (found.params["n"] == fit.n_groups).all()


def test_a_statistic_must_be_a_function_that_gives_numbers(fit):
    for statistic in ("mean", lambda x: None, lambda x: x):
        with pytest.raises(TypeError, match="statistic must"):
            fit.bootstrap(2, statistic=statistic)


def test_a_study_of_a_difference_in_points(fit):
    population = Population.from_fit(fit)
    terms = {"points": difference, "age:educ": fit.params["age:educ"]}
    table = run_study(population, terms=terms, n_subjects=60, n_samples=6).table
    points, coefficient = table.iloc[0], table.iloc[1]
    scaled = ["truth", "mean_estimate", "mean_se"]
    np.testing.assert_allclose(points[scaled], 10 * coefficient[scaled], rtol=1e-6)
    assert points["rejection"] == coefficient["rejection"]
    null = population.with_params({"age:educ": 0})
    assert "Type I error" in repr(run_study(null, terms={"d": difference}, n_samples=2))
    with pytest.raises(TypeError, match=r"'d' must give one estimate.*2 estimates"):
        run_study(null, terms={"d": lambda x: x.slopes("age", {"educ": [0, 1]})})
