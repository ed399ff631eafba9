"""How often 95% intervals for variances and covariances cover, at and near a boundary.

Run ``python benchmarks/variance_coverage.py [samples]``.
"""

import sys
import time

import numpy as np
import pandas as pd

import mixedcog as mc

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


def study(case: tuple[str, int, float, float, int], samples: int) -> str:
    """One line of the table. Coverage is among the fits that gave an interval."""
    link, n, sd, correlation, idle = case
    formula = " + ".join(["y ~ t", *(f"x{k}" for k in range(idle)), "(t|id)"])
    truth, covered, at_boundary = np.array([1.0, correlation * sd, sd**2]), [], []
    start = time.process_time()
    for seed in range(samples):
        data = sample(link, n, sd, correlation, seed)
        fit = mc.latent_process(formula, data, link=link).fit_quietly()
        lower, upper = fit.conf_int().loc[TERMS].to_numpy().T
        covered.append(np.where(np.isnan(lower), np.nan, (lower <= truth) & (truth <= upper)))
        at_boundary.append(any(kind == "boundary" for kind, _ in fit.findings))
    table = pd.DataFrame(covered)
    cells = [" ".join(f"{x:.1%}" for x in part.mean()) for part in (table, table[at_boundary])]
    seconds = (time.process_time() - start) / samples
    row = [*case, cells[0], sum(at_boundary), cells[1], table.isna().sum().sum(), f"{seconds:.2f}"]
    return f"| {' | '.join(map(str, row))} |"


if __name__ == "__main__":
    print(f"Coverage is of {', '.join(TERMS)}.\n")
    print(
        "| Link | Subjects | Slope SD | Correlation | Covariates | Coverage | Boundary fits "
        "| Their coverage | Intervals withheld | CPU s a sample |\n" + "|---" * 10 + "|"
    )
    for each in CASES:
        print(study(each, int(sys.argv[1]) if sys.argv[1:] else 300), flush=True)
