"""Penalised smooths, against splines and Gaussian likelihoods worked out directly."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

import mixedcog as mc
from mixedcog.formula.smooths import s


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    subject = np.repeat(np.arange(60), 4)
    age, group = rng.uniform(65, 95, 240), subject % 2
    y = 2 * np.sin(age / 4) * group - age / 10 + rng.normal(size=60)[subject] + rng.normal(size=240)
    columns = {"id": subject, "age": age, "g": group, "arm": np.array(["a", "b"])[group], "y": y}
    return pd.DataFrame(
        columns | {"score": np.digitize(y, [-10, -9, -8, -7, -6]), "few": subject % 3}
    )


def normal(formula, data, **options):
    return mc.mixed_gamlss(formula, data, family="normal", **options)


def test_the_basis_is_a_natural_spline_whose_roughness_is_the_sum_of_squares():
    state, rng = {}, np.random.default_rng(0)
    s(rng.gamma(2, size=200), k=7, _state=state)
    knots = state["knots"]
    spline = CubicSpline(
        knots, np.array(list(s(knots, _state=state).values())).T, bc_type="natural"
    )
    x = np.linspace(knots[0] - 1, knots[-1] + 1, 4001)
    inside = np.clip(x, knots[0], knots[-1])
    expected = spline(inside) + (x - inside)[:, None] * spline(inside, 1)
    assert_allclose(np.array(list(s(x, _state=state).values())).T, expected, atol=1e-10)
    bends = spline(inside, 2)
    roughness = bends.T @ bends
    assert_allclose(roughness / roughness[1, 1], np.diag([0, 1, 1, 1, 1, 1]), atol=1e-3)


def test_the_fit_maximises_the_likelihood_with_the_wiggles_integrated_out(data):
    fit = normal("y ~ s(age, k=6) + (1|id)", data).fit()
    line, *wiggles = s(data["age"].to_numpy(), k=6, _state={}).values()
    x, z = np.c_[np.ones(240), line], np.array(wiggles).T
    same = np.equal.outer(*[data["id"].to_numpy()] * 2)

    def loglik(values):
        error, subjects, rough = np.exp(values[2:])
        covariance = error * np.eye(240) + subjects * same + rough * z @ z.T
        return multivariate_normal.logpdf(data["y"], x @ values[:2], covariance)

    best = minimize(lambda values: -loglik(values), [-8, -3, 0, 0, 0])
    assert fit.marginal_llf == pytest.approx(-best.fun, abs=1e-4)
    assert fit.params["var(Intercept)"] == pytest.approx(np.exp(best.x[3]), rel=5e-3)
    assert fit.llf == pytest.approx(fit.model.loglike(fit.params), abs=0.01)
    assert fit.aic == pytest.approx(2 * (3 + fit.smooth_terms["edf"].item() - fit.llf))


def test_the_curve_is_that_of_gamm(paquid):
    fit = normal("IST ~ s(age) + CEP + (t|ID)", paquid).fit(reml=True)
    found = fit.get_prediction({"age": [70, 75, 80, 85, 90, 95], "CEP": 1})
    assert fit.smooth_terms["edf"].item() == pytest.approx(4.89, abs=0.01)
    assert_allclose(found.predicted, [31.282, 28.842, 27.438, 24.842, 21.280, 17.224], atol=2e-3)
    assert_allclose(found.se, [0.346, 0.298, 0.302, 0.340, 0.428, 0.662], atol=2e-3)


@pytest.mark.parametrize(
    "terms", ["s(age, by=g)", "s(age, by=arm) + arm", "s(age, by=C(g)) + age*g"]
)
def test_each_group_gets_its_own_curve_however_it_is_written(data, terms):
    fit, plain = (
        mc.latent_process(f"score ~ {x} + (1|id)", data).fit() for x in (terms, "s(age, by=arm)")
    )
    assert_allclose(fit.predict(data), plain.predict(data), atol=0.01)
    assert plain.smooth_terms["edf"].iloc[0] < 2 < 5 < plain.smooth_terms["edf"].iloc[1]


def test_beside_a_common_curve_a_group_has_a_difference(data):
    fit = normal("y ~ s(age) + s(age, by=g) + g + (1|id)", data).fit()
    assert list(fit.smooth_terms.index) == ["s(age)", "s(age, by=g)[1]"]
    assert fit.wald_test_terms().table.loc["s(age, by=g)", "pvalue"] < 1e-6
    assert "[linear]" not in str(fit.summary()) and "Smooth curves" in str(fit.summary())


def test_classes_take_over_the_line_that_the_groups_curves_share(data):
    plain = normal("y ~ s(age, by=g) + (1|id)", data).fit()
    one = normal("y ~ s(age, by=g) + (1|id)", data, mixing=mc.LatentClasses(1, varying="age")).fit()
    assert_allclose(one.predict(data), plain.predict(data), atol=0.01)


def test_sigma_can_be_smooth():
    rng = np.random.default_rng(2)
    x = rng.uniform(0, 6, 1500)
    fit = normal(
        "y ~ 1", {"x": x, "y": np.exp(np.sin(x)) * rng.normal(size=1500)}, sigma="s(x)"
    ).fit()
    assert 4 < fit.smooth_terms.loc["log(sigma):s(x)", "edf"] < 9
    assert fit.resid_quantile(rng=0).groupby(x // 1).std().between(0.87, 1.13).all()


def test_units_and_origin_change_nothing(data):
    other = data.assign(age=365 * (data["age"] + 1900), y=data["y"] / 1000)
    a, b = (normal("y ~ s(age) + (1|id)", x).fit() for x in (data, other))
    assert_allclose(a.smooth_terms, b.smooth_terms, rtol=1e-4)


@pytest.mark.parametrize("remove_data", [False, True])
def test_a_saved_fit_predicts_the_same(data, remove_data):
    fit, file = normal("y ~ s(age, by=arm) + (1|id)", data).fit(reml=True), io.BytesIO()
    fit.save(file, remove_data=remove_data)
    loaded = mc.load(io.BytesIO(file.getvalue()))
    frames = (x.get_prediction(data).summary_frame() for x in (fit, loaded))
    assert_allclose(*frames, atol=0.05 if remove_data else 1e-12)
    assert_allclose(fit.smooth_terms, loaded.smooth_terms)


def test_a_line_is_nested_in_a_smooth_but_a_spline_is_not(data):
    line, spline, smooth = (
        normal(f"y ~ {x} + (1|id)", data).fit() for x in ("age", "I(age**2)", "s(age)")
    )
    test = mc.lr_test(line, smooth)
    assert (test.df, test.boundary) == (1, ("the wiggles of s(age)",)) and test.pvalue < 1e-3
    with pytest.raises(ValueError, match="not nested"):
        mc.lr_test(spline, smooth)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ("s(few)", r"s\(few\).*3 distinct values.*k=3"),
        ("s(arm)", "numeric column"),
        ("s(age, k=500)", "limit of 100"),
        ("s(age, few)", "one variable"),
        ("s(age):g", "by itself"),
        ("I(s(age))", "by itself"),
        ("s(age, by=C(id))", "60 level"),
        ("(s(age)|id)", "among the random terms"),
    ],
)
def test_refusals(data, terms, message):
    with pytest.raises(ValueError, match=message):
        normal(f"y ~ {terms}", data)
