"""What a fit integrates out: wiggles, groups' effects and, under REML, the fixed effects."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, null_space

from mixedcog._typing import FloatArray
from mixedcog.formula.smooths import Curve
from mixedcog.numerics.jet import Jet
from mixedcog.observation.normal import Normal
from mixedcog.observation.transform import KnownShape
from mixedcog.optimise.laplace import Integral
from mixedcog.params.coefficients import Coefficients
from mixedcog.params.group import FIXED
from mixedcog.spec.model import Model
from mixedcog.spec.outer_groups import outer_groups
from mixedcog.spec.structure import LINK, Structure


class Smooth(NamedTuple):
    """A curve, the part of the design and the group that it is in, and its columns there."""

    name: str
    group: Coefficients
    curve: Curve
    unit: float

    @property
    def reading(self) -> FloatArray:
        """From its group's working values to its wiggles' coefficients, in working units."""
        where = [self.group.columns.index(name) for name in self.curve.penalised]
        return np.asarray(self.group.whitener[where] / self.unit)


def smooths_of(structure: Structure) -> list[Smooth]:
    """Every curve of a model."""
    found = []
    for part, own in structure.design.parts.items():
        for name, curve in own.curves.items():
            group = structure.layout.by_name[part]
            assert isinstance(group, Coefficients)
            unit = structure.observation.unit if part == FIXED else 1.0
            found.append(Smooth(group.pattern.format(column=name), group, curve, unit))
    return found


def penalties(structure: Structure, sds: FloatArray) -> dict[str, FloatArray]:
    """The `Objective`'s penalties, when each curve's wiggles have these SDs."""
    found: dict[str, FloatArray] = {}
    for smooth, sd in zip(smooths_of(structure), sds, strict=False):
        root = smooth.reading / sd
        found[smooth.group.name] = found.get(smooth.group.name, 0.0) + root.T @ root
    return found


def check_reml(model: Model, cov_type: str) -> None:
    """Raise unless the scores, or a known transform of them, follow a linear mixed model."""
    structure, cause = model.structure, None
    if structure.design.tests:
        cause = "several tests"
    elif not isinstance(structure.observation, Normal | KnownShape):
        cause = f"the {structure.observation.label}"
    elif structure.mixing.varying_part:
        cause = structure.mixing.plural
    elif len(model.grouped.blocks) > 1:
        cause = "an event"
    elif model.design.weights or cov_type == "robust":
        cause = "sampling weights or robust standard errors"
    if cause:
        raise ValueError(
            f"REML cannot be combined with {cause}. It is for one score with Gaussian random "
            "effects, under the normal family or the linear, sqrt or log link. Leave reml out."
        )


def log_score_unit(structure: Structure, x: FloatArray) -> Jet:
    """The log of a working latent unit, in units of the score or of its known transform."""
    theta, link = Jet.variables(x), structure.link
    if not isinstance(link, KnownShape):
        return theta.constant(0.0)
    return -theta[structure.layout.slices[LINK].start + 1].softplus().log() + float(np.log(link.sd))


def _flat_prior(
    structure: Structure, wiggles: FloatArray
) -> tuple[FloatArray, Callable[[FloatArray], Jet]]:
    """The directions of the unpenalised fixed effects, and a prior flat in the user's units."""
    layout, fixed = structure.layout, structure.layout.by_name[FIXED]
    assert isinstance(fixed, Coefficients)
    identity, penalised = np.eye(layout.size), set(structure.design.parts[FIXED].penalised)
    own = identity[:, layout.slices[FIXED]]
    free = null_space(wiggles @ own) if penalised else np.eye(fixed.size)
    to_user = fixed.whitener[[name not in penalised for name in fixed.columns]] @ free
    constant, directions = np.linalg.slogdet(to_user)[1], own @ free
    if structure.link:
        directions = np.c_[directions, identity[:, layout.slices[LINK].start]]
    count, log_root = directions.shape[1], np.log(2 * np.pi) / 2
    return directions, lambda x: (log_score_unit(structure, x) + log_root) * count + constant


def integral_of(structure: Structure, reml: bool) -> Integral:
    """The integrated coefficients: flat ones, each curve's, and then each grouping's."""
    layout, smooths, part = structure.layout, smooths_of(structure), outer_groups(structure)
    identity, counts = np.eye(layout.size), part.counts if part else ()
    reading, inner = [identity[:0]], [identity[:, :0]]
    for smooth in smooths:
        own = identity[:, layout.slices[smooth.group.name]]
        where = [smooth.group.columns.index(name) for name in smooth.curve.penalised]
        reading.append(smooth.reading @ own.T)
        inner.append(own @ np.linalg.inv(smooth.group.whitener)[:, where] * smooth.unit)
    wiggles = np.concatenate(reading)
    flat, density = _flat_prior(structure, wiggles) if reml else (identity[:, :0], None)
    # The outer parameters keep their own axes wherever they can.
    held = np.concatenate([flat.T, wiggles])
    is_mixed = held.any(axis=0)
    turned = identity[:, is_mixed] @ null_space(held[:, is_mixed]) if len(held) else identity[:, :0]
    outer = np.c_[turned, identity[:, layout.free & ~is_mixed]]
    sizes, shared = [flat.shape[1], *(len(x) for x in reading[1:]), *counts], np.eye(sum(counts))
    return Integral(
        block_diag(np.concatenate([flat, *inner], axis=1), shared),
        np.pad(outer, ((0, len(shared)), (0, 0))),
        block_diag(np.concatenate([0 * flat.T, wiggles]), shared),
        np.repeat(np.arange(len(sizes)) - 1, sizes),
        len(held),
        density,
    )
