"""The likelihood with some coefficients integrated out, by Laplace's method.

The parameters are ``x = origin + W w + O o``. The coefficients w are integrated: some against
normal priors, in sets that each have an SD tau, and under REML others against a flat one. What is
left is a function of the outer parameters o and of the SDs. With I the information in w, D its
prior SDs (1 where flat) and E the identity on the penalised coefficients::

    P = D I D + E        C = D P^-1 D        R = I - I C I
    value = log-likelihood at the mode - penalty - log|P| / 2

Nothing divides by an SD, so 0 is an ordinary value. The result is exact if the log-likelihood is
quadratic in w, as it is for the location of a Gaussian model.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.outer import Expansion
from mixedcog.numerics.jet import Jet

# The least SD, as a share of that at which a prior starts to matter. It keeps C invertible.
_LEAST_SD = 1e-5


@dataclass(frozen=True, eq=False)
class Integral:
    """Which directions of x are integrated, and against what.

    Attributes
    ----------
    inner, outer : ndarray
        W and O. The first ``n_dense`` columns of W are among the working parameters, and the
        others are the shared effects.
    reading : ndarray
        The map from x to the penalised coefficients; its rows for flat ones are 0.
    sets : ndarray
        Each coefficient's SD, by number, or -1 for a flat prior.
    flat_density : callable, optional
        The log of the flat prior's density, given the working parameters.
    """

    inner: FloatArray
    outer: FloatArray
    reading: FloatArray
    sets: IntArray
    n_dense: int
    flat_density: Callable[[FloatArray], Jet] | None = None

    @cached_property
    def members(self) -> FloatArray:
        """Indicators of each set's coefficients, (sets, coefficients)."""
        return np.asarray(self.sets == np.arange(self.sets.max(initial=-1) + 1)[:, None], float)

    @cached_property
    def basis(self) -> FloatArray:
        """W beside O."""
        return np.hstack([self.inner, self.outer])


class Quadratic(NamedTuple):
    """An expansion in (w, o), about the point where the penalised coefficients are 0."""

    expansion: Expansion
    coefficients: FloatArray
    value: float
    gradient: FloatArray
    information: FloatArray

    @classmethod
    def of(cls, integral: Integral, expansion: Expansion) -> Quadratic:
        """From an expansion in x."""
        value, gradient, hessian = expansion.value, expansion.gradient, expansion.hessian
        if integral.flat_density:
            density = integral.flat_density(expansion.x)
            value, gradient = value + density.value[0], gradient + density.jacobian[0]
            hessian = hessian + density.curvature(np.ones(1))
        basis, own = integral.basis, integral.reading @ expansion.x
        gradient, information = gradient @ basis, -basis.T @ hessian @ basis
        pull = information[:, : len(own)] @ own
        value -= float(own @ (gradient + pull / 2)[: len(own)])
        return cls(expansion, own, float(value), gradient + pull, information)


