"""Random effects, mass points and classes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.likelihood import Posterior
from mixedcog.engine.threads import numerical_work
from mixedcog.numerics.jet import Jet
from mixedcog.results.subjects import Subjects


def weighted_median(values: FloatArray, weights: FloatArray) -> FloatArray:
    """For each column of ``values``, the first value at which the weights reach half."""
    order = np.argsort(values, axis=0, kind="stable")
    reached = weights[order].cumsum(axis=0) >= 0.5 * weights.sum()
    columns = np.arange(values.shape[1])
    return np.asarray(values[order[reached.argmax(axis=0), columns], columns])


class Components(Subjects):
    """The distribution of the random effects, and where each subject lies in it."""

    def _require_components(self, what: str) -> None:
        if not self.structure.mixing.varying_part:
            raise AttributeError(
                f"Gaussian random effects have no {what}. See cov_re and random_effects, or fit "
                "with mixing=MassPoints(K) or mixing=LatentClasses(G)."
            )

    @property
    def _labels(self) -> pd.Index[str]:
        mixing = self.structure.mixing
        return pd.Index(mixing.component_names, name=mixing.noun)

    @property
    def _means(self) -> FloatArray:
        """Each component's coefficients, one row a component."""
        return self.parameters.component_means(self.theta).value.reshape(len(self._labels), -1)

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance of the random effects: within a class, or that of the mass points."""
        structure = self.structure
        if not structure.mixing.has_gaussian_effects:
            names = structure.varying_names
            covariance = np.cov(self._means.T, aweights=self.estimate.shares, ddof=0)
            return pd.DataFrame(np.atleast_2d(covariance), index=names, columns=names)
        names, entries = structure.random_names, structure.layout.factor_entries
        covariance = np.zeros((len(names), len(names)))
        covariance[entries] = covariance[entries[::-1]] = self.parameters.covariance(
            self.theta
        ).value
        return pd.DataFrame(covariance, index=names, columns=names)

    def predict_random_effects(self, history: Any = None) -> pd.DataFrame:
        """Posterior means of the random effects, one row a subject.

        With mass points or classes they include the components' own coefficients, so
        that they and ``fe_params`` always make up a subject's whole trajectory.

        Parameters
        ----------
        history : DataFrame, optional
            The visits of new subjects; by default the fitted ones.
        """
        structure = self.structure
        rows, likelihood = self.conditioned(history)
        names = list(dict.fromkeys(structure.varying_names + structure.random_names))
        scale = self.parameters.latent_map(self.theta)[1].value
        whitener, means = structure.coordinates.parts["random"] / scale, self._means
        gaussian = [names.index(name) for name in structure.random_names]

        def of_tile(posterior: Posterior) -> tuple[IntArray, FloatArray]:
            subjects, components, (weights, nodes, _) = posterior
            effects = np.zeros((len(subjects), len(names)))
            effects[:, : means.shape[1]] = components.T @ means
            joint = weights * components[:, None]
            effects[:, gaussian] += np.einsum("ckn,cakn->na", joint, nodes) @ whitener.T
            return subjects, effects

        result = np.empty((len(rows.ids), len(names)))
        for subjects, effects in likelihood.map_posteriors(self.point, of_tile):
            result[subjects] = effects
        return pd.DataFrame(result, index=rows.ids, columns=names)

    @property
    def random_effects(self) -> pd.DataFrame:
        """The fitted subjects' posterior means, by id; see ``predict_random_effects``."""
        return self.predict_random_effects()

    def predict_posterior(self, history: Any = None) -> pd.DataFrame:
        """Each subject's probability of each mass point or class.

        Parameters
        ----------
        history : DataFrame, optional
            The visits of new subjects; by default the fitted ones.
        """
        self._require_components("posterior over components")
        (rows, likelihood), point = self.conditioned(history), self.point
        with numerical_work():
            posterior = likelihood.mixed(point).posterior
        return pd.DataFrame(posterior.T, index=rows.ids, columns=self._labels)

    @property
    def posterior(self) -> pd.DataFrame:
        """Each fitted subject's probability of each mass point or class."""
        return self.predict_posterior()

    def classify(self, history: Any = None) -> pd.Series[Any]:
        """The most likely class, or point, of each subject in ``history`` or in the fit."""
        posterior = self.predict_posterior(history)
        codes = posterior.to_numpy().argmax(axis=1)
        classes = pd.Categorical.from_codes(codes, self._labels.rename(None))
        return pd.Series(classes, index=posterior.index, name=self._labels.name)

    @property
    def most_likely_class(self) -> pd.Series[Any]:
        """The most likely class, or point, of each fitted subject."""
        return self.classify()

    def _component_table(self, values: FloatArray, shares: FloatArray) -> pd.DataFrame:
        columns = ["mass", *self.structure.varying_names]
        table = np.c_[shares, values.reshape(len(shares), -1)]
        return pd.DataFrame(table, index=self._labels, columns=columns)

    @property
    def mass_points(self) -> pd.DataFrame:
        """One row a point or class: its mass, then its coefficients.

        Under a link, the intercept of the first is 0.
        """
        self._require_components("mass points")
        return self._component_table(self._means, self.estimate.shares)

    class_means = mass_points

    @property
    def bse_mass_points(self) -> pd.DataFrame:
        """The standard errors of ``mass_points``; NaN where fixed, unbounded or redundant."""
        self._require_components("mass points")
        errors = self.bse.to_numpy()[self.parameters.where("component")]
        fixed = [np.nan] * self.structure.layout.floating
        shares = self.standard_errors(self.estimate.shares_jacobian)
        shares[[mark == "empty" for mark in self.estimate.marks]] = np.nan
        return self._component_table(np.r_[fixed, errors], shares)

    @property
    def mixing_summary(self) -> pd.DataFrame:
        """The weighted ``median`` and ``mean`` of each coefficient that the components absorb.

        ``mean`` and ``mean_se`` are NaN if a component holds one subject or is
        unbounded, because such a component can drag the mean anywhere.
        """
        self._require_components("mixing summary")
        estimate, width = self.estimate, len(self.structure.varying_names)
        shares = Jet(estimate.shares, estimate.shares_jacobian)
        each = shares[np.repeat(np.arange(len(shares)), width)]
        mean = np.tile(np.eye(width), len(shares)) @ (
            each * self.parameters.component_means(self.theta)
        )
        is_dragged = any("one subject" in mark or "unbounded" in mark for mark in estimate.marks)
        withheld = np.nan if is_dragged else 1.0
        return pd.DataFrame(
            {
                "median": weighted_median(self._means, estimate.shares),
                "mean": mean.value * withheld,
                "mean_se": self.standard_errors(mean.jacobian) * withheld,
            },
            index=self.structure.varying_names,
        )

    def _assignments(self) -> tuple[FloatArray, FloatArray]:
        """The posterior, and each subject's weight in the column of their most likely class."""
        posterior = self.posterior.to_numpy()
        chosen = np.eye(posterior.shape[1])[posterior.argmax(axis=1)]
        return posterior, chosen * self.model.panel.weights[:, None]

    @property
    def class_sizes(self) -> pd.DataFrame:
        """Each class's ``share``, its ``expected`` subjects, and those ``assigned`` to it."""
        assigned = self._assignments()[1].sum(axis=0)
        columns = {"share": self.estimate.shares, "expected": self.estimate.sizes}
        whole = assigned if self.structure.design.weights else assigned.round().astype(int)
        return pd.DataFrame(columns | {"assigned": whole}, index=self._labels)

    @property
    def mean_posterior(self) -> pd.DataFrame:
        """Among subjects assigned to each class (rows), the mean probability of every class."""
        posterior, assigned = self._assignments()
        with np.errstate(invalid="ignore"):
            means = assigned.T @ posterior / assigned.sum(axis=0)[:, None]
        return pd.DataFrame(means, index=self._labels.rename("assigned to"), columns=self._labels)

    @property
    def entropy(self) -> float:
        """Relative entropy: 1 if every subject's class is certain, 0 if the visits say nothing."""
        self._require_components("entropy")
        count = len(self._labels)
        if count == 1:
            return 1.0
        posterior = self.posterior.to_numpy()
        doubt = np.average(
            -xlogy(posterior, posterior).sum(axis=1), weights=self.model.panel.weights
        )
        return float(1 - doubt / np.log(count))

    @property
    def icl(self) -> float:
        """The integrated completed likelihood: BIC plus twice the posterior's entropy."""
        return self.bic + 2 * (1 - self.entropy) * self.n_groups * float(np.log(len(self._labels)))

    def membership_odds_ratios(self, alpha: float = 0.05) -> pd.DataFrame:
        """The odds of each class against the first, for a unit of each membership covariate."""
        items = self.parameters.items
        where = [
            k
            for k in self.parameters.where("membership")
            if items[k].column not in ("", "Intercept")
        ]
        if not where:
            raise ValueError(
                "The model has no covariates of class membership. Fit it with, for example, "
                'mixing=LatentClasses(2, membership="sex").'
            )
        logs = np.c_[self.params, self.conf_int(alpha)][where]
        index = pd.MultiIndex.from_tuples(
            [(self._labels[items[k].component or 0], items[k].column) for k in where],
            names=["class", "term"],
        )
        with np.errstate(over="ignore"):
            table = np.c_[np.exp(logs), self.pvalues.iloc[where]]
        return pd.DataFrame(
            table, index=index, columns=["odds_ratio", "ci_lower", "ci_upper", "pvalue"]
        )
