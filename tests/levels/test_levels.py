"""Serial processes, visits and families, against Gaussian algebra and brute force."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import mixedcog as mc
from mixedcog.results.family_effects import family_effects
from mixedcog.simulation import Population

pytestmark = pytest.mark.filterwarnings(
    "ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning"
)

TRUTH = {"Intercept": 1.0, "t": -0.4, "var(Intercept)": 0.8, "cov(Intercept, t)": 0.1}
TRUTH |= {"var(t)": 0.2, "var(serial)": 0.9, "rate(serial)": 0.7, "var(id:wave)": 0.4}
TRUTH |= {"var(family)": 0.6, "log(sigma):Intercept": -0.2}
MODELS = {
    "AR1": ("(t|id)", mc.AR1("t")),
    "Brownian": ("(1|id)", mc.Brownian("t")),
    "AR1 alone": ("1", mc.AR1("t")),
    "visits": ("(t|id) + (1|id:wave)", None),
    "families": ("(t|id) + (1|family)", None),
    "all": ("(1|family/id) + (1|id:wave)", mc.AR1("t")),
}


def covariance(a, b, params, origin):
    """Of the latent level between two tables' rows, straight from the definitions."""
    s, t, get = a.t.to_numpy()[:, None], b.t.to_numpy(), lambda name: params.get(name, 0.0)
    same = {name: a[name].to_numpy()[:, None] == b[name].to_numpy() for name in a.columns[:3]}
    serial = np.maximum(np.minimum(s, t) - origin, 0)
    if "rate(serial)" in params:
        serial = np.exp(-params["rate(serial)"] * np.abs(s - t))
    own = get("var(Intercept)") + get("cov(Intercept, t)") * (s + t) + get("var(t)") * s * t
    own = own + get("var(serial)") * serial + get("var(id:wave)") * same["wave"]
    return own * same["id"] + get("var(family)") * same["family"]


