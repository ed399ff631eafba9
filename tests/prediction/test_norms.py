"""Quantiles and centiles of a single score, against draws and closed forms."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mixedcog as mc

TERMS = " ~ t + educ + (t|id)"
Q = [0.02, 0.3, 0.5, 0.9]
DATA = mc.datasets.battery_cohort(150).assign(t=lambda x: (x["age"] - 65) / 10)
DATA["share"] = 1 / (1 + np.exp((DATA["tmt"] - 70) / 10))
HISTORY = pd.DataFrame({"t": [0.5, 0.8, 1.0], "educ": 0, "mmse": [28, 26, 27], "tmt": [60, 75, 71]})
MODELS = {
    "threshold": lambda: mc.latent_process("mmse" + TERMS, DATA),
    "beta": lambda: mc.latent_process("share" + TERMS, DATA, link="beta", score_range=(0, 1)),
    "tobit": lambda: mc.mixed_gamlss("mmse" + TERMS, DATA, family="tobit", score_range=(0, 30)),
    "shash": lambda: mc.mixed_gamlss("tmt" + TERMS, DATA, family="shash", sigma="educ"),
    "points": lambda: mc.mixed_gamlss("tmt" + TERMS, DATA, family="t", mixing=mc.MassPoints(2)),
}


@pytest.fixture(scope="module")
def fit():
    return MODELS["threshold"]().fit_quietly()


@pytest.mark.parametrize("name", MODELS)
def test_norms_match_simulated_scores(name):
    fit, n = MODELS[name]().fit_quietly(), 100_000
    row = pd.DataFrame({"t": [1.5], "educ": 0})
    draws = fit.simulate(row.loc[[0] * n].assign(id=range(n)), rng=0)
    found = fit.quantiles(row, Q).iloc[0]
    for q, score in found.items():
        slack = 4 * np.sqrt(q * (1 - q) / n)
        assert (draws < score).mean() - slack < q < (draws <= score).mean() + slack
        mid = ((draws < score).mean() + (draws <= score).mean()) / 2
        centile = fit.centile(row.assign(**{fit.model.design.response_name: score}))
        assert centile.iloc[0] / 100 == pytest.approx(mid, abs=0.006)


def test_a_normal_patient_follows_the_conditional_normal():
    fit = mc.mixed_gamlss("tmt" + TERMS, DATA, family="normal").fit_quietly()
    z = np.c_[np.ones(4), [*HISTORY["t"], 1.6]]
    mean = z @ fit.fe_params[["Intercept", "t"]]
    cov = z @ fit.cov_re.to_numpy() @ z.T + np.exp(2 * fit.params.iloc[-1]) * np.eye(4)
    gain = np.linalg.solve(cov[:3, :3], cov[:3, 3])
    law = stats.norm(
        mean[3] + gain @ (HISTORY["tmt"] - mean[:3]), np.sqrt(cov[3, 3] - gain @ cov[:3, 3])
    )
    visit = {"t": [1.6], "educ": 0, "tmt": 95.0}
    assert_allclose(fit.quantiles(visit, Q, HISTORY).iloc[0], law.ppf(Q), rtol=1e-7)
    assert_allclose(fit.centile(visit, HISTORY), 100 * law.cdf(95.0), rtol=1e-7)


def test_a_patient_under_thresholds_matches_rejection_sampling(fit):
    n, times = 400_000, [*HISTORY["t"][:2], 1.6]
    visits = pd.DataFrame({"id": np.repeat(range(n), 3), "t": np.tile(times, n), "educ": 0})
    draws = fit.simulate(visits, rng=0).to_numpy().reshape(n, 3)
    later = draws[(draws[:, :2] == [28, 26]).all(axis=1), 2]
    visit = pd.DataFrame({"t": 1.6, "educ": 0, "mmse": [18, 24, 27]})
    expected = [50 * ((later < y).mean() + (later <= y).mean()) for y in visit["mmse"]]
    assert_allclose(fit.centile(visit, HISTORY[:2]), expected, atol=200 / np.sqrt(len(later)))


@pytest.mark.parametrize("name", ["threshold", "shash"])
def test_incomplete_rows_give_nan_under_their_labels(name):
    fit, visits = MODELS[name]().fit_quietly(), HISTORY.set_axis(["a", "a", "c"]).astype(float)
    visits.iloc[0, 0] = visits.iloc[1, 2:] = np.nan
    assert fit.centile(visits).isna().tolist() == [True, True, False]
    median = fit.quantiles(visits, 0.5)
    assert median.index.equals(visits.index) and median.isna().tolist() == [True, False, False]
    assert median["c"] == pytest.approx(fit.quantiles(visits[2:], 0.5)["c"])


def test_ordered_levels_keep_their_names():
    data = DATA.assign(grade=pd.cut(DATA["mmse"], [-1, 23, 27, 30], labels=["low", "fair", "good"]))
    fit = mc.latent_process("grade" + TERMS, data).fit_quietly()
    row = {"t": [1.5], "educ": 0, "grade": "low"}
    assert fit.quantiles(row, [0.01, 0.99]).iloc[0].tolist() == ["low", "good"]
    assert fit.centile(row).iloc[0] == pytest.approx(50 * fit.predict(row, "prob")["low"].iloc[0])


@pytest.mark.parametrize(
    ("q", "named"), [(95, "95"), ([0.5, 0.0], "0.0"), (np.nan, "nan"), ("half", "half"), ([], "[]")]
)
def test_a_bad_quantile_is_named(fit, q, named):
    with pytest.raises(ValueError, match="between 0 and 1") as caught:
        fit.quantiles(HISTORY, q)
    assert f"got {named}" in str(caught.value).replace("'", "")


def test_an_impossible_score_gets_no_centile():
    with pytest.raises(ValueError, match="99"):
        MODELS["tobit"]().fit_quietly().centile(HISTORY.assign(mmse=99))


def test_charts_draw_the_quantiles(fit):
    panel = fit.plot_centiles(by="educ").axes[1]
    times, median = panel.lines[0].get_data()
    assert_allclose(median, fit.quantiles({"t": times, "educ": 1}, 0.5))

    _, scores, mean = fit.plot_subject(HISTORY, until=2.0).axes[0].lines
    assert_allclose(scores.get_xydata(), HISTORY[["t", "mmse"]])
    last = fit.predict({"t": [2.0], "educ": 0}, history=HISTORY).iloc[0]
    assert_allclose(mean.get_xydata()[-1], [2.0, last])
    plt.close("all")
    with pytest.raises(ValueError, match="one subject"):
        fit.plot_subject(DATA)
    with pytest.raises(ValueError, match="after the last visit"):
        fit.plot_subject(HISTORY, until=0.7)


def test_norms_of_a_joint_model_are_those_of_survivors():
    event = mc.Event("Surv(entry, exit, died) ~ sex", time="age")
    data = mc.datasets.battery_cohort(2500, n_centres=2500)
    fit = mc.latent_process("ist ~ age + educ + (age|id)", data, link="linear", event=event).fit()
    old = data[data["age"].between(84, 86)]
    assert fit.centile(old).mean() == pytest.approx(50, abs=4)
    assert fit.centile(old, among="everyone").mean() > 58
    assert fit.quantiles(old[:2]).columns.name == "quantile among survivors"
