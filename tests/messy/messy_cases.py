"""Every model, and the checks that the messy-input tests share."""

import warnings
from dataclasses import dataclass

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mixedcog as mc

BASE = "MMSE ~ t*CEP + (t|ID)"
LINKS = ("threshold", "linear", "sqrt", "log", "beta", "splines")
FAMILIES = ("normal", "t", "binomial", "betabinomial", "tobit")
MIXINGS = {"gaussian": mc.Gaussian(), "points": mc.MassPoints(2), "classes": mc.LatentClasses(2)}
COUNTS = ("binomial", "betabinomial")
DISCRETE = ("threshold", *COUNTS)
RANGE_FREE = ("threshold", "linear", "normal", "t")


@dataclass(frozen=True)
class Model:
    """A link or a family, with a mixing distribution."""

    name: str
    mixing: str = "gaussian"

    def __str__(self):
        return f"{self.name}-{self.mixing}"

    def build(self, data, formula=BASE, **options):
        options = {"score_range": (0, 30), "mixing": MIXINGS[self.mixing]} | options
        if self.name in LINKS:
            return mc.latent_process(formula, data, **{"link": self.name} | options)
        return mc.mixed_gamlss(formula, data, family=self.name, **options)

    def fit(self, data, formula=BASE, cov_type=None, **options):
        """Fit, and check that the data is left as it was. Findings do not warn; all else does."""
        before = data.copy(deep=True)
        results = self.build(data, formula, **options).fit_quietly(cov_type=cov_type)
        assert data.equals(before)
        return results


def models(names=LINKS + FAMILIES, mixings=MIXINGS):
    return [Model(name, mixing) for mixing in mixings for name in names]


# Classes of the t family take seconds to fit, so they are only built or given one test.
SLOWEST = Model("t", "classes")
ALL = models()
FITTED = [model for model in ALL if model != SLOWEST]
QUICK = [model for model in models(mixings=["gaussian"]) if model.name != "t"]
# One of each integrator and each mixing distribution.
SOME = [Model("threshold"), Model("beta", "classes"), Model("betabinomial", "points")]


def over(chosen):
    return pytest.mark.parametrize("model", chosen, ids=str)


def assert_same(left, right, names=True):
    """The same fit. Two climbs stop at slightly different places, so allow 1% of an SE."""
    assert left.llf == pytest.approx(right.llf, abs=1e-4)
    assert (left.converged, left.nobs, left.n_groups) == (True, right.nobs, right.n_groups)
    assert right.converged
    assert [x.kind for x in left.findings] == [x.kind for x in right.findings]
    if names:
        assert list(left.params.index) == list(right.params.index)
    known = right.bse.notna().to_numpy()
    errors = right.bse.to_numpy()[known]
    assert_allclose(left.params[known] / errors, right.params[known] / errors, atol=0.01)
    assert_allclose(left.bse, right.bse, rtol=0.01)


def assert_refused(chosen, words, data, formula=BASE, error=ValueError, **options):
    """Each model refuses, with a message that has all the words."""
    for model in chosen:
        with pytest.raises(error) as caught:
            model.build(data, formula, **options)
        assert_says(caught.value, words)


def assert_says(message, words):
    assert not [word for word in words if word.lower() not in str(message).lower()], str(message)


def warned(category, words, action):
    """Run an action that must warn, in statsmodels' categories alone and at the caller's line."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = action()
    for warning in caught:
        assert warning.category.__module__ == "statsmodels.tools.sm_exceptions", warning.message
        assert "messy" in warning.filename
    assert_says(" ".join(str(x.message) for x in caught if x.category is category), words)
    return result


def with_cell(data, name, value, row=5):
    """The data with one cell replaced by a value of any type."""
    column = data[name].astype(object)
    column.iloc[row] = value
    return data.assign(**{name: column})


def repeated(data, counts):
    """Each subject as many times as ``counts`` says, under new ids."""
    copies = [data[counts > k].assign(ID=lambda x, k=k: x.ID + 10_000 * k) for k in range(9)]
    return pd.concat(copies, ignore_index=True)
