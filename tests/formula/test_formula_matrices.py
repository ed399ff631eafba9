"""The columns that terms give."""

import math

import formulaic
import numpy as np
import pandas as pd
import pytest
from formula_cases import assert_same, column, make, visits
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tools.sm_exceptions import SpecificationWarning

from mixedcog.formula import FormulaError

DATA = visits()


@pytest.mark.parametrize(
    "right",
    [
        "t*x",
        "t*sex*site",
        "0 + sex + site",
        "0 + t + site*sex",
        "sex:site",
        "0 + sex:site",
        "t:site",
        "t:sex:site + site",
        "sex/site/t",
        "(sex + site + C(wave))**2",
        "sex:site:C(wave) + C(wave)",
        "C(site, contr.sum)*t + C(wave, contr.helmert) + C(sex, contr.SAS)",
        "C(wave, Poly) + C(site, Treatment('west'))",
        "C(site, levels=['west', 'east', 'north'])",
        "C(site, {'a': [1, -1, 0], 'b': [1, 1, -2]})",
        "poly(t, 3)*site + bs(age, df=5):sex",
        "cr(age, df=3, constraints='center') + cc(t, df=3, constraints='center')",
        "scale(age) + center(t):x + np.log(age) + I(t**2) + I(t > 1)",
    ],
)
def test_names_and_values_match_formulaic(right):
    design, rows = make(f"y ~ {right}")
    expected = formulaic.model_matrix(right, DATA)
    part = design.parts["fixed"]
    assert part.names == list(expected.columns)
    assert list(part.terms.values()) == list(expected.model_spec.term_slices.values())
    assert_allclose(rows.matrices["fixed"], expected.to_numpy(float), atol=1e-12)
    assert rows.matrices["fixed"].flags.f_contiguous


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("I(wave^2)", DATA.wave**2),
        ("I((age-65)^2/10)", (DATA.age - 65) ** 2 / 10),
        ("I(wave %% 2)", DATA.wave % 2),
        ("I(wave %/% 2)", DATA.wave // 2),
        ("I(wave %in% c(1, 4))", DATA.wave.isin([1, 4])),
        ("I(site %in% 'east')", DATA.site == "east"),
        ("I(site not in ['east', 'west'])", DATA.site == "north"),
        ("I(t > 1 & x == 1 | wave == 1)", (DATA.t > 1) & (DATA.x == 1) | (DATA.wave == 1)),
        ("I(~(x == 1) * t)", (DATA.x == 0) * DATA.t),
        ("I(!x)", DATA.x == 0),
        ("I(1 < wave < 4)", DATA.wave.between(2, 3)),
        ("I((t > 1) + (t > 1.5))", (DATA.t > 1).astype(int) + (DATA.t > 1.5)),
        ("ifelse(sex == 'male', t, 0)", DATA.t * (DATA.sex == "male")),
        ("pmax(age - 75, 0)", (DATA.age - 75).clip(lower=0)),
        ("age.clip(upper=75)", DATA.age.clip(upper=75)),
        ("site.str.startswith('e')", DATA.site == "east"),
        ("sqrt(t)", DATA.t**0.5),
        ("log(age, 2)", np.log2(DATA.age)),
        ("scale(age, scale=FALSE)", DATA.age - DATA.age.mean()),
        ("scale(age, 65, 10)", DATA.t),
    ],
)
def test_expressions_mean_what_they_do_in_r(term, expected):
    assert_allclose(column(term), expected.astype(float), atol=1e-12)


def test_raw_polynomial_is_plain_powers():
    assert_same(make("y ~ poly(t, 2, raw=TRUE)")[1], make("y ~ t + I(t^2)")[1])


