"""Models of published data sets that are timed, with the maxima that they must reach."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import common
import numpy as np
import pandas as pd
from common import Study

import mixedcog as mc

DATA = common.ROOT.parent / "shared" / "data"
PAQUID_SLOPE = "~ t*CEP + (t|ID)"
RANGES = {"MMSE": (0, 30), "IST": (0, 40), "BVRT": (0, 15)}
ITEMS = " + ".join(f"hads_{k}" for k in range(2, 15, 2))


@cache
def paquid() -> pd.DataFrame:
    """PAQUID, with time in decades from age 65 (``t``) and from entry (``time``)."""
    data = pd.read_csv(DATA / "paquid.csv")
    ages = {"t": "age", "entry": "age_init", "exit": "agedem"}
    data = data.assign(**{name: (data[age] - 65) / 10 for name, age in ages.items()})
    return data.assign(time=data["t"] - data["entry"], age75=data["entry"] - 1)


@cache
def at_risk(score: str, before_onset: bool) -> pd.DataFrame:
    """The visits with a score of those who entered PAQUID free of dementia."""
    data = paquid().dropna(subset=score).query("exit > entry")
    return data.query("t <= exit") if before_onset else data


@cache
def hads(first_only: bool = False) -> pd.DataFrame:
    """Seven depression items, at every visit or at each subject's first."""
    data = pd.read_csv(DATA / "hads.csv")
    return data.groupby("ID").head(1) if first_only else data


@cache
def liver() -> pd.DataFrame:
    """Log bilirubin and death in a trial in liver disease."""
    data = pd.read_csv(DATA / "pbc2.csv")
    return data.assign(y=np.log(data["serBilir"]), dead=data["status"] == "dead")


@cache
def schools() -> pd.DataFrame:
    """Maths scores of children in schools, and the same cut into six grades."""
    data = pd.read_csv(DATA / "egsingle.csv")
    return data.assign(grade=np.digitize(data["math"], [-2, -1, 0, 1, 2], right=True))


@cache
def large_cohort() -> Study:
    """The simulated cohort at the size of a biobank."""
    return common.simulated_study(100_000)


@dataclass(frozen=True)
class Fit:
    """A model, its data, and the highest log-likelihood known for it."""

    label: str
    model: Callable[[pd.DataFrame], Any]
    maximum: float | None = None
    data: Callable[[], pd.DataFrame] = paquid
    tolerance: float = 0.01
    reml: bool = False

    def timed(self, cov_type: str | None = None) -> Callable[[], Any]:
        """The call from formula and data frame to standard errors."""
        data, options = self.data(), {"cov_type": cov_type, "reml": self.reml}
        return lambda: common.with_standard_errors(self.model(data).fit_quietly(**options))

    def accepts(self, results: Any) -> bool:
        """Whether a fit has converged, and no lower than the known maximum."""
        least = -np.inf if self.maximum is None else self.maximum - self.tolerance
        return bool(results.converged and results.llf >= least)


def link(name: Any, formula: str = f"MMSE {PAQUID_SLOPE}", **options: Any) -> Callable[..., Any]:
    """A latent process model, of the MMSE unless the options give another range."""
    return partial(mc.latent_process, formula, link=name, **{"score_range": (0, 30), **options})


def family(name: str, formula: str = f"MMSE {PAQUID_SLOPE}", **options: Any) -> Callable[..., Any]:
    """A GAMLSS model. Only counts are given a range, which is the MMSE's."""
    score_range = (0, 30) if name.endswith("binomial") else None
    return partial(mc.mixed_gamlss, formula, family=name, score_range=score_range, **options)


_event = partial(mc.Event, baseline="weibull")
_three_tests = partial(link, "beta", score_range=RANGES, latent_scale="intercept")
_CURVED = "MMSE ~ (t + I(t^2))*CEP + (t + I(t^2)|ID)"
_SPLINE = "ns(time, knots=[7, 15], Boundary.knots=[0, 60])"
_DEMENTIA = "Surv(entry, exit, dem) ~ CEP + male"

