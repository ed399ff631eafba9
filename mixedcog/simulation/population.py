"""The truth of a simulation: a cohort, and a model of its scores with known parameters."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog._typing import FloatArray
from mixedcog._warn import warn
from mixedcog.formula import Design, parse
from mixedcog.formula.columns import read_numbers
from mixedcog.formula.errors import listing
from mixedcog.formula.table import Table
from mixedcog.models.base import MixedModel
from mixedcog.models.gamlss import MixedGAMLSS
from mixedcog.models.latent_process import LatentProcessModel
from mixedcog.models.results import MixedResults
from mixedcog.observation.grid import MAX_SCORES, Grid
from mixedcog.observation.outcome import checked_range
from mixedcog.observation.threshold import Threshold
from mixedcog.parallel import Seed, check_count, generator
from mixedcog.simulation.cohorts import Cohort, VisitTable
from mixedcog.simulation.events import (
    after_fates,
    as_fatal,
    draw_fates,
    planned_visits,
    with_stand_in_events,
)
from mixedcog.spec.draws import draw_tests
from mixedcog.spec.event.part import event_of
from mixedcog.spec.structure import LINK

# Stated parameters take their coding (factor levels, centres, knots) from this many subjects.
_TEMPLATE_SUBJECTS = 2000
_EXAMPLE_SUBJECTS = 200

Params = Mapping[str, float] | pd.Series


def model_class(options: Mapping[str, Any]) -> type[MixedGAMLSS] | type[LatentProcessModel]:
    """The class whose ``from_formula`` takes these keywords."""
    return MixedGAMLSS if "family" in options else LatentProcessModel


def _visits(cohort: Cohort, n_subjects: int, rng: Seed, group: str | None) -> pd.DataFrame:
    """A table of our own from the cohort, with the subjects under the model's name for them."""
    visits = cohort(n_subjects, generator(rng)) if callable(cohort) else None
    if not isinstance(visits, pd.DataFrame):
        raise TypeError(
            "cohort must be a function of (n_subjects, rng) that returns a DataFrame of visits, "
            'such as AgeingCohort(). For a table that you have, use VisitTable(data, "id").'
        )
    if group is not None and group not in visits and "id" in visits:
        visits = visits.rename(columns={"id": group})
    return visits.reset_index(drop=True)


def _score_columns(formula: str) -> list[str]:
    """The column of each score and, if ``cbind`` has one, the column of the failures."""
    parsed = parse(formula)
    outcomes = [parsed.response] if parsed.total else parsed.outcomes
    if not all([name.role for name in outcome.names] == ["bare"] for outcome in outcomes):
        raise ValueError(
            f"Scores cannot be simulated for the expression {parsed.response_name}. Store it as "
            "a column of the data, and put that column on the left of the formula."
        )
    return [outcome.names[0].text for outcome in outcomes]


