"""Centres, crossed interviewers and REML, against published fits and direct integration."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp, ndtr
from scipy.stats import norm, ttest_ind

import mixedcog as mc

CROSSED = "y ~ t + (1|id) + (1|centre) + (1|rater)"


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(4)
    subject, t = np.repeat(np.arange(48), 3), np.tile([0.0, 1.0, 2.0], 48)
    centre, rater = subject % 6, rng.integers(7, size=144)
    y = -0.5 * t + rng.normal(size=144)
    y += sum(rng.normal(size=48)[x] for x in (subject, centre, rater))
    columns = {"id": subject, "t": t, "centre": centre, "rater": rater, "x": subject // 24, "y": y}
    return pd.DataFrame(columns | {"score": np.digitize(y, np.quantile(y, [0.25, 0.5, 0.75]))})


def normal(formula, data, **options):
    return mc.mixed_gamlss(formula, data, family="normal", **options)


def linear(formula, data, **options):
    return mc.latent_process(formula, data, link="linear", **options)


def direct(data, reml):
    """The dense normal likelihood's maximum, its variances, and ``V^-1`` times the residuals."""
    x, y = np.c_[np.ones(len(data)), data["t"]], data["y"].to_numpy()
    same = [np.equal.outer(*[data[name].to_numpy()] * 2) for name in ("id", "centre", "rater")]

    def solved(logs):
        inverse = np.linalg.inv(np.tensordot(np.exp(logs), [*same, np.eye(len(y))], 1))
        residual = y - x @ np.linalg.solve(information := x.T @ inverse @ x, x.T @ inverse @ y)
        deviance = residual @ inverse @ residual - np.linalg.slogdet(inverse / (2 * np.pi))[1]
        return (
            deviance + reml * np.linalg.slogdet(information / (2 * np.pi))[1]
        ) / 2, inverse @ residual

    best = minimize(lambda logs: solved(logs)[0], np.zeros(4))
    return -best.fun, np.exp(best.x), solved(best.x)[1]


@pytest.mark.parametrize("reml", [False, True])
def test_crossed_and_nested_groups_are_exact_for_normal_scores(data, reml):
    llf, variances, pulls = direct(data, reml)
    fit = normal(CROSSED, data).fit(reml=reml)
    assert fit.llf == pytest.approx(llf, abs=1e-5)
    assert linear(CROSSED, data).fit(reml=reml).llf == pytest.approx(llf, abs=1e-5)
    assert_allclose(fit.params.filter(like="var("), variances[:3], rtol=5e-3)
    effects = variances[2] * np.bincount(data["rater"], pulls)
    assert_allclose(fit.group_effects["rater"], effects, atol=2e-3)
    assert_allclose(fit.resid, variances[3] * pulls, atol=3e-3)


def test_thresholds_agree_with_nested_grids(data):
    fit = mc.latent_process("score ~ t + (1|centre/id)", data).fit()
    v, params = np.linspace(-6, 6, 61), fit.params
    log_weights = norm.logpdf(v) + np.log(0.2)
    level = params["t"] * data["t"].to_numpy()[:, None, None]
    level = level + np.add.outer(
        *(np.sqrt(params[f"var({x})"]) * v for x in ("centre", "Intercept"))
    )
    cuts, y = np.r_[-np.inf, fit.thresholds, np.inf][:, None, None], data["score"].to_numpy()
    rows = np.log(ndtr(cuts[y + 1] - level) - ndtr(cuts[y] - level) + 1e-300)
    subjects = logsumexp(rows.reshape(48, 3, 61, 61).sum(axis=1) + log_weights, axis=2)
    centres = logsumexp(subjects.reshape(8, 6, 61).sum(axis=0) + log_weights, axis=1)
    assert fit.llf == pytest.approx(centres.sum(), abs=0.03)

    spread = np.sqrt(1 + params["var(centre)"] + params["var(Intercept)"])
    mean = ndtr((params["t"] - fit.thresholds) / spread).sum()
    assert fit.predict({"t": [1]}).item() == pytest.approx(mean)


@pytest.mark.parametrize("model", [normal, linear])
@pytest.mark.parametrize(
    ("name", "formula", "llfs", "df"),
    [
        (
            "btheb",
            "bdi ~ bdi.pre + time + treatment + drug + length + (1|subject)",
            (-935.746, -933.451),
            {"time": 197.5},
        ),
        (
            "egsingle",
            "math ~ year + lowinc + (year|childid) + (1|schoolid)",
            (-8236.616, -8248.507),
            {"year": 1478, "lowinc": 59.0},
        ),
        (
            "penicillin",
            "diameter ~ (1|plate) + (1|sample)",
            (-166.094, -165.430),
            {"Intercept": 5.49},
        ),
    ],
)
def test_fits_are_those_of_lmertest(reference_data, model, name, formula, llfs, df):
    ml, reml = (model(formula, reference_data(name)).fit(reml=x) for x in (False, True))
    assert_allclose([ml.llf, reml.llf], llfs, atol=1e-3)
    for term in df.keys() & set(reml.params.index):
        assert reml.t_test(term).df_denom == pytest.approx(df[term], rel=3e-3)


