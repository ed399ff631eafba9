"""Lay terms out as the named columns of a full-rank design matrix, and fill it."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.formula import smooths
from mixedcog.formula.encoding import Encoding, Value
from mixedcog.formula.errors import MAX_COLUMNS, FormulaError
from mixedcog.formula.scope import Scope
from mixedcog.formula.terms import INTERCEPT, Term, term_label

# The expressions to multiply, by label, and whether each has a column for every level.
Product = dict[str, bool]


@dataclass(frozen=True)
class Part:
    """The columns of one design matrix.

    Attributes
    ----------
    names : list of str
        Column names, such as ``"Intercept"``, ``"t:CEP"`` and ``"sex[T.male]"``.
    terms : dict of str to slice
        The columns of each term.
    term_variables : dict of str to tuple of str
        The data columns that each term uses.
    has_intercept : bool
        If so, it is the first column.
    curves : dict of str to Curve
        The columns of each smooth curve.
    """

    names: list[str]
    terms: dict[str, slice]
    term_variables: dict[str, tuple[str, ...]]
    has_intercept: bool
    curves: dict[str, smooths.Curve]

    @property
    def penalised(self) -> list[str]:
        """The columns whose coefficients are shrunk."""
        return [name for curve in self.curves.values() for name in curve.penalised]


class Layout:
    """The recipe for one design matrix, with formulaic's column order and names."""

    def __init__(self, terms: tuple[Term, ...], encodings: Mapping[str, Encoding], scope: Scope):
        smooths.check_terms(terms)
        self.expressions = tuple(dict.fromkeys(e for term in terms for e in term))
        self._smooths = {
            e.label: smooths.kept_suffixes(e, encodings[e.label].suffixes, terms)
            for e in self.expressions
            if e.function == "s"
        }
        self.encodings = encodings = dict(encodings) | {
            label: replace(encodings[label], suffixes=tuple(kept))
            for label, kept in self._smooths.items()
        }
        self.products: list[Product] = []
        names: list[str] = []
        slices: dict[str, slice] = {}
        spanned: set[frozenset[str]] = set()
        for term in terms:
            start = len(names)
            self._check_size(term, 0)
            for product in self._new_products(term, spanned):
                factors = [encodings[label].names(label, full) for label, full in product.items()]
                self._check_size(term, len(names) + math.prod(map(len, factors)))
                names += [":".join(combined) or "Intercept" for combined in _combinations(factors)]
                self.products.append(product)
            slices[term_label(term)] = slice(start, len(names))
        if repeated := [name for name, n in Counter(names).items() if n > 1]:
            raise FormulaError(
                f"Two design columns would both be named {repeated[0]!r}. Rename the data column "
                "or level that has this name."
            )
        variables = {term_label(term): scope.columns(*term) for term in terms}
        self.part = Part(
            names, slices, variables, INTERCEPT in terms, smooths.curves(self._smooths)
        )

    def _check_size(self, term: Term, n_columns: int) -> None:
        levels = {e.label: len(self.encodings[e.label].levels or ()) for e in term}
        # A term's factors must have room for their reduced coding at the very least.
        cells = math.prod(max(n - 1, 1) for n in levels.values())
        if (
            max(n_columns, cells) > MAX_COLUMNS
            or 2 ** sum(map(bool, levels.values())) > MAX_COLUMNS
        ):
            sizes = "".join(f"; {label!r} has {n:,} levels" for label, n in levels.items() if n)
            raise FormulaError(
                f"The term {term_label(term)!r} takes the model past the limit of "
                f"{MAX_COLUMNS:,} design columns{sizes}. Merge levels or use fewer interactions."
            )

    def _new_products(self, term: Term, spanned: set[frozenset[str]]) -> list[Product]:
        """Code what a term adds to the earlier ones.

        A term spans one reduced product for each subset of its factors. Those not yet spanned
        are merged where they can be: ``x`` and ``x:reduced(a)`` make ``x:full(a)``.
        """
        choices = [(e.label, None) if self.encodings[e.label].levels else (e.label,) for e in term]
        subsets = [[x for x in chosen if x is not None] for chosen in itertools.product(*choices)]
        products: list[Product] = []
        for subset in sorted(subsets, key=len):
            if frozenset(subset) not in spanned:
                spanned.add(frozenset(subset))
                _merge(products, dict.fromkeys(subset, False))
        return products

    def fill(self, values: Mapping[str, Value], n_rows: int) -> FloatArray:
        """Build the matrix, in Fortran order, from the value of each expression."""
        matrix = np.empty((n_rows, len(self.part.names)), order="F")
        if n_rows == 0:
            return matrix
        targets, values = iter(matrix.T), dict(values)
        for label, kept in self._smooths.items():
            every = values[label]
            assert isinstance(every, dict)
            values[label] = {suffix: every[suffix] for suffix in kept}
        for product in self.products:
            factors = [
                self.encodings[label].columns(label, values[label], full)
                for label, full in product.items()
            ]
            for vectors in _combinations(factors):
                _multiply(vectors, next(targets), product)
        return matrix


def _combinations(factors: list[list[Any]]) -> list[tuple[Any, ...]]:
    """One item from each list, the first varying fastest."""
    return [combined[::-1] for combined in itertools.product(*reversed(factors))]


def _merge(products: list[Product], new: Product) -> None:
    for old in products:
        if len(old) == len(new) - 1 and old.items() <= new.items():
            (label,) = new.keys() - old.keys()
            if not new[label]:
                products.remove(old)
                _merge(products, new | {label: True})
                return
    products.append(new)


def _multiply(vectors: tuple[Any, ...], out: FloatArray, product: Product) -> None:
    if len(vectors) < 2:
        out[:] = vectors[0] if vectors else 1.0
        return
    try:
        with np.errstate(over="raise"):
            np.multiply(vectors[0], vectors[1], out=out)
            for vector in vectors[2:]:
                out *= vector
    except FloatingPointError:
        raise FormulaError(
            f"{':'.join(product)!r} has infinite values: the product is too large. Rescale its "
            "variables."
        ) from None