class Population:
    """A cohort whose scores follow a known model. Build one with `from_fit` or `from_params`.

    Attributes
    ----------
    model : MixedModel
        The true model, without data.
    cohort : callable
        Gives the visits and covariates of ``(n_subjects, rng)``.
    """

    def __init__(self, model: MixedModel, params: Params, cohort: Cohort) -> None:
        # Every simulated subject counts once, whatever the weights of the fit.
        design = replace(model.structure.design, weights=None, freq_weights=None)
        observation = model.structure.observation.as_drawn()
        self.model = type(model)(replace(model.structure, design=design, observation=observation))
        self.cohort, self._columns = cohort, _score_columns(design.formula)
        names, stated = self.model.parameters.names, dict(params)
        unknown, absent = set(stated) - set(names), set(names) - set(stated)
        if unknown or absent:
            fault = "The model has no parameter" if unknown else "params lacks"
            raise ValueError(
                f"{fault} {listing(sorted(map(str, unknown or absent)))}. The model's parameters "
                f"are {listing(names, 60)}."
            )
        self._params = pd.Series([stated[name] for name in names], names, dtype=float)
        self._point = self.model.point_of(self._params)
        # A cohort that does not suit the formula fails here, and not in the middle of a study.
        self.sample(_EXAMPLE_SUBJECTS, 0)

    @classmethod
    def from_fit(
        cls, results: MixedResults, cohort: Cohort | None = None, *, params: Params | None = None
    ) -> Self:
        """Take a fitted model as the truth.

        Parameters
        ----------
        results : MixedResults
        cohort : callable, optional
            Such as `AgeingCohort`, with a column for each covariate of the formula; its
            ``id`` takes the name of the formula's group. By default, the fitted subjects'
            visits and covariates, resampled; those that an event cut short are continued.
        params : dict, optional
            Values that replace the estimates, by their names in ``results.params``.
            ``{"age:educ": 0}`` makes that null hypothesis true.
        """
        if not isinstance(results, MixedResults):
            raise TypeError(
                f"from_fit takes the results of fit(); got {type(results).__name__}. To state the "
                "parameters yourself, use Population.from_params."
            )
        model = results.model
        design = model.structure.design
        if cohort is None:
            if not model.has_data:
                raise ValueError(
                    "remove_data() took out the fitted visits. Pass a cohort, such as "
                    'AgeingCohort() or VisitTable(data, "id").'
                )
            weights = design.weights or design.freq_weights
            event = event_of(model.structure.parts)
            visits = planned_visits(model, event) if event else model.rows.frame
            families = (":".join(x.columns) for x in design.groupings if x.kind == "family")
            cohort = VisitTable(
                visits, design.group, weights=weights, families=next(families, None)
            )
        population = cls(
            model, {**results.params, **dict({} if params is None else params)}, cohort
        )
        _warn_of_other_units(design, population.sample(_EXAMPLE_SUBJECTS, 0))
        return population

    @classmethod
    def from_params(
        cls,
        formula: str,
        params: Params,
        cohort: Cohort,
        *,
        cuts: Sequence[float] | FloatArray | None = None,
        step: float | None = None,
        **options: Any,
    ) -> Self:
        """State the truth.

        Parameters
        ----------
        formula : str
            Its score need not be in the cohort's table.
        params : dict
            Every parameter, named as in a fit's ``params``. An error lists those that
            are lacking.
        cohort : callable
            Such as `AgeingCohort`.
        cuts : sequence of float, optional
            The threshold link's cuts, in place of naming each. The scores then run from 0,
            unless ``score_range`` says otherwise.
        step : float, optional
            The distance between neighbouring scores, such as 5 for the Barthel index. By
            default 1 if ``score_range`` holds whole numbers; otherwise the score is continuous.
        **options
            As for `LatentProcessModel.from_formula` or, if there is a ``family``,
            `MixedGAMLSS.from_formula`: ``link``, ``score_range``, ``mixing`` and so on. A
            spline link's knots are equally spaced unless they are listed. An ``event`` ends the
            visits. Unless the cohort has its columns of entry and exit, follow-up runs from the
            first planned visit to the last.

        Examples
        --------
        >>> from mixedcog.simulation import WaveCohort
        >>> params = {"t": -0.2, "x": 0.5, "var(Intercept)": 1.0}
        >>> population = Population.from_params(
        ...     "y ~ t + x + (1|id)", params, WaveCohort(), cuts=[-3, -2, -1]
        ... )
        >>> population.sample(100, rng=0).shape
        (700, 6)
        """
        parsed = parse(formula)
        template = _visits(cohort, _TEMPLATE_SUBJECTS, 0, parsed.group or options.get("groups"))
        if cuts is not None:
            options.setdefault("score_range", (0, len(cuts) * (step or 1)))
        columns, ranges = _score_columns(formula), options.get("score_range")
        for score in columns if parsed.tests or len(columns) == 1 else ():
            given = ranges.get(score) if isinstance(ranges, Mapping) else ranges
            low, high = checked_range(given) or (0, step or 1)
            names = [str(name).removeprefix(f"{score}:") for name in dict(params)]
            scores = np.resize(
                _scores_of_cuts(names) or _every_score(low, high, step), len(template)
            )
            # In order, so that several tests rise together.
            template[score] = np.sort(scores) if parsed.tests else scores
        options["eval_env"] = options.get("eval_env", 0) + 1
        if options.get("event") is not None:
            group = parsed.group or options.get("groups")
            template = with_stand_in_events(options["event"], template, group, dict(params))
        model = model_class(options).from_formula(formula, template, **options)
        if event := event_of(model.structure.parts):
            model = type(model)(as_fatal(model.structure, event))
        named = dict(params)
        if cuts is not None:
            named |= _named_cuts(model, cuts)
        return cls(model, named, cohort)

    @property
    def params(self) -> pd.Series[float]:
        """The true parameters."""
        return self._params.copy()

    def with_params(self, params: Params) -> Self:
        """The same population with some parameters changed."""
        return type(self)(self.model, {**self._params, **dict(params)}, self.cohort)

    def sample(self, n_subjects: int, rng: Seed = None) -> pd.DataFrame:
        """The visits of new subjects, with scores. A row that lacks a covariate has none."""
        structure, rng = self.model.structure, generator(rng)
        design = structure.design
        visits = _visits(self.cohort, check_count("n_subjects", n_subjects), rng, design.group)
        totals = design.trials(visits)
        rows = design.rows(visits if totals is None else visits[~np.isnan(totals)], groups=True)
        where = rows.index.to_numpy()[rows.positions]
        rows.trials = None if totals is None else totals[where]
        event, effects = event_of(structure.parts), None
        if event:
            effects, fates = draw_fates(structure, event, self._point, visits, rows, rng)
        drawn = draw_tests(structure, rows, self._point, rng, effects) if len(where) else {}
        levels = design.test_levels or {design.response_name: design.response_levels}
        for column, name in zip(self._columns, levels, strict=False):
            scores = np.full(len(visits), np.nan)
            scores[where] = drawn.get(name, np.nan)
            visits[column] = _as_column(levels[name], scores)
        if totals is not None and len(self._columns) > 1:
            visits[self._columns[1]] = _as_column(None, totals - scores)
        if event:
            subject = rows.ids.get_indexer(pd.Index(Table(visits).ids(str(design.group))))
            return after_fates(event, visits, subject, fates)
        return visits

    def __repr__(self) -> str:
        return f"<Population from {repr(self.model)[1:-1]}, in {self.cohort!r}>"


