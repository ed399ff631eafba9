"""What can be predicted for a row whose latent level is normal: a mean, that level, or chances."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray
from mixedcog.numerics.jet import Jet
from mixedcog.observation.grid import MAX_SCORES
from mixedcog.params.layout import Point
from mixedcog.response import Response
from mixedcog.results.estimand import Estimand
from mixedcog.results.fit import Fit
from mixedcog.results.one_test import require_one_test

Spread = FloatArray | float


class Quantity(ABC):
    """Something to predict from a fit.

    Attributes
    ----------
    columns : Index or None
        The labels of its values, if a row has several.
    scores : ndarray or None
        A value for each row of the new data, if it reads one as the row's ``response.y``.
    """

    #: Whether it is about the score, and so needs the number of items.
    is_of_score: ClassVar[bool] = True
    #: Whether it rises and falls with the latent level, perhaps sharply.
    is_peaked: ClassVar[bool] = False
    columns: pd.Index[Any] | None = None
    scores: FloatArray | None = None

    def __init__(self, fit: Fit) -> None:
        self.fit = fit
        self.observation = fit.structure.observation
        self.score = fit.structure.design.response_name
        if self.is_of_score:
            require_one_test(fit)

    @property
    @abstractmethod
    def name(self) -> str:
        """What it is, in words."""

    @property
    def width(self) -> int:
        """The number of values in a row."""
        return 1 if self.columns is None else len(self.columns)

    @abstractmethod
    def __call__(
        self, params: FloatArray, response: Response, centre: FloatArray, spread: Spread
    ) -> FloatArray:
        """Its mean over a normal latent level, with ``width`` values on a new first axis."""

    def needs(self, part: str) -> bool:
        """Whether it depends on ``"random"``, through the spread, or on a scale parameter."""
        return True

    def allow_for(self, trials: FloatArray) -> None:  # noqa: B027
        """Prepare for rows with these numbers of items."""

    def limits(self, trials: FloatArray | None) -> tuple[float, Spread] | None:
        """The least and the most that it can be, if it is bounded."""
        return None

    def reported(self, found: Estimand, point: Point) -> Estimand:
        """Its values at a point, on the scale that users see."""
        return found


class Mean(Quantity):
    """The expected score."""

    @property
    def name(self) -> str:
        return f"mean {self.score}"

    def __call__(
        self, params: FloatArray, response: Response, centre: FloatArray, spread: Spread
    ) -> FloatArray:
        return self.observation.mean(params, response, centre, spread)[None]

    def needs(self, part: str) -> bool:
        """Found by trial, so that a new family has nothing to declare."""
        if part == "random" and self.observation.bounded:
            return True
        parts, params = (
            self.fit.structure.coordinates.parts,
            self.fit.point.working(self.fit.structure.family_groups),
        )
        designs = {
            name: np.full((len(parts[name]), 1), np.nan if name == part else 0.0)
            for name in self.observation.scale_names
        }
        response, centre = Response(np.zeros(1), np.ones(1), designs), np.array([0.3])
        moved = self(params, response, centre, float(part == "random"))
        return not np.array_equal(self(params, response, centre, 0.0), moved)

    def limits(self, trials: FloatArray | None) -> tuple[float, Spread] | None:
        observation = self.observation
        if trials is not None:
            return 0.0, trials
        if observation.discrete and observation.levels is not None:
            return observation.levels[0], observation.levels[-1]
        return observation.score_range if observation.bounded else None


class Latent(Quantity):
    """The linear predictor."""

    is_of_score = False

    @property
    def name(self) -> str:
        return f"latent level of {self.score}"

    def __call__(
        self, params: FloatArray, response: Response, centre: FloatArray, spread: Spread
    ) -> FloatArray:
        return centre[None]

    def needs(self, part: str) -> bool:
        return False

    def reported(self, found: Estimand, point: Point) -> Estimand:
        working = self.fit.structure.with_origin(
            self.fit.parameters.view(Jet.variables(point.theta))
        )
        shift, scale, shape = working.shift, working.scale, (-1, *[1] * found.value.ndim)
        value = (found.value + shift.value) / scale.value
        if not len(found.jacobian):
            return Estimand.plain(value)
        moved = shift.jacobian.reshape(shape) - scale.jacobian.reshape(shape) * value
        return Estimand(value, (found.jacobian + moved) / scale.value)


class Probabilities(Quantity):
    """The probability of each score."""

    is_peaked = True

    def __init__(self, fit: Fit) -> None:
        super().__init__(fit)
        self._label()

    def _label(self) -> None:
        """Give every score in the range a column, and find those of the block's ``levels``."""
        levels, scores = self.observation.levels, self.observation.possible_scores()
        if levels is None or scores is None:
            raise ValueError(
                f'which="prob" needs whole-number scores, or others in equal steps, with at most '
                f"{MAX_SCORES:,} in their range, which {self.score!r} does not have. Use "
                'which="mean", or simulate().'
            )
        labels = self.fit.structure.design.response_levels
        if labels is not None:
            scores = np.arange(float(len(labels)))
        is_whole = (scores == np.rint(scores)).all() and np.abs(scores).max() < 2**53
        names = scores.astype(np.int64) if is_whole else scores
        self.columns = pd.Index(names if labels is None else list(labels), name=self.score)
        self._places = scores.searchsorted(levels)

    @property
    def name(self) -> str:
        return f"probability of {self.score}"

    def __call__(
        self, params: FloatArray, response: Response, centre: FloatArray, spread: Spread
    ) -> FloatArray:
        chances = np.maximum(self.observation.probabilities(params, response, centre, spread), 0.0)
        if len(chances) == self.width:
            return chances
        every = np.zeros((self.width, *chances.shape[1:]))
        every[self._places] = chances
        return every

    def allow_for(self, trials: FloatArray) -> None:
        most = trials.max(initial=0)
        if most >= MAX_SCORES:
            raise ValueError(
                f'which="prob" gives a column a score, for at most {MAX_SCORES:,} scores; '
                f'{self.score} has a row with {most:g} items. Use which="mean".'
            )
        if most >= self.width:
            self.observation = copy.copy(self.observation)
            self.observation.levels = np.arange(most + 1)
            self._label()

    def limits(self, trials: FloatArray | None) -> tuple[float, Spread]:
        return 0.0, 1.0


def quantity_of(fit: Fit, which: str | Quantity) -> Quantity:
    """The quantity that ``which=`` names."""
    if isinstance(which, Quantity):
        return which
    kinds: dict[str, type[Mean | Latent | Probabilities]] = {
        "mean": Mean,
        "latent": Latent,
        "prob": Probabilities,
    }
    if not isinstance(which, str) or which not in kinds:
        raise ValueError(f'which must be "mean", "latent" or "prob"; got {which!r}.')
    return kinds[which](fit)