FITS = {
    "threshold": Fit("Thresholds", link("threshold"), -4598.022),
    "threshold-intercept": Fit(
        "Thresholds, random intercept", link("threshold", "MMSE ~ t*CEP + (1|ID)"), -4670.015
    ),
    "threshold-curved": Fit("Thresholds, three random effects", link("threshold", _CURVED)),
    "beta": Fit("Beta link", link("beta"), -4652.473),
    "splines": Fit("Spline link", link("splines"), -4644.884),
    "normal": Fit("Normal", family("normal"), -5728.993),
    "large": Fit(
        "Normal, 100,000 simulated subjects",
        family("normal", Study.formula),
        data=lambda: large_cohort().data,
    ),
    "binomial": Fit("Binomial", family("binomial"), -4836.904),
    "betabinomial": Fit("Beta-binomial", family("betabinomial"), -4834.033),
    "t": Fit("t", family("t"), -5081.798),
    "t-curved": Fit("t, three random effects", family("t", _CURVED)),
    "binomial-K8": Fit(
        "Binomial, 8 mass points", family("binomial", mixing=mc.MassPoints(8)), -4816.465
    ),
    "betabinomial-K4": Fit(
        "Beta-binomial, 4 mass points", family("betabinomial", mixing=mc.MassPoints(4)), -4889.948
    ),
    "beta-G3": Fit("Beta link, 3 classes", link("beta", mixing=mc.LatentClasses(3)), -4631.862),
    "threshold-G3": Fit(
        "Thresholds, 3 classes", link("threshold", mixing=mc.LatentClasses(3)), -4579.945
    ),
    "tests": Fit(
        "Three tests, Beta links, own intercepts",
        _three_tests(f"MMSE + IST + BVRT {PAQUID_SLOPE}", specific="(1|ID)"),
        -14427.649,
    ),
    "tests-brownian": Fit(
        "Three tests, three effects, Brownian motion",
        _three_tests(
            "MMSE + IST + BVRT ~ age75 + male + time + I(time^2) + (time + I(time^2)|ID)",
            specific="male + (1|ID)",
            serial=mc.Brownian("time"),
        ),
        -14373.256,
    ),
    "items": Fit(
        "Seven HADS items, one visit",
        link(mc.links.Threshold("logit"), f"{ITEMS} ~ (1|ID)", score_range=None),
        -3638.227,
        partial(hads, first_only=True),
    ),
    "items-spline": Fit(
        "Seven HADS items, four random effects",
        link("threshold", f"{ITEMS} ~ {_SPLINE}*grp + ({_SPLINE}|ID)", score_range=None),
        data=hads,
    ),
    "beta-ar1": Fit("Beta link, AR(1)", link("beta", serial=mc.AR1("t")), -4626.258),
    "threshold-ar1": Fit(
        "Thresholds, AR(1)", link("threshold", serial=mc.AR1("t")), -4572.76, tolerance=0.1
    ),
    "liver": Fit(
        "Bilirubin and death (pbc2)",
        family(
            "normal",
            "y ~ year*drug + (year|id)",
            event=_event("Surv(years, dead) ~ drug", time="year"),
        ),
        -1918.522,
        liver,
    ),
    "dementia": Fit(
        "Verbal fluency and dementia",
        family("normal", f"IST {PAQUID_SLOPE}", event=_event(_DEMENTIA, time="t")),
        -5686.285,
        partial(at_risk, "IST", before_onset=True),
    ),
    "dementia-G3": Fit(
        "Beta link and dementia, 3 classes",
        link(
            "beta",
            "MMSE ~ t + CEP + (t|ID)",
            mixing=mc.LatentClasses(3),
            event=_event("Surv(age_init, agedem, dem) ~ CEP + male"),
        ),
        -5068.648,
        partial(at_risk, "MMSE", before_onset=False),
    ),
    "smooth": Fit(
        "Verbal fluency, `s(age)`, REML", family("normal", "IST ~ s(age) + CEP + (t|ID)"), reml=True
    ),
    "schools": Fit(
        "Children in schools (egsingle), normal",
        family("normal", "math ~ year + lowinc + (year|childid) + (1|schoolid)"),
        -8236.616,
        schools,
    ),
    "schools-threshold": Fit(
        "Children in schools (egsingle), thresholds",
        link("threshold", "grade ~ year + (1|childid) + (1|schoolid)", score_range=None),
        -8084.944,
        schools,
        tolerance=0.1,
    ),
}
