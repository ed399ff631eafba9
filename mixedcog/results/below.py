"""The probability of a score under a cut-off."""

from numbers import Real
from typing import Any

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.formula.errors import listing
from mixedcog.observation.continuous import Continuous
from mixedcog.observation.grid import MAX_SCORES
from mixedcog.response import Response
from mixedcog.results.fit import Fit
from mixedcog.results.quantities import Mean, Probabilities, Quantity, Spread


class Below(Quantity):
    """The chance of a score strictly under ``cutoff``, which may be one of a score's labels."""

    def __init__(self, fit: Fit, cutoff: Any) -> None:
        super().__init__(fit)
        self._label, self._cutoff = cutoff, self._position(cutoff)
        # Scores on a grid have the probabilities that `predict` gives them.
        self._chances = None if self.observation.levels is None else Probabilities(fit)
        if self._chances is None and not isinstance(self.observation, Continuous):
            raise ValueError(
                f"below= sums the probabilities of at most {MAX_SCORES:,} scores, and "
                f"{self.score} has more. Use simulate()."
            )
        low, high = self.observation.score_range or Mean(fit).limits(None) or (-np.inf, np.inf)
        if not low < self._cutoff <= high:
            raise ValueError(
                f"below={cutoff!r} parts no scores, because {self.score} runs from {low:g} to "
                f"{high:g}. It is the lowest score that does not count, as 24 for 23 or less."
            )

    def _position(self, cutoff: Any) -> float:
        labels = self.fit.structure.design.response_levels
        if labels is not None:
            if np.ndim(cutoff) or cutoff not in labels:
                raise ValueError(
                    f"below must be a level of {self.score} ({listing(list(labels))}); got "
                    f"{cutoff!r}."
                )
            return labels.index(cutoff)
        if (
            isinstance(cutoff, bool)
            or not isinstance(cutoff, Real)
            or not np.isfinite(float(cutoff))
        ):
            raise ValueError(f"below must be one score, such as 24; got {cutoff!r}.")
        return float(cutoff)

    @property
    def name(self) -> str:
        return f"probability of {self.score} under {self._label}"

    def __call__(
        self, params: FloatArray, response: Response, centre: FloatArray, spread: Spread
    ) -> FloatArray:
        if self._chances is not None:
            family = self._chances.observation
            assert family.levels is not None
            count = family.levels.searchsorted(self._cutoff - 1e-3 * family.step)
            chances = family.probabilities(params, response, centre, spread)
            return np.asarray(chances[:count].sum(axis=0, keepdims=True))
        family = self.observation
        assert isinstance(family, Continuous)
        cut, sigma = (
            family.to_latent(params, np.array([self._cutoff])),
            family.sigma(params, response),
        )
        return family.error(params, response).spread_cdf((cut - centre) / sigma, spread / sigma)[
            None
        ]

    def allow_for(self, trials: FloatArray) -> None:
        if self._chances is not None:
            self._chances.allow_for(trials)

    def limits(self, trials: FloatArray | None) -> tuple[float, Spread]:
        return 0.0, 1.0
