"""Time mixedcog beside each peer that is installed, and check both log-likelihoods.

Nothing is installed. The peers are glmm and statsmodels in Python, and lme4, glmmTMB, ordinal,
flexmix, lcmm and gamlss.mx in R.
"""

import math
import shutil
import subprocess
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path

import common
import pandas as pd
from common import Study
from statsmodels.regression.mixed_linear_model import MixedLM

import mixedcog as mc

PAQUID = common.ROOT.parent / "shared" / "data" / "paquid.csv"
LARGE_COHORT = 100_000
QUICK_SECONDS = 30
TOLERANCE = 0.01

# The best proper maxima known on PAQUID, for K = 4 to 10 mass points.
PATH_SIZES = range(4, 11)
PATH_MAXIMA = {
    "normal": (-5608.271, -5548.458, -5508.688, -5478.377, -5450.157, -5429.031, -5411.024),
    "t": (-5061.935, -5034.224, -5005.150, -4983.076, -4962.972, -4949.461, -4939.224),
    "binomial": (-5024.361, -4942.705, -4886.871, -4848.132, -4816.465, -4788.199, -4762.048),
    "betabinomial": (-4889.948, -4856.985, -4826.600, -4802.712, -4782.041, -4761.822, -4740.775),
}


@cache
def paquid() -> Study:
    """The 2,214 PAQUID visits that have an MMSE score."""
    data = pd.read_csv(PAQUID).dropna(subset="MMSE")
    data = data.assign(t=(data["age"] - 65) / 10, wrong=30 - data["MMSE"])
    return Study(data[["ID", "MMSE", "wrong", "t", "CEP"]], "MMSE ~ t*CEP + (t|ID)")


def paquid_with(formula: str) -> Study:
    """PAQUID under another formula."""
    return replace(paquid(), formula=formula)


@cache
def large_cohort() -> Study:
    """The simulated cohort at the size of a biobank."""
    return common.simulated_study(LARGE_COHORT)


@dataclass(frozen=True)
class Outcome:
    """A peer's time and log-likelihood, and the software that gave them."""

    seconds: float
    loglike: float
    software: str


@dataclass(frozen=True)
class Peer:
    """A peer's job. Without ``run``, its key in ``PEERS`` names a job in peers.R."""

    label: str
    listed_seconds: float
    run: Callable[[], Outcome | None] | None = None


def time_glmm(study: Callable[[], Study], family: str, nagq: int = 1) -> Outcome | None:
    """Time glmm, if it is installed."""
    if not common.has_glmm():
        return None
    timing = common.measure(partial(common.fit_glmm, study(), family, nagq))
    return Outcome(timing.seconds, timing.value, f"glmm {version('glmm')}")


def time_mixedlm() -> Outcome:
    """Time the linear mixed model of statsmodels."""
    data = paquid().data

    def fit() -> float:
        model = MixedLM.from_formula("MMSE ~ t*CEP", data, groups="ID", re_formula="~t")
        return float(common.with_standard_errors(model.fit(reml=False)).llf)

    with warnings.catch_warnings(action="ignore"):
        timing = common.measure(fit)
    return Outcome(timing.seconds, timing.value, f"statsmodels {version('statsmodels')}")


def time_r(job: str, rscript: str | None) -> Outcome | None:
    """Time a job of peers.R, if R and the job's package are installed."""
    if rscript is None:
        return None
    script = Path(__file__).with_suffix(".R")
    arguments = (rscript, script, job, PAQUID, common.MAX_REPEATS, common.REPEAT_SECONDS)
    process = subprocess.run([str(a) for a in arguments], capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"The R job {job!r} failed:\n{process.stderr}")
    answer = process.stdout.splitlines()[-1]
    if answer == "absent":
        return None
    seconds, loglike, software = answer.split(",")
    return Outcome(float(seconds), float(loglike), software)


PEERS = {
    "clmm": Peer("ordinal clmm, Laplace", 82),
    "lmer": Peer("lme4 lmer", 0.04),
    "tmb_binomial": Peer("glmmTMB, Laplace", 0.67),
    "tmb_betabinomial": Peer("glmmTMB beta-binomial, Laplace", 6.5),
    "flexmix": Peer("flexmix binomial K = 8, 5 starts", 20),
    "gamlss_mx": Peer("gamlss.mx", 358),
    "lcmm_threshold": Peer("lcmm", 60),
    "lcmm_beta": Peer("lcmm", 1.1),
    "lcmm_splines": Peer("lcmm", 4.1),
    "lcmm_classes": Peer("lcmm, 20 starts", 380),
    "lcmm_bands": Peer("lcmm", 3.6),
    "mixedlm": Peer("statsmodels MixedLM", 1.2, time_mixedlm),
    "glmm_large": Peer("glmm", 0.7, partial(time_glmm, large_cohort, "gaussian")),
    "glmm_binomial": Peer(
        "glmm, 7 nodes",
        0.27,
        partial(
            time_glmm, partial(paquid_with, "cbind(MMSE, wrong) ~ t*CEP + (t|ID)"), "binomial", 7
        ),
    ),
}


