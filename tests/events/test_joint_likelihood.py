"""The joint likelihood and its derivatives, against independent sums and published fits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from joint_truth import Brute, joint_cohort, normal_fit
from numpy.testing import assert_allclose
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

import mixedcog as mc

COMPETING = "Surv(entry, exit, status) ~ x"


@pytest.fixture(scope="module")
def data():
    return joint_cohort()


@pytest.mark.parametrize(
    ("score", "surv", "options"),
    [
        ("y", "Surv(entry, exit, dead) ~ x", {"association": "level + slope"}),
        ("y", "Surv(entry, exit, dead) ~ x + drug", {"baseline": "piecewise"}),
        ("y", "Surv(entry, exit, dead) ~ drug", {"baseline": "weibull", "association": None}),
        ("grade", COMPETING, {"censored": "none", "baseline": "weibull"}),
    ],
)
def test_likelihood_and_derivatives_match_brute_force(data, score, surv, options):
    event, formula = mc.Event(surv, time="t", **options), f"{score} ~ t + x + (t|id)"
    if score == "y":
        fit = mc.mixed_gamlss(formula, data, family="normal", event=event).fit()
    else:
        fit = mc.latent_process(formula, data, event=event, latent_scale="residual").fit()
    model, params = fit.model, fit.params.to_numpy()
    subjects = [visits for _, visits in data.groupby("id")][:6]
    assert_allclose(model.loglikeobs(params)[:6], list(map(Brute(fit).loglik, subjects)), atol=3e-4)

    step = 0.02 * np.random.default_rng(0).normal(size=len(params)) * fit.bse.to_numpy()
    above, below = (Brute(fit, fit.params + sign * step) for sign in (1, -1))
    change = [(above.loglik(visits) - below.loglik(visits)) / 2 for visits in subjects]
    assert_allclose(model.score_obs(params)[:6] @ step, change, rtol=5e-3, atol=2e-5)
    moved = (model.score(params + step) - model.score(params - step)) / 2 * fit.bse
    assert_allclose(model.hessian(params) @ step * fit.bse, moved, rtol=0.02, atol=3e-3)


def test_classes_with_delayed_entry_match_their_closed_form(data):
    event = mc.Event("Surv(entry, exit, dead) ~ x", baseline="weibull")
    mixing = mc.LatentClasses(2, varying="t")
    model = mc.mixed_gamlss("y ~ t + (1|id)", data, family="normal", mixing=mixing, event=event)
    p = pd.Series(np.linspace(-0.5, 0.4, len(model.parameters)), model.parameters.names)
    p["var(Intercept)"] = 0.8
    expected = []
    for _, visits in data.groupby("id"):
        first, joint, entered = visits.iloc[0], [], []
        for name, mass in (("class1", 1 - p["mass(class2)"]), ("class2", p["mass(class2)"])):
            rate = np.exp(p[f"event:{name}:Intercept"] + p["event:x"] * first["x"])
            shape = 1 + p[f"event:{name}:log(time)"]
            covariance = 0.8 + np.exp(2 * p["log(sigma):Intercept"]) * np.eye(len(visits))
            mean = p[f"{name}:Intercept"] + p[f"{name}:t"] * visits["t"]
            own = np.log(mass) + multivariate_normal.logpdf(visits["y"], mean, covariance)
            own += first["dead"] * np.log(rate * first["exit"] ** (shape - 1))
            joint.append(own - rate * first["exit"] ** shape / shape)
            entered.append(np.log(mass) - rate * first["entry"] ** shape / shape)
        expected.append(logsumexp(joint) - logsumexp(entered))
    assert_allclose(model.loglikeobs(p), expected, atol=1e-8)


def test_no_association_is_the_scores_plus_a_poisson_fit(data):
    fit = normal_fit(data, association=None, baseline="piecewise", knots=[1.0])
    alone = mc.mixed_gamlss("y ~ t + x + (t|id)", data, family="normal").fit()
    people = data.groupby("id").first()
    late = np.repeat([0, 1], len(people))
    start, stop = (
        np.r_[np.minimum(people[x], 1), np.maximum(people[x], 1)] for x in ("entry", "exit")
    )
    died = np.tile(people["dead"], 2) & (late == np.tile(people["exit"] > 1, 2))
    kept = stop > start
    design, time = (
        np.c_[np.tile(people["x"], 2), np.ones(len(late)), late][kept],
        (stop - start)[kept],
    )
    poisson = sm.GLM(1.0 * died[kept], design, sm.families.Poisson(), exposure=time).fit()
    assert fit.llf == pytest.approx(alone.llf + poisson.llf - died[kept] @ np.log(time), abs=1e-4)
    assert_allclose(fit.params.filter(like="event"), poisson.params, atol=2e-3)
    assert_allclose(fit.bse.filter(like="event"), poisson.bse, rtol=2e-3)


@pytest.mark.parametrize("surv", ["Surv(entry, exit, dead) ~ x", "Surv(exit, dead) ~ x"])
def test_origin_and_unit_of_time_change_nothing(surv):
    decades = joint_cohort(delayed="entry" in surv)
    years = decades.assign(**{x: 65 + 10 * decades[x] for x in ("t", "entry", "exit")})
    a, b = (normal_fit(x, surv, association="level + slope") for x in (decades, years))
    events = decades.groupby("id")["dead"].first().sum()
    assert a.llf == pytest.approx(b.llf + events * np.log(10), abs=2e-3)
    names = ["t", "event:slope", "event:level", "event:x", "event:knot1"]
    assert_allclose(a.params[names], b.params[names] * [10, 0.1, 1, 1, 1], atol=5e-3)


def test_columns_that_are_functions_of_time_follow_it(data):
    written = normal_fit(data, formula="y ~ t + I(t^2) + t:x + (t|id)")
    derived = data.assign(t2=data["t"] ** 2, tx=data["t"] * data["x"])
    assert normal_fit(derived, formula="y ~ t + t2 + tx + (t|id)").llf == pytest.approx(written.llf)
    age = data.assign(age=data["t"] + data["entry"] ** 2)
    drifting = normal_fit(age, formula="y ~ age + (1|id)")
    assert drifting.llf == pytest.approx(normal_fit(age, formula="y ~ I(t + entry^2) + (1|id)").llf)


def test_a_kink_in_time_gets_more_nodes(data):
    bent = data.assign(y=data["y"] - 6 * np.maximum(data["t"] - 1, 0))
    fit = normal_fit(bent, formula="y ~ t + np.maximum(t - 1, 0) + (t|id)", knots=0)
    # A step at the kink that the fit need not use keeps every rule off it.
    split = normal_fit(
        bent, formula="y ~ t + np.maximum(t - 1, 0) + (t|id)", baseline="piecewise", knots=[1.0]
    )
    flat = normal_fit(
        bent, formula="y ~ t + np.maximum(t - 1, 0) + (t|id)", baseline="piecewise", knots=0
    )
    assert fit.structure.parts[0].baseline.fineness > 1
    exact = split.model.loglike({**flat.params, "event:step1": 0.0})
    assert flat.llf == pytest.approx(exact, abs=0.01)


@pytest.mark.parametrize(
    ("status", "options", "llf", "association"),
    [
        ("status == 'dead'", {}, -1918.522, [1.241]),
        ("status == 'dead'", {"association": "level + slope"}, -1913.795, [1.03, 2.96]),
        ("status", {"censored": "alive"}, -2043.259, [1.236, 1.206]),
    ],
)
def test_pbc(reference_data, status, options, llf, association):
    formula, surv = "log(serBilir) ~ year*drug + (year|id)", f"Surv(years, {status}) ~ drug"
    fit = normal_fit(
        reference_data("pbc2"), surv, formula, time="year", baseline="weibull", **options
    )
    assert fit.llf == pytest.approx(llf, abs=0.01)
    assert_allclose(fit.params.filter(regex="level|slope"), association, atol=0.01)


def test_paquid(paquid):
    data = paquid.query("agedem > age_init").dropna(subset="MMSE")
    data = data.assign(entry=(data["age_init"] - 65) / 10, exit=(data["agedem"] - 65) / 10)
    event = mc.Event("Surv(entry, exit, dem) ~ CEP + male", time="t", baseline="weibull")
    fit = mc.latent_process("MMSE ~ t*CEP + (t|ID)", data.query("t <= exit"), event=event).fit()
    assert fit.llf == pytest.approx(-3907.759, abs=0.01)
    assert fit.params["event:level"] == pytest.approx(-0.521, abs=0.002)

    event = mc.Event("Surv(age_init, agedem, dem) ~ CEP + male", baseline="weibull")
    options = {"link": "beta", "score_range": (0, 30), "mixing": mc.LatentClasses(2)}
    model = mc.latent_process("MMSE ~ t + CEP + (t|ID)", data, event=event, **options)
    assert model.fit(cov_type="nonrobust").llf == pytest.approx(-5100.158, abs=0.01)


def test_a_term_that_jumps_is_a_step_of_the_baseline(data):
    options = {"baseline": "piecewise", "formula": "y ~ t + I(t > 1) + (t|id)"}
    term = normal_fit(data, "Surv(entry, exit, dead) ~ I(t > 1)", knots=0, **options)
    assert term.structure.parts[0].baseline.breaks == pytest.approx([1.0])
    assert term.llf == pytest.approx(
        normal_fit(data, "Surv(entry, exit, dead)", knots=[1.0], **options).llf
    )


def test_a_waves_number_keeps_its_last_value():
    data = joint_cohort(500)
    fit = normal_fit(
        data.assign(wave=data.groupby("id").cumcount()), formula="y ~ C(wave) + (1|id)"
    )
    assert fit.converged and not fit.structure.parts[0].relations.relations
