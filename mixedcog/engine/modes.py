"""Each subject's posterior mode."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mixedcog._typing import BoolArray, FloatArray, IntArray
from mixedcog.engine.block import BlockAt
from mixedcog.engine.segments import Segments, columns
from mixedcog.numerics import stacked

_MAX_STEPS = 60
# Searches go on apart from the finished ones, once that spares this many rows times components.
_WORTH_SPARING = 2_000
# Searches for other modes start this many prior SDs away, and ignore those this much lower.
_AWAY, _NEGLIGIBLE = 2.0, 25.0


class _Iterate(NamedTuple):
    v: FloatArray
    value: FloatArray
    step: FloatArray
    decrement: FloatArray
    precision: FloatArray


def _iterate(blocks: Sequence[BlockAt], v: FloatArray, as_ridges: bool = False) -> _Iterate:
    """The log posterior at v, and the Gauss-Newton step from there."""
    value, gradient = -0.5 * (v * v).sum(axis=0), -v
    precision = stacked.add_identity(np.zeros((len(v), *v.shape)))
    for block in blocks:
        rows, values, at_rows = block.rows, block.centres, block.rows.spread(v)
        for r, loading in block.loadings.items():
            values[r] = values[r] + np.einsum("ar,acr->cr", loading, at_rows)
        density, eta = block.joined(values)
        if eta is None:
            slope = block.loadings[0][:, None]
        else:
            slope = np.zeros_like(at_rows)
            for r, loading in block.loadings.items():
                slope += loading[:, None] * eta.first[r]
        first, second = density.derivatives(False)
        value += rows.total(density.log)
        gradient += rows.total(slope * first[0])
        # Where a row's density is convex, ignoring it keeps the step uphill.
        bend = np.maximum(-second[0, 0], 0.0)
        if as_ridges and not block.block.family.unimodal:
            bend = np.maximum(0.7 * bend, np.median(bend, axis=1, keepdims=True))
        precision += rows.total((slope * bend)[:, None] * slope)
    step = np.einsum("abcn,bcn->acn", stacked.invert(precision)[0], gradient)
    decrement = (step * gradient).sum(axis=0)
    value = np.where(np.isfinite(value + decrement), value, -np.inf)
    return _Iterate(v, value, step, decrement, precision)


def _pairs(block: BlockAt, components: IntArray, subjects: IntArray) -> BlockAt:
    """A block with one component, whose subjects are these in these components. Values only."""
    which, rows = block.rows.rows_of(subjects), Segments(block.rows.counts[subjects])
    count, own = len(block.block.linear), components[rows.subject]
    values = [centre[own % len(centre), which][None] for centre in block.centres]
    values += [x.value[which] if len(x.value) > 1 else x.value for x in block.predictors[count:]]
    return BlockAt(
        replace(block.block, rows=rows, response=block.block.response.take(which)),
        [x._replace(value=value) for x, value in zip(block.predictors, values, strict=True)],
        {},
        {r: columns(loading, which) for r, loading in block.loadings.items()},
    )


def _climb(
    blocks: Sequence[BlockAt], now: _Iterate, length: FloatArray, tolerance: float, steps: int
) -> tuple[FloatArray, FloatArray]:
    """The modes and precisions, after at most so many steps that start at these lengths."""
    cells = len(length) * sum(block.rows.n_rows for block in blocks)
    for taken in range(steps):
        is_open = now.decrement * length**2 > tolerance
        if not (share := np.count_nonzero(is_open) / is_open.size):
            break
        if share < 0.4 and cells * (1 - share) > _WORTH_SPARING:
            c, n = np.nonzero(is_open)
            few = [x for block in blocks if (x := _pairs(block, c, n)).rows.n_rows]
            own = _Iterate(*(np.ascontiguousarray(x[..., c[None], n]) for x in now))
            modes, precision = now.v + length * now.step, now.precision
            found = _climb(few, own, length[c[None], n], tolerance, steps - taken)
            modes[..., c[None], n], precision[..., c[None], n] = found
            return modes, precision
        trial = _iterate(blocks, now.v + length * now.step)
        better = trial.value >= now.value - 1e-10
        if better.all():
            now = trial
        else:
            now = _Iterate(*(np.where(better, *pair) for pair in zip(trial, now, strict=True)))
        length = np.where(better, np.minimum(4 * length, 1.0), length / 4)
    return now.v + length * now.step, now.precision


def find_modes(
    blocks: Sequence[BlockAt], start: FloatArray, tolerance: float
) -> tuple[FloatArray, FloatArray]:
    """Maximise the posterior density of each subject's standard normal vector.

    Parameters
    ----------
    start : ndarray, shape (q, C, n)
    tolerance : float
        The squared last step, in posterior standard deviations.

    Returns
    -------
    modes : ndarray, shape (q, C, n)
    precision : ndarray, shape (q, q, C, n)
    """
    now = _iterate(blocks, start)
    if np.isinf(now.value).any():
        now = _iterate(blocks, np.where(np.isinf(now.value), 0.0, start))
    return _climb(blocks, now, np.ones(now.value.shape), tolerance, _MAX_STEPS)


def ridge_precision(blocks: Sequence[BlockAt], modes: FloatArray) -> FloatArray:
    """The precision at the modes, if outlying rows counted as much as typical ones."""
    return _iterate(blocks, modes, as_ridges=True).precision


def has_other_modes(blocks: Sequence[BlockAt], modes: FloatArray) -> BoolArray:
    """Whose posterior has a peak besides these, (q, n), as seen from each side of each axis."""
    q, here = len(modes), _iterate(blocks, modes[:, None])
    sides = _AWAY * np.c_[np.eye(q), -np.eye(q)]
    there = _iterate(blocks, find_modes(blocks, modes[:, None] + sides[:, :, None], 0.01)[0])
    gap = there.v - here.v
    is_apart = np.einsum("acn,abn,bcn->cn", gap, here.precision[:, :, 0], gap) > 1
    return np.asarray((is_apart & (there.value > here.value - _NEGLIGIBLE)).any(axis=0))
