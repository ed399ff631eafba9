"""check_curvilinearity."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mixedcog as mc


def linear_scores(seed, whole=True):
    """Scores from a linear mixed model, far from both ends of the range 0-60."""
    rng = np.random.default_rng(seed)
    subject, t = np.divmod(np.arange(600), 4)
    x = subject % 2
    y = 30 + x - t + 0.3 * x * t + 3 * rng.normal(size=150)[subject] + 2 * rng.normal(size=600)
    return pd.DataFrame({"id": subject, "t": t, "x": x, "y": y.round() if whole else y})


@pytest.fixture(scope="module")
def check(cohort):
    return mc.check_curvilinearity("mmse ~ age*educ + (age|id)", cohort, score_range=(0, 30))


def test_names_the_false_finding_in_the_cohort(check):
    assert list(check.fits) == ["linear", "beta", "threshold"]
    assert check.changed == ["age:educ"]
    assert "age:educ is a finding of the linear link alone" in check.verdict
    report = check.summary()
    for text in (report.as_text(), report.as_html(), report.as_latex()):
        assert "misleads" in text


def test_level_effects_are_those_of_a_fit_with_centred_age(check, cohort):
    used = cohort.dropna(subset="mmse")
    centred = mc.latent_process("mmse ~ a*educ + (a|id)", used.eval("a = age - age.mean()")).fit()
    assert_allclose(
        check.effects["threshold"].loc["educ", ["estimate", "se"]],
        [centred.params["educ"], centred.bse["educ"]],
        rtol=1e-3,
    )


def test_paquid_prefers_thresholds(paquid):
    check = mc.check_curvilinearity("MMSE ~ t*CEP + (t|ID)", paquid, score_range=(0, 30))
    assert (check.best, round(check.aic_gain), check.changed) == ("threshold", 1658, [])


@pytest.mark.parametrize("whole", [True, False])
def test_no_alarm_on_linear_data_even_with_a_borderline_pvalue(whole):
    for seed in range(3):
        arguments = "y ~ t*x + (1|id)", linear_scores(seed, whole), (0, 60)
        pvalues = mc.check_curvilinearity(*arguments).pvalues.loc["t:x"]
        check = mc.check_curvilinearity(*arguments, alpha=pvalues.mean())
        assert pvalues.min() < check.alpha < pvalues.max()
        assert ("threshold" in check.fits) == whole
        assert not check.curvilinear
        assert check.changed == []
        assert "adequate" in check.verdict


def test_no_alarm_when_most_possible_scores_are_unseen():
    data = linear_scores(0, whole=False).iloc[:100].assign(y=lambda x: (30 * x["y"]).round())
    check = mc.check_curvilinearity("y ~ t*x + (1|id)", data, (0, 1800))
    assert check.table["aic"].idxmin() == "threshold"
    assert not check.curvilinear
    assert "happen not to occur" in " ".join(repr(check).split())


def skewed_scores(seed, bend=0.0):
    """A score, linear unless bent, of 500 subjects whose levels are a reversed gamma(2)."""
    rng = np.random.default_rng(seed)
    subject, t = np.divmod(np.arange(2500), 5)
    y = subject % 2 - t - 4.2 * (rng.gamma(2, size=500) - 2)[subject] + 3 * rng.normal(size=2500)
    y = (60 + y - bend * y**2).round().clip(0, 100)
    return pd.DataFrame({"id": subject, "t": t, "x": subject % 2, "y": y})


def test_a_skewed_population_is_not_a_curved_scale():
    def half(t):
        return t / 2

    skewed = mc.check_curvilinearity("y ~ half(t)*x + (1|id)", skewed_scores(0), (0, 100))
    assert skewed.aic_gain > 10 > skewed.gain_with_classes
    assert not skewed.curvilinear
    assert "skewed population" in " ".join(repr(skewed).split())
    curved = mc.check_curvilinearity("y ~ t*x + (1|id)", skewed_scores(0, 0.005), (0, 100))
    assert curved.gain_with_classes > 10
    assert curved.curvilinear


def test_one_verdict_for_any_origin_basis_or_coding(cohort):
    def tests(time, origin=75, educ="educ"):
        data = cohort.eval(f"u = (age - {origin}) / 10").eval("u2 = u**2").eval("low = 2 - educ")
        formula = f"mmse ~ ({time})*{educ} + (u|id)"
        check = mc.check_curvilinearity(formula, data, (0, 30))
        assert [name.replace("low", "educ") for name in check.changed] == ["u:educ"]
        return check.tests.xs("chi2", axis=1, level=1)

    first = tests("u + I(u^2)")
    assert list(first.index) == ["u", "educ", "u:educ"]
    for other in (
        tests("u + I(u^2)", 0),
        tests("poly(u, 2)", 65),
        tests("u + u2", 80),
        tests("u + I(u^2)", educ="low"),
    ):
        assert_allclose(other, first, rtol=2e-3)


def test_joint_tests_are_wald_tests(cohort):
    check = mc.check_curvilinearity("mmse ~ ns(age, df=3)*educ + (1|id)", cohort, (0, 30))
    fit = check.fits["beta"]
    rows = np.eye(len(fit.params))[fit.params.index.str.endswith(":educ")]
    wald = fit.wald_test(rows, scalar=True)
    found = check.tests["beta"].loc["age:educ", ["chi2", "df", "pvalue"]]
    assert_allclose(found, [wald.statistic, 3, wald.pvalue])


def test_few_levels_and_the_callers_functions(cohort):
    def decades(age):
        return (age - 75) / 10

    check = mc.check_curvilinearity("calc ~ decades(age) + (1|id)", cohort, (0, 5))
    assert list(check.estimates) == ["linear", "threshold"]
    assert list(check.estimates.index) == ["decades(age)"]
    assert "6 levels are too few" in repr(check)


def test_bad_requests():
    data = linear_scores(0, whole=False).assign(w=1.0)
    with pytest.raises(ValueError, match="score_range"):
        mc.check_curvilinearity("y ~ t + (1|id)", data)
    with pytest.raises(ValueError, match="sampling weights"):
        mc.check_curvilinearity("y ~ t + (1|id)", data, (0, 60), weights="w")
