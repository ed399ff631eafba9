"""How often the intervals of adjusted means and slopes cover, and what the means cost."""

import time
import tracemalloc
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from common import argument_parser, format_seconds, markdown_table, progress, publish

import mixedcog as mc
from mixedcog.simulation import AgeingCohort, Population
from mixedcog.simulation.truth import true_fit

SUBJECTS = 300
FORMULA = "y ~ t*x + t*idle + z + (t|id)"
COHORT = AgeingCohort(covariates={"x": 0.5, "idle": 0.5, "z": lambda n, rng: rng.normal(size=n)})
EFFECTS = {"t": -1.0, "x": 0.6, "t:x": 0.2, "idle": 0.0, "t:idle": 0.0, "z": 0.3}
VARIANCES = {"var(Intercept)": 1.0, "cov(Intercept, t)": -0.1, "var(t)": 0.3}
CUTS = np.array([-4.0, -3.4, -2.8, -2.3, -1.8, -1.2, -0.6, 0.0, 0.7, 1.4])
TIMES = {"t": [1, 2], "x": [0, 1]}
ESTIMATES: dict[str, Callable[[Any], Any]] = {
    "Mean": lambda fit: fit.marginal_means({"t": 2, "x": 0}),
    "Difference in decline": lambda fit: fit.marginal_means(TIMES).diff("t").diff("x"),
    "Slope": lambda fit: fit.slopes("t", {"t": 1.5, "x": 0}),
    "Chance under 5": lambda fit: fit.marginal_means({"t": 2, "x": 1}, below=5),
}


def populations() -> dict[str, Population]:
    """Scores from 0 to 10. Those of the Beta link are continuous, as that model takes them."""
    params = EFFECTS | VARIANCES
    threshold = Population.from_params(FORMULA, params, COHORT, cuts=CUTS)
    data = threshold.sample(2000, 0)
    counts = mc.mixed_gamlss(FORMULA, data, family="betabinomial", score_range=(0, 10)).fit()
    data["y"] += np.random.default_rng(0).uniform(-0.5, 0.5, len(data))
    beta = mc.latent_process(FORMULA, data, link="beta", score_range=(-0.5, 10.5)).fit()
    null = {"idle": 0.0, "t:idle": 0.0}
    return {
        "threshold": threshold,
        "beta": Population.from_fit(beta, COHORT, params=null),
        "beta-binomial": Population.from_fit(counts, COHORT, params=null),
    }


def joint_fit(seed: int) -> Any:
    """The threshold population from t = 0, in which a low level brings death sooner."""
    rng = np.random.default_rng([1, seed])
    x, idle = rng.random((2, SUBJECTS, 1)) < 0.5
    z = rng.normal(size=(SUBJECTS, 1))
    own = rng.multivariate_normal([0, 0], [[1.0, -0.1], [-0.1, 0.3]], SUBJECTS)
    start, slope = 0.6 * x + 0.3 * z + own[:, :1], -1.0 + 0.2 * x + own[:, 1:]
    # The hazard exp(-1.8 - 0.5 level) is a Gompertz one.
    rate, growth = np.exp(-1.8 - 0.5 * start), -0.5 * slope
    reach = 1 + growth * rng.exponential(size=rate.shape) / rate
    death = np.where(reach > 0, np.log(np.abs(reach)) / growth, np.inf)
    t = np.linspace(0, 2.4, 7)
    y = CUTS.searchsorted(start + slope * t + rng.normal(size=(SUBJECTS, len(t))))
    columns = {"id": np.c_[:SUBJECTS], "t": t, "x": 1 * x, "idle": 1 * idle, "z": z, "y": y}
    columns |= {"exit": np.minimum(death, 2.5), "died": 1 * (death < 2.5)}
    data = pd.DataFrame({k: np.broadcast_to(v, y.shape).ravel() for k, v in columns.items()})
    event = mc.Event("Surv(exit, died) ~ 1", time="t")
    return mc.latent_process(FORMULA, data.query("t < exit"), event=event).fit_quietly()


def coverage(name: str, population: Population, samples: int) -> list[str]:
    """One row of the table."""
    true = true_fit(population)
    truths = [estimate(true).estimate.item() for estimate in ESTIMATES.values()]
    design, hits = population.model.design, []
    for seed in range(samples):
        if name == "joint":
            fit = joint_fit(seed)
        else:
            rows = design.rows(population.sample(SUBJECTS, seed + 1), response=True, groups=True)
            fit = population.model.with_rows(rows).fit_quietly()
        if fit.converged:
            bounds = [estimate(fit).conf_int().iloc[0] for estimate in ESTIMATES.values()]
            null = fit.marginal_means({"t": [0.5, 1, 1.5, 2], "idle": [0, 1]}).diff("idle")
            covered = [low <= x <= high for x, (low, high) in zip(truths, bounds, strict=True)]
            hits.append([*covered, null.wald_test().pvalue < 0.05])
    row = [name, f"{len(hits):,} of {samples:,}", *(f"{x:.1%}" for x in np.mean(hits, axis=0))]
    progress(" ".join(row))
    return row


def cost(population: Population) -> str:
    """A sentence on 100,000 subjects, no two of whom have the same covariates."""
    data = population.sample(100_000, 0)
    start = time.process_time()
    fit = mc.latent_process(FORMULA, data).fit()
    middle = time.process_time()
    fit.marginal_means({"t": np.linspace(0.5, 2.5, 10), "x": [0, 1]}).summary_frame()
    seconds, peaks = time.process_time() - middle, []
    for count in (1, 10):
        tracemalloc.start()
        fit.marginal_means({"t": np.linspace(0.5, 2.5, count), "x": [0, 1]})
        peaks.append(tracemalloc.get_traced_memory()[1] / 1e6)
        tracemalloc.stop()
    return (
        f"With 100,000 subjects and a continuous covariate, the threshold fit took "
        f"{format_seconds(middle - start)} of processor time, and the means for 20 combinations "
        f"{format_seconds(seconds)}. They needed {peaks[1]:.0f} MB, and 2 combinations "
        f"{peaks[0]:.0f} MB."
    )


if __name__ == "__main__":
    known = populations()
    known["joint"] = known["threshold"]
    parser = argument_parser(__doc__, [*known, "cost"])
    parser.add_argument("--samples", type=int, default=800)
    arguments = parser.parse_args()
    chosen = arguments.only or [*known, "cost"]
    rows = [coverage(name, known[name], arguments.samples) for name in known if name in chosen]
    blocks = [
        f"Coverage of 95% intervals in samples of {SUBJECTS} subjects, and how often a true null "
        "is rejected at 5% by the joint test of a difference at four ages.",
        markdown_table(["Model", "Fits", *ESTIMATES, "Joint test"], rows),
        *([cost(known["threshold"])] if "cost" in chosen else []),
    ]
    publish("adjusted_means", blocks, arguments.only is None)
