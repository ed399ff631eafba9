"""Contrasts, years of ageing and odds ratios."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from prediction_cases import MODELS, fit, grid, model_of, visits

import mixedcog as mc


def test_years_of_ageing_on_paquid(paquid):
    # From a dense grid over the random effects, to three decimals.
    results = mc.latent_process("MMSE ~ t*CEP + (t|ID)", paquid, score_range=(0, 30)).fit()
    years = results.years_equivalent("CEP", time="t", at=[0, 0.5, 1])
    assert_allclose(years["estimate"], [1.302, 1.113, 0.964], atol=1e-3)
    typical = results.years_equivalent("CEP", at=0, level="typical")
    assert_allclose(typical["estimate"], 1.087, atol=1e-3)


def test_linear_contrast_is_a_t_test():
    results = fit("normal")
    contrast = results.contrast({"t": [2.0, np.nan], "x": 1}, {"t": 2.0, "x": 0}, alpha=0.1)
    test = results.t_test("x + 2 * t:x = 0")
    expected = np.r_[np.ravel(test.effect), np.ravel(test.sd), np.ravel(test.conf_int(0.1))]
    assert_allclose(contrast.iloc[0], expected, rtol=1e-6)
    assert contrast.iloc[1].isna().all()


@pytest.mark.parametrize("name", ["threshold", "cbind", "beta classes"])
def test_contrast_pairs_rows_by_position(name):
    results, new = fit(name), grid().set_axis([5, 5, 1])
    reference = grid().assign(x=1, t=[1.0, np.nan, 2.0])
    contrast = results.contrast(new, reference)
    assert contrast.index.equals(new.index)
    assert_allclose(contrast["estimate"], results.predict(new) - results.predict(reference).values)
    assert_allclose(results.contrast(new, new), 0.0, atol=1e-12)
    with pytest.raises(ValueError, match="reference has 2 rows and newdata 3"):
        results.contrast(new, new[:2])


@pytest.mark.parametrize("name", MODELS)
def test_the_exposed_reach_the_same_score_that_much_later(name):
    results, at = fit(name), np.array([0.8, 1.2])
    years = results.years_equivalent("x", "t", at)
    others = {"z": visits().z.mean(), "n": 10}
    later = results.predict({"t": at + years["estimate"].to_numpy(), "x": 1} | others)
    assert_allclose(later, results.predict({"t": at, "x": 0} | others), atol=1e-6)
    assert ((years["ci_lower"] < years["estimate"]) & (years["estimate"] < years["ci_upper"])).all()


def test_years_of_a_typical_subject_have_a_closed_form():
    results, at = fit("threshold"), 1.0
    terms = ["t", "x", "t:x"]
    slope, effect, change = results.params[terms]
    years = -(effect + change * at) / (slope + change)
    gradient = -np.array([years, 1, at + years]) / (slope + change)
    reach = 1.959964 * np.sqrt(gradient @ results.cov_params().loc[terms, terms] @ gradient)
    table = results.years_equivalent("x", at=at, level="typical")
    assert_allclose(table.loc[at], [years, years - reach, years + reach], rtol=1e-5)


@pytest.mark.parametrize("coding", [[1, 2], ["no", "yes"], [False, True]])
def test_years_under_any_coding_and_after_remove_data(coding):
    data = visits().assign(x=lambda d: np.array(coding)[d.x], t=lambda d: 65 + 10 * d.t)
    results = model_of("beta", data).fit()
    results.remove_data()
    expected = 10 * fit("beta").years_equivalent("x", at=1).to_numpy()
    assert_allclose(results.years_equivalent("x", at=75), expected, rtol=1e-3)
    assert results.years_equivalent("x", at=75, between=coding[::-1])["estimate"][75] < 0


def test_years_with_other_covariates_and_a_bounded_time_term():
    data = visits().assign(site=lambda d: np.array(list("abbc"))[d.id % 4], t=lambda d: d.t + 1)
    results = model_of("binomial", data, formula="y ~ log(t) + x*site + z + (1|id)").fit()
    given = results.years_equivalent("x", "t", 1.5, covariates={"site": "b", "z": data.z.mean()})
    pd.testing.assert_frame_equal(results.years_equivalent("x", "t", 1.5), given)
    expected = 1.5 * np.expm1(-results.params["x"] / results.params["log(t)"])
    at_first = results.years_equivalent("x", "t", 1.5, covariates={"site": "a"})
    assert_allclose(at_first["estimate"], expected, rtol=1e-6)
    with pytest.raises(ValueError, match=r"between=\('a', 'b'\)"):
        results.years_equivalent("site", "t", 1.5)


def test_curves_that_never_meet():
    data = visits().assign(y=lambda d: d.y + 40 * d.x)
    results = model_of("linear", data, score_range=None).fit()
    with pytest.warns(UserWarning, match="never meet"):
        assert results.years_equivalent("x", at=[1, 2]).isna().all(axis=None)
    with pytest.warns(UserWarning, match="does not change with t"):
        model_of("linear", formula="y ~ x + (t|id)").fit().years_equivalent("x")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"exposure": "educ"}, "exposure must be a column.*'educ'"),
        ({"time": "age"}, "time must be a column.*'age'"),
        ({"time": "x"}, "must differ"),
        ({"at": [1, np.nan]}, "at must be"),
        ({"between": 1}, "between must be"),
        ({"covariates": {"t": 1}}, "covariates takes"),
        ({"level": "subject"}, "level must be"),
        ({"alpha": 95}, "alpha must"),
    ],
)
def test_bad_years_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        fit("threshold").years_equivalent(**{"exposure": "x"} | arguments)


def test_odds_ratios():
    results = fit("binomial points")
    table = results.odds_ratios(alpha=0.1)
    assert list(table.index) == ["x", "t:x", "point1:t", "point2:t", "point3:t"]
    expected = np.exp(pd.concat([results.params, results.conf_int(0.1)], axis=1))
    assert_allclose(table, expected.loc[table.index])
    with pytest.raises(ValueError, match="no odds ratios"):
        fit("threshold").odds_ratios()


def test_odds_ratios_do_not_depend_on_the_latent_scale():
    standard = model_of("logit threshold", latent_scale="residual").fit()
    assert_allclose(fit("logit threshold").odds_ratios(), standard.odds_ratios(), rtol=1e-6)
    assert_allclose(standard.odds_ratios()["odds_ratio"], np.exp(standard.fe_params))
