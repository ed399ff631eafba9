"""Error rates of the joint model when those who decline fastest die, and calibration of its risks.

Run ``python benchmarks/joint_errors.py``.
"""

from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
from common import argument_parser, markdown_table, publish

import mixedcog as mc
from mixedcog.datasets.common import CUTS
from mixedcog.simulation import Population, WaveCohort, run_study

FORMULA = "mmse ~ t*x + (t|id)"
TRUTH = {"t": -1.2, "x": 1.3, "t:x": 0.0}
TRUTH |= {"var(Intercept)": 1.5, "cov(Intercept, t)": -0.2, "var(t)": 0.5}
DEATH = mc.Event("Surv(exit, died)", time="t")


def population(hazards: dict[str, float]) -> Population:
    """Visits every 0.3 up to 1.8, until an event whose hazard is constant at a given level."""
    event = mc.Event("Surv(exit, died)", time="t", baseline="piecewise", knots=0)
    cohort = WaveCohort(waves=0.3 * np.arange(7))
    return Population.from_params(FORMULA, TRUTH | hazards, cohort, cuts=CUTS["mmse"], event=event)


def rates(hazards: dict[str, float], models: dict[str, dict], options: Namespace) -> str:
    """A line for each model and term."""
    terms = ["t", "t:x", "event:level"]
    file = options.checkpoints and options.checkpoints / f"level {hazards['event:level']}.jsonl"
    study = run_study(
        population(hazards),
        models,
        terms=terms,
        n_subjects=500,
        n_samples=options.samples,
        checkpoint=file,
    )
    rows = [
        [
            model,
            term,
            f"{x.truth:g}",
            f"{x.bias:.3f}",
            f"{x.rejection:.1%}",
            f"{x.coverage:.1%}",
            f"{x.fits:.0f}",
        ]
        for (_, model, term), x in study.table.iterrows()
    ]
    return markdown_table(["Model", "Term", "Truth", "Bias", "Rejects 0", "Coverage", "Fits"], rows)


def informative(options: Namespace) -> list[str]:
    """Death depends on the level."""
    models = {"scores alone": {}, "joint": {"event": DEATH}}
    table = rates({"event:Intercept": -3.0, "event:level": -1.5}, models, options)
    return ["500 subjects, with a log hazard of death of `-3 - 1.5 level`:", table]


def unrelated(options: Namespace) -> list[str]:
    """Death does not."""
    table = rates(
        {"event:Intercept": -1.3, "event:level": 0.0}, {"joint": {"event": DEATH}}, options
    )
    return ["With a log hazard of -1.3, whatever the level:", table]


def calibration(options: Namespace) -> list[str]:
    """Risks of new subjects, from a fit to others, against what then happened."""
    hazards = {"1:Intercept": -3.0, "1:level": -1.5, "2:Intercept": -2.0, "2:level": -0.3}
    truth = population(hazards)
    fit = mc.latent_process(FORMULA, truth.sample(5000, 1), event=DEATH).fit()
    new = truth.sample(20 * options.samples, 2).query("exit > 0.7")
    risks, fates = fit.predict_event(new, at=0.7, horizon=1.0), new.groupby("id").first()
    columns = {}
    for cause in (1, 2):
        risk = risks["risk"].xs(str(cause), level="cause")
        happened = (fates["died"] == cause) & (fates["exit"] <= 1.7)
        tenth = pd.qcut(risk, 10, labels=False)
        columns[f"Cause {cause}: predicted"] = risk.groupby(tenth).mean()
        columns[f"Cause {cause}: observed"] = happened.groupby(tenth).mean()
    rows = [[str(k + 1), *(f"{x:.1%}" for x in row)] for k, row in pd.DataFrame(columns).iterrows()]
    return [
        f"Risks of two competing causes for {len(fates):,} new subjects, from a fit to 5,000:",
        markdown_table(["Tenth of risk", *columns], rows),
    ]


if __name__ == "__main__":
    studies = {x.__name__: x for x in (informative, unrelated, calibration)}
    parser = argument_parser(__doc__, studies)
    parser.add_argument("--samples", type=int, default=500)
    parser.add_argument("--checkpoints", type=Path, help="a directory, to resume from")
    options = parser.parse_args()
    blocks = [block for name in options.only or studies for block in studies[name](options)]
    publish("joint_errors", blocks, not options.only and options.samples >= 500)
