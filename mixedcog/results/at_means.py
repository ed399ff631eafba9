"""Main effects at the mean of what they interact with, where 0 is no value that it takes."""

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.formula import Design


def column_factors(name: str) -> list[str]:
    """The factors of a product column's name: split at colons outside brackets."""
    depth, start, factors = 0, 0, []
    for position, character in enumerate(name):
        depth += (character in "([{") - (character in ")]}")
        if character == ":" and depth == 0:
            factors.append(name[start:position])
            start = position + 1
    return [*factors, name[start:]]


def _off_origin(design: Design) -> dict[str, tuple[str, float]]:
    """Columns of one numeric variable that never reach 0: that variable, and their mean value."""
    fixed = design.parts["fixed"]
    variables = {name: design.variables[name] for name in design.part_variables("fixed")}
    probe = {
        name: [v.mean, v.min, v.max] if v.levels is None else [v.mode] * 3
        for name, v in variables.items()
    }
    matrix = design.rows(probe, parts=["fixed"]).matrices["fixed"]
    found: dict[str, tuple[str, float]] = {}
    for term, where in fixed.terms.items():
        used, values = fixed.term_variables[term], matrix[:, where]
        is_numeric = len(used) == 1 and variables[used[0]].levels is None
        if is_numeric and (values.min(axis=0) * values.max(axis=0) > 0).any():
            found |= {
                name: (used[0], x) for name, x in zip(fixed.names[where], values[0], strict=True)
            }
    return found


def contrasts_at_means(design: Design, names: list[str]) -> dict[str, tuple[str, FloatArray]]:
    """For each coefficient that is an effect at an impossible 0: where to take it, and how.

    The weights apply to the coefficients in ``names``.
    """
    factors = {name: set(column_factors(name)) for name in design.parts["fixed"].names}
    if all(len(pieces) == 1 for pieces in factors.values()):
        return {}
    moved, contrasts = _off_origin(design), {}
    for name in names:
        extra = {
            other: pieces - factors[name]
            for other, pieces in factors.items()
            if pieces > factors[name]
        }
        extra = {other: pieces for other, pieces in extra.items() if pieces <= moved.keys()}
        if extra and extra.keys() <= set(names):
            weights = {
                other: np.prod([moved[x][1] for x in pieces]) for other, pieces in extra.items()
            }
            at = sorted({moved[x][0] for pieces in extra.values() for x in pieces})
            contrasts[name] = (
                ", ".join(f"{x} = {design.variables[x].mean:.4g}" for x in at),
                np.array([weights.get(other, float(other == name)) for other in names]),
            )
    return contrasts
