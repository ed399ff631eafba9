"""Every link and family, every mixing distribution, and data and parameters to try them on."""

from dataclasses import dataclass, field
from functools import cache

import maths_reference as reference
import numpy as np
import pandas as pd
from maths_reference import HIGH, LOW
from scipy import special, stats

import mixedcog as mc


@cache
def small_cohort(n_subjects, noise=1.0):
    """Two groups of subjects with random slopes, 1 to 6 visits and heavy-tailed noise."""
    rng = np.random.default_rng(2)
    visits = 1 + (np.arange(n_subjects) + 2) % 6
    subjects = pd.DataFrame(
        {
            "id": np.arange(n_subjects),
            "x": np.arange(n_subjects) // 2 % 2,
            "z": rng.normal(1, 1, n_subjects),
            "repeats": rng.integers(1, 4, n_subjects),
            "sampling": rng.uniform(5, 20, n_subjects),
        }
    )
    second = rng.random(n_subjects) < special.expit(0.8 * subjects["z"] - 1.4)
    effects = rng.normal(0, [0.5, 0.4], (n_subjects, 2)) + np.outer(second, [-1.8, -0.3])
    data = subjects.loc[subjects.index.repeat(visits)].reset_index(drop=True)
    data["t"] = t = rng.uniform(-1, 2, len(data))
    data["q"] = t**2 / 3
    data["offset"] = rng.normal(0.1, 0.1, len(data))
    data["total"] = rng.integers(HIGH, HIGH + 4, len(data))
    intercept, slope = effects[data["id"]].T
    eta = 0.7 + intercept + (slope - 0.2) * t + 0.3 * data["x"] + data["offset"]
    error = 0.55 * noise * rng.standard_t(3, len(data))
    data["y"] = np.clip(np.round((LOW + HIGH) / 2 + 1.2 * (eta + error)), LOW, HIGH)
    return data


@dataclass(frozen=True)
class Block:
    """A link or a family: its reference, its options, and values of its own parameters."""

    reference: object
    options: dict
    params: dict
    response: str = "y"

    @property
    def is_link(self):
        return "family" not in self.options


def _threshold(name, error):
    cuts = [-2.1, -1.6, -0.8, -0.3, 0.4, 1.2, 1.7]
    params = {f"cut({k}|{k + 1})": cut for k, cut in enumerate(cuts, LOW)}
    return Block(reference.Thresholds(error), {"link": mc.links.Threshold(name)}, params)


def _known_shape(link, h, slope):
    params = {"link(a)": h(5.5), "link(b)": 1.6 * slope(5.5)}
    return Block(reference.KnownShape(h, slope), {"link": link}, params)


def _splines(link, knots):
    rises = {f"link(rise{k})": rise for k, rise in enumerate([0.4, 1.1, 0.8, 1.3, 0.6], 1)}
    return Block(reference.SplineLink(knots), {"link": link}, {"link(lowest)": -2.0} | rises)


def _family(model, family, intercept, response="y", **scales):
    """``scales`` maps sigma and nu to their coefficients; ``link`` passes through."""
    options = {"family": family, "link": scales.pop("link", None)}
    params = {"Intercept": intercept}
    for scale, coefficients in scales.items():
        options[scale] = " + ".join(["1", *list(coefficients)[1:]])
        params |= {f"log({scale}):{term}": value for term, value in coefficients.items()}
    return Block(model, options, params, response)


_LOGIT = reference.Counts(special.expit)
_PROBIT = reference.Counts(stats.norm.cdf)
_CLOGLOG = reference.Counts(stats.gumbel_l.cdf)
_SD, _SD_FORMULA = {"Intercept": 0.4}, {"Intercept": 0.3, "t": 0.15, "x": -0.1}
_DISPERSION = {"Intercept": -2.0}

BLOCKS = {
    "probit thresholds": _threshold("probit", stats.norm),
    "logit thresholds": _threshold("logit", stats.logistic),
    "linear": _known_shape("linear", lambda y: y, lambda y: 1.0),
    "sqrt": _known_shape(
        "sqrt",
        lambda y: np.sqrt(HIGH + 1) - np.sqrt(HIGH + 1 - y),
        lambda y: 0.5 / np.sqrt(HIGH + 1 - y),
    ),
    "log": _known_shape("log", lambda y: -np.log(HIGH + 1 - y), lambda y: 1 / (HIGH + 1 - y)),
    "decreasing Transform": _known_shape(
        mc.links.Transform(lambda y: -(y**2), lambda y: -2 * y, lambda h: np.sqrt(-h)),
        lambda y: y**2,
        lambda y: 2 * y,
    ),
    "beta": Block(
        reference.BetaLink(),
        {"link": "beta"},
        {"link(a)": 0.4, "link(b)": 0.2, "link(shape1)": 1.4, "link(shape2)": 0.8},
    ),
    "quantile splines": _splines(
        mc.links.Splines(4), lambda y: np.r_[LOW, np.quantile(y, [1 / 3, 2 / 3]), HIGH]
    ),
    "equal splines": _splines(mc.links.Splines(4, "equal"), lambda y: np.linspace(LOW, HIGH, 4)),
    "normal": _family(reference.Normal(), "normal", 5.5, sigma=_SD),
    "normal, sigma": _family(reference.Normal(), "normal", 5.5, sigma=_SD_FORMULA),
    "t": _family(reference.StudentT(), "t", 5.5, sigma=_SD, nu={"Intercept": 1.0}),
    "t, sigma, nu": _family(
        reference.StudentT(), "t", 5.5, sigma=_SD_FORMULA, nu={"Intercept": 1.5, "t": -0.3}
    ),
    "tobit": _family(reference.Tobit(), "tobit", 5.5, sigma=_SD),
    "tobit, sigma": _family(reference.Tobit(), "tobit", 5.5, sigma=_SD_FORMULA),
    "binomial": _family(_LOGIT, "binomial", 0.2),
    "binomial, probit": _family(_PROBIT, "binomial", 0.2, link="probit"),
    "binomial, cloglog": _family(_CLOGLOG, "binomial", -0.2, link="cloglog"),
    "betabinomial, cbind": _family(
        reference.Counts(special.expit, "total"),
        "betabinomial",
        0.2,
        "cbind(y, total - y)",
        sigma=_DISPERSION,
    ),
    "betabinomial, sigma": _family(_LOGIT, "betabinomial", 0.2, sigma=_DISPERSION | {"t": 0.5}),
    "betabinomial, probit": _family(_PROBIT, "betabinomial", 0.2, link="probit", sigma=_DISPERSION),
    "betabinomial, cloglog": _family(
        _CLOGLOG, "betabinomial", -0.2, link="cloglog", sigma=_DISPERSION
    ),
}
LINKS = [name for name, block in BLOCKS.items() if block.is_link]


