"""Starts for a mixture with one component more, one fewer, or one moved."""

from dataclasses import replace

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.layout import Point
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.mixture import mix
from mixedcog.engine.modes import find_modes

_MOST_CANDIDATES = 160
# Prior widths for subjects' own fits: from well shrunk to all but free.
_WIDTHS = np.array([1.0, 5.0, 100.0])
_CHUNK_SIZE = 60_000


def _log_shares(likelihood: Likelihood, shares: FloatArray) -> FloatArray:
    """Logits that give every subject these shares."""
    return np.asarray(np.log(shares)[:, None] * likelihood.panel.membership.mean(axis=1))


def _own_fits(likelihood: Likelihood, point: Point, centre: FloatArray) -> FloatArray:
    """Each subject's own mu under each prior width, shape (widths, n, varying)."""
    panel, observation = likelihood.panel, likelihood.observation
    varying = panel.location[point.layout.n_common :]
    level = panel.level(point.with_components(centre[None], point.logits[:1]))
    predictors = observation.predictors_at(point.own, panel.scores)
    fits = []
    for width in _WIDTHS:
        loading = np.concatenate(
            [width * varying, point.factor.T @ panel.random * min(1, 1 / width)]
        )
        start = np.zeros((len(loading), 1, panel.n_subjects))
        modes = find_modes(observation, predictors, panel, level, loading, start, 0.02)[0]
        fits.append(centre + width * modes[: len(varying), 0].T)
    return np.array(fits)


