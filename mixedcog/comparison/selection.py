"""The choice of the number of mass points or latent classes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral

import pandas as pd

from mixedcog.comparison.checks import refuse_sampling_weights
from mixedcog.comparison.criteria import displayed
from mixedcog.comparison.summarised import Summarised
from mixedcog.mixing import Mixing
from mixedcog.models.base import MixedModel
from mixedcog.models.results import MixedResults
from mixedcog.optimise.maximise import Maximum
from mixedcog.report import Report, Table
from mixedcog.results.estimate import estimate
from mixedcog.results.fitting import maxima

_CRITERIA = ("aic", "bic", "icl")


def _are_classes(mixing: Mixing) -> bool:
    """Whether the components are groups of subjects, and not just points of a distribution."""
    return mixing.has_gaussian_effects


class _Fits(Mapping[int, MixedResults]):
    """Fits by their number of components. Each gets its costly errors when first asked for.

    Attributes
    ----------
    plain : dict of int to MixedResults
        The same fits, with errors from the observed information.
    """

    def __init__(self, model: MixedModel, found: dict[int, Maximum], cov_type: str | None) -> None:
        self._model, self._found, self._cov_type = model, found, cov_type or "rivals"
        self.plain = {size: self._fit(size, "nonrobust") for size in found}
        self._finished = dict(self.plain) if cov_type == "nonrobust" else {}

    def _fit(self, size: int, cov_type: str) -> MixedResults:
        model = self._model.with_components(size)
        return MixedResults(model, estimate(model, self._found[size], cov_type))

    def __getitem__(self, size: int) -> MixedResults:
        if size not in self._finished:
            self._finished[size] = self._fit(size, self._cov_type)
        return self._finished[size]

    def __iter__(self) -> Iterator[int]:
        return iter(self.plain)

    def __len__(self) -> int:
        return len(self.plain)

    def __repr__(self) -> str:
        return repr(self.plain)


@dataclass(frozen=True, eq=False, repr=False)
class ComponentSelection(Summarised):
    """Fits of one model with several numbers of components.

    Attributes
    ----------
    table : DataFrame
        By ``K``: ``iterations``, ``n_params``, ``deviance``, ``aic``, ``bic`` and ``converged``.
        For classes also ``entropy``, ``icl`` and ``smallest_class``, the least share of the
        subjects that a class is expected to hold.
    results : mapping of int to MixedResults
    criterion : str
    """

    table: pd.DataFrame
    results: _Fits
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
        fits = self.results.plain
        best, name = fits[self.best_k], self.criterion.upper()
        structure = best.structure
        facts = [
            ("Formula", best.model.formula),
            ("Model", structure.observation.label),
            ("Data", f"{best.nobs:,} rows, {best.n_groups:,} subjects"),
            (f"Best by {name}", structure.mixing.label),
        ]
        facts += [
            (f"Best by {other.upper()}", fits[self._choice(other)].structure.mixing.label)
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
        if failed := [str(k) for k, fit in fits.items() if not fit.converged]:
            alerts.append(f"K = {', '.join(failed)} did not converge.")
        notes: list[str] = []
        for k, fit in fits.items():
            said = alerts if k == self.best_k else notes
            said += [f"K = {k}: {text}" for kind, text in fit.findings if kind == "components"]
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
    criterion: str | None = None,
) -> ComponentSelection:
    """Refit a model with each number of its mass points or latent classes.

    The fits share one search, so the whole path costs little more than its largest fit.

    Parameters
    ----------
    model : model or results
        With ``MassPoints`` or ``LatentClasses`` of any size. Results pass on their ``cov_type``.
    k : iterable of int, optional
        The numbers to try: by default 4 to 10 points, or 1 to 5 classes.
    criterion : {"aic", "bic", "icl"}, optional
        What chooses the best: by default AIC for points and BIC for classes. ICL is for classes.

    Returns
    -------
    ComponentSelection
        With ``table``, ``results``, ``best`` and ``best_k``. Its summary says so when the
        best is at the end of the range, or has a class of one or two subjects.
    """
    cov_type = None
    if isinstance(model, MixedResults):
        # With one component, or no maximum, the observed information need not have been a choice.
        is_chosen = model.converged and model.structure.layout.n_components > 1
        cov_type = model.cov_type if is_chosen or model.cov_type == "robust" else None
        model = model.model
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
    if criterion is None:
        criterion = "bic" if classes else "aic"
    criterion, allowed = str(criterion).lower(), _CRITERIA[: 3 if classes else 2]
    if criterion not in allowed:
        raise ValueError(
            f"For {mixing.plural}, criterion must be one of {', '.join(allowed)}; got "
            f"{criterion!r}."
        )

    fits = _Fits(model, maxima(model, models), cov_type)
    results = fits.plain
    rows = [_row(fit, classes) for fit in results.values()]
    table = pd.DataFrame(rows, index=pd.Index(list(results), name="K"))
    selection = ComponentSelection(table, fits, criterion)
    results[selection.best_k].warn()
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
