"""Do the default standard errors of mass points and classes give honest tests and intervals?

Most scenarios fit `ageing_cohort`, where education does not change the decline and no mixture is
the true model. The others fit data drawn from known points. Each finished seed is kept in the
file given by --store, so that a run can be stopped, resumed or extended.
"""

import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import recovery
from common import argument_parser, markdown_table, progress, publish
from scipy.stats import norm

import mixedcog as mc

SEEDS = 400
Z = norm.ppf(0.975)
RANDOM, NO_RANDOM = "mmse ~ t*x + (t|id)", "mmse ~ t*x"
# The band is that of the mean score of the unexposed at 80.
PROFILE = pd.DataFrame({"t": [1.5], "x": [0]})


def cohort(seed: int) -> pd.DataFrame:
    """The bundled cohort, with decades from 65 as t and education as x."""
    data = mc.datasets.ageing_cohort(seed=seed)
    return data.assign(t=(data["age"] - 65) / 10, x=data["educ"])


def counts(family: str, mixing: Any, seed: int, formula: str = RANDOM, **options: Any) -> Any:
    """A family's model of the cohort's MMSE."""
    return mc.mixed_gamlss(
        formula, cohort(seed), family=family, score_range=(0, 30), mixing=mixing, **options
    )


def classes_alone(size: int, seed: int) -> Any:
    """Classes with no variance inside them."""
    return counts("binomial", mc.LatentClasses(size, varying="t"), seed, NO_RANDOM, groups="id")


def spline_classes(size: int, seed: int) -> Any:
    """Classes with random intercepts and slopes inside them, under a link."""
    mixing = mc.LatentClasses(size)
    return mc.latent_process(
        RANDOM, cohort(seed), link="splines", score_range=(0, 30), mixing=mixing
    )


def in_centres(seed: int) -> Any:
    """Four points, with subjects allotted to centres that do not differ."""
    data, mixing = cohort(seed).eval("centre = id % 10"), mc.MassPoints(4)
    return mc.mixed_gamlss(
        f"{RANDOM} + (1|centre)", data, family="binomial", score_range=(0, 30), mixing=mixing
    )


def true_points(family: str, seed: int) -> Any:
    """The true model of subjects drawn from known points."""
    data = recovery.simulate(family, np.random.default_rng(seed))
    options = {"score_range": (0, recovery.ITEMS)} if "binomial" in family else {}
    mixing = mc.MassPoints(len(recovery.POINTS))
    return mc.mixed_gamlss("y ~ t*x + (t|id)", data, family=family, mixing=mixing, **options)


SCENARIOS: dict[str, tuple[str, Callable[[int], Any]]] = {
    "binomial-4": ("Binomial, 4 points", partial(counts, "binomial", mc.MassPoints(4))),
    "binomial-8": ("Binomial, 8 points", partial(counts, "binomial", mc.MassPoints(8))),
    "binomial-aic": ("Binomial, points by AIC", partial(counts, "binomial", mc.MassPoints(4))),
    "betabinomial-4": (
        "Beta-binomial, 4 points",
        partial(counts, "betabinomial", mc.MassPoints(4)),
    ),
    "centres-4": ("Binomial, 4 points, 10 centres", in_centres),
    "alone-2": ("Binomial, 2 classes, no variance", partial(classes_alone, 2)),
    "alone-3": ("Binomial, 3 classes, no variance", partial(classes_alone, 3)),
    "classes-2": ("Binomial, 2 classes", partial(counts, "binomial", mc.LatentClasses(2))),
    "splines-3": ("Spline link, 3 classes", partial(spline_classes, 3)),
    "true-binomial": ("Binomial, 3 true points", partial(true_points, "binomial")),
    "true-normal": ("Normal, 3 true points", partial(true_points, "normal")),
}
# These vary a scenario that has all the seeds, and take the first quarter of them.
VARIATIONS = ("centres-4", "alone-3", "true-normal")


