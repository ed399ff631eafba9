"""Penalised cubic regression splines: the basis of ``s()``, and its place among other terms.

A curve is a straight line, which is free, plus wiggles. Those are scaled so that the integral of
the curve's squared second derivative is, but for a constant, the sum of their squared coefficients.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.formula.errors import FormulaError
from mixedcog.formula.expression import Expression
from mixedcog.formula.labels import as_labels
from mixedcog.formula.terms import Term, term_label

MOST_KNOTS, MOST_CURVES = 100, 30
_CONSTANT, _LINEAR = "constant", "linear"


class Curve(NamedTuple):
    """The names of one smooth curve's design columns."""

    free: list[str]
    penalised: list[str]


def _basis(x: FloatArray, knots: FloatArray) -> FloatArray:
    """The line and the wiggles, (k - 1, rows). Beyond the knots they go on straight."""
    count, gaps = len(knots), np.diff(knots) / np.ptp(knots)
    differences = np.diff(np.diff(np.eye(count), axis=0) / gaps[:, None], axis=0)
    band = (
        np.diag(gaps[:-1] + gaps[1:]) / 3 + (np.diag(gaps[1:-1], 1) + np.diag(gaps[1:-1], -1)) / 6
    )
    to_bends = np.linalg.solve(band, differences)
    sizes, axes = np.linalg.eigh(differences.T @ to_bends)
    # The signs come from a fixed pattern, so that rounding the knots cannot turn a wiggle over.
    signs = np.sign(0.5 ** np.arange(count) @ axes[:, 2:])
    heights = axes[:, 2:] * signs * np.sqrt(count * sizes[2] / sizes[2:])
    bends = np.pad(to_bends @ heights, ((1, 1), (0, 0)))

    piece = np.searchsorted(knots[1:-1], x)
    right = (x - knots[piece]) / np.diff(knots)[piece]
    wiggles = np.zeros((count - 2, len(x)))
    for end, share in ((piece, 1 - right), (piece + 1, right)):
        # Beyond an end knot, which has no bend, only the far knot's weight matters; it is negative.
        bent = (np.maximum(share, 0.0) ** 3 - share) * gaps[piece] ** 2 / 6
        wiggles += heights.T[:, end] * share + bends.T[:, end] * bent
    return np.vstack([(x - knots[0]) / np.ptp(knots), wiggles])


def _learn_knots(x: FloatArray, k: Any) -> FloatArray:
    if np.ndim(k) or isinstance(k, str) or not 3 <= k <= MOST_KNOTS or k != int(k):
        raise ValueError(f"k must be a whole number from 3 to the limit of {MOST_KNOTS}")
    distinct = np.unique(x)
    if len(distinct) < k:
        way_out = f"pass k={len(distinct)}, or " * (len(distinct) > 2)
        raise ValueError(
            f"it has {len(distinct)} distinct values, too few for a smooth with k={int(k)} knots; "
            f"{way_out}enter it as an ordinary term"
        )
    return np.quantile(distinct, np.linspace(0, 1, int(k)))


def _shares(by: Any, state: dict[str, Any]) -> dict[str, FloatArray]:
    """What multiplies each curve in each row, by the start of its columns' names."""
    if getattr(by, "dtype", np.dtype(object)).kind in "iuf":
        by = np.asarray(by, dtype=np.float64)
        if "levels" not in state:
            values = np.unique(by)
            if len(values) == 1:
                raise ValueError("by= is constant; leave it out")
            state["levels"] = values.tolist() if len(values) == 2 else []
        if not state["levels"]:
            return {"by, ": by}
        low, high = state["levels"]
        return {f"{low:g}, ": (high - by) / (high - low), f"{high:g}, ": (by - low) / (high - low)}
    labels = as_labels(by)
    levels = state.setdefault("levels", list(labels.used().levels))
    if not 2 <= len(levels) <= MOST_CURVES:
        raise ValueError(f"by= has {len(levels):,} level(s), and needs from 2 to {MOST_CURVES}")
    codes = labels.recode(levels, "by=").codes
    return {f"{level}, ": 1.0 * (codes == code) for code, level in enumerate(levels)}


