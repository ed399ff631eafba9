"""Other spellings of the same data and formula give the same fit."""

import numpy as np
import pandas as pd
import pytest
from messy_cases import (
    BASE,
    COUNTS,
    FITTED,
    QUICK,
    SLOWEST,
    SOME,
    Model,
    assert_same,
    assert_says,
    models,
    over,
)
from numpy.testing import assert_allclose, assert_array_equal

import mixedcog as mc

NO_YES = {0: "no", 1: "yes"}
IDS = {
    "text": lambda ids: ids.map("P{:03d}".format),
    "float": lambda ids: ids.astype(float),
    "huge": lambda ids: ids + 2**60,
    "unused categories": lambda ids: pd.Series(pd.Categorical(ids, range(-5, 600)), ids.index),
}
DATA = {
    "shuffled": lambda d: d.sample(frac=1, random_state=0),
    "index all 0": lambda d: d.set_axis([0] * len(d)),
    **{f"{kind} ids": lambda d, f=f: d.assign(ID=f(d.ID)) for kind, f in IDS.items()},
    "unused empty column": lambda d: d.assign(notes=np.nan),
    "convert_dtypes": lambda d: d.convert_dtypes(),
    "Int8 score": lambda d: d.astype({"MMSE": "Int8"}),
    "object score": lambda d: d.astype({"MMSE": object}),
    "category score": lambda d: d.astype({"MMSE": "category"}),
    "score with rounding error": lambda d: d.assign(MMSE=d.MMSE * 0.1 * 3 / 0.3),
    "bool": lambda d: d.astype({"CEP": bool}),
    "object labels": lambda d: d.assign(CEP=d.CEP.map(NO_YES).astype(object)),
    "string labels": lambda d: d.assign(CEP=d.CEP.map(NO_YES).astype("string")),
    "unused level": lambda d: d.assign(CEP=pd.Categorical(d.CEP.map(NO_YES), ["?", "no", "yes"])),
}
FORMULAS = {
    "explicit intercept": "MMSE ~ t*CEP + (1+t|ID)",
    "terms spelt out": "MMSE ~ t+CEP+t:CEP + (t|ID)",
    "line breaks": "MMSE ~\n  t*CEP +\n  (t | ID)\n",
    "factor": "MMSE ~ t*factor(CEP) + (t|ID)",
    "dotted name": "mmse.total ~ t*CEP + (t|ID)",
    "backticks": "`MMSE score` ~ t*CEP + (t|ID)",
}
CASES = [*DATA, *FORMULAS]


def spelt(case, data):
    if case in DATA:
        return DATA[case](data), BASE
    return data.assign(**{"mmse.total": data.MMSE, "MMSE score": data.MMSE}), FORMULAS[case]


def all_at_once(data):
    data = data.assign(
        ID=IDS["text"](data.ID),
        MMSE=data.MMSE.astype("category"),
        CEP=data.CEP.map(NO_YES),
        notes=np.nan,
    )
    data = data.rename(columns={"MMSE": "MMSE score"}).convert_dtypes()
    data = DATA["index all 0"](DATA["shuffled"](data))
    return data, "`MMSE score` ~\n t + factor(CEP) + t:factor(CEP) + (1 + t | ID)"


@pytest.mark.parametrize("case", CASES)
def test_each_spelling_gives_the_clean_fit(case, d, clean):
    for model in QUICK:
        assert_same(model.fit(*spelt(case, d)), clean(model), names=False)


@pytest.mark.parametrize("case", CASES)
def test_each_spelling_gives_the_clean_fit_on_paquid(case, paquid):
    # Log-likelihoods from a dense grid and from lcmm.
    for name, llf in {"threshold": -4598.022, "splines": -4644.884}.items():
        results = Model(name).fit(*spelt(case, paquid))
        assert results.llf == pytest.approx(llf, abs=0.01)
        assert (results.nobs, results.n_groups, results.converged) == (2214, 500, True)


@over([model for model in FITTED if model not in QUICK])
def test_each_spelling_gives_the_slower_models_the_same_input(model, d):
    """A fit depends on its arrays alone, so this spares one search for each spelling."""

    def arrays(data, formula):
        grouped = model.build(data, formula).grouped
        block, subject = grouped.blocks[0], grouped.blocks[0].rows.subject
        level = block.linear[0]
        by_row = np.vstack([block.response.y, level.design, grouped.random_design(level)])
        return by_row[:, np.lexsort([*by_row.round(8), subject])]

    expected = arrays(d, BASE)
    for case in CASES:
        assert_allclose(arrays(*spelt(case, d)), expected, atol=1e-9, err_msg=case)


