"""Starts for a mixture with one component more, one fewer, or one moved."""

from dataclasses import replace

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.data import GroupedData
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.mixture import mix
from mixedcog.engine.modes import find_modes
from mixedcog.params.covariance import covariance_of
from mixedcog.params.group import COMPONENT, COVARIANCE, MEMBERSHIP
from mixedcog.params.layout import Point

# Places for a new component: with no nodes, and with them.
_MOST_CANDIDATES, _MOST_DEAR_CANDIDATES = 160, 40
# Prior widths for subjects' own fits: from well shrunk to all but free.
_WIDTHS = np.array([1.0, 5.0, 100.0])
_CHUNK_SIZE = 60_000


def _reweighted(data: GroupedData, point: Point, factors: FloatArray) -> Point:
    """The point with every subject's odds of each component multiplied by a factor."""
    change = np.log(factors)[:, None] * data.membership.mean(axis=1)
    return point.replace({MEMBERSHIP: point[MEMBERSHIP] + change})


def _own_fits(data: GroupedData, centre: Point) -> FloatArray:
    """Each subject's own coefficients under each prior width, shape (widths, n, varying)."""
    factor, size = data.factor(centre), centre[COMPONENT].size
    blocks = [x for inside in (True, False) for x in data.blocks_at(centre, factor, inside)]
    fits = []
    for width in _WIDTHS:
        widened = []
        for at in blocks:
            none = np.zeros((data.n_random, at.rows.n_rows))
            loadings = {
                r: np.r_[width * x.design_of(COMPONENT, centre), at.loadings.get(r, none) / width]
                for r, x in enumerate(at.block.linear)
                if COMPONENT in x.groups
            }
            widened += [replace(at, loadings=loadings)] if loadings else []
        start = np.zeros((size + data.n_random, 1, data.n_subjects))
        fits.append(centre[COMPONENT] + width * find_modes(widened, start, 0.02)[0][:size, 0].T)
    return np.array(fits)


def _spread_out(points: FloatArray, first: int, count: int) -> FloatArray:
    """Up to ``count`` points, each the furthest from those before it."""
    # Far out, the likelihood changes slowly, so distances there count for less.
    centred = points - np.median(points, axis=0)
    radius = np.linalg.norm(centred, axis=1, keepdims=True)
    squeezed = (centred / (1 + radius / np.median(radius + 1e-9)) ** 0.75).T.copy()
    chosen, distance = [first], np.full(len(points), np.inf)
    while len(chosen) < count:
        np.minimum(
            distance, ((squeezed - squeezed[:, chosen[-1], None]) ** 2).sum(axis=0), out=distance
        )
        if distance.max() < 1e-6:
            break
        chosen.append(int(distance.argmax()))
    return points[chosen]


