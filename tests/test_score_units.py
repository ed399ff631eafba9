"""Results do not depend on the unit, the origin or the step of the score."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mixedcog as mc
from mixedcog.observation.grid import find_grid
from mixedcog.simulation import Population, WaveCohort

LINKS = ["linear", "sqrt", "log", "beta", "splines", "threshold"]
FAMILIES = ["normal", "t", "tobit"]
NEW = pd.DataFrame({"age": [70.0, 85.0], "educ": [0, 1]})


@pytest.fixture(scope="module")
def data(cohort):
    return cohort[cohort["id"].isin(cohort["id"].unique()[:120])].dropna(subset="mmse")


def fit(kind, data, y, score_range=(0, 30)):
    arguments = "y ~ age*educ + (1|id)", data.assign(y=y)
    if kind in LINKS:
        return mc.latent_process(*arguments, link=kind, score_range=score_range).fit_quietly()
    return mc.mixed_gamlss(*arguments, family=kind, score_range=score_range).fit_quietly()


def z_values(results):
    return results.tvalues[["age", "educ", "age:educ"]]


def grid_of(y, score_range=None):
    return find_grid(*np.unique(np.asarray(y, dtype=float), return_counts=True), score_range)


@pytest.mark.parametrize("kind", LINKS + FAMILIES)
def test_an_affine_change_of_the_score_changes_nothing(kind, data):
    rng, y = np.random.default_rng(len(kind)), data["mmse"].astype(float)
    base = fit(kind, data, y)
    drawn = [(b, b * rng.normal(0, 100)) for b in 10 ** rng.uniform(-6, 6, 2)]
    for b, a in [(1 / 30, 0), (5, 0), (1, 0.5), *drawn]:
        moved = fit(kind, data, a + b * y, (a, a + b * 30))
        assert_allclose(z_values(moved), z_values(base), atol=1e-3)
        assert moved.llf_discrete == pytest.approx(base.llf_discrete, abs=2e-3)
        assert_allclose((moved.simulate(rng=1) - a) / b, base.simulate(rng=1), atol=1e-3)
        chances = moved.predict(NEW, "prob")
        assert_allclose((chances.columns - a) / b, np.arange(31), atol=1e-6)
        assert_allclose(chances, base.predict(NEW, "prob"), atol=1e-5)
    assert_allclose(moved.resid_quantile(1), base.resid_quantile(1), atol=1e-3)


@pytest.mark.parametrize("kind", ["log", "beta", "splines", "threshold", "tobit"])
def test_scores_that_were_rounded_for_storage(kind, data):
    y = data["mmse"].astype(float)
    base = fit(kind, data, y)
    for stored, top, tolerance in [
        ((y * 0.01).astype("float32"), 0.3, 1e-3),
        (np.where(data["educ"] == 1, y * 0.1, y / 10), 3, 1e-3),
        ((y / 0.3).round(2), 100, 0.01),
        ((y / 0.3).round(1), 100, 0.1),
    ]:
        moved = fit(kind, data, stored, (0, top))
        assert_allclose(z_values(moved), z_values(base), atol=tolerance)
        assert moved.llf_discrete == pytest.approx(base.llf_discrete, abs=50 * tolerance)
        assert moved.predict(NEW, "prob").shape == (2, 31)


@pytest.mark.parametrize("kind", ["sqrt", "log", "beta"])
def test_continuous_scores_and_stray_half_points(kind, data):
    rng, y = np.random.default_rng(0), data["mmse"].to_numpy(float)
    blurred = np.clip(y + rng.uniform(-0.5, 0.5, len(y)), 0, 30)
    halves = np.where((np.arange(len(y)) % 60 == 0) & (y > 0), y - 0.5, y)
    for scores in (blurred, halves):
        base = fit(kind, data, scores)
        for b, a in [(1 / 30, 0), (2, 0), (7.3, -11)]:
            moved = fit(kind, data, a + b * scores, (a, a + b * 30))
            assert_allclose(z_values(moved), z_values(base), atol=1e-3)
    assert moved.llf_discrete == pytest.approx(base.llf_discrete, abs=2e-3)
    assert_allclose(z_values(base), z_values(fit(kind, data, y)), atol=0.15)


def test_the_step_of_random_scores_is_found():
    rng = np.random.default_rng(0)
    for _ in range(300):
        top, size = rng.choice([5, 30, 100, 1500]), rng.choice([40, 300, 3000])
        whole = np.rint(np.clip(rng.normal(rng.uniform(0.3, 1), 0.25, size), 0, 1) * top)
        b, a = 10 ** rng.uniform(-4, 4), rng.normal(0, 50)
        assert grid_of(whole, (0, top)).step == 1
        assert grid_of(b * (a + whole)).step == pytest.approx(b)
        assert grid_of(rng.normal(size=size)) is None
    assert grid_of(rng.integers(200, 9000, 2000)).step == 1
    assert grid_of([0, 33.3, 66.7, 100]).step == pytest.approx(100 / 3)
    assert grid_of([28, 30], (0, 31)).step == 1


@pytest.mark.parametrize(("items", "decimals", "halves"), [(40, 0, 0), (30, 1, 0.03), (7, 1, 0)])
def test_the_step_of_rounded_percentages_is_found(items, decimals, halves):
    rng = np.random.default_rng(0)
    right = rng.integers(1, items, 2000) - 0.5 * (rng.random(2000) < halves)
    grid = grid_of((100 * right / items).round(decimals), (0, 100))
    assert grid == pytest.approx((0, 100 / items))


def test_thresholds_refuse_a_stray_score_in_any_unit(data):
    y = data["mmse"].to_numpy(float, copy=True)
    fitted = fit("threshold", data, y / 30, (0, 1))
    assert "cut(0.96667|1)" in fitted.params
    y[3] = 27.5
    with pytest.raises(ValueError, match=r"1 value between its steps of 0\.0333333, such as 0\.91"):
        fit("threshold", data, y / 30, (0, 1))
    with pytest.raises(ValueError, match="between its steps"):
        fitted.predict(history=data.assign(y=y / 30))
    with pytest.raises(ValueError, match=r"steps of 2 but for 1, such as 55.*no common scale"):
        mc.compare({kind: fit(kind, data, 2 * y, (0, 60)) for kind in ("linear", "threshold")})


def test_compare_and_the_check_on_a_score_in_fives(cohort):
    checks = [
        mc.check_curvilinearity("y ~ age*educ + (age|id)", cohort.eval(f"y = ist*{b}"), (0, 40 * b))
        for b in (1, 5, 0.025)
    ]
    for check in checks:
        assert_allclose(check.table["aic"], checks[0].table["aic"], atol=0.01)
        assert (check.best, check.verdict) == ("linear", checks[0].verdict)


def test_every_score_in_the_range_has_a_column(data):
    kept = data[data["mmse"] != 25]
    frame = fit("threshold", kept, kept["mmse"]).get_prediction(NEW, "prob").summary_frame()
    assert list(frame["mean"].columns) == list(range(31))
    assert_allclose(frame.xs(25, axis=1, level=1), 0, atol=1e-20)
    assert_allclose(frame["mean"].sum(axis=1), 1)


def test_a_score_out_of_range_names_its_first_row(data):
    shuffled = data.sample(frac=1, random_state=0).rename(index="visit {}".format)
    y = np.where(np.isin(np.arange(len(data)), [7, 50, 90]), 31, shuffled["mmse"])
    with pytest.raises(ValueError, match=f"3 values .* 31 .first in row '{shuffled.index[7]}'"):
        fit("beta", shuffled, y)


def test_a_stated_population_takes_a_step():
    params = {"Intercept": 0.5, "t": -0.02, "var(Intercept)": 0.04, "log(sigma):Intercept": -2.0}

    def scores(score_range, **options):
        options |= {"family": "tobit", "score_range": score_range}
        population = Population.from_params("y ~ t + (1|id)", params, WaveCohort(), **options)
        return population.sample(300, 0)["y"]

    assert_allclose(np.unique(scores((0, 1), step=0.1)), np.arange(11) / 10)
    assert scores((0, 1.5)).nunique() > 1500
    with pytest.raises(ValueError, match="step must divide the range 0 to 1"):
        scores((0, 1), step=0.3)
