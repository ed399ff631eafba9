"""One sample of a study: draw it, fit each model, and keep what the study reports."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mixedcog.formula import parse
from mixedcog.formula.errors import listing
from mixedcog.models.base import MixedModel
from mixedcog.models.results import MixedResults
from mixedcog.observation.battery import Battery
from mixedcog.params.group import VARIANCES
from mixedcog.results.statistic import Statistic
from mixedcog.simulation.population import Population, model_class
from mixedcog.simulation.truth import one_estimate, true_fit

Analysis = Mapping[str, Any] | Callable[[pd.DataFrame], MixedModel | MixedResults] | None
Terms = str | Sequence[str] | Mapping[str, float | Statistic] | None

# Large enough that a model which cannot be built is a mistake, and not bad luck.
_PILOT_SUBJECTS = 1000
_NO_INTERVAL = "No interval: the likelihood does not bound this variance or covariance."


class Target(NamedTuple):
    """A parameter of one model, its kind, and its true value: NaN if that is unknown."""

    model: str
    term: str
    kind: str
    truth: float


class Outcome(NamedTuple):
    """For each target in one sample: its estimate and standard error, or why there are none.

    ``limits`` holds the position and the interval of each variance or covariance, which its
    standard error does not give.
    """

    n_subjects: int
    sample: int
    estimates: list[float]
    errors: list[float]
    failures: list[str]
    cpu_seconds: float
    limits: Sequence[tuple[int, float, float]] = ()


def _build(
    analysis: Analysis, data: pd.DataFrame, population: Population
) -> MixedModel | MixedResults:
    design, observation = population.model.structure.design, population.model.structure.observation
    if analysis is None:
        rows = design.rows(data, response=True, groups=True)
        for part in population.model.structure.parts:
            rows = part.with_history(rows, data, design)
        return population.model.with_rows(rows)
    if isinstance(analysis, Mapping):
        options = {"formula": design.formula, **analysis}
        if not parse(options["formula"]).has_random:
            options.setdefault("groups", design.group)
        if isinstance(observation, Battery):
            ranges = {name: link.score_range for name, link in observation.links.items()}
            tests = [x.label for x in parse(options["formula"]).outcomes if x.label in ranges]
            options.setdefault(
                "score_range",
                {x: ranges[x] for x in tests} if tests[1:] else ranges.get("".join(tests)),
            )
        elif observation.bounded:
            options.setdefault("score_range", observation.score_range)
        if not options.keys() & {"family", "mixing"}:
            options.setdefault("latent_scale", population.model.structure.latent_scale)
        return model_class(options).from_formula(data=data, **options)
    built = analysis(data.copy()) if callable(analysis) else analysis
    if not callable(analysis) or not isinstance(built, MixedModel | MixedResults):
        raise TypeError(
            'Each model must be a dict of options, such as {"link": "linear"}, None for the true '
            "model, or a function of the data that returns a mixedcog model or its results; got "
            f"{type(built).__name__}."
        )
    return built


def _scale(model: MixedModel) -> tuple[Any, ...]:
    structure = model.structure
    return (
        structure.observation.coefficient_scale,
        structure.observation.is_logit,
        structure.latent_scale,
        structure.design.tests[:1] if structure.latent_scale == "residual" else (),
    )


def _true_value(population: Population, model: MixedModel, term: str) -> float:
    """No effect is 0 on every scale. Any other value holds only on the population's own."""
    value = float(population.params.get(term, np.nan))
    return value if value == 0 or _scale(model) == _scale(population.model) else np.nan


def statistics_in(terms: Terms) -> dict[str, Statistic]:
    """The terms that are functions of a fit."""
    return {k: x for k, x in terms.items() if callable(x)} if isinstance(terms, Mapping) else {}


