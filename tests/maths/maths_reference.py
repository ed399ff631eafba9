"""The likelihoods of the package, written again from their definitions with SciPy alone.

Nothing here is fast or adaptive. Parameters are the reported ones, by name, and ``eta`` has the
rows of the data on its last axis.
"""

import numpy as np
import pandas as pd
from scipy import special, stats
from scipy.interpolate import BSpline

# A range that starts above 0, so that a forgotten lower end shows.
LOW, HIGH = 2, 9
LEVELS = np.arange(LOW, HIGH + 1.0)


def column(data, name):
    """The design column of a term such as ``t:x``."""
    factors = [data[factor].to_numpy() for factor in name.split(":") if factor != "Intercept"]
    return np.prod([np.ones(len(data)), *factors], axis=0)


def linear(params, data, prefix):
    """The linear predictor of the coefficients named ``prefix:term``."""
    names = [name for name in params if name.startswith(f"{prefix}:")]
    terms = (params[name] * column(data, name.removeprefix(f"{prefix}:")) for name in names)
    return sum(terms, np.zeros(len(data)))


def error_sd(params):
    return params.get("sd(error)", 1.0)


def common_level(params, data):
    """The fixed part of ``y ~ t*x + offset(offset)``. A link's offset is in error SDs."""
    names = [name for name in ("Intercept", "t", "x", "t:x") if name in params]
    offset = error_sd(params) * data["offset"].to_numpy()
    return sum((params[name] * column(data, name) for name in names), offset)


def log_interval(law, lower, upper):
    """For a symmetric law, from whichever tail keeps its digits."""
    below = law.cdf(lower)
    chance = np.where(below < 0.5, law.cdf(upper) - below, law.sf(lower) - law.sf(upper))
    with np.errstate(divide="ignore"):
        return np.log(chance)


class Intervals:
    """Scores that stand for intervals of a latent variable, the two at the ends open."""

    def log_probability(self, params, data, eta, rule="score"):
        cuts = np.r_[-np.inf, self.cuts(params, data, rule), np.inf]
        position = np.searchsorted(LEVELS, data["y"])
        return log_interval(self.law(params, data, eta), cuts[position], cuts[position + 1])


class Thresholds(Intervals):
    def __init__(self, error):
        self.error = error

    def law(self, params, data, eta):
        return self.error(eta, error_sd(params))

    def cuts(self, params, data, rule):
        return [params[f"cut({k}|{k + 1})"] for k in range(LOW, HIGH)]

    log_density = Intervals.log_probability


class Continuous(Intervals):
    """``transform(y) = eta + error``; ``transform`` also gives its slope."""

    def law(self, params, data, eta):
        return stats.norm(eta, error_sd(params))

    def cuts(self, params, data, rule):
        if rule == "score":
            return self.transform(params, data, LEVELS[:-1] + 0.5)[0]
        latent = self.transform(params, data, LEVELS)[0]
        return (latent[:-1] + latent[1:]) / 2

    def log_density(self, params, data, eta):
        latent, slope = self.transform(params, data, data["y"].to_numpy())
        return self.law(params, data, eta).logpdf(latent) + np.log(slope)


class KnownShape(Continuous):
    def __init__(self, h, slope):
        self.h, self.slope = h, slope

    def transform(self, params, data, y):
        a, b = params["link(a)"], params["link(b)"]
        return (self.h(y) - a) / b, self.slope(y) / b


class BetaLink(Continuous):
    def transform(self, params, data, y):
        shapes = params["link(shape1)"], params["link(shape2)"]
        beta = stats.beta(*shapes, loc=LOW - 0.5, scale=HIGH - LOW + 1)
        return KnownShape(beta.cdf, beta.pdf).transform(params, data, y)


class SplineLink(Continuous):
    def __init__(self, knots):
        self.knots = knots

    def transform(self, params, data, y):
        knots = self.knots(data["y"])
        rises = [params[f"link(rise{k})"] for k in range(1, len(knots) + 2)]
        coefficients = np.cumsum([params["link(lowest)"], *rises])
        spline = BSpline(np.pad(knots, 3, "edge"), coefficients, 3)
        return spline(y), spline(y, 1)