@dataclass(frozen=True)
class Mixing:
    """A bar term and options, the Gaussian effects they imply, and values of their parameters.

    ``means`` holds each component's own coefficients, its intercept relative to the first's.
    """

    bar: str
    effects: tuple = ()
    params: dict = field(default_factory=dict)
    options: dict = field(default_factory=dict)
    means: dict = field(default_factory=lambda: {"all": {}})


_INTERCEPT = {"var(Intercept)": 0.2}
_SLOPE = _INTERCEPT | {"cov(Intercept, t)": -0.04, "var(t)": 0.06}
_CURVE = {"var(Intercept)": 0.08, "cov(Intercept, t)": -0.02, "var(t)": 0.04}
_CURVE |= {"cov(Intercept, q)": 0.01, "cov(t, q)": -0.01, "var(q)": 0.05}
_LINES = [{"Intercept": 0, "t": -0.1}, {"Intercept": -0.9, "t": -0.4}, {"Intercept": 0.6, "t": 0.2}]

MIXINGS = {
    "no effects": Mixing("", options={"groups": "id"}),
    "one effect": Mixing("+ (1|id)", ("Intercept",), _INTERCEPT),
    "two effects": Mixing("+ (t|id)", ("Intercept", "t"), _SLOPE),
    "uncorrelated": Mixing("+ (t||id)", ("Intercept", "t"), _INTERCEPT | {"var(t)": 0.06}),
    "three effects": Mixing("+ (t + q|id)", ("Intercept", "t", "q"), _CURVE),
    "points": Mixing(
        "+ (t|id)",
        params={"mass(point2)": 0.3, "mass(point3)": 0.15},
        options={"mixing": mc.MassPoints(3)},
        means={f"point{k}": line for k, line in enumerate(_LINES, 1)},
    ),
    "classes": Mixing(
        "+ (t|id)",
        ("Intercept", "t"),
        _SLOPE | {"mass(class2)": 0.35},
        {"mixing": mc.LatentClasses(2)},
        {"class1": _LINES[0], "class2": _LINES[1]},
    ),
    "classes, membership, varying": Mixing(
        "+ (1|id)",
        ("Intercept",),
        _INTERCEPT | {"logit(class2):Intercept": -1.2, "logit(class2):z": 0.6},
        {"mixing": mc.LatentClasses(2, membership="z", varying="t + x")},
        {"class1": _LINES[0] | {"x": 0.4}, "class2": _LINES[1] | {"x": 0.1}},
    ),
    "classes, common intercept, no effects": Mixing(
        "",
        params={"mass(class2)": 0.35},
        options={"mixing": mc.LatentClasses(2, varying="0 + t"), "groups": "id"},
        means={"class1": {"t": 0.1}, "class2": {"t": -0.5}},
    ),
}


class Case:
    """A model from the package, its reference likelihood, and parameters away from the maximum."""

    def __init__(self, block, mixing, data, **options):
        self.block, self.mixing, self.data = BLOCKS[block], MIXINGS[mixing], data
        build = mc.latent_process if self.block.is_link else mc.mixed_gamlss
        formula = f"{self.block.response} ~ t*x + offset(offset) {self.mixing.bar}"
        options |= self.block.options | self.mixing.options
        if self.block.response == "y":
            options["score_range"] = (LOW, HIGH)
        self.model = build(formula, data, **options)

        stated = self._stated_parameters()
        if options.get("latent_scale") == "intercept":
            del stated["var(Intercept)"]
            stated["sd(error)"] = 2.5
        assert sorted(stated) == sorted(self.model.parameters.names)
        self.params = pd.Series(stated)[self.model.parameters.names]

    def _stated_parameters(self):
        common = {"t": -0.3, "x": 0.35, "t:x": 0.1} | self.block.params | self.mixing.params
        own = {
            f"{label}:{term}": value + (term == "Intercept") * common.get("Intercept", 0)
            for label, means in self.mixing.means.items()
            for term, value in means.items()
            if not (self.block.is_link and term == "Intercept" and value == 0)
        }
        varying = next(iter(self.mixing.means.values()))
        return {name: value for name, value in common.items() if name not in varying} | own

    def log_joint(self, params, log_density=None):
        log_density = log_density or self.block.reference.log_density
        return reference.log_joint(
            log_density, params, self.data, self.mixing.effects, list(self.mixing.means)
        )

    def loglikeobs(self, params, log_density=None):
        """By brute force, unweighted."""
        return special.logsumexp(self.log_joint(params, log_density), axis=0)

    def at_stated_parameters(self):
        """Results that have taken no step."""
        return self.model.fit_quietly(self.params, maxiter=0)
