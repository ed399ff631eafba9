"""What a fit says about its tests: how well each measures, and how their scores correspond."""

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray
from mixedcog.numerics.jet import Jet
from mixedcog.numerics.threads import numerical_work
from mixedcog.observation.errors import NORMAL
from mixedcog.observation.link import ContinuousLink
from mixedcog.params.battery import OWN_INTERCEPTS
from mixedcog.params.layout import Point
from mixedcog.response import Response
from mixedcog.results.common_level import GRID, common_level
from mixedcog.results.estimand import Estimand, intervals, normal_quantile
from mixedcog.results.fit import Fit
from mixedcog.results.one_test import of_test
from mixedcog.spec.battery import BatteryStructure
from mixedcog.spec.serial import SERIAL

_STEP = 1e-6
# The scores at which a continuous test is listed.
_N_SCORES = 21


def battery_of(fit: Fit, what: str) -> BatteryStructure:
    """The structure of a fit of several tests."""
    structure = fit.structure.whole
    if not isinstance(structure, BatteryStructure):
        raise AttributeError(
            f'{what} needs a model of several tests, such as "mmse + ist ~ age + (1|id)"; this '
            f"one has the one score {structure.design.response_name!r}."
        )
    return structure


def tests(fit: Fit) -> pd.DataFrame:
    """A row for each of several tests.

    ==================  ========================================================================
    ``link``            Its link.
    ``rows``            Its number of scores.
    ``error_sd``        The scale of its error, in latent units.
    ``discrimination``  The SD of the random intercept over ``error_sd``, as in item response
                        theory; ``discrimination_se`` is its standard error. With mass points,
                        classes, a serial process or no random intercept, the SD is the level's
                        over all visits.
    ``intercept_sd``    The SD of its own random intercept; 0 if it has none.
    ``explained``       The share of its latent variance, over the fitted visits, that the
                        common level explains.
    ==================  ========================================================================
    """
    structure, level, working = battery_of(fit, "tests"), common_level(fit), fit.working
    links, count = structure.links, len(structure.links)
    with numerical_work():
        errors = [group.every_value(working) for group in structure.errors]
        unit = sd = Jet(level.moments[1:], level.jacobian[1:]) / working.scale
        is_shared_out = structure.varying_names or SERIAL in structure.design.parts
        if structure.random_names[:1] == ["Intercept"] and not is_shared_out:
            unit = structure.covariance.every_value(working)[0] ** 0.5
        slopes = Estimand.of(Jet.concatenate([unit / error for error in errors]))
        own = np.abs(fit.point[OWN_INTERCEPTS]) / working.scale.value
        own, error_sd = own if own.size else np.zeros(count), np.array([x.value[0] for x in errors])
        # A logistic error of scale 1 has a variance of pi^2 / 3.
        noise = own**2 + error_sd**2 * [np.pi**2 / 3 if link.is_logit else 1.0 for link in links]
        columns = {
            "link": [link.label.replace(" link", "") for link in links],
            "rows": structure.battery.counts,
            "error_sd": error_sd,
            "discrimination": slopes.value,
            "discrimination_se": fit.standard_errors(slopes),
            "intercept_sd": own,
            "explained": sd.value**2 / (sd.value**2 + noise),
        }
    return pd.DataFrame(columns, index=pd.Index(structure.design.tests, name="test"))


def specific_effects(fit: Fit, alpha: float = 0.05) -> pd.DataFrame:
    """Each test's departure from the common effect of each term in ``specific``.

    They sum to 0 over the tests. A negative one means lower scores on that test, at the same
    latent level. ``wald_test_terms`` tests all of a term's departures at once.
    """
    group = battery_of(fit, "specific_effects").deviations
    if not group.size:
        raise ValueError('No effect differs by test. Fit the model with, say, specific="sex".')
    with numerical_work():
        found = Estimand.of(group.every_value(fit.working))
        errors = fit.standard_errors(found)
        bounds = intervals(found.value, errors, ["location"], alpha)
        pvalues = 2 * NORMAL.cdf(-np.abs(found.value / errors))
    return pd.DataFrame(
        np.c_[found.value, errors, bounds, pvalues],
        index=pd.MultiIndex.from_product([group.tests, group.columns], names=["test", "term"]),
        columns=["estimate", "se", "ci_lower", "ci_upper", "pvalue"],
    )


