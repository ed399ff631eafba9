"""Search the covariates for columns that are functions of others."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.polynomial import Chebyshev
from scipy.optimize import minimize_scalar

from mixedcog._typing import BoolArray, FloatArray, IntArray
from mixedcog.formula import shapes
from mixedcog.formula.shapes import Shape
from mixedcog.formula.variables import Variable

# The rows on which every set of sources is tried, before the few that pass are fitted.
_SCREEN_ROWS = 600
# With more covariates than this, a set of three sources must have one that changes over time.
_FEW_COVARIATES = 12
# The cost of a relation that is unknown in some cells, and of one that is unknown in all.
_GAP_COST = 30.0
_UNKNOWN_COST = 100.0


class Relation(NamedTuple):
    """A column as a function of others.

    Attributes
    ----------
    target : str
    by, along : list of str
        The categorical sources and the numeric ones.
    cells : list of (list of float, shape)
        The function of ``along`` at each combination of ``by``'s codes. Empty if the data show
        that there is a function, but not which.
    cost : float
        Lower for simpler and more exact relations.
    """

    target: str
    by: list[str]
    along: list[str]
    cells: list[tuple[list[float], Shape]]
    cost: float

    @property
    def sources(self) -> list[str]:
        """All the columns that it needs."""
        return self.along + self.by


def is_categorical(variable: Variable) -> bool:
    """Whether a covariate has nothing between its values."""
    return variable.levels is not None or variable.binary


def coded(values: Any, variable: Variable) -> FloatArray:
    """Numbers as they are, and a factor's levels by position; NaN for what is neither."""
    series = pd.Series(values)
    if variable.levels is None:
        return np.asarray(pd.to_numeric(series, errors="coerce"), dtype=float)
    positions = {level: float(k) for k, level in enumerate(variable.levels)}
    return np.asarray(series.map(positions), dtype=float)


class Search:
    """The fitted covariates, with rows in order of subject."""

    def __init__(
        self, frame: pd.DataFrame, variables: Mapping[str, Variable], subject: IntArray
    ) -> None:
        self._columns = {name: coded(frame[name], v) for name, v in variables.items()}
        self._subject, self._is_first = subject, np.r_[True, np.diff(subject) != 0]
        self._categorical = {name for name, v in variables.items() if is_categorical(v)}
        self.changing = [
            name for name, x in self._columns.items() if np.diff(x)[~self._is_first[1:]].any()
        ]
        self._names = [name for name, x in self._columns.items() if np.ptp(x) > 0]
        self._screens = {
            by_row: self._screen_rows(np.ones_like(self._is_first) if by_row else self._is_first)
            for by_row in (False, True)
        }

    def _screen_rows(self, among: BoolArray) -> FloatArray:
        rows = np.flatnonzero(among)[shapes.thinned(int(among.sum()), _SCREEN_ROWS)]
        columns = [self._columns[name] for name in self._names]
        return np.array([(x[rows] - x.mean()) / x.std() for x in columns])

    def relations(self) -> list[Relation]:
        """Every relation with up to three sources, none of which could be left out."""
        found: list[Relation] = []
        for size in (1, 2, 3):
            for sources in combinations(self._names, size):
                by_row = any(name in self.changing for name in sources)
                if size == 3 and not by_row and len(self._names) > _FEW_COVARIATES:
                    continue
                settled = {x.target for x in found if x.cells and set(x.sources) < set(sources)}
                if settled & set(sources):
                    continue
                targets = [
                    name
                    for name in self._names
                    if name not in settled and name not in sources
                    if by_row or name not in self.changing
                    # What is fixed for a subject can come only from two things that change.
                    if name in self.changing or sum(x in self.changing for x in sources) != 1
                ]
                by = [name for name in sources if name in self._categorical]
                along = [name for name in sources if name not in by]
                if targets:
                    found += self._relations(targets, by, along, by_row)
        return sorted(found, key=lambda x: x.cost)

    def drifts(self) -> list[tuple[str, str, float]]:
        """Pairs that move in step within every subject, as age and time do, with their slope."""
        later = ~self._is_first[1:]
        names = [name for name in self.changing if name not in self._categorical]
        moves = {name: np.diff(self._columns[name])[later] for name in names}
        found = []
        for a, b in combinations(names, 2):
            slope = moves[a] @ moves[b] / (moves[b] @ moves[b])
            error = np.linalg.norm(moves[a] - slope * moves[b]) / np.linalg.norm(moves[a])
            if np.count_nonzero(moves[a]) >= 10 and error < 0.15:
                found += [(a, b, float(slope)), (b, a, float(1 / slope))]
        return found

    def _relations(
        self, targets: list[str], by: list[str], along: list[str], by_row: bool
    ) -> Iterator[Relation]:
        screen = dict(zip(self._names, self._screens[by_row], strict=True))
        ys, xs = np.array([screen[name] for name in targets]), [screen[name] for name in along]
        cells = _cells([screen[name] for name in by], ys.shape[1])
        left = _unexplained(cells, xs, ys)
        for target, share in zip(targets, left, strict=True):
            if len(along) == 2 and not by:
                allowance = 0.6  # A polynomial follows a hinge or a step only loosely.
            elif along:
                allowance = 0.03 + 10 / ys.shape[1] * (len(along) == 1)
                allowance += 0.1 * (target in self._categorical)
            else:
                allowance = 1e-12
            if share > allowance:
                continue
            if relation := self._learn(target, by, along, by_row):
                yield relation
            elif along and share < 0.004 and self._is_common(target):
                yield Relation(target, by, along, [], _UNKNOWN_COST)

    def _is_common(self, name: str) -> bool:
        """Whether several subjects are away from a column's most frequent value."""
        values, counts = np.unique(self._columns[name], return_counts=True)
        return len(np.unique(self._subject[self._columns[name] != values[counts.argmax()]])) > 2

    def _learn(self, target: str, by: list[str], along: list[str], by_row: bool) -> Relation | None:
        if not self._is_common(target):
            return None
        rows = slice(None) if by_row else self._is_first
        y, is_factor = self._columns[target][rows], target in self._categorical
        keys, xs = ([self._columns[name][rows] for name in names] for names in (by, along))
        cells, subject = _cells(keys, len(y)), self._subject[rows]
        order = np.argsort(cells, kind="stable")
        if not along and not shapes.is_table(cells[order], y[order]):
            return None
        learnt, groups = [], np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)
        for members in groups:
            shape = _shape([x[members] for x in xs], y[members], is_factor)
            is_alone = not np.ptp(subject[members])
            if shape is None and len(members) >= min(30, len(y) / 4):
                return None
            # A cell of one subject would give that subject's value away.
            if shape is not None and (is_factor or not is_alone or not y[members].any()):
                learnt.append(([float(key[members[0]]) for key in keys], shape))
        cost = max((shape["cost"] for _, shape in learnt), default=0)
        if not learnt or (along and not cost):
            return None
        cost = (cost or 1) + 0.6 * (len(by + along) - 1) + _GAP_COST * (len(learnt) < len(groups))
        return Relation(target, by, along, learnt, cost)


