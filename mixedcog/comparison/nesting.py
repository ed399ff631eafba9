"""Whether one model is a special case of another, and whether it lies on its boundary.

Everything is judged by numbers and not by names, so ``t`` is nested in ``age + educ`` and
the linear link in the Beta link.
"""

from collections.abc import Iterable
from itertools import compress, product

import numpy as np
from scipy.optimize import least_squares

from mixedcog._typing import BoolArray, FloatArray, IntArray
from mixedcog.comparison.checks import Pairing
from mixedcog.comparison.events import unnested_hazard
from mixedcog.comparison.nested_levels import compare_levels
from mixedcog.comparison.nested_tests import compare_own_intercepts
from mixedcog.density import fixed
from mixedcog.models.results import MixedResults
from mixedcog.numerics.jet import Jet
from mixedcog.numerics.threads import numerical_work
from mixedcog.observation.base import Observation
from mixedcog.observation.continuous import Continuous
from mixedcog.observation.link import ContinuousLink, Link
from mixedcog.observation.normal import Normal
from mixedcog.response import Response
from mixedcog.results.fit import Fit
from mixedcog.results.one_test import each_test

_TOLERANCE = 1e-6
# Log scale parameters at which a family has reached its limit.
_LIMITS = (-25.0, 25.0)
# The options of latent classes, each a special case of the next.
_BY_CLASS = {"covariance": ("shared", "proportional", "free"), "error": ("shared", "class")}


def _not_nested(reason: str) -> ValueError:
    return ValueError(f"The models are not nested: {reason}. Use compare, which needs no nesting.")


def _outside(columns: FloatArray, basis: FloatArray) -> IntArray:
    """The columns that are not combinations of ``basis``."""

    def unit(matrix: FloatArray) -> FloatArray:
        return np.asarray(matrix / (np.linalg.norm(matrix, axis=0) + 1e-300))

    columns, basis = unit(columns), unit(basis)
    residual = columns - basis @ np.linalg.lstsq(basis, columns, rcond=1e-12)[0]
    return np.flatnonzero(np.linalg.norm(residual, axis=0) > _TOLERANCE)


class _Side:
    """One of the two fits, with its rows in their common order."""

    def __init__(self, fit: Fit, order: IntArray) -> None:
        self.structure, self.params = fit.structure, fit.point.working(fit.structure.family_groups)
        self.observation = fit.structure.observation
        self._rows, self._order = fit.model.rows, order

    def matrix(self, part: str | None) -> FloatArray:
        if part is None:
            return np.empty((len(self._order), 0))
        if part not in self._rows.matrices:
            return np.ones((len(self._order), 1))
        return self._rows.matrices[part][self._order][:, self._is_free(part)]

    def _is_free(self, part: str) -> BoolArray:
        """A smooth's wiggles are a random term, which can stand in for no fixed effect."""
        own = self.structure.design.parts[part]
        return ~np.isin(own.names, own.penalised)

    def names(self, part: str | None) -> list[str]:
        parts = self.structure.design.parts
        if part is None or part not in parts:
            return [] if part is None else ["Intercept"]
        return list(compress(parts[part].names, self._is_free(part)))

    @property
    def blocks(self) -> list[list[int]]:
        return self.structure.design.random_blocks if self.structure.random_names else []

    @property
    def offset(self) -> FloatArray:
        offset = self._rows.offset
        return np.zeros(len(self._order)) if offset is None else offset[self._order]

    @property
    def subject(self) -> IntArray:
        return self._rows.subject[self._order]

    def scores(self) -> Response:
        y, trials = self.structure.scores_in(self._rows), self._rows.trials
        return Response(y[self._order], None if trials is None else trials[self._order])


def boundary_parameters(small: MixedResults, large: MixedResults, pairing: Pairing) -> list[str]:
    """The parameters of ``large`` that ``small`` holds at a limit. Raises unless it is nested."""
    a, b = _Side(small, pairing[0]), _Side(large, pairing[1])
    with numerical_work():
        limits, ours, theirs = [], each_test(small), each_test(large)
        for left, right in zip(sorted(ours), sorted(theirs), strict=True):
            limits += _scale_limits(_Side(ours[left], pairing[0]), _Side(theirs[right], pairing[1]))
        _check_designs(a, b)
        if reason := unnested_hazard(small, large):
            raise _not_nested(reason)
        lacking, added = compare_levels(small, large)
        own_lacking, own_added = compare_own_intercepts(small, large)
        lacking, added = lacking + own_lacking, added + own_added
        if lacking:
            raise _not_nested(f"only the smaller has {lacking[0]}")
        return _zero_variances(a, b) + added + limits


def _check_part(a: _Side, part: str | None, basis: FloatArray, what: str) -> None:
    if (outside := _outside(a.matrix(part), basis)).size:
        names = ", ".join(a.names(part)[k] for k in outside[:5])
        raise _not_nested(f"only the smaller has {names} among its {what}")


