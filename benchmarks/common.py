"""What the benchmarks share: models, data, clocks, and the writing of tables."""

import argparse
import compileall
import contextlib
import ctypes
import gc
import math
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from scipy.special import expit

import mixedcog as mc
from mixedcog.datasets import ageing_cohort

ROOT = Path(__file__).resolve().parents[1]
MAX_REPEATS = 20
REPEAT_SECONDS = 2.0
LINKS = ("threshold", "linear", "sqrt", "log", "beta", "splines")
FAMILIES = ("normal", "t", "binomial", "betabinomial", "tobit")


@dataclass(frozen=True)
class Study:
    """Data, with the formula and the score range that go with them."""

    data: pd.DataFrame
    formula: str = "mmse ~ t*educ + (t|id)"
    score_range: tuple[int, int] = (0, 30)


def simulated_study(n_subjects: int) -> Study:
    """The bundled cohort at any size, with time in decades from age 65."""
    cohort = ageing_cohort(n_subjects)
    return Study(cohort[["id", "mmse", "educ"]].assign(t=(cohort["age"] - 65) / 10))


def shaped_study(
    visits: int = 6, covariates: int = 0, effects: int = 2, levels: int = 31, subjects: int = 500
) -> Study:
    """A balanced cohort with a ceiling. Its random effects past the second are on covariates."""
    rng = np.random.default_rng(0)
    subject = np.repeat(np.arange(subjects), visits)
    t = (rng.uniform(0, 1, (subjects, 1)) + np.linspace(0, 2, visits)).ravel()
    educ = rng.integers(0, 2, subjects)[subject]
    names = [f"x{j}" for j in range(max(covariates, effects - 2))]
    x = rng.standard_normal((len(subject), len(names)))

    z = np.column_stack([np.ones_like(t), t, x[:, : effects - 2]])
    u = rng.standard_normal((subjects, effects)) * np.r_[1.2, np.full(effects - 1, 0.6)]
    level = -1.2 * t + 1.3 * educ + 0.1 * x.sum(axis=1) + (z * u[subject]).sum(axis=1)
    score = np.floor(levels * expit(2 + 0.6 * (level + rng.standard_normal(len(subject)))))

    data = pd.DataFrame(x, columns=names).assign(id=subject, t=t, educ=educ, mmse=score)
    fixed = " + ".join(["t*educ", *names])
    random = " + ".join(["t", *names[: effects - 2]])
    return Study(data, f"mmse ~ {fixed} + ({random}|id)", (0, levels - 1))


def new_rows(study: Study, n_rows: int) -> pd.DataFrame:
    """Rows to predict at: the study's own, recycled, each at a time of its own."""
    rows = study.data.iloc[np.arange(n_rows) % len(study.data)].reset_index(drop=True)
    return rows.assign(t=np.linspace(0.1, 3, n_rows))


def latent_process(study: Study, **options: Any) -> Any:
    """An unfitted latent process model of a study."""
    return mc.latent_process(study.formula, study.data, score_range=study.score_range, **options)


def mixed_gamlss(study: Study, **options: Any) -> Any:
    """An unfitted GAMLSS model of a study."""
    return mc.mixed_gamlss(study.formula, study.data, score_range=study.score_range, **options)


MODELS: dict[str, Callable[[Study], Any]] = {
    **{link: partial(latent_process, link=link) for link in LINKS},
    "threshold-logit": lambda study: latent_process(study, link=mc.links.Threshold("logit")),
    **{family: partial(mixed_gamlss, family=family) for family in FAMILIES},
    "normal-sigma": partial(mixed_gamlss, family="normal", sigma="t + educ"),
    "binomial-K8": lambda study: mixed_gamlss(study, family="binomial", mixing=mc.MassPoints(8)),
    "betabinomial-K8": lambda study: mixed_gamlss(
        study, family="betabinomial", mixing=mc.MassPoints(8)
    ),
    "beta-G3": lambda study: latent_process(study, link="beta", mixing=mc.LatentClasses(3)),
}


_WORDS = {
    "threshold-logit": "threshold, logit",
    "normal-sigma": "normal, varying spread",
    "-K8": ", 8 mass points",
    "-G3": ", 3 classes",
    "betabinomial": "beta-binomial",
}


def in_words(label: str) -> str:
    """A label with the names of ``MODELS`` spelt out for a reader."""
    for name, words in _WORDS.items():
        label = label.replace(name, words)
    return label


def fit(model: str, study: Study) -> Any:
    """Go from formula and DataFrame to standard errors, with default settings."""
    return with_standard_errors(MODELS[model](study).fit())


def with_standard_errors(results: Any) -> Any:
    """Results whose standard errors, which may be lazy, have been computed."""
    np.asarray(results.bse)
    return results


