"""The converter of files in format 1, which held the working parameters as one vector."""

from typing import Any

import numpy as np

from mixedcog.formula.state import from_plain, to_plain
from mixedcog.storage.state import model_from


def upgrade(tree: dict[str, Any], trusted: bool) -> dict[str, Any]:
    """The tree of format 2 that holds the same fit."""
    fit = tree["fit"] | {"parts": []}
    observation = fit["observation"]
    fit["observation"] = {"name": observation["name"], "fields": observation["attributes"]}
    structure = model_from(tree | {"fit": fit}, trusted).structure
    old, names, layout = from_plain(fit["estimate"]), fit.pop("parameter_names"), structure.layout

    arrays = {
        "working": old.pop("theta"),
        "covariance_root": old.pop("root"),
        "flat_directions": old.pop("flat"),
        "shares_jacobian": old.pop("shares_jacobian").T,
    }
    groups, first = {}, 0
    for name in ("fixed", "component", *structure.family_groups, "covariance", "membership"):
        size = layout.slices[name].stop - layout.slices[name].start
        groups[name] = {key: values[first : first + size] for key, values in arrays.items()}
        first += size
    if layout.n_components == 1:
        # A lone component had no log odds.
        size = layout.by_name["membership"].size
        groups["membership"] = {key: np.zeros((size, *x.shape[1:])) for key, x in arrays.items()}
    estimate = old | {
        "groups": groups,
        "params": dict(zip(names, old["params"].tolist(), strict=True)),
        "masked": [name for name, masked in zip(names, old["masked"], strict=True) if masked],
        "trace": np.empty((0, 4)),
    }
    return tree | {"fit": fit | {"estimate": to_plain(estimate, "estimate")}, "kept": {}}
