"""Pooled imputations, and tables of models."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.imputation.mice import MICE, MICEData

import mixedcog as mc
from mixedcog.results.relabel import relabelled

FORMULA = "mmse ~ t + x + (1|id)"


@pytest.fixture(scope="module")
def data():
    cohort = mc.datasets.ageing_cohort(150).dropna(subset="mmse").reset_index(drop=True)
    x = np.random.default_rng(0).normal(size=len(cohort)) + cohort["mmse"] / 10
    return cohort[["id", "mmse", "educ"]].assign(t=(cohort["age"] - 65) / 10, x=x)


def imputed(data, k):
    noise = np.random.default_rng(k).normal(2.7, 1, len(data))
    return data.assign(x=data["x"].where(data.index % 3 > 0, noise))


@pytest.fixture(scope="module")
def fits(data):
    return [mc.mixed_gamlss(FORMULA, imputed(data, k), family="normal").fit() for k in range(4)]


def test_pool_agrees_with_statsmodels_mice(data):
    holed = data.assign(x=data["x"].where(data.index % 3 > 0)).astype(float)
    mice = MICE(FORMULA, mc.MixedGAMLSS, MICEData(holed, rng=0), init_kwds={"family": "normal"})
    theirs, ours = mice.fit(1, 4), mc.pool(mice.results_list)
    np.testing.assert_allclose(ours.params, theirs.params)
    np.testing.assert_allclose(ours.bse, theirs.bse)
    np.testing.assert_allclose(ours.frac_miss_info, theirs.frac_miss_info)
    df = 3 / theirs.frac_miss_info[2] ** 2
    expected = stats.t.interval(0.95, df, theirs.params[2], theirs.bse[2])
    np.testing.assert_allclose(ours.conf_int().loc["x"], expected)
    assert "FMI" in ours.summary().as_text()


def test_pooled_slopes_are_pooled_coefficients(fits):
    pooled = mc.pool(fits)
    expected = [pooled.params["x"], pooled.bse["x"], *pooled.conf_int().loc["x"]]
    expected += [pooled.pvalues["x"], pooled.frac_miss_info["x"]]
    means = [fit.marginal_means({"x": [2, 3]}) for fit in fits]
    for found in (
        pooled.slopes("x"),
        mc.pool(means).diff("x"),
        mc.pool(x.diff("x") for x in means),
    ):
        np.testing.assert_allclose(found.summary_frame().iloc[0], expected, rtol=1e-5)
        assert found.wald_test().pvalue == pytest.approx(pooled.pvalues["x"], rel=1e-5)


def test_components_are_matched_before_they_are_pooled(data):
    fit = mc.latent_process(FORMULA, data, link="linear", mixing=mc.MassPoints(3)).fit_quietly()
    switched = mc.MixedResults(fit.model, relabelled(fit, np.eye(3)[[2, 0, 1]]))
    assert not np.allclose(switched.params, fit.params)
    np.testing.assert_allclose(switched.predict(), fit.predict())
    pooled = mc.pool([fit, switched])
    np.testing.assert_allclose(pooled.params, fit.params)
    np.testing.assert_allclose(pooled.bse, fit.bse)


def test_pool_names_what_differs(data, fits):
    other = mc.mixed_gamlss("mmse ~ t + educ + (1|id)", data, family="normal").fit()
    with pytest.raises(ValueError, match="only fit 1 has 'x'; only fit 2 has 'educ'"):
        mc.pool([fits[0], other])
    with pytest.raises(ValueError, match="at least 2"):
        mc.pool(fits[:1])
    with pytest.raises(ValueError, match="differ in at"):
        mc.pool(fit.marginal_means({"t": k / 2}) for k, fit in enumerate(fits))
    scaled = "mmse ~ scale(x) + (1|id)"
    with pytest.raises(ValueError, match=r"code 'scale\(x\)' differently"):
        mc.pool(mc.latent_process(scaled, imputed(data, k), link="linear").fit() for k in (0, 1))


def test_table_has_each_models_numbers(data, fits):
    first = mc.latent_process("mmse ~ t*educ + (1|id)", data).fit()
    found = mc.table({"A": first, "B": fits[0], "C": mc.pool(fits)}, digits=2)
    frame = found.as_frame()
    lower, upper = first.conf_int().loc["t:educ"]
    assert frame.loc["t:educ", "A"] == f"{first.params['t:educ']:.2f} ({lower:.2f}, {upper:.2f})"
    assert frame.loc["t:educ", "B"] == "" and not frame.index.str.startswith("cut").any()
    assert frame.loc["AIC"].tolist() == [f"{first.aic:.1f}", f"{fits[0].aic:.1f}", ""]
    assert found.as_text().count("Subjects") == 1
    assert "AICs cannot be compared" in found.as_text()
    with pytest.raises(ValueError, match="'sex'"):
        mc.table([first], terms=["sex"])
    failed = mc.MixedResults(first.model, replace(first.estimate, converged=False))
    assert "did not converge" in mc.table({"A": failed}).as_text()


def test_users_text_in_a_table_stays_text(fits):
    found = mc.table({"<script>&": fits[0]}, terms={"t": r"\input{x} 5% $"}, title="<b>")
    assert "<script>" not in found.as_html() and "<b>" not in found.as_html()
    assert r"\textbackslash{}input\{x\} 5\% \$" in found.as_latex()
    assert found.as_latex().count(r",\,") == 1
    assert isinstance(found.as_frame(), pd.DataFrame) and "<script>&" in found.as_frame()
