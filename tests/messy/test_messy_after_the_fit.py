"""Messy input to prediction, comparison, saving and display."""

import html
import io
import pickle
import re
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from messy_cases import (
    BASE,
    FITTED,
    RANGE_FREE,
    SOME,
    Model,
    assert_says,
    models,
    over,
    warned,
)
from numpy.testing import assert_allclose
from scipy.stats import chi2
from statsmodels.tools.sm_exceptions import ValueWarning

import mixedcog as mc

CODED = "MMSE ~ bs(t, df=4) + poly(age_init, 2) + scale(IST) + factor(CEP) + sex + (1|ID)"


def refusal(function, *args):
    with pytest.raises(ValueError) as caught:
        function(*args)
    return caught.value


@over(FITTED)
def test_prediction_on_messy_rows(model, d, clean):
    results = clean(model)
    one = results.predict(pd.DataFrame({"t": [1.0], "CEP": [1]}))
    assert_says(one.name, ["population", "mean"])
    assert one[0] == pytest.approx(d.MMSE[(d.CEP == 1) & d.t.between(0.5, 1.5)].mean(), abs=1.5)

    holed = results.predict(pd.DataFrame({"t": [1.0, np.nan, 1.0], "CEP": 1}, list("bba")))
    assert list(holed.index) == list("bba")
    assert_allclose(holed, [one[0], np.nan, one[0]])

    ages = pd.DataFrame({"t": (np.arange(40, 121, 10) - 65) / 10, "CEP": 0})
    far = warned(ValueWarning, ["outside", "t = ", "fitted"], lambda: results.predict(ages))
    assert far.notna().all()
    assert model.name in ("linear", "normal", "t") or far.between(0, 30).all()


@over(FITTED)
def test_a_subject_under_a_new_id(model, d, clean):
    results, history = clean(model), d[d.ID == 2].assign(ID="new")
    effects = results.predict_random_effects(history).loc["new"]
    assert_allclose(effects, results.random_effects.loc[2], atol=0.01)
    if model.mixing != "gaussian":
        posterior = results.predict_posterior(history).loc["new"]
        assert_allclose(posterior, results.posterior.loc[2], atol=1e-3)
    message = refusal(results.predict_random_effects, history.assign(MMSE=99))
    assert_says(message, ["MMSE", "99", "missing-value code"])


@over(models(RANGE_FREE[:3], ["gaussian"]))
@pytest.mark.parametrize("code", [99, -9])
def test_a_missing_code_in_a_history_with_no_range(code, model, d):
    results, history = model.fit(d, score_range=None), d[d.ID == 2].assign(MMSE=code)
    message = refusal(results.predict_random_effects, history)
    assert_says(message, ["MMSE", str(code), "missing-value code"])


@over(models(["beta", "binomial"], ["gaussian", "points"]))
def test_one_row_is_coded_as_in_the_fit(model, d):
    data = d.dropna(subset=["MMSE", "IST"])
    results = model.fit(data, CODED)
    assert_allclose(results.predict(data[40:41]), results.predict(data)[40:41], rtol=1e-6)
    assert_says(refusal(results.predict, data[:1].assign(CEP=2)), ["CEP", "level 2"])
    assert_says(refusal(results.predict, data[:1].assign(sex="other")), ["sex", "'other'"])


@over(models(["threshold"], ["gaussian", "points"]))
def test_a_new_subject_with_an_unseen_score(model, d):
    results = model.fit(d[d.MMSE != 13])
    history = d[d.ID == 2].assign(ID=999, MMSE=13)
    words = ["13", "unseen in the fit", "nearest"]
    predicted = warned(ValueWarning, words, lambda: results.predict(history=history))
    assert predicted.notna().all()


@pytest.mark.parametrize("function", [mc.lr_test, lambda *fits: mc.compare(fits)])
def test_fits_to_other_rows_or_outcomes_are_not_compared(function, d):
    model, complete = Model("linear"), d.dropna(subset="MMSE")
    base, fewer = model.fit(d), model.fit(d, f"{BASE} + BVRT")
    assert_says(refusal(function, base, fewer), ["different rows", str(base.nobs), str(fewer.nobs)])
    shifted = model.fit(complete[1:]), model.fit(complete[:-1], f"{BASE} + male")
    assert_says(refusal(function, *shifted), ["different rows"])
    root = model.fit(d, "sqrt(MMSE) ~ t*CEP + male + (t|ID)")
    assert_says(refusal(function, base, root), ["different outcome", "sqrt(MMSE)"])


