"""What the two model classes share."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from types import SimpleNamespace
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModel

from mixedcog._typing import FloatArray
from mixedcog.formula import Rows, build, parse
from mixedcog.formula.kept_data import KeptData
from mixedcog.formula.table import Table
from mixedcog.mixing import Gaussian, Mixing
from mixedcog.models.options import explains_options
from mixedcog.numerics.jet import Jet
from mixedcog.numerics.threads import numerical_work
from mixedcog.observation.base import Observation
from mixedcog.observation.link import Link
from mixedcog.observation.outcome import checked_range
from mixedcog.optimise.settings import MAXITER
from mixedcog.params.layout import Point
from mixedcog.spec.event.learn import with_event
from mixedcog.spec.event.option import Event, event_formulas
from mixedcog.spec.learn import learn_structure, with_levels
from mixedcog.spec.model import Model
from mixedcog.spec.serial import Serial, serial_formulas
from mixedcog.spec.structure import Structure
lazy from mixedcog.models.results import MixedResults
lazy from mixedcog.results.events import with_finer_hazard
lazy from mixedcog.results.fitting import fit_model


class MixedModel(Model, GenericLikelihoodModel):
    """A mixed model, with statsmodels' methods. Build one with ``from_formula``."""

    def __init__(
        self, structure: Structure, rows: Rows | None = None, *more: Any, **unused: Any
    ) -> None:
        # statsmodels' constructor would copy the data and take the rank of the design.
        if not isinstance(structure, Structure):
            raise TypeError(
                f"Build the model from a formula: {type(self).__name__}.from_formula("
                '"mmse ~ age + (age|id)", data).'
            )
        Model.__init__(self, structure, rows)
        self.parameters  # noqa: B018  Two parameters of one name are an error here, not later.

    @classmethod
    def _from_formula(
        cls,
        formula: str,
        data: pd.DataFrame,
        observation: Observation,
        mixing: Mixing | None,
        score_range: Any,
        scale_formulas: Mapping[str, str],
        latent_scale: str = "residual",
        serial: Serial | None = None,
        event: Event | None = None,
        **options: Any,
    ) -> Self:
        mixing = Gaussian() if mixing is None else mixing
        if not isinstance(mixing, Mixing):
            raise TypeError(
                "mixing must be mixedcog.Gaussian(), mixedcog.MassPoints(K) or "
                f"mixedcog.LatentClasses(G); got {mixing!r}."
            )
        score_range = checked_range(score_range)
        extra = {**scale_formulas, **mixing.formulas(parse(formula)), **serial_formulas(serial)}
        extra |= event_formulas(event)
        design, rows = build(
            formula, data, extra=extra, force_intercept=isinstance(observation, Link), **options
        )
        structure = learn_structure(design, rows, observation, mixing, score_range, latent_scale)
        structure = with_levels(structure, rows, serial)
        if event is not None:
            structure, rows = with_event(structure, rows, event, data, options)
        if mixing.varying_part:
            rows.source = KeptData(Table(data).data)
        return cls(structure, rows)

    @property
    def endog(self) -> FloatArray | None:
        """The scores used, in the order of the data."""
        return self.in_input_order(self.scores) if self.has_data else None

    @property
    def exog(self) -> FloatArray | None:
        """The design of the common fixed effects, in the order of the data."""
        if not self.has_data:
            return None
        names = self.design.parts["fixed"].names
        columns = [names.index(name) for name in self.structure.common_names]
        return self.in_input_order(self.rows.matrices["fixed"][:, columns])

    @cached_property
    def data(self) -> SimpleNamespace:
        """The names that statsmodels' tools look for."""
        names, response = list(self.parameters.names), self.design.response_name
        return SimpleNamespace(xnames=names, param_names=names, cov_names=names, ynames=response)

    @numerical_work()
    def loglikeobs(self, params: Any) -> FloatArray:
        """Each subject's log-likelihood times its weight; minus infinity if impossible."""
        if (point := self.possible_point(params)) is None:
            return np.full(self.grouped.n_subjects, -np.inf)
        return self.objective().settled(point).loglik(point) * self.grouped.weights

    def _reported_jet(self, point: Point) -> tuple[Jet, FloatArray]:
        """The reported parameters, and the Jacobian of the free working ones in them."""
        jet = self.parameters.reported(Jet.variables(point.theta))
        return jet, np.linalg.inv(jet.jacobian[:, point.layout.free]).astype(float)

    @numerical_work()
    def score_obs(self, params: Any, **unused: Any) -> FloatArray:
        """The exact gradient of ``loglikeobs``, one row a subject."""
        point = self.point_of(params)
        scores = self.objective().settled(point).scores(point) * self.grouped.weights
        return scores[point.layout.free].T @ self._reported_jet(point)[1]

    def score(self, params: Any) -> FloatArray:
        """The exact gradient of ``loglike``."""
        return np.asarray(self.score_obs(params).sum(axis=0))

    @numerical_work()
    def hessian(self, params: Any) -> FloatArray:
        """The exact Hessian of ``loglike``."""
        point = self.point_of(params)
        _, _, gradient, hessian = self.objective().settled(point).evaluate(point)
        (jet, inverse), free = self._reported_jet(point), point.layout.free
        hessian = hessian - jet.curvature(gradient[free] @ inverse)
        return inverse.T @ hessian[free][:, free] @ inverse

    def information(self, params: Any) -> FloatArray:
        """The observed information."""
        return -self.hessian(params)

    def nloglikeobs(self, params: Any) -> FloatArray:
        """Minus ``loglikeobs``."""
        return -self.loglikeobs(params)

    def initialize(self) -> None:
        """Nothing: a model is ready once it is built."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            "This statsmodels method does not apply to a mixed model. Use fit(), and then "
            "predict, cov_params or t_test on its results."
        )

    predict = hessian_factor = expandparams = reduceparams = _refuse

    @explains_options
    def fit(
        self,
        start_params: Any = None,
        *,
        reml: bool = False,
        cov_type: str | None = None,
        maxiter: int = MAXITER,
        disp: bool = False,
    ) -> MixedResults:
        """Maximise the likelihood.

        Parameters
        ----------
        start_params : array, Series or dict, optional
            Values as in the results' ``params``. The fit then starts from there alone,
            with no search for a better maximum.
        reml : bool
            Use restricted maximum likelihood, and Satterthwaite's t and F tests, which are right
            in small samples. For the normal family, and the linear, sqrt and log links.
        cov_type : {"nonrobust", "robust", "rivals"}, optional
            ``"nonrobust"`` is the observed information, and ``"robust"`` a sandwich over
            subjects, which sampling weights get in its place. Both look at one maximum
            alone, so mass points and classes default to ``"rivals"``, which also allows
            for the other maxima that a new sample might prefer.
        maxiter : int
            The most Newton steps from one start.
        disp : bool
            Ignored; taken because other statsmodels models take it.

        Returns
        -------
        MixedResults
            With a warning if it did not converge, or if a boundary calls for action.
        """
        results = self.fit_quietly(start_params, reml=reml, cov_type=cov_type, maxiter=maxiter)
        results.warn()
        return results

    def fit_quietly(
        self,
        start_params: Any = None,
        *,
        reml: bool = False,
        cov_type: str | None = None,
        maxiter: int = MAXITER,
    ) -> MixedResults:
        """``fit`` with no warnings, for fits in a loop: check ``converged`` and ``findings``."""
        results = MixedResults(self, fit_model(self, start_params, cov_type, maxiter, reml))
        if results.converged and (finer := with_finer_hazard(self, results)):
            return finer.fit_quietly(results.params, reml=reml, cov_type=cov_type, maxiter=maxiter)
        return results