@over(FITTED)
def test_all_spellings_at_once(model, d, clean):
    results, expected = model.fit(*all_at_once(d)), clean(model)
    assert_same(results, expected, names=False)
    if model.mixing != "gaussian":
        assert_allclose(results.posterior, expected.posterior, atol=2e-3)


def test_all_spellings_at_once_for_classes_of_the_t_family(d):
    data, formula = all_at_once(d[d.ID <= 40])
    results = SLOWEST.fit(data, formula.replace("1 + t |", "1 |"))
    assert_same(results, SLOWEST.fit(d[d.ID <= 40], "MMSE ~ t*CEP + (1|ID)"), names=False)


@over(SOME)
def test_fitted_values_follow_the_index(model, d, clean):
    shuffled = DATA["shuffled"](d)
    fitted = model.fit(shuffled).fittedvalues.dropna()
    assert_array_equal(fitted.index, shuffled.index[shuffled.MMSE.notna()])
    assert_allclose(fitted, clean(model).fittedvalues[fitted.index], atol=0.01)


@over(SOME)
@pytest.mark.parametrize("kind", IDS)
def test_outputs_keep_the_ids(kind, model, d, clean):
    effects = model.fit(d.assign(ID=IDS[kind](d.ID))).random_effects
    expected = clean(model).random_effects
    assert effects.index.tolist() == IDS[kind](expected.index.to_series()).tolist()
    assert_allclose(effects, expected, atol=1e-6)


@pytest.mark.parametrize("case", ["object labels", "string labels", "unused level"])
def test_the_reference_level_is_shown(case, d):
    summary = Model("linear").fit(DATA[case](d)).summary()
    assert_says(summary, ["Reference level: CEP = no", "CEP[T.yes]"])


@over(QUICK + SOME[1:])
@pytest.mark.parametrize("column", ["ID", "wave"])
def test_missing_values_outside_the_fixed_part_are_deleted_rows(column, model, d):
    data = d.dropna(subset="MMSE")
    data = data.assign(**{column: data[column].mask(data.index % 50 == 3)})
    formula = "MMSE ~ t*CEP + (wave|ID)"
    results = model.fit(data, formula)
    assert_same(results, model.fit(data.dropna(subset=column), formula))
    assert f"missing: {column} {data[column].isna().sum()}" in str(results.summary())


@pytest.mark.parametrize("name", ["beta", "binomial"])
def test_missing_class_covariates_are_deleted_rows(name, d):
    data, mixing = d.assign(male=d.male.mask(d.ID <= 3)), mc.LatentClasses(2, membership="male")
    results = Model(name).fit(data, mixing=mixing)
    assert_same(results, Model(name).fit(d[d.ID > 3], mixing=mixing))
    assert_says(results.summary(), [f"male {(d.ID <= 3).sum()}", "3 subjects"])


@over(QUICK)
def test_losses_are_reported_by_column(model, paquid):
    results = model.fit(paquid, f"{BASE} + IST")
    assert (results.nobs, results.n_groups) == (2051, 494)
    assert_says(results.summary(), ["MMSE 36", f"IST {paquid.IST.isna().sum()}", "6 subjects"])


@over(QUICK + SOME[1:])
@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("t + I(t^2) + (t|ID)", "t + I(t**2) + (t|ID)"),
        ("poly(t,2,raw=TRUE) + (t|ID)", "t + I(t**2) + (t|ID)"),
        ("t + I(HIER^2) + (t|ID)", "t + square + (t|ID)"),
        ("t + (t||ID)", "t + (1|ID) + (0+t|ID)"),
    ],
)
def test_r_formulas(typed, meant, model, d):
    data = d.assign(square=d.HIER * d.HIER)
    assert_same(model.fit(data, f"MMSE ~ {typed}"), model.fit(data, f"MMSE ~ {meant}"), names=False)


@over(models(COUNTS))
def test_cbind_is_the_score_with_a_maximum(model, d, clean):
    results = model.fit(d, "cbind(MMSE,30-MMSE) ~ t*CEP + (t|ID)", score_range=None)
    assert_same(results, clean(model))


def test_functions_constants_and_knots_come_from_the_caller(d):
    def decades(age):
        return (age - origin) / 10

    origin, knots = 65, [1.0, 2.0]  # noqa: F841
    typed = "MMSE ~ bs(decades(age), knots=knots) + (I((age - origin)/10)|ID)"
    meant = "MMSE ~ bs(t, knots=[1.0, 2.0]) + (t|ID)"
    link, family = mc.latent_process(typed, d), mc.mixed_gamlss(typed, d, family="normal")
    assert_same(link.fit_quietly(), Model("threshold").fit(d, meant), names=False)
    assert_same(family.fit_quietly(), Model("normal").fit(d, meant), names=False)
