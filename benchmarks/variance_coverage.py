"""How often 95% intervals for variances and covariances cover, at and near a boundary."""

import argparse

import numpy as np
import pandas as pd
from common import markdown_table, progress, publish

import mixedcog as mc

SAMPLES = 300
TERMS = ["var(Intercept)", "cov(Intercept, t)", "var(t)"]
# The link, the subjects, the slope's SD, its correlation with the level, and idle covariates.
CASES = [
    ("threshold", 20, 0.5, 0.3, 0),
    ("threshold", 100, 0.3, 0.3, 0),
    ("threshold", 50, 0.5, 1.0, 0),
    ("threshold", 50, 0.0, 0.0, 0),
    ("linear", 20, 0.5, 0.3, 5),
    ("linear", 100, 0.3, 0.0, 0),
    ("linear", 100, 0.45, -0.3, 0),
    ("linear", 100, 1.0, -0.3, 0),
]


def sample(link: str, n: int, sd: float, correlation: float, seed: int) -> pd.DataFrame:
    """Five visits of subjects whose level has an SD of 1, as the error has."""
    rng = np.random.default_rng([seed, n])
    subject, t = np.repeat(np.arange(n), 5), np.tile(np.linspace(0, 2, 5), n)
    level, other = rng.normal(size=(2, n))
    slope = sd * (correlation * level + np.sqrt(1 - correlation**2) * other)
    y = level[subject] + (slope[subject] - 0.5) * t + rng.normal(size=5 * n)
    if link == "threshold":
        y = np.digitize(y, [-2.0, -1.0, 0.0, 1.0])
    idle = {f"x{k}": rng.normal(size=n)[subject] for k in range(5)}
    return pd.DataFrame({"id": subject, "t": t, "y": y, **idle})


def row(case: tuple[str, int, float, float, int], samples: int) -> list[str]:
    """One line of the table. An interval that is withheld counts as a miss."""
    link, n, sd, correlation, idle = case
    formula = " + ".join(["y ~ t", *(f"x{k}" for k in range(idle)), "(t|id)"])
    truth, covered, at_boundary = np.array([1.0, correlation * sd, sd**2]), [], []
    for seed in range(samples):
        data = sample(link, n, sd, correlation, seed)
        fit = mc.latent_process(formula, data, link=link).fit_quietly()
        lower, upper = fit.conf_int().loc[TERMS].to_numpy().T
        covered.append((lower <= truth) & (truth <= upper))
        at_boundary.append(any(kind == "boundary" for kind, _ in fit.findings))
    design = [link + f", {idle} covariates" * bool(idle), str(n), f"{sd:g}", f"{correlation:g}"]
    cells = [*design, *(f"{x:.1%}" for x in (np.mean(at_boundary), *np.mean(covered, axis=0)))]
    progress(" | ".join(cells))
    return cells


def main() -> None:
    """Publish the table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=SAMPLES)
    samples = parser.parse_args().samples
    header = ["Link", "Subjects", "SD of slopes", "Correlation", "On a boundary", *TERMS]
    caption = (
        f"Coverage of 95% intervals in {samples} samples with five visits. Levels and errors have "
        "an SD of 1. An interval that is left blank counts as a miss."
    )
    table = markdown_table(header, [row(case, samples) for case in CASES])
    publish("variance_coverage", [caption, table], complete=samples >= SAMPLES)


if __name__ == "__main__":
    main()
