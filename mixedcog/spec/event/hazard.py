"""A hazard as a block: its family on pseudo-rows, its join, and its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.density import Density, Derivatives, Family, Predictor
from mixedcog.engine.block import Block, BlockAt, placed_predictors
from mixedcog.engine.data import GroupedData
from mixedcog.numerics.jet import Jet
from mixedcog.numerics.local import Local
from mixedcog.params.coefficients import Coefficients
from mixedcog.params.group import Parameter, Working
from mixedcog.params.layout import Point
from mixedcog.response import Response

#: A log hazard beyond this means a certain event, and is capped so that sums stay finite.
LARGEST_LOG_HAZARD = 150.0


@dataclass(frozen=True, eq=False)
class Exposure(Response):
    """Pseudo-rows: ``y`` is 1 at an event, and ``length`` is the time that a row stands for."""

    length: FloatArray = field(kw_only=True)


class Hazard(Family):
    """``log f = y eta - length exp(eta)``, where ``eta`` is the log hazard."""

    def density(self, eta: FloatArray, predictors: list[Predictor], response: Response) -> Density:
        assert isinstance(response, Exposure)
        eta = np.minimum(eta, LARGEST_LOG_HAZARD)
        lost = np.exp(eta)
        lost *= -response.length
        eta *= response.y
        eta += lost
        return Density(eta, lambda every: Derivatives([response.y + lost], {(0, 0): lost}))


class HazardBlock(Block):
    """The pseudo-rows of one cause."""

    def collapses(self, point: Point) -> bool:
        """Whether a component's hazard puts some event within 1% of its follow-up."""
        if point.n_components == 1:
            return False
        assert isinstance(self.response, Exposure)
        at = BlockAt(self, placed_predictors(self, point), {}, {})
        density = self.rows.total(at.joined(at.centres)[0].log)
        ended = self.rows.total(self.response.y) > 0
        lengths = self.rows.total(self.response.length)[ended]
        return bool((density[:, ended] + np.log(lengths) > np.log(100.0)).any())


def log_hazard(own: Local, *pairs: Local) -> Local:
    """The baseline and covariates, plus the level and the slope, each times its coefficient."""
    for feature, coefficient in zip(pairs[::2], pairs[1::2], strict=True):
        own = own + feature * coefficient
    return own


def over_shape(own: Local, shape: Local) -> Local:
    """The log of a hazard over a Weibull shape: times t, that is the hazard summed from 0 to t."""
    k = shape.value
    return own + shape.apply(-np.log(k), -1 / k, 1 / k**2)


def affine_log_hazard(
    block: Block, data: GroupedData, point: Point
) -> tuple[FloatArray, FloatArray]:
    """A block's log hazard where v is 0, (C, rows), and its slope in v, (C, q, rows)."""
    at = BlockAt(block, placed_predictors(block, point), {}, {})
    eta = at.joined(at.centres)[1]
    slope = np.zeros((point.n_components, data.n_random, block.rows.n_rows))
    if eta is None:
        return at.centres[0], slope
    for run, batch in data.batches(point):
        factor = data.factor(batch)
        for r, linear in enumerate(block.linear):
            if linear.random:
                loading = factor.loadings(data.random_design(linear), block.rows)
                slope[run] += np.asarray(eta.first[r])[run, None] * loading
    return eta.value, slope


@dataclass(frozen=True, eq=False, kw_only=True)
class BaselineCoefficients(Coefficients):
    """The log baseline hazard, reported where the level is 0 and not at its working centre.

    Attributes
    ----------
    first : ndarray
        Working values from which to start.
    association : str, optional
        The group whose working value multiplies ``(working level - centre) / unit``.
    """

    first: FloatArray
    association: str | None = None
    centre: float = 0.0
    unit: float = 1.0

    def initial(self) -> FloatArray:
        return self.first

    def parameters(self, components: Sequence[str]) -> list[Parameter]:
        return [item._replace(kind="location") for item in super().parameters(components)]

    def _moved(self, working: Working) -> Jet | None:
        if self.association is None:
            return None
        moved = working.groups[self.association] * (working.shift + self.centre)
        return (np.eye(self.size, 1) / self.unit) @ moved

    def reported(self, working: Working) -> Jet:
        values, moved = super().reported(working), self._moved(working)
        return values if moved is None else values - moved

    def working(self, reported: FloatArray, others: Working) -> FloatArray:
        moved = self._moved(others)
        return super().working(reported if moved is None else reported + moved.value, others)
