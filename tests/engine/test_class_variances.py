"""Variances by class, a link's sigma, and the optimiser's trace."""

import numpy as np
import pandas as pd
import pytest

import mixedcog as mc


def test_proportional_covariances_reach_the_published_maximum(paquid):
    mixing = mc.LatentClasses(2, covariance="proportional")
    model = mc.latent_process("MMSE ~ t*CEP + (t|ID)", paquid, link="linear", mixing=mixing)
    fit = model.fit_quietly(cov_type="nonrobust")
    assert fit.converged
    assert fit.llf > -5496.863


def test_sigma_under_thresholds_matches_clmm2(reference_data):
    formula = "imps79o ~ TxDrug + SqrtWeek + TxSWeek + (1|id)"
    data = reference_data("nimh_schizophrenia")
    fit = mc.latent_process(formula, data, link=mc.links.Threshold("logit"), sigma="TxDrug").fit()
    assert fit.llf == pytest.approx(-1700.580, abs=2e-3)
    assert fit.params["log(sigma):TxDrug"] == pytest.approx(0.109, abs=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_class_that_collapses_on_to_tied_scores_is_never_the_fit(seed):
    rng = np.random.default_rng(seed)
    y = np.minimum(np.round(rng.normal(27, 2, (80, 1)) + rng.normal(0, 1.5, (80, 4))), 30)
    y[:12] = 30
    data = pd.DataFrame({"id": np.arange(320) // 4, "y": y.ravel()})
    mixing = mc.LatentClasses(2, covariance="free", error="class")
    fit = mc.latent_process("y ~ 1 + (1|id)", data, link="linear", mixing=mixing).fit_quietly()
    # No subject's density is far above the probability of 1 that whole scores allow.
    assert not fit.converged or fit.model.loglikeobs(fit.params).max() < np.log(20)


def test_the_trace_rises_to_the_fit(cohort):
    fit = mc.latent_process("mmse ~ age + (age|id)", cohort, link="beta", score_range=(0, 30)).fit()
    values = fit.trace.query("accepted")["value"]
    assert len(fit.trace) == fit.iterations
    assert len(values) > 2
    assert values.is_monotonic_increasing
    assert values.iloc[-1] == pytest.approx(fit.llf, abs=1e-2)
