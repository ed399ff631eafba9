"""Which rows are used, in what order, and for which subject."""

import gc
import weakref

import numpy as np
import pandas as pd
import pytest
from formula_cases import BASE, assert_same, changed, make, visits
from numpy.testing import assert_allclose, assert_array_equal
from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog.formula import FormulaError

DATA = visits()


def test_rows_are_sorted_by_subject_and_stay_in_order_within_one():
    data = DATA.sample(frac=1, random_state=0).set_axis([0] * 120)
    data.iloc[7, data.columns.get_loc("t")] = np.nan
    rows = make(BASE, data)[1]
    expected = [row for row in np.argsort(data.id.to_numpy(), kind="stable") if row != 7]
    assert_array_equal(rows.positions, expected)
    assert_array_equal(rows.y, data.y.iloc[expected])
    assert_array_equal(rows.ids[rows.subject], data.id.iloc[expected])
    assert_array_equal(rows.frame, data[list(rows.frame)].iloc[expected])
    assert rows.index.equals(data.index)


@pytest.mark.parametrize(
    "ids",
    [
        DATA.id.map("P{:03}".format),
        DATA.id / 2,
        DATA.id + 2**60,
        (DATA.id + 2**60).astype("Int64"),
        DATA.id.astype(object) + 2**70,
        pd.Series(pd.Categorical(DATA.id, range(40, 0, -1))),
        pd.Series(pd.Categorical(DATA.id.map("P{:03}".format))),
        DATA.id.map(lambda i: i if i < 20 else f"P{i}"),
    ],
)
def test_ids_of_any_type_are_kept(ids):
    rows = make(BASE, DATA.assign(id=ids).sort_values("wave", kind="stable"))[1]
    assert_same(rows, make()[1])
    assert rows.ids.name == "id"
    assert rows.ids.tolist() == ids[::4].tolist()
    assert rows.frame.id.tolist() == ids.tolist()


@pytest.mark.parametrize("twin", ["p1", "P1 "])
def test_ids_that_look_alike(twin):
    data = DATA.assign(id=DATA.id.map("P{}".format))
    data.loc[0, "id"] = twin
    with pytest.warns(ValueWarning, match="ids that differ only by case or spaces"):
        assert len(make(BASE, data)[1].ids) == 31


@pytest.mark.parametrize("ids", [DATA.id + 2.0**60, (DATA.id + 2**25).astype("float32")])
def test_ids_rounded_by_floating_point_are_refused(ids):
    with pytest.raises(FormulaError, match="merge subjects"):
        make(BASE, DATA.assign(id=ids))


def test_groups_argument():
    assert_array_equal(make("y ~ t", groups="id")[1].subject, DATA.id - 1)
    assert_array_equal(make("y ~ t")[1].subject, np.arange(120))
    assert make(groups="id")[0].group == make("y ~ t", groups=DATA.id)[0].group == "id"
    with pytest.raises(FormulaError, match="Only the subject can have random slopes"):
        make(groups="site")
    with pytest.raises(FormulaError, match="Did you mean 'id'"):
        make("y ~ (1|ID)")
    with pytest.raises(TypeError, match="name of a column"):
        make("y ~ t", groups=DATA.id + 1)