def _warn_of_other_units(design: Design, visits: pd.DataFrame) -> None:
    """A covariate far beyond its fitted range is probably in other units."""
    for name, fitted in design.variables.items():
        if fitted.levels is not None or np.isnan(fitted.mean):
            continue
        values = read_numbers(name, Table(visits).column(name))
        low, high, margin = np.nanmin(values), np.nanmax(values), fitted.max - fitted.min
        if low <= fitted.min - margin or high >= fitted.max + margin:
            warn(
                f"{name} runs from {low:.4g} to {high:.4g} in the cohort, but ran from "
                f"{fitted.min:.4g} to {fitted.max:.4g} in the fit. Check its units and its coding.",
                ValueWarning,
            )


def _every_score(low: float, high: float, step: float | None) -> FloatArray:
    """Stand-in scores, from which a link or family learns what the scores can be."""
    if step is None:
        if low % 1 or high % 1 or high - low >= MAX_SCORES:
            # On no grid, but with the quantiles of an even spread.
            jitter = generator(0).uniform(-0.5, 0.5, 999)
            inner = low + (high - low) * (np.arange(1, 1000) + jitter) / 1000
            return np.concatenate([[low], inner, [high]])
        step = 1.0
    grid, ends = Grid(low, step), np.array([low, high], dtype=float)
    is_valid = 0 < step <= high - low and grid.holds(ends, 1e-3).all()
    if not is_valid or (scores := grid.points(low, high, ends)) is None:
        raise ValueError(
            f"step must divide the range {low:g} to {high:g} into 1 to {MAX_SCORES - 1:,} equal "
            f"steps; got {step!r}."
        )
    return scores


def _scores_of_cuts(names: Iterable[str]) -> list[float]:
    """The scores that named cuts separate, as in a fit in which some scores never occurred."""
    pairs = (re.fullmatch(r"cut\((-?\d+\.?\d*)\|(-?\d+\.?\d*)\)", str(name)) for name in names)
    return sorted({float(score) for pair in pairs if pair for score in pair.groups()})


def _named_cuts(model: MixedModel, cuts: Sequence[float] | FloatArray) -> dict[str, float]:
    observation = model.structure.observation
    if not isinstance(observation, Threshold):
        raise ValueError(f"The {observation.label} has no cuts. Give its parameters in params.")
    names = [model.parameters.names[k] for k in model.parameters.where(LINK)]
    if len(names) != len(cuts):
        raise ValueError(
            f"score_range has {len(names) + 1} scores, which need {len(names)} cuts; got "
            f"{len(cuts)}."
        )
    return dict(zip(names, cuts, strict=True))


def _as_column(levels: tuple[Any, ...] | None, scores: FloatArray) -> Any:
    """Scores as a user would hold them: labels, whole numbers or floats."""
    if levels is not None:
        codes = np.nan_to_num(scores, nan=-1).astype(np.intp)
        return pd.Categorical.from_codes(codes, pd.Index(levels), ordered=True)
    is_whole = (scores == np.rint(scores)).all() and np.abs(scores).max(initial=0) < 2**53
    return scores.astype(np.int64) if is_whole else scores
