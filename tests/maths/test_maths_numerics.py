"""The numerical building blocks, against SciPy, NumPy and exact sums."""

from math import fsum

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from statsmodels.tools.numdiff import approx_fprime, approx_hess3

from mixedcog.numerics import stacked
from mixedcog.numerics.gamma import log_rising_ratio
from mixedcog.numerics.jet import Jet
from mixedcog.numerics.rules import MOST_PRODUCT_DIMENSIONS, ladder, normal_grid, panel_nodes
from mixedcog.numerics.tabulated import tabulated

VECTOR = np.array([0.5, -1.5, 2.0])
MATRIX = np.array([[1.0, -2.0, 0.5], [0.3, 0.0, 1.5]])
REPEATED = np.array([2, 0, 2, 1])

# Each operation on a jet, and on an array where that is spelt differently.
OPERATIONS = {
    "add": (lambda x: x + x**2.0 + 1.5 + VECTOR, None),
    "reflected": (lambda x: VECTOR + VECTOR * x, None),
    "subtract": (lambda x: -x - x[0] - 2.0, None),
    "multiply": (lambda x: x * x[::-1] * 3.0, None),
    "broadcast": (lambda x: (x[1] * VECTOR) * (x[0] + VECTOR) * x[2], None),
    "divide": (lambda x: x / x[1], None),
    "power": (lambda x: x**-0.7, None),
    "matrix": (lambda x: MATRIX @ x, None),
    "repeated index": (lambda x: x[REPEATED], None),
    "cumsum": (lambda x: x.cumsum(), None),
    "sum": (lambda x: x.sum(), None),
    "exp": (Jet.exp, np.exp),
    "log": (Jet.log, np.log),
    "gammaln": (Jet.gammaln, special.gammaln),
    "logsumexp": (lambda x: (x + 800.0).logsumexp() - 800.0, special.logsumexp),
    "concatenate": (
        lambda x: Jet.concatenate([x[1:], x.constant(4.0), x[:0], x[0] ** 2.0]),
        lambda x: np.r_[x[1:], 4.0, x[0] ** 2],
    ),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_jet_carries_exact_derivatives(name):
    on_jet, on_array = OPERATIONS[name]

    def curved(x):
        return x**1.5 * x[0]

    def function(x):
        return np.atleast_1d((on_array or on_jet)(curved(x)))

    at = np.array([0.8, 1.3, 0.6])
    jet = on_jet(curved(Jet.variables(at)))
    weights = np.linspace(-1, 2, len(jet))
    assert_allclose(jet.value, function(at), rtol=1e-12)
    jacobian = approx_fprime(at, function, centered=True).reshape(jet.jacobian.shape)
    assert_allclose(jet.jacobian, jacobian, rtol=1e-7, atol=1e-8)
    hessian = approx_hess3(at, lambda x: weights @ function(x))
    assert_allclose(jet.curvature(weights), hessian, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("k", [0, 1, 2, 7, 30, 1000])
def test_log_rising_ratio_equals_its_finite_sum(k):
    log_x = np.r_[-200, -30, np.linspace(-8, 12, 41), np.log([5.999, 6, 6.001]), 25, 50]
    ratios = np.arange(k) / np.exp(log_x)[:, None]
    shares = ratios / (1 + ratios)
    terms = np.log1p(ratios), -shares, shares / (1 + ratios)
    value, derivatives = log_rising_ratio(log_x, float(k))
    # Stirling's series is cut where its second derivative is good to about 1e-8.
    for found, term in zip((value, *derivatives()), terms, strict=True):
        assert_allclose(found, list(map(fsum, term)), rtol=1e-10, atol=1e-8)


def test_log_rising_ratio_takes_halves_and_any_memory_order():
    log_x = np.asfortranarray(np.linspace(-3, 5, 12).reshape(4, 3))
    before, x, k = log_x.copy(), np.exp(log_x), np.array([0.5, 3.0, 10.5])
    value, derivatives = log_rising_ratio(log_x, k)
    assert_allclose(value, special.gammaln(x + k) - special.gammaln(x) - k * log_x, atol=1e-9)
    assert_allclose(derivatives()[0], x * (special.psi(x + k) - special.psi(x)) - k, atol=1e-8)
    assert np.array_equal(log_x, before)


def integral(rule, log_function):
    nodes = rule.affine[:, 1:]
    return np.exp(rule.log_weights + log_function(nodes)).sum() * (2 * np.pi) ** (
        nodes.shape[1] / 2
    )


@pytest.mark.parametrize("unimodal", [True, False])
@pytest.mark.parametrize("dimensions", range(1, MOST_PRODUCT_DIMENSIONS + 1))
def test_rules_converge_on_a_density_that_is_not_the_standard_normal(dimensions, unimodal):
    rules = ladder(dimensions, unimodal)
    density = stats.multivariate_normal(np.full(dimensions, 0.2), 0.9 * np.eye(dimensions) + 0.1)
    errors = [abs(integral(rules[level], density.logpdf) - 1) for level in range(len(rules))]
    assert max(errors) < 0.02
    assert errors[-1] < 1e-6
    sizes = [len(rules[level]) for level in range(len(rules))]
    assert all(size <= rules.most_nodes(level) for level, size in enumerate(sizes))


@pytest.mark.parametrize("dimensions", [1, 2])
def test_grids_integrate_heavy_tails_and_two_modes(dimensions):
    def log_density(nodes):
        modes = [stats.multivariate_t(np.full(dimensions, at), df=4).logpdf(nodes) for at in (0, 4)]
        return np.logaddexp(*modes) - np.log(2)

    rules = ladder(dimensions, False)
    assert integral(rules[len(rules) - 1], log_density) == pytest.approx(1, abs=1e-7)


@pytest.mark.parametrize("spread", [0.0, 0.1, 1.0, 5.0, 40.0])
def test_normal_grid_averages_a_sigmoid(spread):
    nodes, weights = normal_grid(spread)
    found = stats.norm.cdf(0.7 + spread * nodes) @ weights
    assert found == pytest.approx(stats.norm.cdf(0.7 / np.hypot(1, spread)), abs=1e-7)


def test_panel_nodes_are_exact_to_degree_seven():
    edges, polynomial = np.array([-1.0, 0.2, 0.5, 3.0]), np.polynomial.Polynomial(np.arange(1, 9))
    nodes, weights = panel_nodes(edges)
    expected = [integrate.quad(polynomial, edges[k], edges[k + 1])[0] for k in range(3)]
    assert_allclose((polynomial(nodes) * weights).sum(axis=1), expected, rtol=1e-12)


@pytest.mark.parametrize("size", [1, 2, 3, 6])
def test_stacked_algebra_equals_numpy(size):
    rng = np.random.default_rng(size)
    roots, vectors = rng.normal(size=(7, size, size + 1)), rng.normal(size=(7, size))
    matrices, outer = roots @ roots.mT, rng.normal(size=(2, size))

    def stack(array):
        return np.moveaxis(array, 0, -1).copy()

    given = stack(matrices)
    inverse, log_determinant = stacked.invert(given)
    assert np.array_equal(given, stack(matrices))
    assert_allclose(inverse, stack(np.linalg.inv(matrices)), rtol=1e-8)
    assert_allclose(log_determinant, np.linalg.slogdet(matrices)[1], rtol=1e-8)
    assert_allclose(stacked.sandwich(outer[:, :, None], given), stack(outer @ matrices @ outer.T))
    assert_allclose(stacked.product(given, stack(roots)), stack(matrices @ roots))
    assert_allclose(stacked.apply(given, vectors.T), (matrices @ vectors[..., None])[..., 0].T)
    assert_allclose(stacked.add_identity(given, 2.0), stack(matrices + 2 * np.eye(size)))


@pytest.mark.parametrize("axis", [0, 1])
def test_log_sum_exp_neither_overflows_nor_underflows(axis):
    values = np.array([[1000.0, 999.0, -np.inf], [-2000.0, -2001.0, -2000.5]])
    total, shares = stacked.log_sum_exp(values, axis)
    assert_allclose(total, special.logsumexp(values, axis), rtol=1e-14)
    assert_allclose(shares, special.softmax(values, axis), rtol=1e-12, atol=1e-80)


def test_a_table_matches_the_function_with_far_fewer_calls():
    x, sizes = np.random.default_rng(0).normal(0, 3, (40, 2000)), []

    def function(values):
        sizes.append(values.size)
        return np.tanh(values / 2)

    assert_allclose(tabulated(function, x), np.tanh(x / 2), rtol=0, atol=1e-10)
    assert sum(sizes) < x.size / 10
    assert_allclose(tabulated(function, x[0, :3]), np.tanh(x[0, :3] / 2), rtol=0, atol=0)
