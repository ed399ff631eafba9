"""Fit thousands of hard data sets, and try to beat each fit from other starts."""

import argparse
import signal
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from common import markdown_table, progress, publish
from hard_cases import Case, hard_case
from hard_parts import PARTS
from statsmodels.tools.sm_exceptions import ModelWarning

from mixedcog.numerics.jet import Jet
from mixedcog.parallel import run_tasks
from mixedcog.params.group import COVARIANCE

N_CASES = 1020
# For each further part.
N_WITH_PART = 60
FIRST_CASE = 30_000
N_RANDOM_STARTS = 2
TOLERANCE = 0.01
# Seconds of processor time.
FIT_LIMIT, RESTART_LIMIT = 120, 15


@contextmanager
def _within(seconds: float) -> Iterator[None]:
    """Raise ``TimeoutError`` once so much processor time has gone."""

    def stop(*unused: object) -> None:
        raise TimeoutError(f"Stopped after {seconds} s.")

    signal.signal(signal.SIGPROF, stop)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _starts(case: Case, results: Any, rng: np.random.Generator) -> list[Any]:
    """The truth, with fitted values where it has none, and random points."""
    starts = [{name: case.truth.get(name, value) for name, value in results.params.items()}]
    layout = results.structure.layout
    for _ in range(N_RANDOM_STARTS):
        theta = np.clip(results.estimate.theta, -8, 8) + rng.normal(0, 0.3, layout.size)
        entries = layout.slices[COVARIANCE]
        theta[entries] = rng.normal(0, np.exp(rng.uniform(-2, 1)), len(theta[entries]))
        starts.append(results.parameters.reported(Jet.variables(theta)).value)
    return starts


def _precisely(results: Any) -> float:
    """The log-likelihood on far finer rules, so that their error does not pass for a gain."""
    if results.estimate.integrated:
        return float(results.llf)
    return float(results.objective.refine(results.point, 0.02).value)


def _shortfall(case: Case, results: Any, seed: int) -> float:
    """How far the best restart ends above a fit."""
    best, options = results, case.fit_options | {"cov_type": "nonrobust"}
    for start in _starts(case, results, np.random.default_rng(seed)):
        try:
            with _within(RESTART_LIMIT):
                restart = case.build().fit_quietly(start, maxiter=100, **options)
        except ValueError, TimeoutError:  # A random start can be impossible.
            continue
        best = restart if restart.converged and restart.llf > best.llf else best
    if (gain := best.llf - results.llf) < TOLERANCE or gain > 0.2 or not results.converged:
        return float(gain)
    return _precisely(best) - _precisely(results)


def check(task: tuple[int, str]) -> dict[str, Any]:
    """What became of the data set with this number and, perhaps, this further part."""
    seed, part = task
    case = hard_case(seed, *PARTS.get(part, ()))
    record = {"seed": seed, "model": part or case.model, "gaussian": case.mixing is None}
    record |= {"subjects": case.data["id"].nunique(), "refused": False, "crashed": False}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            model = case.build()
        except ValueError as error:
            return record | {"refused": True, "detail": str(error)}
        try:
            start = time.process_time()
            with _within(FIT_LIMIT):
                results = model.fit(**case.fit_options)
            seconds = time.process_time() - start
            results.summary().as_text()
        except TimeoutError as error:
            return record | {"converged": False, "detail": str(error)}
        except Exception as error:
            return record | {"crashed": True, "detail": repr(error)}
    with warnings.catch_warnings(action="ignore"):
        shortfall = _shortfall(case, results, seed)
    return record | {
        "converged": results.converged,
        "boundary": results.converged and any(kind != "note" for kind, _ in results.findings),
        "foreign_warning": any(not issubclass(w.category, ModelWarning) for w in caught),
        "beaten": results.converged and shortfall > TOLERANCE,
        "shortfall": shortfall,
        "iterations": results.iterations,
        "seconds": seconds,
        "detail": " ".join(str(w.message) for w in caught),
    }


def _row(label: str, records: pd.DataFrame) -> list[str]:
    fitted = records[~records["refused"]]
    counts = fitted[["crashed", "foreign_warning", "converged", "boundary", "beaten"]].eq(True)
    crashed, foreign, converged, boundary, _ = counts.sum()
    beaten = [counts["beaten"][fitted["gaussian"] == kind].sum() for kind in (True, False)]
    share = f"{converged} ({100 * converged / max(len(fitted), 1):.1f}%)"
    return [label, *map(str, (len(fitted), share, boundary, *beaten, crashed, foreign))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=N_CASES, help="how many data sets")
    parser.add_argument("--with-part", type=int, default=N_WITH_PART, help="and for each part")
    parser.add_argument("--first", type=int, default=FIRST_CASE, help="the number of the first")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--records", help="a CSV file for one row a data set")
    options = parser.parse_args()

    seeds = range(options.first, options.first + options.cases)
    more = range(options.first, options.first + options.with_part)
    tasks = [(seed, "") for seed in seeds] + [(seed, part) for part in PARTS for seed in more]
    records = pd.DataFrame(run_tasks(check, tasks, options.jobs, "Sweep"))
    if options.records:
        records.to_csv(options.records, index=False)
    faults = records[["crashed", "foreign_warning", "beaten"]].eq(True).any(axis=1)
    for record in records[faults | records["converged"].eq(False)].itertuples():
        progress(f"{record.seed} {record.model} short by {record.shortfall:.3f}: {record.detail}")

    header = ["Model", "Data sets", "Converged", "On a boundary", "Missed, normal effects"]
    header += ["Missed, mixtures", "Crashes", "NumPy warnings"]
    rows = [_row(str(model), group) for model, group in records.groupby("model", sort=False)]
    note = (
        f"Missed: marked converged, but a restart from the truth or from one of {N_RANDOM_STARTS} "
        f"random points ended more than {TOLERANCE} higher within {RESTART_LIMIT} s. A fit that "
        f"takes over {FIT_LIMIT} s counts as not converged. The rows from {next(iter(PARTS))!r} "
        f"on take the links and families in turn. Another {records['refused'].sum()} data sets "
        "were refused with an error, as when every score is the same."
    )
    table = markdown_table(header, [*rows, _row("All", records)])
    is_complete = options.cases >= N_CASES and options.with_part >= N_WITH_PART
    publish("sweep", [table, note], complete=is_complete)


if __name__ == "__main__":
    main()
