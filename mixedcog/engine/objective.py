"""What is maximised: a signed sum of log-likelihoods, less a quadratic penalty."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from mixedcog._typing import FloatArray, Index
from mixedcog.engine.data import GroupedData
from mixedcog.engine.likelihood import Likelihood
from mixedcog.params.layout import Point

# A density 20 times higher than the spacing of the scores allows is collapsing on to them.
_LOG_COLLAPSE = np.log(20.0)
_LOG_NO_CHANCE = -20.0
# Random effects this many times the size of the error leave it all but nothing to explain.
_DOMINANT = 10.0
# Effects of each visit can stand in for the error altogether. Past this, the closed form rounds.
_DOMINANT_IF_EXACT = 200.0


class Evaluation(NamedTuple):
    """An objective's value and derivatives in every working parameter.

    ``objective`` is the same one with its nodes at that point: the place to go on from.
    """

    objective: Objective
    value: float
    gradient: FloatArray
    hessian: FloatArray


class Check(NamedTuple):
    """An objective with refined rules, and the rest of what `Likelihood.refine` gives."""

    objective: Objective
    value: float
    error: float
    changed: bool


def error_is_negligible(data: GroupedData, point: Point, times: float = _DOMINANT) -> bool:
    """Whether, in some component, the Gaussian effects are many times the size of the error."""
    return any(data.spread(x) > times * data.error_scale(x) for _, x in data.batches(point))


@dataclass(frozen=True, eq=False)
class Objective:
    """``sum(sign * log-likelihood) - sum(x'S x) / 2``. It never changes.

    Attributes
    ----------
    parts : tuple of (float, Likelihood)
        Of the same subjects. The first holds all their data; a likelihood that they were
        selected on, as by delayed entry, is subtracted.
    penalties : mapping of str to ndarray
        S, for the working values x of each penalised group.
    """

    parts: tuple[tuple[float, Likelihood], ...]
    penalties: Mapping[str, FloatArray] = field(default_factory=dict)

    @property
    def likelihood(self) -> Likelihood:
        """The likelihood of all the subjects' data, which gives their posteriors."""
        return self.parts[0][1]

    @property
    def data(self) -> GroupedData:
        """All the subjects' data."""
        return self.likelihood.data

    @property
    def total_weight(self) -> float:
        """The number of subjects, counting their weights."""
        return float(self.data.weights.sum())

    @property
    def is_exact(self) -> bool:
        """Whether there are no nodes."""
        return all(likelihood.is_exact for _, likelihood in self.parts)

    @property
    def noise(self) -> float:
        """How far the integrals' error, which moves with the point, blurs small gains."""
        return 0.1 * max(likelihood.tolerance for _, likelihood in self.parts)

    @property
    def work(self) -> int:
        """The number of rows times nodes times components, on the working rules."""
        return sum(x.work for _, likelihood in self.parts for x in likelihood.integrators)

    @property
    def is_random(self) -> bool:
        """Whether some integrals' derivatives need a check of their own."""
        return any(x.is_random for _, likelihood in self.parts for x in likelihood.integrators)

    def map(self, function: Callable[[Likelihood], Likelihood]) -> Self:
        """The objective with each likelihood changed."""
        return replace(self, parts=tuple((sign, function(x)) for sign, x in self.parts))

    def coarse(self) -> Self:
        """On the coarsest rules."""
        return self.map(Likelihood.coarse)

    def finer(self) -> Self:
        """On the finer of each subject's two rules, as for final answers."""
        return self.map(lambda likelihood: replace(likelihood, finer=True))

    def raised(self) -> Self:
        """With every subject on the next finer rules."""
        return self.map(lambda x: replace(x, integrators=tuple(y.raised() for y in x.integrators)))

    def settled(self, point: Point, slack: float = 1.0, strict: bool = True) -> Self:
        """On the finer rules, refined for a point, as by `Likelihood.settled`."""
        return self.map(lambda likelihood: likelihood.settled(point, slack, strict))

    def take(self, subjects: Index, weights: FloatArray) -> Self:
        """The objective of some subjects, with new weights, on the coarsest rules."""
        return self.map(lambda x: Likelihood.of(replace(x.data.take(subjects), weights=weights)))

    def penalty(self, point: Point) -> float:
        """What is taken from the log-likelihood."""
        return sum(0.5 * float(point[x] @ s @ point[x]) for x, s in self.penalties.items())

    def _is_usable(self, sign: float, value: float) -> bool:
        """Where subjects had next to no chance of being selected, the ratio is only rounding."""
        return bool(np.isfinite(value) and (sign > 0 or value > -100 * self.total_weight))

    def evaluate(self, point: Point, floor: float = -np.inf) -> Evaluation:
        """The value, gradient and Hessian. Those of a value under ``floor`` mean nothing."""
        size, parts = point.layout.size, []
        value, gradient, hessian = -self.penalty(point), np.zeros(size), np.zeros((size, size))
        for k, (sign, likelihood) in reversed(list(enumerate(self.parts))):
            centred, own, first, second = likelihood.evaluate(
                point, -np.inf if k else floor - value
            )
            parts.append((sign, centred))
            value += sign * own if self._is_usable(sign, own) else -np.inf
            gradient += sign * first
            hessian += sign * second
        for name, matrix in self.penalties.items():
            where = point.layout.slices[name]
            gradient[where] -= matrix @ point[name]
            hessian[where, where] -= matrix
        return Evaluation(replace(self, parts=tuple(parts[::-1])), value, gradient, hessian)

    def refine(self, point: Point, slack: float = 1.0) -> Check:
        """Check the integrals at a point, and refine those that need it."""
        signs = [sign for sign, _ in self.parts]
        refined, values, errors, changed = zip(
            *(likelihood.refine(point, slack) for _, likelihood in self.parts), strict=True
        )
        objective = replace(self, parts=tuple(zip(signs, refined, strict=True)))
        value = float(np.dot(signs, values)) - self.penalty(point)
        return Check(objective, value, float(np.max(errors)), any(changed))

    def loglik(self, point: Point) -> FloatArray:
        """Each subject's log-likelihood, unweighted."""
        return np.asarray(sum(sign * x.loglik(point) for sign, x in self.parts))

    def scores(self, point: Point) -> FloatArray:
        """Each subject's score, unweighted, shape (size, n)."""
        return np.asarray(sum(sign * x.scores(point) for sign, x in self.parts))

    def error_vanishes(self, point: Point) -> bool:
        """Whether the error is so small beside the random effects that integrands are steps.

        The likelihood then often rises, ever more slowly and dearly, as the error vanishes.
        """
        if not self.is_exact:
            return error_is_negligible(self.data, point)
        is_by_visit = any(source.slots is not None for source in self.data.sources)
        return is_by_visit and error_is_negligible(self.data, point, _DOMINANT_IF_EXACT)

    def is_degenerate(self, point: Point) -> bool:
        """Whether a density is collapsing on to tied scores, and so has no maximum.

        A narrow error alone is not enough, because the random effects may spread it out.
        """
        data, is_narrow, spacing = self.data, False, {}
        if any(block.collapses(point) for block in data.blocks):
            return True
        # A mixture can also isolate subjects by giving them no chance of having been selected.
        selections = (x for sign, x in self.parts if sign < 0 and point.n_components > 1)
        if any(x.loglik(point).min() < _LOG_NO_CHANCE for x in selections):
            return True
        for _, batch in data.batches(point):
            for block in data.blocks:
                peak = block.family.log_peak(batch.working(block.groups), block.response)
                if peak is not None and block.rows.n_rows:
                    spacing[block] = block.response.log_spacing
                    is_narrow |= bool((peak + spacing[block]).max() > _LOG_COLLAPSE)
        if not is_narrow:
            return False
        by_subject = sum(block.rows.total(by_row) for block, by_row in spacing.items())
        return bool((self.likelihood.mixed(point).loglik + by_subject).max() > _LOG_COLLAPSE)