def find_targets(
    population: Population, models: Mapping[str, Analysis], terms: Terms
) -> list[Target]:
    """Build each model once, so that mistakes show at once, and list what will be recorded."""
    pilot = population.sample(_PILOT_SUBJECTS, 0)
    stated: dict[str, Any] = dict(terms) if isinstance(terms, Mapping) else {}
    if statistics := statistics_in(terms):
        true = true_fit(population)
        stated |= {name: one_estimate(name, x, true)[0] for name, x in statistics.items()}
    wanted = [terms] if isinstance(terms, str) else list(() if terms is None else terms)
    targets: list[Target] = []
    known: dict[str, str] = {}
    for name, analysis in models.items():
        model = _pilot_model(name, analysis, pilot, population)
        kinds = {item.name: item.kind for item in model.parameters.items}
        kinds |= dict.fromkeys(statistics, "coefficient")
        fixed = [term for term in model.structure.common_names if term != "Intercept"]
        present = [term for term in dict.fromkeys(wanted or fixed) if term in kinds]
        if not present:
            raise _no_such_term(f"The model {name!r} has no", wanted, kinds)
        known |= kinds
        for term in present:
            truth = stated.get(term, _true_value(population, model, term))
            targets.append(Target(name, term, kinds[term], float(truth)))
    if unknown := [term for term in wanted if term not in known]:
        raise _no_such_term("No model has the", unknown, known)
    return targets


def _pilot_model(
    name: str, analysis: Analysis, pilot: pd.DataFrame, population: Population
) -> MixedModel:
    try:
        built = _build(analysis, pilot, population)
    except (TypeError, ValueError) as error:
        error.add_note(f"This arose in building the model {name!r}.")
        raise
    model = built.model if isinstance(built, MixedResults) else built
    assert isinstance(model, MixedModel)
    return model


def _no_such_term(opening: str, terms: list[str], known: Mapping[str, str]) -> ValueError:
    return ValueError(
        f"{opening} term {listing(terms) or 'to study by default'}. Choose terms from these "
        f"parameters: {listing(list(known), 20)}."
    )


@dataclass(frozen=True, eq=False)
class Trial:
    """All that a worker needs to run any sample of a study."""

    population: Population
    models: Mapping[str, Analysis]
    targets: Sequence[Target]
    entropy: Sequence[int]
    alpha: float = 0.05
    statistics: Mapping[str, Statistic] = field(default_factory=dict)

    def data(self, n_subjects: int, sample: int) -> pd.DataFrame:
        """A sample, which depends on nothing but the study's seed, its size and its number."""
        seed = np.random.SeedSequence(self.entropy, spawn_key=(n_subjects, sample))
        return self.population.sample(n_subjects, seed)

    def __call__(self, task: tuple[int, int]) -> Outcome:
        start, data = time.process_time(), self.data(*task)
        fits = {name: self._fit(analysis, data) for name, analysis in self.models.items()}
        found = [_read(fits[x.model], x.term, self.statistics.get(x.term)) for x in self.targets]
        estimates, errors, failures = map(list, zip(*found, strict=True))
        limits = []
        for position, target in enumerate(self.targets):
            fit = fits[target.model]
            if isinstance(fit, str) or target.term not in fit.parameters.names:
                continue
            if fit.parameters.names.index(target.term) in fit.parameters.titled(VARIANCES):
                lower, upper = fit.conf_int(self.alpha).loc[target.term].to_numpy(float)
                limits.append((position, float(lower), float(upper)))
                # A fit at a boundary has no standard error, but counts if it has an interval.
                failures[position] = "" if lower <= upper else _NO_INTERVAL
        return Outcome(*task, estimates, errors, failures, time.process_time() - start, limits)

    def _fit(self, analysis: Analysis, data: pd.DataFrame) -> MixedResults | str:
        """The fit, or why there is none."""
        try:
            built = _build(analysis, data, self.population)
            results = built if isinstance(built, MixedResults) else built.fit_quietly()
        except (ValueError, ArithmeticError) as error:
            return str(error) or type(error).__name__
        return results if results.converged else "The fit did not converge."


def _read(
    fit: MixedResults | str, term: str, statistic: Statistic | None
) -> tuple[float, float, str]:
    if isinstance(fit, str):
        return np.nan, np.nan, fit
    if statistic is not None:
        try:
            estimate, error = one_estimate(term, statistic, fit)
        except ValueError as fault:
            return np.nan, np.nan, str(fault)
    elif term in fit.parameters.names:
        estimate, error = float(fit.params[term]), float(fit.bse[term])
    else:
        return np.nan, np.nan, "The sample lacks the level or score that this parameter needs."
    if not error > 0:
        return estimate, np.nan, "No standard error: the estimate is unbounded or at a boundary."
    return estimate, error, ""