def _cells(keys: list[FloatArray], count: int) -> FloatArray:
    """A number for each combination of some columns' values."""
    cells = np.zeros(count)
    for key in keys:
        values, codes = np.unique(key, return_inverse=True)
        cells = cells * len(values) + codes
    return cells


def _unexplained(cells: FloatArray, xs: list[FloatArray], ys: FloatArray) -> FloatArray:
    """Roughly, the share of each standardised column's variance that is no function of these."""
    if len(xs) < 2:
        order = np.lexsort([*xs, cells])
        is_same = np.diff(cells[order]) == 0
        steps = np.diff(ys[:, order])[:, is_same]
        return np.asarray((steps**2).mean(axis=1) / 2 if is_same.sum() > 5 else np.ones(len(ys)))
    basis, squares, spare = shapes.monomials(xs, 3 if len(xs) == 2 else 2), np.zeros(len(ys)), 0
    if len(xs) == 3:
        basis = np.c_[basis, np.prod(xs, axis=0)]
    for cell in np.unique(cells):
        own, values = basis[cells == cell], ys[:, cells == cell].T
        weights, _, rank, _ = np.linalg.lstsq(own, values, rcond=1e-9)
        squares, spare = squares + ((values - own @ weights) ** 2).sum(axis=0), spare + len(own)
        spare -= int(rank)
    return squares / spare if spare > 10 else np.ones(len(ys))


def _smoothest_index(xs: list[FloatArray], y: FloatArray, start: FloatArray) -> FloatArray:
    """Weights near ``start`` that make ``y`` most nearly a smooth function of the weighted sum."""
    kept = shapes.thinned(len(y))

    def loss(factor: float) -> float:
        x = start[0] * xs[0][kept] + factor * start[1] * xs[1][kept]
        return float(((Chebyshev.fit(x, y[kept], 10, full=True)[0](x) - y[kept]) ** 2).sum())

    factor = minimize_scalar(loss, bounds=(0.7, 1.4), options={"xatol": 1e-8}).x
    return np.array([start[0], factor * start[1]])


def _shape(xs: list[FloatArray], y: FloatArray, is_factor: bool) -> Shape | None:
    """One cell's function."""
    if not np.ptp(y):
        return {"kind": "constant", "value": float(y[0]), "cost": 0}
    if len(xs) < 2:
        return shapes.learn_curve(xs[0], y, is_factor) if xs else None
    found = [None if is_factor else shapes.learn_surface(xs, y)]
    if len(xs) == 2 and not (found[0] and found[0]["cost"] < shapes.ROUGH):
        # A function of one combination, such as the time since a diagnosis, or 0 before it.
        moving = (y != y.min()) & (y != y.max())
        indexes = [np.array([1.0, -1.0])]
        if moving.sum() > 10:
            basis = np.c_[xs[0], xs[1], np.ones(len(y))]
            indexes.append(np.linalg.lstsq(basis[moving], y[moving])[0][:2])
        if found[0]:
            indexes.append(_smoothest_index(xs, y, indexes[-1]))
        for index in indexes:
            x, standard = index @ np.array(xs), (y[None] - y.mean()) / y.std()
            if _unexplained(np.zeros(len(y)), [x], standard)[0] < 0.005 + 5 / len(y):
                shape = shapes.learn_curve(x, y, is_factor)
                found.append(shape and shape | {"index": index.tolist()})

    def error(shape: Shape) -> tuple[float, float]:
        worst = float(np.abs(shapes.evaluate(shape, xs) - y).max())
        return min(shape["cost"], shapes.ROUGH), worst

    return min(filter(None, found), key=error, default=None)
