"""Several tests: the likelihood against brute force, its derivatives, and published fits."""

import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss
from scipy.special import expit, ndtr
from scipy.stats import norm

import mixedcog as mc

TESTS = ["item1", "item3", "item5"]
LEFT = " + ".join(TESTS)
RANGES = {"MMSE": (0, 30), "IST": (0, 40), "BVRT": (0, 15)}
HADS = " + ".join(f"hads_{k}" for k in range(2, 15, 2))
NODES, WEIGHTS = hermegauss(20)
LOG_WEIGHTS = np.log(WEIGHTS / WEIGHTS.sum())
GRID = np.linspace(-7, 7, 121)
LOG_MASSES = norm.logpdf(GRID) + np.log(GRID[1] - GRID[0])


@pytest.fixture(scope="module")
def data():
    table = mc.datasets.battery_cohort(60).query("wave <= 3").reset_index(drop=True)
    table = table.assign(t=(table["age"] - 75) / 10, male=1.0 * (table["sex"] == "male"))
    table[TESTS] = table[TESTS].astype(float)
    table.loc[table["id"] <= 4, "item1"] = np.nan
    table.loc[::7, "item3"] = np.nan
    return table


def log_density(params, test, link, row, level):
    """One score's log density, from the reported parameters alone."""
    y, sd = row[test], params.get(f"{test}:sd(error)", 1.0)
    sd = sd * np.exp(params.get("log(sigma):educ", 0.0) * row["educ"])
    departures = [params.get(f"{name}:male", 0.0) for name in TESTS[:-1]]
    level = level + row["male"] * [*departures, -sum(departures)][TESTS.index(test)]
    if link == "linear":
        a, b = params[f"{test}:link(a)"], params[f"{test}:link(b)"]
        return -0.5 * ((y - a - b * level) / (b * sd)) ** 2 - np.log(b * sd * np.sqrt(2 * np.pi))
    cdf = ndtr if link == "threshold" else expit
    lower = params.get(f"{test}:cut({y - 1:g}|{y:g})", -np.inf)
    upper = params.get(f"{test}:cut({y:g}|{y + 1:g})", np.inf)
    return np.log(cdf((upper - level) / sd) - cdf((lower - level) / sd) + 1e-300)


def brute_force(params, data, links):
    """Given the subject's intercept, the visits or the tests are independent."""
    total, by_visit, params = 0.0, "var(id:wave)" in params, params.to_dict()
    for _, visits in data.groupby("id"):
        sums, shared = {}, np.sqrt(params["var(Intercept)"]) * GRID[:, None]
        for row in visits.to_dict("records"):
            for test in (name for name in TESTS if not np.isnan(row[name])):
                inner = params.get("var(id:wave)" if by_visit else f"var({test}:Intercept)", 0.0)
                level = params["t"] * row["t"] + params["male"] * row["male"]
                level = level + shared + (np.sqrt(inner) * NODES if inner else 0.0)
                key, link = row["wave"] if by_visit else test, links.get(test, "threshold")
                sums[key] = sums.get(key, 0.0) + log_density(params, test, link, row, level)
        given = sum(np.logaddexp.reduce(x + LOG_WEIGHTS, axis=1) for x in sums.values())
        total += np.logaddexp.reduce(given + LOG_MASSES)
    return total


CASES = {
    "items": ("", {}),
    "departures": ("", {"specific": "male"}),
    "own intercepts": ("", {"specific": "male + (1|id)"}),
    "visits": ("+ (1|id:wave)", {"specific": "male"}),
    "sigma": ("", {"sigma": "educ"}),
    "mixed": ("", {"link": {"item1": "linear", "item3": mc.links.Threshold("logit")}}),
    "closed form": ("", {"link": dict.fromkeys(TESTS, "linear"), "specific": "male + (1|id)"}),
}


