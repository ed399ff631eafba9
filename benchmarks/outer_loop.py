"""Error rates and coverage with smooths, centres and REML.

Run ``python benchmarks/outer_loop.py [share of the samples]``.
"""

import sys
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from common import markdown_table, progress, publish
from scipy.special import ndtr

import mixedcog as mc

CUTS = np.array([-2.5, -1.5, -0.5, 0.5, 1.5])
AGES = np.linspace(67, 93, 14)
Curve = Callable[[np.ndarray], np.ndarray]
Line = tuple[str, str, int, str]


def curved(age: np.ndarray) -> np.ndarray:
    """A level that holds up, and then falls."""
    return 0.8 - 0.5 * np.logaddexp(0.0, (age - 80) / 2.5)


def straight(age: np.ndarray) -> np.ndarray:
    """A steady decline."""
    return (80 - age) / 10


def cohort(seed: int, n: int, curve: Curve, centre_sd: float = 0.0) -> pd.DataFrame:
    """Four visits of subjects in 20 centres, half of them exposed to no effect."""
    rng = np.random.default_rng([seed, n])
    subject = np.repeat(np.arange(n), 4)
    age, centre = rng.uniform(65, 86, n)[subject] + np.tile(np.arange(4) * 3, n), subject % 20
    level = curve(age) + rng.normal(size=n)[subject] + centre_sd * rng.normal(size=20)[centre]
    y = np.digitize(level + rng.normal(size=4 * n), CUTS)
    return pd.DataFrame({"id": subject, "age": age, "centre": centre, "x": centre % 2, "y": y})


def smooths(samples: int) -> Iterator[Line]:
    """Bands for the mean score, and the degrees of freedom and the test where nothing bends."""
    truth, covered = ndtr((curved(AGES)[:, None] - CUTS) / np.sqrt(2)).sum(axis=1), []

    def fit(seed: int, curve: Curve) -> mc.MixedResults:
        return mc.latent_process("y ~ s(age) + (1|id)", cohort(seed, 300, curve)).fit_quietly()

    for seed in range(samples):
        bands = fit(seed, curved).get_prediction({"age": AGES}).conf_int().to_numpy()
        covered.append((bands[:, 0] <= truth) & (truth <= bands[:, 1]))
    by_age = np.mean(covered, axis=0)
    found = f"{by_age.mean():.1%} ({by_age.min():.1%} to {by_age.max():.1%} by age)"
    yield "Thresholds, 300 subjects, a curved truth", "95% bands cover", samples, found
    edf = [fit(seed, straight).smooth_terms["edf"].item() for seed in range(samples)]
    yield "The same, a straight truth", "median effective df", samples, f"{np.median(edf):.2f}"
    p = np.array(
        [fit(seed, np.zeros_like).smooth_terms["pvalue"].item() for seed in range(samples)]
    )
    yield "The same, a flat truth", "the smooth's test rejects", samples, f"{np.mean(p < 0.05):.1%}"


def centres(samples: int) -> Iterator[Line]:
    """The test of an exposure that whole centres have, and the interval of their variance."""
    found = []
    for seed in range(samples):
        data = cohort(seed, 400, straight, 0.5)
        fit = mc.latent_process("y ~ age + x + (1|id) + (1|centre)", data).fit_quietly()
        low, high = fit.conf_int().loc["var(centre)"]
        found.append((fit.pvalues["x"] < 0.05, low <= 0.25 <= high, not fit.converged))
    rejected, covered, failed = np.mean(found, axis=0)
    design = "Thresholds, 20 centres of 20 subjects"
    yield design, "a centre's exposure with no effect is rejected", samples, f"{rejected:.1%}"
    yield "The same", "95% intervals of var(centre) cover", samples, f"{covered:.1%}"
    yield "The same", "did not converge", samples, f"{failed:.1%}"


def small_trials(samples: int) -> Iterator[Line]:
    """Tests of a treatment's effect on the slope and level, when it has none, with dropout."""
    found = []
    for seed in range(samples):
        rng = np.random.default_rng(seed)
        subject, t = np.repeat(np.arange(20), 4), np.tile(np.arange(4.0), 20)
        level, slope = rng.normal(size=(2, 20))[:, subject]
        y = level + (0.5 * slope - 0.3) * t + rng.normal(size=80)
        data = pd.DataFrame({"id": subject, "t": t, "x": subject % 2, "y": y})
        data = data[t <= rng.choice([1, 2, 3], 20, p=[0.15, 0.15, 0.7])[subject]]
        model = mc.latent_process("y ~ t*x + (t|id)", data, link="linear")
        reml = model.fit_quietly(reml=True)
        found.append([reml.pvalues["t:x"], reml.f_test("x = 0, t:x = 0").pvalue, reml.converged])
    by_t, by_f, failed = np.mean(np.array(found, dtype=float) < 0.05, axis=0)
    design = "REML, 20 subjects with random slopes and dropout"
    yield design, "t test of a null effect rejects", samples, f"{by_t:.1%}"
    yield "The same", "F test of two null effects rejects", samples, f"{by_f:.1%}"
    yield "The same", "did not converge", samples, f"{failed:.1%}"


if __name__ == "__main__":
    share, lines = float(sys.argv[1]) if sys.argv[1:] else 1.0, []
    for study, count in ((centres, 800), (small_trials, 1200), (smooths, 300)):
        for design, measure, size, result in study(round(share * count)):
            progress(f"{design}: {measure} {result}")
            lines.append([design, measure, f"{size:,}", result])
    table = markdown_table(["Design", "Measure", "Samples", "Result"], lines)
    publish("outer_loop", [table], complete=share >= 1)
