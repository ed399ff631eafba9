"""Check the targets for large data: time, memory, growth, and the gain from a second core."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from functools import cache, partial

import common
import numpy as np
import pandas as pd
from common import Measurement, format_amount, format_seconds

import mixedcog as mc
from mixedcog.datasets import battery_cohort

SMALL, LARGE, HUGE = 10_000, 100_000, 1_000_000
MAIN_MODELS = ("threshold", "beta")
PLAIN = "mmse ~ age*educ + (age|id)"
PARTS = {
    "plain": (PLAIN, None),
    "death": (PLAIN, mc.Event("Surv(entry, exit, died) ~ sex", time="age")),
    "a smooth": ("mmse ~ s(age) + educ + (age|id)", None),
    "200 centres": (f"{PLAIN} + (1|centre)", None),
}

# The log-likelihood and then the parameters of a fit; empty for other tasks.
Estimates = list[float]


def fit_with(part: str, data: pd.DataFrame) -> Estimates:
    """Fit the threshold model with one of ``PARTS``."""
    formula, event = PARTS[part]
    model = mc.latent_process(formula, data, event=event)
    return [float(common.with_standard_errors(model.fit()).llf)]


def run_task(task: str, size: int) -> Measurement[Estimates]:
    """Measure a task in this process. ``size`` counts rows to predict at, or else subjects."""
    if task in ("predict", "bands"):
        study = common.simulated_study(500)
        results, rows = common.fit("threshold", study), common.new_rows(study, size)
        action = partial(common.bands, results) if task == "bands" else results.predict

        def predict() -> Estimates:
            action(rows)
            return []

        return common.measure(predict)

    study = common.simulated_study(size)
    if task == "glmm":
        return common.measure(lambda: [common.fit_glmm(study)])

    if task in PARTS:
        fit_with(task, battery_cohort(100))
        return common.measure(partial(fit_with, task, battery_cohort(size, n_centres=200)))

    # Keeps first-use imports out of the time.
    common.MODELS[task](common.simulated_study(50)).fit_quietly()

    def fit() -> Estimates:
        results = common.fit(task, study)
        return [float(results.llf), *map(float, results.params)]

    return common.measure(fit)


@cache
def isolated(task: str, size: int, cores: int | None = None) -> Measurement[Estimates]:
    """Measure a task in a new process, so that the peak memory is that task's alone."""
    if cores is not None and cores == len(os.sched_getaffinity(0)):
        return isolated(task, size)

    def restrict() -> None:
        # Before the interpreter starts, so that BLAS sees the limit too.
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])

    command = [sys.executable, __file__, "--task", task, str(size)]
    output = subprocess.check_output(command, preexec_fn=restrict if cores else None)
    timing: Measurement[Estimates] = Measurement(**json.loads(output.splitlines()[-1]))
    common.progress(f"{task}, {size:,}: {format_seconds(timing.seconds)}, {timing.peak_mb:,.0f} MB")
    return timing


@dataclass(frozen=True)
class Check:
    """A row of the table. ``met`` is None if it could not be measured on this machine."""

    label: str
    measured: str
    target: str = ""
    met: bool | None = None

    def cells(self) -> list[str]:
        """The row as text."""
        verdict = "not run" if self.met is None else common.verdict(self.met)
        return [self.label, self.measured, self.target, verdict]


def time_ratio(label: str, seconds: float, base: float, limit: float, floor: bool = False) -> Check:
    """Check that one time is at most ``limit`` times another, or with ``floor`` at least."""
    ratio = seconds / base
    return Check(
        label,
        f"{format_seconds(seconds)} / {format_seconds(base)} = {format_amount(ratio)}",
        f"at {'least' if floor else 'most'} {limit:g}",
        ratio >= limit if floor else ratio <= limit,
    )


def memory(label: str, timing: Measurement[Estimates], limit_gb: float) -> Check:
    """Check the peak memory of a whole process."""
    if np.isnan(timing.peak_mb):
        return Check(label, "needs Linux")
    measured = f"{timing.peak_mb:,.0f} MB, in {format_seconds(timing.seconds)}"
    return Check(label, measured, f"under {limit_gb:g} GB", timing.peak_mb < 1000 * limit_gb)


def check_large() -> Iterator[Check]:
    """A large cohort, against the plain linear mixed model of a compiled peer."""
    for model, limit in zip(MAIN_MODELS, (15, 2), strict=True):
        label, ours = f"{model}, {LARGE:,} subjects", isolated(model, LARGE)
        against = f"{label}: against glmm's linear mixed model"
        if common.has_glmm():
            yield time_ratio(against, ours.seconds, isolated("glmm", LARGE).seconds, limit)
        else:
            yield Check(against, "needs glmm")
        yield memory(f"{label}: memory", ours, 1)


