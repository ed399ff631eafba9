"""The latent process paper's 16 scenarios: what it printed, and what is taken from PAQUID."""

import numpy as np
import pandas as pd

import mixedcog as mc
from mixedcog.simulation import AgeingCohort, Population, PrediagnosisCohort

MAXIMA = {"MMSE": 30, "BVRT": 15, "IST": 40, "CALC": 5}
COHORTS = {"ageing": AgeingCohort(), "pre-diagnosis": PrediagnosisCohort()}

# Education's effects on the level and on the slope, in SDs of the random intercept.
EDUCATION = {
    "ageing": {
        "MMSE": (1.000, 0.092),
        "BVRT": (1.04, 0.02),
        "IST": (1.017, -0.148),
        "CALC": (1.09, 0.037),
    },
    "pre-diagnosis": {
        "MMSE": (1.011, -0.028),
        "BVRT": (0.862, -0.0295),
        "IST": (0.439, -0.042),
        "CALC": (1.198, -0.045),
    },
}
# Each covariate's effects, as multiples of education's.
COVARIATES = {"X1": (1.0, 1.0), "X2": (0.5, 4.0)}

# The paper's type I errors in percent: X1, X1:t, X2 and X2:t in each cohort.
PUBLISHED = pd.DataFrame.from_dict(
    {
        ("MMSE", "linear"): [5.0, 93.2, 33.6, 40.0, 4.8, 97.8, 11.4, 54.0],
        ("MMSE", "sqrt"): [3.6, 40.8, 7.2, 13.0, 4.6, 42.6, 6.0, 13.0],
        ("MMSE", "beta"): [4.4, 4.6, 4.0, 4.2, 4.4, 6.2, 4.6, 6.0],
        ("BVRT", "linear"): [3.2, 21.4, 4.4, 8.6, 4.6, 12.2, 5.4, 8.6],
        ("BVRT", "beta"): [3.8, 6.0, 5.4, 5.0, 4.6, 5.0, 5.0, 6.6],
        ("IST", "linear"): [4.6, 8.0, 6.6, 4.8, 4.2, 6.0, 6.2, 5.6],
        ("IST", "beta"): [4.6, 5.0, 5.6, 4.6, 4.2, 4.6, 6.4, 4.8],
        ("CALC", "linear"): [5.0, 45.6, 6.4, 5.2, 4.2, 56.4, 26.0, 5.6],
        ("CALC", "threshold"): [6.4, 5.2, 6.2, 5.2, 5.2, 6.6, 5.6, 5.4],
    },
    orient="index",
    columns=pd.MultiIndex.from_product([list(COHORTS), ["X1", "X1:t", "X2", "X2:t"]]),
)
# The paper's links for each test, and the threshold link for all.
LINKS = {
    test: list(dict.fromkeys([*(link for t, link in PUBLISHED.index if t == test), "threshold"]))
    for test in MAXIMA
}

# The public data has no CALC. Its stand-in has the MMSE's latent process and five of its cuts.
_CALC_CUTS = ["cut(17|18)", "cut(20|21)", "cut(22|23)", "cut(24|25)", "cut(26|27)"]


def samples(paquid: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The visits of each cohort, with its time ``t``."""
    cases = paquid[paquid["dem"] == 1]
    after_onset = cases["age"].where(cases["age"] >= cases["agedem"])
    cases = cases.assign(t=cases["age"] - after_onset.groupby(cases["ID"]).transform("min"))
    return {
        "ageing": paquid.assign(t=(paquid["age"] - 65) / 10),
        "pre-diagnosis": cases[cases["t"] <= 0],
    }


def population(visits: pd.DataFrame, cohort: str, test: str) -> Population:
    """The threshold model fitted to PAQUID, with the paper's effects of education."""
    score = "MMSE" if test == "CALC" else test
    model = mc.latent_process(
        f"{score} ~ t*x + (t|ID)",
        visits.rename(columns={"CEP": "x"}),
        score_range=(0, MAXIMA[score]),
        latent_scale="intercept",
    )
    # One fit has a correlation of -1, which the table of generating values shows.
    fit = model.fit_quietly()
    if not fit.converged:
        raise RuntimeError(f"The model of {score} in the {cohort} cohort did not converge.")
    effects = dict(zip(["x", "t:x"], EDUCATION[cohort][test], strict=True))
    if test != "CALC":
        return Population.from_fit(fit, COHORTS[cohort], params=effects)
    return Population.from_params(
        "CALC ~ t*x + (t|ID)",
        {**fit.params.drop(fit.thresholds.index), **effects},
        COHORTS[cohort],
        cuts=fit.thresholds[_CALC_CUTS],
        latent_scale="intercept",
    )


def under_null(truth: Population, covariate: str, term: str) -> Population:
    """The population with that covariate's effects in place of education's, and one at 0."""
    effects = truth.params[["x", "t:x"]] * np.array(COVARIATES[covariate])
    return truth.with_params({**effects, term: 0.0})
