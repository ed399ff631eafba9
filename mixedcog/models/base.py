"""What the two model classes share."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, Self

import numpy as np
import pandas as pd
from statsmodels.base.model import GenericLikelihoodModel

from mixedcog._progress import progress
from mixedcog._typing import FloatArray
from mixedcog.engine.climb import Maximum, fit_single
from mixedcog.engine.layout import Point
from mixedcog.engine.likelihood import Likelihood, choose_integrator
from mixedcog.engine.panel import Panel
from mixedcog.engine.search import Search, polish
from mixedcog.engine.threads import numerical_work
from mixedcog.formula import Design, Rows, build, parse
from mixedcog.mixing import Gaussian, Mixing
from mixedcog.models import checks
from mixedcog.models.coordinates import Coordinates
from mixedcog.models.options import explains_options
from mixedcog.models.parameters import Parameters
from mixedcog.models.structure import Structure
from mixedcog.numerics.jet import Jet
from mixedcog.observation.base import Observation
from mixedcog.observation.outcome import Outcome, checked_range

if TYPE_CHECKING:
    from mixedcog.results.results import MixedResults

_COV_TYPES = {"nonrobust": "nonrobust", "robust": "robust", "HC0": "robust", "rivals": "rivals"}


def outcome_of(design: Design, rows: Rows, score_range: tuple[float, float] | None) -> Outcome:
    """The response of some rows."""
    assert rows.y is not None
    repeats = (
        None if rows.weights is None or not design.freq_weights else rows.weights[rows.subject]
    )
    return Outcome(
        design.response_name,
        rows.y,
        rows.trials,
        design.response_levels,
        score_range,
        repeats,
        (rows.index, rows.positions),
    )


class MixedModel(GenericLikelihoodModel):
    """A mixed model of one score. Build one with ``from_formula``.

    Attributes
    ----------
    structure : Structure
        Everything but the data.
    parameters : Parameters
        The reported parameters.
    """

    title: ClassVar[str]

    def __init__(
        self, structure: Structure, rows: Rows | None = None, *more: Any, **unused: Any
    ) -> None:
        # statsmodels' constructor would copy the data and take the rank of the design.
        if not isinstance(structure, Structure):
            raise TypeError(
                f"Build the model from a formula: {type(self).__name__}.from_formula("
                '"mmse ~ age + (age|id)", data).'
            )
        self.structure, self._rows = structure, rows
        self.parameters = Parameters(structure)
        self._searches: dict[int, Search] = {}
        self._fitted_rules: Likelihood | None = None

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
        **options: Any,
    ) -> Self:
        mixing = Gaussian() if mixing is None else mixing
        if not isinstance(mixing, Mixing):
            raise TypeError(
                "mixing must be mixedcog.Gaussian(), mixedcog.MassPoints(K) or "
                f"mixedcog.LatentClasses(G); got {mixing!r}."
            )
        score_range = checked_range(score_range)
        extra = {**scale_formulas, **mixing.formulas(parse(formula))}
        design, rows = build(
            formula, data, extra=extra, force_intercept=observation.is_link, **options
        )
        return cls._from_rows(design, rows, observation, mixing, score_range, latent_scale)

    @classmethod
    def _from_rows(
        cls,
        design: Design,
        rows: Rows,
        observation: Observation,
        mixing: Mixing,
        score_range: tuple[float, float] | None,
        latent_scale: str,
    ) -> Self:
        random = design.parts["random"].names if mixing.has_gaussian_effects else []
        choose_integrator(observation, len(random))
        if latent_scale == "intercept" and (mixing.varying_part or "Intercept" not in random):
            raise ValueError(
                'latent_scale="intercept" needs Gaussian random effects with a random intercept. '
                'Add one, or use latent_scale="residual".'
            )
        checks.check_subjects(design, rows, mixing)
        checks.check_membership(design, rows)
        checks.check_proportions(design, rows, observation)
        with numerical_work():
            observation = observation.bind(outcome_of(design, rows, score_range))
            coordinates = Coordinates.learn(design, rows, observation, mixing)
        checks.check_random_effects(design, rows, observation)
        return cls(Structure(design, observation, mixing, coordinates, latent_scale), rows)

    def with_rows(self, rows: Rows, design: Design | None = None) -> Self:
        """The same model of other rows, which have the same coding: resampled or simulated."""
        structure = self.structure
        observation = structure.observation
        return self._from_rows(
            design or structure.design,
            rows,
            observation,
            structure.mixing,
            observation.score_range,
            structure.latent_scale,
        )

    def with_components(self, count: int) -> Self:
        """The same model with another number of points or classes. The two share their search."""
        mixing = self.structure.mixing.with_components(count)
        checks.check_subjects(self.structure.design, self.rows, mixing)
        other = type(self)(replace(self.structure, mixing=mixing), self.rows)
        other._searches = self._searches
        other.panel = self.panel
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.structure, self._rows)

    def __repr__(self) -> str:
        structure = self.structure
        parts = (repr(self.formula), structure.observation.label, structure.mixing.label)
        return f"<{type(self).__name__} {', '.join(parts)}>"

    # The data.

    @property
    def has_data(self) -> bool:
        """Whether the model still holds its rows."""
        return self._rows is not None

    @property
    def rows(self) -> Rows:
        """The rows used, in order of subject."""
        if self._rows is None:
            raise ValueError(
                "This needs the fitted data, which remove_data() took out. Pass new data where "
                "the method takes it, or refit the model."
            )
        return self._rows

    @cached_property
    def panel(self) -> Panel:
        """The rows as the engine takes them. Sampling weights are scaled to a mean of 1."""
        weights = self.rows.weights
        if weights is not None and self.structure.design.weights:
            weights = weights / weights.mean()
        with numerical_work():
            return self.structure.panel(self.rows, weights)

    def likelihood(self) -> Likelihood:
        """The engine's likelihood, with the last fit's quadrature rules if there was one."""
        if self._fitted_rules is None:
            return Likelihood(self.structure.observation, self.panel)
        return self._fitted_rules.fork()

    # What statsmodels expects of a model.

    @property
    def formula(self) -> str:
        """The formula, as typed."""
        return self.structure.design.formula

    @property
    def endog(self) -> FloatArray | None:
        """The scores used, in the order of the data."""
        return self._in_input_order(self.rows.y) if self.has_data else None

    @property
    def exog(self) -> FloatArray | None:
        """The design of the common fixed effects, in the order of the data."""
        if not self.has_data:
            return None
        names = self.structure.design.parts["fixed"].names
        columns = [names.index(name) for name in self.structure.common_names]
        return self._in_input_order(self.rows.matrices["fixed"][:, columns])

    def _in_input_order(self, values: FloatArray | None) -> FloatArray:
        assert values is not None
        return values[np.argsort(self.rows.positions)]

    @cached_property
    def data(self) -> SimpleNamespace:
        """The names that statsmodels' tools look for."""
        names = list(self.parameters.names)
        response = self.structure.design.response_name
        return SimpleNamespace(xnames=names, param_names=names, cov_names=names, ynames=response)

    def _point(self, params: Any) -> Point | None:
        names = self.parameters.names
        if isinstance(params, Mapping | pd.Series):
            if absent := [name for name in names if name not in params]:
                raise ValueError(f"The parameters lack {', '.join(absent)}.")
            params = [params[name] for name in names]
        values = np.asarray(params, dtype=float)
        if values.shape != (len(names),):
            raise ValueError(
                f"The model has {len(names)} parameters ({', '.join(names)}); got {values.size}."
            )
        with numerical_work():
            return self.parameters.working(values)

    def point_of(self, params: Any) -> Point:
        """The engine's parameters, from an array, Series or dict of the reported ones."""
        if (point := self._point(params)) is None:
            raise ValueError(
                "These parameters are impossible. They must be finite, with cuts that increase, "
                "positive scales, a positive semi-definite covariance, and masses that sum to "
                "under 1."
            )
        return point

    def loglikeobs(self, params: Any) -> FloatArray:
        """Each subject's log-likelihood times its weight; minus infinity if impossible."""
        if (point := self._point(params)) is None:
            return np.full(self.panel.n_subjects, -np.inf)
        with numerical_work():
            return self.likelihood().settled(point).mixed(point).loglik * self.panel.weights

    def _reported_jet(self, point: Point) -> tuple[Jet, FloatArray]:
        """The reported parameters, and the Jacobian of the free working ones in them."""
        jet = self.parameters.reported(Jet.variables(point.theta))
        return jet, np.linalg.inv(jet.jacobian[:, point.layout.free]).astype(float)

    def score_obs(self, params: Any, **unused: Any) -> FloatArray:
        """The exact gradient of ``loglikeobs``, one row a subject."""
        point = self.point_of(params)
        with numerical_work():
            scores = self.likelihood().settled(point).scores(point) * self.panel.weights
            return scores[point.layout.free].T @ self._reported_jet(point)[1]

    def score(self, params: Any) -> FloatArray:
        """The exact gradient of ``loglike``."""
        return np.asarray(self.score_obs(params).sum(axis=0))

    def hessian(self, params: Any) -> FloatArray:
        """The exact Hessian of ``loglike``."""
        point = self.point_of(params)
        free = point.layout.free
        with numerical_work():
            _, gradient, hessian = self.likelihood().settled(point).evaluate(point)
            jet, inverse = self._reported_jet(point)
            hessian = hessian - jet.curvature(gradient[free] @ inverse)
            return inverse.T @ hessian[free][:, free] @ inverse

    def information(self, params: Any) -> FloatArray:
        """The observed information."""
        return -self.hessian(params)

    def initialize(self) -> None:
        """Nothing: a model is ready once it is built."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            "This statsmodels method does not apply to a mixed model. Use fit(), and then "
            "predict, cov_params or t_test on its results."
        )

    predict = hessian_factor = expandparams = reduceparams = _refuse

    def nloglikeobs(self, params: Any) -> FloatArray:
        """Minus ``loglikeobs``."""
        return -self.loglikeobs(params)

    # Fitting.

    @explains_options
    def fit(
        self,
        start_params: Any = None,
        *,
        cov_type: str | None = None,
        maxiter: int = 300,
        disp: bool = False,
    ) -> MixedResults:
        """Maximise the likelihood.

        Parameters
        ----------
        start_params : array, Series or dict, optional
            Values as in the results' ``params``. The fit then climbs from there alone,
            with no search for a better maximum.
        cov_type : {"nonrobust", "robust", "rivals"}, optional
            ``"nonrobust"`` is the observed information, and ``"robust"`` a sandwich over
            subjects, which sampling weights get in its place. Both look at one maximum
            alone, so mass points and classes default to ``"rivals"``, which also allows
            for the other maxima that a new sample might prefer.
        maxiter : int
            The most Newton steps in one climb.
        disp : bool
            Ignored; taken because other statsmodels models take it.

        Returns
        -------
        MixedResults
            With a warning if it did not converge, or if a boundary calls for action.
        """
        results = self.fit_quietly(start_params, cov_type=cov_type, maxiter=maxiter)
        results.warn()
        return results

    def fit_quietly(
        self, start_params: Any = None, *, cov_type: str | None = None, maxiter: int = 300
    ) -> MixedResults:
        """``fit`` with no warnings, for fits in a loop: check ``converged`` and ``findings``."""
        from mixedcog.results.estimate import estimate
        from mixedcog.results.results import MixedResults

        if cov_type is not None and cov_type not in _COV_TYPES:
            raise ValueError(
                f'cov_type must be "nonrobust", "robust" or "rivals"; got {cov_type!r}.'
            )
        if self.structure.design.weights and cov_type == "nonrobust":
            raise ValueError(
                "Sampling weights need robust standard errors. Leave cov_type out or, if the "
                "weights count repeated subjects, pass them as freq_weights."
            )
        if not isinstance(maxiter, Integral) or maxiter < 0:
            raise ValueError(f"maxiter must be a whole number, 0 or more; got {maxiter!r}.")
        cov_type = _COV_TYPES[cov_type or "rivals"]
        with numerical_work():
            maximum, likelihood = self._maximise(start_params, int(maxiter))
            self._fitted_rules = likelihood
            # The results keep their own model, so that later fits of this one leave them alone.
            return MixedResults(copy.copy(self), estimate(self, maximum, likelihood, cov_type))

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin.__dict__ = dict(self.__dict__)
        return twin

    def _maximise(self, start_params: Any, limit: int) -> tuple[Maximum, Likelihood]:
        layout = self.structure.layout
        likelihood = Likelihood(self.structure.observation, self.panel)
        if start_params is not None:
            return polish(likelihood, self.point_of(start_params), limit), likelihood
        if layout.n_components == 1:
            return fit_single(likelihood, layout, limit), likelihood
        search = self._searches.setdefault(limit, Search(likelihood, layout, limit))
        sizes = range(search.size, layout.n_components)
        for _ in progress(sizes, f"Searching for {self.structure.mixing.label}"):
            search.advance()
        return search.result(layout.n_components)
