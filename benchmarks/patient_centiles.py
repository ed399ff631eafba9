"""Whether new patients' centiles are uniform, and how often their prediction intervals cover.

Each sample fits one simulated cohort, and places the fourth score of each patient in another,
given their earlier ones. Run ``python benchmarks/patient_centiles.py [samples]``.
"""

import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from common import markdown_table, publish
from scipy.stats import kstest

import mixedcog as mc

SAMPLES = 30
TERMS, MMSE = " ~ age + educ + (age|id)", {"score_range": (0, 30)}
DEATH = mc.Event("Surv(entry, exit, died) ~ sex", time="age")
MODELS: dict[str, tuple[str, Callable[..., Any]]] = {
    "Thresholds": ("mmse", mc.latent_process),
    "Beta link": ("ist", partial(mc.latent_process, link="beta", score_range=(0, 40))),
    "Beta-binomial": ("mmse", partial(mc.mixed_gamlss, family="betabinomial", **MMSE)),
    "Shash": ("tmt", partial(mc.mixed_gamlss, family="shash")),
    "Linear link, serial": ("ist", partial(mc.latent_process, link="linear", serial=mc.AR1("age"))),
    "Thresholds, death": ("mmse", partial(mc.latent_process, event=DEATH)),
}


def placed(fit: Any, patients: pd.DataFrame, score: str, rng: np.random.Generator) -> pd.DataFrame:
    """Each fourth score's centile, the same with ties broken at random, and its coverage."""
    patients = patients.drop(columns=["entry", "exit", "died"])
    # A visit that is chosen for being the last would foretell a death.
    history, last = patients[patients["wave"] < 4], patients[patients["wave"] == 4]
    centiles, ends = fit.centile(last, history), fit.quantiles(last, [0.05, 0.95], history)
    ties = np.zeros(len(last))
    if (ends % 1 == 0).all(axis=None):
        among = "survivors" if "event:level" in fit.params else "everyone"
        chances = fit.predict(last, "prob", history=history, among=among)
        ties = (chances * (last[[score]].to_numpy() == chances.columns.to_numpy())).sum(axis=1)
    smooth = centiles / 100 + (rng.random(len(last)) - 0.5) * ties
    covered = last[score].between(ends[0.05], ends[0.95])
    return pd.DataFrame({"centile": centiles, "smooth": smooth, "covered": covered})


def study(name: str, samples: int) -> list[str]:
    """One row of the table. Deaths need the bundled cohort; other models draw their own scores."""
    (score, model), rng = MODELS[name], np.random.default_rng(0)
    cohort = mc.datasets.battery_cohort()
    truth = model(score + TERMS, cohort).fit_quietly()

    def draw() -> pd.DataFrame:
        if "event:level" in truth.params:
            return mc.datasets.battery_cohort(seed=int(rng.integers(2**31)), n_centres=500)
        return cohort.assign(**{score: truth.simulate(rng=rng)})

    fits = (model(score + TERMS, draw()).fit_quietly() for _ in range(samples))
    found = pd.concat([placed(fit, draw(), score, rng) for fit in fits])
    shares = [f"{(found['centile'] < x).mean():.1%}" for x in (5, 25, 50, 75, 95)]
    gap = kstest(found["smooth"], "uniform").statistic
    return [name, f"{len(found):,}", *shares, f"{gap:.1%}", f"{found['covered'].mean():.1%}"]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*unseen in the fit")
    count = int(sys.argv[1]) if sys.argv[1:] else SAMPLES
    header = ["Model", "Patients", "Under 5", "25", "50", "75", "95", "Gap", "90% interval covers"]
    note = (
        f"{count} fits of 500 subjects for each model. The middle columns are the shares of "
        "patients under each centile. Gap is the furthest that the centiles' distribution lies "
        "from uniform, with tied scores ordered at random."
    )
    table = markdown_table(header, [study(name, count) for name in MODELS])
    publish("patient_centiles", [table, note], count >= SAMPLES)
