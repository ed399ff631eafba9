"""Several tests: what a fit reports, and what is refused."""

import io

import numpy as np
import pandas as pd
import pytest
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import mixedcog as mc
from mixedcog.simulation import Population

RIGHT = "t + sex + (1|id)"
OPTIONS = {"link": {"ist": "beta"}, "score_range": {"ist": (0, 40)}}


@pytest.fixture(scope="module")
def data():
    table = mc.datasets.battery_cohort(150)
    table["t"], table["ist"] = (table["age"] - 65) / 10, table["ist"].mask(table.index % 5 == 0)
    return table


@pytest.fixture(scope="module")
def fit(data):
    formula = f"bvrt + ist + item3 ~ {RIGHT}"
    return mc.latent_process(formula, data, specific="sex + (1|id)", **OPTIONS).fit_quietly()


def test_a_missing_score_drops_that_score_alone(fit, data):
    assert fit.nobs == len(data)
    assert fit.tests["rows"].to_dict() == data[["bvrt", "ist", "item3"]].count().to_dict()
    for residuals in (fit.resid, fit.resid_quantile(0)):
        assert residuals["ist"].isna().equals(data["ist"].isna())
    assert fit.resid_quantile(0).std().tolist() == pytest.approx([1, 1, 1], abs=0.1)


def test_predictions_are_the_means_of_simulated_scores(fit):
    new = pd.DataFrame({"id": range(40_000), "t": 1.0, "sex": "male"})
    drawn, predicted = fit.simulate(new, rng=0), fit.predict(new.head(1)).iloc[0]
    assert ((drawn.mean() - predicted).abs() < 4 * drawn.sem()).all()
    assert fit.predict(new.head(1), test="ist").iloc[0] == predicted["ist"]


def test_a_tests_level_is_the_common_one_plus_its_departure(fit):
    new = {"t": 1.0, "sex": ["female", "male"]}
    gap = fit.predict(new, which="latent", test="item3") - fit.predict(new, which="latent")
    departure = fit.specific_effects()["estimate"]["item3"].iloc[0]
    assert gap.tolist() == pytest.approx([0, departure], abs=1e-9)


def test_crosswalk_matches_simulation(data):
    fit = mc.latent_process(
        f"item3 + ist ~ {RIGHT}", data, specific="(1|id)", **OPTIONS
    ).fit_quietly()
    visits = pd.concat([data] * 100, ignore_index=True)
    drawn = fit.simulate(visits.assign(id=visits.index), rng=0).groupby("item3")["ist"]
    table = fit.crosswalk("item3", "ist")
    assert (np.abs(table["estimate"].to_numpy() - drawn.mean()) < 4 * drawn.sem()).all()


def test_crosswalk_errors_match_the_bootstrap(data):
    fit = mc.latent_process(f"item3 + item2 ~ {RIGHT}", data).fit()
    table = fit.crosswalk("item3", "item2")
    spread = fit.bootstrap(50, rng=0, statistic=lambda x: x.crosswalk("item3", "item2")["estimate"])
    assert table["se"].tolist() == pytest.approx(spread.bse.tolist(), rel=0.35)


def test_information_of_a_pass_fail_item(data):
    fit = mc.latent_process(f"item5 + ist ~ {RIGHT}", data, link={"ist": "linear"}).fit()
    item, linear, _ = fit.plot_information().axes[0].lines
    assert item.get_ydata().max() == pytest.approx(2 / np.pi, rel=1e-3)
    assert linear.get_ydata() == pytest.approx(fit.params["ist:sd(error)"] ** -2)


def test_a_history_needs_only_some_tests(fit, data):
    own = data[data["id"] == 2]
    lacking = fit.predict(history=own.drop(columns="ist"))
    pd.testing.assert_frame_equal(lacking, fit.predict(history=own.assign(ist=np.nan)))
    whole = fit.predict(history=own).to_numpy()
    assert whole == pytest.approx(fit.fittedvalues.loc[own.index].to_numpy(), abs=0.01)


