"""Prediction of scores, latent levels and probabilities."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.panel import Panel
from mixedcog.engine.threads import numerical_work, thread_map
from mixedcog.formula.history import needs_matching
from mixedcog.results.bands import PredictionResults
from mixedcog.results.conditional import Conditional, find_subjects
from mixedcog.results.marginal import Linearised, Population
from mixedcog.results.quantities import Quantity, quantity_of
from mixedcog.results.subjects import Subjects
from mixedcog.results.targets import (
    LEVELS,
    Targets,
    chunks,
    component_number,
    needed_parts,
    warn_outside,
)


class Prediction(Subjects):
    """Predictions for the population, a typical subject and known subjects."""

    def predict(
        self,
        newdata: Any = None,
        which: str = "mean",
        level: str = "population",
        history: Any = None,
        component: str | int | None = None,
    ) -> Any:
        """Predict the score, the latent level or each score's probability.

        Parameters
        ----------
        newdata : DataFrame or dict, optional
            The columns that the prediction depends on, and the ids for ``level="subject"``
            (unless ``history`` is of one subject). By default the rows of ``history``, or
            else the fitted rows.
        which : {"mean", "latent", "prob"}
            The expected score in points, the linear predictor, or a column for each score.
        level : {"population", "typical", "subject"}
            Averaged over the random effects; at the median of the latent level; or averaged
            over what each subject's scores say about their effects.
        history : DataFrame, optional
            Visits, with ids and scores, to use in place of the fitted ones. One subject's
            need no id. Implies ``level="subject"``.
        component : str or int, optional
            One class or mass point, as ``"class2"`` or 2.

        Returns
        -------
        Series, or DataFrame for ``which="prob"``
            With the index of ``newdata``, and NaN where a row lacks a needed value.

        Examples
        --------
        >>> results.predict({"age": [70, 80], "educ": 1})  # doctest: +SKIP
        """
        return self._predict(newdata, which, level, history, component, False).predicted_mean

    def get_prediction(
        self,
        newdata: Any = None,
        which: str = "mean",
        level: str = "population",
        history: Any = None,
        component: str | int | None = None,
    ) -> PredictionResults:
        """``predict``, with standard errors and bands: call ``summary_frame()`` on the result.

        The bands are for the expected value, by the delta method, and not for a single score.
        At ``level="subject"`` they also allow for what the subject's scores leave unknown
        about their random effects.
        """
        return self._predict(newdata, which, level, history, component, True)

    def _predict(
        self,
        newdata: Any,
        which: str,
        level: str,
        history: Any,
        component: str | int | None,
        errors: bool,
    ) -> PredictionResults:
        structure = self.structure
        allowed = LEVELS if history is None else ("population", "subject")
        if not isinstance(level, str) or level not in allowed:
            raise ValueError(
                'level must be "population", "typical" or "subject", and history= implies '
                f'"subject"; got {level!r}.'
            )
        level = level if history is None else "subject"
        quantity, number = quantity_of(self, which), component_number(structure, component)
        name = f"{level} {quantity.name}"
        if number is not None:
            name += f", {structure.mixing.component_names[number]}"
        if level == "subject" and not structure.random_names and len(self.point.means) == 1:
            level = "population"  # Subjects do not differ.

        with numerical_work():
            newdata = history if newdata is None else newdata
            if level == "subject":
                targets, values, se = self._for_subjects(quantity, newdata, history, number, errors)
            else:
                targets = self._targets(quantity, newdata, level, number)
                values, se = self._by_chunk(
                    lambda rows: self._marginal(
                        quantity, targets.panel.take(rows), level, number, errors
                    ),
                    quantity,
                    targets,
                    errors,
                )
        trials = targets.panel.scores.trials
        limits = quantity.limits(None if trials is None else targets.scatter(trials[None]))
        return PredictionResults(name, targets.index, quantity.columns, values, se, limits)

    def _targets(
        self,
        quantity: Quantity,
        newdata: Any,
        level: str,
        component: int | None,
        groups: bool = False,
    ) -> Targets:
        if newdata is None:
            return Targets.fitted(self.model.rows, self.model.panel)
        targets = Targets.new(quantity, newdata, needed_parts(quantity, level, component), groups)
        warn_outside(self.structure.design, targets.source.frame)
        return targets

    def _marginal(
        self, quantity: Quantity, panel: Panel, level: str, component: int | None, derivatives: bool
    ) -> Linearised:
        """A population or typical prediction, on the reported scale."""
        population = Population(panel, self.point, component)
        predict = population.typical if level == "typical" else population.average
        value, jacobian = predict(quantity, derivatives)
        return Linearised(
            quantity.reported(value, self.estimate.theta),
            None if jacobian is None else quantity.reported_jacobian(value, jacobian),
        )

    def _by_chunk(
        self,
        predict: Callable[[slice], Linearised],
        quantity: Quantity,
        targets: Targets,
        errors: bool,
    ) -> tuple[FloatArray, FloatArray | None]:
        """Values and standard errors in the order of the answer, a run of rows at a time."""
        answer = np.full((1 + errors, quantity.width, len(targets.index)), np.nan)

        def fill(rows: slice) -> None:
            value, jacobian = predict(rows)
            answer[0][:, targets.slots[rows]] = value
            if jacobian is not None:
                se = self.standard_errors(jacobian.reshape(len(jacobian), -1).T)
                answer[1][:, targets.slots[rows]] = se.reshape(value.shape)

        layout = self.structure.layout
        cells = quantity.width * (layout.n_components + errors * layout.size // 8)
        thread_map(fill, chunks(targets.panel.n_rows, cells))
        return answer[0], answer[1] if errors else None

    def _for_subjects(
        self, quantity: Quantity, newdata: Any, history: Any, component: int | None, errors: bool
    ) -> tuple[Targets, FloatArray, FloatArray | None]:
        known, likelihood = self.conditioned(history)
        group = self.structure.design.group
        if group is None:
            if newdata is not history:
                raise ValueError('level="subject" on new data needs a model with groups=.')
            has_ids = True
        else:
            is_implied = history is not None and len(known.ids) == 1
            has_ids = not is_implied or needs_matching(group, history, newdata)
        targets = self._targets(quantity, newdata, "subject", component, groups=has_ids)
        subject = targets.subject * has_ids
        if has_ids and newdata is not None:
            source = "The fitted data" if history is None else "history"
            subject = find_subjects(targets.source.ids, known.ids, group, source)[subject]
        if not len(subject):
            nothing = targets.scatter(np.empty((quantity.width, 0)))
            return targets, nothing, nothing
        conditional = Conditional(quantity, targets.panel, subject, likelihood, component)
        if not errors:
            return targets, targets.scatter(conditional.moments(self.point)[0]), None
        mean, se = conditional.with_errors()
        return targets, targets.scatter(mean), targets.scatter(se)
