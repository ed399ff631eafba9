"""Small fits of every link, family and mixing distribution."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import mixedcog as mc

RANGE = (0, 10)
FORMULA = "y ~ t*x + (t|id)"
SQUARE = mc.links.Transform(lambda y: (y + 1) ** 2, lambda y: 2 * y + 2, lambda h: np.sqrt(h) - 1)

MODELS = {
    "threshold": {"link": "threshold"},
    "logit threshold": {"link": mc.links.Threshold("logit"), "latent_scale": "intercept"},
    "linear": {"link": "linear"},
    "sqrt": {"link": "sqrt"},
    "log": {"link": "log"},
    "transform": {"link": SQUARE},
    "beta": {"link": "beta"},
    "splines": {"link": "splines"},
    "normal": {"family": "normal", "sigma": "t"},
    "t": {"family": "t", "formula": "y ~ t*x + (1|id)"},
    "tobit": {"family": "tobit", "sigma": "x"},
    "binomial": {"family": "binomial"},
    "cloglog": {"family": "binomial", "link": "cloglog"},
    "betabinomial": {"family": "betabinomial"},
    "cbind": {
        "family": "binomial",
        "formula": "cbind(y, n - y) ~ t*x + (t|id)",
        "score_range": None,
    },
    "fractional beta": {"link": "beta", "formula": "fraction ~ t*x + (t|id)"},
    "no effects": {"link": "threshold", "formula": "y ~ t*x + offset(z/10)"},
    "binomial points": {"family": "binomial", "mixing": mc.MassPoints(3)},
    "sqrt points": {"link": "sqrt", "mixing": mc.MassPoints(3)},
    "beta classes": {"link": "beta", "mixing": mc.LatentClasses(2, membership="z")},
    "threshold classes": {
        "link": "threshold",
        "formula": "y ~ t*x + (1|id)",
        "mixing": mc.LatentClasses(2, varying="t"),
    },
}


@cache
def visits(n_subjects=200):
    """Two groups of subjects with random slopes, four visits each and a ceiling."""
    rng = np.random.default_rng(3)
    z, x = rng.normal(size=n_subjects), rng.integers(0, 2, n_subjects)
    is_low = rng.random(n_subjects) < expit(z - 1)
    effects = rng.normal(0, [0.6, 0.35], (n_subjects, 2)) - np.outer(is_low, [2.2, 0.3])
    subject = np.repeat(np.arange(n_subjects), 4)
    t = rng.uniform(0, 3, len(subject))
    eta = 2 + 0.7 * x[subject] + effects[subject, 0] + (effects[subject, 1] - 0.6) * t
    y = rng.binomial(10, expit(eta + rng.normal(0, 0.5, len(t))))
    data = pd.DataFrame({"id": subject, "t": t, "x": x[subject], "z": z[subject], "y": y})
    fraction = np.clip(y + rng.uniform(-0.5, 0.5, len(y)), *RANGE)
    return data.assign(n=10 + subject % 3, fraction=fraction)


def model_of(name, data=None, **changes):
    options = {"formula": FORMULA, "score_range": RANGE} | MODELS[name] | changes
    build = mc.mixed_gamlss if "family" in options else mc.latent_process
    return build(options.pop("formula"), visits() if data is None else data, **options)


@cache
def fit(name):
    return model_of(name).fit_quietly()


def grid():
    return pd.DataFrame({"t": [0.0, 1.5, 3.0], "x": [1, 0, 0], "z": [0.0, -1.0, 1.0], "n": 12})
