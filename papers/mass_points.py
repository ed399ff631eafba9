"""Reproduce Muniz Terrera, van den Hout, Rigby and Stasinopoulos, on mass points."""

import time
import warnings

import numpy as np
import pandas as pd
from family_points import points_table
from reporting import Output, options, panels, read_paquid
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import mixedcog as mc
from mixedcog.comparison import ComponentSelection
from mixedcog.simulation import Population, WaveCohort

FAMILIES = ("normal", "t", "binomial", "betabinomial")
SIZES = range(4, 11)
# age75 is age less 75, in years; low is 1 for low education.
FORMULAS = {
    "linear": "MMSE ~ age75*low + (age75|id)",
    "quadratic": "MMSE ~ age75*low + I(age75^2) + (age75|id)",
}

# The paper's best fit. The last five intercepts and the attrition are our choices.
N_MEN = 360
MASSES = (0.005, 0.079, 0.056, 0.140, 0.255, 0.325, 0.124, 0.016)
INTERCEPTS = (2.06, 3.46, 1.36, 2.1, 3.4, 2.7, 3.0, 1.6)
SLOPES = (-0.85, -0.32, -0.09, -0.11, -0.15, -0.07, -0.02, 0.13)
COMMON = {"low": -0.54, "age75:low": -0.03, "log(sigma):Intercept": -6.02}
ATTRITION = 0.1

Paths = dict[tuple[str, str], ComponentSelection]


def cohort_of_men(n_subjects: int, rng: np.random.Generator) -> pd.DataFrame:
    """Men aged 75 to 80, seen at the paper's waves while they live."""
    visits = WaveCohort({"low": 0.65}, attrition=ATTRITION)(n_subjects, rng)
    return visits.assign(age75=visits["age"] - 75)


def published_population() -> Population:
    """The beta-binomial model on the paper's eight points."""
    params = dict(COMMON)
    for k, (mass, intercept, slope) in enumerate(zip(MASSES, INTERCEPTS, SLOPES, strict=True), 1):
        params |= {f"point{k}:Intercept": intercept, f"point{k}:age75": slope}
        if k > 1:
            params[f"mass(point{k})"] = mass
    return Population.from_params(
        FORMULAS["linear"],
        params,
        cohort_of_men,
        family="betabinomial",
        score_range=(0, 30),
        mixing=mc.MassPoints(len(MASSES)),
    )


def truth_table() -> tuple[pd.DataFrame, str]:
    """What the simulated cohort is drawn from."""
    rows = {"Mass": MASSES, "Intercept": INTERCEPTS, "Slope": SLOPES}
    table = pd.DataFrame(rows, range(1, len(MASSES) + 1)).T.map("{:g}".format)
    note = "; ".join(f"`{name}` {value}" for name, value in COMMON.items())
    return table.rename_axis("Point"), f"{note}."


def paquid_visits(paquid: pd.DataFrame) -> pd.DataFrame:
    """PAQUID under the same names. It has no wave, so each subject's visits are counted."""
    visits = paquid.rename(columns={"ID": "id"}).sort_values(["id", "age"])
    wave = visits.groupby("id").cumcount() + 1
    return visits.assign(age75=visits["age"] - 75, low=1 - visits["CEP"], wave=wave)


def fit_paths(visits: pd.DataFrame) -> Paths:
    """Every family, with linear and with quadratic age, on 4 to 10 points.

    The standard errors are from the observed information, which leaves out the rival maxima.
    """
    shared = {"score_range": (0, 30), "mixing": mc.MassPoints(SIZES[0])}
    # The tables show what these warnings say: failures, and points that hold one subject.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return {
            (family, age): mc.select_components(
                mc.mixed_gamlss(formula, visits, family=family, **shared).fit(cov_type="nonrobust"),
                SIZES,
            )
            for family in FAMILIES
            for age, formula in FORMULAS.items()
        }


def waves_table(visits: pd.DataFrame) -> pd.DataFrame:
    """The count, mean and SD of the scores, a column a wave."""
    table = mc.describe_waves(visits, "MMSE", "wave")
    rows = {"Count": table["count"].map(str)}
    rows |= {"Mean": table["mean"].map("{:.1f}".format), "SD": table["sd"].map("{:.1f}".format)}
    return pd.DataFrame(rows).T.rename_axis("Wave")


