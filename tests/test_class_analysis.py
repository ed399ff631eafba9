"""The two-step analysis of classes."""

import io
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit
from statsmodels.tools.numdiff import approx_hess
from statsmodels.tools.sm_exceptions import PerfectSeparationWarning

import mixedcog as mc


def sample(gap, n=300):
    rng = np.random.default_rng(1)
    x = rng.integers(2, size=n)
    second = rng.random(n) < expit(x - 1.3)
    people = pd.DataFrame({"id": [f"p{k}" for k in rng.permutation(n)], "x": x, "c": 1 * second})
    people["z"] = 50 + 4 * second + 3 * rng.normal(size=n)
    people["ill"] = 1 * (rng.random(n) < expit(1.5 * second + 0.5 * x - 1))
    people["falls"] = rng.poisson(np.exp(0.5 * second + 0.3 * x))
    data = people.loc[people.index.repeat(4)].assign(t=np.tile(np.arange(4.0), n), note="private")
    data["y"] = rng.normal(size=n).repeat(4) - gap * data["c"] * data["t"] + rng.normal(size=4 * n)
    return data.sample(frac=1, random_state=0).reset_index(drop=True)


def fitted(data, **options):
    mixing = mc.LatentClasses(2, varying="t")
    model = mc.mixed_gamlss("y ~ t + (1|id)", data, family="normal", mixing=mixing, **options)
    return model.fit(cov_type="nonrobust")


@pytest.fixture(scope="module")
def data():
    return sample(0.9)


@pytest.fixture(scope="module")
def fit(data):
    return fitted(data)


def test_certain_classes_give_ordinary_regressions():
    data = sample(6.0)
    fit, people = fitted(data), data.groupby("id").first()
    for ours, model in [
        (fit.class_predictors("x"), smf.logit("c ~ x", people)),
        (fit.class_outcome("ill ~ x"), smf.logit("ill ~ c + x", people)),
        (fit.class_outcome("falls ~ x", "poisson"), smf.poisson("falls ~ c + x", people)),
        (fit.class_outcome("z"), smf.glm("z ~ c", people)),
    ]:
        theirs = model.fit(cov_type="HC0", disp=0)
        assert_allclose(ours.params, theirs.params, rtol=1e-5)
        assert_allclose(ours.bse, theirs.bse, rtol=1e-4)
    assert_allclose(ours.means()["estimate"], people.groupby("c")["z"].mean(), rtol=1e-6)
    assert_allclose(ours.wald_test_terms().loc["class", "pvalue"], ours.pvalues["class2"])


def test_uncertain_classes_match_the_likelihood_written_out(fit, data):
    y = data.pivot(index="id", columns="t", values="y").to_numpy()
    x, t = data.groupby("id")["x"].first().to_numpy(), np.arange(4.0)
    names = [f"class{c}:{term}" for c in (1, 2) for term in ("Intercept", "t")]
    names += ["var(Intercept)", *(name for name in fit.params.index if "sigma" in name)]

    def loglik(both):
        a, b, a1, b1, a2, b2, variance, log_sd = both
        law = stats.multivariate_normal(cov=variance + np.exp(2 * log_sd) * np.eye(4))
        share = expit(a + b * x)
        return np.log((1 - share) * law.pdf(y - a1 - b1 * t) + share * law.pdf(y - a2 - b2 * t))

    first = fit.params[names].to_numpy()
    best = optimize.minimize(lambda own: -loglik([*own, *first]).sum(), [0, 0], tol=1e-7).x
    both = np.r_[best, first]
    hessian = approx_hess(both, lambda p: loglik(p).sum(), 1e-4)
    scores = np.array([loglik(both + d) - loglik(both - d) for d in 1e-5 * np.eye(8)[:2]]) / 2e-5
    inverse, cross = np.linalg.inv(hessian[:2, :2]), hessian[:2, 2:]
    middle = scores @ scores.T + cross @ fit.cov_params(column=names).to_numpy() @ cross.T
    found = fit.class_predictors("x")
    assert_allclose(found.params, best, atol=1e-5)
    assert_allclose(found.cov_params(), inverse @ middle @ inverse, rtol=2e-3)


def test_frequency_weights_count_as_repeats(data):
    twice = pd.concat([data, data[data["x"] == 1].assign(id=lambda d: d["id"] + "b")])
    weighted = fitted(data.assign(w=1 + data["x"]), freq_weights="w").class_outcome("ill")
    repeated = fitted(twice.reset_index(drop=True)).class_outcome("ill")
    assert weighted.nobs == repeated.nobs
    assert_allclose(weighted.summary_frame(), repeated.summary_frame(), atol=1e-3)


def test_other_data_is_matched_by_id_and_may_lack_subjects(fit, data):
    people = data.groupby("id", as_index=False).first()[["id", "ill"]][::-1]
    assert_allclose(fit.class_outcome("ill", data=people).params, fit.class_outcome("ill").params)
    some = fit.class_outcome("ill", data=people[10:])
    assert some.nobs == 290 and "10 subjects" in str(some)


def test_columns_outside_the_model_are_never_saved(fit, data):
    assert b"private" not in pickle.dumps(fit)
    fit.save(file := io.BytesIO())
    loaded = mc.load(io.BytesIO(file.getvalue()))
    with pytest.raises(ValueError, match="data="):
        loaded.class_outcome("ill")
    assert_allclose(loaded.class_outcome("ill", data=data).bse, fit.class_outcome("ill").bse)


def test_an_outcome_that_separates_the_classes_has_no_errors():
    with pytest.warns(PerfectSeparationWarning, match="class2"):
        assert fitted(sample(6.0)).class_outcome("I(c * ill)").bse.isna().all()


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("class_predictors", ["t"], "'t' changes within a subject"),
        ("class_predictors", ["absent"], "'absent' is not in the data"),
        ("class_predictors", ["ill ~ x"], "covariates alone"),
        ("class_predictors", ["x + I(2 * x)"], "combination of the other terms"),
        ("class_outcome", ["y"], "'y' changes within a subject"),
        ("class_outcome", ["z", "binomial"], "'z' must be 0 or 1"),
        ("class_outcome", ["z", "poisson"], "'z' must be a count"),
        ("class_outcome", ["z", "gamma"], "gamma"),
    ],
)
def test_refusals(fit, method, arguments, message):
    with pytest.raises(ValueError, match=message) as caught:
        getattr(fit, method)(*arguments)
    assert "_class_" not in str(caught.value)


def test_a_fit_without_classes_is_refused(data):
    with pytest.raises(ValueError, match="LatentClasses"):
        mc.mixed_gamlss("y ~ t + (1|id)", data, family="normal").fit().class_predictors("x")


def test_errors_allow_for_centres():
    data = sample(6.0).assign(centre=lambda d: d["id"].str[1:].astype(int) % 30)
    data["y"] += np.sin(data["centre"])
    data["z"] += 5 * np.cos(data["centre"])
    mixing, people = mc.LatentClasses(2, varying="t"), data.groupby("id").first()
    model = mc.mixed_gamlss("y ~ t + (1|id) + (1|centre)", data, family="normal", mixing=mixing)
    theirs = smf.ols("z ~ c", people).fit(cov_type="cluster", cov_kwds={"groups": people["centre"]})
    # statsmodels also corrects for the number of coefficients, by 0.2%.
    assert_allclose(model.fit().class_outcome("z").bse, theirs.bse, rtol=0.003)
