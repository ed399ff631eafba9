"""On nodes that are held still, the engine's derivatives are exact, group by group."""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mixedcog as mc
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.mixture import mix, mixed_derivatives
from mixedcog.engine.quadrature import Quadrature
from mixedcog.params.layout import Point

DATA = mc.datasets.ageing_cohort(40, seed=2).eval("t = (age - 75) / 10")
# Where the finest rules are dear.
FEW = DATA.query("id <= 16")
SLOPE = "~ t*educ + (t|id)"
CLASSES = {"membership": "sex", "error": "class"}
MODELS = {
    "threshold": lambda: mc.latent_process(f"calc {SLOPE}", DATA, sigma="educ"),
    "threshold classes": lambda: mc.latent_process(
        f"calc {SLOPE}", FEW, mixing=mc.LatentClasses(2, covariance="proportional", **CLASSES)
    ),
    "beta classes": lambda: mc.latent_process(
        f"mmse {SLOPE}",
        DATA,
        link="beta",
        score_range=(0, 30),
        mixing=mc.LatentClasses(2, covariance="free", **CLASSES),
    ),
    "splines": lambda: mc.latent_process(
        f"mmse {SLOPE}", DATA, link="splines", score_range=(0, 30), sigma="t"
    ),
    "t": lambda: mc.mixed_gamlss(f"ist {SLOPE}", FEW, family="t", sigma="educ"),
    "points": lambda: mc.mixed_gamlss(
        f"mmse {SLOPE}", DATA, family="betabinomial", score_range=(0, 30), mixing=mc.MassPoints(3)
    ),
}


def somewhere(model):
    """A point near, but not at, a rough maximum."""
    point = model.fit_quietly(maxiter=3, cov_type="nonrobust").point
    return point.moved(np.random.default_rng(0).normal(0, 0.05, point.layout.free.sum()))


def on_nodes(integrator, point):
    """The value, gradient and Hessian, without moving the nodes."""
    value, gradient, hessian = 0.0, 0.0, 0.0
    for tile, terms in integrator.tiles(point, False):
        loglik, posterior = mix(point, tile.data, terms.loglik)
        scores, curvature = mixed_derivatives(point, tile.data, terms, posterior)
        value, gradient, hessian = (
            value + loglik.sum(),
            gradient + scores.sum(1),
            hessian + curvature,
        )
    hessian = point.hessian_to_working(gradient, hessian)
    return value, point.to_working(gradient), hessian


@pytest.mark.parametrize("name", MODELS)
def test_each_pair_of_groups_has_the_exact_hessian(name):
    model = MODELS[name]()
    point = somewhere(model)
    (integrator,) = Likelihood.of(model.grouped).integrators
    if isinstance(integrator, Quadrature):
        # The control variates vanish on a fine rule, which leaves the plain derivatives.
        plan = integrator.plan
        integrator = replace(integrator, plan=replace(plan, rungs=plan.rungs + 7))
    integrator = integrator.centred(point)
    _, gradient, hessian = on_nodes(integrator, point)
    up, down = (
        [on_nodes(integrator, Point(point.layout, point.theta + h)) for h in steps]
        for steps in (1e-5 * np.eye(len(gradient)), -1e-5 * np.eye(len(gradient)))
    )
    first, second = (
        np.array([a[k] - b[k] for a, b in zip(up, down, strict=True)]) / 2e-5 for k in (0, 1)
    )
    assert_allclose(gradient, first, atol=1e-5, rtol=1e-6)
    for (a, rows), (b, columns) in combinations_with_replacement(point.layout.slices.items(), 2):
        expected = second[rows, columns]
        slack = 1e-6 * np.abs(expected).max(initial=1.0)
        assert_allclose(hessian[rows, columns], expected, atol=slack, rtol=0, err_msg=f"{a}, {b}")


@pytest.mark.parametrize("name", ["beta classes", "splines"])
def test_the_closed_form_agrees_with_nodes(name):
    model = MODELS[name]()
    point = somewhere(model)
    exact = Likelihood.of(model.grouped)
    assert exact.is_exact
    nodes = Quadrature.of(model.grouped, True).centred(point)
    for found, expected in zip(on_nodes(nodes, point), exact.evaluate(point)[1:], strict=True):
        assert_allclose(found, expected, rtol=1e-7, atol=1e-7)
