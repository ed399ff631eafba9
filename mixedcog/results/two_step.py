"""A model of the classes and something outside them, with the classes held as fitted.

This is the two-step method of Bakk and Kuha (2018). No subject is assigned to a class: each
one's likelihood is still a sum over the classes, so misclassification biases nothing.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import expit, log_expit, log_softmax, logsumexp

from mixedcog._typing import FloatArray, IntArray
from mixedcog.numerics.threads import numerical_work
from mixedcog.params.layout import Point
from mixedcog.results.fit import Fit
from mixedcog.spec.clusters import cluster_of
from mixedcog.spec.outer_groups import outer_groups

# The steps of central differences: in the second step's parameters, and in the first's errors.
_OWN_STEP, _FIRST_STEP = 1e-5, 0.02
# Information under this, for whitened columns, marks a direction that the data do not bound.
_FLAT = 1e-3


class Factor(ABC):
    """What the second step multiplies each subject's likelihood by, in each class."""

    #: Whether it is the prior of the classes, in place of the fitted one.
    is_prior = False

    @abstractmethod
    def start(self) -> FloatArray:
        """Parameters to start from."""

    @abstractmethod
    def log(self, params: FloatArray) -> FloatArray:
        """Its log, (C, n)."""

    @abstractmethod
    def scores(self, params: FloatArray, posterior: FloatArray) -> FloatArray:
        """The derivatives of ``log``, averaged over each subject's classes: (m, n)."""


class Membership(Factor):
    """A multinomial logit against the first class, with the design ``x``, (p, n)."""

    is_prior = True

    def __init__(self, x: FloatArray, count: int) -> None:
        self._x, self._count = x, count

    def start(self) -> FloatArray:
        return np.zeros((self._count - 1) * len(self._x))

    def log(self, params: FloatArray) -> FloatArray:
        odds = np.r_[np.zeros(len(self._x)), params].reshape(self._count, -1) @ self._x
        return np.asarray(log_softmax(odds, axis=0))

    def scores(self, params: FloatArray, posterior: FloatArray) -> FloatArray:
        excess = (posterior - np.exp(self.log(params)))[1:]
        return np.asarray((excess[:, None] * self._x).reshape(len(params), -1))


