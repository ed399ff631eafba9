"""Hazard ratios, and a subject's risk of the event."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog._typing import FloatArray
from mixedcog._warn import warn
from mixedcog.engine.data import GroupedData
from mixedcog.engine.likelihood import Likelihood
from mixedcog.formula.follow_up import FollowUp
from mixedcog.formula.history import one_subject
from mixedcog.formula.table import Table
from mixedcog.numerics.threads import numerical_work
from mixedcog.results.estimand import Estimand, intervals, normal_quantile
from mixedcog.results.fit import Fit
from mixedcog.results.subjects import conditioned
from mixedcog.spec.event.part import EventPart, event_of, without_hazards
from mixedcog.spec.event.paths import chunks_of
from mixedcog.spec.event.reading import Subjects, follow_up_of
from mixedcog.spec.model import Model

# The nodes in time are checked on this many subjects, against this error for each.
_CHECKED, _TOLERANCE = 1000, 1e-5
_FINEST = 8


def event_part(fit: Fit, what: str) -> EventPart:
    """The event of a joint model; an error for any other."""
    if (part := event_of(fit.structure.parts)) is None:
        raise ValueError(
            f"{what} needs a joint model. Fit with "
            'event=mixedcog.Event("Surv(exit, status) ~ sex", time="t").'
        )
    return part


def with_finer_hazard[AnyModel: Model](model: AnyModel, fit: Fit) -> AnyModel | None:
    """The model with twice the nodes in time, if that moves the log-likelihood of its fit."""
    part = event_of(model.structure.parts)
    if part is None or (follow_up := model.rows.follow_up) is None:
        return None
    finer = replace(part, baseline=replace(part.baseline, fineness=2 * part.baseline.fineness))
    n, structure = len(follow_up.counts), model.structure
    some = np.unique(np.linspace(0, n - 1, min(n, _CHECKED)).astype(np.intp))
    data, follow_up = fit.in_groups.grouped.take(some), follow_up.take(some)
    rows = replace(model.rows, follow_up=follow_up)
    with numerical_work():
        refined = (*without_hazards(data).blocks, *finer.blocks(structure, follow_up))
        if (finer_data := replace(data, blocks=refined)).n_rows == data.n_rows:
            return None
        # The error over the random effects is all but the same in the two, and cancels.
        errors = np.zeros(len(some))
        for sign, own, whole in ((1, finer, finer_data), (-1, part, data)):
            errors += sign * Likelihood.of(whole).mixed(fit.point).loglik
            if entered := own.selection(data, rows, structure):
                errors -= sign * Likelihood.of(entered).mixed(fit.point).loglik
    doubt = 2 * errors.std() * np.sqrt(len(some) * (1 - len(some) / n))
    if abs(errors.sum()) - doubt <= _TOLERANCE * max(len(some), 500):
        return None
    if finer.baseline.fineness > _FINEST:
        raise ValueError(
            "The hazard changes too abruptly between visits to be summed accurately. If a term "
            f"jumps with {part.option.time}, make it a column of the data, which keeps its last "
            "value. Otherwise use fewer knots or classes."
        )
    return model.with_structure(parts=tuple(finer if x is part else x for x in structure.parts))


def hazard_ratios(fit: Fit, alpha: float = 0.05) -> pd.DataFrame:
    """The hazard ratio of each covariate of the event, and of the level and its slope.

    Those of the level and the slope are for one unit of the fixed effects, and the covariates'
    are at a given level. With competing causes they are cause-specific.

    Returns
    -------
    DataFrame
        ``hazard_ratio``, ``ci_lower``, ``ci_upper`` and ``p``, named as in ``params``.
    """
    part = event_part(fit, "hazard_ratios")
    where = fit.parameters.where(*(x for cause in part.causes for x in part.ratio_groups(cause)))
    logs, errors = fit.estimate.params[where], fit.params_errors[where]
    with np.errstate(over="ignore"):
        ratios = np.exp(np.c_[logs, intervals(logs, errors, ["location"], alpha)])
    table = pd.DataFrame(ratios, fit.params_index[where], ["hazard_ratio", "ci_lower", "ci_upper"])
    return table.assign(p=fit.pvalues.to_numpy()[where])


def _risks(
    fit: Fit, part: EventPart, scores: GroupedData, follow_up: FollowUp, horizon: float
) -> Estimand:
    """The chance of no event and of each cause, (1 + causes, n), from each subject's ``exit``.

    Each is a sum of likelihoods: of the scores with no event to the end, or with one at a node.
    """
    structure, point, n, at = fit.structure, fit.point, scores.n_subjects, follow_up.exit
    nodes, count = part.nodes(structure, follow_up, at, at + horizon), len(part.causes)
    subject = np.r_[np.arange(n), np.tile(nodes.subject, count)]
    cause = np.repeat(np.arange(1 + count), [n, *[len(nodes.time)] * count])
    exit = np.r_[at + horizon, np.tile(nodes.time, count)]
    fates = replace(follow_up.take(subject), exit=exit, cause=cause)
    data = scores.take(subject)
    data = replace(data, blocks=(*data.blocks, *part.blocks(structure, fates)))
    likelihood = Likelihood.of(data).settled(point, strict=fit.converged)
    logs = likelihood.mixed(point).loglik + np.log(np.r_[np.ones(n), np.tile(nodes.weight, count)])
    top = np.full(n, -np.inf)
    np.maximum.at(top, subject, logs)
    weights = np.exp(logs - top[subject])
    weights /= np.bincount(subject, weights)[subject]

    def by_fate(values: FloatArray) -> FloatArray:
        return (
            np.bincount(cause * n + subject, values, (1 + count) * n).reshape(-1, n).astype(float)
        )

    value, moved = (
        by_fate(weights),
        np.array([by_fate(x) for x in likelihood.scores(point) * weights]),
    )
    return Estimand(value, moved - value * moved.sum(axis=1, keepdims=True))


def _landmarks(part: EventPart, subjects: Subjects, follow_up: FollowUp, at: Any) -> FloatArray:
    time = part.option.time
    if at is None and time is None:
        raise ValueError(
            f"Give at=, the time on the axis of {part.option.surv.exit!r} until which the subject "
            "is known to be free of the event."
        )
    if at is None:
        return np.asarray(follow_up.columns[str(time)])[follow_up.starts + follow_up.counts - 1]
    if isinstance(at, str):
        return subjects.numbers(at)
    if np.ndim(at) or np.asarray(at).dtype.kind not in "iuf" or not np.isfinite(at):
        raise ValueError(f"at must be one time, or a column with one for each subject; got {at!r}.")
    return np.full(len(subjects.ids), float(at))


def predict_event(
    fit: Fit, history: Any, at: float | str | None = None, horizon: Any = None, alpha: float = 0.05
) -> pd.DataFrame:
    """Each subject's risk of the event, given their scores so far and no event yet.

    Parameters
    ----------
    history : DataFrame
        Visits, with ids, scores and covariates. One subject's need no id. Visits after ``at``,
        and the event's own columns, are not read.
    at : float or str, optional
        The time until which they are free of the event, or a column that holds each one's. By
        default their last visit.
    horizon : float or sequence of float
        How far beyond ``at`` to look, in the units of the event's times.
    alpha : float
        The intervals cover ``1 - alpha``. They allow for the parameters' uncertainty.

    Returns
    -------
    DataFrame
        ``at``, ``risk``, ``se``, ``ci_lower``, ``ci_upper`` and ``survival``, which is the chance
        of no event of any cause. It has a row for each subject, and for each horizon and cause
        if there are several. A subject with no score by ``at`` has NaN.

    Examples
    --------
    >>> results.predict_event(patient, at=80, horizon=5)  # doctest: +SKIP
    """
    part, design = event_part(fit, "predict_event"), fit.structure.design
    normal_quantile(alpha)
    horizons = np.atleast_1d(horizon)
    is_valid = horizons.ndim == 1 and horizons.size and horizons.dtype.kind in "iuf"
    if not (is_valid and np.isfinite(horizons).all() and (horizons > 0).all()):
        raise ValueError(
            "horizon must be a positive length of time, or a list of them, in the units of "
            f"{part.option.surv.exit!r}; got {horizon!r}."
        )
    assert design.group is not None
    history = one_subject(design, history, fit.model.rows if fit.model.has_data else None)
    visits, time = design.rows(history, groups=True), part.option.time
    if not len(visits.ids):
        lacking = ", ".join(visits.dropped_by_column) or "any row"
        raise ValueError(f"history has no complete visit: it lacks {lacking}.")
    subjects = Subjects(Table(history), design.group, visits.ids)
    landmarks = _landmarks(part, subjects, follow_up_of(visits, design, time), at)
    _check_times(part, landmarks, float(horizons.max()))
    is_past = ~np.isnan(landmarks[visits.subject])
    if time is not None:
        slack = 1e-9 * part.baseline.span
        is_past &= np.asarray(visits._columns[time]) <= landmarks[visits.subject] + slack
    if not is_past.any():
        raise ValueError(
            f"history has no visit by at={at!r}. Check that it is on the axis of {time}."
        )
    past = history.iloc[np.sort(visits.positions[is_past])]
    past = past.drop(columns={part.option.surv.status} - set(design.variables), errors="ignore")
    rows, likelihood = conditioned(fit, past)
    seen, scores = design.rows(past, groups=True), without_hazards(likelihood.data)
    follow_up = follow_up_of(seen, design, time).take(seen.ids.get_indexer(rows.ids))
    where = visits.ids.get_indexer(rows.ids)
    follow_up = replace(follow_up, entry=landmarks[where], exit=landmarks[where])

    found = np.full((2, len(visits.ids), len(horizons), 1 + len(part.causes)), np.nan)
    with numerical_work():
        for some in chunks_of(len(where), 1000):
            for k, length in enumerate(horizons.tolist()):
                risks = _risks(fit, part, scores.take(some), follow_up.take(some), length)
                found[:, where[some], k] = risks.value.T, fit.standard_errors(risks).T
    risk, se = found[..., 1:].reshape(2, -1)
    index = pd.MultiIndex.from_product(
        [visits.ids, horizons, part.causes], names=[design.group, "horizon", "cause"]
    )
    unused = ["horizon"] * (not np.ndim(horizon)) + ["cause"] * (len(part.causes) == 1)
    lower, upper = intervals(np.clip(risk, 1e-12, 1 - 1e-12), se, ["share"], alpha).T
    columns = {
        "at": np.repeat(landmarks, len(horizons) * len(part.causes)),
        "risk": risk,
        "se": se,
        "ci_lower": np.minimum(lower, risk),
        "ci_upper": np.maximum(upper, risk),
        "survival": np.repeat(found[0, ..., 0].ravel(), len(part.causes)),
    }
    return pd.DataFrame(columns, index.droplevel(unused))


def _check_times(part: EventPart, at: FloatArray, horizon: float) -> None:
    baseline, known = part.baseline, at[~np.isnan(at)]
    if baseline.kind == "weibull" and (known < 0).any():
        raise ValueError(f"A Weibull baseline counts from time 0, so at cannot be {known.min():g}.")
    margin, (first, last) = 0.25 * baseline.span, baseline.knots[[0, -1]]
    if (known < first - margin).any() or (known + horizon > last + margin).any():
        warn(
            f"Predicting the event from {known.min():.4g} to {known.max() + horizon:.4g}, well "
            f"outside the fitted follow-up ({first:.4g} to {last:.4g}). The data say little about "
            "the hazard there; check the units of at and horizon.",
            ValueWarning,
        )
