"""A distant maximum of a mixture, as the delta method at the fit should see it."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from mixedcog._typing import FloatArray
from mixedcog.engine.data import GroupedData
from mixedcog.numerics.jet import Jet
from mixedcog.params.group import COMPONENT, MEMBERSHIP
from mixedcog.params.layout import Point
from mixedcog.spec.model import Model


def average_shares(point: Point, data: GroupedData) -> tuple[FloatArray, FloatArray]:
    """Each component's prior probability, averaged over subjects, and its Jacobian."""
    jacobian = np.zeros((point.n_components, point.layout.size))
    if point.n_components == 1:
        return np.ones(1), jacobian
    prior = np.exp(data.log_prior(point))
    weighted = prior * (data.weights / data.weights.sum())
    by_logits = -(weighted @ (prior[:, None] * data.membership).reshape(-1, data.n_subjects).T)
    by_logits += block_diag(*(weighted @ data.membership.T))
    jacobian[:, point.layout.slices[MEMBERSHIP]] = by_logits
    return weighted.sum(axis=1), jacobian


def _corrected(
    departures: FloatArray,
    directions: FloatArray,
    at_fit: tuple[FloatArray, FloatArray],
    at_rival: tuple[FloatArray, FloatArray],
) -> FloatArray:
    """The least change along some directions that gets a quantity right, from its Jacobians."""
    wanted = np.c_[at_rival[0] - at_fit[0], at_rival[1] @ departures[:, 1:]]
    gap = wanted - at_fit[1] @ departures
    change = np.linalg.lstsq(at_fit[1] @ directions, gap, rcond=1e-7)[0]
    return np.asarray(departures + directions @ change)


class Tangent:
    """Corrects a rival's departures from the fit for the curvature between them.

    The delta method takes a departure for a straight line. Where a component has both moved and
    changed its share, that line gives shares and predictions that neither maximum has.
    """

    def __init__(self, model: Model, fit: Point) -> None:
        # Of several tests, the first stands for all.
        structure, self._fit, self._parameters = model.structure.of_test(0), fit, model.parameters
        self._data = replace(model.grouped, blocks=structure.scores(model.rows).blocks)
        self._block = block = self._data.blocks[0]
        level, observation = block.linear[0], structure.observation
        weights = block.rows.spread(self._data.weights)
        self._terms = level.design_of(COMPONENT, fit) * weights
        centre = np.average(np.median(level.centre(fit), axis=0), weights=weights)
        self._levels = centre + observation.unit * np.sinh(np.linspace(-7, 7, 400))
        one_row = block.response.take(np.zeros(len(self._levels), dtype=np.intp))
        spread = observation.unit * self._data.spread(fit)
        self._scores = observation.mean(fit.working(block.groups), one_row, self._levels, spread)
        self._slopes = np.gradient(self._scores, self._levels)
        self._at_fit = self._mean_scores(fit), average_shares(fit, self._data)

    def _mean_scores(self, point: Point) -> tuple[FloatArray, FloatArray]:
        """The expected scores, summed against each varying term, and their Jacobian."""
        layout, rows, linear = point.layout, self._block.rows, self._block.linear[0]
        level, membership = linear.centre(point), rows.spread(self._data.membership)
        prior = rows.spread(np.exp(self._data.log_prior(point)))
        scores, slopes = (np.interp(level, self._levels, y) for y in (self._scores, self._slopes))
        mean = (prior * scores).sum(axis=0)
        jacobian = np.zeros((len(self._terms), layout.size))
        for k, at in enumerate(layout.placement):
            terms = self._terms * prior[k]
            jacobian[:, at[layout.where(linear.groups)]] += (terms * slopes[k]) @ linear.design.T
            jacobian[:, at[layout.where([MEMBERSHIP])]] += (
                terms * (scores[k] - mean)
            ) @ membership.T
        return self._terms @ mean, jacobian

    def straightened(self, rival: Point, departures: FloatArray) -> FloatArray:
        """The nearest departures whose straight lines give the rival's shares and mean scores.

        The first column is the rival's offset, and the others are small changes to the rival.
        """
        layout, data = self._fit.layout, self._data
        scores, shares = self._at_fit
        everyone = np.average(data.membership, axis=1, weights=data.weights)
        odds = np.zeros((layout.size, layout.n_components))
        odds[layout.slices[MEMBERSHIP]] = np.kron(np.eye(layout.n_components), everyone[:, None])
        departures = _corrected(departures, odds[:, 1:], shares, average_shares(rival, data))

        # Each component's means give way in proportion to how far they move anyway.
        means = layout.slices[COMPONENT]
        moved = np.linalg.norm(departures[means].reshape(layout.n_components, -1), axis=1)
        directions = np.eye(layout.size)[:, means] * moved.repeat(layout.by_name[COMPONENT].size)
        departures = _corrected(departures, directions, scores, self._mean_scores(rival))
        if not layout.by_name[COMPONENT].anchored:
            return departures
        # The first intercept is held still, so the others and the link move in its place.
        return np.asarray(departures - self._shift[:, None] * departures[means.start])

    @cached_property
    def _shift(self) -> FloatArray:
        """The move that raises the first intercept by 1 and changes no reported parameter."""
        fit, parameters = self._fit, self._parameters
        raised = fit.replace({COMPONENT: fit[COMPONENT] + 1.0})
        reported = parameters.reported(Jet.variables(fit.theta)).value
        low, high = (parameters.working(reported, like) for like in (fit, raised))
        assert low is not None and high is not None
        return high.theta - low.theta
