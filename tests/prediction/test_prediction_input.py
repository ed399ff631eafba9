"""New data as users bring it."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from prediction_cases import fit, grid, model_of, visits

LEVELS = ["population", "typical", "subject"]


def test_results_say_what_they_are():
    assert fit("threshold").predict({"t": 1, "x": 0}).name == "population mean y"
    predicted = fit("beta classes").predict({"t": 1, "x": 0}, "latent", "typical", component=2)
    assert predicted.name == "typical latent level of y, class2"


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("name", ["threshold", "cbind"])
def test_missing_values_and_repeated_labels(name, level):
    results, complete = fit(name), grid().assign(id=[9, 2, 9]).set_axis(["a", "a", "b"])
    new = complete.assign(t=[0.0, np.nan, 3.0])
    before = new.copy()
    for which in ("mean", "prob"):
        frame = results.get_prediction(new, which, level).summary_frame()
        assert frame.index.equals(new.index)
        assert frame.iloc[1].isna().all()
        whole = results.get_prediction(complete, which, level).summary_frame()
        assert_allclose(frame.iloc[[0, 2]], whole.iloc[[0, 2]], atol=1e-3)
    pd.testing.assert_frame_equal(new, before)
    assert results.get_prediction(new[:0], level=level).summary_frame().shape == (0, 4)
    assert results.predict(new.assign(t=np.nan), level=level).isna().all()


@pytest.mark.parametrize("level", LEVELS)
def test_fitted_rows_follow_the_input(level):
    data = visits().sample(frac=1, random_state=0)
    data = data.assign(y=data.y.mask(data.index % 7 == 0))
    results, used = model_of("binomial", data).fit(), data.dropna()
    predicted = results.predict(level=level)
    assert predicted.index.equals(used.index)
    assert_allclose(predicted, results.predict(used, level=level))


def test_only_needed_columns_are_required():
    row = {"t": 1.0, "x": 1}
    normal, tobit = (model_of(name, sigma="z").fit() for name in ("normal", "tobit"))
    assert_allclose(normal.predict(row), normal.predict(row | {"z": 2}))
    assert np.isfinite(tobit.predict(row, "latent")[0])
    assert np.isfinite(fit("beta classes").predict(row, component="class1")[0])
    assert np.isfinite(fit("beta classes").predict(row | {"id": 1}, level="subject")[0])
    for call in (normal.predict, tobit.predict, fit("beta classes").predict):
        with pytest.raises(ValueError, match="'z' is not in the data"):
            call(row, "prob" if call == normal.predict else "mean")

    linear, beta = (model_of(n, formula="y ~ x + (t|id)").fit() for n in ("linear", "beta"))
    assert_allclose(linear.predict({"x": 1}), linear.predict(row))
    assert_allclose(beta.predict({"x": 1}, level="typical"), beta.predict(row, level="typical"))
    with pytest.raises(ValueError, match="'t' is not in the data"):
        beta.predict({"x": 1})


def test_cbind_takes_the_number_of_items_from_new_data():
    results, new = fit("cbind"), pd.DataFrame({"t": 1.0, "x": 1, "n": [5, 20, np.nan]})
    predicted, chances = results.predict(new), results.predict(new, "prob")
    assert_allclose(predicted, predicted[0] * np.array([1, 4, np.nan]))
    assert_allclose(chances @ np.arange(21), predicted, rtol=1e-6)
    assert results.predict(new.drop(columns="n"), "latent").notna().all()
    with pytest.raises(ValueError, match="number of items"):
        results.predict(new.drop(columns="n"))
    with pytest.raises(ValueError, match="whole number of items"):
        results.predict(new.assign(n=-9))


def test_one_row_with_splines_and_factors_after_remove_data():
    data = visits().assign(group=lambda d: np.array(["a", "b", "c"])[d.id % 3])
    results = model_of("beta", data, formula="y ~ bs(t, df=4) + scale(z) + group + (1|id)").fit()
    population, fitted = results.predict(), results.fittedvalues
    results.remove_data()
    assert_allclose(results.predict(data.loc[[17]]), population[17], atol=0.005)
    history = data[data.id == data.id[17]]
    assert_allclose(
        results.predict(data.loc[[17]].drop(columns="id"), history=history), fitted[17], atol=0.005
    )
    with pytest.raises(ValueError, match=r"group.*'d'"):
        results.predict(data.loc[[17]].assign(group="d"))
    with pytest.raises(ValueError, match="remove_data"):
        results.predict()


def test_probabilities_are_labelled_with_the_categories():
    labels = ["low", "middle", "high"]
    data = visits().assign(y=lambda d: pd.cut(d.y, [-1, 4, 8, 10], labels=labels))
    results = model_of("threshold", data, score_range=None).fit()
    assert list(results.predict(grid(), "prob").columns) == labels
    assert list(results.get_prediction(grid(), "prob").summary_frame()["mean_se"]) == labels


def test_one_warning_well_outside_the_fitted_range():
    results = fit("threshold")
    results.predict({"t": [-0.3, 3.3], "x": 1})
    with pytest.warns(UserWarning, match=r"t = -2 to 5 \(fitted .*; x = 2 ") as caught:
        results.predict({"t": [-2, 5], "x": 2})
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("threshold", {"which": "score"}, "which must be"),
        ("threshold", {"level": "marginal"}, "level must be"),
        ("threshold", {"level": "typical", "history": visits()}, "implies"),
        ("threshold", {"level": "subject"}, "id = 5000.*history="),
        ("threshold", {"history": visits()[:8]}, "history has no usable visit with id = 5000"),
        ("threshold", {"component": 1}, "MassPoints or LatentClasses"),
        ("beta classes", {"component": 0}, "class1, class2"),
        ("beta classes", {"component": "point1"}, "class1, class2"),
        ("fractional beta", {"which": "prob"}, "whole-number scores"),
    ],
)
def test_bad_arguments(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        fit(name).predict(grid().assign(id=5000), **arguments)