class Candidates:
    """Places for a new component: subjects' own fits, with everyone's likelihood there.

    The likelihoods hold the shared parameters of the point given, and serve for its rivals too.
    In all else that differs by class, a candidate is like the largest component.
    """

    def __init__(self, likelihood: Likelihood, point: Point) -> None:
        self._likelihood, self._point, data = likelihood, point, likelihood.data
        loglik, posterior = likelihood.mixed(point)
        self._largest = point.select([int((posterior @ data.weights).argmax())])
        fits = _own_fits(data, self._largest)
        # The worst-fitted subjects always get their own candidates.
        worst = np.argsort(loglik.round(6), kind="stable")[:8]
        everyone = fits.reshape(-1, fits.shape[-1])
        count = _MOST_CANDIDATES if likelihood.is_exact else _MOST_DEAR_CANDIDATES
        self.means = np.concatenate([_spread_out(everyone, worst[0], count), *fits[1:, worst]])
        every = self._largest.select(np.zeros(len(self.means), dtype=np.intp))
        self._loglik = self._at(every.replace({COMPONENT: self.means}))

    def _at(self, point: Point) -> FloatArray:
        """The likelihoods under a point's components, with the shared parameters held."""
        likelihood, count = self._likelihood, point.n_components
        groups = point.layout.groups
        point = point.replace({x.name: self._point[x.name] for x in groups if not x.by_class})
        cost = likelihood.data.n_rows * (1 if likelihood.is_exact else 9)
        chunks = np.array_split(np.arange(count), min(-(-count * cost // _CHUNK_SIZE), count))
        loglik = np.concatenate([likelihood.by_component(point.select(chunk)) for chunk in chunks])
        return np.asarray(np.nan_to_num(loglik, nan=-1e30, neginf=-1e30))

    def additions(
        self, point: Point, count: int, kept: IntArray | None = None
    ) -> list[tuple[float, Point]]:
        """The most promising starts with one more component, and their rough log-likelihoods.

        They would attract different subjects from each other. If only some of the point's
        components are ``kept``, also from the last one.
        """
        data, present = self._likelihood.data, self._at(point)
        weights, total = data.weights, data.weights.sum()
        point = point if kept is None else point.select(kept)
        size = point.n_components
        loglik = mix(point, data, present[:size]).loglik
        log_ratio = np.concatenate([self._loglik, present[size:]]) - loglik
        ratio = np.exp(np.clip(log_ratio, -30.0, 30.0))
        share = np.full((len(ratio), 1), 0.05)
        for _ in range(6):
            attracted = ratio / (ratio + (1 - share) / share)
            share = np.clip(attracted @ weights / total, 0.2 / total, 0.7)[:, None]
        gain = (np.log(1 - share + share * ratio) + np.maximum(log_ratio - 30, 0)) @ weights
        direction = attracted * np.sqrt(weights)
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        if kept is not None:
            gain[direction @ direction[-1] > 0.6] = -np.inf

        # A newcomer starts with the log odds of all the others together, for the average subject.
        average = data.membership.mean(axis=1)
        odds = point[MEMBERSHIP] @ average
        grown = point.select([*range(size), int(odds.argmax())])
        grown[MEMBERSHIP][-1] = np.logaddexp.reduce(odds) * average
        starts: list[tuple[float, Point]] = []
        while len(starts) < count and np.isfinite(gain[best := int(gain.argmax())]):
            start = _reweighted(data, grown, np.r_[np.full(size, 1 - share[best, 0]), share[best]])
            start[COMPONENT][-1] = self.means[best]
            starts.append((float(loglik @ weights + gain[best]), start))
            gain[direction @ direction[best] > 0.7] = -np.inf
        return starts


def _by_class(point: Point) -> IntArray:
    """For each component, the positions of its own parameters, but for its log odds."""
    layout = point.layout
    names = [x.name for x in layout.groups if x.by_class and x.name != MEMBERSHIP]
    return layout.placement[:, layout.where(names)]


def splits(likelihood: Likelihood, point: Point, count: int) -> list[Point]:
    """Starts that halve a component along the direction in which its subjects most disagree."""
    weights, (likelihood, _, _, hessian) = likelihood.data.weights, likelihood.evaluate(point)
    scores, posterior = likelihood.scores(point), likelihood.mixed(point).posterior
    options = []
    for component, (shares, at) in enumerate(zip(posterior, _by_class(point), strict=True)):
        size = shares @ weights
        scatter = (scores[at] * weights / np.maximum(shares, 1e-9)) @ scores[at].T
        excess = hessian[np.ix_(at, at)] + (scores[at] * weights) @ scores[at].T
        if size < 1.5 or not np.isfinite(scatter + excess).all():
            continue
        sizes, axes = np.linalg.eigh(scatter / size)
        whiten = axes / np.sqrt(np.maximum(sizes, 1e-3))
        surplus, directions = np.linalg.eigh(whiten.T @ excess @ whiten / size)
        for rank in range(1, min(len(at), 2) + 1):
            promise = size * (0.05 + max(surplus[-rank], -0.04)) ** 2 / rank**2
            options.append((promise, component, 0.8 * whiten @ directions[:, -rank]))
    options.sort(key=lambda option: -option[0])
    return [duplicate(likelihood.data, point, c, step) for _, c, step in options[:count]]


def duplicate(
    data: GroupedData, point: Point, component: int, step: FloatArray | float = 0.0
) -> Point:
    """Halve a component, and move the halves a step either way."""
    count = point.n_components
    twin, shares = point.select([*range(count), component]), np.ones(count + 1)
    own = _by_class(twin)
    twin.theta[own[component]] += step
    twin.theta[own[count]] -= step
    shares[[component, count]] = 0.5
    return _reweighted(data, twin, shares)


def removals(likelihood: Likelihood, point: Point) -> list[tuple[float, Point]]:
    """Starts without each component, best first, with rough log-likelihoods.

    Its subjects go to the others, which move towards it in proportion. Each start still has
    the lost component as its last, for the caller to drop.
    """
    data, count, by_component = likelihood.data, point.n_components, likelihood.by_component(point)
    posterior = mix(point, data, by_component).posterior
    sizes = posterior @ data.weights + 1e-9
    options = []
    for component in range(count):
        others = np.delete(np.arange(count), component)
        heirs = mix(point.select(others), data, by_component[others]).posterior
        inherited = heirs @ (posterior[component] * data.weights)
        grown = sizes[others] + inherited
        last = point.select([*others, component])
        merged = _reweighted(data, last, np.r_[grown / sizes[others], 1.0])
        means = merged[COMPONENT]
        towards = (inherited / grown)[:, None] * (means[-1] - means[:-1])
        # A far component says little about where its heirs belong.
        means[:-1] += towards / np.maximum(np.linalg.norm(towards, axis=1, keepdims=True), 1.0)
        value = likelihood.mixed(merged.select(np.arange(count - 1))).loglik @ data.weights
        options.append((float(np.nan_to_num(value, nan=-np.inf)), merged))
    return sorted(options, key=lambda option: -option[0])


def order(data: GroupedData, point: Point) -> IntArray:
    """The components from largest to smallest; equal ones from highest level to lowest."""
    shares = (np.exp(data.log_prior(point)) * data.weights).sum(axis=1)
    return np.lexsort((*-point[COMPONENT].T[::-1].round(3), -shares.round(2)))


def loosened(point: Point) -> Point:
    """The point with no Gaussian variance at 0, from where a run could not tell to leave."""
    group = covariance_of(point)
    factor = group.matrix(point[COVARIANCE])
    if not factor.size or np.abs(factor.diagonal(0, -2, -1)).min() > 0.03:
        return point
    inside = np.linalg.cholesky(factor @ factor.mT + 0.01 * np.eye(len(group.effects)))
    return point.replace({COVARIANCE: inside[..., group.entries[0], group.entries[1]]})
