"""One draw of each subject's effects from their posterior, for quantile residuals."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.block import Block, BlockAt
from mixedcog.engine.closed_form import ClosedForm
from mixedcog.engine.data import GroupedData
from mixedcog.engine.likelihood import Likelihood, Posterior
from mixedcog.numerics.rules import MAX_DIMENSIONS
from mixedcog.observation.continuous import Continuous
from mixedcog.observation.rounded import Clipped, Rounded
from mixedcog.params.layout import Point

# Metropolis steps from a node of the posterior, and the proposal's degrees of freedom.
_STEPS = 16
_DEGREES = 5.0
# The slack of the integrals from which the chains start.
_START_SLACK = 20.0


class Drawn(NamedTuple):
    """Each subject's component, and for each block its first linear predictor in each row."""

    component: IntArray
    levels: list[FloatArray]


def _as_drawn(data: GroupedData, point: Point) -> GroupedData:
    """The data under the likelihood of each family's ``draw``, which may round and clip."""

    def of_block(block: Block) -> Block:
        family = block.family
        if not (isinstance(family, Continuous) and family.bounded):
            return block
        kind = Rounded if family.rounds else Clipped
        return replace(block, family=kind(family, point.working(block.groups)))

    blocks = tuple(map(of_block, data.blocks))
    return data if blocks == data.blocks else replace(data, blocks=blocks)


def _choose(weights: FloatArray, uniform: FloatArray) -> IntArray:
    """For each row of weights, a column drawn in proportion to them."""
    return np.asarray((weights.cumsum(axis=1)[:, :-1] < uniform[:, None]).sum(axis=1))


def _metropolis(
    log_density: Callable[[FloatArray], FloatArray], x: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Independence sampling from a standard t, for each row of x with its own log density."""

    def log_weight(x: FloatArray) -> FloatArray:
        kernel = np.log1p((x * x).sum(axis=1) / _DEGREES)
        return np.asarray(log_density(x) + (_DEGREES + x.shape[1]) / 2 * kernel)

    current = log_weight(x)
    for _ in range(_STEPS):
        stretch = np.sqrt(_DEGREES / rng.chisquare(_DEGREES, (len(x), 1)))
        proposal = rng.standard_normal(x.shape) * stretch
        proposed = log_weight(proposal)
        accepts = proposed - current > -rng.standard_exponential(len(x))
        x, current = np.where(accepts[:, None], proposal, x), np.where(accepts, proposed, current)
    return x


def _linear_values(block: BlockAt, component: IntArray, v: FloatArray) -> list[FloatArray]:
    """A block's linear predictors, given each subject's component in the batch and v, (n, q)."""
    rows = block.rows
    own = np.minimum(component, len(block.centres[0]) - 1)[rows.subject], np.arange(rows.n_rows)
    values = [centre[own] for centre in block.centres]
    for r, loading in block.loadings.items():
        values[r] += np.einsum("ar,ar->r", loading, rows.spread(v.T))
    return values


def _draw_tile(posterior: Posterior, point: Point, uniform: FloatArray) -> Drawn:
    """A rule has too few nodes to draw from, so a node only starts a short chain."""
    data, (weights, nodes, within) = _as_drawn(posterior.data, point), posterior.effects
    each = np.arange(data.n_subjects)
    component = _choose(posterior.components.T, uniform[0])
    rng = np.random.default_rng(int(uniform[1, 0] * 2**53))  # Its own, whichever thread runs it.
    weights, nodes = weights[component, :, each], nodes[component, :, :, each]
    mean = np.einsum("nk,nak->na", weights, nodes)
    centred = nodes - mean[:, :, None]
    covariance = (centred * weights[:, None]) @ centred.mT + 1e-12 * np.eye(data.n_random)
    root = np.linalg.cholesky(covariance + (0 if within is None else within[component, ..., each]))
    node = centred[each, :, _choose(weights, uniform[1])]
    start = np.linalg.solve(root, node[:, :, None])[:, :, 0]

    def effects(x: FloatArray) -> FloatArray:
        return np.asarray(mean + np.einsum("nab,nb->na", root, x))

    levels = [np.empty(block.rows.n_rows) for block in data.blocks]
    for run, batch in data.batches(point):
        factor = data.factor(batch)
        inside = data.blocks_at(batch, factor, inside=True)

        def log_posterior(x: FloatArray, blocks: list[BlockAt] = inside) -> FloatArray:
            v = effects(x)
            logs = (
                at.rows.total(at.density(_linear_values(at, component, v)).log) for at in blocks
            )
            return np.asarray(sum(logs) - 0.5 * (v * v).sum(axis=1))

        is_normal = ClosedForm.suits(data)
        x = rng.standard_normal(mean.shape) if is_normal else _metropolis(log_posterior, start, rng)
        is_own = np.isin(component, np.arange(point.n_components)[run])
        for at in inside + data.blocks_at(batch, factor, inside=False):
            drawn, rows = _linear_values(at, component, effects(x))[0], is_own[at.rows.subject]
            levels[data.blocks.index(at.block)][rows] = drawn[rows]
    return Drawn(component, levels)


def draw_levels(likelihood: Likelihood, point: Point, rng: np.random.Generator) -> Drawn:
    """One draw of each subject's component and Gaussian effects, and the levels that follow."""
    data, uniform = _as_drawn(likelihood.data, point), rng.random((2, likelihood.data.n_subjects))
    if data is not likelihood.data and data.n_random <= MAX_DIMENSIONS:
        likelihood = Likelihood.of(data).refine(point, _START_SLACK)[0]
    result = Drawn(
        np.empty(data.n_subjects, dtype=np.intp), [np.empty(x.rows.n_rows) for x in data.blocks]
    )

    def fill(posterior: Posterior) -> None:
        subjects = posterior.subjects
        drawn = _draw_tile(posterior, point, uniform[:, subjects])
        result.component[subjects] = drawn.component
        for block, every, own in zip(data.blocks, result.levels, drawn.levels, strict=True):
            every[block.rows.rows_of(subjects)] = own

    likelihood.map_posteriors(point, fill)
    return result
