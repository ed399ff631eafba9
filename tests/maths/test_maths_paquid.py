"""Default fits of the PAQUID cohort against the best values known.

Values for Gaussian effects come from closed forms, or from a dense grid that reaches 10 SD; the
linear, Beta and spline values agree with lcmm 2.2.2. Two separately written searches agree on
every mass-point value. Estimates are held to their printed digits, give or take 0.5% of a standard
error.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import mixedcog as mc

FAMILIES = ["normal", "t", "binomial", "betabinomial", "tobit"]
LINKS = ["threshold", "linear", "sqrt", "log", "beta", "splines"]
RANGES = {"MMSE": (0, 30), "BVRT": (0, 15), "IST": (0, 40), "CESD": (0, 60), "HIER": (0, 3)}


def build(data, kind, terms="t*CEP + (t|ID)", score="MMSE", **options):
    formula, options["score_range"] = f"{score} ~ {terms}", RANGES[score]
    if kind in FAMILIES:
        return mc.mixed_gamlss(formula, data, family=kind, **options)
    return mc.latent_process(formula, data, link=kind, **options)


class Known(NamedTuple):
    """A fit; ``estimates`` are the fixed effects, the covariance, then log sigma and log nu."""

    kind: object
    llf: float
    n_params: int
    estimates: tuple = ()
    discrete: tuple = ()
    options: dict = {}  # noqa: RUF012


GAUSSIAN = {
    "threshold": Known("threshold", -4598.022, 33, (-1.203, 1.334, -0.025, 2.522, -1.167, 1.010)),
    "threshold, intercept": Known("threshold", -4670.015, 31, options={"terms": "t*CEP + (1|ID)"}),
    "linear": Known(
        "linear", -5728.993, 8, (-1.327, 0.483, 0.294, 2.389, -1.921, 1.909), (-5451.913, -5451.913)
    ),
    "sqrt": Known(
        "sqrt", -4900.403, 8, (-1.397, 0.902, 0.195, 2.433, -1.588, 1.573), (-4831.421, -4825.590)
    ),
    "log": Known(
        "log", -4660.330, 8, (-1.123, 1.206, -0.003, 1.920, -0.871, 0.804), (-4634.226, -4635.611)
    ),
    "beta": Known(
        "beta", -4652.473, 10, (-1.151, 1.162, 0.017, 1.958, -0.942, 0.880), (-4647.289, -4647.010)
    ),
    "splines": Known(
        "splines",
        -4644.884,
        13,
        (-1.171, 1.197, 0.020, 1.972, -0.928, 0.878),
        (-4631.683, -4628.995),
    ),
    "equal splines": Known(
        mc.links.Splines(5, "equal"),
        -4683.687,
        13,
        (-1.170, 1.239, 0.012, 1.973, -0.903, 0.858),
        (-4636.842, -4637.209),
    ),
    "listed splines": Known(mc.links.Splines([0, 25, 27, 29, 30]), -4644.884, 13),
    "beta, quadratic": Known(
        "beta", -4595.734, 16, options={"terms": "(t + I(t^2))*CEP + male + (t + I(t^2)|ID)"}
    ),
    "normal": Known("normal", -5728.993, 8, discrete=(-5451.913, -5451.913)),
    "normal, sigma": Known(
        "normal",
        -5437.201,
        10,
        (28.148, -2.526, 1.493, 0.603, 6.164, -5.071, 6.863, -0.143, 0.647, -0.108),
        options={"sigma": "t + CEP"},
    ),
    "t": Known(
        "t", -5081.798, 9, (28.402, -2.388, 0.922, 1.059, 1.849, -0.650, 1.584, -0.166, 0.356)
    ),
    "binomial": Known(
        "binomial", -4836.904, 7, (2.986, -0.838, 0.904, -0.102, 2.310, -1.274, 0.923)
    ),
    "betabinomial": Known(
        "betabinomial", -4834.033, 8, (2.957, -0.826, 0.901, -0.103, 2.150, -1.191, 0.872, -5.706)
    ),
    "betabinomial, sigma": Known(
        "betabinomial",
        -4782.491,
        9,
        (2.839, -0.770, 0.922, -0.116, 1.578, -0.871, 0.689, -11.39, 3.129),
        options={"sigma": "t"},
    ),
    "tobit": Known(
        "tobit", -5482.908, 8, (29.763, -3.457, 1.721, 0.527, 20.67, -14.95, 13.67, 0.983)
    ),
}

# K = 2 to 10.
MASS_POINTS = {
    "normal": "5822.112 5700.060 5608.271 5548.458 5508.688 5478.377 5450.157 5429.031 5411.024",
    "t": "5231.580 5118.943 5061.935 5034.224 5005.150 4983.076 4962.972 4949.461 4939.224",
    "binomial": "5641.808 5222.633 5024.361 4942.705 4886.871 4848.132 4816.465 4788.199 4762.048",
    "betabinomial": (
        "5118.032 4976.579 4889.948 4856.985 4826.600 4802.712 4782.041 4761.822 4740.775"
    ),
}


@pytest.fixture(scope="module")
def gaussian_fit(paquid):
    return cache(lambda name: build(paquid, GAUSSIAN[name].kind, **GAUSSIAN[name].options).fit())


@pytest.fixture(scope="module")
def path(paquid):
    """A family's fits with 1 to 10 points, by their number."""

    @cache
    def fits(family):
        model = build(paquid, family, mixing=mc.MassPoints(1))
        return {
            size: model.with_components(size).fit_quietly(cov_type="nonrobust")
            for size in range(1, 11)
        }

    return fits


