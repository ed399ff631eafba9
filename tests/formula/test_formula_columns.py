"""Columns as they arrive from spreadsheets, Stata, SPSS and SAS."""

import unicodedata
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from formula_cases import BASE, assert_same, changed, column, make, visits
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog.formula import FormulaError

DATA = visits()
YES_NO = DATA.x.map({0: "no", 1: "yes"})


@pytest.mark.parametrize(
    "data",
    [
        DATA.convert_dtypes(),
        DATA.astype(object),
        DATA.astype({"y": "Int8", "x": bool}),
        DATA.astype({"y": "float32", "x": "boolean"}),
        DATA.astype({"y": "category", "x": "category"}),
        DATA.astype({"y": "Sparse[int]"}),
        DATA.assign(x=DATA.x.astype(bool).astype(object)),
        DATA.assign(y=pd.Categorical(DATA.y, range(30, -1, -1), ordered=True)),
        DATA.assign(y=pd.Categorical(DATA.y, [*range(31), "refused"], ordered=True)),
        DATA.assign(y=DATA.y.map(" {}".format), x=DATA.x.astype(str)),
        DATA.assign(y=DATA.y.map(Decimal)),
        DATA.assign(x=YES_NO.astype(object)),
        DATA.assign(x=YES_NO.astype("string")),
        DATA.assign(x=YES_NO.str.encode("ascii")),
        DATA.assign(x=pd.Categorical(YES_NO, ["maybe", "no", "yes"])),
        DATA.assign(unused=np.nan),
        DATA.set_index(["id", "wave"]),
    ],
)
def test_storage_does_not_matter(data):
    design, rows = make(BASE, data)
    assert_same(rows, make()[1])
    assert_same(design.rows(data, response=True, groups=True), rows)
    assert_same(design.rows(rows.frame, response=True, groups=True), rows)
    assert_same(make(BASE, rows.frame)[1], rows)


def test_arrow_dtypes():
    pytest.importorskip("pyarrow")
    formula = "y ~ t*sex + (t|id)"
    assert_same(make(formula, DATA.convert_dtypes(dtype_backend="pyarrow"))[1], make(formula)[1])


def test_small_integers_do_not_overflow():
    data = DATA.assign(a=np.int8(60), b=np.int8(60))
    assert_array_equal(column("a:b", data), 3600)
    assert_array_equal(column("I(a^2)", data), 3600)


def test_a_category_of_numbers_is_a_factor_as_a_term_and_numbers_in_arithmetic():
    data = DATA.assign(wave=pd.Categorical(10 * DATA.wave, [40, 10, 20, 30]))
    assert make("y ~ wave", data)[0].parts["fixed"].names[1] == "wave[T.10]"
    assert_allclose(column("log(wave)", data), np.log(10 * DATA.wave))
    with pytest.warns(ValueWarning, match="'age' is a category of 120 numbers"):
        make("y ~ age", DATA.astype({"age": "category"}))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (DATA.t.map("{:.2f}".format).str.replace(".", ","), "as text.*a decimal comma"),
        (DATA.t.map("{:.2f}".format).str.replace(".", ",").astype("category"), "decimal comma"),
        ((DATA.t * 1000).map("{:,.0f}".format), "thousands separators"),
        ((DATA.t * 1e7).map("{:,.1f}".format), "thousands separators"),
        (DATA.t.map("{:.0%}".format), "unit or symbol"),
        (DATA.t.astype(str), r"numbers as text.*pd.to_numeric.*C\(t\)"),
        (changed("t", 3, "n.d.").t, "not numeric.*'n.d.'"),
        (changed("t", 3, "<0.1").t, "not numeric.*'<0.1'"),
        (pd.to_datetime(DATA.wave, unit="D"), "is a date.*elapsed time"),
        (pd.to_datetime(DATA.wave, unit="D", utc=True), "is a date"),
        (pd.to_datetime(DATA.wave, unit="D").dt.date, "is a date"),
        (pd.to_datetime(DATA.wave, unit="D").dt.to_period("D"), "is a date"),
        (DATA.wave.map("0{}/01/2020".format), "date held as text"),
        (DATA.wave.map("0{}JAN2020".format), "date held as text"),
        (pd.to_timedelta(DATA.wave, unit="D"), "duration"),
        (DATA.t + 1j, "complex"),
        (DATA.t.map(lambda value: [value]), "lists"),
        (DATA.t.mask(DATA.wave == 1, np.inf), "infinite values in 30 rows"),
    ],
)
def test_unusable_covariates_are_explained(values, message):
    with pytest.raises(FormulaError, match=f"'t' .*{message}"):
        make(BASE, DATA.assign(t=values))


@pytest.mark.parametrize("text", ["refused", "."])
@pytest.mark.parametrize("kind", ["object", "string", "ordered"])
def test_stray_text_in_the_score(text, kind):
    data = changed("y", 5, text)
    ordered = pd.CategoricalDtype([*range(31), text], ordered=True)
    data = data.astype({"y": ordered if kind == "ordered" else kind})
    with pytest.raises(FormulaError, match=f"'y' is not numeric.*'{text}'"):
        make(BASE, data)
    assert len(make(BASE, data, subset=data.index != 5)[1].y) == 119