def _spread_out(points: FloatArray, first: int, count: int) -> FloatArray:
    """Up to ``count`` points, each the furthest from those before it."""
    # Far out, the likelihood changes slowly, so distances there count for less.
    radius = np.linalg.norm(points - np.median(points, axis=0), axis=1, keepdims=True)
    squeezed = (
        (points - np.median(points, axis=0)) / (1 + radius / np.median(radius + 1e-9)) ** 0.75
    ).T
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
    """

    def __init__(self, likelihood: Likelihood, point: Point) -> None:
        self._likelihood, self._point = likelihood, point
        panel = likelihood.panel
        loglik, posterior = likelihood.mixed(point)
        fits = _own_fits(likelihood, point, point.means[(posterior @ panel.weights).argmax()])
        # The worst-fitted subjects always get their own candidates.
        worst = np.argsort(loglik.round(6), kind="stable")[:8]
        everyone = fits.reshape(-1, fits.shape[-1])
        self.means = np.concatenate(
            [_spread_out(everyone, worst[0], _MOST_CANDIDATES), *fits[1:, worst]]
        )
        self._loglik = self._at(self.means)

    def _at(self, means: FloatArray) -> FloatArray:
        cost = self._likelihood.panel.n_rows * (1 if self._likelihood.is_exact else 9)
        chunks = np.array_split(means, min(-(-len(means) * cost // _CHUNK_SIZE), len(means)))
        logits = np.zeros((len(means), self._point.logits.shape[1]))
        points = (self._point.with_components(chunk, logits[: len(chunk)]) for chunk in chunks)
        loglik = np.concatenate([self._likelihood.by_component(point) for point in points])
        return np.nan_to_num(loglik, nan=-1e30, neginf=-1e30)

    def additions(
        self, point: Point, count: int, avoid: FloatArray | None = None
    ) -> list[tuple[float, Point]]:
        """The most promising starts with one more component, and their rough log-likelihoods.

        They would attract different subjects from each other, and from a component at ``avoid``.
        """
        panel = self._likelihood.panel
        weights, total = panel.weights, panel.weights.sum()
        means = point.means if avoid is None else np.r_[point.means, avoid[None]]
        present = self._at(means)
        loglik = mix(point, panel, present[: len(point.means)]).loglik
        log_ratio = np.concatenate([self._loglik, present[len(point.means) :]]) - loglik
        ratio = np.exp(np.clip(log_ratio, -30.0, 30.0))
        share = np.full((len(ratio), 1), 0.05)
        for _ in range(6):
            attracted = ratio / (ratio + (1 - share) / share)
            share = np.clip(attracted @ weights / total, 0.2 / total, 0.7)[:, None]
        gain = (np.log(1 - share + share * ratio) + np.maximum(log_ratio - 30, 0)) @ weights
        direction = attracted * np.sqrt(weights)
        direction /= np.linalg.norm(direction, axis=1, keepdims=True)
        if avoid is not None:
            gain[direction @ direction[-1] > 0.6] = -np.inf

        starts: list[tuple[float, Point]] = []
        while len(starts) < count and np.isfinite(gain[best := int(gain.argmax())]):
            shares = np.r_[np.full(len(point.means), 1 - share[best, 0]), share[best]]
            logits = np.r_[point.logits, np.zeros_like(point.logits[:1])]
            logits[:-1] -= self._log_total(point)
            start = point.with_components(
                np.r_[point.means, self.means[best, None]],
                logits + _log_shares(self._likelihood, shares),
            )
            starts.append((float(loglik @ weights + gain[best]), start))
            gain[direction @ direction[best] > 0.7] = -np.inf
        return starts

    def _log_total(self, point: Point) -> FloatArray:
        """Logits that, taken from every component's, make the average subject's odds sum to 1."""
        average = self._likelihood.panel.membership.mean(axis=1)
        return np.asarray(np.logaddexp.reduce(point.logits @ average) * average)


def splits(likelihood: Likelihood, point: Point, count: int) -> list[Point]:
    """Starts that halve a component along the direction in which its subjects most disagree."""
    layout, weights = point.layout, likelihood.panel.weights
    hessian, scores = likelihood.evaluate(point).hessian, likelihood.scores(point)
    posterior = likelihood.mixed(point).posterior
    options = []
    for component, shares in enumerate(posterior):
        at = layout.placement[component, layout.n_common : layout.local[0].stop]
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
    return [duplicate(likelihood, point, c, step) for _, c, step in options[:count]]


def duplicate(
    likelihood: Likelihood, point: Point, component: int, step: FloatArray | float = 0.0
) -> Point:
    """Halve a component, and move the halves a step either way."""
    count = len(point.means)
    twin = point.select(np.r_[np.arange(count), component])
    means, shares = twin.means.copy(), np.ones(count + 1)
    means[component] += step
    means[count] -= step
    shares[[component, count]] = 0.5
    return twin.with_components(means, twin.logits + _log_shares(likelihood, shares))


def removals(likelihood: Likelihood, point: Point) -> list[tuple[float, int, Point]]:
    """Starts without each component, best first, with rough log-likelihoods.

    Its subjects go to the others, which move towards it in proportion.
    """
    panel = likelihood.panel
    by_component = likelihood.by_component(point)
    posterior = mix(point, panel, by_component).posterior
    sizes = posterior @ panel.weights + 1e-9
    options = []
    for component in range(len(point.means)):
        others = np.delete(np.arange(len(point.means)), component)
        smaller = point.select(others)
        heirs = mix(smaller, panel, by_component[others]).posterior
        inherited = heirs @ (posterior[component] * panel.weights)
        grown = sizes[others] + inherited
        logits = smaller.logits + _log_shares(likelihood, grown / sizes[others])
        towards = (inherited / grown)[:, None] * (point.means[component] - smaller.means)
        # A far component says little about where its heirs belong.
        towards /= np.maximum(np.linalg.norm(towards, axis=1, keepdims=True), 1.0)
        merged = smaller.with_components(smaller.means + towards, logits)
        value = likelihood.mixed(merged).loglik @ panel.weights
        options.append((float(np.nan_to_num(value, nan=-np.inf)), component, merged))
    return sorted(options, key=lambda option: -option[0])


def in_order(likelihood: Likelihood, point: Point) -> Point:
    """The components from largest to smallest; equal ones from highest level to lowest."""
    panel = likelihood.panel
    shares = (np.exp(panel.log_prior(point)) * panel.weights).sum(axis=1)
    return point.select(np.lexsort((*-point.means.T[::-1].round(3), -shares.round(2))))


def loosened(point: Point) -> Point:
    """The point with no Gaussian variance at 0, from where a climb could not tell to leave."""
    if not point.factor.size or np.abs(point.factor.diagonal()).min() > 0.03:
        return point
    covariance = point.factor @ point.factor.T + 0.01 * np.eye(len(point.factor))
    return replace(point, factor=np.linalg.cholesky(covariance).astype(float))