@pytest.mark.parametrize("name", GAUSSIAN)
def test_gaussian_effects(gaussian_fit, name):
    known, results = GAUSSIAN[name], gaussian_fit(name)
    assert results.converged
    assert (results.nobs, results.n_groups, len(results.params)) == (2214, 500, known.n_params)
    assert results.llf == pytest.approx(known.llf, abs=0.01)
    assert results.bic == pytest.approx(np.log(500) * known.n_params - 2 * known.llf, abs=0.02)
    stated = slice(len(known.estimates))
    errors = (results.params.iloc[stated] - list(known.estimates)).abs()
    assert (errors < 0.0005 + 0.005 * results.bse.iloc[stated]).all(), errors
    for rule, value in zip(("score", "latent"), known.discrete, strict=False):
        assert results.discrete_loglike(rule) == pytest.approx(value, abs=0.01)


@pytest.mark.parametrize("name", GAUSSIAN)
def test_age_in_years_gives_the_same_maximum(paquid, name):
    known = GAUSSIAN[name]
    results = build(paquid.assign(t=paquid["age"]), known.kind, **known.options).fit()
    assert results.converged
    assert results.llf == pytest.approx(known.llf, abs=0.01)


def test_threshold_standard_errors_and_beta_shapes(gaussian_fit):
    assert_allclose(gaussian_fit("threshold").bse_fe, [0.1397, 0.2551, 0.1586], atol=1e-4)
    shapes = gaussian_fit("beta").params[["link(shape1)", "link(shape2)"]]
    assert_allclose(shapes, [0.999, 0.187], atol=1e-3)


def test_population_means_and_years_of_ageing(gaussian_fit, paquid):
    results, grid = gaussian_fit("threshold"), paquid.head(8).assign(t=[0.0, 1, 2, 3] * 2)
    means = results.predict(grid.assign(CEP=np.repeat([0, 1], 4)))
    assert_allclose(means, [27.43, 25.87, 22.36, 16.71, 28.82, 27.90, 25.75, 21.29], atol=0.01)
    decades = results.years_equivalent("CEP", time="t", at=[0, 0.5, 1])
    assert_allclose(decades["estimate"], [1.302, 1.113, 0.964], atol=1e-3)
    typical = results.years_equivalent("CEP", time="t", at=[0], level="typical")
    assert_allclose(typical["estimate"], 1.087, atol=1e-3)


@pytest.mark.parametrize("size", range(2, 11))
@pytest.mark.parametrize("family", MASS_POINTS)
def test_mass_points_reach_the_best_known_maximum(path, family, size):
    results, known = path(family)[size], -float(MASS_POINTS[family].split()[size - 2])
    assert results.converged
    assert results.llf > known - (0.01 if size <= 6 else 0.5)
    # A spike on tied scores would be higher by hundreds.
    assert results.llf < known + 10
    assert results.deviance <= path(family)[size - 1].deviance
    assert_allclose(results.mass_points["mass"], results.posterior.mean(), atol=1e-5)


def test_a_fit_does_not_depend_on_the_sizes_fitted_before(path, paquid):
    alone = build(paquid, "normal", mixing=mc.MassPoints(4)).fit()
    assert len(alone.params) == 14
    assert_allclose(alone.params, path("normal")[4].params, rtol=1e-10)


@pytest.mark.parametrize(
    ("link", "membership", "known"),
    [
        ("linear", "1", [-5728.993, -5622.327, -5548.953, -5506.917]),
        ("beta", "1", [-4652.473, -4638.927, -4633.647]),
        ("beta", "male", [-4652.473, -4634.374]),
    ],
)
def test_classes_reach_the_best_known_maxima(paquid, link, membership, known):
    model = build(paquid, link, mixing=mc.LatentClasses(2, membership=membership))
    fits = [
        model.with_components(size + 1).fit_quietly(cov_type="nonrobust")
        for size in range(len(known))
    ]
    assert all(results.converged for results in fits)
    excess = np.array([results.llf for results in fits]) - known
    assert (excess > -0.01).all() and (excess < 10).all(), excess
    assert len(fits[1].params) - len(fits[0].params) == 3 + (membership != "1")


@pytest.mark.parametrize(
    ("score", "kind"),
    [(score, kind) for score in ("BVRT", "IST", "CESD") for kind in LINKS + FAMILIES]
    + [("HIER", "threshold"), ("HIER", "binomial")],
)
def test_the_other_scores_converge(paquid, score, kind):
    results = build(paquid, kind, score=score).fit_quietly()
    assert results.converged, results.findings
    assert np.isfinite(results.bse_fe).all()
    # Moving any fixed effect by its standard error would change the log-likelihood by 0.5.
    slopes = results.model.score(results.params)[: len(results.bse_fe)]
    assert np.abs(slopes * results.bse_fe).max() < 0.02
