"""Means, pooling, tables and bootstraps with several tests, an event and further levels."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mixedcog as mc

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
    assert "educ" in rows and not rows.str.contains("cut|link|knot").any()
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
