"""Rubin's rules for estimates from imputed data sets. With one data set they change nothing."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtr, stdtrit

from mixedcog._typing import FloatArray
from mixedcog.results.estimand import normal_quantile


@dataclass(frozen=True, eq=False)
class Rubin:
    """k estimates from each of m data sets.

    Attributes
    ----------
    values : ndarray, shape (m, k)
    within : ndarray, shape (k, k)
        The mean of their covariances.
    complete_df : ndarray, shape (k,)
        The degrees of freedom that each would have with no missing values; often infinite.
    """

    values: FloatArray
    within: FloatArray
    complete_df: FloatArray

    @cached_property
    def estimate(self) -> FloatArray:
        """The mean of the estimates."""
        return np.asarray(self.values.mean(axis=0))

    @cached_property
    def between(self) -> FloatArray:
        """What the imputations add to the covariance."""
        m, departures = len(self.values), self.values - self.estimate
        return np.asarray(departures.T @ departures * (1 + 1 / m) / max(m - 1, 1))

    @cached_property
    def cov(self) -> FloatArray:
        """The covariance of ``estimate``."""
        return self.within + self.between

    @cached_property
    def se(self) -> FloatArray:
        """Its standard errors."""
        return np.sqrt(self.cov.diagonal())

    @cached_property
    def missing(self) -> FloatArray:
        """The share of each variance that is due to the missing values."""
        return np.asarray(self.between.diagonal() / np.where(self.se == 0, 1.0, self.se**2))

    @cached_property
    def df(self) -> FloatArray:
        """Barnard and Rubin's degrees of freedom; Rubin's if ``complete_df`` is infinite."""
        m, share, complete = len(self.values), self.missing, self.complete_df
        if m == 1:
            return complete
        with np.errstate(divide="ignore", invalid="ignore"):
            observed = (1 - 2 / (complete + 3)) * complete * (1 - share)
            return np.asarray(1 / (share**2 / (m - 1) + 1 / observed))

    @property
    def statistics(self) -> FloatArray:
        """Each estimate over its standard error."""
        return np.asarray(self.estimate / np.where(self.se > 0, self.se, np.nan))

    @property
    def pvalues(self) -> FloatArray:
        """Two-sided tests against 0."""
        return np.asarray(2 * stdtr(self.df, -np.abs(self.statistics)))

    def widened(self, alpha: float) -> FloatArray:
        """Standard errors whose normal intervals are as wide as the t intervals."""
        reach = normal_quantile(alpha)
        return np.asarray(self.se * stdtrit(self.df, 1 - alpha / 2) / reach)

    def joint_test(self, contrasts: FloatArray) -> tuple[float, float]:
        """Li, Raghunathan and Rubin's F for independent contrasts, and its denominator's df."""
        m, k, effect = len(self.values), len(contrasts), contrasts @ self.estimate
        precision = np.linalg.inv(contrasts @ self.within @ contrasts.T)
        increase = float(np.trace(contrasts @ self.between @ contrasts.T @ precision)) / k
        statistic = float(effect @ precision @ effect) / (k * (1 + increase))
        df, t = np.inf, k * (m - 1)
        if increase > 1e-12 and t > 4:
            df = 4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2
        elif increase > 1e-12:
            df = t * (1 + 1 / k) * (1 + 1 / increase) ** 2 / 2
        return statistic, df
