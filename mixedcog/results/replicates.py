"""Refits to resampled subjects, reported as the original fit's parameters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.formula import Design
from mixedcog.numerics.threads import numerical_work
from mixedcog.observation.threshold import Threshold
from mixedcog.optimise.settings import MAXITER
from mixedcog.params.link import LinkParameters
from mixedcog.results.estimate import Estimate
from mixedcog.results.fit import Fit
from mixedcog.results.fitting import fit_model
from mixedcog.results.relabel import posterior_of, relabelled
from mixedcog.results.statistic import Statistic, values_of
from mixedcog.spec.clusters import cluster_of, drawn_clusters
from mixedcog.spec.draws import take_subjects
from mixedcog.spec.model import Model
from mixedcog.spec.outer_groups import outer_groups

# Frequency weights that sum to more than this are not listed one by one.
_MOST_LISTED = 5_000_000


class Replicate(NamedTuple):
    """One refit.

    Attributes
    ----------
    params : ndarray or None
        In the original fit's order, with a cut infinite if no score lies beyond it.
        None if the refit failed.
    failure : str
        Why it failed.
    events : set of str
        The kinds of its findings, and ``"cut"`` if it lacked a score.
    """

    params: FloatArray | None
    failure: str = ""
    events: frozenset[str] = frozenset()


class Measure(NamedTuple):
    """A user's statistic, the class of results that it takes, and its values in the fit."""

    statistic: Statistic
    kind: type[Fit]
    values: pd.Series[float]

    def of(self, model: Model, estimate: Estimate) -> FloatArray:
        """Its values in a refit, under the same labels."""
        values, labels = values_of(self.statistic(self.kind(model, estimate))), self.values.index
        if not values.index.equals(labels):
            if not (values.index.is_unique and values.index.isin(labels).all()):
                raise ValueError("The statistic had other labels than in the fit.")
            values = values.reindex(labels)
        return np.asarray(values, dtype=float)


def _cuts_around(model: Model, other: Model) -> Iterator[tuple[IntArray, IntArray, IntArray]]:
    """For each threshold link: the positions of its cuts in each model, and how they match.

    That is, for each of ``other``'s cuts, its place among ``[-inf, the model's cuts, inf]``.
    The maximum gives an absent score no probability, so the cuts on its two sides coincide.
    """
    for group in model.structure.layout.groups:
        if isinstance(group, LinkParameters) and isinstance(group.link, Threshold):
            theirs = other.structure.layout.by_name[group.name]
            assert isinstance(theirs, LinkParameters) and theirs.link.levels is not None
            places = group.link.levels.searchsorted(theirs.link.levels[:-1], "right")
            yield model.parameters.where(group.name), other.parameters.where(group.name), places


@dataclass(frozen=True, eq=False)
class Resampler:
    """Turns a seed into a replicate. It is what each worker is sent.

    Attributes
    ----------
    model : Model
    design : Design
        The model's, with frequency weights that count how often each subject was drawn.
    posterior : ndarray, shape (C, n), optional
        The original fit's, if it has several components.
    start : ndarray, optional
        The original estimates, if refits start from there in place of a search.
    measure : Measure, optional
        What to record in place of the parameters.
    """

    model: Model
    design: Design
    posterior: FloatArray | None
    start: FloatArray | None
    reml: bool
    measure: Measure | None = None

    @classmethod
    def of(cls, results: Fit, search: bool) -> Resampler:
        """The resampler of a fit."""
        design = replace(results.structure.design, weights=None, freq_weights="draws")
        if part := outer_groups(results.structure):
            cluster_of(results.model, part, "Bootstrap samples")
        if results.structure.layout.n_components == 1:
            return cls(results.model, design, None, None, results.reml)
        with numerical_work():
            posterior = posterior_of(results)
        start = None if search else results.estimate.params
        return cls(results.model, design, posterior, start, results.reml)

    def weights(self, rng: np.random.Generator) -> FloatArray:
        """How often each subject is drawn, times any sampling weight."""
        given = self.model.grouped.weights
        is_sampled = self.model.structure.design.weights is not None
        repeats = np.rint(np.ones_like(given) if is_sampled else given).astype(np.int64)
        total = int(repeats.sum())
        if total > _MOST_LISTED:
            return rng.multinomial(total, repeats / total).astype(float)
        drawn = np.repeat(np.arange(len(given)), repeats)[rng.integers(total, size=total)]
        counts = np.bincount(drawn, minlength=len(given)).astype(float)
        return counts * given * (total / (counts @ given)) if is_sampled else counts

    def __call__(self, seed: np.random.SeedSequence) -> Replicate:
        with numerical_work():
            rng, part = np.random.default_rng(seed), outer_groups(self.model.structure)
            if part:
                (subjects, rows), weights = drawn_clusters(self.model, part, rng), None
            else:
                subjects = np.flatnonzero(weights := self.weights(rng))
                rows = take_subjects(self.model, subjects, weights[subjects])
            try:
                model = self.model.with_rows(rows, self.design)
                if model.structure.common_names != self.model.structure.common_names:
                    return Replicate(None, "A fixed effect could not be estimated.")
                start = self._start_for(model)
                refit = Fit(model, fit_model(model, start, "nonrobust", MAXITER, self.reml))
            except ValueError as error:
                # The first sentence has the cause; the rest is advice about the user's data.
                return Replicate(None, str(error).split(". ")[0].rstrip(".") + ".")
            if not refit.converged:
                return Replicate(None, "The fit did not converge.")
            estimate = self._matched(refit, subjects)
        params, events = estimate.params, {kind for kind, _ in refit.findings}
        if self.measure is not None:
            try:
                params = self.measure.of(self._listed(model, weights), estimate)
            except (ValueError, ArithmeticError, KeyError) as error:
                return Replicate(None, f"The statistic raised {error!r}.")
            return Replicate(params, events=frozenset(events))
        if len(params) < len(self.model.parameters):
            params = self._with_every_cut(model, params)
            events.add("cut")
        return Replicate(params, events=frozenset(events))

    def _start_for(self, model: Model) -> FloatArray | None:
        if self.start is None or len(self.start) == len(model.parameters):
            return self.start
        links = _cuts_around(self.model, model)
        lost = [np.setdiff1d(cuts, cuts[places - 1]) for cuts, _, places in links]
        return np.delete(self.start, np.concatenate(lost))

    def _matched(self, refit: Fit, subjects: IntArray) -> Estimate:
        """The refit's estimate, with its components in the original fit's order."""
        if self.posterior is None:
            return refit.estimate
        shared = self.posterior[:, subjects] * refit.model.grouped.weights
        return relabelled(refit, shared @ posterior_of(refit).T)

    def _listed(self, model: Model, weights: FloatArray | None) -> Model:
        """A refit's model with a subject for each draw, for a statistic that knows no weights."""
        if self.model.rows.weights is not None:
            return model
        rows = model.rows
        if weights is not None:
            drawn = np.arange(len(weights)).repeat(weights.astype(np.intp))
            rows = take_subjects(self.model, drawn, np.ones(len(drawn)))
        structure = replace(model.structure, design=self.model.design)
        return type(model)(structure, replace(rows, weights=None))

    def _with_every_cut(self, model: Model, params: FloatArray) -> FloatArray:
        by_name = dict(zip(model.parameters.names, params, strict=True))
        every = np.array([by_name.get(name, np.nan) for name in self.model.parameters.names])
        for cuts, wanted, places in _cuts_around(model, self.model):
            every[wanted] = np.r_[-np.inf, params[cuts], np.inf][places]
        return every
