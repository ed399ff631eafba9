"""Whether fits can be compared at all: sound, and of the same scores."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from mixedcog._typing import FloatArray, IntArray
from mixedcog._warn import warn
from mixedcog.comparison.events import check_same_event
from mixedcog.formula import Rows
from mixedcog.models.base import MixedModel
from mixedcog.models.results import MixedResults
from mixedcog.results.one_test import each_test

#: Positions in two fits' rows, such that the rows at the same place are the same visit.
Pairing = tuple[IntArray, IntArray]


def refuse_sampling_weights(model: MixedModel, name: object) -> None:
    """Raise if the model's likelihood is only a pseudo-likelihood."""
    if column := model.structure.design.weights:
        raise ValueError(
            f"{name!r} has sampling weights ({column!r}), under which likelihood ratios, AIC and "
            "BIC are not valid. Use wald_test, or compare unweighted fits; if the weights count "
            "repeated subjects, pass them as freq_weights."
        )


def check_comparable(fits: Mapping[Any, MixedResults]) -> list[Pairing]:
    """Pair the first fit's rows with each other fit's, or raise. Warn of unconverged fits."""
    for name, fit in fits.items():
        refuse_sampling_weights(fit.model, name)
        if not fit.model.has_data:
            raise ValueError(
                f"{name!r} has lost its data to remove_data(), so there is no telling whether "
                "the fits used the same rows. Compare before removing the data, or refit."
            )
    first, *others = fits
    for name in others:
        check_same_event(fits[first], fits[name], f"{first!r} and {name!r}")
    pairings = [_pair(fits[first], fits[name], f"{first!r} and {name!r}") for name in others]
    for name, pairing in zip(others, pairings, strict=True):
        _check_reml(fits[first], fits[name], pairing, f"{first!r} and {name!r}")
    if failed := [repr(name) for name, fit in fits.items() if not fit.converged]:
        warn(
            f"{', '.join(failed)} did not converge, so this comparison is not reliable. The "
            "summary of each fit says what to try.",
            ConvergenceWarning,
        )
    return pairings


def _check_reml(first: MixedResults, second: MixedResults, pairing: Pairing, names: str) -> None:
    """Raise unless restricted likelihoods are of the same contrasts of the scores."""
    if not (first.reml or second.reml):
        return
    if first.reml != second.reml:
        raise ValueError(
            f"Only one of {names} was fitted by REML, so their likelihoods cannot be compared. "
            "Refit both with reml=False."
        )
    designs, scales = [], set()
    for fit, order in zip((first, second), pairing, strict=True):
        part, observation = fit.structure.design.parts["fixed"], fit.structure.observation
        free = fit.model.rows.matrices["fixed"][order][:, ~np.isin(part.names, part.penalised)]
        designs.append(free)
        scales.add("linear" if observation.name == "normal" else observation.name)
    if designs[0].shape == designs[1].shape and len(scales) == 1:
        # Another order or origin of the columns is the same design; another unit is not.
        change = np.linalg.lstsq(designs[0], designs[1])[0]
        is_spanned = np.allclose(
            designs[0] @ change, designs[1], atol=1e-7 * abs(designs[1]).max(initial=0)
        )
        if is_spanned and abs(np.linalg.slogdet(change)[1]) < 1e-6:
            return
    raise ValueError(
        f"{names} were fitted by REML, but their fixed effects or links differ, so their "
        "likelihoods cannot be compared. Refit both with reml=False, or use f_test."
    )


def _pair(first: MixedResults, second: MixedResults, names: str) -> Pairing:
    fits = first, second
    if set(first.structure.design.tests) != set(second.structure.design.tests):
        left = " and ".join(fit.structure.design.response_name for fit in fits)
        raise ValueError(
            f"{names} model different outcomes, {left}, so their likelihoods cannot be compared. "
            "Put the same tests on the left of both formulas."
        )
    if first.nobs != second.nobs:
        missing = first.estimate.dropped_by_column.keys() ^ second.estimate.dropped_by_column.keys()
        cause = f" (values are missing in {', '.join(sorted(missing))})" if missing else ""
        raise ValueError(
            f"{names} were fitted to different rows, {first.nobs:,} and {second.nobs:,}{cause}. "
            "Fit both to the same rows, for example after data.dropna(subset=[...])."
        )
    a, b = first.model.rows, second.model.rows
    at_a, at_b = _visits(a, b), _visits(b, a)

    def agree(left: FloatArray, right: FloatArray) -> bool:
        return left.shape == right.shape and bool(np.allclose(left, right, rtol=1e-6, atol=0))

    # The usual case: one table, whatever has become of its covariates and ids.
    labels = a.index[a.positions[at_a]], b.index[b.positions[at_b]]
    keys_a, keys_b = _outcome(first, b)[:, at_a], _outcome(second, a)[:, at_b]
    if agree(keys_a, keys_b) and labels[0].equals(labels[1]):
        return at_a, at_b

    # Otherwise a visit is known by its content.
    groups = {fit.structure.design.group for fit in fits}
    shared = [x for x in first.structure.design.variables if x in second.structure.design.variables]
    if len(groups) == 1 and None not in groups and (a.weights is None) == (b.weights is None):
        shared += filter(None, groups)
    orders, sorted_keys = [], []
    for fit, at, outcome in zip(fits, (at_a, at_b), (keys_a, keys_b), strict=True):
        own = [x for x in fit.structure.design.variables if x not in shared]
        keys = np.vstack([outcome, *(_ranks(fit.model.rows.frame[x])[at] for x in shared + own)])
        order = np.lexsort(keys[::-1])
        orders.append(at[order])
        sorted_keys.append(keys[: len(keys) - len(own), order])
    if agree(*sorted_keys):
        return orders[0], orders[1]

    outcomes = [fit.structure.design.response_name for fit in fits]
    if outcomes[0] != outcomes[1] and not agree(sorted_keys[0][0], sorted_keys[1][0]):
        raise ValueError(
            f"{names} model different outcomes, {outcomes[0]} and {outcomes[1]}, so their "
            "likelihoods cannot be compared. To compare transformations of a score, keep it as "
            'it is and change the link, as in link="sqrt".'
        )
    raise ValueError(
        f"{names} were fitted to different rows or outcome values, though both have "
        f"{first.nobs:,} rows. Fit both to the same data, with the same weights."
    )


def _visits(rows: Rows, other: Rows) -> IntArray:
    """The rows in the order of the data, repeated if the other fit has no frequency weights."""
    order = np.argsort(rows.positions)
    if rows.weights is None or other.weights is not None:
        return order
    return np.repeat(order, np.rint(rows.weights[rows.subject[order]]).astype(np.intp))


def _outcome(fit: MixedResults, other: Rows) -> FloatArray:
    """Each test's scores, and under them the frequency weights if both fits have some."""
    rows, tests = fit.model.rows, each_test(fit)
    scores = np.nan_to_num([tests[name].model.scores for name in sorted(tests)], nan=-1e300)
    if rows.weights is None or other.weights is None:
        return scores
    return np.vstack([scores, rows.weights[rows.subject]])


def _ranks(column: pd.Series[Any]) -> IntArray:
    """A column's ranks, which survive a change of its units or of its reference level."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(column.cat.categories.dtype)
    return pd.factorize(column, sort=True)[0]
