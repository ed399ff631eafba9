"""The binomial family."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import bsr_array
from scipy.special import gammaln

from mixedcog._typing import FloatArray
from mixedcog.observation.base import Density, Derivatives, Observation, Predictor, Start
from mixedcog.observation.errors import NORMAL, normal_average
from mixedcog.observation.grid import MAX_SCORES, Grid
from mixedcog.observation.outcome import Outcome
from mixedcog.observation.probability import PROBABILITY_LINKS, LogChances
from mixedcog.response import Response

# Up to this many scores, it is quickest to average each row's probabilities on its own nodes.
_FEW_SCORES = 64
_NEGLIGIBLE = 1e-14


@dataclass(frozen=True, eq=False, kw_only=True)
class Counts(Response):
    """Scores as items right and wrong, with the log of the binomial coefficient."""

    right: FloatArray
    wrong: FloatArray
    log_choose: FloatArray


class Binomial(Observation):
    """Items correct, out of the range of the score or the total of ``cbind``.

    Parameters
    ----------
    link : {"logit", "probit", "cloglog"}
    """

    name = "binomial"
    saved = ("link",)
    discrete = True
    needs_range = True

    def __init__(self, link: str = "logit") -> None:
        if link not in PROBABILITY_LINKS:
            raise ValueError(f"link must be one of {', '.join(PROBABILITY_LINKS)}; got {link!r}.")
        self.link = link

    @classmethod
    def with_link(cls, link: str | None) -> Self:
        return cls() if link is None else cls(link)

    @property
    def label(self) -> str:
        return f"{self.name} family ({self.link} link)"

    @property
    def coefficient_scale(self) -> str:
        return PROBABILITY_LINKS[self.link].unit

    @property
    def is_logit(self) -> bool:
        return self.link == "logit"

    def bind(self, outcome: Outcome) -> Self:
        if outcome.trials is not None:
            outcome.check_range()
            outcome = replace(outcome, score_range=None)
        elif outcome.score_range is None and np.isin(outcome.values, (0, 1)).all():
            outcome = replace(outcome, score_range=(0.0, 1.0))
        return super().bind(outcome)

    def grid_of(self, outcome: Outcome) -> Grid:
        return Grid(0.0, 1.0)

    def check(self, outcome: Outcome) -> None:
        if outcome.labels is not None and len(outcome.labels) > 2:
            outcome.require_numbers(self.label)
        outcome.check_range()
        outcome.require_whole(self.label)
        if outcome.trials is not None:
            replace(outcome, y=outcome.trials).require_whole(self.label)
            negative = np.flatnonzero((outcome.y < 0) | (outcome.y > outcome.trials))
            if negative.size:
                right, total = outcome.y[negative[0]], outcome.trials[negative[0]]
                raise ValueError(
                    f"{outcome.name} has {negative.size} row(s) with a negative count, such as "
                    f"{right:g} correct out of {total:g}. That is outside the range, and likely "
                    "a missing-value code: recode it as NaN, or correct the total."
                )
        elif self.score_range and any(end != round(end) for end in self.score_range):
            raise ValueError(
                f"The {self.label} counts items, so score_range must hold whole numbers; "
                f"got {self.score_range}."
            )

    def identifies_single_visits(self, trials: FloatArray | None) -> bool:
        return not self.scale_names and int(self.trials(Response(np.empty(0), trials)).max()) > 1

    def learn(self, outcome: Outcome) -> None:
        if outcome.trials is not None:
            most = outcome.trials.max()
            self.levels = np.arange(most + 1) if most < MAX_SCORES else None

    @property
    def _lowest(self) -> float:
        return self.score_range[0] if self.score_range else 0.0

    def trials(self, response: Response) -> FloatArray:
        """The number of items in each row, or in all."""
        if self.score_range:
            return np.array([self.score_range[1] - self.score_range[0]])
        assert response.trials is not None
        return response.trials

    def prepare(self, response: Response) -> Counts:
        if isinstance(response, Counts):
            return response
        right, total = response.y - self._lowest, self.trials(response)
        wrong = total - right
        log_choose = gammaln(total + 1) - gammaln(right + 1) - gammaln(wrong + 1)
        known = response.y, response.trials, response.designs
        return Counts(*known, right=right, wrong=wrong, log_choose=log_choose)

    def chances(self, eta: FloatArray) -> LogChances:
        """The log probabilities of a right and of a wrong answer."""
        return PROBABILITY_LINKS[self.link].chances(eta)

    def working_response(self, response: Response) -> FloatArray:
        right = response.y - self._lowest
        return PROBABILITY_LINKS[self.link].latent((right + 0.4) / (self.trials(response) + 0.8))

    def start(self, response: Response, error_sd: float) -> Start:
        # With few items, the working response is shrunk well towards the middle.
        return Start(np.empty(0), {}, 1 + 0.7 / float(np.mean(self.trials(response))))

    def density(self, eta: FloatArray, predictors: list[Predictor], response: Response) -> Density:
        counts = self.prepare(response)
        right, wrong, log_choose = counts.right, counts.wrong, counts.log_choose
        chances = self.chances(eta)

        def derivatives(every: bool) -> Derivatives:
            (up, down), (up_bend, down_bend) = chances.derivatives()
            return Derivatives(
                [right * up + wrong * down], {(0, 0): right * up_bend + wrong * down_bend}
            )

        return Density(right * chances.right + wrong * chances.wrong + log_choose, derivatives)

    def mean(
        self,
        params: FloatArray,
        response: Response,
        eta: FloatArray,
        spread: FloatArray | float = 0.0,
    ) -> FloatArray:
        chance = normal_average(lambda x: np.exp(self.chances(x).right), eta, spread, width=0.6)
        return self._lowest + self.trials(response) * np.minimum(chance, 1.0)

    def _probability(
        self, params: FloatArray, response: Response, right: FloatArray, eta: FloatArray
    ) -> FloatArray:
        """The probability of ``right`` correct items, which is 0 beyond a row's total."""
        total = self.trials(response)
        possible = response.with_scores(self._lowest + np.minimum(right, total))
        eta = np.broadcast_to(eta, np.broadcast_shapes(eta.shape, right.shape))
        log = self.density(eta, self.predictors(params, response), possible).log
        return np.exp(log) * (right <= total)

    def _effective_items(self, params: FloatArray, response: Response) -> float:
        """At most, how many independent items a row's score is as precise as."""
        return np.inf

    def _along_runs(
        self, params: FloatArray, like: Response, runs: FloatArray, eta: FloatArray
    ) -> FloatArray:
        """``_probability`` of runs of consecutive counts, (runs, size), each at one level."""
        return self._probability(params, like, runs, eta)

    def probabilities(
        self,
        params: FloatArray,
        response: Response,
        eta: FloatArray,
        spread: FloatArray | float = 0.0,
    ) -> FloatArray:
        assert self.levels is not None
        right = (self.levels - self._lowest).reshape(-1, *[1] * eta.ndim)
        items = min(len(right), max(self._effective_items(params, response), _FEW_SCORES))
        width = min(0.6, 1.2 / np.sqrt(items))

        def by_row(response: Response, eta: FloatArray, spread: FloatArray | float) -> FloatArray:
            return normal_average(
                lambda x: self._probability(params, response, right, x), eta, spread, width
            )

        if len(right) <= _FEW_SCORES or not np.any(np.greater(spread, width)):
            return by_row(response, eta, spread)
        spread = np.broadcast_to(spread, eta.shape[-1:])
        kinds = [
            self.trials(response),
            *(x.value for x in self.predictors(params, response)),
            spread,
        ]
        keys = np.array(np.broadcast_arrays(*kinds))
        keys[-1] = spread > width
        keys[:, spread <= width] = 0
        kind = np.unique(keys, axis=1, return_inverse=True)[1].ravel()
        result = np.empty((len(right), *eta.shape))
        for rows in (np.flatnonzero(kind == k) for k in range(kind.max() + 1)):
            if keys[-1, rows[0]]:
                chances = self._on_lattice(
                    params, response.take(rows[:1]), eta[..., rows], spread[rows], width
                )
            else:
                chances = by_row(response.take(rows), eta[..., rows], spread[rows])
            result[..., rows] = chances
        return result

    def _on_lattice(
        self, params: FloatArray, like: Response, eta: FloatArray, spread: FloatArray, width: float
    ) -> FloatArray:
        """``probabilities`` for rows with the items and dispersion of one row, on shared nodes.

        More items need more nodes, but each score is then likely at a smaller share of them.
        Leaving out the others keeps the work linear in the number of scores.
        """
        assert self.levels is not None
        spacing, size = 0.7 * width, int(np.sqrt(len(self.levels)))
        reach = 6.4 * spread
        ends = np.floor((eta - reach).min() / spacing), np.ceil((eta + reach).max() / spacing)
        nodes = spacing * np.arange(ends[0], ends[1] + 1)
        weights = np.exp(NORMAL.log_pdf((nodes.reshape(-1, *[1] * eta.ndim) - eta) / spread))
        weights /= weights.sum(axis=0)

        # A run of scores matters at a node if an end of it does, or it holds the mean.
        runs = np.arange(0.0, len(self.levels), size)[:, None] + np.arange(size)
        edges = np.minimum(np.r_[runs[:, 0], runs[-1, -1]], self.trials(like))[:, None]
        at_edge = self._probability(params, like, edges, nodes) > _NEGLIGIBLE
        is_above = edges > self.mean(params, like, nodes) - self._lowest
        run, node = np.nonzero(at_edge[:-1] | at_edge[1:] | (is_above[1:] & ~is_above[:-1]))
        blocks = self._along_runs(params, like, runs[run], nodes[node, None])
        starts = run.searchsorted(np.arange(len(runs) + 1))
        table = bsr_array((blocks[:, :, None], node, starts), shape=(runs.size, len(nodes)))
        chances = (table @ weights.reshape(len(nodes), -1))[: len(self.levels)]
        return np.asarray(chances.reshape(-1, *eta.shape))

    def cdf(
        self, params: FloatArray, response: Response, eta: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        right = response.y - self._lowest
        below = np.zeros(eta.shape)
        for count in np.arange(right.max(initial=0)):
            below += self._probability(params, response, np.array([count]), eta) * (count < right)
        at_most = below + self._probability(params, response, right, eta)
        return np.minimum(below, 1.0), np.minimum(at_most, 1.0)

    def draw_chance(
        self, params: FloatArray, response: Response, eta: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """The probability of a right answer at each visit."""
        return np.minimum(np.exp(self.chances(eta).right), 1.0)

    def draw(
        self, params: FloatArray, response: Response, eta: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        total = self.trials(response).astype(np.int64)
        right = rng.binomial(total, self.draw_chance(params, response, eta, rng))
        return np.asarray(self._lowest + right, dtype=float)
