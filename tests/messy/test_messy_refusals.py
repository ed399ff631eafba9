"""Input that cannot be fitted is refused by every model, with the cause."""

import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from messy_cases import (
    ALL,
    BASE,
    COUNTS,
    DISCRETE,
    RANGE_FREE,
    Model,
    assert_refused,
    assert_says,
    models,
    with_cell,
)

import mixedcog as mc


def wide(d):
    table = d.pivot(index=["ID", "CEP"], columns="wave", values=["MMSE", "t"])
    return table.set_axis([f"{name}_{wave}" for name, wave in table.columns], axis=1).reset_index()


DATA = {
    "no scores": (lambda d: d.assign(MMSE=np.nan), ["no complete rows", "MMSE"]),
    "no rows": (lambda d: d.iloc[:0], ["no rows", "empty"]),
    "no columns": (lambda d: pd.DataFrame(), ["MMSE", "no such column"]),
    "wide": (wide, ["MMSE_1", "wide", "one row a visit"]),
    "decimal comma": (
        lambda d: d.assign(t=d.t.map("{:.2f}".format).str.replace(".", ",")),
        ["'t'", "numbers as text", "decimal comma"],
    ),
    "refused": (lambda d: with_cell(d, "MMSE", "refused"), ["MMSE", "not numeric", "'refused'"]),
    "full stop": (lambda d: with_cell(d, "MMSE", "."), ["MMSE", "not numeric", "'.'"]),
    "dates": (
        lambda d: d.assign(t=pd.Timestamp("1990") + pd.to_timedelta(d.t * 3652, "D")),
        ["'t'", "date", "elapsed time"],
    ),
    "unordered text": (
        lambda d: d.assign(MMSE=d.HIER.map(dict(enumerate(["none", "mild", "some", "severe"])))),
        ["MMSE", "level order unknown"],
    ),
    "only the educated": (lambda d: d[d.CEP == 1], ["CEP is constant"]),
    "only the others": (lambda d: d[d.CEP == 0], ["CEP is constant"]),
    "first visit": (lambda d: d.groupby("ID").head(1), ["no repeated measures"]),
    "one subject": (lambda d: d[d.ID == 2], ["one subject"]),
    "constant score": (lambda d: d.assign(MMSE=30), ["MMSE", "does not vary"]),
    "baseline score": (
        lambda d: d.assign(MMSE=d.groupby("ID").MMSE.transform("first")),
        ["MMSE", "constant within subjects"],
    ),
    "Stata's raw missing": (lambda d: with_cell(d, "t", 8.98846567431158e307), ["t", "too large"]),
    "tiny covariate": (lambda d: d.assign(t=d.t * 1e-200), ["t has", "too small"]),
    "no t": (lambda d: d.drop(columns="t"), ["'t'", "not in the data"]),
}
FORMULAS = {
    f"{BASE} + log(CESD)": ["log(CESD)", "infinite"],
    f"{BASE} + age": ["age is collinear", " t ", "intercept"],
    f"{BASE} + age_init + I(age-age_init)": ["I(age - age_init) is collinear", " t ", "age_init"],
    f"{BASE} + t^2": ["I(t**2)"],
    f"{BASE} + t**2": ["I(t**2)"],
    "cbind(MMSE,30) ~ t + (t|ID)": ["second column", "failures"],
    "mmse ~ t + (t|ID)": ["no such column", "'MMSE'"],
    "MMSE ~ t*CEP + t|ID": ["random term", "brackets"],
    f"{BASE} + (t|male)": ["only the subject can have random slopes"],
    "MMSE ~ t*CEP + (CEP|ID)": ["CEP is constant within subjects"],
}


@pytest.mark.filterwarnings("ignore:.*usual missing-value code")
@pytest.mark.parametrize("case", DATA)
def test_bad_data(case, d):
    spoil, words = DATA[case]
    assert_refused(ALL, words, spoil(d))


@pytest.mark.parametrize("formula", FORMULAS)
def test_bad_formulas(formula, d):
    assert_refused(ALL, FORMULAS[formula], d, formula)


@pytest.mark.parametrize("case", [*DATA, *FORMULAS])
def test_bad_data_and_formulas_on_paquid(case, paquid):
    paquid = paquid.assign(wave=paquid.groupby("ID").cumcount() + 1)
    data = DATA[case][0](paquid) if case in DATA else paquid
    words, formula = (DATA[case][1], BASE) if case in DATA else (FORMULAS[case], case)
    assert_refused(models(["threshold", "betabinomial"]), words, data, formula)


def test_a_python_variable_is_not_taken_for_a_column(d):
    t = d.t  # noqa: F841
    with pytest.raises(ValueError, match="'t' is not in the data"):
        mc.latent_process(BASE, d.drop(columns="t"))


@pytest.mark.parametrize("code", [99, -9, 999, -1, 88])
def test_missing_codes_outside_the_range(code, d):
    words = [f"{d.MMSE.isna().sum()} value", "outside", "0-30", str(code), "missing-value code"]
    assert_refused(ALL, words, d.fillna({"MMSE": code}))


@pytest.mark.parametrize("code", [99, -9, 999, -1, -4, 88, 97, -99, 9999999, -9999999])
def test_missing_codes_with_no_range(code, paquid):
    words = [f"is {code} in 36 row", "missing-value code", "apart", "recode", "score_range"]
    assert_refused(models(RANGE_FREE), words, paquid.fillna({"MMSE": code}), score_range=None)


