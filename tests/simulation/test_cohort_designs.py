"""Cohort designs, against the distributions that define them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mixedcog.simulation import AgeingCohort, PrediagnosisCohort, VisitTable, WaveCohort


def test_ageing_cohort_follows_the_papers_design():
    visits = AgeingCohort()(20_000, 0)
    ages = visits.groupby("id")["age"]
    assert stats.kstest(ages.first(), stats.uniform(65, 15).cdf).pvalue > 0.01
    np.testing.assert_allclose(ages.diff().dropna(), 3)
    np.testing.assert_allclose(visits["t"], (visits["age"] - 65) / 10)
    assert ages.last().min() > 77
    assert ages.last().max() < 95
    # Follow-up averages 15 years, of which half an interval is lost after the last visit.
    assert ages.size().mean() == pytest.approx(15 / 3 + 0.5, abs=0.05)
    assert (visits.groupby("id")["x"].nunique() == 1).all()
    assert visits.groupby("id")["x"].first().mean() == pytest.approx(0.5, abs=0.012)


def test_prediagnosis_cohort_ends_in_the_last_interval():
    times = PrediagnosisCohort()(5000, 0).groupby("id")["t"]
    assert stats.kstest(times.first(), stats.uniform(-14, 7).cdf).pvalue > 0.01
    assert times.last().between(-3, 0).all()


def test_waves_lose_subjects_at_the_stated_rate_and_for_good():
    visits = WaveCohort(attrition=0.1)(20_000, 0)
    seen = visits.groupby("t").size() / 20_000
    np.testing.assert_allclose(seen, 0.9 ** np.array([0, 2, 7, 9, 11, 13, 17]), atol=0.012)
    assert (visits.groupby("id")["wave"].diff().dropna() == 1).all()


def test_a_subject_who_would_leave_before_entry_has_one_visit():
    assert AgeingCohort(entry=(90, 91), dropout=(70, 71))(5, 0)["id"].tolist() == [1, 2, 3, 4, 5]


def test_covariates_may_be_functions_of_any_type():
    def arms(n_subjects, rng):
        return pd.Categorical(np.resize(["drug", "placebo"], n_subjects), ["placebo", "drug"])

    visits = WaveCohort({"arm": arms}, waves=(0, 1))(2, 0)
    assert visits["arm"].tolist() == ["drug", "drug", "placebo", "placebo"]
    assert visits["arm"].cat.categories.tolist() == ["placebo", "drug"]


@pytest.fixture
def plan():
    return pd.DataFrame(
        {"who": ["b", "a", "b", None, "b"], "t": [0, 5, 1, 9, 2], "w": [1, 3, 1, 1, 1]},
        index=[0] * 5,
    )


def test_visit_table_keeps_subjects_whole(plan):
    before = plan.copy()
    visits = VisitTable(plan, "who", resample=False)(3)
    assert visits["who"].tolist() == [1, 1, 1, 2, 3, 3, 3]
    assert visits["t"].tolist() == [0, 1, 2, 5, 0, 1, 2]
    pd.testing.assert_frame_equal(plan, before)


@pytest.mark.parametrize(("weights", "share"), [(None, 0.5), ("w", 0.75)])
def test_visit_table_draws_subjects_by_weight(plan, weights, share):
    sizes = VisitTable(plan, "who", weights=weights)(10_000, 0).groupby("who").size()
    assert set(sizes) == {1, 3}
    assert (sizes == 1).mean() == pytest.approx(share, abs=0.015)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: AgeingCohort(entry=(80, 65)), "entry"),
        (lambda: AgeingCohort(every=0), "every"),
        (lambda: AgeingCohort({"educ": 60}), "'educ'.*share"),
        (lambda: AgeingCohort({"age": 0.5})(5), "own column 'age'"),
        (lambda: AgeingCohort({"x": lambda n, rng: 1.0})(5), "'x'.*each of the 5"),
        (lambda: AgeingCohort()(2.5), "n_subjects"),
        (lambda: PrediagnosisCohort(entry=(7, 14)), "negative"),
        (lambda: WaveCohort(waves=(0, 2, 2)), "increasing"),
        (lambda: WaveCohort(attrition=10), "attrition"),
        (lambda: VisitTable(pd.DataFrame({"ID": [1]}), "id"), "Did you mean 'ID'"),
        (lambda: VisitTable(pd.DataFrame({"id": [np.nan]}), "id"), "no rows"),
    ],
)
def test_bad_designs_name_the_cause(make, message):
    with pytest.raises(ValueError, match=message):
        make()
