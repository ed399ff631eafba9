"""The outer loop: Newton's method on a `Laplace` likelihood, for smooths, outer groups and REML."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.outer import Surface
from mixedcog.optimise import settings
from mixedcog.optimise.laplace import Integral, Laplace, Quadratic
from mixedcog.optimise.trust_region import Step, trust_step

# A step that gains less is taken on trust and ends the loop: it is under 0.005 standard errors.
_LAST_GAIN = 1e-5
# The same under nodes, where steps are dear; the next would gain a hundredth of it.
_LAST_ROUGH_GAIN = 1e-3
# With many subjects, one this short is too, if it gains under this: errors are about its square.
_SHORT_STEP, _SHORT_STEP_GAIN = 8e-3, 1.0
# Steps after which the Hessian that holds the information still is given up for the whole one.
_PATIENCE = 10
_MOST_STEPS = 100
# With this much to gain for each subject, the coefficients go to their mode before the rest move.
_FAR = 0.05
# The step of the differences that give the whole Hessian.
_DIFFERENCE = 1e-4
# The integrated coefficients, for each subject, from which they bend the outer likelihood.
_CROWDED = 0.05
#: With this many subjects, a few coefficients' volume moves the other estimates by under 0.1 SE.
MANY_SUBJECTS = 6_000
NO_MODE = (
    "The smooths and the groups' effects cannot be integrated out, because the likelihood has no "
    "proper maximum in them. Simplify the model."
)


class Place(NamedTuple):
    """A Laplace likelihood, with its whole gradient in the outer parameters and the SDs."""

    laplace: Laplace
    value: float
    gradient: FloatArray

    @property
    def units(self) -> FloatArray:
        """The length of an ordinary step in each."""
        return np.append(np.ones(self.laplace.integral.outer.shape[1]), self.laplace.in_sds[2])


@dataclass(frozen=True, eq=False)
class OuterMaximum:
    """Where the outer loop ended.

    Attributes
    ----------
    laplace : Laplace
        At the last evaluation, which is a negligible step from ``x`` and ``sds``.
    hessian : ndarray
        In the outer parameters and the SDs.
    covariance_slopes : ndarray, optional
        The derivatives of the dense coefficients' covariance in those, on the first axis.
    """

    laplace: Laplace
    x: FloatArray
    sds: FloatArray
    value: float
    hessian: FloatArray
    covariance_slopes: FloatArray | None
    trace: tuple[Step, ...]
    status: str


def _best_sds(laplace: Laplace) -> Laplace:
    """The quadratic's best SDs with the outer parameters held, which costs no evaluation."""
    radius = 0.7
    for _ in range(_MOST_STEPS if len(laplace.sds) and np.isfinite(laplace.value) else 0):
        first, second, units = laplace.in_sds
        step = units * trust_step(first * units, second * np.outer(units, units), radius)[0]
        if step @ (first + second @ step / 2) < 1e-3:
            break
        trial = Laplace(laplace.integral, laplace.quadratic, laplace.sds + step)
        laplace, radius = (trial, radius) if trial.value > laplace.value else (laplace, radius / 3)
    return laplace


def _inner_gain(laplace: Laplace) -> float:
    """What the log-likelihood has to change by, as the coefficients go to their mode."""
    way, m = laplace.mode - laplace.quadratic.coefficients, len(laplace.mode)
    return abs(float(way @ laplace.quadratic.information[:m, :m] @ way)) / 2


