"""Several tests: recovery of discriminations, tests of item bias, and the gain in power."""

import numpy as np
import pandas as pd
from common import argument_parser, markdown_table, publish

import mixedcog as mc

SLOPES = np.array([0.6, 1.0, 1.4, 1.8, 1.0])
CUTS = [[-1.0, 0.0, 1.0], [-2.0, -1.0, 0.0], [-0.5, 0.5, 1.5], [-1.0, 1.0], [0.0]]
ITEMS = [f"item{k}" for k in range(1, 6)]
# Each test's error SD and the SD of its own intercept, near those of three tests in PAQUID.
TESTS = {"a": (0.83, 0.37), "b": (0.76, 0.65), "c": (1.08, 0.63)}


def visits(n_subjects: int, n_visits: int, rng: np.random.Generator) -> pd.DataFrame:
    """Even visits of subjects, half of whom have ``x`` = 1."""
    subject = np.repeat(np.arange(n_subjects), n_visits)
    table = pd.DataFrame({"id": subject, "x": subject % 2})
    table["t"] = np.tile(np.linspace(0, 1.5, n_visits), n_subjects)
    table["u0"], table["u1"] = rng.normal(size=(2, n_subjects))[:, subject]
    return table


def items(n_visits: int, samples: int) -> tuple[list[list[str]], list[str]]:
    """Five items that ``x`` affects only through the level."""
    found, rejects = [], []
    for seed in range(samples):
        rng = np.random.default_rng([n_visits, seed])
        data = visits(300, n_visits, rng)
        level = data["u0"] + 0.5 * data["x"] - 0.5 * data["t"]
        for name, slope, cuts in zip(ITEMS, SLOPES, CUTS, strict=True):
            data[name] = np.digitize(level + rng.normal(size=len(data)) / slope, cuts)
        formula = f"{' + '.join(ITEMS)} ~ {'t + ' * (n_visits > 1)}x + (1|id)"
        small, large = (mc.latent_process(formula, data, specific=x).fit() for x in (None, "x"))
        found.append(small.tests[["discrimination", "discrimination_se"]].to_numpy().T)
        wald = large.wald_test_terms().table.loc["specific:x", "pvalue"]
        rejects.append([wald < 0.05, mc.lr_test(small, large).pvalue < 0.05])
    estimates, errors = np.swapaxes(found, 0, 1)
    covered = (np.abs(estimates - SLOPES) < 1.96 * errors).mean(axis=0)
    rows = [
        [str(n_visits), f"{truth:.2f}", f"{mean:.2f}", f"{share:.1%}"]
        for truth, mean, share in zip(SLOPES, estimates.mean(axis=0), covered, strict=True)
    ]
    return rows, [str(n_visits), *(f"{rate:.1%}" for rate in np.mean(rejects, axis=0))]


def power(samples: int) -> list[list[str]]:
    """How often a difference in decline is found, from each test and from all three."""
    lefts, found = [*TESTS, " + ".join(TESTS)], []
    for seed in range(samples):
        rng = np.random.default_rng([0, seed])
        data = visits(200, 4, rng)
        level = data["u0"] + (0.5 * data["u1"] - 1 + 0.25 * data["x"]) * data["t"]
        for name, (error, own) in TESTS.items():
            noise = error * rng.normal(size=len(data)) + own * rng.normal(size=200)[data["id"]]
            data[name] = level + noise
        models = (
            mc.latent_process(
                f"{left} ~ t*x + (t|id)",
                data,
                link="linear",
                specific="(1|id)" if "+" in left else None,
            )
            for left in lefts
        )
        found.append([model.fit_quietly().pvalues["t:x"] < 0.05 for model in models])
    return [[left, f"{rate:.1%}"] for left, rate in zip(lefts, np.mean(found, axis=0), strict=True)]


def main() -> None:
    """Run the three studies."""
    parser = argument_parser(__doc__, [])
    parser.add_argument("--samples", type=int, default=300)
    samples = parser.parse_args().samples
    recovery, sizes = zip(*(items(n_visits, samples) for n_visits in (1, 4)), strict=True)
    blocks = [
        f"Five items with thresholds, in {samples} samples of 300 subjects. Discriminations:",
        markdown_table(
            ["Visits", "True", "Mean estimate", "95% interval covers"],
            [row for rows in recovery for row in rows],
        ),
        "Tests at 5% of an effect that differs by item, when none does:",
        markdown_table(["Visits", "Wald rejects", "Likelihood ratio rejects"], sizes),
        f"Power to find a difference in decline, in {samples} samples of 200 subjects with four "
        "visits. The tests have linear links, own intercepts and error SDs 0.83, 0.76, 1.08:",
        markdown_table(["Tests", "Power"], power(samples)),
    ]
    publish("battery", blocks, samples >= 300)


if __name__ == "__main__":
    main()
