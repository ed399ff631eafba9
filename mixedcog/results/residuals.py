"""Fitted values and residuals, for the rows used, in the order and with the index of the data."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import ndtri

from mixedcog._typing import FloatArray
from mixedcog.engine.threads import numerical_work, thread_map
from mixedcog.numerics.roots import increasing_root, widen
from mixedcog.parallel import Seed, generator
from mixedcog.results.conditional import Conditional
from mixedcog.results.posterior_draws import draw_levels
from mixedcog.results.prediction import Prediction
from mixedcog.results.quantities import Mean
from mixedcog.results.targets import Targets, chunks

# The least tail probability that is told from 0: residuals end at 8.2 either way.
_TAIL = 2.0**-53


class Residuals(Prediction):
    """Fitted values and residuals."""

    @property
    def fittedvalues(self) -> pd.Series[float]:
        """Each row's expected score, given all its subject's scores."""
        fitted: pd.Series[float] = self.predict(level="subject")
        return fitted

    @property
    def fittedvalues_marginal(self) -> pd.Series[float]:
        """Each row's expected score from its covariates alone: the population mean."""
        fitted: pd.Series[float] = self.predict()
        return fitted

    @property
    def resid(self) -> pd.Series[float]:
        """The score less ``fittedvalues``, in points. To check a model, use ``resid_quantile``."""
        fitted = self.fittedvalues
        return fitted.rsub(np.asarray(self.endog)).rename("residual")

    def resid_quantile(self, rng: Seed = None, kind: str = "posterior") -> pd.Series[float]:
        """Randomised quantile residuals: the normal quantile of each score's CDF.

        Parameters
        ----------
        rng : int or Generator, optional
            A seed or a generator, to get the same residuals again.
        kind : {"posterior", "fitted"}
            The CDF is taken at one draw of each subject's effects from their posterior,
            which makes the residuals standard normal when the model is right; or where
            the mean is ``fittedvalues``, as Muniz Terrera and colleagues do, which makes their
            SD less than 1.
        """
        if kind not in ("posterior", "fitted"):
            raise ValueError(f'kind must be "posterior" or "fitted"; got {kind!r}.')
        random, observation = generator(rng), self.structure.observation
        targets = Targets.fitted(self.model.rows, self.model.panel)
        scores, point = targets.panel.scores, self.point
        with numerical_work():
            if kind == "posterior":
                eta = draw_levels(self.likelihood(), point, random)
            else:
                eta = self._level_of_fitted(targets)
            pieces = thread_map(
                lambda rows: np.array(observation.cdf(point.own, scores.take(rows), eta[rows])),
                chunks(len(eta), 2),
            )
        below, at_most = np.concatenate(pieces, axis=1)
        uniform = below + random.random(len(eta)) * (at_most - below)
        residuals = targets.scatter(ndtri(np.clip(uniform, _TAIL, 1 - _TAIL))[None])[0]
        return pd.Series(residuals, index=targets.index, name="quantile residual")

    def _level_of_fitted(self, targets: Targets) -> FloatArray:
        """The latent level at which each row's expected score is its fitted value."""
        observation, point = self.structure.observation, self.point
        conditional = Conditional(Mean(self), targets.panel, targets.subject, self.likelihood())
        fitted, centres = conditional.moments(point)[0, 0], targets.panel.level(point)

        def on_chunk(rows: slice) -> FloatArray:
            scores = targets.panel.scores.take(rows)

            def excess(eta: FloatArray) -> FloatArray:
                return np.asarray(observation.mean(point.own, scores, eta) - fitted[rows])

            low, high = centres[:, rows].min(axis=0), centres[:, rows].max(axis=0)
            low, high = widen(excess, low, high, 2 * observation.unit)
            return increasing_root(excess, low, high, tolerance=1e-8 * observation.unit)

        return np.concatenate(thread_map(on_chunk, chunks(len(fitted), 2)))
