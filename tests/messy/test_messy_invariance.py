"""What must not matter, on seeded random recodings."""

import numpy as np
import pandas as pd
import pytest
from messy_cases import BASE, QUICK, SOME, Model, assert_same, models, over, repeated
from numpy.testing import assert_allclose

import mixedcog as mc

# Each link and family once more, under the mixture that is quicker for it.
MIXED = models(["threshold", "t", "binomial", "betabinomial", "tobit"], ["points"])
MIXED += models(["linear", "sqrt", "log", "beta", "splines", "normal"], ["classes"])
EACH = QUICK + MIXED
ONE_SIDED = ("sqrt", "log")


def generator(model):
    return np.random.default_rng(list(str(model).encode()))


def assert_same_predictions(left, left_data, right, right_data, llf=0.01):
    assert left.converged and left.llf == pytest.approx(right.llf, abs=llf)
    pairs = ((left, left_data), (right, right_data))
    ours, theirs = (fit.get_prediction(data[::20]).summary_frame() for fit, data in pairs)
    assert_allclose(ours, theirs, atol=0.01)


@over(EACH)
def test_row_order_and_id_labels(model, d, clean):
    rng = generator(model)
    labels = pd.Series(rng.permutation(80), d.ID.unique()).map("s{}".format)
    results = model.fit(d.assign(ID=d.ID.map(labels)).sample(frac=1, random_state=rng))
    assert_same(results, clean(model))
    expected = clean(model).random_effects
    assert_allclose(results.random_effects.loc[labels[expected.index]], expected, atol=0.01)


@over([*EACH, Model("t")])
def test_units_and_origins_of_covariates(model, d, clean):
    rng = generator(model)
    units = 10 ** rng.uniform(-6, 6, 2) * rng.choice([-1, 1], 2)
    origins = rng.uniform(-200, 200, 2)
    data = d.assign(t=(d.t + origins[0]) * units[0], CEP=(d.CEP + origins[1]) * units[1])
    results, expected = model.fit(data), clean(model)
    assert_same_predictions(results, data, expected, d)
    for ours, theirs in ((results.params, expected.params), (results.bse, expected.bse)):
        rescaled = abs(ours["t:CEP"] * units.prod())
        assert rescaled == pytest.approx(abs(theirs["t:CEP"]), abs=0.01 * expected.bse["t:CEP"])


@over(QUICK)
def test_usual_recodings_on_paquid(model, paquid):
    expected, age = model.fit(paquid), paquid.age
    for change in ({"t": age}, {"t": age * 365.25}, {"t": age + 1900}, {"CEP": paquid.CEP + 1}):
        data = paquid.assign(**change)
        assert_same_predictions(model.build(data).fit(), data, expected, paquid)


def test_units_and_origins_in_the_sigma_and_membership_formulas(d):
    options = {"sigma": "t", "mixing": mc.LatentClasses(2, membership="age_init")}
    data = d.assign(t=d.age * 365.25, age_init=1e-3 * d.age_init + 20)
    left, right = (Model("normal").fit(rows, **options) for rows in (data, d))
    assert_same_predictions(left, data, right, d)


def test_uncorrelated_effects_depend_on_the_origin_but_not_the_unit(cohort):
    def llf(time):
        return Model("beta").fit(cohort.assign(t=time), "mmse ~ t + (t||id)").llf

    assert llf((cohort.age - 65) * 365.25) == pytest.approx(llf(cohort.age - 65), abs=1e-4)
    assert abs(llf(cohort.age - 80) - llf(cohort.age - 65)) > 0.1


@over([model for model in EACH if model.name not in ONE_SIDED])
def test_reversing_the_score(model, d, clean):
    results, expected = model.fit(d.assign(MMSE=30 - d.MMSE)), clean(model)
    assert results.llf == pytest.approx(expected.llf, abs=1e-3)
    assert_allclose(results.predict(d[::20]), 30 - expected.predict(d[::20]), atol=0.01)
    slopes = expected.fe_params.index.difference(["Intercept"])
    assert_allclose(results.tvalues[slopes], -expected.tvalues[slopes], atol=0.02)


@pytest.mark.parametrize("name", ["linear", "splines", "normal", "tobit"])
@pytest.mark.parametrize(("unit", "origin"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_and_origin_of_a_continuous_score(name, unit, origin, d, clean):
    data, ends = d.assign(MMSE=d.MMSE * unit + origin), (origin, 30 * unit + origin)
    results, expected = Model(name).fit(data, score_range=ends), clean(Model(name))
    densities = d.MMSE.between(1, 29).sum() if name == "tobit" else d.MMSE.count()
    assert results.llf + densities * np.log(unit) == pytest.approx(expected.llf, abs=1e-3)
    assert_allclose(results.tvalues[["t", "CEP"]], expected.tvalues[["t", "CEP"]], rtol=2e-3)
    points = (results.predict(d[::20]) - origin) / unit
    assert_allclose(points, expected.predict(d[::20]), atol=0.01)


@over(EACH)
def test_frequency_weights_equal_repetition(model, d):
    counts = generator(model).integers(0, 4, 81)[d.ID]
    weighted = model.fit(d.assign(n=counts), freq_weights="n")
    expected = model.fit(repeated(d, counts))
    assert_same(weighted, expected)
    assert (weighted.aic, weighted.bic) == pytest.approx((expected.aic, expected.bic), abs=1e-3)
    assert weighted.llf_discrete == pytest.approx(expected.llf_discrete, abs=0.01)
    assert weighted.structure.observation.notes() == expected.structure.observation.notes()
    if model.mixing != "gaussian":
        assert_allclose(weighted.class_sizes, expected.class_sizes, atol=0.02)
        assert weighted.icl == pytest.approx(expected.icl, abs=0.05)
    robust = (x.model.fit_quietly(x.params, cov_type="robust") for x in (weighted, expected))
    assert_same(*robust)


def test_frequency_weights_equal_repetition_in_the_formulas_knots(d):
    counts = np.random.default_rng(0).integers(0, 4, 81)[d.ID]
    formula = "MMSE ~ ns(t, 3) + scale(age_init)*CEP + (1|ID)"
    weighted = Model("splines").fit(d.assign(n=counts), formula, freq_weights="n")
    assert_same(weighted, Model("splines").fit(repeated(d, counts), formula))


@over(QUICK + SOME[1:])
def test_the_scale_of_sampling_weights(model, d):
    weights = generator(model).uniform(0.5, 2, 81)[d.ID]
    small, large = (model.fit(d, BASE, weights=weights * scale) for scale in (1e-8, 1e8))
    assert small.cov_type == ("robust" if model.mixing == "gaussian" else "rivals")
    assert_same(small, large)


@over(SOME)
def test_equal_sampling_weights_give_the_robust_fit(model, d):
    data = d.assign(w=250.0)
    robust = model.fit(d, cov_type="robust")
    assert_same(model.fit(data, weights="w", cov_type="robust"), robust)
    assert_same(
        model.fit(data, weights="w"), robust if model.mixing == "gaussian" else model.fit(d)
    )
