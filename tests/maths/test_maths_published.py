"""Default fits against those published for other data sets.

Estimates were printed by programs with coarser integrals and looser stopping rules, so they are
held to about three digits, and log-likelihoods to 0.01.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mixedcog as mc

LOGIT = mc.links.Threshold("logit")


def check(results, llf, estimates=(), tolerance=2e-3):
    assert results.converged
    assert results.llf == pytest.approx(llf, abs=0.01)
    found = results.params.iloc[: len(estimates)]
    assert_allclose(found, estimates, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    ("bar", "llf", "fixed", "covariance", "cuts"),
    [
        ("1|id", -1701.379, [5.85924, -0.05843, -0.76577, -1.20615], [3.77378], [3.03282, 5.15077]),
        (
            "SqrtWeek|id",
            -1662.743,
            [7.31883, 0.05792, -0.88226, -1.69486],
            [6.99765, -1.50851, 2.00892],
            [3.90126, 6.50717],
        ),
        (
            "SqrtWeek||id",
            -1669.325,
            [6.79432, 0.08664, -0.69872, -1.66334],
            [4.10323, 1.24592],
            [3.77717, 6.19845],
        ),
    ],
)
def test_schizophrenia_trial(reference_data, bar, llf, fixed, covariance, cuts):
    # Archer, Hedeker, Nordgren and Gibbons, the vignette of mixor 1.0.7, whose first cut is 0.
    formula = f"imps79o ~ TxDrug + SqrtWeek + TxSWeek + ({bar})"
    results = mc.latent_process(formula, reference_data("nimh_schizophrenia"), link=LOGIT).fit()
    check(results, llf, np.r_[fixed[1:], covariance, np.r_[0, cuts] - fixed[0]])


def test_wine(reference_data):
    # Christensen, the clmm2 tutorial of the R package ordinal.
    formula = "rating ~ temp + contact + (1|judge)"
    results = mc.latent_process(formula, reference_data("wine"), link=LOGIT).fit()
    check(results, -81.53246, [3.0619, 1.8334, 1.134787**2, -1.6235, 1.5128, 4.2271, 6.0862])


@pytest.mark.parametrize(("size", "llf"), [(2, -181.3308), (3, -159.3605), (4, -155.7540)])
def test_betablocker(reference_data, size, llf):
    # Grün and Leisch, the vignettes of flexmix 2.3-20.
    results = mc.mixed_gamlss(
        "cbind(Deaths, Total - Deaths) ~ Treatment + (1|Center)",
        reference_data("betablocker"),
        family="binomial",
        mixing=mc.MassPoints(size),
    ).fit()
    check(results, llf, [-0.25818] * (size == 3))
    if size == 3:
        points = np.sort(results.mass_points["Intercept"])
        assert_allclose(points, [-2.83368, -2.25018, -1.60979], atol=2e-3)


def test_cattle_herds(reference_data):
    # lme4 1.1-38 with 11 nodes, plus the saturated model's log-likelihood, which it leaves out.
    formula = "cbind(incidence, size - incidence) ~ factor(period) + (1|herd)"
    results = mc.mixed_gamlss(formula, reference_data("cbpp"), family="binomial").fit()
    check(results, -91.9834, [-1.3992, -0.9914, -1.1278, -1.5794, 0.6475**2])


def test_toenail(reference_data):
    # From a fine grid; no published value was found. The large variance makes this integral hard.
    data = reference_data("toenail")
    data["severe"] = data["outcome"] == "moderate or severe"
    formula = "severe ~ treatment*time + (1|patientID)"
    results = mc.mixed_gamlss(formula, data, family="binomial").fit()
    check(results, -625.3975, [-1.6183, -0.1608, -0.3910, -0.1368, 4.0066**2])


def test_beat_the_blues(reference_data):
    # Hothorn and Everitt, A Handbook of Statistical Analyses Using R, 3rd edition, chapter 13.
    data = reference_data("btheb")
    data = data.assign(treated=data["treatment"] == "BtheB", long=data["length"] == ">6m")
    fixed = "bdi ~ bdi.pre + time + treated + drug + long"
    results = mc.mixed_gamlss(f"{fixed} + (1|subject)", data, family="normal").fit()
    estimates = [5.59239, 0.63968, -0.70476, -2.32908, -2.82495, 0.19708, 6.984**2, np.log(5.014)]
    check(results, -935.74598, estimates)
    assert (results.nobs, results.n_groups) == (280, 97)
    check(mc.mixed_gamlss(f"{fixed} + (time|subject)", data, family="normal").fit(), -935.52)
