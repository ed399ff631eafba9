"""A distant maximum of a mixture, as the delta method at the fit should see it."""

import numpy as np
from scipy.linalg import block_diag

from mixedcog._typing import FloatArray
from mixedcog.engine.layout import Point
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.panel import Panel


def average_shares(point: Point, panel: Panel) -> tuple[FloatArray, FloatArray]:
    """Each component's prior probability, averaged over subjects, and its Jacobian."""
    count = len(point.means)
    jacobian = np.zeros((count, point.layout.size))
    if count == 1:
        return np.ones(1), jacobian
    prior = np.exp(panel.log_prior(point))
    weighted = prior * (panel.weights / panel.weights.sum())
    by_logits = -(weighted @ (prior[:, None] * panel.membership).reshape(-1, panel.n_subjects).T)
    by_logits += block_diag(*(weighted @ panel.membership.T))
    jacobian[:, point.layout.slices[4]] = by_logits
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

    def __init__(self, likelihood: Likelihood, fit: Point) -> None:
        observation, panel = likelihood.observation, likelihood.panel
        self._panel, self._fit = panel, fit
        weights = panel.spread(panel.weights)
        self._terms = panel.location[fit.layout.n_common :] * weights
        centre = np.average(np.median(panel.level(fit), axis=0), weights=weights)
        self._levels = centre + observation.unit * np.sinh(np.linspace(-7, 7, 400))
        one_row = panel.scores.take(np.zeros(len(self._levels), dtype=np.intp))
        spread = observation.unit * float(np.linalg.norm(fit.factor))
        self._scores = observation.mean(fit.own, one_row, self._levels, spread)
        self._slopes = np.gradient(self._scores, self._levels)
        self._at_fit = self._mean_scores(fit), average_shares(fit, panel)

    def _mean_scores(self, point: Point) -> tuple[FloatArray, FloatArray]:
        """The expected scores, summed against each varying term, and their Jacobian."""
        panel, layout = self._panel, point.layout
        level, membership = panel.level(point), panel.spread(panel.membership)
        prior = panel.spread(np.exp(panel.log_prior(point)))
        scores, slopes = (np.interp(level, self._levels, y) for y in (self._scores, self._slopes))
        mean = (prior * scores).sum(axis=0)
        jacobian = np.zeros((len(self._terms), layout.size))
        for k, at in enumerate(layout.placement):
            terms = self._terms * prior[k]
            jacobian[:, at[layout.local[0]]] += (terms * slopes[k]) @ panel.location.T
            jacobian[:, at[-layout.n_logits :]] += (terms * (scores[k] - mean)) @ membership.T
        return self._terms @ mean, jacobian

    def straightened(self, rival: Point, departures: FloatArray) -> FloatArray:
        """The nearest departures whose straight lines give the rival's shares and mean scores.

        The first column is the rival's offset, and the others are small changes to the rival.
        """
        layout, panel = self._fit.layout, self._panel
        scores, shares = self._at_fit
        everyone = np.average(panel.membership, axis=1, weights=panel.weights)
        odds = np.zeros((layout.size, layout.n_components))
        odds[layout.slices[4]] = np.kron(np.eye(layout.n_components), everyone[:, None])
        departures = _corrected(departures, odds[:, 1:], shares, average_shares(rival, panel))

        # Each component's means give way in proportion to how far they move anyway.
        means = layout.slices[1]
        moved = np.linalg.norm(departures[means].reshape(layout.n_components, -1), axis=1)
        directions = np.eye(layout.size)[:, means] * moved.repeat(layout.n_varying)
        departures = _corrected(departures, directions, scores, self._mean_scores(rival))
        if layout.floating:
            # The first intercept is held still, so the others and the link move in its place.
            shifted = np.r_[means.start : means.stop : layout.n_varying, layout.slices[2].start]
            departures[shifted] -= departures[means.start]
        return departures