def _check_designs(a: _Side, b: _Side) -> None:
    varying_a, varying_b = a.structure.mixing.varying_part, b.structure.mixing.varying_part
    location = np.c_[b.matrix("fixed"), b.matrix(varying_b)]
    for part in ("fixed", varying_a):
        _check_part(a, part, location, "fixed effects")
    # A link's offset and a family's are in different units, so they cannot cancel.
    same_units = a.observation.noun == b.observation.noun
    offsets = (a.offset - b.offset)[:, None] if same_units else np.c_[a.offset, b.offset]
    if _outside(offsets, location).size:
        raise _not_nested("their offsets differ")
    for name in a.observation.scale_names:
        _check_part(a, name, b.matrix(name), f"terms for {name}")
    _check_part(a, "specific", b.matrix("specific"), "effects that differ by test")
    is_mixture = a.structure.mixing.n_components > 1
    if is_mixture:
        for option, order in _BY_CLASS.items():
            small, large = (getattr(side.structure.mixing, option) for side in (a, b))
            if order.index(small) > order.index(large):
                raise _not_nested(f"only the smaller has {option}={small!r}")
        _check_part(a, varying_a, b.matrix(varying_b), "terms that differ between components")
        _check_part(a, "membership", b.matrix("membership"), "membership terms")
    if is_mixture or a.blocks:
        count = len(np.unique(a.subject * len(a.subject) + b.subject))
        if count != min(a.subject.max(), b.subject.max()) + 1 or (
            a.structure.design.group != b.structure.design.group
            and a.subject.max() != b.subject.max()
        ):
            raise _not_nested("they group the rows into different subjects")


def _zero_variances(a: _Side, b: _Side) -> list[str]:
    """The variances of the Gaussian effects that only the larger model has."""
    small, large = a.matrix("random"), b.matrix("random")
    unplaced, added = a.blocks, []
    for block in b.blocks:
        held = [x for x in unplaced if not _outside(small[:, x], large[:, block]).size]
        unplaced = [x for x in unplaced if x not in held]
        basis = small[:, [k for x in held for k in x]]
        for k in block:
            if _outside(large[:, [k]], basis).size:
                added.append(f"var({b.names('random')[k]})")
                basis = np.c_[basis, large[:, k]]
    if unplaced:
        names = ", ".join(a.names("random")[k] for k in unplaced[0])
        raise _not_nested(f"the larger lacks the random effects ({names}), or their covariance")
    return added


def _scale_limits(a: _Side, b: _Side) -> list[str]:
    """The scale parameters at whose limit the larger link or family becomes the smaller."""
    small, large = a.observation, b.observation
    mismatch = _not_nested(f"this {small.label} is not a special case of that {large.label}")
    y = a.scores().y
    grid = np.linspace(np.nanmin(y), np.nanmax(y), 61)
    if isinstance(large, ContinuousLink):
        if not (isinstance(small, Continuous) and small.has_gaussian_error):
            raise mismatch
        if not _can_take_shape(
            large, b.params[-large.size :], grid, small.to_latent(a.params, grid)
        ):
            raise mismatch
        return []
    if isinstance(small, ContinuousLink):
        # A straight link is the normal family; a curved one is no family.
        if _outside(
            small.to_latent(a.params, grid)[:, None], np.vander(grid - grid.mean(), 2)
        ).size:
            raise mismatch
        small = Normal()
    if isinstance(small, Link) or isinstance(large, Link):
        if small.label != large.label:
            raise mismatch
        return []

    extra = [name for name in large.scale_names if name not in small.scale_names]
    eta = small.working_response(a.scores())[::-1] + 0.3 * small.unit
    shared = dict.fromkeys(small.scale_names, float(np.log(eta.std() + 0.1 * small.unit)))
    target = _log_density(small, a.scores(), eta, shared)

    def matches(values: Iterable[float]) -> bool:
        scales = shared | dict(zip(extra, values, strict=True))
        return np.allclose(_log_density(large, b.scores(), eta, scales), target, rtol=1e-4)

    if small.discrete != large.discrete:
        raise mismatch
    if matches([0.0] * len(extra)):
        return []  # The same family, or an inner point of it, as the normal is of the shash.
    if not any(map(matches, product(_LIMITS, repeat=len(extra)))):
        raise mismatch
    for name in extra:
        if len(b.names(name)) > 1:
            raise ValueError(
                f"The terms for {name} have no meaning under the {small.label}, so the chi-square "
                f'distribution is invalid. Test it against {name}="1" first, and then that model '
                "against this one."
            )
    return extra


def _log_density(
    family: Observation, scores: Response, eta: FloatArray, log_scales: dict[str, float]
) -> FloatArray:
    predictors = [fixed(np.array([log_scales[name]])) for name in family.scale_names]
    return family.density(eta, predictors, scores).log


def _can_take_shape(
    link: ContinuousLink, own: FloatArray, y: FloatArray, latent: FloatArray
) -> bool:
    """Whether the link has parameters at which it maps ``y`` to ``latent``."""

    def shape(values: FloatArray) -> Jet:
        return link.transform(Jet.variables(values), y)[0]

    def excess(values: FloatArray) -> FloatArray:
        return shape(values).value - latent

    def slopes(values: FloatArray) -> FloatArray:
        return shape(values).jacobian

    found = least_squares(excess, own, slopes)
    return bool(np.abs(found.fun).max() < 1e-4 * np.ptp(latent))