def test_missing_values_are_dropped_once_over_all_parts():
    data = DATA.astype({"id": float, "wave": float})
    data.loc[0:3, "age"] = data.loc[3:4, "wave"] = data.loc[9, "id"] = np.nan
    formula, extra = "y ~ scale(t) + (I(age > 75)|id)", {"sigma": "wave"}
    rows = make(formula, data, extra=extra)[1]
    assert_same(rows, make(formula, data.dropna(), extra=extra)[1])
    assert rows.dropped_by_column == {"age": 4, "wave": 2, "id": 1}
    assert (rows.n_dropped, rows.n_subjects_dropped) == (6, 1)
    with pytest.raises(FormulaError, match="'age' in 4 rows, 'wave' in 2 rows, 'id' in 1 row"):
        make(formula, data, extra=extra, missing="raise")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (DATA.assign(y=np.nan), {}, "no complete rows.*'y'"),
        (DATA.assign(id=None), {}, "no complete rows.*'id'"),
        (DATA[:0], {}, "the data is empty"),
        (DATA, {"subset": DATA.t > 99}, "subset selects none"),
        (DATA, {"subset": [True, False]}, "2 values for 120 rows"),
        (DATA, {"subset": (DATA.t > 1)[:50]}, "index of subset"),
        (DATA, {"subset": DATA.x}, r"astype\(bool\)"),
        (DATA, {"subset": [1, 500]}, "not in the index: 500"),
        (DATA, {"subset": "t > 1"}, "boolean mask"),
        (DATA, {"missing": "none"}, "'drop' or 'raise'"),
        (DATA, {"weights": "x", "freq_weights": "x"}, "not both"),
        (DATA, {"weights": "wave"}, "constant within a subject, but subject 1 has"),
        (DATA, {"weights": DATA.x - 1}, "not negative; found -1"),
        (DATA, {"freq_weights": DATA.x + np.inf}, "finite"),
        (DATA, {"freq_weights": DATA.x / 2}, "whole numbers; found 0.5"),
        (DATA, {"weights": DATA.x * 0}, "all 0"),
        (DATA, {"weights": np.ones(30)}, "each of the 120 rows"),
        (DATA, {"weights": "sex"}, "must be numeric"),
    ],
)
def test_bad_selections_and_weights(data, options, message):
    with pytest.raises(FormulaError, match=message):
        make(BASE, data, **options)


def test_subset_by_mask_or_label():
    data = DATA.set_axis(DATA.index + 1000)
    mask = data.t > 1
    nullable = mask.astype("boolean").where(mask)
    for subset in (mask, mask[::-1], mask.to_numpy(), list(mask), nullable, data.index[mask]):
        rows = make(BASE, data, subset=subset)[1]
        assert_same(rows, make(BASE, data[mask])[1])
        assert_array_equal(rows.positions, np.flatnonzero(mask))
        assert (rows.n_dropped, len(rows.index)) == (0, 120)


def test_weights_by_name_series_or_array():
    data = DATA.assign(w=DATA.id % 3)
    for weights in ("w", data.w[::-1], data.w.to_numpy()):
        design, rows = make(BASE, data, weights=weights)
        assert_same(rows, make(BASE, data[data.w > 0])[1])
        assert_array_equal(rows.weights, rows.ids % 3)
        assert (design.freq_weights, rows.n_dropped) == (None, 0)
        assert_array_equal(make(BASE, rows.frame, weights=design.weights)[1].weights, rows.weights)


def test_frequency_weights_equal_repetition_in_knots_and_means():
    formula, data = "y ~ ns(age, 3) + scale(t) + site + (1|id)", DATA.assign(n=DATA.id % 4)
    weighted = make(formula, data, freq_weights="n")[0]
    repeated = make(formula, data.loc[data.index.repeat(data.n)].assign(id=range(data.n.sum())))[0]
    assert_allclose(weighted.rows(DATA).matrices["fixed"], repeated.rows(DATA).matrices["fixed"])
    assert weighted.variables["t"].mean == pytest.approx(repeated.variables["t"].mean)
    assert weighted.variables["site"].mode == repeated.variables["site"].mode


def test_the_data_is_neither_changed_nor_kept():
    def overwrite(values):
        values[:] = 1.0
        return values

    data = changed("sex", 0, "").astype({"y": float})
    before = data.copy(deep=True)
    design, rows = make("y ~ t + overwrite(t) + sex + offset(age) + (1|id)", data, locals())
    pd.testing.assert_frame_equal(data, before)
    assert_array_equal(rows.matrices["fixed"][:, 1], before.t[1:])
    for array in (rows.y, rows.offset, rows.ids, rows.frame.t):
        assert not any(np.shares_memory(array, data[name]) for name in ("y", "age", "id", "t"))
    data = visits()
    reference = weakref.ref(data)
    design, rows = make(BASE, data, {"data": data})
    del data
    gc.collect()
    assert reference() is None
    assert design.rows(rows.frame).n_dropped == 0


def test_paquid_counts(paquid):
    rows = make("MMSE ~ t*CEP + (t|ID)", paquid)[1]
    assert (len(rows.y), len(rows.ids), rows.dropped_by_column) == (2214, 500, {"MMSE": 36})
    rows = make("MMSE ~ t*CEP + IST + (t|ID)", paquid)[1]
    assert (len(rows.y), len(rows.ids), rows.n_subjects_dropped) == (2051, 494, 6)