def measure(name: str, seed: int) -> dict[str, Any]:
    """One seed's estimates, both kinds of standard error, and the CPU time of each kind."""
    model = SCENARIOS[name][1](seed)
    start = time.process_time()
    if name.endswith("aic"):
        selection = mc.select_components(model)
        middle = time.process_time()
        fit = selection.best  # Its errors are worked out on first use.
        plain = fit.model.fit_quietly(start_params=fit.params, cov_type="nonrobust")
    else:
        plain = model.fit_quietly(cov_type="nonrobust")
        middle = time.process_time()
        fit = model.fit_quietly(start_params=plain.params)
    record = {"scenario": name, "seed": seed, "converged": fit.converged}
    record |= {"plain_seconds": middle - start, "seconds": time.process_time() - start}
    for prefix, each in (("plain_", plain), ("", fit)):
        band = each.get_prediction(PROFILE).summary_frame().iloc[0]
        record |= {"level": each.params["x"], f"{prefix}level_se": each.bse["x"]}
        record |= {"slope": each.params["t:x"], f"{prefix}slope_se": each.bse["t:x"]}
        record |= {"mean": band["mean"], f"{prefix}mean_se": band["mean_se"]}
    return record


def row(name: str, runs: pd.DataFrame) -> list[str]:
    """A scenario's figures. A fit that failed, or has no standard error, counts against it."""
    is_true = name.startswith("true")
    targets = runs[["level", "slope", "mean"]].mean()
    targets["slope"] = recovery.EFFECTS["t:x"] if is_true else 0.0
    if is_true:
        targets["level"] = recovery.EFFECTS["x"]

    def covered(what: str, prefix: str = "") -> float:
        is_near = (runs[what] - targets[what]).abs() <= Z * runs[f"{prefix}{what}_se"]
        return float((is_near & runs["converged"]).mean())

    cost = runs["seconds"].sum() / runs["plain_seconds"].sum()
    return [
        SCENARIOS[name][0],
        str(len(runs)),
        f"{1 - covered('slope'):.1%} ({1 - covered('slope', 'plain_'):.1%})",
        *(f"{covered(x):.1%} ({covered(x, 'plain_'):.1%})" for x in ("level", "mean")),
        *(f"{runs[f'{x}_se'].median() / runs[x].std():.2f}" for x in ("slope", "mean")),
        f"{cost:.2f}",
    ]


def main() -> None:
    """Run the seeds that the store lacks, and publish the table."""
    parser = argument_parser(__doc__, SCENARIOS)
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, SEEDS), metavar=("FROM", "TO"))
    parser.add_argument("--store", type=Path, help="a file of finished seeds, one JSON line each")
    options = parser.parse_args()
    store, every = options.store, range(*options.seeds)
    lines = store.read_text().splitlines() if store and store.exists() else []
    done = {(x["scenario"], x["seed"]): x for x in map(json.loads, lines)}

    rows = []
    for name in options.only or SCENARIOS:
        seeds = every[: -(-len(every) // 4)] if name in VARIATIONS else every
        for seed in seeds:
            if (name, seed) not in done:
                done[name, seed] = measure(name, seed)
                if store:
                    with store.open("a") as file:
                        print(json.dumps(done[name, seed]), file=file)
        rows.append(row(name, pd.DataFrame([done[name, seed] for seed in seeds])))
        progress(" | ".join(rows[-1]))

    caption = (
        "Default tests at 5% and intervals at 95%, with those of the observed information in "
        "brackets. The test is of the true interaction of time and exposure. Intervals are for "
        "the long-run mean of the estimates or, with true points, for the true level effect. The "
        "band is that of a predicted mean score. SE/SD is the median standard error over the SD "
        "of the estimates, and the cost is CPU time against a fit with the observed information."
    )
    header = ["Model", "Seeds", "Rejected", "Level covered", "Band covered"]
    header += ["SE/SD, interaction", "SE/SD, band", "Cost"]
    complete = not options.only and len(every) >= SEEDS
    publish("mixture_errors", [caption, markdown_table(header, rows)], complete)


if __name__ == "__main__":
    main()