class Laplace:
    """The integral of a quadratic at some SDs, with derivatives that hold the information still.

    Attributes
    ----------
    value : float
        Minus infinity if the coefficients have no mode.
    mode : ndarray
        The penalised coefficients there, and the way there in the flat ones.
    covariance, standard : ndarray
        C and ``P^-1``.
    pulls : ndarray
        The log-likelihood's gradient at the mode.
    """

    def __init__(self, integral: Integral, quadratic: Quadratic, sds: FloatArray) -> None:
        self.integral, self.quadratic, m = integral, quadratic, len(integral.sets)
        members, self._information = integral.members, quadratic.information[:m, :m]
        most = members @ np.abs(self._information.diagonal())
        self.sds = np.maximum(np.abs(sds), _LEAST_SD / np.sqrt(most + 1))
        self.prior_sds = np.append(self.sds, 1.0)[integral.sets]
        scaling = np.outer(self.prior_sds, self.prior_sds)
        root, failed = dpotrf(scaling * self._information + np.diag(integral.sets >= 0), lower=True)
        self.value = -np.inf
        if failed or not np.isfinite(quadratic.value + quadratic.information.sum()):
            return
        lower = dpotri(root, lower=True)[0]
        self.standard = lower + np.tril(lower, -1).T
        self.covariance, slope = scaling * self.standard, quadratic.gradient[:m]
        self.mode = self.covariance @ slope
        self.pulls = slope - self._information @ self.mode
        self.log_volume = -float(np.log(root.diagonal()).sum())
        self.value = quadratic.value + float(slope @ self.mode) / 2 + self.log_volume

    @cached_property
    def _shrinking(self) -> FloatArray:
        return np.asarray(np.eye(len(self.mode)) - self.covariance @ self._information)

    @cached_property
    def _residual(self) -> FloatArray:
        return self._information @ self._shrinking

    @property
    def sd_scores(self) -> FloatArray:
        """Each coefficient's share of the derivative in its SD."""
        return np.asarray(self.prior_sds * (self.pulls**2 - self._residual.diagonal()))

    @cached_property
    def in_sds(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The gradient and the Hessian in the SDs, and how far each can move in one step."""
        members, residual, sds = self.integral.members, self._residual, self.sds
        pulls, squares = members * self.pulls, members @ residual**2 @ members.T
        first = members @ self.sd_scores
        second = np.outer(sds, sds) * (2 * squares - 4 * pulls @ residual @ pulls.T)
        reach = np.abs(members @ residual.diagonal()) / (squares.diagonal() + 1e-6)
        return first, second + np.diag(first / sds), np.sqrt(sds**2 + reach)

    @cached_property
    def following(self) -> FloatArray:
        """How the mode moves with o and the SDs."""
        m, pulls = len(self.mode), self.integral.members * self.pulls
        with_outer = -self.covariance @ self.quadratic.information[:m, m:]
        return np.concatenate([with_outer, 2 * self.sds * (self._shrinking @ pulls.T)], axis=1)

    @cached_property
    def derivatives(self) -> tuple[FloatArray, FloatArray]:
        """The gradient and the Hessian in o and the SDs."""
        m, (first, second, _) = len(self.mode), self.in_sds
        information, v = self.quadratic.information[m:], self.integral.outer.shape[1]
        hessian = np.zeros((v + len(first),) * 2)
        hessian[:v] = -information[:, :m] @ self.following
        hessian[:v, :v] -= information[:, m:]
        hessian[v:, :v], hessian[v:, v:] = hessian[:v, v:].T, second
        gradient = self.quadratic.gradient[m:] - information[:, :m] @ self.mode
        return np.concatenate([gradient, first]), hessian

    @cached_property
    def dense_root(self) -> FloatArray:
        """Directions in w along which the dense coefficients are standard normal."""
        dense = slice(self.integral.n_dense)
        root = np.linalg.cholesky(self.standard[dense, dense])
        return np.asarray(self.prior_sds[:, None] * np.linalg.solve(root, self.standard[dense]).T)

    def volume_slope(self, with_dense: bool) -> FloatArray:
        """The gradient of ``-log|P| / 2`` in (w, o), through the information.

        That is the mean change in the log-likelihood's gradient as w varies about its mode. The
        part that comes from the dense coefficients takes an evaluation for each.
        """
        about, dense, root = self.quadratic.expansion, self.integral.n_dense, self.dense_root
        shared = self.covariance[dense:, dense:]
        if with_dense:
            shared = shared - root[dense:] @ root[dense:].T
        slope = about.surface.mean_change(about, shared)
        length = about.surface.long_step / 2
        for step in length * (self.integral.inner @ root).T if with_dense else ():
            change = about.surface.gradient(about.x + step) - about.gradient
            slope += (change - about.hessian @ step) / length**2
        return slope @ self.integral.basis

    def moved(self, step: FloatArray, share: float = 1.0) -> tuple[FloatArray, FloatArray]:
        """x and the SDs after a step in (o, SDs), with w a ``share`` of the way to its mode."""
        v, integral = self.integral.outer.shape[1], self.integral
        inner = share * (self.mode - self.quadratic.coefficients) + self.following @ step
        x = self.quadratic.expansion.x + integral.inner @ inner + integral.outer @ step[:v]
        return x, self.sds + step[v:]
