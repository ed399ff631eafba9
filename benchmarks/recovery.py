"""Does the mass-point search find the best maximum, and do its intervals cover?

Part one sets the default search against random starts, on PAQUID scores other than the MMSE.
Part two fits data simulated from known points.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import ROOT, argument_parser, markdown_table, progress, publish, verdict
from scipy import special, stats

import mixedcog as mc

FAMILIES = ("normal", "t", "binomial", "betabinomial")
SCORES = {"BVRT": (0, 15), "IST": (0, 40), "CESD": (0, 60)}
SIZES = (3, 6)
STARTS = 200
TOLERANCE = 0.01

SAMPLES = 100
SUBJECTS, VISITS, ITEMS = 300, 5, 30
MASSES = np.array([0.5, 0.3, 0.2])
POINTS = np.array([[2.0, -0.2], [1.0, -0.5], [0.0, -0.1]])
EFFECTS = pd.Series({"x": 0.4, "t:x": -0.1})
ERROR_SD, DEGREES_OF_FREEDOM, DISPERSION = 0.5, 5, 0.03


def random_start(model: Any, gaussian: Any, pooled: Any, rng: np.random.Generator) -> pd.Series:
    """Points scattered up to three times as widely as Gaussian effects, with random masses.

    The other parameters lie between those of the Gaussian fit and of a fit with one point.
    """
    start = pd.Series(np.nan, index=model.parameters.names)
    shared = pooled.params.index.intersection(gaussian.params.index)
    start[shared] = pooled.params[shared] + rng.random() * (gaussian.params - pooled.params)[
        shared
    ].clip(-2, 2)
    is_mass = start.index.str.startswith("mass(")
    size = is_mass.sum() + 1
    start[is_mass] = rng.dirichlet(np.full(size, 2.0))[1:]
    centre, covariance = gaussian.fe_params[["Intercept", "t"]], gaussian.cov_re
    points = rng.multivariate_normal(centre, rng.uniform(1, 3) ** 2 * covariance, size)
    start[start.isna()] = points.ravel()
    return start


def search_rows(paquid: pd.DataFrame, score: str, family: str, options: Any) -> list[list[str]]:
    """For each number of points, the default search against the best of the random starts."""
    formula = f"{score} ~ t*CEP + (t|ID)"
    settings = {"family": family, "score_range": SCORES[score]}
    gaussian = mc.mixed_gamlss(formula, paquid, **settings).fit_quietly()
    one_point = mc.mixed_gamlss(formula, paquid, mixing=mc.MassPoints(1), **settings)
    pooled, rows = one_point.fit_quietly(), []
    for size in options.sizes:
        model = one_point.with_components(size)
        fit = partial(model.fit_quietly, cov_type="nonrobust")
        ours, rng = fit().llf, np.random.default_rng(size)
        starts = (random_start(model, gaussian, pooled, rng) for _ in range(options.starts))
        maxima = np.array([each.llf for each in map(fit, starts) if each.converged])
        excess = maxima.max(initial=-np.inf) - ours
        reached = (maxima > ours - TOLERANCE).sum()
        figures = [f"{ours:.3f}", f"{round(excess, 3) + 0.0:+.3f}", str(len(maxima)), str(reached)]
        rows.append([score, family, str(size), *figures, verdict(excess <= TOLERANCE)])
        progress(" ".join(rows[-1]))
    return rows


def search_report(options: Any) -> list[str]:
    """The table of the search against random starts."""
    data = pd.read_csv(options.paquid)
    data["t"] = (data["age"] - 65) / 10
    header = ["Score", "Family", "K", "Our log-lik.", "Best start minus ours", "Converged"]
    header += ["Reached ours", "Ours is best"]
    rows = [
        row
        for score in SCORES
        for family in FAMILIES
        for row in search_rows(data, score, family, options)
    ]
    caption = (
        f"The default search against {options.starts} random starts, for "
        "`score ~ t*CEP + (t|ID)` on PAQUID. Only starts that converge to a proper maximum "
        f"count, and log-likelihoods within {TOLERANCE} are equal."
    )
    return [caption, markdown_table(header, rows)]


def simulate(family: str, rng: np.random.Generator) -> pd.DataFrame:
    """Subjects on the known points, drawn with NumPy alone."""
    subject = np.repeat(np.arange(SUBJECTS), VISITS)
    t = np.tile(np.linspace(0, 2, VISITS), SUBJECTS)
    x = rng.integers(2, size=SUBJECTS)[subject]
    intercept, slope = rng.choice(POINTS, SUBJECTS, p=MASSES)[subject].T
    eta = intercept + slope * t + EFFECTS["x"] * x + EFFECTS["t:x"] * t * x
    chance = special.expit(eta)
    draws = {
        "normal": lambda: rng.normal(eta, ERROR_SD),
        "t": lambda: eta + ERROR_SD * rng.standard_t(DEGREES_OF_FREEDOM, len(eta)),
        "binomial": lambda: rng.binomial(ITEMS, chance),
        "betabinomial": lambda: rng.binomial(
            ITEMS, rng.beta(chance / DISPERSION, (1 - chance) / DISPERSION)
        ),
    }
    return pd.DataFrame({"id": subject, "t": t, "x": x, "y": draws[family]()})


def coverage_rows(family: str, samples: int) -> list[list[str]]:
    """Bias and coverage of each fixed effect, and of the points together."""
    rng = np.random.default_rng(FAMILIES.index(family))
    settings = {"family": family, "mixing": mc.MassPoints(len(POINTS))}
    if "binomial" in family:
        settings["score_range"] = (0, ITEMS)
    errors, covered = [], []
    for _ in range(samples):
        fit = mc.mixed_gamlss("y ~ t*x + (t|id)", simulate(family, rng), **settings).fit_quietly()
        # Points come in order of mass, which a sample may swap: match them by intercept.
        order = np.argsort(-fit.mass_points["Intercept"].to_numpy())
        names = fit.params.index[fit.parameters.where("component")].to_numpy().reshape(-1, 2)
        names, truth = [*EFFECTS.index, *names[order].ravel()], np.r_[EFFECTS, POINTS.ravel()]
        lower, upper = fit.conf_int().loc[names].to_numpy().T
        errors.append(fit.params[names].to_numpy() - truth)
        covered.append(fit.converged & (lower <= truth) & (truth <= upper))

    bias, coverage = np.mean(errors, axis=0), np.mean(covered, axis=0)
    low, high = np.divide(stats.binom.interval(0.99, samples, 0.95), samples)
    worst = len(EFFECTS) + np.abs(bias[len(EFFECTS) :]).argmax()
    figures = [*zip(EFFECTS.index, bias, coverage, strict=False)]
    figures.append(("points", bias[worst], coverage[len(EFFECTS) :].mean()))
    return [
        [family, name, f"{error:+.4f}", f"{share:.1%}", verdict(low <= share <= high)]
        for name, error, share in figures
    ]


def coverage_report(options: Any) -> list[str]:
    """The table of bias and coverage."""
    rows = [row for family in FAMILIES for row in coverage_rows(family, options.samples)]
    caption = (
        f"Coverage of 95% intervals in {options.samples} samples of {SUBJECTS} subjects with "
        f"{VISITS} visits, drawn from {len(POINTS)} known points. A fit that fails counts as a "
        "miss. For the points, the table gives the largest bias and the mean coverage of their "
        "coordinates. The last column asks whether the coverage is among the central 99% of "
        "what a true rate of 95% gives."
    )
    return [caption, markdown_table(["Family", "Parameter", "Bias", "Coverage", "Near 95%"], rows)]


PARTS = {"search": search_report, "coverage": coverage_report}


def main() -> None:
    """Run the parts asked for, and publish the tables."""
    parser = argument_parser(__doc__, PARTS)
    parser.add_argument("--paquid", type=Path, default=ROOT.parent / "shared/data/paquid.csv")
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="numbers of points")
    parser.add_argument("--starts", type=int, default=STARTS)
    parser.add_argument("--samples", type=int, default=SAMPLES)
    options = parser.parse_args()
    names = options.only or list(PARTS)
    if "search" in names and not options.paquid.exists():
        parser.error(f"{options.paquid} is absent. Give --paquid, or use --only coverage.")
    blocks = [block for name in names for block in PARTS[name](options)]
    complete = not options.only and options.starts >= STARTS and options.samples >= SAMPLES
    publish("recovery", blocks, complete)


if __name__ == "__main__":
    main()
