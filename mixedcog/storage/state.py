"""A model and its estimate as a tree of builtins and arrays.

Nothing in the tree names a class or a module of ours. When a saved field changes, raise
``archive.VERSION`` and convert the older trees in ``from_state``.
"""

from __future__ import annotations

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from mixedcog.engine.threads import numerical_work
from mixedcog.formula import Design, Rows
from mixedcog.formula.labels import Labels
from mixedcog.formula.state import from_plain, to_plain
from mixedcog.mixing import Gaussian, LatentClasses, MassPoints, Mixing
from mixedcog.models.base import MixedModel
from mixedcog.models.coordinates import Coordinates
from mixedcog.models.gamlss import MixedGAMLSS
from mixedcog.models.latent_process import LatentProcessModel
from mixedcog.models.structure import Structure
from mixedcog.numerics.jet import Jet
from mixedcog.observation.base import Observation
from mixedcog.results.estimate import Estimate
from mixedcog.results.findings import Finding
from mixedcog.storage.indexes import index_from, index_state

_MIXINGS: dict[str, type[Mixing]] = {
    "gaussian": Gaussian,
    "mass points": MassPoints,
    "latent classes": LatentClasses,
}


def to_state(model: MixedModel, estimate: Estimate) -> dict[str, Any]:
    """Everything that a fit is, with its rows if the model has them."""
    structure = model.structure
    state = {
        "observation": structure.observation.to_state(),
        "mixing": _mixing_state(structure.mixing),
        "coordinates": asdict(structure.coordinates),
        "latent_scale": structure.latent_scale,
        "parameter_names": model.parameters.names,
        "estimate": asdict(estimate),
        "rows": _rows_state(model.rows) if model.has_data else None,
    }
    return {"design": structure.design.to_state(), "fit": to_plain(state, "fit")}


def from_state(tree: dict[str, Any], trusted: bool = False) -> tuple[MixedModel, Estimate]:
    """Undo ``to_state``. Only a ``trusted`` formula may import or run other code than ours."""
    state = from_plain(tree["fit"])
    design = Design.from_state(tree["design"], trusted)
    if (name := state["observation"]["name"]) not in Observation.registry:
        raise ImportError(
            f"The saved fit has the link or family {name!r}, which is unknown here. Import the "
            "module that defines it, or upgrade mixedcog."
        )
    structure = Structure(
        design,
        Observation.from_state(state["observation"]),
        _MIXINGS[state["mixing"]["name"]](**state["mixing"]["options"]),
        Coordinates(**state["coordinates"]),
        state["latent_scale"],
    )
    kind = LatentProcessModel if structure.link else MixedGAMLSS
    model = kind(structure, state["rows"] and _rows(state["rows"]))
    findings = [Finding(*finding) for finding in state["estimate"]["findings"]]
    estimate = Estimate(**state["estimate"] | {"findings": findings})

    # The working values mean the same here as where they were saved, or nothing is right.
    with numerical_work():
        reported = model.parameters.reported(Jet.variables(estimate.theta)).value
    if model.parameters.names != state["parameter_names"] or not np.allclose(
        reported, estimate.params, rtol=1e-6, equal_nan=True
    ):
        raise ValueError("the estimates do not match the model")
    return model, estimate


def _mixing_state(mixing: Mixing) -> dict[str, Any]:
    names = {kind: name for name, kind in _MIXINGS.items()}
    if type(mixing) not in names:
        raise ValueError(
            f"A fit with your own mixing distribution, {type(mixing).__name__}, cannot be saved. "
            "Use pickle."
        )
    options = {field.name: getattr(mixing, field.name) for field in fields(mixing) if field.init}
    return {"name": names[type(mixing)], "options": options}


def _rows_state(rows: Rows) -> dict[str, Any]:
    state = {field.name.lstrip("_"): getattr(rows, field.name) for field in fields(rows)}
    return state | {
        "ids": index_state(rows.ids),
        "index": index_state(rows.index),
        "columns": {
            name: {"codes": column.codes, "levels": column.levels, "ordered": column.ordered}
            if isinstance(column, Labels)
            else column
            for name, column in state["columns"].items()
        },
    }


def _rows(state: dict[str, Any]) -> Rows:
    state = state | {
        "ids": index_from(state["ids"]),
        "index": index_from(state["index"]),
        # Arrays in the order that a fit has them give the same sums to the last bit.
        "matrices": {part: np.asfortranarray(matrix) for part, matrix in state["matrices"].items()},
        "columns": {
            name: Labels(**column) if isinstance(column, dict) else column
            for name, column in state["columns"].items()
        },
    }
    return Rows(**{field.name: state[field.name.lstrip("_")] for field in fields(Rows)})
