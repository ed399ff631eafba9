"""Information criteria of several fits, on one scale."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mixedcog.comparison.checks import check_comparable
from mixedcog.models.results import MixedResults
from mixedcog.observation.grid import Grid
from mixedcog.results.fit import Fit
from mixedcog.results.named import named
from mixedcog.results.one_test import each_test

#: How a summary heads and formats the columns of a table of fits.
_DISPLAY = {
    "iterations": ("Iter.", "{:d}"),
    "n_params": ("Params", "{:.4g}"),
    "deviance": ("Deviance", "{:.1f}"),
    "aic": ("AIC", "{:.1f}"),
    "bic": ("BIC", "{:.1f}"),
    "delta_aic": ("AIC above best", "{:.1f}"),
    "icl": ("ICL", "{:.1f}"),
    "entropy": ("Entropy", "{:.3f}"),
    "smallest_class": ("Smallest", "{:.1%}"),
}


def displayed(table: pd.DataFrame) -> pd.DataFrame:
    """A table of fits as the cells of a report."""
    return pd.DataFrame(
        {
            heading: table[column].map(pattern.format).where(table[column].notna(), "")
            for column, (heading, pattern) in _DISPLAY.items()
            if column in table
        }
    )


def compare(
    fits: Mapping[Any, MixedResults] | Sequence[MixedResults], *, cuts: str = "score"
) -> pd.DataFrame:
    """Compare fits of the same scores, whatever their links, families and random effects.

    A density cannot be compared with a probability. So when the scores go in equal steps,
    every fit is judged by its discrete likelihood, and the figures for a continuous model
    differ from its own ``llf`` and ``aic``.

    Parameters
    ----------
    fits : dict of results, or a list of them
        Fits to the same rows, in any order of the rows.
    cuts : {"score", "latent"}
        As in the results' ``discrete_loglike``.

    Returns
    -------
    DataFrame
        One row a fit, in the order given: ``n_params``, ``llf``, ``deviance``, ``aic``,
        ``bic`` and ``delta_aic``, the AIC less the lowest. ``attrs["likelihood"]`` is
        ``"discrete"`` or ``"continuous"``. BIC counts subjects, also for a fit that names none
        when another does.

    Raises
    ------
    ValueError
        If the rows or the outcomes differ, or a fit has sampling weights or has lost its data.
    """
    fits = named(fits)
    check_comparable(fits)
    return criteria(fits, cuts)


def criteria(fits: Mapping[Any, MixedResults], cuts: str = "score") -> pd.DataFrame:
    """The table of ``compare``, for fits that are known to be comparable."""
    tests = {name: each_test(fit) for name, fit in fits.items()}
    observations = [x.structure.observation for own in tests.values() for x in own.values()]
    discrete = any(x.discrete for x in observations) or all(
        x.levels is not None for x in observations
    )
    ordered = {name: [own[test] for test in sorted(own)] for name, own in tests.items()}
    by_test = [dict(zip(fits, own, strict=True)) for own in zip(*ordered.values(), strict=True)]
    if len(by_test) > 1 and any(x.levels is None for x in observations):
        # Some tests have only a density. The others must have the same kind in every fit.
        kinds = [{x.structure.observation.discrete for x in own.values()} for own in by_test]
        discrete = any(len(kind) > 1 for kind in kinds)
    # Restricted likelihoods are densities, and are known to share a scale.
    discrete &= not any(fit.reml for fit in fits.values())
    for own in by_test:
        (_check_strays if discrete else _check_censoring)(own)
    llf = np.array([fit.discrete_loglike(cuts) if discrete else fit.llf for fit in fits.values()])
    n_params = np.array([fit.df_modelwc for fit in fits.values()])
    aic = 2 * (n_params - llf)
    table = pd.DataFrame(
        {
            "n_params": n_params,
            "llf": llf,
            "deviance": -2 * llf,
            "aic": aic,
            "bic": np.log(min(fit.n_groups for fit in fits.values())) * n_params - 2 * llf,
            "delta_aic": aic - aic.min(),
        },
        index=pd.Index(list(fits)),
    )
    table.attrs["likelihood"] = "discrete" if discrete else "continuous"
    return table


def _check_strays(fits: Mapping[Any, Fit]) -> None:
    """Raise if one fit tells apart scores that another counts as one."""
    exact = [name for name, fit in fits.items() if fit.structure.observation.discrete]
    for name, fit in fits.items():
        observation, y = fit.structure.observation, fit.model.scores
        if not exact or observation.discrete or observation.levels is None:
            continue
        y = y[~np.isnan(y)]
        strays = y[~Grid(observation.levels[0], observation.step).holds(y)]
        if strays.size:
            raise ValueError(
                f"The scores go in steps of {observation.step:.6g} but for {strays.size:,}, such "
                f"as {strays[0]:.10g}. {name!r} counts each as the nearest step and {exact[0]!r} "
                "does not, so the likelihoods have no common scale. Round those scores, and refit."
            )


def _check_censoring(fits: Mapping[Any, Fit]) -> None:
    """Raise if one fit gives a probability to scores to which another gives a density."""
    censored = {}
    for name, fit in fits.items():
        observation, y = fit.structure.observation, fit.model.scores
        # With no link to bend it, a continuous score stays in range only by censoring.
        censors = observation.bounded and not fit.structure.link
        censored[name] = int(np.sum(observation.at_ends(y))) if censors else 0
    if len(set(censored.values())) > 1:
        name = max(censored, key=lambda name: censored[name])
        raise ValueError(
            f"{name!r} censors {censored[name]:,} score(s) to which another fit gives a density, "
            "and the scores are not in equal steps, so the likelihoods have no common scale. "
            "Round the scores to at most 2,000 steps, and refit."
        )
