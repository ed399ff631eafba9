"""Predictions with standard errors and intervals."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from mixedcog._typing import FloatArray
from mixedcog.results.estimand import intervals

# Nearer to a limit than this share of the range, a standard error is mostly rounding.
_EDGE = 1e-7


class PredictionResults:
    """What ``get_prediction`` returns.

    Attributes
    ----------
    name : str
        What was predicted.
    """

    def __init__(
        self,
        name: str,
        index: pd.Index[Any],
        columns: pd.Index[Any] | None,
        values: FloatArray,
        errors: FloatArray | None,
        limits: tuple[float, FloatArray | float] | None,
    ) -> None:
        self.name, self._index, self._columns = name, index, columns
        self._values = values if limits is None else np.clip(values, *limits, out=values)
        self._errors, self._limits = errors, limits

    def __repr__(self) -> str:
        return f"<prediction of the {self.name} for {len(self._index):,} rows; see summary_frame()>"

    def _label(self, values: FloatArray | None) -> Any:
        assert values is not None
        if self._columns is None:
            return pd.Series(values[0], index=self._index, name=self.name, copy=True)
        # A copy of a million rows of probabilities would double the memory that they need.
        return pd.DataFrame(values.T, index=self._index, columns=self._columns, copy=False)

    @property
    def predicted_mean(self) -> Any:
        """The predictions, as ``predict`` gives them."""
        return self._label(self._values)

    @property
    def se_mean(self) -> Any:
        """Their standard errors; NaN where the data do not bound a prediction."""
        return self._label(self._errors)

    predicted, se = predicted_mean, se_mean

    def _bounds(self, alpha: float) -> FloatArray:
        assert self._errors is not None
        values, errors, shape = self._values, self._errors, (2, *self._values.shape)
        if self._limits is None:
            return intervals(values.ravel(), errors.ravel(), ["location"], alpha).T.reshape(shape)
        low, high = self._limits
        length = np.maximum(high - low, 1e-300)
        share = np.clip((values - low) / length, _EDGE, 1 - _EDGE)
        ends = intervals(share.ravel(), (errors / length).ravel(), ["share"], alpha)
        reach = np.abs(ends.T.reshape(shape) - share) * length
        return np.asarray(np.clip([values - reach[0], values + reach[1]], low, high))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """The last two columns of ``summary_frame``."""
        return self.summary_frame(alpha)[["mean_ci_lower", "mean_ci_upper"]]

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The predictions, their standard errors and pointwise ``1 - alpha`` intervals.

        The interval of a bounded quantity is formed on the logit of its range, so stays in it.

        Returns
        -------
        DataFrame
            Columns ``mean``, ``mean_se``, ``mean_ci_lower`` and ``mean_ci_upper``. For
            probabilities, each of them has a column a score under it.
        """
        assert self._errors is not None
        names = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]
        table = np.concatenate([self._values, self._errors, *self._bounds(alpha)]).T
        if self._columns is None:
            return pd.DataFrame(table, index=self._index, columns=names)
        columns = pd.MultiIndex.from_product([names, list(self._columns)])
        columns.names = [None, self._columns.name]
        return pd.DataFrame(table, index=self._index, columns=columns)
