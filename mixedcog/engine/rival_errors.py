"""The covariance of a mixture's estimates, over resamples of subjects and across maxima.

Give the subjects random weights. Each maximum then moves by one Newton step, its height
changes by the weighted sum of its subjects' log-likelihoods, and the highest one is the
resample's estimate. Steps and heights are jointly normal, so nothing is refitted: given the
heights the steps' moments are exact, and a fixed set of points integrates over the heights.
"""

from functools import cache

import numpy as np
from scipy.special import ndtri
from scipy.stats import qmc

from mixedcog._typing import FloatArray
from mixedcog.engine.layout import Point
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.rivals import MOST_RIVALS, Peak, find_rivals

_DRAWS = 2**13
# Information, in working units, under which a maximum's position is arbitrary.
_ARBITRARY = 0.01
# On a shoulder of the likelihood the curvature vanishes, and a Newton step is no forecast. So
# in no direction may the scores' variance, over the curvature, pass this many times the usual.
_MOST_EXCESS = 8.0


@cache
def _normal_points() -> FloatArray:
    """Evenly spread standard normal points, shape (MOST_RIVALS, draws)."""
    uniform = qmc.Sobol(MOST_RIVALS, scramble=False).random(_DRAWS)
    return np.asarray(ndtri(uniform.T + 0.5 / _DRAWS))


def _departures(peak: Peak, fit: Point, noise: FloatArray) -> FloatArray:
    """A maximum's offset from the fit, and then each subject's pull on it; shape (size, 1 + n)."""
    point, free = peak.point, fit.layout.free
    sizes, axes = np.linalg.eigh(-peak.likelihood.evaluate(point).hessian[free][:, free])
    sizes = np.abs(sizes) + _ARBITRARY
    root = axes / np.sqrt(sizes)
    standard = root.T @ peak.likelihood.scores(point)[free] * noise
    excess, turn = np.linalg.eigh(standard @ standard.T)
    most = _MOST_EXCESS * max(float(np.median(excess)), 1.0)
    offset = (point.theta - fit.theta)[free] @ axes * (1 - _ARBITRARY / sizes)
    departures = np.zeros((len(free), 1 + len(noise)))
    departures[free, 0] = axes @ offset
    departures[free, 1:] = (root @ turn * (most / np.maximum(excess, most))) @ turn.T @ standard
    return departures


class _MeanScores:
    """The population's expected scores, summed against each term that varies by component.

    The delta method takes a rival's offset for a straight line. Where a component has both moved
    and changed its share, that line predicts scores that neither maximum does.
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
        self._value, self._jacobian = self._at(fit)

    def _at(self, point: Point) -> tuple[FloatArray, FloatArray]:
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
        """The nearest departures whose straight lines give the rival's own mean scores.

        Only the components' means change, each in proportion to how far it moves anyway.
        """
        layout = self._fit.layout
        value, jacobian = self._at(rival)
        wanted = np.c_[value - self._value, jacobian @ departures[:, 1:]]
        room = np.zeros((layout.size, layout.size))
        for at in layout.placement[:, layout.n_common : layout.local[0].stop]:
            room[np.ix_(at, at)] = departures[at] @ departures[at].T
        reach = room @ self._jacobian.T
        gap = wanted - self._jacobian @ departures
        return departures + reach @ np.linalg.lstsq(self._jacobian @ reach, gap, rcond=1e-9)[0]


def _contest(peaks: list[Peak], noise: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The patterns of weights that decide which maximum wins, and the moments of each one's wins.

    Returns orthonormal patterns (n, r) and, for their standard normal sizes z, the expectation
    of ``[1, z] [1, z]'`` over the resamples that each maximum wins, (maxima, 1 + r, 1 + r).
    """
    leads = np.array([peak.loglik - peaks[0].loglik for peak in peaks])
    patterns, triangle = np.linalg.qr((leads[1:] * noise).T)
    patterns = patterns * np.where(triangle.diagonal() < 0, -1.0, 1.0)
    z = _normal_points()[: patterns.shape[1]]
    heights = leads @ peaks[0].likelihood.panel.weights
    winner = (heights[:, None] + (leads * noise) @ patterns @ z).argmax(axis=0)
    draws = np.r_[np.ones((1, _DRAWS)), z]
    won = (draws[:, winner == k] for k in range(len(peaks)))
    return patterns, np.array([each @ each.T / _DRAWS for each in won])


def rival_root(
    likelihood: Likelihood, point: Point, root: FloatArray, flat: FloatArray, noise: FloatArray
) -> FloatArray:
    """A factor of the mean square of the resamples' estimates about the fit's.

    Two corrections follow. A maximum settles where few subjects lie between components, so
    the likelihood is more curved there than in the population, and the sandwich is too small.
    Its excess over the inverse information, which is 0 under a true model, is therefore counted
    twice; that factor comes from simulation (``benchmarks/mixture_errors.py``). And no direction
    gets less than the inverse information, as one that rests on a few subjects would.

    Parameters
    ----------
    likelihood : Likelihood
    point : Point
        A maximum.
    root, flat : ndarray
        The factor of the inverse information there, and the directions that it leaves out.
    noise : ndarray, shape (n,)
        The SD of each subject's weight over resamples.
    """
    fit = Peak(point, likelihood.mixed(point).loglik, likelihood)
    peaks = [fit, *find_rivals(fit, noise**2)]
    patterns, moments = _contest(peaks, noise)
    departures = [_departures(peak, point, noise) for peak in peaks]
    if len(peaks) > 1:
        means = _MeanScores(likelihood, point)
        for k in range(1, len(peaks)):
            departures[k] = means.straightened(peaks[k].point, departures[k])
    free = point.layout.free
    to_standard = np.linalg.inv(np.c_[root, flat][free])[: root.shape[1]]
    standard = [to_standard @ each[free] for each in departures]

    # What the weights alone would add to the variance is no sign of a wrong model.
    expected = noise @ noise / likelihood.panel.weights.sum()
    sizes, axes = np.linalg.eigh(standard[0] @ standard[0].T)
    square = (axes * np.maximum(sizes - expected, 0.0)) @ axes.T
    for each, moment in zip(standard, moments, strict=True):
        pulls, along = each[:, 1:], each[:, 1:] @ patterns
        deciding = np.c_[each[:, 0], along]
        square += deciding @ moment @ deciding.T
        square += moment[0, 0] * (pulls @ pulls.T - along @ along.T)
    sizes, axes = np.linalg.eigh(square)
    return np.asarray(root @ axes * np.sqrt(np.maximum(sizes, 1.0)))
