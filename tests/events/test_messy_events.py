"""Event data as it arrives."""

import numpy as np
import pandas as pd
import pytest
from joint_truth import joint_cohort, normal_fit
from statsmodels.tools.sm_exceptions import ValueWarning

import mixedcog as mc

DATA = joint_cohort()
IS_SEVEN, IS_FIRST = DATA["id"] == 7, ~DATA["id"].duplicated()
MOVER = DATA["id"][~IS_FIRST].iloc[0]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"exit": DATA["exit"].mask(IS_SEVEN, DATA["entry"])},
            "'exit' must be after 'entry'.*id 7",
        ),
        ({"exit": DATA["exit"] + DATA["t"]}, f"'exit' changes within a subject .id {MOVER} "),
        ({"dead": DATA["dead"] & ~IS_FIRST}, "'dead' changes within a subject .id "),
        ({"dead": False}, "no events: 'dead'.*id 0 "),
        ({"exit": DATA["exit"] * 365, "entry": DATA["entry"] * 365}, "'exit'.*axis of 't'.*id "),
        ({"t": 65 + 10 * DATA["t"]}, "'exit'.*axis of 't'.*id 0 "),
        ({"t": 12 * (DATA["t"] - DATA["entry"])}, "'exit'.*axis of 't'"),
        ({"exit": DATA["exit"].mask(IS_SEVEN, np.inf)}, "'exit' is infinite for id 7"),
        ({"exit": DATA["exit"].where(DATA["dead"])}, "Only those with an event have a time"),
        ({"dead": DATA["status"]}, "'dead' holds 'a', 'b'.*censored="),
        ({"dead": 1 + DATA["dead"]}, "not clear which means no event"),
        ({"dead": (1 * DATA["dead"]).mask(IS_SEVEN, -9)}, "'dead' is -9 for id 7"),
        ({"exit": pd.Timestamp("2020-01-01")}, "'exit' is a date"),
    ],
)
def test_bad_columns_are_named(changes, message):
    with pytest.raises(ValueError, match=message):
        normal_fit(DATA.assign(**changes))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"surv": "dead ~ x"}, "reads .Surv"),
        ({"surv": "Surv(entry, exit, died) ~ x"}, "'died' is not in the data"),
        ({"surv": "Surv(entry, exit, dead) ~ x + I(2*x)"}, "collinear"),
        ({"surv": "Surv(entry, exit, dead) ~ drug", "time": None, "association": None}, "changes"),
        ({"surv": "Surv(entry, exit, status)", "censored": "alive"}, "'alive' is not in 'status'"),
        ({"time": None}, "Pass time="),
        ({"association": "class"}, "needs mixing="),
        ({"association": "value"}, "association must be"),
        ({"knots": [9.0]}, "inside the follow-up"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        normal_fit(DATA, **options)


def test_order_and_gaps_change_nothing_and_the_data_is_left_alone():
    messy = DATA.assign(exit=DATA["exit"].where(IS_FIRST), id="s" + DATA["id"].astype(str))
    messy = messy.sample(frac=1, random_state=0)
    before = messy.copy()
    surv = "Surv(entry, exit, dead) ~ x + drug"
    assert normal_fit(messy, surv).llf == pytest.approx(normal_fit(DATA, surv).llf, abs=1e-3)
    pd.testing.assert_frame_equal(messy, before)


def test_a_subject_with_no_event_time_is_counted_and_keeps_their_scores():
    with pytest.warns(ValueWarning, match="no event time for id 7"):
        fit = normal_fit(DATA.assign(exit=DATA["exit"].mask(IS_SEVEN)))
    assert (fit.nobs, fit.n_groups) == (len(DATA), 150)
    assert "1 subject, whose scores are used" in str(fit.summary())


def test_a_subject_with_no_score_still_counts():
    options = {"association": None, "baseline": "weibull"}
    unseen = DATA.assign(y=DATA["y"].mask(DATA["id"] < 20), t=DATA["t"].mask(DATA["id"] < 10))
    fit, whole = normal_fit(unseen, **options), normal_fit(DATA, **options)
    assert fit.n_groups == 150 and "20 subjects, whose follow-up is used" in str(fit.summary())
    assert fit.params["event:x"] == pytest.approx(whole.params["event:x"], abs=1e-3)
    assert len(normal_fit(unseen).random_effects) == 150


def test_scores_after_the_event_are_used_and_counted():
    early = DATA.assign(exit=DATA["exit"].mask(DATA["dead"], (DATA["entry"] + DATA["exit"]) / 2))
    fit = normal_fit(early)
    later = (early["t"] > early["exit"] + 0.003).sum()
    assert fit.nobs == len(DATA) and f"{later} scores, all used" in str(fit.summary())


def test_a_model_with_no_event_says_so():
    fit = mc.mixed_gamlss("y ~ t + (1|id)", DATA, family="normal").fit()
    for call in (fit.hazard_ratios, fit.plot_event, lambda: fit.predict(among="survivors")):
        with pytest.raises(ValueError, match="needs a joint model"):
            call()
