"""Doubtful data and fits at a boundary: fitted, with a warning only if the user should act."""

import re

import numpy as np
import pandas as pd
import pytest
from messy_cases import (
    ALL,
    BASE,
    DISCRETE,
    QUICK,
    SOME,
    Model,
    assert_says,
    models,
    over,
    warned,
)
from statsmodels.tools.sm_exceptions import (
    ConvergenceWarning,
    PerfectSeparationWarning,
    ValueWarning,
)

import mixedcog as mc


@over(QUICK)
def test_clean_data_is_all_kept_with_no_warning(model, paquid):
    assert (paquid.groupby("ID").MMSE.count() == 1).sum() == 79
    results = model.build(paquid).fit()
    assert (results.nobs, results.n_groups, results.converged) == (2214, 500, True)
    assert np.isfinite(results.llf) and np.isfinite(results.bse_fe).all()


def test_levels_that_differ_by_case_or_spaces(d):
    data = d.assign(CEP=d.CEP.map({0: "no", 1: "yes"}).mask(d.ID % 9 == 0, "Yes "))
    words = ["CEP", "differ only by case or spaces", "'Yes '"]
    for model in ALL:
        warned(ValueWarning, words, lambda model=model: model.build(data))


@pytest.mark.parametrize("order", [lambda d: d, lambda d: d.sample(frac=1, random_state=0)])
@pytest.mark.parametrize("count", [1, 400])
def test_duplicate_rows(count, order, d):
    data = d.dropna(subset="MMSE")
    data = order(pd.concat([data, data[:count]]))
    words = [f"{count} duplicate row", "ID 1", "drop_duplicates"]
    warned(ValueWarning, words, lambda: Model("threshold").build(data))


def test_replicates_are_not_duplicates(d):
    model, data = Model("threshold"), d.dropna(subset="MMSE")
    numbered = pd.concat([data.assign(trial=1), data.assign(trial=2)])
    assert model.fit(numbered).nobs == 2 * len(data)
    coarse = data.assign(t=data.t.round())[["ID", "MMSE", "t", "CEP"]]
    assert coarse.duplicated().any()
    assert model.fit(coarse).nobs == len(data)


@pytest.mark.parametrize(
    ("column", "code", "formula"),
    [
        ("IST", 999, f"{BASE} + IST"),
        ("IST", -99, f"{BASE} + IST"),
        ("IST", -9, f"{BASE} + IST"),
        ("male", 9, f"{BASE} + male"),
        ("age", 999, "MMSE ~ log(age) + (1|ID)"),
        ("MMSE", 99, "sqrt(MMSE) ~ t + (1|ID)"),
    ],
)
def test_missing_codes_in_covariates_and_transformed_scores(column, code, formula, d):
    data = d.assign(**{column: d[column].mask(d.ID == 4, code)})
    words = [f"'{column}' is {code}", "missing-value code", "NaN"]
    warned(ValueWarning, words, lambda: Model("linear").build(data, formula))


@pytest.mark.parametrize(
    "values",
    [
        lambda d: d.age.round().clip(upper=99).mask(d.index == 0, 99),
        lambda d: 2 * d.male - 1,
        lambda d: (d.wave - 3) * 3,
        lambda d: d.wave.map({1: 0, 2: 1, 3: 2}).fillna(9),
    ],
)
def test_real_covariates_that_look_like_codes_do_not_warn(values, d):
    assert "x" in Model("linear").fit(d.assign(x=values(d)), "MMSE ~ x + (1|ID)").params


@pytest.mark.parametrize("mixing", ["gaussian", "points"])
@pytest.mark.parametrize(
    ("rows", "empty", "n_cuts"), [("dem >= 0", "2, 3, 13", 27), ("dem == 0", "1-16", 14)]
)
def test_empty_levels_are_named_and_not_counted(rows, empty, n_cuts, mixing, paquid):
    results = Model("threshold", mixing).build(paquid.query(rows)).fit()
    assert results.converged and len(results.thresholds) == n_cuts
    assert results.df_modelwc == n_cuts + 6
    assert_says(" ".join(str(results.summary()).split()), ["empty levels", empty, "0 to 30"])


def test_tied_knots_merge(paquid):
    results = Model("splines").build(paquid, link=mc.links.Splines(10)).fit()
    knots = np.unique(paquid.MMSE.quantile(np.linspace(0, 1, 10)))
    assert results.converged and len(knots) < 10
    assert_says(results.summary(), [", ".join(f"{knot:g}" for knot in knots), "merged"])


def test_first_visits_identify_a_binomial_random_intercept(cohort):
    first = cohort.groupby("id").head(1)
    results = Model("binomial").build(first, "mmse ~ age + educ + (1|id)").fit()
    assert results.converged and results.bse.notna().all()


@over([*models(DISCRETE, ["gaussian", "points"]), Model("binomial", "classes")])
def test_separation(model, d):
    built = model.build(d.assign(MMSE=d.MMSE.mask(d.CEP == 1, 30)))
    results = warned(PerfectSeparationWarning, ["separation", "CEP"], built.fit)
    assert np.isnan(results.bse["CEP"])


@over(QUICK)
def test_no_variance_between_subjects(model, d):
    data = d.assign(MMSE=np.random.default_rng(1).binomial(30, 0.85, len(d)))
    words = ["boundary", "variance of 0", "Intercept"] + ["sigma"] * (model.name == "betabinomial")
    results = warned(ConvergenceWarning, words, model.build(data).fit)
    assert results.converged and np.isfinite(results.bse_fe).all()


@pytest.mark.parametrize(
    ("name", "mixing"),
    [("linear", mc.LatentClasses), ("beta", mc.MassPoints), ("binomial", mc.MassPoints)],
)
def test_more_components_than_the_data_support(name, mixing, paquid):
    model = Model(name).build(paquid[paquid.ID <= 30], mixing=mixing(8))
    results = warned(ConvergenceWarning, ["do not support", "Use fewer"], model.fit)
    assert re.search(r"(class|point)\d.* (empty|coincides)", str(results.findings))
    assert (
        results.llf >= max(model.with_components(k).fit_quietly().llf for k in range(1, 8)) - 1e-6
    )


@over(QUICK + SOME[1:] + [Model("t", "points")])
def test_one_subject_with_a_thousand_visits(model, d):
    rng = np.random.default_rng(0)
    t = np.linspace(0, 3, 1000)
    visits = pd.DataFrame({"ID": 0, "t": t, "CEP": 1, "MMSE": rng.binomial(30, 0.95 - 0.07 * t)})
    results = model.fit(pd.concat([d, visits]))
    assert results.converged and np.isfinite(results.llf)


@over([*QUICK, Model("t"), *SOME[1:]])
def test_one_iteration(model, d):
    built = model.build(d)
    results = warned(ConvergenceWarning, ["not converge", "maxiter"], lambda: built.fit(maxiter=1))
    assert not results.converged
    assert_says(results.summary(), ["not converged"])


@over(SOME)
def test_fits_repeat_and_leave_the_global_random_state(model, d, clean):
    before = np.random.get_state()  # noqa: NPY002
    again, first = model.fit(d), clean(model)
    assert again.params.equals(first.params) and again.bse.equals(first.bse)
    assert again.simulate(rng=1).equals(first.simulate(rng=1))
    assert again.resid_quantile(rng=1).equals(first.resid_quantile(rng=1))
    np.testing.assert_equal(np.random.get_state(), before)  # noqa: NPY002