@pytest.mark.parametrize("name", ["y", "t", "sex", "id"])
@pytest.mark.parametrize("blank", ["", "  ", None, pd.NA, np.nan])
def test_blanks_are_missing(name, blank):
    formula = "y ~ t + sex + (1|id)"
    rows = make(formula, changed(name, 5, blank))[1]
    assert rows.dropped_by_column == {name: 1}
    assert_same(rows, make(formula, DATA.drop(5))[1])


def test_numeric_looking_labels():
    data = DATA.assign(
        code=DATA.wave.map("0{}".format), band=DATA.wave.map({1: "0", 2: "0", 3: "1-2", 4: "3+"})
    )
    names = make("y ~ C(code) + band + I(code == '01')", data)[0].parts["fixed"].names
    assert names[1] == "C(code)[T.02]"
    assert names[4:6] == ["band[T.1-2]", "band[T.3+]"]


@pytest.mark.parametrize(
    ("level", "message"), [("Male ", "differ only by case or spaces"), ("nan", "missing value")]
)
def test_suspicious_levels(level, message):
    with pytest.warns(ValueWarning, match=f"'sex' .*{message}") as caught:
        make("y ~ sex", changed("sex", 0, level))
    assert "formula_cases" in caught[0].filename


def test_levels_lost_with_dropped_rows_get_no_column():
    data = DATA.astype({"site": "category"}).assign(y=DATA.y.mask(DATA.site == "east"))
    assert make("y ~ site", data)[0].parts["fixed"].names == ["Intercept", "site[T.west]"]
    with pytest.raises(FormulaError, match=r"'site' is constant.*'west'"):
        make("y ~ site", data[data.site != "north"])


def test_a_missing_code_among_ordered_labels():
    labels = pd.Categorical.from_codes(DATA.wave - 1, ["low", "middle", "high", "Refused"], True)
    with pytest.warns(ValueWarning, match="'Refused', which counts as a point"):
        make(BASE, DATA.assign(y=labels))


def test_labelled_responses():
    order = ["west", "south", "north", "east"]
    design, rows = make("site ~ t", DATA.assign(site=pd.Categorical(DATA.site, order, True)))
    assert design.response_levels == tuple(order)
    assert_array_equal(rows.y, DATA.site.map(order.index))
    assert_array_equal(design.rows({"site": "south", "t": 1}, response=True).y, [1])
    assert_same(make("site ~ t", rows.frame)[1], rows)
    assert_same(make("factor(site, levels=o) ~ t", context={"o": order})[1], rows)
    design, rows = make("sex ~ t")
    assert design.response_levels == ("female", "male")
    assert_array_equal(rows.y, DATA.sex == "male")
    assert make("x ~ t", DATA.astype({"x": bool}))[0].response_levels is None
    with pytest.raises(FormulaError, match="level order unknown"):
        make("site ~ t")


@pytest.mark.parametrize(
    "name", ["t.c", "C", "np", "scale", "class", "_0", "âge", "年齢", "a_b & 5%", "<b>x</b>", "$x$"]
)
def test_any_column_name_works_bare_and_in_calls(name):
    typed = name if name.replace(".", "").isidentifier() else f"`{name}`"
    data = DATA.rename(columns={"t": name}).assign(t_c=0.0)
    design, rows = make(f"y ~ {typed} + C(x) + scale({typed}) + np.exp({typed})", data)
    assert design.parts["fixed"].names[1] == name
    assert_same(rows, make("y ~ t + C(x) + scale(t) + np.exp(t)")[1])
    assert_allclose(design.rows(data[:1]).matrices["fixed"], rows.matrices["fixed"][:1])


@pytest.mark.parametrize(("typed", "stored"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_accents_match_in_either_unicode_form(typed, stored):
    data = DATA.rename(columns={"age": unicodedata.normalize(stored, "âge")})
    assert_allclose(column(unicodedata.normalize(typed, "log(âge)"), data), np.log(DATA.age))


@pytest.mark.parametrize(
    "name", ["AGE", " age", "age\xa0", "\ufeffage", "ï»¿age", "ages", "age (y)"]
)
def test_near_misses_are_suggested(name):
    with pytest.raises(FormulaError, match="'age' is not in the data") as caught:
        make("y ~ age", DATA.rename(columns={"age": name}))
    assert f"Did you mean {name!r}" in str(caught.value)


def test_malformed_frames():
    assert_same(make(BASE, pd.concat([DATA, DATA.site], axis=1))[1], make()[1])
    with pytest.raises(FormulaError, match="several columns named 't'"):
        make(BASE, pd.concat([DATA, DATA.t], axis=1))
    with pytest.raises(FormulaError, match="sep="):
        make(BASE, pd.DataFrame({"id;y;t;x": ["1;2;3;4"]}))
    with pytest.raises(FormulaError, match="levels of column names"):
        make(BASE, pd.concat({"a": DATA}, axis=1))
    with pytest.raises(FormulaError, match="Two design columns"):
        make("y ~ Intercept", DATA.assign(Intercept=DATA.t))
    with pytest.raises(TypeError, match="DataFrame"):
        make(BASE, DATA.to_numpy())