@cache
def time_peer(name: str, rscript: str | None, quick: bool) -> Outcome | None:
    """Time a peer once for the whole run; None if it is absent or too slow for ``quick``."""
    peer = PEERS[name]
    if quick and peer.listed_seconds > QUICK_SECONDS:
        return None
    return peer.run() if peer.run else time_r(name, rscript)


@dataclass(frozen=True)
class Job:
    """Something that mixedcog does, and how many times faster than each peer it should be.

    ``prepare`` is not timed. It gives the call that is, which returns one log-likelihood for each
    ``(lowest, highest)`` in ``accepted``. With none accepted, the peer's value is the standard.
    """

    label: str
    prepare: Callable[[], Callable[[], Sequence[float]]]
    accepted: Sequence[tuple[float, float]]
    targets: dict[str, float]
    needs_paquid: bool = True


def near(maximum: float) -> list[tuple[float, float]]:
    """Accept a known maximum."""
    return [(maximum - TOLERANCE, maximum + TOLERANCE)]


def best_known(family: str, sizes: Sequence[int] = PATH_SIZES) -> list[tuple[float, float]]:
    """Accept the best mass-point maxima known, or better ones."""
    maxima = dict(zip(PATH_SIZES, PATH_MAXIMA[family], strict=True))
    return [(maxima[k] - (TOLERANCE if k <= 6 else 0.5), math.inf) for k in sizes]


def fitting(
    model: str, study: Callable[[], Study] = paquid
) -> Callable[[], Callable[[], list[float]]]:
    """The ``prepare`` of a job that is one fit."""

    def prepare() -> Callable[[], list[float]]:
        loaded = study()
        return lambda: [common.fit(model, loaded).llf]

    return prepare


def prepare_paths() -> Callable[[], list[float]]:
    """The table over K for each family."""
    study = paquid()

    def paths() -> list[float]:
        loglikes = []
        for family in PATH_MAXIMA:
            model = common.mixed_gamlss(study, family=family, mixing=mc.MassPoints(PATH_SIZES[0]))
            path = mc.select_components(model, k=PATH_SIZES)
            loglikes += [common.with_standard_errors(path.results[k]).llf for k in PATH_SIZES]
        return loglikes

    return paths


def prepare_bands() -> Callable[[], list[float]]:
    """Bands along one curve of a fitted model."""
    results = common.fit("beta", paquid())
    rows = common.new_rows(paquid(), 100).assign(CEP=1)

    def bands() -> list[float]:
        common.bands(results, rows)
        return [results.llf]

    return bands


JOBS = {
    "threshold": Job("threshold", fitting("threshold"), near(-4598.022), {"clmm": 500}),
    "threshold-intercept": Job(
        "threshold, random intercept",
        fitting("threshold", partial(paquid_with, "MMSE ~ t*CEP + (1|ID)")),
        near(-4670.015),
        {"lcmm_threshold": 1000},
    ),
    "beta": Job("Beta", fitting("beta"), near(-4652.473), {"lcmm_beta": 25}),
    "splines": Job("splines", fitting("splines"), near(-4644.884), {"lcmm_splines": 50}),
    "normal": Job("normal", fitting("normal"), near(-5728.993), {"mixedlm": 50, "lmer": 2}),
    "normal-large": Job(
        f"normal, {LARGE_COHORT:,} subjects",
        fitting("normal", large_cohort),
        [],
        {"glmm_large": 2},
        needs_paquid=False,
    ),
    "binomial": Job(
        "binomial", fitting("binomial"), near(-4836.904), {"glmm_binomial": 3, "tmb_binomial": 7}
    ),
    "betabinomial": Job(
        "beta-binomial", fitting("betabinomial"), near(-4834.033), {"tmb_betabinomial": 20}
    ),
    "t": Job("t", fitting("t"), near(-5081.798), {"tmb_betabinomial": 1}),
    "binomial-K8": Job(
        "binomial, K = 8", fitting("binomial-K8"), best_known("binomial", [8]), {"flexmix": 10}
    ),
    "betabinomial-K8": Job(
        "beta-binomial, K = 8",
        fitting("betabinomial-K8"),
        best_known("betabinomial", [8]),
        {"gamlss_mx": 100},
    ),
    "paths": Job(
        "K = 4 to 10, four families",
        prepare_paths,
        [bounds for family in PATH_MAXIMA for bounds in best_known(family)],
        {"flexmix": 0.5},
    ),
    "beta-G3": Job(
        "Beta, G = 3",
        fitting("beta-G3"),
        [(-4633.647 - TOLERANCE, math.inf)],
        {"lcmm_classes": 50, "flexmix": 3},
    ),
    "bands": Job("bands for 100 points, Beta", prepare_bands, near(-4652.473), {"lcmm_bands": 100}),
}

