"""One Wald test for each covariate and interaction, whatever its origin, basis or coding."""

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from mixedcog._typing import FloatArray
from mixedcog.models.results import MixedResults
from mixedcog.results.inference import curve_constraints

# A column is taken for a power of another only if that one has more values than this.
_FEW_VALUES = 6


def _is_polynomial(y: FloatArray, x: FloatArray) -> bool:
    if len(np.unique(x)) <= _FEW_VALUES:
        return False
    powers = np.vander((x - x.mean()) / x.std(), 5)
    return bool(np.std(y - powers @ np.linalg.lstsq(powers, y)[0]) < 1e-4 * y.std())


def _sources(fit: MixedResults) -> dict[str, str]:
    """Each variable's own name, or that of the variable of which it is a stored power."""
    design, frame = fit.structure.design, fit.model.rows.frame
    names = design.part_variables("fixed")
    numbers = {x: frame[x].to_numpy(float) for x in names if design.variables[x].levels is None}
    sources = {name: name for name in names}
    for name, y in numbers.items():
        for other, x in numbers.items():
            if sources[other] != sources[name] and _is_polynomial(y, x):
                old = sources[name]
                sources = {k: sources[other] if v == old else v for k, v in sources.items()}
    return sources


def effect_contrasts(fit: MixedResults) -> dict[str, pd.DataFrame]:
    """For each set of variables that has terms, the contrasts that are 0 if it has no effect.

    All the columns of a spline or a polynomial are tested together. An effect that is part of
    an interaction is averaged over the data: the interaction gives up what it shares with it.
    """
    fixed, sources = fit.structure.design.parts["fixed"], _sources(fit)
    matrix, subject = fit.model.rows.matrices["fixed"], fit.model.rows.subject
    variables: list[frozenset[str]] = [frozenset()] * len(fixed.names)
    labels: dict[frozenset[str], str] = {}
    for term, where in fixed.terms.items():
        used = list(dict.fromkeys(sources[name] for name in fixed.term_variables[term]))
        variables[where] = [frozenset(used)] * len(fixed.names[where])
        labels.setdefault(frozenset(used), ":".join(used))
    matrix = matrix * np.sqrt(fit.model.grouped.weights[subject])[:, None]
    sizes, names = np.linalg.norm(matrix, axis=0), np.array(fixed.names)
    matrix, contrasts = matrix / sizes, {}
    for tested, label in labels.items():
        own = np.array([each == tested for each in variables])
        above = np.array([each > tested for each in variables])
        if not tested or not set(names[own | above]) <= set(fit.fe_params.index):
            continue
        weights = np.eye(len(names))
        shared = np.linalg.lstsq(matrix[:, ~above], matrix[:, above])[0]
        weights[np.ix_(~above, above)] = shared * sizes[above] / sizes[~above, None]
        contrasts[label] = pd.DataFrame(
            weights[np.ix_(own, own | above)], columns=names[own | above]
        )
    return contrasts


def effect_tests(fit: MixedResults, contrasts: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Each effect's ``chi2``, ``df`` and ``pvalue``, and its ``sign`` (1 if it has several)."""
    covariance, rows = fit.cov_params(), []
    curves = fit.curves.values()
    for contrast in contrasts.values():
        names, weights = contrast.columns, contrast.to_numpy()
        own = [x for x in curves if set(x["names"]) <= set(names)]
        if own and len(weights) == len(names):
            # A smooth is tested on the shapes that its penalty left free.
            shapes = [
                curve_constraints(fit, x)[:, fit.params_index.get_indexer(names)] for x in own
            ]
            weights = np.vstack(
                [weights[~names.isin([y for x in own for y in x["names"]])], *shapes]
            )
        estimate = weights @ fit.params[names].to_numpy()
        variance = weights @ covariance.loc[names, names].to_numpy() @ weights.T
        chi2, df = np.nan, len(estimate)
        if np.isfinite(variance).all() and np.linalg.slogdet(variance)[0] > 0:
            chi2 = estimate @ np.linalg.solve(variance, estimate)
        rows.append((chi2, df, chdtrc(df, chi2), -1 if df == 1 and estimate[0] < 0 else 1))
    return pd.DataFrame(rows, list(contrasts), ["chi2", "df", "pvalue", "sign"])
