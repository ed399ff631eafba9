"""Means, pooling, tables and bootstraps with several tests, an event and further levels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mixedcog as mc
from mixedcog.simulation import Population, VisitTable

BOTH = "mmse + bvrt ~ t + educ + (1|id)"
MODELS = {
    "battery": (
        BOTH,
        {"link": {"mmse": "linear", "bvrt": "threshold"}, "specific": "educ + (1|id)"},
    ),
    "event": (
        "bvrt ~ t + educ + (1|id)",
        {"event": mc.Event("Surv(t0, t1, died) ~ sex", time="t")},
    ),
    "centres": ("bvrt ~ s(t) + educ + (1|centre/id)", {"link": "linear"}),
    "serial": ("bvrt ~ t + educ + (1|id)", {"link": "linear", "serial": mc.Brownian("t")}),
    "family": ("bvrt ~ t + educ + (1|id) + (1|pair)", {"link": "linear", "groups": "id"}),
}


@pytest.fixture(scope="module")
def data():
    cohort = mc.datasets.battery_cohort(160)
    cohort[["t", "t0", "t1"]] = (cohort[["age", "entry", "exit"]] - 65) / 10
    return cohort.assign(pair=cohort["id"] // 2)


@pytest.fixture(scope="module", params=list(MODELS))
def fit(request, data):
    formula, options = MODELS[request.param]
    return mc.latent_process(formula, data, **options).fit_quietly()


def test_means_are_averaged_predictions_with_their_errors(fit):
    people = fit.model.rows.frame.drop_duplicates("id")
    over = pd.concat([people.assign(t=1.0), people.assign(t=2.0)], ignore_index=True)

    def averages(theta):
        moved = mc.MixedResults(fit.model, replace(fit.estimate, theta=theta))
        return moved.predict(over, test="bvrt").groupby(over["t"]).mean().to_numpy()

    theta, root = fit.estimate.theta, 1e-3 * fit.estimate.root
    slopes = np.array([averages(theta + x) - averages(theta - x) for x in root.T]) / 2e-3
    found = fit.marginal_means({"t": [1, 2]}, test="bvrt")
    np.testing.assert_allclose(found.estimate, averages(theta), rtol=1e-7)
    np.testing.assert_allclose(found.cov, slopes.T @ slopes, rtol=1e-3)


def test_they_are_pooled_tabulated_and_bootstrapped(fit):
    def slope(fit):
        return fit.slopes("t", {"t": 1.5}, test="bvrt")

    pooled, expected = mc.pool([fit, fit]), slope(fit).summary_frame().iloc[0]
    np.testing.assert_allclose(slope(pooled).summary_frame().iloc[0, :5], expected)
    assert "educ" in pooled.summary().as_text()
    rows = mc.table({"fit": fit, "pooled": pooled}).as_frame().index
    assert "educ" in rows and not rows.str.contains(r"cut|link|knot|s\(").any()
    replicates = fit.bootstrap(2, rng=0, statistic=slope).params
    assert (np.abs(replicates - expected["estimate"]) < 5 * expected["se"]).sum().item() == 2


def test_a_battery_needs_a_test_and_its_bootstrap_keeps_every_cut(data):
    fit = mc.latent_process(BOTH, data).fit_quietly()
    with pytest.raises(ValueError, match="test='mmse'"):
        fit.marginal_means({"t": 1})
    found = fit.bootstrap(4, rng=0)
    assert "lacked a score" in found.summary().as_text()
    for test in ("mmse", "bvrt"):
        cuts = found.params.filter(like=f"{test}:cut")
        assert cuts.notna().mean(axis=None) > 0.8 and not (cuts.diff(axis=1) < 0).any(axis=None)


@pytest.mark.parametrize("options", [{"family": "normal"}, {"link": "linear"}])
def test_reml_gives_means_satterthwaites_degrees_of_freedom(data, options):
    few, formula = data[data["id"] <= 25], "mmse ~ t*educ + (1|id)"
    normal = mc.mixed_gamlss(formula, few, family="normal").fit(reml=True)
    build = mc.mixed_gamlss if "family" in options else mc.latent_process
    fit = build(formula, few, **options).fit(reml=True)
    gaps = fit.marginal_means({"educ": [0, 1], "t": [0, 1, 2]}).diff("educ")
    expected = [normal.params["educ"], normal.bse["educ"], *normal.conf_int().loc["educ"]]
    np.testing.assert_allclose(gaps.summary_frame().iloc[0, :4], expected, rtol=1e-3)
    assert gaps.df.iloc[0] == pytest.approx(normal.df_denom["educ"], rel=1e-2)
    joint = normal.wald_test("educ = 0, t:educ = 0")
    assert gaps.wald_test().statistic == pytest.approx(joint.statistic, rel=1e-3)
    assert gaps.wald_test().df_denom < 150
    assert mc.pool([normal, normal]).df["educ"] < normal.df_denom["educ"]


def test_means_among_survivors_agree_with_simulated_lives():
    rng, n = np.random.default_rng(0), 400
    x, own = rng.integers(2, size=(n, 1)), rng.normal(size=(n, 1))
    death, t = rng.exponential(3 * np.exp(x + own)), np.arange(4.0)
    columns = {"id": np.c_[:n], "t": t, "x": x, "exit": np.minimum(death, 4), "died": death < 4}
    columns["y"] = 10 + x + own - t + rng.normal(size=(n, 4))
    data = pd.DataFrame({k: np.broadcast_to(v, (n, 4)).ravel() for k, v in columns.items()})
    event = mc.Event("Surv(exit, died) ~ 1", time="t", baseline="weibull")
    fit = mc.mixed_gamlss(
        "y ~ t + x + (1|id)", data.query("t < exit"), family="normal", event=event
    )
    fit = fit.fit()

    planned = VisitTable(data[["id", "t", "x"]], "id")
    lives = Population.from_fit(fit, planned).sample(30_000, 0).query("t == 3")["y"].dropna()
    found = fit.marginal_means({"t": [2, 3]}, among="survivors")
    assert abs(found.estimate[3] - lives.mean()) < 4 * lives.sem()
    assert "nobody left" in (everyone := fit.marginal_means({"t": 3})).caption
    assert everyone.estimate.item() < lives.mean() - 0.3
    chance = fit.marginal_means({"t": 3}, below=8, among="survivors").estimate.item()
    assert abs(chance - (lives < 8).mean()) < 4 * (lives < 8).sem()
    slope = fit.slopes("t", {"t": 3}, among="survivors").summary_frame().iloc[0, :2]
    change = fit.marginal_means({"t": [2.99, 3.01]}, among="survivors").diff("t")
    np.testing.assert_allclose(slope, change.summary_frame().iloc[0, :2] / 0.02, rtol=1e-3)

    def mean(theta):
        moved = mc.MixedResults(fit.model, replace(fit.estimate, theta=theta))
        return moved.marginal_means({"t": 3}, among="survivors").estimate.item()

    theta, root = fit.estimate.theta, 1e-3 * fit.estimate.root
    moves = [(mean(theta + x) - mean(theta - x)) / 2e-3 for x in root.T]
    assert found.se[3] == pytest.approx(np.linalg.norm(moves), rel=1e-3)
