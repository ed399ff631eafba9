"""Starting values for one component, from a linear mixed model of a working response."""

from dataclasses import replace

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.block import Block
from mixedcog.engine.closed_form import ClosedForm
from mixedcog.engine.data import GroupedData
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.objective import Objective
from mixedcog.observation.normal import Normal
from mixedcog.optimise.trust_region import TrustRegion
from mixedcog.params.group import COVARIANCE, MEMBERSHIP, Group
from mixedcog.params.layout import Layout, Point
from mixedcog.response import Response
from mixedcog.spec.structure import Structure

_LOG_SD = "log sd"


def _least_squares(design: FloatArray, response: FloatArray) -> FloatArray:
    # A sample of the subjects can miss a rare level, which the ridge allows for.
    gram = design @ design.T
    ridge = 1e-10 * np.trace(gram) * np.eye(len(gram))
    return np.linalg.solve(gram + ridge, design @ response).astype(float)


def _with_values(point: Point, groups: tuple[str, ...], values: FloatArray) -> Point:
    """A point of one component, with these working values in some groups, end to end."""
    theta = point.theta.copy()
    theta[point.layout.where(groups)] = values
    return Point(point.layout, theta)


def _moment_fit(structure: Structure, block: Block, response: FloatArray, pooled: bool) -> Point:
    """Least squares, with the residual variance split within and between subjects."""
    level, rows, unit = block.linear[0], block.rows, structure.observation.unit
    covariance, groups = structure.covariance, structure.layout.by_name
    coefficients, q = _least_squares(level.design, response), len(covariance.effects)
    residual = response - coefficients @ level.design
    total = max(float(residual @ residual) / rows.n_rows, 1e-12 * unit**2)
    within = total * (0.95 if q else 1.0)
    if q and not pooled:
        between = float((rows.total(residual) ** 2 / np.maximum(rows.counts, 1)).sum())
        spare = rows.n_rows - np.count_nonzero(rows.counts)
        within = (total * rows.n_rows - between) / spare if spare else total / 2
        within = 0.9 * float(np.clip(within, 1e-6 * total, total))
    sd = np.sqrt(total - within) / unit * np.where(np.arange(q), 0.35, 0.95)
    sizes = {name: groups[name].size for name in (*level.groups, COVARIANCE)} | {_LOG_SD: 1}
    layout = Layout(tuple(Group(*item) for item in (sizes | {MEMBERSHIP: 0}).items()))
    point = layout.point({COVARIANCE: np.diag(sd)[covariance.entries], _LOG_SD: np.log(within) / 2})
    return _with_values(point, level.groups, coefficients)


def _linear_fit(
    structure: Structure, data: GroupedData, response: FloatArray, rough: Point
) -> Point:
    """A few steps of the closed form, which cost a fraction of steps on nodes."""
    block, covariance = data.blocks[0], structure.covariance
    level = block.linear[0]
    level = replace(level, offset=None, random={COVARIANCE: level.random[COVARIANCE]})
    scores = Response(response, designs={"sigma": np.ones((1, len(response)))})
    normal = Block(block.rows, (level,), Normal(), scores, (_LOG_SD,))
    source = replace(data.sources[0], groups=(COVARIANCE,))
    linear = Likelihood.of(replace(data, blocks=(normal,), sources=(source,)))
    fitted = TrustRegion(Objective(((1.0, linear),)), rough).run(6, 0.002 * data.n_subjects).point
    factor, least = (covariance.matrix(point[COVARIANCE]) for point in (fitted, rough))
    factor = np.linalg.cholesky(factor @ factor.T + 0.03 * least**2).astype(float)
    log_sd = np.maximum(fitted[_LOG_SD], rough[_LOG_SD] - 1.0)
    return fitted.replace({COVARIANCE: factor[covariance.entries], _LOG_SD: log_sd})


def first_point(structure: Structure, data: GroupedData, pooled: bool = False) -> Point:
    """A start for a model with one component; if ``pooled``, one with small random effects."""
    observation, link, block = structure.observation, structure.link, data.blocks[0]
    level, response = block.linear[0], observation.working_response(block.response)
    if level.offset is not None and not link:
        response = response - level.offset
    rough = _moment_fit(structure, block, response, pooled)
    has_repeats = block.rows.counts.max() > 1
    if structure.random_names and has_repeats and not (pooled or ClosedForm.suits(data)):
        rough = _linear_fit(structure, data, response, rough)

    own, log_scales, stretch = observation.start(block.response, float(np.exp(rough[_LOG_SD][0])))
    location = rough.working(level.groups) * stretch
    if level.offset is not None and link:
        # An offset is on the latent scale, so the design and the link take it back out.
        location -= _least_squares(level.design, level.offset)
        own = link.shifted(own, float(np.mean(level.offset + location @ level.design)))
    # The coefficients that bring a whitened design nearest to a constant are its means.
    scales = [
        log_scales.get(name, 0.0) * design.mean(axis=1)
        for name, design in block.response.designs.items()
    ]
    point = structure.layout.with_components(1).point({COVARIANCE: rough[COVARIANCE] * stretch})
    point = _with_values(point, level.groups, location)
    point = _with_values(point, block.groups, np.concatenate([*scales, own]))
    for part in structure.parts:
        point = part.start(point, data)
    return point
