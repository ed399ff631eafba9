"""Newton's method in a trust region."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv, dsyevd

from mixedcog._typing import FloatArray
from mixedcog.engine.objective import Evaluation, Objective
from mixedcog.optimise import settings
from mixedcog.params.layout import Point


class Step(NamedTuple):
    """A line of the trace: the value after a step, its expected gain and length, and its fate."""

    value: float
    expected_gain: float
    length: float
    accepted: bool


def trust_step(gradient: FloatArray, hessian: FloatArray, radius: float) -> tuple[FloatArray, bool]:
    """The best step of the quadratic model within a radius, and whether it is Newton's own."""
    if not gradient.size:
        return gradient, True
    _, step, failed = dposv(-hessian, gradient)
    if not failed and step @ step <= radius**2:
        return step, True

    sizes, axes, _ = dsyevd(-hessian, lower=True)
    along = gradient @ axes
    # Eigenvalues within rounding of 0 are flat directions, and not reasons to move.
    rounding = 1e-13 * abs(sizes[-1]) + 1e-12
    shifted = sizes - min(sizes[0], 0.0) + rounding
    step = along / shifted
    if step @ step < radius**2:
        if sizes[0] < -rounding:
            step[0] = np.copysign(np.sqrt(radius**2 - step[1:] @ step[1:]), along[0])
        return axes @ step, False
    for _ in range(40):
        square = step @ step
        if square < (1.05 * radius) ** 2:
            break
        shifted += (np.sqrt(square) / radius - 1) * square / (step @ (step / shifted))
        step = along / shifted
    return axes @ step, False


def _is_finite(evaluation: Evaluation) -> bool:
    return bool(
        np.isfinite(evaluation.value + evaluation.hessian.sum() + evaluation.gradient.sum())
    )