def test_the_counts_of_different_rows_on_paquid(paquid):
    fits = [Model("beta").fit(paquid, formula) for formula in (BASE, f"{BASE} + BVRT")]
    assert_says(refusal(mc.compare, fits), ["different rows", "2,214", "1,950"])


@over(SOME)
def test_a_test_against_a_shuffled_copy(model, d, clean):
    larger = [model.fit(rows, f"{BASE} + male") for rows in (d, d.sample(frac=1, random_state=0))]
    plain, shuffled = (mc.lr_test(clean(model), fit) for fit in larger)
    assert (shuffled.df, shuffled.pvalue) == (1, pytest.approx(plain.pvalue, abs=1e-3))


def test_densities_are_compared_as_probabilities(paquid):
    fits = {name: Model(name).fit(paquid) for name in ("normal", "beta", "threshold")}
    table = mc.compare(fits)
    # From a dense grid over the random effects.
    assert_allclose(table.llf, [-5451.913, -4647.289, -4598.022], atol=0.02)
    assert_allclose(table.aic, 2 * (table.n_params - table.llf))


@pytest.mark.parametrize("mixing", [mc.MassPoints, mc.LatentClasses])
def test_the_number_of_components_has_no_chi_square_test(mixing, d):
    fits = [Model("linear").fit(d, mixing=mixing(k)) for k in (2, 3)]
    assert_says(refusal(mc.lr_test, *fits), ["chi-square", "invalid", "BIC", "bootstrap"])


@over(models(["threshold", "beta", "normal", "binomial"], ["gaussian"]))
def test_a_random_slope_is_tested_at_its_boundary(model, d, clean):
    test = mc.lr_test(model.fit(d, "MMSE ~ t*CEP + (1|ID)"), clean(model))
    assert test.pvalue == pytest.approx(chi2.sf(test.statistic, [1, 2]).mean())
    assert_says(test.summary(), ["boundary-corrected"])


RELOAD = """
import pickle, sys
import mixedcog as mc
data, saved, pickled = pickle.load(sys.stdin.buffer)
fits = [*map(mc.load, saved), *pickled]
pickle.dump([(str(fit.summary()), fit.predict(data)) for fit in fits], sys.stdout.buffer)
"""


def test_saved_and_pickled_fits_open_in_a_new_process(d, tmp_path):
    data = d.dropna(subset=["MMSE", "IST"])
    fits = [model.fit(data, CODED) for model in (Model("splines"), *SOME)]
    paths = [tmp_path / f"fit{k}" for k in range(len(fits))]
    for fit, path in zip(fits, paths, strict=True):
        fit.save(path)
    sent = pickle.dumps((data[:9], paths, fits))
    done = subprocess.run([sys.executable, "-c", RELOAD], input=sent, capture_output=True)
    assert not done.stderr
    for fit, (summary, predicted) in zip(fits * 2, pickle.loads(done.stdout), strict=True):
        assert summary == str(fit.summary())
        assert_allclose(predicted, fit.predict(data[:9]), rtol=1e-12)

    paths[0].write_bytes(paths[0].read_bytes()[:-200])
    assert_says(refusal(mc.load, paths[0]), ["damaged"])


@over(SOME)
def test_overwriting_the_data_leaves_the_results(model, d, clean):
    data = d.copy()
    results = model.fit(data)
    data.loc[:, ["MMSE", "t", "CEP", "ID"]] = 0
    data.index = data.index + 1
    assert results.fittedvalues.equals(clean(model).fittedvalues)
    assert results.random_effects.equals(clean(model).random_effects)
    assert str(results.summary()) == str(clean(model).summary())


@pytest.mark.parametrize(
    ("name", "latex"),
    [("<b>x</b>", r"\textless"), ("a_b & 5%", r"a\_b \& 5\%"), ("$x$", r"\$x\$")],
)
@pytest.mark.parametrize("role", ["column", "level"])
def test_names_are_shown_as_typed(role, name, latex, d):
    if role == "column":
        data, formula = d.rename(columns={"t": name}), f"MMSE ~ `{name}`*CEP + (`{name}`|ID)"
    else:
        data, formula = d.assign(CEP=d.CEP.map({0: " plain", 1: name})), BASE
    results = Model("beta").fit(data, formula)
    summary = results.summary()
    assert name in summary.as_text()
    assert name in html.unescape(re.sub("<[^>]*>", "", summary.as_html()))
    assert latex in summary.as_latex() and name not in summary.as_latex()

    figure, svg = results.plot_trajectories(), io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    plt.close(figure)
    drawn = svg.getvalue().split("</metadata>")[1]
    assert f"{html.escape(name)}</text>" in drawn
