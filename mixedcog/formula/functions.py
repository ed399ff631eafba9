"""The functions and constants that every formula can use, under Python's and R's names."""

from dataclasses import replace
from typing import Any

import numpy as np
from formulaic.transforms import TRANSFORMS, ContrastsRegistry

from mixedcog.formula import bases, smooths
from mixedcog.formula.labels import Labels, as_labels, as_level


def categorical(x: Any, contrasts: Any = None, *, levels: Any = None) -> Labels:
    """formulaic's ``C``: treat ``x`` as a factor."""
    values = factor(x, levels)
    return values if contrasts is None else replace(values, contrasts=contrasts)


def ordered_factor(x: Any, levels: Any = None, labels: Any = None) -> Labels:
    """R's ``ordered``: a factor with polynomial contrasts."""
    return replace(factor(x, levels, labels), contrasts=ContrastsRegistry.poly)


def factor(x: Any, levels: Any = None, labels: Any = None, ordered: bool = False) -> Labels:
    """R's ``factor``. Only ``levels`` can declare the order of a score."""
    if ordered:
        return ordered_factor(x, levels, labels)
    values = as_labels(x)
    if levels is None:
        if labels is not None:
            raise ValueError("labels= needs levels=, the values that they stand for")
        return values
    levels = [as_level(level) for level in levels]
    names = levels if labels is None else [as_level(label) for label in labels]
    if not len(set(levels)) == len(set(names)) == len(levels) == len(names):
        raise ValueError("levels must be distinct, with one distinct label each")
    if unlisted := [level for level in values.used().levels if level not in levels]:
        raise ValueError(f"the value {unlisted[0]!r} is not among levels=; add it")
    return Labels(values.recode(levels, "levels").codes, tuple(names), ordered=True)


def relevel(x: Any, ref: Any) -> Labels:
    """Make ``ref`` the reference level."""
    return categorical(x, ContrastsRegistry.treatment(ref))


def _combine(*values: Any) -> Any:
    """R's ``c``."""
    if any(isinstance(value, Labels) for value in values):
        raise ValueError("c() joins constants; to make a factor, write C() in upper case")
    return list(values) if any(isinstance(value, str) for value in values) else np.hstack(values)


def _as_numbers(x: Any) -> Any:
    return np.asarray(x, dtype=np.float64)


def _log(x: Any, base: float | None = None) -> Any:
    return np.log(x) if base is None else np.log(x) / np.log(base)


# A new formula cannot use cs, but a saved one may.
STATEFUL: dict[str, Any] = {
    name: getattr(bases, name) for name in ("bs", "cc", "center", "cr", "ns", "poly", "scale")
} | {"cs": bases.cr, "standardize": bases.scale, "s": smooths.s}

CONTRASTS: dict[str, Any] = {
    **{name: TRANSFORMS[name] for name in ("Treatment", "Sum", "Helmert", "Diff", "Poly")},
    **{
        f"contr.{name}": getattr(ContrastsRegistry, name)
        for name in ("treatment", "SAS", "sum", "helmert", "diff", "poly", "custom")
    },
}

# Functions whose result for a row depends on no other row, once their state is fixed.
ROW_WISE: dict[str, Any] = {
    **STATEFUL,
    **dict.fromkeys(("factor", "as.factor"), factor),
    **dict.fromkeys(("ordered", "as.ordered"), ordered_factor),
    **CONTRASTS,
    **{name: getattr(np, name) for name in ("abs", "floor", "round", "sign", "sqrt", "sin", "cos")},
    **{name: getattr(np, name) for name in ("exp", "exp2", "expm1", "log10", "log1p", "log2")},
    "C": categorical,
    "I": lambda x: x,
    "as.numeric": _as_numbers,
    "c": _combine,
    "ceiling": np.ceil,
    "ifelse": np.where,
    "log": _log,
    "pmax": np.maximum,
    "pmin": np.minimum,
    "relevel": relevel,
}

# These yield to a column or a variable of the same name.
FALLBACKS: dict[str, Any] = {
    **{kind.__name__: kind for kind in (bool, float, int, list, range, str)},
    "Inf": np.inf,
    "np": np,
    "numpy": np,
    "pi": np.pi,
}

# Known only so that ``age - mean(age)`` is refused with the advice to use center().
SUMMARIES: dict[str, Any] = {
    "max": np.max,
    "mean": np.mean,
    "median": np.median,
    "min": np.min,
    "quantile": np.quantile,
    "sd": np.std,
}
