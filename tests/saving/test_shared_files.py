"""Files that are safe to open and to share."""

import io
import json
import pickle
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mixedcog as mc
from mixedcog.formula import build
from mixedcog.formula.design import Design

SECRET = 137.4821


@pytest.fixture(scope="module")
def data(cohort):
    data, rng = cohort[cohort["id"] <= 60], np.random.default_rng(0)
    return data.assign(
        age=data["age"] + rng.random(len(data)) / 10,
        dose=np.where(data["id"] == 4, SECRET, 0.0),
        memory=data["ist"] + rng.random(len(data)),
        code=data["id"] + 1000,
        name="patient-" + data["id"].astype(str),
    )


def fit_of(term, data, **context):
    namespace = {"mc": mc, "np": np, "data": data, **context}
    return eval(
        f"mc.mixed_gamlss('''mmse ~ {term} + (1|id)''', data, family='normal')", namespace
    ).fit()


def saved(fit, **options):
    fit.save(file := io.BytesIO(), **options)
    return file


def numbers_in(file):
    found = []
    with zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            if name.endswith(".json"):
                json.loads(archive.read(name), parse_float=found.append)
            else:
                found += np.load(io.BytesIO(archive.read(name))).ravel().tolist()
    return np.array(found, dtype=float)


@pytest.mark.parametrize(
    "term",
    [
        "np.log(age) + np.where(age > 80, 1, 0) + I(np.pi * educ)",
        "ns(age, knots=c(75, 82)) + C(sex, Sum) + I(wave %in% [1, 2])",
        "hinge(age, cuts[0]) + offset(-age / 10)",
    ],
)
def test_our_functions_and_numpys_maths_need_no_trust(term, data):
    fit = fit_of(term, data, hinge=np.maximum, cuts=[80.0])
    assert_allclose(mc.load(saved(fit)).predict(data), fit.predict(data))


def test_a_module_is_imported_only_on_trust(data, tmp_path, monkeypatch):
    (tmp_path / "my_terms.py").write_text("knot = 80\ndef late(x): return x.clip(knot)")
    monkeypatch.syspath_prepend(tmp_path)
    fit = fit_of("late(age)", data, late=__import__("my_terms").late)
    files = [saved(fit), saved(fit, remove_data=True)]
    for file in files:
        del sys.modules["my_terms"]
        with pytest.raises(ValueError, match=r"my_terms\.late.*trusted=True"):
            mc.load(file)
        assert "my_terms" not in sys.modules
        loaded = mc.load(file, trusted=True)
        assert_allclose(loaded.predict(data), fit.predict(data))
        sys.modules["my_terms"].knot = 75
        with pytest.raises(ValueError, match="'late' has changed"):
            loaded.predict(data)
    del sys.modules["my_terms"]


@pytest.mark.parametrize(
    "offset",
    [
        "np.load(age)",
        "np.testing.assert_equal(age, 1)",
        "float.__subclasses__()",
        "I(age).__class__",
        "I(age)(1)",
        "I([*age])",
        "I(age, **{})",
        "eval(age)",
        "I(np)",
    ],
)
def test_other_code_in_a_formula_is_refused(offset, data):
    state = build("mmse ~ age", data, context={})[0].to_state()
    for formula in f"mmse ~ age + offset({offset})", f"I({offset}) ~ age":
        with pytest.raises(ValueError, match="trusted=True"):
            Design.from_state(state | {"formula": formula})


@pytest.mark.parametrize(
    ("field", "entry"),
    [
        ("references", {"age": ["age", "to_csv"]}),
        ("captured", {"f": {"$": "import", "value": ["numpy", "load"]}}),
        ("states", {"x": [{"$": "import", "value": ["os", "getcwd"]}]}),
    ],
)
def test_other_code_beside_a_formula_is_refused(field, entry, data):
    state = build("mmse ~ log(age)", data, context={})[0].to_state()
    state["scope"][field] |= entry
    with pytest.raises(ValueError, match="trusted=True"):
        Design.from_state(state)


@pytest.mark.parametrize(
    ("term", "keys"),
    [
        ("id.map(lookup)", "id"),
        ("id.map(lookup.get)", "id"),
        ("code.map(lookup)", "code"),
        ("name.map(lookup)", "name"),
        ("age.map(lookup)", "age"),
        ("np.take(lookup, id)", None),
        ("np.isin(id, lookup)", []),
    ],
)
def test_a_lookup_by_subject_is_refused(term, keys, data):
    values = np.random.default_rng(0).random(len(data))
    lookup = dict(zip(data[keys], values, strict=True)) if keys else values[:61]
    fit = fit_of(term, data, lookup=[3, 4, 9] if keys == [] else lookup)
    for remove in fit.remove_data, lambda: saved(fit, remove_data=True):
        with pytest.raises(ValueError, match="lookup"):
            remove()
    assert fit.model.has_data


