"""The parameter groups of a model's latent level, of its family and of its components."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.formula import Design
from mixedcog.mixing import Mixing
from mixedcog.observation.base import Observation
from mixedcog.params.coefficients import Coefficients, Masses, Ratios
from mixedcog.params.covariance import Covariance, triangle_entries
from mixedcog.params.group import COMPONENT, COVARIANCE, FIXED, MEMBERSHIP, VARIANCES, Group
from mixedcog.spec.coordinates import Coordinates

#: The level of log sigma, where it differs by class or a link fixes it.
ERROR = "error"
#: The log of what multiplies each class's random effects.
MULTIPLIER = "multiplier"


class Groups(NamedTuple):
    """Some groups, and their share in the latent level's origin or in the log of its unit."""

    groups: tuple[Group, ...]
    weights: dict[str, FloatArray]


def location_groups(
    common: Sequence[str], varying: Sequence[str], whitener: FloatArray, absorbs_intercept: bool
) -> Groups:
    """The fixed effects and the components' coefficients, and their share in the origin.

    A link absorbs the intercept or, if the components have their own, the first component's.
    """
    n_common, n_varying = len(common), len(varying)
    is_anchored = absorbs_intercept and "Intercept" in varying
    fixed = Coefficients(
        FIXED,
        n_common,
        columns=common,
        whitener=whitener[len(whitener) - n_common :, :n_common],
        latent_power=1,
    )
    component = Coefficients(
        COMPONENT,
        n_varying,
        by_class=True,
        anchored=int(is_anchored),
        columns=varying,
        whitener=whitener[:n_varying, n_common:],
        also={FIXED: whitener[:n_varying, :n_common]},
        pattern="{component}:{column}",
        latent_power=1,
    )
    if not absorbs_intercept:
        return Groups((fixed, component), {})
    shift = -whitener[0 if is_anchored else n_varying]
    return Groups((fixed, component), {FIXED: shift[:n_common], COMPONENT: shift[n_common:]})


def covariance_groups(
    design: Design, coordinates: Coordinates, mixing: Mixing, sets_scale: bool
) -> tuple[Covariance] | tuple[Covariance, Ratios]:
    """The covariance of the subject's random terms, and any multiplier of it by class."""
    is_present = mixing.has_gaussian_effects and bool(design.random_blocks)
    entries = triangle_entries(design.random_blocks if is_present else [])
    covariance = Covariance(
        COVARIANCE,
        len(entries[0]),
        by_class=mixing.covariance == "free",
        effects=design.parts["random"].names if is_present else [],
        entries=entries,
        whitener=coordinates.parts["random"],
        multiplier=MULTIPLIER if mixing.covariance == "proportional" else None,
        sets_scale=sets_scale,
    )
    if covariance.multiplier is None:
        return (covariance,)
    return covariance, Ratios(MULTIPLIER, title=VARIANCES, pattern="sd_ratio({component})")


def scale_groups(
    design: Design,
    coordinates: Coordinates,
    observation: Observation,
    mixing: Mixing,
    sets_unit: bool,
) -> Groups:
    """The coefficients of each scale parameter, and their share in the log of the latent unit.

    If it ``sets_unit``, the first component's error has a scale of 1 where sigma's terms are 0.
    """
    groups: list[Group] = []
    weights = {}
    for name in observation.scale_names:
        columns, whitener = design.parts[name].names, coordinates.parts[name]
        label = observation.linked(name)
        title = f"Parameter {name}" + ", with a log link" * (label != name)
        is_split = name == "sigma" and (sets_unit or mixing.error == "class")
        if is_split:
            level = Coefficients(
                ERROR,
                1,
                by_class=mixing.error == "class",
                anchored=int(sets_unit),
                title=title,
                columns=["Intercept"],
                whitener=whitener[:1, :1],
                also={name: whitener[:1, 1:]},
                pattern=f"{label}:{{component}}",
            )
            groups.append(level)
            if sets_unit:
                weights = {ERROR: whitener[0, :1], name: whitener[0, 1:]}
            columns, whitener = columns[1:], whitener[1:, 1:]
        groups.append(
            Coefficients(
                name,
                len(columns),
                title=title,
                columns=columns,
                whitener=whitener,
                pattern=f"{label}:{{column}}",
            )
        )
    return Groups(tuple(groups), weights)


def membership_group(design: Design, coordinates: Coordinates, mixing: Mixing) -> Group:
    """The components' log odds against the first."""
    if not mixing.varying_part:
        return Group(MEMBERSHIP, 0, by_class=True)
    part = design.parts.get("membership")
    if part is None or part.names == ["Intercept"]:
        return Masses(MEMBERSHIP)
    return Coefficients(
        MEMBERSHIP,
        len(part.names),
        by_class=True,
        anchored=len(part.names),
        columns=part.names,
        whitener=np.asarray(coordinates.parts["membership"]),
        pattern="logit({component}):{column}",
    )
