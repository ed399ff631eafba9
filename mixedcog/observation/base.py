"""What the engine and the results need from a link or a family."""

import copy
from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mixedcog._typing import BoolArray, FloatArray
from mixedcog.density import Density, Derivatives, Family, Predictor
from mixedcog.observation.grid import Grid
from mixedcog.observation.outcome import Outcome, end_tolerance
from mixedcog.response import Response

__all__ = ["Density", "Derivatives", "Observation", "Predictor", "Start"]

# A continuous score has no step, so takes that of a percentage.
_STEPS_IF_CONTINUOUS = 100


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

    params: FloatArray
    log_scales: dict[str, float]
    stretch: float = 1.0


class Observation(Family):
    """The distribution of a score, given its latent level ``eta``: a link or a family.

    Beside the density, it checks scores, starts a fit and makes predictions. ``params`` is its
    working parameters: the coefficients of each of ``scale_names``, then the link's own.
    A subclass with a ``name`` can be asked for by it, and saved.
    """

    name: ClassVar[str]
    registry: ClassVar[dict[str, type[Observation]]] = {}

    #: The likelihood is a probability and not a density.
    discrete: ClassVar[bool] = False
    #: What it is called, and what ``eta`` is.
    noun: ClassVar[str] = "family"
    eta_name: ClassVar[str] = "Linear predictor"
    #: The likelihood depends on ``score_range``, and scores stay within it.
    needs_range: ClassVar[bool] = False
    #: Parameters with a formula, and a log link unless they are ``unlogged``.
    scale_names: tuple[str, ...] = ()
    unlogged: ClassVar[tuple[str, ...]] = ()
    #: What it means when a scale parameter runs to zero or to infinity.
    limits: ClassVar[dict[str, str]] = {"sigma": "the random effects leave no error to explain"}

    #: What a saved file holds. A class adds its own, or else has all its attributes saved.
    saved: ClassVar[tuple[str, ...]] = ("score_range", "levels", "step", "unit", "scale_names")

    #: Whether it has been set up for some scores.
    is_bound: bool = False
    #: The declared range of the scores.
    score_range: tuple[float, float] | None = None
    #: The scores that get a probability; None unless they are few or lie on a grid.
    levels: FloatArray | None = None
    #: The distance between neighbouring scores, and so the unit of any offset from an end.
    step: float = 1.0
    #: A typical distance on the latent scale.
    unit: float = 1.0

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            return
        known = Observation.registry.get(cls.name, cls)
        if known is not cls and known.__module__.startswith(f"{__package__}."):
            raise ValueError(f"{cls.name!r} names a built-in {known.noun}. Choose another name.")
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
        return f"{self.name} {self.noun}"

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
        if outcome.score_range is None and outcome.trials is None and not self.is_bound:
            outcome.check_missing_codes()
        grid, (low, high) = self.grid_of(outcome), outcome.span
        bound.levels = None if grid is None else grid.points(low, high, outcome.values)
        if not self.is_bound and (grid or outcome.score_range):
            bound.step = (high - low) / _STEPS_IF_CONTINUOUS if grid is None else grid.step
        bound.learn(outcome)
        bound.is_bound = True
        return bound

    def as_drawn(self) -> Self:
        """A copy for scores that it drew itself, which leave the range unless it is bounded."""
        twin = copy.copy(self)
        twin.score_range = self.score_range if self.bounded else None
        return twin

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

    def check_new(self, outcome: Outcome) -> None:
        """Raise if the scores of new subjects cannot be modelled."""
        self.check(outcome)
        outcome.check_missing_codes(self.levels)

    def identifies_single_visits(self, trials: FloatArray | None) -> bool:
        """Whether one visit a subject can tell a random intercept from the error."""
        return False

    def learn(self, outcome: Outcome) -> None:
        """Store, as builtins and arrays, what the model takes from the scores."""

    def to_state(self) -> dict[str, Any]:
        """Builtins and arrays from which ``from_state`` rebuilds it."""
        own = vars(type(self)).get("saved")
        names = vars(self) if own is None else (*Observation.saved, *own)
        return {"name": self.name, "fields": {name: getattr(self, name) for name in names}}

    @staticmethod
    def from_state(state: dict[str, Any]) -> Observation:
        """The link or family that ``to_state`` described."""
        kind = Observation.registry[state["name"]]
        observation = kind.__new__(kind)
        vars(observation).update(state["fields"], is_bound=True)
        return observation

    # Fitting.

    def working_response(self, response: Response) -> FloatArray:
        """A rough latent level for each row, from which a fit starts."""
        return response.y

    @abstractmethod
    def start(self, response: Response, error_sd: float) -> Start:
        """Starting values, given the working response's SD within subjects."""

    def predictors(self, coefficients: FloatArray, response: Response) -> list[Predictor]:
        """The predictors of each row; by default, the log of each scale parameter."""
        predictors, first = [], 0
        for name in self.scale_names:
            design = response.designs[name]
            where = slice(first, first + len(design))
            rows = design[:, :1] if name in response.constant_designs else design
            predictors.append(Predictor(coefficients[where] @ rows, where, design))
            first = where.stop
        return predictors

    def error_scale(self, params: FloatArray, response: Response) -> float:
        return 1.0

    # Answers. Where there is a ``spread``, the latent level is normal with that SD about ``eta``.

    @abstractmethod
    def mean(
        self,
        params: FloatArray,
        response: Response,
        eta: FloatArray,
        spread: FloatArray | float = 0.0,
    ) -> FloatArray:
        """The expected score."""

    @abstractmethod
    def probabilities(
        self,
        params: FloatArray,
        response: Response,
        eta: FloatArray,
        spread: FloatArray | float = 0.0,
    ) -> FloatArray:
        """The probability of each of ``levels``, on a new first axis."""

    @abstractmethod
    def cdf(
        self, params: FloatArray, response: Response, eta: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """The probabilities that ``draw`` gives less than each row's score, and at most it."""

    @abstractmethod
    def draw(
        self, params: FloatArray, response: Response, eta: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """Random scores."""

    def notes(self) -> list[str]:
        """Sentences for the summary."""
        return []

    def cautions(self, outcome: Outcome) -> list[str]:
        """What a user should know about how a new subject's scores are handled."""
        return []