@pytest.mark.parametrize("bare", [False, True])
def test_saving(data, bare):
    formula = f"bvrt + ist + item3 ~ {RIGHT}"
    fit = mc.latent_process(formula, data, specific="sex", **OPTIONS).fit()

    def reopened(results):
        results.save(file := io.BytesIO())
        file.seek(0)
        return type(fit).load(file)

    twin = reopened(fit)
    if bare:
        twin.remove_data()
        twin = reopened(twin)
    pd.testing.assert_frame_equal(twin.tests, fit.tests)
    pd.testing.assert_frame_equal(twin.predict(data.head()), fit.predict(data.head()))
    pd.testing.assert_frame_equal(twin.crosswalk("ist", "bvrt"), fit.crosswalk("ist", "bvrt"))
    assert "Discrimination" in str(twin.summary())


def test_comparisons_ignore_the_order_of_the_tests(fit, data):
    small = mc.latent_process(f"item3 + bvrt + ist ~ {RIGHT}", data, **OPTIONS).fit()
    test = mc.lr_test(small, fit)
    assert (test.df, len(test.boundary)) == (5, 3)
    assert mc.compare([small, fit])["delta_aic"].iloc[1] == 0
    assert fit.wald_test_terms().table.loc["specific:sex", "df_constraint"] == 2
    with pytest.raises(ValueError, match="different outcomes"):
        mc.compare([fit, mc.latent_process(f"bvrt + item3 ~ {RIGHT}", data).fit()])


def test_a_stated_population_is_recovered():
    params = {"t": -0.3, "var(Intercept)": 1.0, "b:sd(error)": 2.0, "a:cut(0|1)": -1.0}
    params |= {"b:cut(0|1)": -2.0, "b:cut(1|2)": 0.0}
    truth = Population.from_params("a + b ~ t + (1|id)", params, mc.simulation.WaveCohort())
    fit = mc.latent_process("a + b ~ t + (1|id)", truth.sample(500, 0)).fit()
    assert ((fit.params - truth.params).abs() < 3.5 * fit.bse).all()


def test_a_reversed_item_is_named_and_can_be_turned(data):
    table = data.assign(errors=3 - data["item3"])
    with pytest.raises(ValueError, match=r"'errors' fall.*I\(-errors\)"):
        mc.latent_process(f"errors + item1 + item2 ~ {RIGHT}", table)
    turned, plain = (
        mc.latent_process(f"{first} + item1 + item2 ~ {RIGHT}", table).fit()
        for first in ("I(-errors)", "item3")
    )
    assert turned.llf == pytest.approx(plain.llf)


def test_a_reversed_item_that_meets_no_other_is_named(data):
    is_even = data["wave"] % 2 == 0
    table = data.assign(a=data["item2"].where(is_even), b=(3 - data["item3"]).mask(is_even))
    with pytest.warns(ConvergenceWarning) as caught:
        mc.latent_process(f"a + b ~ {RIGHT}", table).fit(maxiter=40)
    assert any("scored in reverse" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        (f"item1 + same ~ {RIGHT}", {}, "'same' does not vary"),
        (f"item1 + none ~ {RIGHT}", {}, "'none' is missing in every row"),
        (f"item1 + ist ~ {RIGHT}", {"link": {"ist": "beta"}}, "score of 'ist'"),
        (f"item1 + ist ~ {RIGHT}", {"link": {"IST": "beta"}}, "key 'IST', which is no test"),
        (f"item1 + ist ~ {RIGHT}", {"specific": "educ"}, "main formula too"),
        (f"item1 + ist ~ {RIGHT}", {"specific": "(t|id)"}, "Random slopes"),
        (f"item1 + ist ~ {RIGHT}", {"missing": "raise"}, "missing for 'ist'"),
        (f"ist ~ {RIGHT}", {"specific": "sex"}, "is one score"),
        ("item1 + ist ~ t", {}, "no random term"),
        (" + ".join(f"x{k}" for k in range(101)) + " ~ t", {}, "limit is 100"),
        (
            " + ".join(f"I(item1 + {k})" for k in range(70)) + " ~ (1|id)",
            {"specific": "(1|id)"},
            "71 random effects",
        ),
    ],
    ids=range(11),
)
def test_refusals(data, formula, options, words):
    with pytest.raises(ValueError, match=words):
        mc.latent_process(formula, data.assign(same=1, none=np.nan), **options)


def test_a_score_must_be_named(fit):
    with pytest.raises(ValueError, match="test='bvrt'"):
        fit.get_prediction()
    with pytest.raises(ValueError, match="'mmse' is not a test"):
        fit.predict(test="mmse")
