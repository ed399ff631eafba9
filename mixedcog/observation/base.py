"""What the engine and the results need from a link or a family."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mixedcog._typing import BoolArray, FloatArray, IntArray
from mixedcog.numerics.jet import Curvature, Jet
from mixedcog.observation.grid import Grid
from mixedcog.observation.outcome import Outcome, end_tolerance
from mixedcog.observation.scores import Scores

# A continuous score has no step, so takes that of a percentage.
_STEPS_IF_CONTINUOUS = 100


class Predictor(NamedTuple):
    """A quantity by row, besides the latent level, that the density depends on.

    Attributes
    ----------
    value : ndarray, shape (rows,), or (1,) if it is the same in every row
    where : slice
        The block's coefficients that it depends on.
    jacobian : ndarray, shape (coefficients, rows), optional
    picks : ndarray, shape (rows,), optional
        In place of ``jacobian``, when each row takes one coefficient: its position.
    curvature : callable, optional
        For a nonlinear predictor: row weights to the weighted sum of its Hessians.
    """

    value: FloatArray
    where: slice
    jacobian: FloatArray | None = None
    picks: IntArray | None = None
    curvature: Curvature | None = None


class Derivatives(NamedTuple):
    """Derivatives of log f in the latent level (position 0) and each predictor after it.

    ``second`` holds the pairs ``(r, s)`` with ``r <= s`` that are not zero.
    """

    first: Sequence[FloatArray]
    second: dict[tuple[int, int], FloatArray]


class Density(NamedTuple):
    """log f, and its derivatives on demand: ``derivatives(False)`` may give only position 0."""

    log: FloatArray
    derivatives: Callable[[bool], Derivatives]


class Start(NamedTuple):
    """Starting values, given a linear mixed model of the working response.

    Attributes
    ----------
    own : ndarray
        The link's own parameters.
    log_scales : dict
        A constant for each of ``scale_names``.
    stretch : float
        Latent units in one unit of the working response.
    """

    own: FloatArray
    log_scales: dict[str, float]
    stretch: float = 1.0


class Observation(ABC):
    """The distribution of a score, given its latent level ``eta``. Knows no random effects.

    Arrays of ``eta`` have rows on the last axis. ``own`` is the block's working
    parameters: the coefficients of each of ``scale_names``, then the link's own.
    A subclass with a ``name`` can be asked for by it, and saved.
    """

    name: ClassVar[str]
    registry: ClassVar[dict[str, type[Observation]]] = {}

    #: The likelihood is a probability and not a density.
    discrete: ClassVar[bool] = False
    #: A link: its parameters set the origin and the unit of the latent level.
    is_link: ClassVar[bool] = False
    #: The posterior of the random effects has one mode and light tails.
    unimodal: ClassVar[bool] = True
    #: The likelihood depends on ``score_range``, and scores stay within it.
    needs_range: ClassVar[bool] = False
    #: Parameters with a formula, and a log link unless they are ``unlogged``.
    scale_names: ClassVar[tuple[str, ...]] = ()
    unlogged: ClassVar[tuple[str, ...]] = ()
    #: What it means when a scale parameter runs to zero or to infinity.
    limits: ClassVar[dict[str, str]] = {"sigma": "the random effects leave no error to explain"}

    #: The declared range of the scores.
    score_range: tuple[float, float] | None = None
    #: The scores that get a probability; None unless they are few or lie on a grid.
    levels: FloatArray | None = None
    #: The distance between neighbouring scores, and so the unit of any offset from an end.
    step: float = 1.0
    #: A typical distance on the latent scale.
    unit: float = 1.0

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            Observation.registry[cls.name] = cls

    @classmethod
    def with_link(cls, link: str | None) -> Self:
        """A family with the link of its location that a user asked for, or its default."""
        if link not in (None, "identity"):
            raise ValueError(
                f"The {cls.name} family has the identity link only; got link={link!r}. To "
                "transform the score, use LatentProcessModel."
            )
        return cls()

    def __repr__(self) -> str:
        return f"<{self.label}>"

    @property
    def label(self) -> str:
        """How a summary names it."""
        return f"{self.name} {'link' if self.is_link else 'family'}"

    @property
    def coefficient_scale(self) -> str:
        """The unit of the fixed effects, in words."""
        return "points of the score"

    def linked(self, name: str) -> str:
        """What the formula of one of ``scale_names`` predicts, such as ``log(sigma)``."""
        return name if name in self.unlogged else f"log({name})"

    @property
    def is_logit(self) -> bool:
        """Whether coefficients are log odds ratios."""
        return False

    @property
    def bounded(self) -> bool:
        """Whether predictions and draws stay within the range of the scores."""
        return self.needs_range or self.discrete

    def bind(self, outcome: Outcome) -> Self:
        """A copy set up for these scores, after checking them."""
        outcome.check_varies()
        bound = copy.copy(self)
        bound.score_range = outcome.score_range
        if self.needs_range and outcome.trials is None:
            outcome.require_range(self.label)
        bound.check(outcome)
        # Resampled or simulated scores come to a block that is bound already.
        if outcome.score_range is None and outcome.trials is None and "levels" not in vars(self):
            outcome.check_missing_codes()
        grid, (low, high) = self.grid_of(outcome), outcome.span
        bound.levels = None if grid is None else grid.points(low, high, outcome.values)
        if "levels" not in vars(self) and (grid or outcome.score_range):
            bound.step = (high - low) / _STEPS_IF_CONTINUOUS if grid is None else grid.step
        bound.learn(outcome)
        return bound

    def grid_of(self, outcome: Outcome) -> Grid | None:
        """The grid of the scores that can occur; None if they are continuous."""
        return outcome.grid

    def at_ends(self, y: FloatArray) -> tuple[BoolArray, BoolArray]:
        """Which scores are at the floor of the declared range, and which at its ceiling."""
        assert self.score_range is not None
        slack = end_tolerance(self.score_range)
        return y <= self.score_range[0] + slack, y >= self.score_range[1] - slack

    def possible_scores(self) -> FloatArray | None:
        """Every score in the range: ``levels``, and any that have no probability."""
        return self.levels

    def check(self, outcome: Outcome) -> None:
        """Raise if these scores, for a fit or from a new subject, cannot be modelled."""
        outcome.require_numbers(self.label)
        outcome.check_range()

    def identifies_single_visits(self, trials: FloatArray | None) -> bool:
        """Whether one visit a subject can tell a random intercept from the error."""
        return False

    def learn(self, outcome: Outcome) -> None:  # noqa: B027
        """Store, as builtins and arrays, what the model takes from the scores."""

    def to_state(self) -> dict[str, Any]:
        """Builtins and arrays from which ``from_state`` rebuilds the block."""
        return {"name": self.name, "attributes": dict(vars(self))}

    @staticmethod
    def from_state(state: dict[str, Any]) -> Observation:
        """The block that ``to_state`` described."""
        kind = Observation.registry[state["name"]]
        observation = kind.__new__(kind)
        vars(observation).update(state["attributes"])
        return observation

    # Fitting.

    def working_response(self, scores: Scores) -> FloatArray:
        """A rough latent level for each row, from which a fit starts."""
        return scores.y

    @abstractmethod
    def start(self, scores: Scores, error_sd: float) -> Start:
        """Starting values, given the working response's SD within subjects."""

    def coefficients(self, own: FloatArray) -> Jet | None:
        """The coefficients that ``predictors`` takes, unless they are ``own`` itself."""
        return None

    def predictors(self, coefficients: FloatArray, scores: Scores) -> list[Predictor]:
        """The predictors of each row; by default, the log of each scale parameter."""
        predictors, first = [], 0
        for name in self.scale_names:
            design = scores.designs[name]
            where = slice(first, first + len(design))
            rows = design[:, :1] if scores.is_constant(name) else design
            predictors.append(Predictor(coefficients[where] @ rows, where, design))
            first = where.stop
        return predictors

    def predictors_at(self, own: FloatArray, scores: Scores) -> list[Predictor]:
        """``predictors``, from the working parameters."""
        coefficients = self.coefficients(own)
        return self.predictors(own if coefficients is None else coefficients.value, scores)

    @abstractmethod
    def density(self, eta: FloatArray, predictors: list[Predictor], scores: Scores) -> Density:
        """log f of each row's score, with every constant."""

    def error_scale(self, own: FloatArray, scores: Scores) -> float:
        """Roughly how far the error moves a score, on the latent scale and in ``unit``s."""
        return 1.0

    def log_peak(self, own: FloatArray, scores: Scores) -> FloatArray | None:
        """Log of the highest density that each row's score can have; None if discrete."""
        return None

    # Answers. Where there is a ``spread``, the latent level is normal with that SD about ``eta``.

    @abstractmethod
    def mean(
        self, own: FloatArray, scores: Scores, eta: FloatArray, spread: FloatArray | float = 0.0
    ) -> FloatArray:
        """The expected score."""

    @abstractmethod
    def probabilities(
        self, own: FloatArray, scores: Scores, eta: FloatArray, spread: FloatArray | float = 0.0
    ) -> FloatArray:
        """The probability of each of ``levels``, on a new first axis."""

    @abstractmethod
    def cdf(
        self, own: FloatArray, scores: Scores, eta: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The probabilities that ``draw`` gives less than each row's score, and at most it."""

    @abstractmethod
    def draw(
        self, own: FloatArray, scores: Scores, eta: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """Random scores."""

    def notes(self) -> list[str]:
        """Sentences for the summary."""
        return []

    def cautions(self, outcome: Outcome) -> list[str]:
        """What a user should know about how a new subject's scores are handled."""
        return []