class TrustRegion:
    """A run from one point, which can be paused and resumed.

    Attributes
    ----------
    objective : Objective
        With its nodes at ``evaluated``.
    point : Point
    value : float
        The objective there; minus infinity if it cannot be computed.
    evaluated : Point
        The last point that was evaluated and accepted: ``point``, or a short step from it.
    evaluated_value : float
    gradient, hessian : ndarray
        In the free parameters, at ``evaluated``.
    gain : float
        What the next step is expected to add.
    failed_gain : float
        What the last step that failed was expected to add.
    converged, finished : bool
    trace : list of Step
        Every step, with those of any run that this one goes on from.
    """

    def __init__(
        self,
        objective: Objective,
        point: Point,
        radius: float = settings.RADIUS,
        trace: tuple[Step, ...] | list[Step] = (),
    ) -> None:
        self.radius, self.trace, self._noise = radius, list(trace), objective.noise
        self.converged = self.finished = False
        self.failed_gain = np.inf
        is_cheap = objective.is_exact and objective.data.n_rows < settings.CHEAP_ROWS
        self._short = settings.SHORT_CHEAP_STEP if is_cheap else settings.SHORT_STEP
        self._is_random = objective.is_random
        self._accept(point, objective.evaluate(point))

    def _accept(self, point: Point, evaluation: Evaluation) -> None:
        free = point.layout.free
        self.objective, self.value = evaluation.objective, evaluation.value
        self.point = self.evaluated = point
        self.evaluated_value = evaluation.value
        self.gradient, self.hessian = evaluation.gradient[free], evaluation.hessian[free][:, free]
        if _is_finite(evaluation):
            self._plan()
        else:
            self.value, self.gain, self.finished = -np.inf, 0.0, True
            self.step, self._is_newton = np.zeros_like(self.gradient), False

    def _plan(self) -> None:
        self.step, self._is_newton = trust_step(self.gradient, self.hessian, self.radius)
        self.gain = self._expected_gain(self.step)

    def _expected_gain(self, step: FloatArray) -> float:
        return float(step @ (self.gradient + 0.5 * (self.hessian @ step)))

    @property
    def _length(self) -> float:
        return float(np.abs(self.step).max(initial=0.0))

    @property
    def iterations(self) -> int:
        """The number of steps tried."""
        return len(self.trace)

    def ahead(self) -> Point:
        """The point after the next step, if that step is sure enough to take unchecked."""
        is_sure = self._is_newton and not self.finished and self._length < settings.SURE_STEP
        return self.point.moved(self.step) if is_sure else self.point

    @property
    def is_degenerate(self) -> bool:
        """Whether a density is collapsing on to tied scores."""
        return self.objective.is_degenerate(self.evaluated)

    def run(self, limit: int, enough: float = 0.0, noise: float = 0.0) -> TrustRegion:
        """Go on until ``limit`` steps have been tried in all.

        It pauses once a step would gain under ``enough``, or once a step that should
        have gained under ``noise`` fails, which is taken for the integrals' error.
        """
        while not self.finished:
            is_short = self._length < self._short and self.gain < settings.SHORT_STEP_GAIN
            is_lost = self._is_random and self.gain < settings.RANDOM_GAIN
            if self._is_newton and (is_short or (is_lost and self._length < settings.RANDOM_STEP)):
                self.point, self.value = self.point.moved(self.step), self.value + self.gain
                self.gain, self.converged, self.finished = 0.0, True, True
            elif self._is_spent():
                self.converged, self.finished = self._is_at_top(), True
            elif (
                self.iterations >= limit
                or self.failed_gain < noise
                or self.gain < enough * (1.0 if self._is_newton else 0.02)
            ):
                break
            elif not (self.iterations + 1) % settings.STEPS_BETWEEN_LOOKS and self.is_degenerate:
                self.finished = True
            else:
                self._try_step()
        return self

    def _is_spent(self) -> bool:
        """Whether the next step is not worth taking."""
        if self._is_newton and self._short < self._length < settings.SHORT_STEP:
            return False  # It gains nothing, but it settles the last digits.
        least = settings.NO_GAIN_WITHOUT_ERROR
        if self.gain < least and self.objective.error_vanishes(self.point):
            is_long = self.radius > 0.2 * np.linalg.norm(self.point.theta)
            return bool(self._is_newton or is_long or self.failed_gain < 3 * least)
        least = 0.1 * settings.TOP_GAIN if self._is_random else settings.NO_GAIN
        return self.gain < least or self.radius < settings.SMALLEST_RADIUS

    def _is_at_top(self) -> bool:
        """Whether no step of a sensible length gains anything, though the radius be shorter."""
        step = trust_step(self.gradient, self.hessian, settings.TOP_RADIUS)[0]
        vanishes = self.objective.error_vanishes(self.point)
        slack = 3 * settings.NO_GAIN_WITHOUT_ERROR if vanishes else settings.TOP_GAIN
        return self._expected_gain(step) < slack + 2 * self._noise

    def _try_step(self) -> None:
        point, length = self.point.moved(self.step), float(self.step @ self.step) ** 0.5
        trial = self.objective.evaluate(point, self.value - self._noise - 1e-13 * abs(self.value))
        rise = trial.value - self.value if _is_finite(trial) else -np.inf
        # Within the noise, a shrinking gradient is better evidence than the value.
        slope = trial.gradient[point.layout.free]
        is_flatter = slope @ slope < 0.49 * (self.gradient @ self.gradient)
        noise = self._noise * is_flatter + 1e-14 * abs(self.value)
        ratio = (rise + noise) / self.gain
        self.trace.append(Step(trial.value, self.gain, length, bool(ratio > settings.ACCEPT)))
        if ratio < settings.KEEP:
            self.radius = length * (0.5 if ratio > 0 else 0.25)
        elif ratio > settings.WIDEN:
            self.radius = max(self.radius, 2.5 * length)
        if ratio > settings.ACCEPT:
            self._accept(point, trial)
        else:
            self.failed_gain = self.gain
            self._plan()
