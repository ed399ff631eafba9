"""Mixtures' default standard errors, which allow for rival maxima."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from statsmodels.imputation import mice
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import mixedcog as mc
from mixedcog.results import estimate, rival_errors, rivals

FORMULA = "mmse ~ age*educ + (age|id)"


def points(data, size=4, **options):
    options |= {"family": "binomial", "score_range": (0, 30), "mixing": mc.MassPoints(size)}
    return mc.mixed_gamlss(FORMULA, data, **options)


def peaks_of(fit):
    peak = rivals.Peak(fit.point, fit.objective.loglik(fit.point), fit.objective)
    return [peak, *rivals.find_rivals(peak, fit.model.grouped.weights, fit.parameters)]


def two_groups(seed, n=300):
    rng = np.random.default_rng(seed)
    subject, t = np.divmod(np.arange(4 * n), 4)
    x = rng.integers(2, size=n)[subject]
    y = 3.0 * (rng.random(n) < 0.3)[subject] - t + 0.5 * x + rng.normal(size=4 * n)
    return pd.DataFrame({"id": subject, "t": t, "x": x, "y": y})


@pytest.fixture(scope="module")
def contested():
    """A sample whose best maximum has a strong interaction, and whose second has none."""
    return points(mc.datasets.ageing_cohort(seed=61)).fit()


def test_a_false_interaction_is_not_found(contested):
    local = [contested.model.fit(cov_type=kind) for kind in ("nonrobust", "robust")]
    assert all(fit.pvalues["age:educ"] < 0.01 for fit in local)
    assert contested.pvalues["age:educ"] > 0.05
    assert_allclose(contested.params, local[0].params, rtol=0)
    assert (
        np.linalg.eigvals(np.linalg.solve(local[0].cov_params(), contested.cov_params())).real.min()
        > 0.999
    )
    assert contested.cov_type == "rivals" and "rival maxima" in str(contested.summary())
    assert "observed information" in str(local[0].summary())


def test_the_errors_do_not_depend_on_how_the_maximum_was_reached(contested):
    assert_allclose(contested.model.fit(contested.params).bse, contested.bse, rtol=1e-3)


def test_the_contest_matches_a_resampling_of_subjects(contested):
    peaks = peaks_of(contested)
    _, moments = rival_errors._contest(peaks, np.ones(500))
    weights = np.random.default_rng(0).normal(1, 1, (500, 4000))
    winners = (np.array([peak.loglik for peak in peaks]) @ weights).argmax(axis=0)
    assert 0.2 < moments[0, 0, 0] < 0.8
    assert_allclose(moments[:, 0, 0], np.bincount(winners, minlength=len(peaks)) / 4000, atol=0.025)


def test_the_mean_square_matches_brute_force(contested):
    peaks, noise = peaks_of(contested), np.ones(500)
    z = np.random.default_rng(1).normal(size=(500, 4000))
    winners = (np.array([peak.loglik for peak in peaks]) @ (1 + z)).argmax(axis=0)
    row = contested.parameters.reported(contested.theta).jacobian[1]
    moves = np.array([row @ rival_errors._departures(x, contested.point, noise) for x in peaks])
    draws = (moves[:, :1] + moves[:, 1:] @ z)[winners, np.arange(4000)]
    usual = contested.model.fit(cov_type="nonrobust").bse.iloc[1]
    excess = (moves[:, 1:] ** 2).sum(axis=1) - usual**2
    expected = np.sqrt(np.mean(draws**2 + 2 * excess[winners]))
    assert contested.bse.iloc[1] == pytest.approx(expected, rel=0.04)


@pytest.mark.parametrize("link", ["threshold", "beta"])
def test_rivals_are_maxima_on_the_fits_latent_scale(link):
    data = mc.datasets.ageing_cohort(80, seed=1)
    fit = mc.latent_process(FORMULA, data, link=link, score_range=(0, 30), mixing=mc.MassPoints(4))
    best, *others = peaks_of(fit.fit_quietly(cov_type="nonrobust"))
    assert others
    for point, loglik, objective in others:
        _, value, gradient, _ = objective.evaluate(point)
        assert value == pytest.approx(loglik.sum(), abs=1e-5)
        assert np.abs(gradient).max() < 0.2
        assert point["component"][0, 0] == pytest.approx(best.point["component"][0, 0])


def test_a_band_is_not_stretched_by_a_point_that_jumps():
    # Over samples, this prediction has an SD near 0.4. Its rivals predict within a point of it.
    fit = points(mc.datasets.ageing_cohort(seed=400)).fit()
    band = fit.get_prediction(pd.DataFrame({"age": [80], "educ": [0]})).summary_frame()
    assert 0.3 < band["mean_se"].iloc[0] < 1.0


@pytest.mark.parametrize("n", [300, 2500])
def test_clear_true_points_keep_the_observed_information(n):
    mixing = mc.MassPoints(2)
    model = mc.mixed_gamlss("y ~ t + x + (1|id)", two_groups(0, n), family="normal", mixing=mixing)
    ratio = model.fit().bse / model.fit(cov_type="nonrobust").bse
    assert ratio.between(0.999, 1.25).all()


def test_one_component_has_no_rivals():
    assert points(mc.datasets.ageing_cohort(50), 1).fit().cov_type == "nonrobust"


def test_costly_errors_are_computed_only_where_they_are_seen(monkeypatch):
    calls = []

    def counted(model, maximum, *more):
        calls.append(maximum.point.n_components)
        return rival_errors.rival_root(model, maximum, *more)

    monkeypatch.setattr(estimate, "rival_root", counted)
    mixing = mc.MassPoints(2)
    model = mc.mixed_gamlss("y ~ t + (1|id)", two_groups(0, 60), family="normal", mixing=mixing)
    selection = mc.select_components(model, [1, 2, 3], "bic")
    assert "Best by BIC" in repr(selection) and not calls
    assert selection.best.cov_type == "rivals" and selection.best is selection.results[2]
    selection.best.bootstrap(2, rng=0)
    mc.bootstrap_lr_test(selection.results[1], selection.best, n=2, rng=0)
    assert calls == [2]
    assert_allclose(pickle.loads(pickle.dumps(selection)).results[3].bse, selection.results[3].bse)
    assert mc.select_components(selection.results[1], [2]).best.cov_type == "rivals"
    assert mc.select_components(model.fit(cov_type="nonrobust"), [2]).best.cov_type == "nonrobust"


def test_classes_are_chosen_by_bic_and_an_outlier_is_called_one():
    data = two_groups(1, 60)
    data.loc[data["id"] == 7, "y"] += 40
    model = mc.latent_process("y ~ t + (1|id)", data, link="linear", mixing=mc.LatentClasses(2))
    with pytest.warns(ConvergenceWarning, match="class of one or two subjects .class2"):
        selection = mc.select_components(model, [1, 2])
    assert (selection.criterion, selection.best_k) == ("bic", 2)
    assert "outliers" in repr(selection)


@pytest.mark.parametrize("mixing", [mc.Gaussian(), mc.MassPoints(2)], ids=str)
def test_statsmodels_pools_imputations_by_rubins_rules(mixing):
    data = two_groups(2, 60).astype(float)
    data["y"] = data["y"].round()
    data["z"] = np.where(data.index % 7, np.random.default_rng(0).normal(size=240), np.nan)
    imputed = mice.MICEData(data, rng=0)
    options = {"mixing": mixing}
    analysis = mice.MICE("y ~ t + z + (1|id)", mc.LatentProcessModel, imputed, 0, options)
    pooled = analysis.fit(n_burnin=1, n_imputations=3)
    values = np.array([fit.params["z"] for fit in analysis.results_list])
    within = np.mean([fit.bse["z"] ** 2 for fit in analysis.results_list])
    at = pooled.exog_names.index("z")
    assert pooled.params[at] == pytest.approx(values.mean())
    assert pooled.bse[at] == pytest.approx(np.sqrt(within + 4 / 3 * values.var(ddof=1)))
    assert "FMI" in str(pooled.summary())


def test_a_likelihood_ratio_is_scaled_as_the_added_parameters_variance_is():
    data = mc.datasets.ageing_cohort(200, seed=1).eval("t = (age - 65) / 10")
    options = {"family": "binomial", "score_range": (0, 30), "mixing": mc.MassPoints(3)}
    small, large = (
        mc.mixed_gamlss(f"mmse ~ {terms} + (t|id)", data, **options)
        for terms in ("t+educ", "t*educ")
    )
    null, rivals, local = small.fit(), large.fit(), large.fit(cov_type="nonrobust")
    scaled, plain = mc.lr_test(null, rivals), mc.lr_test(null, local)
    assert scaled.scale == pytest.approx((rivals.bse / local.bse)["t:educ"] ** 2, rel=1e-2)
    assert plain.scale == 1 < scaled.scale
    assert scaled.statistic == pytest.approx(plain.statistic)
    assert scaled.pvalue > plain.pvalue