def test_natural_spline_spans_the_truncated_power_basis():
    design, _ = make("y ~ ns(age, knots=c(74, 80), Boundary.knots=c(68, 86))")
    age = np.linspace(50, 110, 61)
    basis = design.rows({"age": age}).matrices["fixed"]
    cubes = [
        (np.maximum(age - k, 0) ** 3 - np.maximum(age - 86, 0) ** 3) / (86 - k)
        for k in (68, 74, 80)
    ]
    truncated = np.column_stack([age**0, age, cubes[0] - cubes[2], cubes[1] - cubes[2]])
    assert basis.shape == (61, 4)
    assert_allclose(basis @ np.linalg.lstsq(basis, truncated)[0], truncated, atol=1e-7)


@pytest.mark.parametrize("spline", ["ns", "bs", "cr"])
def test_splines_have_df_columns_and_leave_room_for_the_intercept(spline):
    matrix = make(f"y ~ {spline}(age, df=4)")[1].matrices["fixed"]
    assert matrix.shape[1] == np.linalg.matrix_rank(matrix) == 5


@pytest.mark.parametrize(
    ("bars", "names", "blocks"),
    [
        ("1", [], []),
        ("(t|id)", ["Intercept", "t"], [[0, 1]]),
        ("(t||id)", ["Intercept", "t"], [[0], [1]]),
        ("(0+t|id) + (1|id)", ["Intercept", "t"], [[0], [1]]),
        ("(0+t|id) + (age|id)", ["Intercept", "t", "age"], [[0, 2], [1]]),
        ("(site||id)", ["Intercept", "site[T.north]", "site[T.west]"], [[0], [1], [2]]),
    ],
)
def test_random_blocks(bars, names, blocks):
    design, rows = make(f"y ~ {bars}")
    assert design.parts["random"].names == names
    assert design.random_blocks == blocks
    assert rows.matrices["random"].shape == (120, len(names))


def test_parts_offsets_and_variables():
    formula = "y ~ 0 + relevel(site, ref='west') + t:factor(x) + offset(log(age)) + offset(t)"
    design, rows = make(formula, extra={"sigma": "~ sex", "nu": "0 + wave"}, force_intercept=True)
    fixed = design.parts["fixed"]
    assert fixed.has_intercept
    assert fixed.names[:2] == ["Intercept", "relevel(site, ref='west')[T.east]"]
    assert fixed.term_variables["t:factor(x)"] == ("t", "x")
    assert design.parts["sigma"].names == ["Intercept", "sex[T.male]"]
    assert not design.parts["nu"].has_intercept
    assert design.part_variables("fixed") == ["site", "t", "x", "age"]
    assert_allclose(rows.offset, np.log(DATA.age) + DATA.t)
    assert design.variables["site"].levels == ("west", "east", "north")
    assert design.variables["site"].mode == DATA.site.mode()[0]
    assert design.variables["x"].levels == (0, 1)
    assert design.variables["x"].binary
    wave = design.variables["wave"]
    assert (wave.levels, wave.mean, wave.min, wave.max, wave.binary) == (None, 2.5, 1, 4, False)


@pytest.mark.parametrize("text", ["(1|id)", "offset(t)", "y ~ t", ""])
def test_extra_parts_are_plain_right_hand_sides(text):
    with pytest.raises(FormulaError, match="sigma"):
        make(extra={"sigma": text})


def test_functions_constants_and_knots_come_from_the_caller():
    context = {"origin": 65, "math": math, "cap": lambda x: x.clip(upper=1), "scale": 3, "C": 1}
    assert_allclose(column("cap((age - origin) / 10)", context=context), DATA.t.clip(upper=1))
    assert_allclose(column("I(t * math.e * scale)", context=context), DATA.t * math.e * 3)
    assert column("scale(t)", context=context).std(ddof=1) == pytest.approx(1)
    knots = DATA.age.quantile([1 / 3, 2 / 3])
    assert_same(make("y ~ ns(age, knots=k)", context={"k": knots})[1], make("y ~ ns(age, 3)")[1])


