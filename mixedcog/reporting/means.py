"""Adjusted mean scores, and their slopes."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray, IntArray
from mixedcog.formula.derived import shown
from mixedcog.numerics.threads import numerical_work
from mixedcog.reporting.estimates import Estimates, Found
from mixedcog.results.below import Below
from mixedcog.results.estimand import Estimand
from mixedcog.results.fit import Fit
from mixedcog.results.quantities import Mean, Quantity
from mixedcog.results.standard import Standard, covariate, read_at
from mixedcog.results.survivors import (
    among_whom,
    ratio_of,
    read_among,
    survivor_parts,
    survivor_totals,
)
from mixedcog.results.targets import Targets, needed_parts, warn_outside
from mixedcog.results.totals import totals

# The most rows, counting each component's, that are in memory at once.
_ROWS = 50_000
# The step of a slope's central difference, as a share of the fitted range.
_STEP = 1e-4
# So many of the population's rows are tried for a jump where a slope is asked for.
_PROBES = 200


class _Sums(NamedTuple):
    """For each combination: the mean, and the mean row of the model's matrices."""

    means: Estimand
    design: FloatArray


@dataclass(frozen=True, eq=False)
class _Averager:
    """Sets each combination of ``at`` in every row of a population, and averages a quantity."""

    quantity: Quantity
    parts: list[str]
    at: dict[str, list[Any]]
    standard: Standard
    time: str | None
    survivors: bool

    @classmethod
    def of(
        cls, quantity: Quantity, at: Any, over: Any, among: str, time: str | None = None
    ) -> _Averager:
        values = read_at(quantity.fit, {} if at is None else at)
        parts, survivors = (
            needed_parts(quantity, "population", None),
            read_among(quantity.fit, among),
        )
        if survivors:
            parts = list(dict.fromkeys([*parts, *survivor_parts(quantity.fit)]))
        standard = Standard.of(quantity, parts, values, over, time)
        return cls(quantity, parts, values, standard, time, survivors)

    @property
    def grid(self) -> pd.DataFrame:
        return pd.DataFrame(list(product(*self.at.values())), columns=list(self.at))

    def _targets(self, settings: pd.DataFrame, rows: IntArray, shift: float) -> Targets:
        standard, base = self.standard, self.standard.frame.take(rows)
        settings = settings.reset_index(drop=True)
        if self.time is not None:
            times = (settings if self.time in settings else base)[self.time]
            settings[self.time] = times.to_numpy(float) + shift
        frame = standard.plan.complete(settings, base)
        trials = None if standard.trials is None else standard.trials[rows]
        if not frame.shape[1]:
            frame[""] = 0.0
        targets = Targets.new(self.quantity, frame, self.parts, trials=trials)
        if len(targets.slots) < len(rows):
            raise ValueError(
                f"{', '.join(targets.source.dropped_by_column)} is missing in some of the rows to "
                "average over. Give it a value in at, or complete over."
            )
        return targets

    def _totals(self, targets: Targets, cell: IntArray, weights: FloatArray) -> Estimand:
        """For each cell, the weighted sum of the quantity and, under it, of those who count."""
        if self.survivors:
            total, count = survivor_totals(self.quantity, targets, cell, weights)
        else:
            total = totals(self.quantity, targets.data, cell, weights)
            count = Estimand(
                np.bincount(cell, weights).astype(float), np.zeros_like(total.jacobian)
            )
        return Estimand(
            np.stack([total.value, count.value]), np.stack([total.jacobian, count.jacobian], axis=1)
        )

    def __call__(self, shift: float = 0.0, warns: bool = True) -> _Sums:
        """The averages, with ``time`` moved by ``shift``."""
        fit, weights, grid = self.quantity.fit, self.standard.weights, self.grid
        size, n = max(_ROWS // fit.point.n_components, 1), len(weights)
        value, jacobian = np.zeros((2, len(grid))), np.zeros((fit.point.layout.size, 2, len(grid)))
        width = sum(len(fit.structure.design.parts[part].names) for part in self.parts)
        design, extremes = np.zeros((len(grid), width)), []
        together = max(size // n, 1)
        for first, start in product(range(0, len(grid), together), range(0, n, size)):
            cells = slice(first, min(first + together, len(grid)))
            some, count = np.arange(start, min(start + size, n)), cells.stop - first
            cell, rows = np.arange(count).repeat(len(some)), np.tile(some, count)
            targets = self._targets(grid.take(first + cell), rows, shift)
            found = self._totals(targets, cell, weights[rows])
            value[:, cells] += found.value
            jacobian[..., cells] += found.jacobian
            columns = np.vstack([matrix.T for matrix in targets.source.matrices.values()])
            design[cells] += (columns.reshape(width, count, len(some)) @ weights[some]).T
            if warns:
                numbers = targets.source.frame.select_dtypes("number")
                extremes.append(pd.DataFrame([numbers.min(), numbers.max()]))
        warn_outside(fit.structure.design, *extremes)
        return _Sums(ratio_of(*map(Estimand, value, jacobian.swapaxes(0, 1), strict=True)), design)

    def check_smooth(self, step: float) -> None:
        """Raise if a column of the model jumps within a step of a time that is asked for."""
        some, grid = np.arange(min(len(self.standard.weights), _PROBES)), self.grid
        some = some[: max(_ROWS // len(grid), 1)]
        cell, rows = np.arange(len(grid)).repeat(len(some)), np.tile(some, len(grid))
        sources = [self._targets(grid.take(cell), rows, k * step).source for k in (-2, -1, 1, 2)]
        for part in self.parts:
            far_below, below, above, far_above = (x.matrices[part] for x in sources)
            # Twice the step gives twice the change, except across a jump.
            gap = np.abs(2 * (above - below) - (far_above - far_below))
            jumps = gap > 0.01 * np.maximum(np.abs(above), np.abs(below)).max(axis=0) + 1e-9
            jumps &= np.abs(above - below) > 0.6 * np.abs(far_above - far_below)
            if jumps.any():
                row, column = np.argwhere(jumps)[0]
                name = self.quantity.fit.structure.design.parts[part].names[column]
                time = float(sources[1].frame[self.time].iloc[row]) + step
                raise ValueError(
                    f"The mean has no slope at {self.time} = {shown(round(time, 10))}, where "
                    f"{name} jumps. Give {self.time!r} another value in at, or use "
                    f"marginal_means(...).diff({self.time!r})."
                )

    def estimates(self, name: str, sums: _Sums, **kind: Any) -> Estimates:
        fit = self.quantity.fit
        notes = [self.standard.caption, "The fit did not converge." * (not fit.converged)]
        name += among_whom(fit, self.survivors)
        found = Found(sums.means, fit.estimate)
        return Estimates(name, tuple(filter(None, notes)), self.at, (found,), sums.design, **kind)


def _sizes(design: FloatArray) -> FloatArray:
    return np.asarray(np.maximum(np.abs(design).max(axis=0), 1e-300))


def marginal_means(
    fit: Fit,
    at: Mapping[str, Any] | None = None,
    over: Any = None,
    below: Any = None,
    *,
    among: str = "everyone",
) -> Estimates:
    """Adjusted mean scores: everyone is given each combination in ``at``, and then averaged.

    Parameters
    ----------
    at : dict
        Covariates, each with a value or a list of them. Columns that the data show to be
        functions of these, such as squared time, follow them.
    over : DataFrame, optional
        The rows whose other covariates are averaged over. By default the fitted subjects,
        each once, at their first visit, and with any weights.
    below : number or label, optional
        Estimate the probability of a score under this one, in place of the mean.
    among : {"everyone", "survivors"}
        With an event: in a cohort that nobody leaves, or among those still free of the event.
        Each subject then counts in proportion to their chance of that.

    Returns
    -------
    Estimates
        The means are over the random effects too. Standard errors, by the delta method, take
        the covariates that are averaged over as given.

    Examples
    --------
    >>> means = results.marginal_means({"age": [75, 85], "educ": [0, 1]})  # doctest: +SKIP
    >>> means.diff("age").diff("educ").summary_frame()  # doctest: +SKIP
    """
    quantity = Mean(fit) if below is None else Below(fit, below)
    with numerical_work():
        average = _Averager.of(quantity, at, over, among)
        means, design = average()
    standard = average.standard
    items = None if standard.trials is None else np.array([standard.trials @ standard.weights])
    sums = _Sums(means, design / _sizes(design))
    return average.estimates(quantity.name, sums, _is_tested=False, _limits=quantity.limits(items))


def slopes(
    fit: Fit,
    time: str,
    at: Mapping[str, Any] | None = None,
    over: Any = None,
    *,
    among: str = "everyone",
) -> Estimates:
    """How fast the adjusted mean score changes, in points for each unit of ``time``.

    Parameters
    ----------
    time : str
        A numeric covariate. Unless ``at`` sets it, each subject's slope is taken at their own
        first value of it.
    at : dict, optional
    over : DataFrame, optional
    among : {"everyone", "survivors"}
        As in ``marginal_means``, whose derivative this is.

    Returns
    -------
    Estimates
    """
    variable = covariate(fit, time, "time")
    if variable.levels is not None:
        raise ValueError(
            f"{time!r} is a factor, so the mean has no slope in it. Use "
            f"marginal_means(...).diff({time!r})."
        )
    quantity, step = Mean(fit), _STEP * (variable.max - variable.min or 1.0)
    with numerical_work():
        average = _Averager.of(quantity, at, over, among, time)
        average.check_smooth(step)
        before, after = average(-step), average(step, warns=False)
    sizes = _sizes(np.vstack([before.design, after.design])) * 2 * _STEP
    sums = _Sums(
        (after.means - before.means) / np.array(2 * step), (after.design - before.design) / sizes
    )
    return average.estimates(f"slope of {quantity.name} in {time}", sums, _is_tested=True)