class _Loop:
    """The evaluations of one run, and how much of the volume's change its size calls for."""

    def __init__(self, integral: Integral, surface: Surface) -> None:
        self.integral, objective = integral, surface.objective
        self.is_exact, is_reml = objective.is_exact, integral.flat_density is not None
        is_large = objective.data.n_subjects >= MANY_SUBJECTS
        is_crowded = len(integral.sets) > _CROWDED * objective.total_weight
        self.with_dense = is_reml or (self.is_exact and not is_large)
        self.needs_whole = is_reml or (self.is_exact and is_crowded)
        #: Whether the volume is so small a part that its slope, once found, serves to the end.
        self.is_roomy = is_large and not (is_reml or is_crowded)
        self.surface = replace(surface, is_central=self.needs_whole)
        self._slope: FloatArray | None = None

    def laplace(self, x: FloatArray, sds: FloatArray) -> Laplace:
        expansion = self.surface.expand(x)
        if np.isfinite(expansion.value):
            self.surface = expansion.surface
        return Laplace(self.integral, Quadratic.of(self.integral, expansion), sds)

    def place(self, laplace: Laplace) -> Place:
        if not np.isfinite(laplace.value):
            return Place(laplace, -np.inf, np.empty(0))
        if self._slope is None or not self.is_roomy:
            self._slope = laplace.volume_slope(self.with_dense)
        inner, outer = np.split(self._slope, [len(laplace.mode)])
        gradient = laplace.derivatives[0] + inner @ laplace.following
        gradient[: len(outer)] += outer
        value = laplace.value + inner @ (laplace.mode - laplace.quadratic.coefficients)
        return Place(laplace, value if np.isfinite(gradient.sum()) else -np.inf, gradient)

    def whole_hessian(self, place: Place) -> tuple[FloatArray, FloatArray]:
        """By differences of the gradient; and the slopes of the dense coefficients' covariance."""
        laplace, dense = place.laplace, slice(self.integral.n_dense)
        hessian, lengths = laplace.derivatives[1].copy(), place.units * _DIFFERENCE
        slopes = np.zeros((len(lengths), dense.stop, dense.stop))
        v = self.integral.outer.shape[1]
        for k, step in enumerate(np.diag(lengths)):
            # The information does not depend on the SDs, so their own derivatives are known.
            x, sds = laplace.moved(step, 0.0)
            near = self.laplace(x, sds) if k < v else Laplace(self.integral, laplace.quadratic, sds)
            if np.isfinite(near.value):
                slopes[k] = (near.covariance - laplace.covariance)[dense, dense] / lengths[k]
            if k < v and np.isfinite((there := self.place(near)).value):
                hessian[k] = (there.gradient - place.gradient) / lengths[k]
        hessian[v:, :v] = hessian[:v, v:].T
        return (hessian + hessian.T) / 2, slopes

    def approach(self, x: FloatArray, sds: FloatArray) -> Laplace:
        """Bring the coefficients near their mode, and the integrals' rules with them."""
        is_coarse = not self.is_exact and bool(len(self.surface.codes) or self.is_roomy)
        laplace = self.laplace(x, sds)
        for _ in range(8):
            if np.isfinite(laplace.value):
                break
            # Away from the mode, a likelihood that is not concave needs a firmer prior.
            laplace = Laplace(self.integral, laplace.quadratic, laplace.sds / 3)
        if not np.isfinite((laplace := _best_sds(laplace)).value):
            return laplace
        if not (is_coarse or self.is_roomy) and _inner_gain(laplace) < 0.1:
            return laplace
        step = np.zeros(laplace.following.shape[1])
        if self.is_roomy and _inner_gain(laplace) < _FAR * self.surface.objective.total_weight:
            step = trust_step(*laplace.derivatives, 0.3)[0]
        for share in (1.0, 0.3, 0.0):
            x, sds = laplace.moved(share * step, share)
            if is_coarse:
                self.surface = self.surface.refined(x)[0]
            if np.isfinite((nearer := _best_sds(self.laplace(x, sds))).value):
                break
        return nearer

    def is_near(self, gain: float, length: float) -> bool:
        """Whether a step can be taken on trust, and be the last."""
        if self.is_roomy and length < _SHORT_STEP and gain < _SHORT_STEP_GAIN:
            return True
        # Where the likelihood is flat, as towards a boundary, a long step may gain little.
        is_short = length < 0.01 or gain < 10 * settings.NO_GAIN
        return is_short and gain < (_LAST_GAIN if self.is_exact else _LAST_ROUGH_GAIN)

    def accepts(self, place: Place, trial: Place) -> bool:
        """Whether a step lost no more than the values' own errors."""
        laplace, slack = place.laplace, 10 * self.surface.objective.noise + _LAST_ROUGH_GAIN
        if np.isfinite(trial.value) and not self.with_dense and self.integral.n_dense:
            # The gradient leaves out some of the change in the volume.
            held = Laplace(self.integral, trial.laplace.quadratic, laplace.sds)
            slack += abs(held.log_volume - laplace.log_volume) if held.value > -np.inf else 0.0
        return bool(trial.value > place.value - slack - 0.3 * _inner_gain(laplace))

    def checked(self, place: Place) -> tuple[str, float]:
        """A last place's status, empty if it needs finer rules; and what those add to its value."""
        if self.is_exact:
            return "converged", 0.0
        expansion = place.laplace.quadratic.expansion
        self.surface, finer, error, changed = expansion.surface.refined(expansion.x)
        if not error <= 1:
            return "inaccurate", finer - expansion.value
        is_off = changed and abs(finer - expansion.value) > 10 * self.surface.objective.noise
        return "" if is_off else "converged", finer - expansion.value


