"""The estimates of a fit, their standard errors and the measures of fit."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import expit, logit, ndtr, ndtri
from statsmodels.base.model import GenericLikelihoodModelResults
from statsmodels.tools import sm_exceptions

from mixedcog._typing import FloatArray, IntArray
from mixedcog._warn import warn
from mixedcog.engine.layout import Point
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.threads import numerical_work
from mixedcog.formula.derived import Relations
from mixedcog.models.parameters import Parameters
from mixedcog.models.structure import Structure
from mixedcog.numerics.jet import Jet
from mixedcog.numerics.rules import MAX_DIMENSIONS
from mixedcog.observation.continuous import CUT_RULES, Continuous, Rounded
from mixedcog.results.estimate import Estimate, is_unbounded
from mixedcog.results.findings import Finding
from mixedcog.results.variance_intervals import profile_intervals, variance_bias, wald_is_trusted

if TYPE_CHECKING:
    from mixedcog.models.base import MixedModel

_CATEGORIES = {
    "convergence": sm_exceptions.ConvergenceWarning,
    "boundary": sm_exceptions.ConvergenceWarning,
    "separation": sm_exceptions.PerfectSeparationWarning,
    "components": sm_exceptions.ConvergenceWarning,
}
# The profile intervals that are worked out before the data are removed.
_USUAL_ALPHAS = (0.1, 0.05, 0.01)
# The mean error of a subject's integral along a profile, where it mostly cancels.
_PROFILE_ACCURACY = 2e-4


def normal_quantile(alpha: float) -> float:
    """The half-width, in standard errors, of a ``1 - alpha`` interval."""
    if not (isinstance(alpha, Real) and 0 < alpha < 1):
        raise ValueError(f"alpha must lie between 0 and 1, as 0.05 for 95%; got {alpha!r}.")
    return float(ndtri(1 - alpha / 2))


def intervals(
    values: FloatArray, errors: FloatArray, kinds: Sequence[str], alpha: float
) -> FloatArray:
    """Wald intervals, (m, 2), on the log scale for positive values and the logit for shares."""
    reach = normal_quantile(alpha) * errors[:, None] * [-1, 1]
    x, kind = values[:, None], np.array(kinds, dtype=str)[:, None]
    with np.errstate(all="ignore"):
        return np.select(
            [kind == "positive", kind == "share"],
            [x * np.exp(reach / x), expit(logit(x) + reach / (x * (1 - x)))],
            x + reach,
        )


class ResultsBase(GenericLikelihoodModelResults):
    """What every part of the results builds on.

    Attributes
    ----------
    model : MixedModel
    estimate : Estimate
        What the fit found, in plain values.
    """

    scale = 1.0
    use_t = False

    def __init__(
        self, model: MixedModel, estimate: Estimate, kept: Mapping[str, Any] | None = None
    ) -> None:
        # statsmodels' constructor counts rows where subjects matter, and keeps the data.
        self.model, self.estimate = model, estimate
        self._cache: dict[str, Any] = {}
        self._kept = dict(kept or {})

    def _keep(self) -> dict[str, Any]:
        """What is worked out from the data on demand and must outlive them, in JSON's types."""
        if self.model.has_data:
            self._kept["relations"] = self._relations.to_state()
            for alpha in _USUAL_ALPHAS:
                self._variance_intervals(alpha)
        return self._kept

    @cached_property
    def _relations(self) -> Relations:
        """Which covariates are functions of which."""
        if not self.model.has_data:
            return Relations.from_state(self._kept.get("relations"))
        rows = self.model.rows
        with numerical_work():
            return Relations.learn(rows.frame, self.structure.design.variables, rows.subject)

    def __repr__(self) -> str:
        state = "" if self.converged else ", NOT CONVERGED"
        return f"<results of {repr(self.model)[1:-1]}: llf={self.llf:.3f}{state}>"

    @property
    def structure(self) -> Structure:
        """The model without its data."""
        return self.model.structure

    @property
    def parameters(self) -> Parameters:
        """The names, sections and kinds of ``params``."""
        return self.model.parameters

    @property
    def point(self) -> Point:
        """The estimates as the engine takes them."""
        return self.structure.layout.point(self.estimate.theta.copy())

    @property
    def theta(self) -> Jet:
        """The working parameters, for exact derivatives of what is built from them."""
        return Jet.variables(self.estimate.theta)

    def standard_errors(self, jacobian: FloatArray) -> FloatArray:
        """The delta method, from a Jacobian in the working parameters. NaN where unbounded."""
        root, flat = self.estimate.root, self.estimate.flat
        errors = np.linalg.norm(jacobian @ root, axis=1)
        return np.where(is_unbounded(jacobian, root, flat), np.nan, errors)

    def likelihood(self) -> Likelihood:
        """The engine's likelihood, with integrals that are accurate at the estimates."""
        return self._settled.fork()

    @cached_property
    def _settled(self) -> Likelihood:
        # Rules chosen afresh, so that a saved fit gives what the live one gave.
        with numerical_work():
            return Likelihood(self.structure.observation, self.model.panel).settled(self.point)

    # Convergence.

    @property
    def converged(self) -> bool:
        """Whether the fit reached a proper maximum, with accurate integrals."""
        return self.estimate.converged

    @property
    def iterations(self) -> int:
        """Newton steps in the climb that reached the maximum."""
        return self.estimate.iterations

    @property
    def mle_retvals(self) -> dict[str, Any]:
        """``converged`` and ``iterations``, where statsmodels keeps them."""
        return {"converged": self.converged, "iterations": self.iterations}

    @property
    def findings(self) -> list[Finding]:
        """Failures, boundaries and odd components, as the summary words them."""
        return list(self.estimate.findings)

    def warn(self) -> None:
        """Issue a warning for each finding that calls for action."""
        for kind, message in self.findings:
            if kind in _CATEGORIES:
                warn(message, _CATEGORIES[kind])

    # Parameters.

    def _series(self, values: FloatArray) -> pd.Series[float]:
        return pd.Series(values, index=self._names, copy=True)

    @cached_property
    def _names(self) -> pd.Index[str]:
        return pd.Index(self.parameters.names)

    @cached_property
    def _root(self) -> FloatArray:
        """A factor of the reported parameters' covariance, with nothing masked."""
        with np.errstate(all="ignore"):
            return self.parameters.reported(self.theta).jacobian @ self.estimate.root

    @property
    def _errors(self) -> FloatArray:
        return np.where(self.estimate.masked, np.nan, np.linalg.norm(self._root, axis=1))

    @property
    def params(self) -> pd.Series[float]:
        """The free parameters."""
        return self._series(self.estimate.params)

    @property
    def bse(self) -> pd.Series[float]:
        """Standard errors; NaN for a parameter that is at a boundary or unbounded."""
        return self._series(self._errors)

    @property
    def tvalues(self) -> pd.Series[float]:
        """Wald z statistics; NaN for variances, masses and the link's parameters."""
        is_tested = [item.kind == "coefficient" for item in self.parameters.items]
        return (self.params / self.bse).where(np.array(is_tested, dtype=bool))

    @property
    def pvalues(self) -> pd.Series[float]:
        """Two-sided p-values of ``tvalues``."""
        return self._series(2 * ndtr(-np.abs(self.tvalues.to_numpy())))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence intervals, in columns 0 and 1. Those of variances and masses stay in range.

        They are Wald intervals, but for variances and covariances near a boundary or from few
        subjects, which come from the profile likelihood. Those are NaN where the data do not
        bound them and, after ``remove_data``, at any new ``alpha`` but 0.1, 0.05 and 0.01.
        """
        return pd.DataFrame(self._bounds(np.arange(len(self._names)), alpha), index=self._names)

    def _bounds(self, where: IntArray, alpha: float) -> FloatArray:
        """The intervals of some of the parameters."""
        kinds = [item.kind for item in self.parameters.items]
        bounds = intervals(self.estimate.params, self._errors, kinds, alpha)
        variances = self.parameters.where("covariance")
        if np.isin(variances, where).any():
            profiled = self._variance_intervals(alpha)
            bounds[variances] = bounds[variances] if profiled is None else profiled
        return bounds[where]

    @property
    def _variance_bias(self) -> float:
        if "n_between" not in self._kept and self.model.has_data:
            rows = self.model.rows
            later = np.diff(rows.subject) == 0
            constant = sum(not np.diff(x)[later].any() for x in rows.matrices["fixed"].T)
            self._kept["n_between"] = max(constant, 1)
        return variance_bias(self.n_groups, self._kept.get("n_between", 1))

    @property
    def _profiles_variances(self) -> bool:
        """Whether Wald intervals for the variances and covariances are not to be trusted."""
        layout, theta = self.structure.layout, self.estimate.theta
        diagonal = np.arange(layout.size)[layout.slices[3]][np.equal(*layout.factor_entries)]
        errors = self.standard_errors(np.eye(layout.size)[diagonal])
        return diagonal.size > 0 and not wald_is_trusted(
            theta[diagonal], errors, self._variance_bias
        )

    def _variance_intervals(self, alpha: float) -> FloatArray | None:
        """Profile intervals of the covariance section; None where Wald's will do."""
        if not self._profiles_variances:
            return None
        where, layout = self.parameters.where("covariance"), self.structure.layout
        known, key = self._kept.setdefault("variance_intervals", {}), f"{alpha:.10g}"
        if key not in known and self.model.has_data and self.converged:
            with numerical_work():
                likelihood = Likelihood(self.structure.observation, self.model.panel)
                likelihood.refine(self.point, _PROFILE_ACCURACY)
                bounds = profile_intervals(
                    lambda theta: likelihood.evaluate(layout.point(theta)),
                    self.parameters.reported,
                    self.estimate.theta,
                    layout.free,
                    where.tolist(),
                    [self.parameters.items[k].kind == "positive" for k in where],
                    normal_quantile(alpha),
                    self._variance_bias,
                    None if self.cov_type == "nonrobust" else self.estimate.root,
                )
            known[key] = np.where(np.isnan(bounds), None, bounds).tolist()  # type: ignore[call-overload]
        return np.array(known.get(key, np.full((len(where), 2), np.nan)), dtype=float)

    @property
    def cov_type(self) -> str:
        """``"nonrobust"``, ``"robust"`` or ``"rivals"``."""
        return self.estimate.cov_type

    @property
    def fe_params(self) -> pd.Series[float]:
        """The fixed effects that all components share."""
        return self.params.iloc[self.parameters.where("fixed")]

    @property
    def bse_fe(self) -> pd.Series[float]:
        """The standard errors of ``fe_params``."""
        return self.bse.iloc[self.parameters.where("fixed")]

    @property
    def thresholds(self) -> pd.Series[float]:
        """The cuts of a threshold link, on the latent scale."""
        observation = self.structure.observation
        if not (observation.is_link and observation.discrete):
            raise AttributeError(
                f"The {observation.label} has no thresholds. Its parameters are in params."
            )
        return self.params.iloc[self.parameters.where("link")]

    # Fit.

    @property
    def llf(self) -> float:
        """The log-likelihood, with every constant and Jacobian."""
        return self.estimate.llf

    @property
    def deviance(self) -> float:
        """``-2 llf``: GAMLSS's global deviance."""
        return -2 * self.llf

    @property
    def nobs(self) -> int:
        """The number of rows used, counting frequency weights."""
        return self.estimate.nobs

    @property
    def n_groups(self) -> int:
        """The number of subjects, counting frequency weights."""
        return self.estimate.n_groups

    @property
    def df_modelwc(self) -> int:
        """The number of free parameters."""
        return len(self.parameters)

    @property
    def df_model(self) -> int:
        """The number of common fixed effects, besides an intercept."""
        return sum(name != "Intercept" for name in self.structure.common_names)

    @property
    def df_resid(self) -> int:
        """Rows less free parameters. No test uses it."""
        return self.nobs - self.df_modelwc

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return self.deviance + 2 * self.df_modelwc

    @property
    def bic(self) -> float:
        """The Bayesian information criterion, whose sample size is the number of subjects."""
        return self.deviance + float(np.log(self.n_groups)) * self.df_modelwc

    def discrete_loglike(self, cuts: str = "score") -> float:
        """The log-probability of the whole-number scores, comparable across all models.

        Parameters
        ----------
        cuts : {"score", "latent"}
            Where a continuous model's interval for each score ends: half a step
            away, or half way to the next score on the latent scale.
        """
        if cuts not in CUT_RULES:
            raise ValueError(f'cuts must be "score" or "latent"; got {cuts!r}.')
        observation, point = self.structure.observation, self.point
        if not isinstance(observation, Continuous):
            return self.llf
        if observation.levels is None:
            raise ValueError(
                "The discrete likelihood needs whole-number scores, or others in at most 2,000 "
                f"equal steps, which {self.structure.design.response_name!r} is not. Use llf."
            )
        if len(point.factor) > MAX_DIMENSIONS:
            raise ValueError(
                f"The discrete likelihood needs an integral over all {len(point.factor)} random "
                f"effects, and the limit is {MAX_DIMENSIONS}. Drop some, or compare continuous "
                "models by llf and aic."
            )
        known = self._cache.setdefault("discrete_loglike", {})
        if cuts not in known:
            with numerical_work():
                rounded = Rounded(observation, point.own, cuts)
                known[cuts] = Likelihood(rounded, self.model.panel).refine(point).value
        return float(known[cuts])

    @property
    def llf_discrete(self) -> float:
        """The log-probability of the whole-number scores: ``discrete_loglike()``."""
        return self.discrete_loglike()

    @property
    def aic_discrete(self) -> float:
        """AIC from ``llf_discrete``."""
        return 2 * (self.df_modelwc - self.llf_discrete)

    @property
    def endog(self) -> FloatArray | None:
        """The model's ``endog``."""
        return self.model.endog

    @property
    def exog(self) -> FloatArray | None:
        """The model's ``exog``."""
        return self.model.exog
