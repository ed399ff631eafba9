"""The choice of the number of mass points or latent classes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

import pandas as pd

from mixedcog._progress import progress
from mixedcog.comparison.checks import refuse_sampling_weights
from mixedcog.comparison.criteria import displayed
from mixedcog.comparison.summarised import Summarised
from mixedcog.mixing import Mixing
from mixedcog.models.base import MixedModel
from mixedcog.report import Report, Table
from mixedcog.results.results import MixedResults

_CRITERIA = ("aic", "bic", "icl")


def _are_classes(mixing: Mixing) -> bool:
    """Whether the components are groups of subjects, and not just points of a distribution."""
    return mixing.has_gaussian_effects


@dataclass(frozen=True, eq=False, repr=False)
class ComponentSelection(Summarised):
    """Fits of one model with several numbers of components.

    Attributes
    ----------
    table : DataFrame
        By ``K``: ``iterations``, ``n_params``, ``deviance``, ``aic``, ``bic`` and ``converged``.
        For classes also ``entropy``, ``icl`` and ``smallest_class``, the least share of the
        subjects that a class is expected to hold.
    results : dict of int to MixedResults
    criterion : str
    """

    table: pd.DataFrame
    results: dict[int, MixedResults]
    criterion: str

    def _choice(self, criterion: str) -> int:
        ranked = self.table.sort_values(["converged", criterion], ascending=[False, True])
        return int(ranked.index[0])

    @property
    def best_k(self) -> int:
        """The number with the lowest criterion, among the fits that converged."""
        return self._choice(self.criterion)

    @property
    def best(self) -> MixedResults:
        """The fit with ``best_k`` components."""
        return self.results[self.best_k]

    @property
    def at_end(self) -> bool:
        """Whether a number beyond those tried might be better still."""
        tried = self.table.index
        return len(tried) > 1 and self.best_k > 1 and self.best_k in (tried[0], tried[-1])

    def summary(self) -> Report:
        """The table over K and the choice, as text, HTML or LaTeX."""
        best, structure, name = self.best, self.best.structure, self.criterion.upper()
        facts = [
            ("Formula", best.model.formula),
            ("Model", structure.observation.label),
            ("Data", f"{best.nobs:,} rows, {best.n_groups:,} subjects"),
            (f"Best by {name}", structure.mixing.label),
        ]
        facts += [
            (f"Best by {other.upper()}", self.results[self._choice(other)].structure.mixing.label)
            for other in _CRITERIA
            if other in self.table and other != self.criterion
        ]
        alerts = []
        if self.at_end:
            side = "larger" if self.best_k == self.table.index[-1] else "smaller"
            alerts.append(
                f"The best {name} is at the end of the range tried (K = {self.best_k}), so a "
                f"{side} K may be better still. Extend k."
            )
        if failed := [str(k) for k, fit in self.results.items() if not fit.converged]:
            alerts.append(f"K = {', '.join(failed)} did not converge.")
        notes = [
            f"K = {k}: {finding.message}"
            for k, fit in self.results.items()
            for finding in fit.findings
            if finding.kind == "components"
        ]
        reading = ["Lower is better. The criteria are rough guides, and need not agree."]
        if "entropy" in self.table:
            reading.append(
                "Entropy is 1 when every subject's class is certain. Smallest is the share of "
                "the subjects in the smallest class."
            )
        table = Table("", displayed(self.table), [" ".join(reading)])
        return Report(f"Number of {structure.mixing.plural}", facts, [table], notes, alerts)


def select_components(
    model: MixedModel | MixedResults,
    k: Iterable[int] | int | None = None,
    criterion: str = "aic",
) -> ComponentSelection:
    """Refit a model with each number of its mass points or latent classes.

    The fits share one search, so the whole path costs little more than its largest fit.

    Parameters
    ----------
    model : model or results
        With ``MassPoints`` or ``LatentClasses`` of any size.
    k : iterable of int, optional
        The numbers to try: by default 4 to 10 points, or 1 to 5 classes.
    criterion : {"aic", "bic", "icl"}
        What chooses the best. ICL is for classes.

    Returns
    -------
    ComponentSelection
        With ``table``, ``results``, ``best`` and ``best_k``. Its summary says so when the
        best is at the end of the range.
    """
    cov_type = None
    if isinstance(model, MixedResults):
        model, cov_type = model.model, model.cov_type
    if not isinstance(model, MixedModel):
        raise TypeError(f"model must be a mixedcog model or its results; got {model!r}.")
    refuse_sampling_weights(model, model.formula)
    mixing = model.structure.mixing
    classes = _are_classes(mixing)
    if k is None:
        k = range(1, 6) if classes else range(4, 11)
    if isinstance(k, str) or not isinstance(k, Iterable | Integral):
        raise TypeError(f"k must be whole numbers, such as range(2, 7); got {k!r}.")
    sized = map(model.with_components, k if isinstance(k, Iterable) else [k])
    models = {each.structure.mixing.n_components: each for each in sized}
    if not models:
        raise ValueError("k is empty. Give the numbers to try, such as range(2, 7).")
    criterion, allowed = str(criterion).lower(), _CRITERIA[: 3 if classes else 2]
    if criterion not in allowed:
        raise ValueError(
            f"For {mixing.plural}, criterion must be one of {', '.join(allowed)}; got "
            f"{criterion!r}."
        )

    results = {
        size: models[size].fit_quietly(cov_type=cov_type)
        for size in progress(sorted(models), f"Fitting each number of {mixing.plural}")
    }
    rows = [_row(fit, classes) for fit in results.values()]
    table = pd.DataFrame(rows, index=pd.Index(list(results), name="K"))
    selection = ComponentSelection(table, results, criterion)
    selection.best.warn()
    return selection


def _row(fit: MixedResults, classes: bool) -> dict[str, float]:
    row = {
        "iterations": fit.iterations,
        "n_params": fit.df_modelwc,
        "deviance": fit.deviance,
        "aic": fit.aic,
        "bic": fit.bic,
    }
    if classes:
        sizes = fit.estimate.sizes
        row |= {"entropy": fit.entropy, "icl": fit.icl, "smallest_class": sizes.min() / sizes.sum()}
    return row | {"converged": fit.converged}
