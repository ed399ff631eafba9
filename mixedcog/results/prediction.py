"""Prediction of scores, latent levels and probabilities."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.data import GroupedData
from mixedcog.formula.history import needs_matching
from mixedcog.numerics.threads import numerical_work, thread_map
from mixedcog.results.bands import PredictionResults
from mixedcog.results.conditional import Conditional, find_subjects
from mixedcog.results.estimand import Estimand
from mixedcog.results.fit import Fit
from mixedcog.results.group_effects import in_groups
from mixedcog.results.marginal import Marginal
from mixedcog.results.quantities import Quantity, quantity_of
from mixedcog.results.subjects import conditioned
from mixedcog.results.survivors import (
    among_survivors,
    among_whom,
    read_among,
    surviving,
    survivor_parts,
)
from mixedcog.results.targets import (
    LEVELS,
    Targets,
    chunks,
    component_number,
    needed_parts,
    warn_outside,
)
from mixedcog.spec.event.option import EVENT_TIME


def predict(
    fit: Fit,
    newdata: Any = None,
    which: str = "mean",
    level: str = "population",
    history: Any = None,
    component: str | int | None = None,
    *,
    among: str = "everyone",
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
    among : {"everyone", "survivors"}
        In a joint model: a cohort that nobody leaves, or those still free of the event at
        each row's time.

    Returns
    -------
    Series, or DataFrame for ``which="prob"``
        With the index of ``newdata``, and NaN where a row lacks a needed value.

    Examples
    --------
    >>> results.predict({"age": [70, 80], "educ": 1})  # doctest: +SKIP
    """
    return _predict(fit, newdata, which, level, history, component, among, False).predicted_mean


def get_prediction(
    fit: Fit,
    newdata: Any = None,
    which: str = "mean",
    level: str = "population",
    history: Any = None,
    component: str | int | None = None,
    *,
    among: str = "everyone",
) -> PredictionResults:
    """``predict``, with standard errors and bands: call ``summary_frame()`` on the result.

    The bands are for the expected value, by the delta method, and not for a single score.
    At ``level="subject"`` they also allow for what the subject's scores leave unknown
    about their random effects.
    """
    return _predict(fit, newdata, which, level, history, component, among, True)


def _predict(
    fit: Fit,
    newdata: Any,
    which: str,
    level: str,
    history: Any,
    component: str | int | None,
    among: str,
    errors: bool,
) -> PredictionResults:
    structure = fit.structure
    allowed = LEVELS if history is None else ("population", "subject")
    if not isinstance(level, str) or level not in allowed:
        raise ValueError(
            'level must be "population", "typical" or "subject", and history= implies '
            f'"subject"; got {level!r}.'
        )
    level = level if history is None else "subject"
    quantity, number = quantity_of(fit, which), component_number(structure, component)
    survivors = read_among(fit, among)
    if survivors and level == "typical":
        raise ValueError('among="survivors" needs level="population" or "subject".')
    name = f"{level} {quantity.name}{among_whom(fit, survivors)}"
    if number is not None:
        name += f", {structure.mixing.component_names[number]}"
    if level == "subject" and not structure.has_effects:
        level = "population"  # Subjects do not differ.

    with numerical_work():
        newdata = history if newdata is None else newdata
        if level == "subject":
            targets, values, se = _for_subjects(
                fit, quantity, newdata, history, number, errors, survivors
            )
        elif survivors:
            targets = _targets(fit, quantity, newdata, level, number, more=survivor_parts(fit))
            values, se = by_chunk(
                fit,
                lambda rows: among_survivors(quantity, targets, rows, number, errors)[0],
                quantity,
                targets,
                errors,
            )
        else:
            targets = _targets(fit, quantity, newdata, level, number)
            values, se = by_chunk(
                fit,
                lambda rows: marginal_estimand(
                    fit, quantity, targets.data.take(rows), level, number, errors
                ),
                quantity,
                targets,
                errors,
            )
    trials = targets.response.trials
    limits = quantity.limits(None if trials is None else targets.scatter(trials[None]))
    return PredictionResults(name, targets.index, quantity.columns, values, se, limits)


def _targets(
    fit: Fit,
    quantity: Quantity,
    newdata: Any,
    level: str,
    component: int | None,
    groups: bool = False,
    more: Sequence[str] = (),
) -> Targets:
    if newdata is None:
        return Targets.fitted(fit.model)
    parts = list(dict.fromkeys([*needed_parts(quantity, level, component), *more]))
    targets = Targets.new(quantity, newdata, parts, groups)
    warn_outside(fit.structure.design, targets.source.frame)
    return targets


def marginal_estimand(
    fit: Fit,
    quantity: Quantity,
    data: GroupedData,
    level: str,
    component: int | None,
    derivatives: bool,
) -> Estimand:
    """A population or typical prediction, on the reported scale."""
    marginal = Marginal(data, fit.point, component)
    found = (marginal.typical if level == "typical" else marginal.average)(quantity, derivatives)
    return quantity.reported(found, fit.point)


def by_chunk(
    fit: Fit,
    estimand_of: Callable[[slice], Estimand],
    quantity: Quantity,
    targets: Targets,
    errors: bool,
) -> tuple[FloatArray, FloatArray | None]:
    """Values and standard errors in the order of the answer, a run of rows at a time."""
    answer = np.full((1 + errors, quantity.width, len(targets.index)), np.nan)

    def fill(rows: slice) -> None:
        found = estimand_of(rows)
        answer[0][:, targets.slots[rows]] = found.value
        if errors:
            answer[1][:, targets.slots[rows]] = fit.standard_errors(found)

    layout = fit.structure.layout
    cells = quantity.width * (layout.n_components + errors * layout.size // 8)
    thread_map(fill, chunks(len(targets.slots), cells))
    return answer[0], answer[1] if errors else None


def _for_subjects(
    fit: Fit,
    quantity: Quantity,
    newdata: Any,
    history: Any,
    component: int | None,
    errors: bool,
    survivors: bool,
) -> tuple[Targets, FloatArray, FloatArray | None]:
    known, likelihood = conditioned(fit, history)
    group = fit.structure.design.group
    if group is None:
        if newdata is not history:
            raise ValueError('level="subject" on new data needs a model with groups=.')
        has_ids = True
    else:
        is_implied = history is not None and len(known.ids) == 1
        has_ids = not is_implied or needs_matching(group, history, newdata)
    targets = _targets(
        fit, quantity, newdata, "subject", component, has_ids, [EVENT_TIME] * survivors
    )
    subject = targets.subject * has_ids
    if has_ids and newdata is not None:
        source = "The fitted data" if history is None else "history"
        subject = find_subjects(targets.source.ids, known.ids, group, source)[subject]
    if not len(subject):
        nothing = targets.scatter(np.empty((quantity.width, 0)))
        return targets, nothing, nothing
    data = in_groups(fit, targets, known, subject)
    if survivors:
        likelihood = surviving(fit, known, likelihood, subject, targets)
        subject = np.arange(len(subject))
    conditional = Conditional(quantity, data, subject, likelihood, component)
    if not errors:
        return targets, targets.scatter(conditional.moments(fit.point)[0]), None
    mean, se = conditional.with_errors()
    return targets, targets.scatter(mean), targets.scatter(se)
