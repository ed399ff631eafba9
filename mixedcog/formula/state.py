"""Convert a design's contents to and from JSON's types and numeric arrays.

What JSON lacks is written as ``{"$": kind, "value": ...}``.
"""

import importlib
import math
import sys
from functools import reduce
from typing import Any

import numpy as np

from mixedcog.formula.errors import FormulaError
from mixedcog.formula.trust import NUMPY_MATHS, needs_trust


def to_plain(value: Any, name: str) -> Any:
    """Convert ``value``; ``name`` is what an error calls it."""
    if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biuf":
        return value.copy()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        return _tagged("float", str(value))
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple | range | set | frozenset):
        items = [to_plain(item, name) for item in value]
        return _tagged("tuple", items) if isinstance(value, tuple) else items
    if isinstance(value, dict):
        if all(isinstance(key, str) and key != "$" for key in value):
            return {key: to_plain(item, key) for key, item in value.items()}
        return _tagged("dict", [to_plain(list(pair), name) for pair in value.items()])
    return _tagged("import", _import_path(value, name))


def from_plain(value: Any, trusted: bool = False) -> Any:
    """Undo `to_plain`. Unless ``trusted``, nothing is imported: only NumPy's maths is known."""
    match value:
        case {"$": "float", "value": text}:
            return float(text)
        case {"$": "tuple", "value": items}:
            return tuple(from_plain(items, trusted))
        case {"$": "dict", "value": pairs}:
            return dict(from_plain(pairs, trusted))
        case {"$": "import", "value": [module, name]} if not trusted:
            if module != "numpy" or name not in NUMPY_MATHS:
                raise needs_trust([f"{module}.{name}"])
            return NUMPY_MATHS[name]
        case {"$": "import", "value": [module, name]}:
            try:
                return reduce(getattr, name.split("."), importlib.import_module(module))
            except (ImportError, AttributeError) as error:
                raise FormulaError(
                    f"The saved formula uses {module}.{name}, which cannot be imported here. "
                    "Install that module, or put it on the path."
                ) from error
        case dict():
            return {key: from_plain(item, trusted) for key, item in value.items()}
        case list():
            return [from_plain(item, trusted) for item in value]
    return value


def _tagged(kind: str, value: Any) -> dict[str, Any]:
    return {"$": kind, "value": value}


def _import_path(value: Any, name: str) -> list[str]:
    """Find the module and name under which another process can import ``value``."""
    path = getattr(value, "__qualname__", None) or getattr(value, "__name__", "")
    # Public homes first: they outlast private modules, and some ufuncs name no module.
    for module in ("numpy", "scipy.special", "pandas", getattr(value, "__module__", None)):
        if module and module != "__main__":
            found = reduce(
                lambda x, key: getattr(x, key, None), path.split("."), sys.modules.get(module)
            )
            if found is value:
                return [module, path]
    raise FormulaError(
        f"Cannot save a formula that uses {name!r}, because another process could not import it. "
        "Compute that term as a column of the data, or move the function to a module."
    )
