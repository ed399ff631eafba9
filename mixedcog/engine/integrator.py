"""What the likelihood needs from a way to integrate."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.data import GroupedData
from mixedcog.engine.mixture import mix
from mixedcog.engine.terms import Terms
from mixedcog.engine.tile import Tile
from mixedcog.params.layout import Point

#: With less `Integrator.work` than this, more accuracy than a fit needs costs next to nothing.
DEAR = 100_000


class Refined(NamedTuple):
    """An integrator whose rules suit a point.

    Attributes
    ----------
    loglik : ndarray, shape (n,)
        Each subject's, from the finer rules.
    error : float
        The working rules' error, as a share of what a fit may have.
    changed : bool
        Whether any rule changed.
    """

    integrator: Integrator
    loglik: FloatArray
    error: float
    changed: bool


class Integrator(ABC):
    """Integrates the Gaussian effects out of some subjects' likelihood.

    It never changes. One that has nodes hands back a copy that knows where they go.
    """

    data: GroupedData

    @property
    def tolerance(self) -> float:
        """The error that a fit may have, for each subject."""
        return 0.0

    @property
    def is_random(self) -> bool:
        """Whether its derivatives need a check of their own."""
        return False

    @property
    def work(self) -> int:
        """The number of rows times nodes times components, on the working rules."""
        return 0

    @abstractmethod
    def tiles(self, point: Point, finer: bool) -> Iterator[tuple[Tile, Terms]]:
        """Terms that cover every subject once; with ``finer``, from the next finer rules."""

    def centred(self, point: Point) -> Self:
        """The integrator with its nodes placed for a point, as ``tiles`` needs them."""
        return self

    def knowing(self, finer: bool, loglik: FloatArray) -> Self:
        """The integrator, spared from finding these subjects' log-likelihoods again."""
        return self

    def coarse(self) -> Self:
        """The integrator on its coarsest rules."""
        return self

    def raised(self) -> Self:
        """The integrator with every subject on the next finer rules, where there are any."""
        return self

    def loglik(self, point: Point, finer: bool) -> FloatArray:
        """Each subject's log-likelihood."""
        loglik = np.empty(self.data.n_subjects)
        for tile, terms in self.tiles(point, finer):
            loglik[tile.subjects] = mix(point, tile.data, terms.loglik).loglik
        return loglik

    def refine(self, point: Point, slack: float) -> Refined:
        """Rules whose error at a point is within ``slack`` times what a fit may have."""
        return Refined(self, self.loglik(point, True), 0.0, False)
