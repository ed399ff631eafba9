"""Populations, against distributions written out by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from statsmodels.tools.sm_exceptions import ValueWarning

import mixedcog as mc
from mixedcog.simulation import AgeingCohort, Population, VisitTable, WaveCohort, run_study

TWO_WAVES = WaveCohort(waves=(0, 2))
EFFECTS = {"t": -0.3, "x": 0.5, "var(Intercept)": 1.5}


@pytest.fixture(scope="module")
def small(cohort):
    return cohort[cohort["id"] <= 120]


@pytest.fixture(scope="module")
def fit(small):
    return mc.latent_process("calc ~ age*educ + (1|id)", small).fit()


def test_stated_thresholds_give_probit_probabilities():
    cuts = [-2.0, -0.5, 1.0]
    population = Population.from_params(
        "y ~ t + x + (1|id)", EFFECTS, TWO_WAVES, cuts=cuts, score_range=(1, 4)
    )
    scores = population.sample(40_000, 0).query("t == 2 and x == 1")["y"]
    shares = np.diff(stats.norm.cdf([-np.inf, *cuts, np.inf], -0.1, np.sqrt(2.5)))
    counts = scores.value_counts()[[1, 2, 3, 4]]
    assert stats.chisquare(counts, shares * len(scores)).pvalue > 0.01


def test_stated_normal_family_has_the_stated_moments():
    params = EFFECTS | {"cov(Intercept, t)": -0.2, "var(t)": 0.25}
    params |= {"Intercept": 20.0, "log(sigma):Intercept": np.log(0.5)}
    population = Population.from_params("y ~ t + x + (t|id)", params, TWO_WAVES, family="normal")
    visits = population.sample(50_000, 0).query("x == 0")
    wide = visits.pivot(index="id", columns="t", values="y")
    np.testing.assert_allclose(wide.mean(), [20, 19.4], atol=0.03)
    np.testing.assert_allclose(wide.cov(), [[1.75, 1.1], [1.1, 1.95]], atol=0.06)


def test_stated_mass_points_give_a_binomial_mixture():
    params = {"point1:Intercept": 2.0, "point2:Intercept": -1.0, "mass(point2)": 0.3}
    options = {"family": "binomial", "score_range": (0, 6), "mixing": mc.MassPoints(2)}
    population = Population.from_params("y ~ (1|id)", params, TWO_WAVES, **options)
    counts = np.bincount(population.sample(10_000, 0).query("t == 0")["y"])
    shares = stats.binom.pmf(np.arange(7)[:, None], 6, expit([2, -1])) @ [0.7, 0.3]
    assert stats.chisquare(counts, 10_000 * shares).pvalue > 0.01


@pytest.mark.parametrize(
    "options",
    [
        *({"link": x} for x in ("threshold", "linear", "sqrt", "log", "beta")),
        {"link": mc.links.Splines(4, "equal")},
        *({"family": x} for x in ("normal", "t", "binomial", "betabinomial", "tobit")),
        {"link": "linear", "mixing": mc.LatentClasses(2)},
        {"link": "threshold", "mixing": mc.MassPoints(2), "latent_scale": "residual"},
    ],
    ids=lambda options: "-".join(map(str, options.values())),
)
def test_a_fit_and_its_stated_parameters_are_one_population(small, options):
    options = {"score_range": (0, 15), **options}
    build = mc.mixed_gamlss if "family" in options else mc.latent_process
    formula, data = "bvrt ~ age + (1|id)", small.copy()
    data.iloc[:16, data.columns.get_loc("bvrt")] = np.arange(16)  # So that every cut exists.
    results, cohort = build(formula, data, **options).fit_quietly(), AgeingCohort()
    fitted = Population.from_fit(results, cohort)
    stated = Population.from_params(formula, results.params, cohort, **options)
    pd.testing.assert_frame_equal(fitted.sample(300, 1), stated.sample(300, 1), rtol=1e-6)
    row = run_study(fitted, n_subjects=150, n_samples=1).estimates.iloc[0]
    assert abs(row["estimate"] - row["truth"]) < 4 * row["se"]


def test_overrides_change_only_what_they_name(fit):
    estimates = fit.params
    population = Population.from_fit(fit, params={"age:educ": 0})
    changed = population.with_params({"educ": 2.0})
    assert population.params["age:educ"] == changed.params["age:educ"] == 0
    pd.testing.assert_series_equal(population.params.drop("age:educ"), estimates.drop("age:educ"))
    pd.testing.assert_series_equal(fit.params, estimates)
    refit = mc.latent_process(fit.model.formula, changed.sample(3000, 0)).fit()
    assert (abs(refit.params - changed.params) < 4 * refit.bse).all()


def test_counts_keep_their_totals(small):
    data = small.assign(wrong=small["wave"] + 5 - small["calc"], n=small["wave"] + 5)
    first, second = (
        Population.from_fit(
            mc.mixed_gamlss(f"cbind(calc, {wrong}) ~ age + (1|id)", data, family="binomial").fit(),
            VisitTable(data, "id"),
        ).sample(100, 0)
        for wrong in ("wrong", "n - calc")
    )
    assert (first["calc"] + first["wrong"] == first["n"]).all()
    pd.testing.assert_series_equal(first["calc"], second["calc"])


def test_labels_and_missing_covariates_survive(small):
    data = small.assign(grade=pd.cut(small["mmse"], [-1, 24, 28, 30], labels=["c", "b", "a"]))
    results = mc.latent_process("grade ~ age + sex + (1|id)", data).fit()
    plan = data.assign(age=data["age"].mask(data["wave"] == 2))
    visits = Population.from_fit(results, VisitTable(plan, "id")).sample(50, 0)
    assert visits["grade"].dtype == data["grade"].dtype
    assert (visits["grade"].isna() == (visits["wave"] == 2)).all()


def test_frequency_weights_set_who_is_drawn(small):
    data = small.assign(count=np.where(small["educ"] == 1, 1, 4))
    results = mc.latent_process("calc ~ educ + (1|id)", data, freq_weights="count").fit()
    population, subjects = Population.from_fit(results), data.drop_duplicates("id")
    drawn = population.sample(10_000, 0).drop_duplicates("id")["educ"].mean()
    assert drawn == pytest.approx(
        np.average(subjects["educ"], weights=subjects["count"]), abs=0.015
    )
    study = run_study(population, n_subjects=100, n_samples=1)
    plain = mc.latent_process("calc ~ educ + (1|id)", study.data(100, 0)).fit()
    assert study.estimates["se"][0] == pytest.approx(plain.bse["educ"], rel=1e-4)


def test_a_cohort_in_other_units_is_noticed(small):
    results = mc.latent_process("calc ~ t + (1|id)", small.assign(t=small["age"] / 10 - 6.5)).fit()
    with pytest.warns(ValueWarning, match="t runs from 0 to 17 in the cohort"):
        Population.from_fit(results, WaveCohort())


def test_mistakes_name_the_cause(fit, small):
    with pytest.raises(ValueError, match=r"no parameter 'educ:age'.*'age:educ'"):
        Population.from_fit(fit, params={"educ:age": 0})
    with pytest.raises(ValueError, match="impossible"):
        Population.from_fit(fit, params={"var(Intercept)": -1})
    with pytest.raises(ValueError, match="'educ' is not in the data"):
        Population.from_fit(fit, AgeingCohort())
    with pytest.raises(TypeError, match="VisitTable"):
        Population.from_fit(fit, small)
    with pytest.raises(TypeError, match="results of fit"):
        Population.from_fit(fit.model)
    with pytest.raises(ValueError, match=r"lacks 'var\(Intercept\)'"):
        Population.from_params("y ~ t + (1|id)", {"t": 0}, TWO_WAVES, cuts=[0])
    with pytest.raises(ValueError, match="need 5 cuts; got 1"):
        Population.from_params("y ~ t + (1|id)", {}, TWO_WAVES, cuts=[0], score_range=(0, 5))
    with pytest.raises(ValueError, match="has no cuts"):
        Population.from_params("y ~ t + (1|id)", {}, TWO_WAVES, cuts=[0], link="linear")
    with pytest.raises(ValueError, match=r"expression log\(y\)"):
        Population.from_params("log(y) ~ t + (1|id)", {}, TWO_WAVES, family="normal")


def test_a_fit_with_empty_levels_can_state_a_population(cohort):
    pilot = cohort[cohort["mmse"] != 20]
    params = mc.latent_process("mmse ~ age + (1|id)", pilot).fit().params
    population = mc.simulation.Population.from_params(
        "mmse ~ age + x + (1|id)", {**params, "x": 0.5}, mc.simulation.WaveCohort()
    )
    scores = set(population.sample(2000, rng=0)["mmse"])
    assert {19, 21} <= scores and 20 not in scores
