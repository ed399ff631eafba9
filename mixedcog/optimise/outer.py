"""The outer loop: Newton's method on a `Laplace` likelihood, for smooths, outer groups and REML."""

from __future__ import annotations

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
# Steps after which the Hessian that holds the information still is given up for the whole one.
_PATIENCE = 10
_MOST_STEPS = 100
# With this much to gain for each subject, the coefficients go to their mode before the rest move.
_FAR = 0.05
# The step of the differences that give the whole Hessian.
_DIFFERENCE = 1e-4
# The integrated coefficients, for each subject, from which they bend the outer likelihood.
_CROWDED = 0.05
# A few coefficients' volume moves the other estimates by under 0.05 SE with this many subjects.
_MANY_SUBJECTS = 6_000


class Place(NamedTuple):
    """A Laplace likelihood, with its whole gradient in the outer parameters and the SDs."""

    laplace: Laplace
    value: float
    gradient: FloatArray

    @property
    def units(self) -> FloatArray:
        """The length of an ordinary step in each."""
        return np.r_[np.ones(self.laplace.integral.outer.shape[1]), self.laplace.in_sds[2]]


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
        if step @ (first + second @ step / 2) < 0.02:
            break
        trial = Laplace(laplace.integral, laplace.quadratic, laplace.sds + step)
        laplace, radius = (trial, radius) if trial.value > laplace.value else (laplace, radius / 3)
    return laplace


class _Loop:
    def __init__(self, integral: Integral, surface: Surface) -> None:
        self.integral, self.surface, objective = integral, surface, surface.objective
        self.is_exact, self.is_reml = objective.is_exact, integral.flat_density is not None
        is_small = objective.data.n_subjects < _MANY_SUBJECTS and surface.layout.n_components == 1
        self.with_dense = self.is_reml or (self.is_exact and is_small)
        is_crowded = len(integral.sets) > _CROWDED * objective.total_weight
        self.needs_whole = self.is_reml or (self.is_exact and is_crowded)

    def laplace(self, x: FloatArray, sds: FloatArray) -> Laplace:
        expansion = self.surface.expand(x)
        if np.isfinite(expansion.value):
            self.surface = expansion.surface
        return Laplace(self.integral, Quadratic.of(self.integral, expansion), sds)

    def place(self, laplace: Laplace) -> Place:
        if not np.isfinite(laplace.value):
            return Place(laplace, -np.inf, np.empty(0))
        inner, outer = np.split(laplace.volume_slope(self.with_dense), [len(laplace.mode)])
        gradient = laplace.derivatives[0] + inner @ laplace.following
        gradient[: len(outer)] += outer
        value = laplace.value + inner @ (laplace.mode - laplace.quadratic.coefficients)
        return Place(laplace, value if np.isfinite(gradient.sum()) else -np.inf, gradient)

    def whole_hessian(self, place: Place) -> tuple[FloatArray, FloatArray]:
        """By differences of the gradient; and the slopes of the dense coefficients' covariance."""
        laplace, dense, lengths = place.laplace, slice(self.integral.n_dense), place.units
        lengths = lengths * _DIFFERENCE
        near = [self.place(self.laplace(*laplace.moved(h, 0.0))) for h in np.diag(lengths)]
        if not np.isfinite([other.value for other in near]).all():
            return laplace.derivatives[1], np.zeros((len(near), dense.stop, dense.stop))
        hessian = (np.array([x.gradient for x in near]) - place.gradient) / lengths[:, None]
        slopes = np.array([x.laplace.covariance[dense, dense] for x in near])
        slopes = (slopes - laplace.covariance[dense, dense]) / lengths[:, None, None]
        return (hessian + hessian.T) / 2, slopes

    def approach(self, x: FloatArray, sds: FloatArray) -> Laplace:
        """Bring the coefficients near their mode, with the outer parameters held."""
        laplace = self.laplace(x, sds)
        for _ in range(8):
            if np.isfinite(laplace.value):
                break
            # Away from the mode, a likelihood that is not concave needs a firmer prior.
            laplace = Laplace(self.integral, laplace.quadratic, laplace.sds / 3)
        if not np.isfinite((laplace := _best_sds(laplace)).value) or _inner_gain(laplace) < 0.1:
            return laplace
        still = np.zeros(laplace.following.shape[1])
        for share in (1.0, 0.3):
            x, sds = laplace.moved(still, share)
            if not self.is_exact and len(self.surface.codes):
                self.surface = self.surface.refined(x)[0]
            if np.isfinite((nearer := _best_sds(self.laplace(x, sds))).value):
                return nearer
        return laplace