def path_table(paths: Paths) -> pd.DataFrame:
    """The paper's table over K, with quadratic age beside it. A star marks a failure."""

    def cells(table: pd.DataFrame, column: str) -> pd.Series:
        return table[column].map("{:.1f}".format) + np.where(table["converged"], "", r"\*")

    parts = {}
    for family in FAMILIES:
        linear, quadratic = (paths[family, age].table for age in FORMULAS)
        parts[family] = pd.DataFrame(
            {
                "Iterations": linear["iterations"],
                "Parameters": linear["n_params"],
                "Deviance": cells(linear, "deviance"),
                "AIC": cells(linear, "aic"),
                "BIC": cells(linear, "bic"),
                "AIC, quadratic": cells(quadratic, "aic"),
                "BIC, quadratic": cells(quadratic, "bic"),
            }
        )
    return pd.concat(parts, names=["Family", "K"])


def _lone_points(fit: mc.MixedResults) -> int:
    return int((fit.n_groups * fit.mass_points["mass"] < 1.5).sum())


def choice_table(paths: Paths) -> tuple[pd.DataFrame, tuple[str, str]]:
    """Each path's best fit, all on the scale of probabilities, and the best of them."""
    compared = mc.compare({" ".join(key): path.best for key, path in paths.items()})
    table = pd.DataFrame(
        {
            "K by AIC": [path.best_k for path in paths.values()],
            "K by BIC": [path.table.query("converged")["bic"].idxmin() for path in paths.values()],
            "Points of one subject": [_lone_points(path.best) for path in paths.values()],
            "AIC": [f"{path.best.aic:.1f}" for path in paths.values()],
            "Discrete AIC": [f"{aic:.1f}" for aic in compared["aic"]],
            "Above the best": [f"{gap:.1f}" for gap in compared["delta_aic"]],
        },
        pd.MultiIndex.from_tuples(paths, names=["Family", "Age"]),
    )
    return table, list(paths)[compared["aic"].argmin()]


def draw_figures(visits: pd.DataFrame, paths: Paths, best: mc.MixedResults, output: Output) -> None:
    """The raw trajectories, the best fit's components, and each family's residuals."""
    output.figure("trajectories", mc.plot_spaghetti(visits, "MMSE", "age", "id"))

    figure = best.plot_components("age75", low=0)
    figure.axes[0].set_xlabel("Years after age 75")
    output.figure("components", figure)

    figure, grid = panels(2, len(FAMILIES))
    for k, family in enumerate(FAMILIES):
        column = grid[k :: len(FAMILIES)]
        path = paths[family, "linear"]
        path.best.plot_residuals(kind="fitted", ax=column)
        column[0].set_title(f"{family}, K = {path.best_k}", loc="left", fontsize="medium")
    output.figure("residuals", figure)


def report(name: str, visits: pd.DataFrame, output: Output) -> None:
    """The paper's three tables and three figures for one cohort, and the choice of model."""
    output.table("waves", f"MMSE by wave, {name}", waves_table(visits))
    wall, cpu = time.perf_counter(), time.process_time()
    paths = fit_paths(visits)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    failed = sum((~path.table["converged"]).sum() for path in paths.values())
    output.table(
        "path",
        f"The path over K, {name}",
        path_table(paths),
        f"{failed} of the {len(paths) * len(SIZES)} fits did not converge"
        + (r", and are marked \*. " if failed else ". ")
        + f"They took {cpu:.0f} CPU seconds and {wall:.0f} seconds of wall time in all.",
    )
    table, (family, age) = choice_table(paths)
    output.table("choice", f"The best fit of each family, {name}", table)
    best = paths[family, age].best
    chosen = [min(((f, a) for a in FORMULAS), key=lambda x: paths[x].best.aic) for f in FAMILIES]
    title = f"Each family's masses and points (observed-information SEs), {name}"
    output.table("points", title, *points_table({", ".join(x): paths[x].best for x in chosen}))
    draw_figures(visits, paths, best, output)


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--only", choices=["paquid", "simulation"], help="analyse one cohort")
    parser.add_argument("--seed", type=int, default=0, help="of the simulated cohort (default: 0)")
    args = parser.parse_args()
    if args.only != "simulation":
        visits = paquid_visits(read_paquid(args.data))
        report("PAQUID", visits, Output(args.output, "mass_points_paquid"))
    if args.only != "paquid":
        output = Output(args.output, "mass_points_simulated")
        output.table("truth", "Generating values: beta-binomial, linear age", *truth_table())
        report("simulated cohort", published_population().sample(N_MEN, args.seed), output)


if __name__ == "__main__":
    main()