@pytest.mark.parametrize("case", CASES)
def test_likelihood_and_derivatives_match_brute_force(case, data):
    more, options = CASES[case]
    model = mc.latent_process(f"{LEFT} ~ t + male + (1|id) {more}", data, **options)
    params, rng = model.fit_quietly().params, np.random.default_rng(0)
    params[params.index.str.startswith("var(")] += 0.3
    params["t"] += 0.1
    links = options.get("link", {})
    assert model.loglike(params) == pytest.approx(brute_force(params, data, links), abs=0.005)

    direction, step = rng.normal(size=len(params)), 1e-4
    low, at, high = (brute_force(params + k * step * direction, data, links) for k in (-1, 0, 1))
    assert model.score(params) @ direction == pytest.approx((high - low) / (2 * step), abs=0.02)
    curvature = direction @ model.hessian(params) @ direction
    assert curvature == pytest.approx((high - 2 * at + low) / step**2, rel=0.005)


@pytest.mark.parametrize("left", ["MMSE + IST + BVRT", "BVRT + MMSE + IST"])
@pytest.mark.parametrize(
    ("link", "specific", "llf", "count", "slope", "errors"),
    [
        ("linear", None, -15954.750, 14, -0.863, [0.675, 0.704, 0.810]),
        ("beta", None, -14720.704, 20, -1.034, [0.938, 1.008, 1.202]),
        ("beta", "(1|ID)", -14427.649, 23, -1.028, [0.827, 0.759, 1.081]),
        ("threshold", None, -14617.113, 85, -1.011, [0.878, 1.007, 1.161]),
    ],
)
def test_three_tests_of_paquid(paquid, left, link, specific, llf, count, slope, errors):
    options = {"link": link, "specific": specific, "latent_scale": "intercept"}
    fit = mc.latent_process(f"{left} ~ t*CEP + (t|ID)", paquid, score_range=RANGES, **options).fit()
    assert (fit.llf, len(fit.params)) == (pytest.approx(llf, abs=0.01), count)
    assert fit.params["t"] == pytest.approx(slope, abs=0.002)
    assert fit.tests["error_sd"][list(RANGES)].tolist() == pytest.approx(errors, abs=0.002)


def test_departures_match_lcmm(paquid):
    fit = mc.latent_process(
        "MMSE + IST + BVRT ~ t*CEP + male + (t|ID)",
        paquid,
        link="beta",
        score_range=RANGES,
        specific="male + (1|ID)",
        latent_scale="intercept",
    ).fit()
    assert fit.llf == pytest.approx(-14418.480, abs=0.01)
    found = fit.specific_effects()["estimate"].tolist()
    assert found == pytest.approx([-0.057, -0.202, 0.259], abs=0.002)


def test_serial_battery_matches_lcmm(paquid):
    table = paquid.eval("time = (age - age_init) / 10").eval("age75 = (age_init - 75) / 10")
    fit = mc.latent_process(
        "MMSE + IST + BVRT ~ age75 + male + time + I(time^2) + (time + I(time^2)|ID)",
        table,
        link="beta",
        score_range=RANGES,
        specific="male + (1|ID)",
        serial=mc.Brownian("time"),
    ).fit()
    assert (fit.llf, len(fit.params)) == (pytest.approx(-14373.256, abs=0.01), 30)


def test_graded_response_model_matches_mirt(reference_data):
    first = reference_data("hads").groupby("ID").head(1)
    fit = mc.latent_process(f"{HADS} ~ (1|ID)", first, link=mc.links.Threshold("logit")).fit()
    assert fit.llf == pytest.approx(-3638.227, abs=0.01)
    slopes = [1.766, 2.261, 1.533, 1.407, 1.597, 2.082, 0.801]
    assert fit.tests["discrimination"].tolist() == pytest.approx(slopes, abs=0.003)


@pytest.mark.parametrize(("random", "llf"), [("1", -7272.449), ("years", -7251.490)])
def test_items_over_time(reference_data, random, llf):
    table = reference_data("hads").eval("years = time / 12")
    fit = mc.latent_process(f"{HADS} ~ years*grp + ({random}|ID)", table).fit()
    assert fit.llf == pytest.approx(llf, abs=0.01)
