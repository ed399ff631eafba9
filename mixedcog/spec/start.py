"""Starting values for one component, from a linear mixed model of a working response."""

from dataclasses import replace

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.block import Block, Linear, RandomDesign
from mixedcog.engine.closed_form import ClosedForm
from mixedcog.engine.data import GroupedData
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.objective import Objective
from mixedcog.engine.segments import Segments
from mixedcog.observation.battery import normal_scores
from mixedcog.observation.items import Answers
from mixedcog.observation.normal import Normal
from mixedcog.optimise.trust_region import TrustRegion
from mixedcog.params.battery import OWN_INTERCEPTS
from mixedcog.params.group import COMPONENT, COVARIANCE, FIXED, MEMBERSHIP, Group
from mixedcog.params.layout import Layout, Point
from mixedcog.response import Response
from mixedcog.spec.battery import BatteryStructure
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


def _rough_fit(
    structure: Structure, data: GroupedData, response: FloatArray, steps: bool, pooled: bool
) -> Point:
    """A linear mixed model of a working response in the first block."""
    rough = _moment_fit(structure, data.blocks[0], response, pooled)
    if structure.random_names and data.blocks[0].rows.counts.max() > 1 and steps and not pooled:
        return _linear_fit(structure, data, response, rough)
    return rough


def _one_score(structure: Structure, data: GroupedData, pooled: bool) -> Point:
    observation, link, block = structure.observation, structure.link, data.blocks[0]
    level, response = block.linear[0], observation.working_response(block.response)
    if level.offset is not None and not link:
        response = response - level.offset
    rough = _rough_fit(structure, data, response, not ClosedForm.suits(data), pooled)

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
    return _with_values(point, block.groups, np.concatenate([*scales, own]))


def _as_one_block(structure: Structure, blocks: tuple[Block, ...], y: FloatArray) -> Block:
    """Several tests' rows, with their values ``y``, under the level that they share."""
    order = np.argsort(np.concatenate([block.rows.subject for block in blocks]), kind="stable")
    levels, groups = [block.linear[0] for block in blocks], (FIXED, COMPONENT)
    width = sum(structure.layout.by_name[name].size for name in groups)
    offsets = [level.offset for level in levels if level.offset is not None]
    random = [level.random[COVARIANCE].design for level in levels if structure.random_names]
    level = Linear(
        groups,
        np.concatenate([level.design[:width] for level in levels], axis=1),
        np.concatenate(offsets) if offsets else None,
        {COVARIANCE: RandomDesign(np.concatenate(random, axis=1))} if random else {},
    )
    rows = Segments(np.sum([block.rows.counts for block in blocks], axis=0))
    return Block(rows, (level.take(order),), Normal(), Response(y[order]))


def _several_tests(structure: BatteryStructure, data: GroupedData, pooled: bool) -> Point:
    """From one linear mixed model of all the tests' normal scores, and their loadings."""
    links, blocks = structure.links, data.blocks[: len(structure.stacks)]
    scores, responses, sds = [], {}, np.ones(len(links))
    for tests, block in zip(structure.stacks, blocks, strict=True):
        response = block.response
        scores.append(np.empty(len(response.y)))
        for item, k in enumerate(tests):
            own = response.item == item if isinstance(response, Answers) else slice(None)
            # A sample of the subjects can miss a test.
            seen = response.y[own]
            responses[k] = Response(
                seen if len(seen) else np.array(links[k].curve(np.ones(links[k].size))[0])
            )
            normal, sds[k] = normal_scores(links[k], responses[k])
            scores[-1][own] = normal[: len(seen)]
    joined = _as_one_block(structure, blocks, np.concatenate(scores))
    y, level = joined.response.y, joined.linear[0]
    rough = _rough_fit(structure, replace(data, blocks=(joined,)), y, True, pooled)

    loadings = np.clip(structure.battery.loadings, 0.2, 0.95)
    loadings /= loadings.mean()
    explained = float(np.clip(y.var() - np.exp(2 * rough[_LOG_SD][0]), 0.02, 0.95))
    errors = np.sqrt(np.maximum(1 - loadings**2 * explained, 0.1))
    # How far the level moves each test, in units of its own error; and so the tests' errors.
    slopes = loadings * [
        link.start(responses[k], errors[k] * sds[k]).stretch * sds[k]
        for k, link in enumerate(links)
    ]
    sigmas, location, shift = slopes[0] / slopes, rough.working(level.groups) * slopes[0], 0.0
    if level.offset is not None:
        location -= _least_squares(level.design, level.offset)
        shift = float(np.mean(level.offset + location @ level.design))
    values = {COVARIANCE: rough[COVARIANCE] * slopes[0]}
    values[OWN_INTERCEPTS] = 0.5 * sigmas[: structure.own_intercepts.size]
    for k, link in enumerate(links):
        params = link.start(responses[k], errors[k] * sds[k] / sigmas[k]).params
        values[structure.link_groups[k].name] = link.shifted(params, shift)
        values[structure.errors[k].name] = np.log(sigmas[k])
    return _with_values(structure.layout.with_components(1).point(values), level.groups, location)


def first_point(structure: Structure, data: GroupedData, pooled: bool = False) -> Point:
    """A start for a model with one component; if ``pooled``, one with small random effects."""
    if isinstance(structure, BatteryStructure):
        point = _several_tests(structure, data, pooled)
    else:
        point = _one_score(structure, data, pooled)
    for part in structure.parts:
        point = part.start(point, data)
    return point
