"""Bias and coverage of the two-step analysis of classes, beside regression on the likeliest class.

Run ``python benchmarks/two_step.py [samples]``.
"""

import sys

import numpy as np
import pandas as pd
import statsmodels.api as sm
from common import markdown_table, publish
from scipy.special import expit

import mixedcog as mc

SAMPLES, SUBJECTS = 400, 500
EFFECTS = [
    "Predictor: log odds ratio",
    "Normal outcome: difference",
    "Binary outcome: log odds ratio",
]
TRUTH = np.array([1.0, 1.0, 1.5])
# The search for other maxima would take nine tenths of the time, so fits start near the truth.
START = {"class2:t": -0.9, "mass(class2)": 0.3, "var(Intercept)": 1.0}


def sample(seed: int) -> pd.DataFrame:
    """Four visits of a stable class and a declining one."""
    rng, n = np.random.default_rng(seed), SUBJECTS
    x = rng.integers(2, size=n)
    declines = rng.random(n) < expit(-1.2 + TRUTH[0] * x)
    people = pd.DataFrame(
        {
            "id": np.arange(n),
            "x": x,
            "z": TRUTH[1] * declines + (1 + 0.3 * declines) * rng.normal(size=n),
            "ill": (rng.random(n) < expit(-1.5 + TRUTH[2] * declines)).astype(int),
        }
    )
    subject, t = np.repeat(np.arange(n), 4), np.tile(np.arange(4.0), n)
    y = rng.normal(size=n)[subject] - 0.88 * declines[subject] * t + rng.normal(size=4 * n)
    return people.iloc[subject].assign(t=t, y=y).reset_index(drop=True)


def analyse(seed: int) -> tuple[float, np.ndarray]:
    """The entropy, and each method's estimates and standard errors: (methods, effects, 2)."""
    data, mixing = sample(seed), mc.LatentClasses(2, varying="t")
    model = mc.mixed_gamlss("y ~ t + (1|id)", data, family="normal", mixing=mixing)
    start = {name: START.get(name, 0.0) for name in model.parameters.names}
    fit = model.fit_quietly(start, cov_type="robust")
    analyses = fit.class_predictors("x"), fit.class_outcome("z"), fit.class_outcome("ill")
    people, assigned = data.groupby("id").first(), fit.most_likely_class.cat.codes.astype(float)
    naive = (
        sm.Logit(assigned, sm.add_constant(people["x"])).fit(disp=0),
        sm.OLS(people["z"], sm.add_constant(assigned)).fit(cov_type="HC1"),
        sm.Logit(people["ill"], sm.add_constant(assigned)).fit(disp=0),
    )
    sign = np.sign(fit.params["class1:t"] - fit.params["class2:t"])
    found = [[(sign * x.params.iloc[1], x.bse.iloc[1]) for x in each] for each in (analyses, naive)]
    return fit.entropy, np.array(found)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else SAMPLES
    entropies, results = zip(*map(analyse, range(count)), strict=True)
    estimates, errors = np.moveaxis(np.array(results), -1, 0)
    covers = np.abs(estimates - TRUTH) < 1.959964 * errors
    rows = [
        [
            effect,
            method,
            f"{TRUTH[k]:g}",
            f"{estimates[:, m, k].mean():.3f}",
            f"{estimates[:, m, k].std():.3f}",
            f"{errors[:, m, k].mean():.3f}",
            f"{covers[:, m, k].mean():.1%}",
        ]
        for k, effect in enumerate(EFFECTS)
        for m, method in enumerate(["Two-step", "Most likely class"])
    ]
    header = [
        "Effect",
        "Method",
        "Truth",
        "Mean estimate",
        "Its SD",
        "Mean SE",
        "95% interval covers",
    ]
    note = (
        f"{count} samples of {SUBJECTS} subjects, with a mean entropy of {np.mean(entropies):.2f}. "
        "The classes' fits start near the truth, and have robust standard errors."
    )
    publish("two_step", [markdown_table(header, rows), note], count >= SAMPLES)
