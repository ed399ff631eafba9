"""Simulated data sets that are hard to fit, drawn without the library's own code."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from common import FAMILIES, LINKS
from numpy.typing import NDArray
from scipy import special, stats

import mixedcog as mc

Array = NDArray[np.float64]

MODELS = (*LINKS, "threshold-logit", *FAMILIES)
RANDOM_TERMS = {"(1|id)": 0.25, "(t|id)": 0.6, "(t||id)": 0.11, "(t + I(t^2)|id)": 0.04}


@dataclass(frozen=True)
class Case:
    """Data, the model to fit, and the true values of the parameters that have one."""

    model: str
    formula: str
    data: pd.DataFrame
    score_range: tuple[int, int] | None
    mixing: Any
    truth: dict[str, float]
    options: dict[str, Any] = field(default_factory=dict)
    fit_options: dict[str, Any] = field(default_factory=dict)

    def build(self) -> Any:
        """The unfitted model."""
        options = {"score_range": self.score_range, "mixing": self.mixing} | self.options
        if self.model in FAMILIES:
            return mc.mixed_gamlss(self.formula, self.data, family=self.model, **options)
        link = mc.links.Threshold("logit") if self.model == "threshold-logit" else self.model
        return mc.latent_process(self.formula, self.data, link=link, **options)


def _visits(rng: np.random.Generator, size: int, most_subjects: int) -> pd.DataFrame:
    n = round(np.exp(rng.uniform(np.log(20), np.log(most_subjects))))
    most = rng.choice([2, 4, 8], p=[0.25, 0.35, 0.4]) if size < 3 else 8
    counts = rng.integers(1, most + 1, n)
    subject = np.repeat(np.arange(n), counts)
    wave = np.arange(len(subject)) - np.repeat(counts.cumsum() - counts, counts)
    time = rng.uniform(0, 1, n)[subject] + (1.6 * wave + rng.uniform(0, 0.4, len(wave))) / most
    return pd.DataFrame({"id": subject, "t": time - 1, "x": rng.integers(0, 2, n)[subject]})


def _covariance(rng: np.random.Generator, size: int, correlated: bool) -> Array:
    """Tiny, ordinary and huge variances, in units of the error's, and correlations near 1."""
    sd = rng.choice([0.02, 0.5, 1.5, 5.0], size, p=[0.15, 0.3, 0.4, 0.15]) / [1, 1.5, 4][:size]
    rho = rng.choice([0.0, -0.5, 0.5, 0.99, -0.99]) * correlated
    lags = np.abs(np.subtract.outer(np.arange(size), np.arange(size)))
    return np.asarray(rho**lags * np.outer(sd, sd))


def _scores(
    rng: np.random.Generator, model: str, eta: Array, top: int, truth: dict[str, float]
) -> Array:
    """Scores with up to 60% at the ceiling. Adds the link's or family's parameters to ``truth``."""
    ceiling, size = rng.choice([0.03, 0.25, 0.6]), len(eta)
    error = rng.logistic(size=size) if model == "threshold-logit" else rng.normal(size=size)
    latent = eta + error
    low, high = np.quantile(latent, [0.005, 1 - ceiling])
    if model.startswith("threshold"):
        gaps = rng.gamma(0.7, size=top - 1) * np.linspace(0.3, 2, top - 1)
        cuts = low + (high - low) * np.r_[0, gaps.cumsum() / gaps.sum()]
        y = cuts.searchsorted(latent)
        seen = np.unique(y)
        truth |= {f"cut({a}|{b})": cuts[a] for a, b in pairwise(seen)}
        return np.asarray(y, dtype=float)
    if model.endswith("binomial"):
        truth["Intercept"] = special.logit(ceiling ** (1 / top))
        chance = special.expit(eta + truth["Intercept"]).clip(1e-12, 1 - 1e-12)
        if model == "betabinomial":
            sigma = rng.choice([1e-4, 0.02, 0.3])
            truth["log(sigma):Intercept"] = np.log(sigma)
            chance = rng.beta(chance / sigma, (1 - chance) / sigma)
        return np.asarray(rng.binomial(top, chance), dtype=float)
    if model == "t":
        nu = rng.choice([2.0, 5.0, 50.0])
        truth["log(nu):Intercept"], latent = np.log(nu), eta + rng.standard_t(nu, size)
    if model in ("normal", "t", "tobit"):
        truth |= {"Intercept": 0.0, "log(sigma):Intercept": 0.0}
        return (
            latent
            if model != "tobit"
            else np.clip(latent, np.floor(low), max(np.ceil(high), np.floor(low) + 1))
        )
    if model == "linear":
        truth |= {"link(a)": 20.0, "link(b)": 3.0}
        return 20 + 3 * latent
    shapes = {"sqrt": (1, 0.5), "log": (1, 0.1)}.get(model, rng.uniform(0.2, 1.6, 2))
    ends = stats.beta.cdf(np.array([1, top]) / (top + 1), *shapes)
    shaped = (ends[0] + (latent - low) / (high - low) * (ends[1] - ends[0])).clip(0, 1)
    return np.asarray(np.floor(stats.beta.ppf(shaped, *shapes) * (top + 1)).clip(0, top))


