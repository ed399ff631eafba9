"""Whitening of the designs, so that the engine never sees a covariate's units or origin."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.lapack import dgeqrf, dtrtri

from mixedcog._typing import FloatArray, IntArray
from mixedcog.formula import Design, Rows
from mixedcog.mixing import Mixing
from mixedcog.observation.base import Observation
from mixedcog.observation.outcome import check_size

# What is left of a column, against its spread, below which the others explain it.
# It allows for columns that were saved in single precision.
_COLLINEAR = 2e-6
_ROUNDING = 1e-12
_RIDGE = 1e-2
_CHUNK_CELLS = 32_000


def _triangle(matrices: Sequence[FloatArray], repeats: FloatArray | None) -> FloatArray:
    """R of the QR factorisation of ``[1 | matrices]``, per row: columns with the same angles."""
    columns = [column for matrix in matrices for column in matrix.T]
    n_rows, width = len(matrices[0]), 1 + len(columns)
    size = max(_CHUNK_CELLS // width, 8 * width)
    triangle = np.zeros((width, width))
    for first in range(0, n_rows, size):
        # Each chunk is factorised in place, under the triangle of the rows before it.
        stack = np.empty((width + min(size, n_rows - first), width), order="F")
        stack[:width], stack[width:, 0] = triangle, 1.0
        for target, column in zip(stack.T[1:], columns, strict=True):
            target[width:] = column[first : first + size]
        if repeats is not None:
            stack[width:] *= np.sqrt(repeats[first : first + size, None])
        triangle = np.triu(dgeqrf(stack, overwrite_a=True)[0][:width])
    return np.asarray(triangle / np.sqrt(n_rows if repeats is None else repeats.sum()))


def _with_ridge(columns: FloatArray, names: Sequence[str], penalised: Sequence[str]) -> FloatArray:
    """``_triangle``'s columns, told apart by their penalty where the rows alone cannot do so."""
    return (
        np.r_[columns, _RIDGE * np.eye(len(names))[np.isin(names, penalised)]]
        if penalised
        else columns
    )


def row_repeats(design: Design, rows: Rows) -> FloatArray | None:
    """How many rows each row stands for, under frequency weights."""
    return rows.weights[rows.subject] if design.freq_weights and rows.weights is not None else None


def _negligible(columns: FloatArray) -> FloatArray:
    """The length under which a residual of each of ``_triangle``'s columns is nothing."""
    spread, size = np.linalg.norm(columns[1:], axis=0), np.linalg.norm(columns, axis=0)
    return np.asarray(_COLLINEAR * spread + _ROUNDING * size)


def _whitener(columns: FloatArray, names: Sequence[str], part: str) -> FloatArray:
    """The upper triangular map to orthonormal columns; an error if they are collinear."""
    if not names:
        return np.empty((0, 0))
    for name, size in zip(names, np.abs(columns).max(axis=0), strict=True):
        check_size(name, size)
    padded = np.concatenate([columns, np.zeros((len(names), len(names)))])
    triangle = np.triu(dgeqrf(padded)[0][: len(names)])
    dependent = np.flatnonzero(np.abs(triangle.diagonal()) <= _negligible(columns))
    if dependent.size:
        raise ValueError(_collinearity(columns, triangle, names, int(dependent[0]), part))
    triangle *= np.sign(triangle.diagonal())[:, None]
    return np.asarray(dtrtri(triangle)[0])


def whitener_of(matrix: FloatArray, names: Sequence[str], part: str) -> FloatArray:
    """The upper triangular map that makes a design orthonormal; an error if it is collinear."""
    return _whitener(_triangle([matrix], None)[:, 1:], names, part)


def _collinearity(
    columns: FloatArray, triangle: FloatArray, names: Sequence[str], at: int, part: str
) -> str:
    sizes = np.linalg.norm(columns, axis=0)
    if np.linalg.norm(columns[1:, at]) <= 10 * _ROUNDING * sizes[at] and names[at] != "Intercept":
        return (
            f"{names[at]} is constant in the rows used, so its effect in the {part} cannot be "
            "estimated. Remove it from the formula, or check the subset and the missing values."
        )
    weights = np.abs(solve_triangular(triangle[:at, :at], triangle[:at, at])) * sizes[:at]
    others = [
        "the intercept" if name == "Intercept" else name
        for name, weight in zip(names, weights, strict=False)
        if weight > 1e-5 * weights.max()
    ]
    listed = " and ".join(filter(None, [", ".join(others[:-1]), others[-1]]))
    return (
        f"{names[at]} is collinear with {listed} in the {part}, so their effects cannot be told "
        "apart. Remove one of them from the formula."
    )


