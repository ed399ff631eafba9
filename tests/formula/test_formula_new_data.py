"""Using a design on other data, and saving it."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from formula_cases import BASE, assert_same, make, visits
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

from mixedcog.formula import Design, FormulaError

DATA = visits().assign(band=lambda data: pd.cut(data.age, [60, 75, 100]))
RIGHT_SIDES = [
    "poly(t, 3)*sex",
    "scale(log(age)) + I(center(t)^2) + poly(scale(age), 2)",
    "bs(age, df=5) + ns(t, 3) + cr(age, df=3) + cc(t, df=3)",
    "C(wave, Sum)*relevel(site, 'west') + (wave|id)",
    "factor(x, levels=c(1, 0), labels=c('high', 'low')) + band",
    "ifelse(t > 1, 'old', 'young') + C(age > 80) + pd.cut(age, [0, 70, Inf])",
    "ns(age, knots=knots) + I(t - origin) + expit(t) + np.log(age) + wave.map(years)",
]
CONTEXT = {"knots": np.array([72.0, 80.0]), "origin": np.float64(1), "expit": expit, "pd": pd}
CONTEXT |= {"np": np, "years": {1: 0, 2: 3, 3: 6, 4: 9}}


@pytest.mark.parametrize("right", RIGHT_SIDES)
def test_one_row_is_coded_as_in_the_fit(right):
    design, rows = make(f"y ~ {right}", DATA, CONTEXT)
    for row in (0, 62, 119):
        new = design.rows(DATA.drop(columns=["y", "id"]).iloc[[row]])
        for part, matrix in new.matrices.items():
            assert_allclose(matrix, rows.matrices[part][[row]], atol=1e-12)


def through_json(state):
    def write(array):
        assert isinstance(array, np.ndarray)
        assert array.dtype.kind in "biuf"
        return {"array": array.tolist()}

    text = json.dumps(state, default=write, allow_nan=False)
    return json.loads(text, object_hook=lambda d: np.array(d["array"]) if "array" in d else d)


@pytest.mark.parametrize("right", RIGHT_SIDES)
def test_saved_designs_code_data_the_same(right):
    design = make(f"y ~ 0 + {right}", DATA, CONTEXT, extra={"nu": "sex"}, force_intercept=True)[0]
    new = DATA[5:25]
    state = through_json(design.to_state())
    for copy in (Design.from_state(state, trusted=True), pickle.loads(pickle.dumps(design))):
        assert copy.parts == design.parts
        assert repr(copy.variables) == repr(design.variables)
        assert_same(copy.rows(new, response=True), design.rows(new, response=True))


def test_a_design_holds_nothing_about_subjects():
    data = DATA.assign(id=DATA.id.map("patient{}".format))
    copies = pd.concat([data.assign(id=data.id + f"-{k}") for k in range(20)])
    small, large = (pickle.dumps(make(BASE, d)[0]) for d in (data, copies))
    assert len(small) == len(large)
    assert b"patient" not in small


def test_constants_are_copied():
    knots = [72.0, 80.0]
    design, rows = make("y ~ I(t * knots[0])", context={"knots": knots})
    knots[0] = 0
    assert_same(design.rows(DATA, response=True), rows)


def test_states_that_cannot_be_written_or_read():
    with pytest.raises(FormulaError, match="Cannot save a formula that uses 'double'"):
        make("y ~ double(t)", context={"double": lambda x: 2 * x})[0].to_state()
    state = make("y ~ expit(t)", context=CONTEXT)[0].to_state()
    with pytest.raises(FormulaError, match="Upgrade"):
        Design.from_state(state | {"version": 99})
    state["scope"]["captured"]["expit"]["value"][1] = "removed"
    with pytest.raises(FormulaError, match="cannot be imported"):
        Design.from_state(state, trusted=True)


def test_missing_rows_are_left_out_and_order_is_kept():
    design = make("y ~ t + sex + offset(age) + (1|id)", extra={"sigma": "site"})[0]
    new = pd.DataFrame({"t": [3, np.nan, 1], "sex": "male", "age": 70, "id": [9, 9, 2]}, [7, 7, 5])
    rows = design.rows(new, parts=["fixed"])
    assert_array_equal(rows.positions, [0, 2])
    assert_array_equal(rows.subject, [0, 1])
    assert_array_equal(rows.matrices["fixed"], [[1, 3, 1], [1, 1, 1]])
    assert_array_equal(rows.offset, [70, 70])
    assert rows.y is None
    rows = design.rows(new[["id"]], groups=True, parts=["random"])
    assert_array_equal(rows.positions, [2, 0, 1])
    assert (rows.ids.tolist(), rows.offset) == ([2, 9], None)


@pytest.mark.parametrize("new", [DATA[:0], DATA.assign(site=None), DATA.assign(age=np.nan)])
def test_no_usable_rows(new):
    design = make("sex ~ bs(age, df=4) + site + offset(t) + (1|id)")[0]
    rows = design.rows(new, response=True, groups=True)
    assert rows.matrices["fixed"].shape == (0, 7)
    assert len(rows.y) == len(rows.offset) == len(rows.frame) == len(rows.ids) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"site": "south"}, "'site' has the unknown level 'south'"),
        ({"site": 1.0}, "'site' has the unknown level 1"),
        ({"wave": 2.5}, "'wave' has the unknown level 2.5"),
        ({"t": "late"}, "'t' must be numeric"),
        ({"t": "0,5"}, "decimal comma"),
        ({"t": -1}, r"'log\(t\)' has undefined"),
    ],
)
def test_new_values_of_the_wrong_kind(change, message):
    design = make("y ~ log(t) + site + C(wave)")[0]
    with pytest.raises(FormulaError, match=message):
        design.rows({"t": 1, "site": "east", "wave": 2.0} | change)
    with pytest.raises(FormulaError, match="'site' is not in the data"):
        design.rows(DATA.drop(columns="site"))


def test_splines_extend_beyond_the_fitted_range():
    design = make("y ~ bs(age, df=4) + ns(age, 2) + cr(age, df=3)")[0]
    assert np.isfinite(design.rows({"age": [40, 120]}).matrices["fixed"]).all()


def test_trials():
    data = DATA.assign(n=30 + DATA.wave, wrong=30 - DATA.y)
    assert make()[0].trials(data) is None
    assert_array_equal(make("cbind(y, 30 - y) ~ t")[0].trials({"t": [1, 2]}), [30, 30])
    design = make("cbind(y, n - y) ~ t", data)[0]
    assert_array_equal(design.trials({"n": [10, None]}), [10, np.nan])
    design = make("cbind(y, wrong) ~ t", data)[0]
    assert_array_equal(design.trials(data), 30)
    assert design.trials(DATA) is None
