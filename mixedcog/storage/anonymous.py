"""A fit from which no subject's value can be read."""

import copy
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.formula.disclosure import anonymous_design, is_sparse, rounded, rounded_knots
from mixedcog.numerics.jet import Jet
from mixedcog.numerics.threads import numerical_work
from mixedcog.observation.base import Observation
from mixedcog.observation.battery import Battery
from mixedcog.observation.link import ContinuousLink
from mixedcog.observation.splines import Splines
from mixedcog.results.confidence import lasting
from mixedcog.results.estimate import Estimate
from mixedcog.results.fit import Fit
from mixedcog.spec.model import Model


def _anonymous_observation[Kind: Observation](observation: Kind) -> Kind:
    observation = copy.copy(observation)
    if isinstance(observation, Battery):
        observation.links = {k: _anonymous_observation(x) for k, x in observation.links.items()}
    if isinstance(observation, ContinuousLink) and observation.score_range is None:
        # Inwards, where the link is known to be defined.
        low, high = observation.span
        observation.span = (
            rounded(low, high - low, ROUND_CEILING),
            rounded(high, high - low, ROUND_FLOOR),
        )
    if isinstance(observation, Splines) and observation.levels is None:
        # A quantile of a score that is not in whole points is somebody's score.
        knots = observation.knots
        observation.knots = np.r_[knots[0], rounded_knots(knots)[1:-1], knots[-1]]
    return observation


def anonymous(fit: Fit) -> Fit:
    """A copy without the rows, in which whatever could be one subject's value is rounded."""
    model, estimate = fit.model, fit.estimate
    if not model.has_data:
        return fit
    structure = model.structure
    design = anonymous_design(structure.design, model.rows)
    observation = _anonymous_observation(structure.observation)
    parts = tuple(part.anonymous() for part in structure.parts)
    bare = type(model)(replace(structure, design=design, observation=observation, parts=parts))
    columns = (x for matrix in model.rows.matrices.values() for x in matrix.T)
    if estimate.integrated:
        estimate = replace(estimate, integrated=replace(estimate.integrated, effects=np.empty(0)))
    with numerical_work():
        if isinstance(observation, Splines | Battery):
            estimate = replace(estimate, params=_reported(bare, estimate.theta).value)
        if any(is_sparse(x, model.rows.subject) and not np.isin(x, (0, 1)).all() for x in columns):
            bare, estimate = _with_rounded_coordinates(bare, estimate)
    return Fit(bare, estimate, lasting(fit))


def _reported(model: Model, theta: FloatArray) -> Jet:
    return model.parameters.reported(Jet.variables(theta))


def _with_rounded_coordinates(model: Model, estimate: Estimate) -> tuple[Model, Estimate]:
    """The same fit in coordinates that do not hold the columns' exact means and spreads."""
    blur = np.vectorize(lambda x: rounded(float(x), abs(x)), otypes=[float])
    old = model.structure.coordinates
    parts = {name: part if name == "random" else blur(part) for name, part in old.parts.items()}
    coordinates = replace(old, location=blur(old.location), parts=parts)
    other = type(model)(replace(model.structure, coordinates=coordinates))

    # The change of coordinates is linear, so one Newton step finds it and a second polishes it.
    theta, free = estimate.theta.copy(), model.structure.layout.free
    before = _reported(model, theta)
    size = np.maximum(np.linalg.norm(before.jacobian, axis=1), 1e-300)

    def solve(jet: Jet, change: FloatArray) -> FloatArray:
        scaled = jet.jacobian[:, free] / size[:, None]
        return np.asarray(np.linalg.lstsq(scaled, change / size[:, None])[0])

    for _ in range(2):
        after = _reported(other, theta)
        theta[free] += solve(after, (before.value - after.value)[:, None])[:, 0]
    after, forward = _reported(other, theta), np.eye(len(theta))
    forward[free] += solve(after, before.jacobian - after.jacobian)
    return other, replace(
        estimate,
        theta=theta,
        root=forward @ estimate.root,
        flat=forward @ estimate.flat,
        shares_jacobian=estimate.shares_jacobian @ np.linalg.pinv(forward),
    )