@dataclass
class Draft:
    """A data set before its scores are drawn, to which a further part may be added."""

    rng: np.random.Generator
    data: pd.DataFrame
    level: Array
    formula: str
    #: Each test's name, and what it adds to the level.
    tests: dict[str, Array | float] = field(default_factory=lambda: {"y": 0.0})
    options: dict[str, Any] = field(default_factory=dict)
    fit_options: dict[str, Any] = field(default_factory=dict)
    #: Whether to fit Gaussian effects, even if the true ones are a mixture.
    is_gaussian: bool = False


def hard_case(
    seed: int, models: tuple[str, ...] = MODELS, part: Callable[[Draft], None] | None = None
) -> Case:
    """The data set with this number, perhaps with a further part."""
    rng = np.random.default_rng([2026, seed])
    model = models[seed % len(models)]
    mixing = rng.choice(["gaussian", "points", "classes"], p=[0.82, 0.12, 0.06])
    term = str(rng.choice(list(RANDOM_TERMS), p=list(RANDOM_TERMS.values())))
    # The t family's grids make three effects, or classes, cost as much as hundreds of other cases.
    if "^" in term and (model == "t" or mixing != "gaussian"):
        term = "(t|id)"
    if model == "t" and mixing == "classes":
        term = "(1|id)"
    names = ["Intercept", "t", "I(t ** 2)"][: 1 + ("t" in term[:2]) + ("^" in term)]
    is_costly = bool(part) or model == "t" or mixing == "classes" or len(names) == 3
    data = _visits(rng, len(names), 400 if is_costly else 2000)

    truth = {"t": rng.normal(-1, 0.5), "x": rng.normal(0.5, 0.5), "t:x": rng.normal(0, 0.2)}
    eta = truth["t"] * data["t"] + (truth["x"] + truth["t:x"] * data["t"]) * data["x"]
    n, covariance = data["id"].max() + 1, _covariance(rng, len(names), "||" not in term)
    effects = rng.multivariate_normal(np.zeros(len(names)), covariance, n) * (mixing != "points")
    count = int(rng.integers(2, 5 if mixing == "points" else 3))
    points = np.r_[np.zeros((1, len(names))), rng.normal(0, 2, (count - 1, len(names)))]
    masses = np.sort(rng.dirichlet(np.full(count, 3.0)))[::-1]
    if mixing != "gaussian":
        effects += points[rng.choice(count, n, p=masses)]
    eta += (np.vander(data["t"], len(names), increasing=True) * effects[data["id"]]).sum(axis=1)

    top = int(rng.choice([3, 5, 15, 30] if model[:3] in ("thr", "bin") else [15, 30, 60]))
    draft = Draft(rng, data, eta.to_numpy(copy=True), f"t*x + {term}")
    if part:
        part(draft)
    scores = {
        name: _scores(rng, model, draft.level + own, top, truth)
        for name, own in draft.tests.items()
    }
    y = np.concatenate(list(scores.values()))
    for a, name in enumerate(names):
        truth[f"var({name})"] = covariance[a, a]
        truth |= {f"cov({names[b]}, {name})": covariance[a, b] for b in range(a)}
    mixture = {"points": mc.MassPoints(count), "classes": mc.LatentClasses(count)}.get(mixing)
    mixture = None if draft.is_gaussian else mixture
    for label, point, mass in zip(
        mixture.component_names if mixture else [], points, masses, strict=False
    ):
        truth |= {f"{label}:{x}": truth.get(x, 0.0) + u for x, u in zip(names, point, strict=True)}
        truth[f"mass({label})"] = mass

    score_range = {"normal": None, "t": None, "linear": None}.get(model, (0, top))
    if model == "tobit":
        score_range = int(np.floor(y.min())), int(np.ceil(y.max()))
    formula, data = f"{' + '.join(scores)} ~ {draft.formula}", draft.data.assign(**scores)
    return Case(model, formula, data, score_range, mixture, truth, draft.options, draft.fit_options)
