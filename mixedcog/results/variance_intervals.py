"""Profile-likelihood intervals for variances and covariances, which hold at a boundary."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from mixedcog._typing import BoolArray, FloatArray
from mixedcog.numerics.jet import Jet
from mixedcog.optimise.trust_region import trust_step

#: The log-likelihood, its gradient and its Hessian, from the whole working vector.
Evaluate = Callable[[FloatArray], tuple[float, FloatArray, FloatArray]]

# Wald intervals need each conditional SD to lie this many standard errors from 0.
_CLEAR = 5.0
# They also need the downward bias of a variance to be under this many standard errors.
_SLIGHT_BIAS = 0.25
# The penalty's curvature, over the squared distance from the estimate. The profile's is about 4.
_STIFFNESS = 25.0
_MOST_STEPS = 80
# A limit is found once the signed root of the deviance is this near its goal.
_NEAR = 0.03
# A Newton step of this gain and length is taken on trust; any other, only if it gains nothing.
_TRUSTED_GAIN, _TRUSTED_STEP, _NO_GAIN = 0.1, 0.15, 2e-3
# A limit this many times further than expected is none.
_UNBOUNDED = 300.0


class OutOfReach(Exception):
    """Raised by an `Evaluate` where the error has all but vanished, and variances have no bound."""


def variance_bias(n_subjects: int, n_between: int) -> float:
    """How many standard errors too low a variance is, after fitting subject-level coefficients."""
    return n_between / float(np.sqrt(2 * max(n_subjects - n_between, 1)))


def wald_is_trusted(diagonal: FloatArray, errors: FloatArray, bias: float) -> bool:
    """Whether Wald intervals cover, from the covariance factor's diagonal and its errors."""
    return bool((np.abs(diagonal) > _CLEAR * errors).all() and bias < _SLIGHT_BIAS)


class _Place(NamedTuple):
    """The log-likelihood and the profiled parameter at one point, in the free parameters."""

    theta: FloatArray
    loglik: float
    score: FloatArray
    hessian: FloatArray
    value: float
    slope: FloatArray
    curvature: FloatArray

    def penalised(self, target: float, weight: float) -> float:
        return self.loglik - 0.5 * weight * (self.value - target) ** 2

    def derivatives(self, target: float, weight: float) -> tuple[FloatArray, FloatArray]:
        pull = weight * (target - self.value)
        stiff = weight * np.outer(self.slope, self.slope)
        return self.score + pull * self.slope, self.hessian + pull * self.curvature - stiff