@pytest.mark.parametrize("model", [normal, linear])
def test_in_a_balanced_trial_reml_gives_the_t_test_of_the_subjects_means(data, model):
    fit, means = model("y ~ x + t + (1|id)", data).fit(reml=True), data.groupby("id")["y"].mean()
    exact = ttest_ind(means[24:], means[:24])
    assert_allclose([fit.tvalues["x"], fit.pvalues["x"]], exact[:2], rtol=1e-3)
    assert_allclose(fit.df_denom[["x", "t"]], [46, 95], rtol=1e-3)
    assert fit.f_test("x").pvalue == pytest.approx(exact.pvalue, rel=1e-3)
    assert_allclose(fit.conf_int().loc["x"], fit.t_test("x").conf_int()[0])
    assert list(fit.wald_test_terms().table["df_denom"].loc[["x", "t"]].round()) == [46, 95]


def test_a_subject_keeps_their_centre_and_a_new_centre_is_learnt_from_its_subject(data):
    fit, own = normal("y ~ t + (1|centre/id)", data).fit(), data[data["id"] == 3]
    seen = fit.predict({"t": [2]}, history=own).item()
    assert seen == pytest.approx(fit.predict({"t": [2], "id": 3}, level="subject").item())
    shared = fit.params["var(centre)"] + fit.params["var(Intercept)"]
    share = shared / (shared + np.exp(2 * fit.params["log(sigma):Intercept"]) / 3)
    expected = fit.predict({"t": [2]}).item() + share * (own["y"] - fit.predict(own)).mean()
    for history in (own.assign(centre=99), own.drop(columns="centre")):
        assert fit.predict({"t": [2]}, history=history).item() == pytest.approx(expected)


def test_simulated_centres_share_an_effect(data):
    fit = normal("y ~ t + (1|centre/id)", data).fit()
    visits = pd.DataFrame({"id": range(20_000), "t": 0.0}).assign(centre=lambda x: x["id"] // 50)
    means = fit.simulate(visits, rng=0).groupby(visits["centre"]).mean()
    own = fit.params["var(Intercept)"] + np.exp(2 * fit.params["log(sigma):Intercept"])
    assert means.var() == pytest.approx(fit.params["var(centre)"] + own / 50, rel=0.2)


def test_robust_errors_and_the_bootstrap_take_whole_centres(data):
    model = normal("y ~ 1 + (1|centre/id)", data)
    fit, error = model.fit(cov_type="robust"), data.groupby("centre")["y"].mean().sem()
    assert fit.bse["Intercept"] == pytest.approx(error, rel=1e-3)
    assert fit.bootstrap(40, rng=0).bse["Intercept"] == pytest.approx(error, rel=0.35)
    with pytest.raises(ValueError, match="'rater' is crossed"):
        normal(CROSSED, data).fit(cov_type="robust")


def test_a_saved_fit_keeps_its_groups_until_the_data_is_removed(data):
    fit, file = linear(CROSSED, data).fit(reml=True), io.BytesIO()
    fit.save(file)
    loaded = mc.load(io.BytesIO(file.getvalue()))
    assert_allclose(loaded.fittedvalues, fit.fittedvalues)
    assert str(loaded.summary()) == str(fit.summary())
    loaded.remove_data()
    assert not loaded.estimate.integrated.effects.size
    assert_allclose(loaded.predict(data), fit.predict(data))


def test_reml_fits_are_compared_only_under_one_fixed_design(data):
    small, large, other = (
        normal(x, data).fit(reml=True) for x in ("y ~ t + (1|id)", CROSSED, "y ~ x + (1|id)")
    )
    assert mc.lr_test(small, large).boundary == ("var(centre)", "var(rater)")
    assert list(mc.compare([small, large])["llf"]) == [small.llf, large.llf]
    for tool in (mc.lr_test, lambda *fits: mc.compare(fits)):
        with pytest.raises(ValueError, match="REML, but their fixed effects"):
            tool(other, large)
        with pytest.raises(ValueError, match="Only one of"):
            tool(small.model.fit(), large)


def test_refusals(data):
    with pytest.raises(ValueError, match=r"REML cannot be combined with the .*threshold"):
        mc.latent_process("score ~ t + (1|id)", data).fit(reml=True)
    with pytest.raises(ValueError, match="REML cannot be combined with mass points"):
        normal("y ~ t + (1|id)", data, mixing=mc.MassPoints(2)).fit(reml=True)
    rows = np.arange(6000)
    many = pd.DataFrame({"id": rows // 3, "rater": rows % 1001, "y": np.sin(rows)})
    with pytest.raises(ValueError, match=r"'rater' has 1,001 levels.*limit is 1,000"):
        normal("y ~ (1|id) + (1|rater)", many)


@pytest.mark.parametrize("seed", [3, 15])
def test_mass_points_in_centres_converge_and_allow_for_rivals(seed):
    data = mc.datasets.ageing_cohort(seed=seed).eval("centre = id % 10")
    options = {"family": "binomial", "score_range": (0, 30), "mixing": mc.MassPoints(4)}
    without = mc.mixed_gamlss("mmse ~ age*educ + (age|id)", data, **options).fit()
    model = mc.mixed_gamlss("mmse ~ age*educ + (age|id) + (1|centre)", data, **options)
    fit, local = model.fit(), model.fit(cov_type="nonrobust")
    assert fit.converged
    assert fit.cov_type == "rivals"
    assert without.llf - 0.01 < fit.llf < without.llf + 40
    assert fit.bse["age:educ"] > 1.5 * local.bse["age:educ"]
    assert 0.6 < fit.bse["age:educ"] / without.bse["age:educ"] < 1.6
