"""Who is seen, and when. A cohort is any function of ``(n_subjects, rng)`` that gives visits."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mixedcog._typing import BoolArray, FloatArray, IntArray
from mixedcog.engine.segments import Segments
from mixedcog.formula.columns import read_numbers
from mixedcog.formula.subjects import check_weights, subject_weights
from mixedcog.formula.table import Table
from mixedcog.parallel import Seed, check_count, generator

Cohort = Callable[[int, np.random.Generator], pd.DataFrame]
Covariate = float | Callable[[int, np.random.Generator], Any]
_Schedule = tuple[dict[str, FloatArray], BoolArray]


def _check_span(name: str, span: Any) -> None:
    values = np.asarray(span)
    is_pair = values.shape == (2,) and values.dtype.kind in "iuf" and np.isfinite(values).all()
    if not is_pair or values[0] > values[1]:
        raise ValueError(f"{name} must be the earliest and then the latest time; got {span!r}.")


def _is_probability(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) <= 1


def _check_interval(every: Any) -> None:
    if not (isinstance(every, Real) and 0 < float(every) < np.inf):
        raise ValueError(f"every must be a positive number of years; got {every!r}.")


def _regular_times(entry: FloatArray, end: float, every: float) -> FloatArray:
    """Times, (subjects, waves), from each entry until the earliest entrant reaches ``end``."""
    return entry[:, None] + every * np.arange(max(end - entry.min(), 0) // every + 1)


@dataclass(frozen=True)
class _PlannedCohort(ABC):
    """Subjects with covariates that stay constant, seen on a schedule."""

    covariates: Mapping[str, Covariate] = field(default_factory=lambda: {"x": 0.5})

    def __post_init__(self) -> None:
        if not isinstance(self.covariates, Mapping):
            raise TypeError(
                f'covariates must be a dict, such as {{"educ": 0.5}}; got {self.covariates!r}.'
            )
        for name, rule in self.covariates.items():
            if not (callable(rule) or _is_probability(rule)):
                raise ValueError(
                    f"The covariate {name!r} must be the share of subjects with a 1, from 0 to 1, "
                    f"or a function of (n_subjects, rng); got {rule!r}."
                )

    @abstractmethod
    def _schedule(self, n_subjects: int, rng: np.random.Generator) -> _Schedule:
        """The time columns at every planned visit, (subjects, waves), and which take place."""

    def __call__(self, n_subjects: int, rng: Seed = None) -> pd.DataFrame:
        """The visits of new subjects, with a row for each."""
        n_subjects, rng = check_count("n_subjects", n_subjects), generator(rng)
        times, seen = self._schedule(n_subjects, rng)
        seen[:, 0] = True
        subject, wave = np.nonzero(seen)
        columns: dict[str, Any] = {"id": subject + 1, "wave": wave + 1}
        columns |= {name: planned[seen] for name, planned in times.items()}
        for name, rule in self.covariates.items():
            if name in columns:
                raise ValueError(f"The cohort has its own column {name!r}. Rename that covariate.")
            values = (
                rule(n_subjects, rng) if callable(rule) else 1 * (rng.random(n_subjects) < rule)
            )
            if np.shape(values) != (n_subjects,):
                raise ValueError(
                    f"The function for {name!r} must give one value for each of the "
                    f"{n_subjects} subjects; it gave shape {np.shape(values)}."
                )
            columns[name] = pd.Series(values).array.take(subject)
        return pd.DataFrame(columns)


@dataclass(frozen=True)
class AgeingCohort(_PlannedCohort):
    """Regular visits from a random age at entry to a random age at dropout.

    The defaults are the latent process paper's ageing design. Calling it with
    ``(n_subjects, rng)`` gives the columns ``id``, ``wave``, ``age``,
    ``t = (age - 65)/10`` and the covariates.

    Parameters
    ----------
    covariates : dict
        For each column, the share of subjects who have a 1 and not a 0, or a function of
        ``(n_subjects, rng)`` that gives a value for each. By default ``{"x": 0.5}``.
    entry, dropout : (float, float)
        The ranges of two uniform ages. Everybody has a first visit.
    every : float
        Years between visits.
    """

    entry: tuple[float, float] = (65, 80)
    dropout: tuple[float, float] = (80, 95)
    every: float = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_span("entry", self.entry)
        _check_span("dropout", self.dropout)
        _check_interval(self.every)

    def _schedule(self, n_subjects: int, rng: np.random.Generator) -> _Schedule:
        age = _regular_times(rng.uniform(*self.entry, n_subjects), self.dropout[1], self.every)
        return {"age": age, "t": (age - 65) / 10}, age <= rng.uniform(*self.dropout, (len(age), 1))


@dataclass(frozen=True)
class PrediagnosisCohort(_PlannedCohort):
    """Regular visits from a random time before a diagnosis, which is at time 0.

    The defaults are the latent process paper's pre-diagnosis design. The columns are
    ``id``, ``wave``, ``t`` in years and the covariates.

    Parameters
    ----------
    covariates : dict
        As for `AgeingCohort`.
    entry : (float, float)
        The range of the uniform time of the first visit, which is negative.
    every : float
        Years between visits. The last visit is the last that falls before the diagnosis.
    """

    entry: tuple[float, float] = (-14, -7)
    every: float = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_span("entry", self.entry)
        _check_interval(self.every)
        if self.entry[1] > 0:
            raise ValueError(
                "entry counts years from the diagnosis, so it must be negative, such as "
                f"(-14, -7); got {self.entry!r}."
            )

    def _schedule(self, n_subjects: int, rng: np.random.Generator) -> _Schedule:
        time = _regular_times(rng.uniform(*self.entry, n_subjects), 0, self.every)
        return {"t": time}, time <= 0


@dataclass(frozen=True)
class WaveCohort(_PlannedCohort):
    """Visits at set times after entry, while a subject stays in the study.

    The default waves and ages are the mass-point paper's. The columns are ``id``,
    ``wave``, ``t`` in years since entry, ``age`` and the covariates.

    Parameters
    ----------
    covariates : dict
        As for `AgeingCohort`.
    waves : sequence of float
        Years since entry, increasing.
    entry : (float, float)
        The range of the uniform age at entry.
    attrition : float
        The share of those still in the study who leave each year, whatever their scores.
    """

    waves: Sequence[float] = (0, 2, 7, 9, 11, 13, 17)
    entry: tuple[float, float] = (75, 80)
    attrition: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_span("entry", self.entry)
        waves = np.asarray(self.waves)
        is_list = waves.ndim == 1 and waves.size and waves.dtype.kind in "iuf"
        if not (is_list and np.isfinite(waves).all() and (waves[1:] > waves[:-1]).all()):
            raise ValueError(
                f"waves must be increasing times, such as (0, 2, 4); got {self.waves!r}."
            )
        if not _is_probability(self.attrition):
            raise ValueError(
                f"attrition must be a share a year, as 0.1 for 10%; got {self.attrition!r}."
            )

    def _schedule(self, n_subjects: int, rng: np.random.Generator) -> _Schedule:
        time = np.tile(np.asarray(self.waves, dtype=float), (n_subjects, 1))
        age = rng.uniform(*self.entry, (n_subjects, 1)) + time
        staying = (1 - self.attrition) ** (time - time[0, 0])
        return {"t": time, "age": age}, rng.random((n_subjects, 1)) < staying


class VisitTable:
    """The visits and covariates of your own subjects, or of a planned study.

    Parameters
    ----------
    data : DataFrame
        One row a visit. It is copied. Every row gets a score, so drop the visits that were missed.
    groups : str or None
        The column of subject ids; None if each row is a subject.
    resample : bool
        Whether to draw subjects at random, with replacement. Otherwise they are taken in
        turn, again and again, so that a balanced plan stays balanced.
    weights : str, optional
        A column, constant within a subject, in proportion to which subjects are drawn.
    families : str, optional
        A column of small groups of subjects, such as twins, who are then drawn together.
    """

    def __init__(
        self,
        data: pd.DataFrame,
        groups: str | None,
        *,
        resample: bool = True,
        weights: str | None = None,
        families: str | None = None,
    ) -> None:
        table = Table(data)
        subject: IntArray = np.arange(table.n_rows)
        if groups is not None:
            subject = pd.factorize(table.column(groups))[0]
        order = np.argsort(subject, kind="stable")[np.count_nonzero(subject < 0) :]
        if not order.size:
            raise ValueError("The visit table has no rows with a subject id.")
        self._visits = table.data.iloc[order].reset_index(drop=True)
        self._groups, self._resample = groups, resample
        self._counts = np.bincount(subject[order])
        self._starts = self._counts.cumsum() - self._counts
        self._chances: FloatArray | None = None
        family: IntArray = np.arange(len(self._counts))
        if families is not None:
            codes = pd.factorize(table.ids(families), use_na_sentinel=False)[0]
            family = np.unique(codes[order[self._starts]], return_inverse=True)[1]
        self._families = families and (table.find(families) or families.split(":")[-1])
        self._members, self._sizes = np.argsort(family, kind="stable"), np.bincount(family)
        if weights is not None:
            if not resample:
                raise ValueError("weights apply only when subjects are drawn: resample=True.")
            values = read_numbers(weights, table.column(weights))[order]
            check_weights(weights, values, whole=False)
            ids = pd.Index(table.column(groups or weights).iloc[order[self._starts]])
            by_subject = subject_weights(weights, values, subject[order], ids)
            by_family = np.bincount(family, by_subject) / self._sizes
            self._chances = by_family / by_family.sum()

    def __call__(self, n_subjects: int, rng: Seed = None) -> pd.DataFrame:
        """The visits of ``n_subjects``, numbered from 1. A repeat counts as a new subject."""
        n_subjects, known = check_count("n_subjects", n_subjects), len(self._sizes)
        drawn = (
            generator(rng).choice(known, n_subjects, p=self._chances)
            if self._resample
            else np.arange(n_subjects) % known
        )
        chosen = self._members[Segments(self._sizes).rows_of(drawn)[:n_subjects]]
        counts = self._counts[chosen]
        subject = np.repeat(np.arange(n_subjects), counts)
        shift = self._starts[chosen] - (counts.cumsum() - counts)
        visits = self._visits.take(np.arange(len(subject)) + shift[subject]).reset_index(drop=True)
        if self._groups is not None:
            visits[self._groups] = subject + 1
        if self._families:
            visits[self._families] = Segments(self._sizes[drawn]).subject[subject] + 1
        return visits

    def __repr__(self) -> str:
        how = "resampled" if self._resample else "taken in turn"
        return f"<VisitTable of {len(self._counts)} subjects, {len(self._visits)} visits, {how}>"