def test_a_lookup_by_wave_is_kept(data):
    fit = fit_of("wave.map(years)", data, years={k: k**2 for k in range(10)})
    loaded = mc.load(saved(fit, remove_data=True), trusted=True)
    assert_allclose(loaded.predict(data), fit.predict(data))


@pytest.mark.parametrize(
    "term",
    [
        "ns(age, df=3)",
        "bs(log(age), df=5)",
        "bs(age, df=4, extrapolation='raise')",
        "cr(age, df=4)",
        "ns(age, knots=middle, Boundary_knots=ends)",
        "I(age - oldest)",
    ],
)
def test_no_age_is_left_in_knots_or_constants(term, data):
    ages = np.sort(data["age"])
    fit = fit_of(term, data, middle=ages[[99]], ends=(ages[0], ages[-1]), oldest=ages[-1])
    file = saved(fit, remove_data=True)
    assert not np.isin(numbers_in(file), [ages, np.log(ages)]).any()
    assert_allclose(mc.load(file).predict(data), fit.predict(data), atol=0.03)


@pytest.mark.parametrize("term", ["dose", "scale(dose)", "center(dose)", "poly(dose, 1)"])
def test_a_value_that_one_subject_has_is_rounded(term, data):
    fit = fit_of(f"age + {term}", data)
    dose = fit.model.rows.frame["dose"]
    file = saved(fit, remove_data=True)
    telling = [SECRET, dose.mean(), dose.std(), dose.var() * (len(dose) - 1)]
    assert not np.isclose(numbers_in(file)[:, None], telling, rtol=1e-7, atol=0).any()
    loaded = mc.load(file)
    bands = (x.get_prediction(data).summary_frame() for x in (loaded, fit))
    pd.testing.assert_frame_equal(*bands, atol=0.02)
    pd.testing.assert_frame_equal(loaded.cov_params(), fit.cov_params())


@pytest.mark.parametrize(
    "build_model",
    [
        lambda d: mc.latent_process("calc ~ dose + age + (age|id)", d),
        lambda d: mc.mixed_gamlss("mmse ~ dose + (1|id)", d, family="normal", sigma="dose"),
        lambda d: mc.latent_process(
            "mmse ~ dose + age + (1|id)", d, link="linear", mixing=mc.LatentClasses(2)
        ),
    ],
)
def test_nor_can_it_be_worked_out_from_the_scaling(build_model, data):
    def mean_dose(fit):
        """The first working column is the dose less its mean, rescaled."""
        column = fit.structure.coordinates.location[:, int(fit.structure.link is None)]
        return -column[0] / column[np.flatnonzero(column)[-1]]

    fit = build_model(data).fit_quietly()
    loaded = mc.load(saved(fit, remove_data=True))
    assert mean_dose(loaded) != pytest.approx(mean_dose(fit), rel=1e-6)
    if not fit.structure.varying_names:
        assert mean_dose(fit) == pytest.approx(fit.model.rows.frame["dose"].mean(), rel=1e-9)
    pd.testing.assert_frame_equal(*(x.get_prediction(data).summary_frame() for x in (loaded, fit)))
    for tables in zip(loaded.summary().tables, fit.summary().tables, strict=True):
        pd.testing.assert_frame_equal(*tables)


def test_the_knots_of_a_link_are_nobodys_score(data):
    data = data.dropna(subset="memory")[:201]
    fit = mc.latent_process(
        "memory ~ age + (1|id)", data, link="splines", score_range=(0, 41)
    ).fit()
    assert np.isin(fit.structure.observation.knots, data["memory"]).sum() == 3
    file = saved(fit, remove_data=True)
    assert not np.isin(numbers_in(file), data["memory"]).any()
    assert_allclose(mc.load(file).predict(data), fit.predict(data), atol=0.02)


def test_a_users_function_leaves_no_rows_behind(data):
    fit = fit_of("cut(age, [0, 80, 200])", data, cut=pd.cut)
    fit.remove_data()
    content = pickle.dumps(fit)
    assert not any(age.tobytes() in content for age in data["age"].to_numpy())
