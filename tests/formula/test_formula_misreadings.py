"""Formulas and tables that could be misread, and errors that must name their cause."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from formula_cases import assert_same, changed, column, make, visits
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tools.sm_exceptions import ValueWarning

import mixedcog as mc
from mixedcog.formula import FormulaError
from mixedcog.formula.coding import coding_notes, dropped_notes

DATA = visits()


@pytest.mark.parametrize(
    "random",
    ["(1|id) + (0 + site|id)", "(0 + t:site|id) + (t|id)", "(0 + sex|id) + (0 + site|id)"],
)
def test_random_terms_that_overlap_are_refused(random):
    with pytest.raises(FormulaError, match=r"site'.*overlap"):
        make(f"y ~ t + {random}")


def test_random_terms_that_do_not_overlap_keep_every_level():
    design = make("y ~ t + (0 + t|id) + (0 + site|id)")[0]
    assert design.random_blocks == [[0], [1, 2, 3]]


@pytest.mark.parametrize(
    ("contrasts", "words", "first"),
    [
        ("Sum", "less the mean of all levels", lambda m: m[0] - m.mean()),
        ("Diff", "less the one before", lambda m: m[1] - m[0]),
        ("Diff(backward=False)", "less the next", lambda m: m[0] - m[1]),
        ("Helmert", "those before, divided by k", lambda m: (m[1] - m[0]) / 2),
        ("Helmert(scale=True)", "those before.", lambda m: m[1] - m[0]),
        ("Helmert(reverse=False)", "divided by m + 1", lambda m: (m[0] - m[1:].mean()) / 3),
        ("Helmert(reverse=False, scale=True)", "those after.", lambda m: m[0] - m[1:].mean()),
        ("Poly", "equally spaced", lambda m: (m[2] - m[0]) / np.sqrt(2)),
    ],
)
def test_the_coding_is_described_as_it_is(contrasts, words, first):
    design, rows = make(f"y ~ C(site, {contrasts}) + sex")
    reference, note = coding_notes(design)
    assert reference == "Reference level: sex = female."
    assert words in note
    coefficients = np.linalg.lstsq(rows.matrices["fixed"][:, :3], rows.y)[0]
    assert coefficients[1] == pytest.approx(first(DATA.groupby("site").y.mean().to_numpy()))


@pytest.mark.parametrize("term", ["ordered(site)", "factor(site, ordered=TRUE)"])
def test_ordered_has_polynomial_contrasts(term):
    assert_same(make(f"y ~ {term}")[1], make("y ~ C(site, Poly)")[1])


def test_text_mapped_to_numbers_is_numeric():
    km = {"east": 5.0, "north": 1.0, "west": 2.5}
    assert_array_equal(column("site.map(km)", context={"km": km}), DATA.site.map(km))


def test_a_factor_with_a_column_for_each_level_has_no_reference():
    assert coding_notes(make("y ~ 0 + site")[0]) == []


@pytest.mark.parametrize("term", ["cs(t, df=3)", "pb(t)", "lo(t)"])
def test_smoothers_of_gamlss_are_refused(term):
    with pytest.raises(FormulaError, match=r"gamlss.*ns\(x"):
        make(f"y ~ {term}")


@pytest.mark.parametrize("term", ["poly(t, 999)", "poly(t, 99, raw=TRUE)", "bs(t, degree=999)"])
def test_a_huge_degree_is_refused(term):
    with pytest.raises(FormulaError, match="limit of 30"):
        make(f"y ~ {term}")


@pytest.mark.parametrize(
    ("name", "formula"),
    [
        ("t-x", "y ~ t-x"),
        ("t-x", "y ~ sex + t - x"),
        ("t/x", "y ~ t/x"),
        ("y-x", "y-x ~ t"),
        ("t(kg)", "y ~ t(kg)"),
    ],
)
def test_a_column_named_like_an_operation_needs_backticks(name, formula):
    with pytest.raises(FormulaError, match=re.escape(f"backticks: `{name}`")):
        make(formula, DATA.assign(**{name: DATA.age}))


def test_backticks_and_explicit_arithmetic_settle_it():
    data = DATA.assign(**{"t-x": DATA.age})
    assert_array_equal(column("`t-x`", data), DATA.age)
    assert_array_equal(column("I(t-x)", data), DATA.t - DATA.x)


@pytest.mark.parametrize("term", ["site", "C(site)", "t*site", "C(site, Treatment)"])
def test_a_stray_level_is_named_and_is_not_the_reference(term):
    with pytest.warns(ValueWarning, match="one or two rows at the level 'East.'"):
        design = make(f"y ~ {term}", changed("site", 3, "East."))[0]
    assert coding_notes(design) == ["Reference level: site = east."]


def test_collinearity_blames_the_stray_level():
    with pytest.warns(ValueWarning), pytest.raises(ValueError, match=r"t:site\[T.East.\] is col"):
        mc.latent_process("y ~ t*site + (1|id)", changed("site", 3, "East."))


@pytest.mark.parametrize("size", [30, 30 + DATA.wave])
def test_a_proportion_with_weights_is_pointed_to_cbind(size):
    data = DATA.assign(size=size, p=DATA.y / size)
    with pytest.raises(ValueError, match="cbind") as error:
        mc.mixed_gamlss("p ~ t + (1|id)", data, family="binomial", weights="size")
    advised = re.search(r"cbind.*\)", str(error.value))[0]
    rows = make(f"{advised} ~ t + (1|id)", data)[1]
    assert_array_equal(rows.y, DATA.y)
    assert_array_equal(rows.trials, data["size"])


def follow(error, data):
    """Run the statement that a message advises."""
    code = re.search(r"data\['\w+'\] = .*?(?=\. If|$)", str(error.value))[0]
    exec(code, {"pd": pd, "data": data})


DATES = pd.Timestamp("2001-03-25") + pd.to_timedelta(DATA.id + 1461 * (DATA.wave - 1), "D")


@pytest.mark.parametrize(
    "dates",
    [
        DATES,
        DATES.dt.date,
        DATES.dt.tz_localize("UTC"),
        DATES.dt.to_period("D"),
        DATES.dt.strftime("%d/%m/%Y"),
        DATES.dt.strftime("%Y-%m-%d").astype("category"),
        DATES - DATES.groupby(DATA.id).transform("min"),
    ],
)
def test_the_remedy_for_a_date_works_as_printed(dates):
    data = DATA.assign(date=dates)
    with pytest.raises(FormulaError, match="elapsed time") as error:
        make("y ~ date + (date|id)", data)
    follow(error, data)
    assert_allclose(column("years", data), 4 * (DATA.wave - 1))


def test_a_text_wave_is_not_a_random_slope():
    data = DATA.assign(wave="mmse_" + DATA.wave.astype(str))
    assert len(make("y ~ t + (C(wave)|id)", data)[0].parts["random"].names) == 4
    with pytest.raises(FormulaError, match="'wave' is text with 4 levels") as error:
        make("y ~ wave + (wave|id)", data)
    follow(error, data)
    assert_array_equal(data.wave, DATA.wave)


@pytest.mark.parametrize("formula", ["y ~ factor(x)", "y ~ I(x == 0)", "x ~ t"])
def test_the_zero_of_a_sas_transport_file_is_zero(formula):
    sas = DATA.assign(x=DATA.x.replace(0, 16.0**-65))
    design, rows = make(formula, sas)
    assert design.parts == make(formula)[0].parts
    assert_same(rows, make(formula)[1])
    for data in (DATA, sas):
        assert_same(design.rows(data, response=True), rows)


@pytest.mark.parametrize("library", ["polars", "pyarrow"])
def test_other_tables_are_read(library):
    module = pytest.importorskip(library)
    data = DATA.assign(site=pd.Categorical(DATA.site, ["west", "east", "north"]))
    table = module.from_pandas(data) if library == "polars" else module.table(data)
    formula = "y ~ t + sex + site + (t|id)"
    design, rows = make(formula, table)
    assert_same(rows, make(formula)[1])
    assert_same(design.rows(table, response=True, groups=True), rows)


def test_dropped_rows_with_other_scores_are_noted():
    lost = (DATA.wave == 4) & (DATA.id <= 12)
    data = DATA.assign(t=DATA.t.mask(lost))
    assert dropped_notes(make(data=data)[0]) == []
    data = data.assign(y=DATA.y.mask(lost, 17))
    fit = mc.latent_process("y ~ t + (1|id)", data, link="linear").fit_quietly()
    fit.save(file := io.BytesIO(), remove_data=True)
    for note in fit.summary().notes[0], mc.load(file).summary().notes[0]:
        assert "12 rows dropped for a missing t" in note
        assert f"of 17.0, against {DATA.y[~lost].mean():.1f}" in note


def test_dropped_rows_on_paquid(paquid):
    (note,) = dropped_notes(make("MMSE ~ t*CEP + CESD + (t|ID)", paquid)[0])
    assert "CESD have a mean score of 17.0, against 26.5" in note


@pytest.mark.parametrize("knot", [70.0, 80.001, 95.0])
def test_a_function_that_changes_after_the_fit_is_named(knot):
    settings = {"knot": 80.0, "cap": 100.0}

    def late(age):
        return np.clip(age, settings["knot"], settings["cap"])

    design, rows = make("y ~ late(age):x", context={"late": late})
    for key in ("knot", "cap"):
        before, settings[key] = settings[key], knot
        with pytest.raises(FormulaError, match="function 'late' has changed"):
            design.rows(DATA[:1])
        settings[key] = before
    assert_same(design.rows(DATA, response=True), rows)


@pytest.fixture(scope="module")
def fit(cohort):
    return mc.latent_process("mmse ~ age + sex + (1|id)", cohort, link="linear").fit()


def test_one_patient_needs_no_id(fit, cohort):
    patient = cohort[cohort.id == 4]
    bare, later = patient.drop(columns="id"), patient.assign(age=patient.age + 5)
    expected = fit.predict(later, history=patient)
    for new in later, later.drop(columns="id"):
        assert_allclose(fit.predict(new, history=bare), expected)
    assert_allclose(fit.predict(history=bare), fit.predict(history=patient))
    assert_allclose(fit.predict_random_effects(bare), fit.predict_random_effects(patient))


def test_several_patients_still_need_ids(fit, cohort):
    one = cohort[cohort.id == 4]
    for new, history in [
        (None, cohort.drop(columns="id")),
        (None, one.rename(columns={"id": "ID"})),
        (cohort, one.drop(columns="id")),
    ]:
        with pytest.raises(ValueError, match="'id' is not in the data"):
            fit.predict(new, history=history)