# The manual shows the first seven cells of a row. The checks after them go to the terminal.
HEADER = ("Model", "Other package", "Our time", "Its time", "Ratio", "Our log-lik.", "Its log-lik.")
NOTES = f"""\
The model is `MMSE ~ t*CEP + (t|ID)` on PAQUID (2,214 rows, 500 subjects); the large cohort is
simulated. A time runs from formula and data frame to standard errors, with default settings and
imports left out. It is the best of {common.MAX_REPEATS} runs, or of as many as start within
{common.REPEAT_SECONDS:g} s. The ratio is the other package's time over ours.

K counts mass points, and G latent classes. Where the other package fits a different model (beside
t, K = 4 to 10, and flexmix for G = 3), compare only the times."""
LISTED_NOTE = """\
† This package was timed separately, on another 2-core machine, so the ratio is only a guide."""


def table_row(
    job: Job, ours: common.Measurement[Sequence[float]], name: str, theirs: Outcome | None
) -> list[str]:
    """A job beside one peer, or beside that peer's listed time if it was not run."""
    peer, target = PEERS[name], job.targets[name]
    seconds, mark = (theirs.seconds, "") if theirs else (peer.listed_seconds, " †")
    ratio = seconds / ours.seconds
    return [
        job.label,
        peer.label,
        common.format_seconds(ours.seconds),
        common.format_seconds(seconds) + mark,
        f"{common.format_amount(ratio)}×{mark}",
        f"{ours.value[0]:.3f}" if len(ours.value) == 1 else f"{len(ours.value)} fits",
        f"{theirs.loglike:.3f}" if theirs else "",
        f"at least {target:,g}×: {common.verdict(ratio >= target)}",
        "at the known maximum: "
        + check_loglikes(ours.value, job.accepted or (near(theirs.loglike) if theirs else [])),
    ]


def check_loglikes(loglikes: Sequence[float], accepted: Sequence[tuple[float, float]]) -> str:
    """Whether each log-likelihood lies within its bounds."""
    if not accepted:
        return "unchecked"
    wrong = sum(not low <= x <= high for x, (low, high) in zip(loglikes, accepted, strict=True))
    count = f" ({wrong} short)" if wrong and len(loglikes) > 1 else ""
    return common.verdict(not wrong) + count


def main() -> None:
    """Run the jobs named on the command line, or all of them."""
    parser = common.argument_parser(__doc__, JOBS)
    parser.add_argument(
        "--quick", action="store_true", help=f"leave out peers that take over {QUICK_SECONDS} s"
    )
    parser.add_argument("--rscript", help="path of Rscript (default: the one on PATH)")
    options = parser.parse_args()
    rscript = shutil.which(options.rscript or "Rscript")
    if options.rscript and not rscript:
        parser.error(f"--rscript: {options.rscript} is not a program")
    if not rscript:
        common.progress("Rscript is not on PATH, so no R peer is run; see --rscript.")

    jobs = [JOBS[name] for name in options.only or JOBS]
    if not PAQUID.exists():
        common.progress(f"{PAQUID} is absent, so the jobs on PAQUID are skipped.")
        jobs = [job for job in jobs if not job.needs_paquid]
    if not jobs:
        return

    rows, outcomes = [], []
    for job in jobs:
        ours = common.measure(job.prepare())
        for name in job.targets:
            outcomes.append(time_peer(name, rscript, options.quick))
            rows.append(table_row(job, ours, name, outcomes[-1]))
            common.progress("; ".join(rows[-1]))

    blocks = [common.markdown_table(HEADER, [row[: len(HEADER)] for row in rows]), NOTES]
    if None in outcomes:
        blocks.append(LISTED_NOTE)
    if software := sorted({outcome.software for outcome in outcomes if outcome}):
        blocks.append(f"Versions: {', '.join(software)}.")
    complete = len(jobs) == len(JOBS) and bool(rscript) and not options.quick
    common.publish("peers", blocks, complete)


if __name__ == "__main__":
    main()
