"""The summary of a fit."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.formula.coding import coding_notes, dropped_notes
from mixedcog.formula.errors import count
from mixedcog.report import Report, Table, format_number, format_pvalue
from mixedcog.results.base import intervals, normal_quantile
from mixedcog.results.components import Components
from mixedcog.results.inference import Inference


def _estimates(
    labels: Sequence[str],
    values: FloatArray,
    errors: FloatArray,
    kinds: Sequence[str],
    alpha: float,
    pvalues: FloatArray | None = None,
    bounds: FloatArray | None = None,
) -> pd.DataFrame:
    """Formatted estimates with intervals, and with Wald tests if p-values are given."""
    lower, upper = (intervals(values, errors, kinds, alpha) if bounds is None else bounds).T
    level = f"{100 * (1 - alpha):g}%"
    numbers = {"Estimate": values, "SE": errors, f"{level} lower": lower, f"{level} upper": upper}
    cells = {heading: list(map(format_number, column)) for heading, column in numbers.items()}
    if pvalues is not None:
        cells["z"] = ["" if np.isnan(z) else f"{z:.2f}" for z in values / errors]
        cells["p"] = list(map(format_pvalue, pvalues))
    return pd.DataFrame(cells, index=list(labels))


class Summary(Components, Inference):
    """The summary."""

    def summary(self, alpha: float = 0.05, title: str | None = None) -> Report:
        """The model, its data, its fit and its estimates, as text, HTML or LaTeX.

        Parameters
        ----------
        alpha : float
            The intervals cover ``1 - alpha``.
        title : str, optional
        """
        normal_quantile(alpha)
        with np.errstate(all="ignore"):
            tables = [
                *self._fixed_tables(alpha),
                *self._component_tables(alpha),
                *self._covariance_tables(alpha),
                *self._observation_tables(alpha),
            ]
        dropped = dropped_notes(self.structure.design) if self.estimate.n_dropped else []
        return Report(
            title or self.model.title,
            list(self._facts()),
            tables,
            notes=dropped + [message for kind, message in self.findings if kind == "note"],
            alerts=[message for kind, message in self.findings if kind != "note"],
        )

    def _facts(self) -> Iterator[tuple[str, str]]:
        structure, estimate = self.structure, self.estimate
        design, observation = structure.design, structure.observation
        yield "Formula", design.formula
        for part, text in design.extra.items():
            if design.parts[part].names != ["Intercept"]:
                yield f"{part.capitalize()} formula", text
        model = observation.label
        if observation.score_range and design.response_levels is None:
            model += ", scores {:g} to {:g}".format(*observation.score_range)
        elif design.response_levels:
            model += f", {' < '.join(map(str, design.response_levels))}"
        yield "Model", model
        has_effects = structure.random_names or structure.varying_names
        yield "Random effects", structure.mixing.label if has_effects else "none"
        scale = observation.coefficient_scale
        if observation.is_link:
            fixed = "intercept SD" if structure.latent_scale == "intercept" else "error scale"
            scale += f"; {fixed} is 1"
        yield "Coefficients in", scale

        used = count(self.nobs, "row")
        if design.group:
            used += f", {count(self.n_groups, 'subject')} ({design.group})"
        yield "Used", used
        dropped = count(estimate.n_dropped, "row")
        if estimate.n_dropped:
            losses = ", ".join(
                f"{name} {lost:,}" for name, lost in estimate.dropped_by_column.items()
            )
            dropped += f", {count(estimate.n_subjects_dropped, 'subject')} (missing: {losses})"
        yield "Dropped", dropped
        for kind, column in (("Sampling", design.weights), ("Frequency", design.freq_weights)):
            if column:
                yield f"{kind} weights", column

        yield "Log-likelihood", f"{self.llf:.3f}, with {count(self.df_modelwc, 'parameter')}"
        if not design.weights:
            density = "" if observation.discrete else " (of a density; see compare)"
            yield "AIC, BIC", f"{self.aic:.2f}, {self.bic:.2f}{density}"
        methods = {
            "nonrobust": "observed information",
            "robust": "robust (a sandwich over subjects)",
            "rivals": "resampling of subjects, across rival maxima",
        }
        yield "Standard errors", methods[self.cov_type]
        yield "Converged", "yes" if self.converged else "NO: not converged"

    def _parameter_table(
        self, where: IntArray, alpha: float, labels: Sequence[str] | None = None
    ) -> pd.DataFrame:
        items = [self.parameters.items[k] for k in where]
        kinds = [item.kind for item in items]
        return _estimates(
            labels or [item.name for item in items],
            self.estimate.params[where],
            self._errors[where],
            kinds,
            alpha,
            np.asarray(self.pvalues, float)[where] if "coefficient" in kinds else None,
            self._bounds(where, alpha),
        )

    def _fixed_tables(self, alpha: float) -> Iterator[Table]:
        if not (where := self.parameters.where("fixed")).size:
            return
        notes = coding_notes(self.structure.design)
        shared = f" common to all {self.structure.mixing.plural}" * bool(
            self.structure.varying_names
        )
        yield Table(f"Fixed effects{shared}", self._parameter_table(where, alpha), notes)

        if len(moved := self.effects_at_means()):
            labels = [f"{name} at {at}" for name, at in moved["at"].items()]
            values, errors, pvalues = moved[["estimate", "se", "pvalue"]].to_numpy().T
            yield Table(
                "Effects at the mean",
                _estimates(labels, values, errors, ["coefficient"] * len(moved), alpha, pvalues),
                ["Their fixed effects are at an arbitrary origin, such as 0 outside the data."],
            )

    def _component_tables(self, alpha: float) -> Iterator[Table]:
        structure, estimate = self.structure, self.estimate
        if not structure.varying_names:
            return
        values, errors = self.mass_points, self.bse_mass_points
        cells = {"Subjects": [f"{size:.1f}" for size in estimate.sizes]}
        for position, name in enumerate(values.columns):
            pairs = zip(values.iloc[:, position], errors.iloc[:, position], strict=True)
            cells[name if position else "Mass" if not structure.random_names else "Share"] = [
                format_number(x) + ("" if np.isnan(se) else f" ({format_number(se)})")
                for x, se in pairs
            ]
        marked = list(zip(values.index, estimate.marks, strict=True))
        notes = [f"* {label}: {mark}." for label, mark in marked if mark]
        notes.append("Standard errors in brackets. Subjects sums the posterior probabilities.")
        if structure.layout.floating:
            notes.append(f"The link sets the intercept of {values.index[0]} to 0.")
        if structure.mixing.has_gaussian_effects and len(values) > 1 and self.model.has_data:
            notes.append(
                f"Entropy {self.entropy:.3f} (1 is certain classification); ICL {self.icl:.2f}."
            )
        plural, labels = structure.mixing.plural, [x + "*" * bool(mark) for x, mark in marked]
        yield Table(plural.capitalize(), pd.DataFrame(cells, index=labels), notes)

        average = self.mixing_summary
        withheld = (
            "The mean is withheld: a component with one subject, or unbounded, would drag it."
        )
        yield Table(
            f"Over the {plural}",
            average.map(format_number).set_axis(["Median", "Mean", "SE of mean"], axis=1),
            [withheld] if average["mean"].isna().any() else [],
        )
        if structure.membership_names != ["Intercept"] and len(values) > 1:
            yield Table(
                f"Membership: log odds against {values.index[0]}",
                self._parameter_table(self.parameters.where("membership"), alpha),
            )

    def _covariance_tables(self, alpha: float) -> Iterator[Table]:
        if not (where := self.parameters.where("covariance")).size:
            return
        names, covariance = self.structure.random_names, self.cov_re.to_numpy()
        table = self._parameter_table(where, alpha)
        is_zero = self.estimate.masked[where] & (np.abs(self.estimate.params[where]) < 1e-4)
        table.loc[is_zero, "Estimate"] = format_number(0.0)
        sd = np.sqrt(covariance.diagonal())
        correlations = [
            f"{names[b]} and {names[a]}: {covariance[a, b] / (sd[a] * sd[b]):.3f}"
            for a, b in zip(*self.structure.layout.factor_entries, strict=True)
            if a != b
        ]
        notes = (
            [f"Correlation of {'; '.join(correlations)}."]
            if correlations and not is_zero.any()
            else []
        )
        if self._profiles_variances:
            notes.append("Intervals are from the profile likelihood, where it can be followed.")
        within = " within a class" * bool(self.structure.varying_names)
        yield Table(f"Variance components{within}", table, notes)

    def _observation_tables(self, alpha: float) -> Iterator[Table]:
        observation = self.structure.observation
        for name in observation.scale_names:
            where, columns = self.parameters.where(name), self.structure.design.parts[name].names
            table = self._parameter_table(where, alpha, columns)
            is_logged = name not in observation.unlogged
            if is_logged and columns == ["Intercept"]:
                value = np.exp(self.estimate.params[where])
                natural = _estimates(
                    [name], value, value * self._errors[where], ["positive"], alpha
                )
                table = pd.concat([table[natural.columns].set_axis([f"log({name})"]), natural])
            yield Table(f"Parameter {name}" + ", with a log link" * is_logged, table)
        if observation.is_link:
            table = self._parameter_table(self.parameters.where("link"), alpha)
            yield Table("Link", table, observation.notes())
