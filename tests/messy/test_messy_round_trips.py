"""The bundled cohort, written as other programs hold it and read back with pandas."""

import io

import pandas as pd
import pytest
from messy_cases import Model, assert_refused, assert_same

FORMULA = "mmse ~ age*educ + sex + (age|id)"
MODELS = [Model("threshold"), Model("splines"), Model("betabinomial")]
SCHOOLING = {0: "no diploma", 1: "diploma"}


@pytest.fixture(scope="module")
def source(cohort):
    data = cohort[cohort.id <= 100]
    return data.assign(mmse=data.mmse.mask(data.index % 40 == 7))


@pytest.fixture(scope="module")
def expected(source):
    return {model: model.fit(source, FORMULA) for model in MODELS}


@pytest.fixture(params=["as read", "convert_dtypes"])
def convert(request):
    return pd.DataFrame.convert_dtypes if request.param == "convert_dtypes" else lambda data: data


def csv(data, written=None, **read):
    return pd.read_csv(io.StringIO(data.to_csv(index=False, **written or {})), **read)


def excel(data, **written):
    pytest.importorskip("openpyxl")
    file = io.BytesIO()
    data.to_excel(file, index=False, engine="openpyxl", **written)
    return pd.read_excel(file)


def stata(data, labels, **read):
    file = io.BytesIO()
    data.to_stata(file, write_index=False, value_labels=labels)
    return pd.read_stata(io.BytesIO(file.getvalue()), **read)


EUROPEAN = {"sep": ";", "decimal": ","}
READABLE = {
    "comma": csv,
    "semicolon": lambda data: csv(data, EUROPEAN, **EUROPEAN),
    "Excel": excel,
    "Stata": lambda data: stata(data, {"educ": SCHOOLING}),
    "Stata codes": lambda data: stata(data, {"educ": SCHOOLING}, convert_categoricals=False),
    "Stata floats": lambda data: stata(data.astype({"age": "float32", "id": "float32"}), {}),
    "Stata labelled numbers": lambda data: stata(data, {"mmse": {k: str(k) for k in range(31)}}),
}
UNREADABLE = {
    "no sep": (lambda data: csv(data.round(), {"sep": ";"}), ["'mmse'", "sep="]),
    "no decimal": (
        lambda data: csv(data, EUROPEAN, sep=";"),
        ["'mmse'", "decimal comma", "decimal=','"],
    ),
    "as text": (lambda data: csv(data, dtype=str), ["'age'", "as text", "to_numeric"]),
    "Excel title": (lambda data: excel(data, startrow=2), ["'mmse'", "header="]),
    "Excel dots": (lambda data: excel(data, na_rep="."), ["'mmse'", "'.'", "to_numeric"]),
    "Stata labelled code": (
        lambda data: stata(data.fillna({"mmse": 99}), {"mmse": {99: "refused"}}),
        ["'mmse'", "'refused'", "convert_categoricals=False"],
    ),
    "Stata labelled ends": (
        lambda data: stata(data, {"mmse": {30: "perfect"}}),
        ["'mmse'", "'perfect'", "convert_categoricals=False"],
    ),
    "Stata missing objects": (
        lambda data: stata(data, {}, convert_missing=True),
        ["'mmse'", "'.'", "NaN"],
    ),
}


@pytest.mark.parametrize("route", READABLE)
def test_a_round_trip_gives_the_clean_fit(route, convert, source, expected):
    data = convert(READABLE[route](source))
    for model in MODELS:
        assert_same(model.fit(data, FORMULA), expected[model], names=False)


@pytest.mark.parametrize("route", UNREADABLE)
def test_a_misread_file_names_the_column_and_the_cure(route, convert, source):
    read, words = UNREADABLE[route]
    assert_refused(MODELS, words, convert(read(source)), FORMULA)


def test_stata_labels_on_every_score_keep_their_order(convert, source):
    words = dict(enumerate(["none", "one", "two", "three", "four", "all"]))
    data, formula = convert(stata(source, {"calc": words})), "calc ~ age + (1|id)"
    results = Model("threshold").fit(data, formula, score_range=None)
    assert_same(results, Model("threshold").fit(source, formula, score_range=None), names=False)
    assert results.thresholds.index[-1] == "cut(four|all)"
