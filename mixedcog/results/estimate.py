"""What a fit found, as plain values that say nothing about any one subject."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from mixedcog._typing import BoolArray, FloatArray
from mixedcog.engine.climb import Maximum
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.rival_errors import rival_root
from mixedcog.engine.tangent import average_shares
from mixedcog.numerics.jet import Jet
from mixedcog.results.findings import Finding, examine

if TYPE_CHECKING:
    from mixedcog.models.base import MixedModel

# Information under this, in working units, marks a direction that the data do not bound.
_FLAT = 1e-3
# A climb towards a vanishing error stops sooner, and so where the likelihood is less flat.
_FLAT_WHEN_SHARP = 0.05


@dataclass(frozen=True, eq=False)
class Estimate:
    """The outcome of a fit.

    Attributes
    ----------
    theta : ndarray
        The working parameters, in the structure's layout.
    root : ndarray, shape (size, r)
        ``root @ root.T`` is their covariance, within the directions that the data bound.
    flat : ndarray, shape (size, f)
        The other directions, each scaled to the least standard error that it could have.
    params : ndarray
        The reported parameters.
    masked : ndarray of bool
        Reported parameters with no standard error: at a boundary, or unbounded.
    sizes : ndarray
        Each component's expected number of subjects.
    shares, shares_jacobian : ndarray
        Each component's prior probability, averaged over subjects, and its Jacobian in theta.
    marks : list of str
        For each component, what is odd about it; often nothing.
    """

    theta: FloatArray
    root: FloatArray
    flat: FloatArray
    params: FloatArray
    masked: BoolArray
    llf: float
    converged: bool
    iterations: int
    cov_type: str
    sizes: FloatArray
    shares: FloatArray
    shares_jacobian: FloatArray
    marks: list[str]
    findings: list[Finding]
    nobs: int
    n_groups: int
    n_dropped: int
    n_subjects_dropped: int
    dropped_by_column: dict[str, int]


def is_unbounded(jacobian: FloatArray, root: FloatArray, flat: FloatArray) -> BoolArray:
    """For quantities with this Jacobian in theta, whether flat directions dominate their error."""
    return np.asarray(
        ((jacobian @ flat) ** 2).sum(axis=1) > 4 * ((jacobian @ root) ** 2).sum(axis=1)
    )


def _roots(maximum: Maximum, likelihood: Likelihood) -> tuple[FloatArray, FloatArray]:
    point = maximum.point
    layout = point.layout
    # Where subjects differ by many error SDs, so may the parameters on the latent scale.
    units = np.full(layout.size, max(1.0, float(np.linalg.norm(point.factor))))
    own, is_link = layout.slices[2], likelihood.observation.is_link
    units[own.start + is_link : own.stop] = np.maximum(point.own[is_link:] * is_link, 1.0)
    units[layout.slices[4]] = 1.0
    basis, free_units = np.diag(units)[:, layout.free], units[layout.free]
    sizes, axes = np.linalg.eigh(-maximum.hessian * free_units * free_units[:, None])
    flat = _FLAT_WHEN_SHARP if likelihood.is_sharp(point) else _FLAT
    directions = basis @ axes / np.sqrt(np.maximum(sizes, flat))
    return directions[:, sizes > flat], directions[:, sizes <= flat]


def estimate(
    model: MixedModel, maximum: Maximum, likelihood: Likelihood, cov_type: str
) -> Estimate:
    """Standard errors and findings for a maximum."""
    if maximum.status == "impossible":
        raise ValueError(
            "The likelihood cannot be computed at the starting values. Leave start_params out, "
            "or look for extreme values in the score, the covariates and any offset."
        )
    point, panel, design, rows = maximum.point, model.panel, model.structure.design, model.rows
    root, flat = _roots(maximum, likelihood)
    jet = model.parameters.reported(Jet.variables(point.theta))
    unbounded = is_unbounded(jet.jacobian, root, flat)
    repeats = panel.weights if design.weights else np.sqrt(panel.weights)
    if cov_type == "rivals" and (len(point.means) == 1 or maximum.status != "converged"):
        cov_type = "robust" if design.weights else "nonrobust"
    if cov_type == "rivals":
        root = rival_root(likelihood, point, root, flat, repeats)
    elif cov_type == "robust":
        standard = (root.T @ likelihood.scores(point)) * repeats
        spread, axes = np.linalg.eigh(standard @ standard.T)
        root = root @ axes * np.sqrt(np.maximum(spread, 0.0))

    posterior = np.ones((1, panel.n_subjects))
    if len(point.means) > 1:
        posterior = likelihood.mixed(point).posterior
    counted = np.ones(panel.n_subjects) if design.weights else panel.weights
    sizes = posterior @ counted
    shares, shares_jacobian = average_shares(point, panel)
    masked, marks, findings = examine(model, maximum, jet, unbounded, sizes)
    return Estimate(
        theta=point.theta,
        root=root,
        flat=flat,
        params=jet.value,
        masked=masked,
        llf=float(maximum.value),
        converged=maximum.status == "converged",
        iterations=maximum.iterations,
        cov_type=cov_type,
        sizes=sizes,
        shares=shares,
        shares_jacobian=shares_jacobian,
        marks=marks,
        findings=findings,
        nobs=round(float(counted @ panel.counts)),
        n_groups=round(float(counted.sum())),
        n_dropped=rows.n_dropped,
        n_subjects_dropped=rows.n_subjects_dropped,
        dropped_by_column=dict(rows.dropped_by_column),
    )