def _inner_gain(laplace: Laplace) -> float:
    """What the log-likelihood has to change by, as the coefficients go to their mode."""
    way, m = laplace.mode - laplace.quadratic.coefficients, len(laplace.mode)
    return abs(float(way @ laplace.quadratic.information[:m, :m] @ way)) / 2


def maximise_outer(
    integral: Integral, surface: Surface, x: FloatArray, sds: FloatArray, limit: int
) -> OuterMaximum:
    """The maximum that a start leads to, in at most ``limit`` steps."""
    loop = _Loop(integral, surface)
    place = loop.place(loop.approach(x, sds))
    if not np.isfinite(place.value):
        raise ValueError(
            "The smooths and the groups' effects cannot be integrated out, because the "
            "likelihood has no proper maximum in them. Simplify the model."
        )
    trace: list[Step] = []
    whole: tuple[FloatArray, FloatArray] | None = None
    radius, share, wants_whole, status, correction = 1.0, 1.0, False, "", 0.0
    while not status:
        laplace, units, left = place.laplace, place.units, _inner_gain(place.laplace)
        if whole is None and (wants_whole or len(trace) >= _PATIENCE * (3 - 2 * loop.is_exact)):
            whole = loop.whole_hessian(place)
        hessian = whole[0] if whole else laplace.derivatives[1]
        scaled = trust_step(place.gradient * units, hessian * np.outer(units, units), radius)[0]
        if left > _FAR * loop.surface.objective.total_weight + 1:
            scaled *= 0.0
        step, length = units * scaled, float(np.linalg.norm(scaled))
        gain = float(step @ (place.gradient + hessian @ step / 2))
        last = _LAST_GAIN if loop.is_exact else _LAST_ROUGH_GAIN
        # Where the likelihood is flat, as towards a boundary, a long step may gain little.
        is_near = gain + left < last and (length < 0.01 or gain < settings.NO_GAIN * 10)
        if is_near and radius > 0.01:
            if loop.needs_whole and whole is None:
                wants_whole = True
                continue
            status = "converged"
            if not loop.is_exact:
                expansion = laplace.quadratic.expansion
                loop.surface, finer, error, changed = expansion.surface.refined(expansion.x)
                correction, status = finer - expansion.value, status if error <= 1 else "inaccurate"
                if changed and error <= 1 and abs(correction) > 10 * loop.surface.objective.noise:
                    place, status = loop.place(loop.laplace(*laplace.moved(step))), ""
                    trace.append(Step(place.value, gain, length, True))
        elif len(trace) >= min(limit, _MOST_STEPS):
            status = "iterations"
        elif radius < 1e-4:
            status = "stalled"
        else:
            ahead = loop.laplace(*laplace.moved(step, share))
            trial = loop.place(_best_sds(ahead) if gain + left > 1 else ahead)
            slack = 10 * loop.surface.objective.noise + 0.3 * left + 1e-7
            if np.isfinite(trial.value) and not loop.with_dense and integral.n_dense:
                # The gradient leaves out some of the change in the volume.
                held = Laplace(integral, trial.laplace.quadratic, laplace.sds)
                slack += abs(held.log_volume - laplace.log_volume) if held.value > -np.inf else 0
            is_accepted = trial.value > place.value - slack
            trace.append(Step(trial.value, gain, length, bool(is_accepted)))
            if is_accepted:
                place, whole, radius, share = trial, None, min(2 * radius, 2.0), min(2 * share, 1)
            else:
                radius, share = min(radius, max(length, 0.05)) / 3, share / 2
    if status != "converged":
        step, gain, share = 0 * step, 0.0, 0.0
    x, sds = laplace.moved(step, share)
    value, slopes = place.value + gain + correction, whole[1] if whole else None
    found = OuterMaximum(laplace, x, np.abs(sds), value, hessian, slopes, tuple(trace), status)
    is_collapsing = loop.surface.objective.is_degenerate(loop.surface.point(x))
    return replace(found, status="degenerate") if is_collapsing else found