def s(
    x: Any, *others: Any, by: Any = None, k: int = 10, bs: str = "cr", _state: dict[str, Any]
) -> dict[str, FloatArray]:
    """A smooth curve in ``x``: one for each level of ``by``, or times ``by`` if it is a number."""
    if others or bs != "cr":
        raise ValueError(
            'a smooth is a cubic regression spline (bs="cr") in one variable, with by= and k= as '
            "its only options; for a random effect write (1|group)"
        )
    if getattr(x, "dtype", np.dtype(object)).kind not in "biuf":
        raise ValueError("a smooth needs a numeric column; for a curve in each group, use by=")
    x = np.asarray(x, dtype=np.float64)
    if "knots" not in _state:
        _state["knots"] = _learn_knots(x, k)
    basis = _basis(x, np.asarray(_state["knots"]))
    shares = {"": np.ones(len(x))} if by is None else _shares(by, _state)
    if "constraints" not in _state:
        means = [basis @ share**2 / (share @ share) for share in shares.values()]
        _state["constraints"] = np.array(means)
    columns = {}
    for (prefix, share), means in zip(shares.items(), _state["constraints"], strict=True):
        if prefix:
            columns[prefix + _CONSTANT] = share
        for name, row, mean in zip([_LINEAR, *range(1, len(basis))], basis, means, strict=True):
            columns[f"{prefix}{name}"] = (row - mean) * share
    return columns


def _calls_s(expression: Expression) -> bool:
    return any(name.role == "call" and name.text == "s" for name in expression.names)


def check_terms(terms: tuple[Term, ...]) -> None:
    """Raise if a smooth is not a term by itself."""
    for term in terms:
        if any(map(_calls_s, term)) and (len(term) > 1 or term[0].function != "s"):
            raise FormulaError(
                f"In {term_label(term)!r}, a smooth must be a term by itself. For a curve in "
                "each group, write s(age, by=group)."
            )


def _arguments(expression: Expression) -> tuple[str, frozenset[str]]:
    """A smooth's variable, and the names in its ``by``."""
    first, *others = expression.arguments()
    keywords = [keyword.arg for keyword in getattr(expression.tree, "keywords", [])]
    by = _reads(others[keywords.index("by") - len(keywords)]) if "by" in keywords else frozenset()
    return first.label, by


def _reads(expression: Expression) -> frozenset[str]:
    return frozenset(x.text for x in expression.names if x.role in ("bare", "factor", "value"))


def _split(suffix: str) -> tuple[str, str]:
    level, _, kind = suffix[1:-1].rpartition(", ")
    return level, kind


def kept_suffixes(
    smooth: Expression, suffixes: tuple[str, ...], terms: tuple[Term, ...]
) -> list[str]:
    """A smooth's columns, less those that the other terms span.

    Beside a smooth with no ``by``, the first level has no curve and the others are differences.
    """
    (x, by), levels = _arguments(smooth), list(dict.fromkeys(_split(x)[0] for x in suffixes))
    smooths = [term[0] for term in terms if term and term[0].function == "s"]
    plain = [term for term in terms if term and term[0].function != "s"]
    earlier = [_arguments(other) for other in smooths[: smooths.index(smooth)]]
    has_line = any(term_label(term) == x for term in plain)
    has_curve = any(_arguments(other) == (x, frozenset()) for other in smooths)
    spanned = set()
    if by and (
        any(len(t) == 1 and _reads(t[0]) == by for t in plain) or by in dict(earlier).values()
    ):
        spanned |= {(level, _CONSTANT) for level in levels}
    for term in plain:
        rest = [_reads(factor) for factor in term if factor.label != x]
        if len(rest) == len(term) - 1 and rest == [by] * bool(by):
            spanned |= {(level, _LINEAR) for level in levels[len(levels) > 1 :]}
    if len(levels) > 1:
        if () in terms:
            spanned.add((levels[0], _CONSTANT))
        if has_line or any(other == x and own for other, own in earlier):
            spanned.add((levels[0], _LINEAR))
        if has_curve:
            spanned |= {pair for pair in map(_split, suffixes) if pair[0] == levels[0]}
    return [suffix for suffix in suffixes if _split(suffix) not in spanned]


def curves(suffixes: Mapping[str, list[str]]) -> dict[str, Curve]:
    """Each curve of some smooths, given the suffixes of their columns."""
    found: dict[str, Curve] = {}
    for label, own in suffixes.items():
        for suffix in own:
            level, kind = _split(suffix)
            if kind != _CONSTANT:
                name = label if level in ("", "by") else f"{label}[{level}]"
                curve = found.setdefault(name, Curve([], []))
                (curve.free if kind == _LINEAR else curve.penalised).append(label + suffix)
    return found