def bands(results: Any, rows: pd.DataFrame) -> Any:
    """The population mean score at each row, with its confidence band."""
    return results.get_prediction(rows).summary_frame()


def has_glmm() -> bool:
    """Whether the compiled peer ``glmm`` is installed."""
    return find_spec("glmm") is not None


def fit_glmm(study: Study, family: str = "gaussian", nagq: int = 1) -> float:
    """The log-likelihood of ``glmm``'s fit, which includes standard errors."""
    glmm = import_module("glmm")
    peer = glmm.fit(study.data, study.formula, family, nagq=nagq, satterthwaite=False, reml=False)
    return float(peer.loglik)


@dataclass(frozen=True)
class Measurement[T]:
    """The best time of a call, the memory around its first run, and what it returned."""

    seconds: float
    start_mb: float
    peak_mb: float
    value: T


def measure[T](call: Callable[[], T], repeat_seconds: float = REPEAT_SECONDS) -> Measurement[T]:
    """Run a call once, and again until ``repeat_seconds`` or ``MAX_REPEATS`` is reached.

    Memory is the resident size of the process, as the kernel records it, so watching it costs no
    time. It is NaN outside Linux.
    """
    _reset_peak_memory()
    start_mb = _resident_mb("VmRSS")
    seconds, value = _timed(call)
    peak_mb = _resident_mb("VmHWM")
    times = [seconds]
    while len(times) < MAX_REPEATS and sum(times) < repeat_seconds:
        times.append(_timed(call)[0])
    return Measurement(min(times), start_mb, peak_mb, value)


def _timed[T](call: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


def _reset_peak_memory() -> None:
    gc.collect()
    # Freed memory that the allocator keeps would hide what the next call needs.
    with contextlib.suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
    with contextlib.suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def _resident_mb(field: str) -> float:
    entry = _kernel_entry("/proc/self/status", field)
    return int(entry.split()[0]) * 1024 / 1e6 if entry else math.nan


def _kernel_entry(path: str, field: str) -> str:
    """The value of a ``field: value`` line, or "" if there is no such file or line."""
    with contextlib.suppress(OSError):
        for line in Path(path).read_text().splitlines():
            name, _, value = line.partition(":")
            if name.strip() == field:
                return value.strip()
    return ""


def import_seconds(*modules: str, repeats: int = 5) -> list[float]:
    """The best time to import each module in a new interpreter, the modules taking turns."""
    # As pip does on installing. A checkout may have no bytecode, and the peers' is there.
    compileall.compile_dir(Path(mc.__file__).parent, quiet=1)

    def once(module: str) -> float:
        code = f"from time import perf_counter as now; t = now(); import {module}; print(now() - t)"
        return float(subprocess.check_output([sys.executable, "-c", code]))

    rounds = [[once(module) for module in modules] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def format_amount(value: float) -> str:
    """Three significant digits, or a whole number from 100 up."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def format_seconds(seconds: float) -> str:
    """A time in milliseconds or seconds."""
    return f"{format_amount(1000 * seconds)} ms" if seconds < 1 else f"{format_amount(seconds)} s"


def verdict(met: bool) -> str:
    """A table cell in which a miss stands out."""
    return "yes" if met else "**no**"


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table whose columns also line up as plain text."""
    grid = [[cell.replace("|", r"\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*grid, strict=True)]
    grid.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "| " + " | ".join(map(str.ljust, row, widths, strict=True)) + " |" for row in grid
    )


def argument_parser(description: str | None, names: Collection[str]) -> argparse.ArgumentParser:
    """A command line with the options that every benchmark has."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--only", nargs="+", choices=list(names), metavar="NAME", help=", ".join(names)
    )
    return parser


def progress(message: str) -> None:
    """Tell the person waiting, and keep standard output for the table."""
    print(message, file=sys.stderr, flush=True)


def publish(name: str, blocks: Sequence[str], complete: bool) -> None:
    """Print a benchmark's report. Only a complete run replaces the one in the docs."""
    report = "\n\n".join([*blocks, _provenance(name)]) + "\n"
    print(report)
    path = ROOT / "docs" / "_tables" / f"{name}.md"
    if complete:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(report, encoding="utf-8")
    progress(f"Wrote {path}." if complete else f"A partial run: {path} is left as it was.")


def _provenance(name: str) -> str:
    processor = _kernel_entry("/proc/cpuinfo", "model name") or platform.machine()
    libraries = ", ".join(f"{p} {version(p)}" for p in ("numpy", "scipy", "pandas", "statsmodels"))
    return (
        f"Measured by `python benchmarks/{name}.py` on {processor}, {joblib.cpu_count()} cores, "
        f"{platform.system()}; Python {platform.python_version()}, {libraries}."
    )