def test_a_hidden_function_is_reported():
    with pytest.warns(SpecificationWarning, match=r"center\(\) is the built-in"):
        make("y ~ center(age)", context={"center": lambda x: x - 65})


@pytest.mark.parametrize("term", ["t", "I(t**2)", "I(t*x)", "C(t)", "I(x*d.t)", "I(x*d['t'])"])
@pytest.mark.parametrize("kind", [pd.Series, np.array, list])
def test_data_never_comes_from_the_caller(term, kind):
    with pytest.raises(FormulaError, match=r"is not in the data.*Only functions"):
        make(f"y ~ {term}", DATA.drop(columns="t"), {"t": kind(DATA.t), "d": DATA})


@pytest.mark.parametrize(
    "term",
    [
        "I(age - age.mean())",
        "I(age - mean(age))",
        "I(age / np.max(age))",
        "I(age > median(age))",
        "age.rank()",
        "zscore(age)",
        "pd.qcut(age, 3)",
        "I(age - d.age.mean())",
    ],
)
def test_terms_that_would_change_on_new_data_are_refused(term):
    context = {"zscore": lambda x: (x - x.mean()) / x.std(), "pd": pd, "d": DATA}
    with pytest.raises(FormulaError, match=r"center\(x\)"):
        make(f"y ~ {term}", context=context)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("log(x)", r"'log\(x\)' has infinite values in 60 rows, first where x = 0"),
        ("sqrt(wave - 2)", "undefined values in 30 rows, first where wave = 1"),
        ("I(age*1e200):I(t*1e200)", "infinite values"),
        ("log(sex)", "'sex' is categorical"),
        ("pol(t, 2)", r"Did you mean poly\(\)"),
        ("t (1|id)", r"\+ is missing"),
        ("I(2)", "uses no column"),
        ("np.sum(t)", "one value for each row"),
        ("t.fillna(0)", "dropped before"),
        ("poly(x, 2)", "distinct values"),
        ("poly(t, 10**9)", "from 1 to 1,000"),
        ("ns(age, knots=10)", "strictly between"),
        ("bs(age, knots=[10])", "inside the range"),
        ("scale(age, center=t)", "single numbers"),
        ("scale(0*t)", "constant"),
        ("relevel(site, 'south')", "'south' is not one of them"),
        ("C(site, levels=['east', 'west'])", "'north' is not among"),
        ("C(site, [[1], [2]])", "Cannot apply the contrasts"),
        ("offset(sex)", "'sex' must be numeric"),
        ("y", "also a covariate"),
    ],
)
def test_bad_terms_are_named(term, message):
    with pytest.raises(FormulaError, match=message):
        make(f"y ~ {term}")


def test_column_limit():
    n = np.arange(100_000)
    data = pd.DataFrame({"y": n % 31, "id": n, "a": n % 40, "b": n % 37})
    with pytest.raises(FormulaError, match=r"'C\(id\)' has 100,000 levels"):
        make("y ~ C(id)", data)
    with pytest.raises(FormulaError, match=r"'C\(a\):C\(b\)'.*1,000 design.*40 levels"):
        make("y ~ C(a)*C(b)", data)


def test_responses():
    design, rows = make("cbind(y, 30-y) ~ t")
    assert (design.response_name, design.response_columns) == ("cbind(y, 30-y)", ("y",))
    assert_array_equal(rows.y, DATA.y)
    assert_array_equal(rows.trials, 30)
    assert_array_equal(make("y - wave ~ t")[1].y, DATA.y - DATA.wave)
    assert_array_equal(make("I(site == 'east') ~ t")[1].y, DATA.site == "east")
    assert_array_equal(make("ordered(y) ~ t")[1].y, DATA.y)
    with pytest.raises(FormulaError, match=r"failures.*cbind\(y, n - y\)"):
        make("cbind(y, n) ~ t", DATA.assign(n=30))
    with pytest.raises(FormulaError, match="one column"):
        make("poly(y, 2) ~ t")
