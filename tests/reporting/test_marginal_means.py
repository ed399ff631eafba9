"""Adjusted means and slopes, against simulation, finite differences and plain predictions."""

import tracemalloc
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from statsmodels.tools.sm_exceptions import ValueWarning

import mixedcog as mc

FORMULA = "mmse ~ t*educ + x + (t|id)"
AT = {"t": [1, 2], "educ": [0, 1]}
MODELS = {
    "threshold": {"link": "threshold"},
    "beta": {"link": "beta"},
    "betabinomial": {"family": "betabinomial", "sigma": "educ"},
    "points": {"family": "binomial", "mixing": mc.MassPoints(3)},
}


@pytest.fixture(scope="module")
def data():
    cohort = mc.datasets.ageing_cohort(300)
    x = np.random.default_rng(0).normal(size=cohort["id"].max() + 1)[cohort["id"]]
    return cohort.assign(t=(cohort["age"] - 65) / 10, x=x)


def fitted(data, formula=FORMULA, **options):
    build = mc.mixed_gamlss if "family" in options else mc.latent_process
    return build(formula, data, score_range=(0, 30), **options).fit_quietly()


@pytest.fixture(scope="module", params=list(MODELS))
def any_fit(request, data):
    return fitted(data, **MODELS[request.param])


@pytest.fixture(scope="module")
def fit(data):
    return fitted(data)


def firsts(data):
    return data.dropna(subset="mmse").sort_values("t").drop_duplicates("id")


def test_educations_difference_in_decline_on_paquid(paquid):
    fit = mc.latent_process("MMSE ~ t*CEP + (t|ID)", paquid).fit()
    found = fit.marginal_means({"t": [1, 2], "CEP": [0, 1]}).diff("t").diff("CEP")
    assert found.estimate.item() == pytest.approx(1.357, abs=1e-3)


def test_means_chances_and_slopes_agree_with_simulated_scores(any_fit, data):
    people = pd.concat([firsts(data)] * 200, ignore_index=True).assign(id=lambda d: d.index, educ=0)
    early, scores, late = (any_fit.simulate(people.assign(t=t), rng=1) for t in (1.9, 2, 2.1))
    at = {"t": 2, "educ": 0}
    for found, drawn in [
        (any_fit.marginal_means(at), scores),
        (any_fit.marginal_means(at, below=24), scores < 24),
        (any_fit.slopes("t", at), (late - early) / 0.2),
    ]:
        assert abs(found.estimate.item() - drawn.mean()) < 4 * drawn.sem()


@pytest.mark.parametrize("below", [None, 24])
def test_covariance_is_the_delta_method_of_averaged_predictions(any_fit, data, below):
    people = firsts(data).iloc[: 40 if below else None]
    over = pd.concat([people.assign(educ=0), people.assign(educ=1)], ignore_index=True)

    def averages(theta):
        moved = mc.MixedResults(any_fit.model, replace(any_fit.estimate, theta=theta))
        values = moved.predict(over, which="prob" if below else "mean")
        values = values.loc[:, :23].sum(axis=1) if below else values
        return values.groupby(over["educ"]).mean().to_numpy()

    theta, root = any_fit.estimate.theta, 1e-3 * any_fit.estimate.root
    slopes = np.array([averages(theta + x) - averages(theta - x) for x in root.T]) / 2e-3
    found = any_fit.marginal_means({"educ": [0, 1]}, people if below else None, below)
    np.testing.assert_allclose(found.estimate, averages(theta), rtol=1e-7)
    np.testing.assert_allclose(found.cov, slopes.T @ slopes, rtol=1e-3)


def test_a_linear_models_slopes_and_tests_are_those_of_its_coefficients(data):
    fit = fitted(data, family="normal")
    slopes = fit.slopes("t", {"educ": [0, 1]}).diff("educ").summary_frame().iloc[0]
    expected = [x["t:educ"] for x in (fit.params, fit.bse, fit.pvalues)]
    np.testing.assert_allclose(slopes[["estimate", "se", "p"]], expected, rtol=1e-5)
    joint = fit.marginal_means({"t": [0.5, 1, 2, 3], "educ": [0, 1]}).diff("educ").wald_test()
    assert joint.df_denom == 2
    assert joint.statistic == pytest.approx(fit.wald_test("educ = 0, t:educ = 0").statistic, 1e-5)
    none = fit.marginal_means({"t": [1, 2], "x": [0, 1]}).diff("t").diff("x").summary_frame()
    assert (none["estimate"].item(), none["se"].item()) == (0, 0) and none["p"].isna().all()


def test_derived_columns_follow(data):
    start = data.groupby("id")["age"].transform("min")
    data = data.assign(t2=data["t"] ** 2, age0=start, years=data["age"] - start)
    for stored, written, at in [
        ("t + t2", "t + I(t^2)", {"t": [1, 2]}),
        ("years + I(age^2)", "years + I((age0 + years)^2)", {"years": [0, 5]}),
    ]:
        one, two = (fitted(data, f"mmse ~ {x} + (1|id)", link="linear") for x in (stored, written))
        for call in (lambda f, at=at: f.marginal_means(at), lambda f, at=at: f.slopes(*at, at)):
            np.testing.assert_allclose(call(one).estimate, call(two).estimate, rtol=1e-5)


