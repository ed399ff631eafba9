"""The bootstrap, against fits to DataFrames of the same resampled subjects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import mixedcog as mc
from mixedcog.parallel import seeds
from mixedcog.results import replicates

FORMULA = "ist ~ t*educ + (1|id)"


@pytest.fixture(scope="module")
def data(cohort):
    return cohort.assign(t=(cohort["age"] - 75) / 10, w=cohort["id"] % 3 + 1).dropna()


@pytest.fixture(scope="module")
def small(data):
    return data[data["id"] <= 100]


@pytest.fixture(scope="module")
def linear(data):
    return mc.latent_process(FORMULA, data, link="linear").fit()


@pytest.fixture(scope="module")
def two_classes():
    """Classes of one size, so that about half of the replicates number them the other way."""
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(80), 4)
    level = 8 * (subject % 2) + rng.normal(size=80)[subject]
    x = rng.normal(size=80)[subject] + subject % 2
    return pd.DataFrame({"id": subject, "x": x, "y": level + rng.normal(size=320)})


def resamples(data, seed, n):
    """The data of each replicate, with a new id for each draw of a subject."""
    ids = np.unique(data["id"])
    for child in seeds(seed, n):
        drawn = ids[np.random.default_rng(child).integers(len(ids), size=len(ids))]
        draws = pd.DataFrame({"id": drawn, "draw": range(len(ids))})
        yield draws.merge(data).assign(id=lambda frame: frame["draw"])


@pytest.mark.parametrize(
    "build",
    [
        lambda d: mc.latent_process(FORMULA, d, link="beta", score_range=(0, 40)),
        lambda d: mc.latent_process(FORMULA, d, link="linear", latent_scale="intercept"),
        lambda d: mc.mixed_gamlss(FORMULA, d, family="normal", sigma="t", weights="w"),
        lambda d: mc.mixed_gamlss(
            "cbind(bvrt, 15 - bvrt) ~ offset(t/5) + sex + (1|id)", d, family="binomial"
        ),
    ],
    ids=["beta", "intercept scale", "sampling weights", "cbind and offset"],
)
def test_a_replicate_is_the_fit_to_its_subjects(small, build):
    boot = build(small).fit().bootstrap(2, rng=4)
    for k, frame in enumerate(resamples(small, 4, 2)):
        direct = build(frame).fit()
        assert ((boot.params.loc[k] - direct.params).abs() / direct.bse).max(skipna=False) < 0.01


def test_standard_errors_agree_with_the_sandwich(linear):
    boot, robust = linear.bootstrap(300, rng=0), linear.model.fit(cov_type="robust")
    # The Monte Carlo error of an SD from 300 replicates is 4%.
    assert_allclose(boot.bse, robust.bse, rtol=0.15)
    assert_allclose(np.diag(boot.cov_params()), boot.bse**2)
    assert_allclose(boot.conf_int(0.1), np.percentile(boot.params, [5, 95], axis=0).T)
    assert boot.n_failed == 0
    assert "Note" not in str(boot.summary())


def test_frequency_weights_equal_repeated_subjects(small, monkeypatch):
    repeated = pd.concat([small[small["w"] > k].eval(f"id = 3 * id + {k}") for k in range(3)])
    weighted = mc.latent_process(FORMULA, small, link="linear", freq_weights="w").fit()
    expected = mc.latent_process(FORMULA, repeated, link="linear").fit().bootstrap(4, rng=1)
    assert_allclose(weighted.bootstrap(4, rng=1).params, expected.params, atol=1e-3)

    monkeypatch.setattr(replicates, "_MOST_LISTED", 0)
    robust = weighted.model.fit(cov_type="robust")
    assert_allclose(weighted.bootstrap(100, rng=1).bse["educ"], robust.bse["educ"], rtol=0.25)


def test_cuts_align_when_a_score_is_lost(small):
    data = small.assign(y=np.digitize(small["ist"], small["ist"].quantile([0.3, 0.6])) * 2 + 1)
    data.loc[data.groupby("id").head(1).index[:3], "y"] = [0, 2, 6]
    boot = mc.latent_process("y ~ t + (1|id)", data).fit().bootstrap(10, rng=0)
    lost = set()
    for k, frame in enumerate(resamples(data, 0, 10)):
        direct = mc.latent_process("y ~ t + (1|id)", frame).fit().params
        if "cut(1|3)" in direct:
            direct["cut(1|2)"] = direct["cut(2|3)"] = direct["cut(1|3)"]
        assert_allclose(boot.params.loc[k], direct.reindex(boot.params.columns), atol=2e-3)
        lost |= {0, 2, 6} - set(frame["y"])
    assert lost == {0, 2, 6}
    bounds = boot.conf_int()
    assert bounds.loc["cut(0|1)", 0] == -np.inf
    assert bounds.loc["cut(5|6)", 1] == np.inf
    assert np.isfinite(bounds.to_numpy()).sum() == bounds.size - 2
    assert np.isfinite(boot.bse).all()
    assert "lacked a score" in str(boot.summary())


def test_components_keep_their_identity_under_a_link(two_classes):
    def build(frame):
        mixing = mc.LatentClasses(2, membership="x")
        return mc.latent_process("y ~ 1 + (1|id)", frame, link="linear", mixing=mixing)

    res = build(two_classes).fit()
    boot, switched = res.bootstrap(6, rng=1), []
    for k, frame in enumerate(resamples(two_classes, 1, 6)):
        p = build(frame).fit().params
        switched.append(p["class2:Intercept"] * res.params["class2:Intercept"] < 0)
        if switched[-1]:
            p["link(a)"] += p["link(b)"] * p["class2:Intercept"]
            p[["class2:Intercept", "logit(class2):Intercept", "logit(class2):x"]] *= -1
        assert_allclose(boot.params.loc[k], p, atol=5e-3)
    assert 0 < sum(switched) < 6
    assert_allclose(res.bootstrap(6, rng=1, search=False).params, boot.params, atol=5e-3)


def test_masses_are_matched_and_a_warm_start_survives_a_lost_cut(two_classes):
    y = np.digitize(two_classes["y"] + np.random.default_rng(1).normal(0, 4, 320), [0, 4, 8]) * 2
    y[:2] = [1, 7]
    res = mc.latent_process(
        "y ~ 1 + (1|id)", two_classes.assign(y=y), mixing=mc.MassPoints(2)
    ).fit()
    searched, climbed = (res.bootstrap(8, rng=0, search=search) for search in (True, False))
    assert_allclose(climbed.params, searched.params, atol=5e-3)
    assert searched.params["cut(6|7)"].isna().any()
    assert (searched.params["point2:Intercept"] * res.params["point2:Intercept"] > 0).all()
    assert searched.params["mass(point2)"].max() > 0.5
    assert "climbed from" in str(climbed.summary())


def test_failures_are_counted_with_their_cause(small):
    data = small.assign(rare=(small["id"] == 7).astype(int))
    res = mc.latent_process("ist ~ t + rare + (1|id)", data, link="linear").fit()
    with pytest.warns(ConvergenceWarning, match="of 12 replicates failed.*rare is constant"):
        boot = res.bootstrap(12, rng=0)
    lacking = [k for k, frame in enumerate(resamples(data, 0, 12)) if not frame["rare"].any()]
    assert boot.failures.index.tolist() == lacking
    assert boot.n_failed == len(lacking) == 12 - len(boot.params)
    assert "Warning" in str(boot.summary())


def test_a_bootstrap_in_which_all_fail_says_so(linear, monkeypatch):
    fit = replicates.fit_model
    monkeypatch.setattr(replicates, "fit_model", lambda model, *_: fit(model, maxiter=0))
    with pytest.warns(ConvergenceWarning, match="2 of 2.*did not converge"):
        boot = linear.bootstrap(2, rng=0)
    assert boot.bse.isna().all()
    assert boot.conf_int().isna().all(axis=None)
    assert "2 of 2" in str(boot.summary())


def test_workers_do_not_change_the_result(small):
    res = mc.latent_process("calc ~ t + (1|id)", small).fit()
    assert_array_equal(*(res.bootstrap(4, rng=2, n_jobs=jobs).params for jobs in (1, 2)))


@pytest.mark.parametrize(
    "options", [{"n": 1}, {"n": 2.5}, {"n": True}, {"n_jobs": 0}, {"rng": -1}], ids=str
)
def test_bad_options_are_named(linear, options):
    with pytest.raises(ValueError, match=f"^{next(iter(options))} must be"):
        linear.bootstrap(**options)