@dataclass(frozen=True, eq=False)
class Coordinates:
    """Maps T, with ``working design = design @ T`` and ``coefficients = T @ working ones``.

    Attributes
    ----------
    fixed_columns : ndarray
        The fixed effects' columns that the components' own coefficients do not absorb.
    location : ndarray
        From ``[varying columns | fixed_columns]`` to ``[beta | mu]``. Under a link, an
        intercept among ``fixed_columns`` only centres the others.
    parts : dict of ndarray
        The maps of ``"random"``, of ``"membership"`` and of each scale parameter.
    """

    fixed_columns: IntArray
    location: FloatArray
    parts: dict[str, FloatArray]

    @classmethod
    def learn(
        cls, design: Design, rows: Rows, observation: Observation, mixing: Mixing, is_latent: bool
    ) -> Coordinates:
        """The maps under which these rows' designs are orthonormal.

        If the level ``is_latent``, a link sets its origin and its unit.
        """
        fixed_columns, location = _location(design, rows, is_latent, mixing.varying_part)
        parts, repeats = {"random": np.empty((0, 0))}, row_repeats(design, rows)
        if mixing.has_gaussian_effects and design.random_blocks:
            names = design.parts["random"].names
            columns = _triangle([rows.matrices["random"]], repeats)[:, 1:]
            _whitener(columns, names, "random effects")
            # Mixing the columns of two blocks would change the model.
            parts["random"] = np.zeros((len(names), len(names)))
            for block in design.random_blocks:
                whitener = _whitener(columns[:, block], [names[k] for k in block], "")
                parts["random"][np.ix_(block, block)] = whitener * observation.unit
        for part in (*observation.scale_names, "membership", "specific"):
            if part in design.parts:
                names, matrix = design.parts[part].names, rows.matrices[part]
                if not names:
                    raise ValueError(f'The {part} formula has no terms. Use "1" for a constant.')
                if names == ["Intercept"]:
                    parts[part] = np.ones((1, 1))
                    continue
                columns = _triangle([matrix], repeats)[:, 1:]
                columns = _with_ridge(columns, names, design.parts[part].penalised)
                parts[part] = _whitener(columns, names, f"{part} formula")
        if is_latent and "sigma" in parts and rows.offset is not None:
            parts["sigma"][0, 1:] = 0.0  # Centring would change the unit that the offset is in.
        return cls(fixed_columns, location * observation.unit, parts)


def _location(
    design: Design, rows: Rows, is_latent: bool, varying_part: str | None
) -> tuple[IntArray, FloatArray]:
    fixed = design.parts["fixed"].names
    varying = design.parts[varying_part].names if varying_part else []
    if varying_part and not varying:
        raise ValueError('varying has no terms, so the classes would not differ. Use "1" or more.')
    matrices = [rows.matrices[part] for part in (varying_part, "fixed") if part]
    columns = _triangle(matrices, row_repeats(design, rows))[:, 1:]
    columns = _with_ridge(columns, [*varying, *fixed], design.parts["fixed"].penalised)
    own, common = columns[:, : len(varying)], columns[:, len(varying) :]
    kept = np.arange(len(fixed))
    if varying:
        # The components may absorb a fixed effect, but not hide that two are collinear.
        _whitener(common, fixed, "fixed effects")
        basis = own @ _whitener(own, varying, "terms that differ between components")
        left = np.linalg.norm(common - basis @ (basis.T @ common), axis=0)
        is_kept = left > _negligible(common)
        if "Intercept" in fixed:
            is_kept[0] = "Intercept" not in varying and (is_latent or left[0] > 1e-8)
        # The lines of one smooth's levels may add up to a term that the components have.
        lines = [name for curve in design.parts["fixed"].curves.values() for name in curve.free]
        for k in map(fixed.index, lines):
            others = np.c_[own, common[:, is_kept & (kept < k)]]
            rest = common[:, k] - others @ np.linalg.lstsq(others, common[:, k])[0]
            is_kept[k] &= np.linalg.norm(rest) > _negligible(common)[k]
        kept = kept[is_kept]

    names = [*varying, *(fixed[k] for k in kept)]
    whitener = _whitener(np.c_[own, common[:, kept]], names, "fixed effects")
    first = len(varying) + (is_latent and "Intercept" not in varying)
    return kept, np.c_[whitener[:, first:], whitener[:, : len(varying)]]
