"""From the outer loop's maximum to the covariance of the estimates, and what else it leaves."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.optimise.laplace import Laplace
from mixedcog.optimise.maximise import Maximum
from mixedcog.optimise.outer import OuterMaximum
from mixedcog.params.group import FIXED
from mixedcog.params.layout import Point
from mixedcog.spec.clusters import cluster_of
from mixedcog.spec.integrated import log_score_unit, penalties, smooths_of
from mixedcog.spec.model import Model
from mixedcog.spec.outer_groups import (
    KnownGroups,
    fitted_labels,
    outer_groups,
    with_known,
)
from mixedcog.spec.structure import LINK

#: Information under this, in working units, marks a direction that the data do not bound.
FLAT = 1e-3


@dataclass(frozen=True, eq=False)
class Integrated:
    """What a fit has if it integrated coefficients out.

    Attributes
    ----------
    marginal_llf : float
        With the smooths integrated out too, which is what likelihood ratios compare.
    effects : ndarray
        The working effects of the outer groups' levels, end to end; empty once the data has gone.
    curves : dict
        For each smooth curve: the ``names`` of its parameters, its ``edf``, the ``rank`` of its
        test and a factor, ``gram``, of its columns' cross-products.
    n_basis : int
        The number of penalised coefficients among the parameters.
    variance_slopes : ndarray, shape (r, p, p), optional
        Under REML: the change in the covariance of the p integrated coefficients, in the
        coordinates of the first p columns of the estimate's root, along each of r independent
        standard errors of the variance parameters.
    """

    marginal_llf: float
    effects: FloatArray
    curves: dict[str, dict[str, Any]] = field(default_factory=dict)
    n_basis: int = 0
    variance_slopes: FloatArray | None = None


def units_of(point: Point, spread: float) -> FloatArray:
    """How far each working parameter may move, when subjects differ by ``spread`` error SDs."""
    units = Point(point.layout, np.empty(point.layout.size))
    for group in point.layout.groups:
        units[group.name][...] = group.units(point[group.name], max(1.0, spread))
    return units.theta


def split_root(
    information: FloatArray, units: FloatArray, flat: float = FLAT
) -> tuple[FloatArray, FloatArray]:
    """A factor of the inverse information where the data bound the estimates, and elsewhere."""
    sizes, axes = np.linalg.eigh(information * units * units[:, None])
    directions = units[:, None] * axes / np.sqrt(np.maximum(sizes, flat))
    return directions[:, sizes > flat], directions[:, sizes <= flat]


@dataclass(frozen=True, eq=False)
class IntegratedMaximum(Maximum):
    """The outer loop's maximum. Its ``objective`` holds the groups' effects and the smoothness."""

    found: OuterMaximum
    root: FloatArray
    flat: FloatArray
    integrated: Integrated

    def cluster_root(self, model: Model) -> FloatArray:
        """The sandwich over independent units, to which the smooths' priors add their share."""
        laplace, part, root = self.found.laplace, outer_groups(model.structure), self.root
        expansion, slices = laplace.quadratic.expansion, model.structure.layout.slices
        if part is None:
            scores = self.objective.scores(self.point) * model.weight_noise
        else:
            of_unit = cluster_of(model, part, "Robust standard errors")
            count, size = int(of_unit.max()) + 1, expansion.surface.layout.size
            totals = [np.bincount(of_unit, own, count) for own in expansion.scores[:size]]
            scores = _placing(model, expansion.surface.layout.slices, size) @ np.array(totals)
            by_level = np.split(laplace.sd_scores[-sum(part.counts) :], np.cumsum(part.counts))
            for name, grouping, own in zip(part.names, part.groupings, by_level, strict=False):
                of_level = np.empty(len(own), dtype=np.intp)
                of_level[fitted_labels(model.rows, grouping).codes] = of_unit[model.unit]
                scores[slices[name]] = np.bincount(of_level, own, count)
            scores -= scores.mean(axis=1, keepdims=True)
            scores *= np.sqrt(count / (count - 1))
        standard = root.T @ scores
        middle = standard @ standard.T
        for smooth, sd in zip(smooths_of(model.structure), laplace.sds, strict=False):
            prior = smooth.reading @ root[slices[smooth.group.name]] / sd
            middle += prior.T @ prior
        spread, axes = np.linalg.eigh(middle)
        return np.asarray(root @ axes * np.sqrt(np.maximum(spread, 0.0)))


def _placing(model: Model, slices: dict[str, slice], size: int) -> FloatArray:
    """The map into the model's layout from one that lacks the outer groups' variances."""
    layout = model.structure.layout
    placing = np.zeros((layout.size, size))
    for name, where in slices.items():
        placing[layout.slices[name]] = np.eye(size)[where]
    return placing


