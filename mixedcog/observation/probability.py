"""Links from the latent level to the probability of a correct answer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logit, ndtri

from mixedcog._typing import FloatArray
from mixedcog.observation.errors import NORMAL

Pair = tuple[FloatArray, FloatArray]


class LogChances(NamedTuple):
    """log p and log(1 - p), with their first and their second derivatives on demand.

    Near the ceiling p rounds to 1, so 1 - p is never formed.
    """

    right: FloatArray
    wrong: FloatArray
    derivatives: Callable[[], tuple[Pair, Pair]]


def _logit(eta: FloatArray) -> LogChances:
    odds = np.exp(np.clip(eta, -300.0, 300.0))
    total = 1 + odds
    wrong = np.log(total)
    if eta.max(initial=0.0) > 300:
        wrong = np.maximum(wrong, eta)
    np.negative(wrong, out=wrong)

    def derivatives() -> tuple[Pair, Pair]:
        q = 1 / total
        minus_p = -odds * q
        bend = minus_p * q
        return (q, minus_p), (bend, bend)

    return LogChances(eta + wrong, wrong, derivatives)


def _probit(eta: FloatArray) -> LogChances:
    tail = NORMAL.log_cdf(-np.abs(eta))
    bulk = np.log1p(-np.exp(tail))
    right, wrong = np.where(eta > 0, bulk, tail), np.where(eta > 0, tail, bulk)

    def derivatives() -> tuple[Pair, Pair]:
        log_pdf = NORMAL.log_pdf(eta)
        up, down = np.exp(log_pdf - right), -np.exp(log_pdf - wrong)
        return (up, down), (-up * (eta + up), -down * (eta + down))

    return LogChances(right, wrong, derivatives)


def _cloglog(eta: FloatArray) -> LogChances:
    clipped = np.clip(eta, -100.0, 30.0)
    hazard = np.exp(clipped)
    chance = -np.expm1(-hazard)

    def derivatives() -> tuple[Pair, Pair]:
        up = hazard * np.exp(-hazard) / chance
        return (up, -hazard), (up * (1 - hazard - up), -hazard)

    beyond = eta - clipped
    right = np.log(chance) + np.minimum(beyond, 0)
    return LogChances(right, -hazard * (1 + np.maximum(beyond, 0)), derivatives)


class ProbabilityLink(NamedTuple):
    """A link: its log chances, its value at a probability, and its coefficients' unit."""

    chances: Callable[[FloatArray], LogChances]
    latent: Callable[[FloatArray], FloatArray]
    unit: str


PROBABILITY_LINKS = {
    "logit": ProbabilityLink(_logit, logit, "log odds of a correct answer"),
    "probit": ProbabilityLink(_probit, ndtri, "probits of a correct answer"),
    "cloglog": ProbabilityLink(
        _cloglog, lambda p: np.log(-np.log1p(-p)), "complementary log-log of a correct answer"
    ),
}
