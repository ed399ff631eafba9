"""A study's printed summary and its figure."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from mixedcog._typing import FloatArray
from mixedcog.plotting import style
from mixedcog.report import Report, Table, format_number
from mixedcog.results.estimand import normal_quantile
lazy from mixedcog.simulation.population import Population

_MEASURES = ("rejection", "bias", "coverage")
_MARKERS = "osD^vP"
_REASONS_SHOWN = 5


class Study(Protocol):
    """What is shown of a study."""

    table: pd.DataFrame
    estimates: pd.DataFrame
    population: Population
    alpha: float


def _by_term(study: Study) -> dict[str, pd.DataFrame]:
    return {str(term): part for term, part in study.table.reset_index().groupby("term", sort=False)}


def _rejection_name(part: pd.DataFrame) -> str:
    """What the rejections of a term mean. A truth of 0 holds for every model, if for any."""
    if part["truth"].isna().all():
        return "Rejected"
    return "Type I error" if (part["truth"] == 0).any() else "Power"


def _cells(part: pd.DataFrame, measure: str) -> list[str]:
    show = format_number if measure == "bias" else lambda rate: f"{100 * rate:.1f}"
    return [
        "" if np.isnan(value) else f"{show(value)} ({show(error)})"
        for value, error in zip(part[measure], part[f"{measure}_mcse"], strict=True)
    ]


def _term_table(term: str, part: pd.DataFrame) -> Table:
    columns = {
        "Subjects": part["n_subjects"].map(str).tolist(),
        f"{_rejection_name(part)} %": _cells(part, "rejection"),
        "Bias": _cells(part, "bias"),
        "Coverage %": _cells(part, "coverage"),
        "Failed": part["failed"].map(str).tolist(),
    }
    shown = {name: cells for name, cells in columns.items() if any(cells)}
    known, unknown = part["truth"].dropna(), part.loc[part["truth"].isna(), "model"].unique()
    notes = [
        f"No bias or coverage for {', '.join(map(str, unknown))}: the true value is unknown on "
        "that scale. State it with terms={term: value}."
    ]
    return Table(
        f"{term}, true value {known.iloc[0]:.4g}" if len(known) else term,
        pd.DataFrame(shown, pd.Index(part["model"].map(str), name="Model")),
        notes if len(unknown) else [],
    )


def summarise_study(study: Study) -> Report:
    """One table a term, after any failures."""
    structure, estimates = study.population.model.structure, study.estimates
    facts = [
        ("True model", structure.design.formula),
        ("Scores", f"{structure.observation.label}, {structure.mixing.label}"),
        ("Samples", f"{estimates['sample'].nunique():,} of each size"),
        ("Tests", f"Wald, two-sided, at {100 * study.alpha:g}%"),
    ]
    failed = estimates[estimates["failure"] != ""]
    fits = failed.drop_duplicates(["n_subjects", "sample", "model", "failure"])
    reasons = fits[["model", "failure"]].value_counts()
    alerts = [
        f"{count} fit(s) of {model} failed and are left out. {reason}"
        for model, reason, count in reasons.head(_REASONS_SHOWN).reset_index().to_numpy()
    ]
    if len(reasons) > _REASONS_SHOWN:
        alerts.append("Fits failed for other reasons too, which the study's failures list.")
    tables = [_term_table(term, part) for term, part in _by_term(study).items()]
    notes = ["Monte Carlo standard errors are in brackets."]
    return Report("Simulation study", facts, tables, notes, alerts)


def _with_interval(part: pd.DataFrame, measure: str) -> tuple[FloatArray, FloatArray]:
    """The values to draw, and the distances down and up to the ends of their 95% intervals."""
    value, z = part[measure].to_numpy(), normal_quantile(0.05)
    if measure == "bias":
        return value, z * np.tile(part["bias_mcse"], (2, 1))
    # Wilson's interval, which keeps a width at 0% and 100%.
    pull = z**2 / np.maximum(part["fits"].to_numpy(), 1)
    centre = (value + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * value * (1 - value) + pull**2 / 4) / (1 + pull)
    return 100 * value, 100 * np.maximum([value - centre + reach, centre + reach - value], 0)


def _draw_term(
    ax: Axes, part: pd.DataFrame, measure: str, models: list[str], by_size: bool
) -> dict[Any, Any]:
    handles = {}
    for model, rows in part.groupby("model", sort=False):
        index = models.index(str(model))
        values, reach = _with_interval(rows, measure)
        look = style.series_style(index)
        look["marker"] = _MARKERS[index % len(_MARKERS)]
        x = rows["n_subjects"] if by_size else [index]
        handles[model] = ax.errorbar(x, values, reach, capsize=3, clip_on=False, **look)
    if by_size:
        style.whole_number_ticks(ax, "x")
    else:
        slant: dict[str, Any] = {}
        if len(models) * max(map(len, models)) > 36:
            slant = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"}
        ax.set_xticks(range(len(models)), map(style.literal, models), **slant)
        ax.set_xlim(-0.5, len(models) - 0.5)
    return handles


def plot_study(study: Study, measure: str, ax: Axes | Sequence[Axes] | None) -> Figure:
    """One panel a term, with a line at the value that a sound method would give."""
    if measure not in _MEASURES:
        raise ValueError(f'measure must be "rejection", "bias" or "coverage"; got {measure!r}.')
    terms, index = _by_term(study), study.table.index
    models = [str(model) for model in index.unique("model")]
    by_size = len(index.unique("n_subjects")) > 1
    figure, panels = style.figure_and_panels(len(terms), ax)
    handles: dict[Any, Any] = {}
    for panel, (term, part) in zip(panels, terms.items(), strict=True):
        handles |= _draw_term(panel, part, measure, models, by_size)
        name = _rejection_name(part) if measure == "rejection" else measure.capitalize()
        sound = {"Power": 80, "Bias": 0, "Coverage": 100 - 100 * study.alpha}
        panel.axhline(sound.get(name, 100 * study.alpha), color=style.GREY, lw=0.8, ls=":")
        if measure != "bias":
            low, high = panel.get_ylim()
            panel.set_ylim(0 if measure == "rejection" else max(low, 0), min(high, 100))
            name += " (%)"
        style.label_axes(panel, "Subjects" if by_size else "Model", name, term)
    if by_size:
        style.add_legend(panels[-1], list(handles.values()), list(handles))
    return figure
