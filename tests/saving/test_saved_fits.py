"""A saved, pickled or emptied fit gives the answers of the live one."""

import copy
import io
import pickle
import subprocess
import sys
import zipfile

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal
from statsmodels.tools.sm_exceptions import ValueWarning

import mixedcog as mc

MMSE = {"score_range": (0, 30)}
MODELS = {
    "threshold": lambda d: mc.latent_process("band ~ ns(age, 3) + sex + (1|id)", d),
    "logit": lambda d: mc.latent_process(
        "calc ~ bs(age, df=4) + C(sex, Sum) + (1|id)", d, link=mc.links.Threshold("logit")
    ),
    "linear": lambda d: mc.latent_process(
        "memory ~ poly(age, 2) + (1|id)", d, link="linear", latent_scale="intercept", weights="w"
    ),
    "sqrt": lambda d: mc.latent_process(
        "mmse ~ cr(age, df=3) + (scale(age)||id)", d, link="sqrt", freq_weights="w", **MMSE
    ),
    "splines": lambda d: mc.latent_process("mmse ~ age*educ + (age|id)", d, link="splines", **MMSE),
    "classes": lambda d: mc.latent_process(
        "mmse ~ age + (1|id)", d, link="beta", mixing=mc.LatentClasses(2, membership="sex"), **MMSE
    ),
    "points": lambda d: mc.mixed_gamlss(
        "cbind(mmse, 30 - mmse) ~ np.log(age) + (1|id)",
        d,
        family="betabinomial",
        mixing=mc.MassPoints(2),
    ),
    "tobit": lambda d: mc.mixed_gamlss(
        "mmse ~ offset(-age/10) + (1|id)", d, family="tobit", sigma="sex", **MMSE
    ),
    "t": lambda d: mc.mixed_gamlss("memory ~ center(age)", d, family="t"),
}


@pytest.fixture(scope="module")
def data(cohort):
    """Ids, labels, ages and scores that are easy to search for."""
    data, rng = cohort[cohort["id"] <= 80].sample(frac=1, random_state=0), np.random.default_rng(0)
    return data.assign(
        id="patient-" + data["id"].astype(str),
        age=data["age"] + rng.random(len(data)) / 10,
        memory=data["ist"] + rng.standard_t(3, len(data)),
        band=pd.cut(data["mmse"], [-1, 23, 27, 30], labels=["low", "middle", "high"]),
        w=data["id"] % 3 + 1,
        address="an unused column",
    ).set_axis([f"visit-{k}" for k in range(len(data))])


@pytest.fixture(scope="module")
def fits(data):
    return {name: build(data).fit_quietly() for name, build in MODELS.items()}


def saved(results, **options):
    stream = io.BytesIO()
    results.save(stream, **options)
    return stream.getvalue()


def assert_same_for_new_data(found, expected, data, atol=1e-8):
    new = data.iloc[:12]
    assert_frame_equal(
        *(x.get_prediction(new).summary_frame() for x in (found, expected)), atol=atol
    )
    assert_series_equal(*(x.simulate(new, rng=0) for x in (found, expected)), atol=atol)
    assert_frame_equal(found.cov_params(), expected.cov_params())


@pytest.mark.parametrize("name", MODELS)
def test_a_reloaded_fit_gives_the_same_answers(fits, data, name):
    live = fits[name]
    for found in mc.load(io.BytesIO(saved(live))), pickle.loads(pickle.dumps(live)):
        assert type(found.model) is type(live.model)
        assert str(found.summary()) == str(live.summary())
        assert_same_for_new_data(found, live, data)
        assert_frame_equal(found.model.rows.frame, live.model.rows.frame)
        assert_frame_equal(found.random_effects, live.random_effects)
        assert_series_equal(found.resid, live.resid)
        assert_series_equal(found.resid_quantile(rng=0), live.resid_quantile(rng=0))
        assert saved(found) == saved(live)


def test_reloaded_fits_can_be_compared_and_refitted(fits):
    live = {name: fits[name] for name in ("splines", "classes", "tobit")}
    found = {name: mc.load(io.BytesIO(saved(fit))) for name, fit in live.items()}
    assert_frame_equal(mc.compare(found), mc.compare(live))
    assert_frame_equal(*(x["splines"].bootstrap(2, rng=0).params for x in (found, live)))


