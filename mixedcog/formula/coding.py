"""Say in words how a design codes its factors, and what it left out."""

from collections import Counter

import numpy as np
from formulaic.transforms.contrasts import (
    DiffContrasts,
    HelmertContrasts,
    PolyContrasts,
    SumContrasts,
)

from mixedcog.formula.design import Design
from mixedcog.formula.encoding import Encoding
from mixedcog.formula.errors import count

_CODINGS = [
    (SumContrasts(), "sum contrasts: each level but the last, less the mean of all levels"),
    (DiffContrasts(), "successive differences: each level less the one before"),
    (DiffContrasts(backward=False), "successive differences: each level less the next"),
    (
        HelmertContrasts(),
        "Helmert contrasts: the k-th level less the mean of those before, divided by k",
    ),
    (HelmertContrasts(scale=True), "Helmert contrasts: each level less the mean of those before"),
    (
        HelmertContrasts(reverse=False),
        "Helmert contrasts: each level less the mean of the m after it, divided by m + 1",
    ),
    (
        HelmertContrasts(reverse=False, scale=True),
        "Helmert contrasts: each level less the mean of those after",
    ),
]


def coding_notes(design: Design) -> list[str]:
    """The reference level of each factor that has one, and the contrasts of the others."""
    factors = design.contrasted_factors()
    uses = Counter(column for column, _ in factors.values())
    references, notes = [], []
    for label, (column, encoding) in factors.items():
        assert encoding.levels
        if encoding.contrasts is None:
            name = column if column and uses[column] == 1 else label
            references.append(f"{name} = {encoding.levels[0]}")
        else:
            levels = ", ".join(map(str, encoding.levels))
            notes.append(f"{label} has {_contrasts(encoding)}. Levels in order: {levels}.")
    return [f"Reference level: {'; '.join(references)}."] * bool(references) + notes


def _contrasts(encoding: Encoding) -> str:
    levels, matrix = list(encoding.levels or ()), np.asarray(encoding.contrasts)

    def matches(contrasts: object) -> bool:
        known = np.asarray(contrasts.get_coding_matrix(levels))  # type: ignore[attr-defined]
        return known.shape == matrix.shape and np.allclose(known, matrix)

    if encoding.suffixes[0] == "[.L]":
        spacing = "equally spaced levels" if matches(PolyContrasts()) else "the scores given"
        return f"polynomial contrasts: orthogonal trends (.L linear, .Q quadratic) over {spacing}"
    return next((text for known, text in _CODINGS if matches(known)), "the contrasts given")


def dropped_notes(design: Design) -> list[str]:
    """A note for each covariate whose missing values took away rows with unusual scores."""
    return [
        f"The {count(n_rows, 'row')} dropped for a missing {name} have a mean score of "
        f"{_digits(dropped)}, against {_digits(used)} in the rows used. Leaving them out may bias "
        f"the estimates: compare the fit without {name}, or impute it."
        for name, (n_rows, dropped, used) in design.dropped_scores.items()
    ]


def _digits(mean: float) -> str:
    return f"{mean:#.3g}" if abs(mean) < 100 else f"{mean:g}"