def maximise_outer(
    integral: Integral, surface: Surface, x: FloatArray, sds: FloatArray, limit: int
) -> OuterMaximum:
    """The maximum that a start leads to, in at most ``limit`` steps."""
    loop = _Loop(integral, surface)
    place = loop.place(loop.approach(x, sds))
    if not np.isfinite(place.value):
        raise ValueError(NO_MODE)
    trace: list[Step] = []
    whole: tuple[FloatArray, FloatArray] | None = None
    radius, share, status, correction = 1.0, 1.0, "", 0.0
    patience = _PATIENCE if loop.is_exact else 3 * _PATIENCE
    while not status:
        laplace, units, left = place.laplace, place.units, _inner_gain(place.laplace)
        if whole is None and len(trace) >= patience:
            whole = loop.whole_hessian(place)
        hessian = whole[0] if whole else laplace.derivatives[1]
        scaled = trust_step(place.gradient * units, hessian * np.outer(units, units), radius)[0]
        if left > _FAR * surface.objective.total_weight + 1:
            scaled *= 0.0
        step, length = units * scaled, float(np.linalg.norm(scaled))
        gain = float(step @ (place.gradient + hessian @ step / 2))
        is_near = radius > 0.01 and loop.is_near(gain + left, length)
        if is_near and loop.needs_whole and whole is None:
            patience = 0
        elif is_near:
            status, correction = loop.checked(place)
            if not status:
                place = loop.place(loop.laplace(*laplace.moved(step)))
                trace.append(Step(place.value, gain, length, True))
        elif len(trace) >= min(limit, _MOST_STEPS) or radius < 1e-4:
            status = "stalled" if radius < 1e-4 else "iterations"
        else:
            ahead = loop.laplace(*laplace.moved(step, share))
            trial = loop.place(_best_sds(ahead) if gain + left > 1 else ahead)
            trace.append(Step(trial.value, gain, length, loop.accepts(place, trial)))
            if not trace[-1].accepted:
                radius, share = min(radius, max(length, 0.05)) / 3, share / 2
                continue
            has_risen = trial.value > place.value or left > gain
            radius = min(2 * radius, 2.0) if has_risen else max(min(radius, length / 2), 0.02)
            place, whole, share = trial, None, min(2 * share, 1.0)
    if status != "converged":
        step, gain, share = 0 * step, 0.0, 0.0
    x, sds = laplace.moved(step, float(share > 0))
    if loop.surface.objective.is_degenerate(loop.surface.point(x)):
        status = "degenerate"
    value, slopes = place.value + gain + correction, whole[1] if whole else None
    return OuterMaximum(laplace, x, np.abs(sds), value, hessian, slopes, tuple(trace), status)