class _Profile:
    """The profile likelihood of one reported parameter.

    Any maximum of the log-likelihood less a penalty on that parameter lies on its profile, and
    the penalty's pull there is the profile's slope. The working parameters have no bounds, so a
    variance of 0 or a correlation of 1 needs no special care.
    """

    def __init__(
        self,
        evaluate: Evaluate,
        reported: Callable[[Jet], Jet],
        position: int,
        free: BoolArray,
        theta: FloatArray,
        at_top: tuple[float, FloatArray, FloatArray],
    ) -> None:
        self._evaluate, self._reported = evaluate, reported
        self._position, self._free = position, free
        self.top = self._place(theta, at_top)

    def _place(self, theta: FloatArray, found: tuple[float, FloatArray, FloatArray]) -> _Place:
        (loglik, score, hessian), free = found, self._free
        jet = self._reported(Jet.variables(theta))[self._position]
        both = np.ix_(free, free)
        curvature = (jet.curvature(np.ones(1)) + np.zeros_like(hessian))[both]
        if not np.isfinite(loglik + score.sum() + hessian.sum() + curvature.sum()):
            loglik = -np.inf
        slope = jet.jacobian[0, free]
        return _Place(theta, loglik, score[free], hessian[both], jet.value[0], slope, curvature)

    def spread(self, covariance: FloatArray) -> float:
        """The parameter's SD to second order, which is not 0 at a boundary."""
        slope, bent = self.top.slope, self.top.curvature @ covariance
        return float(np.sqrt(slope @ covariance @ slope + 0.5 * (bent * bent.T).sum()))

    def limit(self, side: int, reach: float, guess: float, is_positive: bool) -> float:
        """Where the root of the deviance rises to ``reach`` on one side; NaN if not found."""
        top = place = self.top
        floor = top.value if is_positive and side < 0 else np.inf
        if floor < 0.03 * guess:
            return 0.0
        inside, outside, radius = 0.0, np.inf, 1.0
        distance = min(guess, 0.7 * floor)
        pull = reach**2 / guess
        for _ in range(_MOST_STEPS):
            weight = _STIFFNESS * (reach / 2 / distance) ** 2
            weight = max(weight, 3 * pull / (floor - distance))
            target = top.value + side * (distance + pull / weight)
            gradient, hessian = place.derivatives(target, weight)
            step, is_newton = trust_step(gradient, hessian, radius)
            gain = float(step @ (gradient + 0.5 * hessian @ step))
            if gain > (_TRUSTED_GAIN if is_newton and step @ step < _TRUSTED_STEP**2 else _NO_GAIN):
                theta = place.theta.copy()
                theta[self._free] += step
                try:
                    trial = self._place(theta, self._evaluate(theta))
                except OutOfReach:
                    break
                rise = trial.penalised(target, weight) - place.penalised(target, weight)
                length = float(np.linalg.norm(step))
                if trial.loglik > top.loglik + reach**2 / 2:
                    break  # Another maximum, or the integrals have failed.
                if not rise > 0.25 * gain:
                    radius = 0.4 * length
                elif rise > 0.7 * gain:
                    radius = max(radius, 2 * length)
                place = trial if rise > 0 else place
                # So small a step fails only through the integrals' error.
                if rise > 0 or gain > _TRUSTED_GAIN / 5 or length > _TRUSTED_STEP:
                    continue
            if radius < 1e-3:
                break

            value = place.value + float(step @ (place.slope + 0.5 * place.curvature @ step))
            loglik = place.loglik + float(step @ (place.score + 0.5 * place.hessian @ step))
            reached = side * (value - top.value)
            if reached > _UNBOUNDED * guess:
                break
            pull = max(side * weight * (target - value), 1e-12 / distance)
            root = np.sqrt(2 * max(top.loglik - loglik, 1e-12))
            ahead = reached + (reach - root) * max(root, 0.3 * reach) / pull
            if np.isfinite(floor):
                # Near 0 the profile is straighter in the SD than in the variance.
                left = max(floor - reached, 1e-300)
                ratio = 1 - (ahead - reached) / (2 * left)
                if root < reach and left < (2e-3 if ratio < 0 else 1e-5) * floor:
                    return 0.0
                ahead = floor - left * max(ratio, 0.2) ** 2
            if abs(root - reach) < _NEAR and abs(ahead - reached) < 0.05 * reached:
                return float(top.value + side * ahead)
            if root < reach:
                inside = max(inside, reached)
            else:
                outside = min(outside, reached)
            ahead = min(ahead, 3 * max(reached, distance))
            distance = ahead if inside < ahead < outside else (inside + min(outside, floor)) / 2
            if not np.isfinite(distance):
                distance = 2 * inside + guess
            distance = min(distance, (1 - 1e-7) * floor)
            radius = max(radius, 0.3)
        return np.nan


def profile_intervals(
    evaluate: Evaluate,
    reported: Callable[[Jet], Jet],
    theta: FloatArray,
    free: BoolArray,
    positions: Sequence[int],
    is_positive: Sequence[bool],
    reach: float,
    bias: float = 0.0,
    root: FloatArray | None = None,
) -> FloatArray:
    """Profile-likelihood intervals, (m, 2); NaN for a parameter whose profile cannot be followed.

    Parameters
    ----------
    evaluate : callable
    reported : callable
        The reported parameters, from the working ones.
    theta, free : ndarray
        The working parameters at the maximum, and which of them may move.
    positions, is_positive : sequence
        The reported parameters to profile, and whether each has a floor of 0.
    reach : float
        The normal quantile: 1.96 for 95%.
    bias : float
        From `variance_bias`. It is added to ``reach`` on the side away from 0.
    root : ndarray, optional
        A factor of the covariance of ``theta``, if that is not the inverse information. The
        deviance is then divided by each parameter's design effect, where that is over 1.
    """
    at_top = evaluate(theta)
    sizes, axes = np.linalg.eigh(-at_top[2][np.ix_(free, free)])
    inverse, modest = ((axes / np.maximum(sizes, least)) @ axes.T for least in (1e-3, 1.0))
    bounds = np.full((len(positions), 2), np.nan)
    for row, (position, positive) in enumerate(zip(positions, is_positive, strict=True)):
        profile = _Profile(evaluate, reported, position, free, theta, at_top)
        effect = 1.0
        if root is not None:
            effect = max(1.0, profile.spread(root[free] @ root[free].T) / profile.spread(inverse))
        limits: list[float] = []
        for side in (1, -1):
            is_outward = side > 0 if positive else side * profile.top.value >= 0
            goal = effect * (reach + bias * is_outward)
            limits.insert(0, profile.limit(side, goal, goal * profile.spread(modest), positive))
            if np.isnan(limits[0]):
                break
        else:
            bounds[row] = limits
    return bounds
