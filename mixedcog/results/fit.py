"""The estimates of a fit, their standard errors and the measures of fit."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr
from statsmodels.tools import sm_exceptions

from mixedcog._typing import FloatArray
from mixedcog._warn import warn
from mixedcog.engine.objective import Objective
from mixedcog.formula.derived import Relations
from mixedcog.numerics.jet import Jet
from mixedcog.numerics.threads import numerical_work
from mixedcog.optimise.trust_region import Step
from mixedcog.params.group import FIXED, Working
from mixedcog.params.layout import Point
from mixedcog.params.parameters import Parameters
from mixedcog.results.estimand import Estimand
from mixedcog.results.estimate import Estimate
from mixedcog.results.findings import Finding
from mixedcog.results.small_sample import degrees
from mixedcog.spec.model import Model
from mixedcog.spec.outer_groups import KnownGroups, outer_groups, with_known
from mixedcog.spec.structure import Structure

_CATEGORIES = {
    "convergence": sm_exceptions.ConvergenceWarning,
    "boundary": sm_exceptions.ConvergenceWarning,
    "separation": sm_exceptions.PerfectSeparationWarning,
    "components": sm_exceptions.ConvergenceWarning,
}


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A model and what its fit found: all that inference needs.

    Attributes
    ----------
    model : Model
    estimate : Estimate
    kept : dict
        What was worked out from the data on demand and must outlive them, in JSON's types.
    """

    model: Model
    estimate: Estimate
    kept: dict[str, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.model, self.estimate, self.kept)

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

    @cached_property
    def point(self) -> Point:
        """The estimates as the engine takes them."""
        return Point(self.structure.layout, self.estimate.theta)

    @property
    def theta(self) -> Jet:
        """The working parameters, for exact derivatives of what is built from them."""
        return Jet.variables(self.estimate.theta)

    @cached_property
    def working(self) -> Working:
        """``theta`` by group, with the origin and the unit of the latent level."""
        with np.errstate(all="ignore"):
            return self.parameters.view(self.theta)

    def standard_errors(self, estimand: Estimand) -> FloatArray:
        """The delta method. NaN where the data do not bound a value."""
        return estimand.errors(self.estimate.root, self.estimate.flat)

    @cached_property
    def objective(self) -> Objective:
        """The log-likelihood, with integrals that are accurate at the estimates."""
        # Rules chosen afresh, so that a saved fit gives what the live one gave.
        with numerical_work():
            return self.in_groups.objective().settled(self.point, strict=self.converged)

    @cached_property
    def in_groups(self) -> Model:
        """The model given the estimated effects of its outer groups, if it still has them."""
        if self.estimate.integrated is None or not outer_groups(self.structure):
            return self.model
        whole, effects = self.structure.whole, self.estimate.integrated.effects
        parts = with_known(whole, self.model.kept_rows, effects, KnownGroups)
        return Model(replace(whole, parts=parts), self.model.kept_rows)

    @cached_property
    def relations(self) -> Relations:
        """Which covariates are functions of which."""
        if not self.model.has_data:
            return Relations.from_state(self.kept.get("relations"))
        rows = self.model.rows
        with numerical_work():
            return Relations.learn(rows.frame, self.structure.design.variables, rows.subject)

    # Convergence.

    @property
    def converged(self) -> bool:
        """Whether the fit reached a proper maximum, with accurate integrals."""
        return self.estimate.converged

    @property
    def iterations(self) -> int:
        """Newton steps from the start that reached the maximum."""
        return self.estimate.iterations

    @property
    def trace(self) -> pd.DataFrame:
        """Each of those steps: its ``value``, ``expected_gain``, ``length`` and fate."""
        table = pd.DataFrame(self.estimate.trace, columns=list(Step._fields), copy=True)
        return table.astype({"accepted": bool}).rename_axis("step")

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
        return pd.Series(values, index=self.params_index, copy=True)

    @cached_property
    def params_index(self) -> pd.Index[str]:
        return pd.Index(self.parameters.names)

    @cached_property
    def params_root(self) -> FloatArray:
        """A factor of the reported parameters' covariance, with nothing masked."""
        with np.errstate(all="ignore"):
            root = self.parameters.reported(self.theta).jacobian @ self.estimate.root
        if (slopes := self.variance_slopes) is not None:
            # As in lme4, the fixed effects' errors take the variances as known.
            root[self.parameters.where(FIXED), slopes.shape[1] :] = 0.0
        return root

    @property
    def variance_slopes(self) -> FloatArray | None:
        """What a REML fit keeps for Satterthwaite's degrees of freedom."""
        integrated = self.estimate.integrated
        return None if integrated is None else integrated.variance_slopes

    @property
    def curves(self) -> dict[str, dict[str, Any]]:
        """What it keeps of each smooth curve."""
        return self.estimate.integrated.curves if self.estimate.integrated else {}

    @property
    def reml(self) -> bool:
        """Whether the variances come from restricted maximum likelihood."""
        return self.variance_slopes is not None

    @property
    def df_denom(self) -> pd.Series[float]:
        """Under REML, each fixed effect's Satterthwaite degrees of freedom; else infinite."""
        if (slopes := self.variance_slopes) is None:
            return self._series(np.full(len(self.parameters), np.inf))
        return self._series(degrees(slopes, self.params_root))

    @property
    def params_errors(self) -> FloatArray:
        return np.where(self.estimate.masked, np.nan, np.linalg.norm(self.params_root, axis=1))

    @property
    def params(self) -> pd.Series[float]:
        """The free parameters."""
        return self._series(self.estimate.params)

    @property
    def bse(self) -> pd.Series[float]:
        """Standard errors; NaN for a parameter that is at a boundary or unbounded."""
        return self._series(self.params_errors)

    @property
    def tvalues(self) -> pd.Series[float]:
        """Wald's z, or t under REML; NaN for variances, masses and the link's parameters."""
        is_tested = [item.kind == "coefficient" for item in self.parameters.items]
        return (self.params / self.bse).where(np.array(is_tested, dtype=bool))

    @property
    def pvalues(self) -> pd.Series[float]:
        """Two-sided p-values of ``tvalues``."""
        return self._series(2 * stdtr(self.df_denom.to_numpy(), -np.abs(self.tvalues.to_numpy())))

    @property
    def cov_type(self) -> str:
        """``"nonrobust"``, ``"robust"`` or ``"rivals"``."""
        return self.estimate.cov_type

    @property
    def fe_params(self) -> pd.Series[float]:
        """The fixed effects that all components share."""
        return self.params.iloc[self.parameters.where(FIXED)]

    @property
    def bse_fe(self) -> pd.Series[float]:
        """The standard errors of ``fe_params``."""
        return self.bse.iloc[self.parameters.where(FIXED)]

    @property
    def thresholds(self) -> pd.Series[float]:
        """The cuts of a threshold link, on the latent scale."""
        observation, groups = self.structure.observation, self.structure.threshold_groups
        if not groups:
            raise AttributeError(
                f"The {observation.label} has no thresholds. Its parameters are in params."
            )
        return self.params.iloc[self.parameters.where(*(group.name for group in groups))]

    # Fit.

    @property
    def llf(self) -> float:
        """The log-likelihood, with every constant and Jacobian; restricted under REML."""
        return self.estimate.llf

    @property
    def marginal_llf(self) -> float:
        """``llf`` with any smooths' wiggles integrated out, as likelihood ratios need it."""
        return self.estimate.integrated.marginal_llf if self.estimate.integrated else self.llf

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
    def n_marginal(self) -> int:
        """The number of free parameters, with one variance in place of each smooth's wiggles."""
        found = self.estimate.integrated
        return len(self.parameters) + (len(found.curves) - found.n_basis if found else 0)

    @property
    def df_modelwc(self) -> float:
        """The number of free parameters; under maximum likelihood, a smooth's effective number."""
        if self.estimate.integrated is None or self.reml:
            return self.n_marginal
        curves = self.estimate.integrated.curves.values()
        return len(self.parameters) + sum(float(x["edf"]) - len(x["names"]) for x in curves)

    @property
    def df_model(self) -> int:
        """The number of common fixed effects, besides an intercept."""
        return sum(name != "Intercept" for name in self.structure.common_names)

    @property
    def df_resid(self) -> float:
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
