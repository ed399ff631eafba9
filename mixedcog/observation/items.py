"""Many tests with thresholds as one family, so that they make a single block."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.density import Density, Family, Predictor
from mixedcog.observation.errors import OPEN_END
from mixedcog.observation.threshold import Threshold
from mixedcog.response import Response, distinct_values


@dataclass(frozen=True, eq=False, kw_only=True)
class Answers(Response):
    """Scores with their ``item``, and the places of their ``lower`` and ``upper`` edges."""

    item: IntArray
    lower: IntArray
    upper: IntArray

    @cached_property
    def distinct(self) -> tuple[FloatArray, IntArray]:
        """The distinct pairs of an item and a score, and each row's position among them."""
        return distinct_values(self.lower.astype(float))


class Items(Family):
    """The graded response model. Its coefficients are each item's log sigma, then all the cuts.

    The items' errors have one distribution.
    """

    def __init__(self, links: Sequence[Threshold]) -> None:
        self.links = tuple(links)
        sizes = np.array([link.size for link in links])
        # Each item's edges are its cuts between two open ends.
        self._first_edge = (sizes + 2).cumsum() - (sizes + 2)
        self._ends = np.concatenate([[-OPEN_END, *[0.0] * size, OPEN_END] for size in sizes])
        # An open end has no density, so the cut that it is filed under gains nothing.
        self._cut = np.maximum((self._ends == 0).cumsum() - 1, 0)

    def answers(self, y: FloatArray, item: IntArray) -> Answers:
        """The response of rows with these scores on these items."""
        lower, upper = np.empty((2, len(y)), dtype=np.intp)
        order = np.argsort(item.astype(np.uint8), kind="stable")
        runs = np.split(order, np.bincount(item, minlength=len(self.links)).cumsum()[:-1])
        for link, first, own in zip(self.links, self._first_edge, runs, strict=True):
            if len(own):
                ranked = link.prepare(Response(y[own]))
                lower[own], upper[own] = first + ranked.first, first + ranked.last + 1
        return Answers(y, item=item, lower=lower, upper=upper)

    def predictors(self, coefficients: FloatArray, response: Response) -> list[Predictor]:
        assert isinstance(response, Answers)
        scales, cuts = slice(0, len(self.links)), slice(len(self.links), len(coefficients))
        edges = np.where(self._ends == 0, coefficients[cuts][self._cut], self._ends)
        return [
            Predictor(edges[response.lower], cuts, picks=self._cut[response.lower]),
            Predictor(edges[response.upper], cuts, picks=self._cut[response.upper]),
            Predictor(coefficients[response.item], scales, picks=response.item),
        ]

    def density(self, eta: FloatArray, predictors: list[Predictor], response: Response) -> Density:
        return self.links[0].density(eta, predictors, response)

    def error_scale(self, params: FloatArray, response: Response) -> float:
        return float(np.exp(params[: len(self.links)].min()))
