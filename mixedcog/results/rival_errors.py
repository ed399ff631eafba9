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
from mixedcog.optimise.maximise import Maximum
from mixedcog.params.layout import Point
from mixedcog.results.rivals import MOST_RIVALS, Peak, find_rivals
from mixedcog.results.tangent import Tangent
from mixedcog.spec.model import Model

_DRAWS = 2**13
# Information, in working units, under which a maximum's position is arbitrary.
_ARBITRARY = 0.01
# On a shoulder of the likelihood the curvature vanishes, and a Newton step is no forecast. So
# in no direction may the scores' variance, over the curvature, pass this many times the usual.
_MOST_EXCESS = 8.0
# A sandwich that passes the inverse information by this share, on average, shows a wrong model.
_CLEAR_EXCESS = 0.3
# The sandwich holds that excess once. It is added so many times more.
_EXCESS_ADDED = 2.0


@cache
def _normal_points() -> FloatArray:
    """Evenly spread standard normal points, shape (MOST_RIVALS, draws)."""
    uniform = qmc.Sobol(MOST_RIVALS, scramble=False).random(_DRAWS)
    return np.asarray(ndtri(uniform.T + 0.5 / _DRAWS))


def _departures(peak: Peak, fit: Point, noise: FloatArray) -> FloatArray:
    """A maximum's offset from the fit, and then each subject's pull on it; shape (size, 1 + n)."""
    point, free = peak.point, fit.layout.free
    sizes, axes = np.linalg.eigh(-peak.objective.evaluate(point).hessian[free][:, free])
    sizes = np.abs(sizes) + _ARBITRARY
    root = axes / np.sqrt(sizes)
    standard = root.T @ peak.objective.scores(point)[free] * noise
    excess, turn = np.linalg.eigh(standard @ standard.T)
    most = _MOST_EXCESS * max(float(np.median(excess)), 1.0)
    offset = (point.theta - fit.theta)[free] @ axes * (1 - _ARBITRARY / sizes)
    departures = np.zeros((len(free), 1 + len(noise)))
    departures[free, 0] = axes @ offset
    departures[free, 1:] = (root @ turn * (most / np.maximum(excess, most))) @ turn.T @ standard
    return departures


def _contest(peaks: list[Peak], noise: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The patterns of weights that decide which maximum wins, and the moments of each one's wins.

    Returns orthonormal patterns (n, r) and, for their standard normal sizes z, the expectation
    of ``[1, z] [1, z]'`` over the resamples that each maximum wins, (maxima, 1 + r, 1 + r).
    """
    leads = np.array([peak.loglik - peaks[0].loglik for peak in peaks])
    patterns, triangle = np.linalg.qr((leads[1:] * noise).T)
    patterns = patterns * np.where(triangle.diagonal() < 0, -1.0, 1.0)
    z = _normal_points()[: patterns.shape[1]]
    heights = leads @ peaks[0].objective.data.weights
    winner = (heights[:, None] + (leads * noise) @ patterns @ z).argmax(axis=0)
    draws = np.r_[np.ones((1, _DRAWS)), z]
    won = (draws[:, winner == k] for k in range(len(peaks)))
    return patterns, np.array([each @ each.T / _DRAWS for each in won])


def _excess(pulls: FloatArray, weights: FloatArray, noise: FloatArray) -> FloatArray:
    """How far the sandwich of standardised pulls passes a true model's, where that is no chance."""
    expected = noise @ noise / weights.sum()
    sizes, axes = np.linalg.eigh(pulls @ pulls.T)
    # Under a true model some directions pass it by chance, but not their average.
    belief = np.clip((sizes.mean() / expected - 1) / _CLEAR_EXCESS, 0.0, 1.0)
    return np.asarray(belief * (axes * np.maximum(sizes - expected, 0.0)) @ axes.T)


def rival_root(model: Model, maximum: Maximum, root: FloatArray, flat: FloatArray) -> FloatArray:
    """A factor of the mean square of the resamples' estimates about the fit's.

    Two corrections follow. A maximum settles where few subjects lie between components, so
    the likelihood is more curved there than in the population, and the sandwich is too small.
    Its excess over the inverse information, which is 0 under a true model, is therefore counted
    three times; that factor comes from simulation (``benchmarks/mixture_errors.py``). And no
    direction gets less than the inverse information, as one that rests on a few subjects would.

    Parameters
    ----------
    model : Model
    maximum : Maximum
    root, flat : ndarray
        The factor of the inverse information there, and the directions that it leaves out.
    """
    point, objective, noise = maximum.point, maximum.objective, model.weight_noise
    fit = Peak(point, objective.loglik(point), objective)
    peaks = [fit, *find_rivals(fit, noise**2, model.parameters)]
    patterns, moments = _contest(peaks, noise)
    departures = [_departures(peak, point, noise) for peak in peaks]
    if len(peaks) > 1:
        tangent = Tangent(model, point)
        for k in range(1, len(peaks)):
            departures[k] = tangent.straightened(peaks[k].point, departures[k])
    free = point.layout.free
    to_standard = np.linalg.inv(np.c_[root, flat][free])[: root.shape[1]]
    standard = [to_standard @ each[free] for each in departures]

    square = np.zeros((root.shape[1], root.shape[1]))
    for each, moment in zip(standard, moments, strict=True):
        pulls, along = each[:, 1:], each[:, 1:] @ patterns
        deciding = np.c_[each[:, 0], along]
        square += deciding @ moment @ deciding.T
        excess = _excess(pulls, objective.data.weights, noise)
        square += moment[0, 0] * (pulls @ pulls.T - along @ along.T + _EXCESS_ADDED * excess)
    sizes, axes = np.linalg.eigh(square)
    return np.asarray(root @ axes * np.sqrt(np.maximum(sizes, 1.0)))
