"""A structure with its rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.data import GroupedData
from mixedcog.engine.families import members_of
from mixedcog.engine.likelihood import Likelihood
from mixedcog.engine.objective import Objective
from mixedcog.formula import Design, Rows
from mixedcog.numerics.threads import numerical_work
from mixedcog.params.layout import Point
from mixedcog.params.parameters import Parameters
from mixedcog.spec.checks import check_subjects
from mixedcog.spec.learn import learn_structure
from mixedcog.spec.structure import Structure


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """All that a fit starts from. ``kept_rows`` is None once the data has been removed."""

    #: The class of a loaded fit's model, for a link and for a family. Each enters itself.
    classes: ClassVar[dict[str, type[Model]]] = {}

    structure: Structure
    kept_rows: Rows | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.structure, self.kept_rows)

    def __repr__(self) -> str:
        structure = self.structure
        parts = (repr(self.formula), structure.observation.label, structure.mixing.label)
        return f"<{type(self).__name__} {', '.join(parts)}>"

    @property
    def design(self) -> Design:
        """The coding of its formulas."""
        return self.structure.design

    @property
    def formula(self) -> str:
        """The formula, as typed."""
        return self.design.formula

    @property
    def parameters(self) -> Parameters:
        """The reported parameters."""
        return self.structure.parameters

    @property
    def has_data(self) -> bool:
        """Whether it still holds its rows."""
        return self.kept_rows is not None

    @property
    def rows(self) -> Rows:
        """The rows used, in order of subject."""
        if self.kept_rows is None:
            raise ValueError(
                "This needs the fitted data, which remove_data() took out. Pass new data where "
                "the method takes it, or refit the model."
            )
        return self.kept_rows

    @property
    def scores(self) -> FloatArray:
        """The scores of those rows."""
        return self.structure.scores_in(self.rows)

    @cached_property
    def grouped(self) -> GroupedData:
        """The rows as the engine takes them. Sampling weights are scaled to a mean of 1."""
        weights = self.rows.weights
        if weights is not None and self.design.weights:
            weights = weights / weights.mean()
        with numerical_work():
            return self.structure.data(self.rows, weights)

    @cached_property
    def unit(self) -> IntArray:
        """Each row's place among the subjects of ``grouped``, which may be families."""
        return members_of(self.grouped).subject[self.rows.subject]

    @property
    def repeats(self) -> FloatArray:
        """How many subjects each stands for: a frequency weight, and otherwise 1."""
        return np.ones(self.grouped.n_subjects) if self.design.weights else self.grouped.weights

    @property
    def weight_noise(self) -> FloatArray:
        """The SD of each subject's weight over resamples, where repeats are drawn one by one."""
        return self.grouped.weights / np.sqrt(self.repeats)

    def objective(self) -> Objective:
        """The log-likelihood, on the coarsest rules."""
        structure = self.structure
        selected = (part.selection(self.grouped, self.rows, structure) for part in structure.parts)
        divisors = [(-1.0, Likelihood.of(data)) for data in selected if data is not None]
        return Objective(((1.0, Likelihood.of(self.grouped)), *divisors))

    def with_structure(self, **changes: Any) -> Self:
        """The same rows, under a structure with some fields changed."""
        return type(self)(replace(self.structure, **changes), self.kept_rows)

    def with_rows(self, rows: Rows, design: Design | None = None) -> Self:
        """The same model of other rows, which have the same coding: resampled or simulated."""
        old = self.structure
        options = old.mixing, old.observation.score_range, old.latent_scale
        structure = learn_structure(design or old.design, rows, old.observation, *options)
        return type(self)(
            replace(structure, parts=tuple(x.relearnt(rows) for x in old.parts)), rows
        )

    def with_components(self, count: int) -> Self:
        """The same model with another number of points or classes."""
        mixing = self.structure.mixing.with_components(count)
        check_subjects(self.design, self.rows, mixing)
        return self.with_structure(mixing=mixing)

    def in_input_order(self, by_row: FloatArray) -> FloatArray:
        """Values for the rows used, in the order of the user's data."""
        return by_row[np.argsort(self.rows.positions)]

    def possible_point(self, params: Any) -> Point | None:
        """``point_of``, or None if the parameters are impossible."""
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
        if (point := self.possible_point(params)) is None:
            raise ValueError(
                "These parameters are impossible. They must be finite, with cuts that increase, "
                "positive scales, a positive semi-definite covariance, and masses that sum to "
                "under 1."
            )
        return point
