"""The parameters' share of a subject's error, against central differences of whole predictions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import mixedcog as mc
from mixedcog.params.layout import Point
from mixedcog.results.conditional import Conditional
from mixedcog.results.one_test import each_test
from mixedcog.results.quantities import quantity_of
from mixedcog.results.targets import Targets

DATA = mc.datasets.battery_cohort(60).assign(t=lambda x: (x["age"] - 65) / 10)
TERMS, MMSE = " ~ t + educ + (t|id)", {"score_range": (0, 30)}
DEATH = mc.Event("Surv(entry, exit, died) ~ 1", time="age", baseline="weibull")
CLASSES = mc.LatentClasses(2, membership="educ", error="class")
MODELS = {
    "threshold": lambda: mc.latent_process("item3" + TERMS, DATA, sigma="educ"),
    "beta": lambda: mc.latent_process("mmse" + TERMS, DATA, link="beta", **MMSE),
    "counts": lambda: mc.mixed_gamlss(
        "mmse" + TERMS, DATA, family="betabinomial", sigma="t", **MMSE
    ),
    "classes": lambda: mc.mixed_gamlss("ist ~ t + (1|id)", DATA, family="normal", mixing=CLASSES),
    "event": lambda: mc.latent_process("item3 ~ age + (1|id)", DATA, event=DEATH),
    "tests": lambda: mc.latent_process("item2 + item3 + item4 ~ t + (1|id)", DATA),
}


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("which", ["mean", "latent", "prob"])
def test_errors_match_differences(name, which):
    *_, fit = each_test(MODELS[name]().fit_quietly(cov_type="nonrobust")).values()
    targets, point = Targets.fitted(fit.model), fit.point
    quantity = quantity_of(fit, which)
    conditional = Conditional(quantity, targets.data, targets.subject, fit.objective.likelihood)
    with np.errstate(all="ignore"):
        variance = conditional.moments(point, with_variance=True)[1] ** 2
        for direction in fit.estimate.root.T:
            step = 0.02 / max(1.0, np.linalg.norm(direction))
            up, down = (
                conditional.moments(Point(point.layout, point.theta + x * direction))[0]
                for x in (step, -step)
            )
            variance += ((up - down) / (2 * step)) ** 2
        errors = conditional.with_errors()[1]
    # Standard errors are promised to 1%.
    assert_allclose(errors, np.sqrt(variance), rtol=0.01, atol=1e-4)


def test_a_patients_chances_on_a_long_test_match_brute_force():
    rng, n = np.random.default_rng(0), 600
    level = 1 - 0.5 * DATA["t"] + rng.normal(size=61)[DATA["id"]]
    data = DATA.assign(y=rng.binomial(n, special.expit(level)))
    fit = mc.mixed_gamlss("y ~ t + (1|id)", data, family="binomial", score_range=(0, n)).fit()
    own, (a, b, variance) = data[data["id"] == 2], fit.params
    u = np.linspace(-5, 5, 4001)
    chance = special.expit(a + b * own[["t"]].to_numpy() + u)
    log = stats.binom.logpmf(own[["y"]], n, chance).sum(axis=0) - u**2 / (2 * variance)
    expected = stats.binom.pmf(np.c_[: n + 1], n, chance[0]) @ special.softmax(log)
    assert_allclose(
        fit.predict(which="prob", level="subject").loc[own.index[0]], expected, atol=1e-6
    )