class Measurement:
    """One test's scores at given common levels, in one component, for average covariates."""

    def __init__(self, structure: BatteryStructure, test: int, point: Point) -> None:
        self.link, self._params = structure.links[test], point.working(structure.groups_of([test]))
        design = np.zeros((len(self._params) - self.link.size, 1))
        design[[0, -1]] = 1.0
        self._response = Response(np.zeros(1), designs={"sigma": design})
        self._spread = abs(float(point[OWN_INTERCEPTS][test : test + 1].sum()))

    @property
    def scores(self) -> FloatArray:
        """Those that can occur or, if the test is continuous, some across its range."""
        if isinstance(self.link, ContinuousLink) and self.link.levels is None:
            return np.linspace(*self.link.span, _N_SCORES)
        assert self.link.levels is not None
        return self.link.levels

    @property
    def _sd(self) -> float:
        return float(np.hypot(self.link.error_scale(self._params, self._response), self._spread))

    def mean(self, level: FloatArray) -> FloatArray:
        """The expected score."""
        return self.link.mean(self._params, self._response, level, self._spread)

    def likelihood(self, level: FloatArray) -> FloatArray:
        """The probability of each of ``scores``, or a multiple of its density: (scores, levels)."""
        if isinstance(self.link, ContinuousLink) and not self.link.rounds:
            latent = self.link.to_latent(self._params, self.scores)[:, None]
            return np.asarray(np.exp(NORMAL.log_pdf((latent - level) / self._sd)) / self._sd)
        chances = self.link.probabilities(self._params, self._response, level, self._spread)
        return np.maximum(chances, 0.0)

    def information(self, level: FloatArray) -> FloatArray:
        """The Fisher information of one score about the level."""
        if isinstance(self.link, ContinuousLink) and not self.link.rounds:
            return np.full(len(level), self._sd**-2)
        step = 1e-3 * self._sd
        roots = [np.sqrt(self.likelihood(level + side * step)) for side in (-1, 1)]
        return np.asarray((((roots[1] - roots[0]) / step) ** 2).sum(axis=0))


def crosswalk(fit: Fit, source: str, target: str, alpha: float = 0.05) -> pd.DataFrame:
    """For each score of one test, the expected score on another at the same visit.

    It holds for visits like those that were fitted, and regresses to their mean, so the
    crosswalk back is not its inverse. Effects that differ by test are at their covariates' means.

    Parameters
    ----------
    source, target : str
        The test whose score is known, and the one to predict.
    alpha : float
        The intervals cover ``1 - alpha``.

    Returns
    -------
    DataFrame
        ``estimate``, ``se``, ``ci_lower`` and ``ci_upper`` of the expected score, indexed by
        the scores of ``source``.
    """
    structure, layout, level = battery_of(fit, "crosswalk"), fit.point.layout, common_level(fit)
    reach = normal_quantile(alpha)
    pair = [of_test(fit, name).structure for name in (source, target)]
    if source == target:
        raise ValueError(f"A crosswalk needs two different tests; both are {source!r}.")
    numbers = [structure.design.tests.index(name) for name in (source, target)]

    def expected(theta: FloatArray) -> FloatArray:
        mean, sd = level.moments + level.jacobian @ (theta - fit.point.theta)
        grid, sums = mean + sd * GRID, []
        for component, masses in enumerate(level.masses):
            point = Point(layout, theta).select([component])
            known, wanted = (Measurement(structure, k, point) for k in numbers)
            joint = known.likelihood(grid) * masses
            sums.append([joint @ wanted.mean(grid), joint.sum(axis=1)])
        total, weight = np.sum(sums, axis=0)
        return np.asarray(total / weight)

    with numerical_work():
        theta, value = fit.point.theta, expected(fit.point.theta)
        matters, jacobian = (
            np.abs(level.jacobian).sum(axis=0) > 0,
            np.zeros((layout.size, len(value))),
        )
        for name in (*pair[0].family_groups, *pair[1].family_groups, OWN_INTERCEPTS):
            matters[layout.slices[name]] = True
        for k in np.flatnonzero(matters & layout.free):
            jacobian[k] = (expected(theta + _STEP * (np.arange(layout.size) == k)) - value) / _STEP
        errors = fit.standard_errors(Estimand(value, jacobian))
    scores, other = Measurement(structure, numbers[0], fit.point).scores, pair[1].observation
    bounds = np.c_[value - reach * errors, value + reach * errors]
    if other.bounded:
        bounds = np.clip(bounds, *Measurement(structure, numbers[1], fit.point).scores[[0, -1]])
    index = pd.Index(scores if (scores % 1).any() else scores.astype(np.int64), name=source)
    if labels := pair[0].design.response_levels:
        index = pd.Index([labels[k] for k in index], name=source)
    columns = ["estimate", "se", "ci_lower", "ci_upper"]
    return pd.DataFrame(np.c_[value, errors, bounds], index=index, columns=columns)