@pytest.mark.parametrize(("score", "code"), [("MMSE", 99), ("MMSE", -9), ("HIER", 9)])
def test_missing_codes_with_no_range_until_one_is_declared(score, code, d):
    data = d.assign(MMSE=d[score].mask(d.MMSE.isna(), code))
    assert_refused(models(RANGE_FREE), [f"is {code} in"], data, score_range=None)
    assert Model("linear").fit(data, score_range=(-9, 99)).nobs == len(d)


@pytest.mark.parametrize(
    "real",
    [
        lambda d: d.MMSE + 69,
        lambda d: d.MMSE - 31,
        lambda d: d.MMSE - 25,
        lambda d: (d.MMSE / 0.303).round(),
        lambda d: d.HIER - 1,
        lambda d: (d.MMSE * 2.5).round().mask(d.index == 0, 99),
        lambda d: (d.BVRT * 0.6).round(),
    ],
)
def test_real_scores_that_look_like_codes_are_fitted(real, d):
    data = d.assign(MMSE=real(d))
    assert Model("linear").fit(data, score_range=None).nobs == data.MMSE.count()


@pytest.mark.parametrize("code", [99, -9])
def test_a_single_missing_code_with_no_range(code, d):
    data = with_cell(d, "MMSE", code)
    assert_refused(models(RANGE_FREE), [f"is {code} in 1 row"], data, score_range=None)


def test_missing_codes_under_cbind(d):
    formula, data = "cbind(MMSE, 30 - MMSE) ~ t + (t|ID)", d.fillna({"MMSE": 99})
    assert_refused(models(COUNTS), ["99", "missing-value code"], data, formula, score_range=None)


def test_fractional_scores(d):
    assert_refused(models(DISCRETE), ["1 non-integer", "27.5"], with_cell(d, "MMSE", 27.5))
    count = d.MMSE.between(1, 29).sum()
    assert_refused(models(COUNTS), [f"{count} non-integer"], d.assign(MMSE=d.MMSE / 30))


def test_the_range_is_never_guessed(d):
    needy = [model for model in ALL if model.name not in RANGE_FREE]
    assert_refused(needy, ["maximum", "never guessed", "score_range"], d, score_range=None)


@pytest.mark.parametrize(("unit", "word"), [(1e200, "too large"), (1e-200, "too small")])
def test_scores_beyond_floating_point(unit, word, d):
    data = d.assign(MMSE=d.MMSE * unit)
    assert_refused(ALL, ["MMSE", word], data, score_range=(0, 30 * unit))


@pytest.fixture(scope="module")
def large():
    data = mc.datasets.ageing_cohort(100_000)
    noise = np.random.default_rng(0).random(len(data))
    return data.assign(fine=np.clip(data.mmse + noise, 0, 30), t=(data.age - 65) / 10)


FIVE_EFFECTS = "mmse ~ t + (t + I(t^2) + I(t^3) + I(t^4)|id)"
MANY_EFFECTS = "mmse ~ age + (C((10 * age) // 1 % 61)|id)"


@pytest.mark.parametrize(
    ("name", "formula", "words"),
    [
        ("threshold", "fine ~ t + (t|id)", ["too many levels", "200", "beta", "spline"]),
        ("linear", "mmse ~ t + C(id) + (1|id)", ["C(id)", "100,000 levels", "1,000"]),
        ("linear", "mmse ~ C(id % 900):C(wave) + (1|id)", ["900 levels", "1,000"]),
        ("linear", "mmse ~ bs(t, df=5000) + (1|id)", ["bs(t, df=5000)", "1,000"]),
        ("linear", "mmse ~ poly(t, 5000) + (1|id)", ["poly(t, 5000)"]),
    ],
)
def test_limits_are_enforced_before_any_large_allocation(name, formula, words, large):
    tracemalloc.start()
    try:
        start = time.process_time()
        assert_refused([Model(name)], words, large, formula)
        seconds, peak = time.process_time() - start, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert seconds < 1
    assert peak < 40 * 8 * len(large)  # Forty columns of numbers.


@pytest.mark.parametrize("name", ["threshold", "betabinomial"])
def test_an_integral_over_more_than_60_effects_is_refused(name, cohort):
    assert_refused([Model(name)], ["61 random effects", "limit is 60"], cohort, MANY_EFFECTS)


def test_five_random_effects_are_fine_with_no_integral(cohort):
    data = cohort.assign(t=(cohort.age - 80) / 10)
    for model in (Model("linear"), Model("binomial", "points")):
        assert np.isfinite(model.fit(data, FIVE_EFFECTS).llf)


@pytest.mark.parametrize("mixing", [mc.MassPoints, mc.LatentClasses])
def test_too_many_components(mixing, d):
    with pytest.raises(ValueError, match="limit is 50"):
        mixing(51)
    chosen = models(mixings=["gaussian"])
    assert_refused(chosen, ["limit", "number of subjects, 20"], d[d.ID <= 20], mixing=mixing(21))
    with pytest.raises(ValueError) as caught:
        mc.select_components(Model("linear").build(d, mixing=mixing(2)), k=range(2, 60))
    assert_says(caught.value, ["limit is 50"])
