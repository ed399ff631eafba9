"""What an integrator gives for a set of subjects."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import NamedTuple

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.layout import Point
from mixedcog.engine.panel import Panel
from mixedcog.observation.base import Observation


class Effects(NamedTuple):
    """The posterior of the Gaussian effects within each component: normals about nodes.

    Attributes
    ----------
    weights : ndarray, shape (C, K, n)
    nodes : ndarray, shape (C, q, K, n)
        Values of ``u = L v``.
    covariance : ndarray, shape (q, q, n), optional
        About each node; None where the nodes are points.
    """

    weights: FloatArray
    nodes: FloatArray
    covariance: FloatArray | None


class Terms(NamedTuple):
    """Each subject's log-likelihood under each component, and what follows from it.

    Attributes
    ----------
    loglik : ndarray, shape (C, n)
    derivatives : callable
        Takes weights (C, n). Gives the scores in the local parameters, (C, P, n), and
        each component's weighted sum of Hessians, (C, P, P).
    effects : callable
        Gives the posterior of the Gaussian effects.
    """

    loglik: FloatArray
    derivatives: Callable[[FloatArray], tuple[FloatArray, FloatArray]]
    effects: Callable[[], Effects]


class Tile(NamedTuple):
    """Some of an integrator's subjects, their panel and their terms."""

    subjects: IntArray | slice
    panel: Panel
    terms: Terms


class Integrator(ABC):
    """Integrates the Gaussian effects out of the likelihood of a panel's subjects.

    Its points hold the observation block's coefficients in ``own``.
    """

    def __init__(self, observation: Observation, panel: Panel) -> None:
        self.observation = observation
        self.panel = panel

    @abstractmethod
    def tiles(self, point: Point, finer: bool = False) -> Iterator[Tile]:
        """Terms that cover every subject once; with ``finer``, from the next finer rules."""
