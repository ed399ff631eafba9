"""A fit as a tree of builtins and arrays: the specification, and the parameters by name.

Nothing in the tree names a class or a module of ours. When a saved field changes, or the meaning
of a group's working values does, raise ``archive.VERSION`` and add a converter for older trees.
"""

from dataclasses import asdict, fields
from typing import Any

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.formula import Design, Rows
from mixedcog.formula.follow_up import FollowUp
from mixedcog.formula.labels import Labels
from mixedcog.formula.state import from_plain, to_plain
from mixedcog.mixing import Gaussian, LatentClasses, MassPoints, Mixing
from mixedcog.numerics.jet import Jet
from mixedcog.numerics.threads import numerical_work
from mixedcog.observation.base import Observation
from mixedcog.observation.battery import Battery
from mixedcog.results.estimate import Estimate
from mixedcog.results.findings import Finding
from mixedcog.results.fit import Fit
from mixedcog.results.integrated import Integrated
from mixedcog.spec.battery import BatteryStructure
from mixedcog.spec.coordinates import Coordinates
from mixedcog.spec.event.part import EventPart
from mixedcog.spec.levels import Families, Visits
from mixedcog.spec.model import Model
from mixedcog.spec.outer_groups import OuterGroups
from mixedcog.spec.part import Part
from mixedcog.spec.serial import Autoregression, RandomWalk
from mixedcog.spec.structure import Structure
from mixedcog.storage.indexes import index_from, index_state

_MIXINGS: dict[str, type[Mixing]] = {
    "gaussian": Gaussian,
    "mass points": MassPoints,
    "latent classes": LatentClasses,
}
_PARTS: dict[str, type[Part]] = {
    x.kind: x for x in (Autoregression, RandomWalk, Visits, Families, EventPart, OuterGroups)
}
# The estimate's arrays that run over the working parameters: their saved names, and that axis.
_BY_GROUP = {
    "theta": ("working", 0),
    "root": ("covariance_root", 0),
    "flat": ("flat_directions", 0),
    "shares_jacobian": ("shares_jacobian", 1),
}


def to_state(fit: Fit) -> dict[str, Any]:
    """Everything that a fit is, with its rows if it has them."""
    structure = fit.structure
    state = {
        "observation": structure.observation.to_state(),
        "mixing": _mixing_state(structure.mixing),
        "coordinates": asdict(structure.coordinates),
        "latent_scale": structure.latent_scale,
        "parts": [{"kind": part.kind, "state": part.to_state()} for part in structure.parts],
        "estimate": _estimate_state(fit),
        "rows": _rows_state(fit.model.rows) if fit.model.has_data else None,
    }
    return {"design": structure.design.to_state(), "fit": to_plain(state, "fit"), "kept": fit.kept}


def model_from(tree: dict[str, Any], trusted: bool) -> Model:
    """The model of a saved fit. Only a ``trusted`` formula may run other code than ours."""
    state = from_plain(tree["fit"])
    design = Design.from_state(tree["design"], trusted)
    for own in state["observation"].get("tests", [state["observation"]]):
        if (name := own["name"]) not in Observation.registry:
            raise ImportError(
                f"The saved fit has the link or family {name!r}, which is unknown here. Import "
                "the module that defines it, or upgrade mixedcog."
            )
    structure = (BatteryStructure if design.tests else Structure)(
        design,
        (Battery if design.tests else Observation).from_state(state["observation"]),
        _MIXINGS[state["mixing"]["name"]](**state["mixing"]["options"]),
        Coordinates(**state["coordinates"]),
        state["latent_scale"],
        tuple(_PARTS[part["kind"]].from_state(part["state"]) for part in state["parts"]),
    )
    return Model(structure, state["rows"] and _rows(state["rows"]))


def from_state(tree: dict[str, Any], trusted: bool) -> Fit:
    """Undo ``to_state``."""
    model = model_from(tree, trusted)
    estimate = _estimate(from_plain(tree["fit"]["estimate"]), model)
    with numerical_work():
        reported = model.parameters.reported(Jet.variables(estimate.theta)).value
    if not np.allclose(reported, estimate.params, rtol=1e-6, equal_nan=True):
        raise ValueError("the estimates do not match the model")
    return Fit(model, estimate, tree["kept"])


def _estimate_state(fit: Fit) -> dict[str, Any]:
    state, names, layout = asdict(fit.estimate), fit.parameters.names, fit.structure.layout
    groups = {
        group: {
            saved: np.moveaxis(state[field], axis, 0)[where]
            for field, (saved, axis) in _BY_GROUP.items()
        }
        for group, where in layout.slices.items()
        if where.stop > where.start
    }
    return {key: value for key, value in state.items() if key not in _BY_GROUP} | {
        "groups": groups,
        "params": dict(zip(names, state["params"].tolist(), strict=True)),
        "masked": [name for name, masked in zip(names, state["masked"], strict=True) if masked],
    }


def _estimate(state: dict[str, Any], model: Model) -> Estimate:
    names, groups = model.parameters.names, state.pop("groups")
    if len(state["params"]) != len(names):
        raise ValueError("the estimates do not match the model")

    def joined(saved: str, axis: int) -> FloatArray:
        pieces = [groups[x.name][saved] for x in model.structure.layout.groups if x.size]
        return np.ascontiguousarray(np.moveaxis(np.concatenate(pieces), 0, axis))

    state |= {field: joined(*how) for field, how in _BY_GROUP.items()}
    state["params"] = np.array([state["params"][name] for name in names], dtype=float)
    state["masked"] = np.array([name in state["masked"] for name in names], dtype=bool)
    state["findings"] = [Finding(*finding) for finding in state["findings"]]
    if state.get("integrated"):
        state["integrated"] = Integrated(**state["integrated"])
    return Estimate(**state)


def _mixing_state(mixing: Mixing) -> dict[str, Any]:
    names = {kind: name for name, kind in _MIXINGS.items()}
    if type(mixing) not in names:
        raise ValueError(
            f"A fit with your own mixing distribution, {type(mixing).__name__}, cannot be saved. "
            "Use pickle."
        )
    options = {field.name: getattr(mixing, field.name) for field in fields(mixing) if field.init}
    return {"name": names[type(mixing)], "options": options}


# ``source`` has columns that the model never used, which no file may hold.
_ROW_FIELDS = [field for field in fields(Rows) if field.name != "source"]


def _rows_state(rows: Rows) -> dict[str, Any]:
    state = {field.name.lstrip("_"): getattr(rows, field.name) for field in _ROW_FIELDS}
    return state | {
        "ids": index_state(rows.ids),
        "index": index_state(rows.index),
        "follow_up": rows.follow_up and rows.follow_up.to_state(),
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
        "follow_up": state.get("follow_up") and FollowUp.from_state(state["follow_up"]),
        # Arrays in the order that a fit has them give the same sums to the last bit.
        "matrices": {part: np.asfortranarray(matrix) for part, matrix in state["matrices"].items()},
        "columns": {
            name: Labels(**column) if isinstance(column, dict) else column
            for name, column in state["columns"].items()
        },
    }
    return Rows(**{field.name: state[field.name.lstrip("_")] for field in _ROW_FIELDS})
