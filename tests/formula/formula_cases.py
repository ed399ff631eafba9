"""A small cohort, and shorthands for the formula tests."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose, assert_array_equal

from mixedcog.formula import build

BASE = "y ~ t*x + (t|id)"


def visits():
    """Thirty subjects seen four times, sorted by id."""
    rng = np.random.default_rng(0)
    age = np.repeat(rng.uniform(65, 80, 30), 4) + np.tile([0, 3, 6, 9], 30)
    return pd.DataFrame(
        {
            "id": np.repeat(np.arange(1, 31), 4),
            "y": rng.binomial(30, 0.8, 120),
            "age": age,
            "t": (age - 65) / 10,
            "wave": np.tile([1, 2, 3, 4], 30),
            "x": np.repeat(np.arange(30) % 2, 4),
            "sex": np.repeat(rng.choice(["female", "male"], 30), 4),
            "site": rng.choice(["east", "north", "west"], 120),
        }
    )


def make(formula=BASE, data=None, context=None, **options):
    return build(formula, visits() if data is None else data, context=context or {}, **options)


def column(term, data=None, context=None):
    """The one design column of a term."""
    return make(f"y ~ 0 + {term}", data, context)[1].matrices["fixed"].squeeze(axis=1)


def changed(name, row, value):
    """The cohort with one cell replaced by a value of any type."""
    data = visits().astype({name: object})
    data.loc[row, name] = value
    return data


def assert_same(left, right):
    assert_array_equal(left.y, right.y)
    assert_array_equal(left.subject, right.subject)
    assert left.matrices.keys() == right.matrices.keys()
    for part, matrix in left.matrices.items():
        assert_allclose(matrix, right.matrices[part], rtol=1e-12, atol=1e-12)