class Normal(Continuous):
    def transform(self, params, data, y):
        return y, 1.0

    def law(self, params, data, eta):
        return stats.norm(eta, np.exp(linear(params, data, "log(sigma)")))


class StudentT(Normal):
    def law(self, params, data, eta):
        nu, sigma = (np.exp(linear(params, data, f"log({name})")) for name in ("nu", "sigma"))
        return stats.t(nu, eta, sigma)


class Tobit(Normal):
    def log_density(self, params, data, eta):
        law, y = self.law(params, data, eta), data["y"].to_numpy()
        return np.select([y == LOW, y == HIGH], [law.logcdf(y), law.logsf(y)], law.logpdf(y))


class Counts:
    """Binomial, or beta-binomial where there is a sigma. ``total`` names a column of totals."""

    def __init__(self, inverse_link, total=None):
        self.inverse_link, self.total = inverse_link, total

    def log_density(self, params, data, eta):
        y = data["y"].to_numpy()
        right, total = (y, data[self.total].to_numpy()) if self.total else (y - LOW, HIGH - LOW)
        chance = np.clip(self.inverse_link(eta), 1e-300, 1 - 1e-16)
        if "log(sigma):Intercept" not in params:
            return stats.binom.logpmf(right, total, chance)
        sigma = np.exp(linear(params, data, "log(sigma)"))
        return stats.betabinom.logpmf(right, total, chance / sigma, (1 - chance) / sigma)

    def log_probability(self, params, data, eta, rule="score"):
        return self.log_density(params, data, eta)


def normal_nodes(dimensions):
    """The trapezoid rule for a standard normal vector: nodes and log weights."""
    if dimensions == 0:
        return np.zeros((1, 0)), np.zeros(1)
    spacing = {1: 0.1, 2: 0.35, 3: 0.55}[dimensions]
    axis = spacing * np.arange(-(7 // spacing), 7 // spacing + 1)
    nodes = np.stack(np.meshgrid(*[axis] * dimensions), axis=-1).reshape(-1, dimensions)
    nodes = nodes[np.linalg.norm(nodes, axis=1) < 6.5]
    return nodes, (stats.norm.logpdf(nodes) + np.log(spacing)).sum(axis=1)


def covariance(params, effects):
    """Of the Gaussian effects. What is not a parameter is as in the identity matrix."""
    matrix = np.eye(len(effects))
    for i, j in zip(*np.triu_indices(len(effects)), strict=True):
        name = f"var({effects[i]})" if i == j else f"cov({effects[i]}, {effects[j]})"
        matrix[i, j] = matrix[j, i] = params.get(name, matrix[i, j])
    return matrix


def matrix_root(matrix):
    """Unlike a Cholesky factor, it exists at the boundary."""
    sizes, axes = np.linalg.eigh(matrix)
    return (axes * np.sqrt(np.maximum(sizes, 0))).T


def log_shares(params, subjects, labels):
    """Each subject's log probability of each component, (components, subjects)."""
    if f"mass({labels[-1]})" in params:
        masses = [params[f"mass({label})"] for label in labels[1:]]
        return np.log([1 - sum(masses), *masses])[:, None]
    odds = [linear(params, subjects, f"logit({label})") for label in labels]
    return special.log_softmax(odds, axis=0)


def log_joint(log_density, params, data, effects=(), labels=("all",)):
    """The log of each subject's likelihood in each component, times its probability.

    ``effects`` names the Gaussian effects and ``labels`` the components.
    """
    params = dict(params)
    fixed = common_level(params, data)
    nodes, log_weights = normal_nodes(len(effects))
    design = np.reshape([column(data, name) for name in effects], (len(effects), len(data)))
    random = nodes @ matrix_root(covariance(params, effects)) @ design
    belongs = pd.get_dummies(data["id"], dtype=float).to_numpy()
    by_component = []
    for label in labels:
        by_row = log_density(params, data, fixed + linear(params, data, label) + random)
        by_node = np.maximum(by_row, -1e4) @ belongs + log_weights[:, None]
        by_component.append(special.logsumexp(by_node, axis=0))
    return by_component + log_shares(params, data.drop_duplicates("id"), labels)
