"""What a fit found, as plain values that say nothing about any one subject."""

from dataclasses import dataclass

import numpy as np

from mixedcog._typing import BoolArray, FloatArray
from mixedcog.engine.families import members_of
from mixedcog.numerics.jet import Jet
from mixedcog.numerics.threads import numerical_work
from mixedcog.optimise.maximise import Maximum
from mixedcog.optimise.settings import ROUGH
from mixedcog.optimise.trust_region import Step
from mixedcog.results.estimand import is_unbounded
from mixedcog.results.findings import Finding, examine
from mixedcog.results.integrated import FLAT, Integrated, IntegratedMaximum, split_root, units_of
from mixedcog.results.rival_errors import rival_root
from mixedcog.results.tangent import average_shares
from mixedcog.spec.model import Model
from mixedcog.spec.outer_groups import outer_groups

# A run towards a vanishing error stops sooner, and so where the likelihood is less flat.
_FLAT_WITHOUT_ERROR = 0.05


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
    trace : ndarray
        The optimiser's steps, with a row for each.
    sizes : ndarray
        Each component's expected number of subjects.
    shares, shares_jacobian : ndarray
        Each component's prior probability, averaged over subjects, and its Jacobian in theta.
    marks : list of str
        For each component, what is odd about it; often nothing.
    integrated : Integrated, optional
        What smooths, outer groups and REML add.
    """

    theta: FloatArray
    root: FloatArray
    flat: FloatArray
    params: FloatArray
    masked: BoolArray
    llf: float
    converged: bool
    iterations: int
    trace: FloatArray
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
    integrated: Integrated | None = None


def _roots(maximum: Maximum) -> tuple[FloatArray, FloatArray]:
    if isinstance(maximum, IntegratedMaximum):
        return maximum.root, maximum.flat
    point, objective, free = maximum.point, maximum.objective, maximum.point.layout.free
    units = units_of(point, objective.data.spread(point))[free]
    flat = _FLAT_WITHOUT_ERROR if objective.error_vanishes(point) else FLAT
    bounded, others = split_root(-maximum.hessian, units, flat)
    placing = np.eye(len(free))[:, free]
    return placing @ bounded, placing @ others


def _with_rivals(model: Model, maximum: IntegratedMaximum, root: FloatArray) -> FloatArray:
    """A factor that allows for outer groups, widened by what rivals add given their effects."""
    point, free = maximum.point, maximum.point.layout.free
    objective, value, gradient, hessian = maximum.objective.settled(point, ROUGH, False).evaluate(
        point
    )
    given = Maximum(
        objective, point, value, gradient[free], hessian[free][:, free], (), "converged"
    )
    local, flat = _roots(given)
    wide, narrow = (
        np.linalg.lstsq(root, x)[0] for x in (rival_root(model, given, local, flat), local)
    )
    added, axes = np.linalg.eigh(wide @ wide.T - narrow @ narrow.T)
    return np.asarray(root @ axes * np.sqrt(1 + np.maximum(added, 0.0)))


@numerical_work()
def estimate(model: Model, maximum: Maximum, cov_type: str) -> Estimate:
    """Standard errors and findings for a maximum. One that has no rivals gets local errors."""
    if maximum.status == "impossible":
        raise ValueError(
            "The likelihood cannot be computed at the starting values. Leave start_params out, "
            "or look for extreme values in the score, the covariates and any offset."
        )
    point, objective, rows = maximum.point, maximum.objective, model.rows
    root, flat = _roots(maximum)
    jet = model.parameters.reported(Jet.variables(point.theta))
    unbounded = is_unbounded(jet.jacobian, root, flat)
    has_groups, weighted = outer_groups(model.structure), model.design.weights
    if cov_type == "rivals" and (point.n_components == 1 or not maximum.converged):
        cov_type = "robust" if weighted else "nonrobust"
    if cov_type == "rivals" and isinstance(maximum, IntegratedMaximum) and has_groups:
        root = _with_rivals(model, maximum, maximum.cluster_root(model) if weighted else root)
    elif cov_type == "rivals":
        root = rival_root(model, maximum, root, flat)
    elif cov_type == "robust" and isinstance(maximum, IntegratedMaximum):
        root = maximum.cluster_root(model)
    elif cov_type == "robust":
        standard = (root.T @ objective.scores(point)) * model.weight_noise
        spread, axes = np.linalg.eigh(standard @ standard.T)
        root = root @ axes * np.sqrt(np.maximum(spread, 0.0))

    posterior = np.ones((1, len(model.repeats)))
    if point.n_components > 1:
        posterior = objective.likelihood.mixed(point).posterior
    sizes = posterior @ model.repeats
    shares, shares_jacobian = average_shares(point, objective.data)
    masked, marks, findings = examine(model, maximum, jet, unbounded, sizes)
    return Estimate(
        theta=point.theta,
        root=root,
        flat=flat,
        params=jet.value,
        masked=masked,
        llf=float(maximum.value),
        converged=maximum.converged,
        iterations=len(maximum.trace),
        trace=np.array(maximum.trace, dtype=float).reshape(-1, len(Step._fields)),
        cov_type=cov_type,
        sizes=sizes,
        shares=shares,
        shares_jacobian=shares_jacobian,
        marks=marks,
        findings=findings,
        nobs=round(float(model.repeats[model.unit].sum())),
        n_groups=round(float(model.repeats @ members_of(model.grouped).counts)),
        n_dropped=rows.n_dropped,
        n_subjects_dropped=rows.n_subjects_dropped,
        dropped_by_column=dict(rows.dropped_by_column),
        integrated=maximum.integrated if isinstance(maximum, IntegratedMaximum) else None,
    )