def _curves(model: Model, found: OuterMaximum, root: FloatArray) -> dict[str, dict[str, Any]]:
    """Each curve's degrees of freedom, from how much of its prior variance is left."""
    structure, curves = model.structure, {}
    for smooth, sd in zip(smooths_of(structure), found.laplace.sds, strict=False):
        group, part = smooth.group, structure.design.parts[smooth.group.name]
        left = np.linalg.svd(smooth.reading @ root[structure.layout.slices[group.name]] / sd)[1]
        left, free = np.minimum(left**2, 1.0), [x for x in smooth.curve.free if x in group.columns]
        columns = [*free, *smooth.curve.penalised]
        matrix = model.rows.matrices[group.name][:, [part.names.index(x) for x in columns]]
        sizes, axes = np.linalg.eigh(np.atleast_2d(np.cov(matrix.T)))
        curves[smooth.name] = {
            "names": [group.pattern.format(column=x) for x in columns],
            "edf": len(free) + float((1 - left).sum()),
            # Wood (2013): the test's rank is the degrees of freedom with less smoothing bias.
            "rank": max(int(np.ceil(len(free) + (1 - left**2).sum() - 0.05)), 1),
            "gram": (axes * np.sqrt(np.maximum(sizes, 0.0))).T,
        }
    return curves


def _variance_slopes(laplace: Laplace, slopes: FloatArray, unit_slope: FloatArray) -> FloatArray:
    """The slopes of the dense coefficients' covariance: standardised, and in units of the score."""
    inverse = np.linalg.inv(laplace.dense_root[: laplace.integral.n_dense])
    return np.asarray(
        inverse @ slopes @ inverse.T + 2 * unit_slope[:, None, None] * np.eye(len(inverse))
    )


def integrated_maximum(model: Model, found: OuterMaximum) -> IntegratedMaximum:
    """The outer loop's maximum, in the model's own layout."""
    structure, laplace, part = model.structure, found.laplace, outer_groups(model.structure)
    integral, surface, layout = (
        laplace.integral,
        laplace.quadratic.expansion.surface,
        structure.layout,
    )
    size, dense, n_curves = surface.layout.size, integral.n_dense, len(smooths_of(structure))
    placing, v = _placing(model, surface.layout.slices, size), integral.outer.shape[1]
    inner = placing @ integral.inner[:size]

    # The working parameters' slopes in the outer ones and in the SDs.
    slopes = np.pad(placing @ integral.outer[:size], ((0, 0), (0, len(found.sds))))
    for k, name in enumerate(part.names if part else ()):
        slopes[layout.slices[name], v + n_curves + k] = 1.0
    point = Point(layout, placing @ found.x[:size] + slopes[:, v:] @ found.sds)
    units = np.sqrt(
        units_of(point, surface.objective.data.spread(point_of(found))) ** 2 @ slopes**2
    )
    # The smoothness is taken as known, as it is for mgcv's bands.
    kept = np.r_[:v, v + n_curves : len(units)]
    bounded, flat = split_root(-found.hessian[np.ix_(kept, kept)], units[kept])
    gradient, variance_slopes = slopes @ laplace.derivatives[0], None
    if integral.flat_density is None:
        slopes = slopes + inner @ laplace.following
    else:
        # As in lme4, the fixed effects in units of the score do not move with the variances.
        unit_slope = log_score_unit(structure, point.theta).jacobian[0] @ slopes
        level = layout.point(dict.fromkeys(layout.slices, 0.0) | {FIXED: point[FIXED]})
        if structure.link:
            level[LINK][0] = point[LINK][0]
        slopes = slopes - np.outer(level.theta, unit_slope)
        variance_slopes = np.zeros((0, dense, dense))
        if found.covariance_slopes is not None:
            each = _variance_slopes(laplace, found.covariance_slopes, unit_slope)
            variance_slopes = np.tensordot(bounded, each[kept], (0, 0))

    root = np.c_[inner @ laplace.dense_root, slopes[:, kept] @ bounded]
    value, n_basis = found.value, int((integral.sets[:dense] >= 0).sum())
    if variance_slopes is None and dense:
        wiggles = laplace.mode[:dense] / laplace.prior_sds[:dense]
        value += (wiggles @ wiggles - np.linalg.slogdet(laplace.standard[:dense, :dense])[1]) / 2
    curves = _curves(model, found, root if variance_slopes is None else root[:, :dense])
    effects, objective = found.x[size:], surface.objective
    if part:
        known = with_known(structure, model.rows, effects, KnownGroups)
        objective = model.with_structure(parts=known).objective()
    # A prior that is all but a constraint would swamp the rest of the Hessian.
    held = penalties(structure, np.maximum(found.sds, 1e-2 * laplace.in_sds[2]))
    return IntegratedMaximum(
        replace(objective, penalties=held),
        point,
        float(value),
        gradient[layout.free],
        -np.eye(layout.free.sum()),
        found.trace,
        found.status,
        found,
        root,
        slopes[:, kept] @ flat,
        Integrated(float(found.value), effects, curves, n_basis, variance_slopes),
    )


def point_of(found: OuterMaximum) -> Point:
    """The outer loop's last point, without the outer groups."""
    layout = found.laplace.quadratic.expansion.surface.layout
    return Point(layout, found.x[: layout.size])
