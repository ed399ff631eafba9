"""Sources with an effect at each of a subject's visits, which depends on the one before at most."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mixedcog._typing import BoolArray, FloatArray, Index, IntArray
from mixedcog.engine.segments import Segments, columns
from mixedcog.engine.sources import Entries, Source

# A visit that the one before leaves less variance than this adds nothing of its own.
_TIED = 1e-12


@dataclass(frozen=True, eq=False, kw_only=True)
class Markov(Source):
    """A Gaussian Markov process, with a slot for each place at which a subject is seen.

    Its first parameter multiplies its factor.

    Attributes
    ----------
    places : ndarray, shape (n_slots, n)
        In rising order. Slots that a subject does not fill repeat their last place.
    """

    places: FloatArray

    @classmethod
    def at(
        cls, name: str, groups: tuple[str, ...], places: FloatArray, rows: Segments
    ) -> tuple[Self, IntArray]:
        """The source of rows that are at these places, and each row's slot."""
        order, subject = np.lexsort((places, rows.subject)), rows.subject
        ranked, is_new = places[order], np.ones(rows.n_rows, dtype=bool)
        is_new[1:] = (subject[1:] != subject[:-1]) | (ranked[1:] != ranked[:-1])
        visits = Segments(np.bincount(subject[is_new], minlength=len(rows.counts)))
        slot = np.empty_like(order)
        slot[order] = is_new.cumsum() - 1 - visits.starts[subject]
        count = int(visits.counts.max(initial=1))
        filled = visits.starts + np.minimum(np.c_[:count], visits.counts - 1)
        table = np.append(ranked[is_new], 0.0)[filled]
        return cls(name=name, groups=groups, slots=visits.counts, n_slots=count, places=table), slot

    def take(self, subjects: Index) -> Self:
        return replace(super().take(subjects), places=columns(self.places, subjects))

    def trimmed(self) -> Self:
        source = super().trimmed()
        return replace(source, places=self.places[: source.n_slots])

    def spread(self, values: FloatArray) -> float:
        return float(abs(values[0]) * np.sqrt(self.variance(self.places[-1]).mean()))

    @abstractmethod
    def kernel(self, values: FloatArray, one: FloatArray, other: FloatArray) -> FloatArray:
        """The covariance between places, before the first parameter multiplies the process."""

    def variance(self, places: FloatArray) -> FloatArray:
        """``kernel`` of each place with itself."""
        return np.ones_like(places)

    def elsewhere(
        self, values: FloatArray, places: FloatArray, subject: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """The process at any places of some subjects, in terms of their effects.

        Returns
        -------
        loadings : ndarray, shape (n_slots, places)
            Its covariance with each standard normal innovation.
        variance : ndarray, shape (places,)
            What those leave unexplained.
        """
        assert self.slots is not None
        known = columns(self.places, subject)
        own, loadings = self.variance(known), self.kernel(values, known, places)
        with_last = self.kernel(values, known[1:], known[:-1])
        carried = with_last / np.maximum(own[:-1], _TIED)
        loadings[1:] -= carried * loadings[:-1]
        own[1:] -= carried * with_last
        is_used = (own > _TIED) & (np.c_[: self.n_slots] < self.slots[subject])
        loadings *= is_used / np.sqrt(np.maximum(own, _TIED))
        left = np.maximum(self.variance(places) - (loadings * loadings).sum(axis=0), 0.0)
        return values[0] * loadings, values[0] ** 2 * left


@dataclass(frozen=True, eq=False, kw_only=True)
class Independent(Markov):
    """An effect of each place that says nothing of any other. A place of NaN is like no other."""

    def kernel(self, values: FloatArray, one: FloatArray, other: FloatArray) -> FloatArray:
        return np.equal(one, other).astype(float)

    def factor(self, values: FloatArray) -> Entries:
        diagonal, ones = np.arange(self.size), np.ones((self.size, 1))
        return Entries(self.size, diagonal, diagonal, values[0] * ones, ones[None])


@dataclass(frozen=True, eq=False, kw_only=True)
class Wiener(Markov):
    """Brownian motion from the place 0: a sum of independent steps."""

    def kernel(self, values: FloatArray, one: FloatArray, other: FloatArray) -> FloatArray:
        return np.minimum(one, other)

    def variance(self, places: FloatArray) -> FloatArray:
        return places.copy()

    @cached_property
    def _steps(self) -> tuple[IntArray, IntArray, FloatArray]:
        later, earlier = np.tril_indices(self.size)
        return later, earlier, np.sqrt(np.diff(self.places, axis=0, prepend=0.0))[earlier]

    def factor(self, values: FloatArray) -> Entries:
        later, earlier, steps = self._steps
        return Entries(self.size, later, earlier, values[0] * steps, steps[None])


@dataclass(frozen=True, eq=False, kw_only=True)
class Exponential(Markov):
    """A stationary process, whose second parameter is the log of its correlation's decay rate r.

    With d the gap before visit k, its factor is ``exp(-r (t_j - t_k)) sqrt(1 - exp(-2 r d))``.
    """

    def kernel(self, values: FloatArray, one: FloatArray, other: FloatArray) -> FloatArray:
        return np.asarray(np.exp(-np.exp(values[1]) * np.abs(one - other)))

    @cached_property
    def _lags(self) -> tuple[IntArray, IntArray, FloatArray, FloatArray, BoolArray]:
        later, earlier = np.tril_indices(self.size)
        gaps = np.diff(self.places, axis=0, prepend=-np.inf)
        return later, earlier, self.places[later] - self.places[earlier], gaps, gaps > 0

    def factor(self, values: FloatArray) -> Entries:
        (later, earlier, lags, gaps, is_filled), rate = self._lags, np.exp(values[1])
        x, decay = np.clip(2 * rate * gaps, 1e-300, 700.0), rate * lags
        share = x / np.expm1(x)
        unit = np.exp(-np.minimum(decay, 100.0)) * (np.sqrt(-np.expm1(-x)) * is_filled)[earlier]
        # The derivatives of the log of an entry in log r.
        slope = 0.5 * share[earlier] - decay
        bend = (0.5 * share * (1 - share - x))[earlier] - decay
        value, moved = values[0] * unit, unit * slope
        second = np.array([[np.zeros_like(unit), moved], [moved, value * (slope * slope + bend)]])
        return Entries(self.size, later, earlier, value, np.array([unit, value * slope]), second)
