"""Main effects at the mean of what they interact with, where 0 is no value that it takes."""

from collections.abc import Callable

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.formula import Design
from mixedcog.formula.derived import Relations


def column_factors(name: str) -> list[str]:
    """The factors of a product column's name: split at colons outside brackets."""
    depth, start, factors = 0, 0, []
    for position, character in enumerate(name):
        depth += (character in "([{") - (character in ")]}")
        if character == ":" and depth == 0:
            factors.append(name[start:position])
            start = position + 1
    return [*factors, name[start:]]


def _off_origin(
    design: Design, interacting: set[str], relations: Callable[[], Relations]
) -> dict[str, tuple[str, float]]:
    """The columns of each numeric variable whose origin means nothing: where, and their values.

    That is a variable with a column that never reaches 0, or with a basis such as a spline's.
    Columns that are made from it go with it.
    """
    fixed = design.parts["fixed"]
    variables = {name: design.variables[name] for name in design.part_variables("fixed")}
    terms = {
        term: used[0]
        for term, used in fixed.term_variables.items()
        if len(used) == 1 and variables[used[0]].levels is None
        if interacting.intersection(fixed.names[fixed.terms[term]])
    }
    probe = {
        name: [v.mean, v.min, v.max] if v.levels is None else [v.mode] * 3
        for name, v in variables.items()
    }
    matrix = design.rows(probe, parts=["fixed"]).matrices["fixed"]
    moved = set()
    for term, name in terms.items():
        values = matrix[:, fixed.terms[term]]
        if values.shape[1] > 1 or values.min() * values.max() > 0:
            moved.add(name)
    source = {name: name for name in moved}
    if moved and sum(not variables[name].binary for name in set(terms.values())) > 1:
        known, source = relations(), {}
        for name in known.originals(list(dict.fromkeys(terms.values()))):
            made = known.made_from(name) & set(terms.values())
            if moved & {name, *made}:
                source |= dict.fromkeys([name, *made], name)
                plan = known.plan(
                    {x: variables[x] for x in (name, *made)}, [], {name: probe[name][0]}
                )
                for column, value in plan.complete({"": [0]}).iloc[0, 1:].items():
                    probe[str(column)][0] = value
        matrix = design.rows(probe, parts=["fixed"]).matrices["fixed"]
    return {
        column: (source[name], value)
        for term, name in terms.items()
        if name in source
        for column, value in zip(
            fixed.names[fixed.terms[term]], matrix[0, fixed.terms[term]], strict=True
        )
    }


def contrasts_at_means(
    design: Design, names: list[str], relations: Callable[[], Relations]
) -> dict[str, tuple[str, FloatArray]]:
    """For each coefficient that is an effect at an impossible 0: where to take it, and how.

    The weights apply to the coefficients in ``names``. ``relations`` is called only if needed.
    """
    factors = {name: set(column_factors(name)) for name in design.parts["fixed"].names}
    if all(len(pieces) == 1 for pieces in factors.values()):
        return {}
    interacting = set().union(*(pieces for pieces in factors.values() if len(pieces) > 1))
    moved, contrasts = _off_origin(design, interacting, relations), {}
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