class Regression(Factor):
    """An outcome's regression on the class and ``x``, (p, n). Each class's level comes first."""

    def __init__(self, y: FloatArray, x: FloatArray, count: int) -> None:
        self._y, self._x, self._count = y, x, count

    def start(self) -> FloatArray:
        return np.zeros(self._count + len(self._x))

    def predictor(self, params: FloatArray) -> FloatArray:
        """The linear predictor, (C, n)."""
        return params[: self._count, None] + params[self._count :][: len(self._x)] @ self._x

    @staticmethod
    @abstractmethod
    def mean(eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The outcome's mean, and its derivative."""

    def _chain(self, by_eta: FloatArray) -> FloatArray:
        return np.concatenate([by_eta, by_eta.sum(axis=0) * self._x])

    def scores(self, params: FloatArray, posterior: FloatArray) -> FloatArray:
        return self._chain(posterior * (self._y - self.mean(self.predictor(params))[0]))


class Logistic(Regression):
    """Of an outcome of 0 or 1."""

    @staticmethod
    def mean(eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        return expit(eta), expit(eta) * expit(-eta)

    def log(self, params: FloatArray) -> FloatArray:
        return np.asarray(log_expit((2 * self._y - 1) * self.predictor(params)))


class Poisson(Regression):
    """Of a count."""

    def start(self) -> FloatArray:
        return np.repeat([np.log(self._y.mean()), 0.0], [self._count, len(self._x)])

    @staticmethod
    def mean(eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        return np.exp(eta), np.exp(eta)

    def log(self, params: FloatArray) -> FloatArray:
        eta = self.predictor(params)
        return np.asarray(self._y * eta - np.exp(eta))


class Normal(Regression):
    """Of a standardised measurement. Each class's log SD comes last.

    One SD for all would bias the means wherever the classes' spreads differ.
    """

    def start(self) -> FloatArray:
        return np.zeros(2 * self._count + len(self._x))

    @staticmethod
    def mean(eta: FloatArray) -> tuple[FloatArray, FloatArray]:
        return eta, np.ones_like(eta)

    def _standard(self, params: FloatArray) -> tuple[FloatArray, FloatArray]:
        log_sd = params[-self._count :, None]
        return (self._y - self.predictor(params)) * np.exp(-log_sd), log_sd

    def log(self, params: FloatArray) -> FloatArray:
        z, log_sd = self._standard(params)
        return np.asarray(-0.5 * z * z - log_sd)

    def scores(self, params: FloatArray, posterior: FloatArray) -> FloatArray:
        z, log_sd = self._standard(params)
        by_eta = posterior * z * np.exp(-log_sd)
        return np.concatenate([self._chain(by_eta), posterior * (z * z - 1)])


class SecondStep(NamedTuple):
    """Estimates, with factors of their covariance as an `Estimate` has them."""

    params: FloatArray
    root: FloatArray
    flat: FloatArray
    converged: bool


#: For each signed part of the objective, the subjects' log-likelihood in each class, (C, n).
Evidence = list[tuple[float, FloatArray]]


def _evidence(fit: Fit, point: Point, factor: Factor, subjects: IntArray) -> Evidence:
    """A new prior also enters the chance of being sampled, as under delayed entry."""
    parts = fit.objective.parts
    if factor.is_prior:
        return [(sign, part.by_component(point)[:, subjects]) for sign, part in parts]
    whole = parts[0][1]
    return [(1.0, (whole.by_component(point) + whole.data.log_prior(point))[:, subjects])]


def _terms(factor: Factor, params: FloatArray, evidence: Evidence) -> tuple[FloatArray, FloatArray]:
    """Each subject's log-likelihood, (n,), and scores, (m, n)."""
    log = factor.log(params)
    loglik, scores = np.zeros(log.shape[1]), np.zeros((len(params), log.shape[1]))
    for sign, own in evidence:
        total = logsumexp(own + log, axis=0)
        loglik += sign * total
        scores += sign * factor.scores(params, np.exp(own + log - total))
    return loglik, scores


def _independent(fit: Fit, scores: FloatArray, subjects: IntArray) -> FloatArray:
    """Subjects' scores, summed within their centres if the model has any."""
    part = outer_groups(fit.structure)
    if part is None or all(grouping.kind != "nested" for grouping in part.groupings):
        return scores
    clusters = cluster_of(fit.model, part, "Two-step standard errors")[subjects]
    sums = pd.DataFrame(scores.T).groupby(clusters).sum().to_numpy(float).T
    if (count := sums.shape[1]) <= len(scores):
        raise ValueError(
            f"Two-step standard errors need more groups than parameters, and {count} groups have "
            f"data for {len(scores)}. Use fewer covariates, or fit the group as a fixed effect."
        )
    return np.asarray(sums * np.sqrt(count / (count - 1)))


@numerical_work()
def second_step(fit: Fit, factor: Factor, subjects: IntArray) -> SecondStep:
    """Maximise over a factor's parameters, for some of the fit's subjects."""
    point, weights = fit.point, fit.model.grouped.weights[subjects]
    fitted = _evidence(fit, point, factor, subjects)

    def loss(params: FloatArray) -> tuple[float, FloatArray]:
        loglik, scores = _terms(factor, params, fitted)
        return -float(loglik @ weights), -(scores @ weights)

    def information(params: FloatArray) -> FloatArray:
        steps = _OWN_STEP * np.eye(len(params))
        changes = np.array([loss(params + x)[1] - loss(params - x)[1] for x in steps])
        return np.asarray((changes + changes.T) / (4 * _OWN_STEP))

    params = minimize(
        loss, factor.start(), jac=True, hess=information, method="trust-ncg", tol=1e-6
    ).x
    sizes, axes = np.linalg.eigh(information(params))
    directions = axes / np.sqrt(np.maximum(sizes, _FLAT))
    root, flat = directions[:, sizes > _FLAT], directions[:, sizes <= _FLAT]
    scores = root.T @ _terms(factor, params, fitted)[1]

    def pull(step: FloatArray) -> FloatArray:
        moved = _evidence(fit, Point(point.layout, point.theta + step), factor, subjects)
        return np.asarray(root.T @ (_terms(factor, params, moved)[1] @ weights))

    # In the coordinates of ``root``: a sandwich, and the moves that the first step's errors cause.
    columns = [_independent(fit, scores * fit.model.weight_noise[subjects], subjects)]
    for direction in fit.estimate.root.T:
        step = _FIRST_STEP / max(1.0, float(np.linalg.norm(direction)))
        columns.append(((pull(step * direction) - pull(-step * direction)) / (2 * step))[:, None])
    spread = np.linalg.qr(np.hstack(columns).T).R.T
    converged = bool(np.abs(scores @ weights).max(initial=0.0) < 1e-3 and sizes[0] > -_FLAT)
    return SecondStep(params, root @ spread, flat, converged)