def test_only_the_columns_in_use_are_saved(fits):
    content = saved(fits["threshold"])
    assert b"patient-17" in content
    assert b"address" not in content
    assert b"unused" not in content
    assert b"mixedcog." not in content
    names = zipfile.ZipFile(io.BytesIO(content)).namelist()
    assert all(name.endswith((".json", ".npy")) for name in names)


def values_within(content, values):
    """Those that occur as text, or as the bytes of a float in either order."""
    return {
        x
        for x in np.unique(values).tolist()
        if any(
            form in content
            for form in (
                repr(x).encode(),
                np.array(x, "<f8").tobytes(),
                np.array(x, ">f8").tobytes(),
            )
        )
    }


@pytest.mark.parametrize("name", MODELS)
def test_nothing_about_a_subject_outlives_remove_data(fits, data, name):
    live = fits[name]
    effects = live.random_effects.to_numpy().ravel()
    private = np.r_[data.dropna()["age"], data.dropna()["memory"], effects]
    assert len(values_within(saved(live), private)) > 300

    emptied = copy.copy(live)
    assert len(emptied.resid) > 300
    emptied.remove_data()
    has_knots = any(f" {basis}(" in live.model.formula for basis in ("ns", "bs", "cr"))
    everything = pickle.dumps((vars(emptied), vars(emptied.model)))
    for content in saved(live, remove_data=True), saved(emptied), pickle.dumps(emptied), everything:
        assert b"patient-" not in content
        assert b"visit-" not in content
        assert not values_within(content, private)

    assert live.model.has_data
    for found in emptied, mc.load(io.BytesIO(saved(live, remove_data=True))):
        assert_same_for_new_data(found, live, data, atol=0.01 if has_knots else 1e-8)
        for tables in zip(found.summary().tables, live.summary().tables, strict=True):
            assert_frame_equal(*tables)
        for use in (found.simulate, found.bootstrap, found.predict, found.resid_quantile):
            with pytest.raises(ValueError, match="remove_data"):
                use()


def test_the_users_model_keeps_its_data(data):
    model = MODELS["splines"](data)
    results = model.fit_quietly()
    results.remove_data()
    results.remove_data()
    assert results.endog is None
    assert model.fit_quietly().llf == results.llf


def test_an_emptied_fit_does_not_grow_with_the_data(cohort):
    sizes = [
        len(saved(mc.latent_process("calc ~ cr(age, df=3) + (1|id)", d).fit(), remove_data=True))
        for d in (cohort[cohort["id"] <= 100], cohort)
    ]
    assert abs(sizes[1] - sizes[0]) < 60


def test_ids_in_the_formula_are_a_warning(data):
    few = data[data["id"].isin(["patient-1", "patient-2", "patient-3"])]
    results = mc.mixed_gamlss("memory ~ id", few, family="normal", groups="id").fit()
    with pytest.warns(ValueWarning, match="ids in 'id'"):
        results.remove_data()


IN_A_NEW_PROCESS = """
import pathlib, pickle, sys
import mixedcog as mc
folder = pathlib.Path(sys.argv[1])
pickled, new = pickle.loads((folder / "pickled").read_bytes())
fits = [pickled, mc.load(folder / "whole"), mc.load(folder / "bare")]
(folder / "answers").write_bytes(pickle.dumps([(str(x.summary()), x.predict(new)) for x in fits]))
"""


def test_another_process_predicts_with_splines_and_factors(data, tmp_path):
    knots = [75, 82]  # noqa: F841
    live = mc.latent_process("calc ~ ns(age, knots=knots) + sex + (1|id)", data).fit()
    new = pd.DataFrame({"age": [70, 90], "sex": data["sex"].iloc[0]})
    live.save(tmp_path / "whole")
    live.save(str(tmp_path / "bare"), remove_data=True)
    (tmp_path / "pickled").write_bytes(pickle.dumps((live, new)))
    subprocess.run([sys.executable, "-W", "error", "-c", IN_A_NEW_PROCESS, tmp_path], check=True)
    answers = pickle.loads((tmp_path / "answers").read_bytes())
    assert len(answers) == 3
    for (summary, prediction), rounding in zip(answers, [0, 0, 0.002], strict=True):
        assert summary == str(live.summary())
        assert_series_equal(prediction, live.predict(new), atol=rounding)
