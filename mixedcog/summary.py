"""The summary of a fit."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from mixedcog._typing import BoolArray, FloatArray, IntArray
from mixedcog.cells import decimals_for, estimates_table, format_column, format_pvalue
from mixedcog.formula.coding import coding_notes, dropped_notes
from mixedcog.formula.errors import count
from mixedcog.params.group import COMPONENT, FIXED, MEMBERSHIP, VARIANCES
from mixedcog.report import Report, Table
from mixedcog.results.battery_tables import TITLES, battery_tables
from mixedcog.results.components import (
    bse_mass_points,
    cov_re,
    entropy,
    icl,
    mass_points,
    mixing_summary,
)
from mixedcog.results.confidence import bounds_of, profiled
from mixedcog.results.estimand import intervals, normal_quantile
from mixedcog.results.fit import Fit
from mixedcog.results.inference import effects_at_means
from mixedcog.results.small_sample import t_bounds
from mixedcog.results.smooth_terms import is_basis, smooth_terms
from mixedcog.spec.event.option import EVENT, EVENT_TIME
from mixedcog.spec.outer_groups import outer_groups
from mixedcog.spec.serial import SERIAL
from mixedcog.spec.structure import LINK

# A link with more parameters than this is summed up in a sentence.
_SHORT_LINK = 6


def _estimates(
    labels: Sequence[str],
    values: FloatArray,
    errors: FloatArray,
    kinds: Sequence[str],
    alpha: float,
    pvalues: FloatArray | None = None,
    bounds: FloatArray | None = None,
    df: FloatArray | float = np.inf,
) -> pd.DataFrame:
    """Formatted estimates with intervals, and with Wald tests if p-values are given."""
    lower, upper = (intervals(values, errors, kinds, alpha) if bounds is None else bounds).T
    columns = {"estimate": values, "se": errors, "ci_lower": lower, "ci_upper": upper}
    tests = {} if pvalues is None else {"p": pvalues, "df": df}
    return estimates_table(pd.DataFrame(columns | tests, index=list(labels)), alpha)


def summary(
    fit: Fit, alpha: float = 0.05, title: str | None = None, *, full: bool = False
) -> Report:
    """The model, its data, its fit and its estimates, as text, HTML or LaTeX.

    Parameters
    ----------
    alpha : float
        The intervals cover ``1 - alpha``.
    title : str, optional
    full : bool
        List every parameter of a long link, such as each cut of a threshold link.
    """
    normal_quantile(alpha)
    with np.errstate(all="ignore"):
        tables = [
            *_fixed_tables(fit, alpha),
            *_smooth_tables(fit),
            *_component_tables(fit, alpha),
            *_covariance_tables(fit, alpha),
            *battery_tables(fit, alpha),
            *_observation_tables(fit, alpha, full),
        ]
    dropped = dropped_notes(fit.structure.design) if fit.estimate.n_dropped else []
    return Report(
        title or ("Latent process mixed model" if fit.structure.link else "Mixed GAMLSS"),
        list(_facts(fit)),
        tables,
        notes=dropped + [message for kind, message in fit.findings if kind == "note"],
        alerts=[message for kind, message in fit.findings if kind != "note"],
    )


def _facts(fit: Fit) -> Iterator[tuple[str, str]]:
    structure, estimate = fit.structure, fit.estimate
    design, observation = structure.design, structure.observation
    yield "Formula", design.formula
    for part, text in design.extra.items():
        if design.parts[part].names != ["Intercept"] and part not in (SERIAL, EVENT, EVENT_TIME):
            yield f"{part.capitalize()} formula", text
    model = observation.label
    if observation.score_range and design.response_levels is None:
        model += ", scores {:g} to {:g}".format(*observation.score_range)
    elif design.response_levels:
        model += f", {' < '.join(map(str, design.response_levels))}"
    yield "Model", model
    yield (
        "Random effects",
        structure.mixing.label if structure.random_names or structure.varying_names else "none",
    )
    for added in structure.parts:
        yield from added.facts()
    scale = observation.coefficient_scale
    if structure.link:
        fixed = "intercept SD" if structure.latent_scale == "intercept" else "error scale"
        fixed += f" of {design.tests[0]}" if design.tests and fixed == "error scale" else ""
        scale += f"; {fixed} is 1"
    yield "Coefficients in", scale

    used = count(fit.nobs, "row")
    if design.group:
        used += f", {count(fit.n_groups, 'subject')} ({design.group})"
    yield "Used", used
    dropped = count(estimate.n_dropped, "row")
    if estimate.n_dropped:
        losses = ", ".join(f"{name} {lost:,}" for name, lost in estimate.dropped_by_column.items())
        dropped += f", {count(estimate.n_subjects_dropped, 'subject')} (missing: {losses})"
    yield "Dropped", dropped
    for kind, column in (("Sampling", design.weights), ("Frequency", design.freq_weights)):
        if column:
            yield f"{kind} weights", column

    size = count(fit.n_marginal, "parameter")
    if fit.df_modelwc % 1:
        size = f"{fit.df_modelwc:.1f} effective parameters"
    yield "REML log-likelihood" if fit.reml else "Log-likelihood", f"{fit.llf:.3f}, with {size}"
    if not design.weights:
        density = "" if observation.discrete else " (of a density; see compare)"
        yield "AIC, BIC", f"{fit.aic:.2f}, {fit.bic:.2f}{density}"
    methods = {
        "nonrobust": "observed information",
        "robust": "robust (a sandwich over subjects)",
        "rivals": "resampling of subjects, across rival maxima",
    }
    if any(grouping.kind == "family" for grouping in design.groupings):
        methods["robust"] = "robust (a sandwich over families)"
    if outer_groups(structure):
        methods["robust"] = "robust (a sandwich over the outermost groups)"
    if fit.reml:
        methods["nonrobust"] = "REML, with Satterthwaite's degrees of freedom"
    yield "Standard errors", methods[fit.cov_type]
    yield "Converged", "yes" if fit.converged else "NO: not converged"


def _parameter_table(
    fit: Fit,
    where: IntArray,
    alpha: float,
    labels: Sequence[str] | None = None,
    zeros: BoolArray | bool = False,
) -> pd.DataFrame:
    items = [fit.parameters.items[k] for k in where]
    kinds = [item.kind for item in items]
    return _estimates(
        labels or [item.name for item in items],
        np.where(zeros, 0.0, fit.estimate.params[where]),
        fit.params_errors[where],
        kinds,
        alpha,
        np.asarray(fit.pvalues, float)[where] if "coefficient" in kinds else None,
        bounds_of(fit, where, alpha),
        np.asarray(fit.df_denom, float)[where],
    )


def _shown(fit: Fit, where: IntArray) -> IntArray:
    return np.asarray(where[~is_basis(fit)[where]])


def _smooth_tables(fit: Fit) -> Iterator[Table]:
    if not is_basis(fit).any():
        return
    terms = smooth_terms(fit)
    cells = {
        "Effective df": terms["edf"].map("{:.2f}".format),
        "F" if fit.reml else "Chi-square": terms["statistic"].map("{:.2f}".format),
        "Test df": terms["df"].map(str),
        "p": terms["pvalue"].map(format_pvalue),
    }
    note = "A straight line has 1 effective df. The test is against a flat line, and approximate."
    yield Table("Smooth curves", pd.DataFrame(cells), [note])


def _fixed_tables(fit: Fit, alpha: float) -> Iterator[Table]:
    if not (where := _shown(fit, fit.parameters.where(FIXED))).size:
        return
    notes = coding_notes(fit.structure.design)
    shared = f" common to all {fit.structure.mixing.plural}" * bool(fit.structure.varying_names)
    yield Table(f"Fixed effects{shared}", _parameter_table(fit, where, alpha), notes)

    if len(moved := effects_at_means(fit)):
        labels = [f"{name} at {at}" for name, at in moved["at"].items()]
        values, errors, pvalues = moved[["estimate", "se", "pvalue"]].to_numpy().T
        df = moved["df"].to_numpy() if fit.reml else np.inf
        bounds = t_bounds(values, errors, df, alpha)
        yield Table(
            "Effects at the mean",
            _estimates(labels, values, errors, [], alpha, pvalues, bounds, df),
            [
                "Report these. The fixed effects of the same names hold only where what they "
                "interact with is 0, which means nothing for these data."
            ],
        )


def _component_tables(fit: Fit, alpha: float) -> Iterator[Table]:
    structure, estimate = fit.structure, fit.estimate
    if not structure.varying_names:
        return
    values, errors = mass_points(fit), bse_mass_points(fit)
    cells = {"Subjects": [f"{size:.1f}" for size in estimate.sizes]}
    for position, name in enumerate(values.columns):
        own, se = values.iloc[:, position], errors.iloc[:, position]
        decimals = decimals_for(sizes := se.where(se > 0, own))
        pairs = zip(*(format_column(x, decimals, sizes) for x in (own, se)), strict=True)
        cells[name if position else "Mass" if not structure.random_names else "Share"] = [
            f"{x} ({error})" if error else x for x, error in pairs
        ]
    marked = list(zip(values.index, estimate.marks, strict=True))
    notes = [f"* {label}: {mark}." for label, mark in marked if mark]
    notes.append("Standard errors in brackets. Subjects sums the posterior probabilities.")
    if structure.layout.by_name[COMPONENT].anchored:
        notes.append(f"The link sets the intercept of {values.index[0]} to 0.")
    if structure.mixing.has_gaussian_effects and len(values) > 1 and fit.model.has_data:
        notes.append(
            f"Entropy {entropy(fit):.3f} (1 is certain classification); ICL {icl(fit):.2f}."
        )
    plural, labels = structure.mixing.plural, [x + "*" * bool(mark) for x, mark in marked]
    yield Table(plural.capitalize(), pd.DataFrame(cells, index=labels), notes)

    average = mixing_summary(fit)
    withheld = "The mean is withheld: a component with one subject, or unbounded, would drag it."
    yield Table(
        f"Over the {plural}",
        average.apply(format_column, args=(decimals_for(average),)).set_axis(
            ["Median", "Mean", "SE of mean"], axis=1
        ),
        [withheld] if average["mean"].isna().any() else [],
    )
    if structure.membership_names != ["Intercept"] and len(values) > 1:
        yield Table(
            f"Membership: log odds against {values.index[0]}",
            _parameter_table(fit, fit.parameters.where(MEMBERSHIP), alpha),
        )


def _covariance_tables(fit: Fit, alpha: float) -> Iterator[Table]:
    if not (where := fit.parameters.titled(VARIANCES)).size:
        return
    names, covariance = fit.structure.random_names, cov_re(fit).to_numpy()
    covariance = covariance[: 0 if fit.structure.covariance.by_class else len(names)]
    is_zero = fit.estimate.masked[where] & (np.abs(fit.estimate.params[where]) < 1e-4)
    table = _parameter_table(fit, where, alpha, zeros=is_zero)
    sd = np.sqrt(covariance.diagonal())
    correlations = [
        f"{names[b]} and {names[a]}: {covariance[a, b] / (sd[a] * sd[b]):.3f}"
        for a, b in zip(*fit.structure.covariance.entries, strict=True)
        if a != b and len(sd)
    ]
    notes = (
        [f"Correlation of {'; '.join(correlations)}."] if correlations and not is_zero.any() else []
    )
    if count := len(profiled(fit)):
        which = "Intervals" if count == len(table) else "Intervals near a boundary"
        notes.append(f"{which} are from the profile likelihood, where it can be followed.")
    within = " within a class" * bool(fit.structure.varying_names)
    yield Table(VARIANCES + within, table, notes)


def _observation_tables(fit: Fit, alpha: float, full: bool) -> Iterator[Table]:
    observation = fit.structure.observation
    groups = fit.structure.layout.groups
    shown = ("", VARIANCES, *TITLES[: 2 if full else None])
    for title in dict.fromkeys(x.title for x in groups if x.title not in shown):
        if not (where := _shown(fit, fit.parameters.titled(title))).size:
            continue
        items = [fit.parameters.items[k] for k in where]
        name = items[0].group
        notes = observation.notes() if name == LINK else []
        if name == LINK and len(where) > _SHORT_LINK and not full:
            yield Table(title, pd.DataFrame(), [_link_in_brief(fit, where), *notes])
            continue
        is_scale = all(item.group in observation.scale_names for item in items)
        columns = [item.column if is_scale else item.name for item in items]
        table = _parameter_table(fit, where, alpha, columns)
        if (
            columns == ["Intercept"]
            and not is_basis(fit)[fit.parameters.titled(title)].any()
            and observation.linked(name) != name
        ):
            value = np.exp(fit.estimate.params[where])
            errors = value * fit.params_errors[where]
            natural = _estimates([name], value, errors, ["positive"], alpha)
            table = pd.concat([table[natural.columns].set_axis([f"log({name})"]), natural])
        yield Table(title, table, notes)


def _link_in_brief(fit: Fit, where: IntArray) -> str:
    names, values = [fit.parameters.names[k] for k in where], fit.estimate.params[where]
    first, last = format_column(values[[0, -1]], 3)
    return (
        f"{len(where)} parameters, from {names[0]} = {first} to {names[-1]} = {last}. "
        "summary(full=True) lists them, and plot_link() draws them."
    )
