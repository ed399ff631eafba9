"""Time mixedcog on published data, beside each peer that is installed, and check the fits.

Nothing is installed. The peers are glmm and statsmodels in Python, and lme4, glmmTMB, ordinal,
flexmix, mirt, mgcv, lcmm and gamlss.mx in R. A peer that is absent has no row.
"""

import shutil
import subprocess
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

import common
import published
from common import Study, format_amount, format_seconds
from published import FITS, PAQUID_SLOPE, paquid
from statsmodels.regression.mixed_linear_model import MixedLM


@dataclass(frozen=True)
class Outcome:
    """A peer's time and log-likelihood, and the software that gave them."""

    seconds: float
    loglike: float
    software: str


@dataclass(frozen=True)
class Peer:
    """Another package on one of ``FITS``. Without ``run``, its key names a job in peers.R."""

    fit: str
    label: str
    run: Callable[[], Outcome | None] | None = None
    is_slow: bool = False


def time_glmm(study: Callable[[], Study], family: str, nagq: int = 1) -> Outcome | None:
    """Time glmm, if it is installed."""
    if not common.has_glmm():
        return None
    timing = common.measure(partial(common.fit_glmm, study(), family, nagq))
    return Outcome(timing.seconds, timing.value, f"glmm {version('glmm')}")


def counts() -> Study:
    """PAQUID's MMSE as items right and wrong."""
    data = paquid().dropna(subset="MMSE").eval("wrong = 30 - MMSE")
    return Study(data[["ID", "MMSE", "wrong", "t", "CEP"]], f"cbind(MMSE, wrong) {PAQUID_SLOPE}")


def time_mixedlm() -> Outcome:
    """Time the linear mixed model of statsmodels."""
    data = counts().data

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
    arguments = (rscript, script, job, published.DATA, common.MAX_REPEATS, common.REPEAT_SECONDS)
    process = subprocess.run([str(a) for a in arguments], capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(f"The R job {job!r} failed:\n{process.stderr}")
    answer = process.stdout.splitlines()[-1]
    if answer == "absent":
        return None
    seconds, loglike, software = answer.split(",")
    return Outcome(float(seconds), float(loglike), software)


PEERS = {
    "clmm": Peer("threshold", "ordinal clmm (Laplace)", is_slow=True),
    "lcmm_threshold": Peer("threshold-intercept", "lcmm", is_slow=True),
    "lcmm_beta": Peer("beta", "lcmm"),
    "lcmm_splines": Peer("splines", "lcmm"),
    "mixedlm": Peer("normal", "statsmodels MixedLM", time_mixedlm),
    "lmer": Peer("normal", "lme4 lmer"),
    "glmm_large": Peer("large", "glmm", partial(time_glmm, published.large_cohort, "gaussian")),
    "glmm_binomial": Peer("binomial", "glmm, 7 nodes", partial(time_glmm, counts, "binomial", 7)),
    "tmb_binomial": Peer("binomial", "glmmTMB (Laplace)"),
    "tmb_betabinomial": Peer("betabinomial", "glmmTMB (Laplace)"),
    "flexmix": Peer("binomial-K8", "flexmix, 5 starts, no errors", is_slow=True),
    "gamlss_mx": Peer("betabinomial-K4", "gamlss.mx", is_slow=True),
    "lcmm_classes": Peer("beta-G3", "lcmm, 20 starts", is_slow=True),
    "mirt": Peer("items", "mirt"),
    "gamm": Peer("smooth", "mgcv gamm"),
    "lmer_schools": Peer("schools", "lme4 lmer"),
    "clmm_schools": Peer("schools-threshold", "ordinal clmm (Laplace)"),
}
METHOD = f"""\
A time runs from formula and data frame to standard errors, with default settings and imports left
out. It is the best of {common.MAX_REPEATS} runs, or of as many as start within
{common.REPEAT_SECONDS:g} s."""
PEER_NOTES = """\
Each row is one model, fitted by both packages in the same run. The ratio is the other package's
time over ours. A package marked Laplace maximises an approximation to the likelihood. Restricted
likelihoods have different constants in different packages, and are not shown."""
FIT_NOTES = """\
Unless a row says otherwise, the model is `MMSE ~ t*CEP + (t|ID)` on PAQUID (2,214 rows, 500
subjects). A mixture's default standard errors allow for rival maxima; the time in brackets is with
`cov_type="nonrobust"`, which does not."""


def main() -> None:
    """Run the fits named on the command line, or all of them."""
    parser = common.argument_parser(__doc__, FITS)
    parser.add_argument("--quick", action="store_true", help="leave out the slowest peers")
    parser.add_argument("--rscript", help="path of Rscript (default: the one on PATH)")
    options = parser.parse_args()
    rscript = shutil.which(options.rscript or "Rscript")
    if options.rscript and not rscript:
        parser.error(f"--rscript: {options.rscript} is not a program")
    if not published.DATA.exists():
        parser.error(f"{published.DATA} is absent; docs/validation.md says what it holds")
    if not rscript:
        common.progress("Rscript is not on PATH, so no R peer is run; see --rscript.")

    fits, beside, software, wrong = [], [], set(), []
    for name in options.only or FITS:
        job, ours = FITS[name], common.measure(FITS[name].timed())
        results, seconds = ours.value, format_seconds(ours.seconds)
        loglike, local = "" if results.reml else f"{results.llf:.3f}", ""
        if results.cov_type == "rivals":
            local = f" ({format_seconds(common.measure(job.timed('nonrobust')).seconds)})"
        fits.append([job.label, seconds + local, loglike])
        common.progress("; ".join(fits[-1]))
        wrong += [] if job.accepts(results) else [name]
        for key, peer in PEERS.items():
            if peer.fit != name or (options.quick and peer.is_slow):
                continue
            if theirs := peer.run() if peer.run else time_r(key, rscript):
                ratio = f"{format_amount(theirs.seconds / ours.seconds)}×"
                times = [seconds, format_seconds(theirs.seconds), ratio]
                loglikes = [loglike, loglike and f"{theirs.loglike:.3f}"]
                beside.append([job.label, peer.label, *times, *loglikes])
                software.add(theirs.software)
                common.progress("; ".join(beside[-1]))

    header = ["Model", "Other package", "Our time", "Its time", "Ratio"]
    blocks = [
        common.markdown_table([*header, "Our log-lik.", "Its log-lik."], beside),
        f"{PEER_NOTES} Versions: {', '.join(sorted(software))}.",
        common.markdown_table(["Model", "Time", "Log-lik."], fits),
        FIT_NOTES,
        METHOD,
    ]
    common.publish("peers", blocks, bool(rscript) and not (options.only or options.quick or wrong))
    if wrong:
        raise SystemExit(f"Not converged, or not at the known maximum: {', '.join(wrong)}.")


if __name__ == "__main__":
    main()
