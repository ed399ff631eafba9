"""Bias and coverage, under thresholds, of the variances of families, visits and serial processes.

Usage: ``python benchmarks/serial.py [samples]``.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from common import progress, publish
from scipy.stats import norm

import mixedcog as mc

CUTS = [-2.5, -1.5, -0.75, 0.0, 0.75, 1.5]
SLOPE = -0.5
SAMPLES = 150


def visits(n: int, count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Uneven visits of subjects whose ``level`` has a random intercept with a variance of 1."""
    subject, t = np.repeat(np.arange(n), count), rng.uniform(0.2, 0.8, (n, count)).cumsum(1).ravel()
    data = pd.DataFrame({"id": subject, "wave": np.tile(np.arange(count), n), "t": t})
    return data.assign(level=SLOPE * t + rng.normal(size=n)[subject])


def score(level: Any, rng: np.random.Generator) -> Any:
    """The scores at some latent levels."""
    return np.digitize(level + rng.normal(size=len(level)), CUTS)


def twins(rng: np.random.Generator) -> Any:
    """1,000 pairs with three visits each."""
    data = visits(2000, 3, rng).assign(family=lambda x: x["id"] // 2)
    data["y"] = score(data["level"] + rng.normal(0, 0.5**0.5, 1000)[data["family"]], rng)
    return mc.latent_process("y ~ t + (1|family/id)", data)


def days(rng: np.random.Generator) -> Any:
    """500 subjects with three tests at each of three visits."""
    data = visits(500, 3, rng)
    level = data["level"] + rng.normal(0, 0.3**0.5, len(data))
    data = data.assign(**{name: score(level, rng) for name in "abc"})
    return mc.latent_process("a + b + c ~ t + (1|id) + (1|id:wave)", data)


def process(kind: Any, kernel: Callable[..., Any]) -> Callable[[np.random.Generator], Any]:
    """500 subjects with six visits, and a process with this covariance between times."""

    def model(rng: np.random.Generator) -> Any:
        data = visits(500, 6, rng)
        t = (data["t"].to_numpy() - data["t"].min() + 1e-12).reshape(500, 6)
        root = np.linalg.cholesky(kernel(t[:, :, None], t[:, None]))
        data["y"] = score(data["level"] + (root @ rng.normal(size=(500, 6, 1))).ravel(), rng)
        return mc.latent_process("y ~ t + (1|id)", data, serial=kind("t"))

    return model


CASES = {
    "1,000 twin pairs": (twins, {"var(family)": 0.5}),
    "Three tests a visit": (days, {"var(id:wave)": 0.3}),
    "Brownian": (process(mc.Brownian, lambda s, t: 0.6 * np.minimum(s, t)), {"var(serial)": 0.6}),
    "AR1": (
        process(mc.AR1, lambda s, t: 1.5 * np.exp(-0.7 * np.abs(s - t))),
        {"var(serial)": 1.5, "rate(serial)": 0.7},
    ),
}


def study(name: str, samples: int) -> list[str]:
    """A line for each term. Profile intervals are slow, so coverage is of Wald's, on the log."""
    build, truth = CASES[name]
    fits = [build(np.random.default_rng(seed)).fit_quietly() for seed in range(samples)]
    fits, lines = [fit for fit in fits if fit.converged], []
    for term, value in (truth | {"t": SLOPE}).items():
        x, se = np.array([(fit.params[term], fit.bse[term]) for fit in fits]).T
        z = (x - value) / se if term == "t" else np.log(x / value) * x / se
        bias, error = x.mean() / value - 1, x.std(ddof=1) / abs(value) / len(x) ** 0.5
        cells = [name, f"{len(fits)} of {samples}", f"`{term}`", value, f"{np.median(x):.3f}"]
        cells += [f"{bias:+.1%} ({error:.1%})", f"{np.mean(np.abs(z) < norm.ppf(0.975)):.0%}"]
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return lines


if __name__ == "__main__":
    table = [
        "| Design | Converged | Term | Truth | Median | Bias (its SE) | Wald coverage |",
        "|---" * 7 + "|",
    ]
    samples = int(sys.argv[1]) if sys.argv[1:] else SAMPLES
    for case in CASES:
        table += study(case, samples * 2 // 3 if case == "AR1" else samples)  # It is the slowest.
        progress(case)
    publish("serial", ["\n".join(table)], samples >= SAMPLES)
