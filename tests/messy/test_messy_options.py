"""Options as users of R and statsmodels type them."""

import pytest
from messy_cases import BASE, Model, assert_refused, assert_says
from statsmodels.genmod import families

import mixedcog as mc

RANGE = {"score_range": (0, 30)}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ({"family": "gaussian"}, "normal family"),
        ({"family": "NO", "sigma": "~1"}, "normal family"),
        ({"family": "TF"}, "t family"),
        ({"family": "Beta-Binomial"}, "betabinomial family (logit link)"),
        ({"family": "BB", "link": "Probit"}, "betabinomial family (probit link)"),
        ({"family": families.Gaussian()}, "normal family"),
        ({"family": families.Binomial}, "binomial family (logit link)"),
        ({"family": families.Binomial(families.links.CLogLog())}, "binomial family (cloglog link)"),
    ],
)
def test_other_names_of_families(typed, meant, d):
    assert meant in repr(mc.mixed_gamlss(BASE, d, **typed, **RANGE))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("thresholds", "threshold"),
        ("Beta", "beta"),
        ("4-quant-splines", mc.links.Splines(4)),
        ("3-equi-splines", mc.links.Splines(3, "equal")),
        (mc.links.Splines, "splines"),
    ],
)
def test_other_names_of_links(typed, meant, d):
    left, right = (Model("linear").fit(d, link=link) for link in (typed, meant))
    assert left.params.equals(right.params)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"link": "treshold"}, ValueError, ["Did you mean 'threshold'"]),
        ({"link": "logit"}, ValueError, ["Threshold('logit')", "binomial"]),
        ({"link": "binomial"}, ValueError, ["MixedGAMLSS"]),
        ({"link": "5-manual-splines"}, ValueError, ["Splines(knots="]),
        ({"family": "binomial"}, TypeError, ["'family'", "MixedGAMLSS"]),
        ({"scorerange": (0, 30)}, TypeError, ["Did you mean 'score_range'"]),
        ({"re_formula": "~t"}, TypeError, ["'re_formula'", "(age|id)"]),
        ({"ng": 2}, TypeError, ["'ng'", "LatentClasses"]),
        ({"REML": False}, TypeError, ["maximum likelihood"]),
        ({"zzz": 1}, TypeError, ["'zzz'", "score_range"]),
        ({"score_range": 30}, ValueError, ["score_range", "(0, 30)"]),
        ({"score_range": (30, 0)}, ValueError, ["lowest and then the highest"]),
        ({"mixing": 3}, TypeError, ["MassPoints(K)"]),
        ({"missing": "none"}, ValueError, ["'drop' or 'raise'"]),
        ({"subset": "age > 70"}, ValueError, ["boolean mask"]),
        ({"latent_scale": "error"}, ValueError, ['"residual" or "intercept"']),
    ],
)
def test_wrong_options_say_what_to_write(options, error, words, d):
    assert_refused([Model("threshold")], words, d, error=error, **options)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda d: mc.mixed_gamlss(BASE, d, "normal"), TypeError, ["by keyword", "family="]),
        (lambda d: mc.latent_process(BASE, d, d.ID), TypeError, ["by keyword", "groups="]),
        (lambda d: mc.latent_process(d, BASE), TypeError, ["formula", "before the data"]),
        (lambda d: mc.latent_process(BASE, "cohort.csv"), TypeError, ["DataFrame"]),
        (lambda d: mc.LatentProcessModel(BASE, d), TypeError, ["from_formula"]),
        (lambda d: mc.mixed_gamlss(BASE, d), TypeError, ["family"]),
        (lambda d: mc.mixed_gamlss(BASE, d, family="poisson"), ValueError, ["betabinomial"]),
        (lambda d: mc.mixed_gamlss(BASE, d, family="t", nu=4), TypeError, ["nu", "formula"]),
    ],
)
def test_wrong_calls_say_what_to_write(call, error, words, d):
    with pytest.raises(error) as caught:
        call(d)
    assert_says(caught.value, words)


@pytest.mark.parametrize(
    ("option", "ours"),
    [
        ("nwg", 'covariance="proportional"'),
        ("cor", "serial=mc.AR1("),
        ("randomY", 'specific="(1|id)"'),
        ("survival", "event=mc.Event("),
        ("hazard", "baseline="),
        ("sigma.formula", "sigma="),
    ],
)
def test_options_of_r_are_given_our_names(option, ours, d):
    with pytest.raises(TypeError) as error:
        mc.latent_process(BASE, d, **{option: True})
    assert ours in str(error.value)
