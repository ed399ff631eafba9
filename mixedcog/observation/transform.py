"""Links of a known shape: ``(h(y) - a) / b = eta + e``."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.numerics.jet import Jet, inverse_softplus
from mixedcog.observation.base import Start
from mixedcog.observation.link import ContinuousLink
from mixedcog.observation.outcome import Outcome
from mixedcog.response import Response

Function = Callable[[FloatArray], FloatArray]


class KnownShape(ContinuousLink):
    """A fixed increasing h, with a free location ``a`` and scale ``b``.

    The working parameters are the level and the slope of H against h, standardised.
    """

    @abstractmethod
    def shape(self, y: FloatArray) -> FloatArray:
        """h."""

    @abstractmethod
    def slope(self, y: FloatArray) -> FloatArray:
        """The derivative of h."""

    @abstractmethod
    def unshape(self, h: FloatArray) -> FloatArray:
        """The inverse of h."""

    def learn(self, outcome: Outcome) -> None:
        super().learn(outcome)
        values, counts = outcome.table
        shaped = self.shape(values)
        self.centre = float(np.average(shaped, weights=counts))
        self.sd = float(np.sqrt(np.average((shaped - self.centre) ** 2, weights=counts)))

    @property
    def parameters(self) -> dict[str, str]:
        return {"link(a)": "location", "link(b)": "positive"}

    def notes(self) -> list[str]:
        return ["(h(score) - a) / b is the latent level plus the error."]

    def reported(self, params: Jet, shift: Jet, scale: Jet) -> Jet:
        residual_sd = params[1].softplus() ** -1.0 * self.sd
        return Jet.concatenate(
            [-(params[0] + shift) * residual_sd + self.centre, residual_sd * scale]
        )

    def working(self, reported: FloatArray, shift: float, scale: float) -> FloatArray:
        residual_sd = reported[1] / scale
        level = (self.centre - reported[0]) / residual_sd - shift
        return np.array([level, inverse_softplus(self.sd / residual_sd)])

    def _standard(self, y: FloatArray) -> FloatArray:
        return (self.shape(y) - self.centre) / self.sd

    def working_response(self, response: Response) -> FloatArray:
        values, codes = response.distinct
        return self._standard(values)[codes]

    def start(self, response: Response, error_sd: float) -> Start:
        return Start(np.array([0.0, inverse_softplus(1 / error_sd)]), {}, 1 / error_sd)

    def transform(self, params: Jet, y: FloatArray) -> tuple[Jet, Jet]:
        stretch = params[1].softplus()
        return stretch * self._standard(y) + params[0], stretch.log() + np.log(
            self.slope(y) / self.sd
        )

    def to_score(self, params: FloatArray, latent: FloatArray) -> FloatArray:
        level, slope = params[-2:]
        shaped = self.centre + self.sd / np.logaddexp(0.0, slope) * (latent - level)
        if not self.bounded:
            return self.unshape(shaped)
        return np.clip(self.unshape(np.clip(shaped, *self.shape(np.array(self.span)))), *self.span)


class Linear(KnownShape):
    """``h(y) = y``: the standard linear mixed model."""

    name = "linear"
    saved = ("span", "centre", "sd")

    def shape(self, y: FloatArray) -> FloatArray:
        return y

    def slope(self, y: FloatArray) -> FloatArray:
        return np.ones_like(y)

    def unshape(self, h: FloatArray) -> FloatArray:
        return h

    def mean(
        self,
        params: FloatArray,
        response: Response,
        eta: FloatArray,
        spread: FloatArray | float = 0.0,
    ) -> FloatArray:
        return self.to_score(params, eta)


class Sqrt(KnownShape):
    """``h(y) = sqrt(hi + step) - sqrt(hi + step - y)``, for a score with a ceiling at ``hi``."""

    name = "sqrt"
    saved = ("span", "centre", "sd")
    needs_range = True

    @property
    def _origin(self) -> float:
        return float(np.sqrt(max(self.span[1] + self.step, 0.0)))

    def shape(self, y: FloatArray) -> FloatArray:
        return self._origin - np.sqrt(self.span[1] + self.step - y)

    def slope(self, y: FloatArray) -> FloatArray:
        return 0.5 / np.sqrt(self.span[1] + self.step - y)

    def unshape(self, h: FloatArray) -> FloatArray:
        return self.span[1] + self.step - (self._origin - h) ** 2


class Log(KnownShape):
    """``h(y) = -log(hi + step - y)``, for a score with a ceiling at ``hi``."""

    name = "log"
    saved = ("span", "centre", "sd")
    needs_range = True

    def shape(self, y: FloatArray) -> FloatArray:
        return -np.log(self.span[1] + self.step - y)

    def slope(self, y: FloatArray) -> FloatArray:
        return 1 / (self.span[1] + self.step - y)

    def unshape(self, h: FloatArray) -> FloatArray:
        return self.span[1] + self.step - np.exp(-h)


class Transform(KnownShape):
    """Your own transformation of the score. A decreasing one is turned to increase.

    With a ``score_range``, predictions and draws are clipped to it. A fit with this
    link cannot be saved, because the functions are code.

    Parameters
    ----------
    h, derivative, inverse : callable
        The transformation, its derivative and its inverse; each takes and returns an array.
    """

    def __init__(self, h: Function, derivative: Function, inverse: Function) -> None:
        if not all(map(callable, (h, derivative, inverse))):
            raise TypeError("Transform takes three functions: h, its derivative and its inverse.")
        self._h, self._derivative, self._inverse = h, derivative, inverse
        self._sign = 1.0

    @property
    def label(self) -> str:
        return "user-given link"

    @property
    def bounded(self) -> bool:
        return self.score_range is not None

    def _signed(self, function: Function, y: FloatArray) -> FloatArray:
        with np.errstate(all="ignore"):
            return np.asarray(
                self._sign * np.broadcast_to(np.asarray(function(y), dtype=float), y.shape)
            )

    def shape(self, y: FloatArray) -> FloatArray:
        return self._signed(self._h, y)

    def slope(self, y: FloatArray) -> FloatArray:
        return self._signed(self._derivative, y)

    def unshape(self, h: FloatArray) -> FloatArray:
        with np.errstate(all="ignore"):
            return np.asarray(self._inverse(self._sign * h), dtype=float)

    def learn(self, outcome: Outcome) -> None:
        y = outcome.values
        self._sign *= -1.0 if self.slope(y)[0] < 0 else 1.0
        shaped, slope = self.shape(y), self.slope(y)
        step = 1e-6 * np.minimum(np.abs(y) + (y == 0), y[-1] - y[0])
        secant = (self.shape(y + step) - self.shape(y - step)) / (2 * step)
        faults = {
            "h is not finite": ~np.isfinite(shaped),
            "the derivative is infinite or undefined": ~np.isfinite(slope),
            "h is not strictly monotone": (slope <= 0) | (np.diff(shaped, prepend=-np.inf) < 0),
            "derivative is not the derivative of h": np.abs(secant - slope) > 0.01 * slope,
            "inverse does not undo h": ~np.isclose(self.unshape(shaped), y, rtol=1e-4, atol=1e-6),
        }
        for fault, at in faults.items():
            if at.any():
                raise ValueError(
                    f"In the Transform link, {fault} at {outcome.name} = {y[at][0]:g}. Give a "
                    "smooth monotone h with its own derivative and inverse, shifted away from "
                    "any end where it is steep, as in sqrt(31 - y) for a ceiling of 30."
                )
        super().learn(outcome)

    def to_state(self) -> dict[str, Any]:
        raise ValueError(
            "A fit with a Transform link cannot be saved, because the link is made of your own "
            'functions. Refit it from your script, or use link="beta" or link="splines".'
        )
