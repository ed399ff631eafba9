"""What a joint fit reports, predicts, saves and simulates."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from joint_truth import Brute, joint_cohort, normal_fit
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from statsmodels.duration.survfunc import SurvfuncRight

import mixedcog as mc
from mixedcog.simulation import Population, WaveCohort, run_study


@pytest.fixture(scope="module")
def data():
    return joint_cohort()


@pytest.fixture(scope="module")
def fit(data):
    return normal_fit(data, "Surv(entry, exit, status) ~ x", censored="none")


def delta_error(fit, function):
    """The standard error of a function of the reported parameters, by differences."""
    root = np.linalg.cholesky(fit.cov_params())
    moves = [function(fit.params + 1e-4 * column) - function(fit.params) for column in root.T]
    return np.linalg.norm(moves) / 1e-4


def test_risks_match_brute_force_and_sum_to_one(fit, data):
    visits = data[data["id"] == data["id"].value_counts().idxmax()]
    at = visits["t"].iloc[1] + 0.1

    def risk(params):
        brute = Brute(fit, params)
        known = brute.prior + brute.log_scores(visits.iloc[:2])
        x, weights = np.polynomial.legendre.leggauss(5)
        densities = [
            logsumexp(
                known + brute.log_survival(t, visits) + brute.log_hazard("a", t, visits)[:, 0]
            )
            for t in at + 0.4 * (x + 1)
        ]
        return 0.4 * weights @ np.exp(densities - logsumexp(known + brute.log_survival(at, visits)))

    found = fit.predict_event(visits.drop(columns="id"), at=at, horizon=0.8)
    assert found["risk"].iloc[0] == pytest.approx(risk(fit.params), rel=1e-3)
    assert found["se"].iloc[0] == pytest.approx(delta_error(fit, risk), rel=5e-3)
    assert found["risk"].sum() + found["survival"].iloc[0] == pytest.approx(1, abs=1e-12)
    assert (found["ci_lower"] < found["risk"]).all() and (found["risk"] < found["ci_upper"]).all()


def test_a_subject_not_yet_seen_has_no_risk(fit, data):
    found = fit.predict_event(data, at=0.4, horizon=[0.5, 1.0])["risk"].unstack(
        ["cause", "horizon"]
    )
    assert found["a", 0.5].isna().equals(data.groupby("id")["t"].min() > 0.4)
    assert not (found["a", 1.0] <= found["a", 0.5]).any()


@pytest.mark.parametrize("has_history", [False, True])
def test_survivors_match_brute_force(fit, data, has_history):
    visits = data[data["id"] == 3].iloc[:1]
    new = visits[["x"]].assign(t=1.7)

    def mean(params):
        brute = Brute(fit, params)
        logs = brute.prior + brute.log_survival(1.7, new) + has_history * brute.log_scores(visits)
        return softmax(logs) @ brute.level(1.7, new["x"].iloc[0])[:, 0]

    history = visits[["t", "x", "y"]] if has_history else None
    found = fit.get_prediction(new, history=history, among="survivors")
    assert found.predicted_mean.iloc[0] == pytest.approx(mean(fit.params), abs=2e-3)
    assert "among survivors" in found.name
    if not has_history:
        assert found.se_mean.iloc[0] == pytest.approx(delta_error(fit, mean), rel=5e-3)
        assert fit.predict(new).iloc[0] < found.predicted_mean.iloc[0] - 0.1


def test_hazard_ratios_and_summary(fit):
    table = fit.hazard_ratios()
    assert list(table.index) == ["a:x", "a:level", "b:x", "b:level"]
    assert_allclose(table[["ci_lower", "ci_upper"]], np.exp(fit.conf_int().loc[table.index]))
    assert "a cohort that nobody leaves" in str(fit.summary())


def test_the_figure_has_kaplan_meier_and_a_fit_near_it(data):
    people = data.groupby("id").first()
    figure = normal_fit(data).plot_event()
    steps, curve = (line.get_xydata().T for line in figure.axes[0].lines)
    plt.close(figure)
    known = SurvfuncRight(people["exit"], people["dead"], entry=people["entry"])
    assert_allclose(np.interp(known.surv_times, *steps), 1 - known.surv_prob, atol=1e-9)
    times, observed = steps[:, steps[0] < 1.7]  # Later, few are at risk.
    assert np.abs(np.interp(times, *curve) - observed).max() < 0.08


@pytest.mark.parametrize("remove_data", [False, True])
def test_saving(fit, data, remove_data):
    fit.save(file := io.BytesIO(), remove_data=remove_data)
    loaded = mc.load(io.BytesIO(file.getvalue()))
    a, b = (x.predict_event(data[data["id"] < 4], horizon=0.2) for x in (fit, loaded))
    assert_allclose(a, b, rtol=0.01 * remove_data, atol=1e-4 if remove_data else 1e-10)
    times = data[["entry", "exit"]].to_numpy()
    assert np.isin(loaded.structure.parts[0].baseline.knots, times).any() != remove_data
    if not remove_data:
        assert loaded.model.loglike(fit.params) == fit.model.loglike(fit.params)


def test_comparisons(data):
    none, level = normal_fit(data, association=None), normal_fit(data)
    assert mc.lr_test(none, level).statistic == pytest.approx(2 * (level.llf - none.llf))
    with pytest.raises(ValueError, match="baseline hazard cannot take the shape"):
        mc.lr_test(normal_fit(data, baseline="weibull"), level)
    with pytest.raises(ValueError, match="only the smaller has drug"):
        mc.lr_test(normal_fit(data, "Surv(entry, exit, dead) ~ drug", association=None), level)
    with pytest.raises(ValueError, match="association=None"):
        mc.lr_test(mc.mixed_gamlss("y ~ t + x + (t|id)", data, family="normal").fit(), level)
    with pytest.raises(ValueError, match="different event times"):
        mc.compare({"a": level, "b": normal_fit(data, "Surv(entry, exit, status == 'b') ~ x")})


def test_frequency_weights_and_the_bootstrap_keep_each_subjects_event(data):
    data = data.assign(w=1 + data["id"] % 2, y=data["y"].mask(data["id"] < 3))
    event = mc.Event("Surv(entry, exit, dead) ~ x", time="t")
    options = {"family": "normal", "event": event}
    weighted = mc.mixed_gamlss("y ~ t + (1|id)", data, freq_weights="w", **options).fit()
    repeated = pd.concat([data, data[data["w"] == 2].eval("id = id + 1000")])
    plain = mc.mixed_gamlss("y ~ t + (1|id)", repeated, **options).fit()
    assert weighted.llf == pytest.approx(plain.llf, abs=5e-3)
    spread = plain.bootstrap(20, rng=0).bse
    assert 0.5 < spread["event:level"] / plain.bse["event:level"] < 1.7


def test_simulated_entrants_give_back_the_truth(fit):
    sample = Population.from_fit(fit).sample(3000, 0)
    knots = fit.structure.parts[0].baseline.knots[1:-1]
    again = normal_fit(sample, "Surv(entry, exit, status) ~ x", censored="none", knots=knots)
    assert (sample["t"] <= sample["exit"]).all()
    assert ((again.params - fit.params).abs() < 3.5 * again.bse).all()


def test_a_study_shows_the_damage_and_its_cure():
    event = mc.Event("Surv(exit, left)", time="t", baseline="piecewise", knots=0)
    params = {"Intercept": 0, "t": -1, "var(Intercept)": 1, "cov(Intercept, t)": 0, "var(t)": 1}
    params |= {"log(sigma):Intercept": 0, "event:Intercept": -1.5, "event:level": -1.5}
    cohort = WaveCohort(waves=[0, 0.5, 1, 1.5])
    truth = Population.from_params("y ~ t + (t|id)", params, cohort, family="normal", event=event)
    models = {"joint": None, "alone": {"family": "normal"}}
    bias = run_study(truth, models, terms="t", n_subjects=600, n_samples=3).table["bias"]
    assert abs(bias.iloc[0]) < 0.1 < 0.25 < bias.iloc[1]