def test_order_of_rows_and_frequency_weights(fit, data):
    at = {"educ": [0, 1]}
    shuffled = fitted(data.sample(frac=1, random_state=0))
    np.testing.assert_allclose(
        shuffled.marginal_means(at).estimate, fit.marginal_means(at).estimate
    )
    weighted = data.assign(w=1 + (data["x"] > 0))
    listed = pd.concat([data, data[data["x"] > 0].assign(id=lambda d: -1 - d["id"])])
    pair = fitted(weighted, link="linear", freq_weights="w"), fitted(listed, link="linear")
    np.testing.assert_allclose(*(x.marginal_means(at).summary_frame() for x in pair), rtol=1e-5)


def test_without_the_data_over_is_needed(data):
    fit = fitted(data, link="linear")
    expected = fit.marginal_means(AT).summary_frame()
    fit.remove_data()
    np.testing.assert_allclose(fit.marginal_means(AT, firsts(data)).summary_frame(), expected)
    assert len(fit.marginal_means(AT | {"x": 0}).estimate) == 4
    with pytest.raises(ValueError, match=r"'x'.*over="):
        fit.marginal_means(AT)


def test_other_kinds_of_score(data):
    data = data.dropna(subset="mmse")
    grades = pd.cut(data["mmse"], [-1, 23, 27, 30], labels=["low", "fair", "good"])
    data = data.assign(
        grade=grades, n=30 + data["id"] % 2, smooth=data["mmse"] + np.sin(data.index)
    )
    people = firsts(data).assign(t=1.0)
    graded = mc.latent_process("grade ~ t + educ + (1|id)", data).fit()
    expected = graded.predict(people, which="prob")["low"].mean()
    assert graded.marginal_means({"t": 1}, below="fair").estimate.item() == pytest.approx(expected)
    counted = mc.mixed_gamlss("cbind(mmse, n - mmse) ~ t + (1|id)", data, family="binomial").fit()
    expected = counted.predict(people).mean()
    assert counted.marginal_means({"t": 1}).estimate.item() == pytest.approx(expected)
    smooth = mc.mixed_gamlss("smooth ~ t + educ + (1|id)", data, family="t").fit()
    drawn = smooth.simulate(pd.concat([people] * 100).assign(id=lambda d: range(len(d))), 0) < 26
    found = smooth.marginal_means({"t": 1}, below=26).estimate.item()
    assert abs(found - drawn.mean()) < 4 * drawn.sem()


def test_memory_does_not_grow_with_the_combinations(fit):
    over, peaks = pd.DataFrame({"x": np.linspace(-2, 2, 60_000), "educ": 1}), []
    for count in (2, 8):
        tracemalloc.start()
        fit.marginal_means({"t": np.linspace(1, 2, count)}, over)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: f.marginal_means({"edu": 1}), "'edu'.*did you mean 'educ'"),
        (lambda f: f.marginal_means({"t": [1, np.nan]}), "value.*'t'"),
        (lambda f: f.marginal_means({"t": [1, 1]}), "'t' the value 1 twice"),
        (lambda f: f.marginal_means({"t": "old"}), "'t'"),
        (lambda f: f.marginal_means({"t": range(100), "x": range(100)}), "10,000 combinations"),
        (lambda f: f.marginal_means(AT, below=31), "below=31.*0 to 30"),
        (lambda f: f.marginal_means(AT, over={"y": [1]}), "'x' is not in the data"),
        (lambda f: f.marginal_means(AT, over={"x": [1, None]}), "missing values in 'x'"),
        (lambda f: f.marginal_means(AT).diff("x"), "column of at.*'x'"),
        (lambda f: f.marginal_means({"t": 1}).diff("t"), "two values of 't'"),
        (lambda f: f.slopes("age"), "'age'"),
    ],
)
def test_mistakes_are_named(fit, call, message):
    with pytest.raises(ValueError, match=message):
        call(fit)


def test_factors_jumps_and_distant_values(data):
    data = data.assign(group=np.where(data["educ"] == 1, "high", "low"))
    fit = fitted(data, "mmse ~ t + I(t > 1) + group + (1|id)", link="linear")
    with pytest.raises(ValueError, match=r"group.*middle|middle.*group"):
        fit.marginal_means({"group": ["low", "middle"]})
    with pytest.raises(ValueError, match="'group' is a factor"):
        fit.slopes("group")
    with pytest.raises(ValueError, match="no slope at t = 1,"):
        fit.slopes("t", {"t": [0.5, 1]})
    with pytest.warns(ValueWarning, match="t = 75"):
        fit.marginal_means({"t": 75})


def test_plot_draws_the_estimates(fit):
    means = fit.marginal_means({"educ": [0, 1], "t": np.linspace(0.5, 2.5, 9)})
    figure = means.plot()
    drawn = np.concatenate([line.get_ydata() for line in figure.axes[0].lines])
    plt.close(figure)
    np.testing.assert_allclose(drawn, means.estimate)
