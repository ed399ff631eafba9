"""Newton's method in a trust region."""

from __future__ import annotations

import numpy as np
from scipy.linalg.lapack import dposv

from mixedcog._typing import FloatArray
from mixedcog.engine.layout import Point
from mixedcog.engine.likelihood import ACCURACY, Evaluation, Likelihood

# A gain this small ends a climb, even along a direction that runs to infinity.
_NO_GAIN = 1e-7
# As the error vanishes, about three times the next step's gain is left in all.
_NO_SHARP_GAIN = 1.5e-3
# A Newton step this short, in working units, is taken on trust and ends a climb. It leaves
# the estimates exact to its square, and the standard errors to about its own size.
_SHORT_STEP = 1e-3
_SHORT_CHEAP_STEP = 1e-5
_CHEAP_ROWS = 20_000
_SMALLEST_RADIUS = 1e-7


def trust_step(gradient: FloatArray, hessian: FloatArray, radius: float) -> tuple[FloatArray, bool]:
    """The best step of the quadratic model within a radius, and whether it is Newton's own."""
    if not gradient.size:
        return gradient, True
    _, step, failed = dposv(-hessian, gradient)
    if not failed and step @ step <= radius**2:
        return step, True

    sizes, axes = np.linalg.eigh(-hessian)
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


class Ascent:
    """A climb from one point, which can be paused and resumed.

    Attributes
    ----------
    point : Point
    value : float
        The log-likelihood there; minus infinity if it cannot be computed.
    evaluated : Point
        The last point evaluated, which is ``point`` or a short step from it.
    gradient, hessian : ndarray
        In the free parameters, at ``evaluated``.
    gain : float
        What the next step is expected to add.
    failed_gain : float
        What the last step that failed was expected to add.
    converged, finished : bool
    iterations : int
    """

    def __init__(self, likelihood: Likelihood, point: Point, radius: float = 2.0) -> None:
        self.likelihood, self.radius, self.iterations = likelihood, radius, 0
        self.converged = self.finished = False
        self.failed_gain = np.inf
        # The quadrature's error moves with the point, which blurs small gains.
        total = float(likelihood.panel.weights.sum())
        self._blur = 0.0 if likelihood.is_exact else 0.1 * ACCURACY * total
        is_cheap = likelihood.is_exact and likelihood.panel.n_rows < _CHEAP_ROWS
        self._short = _SHORT_CHEAP_STEP if is_cheap else _SHORT_STEP
        self._accept(point, likelihood.evaluate(point))

    def _accept(self, point: Point, evaluation: Evaluation) -> None:
        free = point.layout.free
        self.point, self.evaluated, self.value = point, point, evaluation.value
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

    def _moved(self) -> Point:
        layout, theta = self.point.layout, self.point.theta
        theta[layout.free] += self.step
        return layout.point(theta)

    def ahead(self) -> Point:
        """The point after the next step, if that step is sure enough to take unchecked."""
        is_sure = self._is_newton and not self.finished and np.abs(self.step).max(initial=0) < 0.5
        return self._moved() if is_sure else self.point

    @property
    def is_spike(self) -> bool:
        """Whether the density is collapsing on to tied scores."""
        return self.likelihood.is_spike(self.evaluated)

    def run(self, limit: int, enough: float = 0.0, noise: float = 0.0) -> Ascent:
        """Climb for at most ``limit`` steps.

        It pauses once a step would gain under ``enough``, or once a step that should
        have gained under ``noise`` fails, which is taken for the integrals' error.
        """
        stop = self.iterations + limit
        while not self.finished:
            short = self._is_newton and np.abs(self.step).max(initial=0.0) < self._short
            if short and self.gain < 0.05:
                self.point, self.value, self.gain = self._moved(), self.value + self.gain, 0.0
                self.converged = self.finished = True
            elif self._is_spent():
                self.converged, self.finished = self._is_at_top(), True
            elif (
                self.iterations >= stop
                or self.failed_gain < noise
                or (self.gain < enough and (self._is_newton or self.gain < 0.02 * enough))
            ):
                break
            elif self.iterations % 10 == 9 and self.is_spike:
                self.finished = True
            else:
                self._try_step()
        return self

    def _is_spent(self) -> bool:
        """Whether the next step is not worth taking."""
        length = np.abs(self.step).max(initial=0.0)
        if self._is_newton and self._short < length < _SHORT_STEP:
            return False  # It gains nothing, but it settles the last digits.
        if self.gain < _NO_SHARP_GAIN and self.likelihood.is_sharp(self.point):
            is_long = self.radius > 0.2 * np.linalg.norm(self.point.theta)
            return bool(self._is_newton or is_long or self.failed_gain < 3 * _NO_SHARP_GAIN)
        return self.gain < _NO_GAIN or self.radius < _SMALLEST_RADIUS

    def _is_at_top(self) -> bool:
        """Whether no step of a sensible length gains anything, though the radius be shorter."""
        step = trust_step(self.gradient, self.hessian, 0.3)[0]
        slack = 3 * _NO_SHARP_GAIN if self.likelihood.is_sharp(self.point) else 1e-4
        return self._expected_gain(step) < slack + 2 * self._blur

    def _try_step(self) -> None:
        self.iterations += 1
        point = self._moved()
        trial = self.likelihood.evaluate(point)
        length = float(np.linalg.norm(self.step))
        rise = trial.value - self.value if _is_finite(trial) else -np.inf
        # Below the blur, a shrinking gradient is better evidence than the value.
        is_steadier = np.linalg.norm(trial.gradient[point.layout.free]) < 0.7 * np.linalg.norm(
            self.gradient
        )
        blur = self._blur * is_steadier + 1e-14 * abs(self.value)
        ratio = (rise + blur) / self.gain
        if ratio < 0.25:
            self.radius = length * (0.5 if ratio > 0 else 0.25)
        elif ratio > 0.7:
            self.radius = max(self.radius, 2.5 * length)
        if ratio > 1e-3:
            self._accept(point, trial)
        else:
            self.failed_gain = self.gain
            self._plan()
