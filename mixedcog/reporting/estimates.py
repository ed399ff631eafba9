"""Estimates in points on a grid of covariates, with their differences and tests."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import ContrastResults
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from mixedcog._typing import FloatArray, IntArray
from mixedcog.formula.derived import shown
from mixedcog.formula.errors import listing
from mixedcog.plotting.estimates import plot_estimates
from mixedcog.report import Report, Table
from mixedcog.reporting.sections import estimate_cells
from mixedcog.results.bands import PredictionResults
from mixedcog.results.captioned import CaptionedFrame
from mixedcog.results.estimand import Estimand
from mixedcog.results.estimate import Estimate
from mixedcog.results.rubin import Rubin
from mixedcog.results.small_sample import degrees, joint_degrees

# A difference whose standard error is under this share of its terms' is 0 by the model's form.
_CANCELLED = 1e-6
# Singular values under this, in matrices scaled to about 1, are rounding error.
_ROUNDING = 1e-6


class Found(NamedTuple):
    """The values from one data set, with the fit's estimate, which has the covariance."""

    estimand: Estimand
    source: Estimate

    @property
    def errors(self) -> FloatArray:
        return self.estimand.errors(self.source.root, self.source.flat)

    @property
    def cov(self) -> FloatArray:
        root = self.estimand.jacobian.T @ self.source.root
        root[np.isnan(self.errors)] = np.nan
        return root @ root.T

    def df(self, contrasts: FloatArray | None = None) -> FloatArray:
        """Under REML, Satterthwaite's degrees of freedom: of each value, or of a joint test."""
        integrated, root = self.source.integrated, self.estimand.jacobian.T @ self.source.root
        if integrated is None or (slopes := integrated.variance_slopes) is None:
            return np.full(len(root), np.inf)
        own = root[:, : slopes.shape[1]]
        if contrasts is not None:
            return np.array([joint_degrees(slopes, contrasts @ own)])
        return np.where(own.any(axis=1), degrees(slopes, own), np.inf)

    def less(self, own: IntArray, base: IntArray) -> Found:
        """Some of the values less others."""
        value, jacobian = self.estimand.value, self.estimand.jacobian
        found = Estimand(value[own] - value[base], jacobian[:, own] - jacobian[:, base])
        sizes = [np.linalg.norm(self.source.root.T @ x, axis=0) for x in (found.jacobian, jacobian)]
        is_zero = np.maximum(sizes[0], np.abs(found.value)) <= _CANCELLED * sizes[1][
            own
        ] + 1e-11 * np.abs(value[own])
        found.value[is_zero], found.jacobian[:, is_zero] = 0.0, 0.0
        return Found(found, self.source)


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """What ``marginal_means`` and ``slopes`` return, and ``pool`` of those.

    Attributes
    ----------
    name : str
        What is estimated.
    """

    name: str
    _notes: tuple[str, ...]
    _at: dict[str, list[object]]
    _found: tuple[Found, ...]
    # The mean row of the model's matrices in each cell, with columns scaled to about 1.
    _design: FloatArray
    _is_tested: bool
    _limits: tuple[float, FloatArray | float] | None = None
    # The column and the value that each difference was taken from.
    _references: tuple[tuple[Hashable, object], ...] = ()

    @cached_property
    def _rubin(self) -> Rubin:
        values = np.array([x.estimand.value for x in self._found])
        within = sum(x.cov for x in self._found) / len(values)
        return Rubin(values, np.asarray(within), np.mean([x.df() for x in self._found], axis=0))

    @cached_property
    def index(self) -> pd.Index:
        """The combinations of ``at``; the last column varies fastest."""
        if len(self._at) > 1:
            return pd.MultiIndex.from_product(list(self._at.values()), names=list(self._at))
        name, values = next(iter(self._at.items()), (None, ["all"]))
        return pd.Index(values, name=name)

    def _series(self, values: FloatArray) -> pd.Series[float]:
        return pd.Series(values, self.index, name=self.name, copy=True)

    @property
    def estimate(self) -> pd.Series[float]:
        """The estimates; also ``params``."""
        return self._series(self._rubin.estimate)

    @property
    def se(self) -> pd.Series[float]:
        """Their standard errors, NaN where the data do not bound one; also ``bse``."""
        return self._series(self._rubin.se)

    params, bse = estimate, se

    @property
    def cov(self) -> pd.DataFrame:
        """Their covariance."""
        return pd.DataFrame(self._rubin.cov, self.index, self.index, copy=True)

    @property
    def df(self) -> pd.Series[float]:
        """The degrees of freedom of each interval and test; infinite for a normal one."""
        return self._series(self._rubin.df)

    @property
    def frac_miss_info(self) -> pd.Series[float]:
        """The fraction of missing information; 0 unless the estimates were pooled."""
        return self._series(self._rubin.missing)

    @property
    def _title(self) -> str:
        title = f"difference in {self.name}" if self._references else self.name
        return title[0].upper() + title[1:]

    @property
    def _contrast(self) -> str:
        steps = [f"from {name} = {shown(value)}" for name, value in self._references]
        return ", then ".join(steps)

    @property
    def caption(self) -> str:
        """What the numbers are, and for whom, in words."""
        return " ".join(
            [", ".join(filter(None, [self._title, self._contrast])) + ".", *self._notes]
        )

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Pointwise intervals, in columns 0 and 1. Those of bounded means stay in range."""
        values, errors = self._rubin.estimate[None].copy(), self._rubin.widened(alpha)[None]
        bands = PredictionResults(self.name, self.index, None, values, errors, self._limits)
        return bands.conf_int(alpha).set_axis([0, 1], axis=1)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The estimates with ``1 - alpha`` intervals. It prints with the ``caption``.

        Returns
        -------
        DataFrame
            ``estimate``, ``se``, ``ci_lower`` and ``ci_upper``; ``p`` for slopes and
            differences; and ``fmi``, the fraction of missing information, if they were pooled.
        """
        rubin, (lower, upper) = self._rubin, self.conf_int(alpha).to_numpy().T
        columns = {"estimate": rubin.estimate, "se": rubin.se, "ci_lower": lower, "ci_upper": upper}
        if self._is_tested:
            columns["p"] = rubin.pvalues
        if len(self._found) > 1:
            columns["fmi"] = rubin.missing
        table = CaptionedFrame(columns, index=self.index)
        table.attrs["caption"] = self.caption
        return table

    def summary(self, alpha: float = 0.05) -> Report:
        """``summary_frame`` as text, HTML or LaTeX."""
        cells = estimate_cells(self.summary_frame(alpha), alpha)
        keys = self.index.to_frame().itertuples(index=False)
        bases = {name: f" vs {shown(value)}" for name, value in self._references}
        ends = [bases.get(name, "") for name in self.index.names]
        rows = [", ".join(shown(x) + end for x, end in zip(key, ends, strict=True)) for key in keys]
        labels = pd.Index(rows, name=", ".join(self._at))
        return Report(self._title, tables=[Table("", cells.set_axis(labels), self._notes)])

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def _axis(self, name: str, role: str) -> int:
        if not isinstance(name, str) or name not in self._at:
            raise ValueError(
                f"{role} takes a column of at ({listing(list(self._at)) or 'it is empty'}); got "
                f"{name!r}."
            )
        return list(self._at).index(name)

    def diff(self, name: str) -> Estimates:
        """The estimate at each later value of a column of ``at``, less that at its first value.

        ``means.diff("age").diff("educ")`` is the difference between groups in their change.
        """
        axis = self._axis(name, "diff")
        first, *later = self._at[name]
        if not later:
            raise ValueError(
                f"A difference needs two values of {name!r}, and there is only {shown(first)}. "
                "List another in at."
            )
        cells = np.arange(len(self.index)).reshape([len(x) for x in self._at.values()])
        own, base = np.broadcast_arrays(np.delete(cells, 0, axis), cells.take([0], axis))
        differences = self._less(own.ravel(), base.ravel(), self._at | {name: later})
        return replace(differences, _references=(*self._references, (name, first)))

    def _less(self, own: IntArray, base: IntArray, at: dict[str, list[object]]) -> Estimates:
        found = tuple(x.less(own, base) for x in self._found)
        design = self._design[own] - self._design[base]
        return replace(self, _at=at, _found=found, _design=design, _is_tested=True, _limits=None)

    def wald_test(self) -> ContrastResults:
        """Test jointly that slopes or differences are all 0, or that means are all equal.

        The degrees of freedom are those that the formula gives the hypothesis: the difference
        between two straight lines has two, at however many ages it is taken.

        Returns
        -------
        ContrastResults
            With ``statistic`` and ``pvalue``: chi-squared, or F if pooled or by REML.
        """
        if not self._is_tested:
            if len(self.index) < 2:
                raise ValueError("A test that means are equal needs two. List more values in at.")
            later = np.arange(1, len(self.index))
            return self._less(later, 0 * later, {"": list(later)}).wald_test()
        rubin = self._rubin
        sd = np.sqrt(rubin.within.diagonal())
        if np.isnan(sd).any() or not sd.any():
            return ContrastResults(statistic=np.nan, distribution="chi2", df_denom=len(sd))
        sd = np.where(sd > 0, sd, np.inf)
        sizes, axes = np.linalg.eigh(rubin.within / sd / sd[:, None])
        # A link's curvature adds directions with almost no variance, where no delta method holds.
        rank = max(int(np.linalg.matrix_rank(self._design, _ROUNDING)), 1)
        rank = min(rank, int((sizes > _ROUNDING**2 * sizes[-1]).sum()))
        contrasts = axes[:, -rank:].T / sd
        statistic, df = rubin.joint_test(contrasts)
        df = min(df, float(np.mean([x.df(contrasts) for x in self._found])))
        if np.isfinite(df):
            return ContrastResults(F=statistic, df_num=rank, df_denom=df)
        return ContrastResults(statistic=rank * statistic, distribution="chi2", df_denom=rank)

    def plot(self, x: str | None = None, *, alpha: float = 0.05, ax: Axes | None = None) -> Figure:
        """Draw the estimates and their intervals, with a series for each group.

        Parameters
        ----------
        x : str, optional
            The column of ``at`` on the horizontal axis; by default, that with most values.
        alpha : float
        ax : Axes, optional
        """
        if x is not None:
            self._axis(x, "x")
        label = f"{self._title} ({100 * (1 - alpha):g}% CI)"
        notes = [f"Difference {self._contrast}."] * bool(self._references) + list(self._notes)
        return plot_estimates(self.summary_frame(alpha), x, label, " ".join(notes), ax)

    def pooled_with(self, others: list[Estimates]) -> Estimates:
        """These and the same estimates from other imputations, as ``pool`` gives them."""
        for number, other in enumerate(others, start=2):
            for what, *pair in (
                ("what they estimate", self.name, other.name),
                ("at", list(self._at.items()), list(other._at.items())),
                ("their differences", self._references, other._references),
            ):
                if pair[0] != pair[1]:
                    raise ValueError(
                        f"Estimates 1 and {number} differ in {what}: {pair[0]!r} and {pair[1]!r}. "
                        "Make the same call on each imputation's fit."
                    )
        found = tuple(x for each in (self, *others) for x in each._found)
        if len(found) > 1 + len(others):
            raise ValueError(
                "Some of these estimates are pooled already. Pool all of them at once."
            )
        note = f"Pooled over {len(found)} imputations."
        return replace(self, _found=found, _notes=(*self._notes, note))
