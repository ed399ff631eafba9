"""The outer loop of a mixture: the mode at given SDs, and then better SDs, in turn.

A mixture's likelihood is far from quadratic in a group's effect, and its curvature has ripples that
Newton's method on the Laplace likelihood would take for wide peaks. So here every step must raise
the penalised likelihood itself, and the volume serves only to choose the SDs.
"""

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.outer import Expansion, Surface
from mixedcog.optimise import settings
from mixedcog.optimise.laplace import Integral, Laplace, Quadratic
from mixedcog.optimise.outer import NO_MODE, OuterMaximum
from mixedcog.optimise.trust_region import Step, trust_step

# Gains that end the search for a mode, and that for the SDs.
_MODE_GAIN, _SD_GAIN = 1e-5, 1e-4
# The longest step of the SDs, in their `Laplace.in_sds` units, and the shortest worth taking.
_LONGEST, _SHORTEST = 0.5, 2e-3


def _mode(
    integral: Integral, about: Expansion, sds: FloatArray, trace: list[Step], limit: int
) -> tuple[Expansion, bool]:
    """The maximum of the penalised likelihood, and whether it was reached. Adds to the trace."""
    prior_sds, noise = sds[integral.sets], about.surface.objective.noise
    basis = np.c_[integral.inner * prior_sds, integral.outer]
    reading = np.pad(integral.reading / prior_sds[:, None], ((0, integral.outer.shape[1]), (0, 0)))
    prior, radius = np.diag(np.arange(basis.shape[1]) < len(prior_sds)), settings.RADIUS

    def value(expansion: Expansion) -> float:
        return expansion.value - 0.5 * float(np.square(reading @ expansion.x).sum())

    while len(trace) < limit:
        gradient = about.gradient @ basis - reading @ about.x
        hessian = basis.T @ about.hessian @ basis - prior
        step = trust_step(gradient, hessian, radius)[0]
        gain, length = float(step @ (gradient + hessian @ step / 2)), float(np.linalg.norm(step))
        if gain < _MODE_GAIN + noise / 10:
            step = trust_step(gradient, hessian, settings.TOP_RADIUS)[0]
            return about, step @ (gradient + hessian @ step / 2) < settings.TOP_GAIN + 2 * noise
        trial = about.surface.expand(about.x + basis @ step)
        rise = value(trial) - value(about) if np.isfinite(trial.hessian.sum()) else -np.inf
        trace.append(Step(value(trial), gain, length, rise > 0))
        if not rise > settings.KEEP * gain:
            radius = length / 4
        elif rise > settings.WIDEN * gain:
            radius = max(radius, 2.5 * length)
        about = trial if rise > 0 else about
    return about, False


def _proper(integral: Integral, about: Expansion, sds: FloatArray) -> Laplace:
    """Laplace's method at these SDs or, if the coefficients have no mode there, at smaller ones."""
    quadratic = Quadratic.of(integral, about)
    for halvings in range(20):
        if np.isfinite((laplace := Laplace(integral, quadratic, sds / 2**halvings)).value):
            return laplace
    raise ValueError(NO_MODE)


def maximise_in_turn(
    integral: Integral, surface: Surface, x: FloatArray, sds: FloatArray, limit: int
) -> OuterMaximum:
    """The maximum that a start leads to, in at most ``limit`` steps."""
    about = surface.refined(x)[0].expand(x)
    trace: list[Step] = []
    sds, radius, before = _proper(integral, about, sds).sds, _LONGEST, np.zeros(len(sds))
    for _ in range(limit + 1):
        about, is_at_top = _mode(integral, about, sds, trace, limit)
        laplace = _proper(integral, about, sds)
        first, second, units = laplace.in_sds
        # A turn means that the SDs have passed their place, or that the mode jumps there.
        radius /= 2 if first * units @ before < 0 else 1
        before = trust_step(first * units, second * np.outer(units, units), radius)[0]
        step = before * units
        if step @ (first + second @ step / 2) > _SD_GAIN and radius > _SHORTEST and is_at_top:
            sds = Laplace(integral, laplace.quadratic, laplace.sds + step).sds
            continue
        surface, finer, error, changed = about.surface.refined(about.x)
        is_off = changed and abs(finer - about.value) > 10 * surface.objective.noise
        if len(trace) >= limit or not (is_off and error <= 1):
            break
        about = surface.expand(about.x)
    else:
        is_at_top, finer, error = False, about.value, 0.0

    status = "converged" if is_at_top else "iterations" if len(trace) >= limit else "stalled"
    if surface.objective.is_degenerate(surface.point(about.x)):
        status = "degenerate"
    elif not error <= 1:
        status = "inaccurate"
    value, hessian = laplace.value + finer - about.value, laplace.derivatives[1]
    return OuterMaximum(laplace, about.x, laplace.sds, value, hessian, None, tuple(trace), status)