def check_parts() -> Iterator[Check]:
    """A large cohort with an event, a smooth or centres, against the same without."""
    for part, limit in (("death", 5), ("a smooth", 4), ("200 centres", 4)):
        label, ours = f"threshold with {part}, {LARGE:,} subjects", isolated(part, LARGE)
        plain = isolated("plain", LARGE)
        yield time_ratio(f"{label}: against none", ours.seconds, plain.seconds, limit)
        yield memory(f"{label}: memory", ours, 1.5)


def check_growth() -> Iterator[Check]:
    """Ten times the subjects, for every model."""
    for model in common.MODELS:
        label = f"{model}: {LARGE:,} subjects against {SMALL:,}"
        yield time_ratio(label, isolated(model, LARGE).seconds, isolated(model, SMALL).seconds, 11)


def check_visits() -> Iterator[Check]:
    """Ten times the visits, for every link and family."""
    few, many = (common.shaped_study(visits, subjects=100) for visits in (20, 200))
    for model in (*common.LINKS, *common.FAMILIES):
        short, long = (common.measure(partial(common.fit, model, x), 0.3) for x in (few, many))
        label = f"{model}, 100 subjects: 200 visits against 20"
        yield time_ratio(label, long.seconds, short.seconds, 12)


def check_huge() -> Iterator[Check]:
    """A million subjects."""
    for model in MAIN_MODELS:
        yield memory(f"{model}, {HUGE:,} subjects: memory", isolated(model, HUGE), 4)


def check_mass_points() -> Iterator[Check]:
    """The search for mass points, against one fit with Gaussian effects."""
    threshold = isolated("threshold", LARGE)
    for model in ("binomial-K8", "betabinomial-K8"):
        label = f"{model}, {LARGE:,} subjects: against threshold"
        yield time_ratio(label, isolated(model, LARGE).seconds, threshold.seconds, 5)


def check_cores() -> Iterator[Check]:
    """Two cores against one."""
    if not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2:
        yield Check("one core against two", "needs Linux and two cores")
        return
    for model in ("threshold", "betabinomial"):
        one, two = isolated(model, LARGE, 1), isolated(model, LARGE, 2)
        label = f"{model}, {LARGE:,} subjects"
        yield time_ratio(f"{label}: one core against two", one.seconds, two.seconds, 1.6, True)
        gap = np.max(np.abs(np.subtract(one.value, two.value)) / (1 + np.abs(two.value)))
        yield Check(f"{label}: their results differ by", f"{gap:.1g}", "under 1e-09", gap < 1e-9)


def check_import() -> Iterator[Check]:
    """Importing the library, against the part of statsmodels that it builds on."""
    ours, base = common.import_seconds("mixedcog", "statsmodels.base.model")
    yield time_ratio("import: against `statsmodels.base.model`", ours, base, 1.1)


def check_prediction() -> Iterator[Check]:
    """Population means from a threshold fit, for a million rows."""
    label, many = f"prediction, {HUGE:,} rows", isolated("predict", HUGE)
    fewer = isolated("predict", LARGE)
    yield time_ratio(f"{label}: against {LARGE:,}", many.seconds, fewer.seconds, 11)
    yield memory(f"{label}: memory", many, 1)


def check_bands() -> Iterator[Check]:
    """Confidence bands, against the fit that they come from."""
    bands, fit = isolated("bands", 100), isolated("threshold", 500)
    yield time_ratio("bands for 100 points: against the fit", bands.seconds, fit.seconds, 1)


CHECKS: dict[str, Callable[[], Iterator[Check]]] = {
    "large": check_large,
    "parts": check_parts,
    "growth": check_growth,
    "visits": check_visits,
    "huge": check_huge,
    "mass-points": check_mass_points,
    "cores": check_cores,
    "import": check_import,
    "prediction": check_prediction,
    "bands": check_bands,
}
NOTES = """\
The data are the simulated cohort (5.6 visits a subject), with a random slope. Death, smooths and
centres use `battery_cohort`, and comparisons by number of visits use balanced data. Memory is the
peak of a process that did nothing else, interpreter and data included. Predictions and bands are
from a threshold fit to 500 subjects. A result's difference is the largest, over the log-likelihood
and the parameters, of `|a - b| / (1 + |b|)`."""


def main() -> None:
    """Run the checks named on the command line, or all of them."""
    parser = common.argument_parser(__doc__, CHECKS)
    parser.add_argument("--task", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.task:
        task, size = options.task
        print(json.dumps(asdict(run_task(task, int(size)))))
        return
    rows = [check.cells() for name in options.only or CHECKS for check in CHECKS[name]()]
    common.progress(common.markdown_table(["check", "measured", "target", "met"], rows))
    shown = [[common.in_words(label), measured] for label, measured, *_ in rows]
    table = common.markdown_table(["What", "Measured"], shown)
    common.publish("scaling", [table, NOTES], complete=not options.only)


if __name__ == "__main__":
    main()