def cohort(n, most, seed):
    """Uneven visits, some with two scores, of subjects in families of 1 to 4; shuffled."""
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(n), rng.integers(1, most + 1, n))
    data = pd.DataFrame({"family": rng.permutation(n)[subject] ** 0.85 // 1, "id": subject})
    data["wave"] = data.groupby("id").cumcount()
    data["t"] = 0.5 + data.wave + rng.random(len(data))
    data = pd.concat([data, data.sample(frac=0.5, random_state=1)]).sample(frac=1, random_state=2)
    total = covariance(data, data, TRUTH, 0) + 0.6 * np.eye(len(data))
    y = 1 - 0.4 * data.t + np.linalg.cholesky(total) @ rng.standard_normal(len(data))
    return data.assign(y=y, score=np.digitize(y, [-1, 1.5])).reset_index(drop=True)


DATA, FEW = cohort(90, 5, 0), cohort(12, 2, 1)


def normal(name, data=DATA, **options):
    random, serial = MODELS[name]
    return mc.mixed_gamlss(
        f"y ~ t + {random}", data, family="normal", serial=serial, groups="id", **options
    )


def threshold(name, data=FEW):
    random, serial = MODELS[name]
    model = mc.latent_process(f"score ~ t + {random}", data, serial=serial, groups="id")
    cuts = iter([-2.0, 0.5])
    return model, {x: TRUTH[x] if x in TRUTH else next(cuts) for x in model.parameters.names}


def moments(params, data=DATA):
    error = np.exp(2 * params["log(sigma):Intercept"]) * np.eye(len(data))
    total = covariance(data, data, params, DATA.t.min()) + error
    return (params["Intercept"] + params["t"] * data.t).to_numpy(), total


@pytest.fixture(scope="module", params=MODELS)
def fit(request):
    return normal(request.param).fit()


def test_likelihood_is_the_multivariate_normal(fit):
    assert fit.converged and fit.n_groups == 90 and fit.nobs == len(DATA)
    assert fit.llf == pytest.approx(stats.multivariate_normal(*moments(fit.params)).logpdf(DATA.y))


@pytest.mark.parametrize("name", MODELS)
def test_threshold_likelihood_is_a_normal_probability(name):
    model, params = threshold(name)
    ends, expected = np.array([-np.inf, -2.0, 0.5, np.inf]), 0.0
    for _, rows in FEW.groupby("family"):
        total = covariance(rows, rows, params, FEW.t.min()) + np.eye(len(rows))
        level = stats.multivariate_normal(params["t"] * rows.t, total, seed=0)
        expected += np.log(level.cdf(ends[rows.score + 1], lower_limit=ends[rows.score]))
    assert model.loglike(params) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(("is_exact", "step", "error"), [(True, 1e-5, 1e-6), (False, 1e-3, 0.02)])
def test_derivatives_against_differences(name, is_exact, step, error):
    fewer = FEW[FEW.family.isin(FEW.groupby("family").id.nunique().nlargest(3).index)]
    model, params = (normal(name, FEW), TRUTH) if is_exact else threshold(name, fewer)
    point = model.point_of(params)
    objective, _, gradient, hessian = model.objective().settled(point, 3.0, False).evaluate(point)
    for k, move in enumerate(step * np.eye(len(gradient))):
        up, down = (objective.evaluate(point.moved(x)) for x in (move, -move))
        assert_allclose(gradient[k], (up.value - down.value) / (2 * step), error, error)
        assert_allclose(hessian[k], (up.gradient - down.gradient) / (2 * step), error, 5 * error)


@pytest.mark.filterwarnings("ignore:Predicting well outside")
def test_subject_predictions_are_conditional_means(fit):
    seen = DATA.iloc[:40]
    moved = (seen.assign(t=seen.t + shift, wave=99) for shift in (-0.7, 0.3, 2))
    new = pd.concat([seen, *moved], ignore_index=True)
    (mean, total), params = moments(fit.params), fit.params
    across = covariance(new, DATA, params, DATA.t.min())
    expected = moments(params, new)[0] + across @ np.linalg.solve(total, DATA.y - mean)
    assert_allclose(fit.predict(new.drop(columns="family"), level="subject"), expected, atol=1e-8)
    assert_allclose(fit.predict(new, history=DATA), expected, atol=1e-8)
    assert_allclose(fit.fittedvalues.iloc[:40], expected[:40], atol=1e-8)

    left = covariance(new, new, params, DATA.t.min()) - across @ np.linalg.solve(total, across.T)
    errors = fit.get_prediction(new, level="subject").se_mean
    ratio = errors / np.sqrt(left.diagonal())
    assert ratio.min() > 1 - 1e-6 and np.median(ratio) < 1.1


def test_random_effects_of_members_and_of_families():
    fit = normal("all").fit()
    mean, total = moments(fit.params)
    pull = pd.Series(np.linalg.solve(total, DATA.y - mean))
    own = fit.params["var(Intercept)"] * pull.groupby(DATA.id).sum()
    assert_allclose(fit.random_effects["Intercept"].sort_index(), own, atol=1e-8)
    shared = fit.params["var(family)"] * pull.groupby(DATA.family).sum()
    assert_allclose(family_effects(fit, fit.structure.parts[-1])["estimate"], shared, atol=1e-8)


@pytest.mark.parametrize("name", ["Brownian", "all"])
def test_threshold_probabilities_given_a_history_are_ratios_of_likelihoods(name):
    model, params = threshold(name)
    fit = model.fit_quietly(params, maxiter=0)
    history = FEW[FEW.id == FEW.groupby("id").size().eq(3).idxmax()]
    new = history.iloc[:1].assign(t=history.t.mean() + 0.1, wave=99)
    ends, rows = np.array([-np.inf, -2.0, 0.5, np.inf]), pd.concat([history, new])
    total = covariance(rows, rows, fit.params, FEW.t.min()) + np.eye(len(rows))
    level, ends[1:3] = (
        stats.multivariate_normal(fit.params["t"] * rows.t, total, seed=0),
        fit.thresholds,
    )
    scores = [np.r_[history.score, k] for k in range(3)]
    joint = np.array([level.cdf(ends[y + 1], lower_limit=ends[y]) for y in scores])
    found = fit.predict(new, which="prob", history=history).iloc[0]
    assert_allclose(found, joint / joint.sum(), atol=0.005)
    alone = np.diff(stats.norm.cdf(ends, level.mean[-1], np.sqrt(total[-1, -1])))
    assert_allclose(fit.predict(new[["t"]], which="prob").iloc[0], alone, atol=1e-6)


def test_simulated_scores_have_the_models_covariance(fit):
    mean, total = moments(fit.params)
    root, rng = np.linalg.cholesky(total), np.random.default_rng(0)
    white = [np.linalg.solve(root, fit.simulate(DATA, rng=rng) - mean) for _ in range(20)]
    assert np.var(white) == pytest.approx(1, abs=0.05)
    assert np.std([fit.resid_quantile(rng) for _ in range(4)]) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize("name", ["AR1 alone", "Brownian", "visits", "families"])
def test_saving_and_removing_the_data(name, tmp_path):
    fit = normal(name).fit()
    fit.save(tmp_path / "fit")
    loaded, expected = mc.load(tmp_path / "fit"), fit.predict(DATA, history=DATA)
    assert loaded.params.equals(fit.params)
    assert_allclose(loaded.fittedvalues, expected, atol=1e-8)
    loaded.remove_data()
    assert_allclose(loaded.predict(DATA, history=DATA), expected, atol=2e-3)
    assert repr(float(DATA.t.min())) not in repr(loaded.structure.parts)


@pytest.mark.parametrize("kind", [mc.AR1, mc.Brownian])
def test_the_unit_and_origin_of_time_change_nothing(kind):
    data = DATA.assign(**{"the day": 365 * DATA.t - 1000})
    first, second = (
        mc.mixed_gamlss("y ~ t + (1|id)", data, family="normal", serial=kind(time)).fit()
        for time in ("t", "the day")
    )
    name = "rate(serial)" if kind is mc.AR1 else "var(serial)"
    assert first.llf == pytest.approx(second.llf)
    assert first.params[name] == pytest.approx(365 * second.params[name], rel=1e-4)


def test_a_frequency_weight_repeats_a_whole_family():
    data = DATA.assign(count=1 + DATA.family % 2)
    again = data[data["count"] == 2].assign(
        family=lambda x: x.family + 1e3, id=lambda x: x.id + 1000
    )
    weighted, repeated = normal("families", data, freq_weights="count"), pd.concat([data, again])
    first, second = weighted.fit(), normal("families", repeated).fit()
    assert (first.llf, first.n_groups) == pytest.approx((second.llf, second.n_groups))
    assert_allclose(first.bse, second.bse, rtol=1e-4)


def test_the_bootstrap_takes_whole_families():
    data = DATA.assign(y=DATA.y + 4 * np.sin(7 * DATA.family))
    fit = mc.mixed_gamlss("y ~ t + (1|family/id)", data, family="normal").fit()
    spread = fit.bootstrap(80, rng=0).bse["Intercept"]
    assert spread == pytest.approx(fit.bse["Intercept"], rel=0.2)


def test_a_weak_process_reaches_the_best_of_its_maxima():
    rng = np.random.default_rng(9)
    t = rng.uniform(0.2, 0.8, (150, 5)).cumsum(axis=1).ravel()
    data = pd.DataFrame({"id": np.repeat(range(150), 5), "t": t, "idle": rng.normal(size=750)})
    data["y"] = rng.normal(size=150)[data.id] + rng.normal(size=750)
    model = mc.mixed_gamlss("y ~ t + (1|id)", data, family="normal", serial=mc.AR1("t"))
    start = {name: TRUTH[name] for name in model.parameters.names}
    found = [model.fit(start | {"rate(serial)": rate}).llf for rate in (0.1, 0.5, 2, 8)]
    assert np.ptp(found) > 0.5 and model.fit().llf > max(found) - 1e-3


def test_a_process_that_leaves_no_error_is_a_boundary():
    rng = np.random.default_rng(39)
    t = rng.uniform(0.2, 0.8, (150, 5)).cumsum(axis=1).ravel()
    data = pd.DataFrame({"id": np.repeat(range(150), 5), "t": t, "idle": rng.normal(size=750)})
    data["y"] = rng.normal(size=150)[data.id] + rng.normal(size=750)
    fit = mc.mixed_gamlss("y ~ t + (1|id)", data, family="normal", serial=mc.AR1("t")).fit()
    assert fit.converged and "sigma is at the boundary" in fit.findings[0].message


def test_a_simulated_study_keeps_the_size_of_families():
    fit = normal("families", DATA.assign(family=DATA.id // 2)).fit()
    sample = Population.from_fit(fit).sample(400, rng=0)
    assert sample.groupby("family").id.nunique().tolist() == [2] * 200


def test_likelihood_ratio_tests():
    plain = mc.mixed_gamlss("y ~ t + (t|id)", DATA, family="normal").fit()
    for name, variance in (("AR1", "serial"), ("visits", "id:wave"), ("families", "family")):
        assert mc.lr_test(plain, normal(name).fit()).boundary == (f"var({variance})",)
    with pytest.raises(ValueError, match="only the smaller has Brownian"):
        mc.lr_test(normal("Brownian").fit(), normal("AR1").fit())


ONCE = DATA.drop_duplicates(["id", "wave"])


@pytest.mark.parametrize(
    ("random", "options", "message"),
    [
        ("(1|id)", {"serial": "t"}, "serial must be mixedcog.AR1"),
        ("(1|id)", {"serial": mc.AR1("time")}, "'time' is not in the data"),
        ("(1|id)", {"serial": mc.AR1("family")}, "'family' does not change within"),
        ("(1|id)", {"serial": mc.AR1("text")}, "numeric column, and 'text'"),
        ("1", {"serial": mc.Brownian("t")}, "needs to know the subjects"),
        ("(1|id) + (1|id:wave)", {}, "Each id:wave has one score"),
        ("(1|family/id)", {"mixing": mc.MassPoints(2)}, "cannot be combined.*'family'"),
        ("(1|family/id)", {"weights": "w"}, "same for all the subjects of one family"),
    ],
)
def test_refusals(random, options, message):
    data = ONCE.assign(text=np.where(ONCE.wave > 1, "late", "early"), w=ONCE.id + 1)
    with pytest.raises((ValueError, TypeError), match=message):
        mc.latent_process(f"score ~ t + {random}", data, **options)


def test_too_many_visits_for_an_integral_are_refused_at_once():
    long = pd.DataFrame({"id": np.repeat([1, 2, 3], 70), "t": np.tile(np.arange(70.0), 3)})
    with pytest.raises(ValueError, match="71 random effects"):
        mc.latent_process("y ~ (1|id)", long.assign(y=long.t % 3), serial=mc.AR1("t"))


def test_too_many_visits_for_the_closed_form_are_refused_at_once():
    long = pd.DataFrame({"id": np.repeat([1, 2], 300), "t": np.tile(np.arange(300.0), 2)})
    with pytest.raises(ValueError, match=r"301 random effects.*limit is 250"):
        mc.mixed_gamlss(
            "y ~ (1|id)", long.assign(y=long.t % 3), family="normal", serial=mc.AR1("t")
        )


def test_long_series():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"family": 0, "id": np.repeat([0, 1, 2], [70, 66, 20]), "wave": 0})
    data = data.assign(t=rng.uniform(0, 30, 156), y=rng.normal(size=156))
    model = normal("AR1", data)
    params = {name: TRUTH[name] for name in model.parameters.names}
    expected = stats.multivariate_normal(*moments(params, data)).logpdf(data.y)
    assert model.loglike(params) == pytest.approx(expected)
    for k, name in enumerate(params):
        up, down = (params | {name: params[name] + step} for step in (1e-5, -1e-5))
        slope = (model.score(up) - model.score(down)) / 2e-5
        assert_allclose(model.hessian(params)[k], slope, 1e-4, 1e-4)


def test_several_tests_share_the_process_the_visit_and_the_family():
    rng = np.random.default_rng(3)
    data = ONCE.assign(other=np.where(rng.random(len(ONCE)) < 0.2, np.nan, ONCE.y))
    data["other"] += rng.normal(size=len(data))
    data["y"] += rng.normal(size=len(data))
    formula, serial = "~ t + (1|family/id) + (1|id:wave)", mc.AR1("t")
    wide = mc.latent_process(f"y + other {formula}", data, link="linear", serial=serial).fit()
    assert wide.converged
    # With linear links, the tests are one score's replicates once each is on the latent scale.
    long = data.melt(["family", "id", "wave", "t"], ["y", "other"], "test", "value").dropna()
    params, first = wide.params, (long.test == "y").to_numpy()
    location, scale = (np.where(first, *params.filter(like=x)) for x in ("link(a)", "link(b)"))
    errors = np.where(first, 1.0, params.filter(like="sd(").item())
    total = covariance(long, long, params, 0) + np.diag(errors**2)
    level = stats.multivariate_normal(params["t"] * long.t, total)
    expected = level.logpdf((long.value - location) / scale) - np.log(scale).sum()
    assert wide.llf == pytest.approx(expected)
    new = data.iloc[:30].assign(t=data.t + 0.2, wave=99)
    pull = np.linalg.solve(total, (long.value - location) / scale - level.mean)
    latent = params["t"] * new.t + covariance(new, long, params, 0) @ pull
    found = wide.predict(new, level="subject", which="latent", test="other")
    assert_allclose(found, latent, atol=1e-7)


def test_centres_hold_families_with_a_process():
    data = DATA.assign(centre=DATA.family % 6, y=DATA.y + np.cos(DATA.family % 6))
    formula = "y ~ t + (1|centre/family/id)"
    fit = mc.mixed_gamlss(formula, data, family="normal", serial=mc.AR1("t")).fit()
    params = fit.params.rename({"var(centre:family)": "var(family)"})
    mean, total = moments(params)
    total += params["var(centre)"] * np.equal.outer(*[data.centre.to_numpy()] * 2)
    assert fit.llf == pytest.approx(stats.multivariate_normal(mean, total).logpdf(data.y))
    errors = np.exp(2 * params["log(sigma):Intercept"]) * np.linalg.solve(total, data.y - mean)
    assert_allclose(fit.resid, errors, atol=1e-4)


def test_published_fits(paquid):
    data, formula = paquid.assign(t=(paquid.age - 65) / 10), "MMSE ~ t*CEP + (t|ID)"
    beta = {"link": "beta", "score_range": (0, 30)}
    fit = mc.latent_process(formula, data, serial=mc.AR1("t"), **beta).fit()
    assert fit.llf == pytest.approx(-4626.258, abs=0.01)
    assert_allclose(fit.params[["var(serial)", "rate(serial)"]], [1.731, 1.084], atol=0.002)
    assert mc.latent_process(formula, data, serial=mc.Brownian("t"), **beta).fit().llf > -4630.95
    fit = mc.mixed_gamlss("IST ~ t*CEP + (t|ID)", data, family="normal", serial=mc.AR1("t")).fit()
    assert fit.llf == pytest.approx(-5975.483, abs=0.01)
