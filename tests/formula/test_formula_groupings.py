import numpy as np
import pandas as pd
import pytest

from mixedcog.formula import Design, FormulaError, build


@pytest.fixture(scope="module")
def data():
    rng, subject = np.random.default_rng(0), np.repeat(np.arange(60), 3)
    columns = {"id": subject, "wave": np.tile([1, 2, 3], 60), "centre": subject // 20}
    columns |= {"local": subject % 20, "family": subject % 30, "rater": rng.integers(0, 5, 180)}
    return pd.DataFrame(columns).assign(t=rng.random(180), y=rng.normal(size=180), one="a")


@pytest.mark.parametrize(
    ("random", "groups", "subject", "others"),
    [
        ("(1|centre) + (t|id)", None, "id", {"centre": "nested"}),
        ("(1|centre/id)", None, "id", {"centre": "nested"}),
        ("(1|centre/local)", None, "centre:local", {"centre": "nested"}),
        ("(1|id:wave) + (1|id)", None, "id", {"id:wave": "visit"}),
        ("(1|centre/id/wave)", None, "id", {"centre": "nested", "centre:id:wave": "visit"}),
        ("(1|rater) + (1|family/id)", None, "id", {"rater": "crossed", "family": "family"}),
        ("(1|centre)", "id", "id", {"centre": "nested"}),
    ],
)
def test_the_subject_and_the_other_groupings(data, random, groups, subject, others):
    design, rows = build(f"y ~ t + {random}", data, context={}, groups=groups)
    assert design.group == subject and len(rows.ids) == 60
    assert {x.name: x.kind for x in design.groupings} == others
    assert ("Intercept" in design.parts["random"].names) == (groups is None)
    again = Design.from_state(design.to_state())
    assert again.groupings == design.groupings
    assert again.rows(data, groups=True).ids.equals(rows.ids)


def test_families_lie_together_with_their_own_weights_and_scores(data):
    design, rows = build("y ~ (1|family/id)", data.assign(w=data.id + 1), context={}, weights="w")
    assert (np.diff(rows.labels(design.groupings[0]).codes) >= 0).all()
    np.testing.assert_array_equal(rows.weights, rows.ids + 1)
    np.testing.assert_array_equal(rows.y, data.y[rows.positions])
    np.testing.assert_array_equal(rows.ids[rows.subject], data.id[rows.positions])


def test_a_row_that_lacks_a_grouping_is_dropped(data):
    lacking = data.assign(rater=data.rater.mask(data.index < 2))
    assert build("y ~ (1|id) + (1|rater)", lacking, context={})[1].dropped_by_column == {"rater": 2}


@pytest.mark.parametrize(
    ("random", "message"),
    [
        ("(t|centre) + (1|id)", "random slopes, and 'centre'"),
        ("(t|centre/id)", "random slopes, but 'centre', 'centre:id'"),
        ("(1|id) + (1|one)", "'one' has only one level"),
        ("(1|id) + (1|centre:local)", "group the rows in the same way"),
        ("(1|id) + (1|center)", "Did you mean 'centre'"),
    ],
)
def test_refusals(data, random, message):
    with pytest.raises(FormulaError, match=message):
        build(f"y ~ t + {random}", data, context={})
