"""The threshold link."""

from dataclasses import dataclass

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.numerics.jet import Jet, inverse_softplus
from mixedcog.numerics.tabulated import tabulated
from mixedcog.observation.base import Density, Predictor, Start
from mixedcog.observation.errors import LOGISTIC, NORMAL, OPEN_END, Error
from mixedcog.observation.grid import Grid
from mixedcog.observation.link import Link
from mixedcog.observation.outcome import Outcome
from mixedcog.response import Response

MAX_LEVELS = 200
_ERRORS: dict[str, Error] = {"probit": NORMAL, "logit": LOGISTIC}
_ERROR_SD = {"probit": 1.0, "logit": 1.7}


def _names(scores: FloatArray, step: float) -> list[str]:
    """Scores as text: exact if they are short, and else to about a thousandth of a step."""
    decimals = max(3 - int(np.floor(np.log10(step))), 0)
    return [np.format_float_positional(round(x, decimals) + 0.0, trim="-") for x in scores.tolist()]


def _runs(scores: FloatArray, step: float) -> str:
    """Scores as ranges, such as ``1-16, 18``."""
    runs = np.split(scores, np.flatnonzero(np.diff(scores) > 1.5 * step) + 1)
    return ", ".join(
        "-".join(_names(run[[0, -1]], step)) if len(run) > 2 else ", ".join(_names(run, step))
        for run in runs
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class Ranked(Response):
    """Scores with the ``first`` and the ``last`` of the fitted levels that are nearest to each."""

    first: IntArray
    last: IntArray


class Threshold(Link):
    """A score that counts the cuts below the latent level plus an error.

    There is one free cut between each two neighbouring scores that occur.

    Parameters
    ----------
    distribution : {"probit", "logit"}
        Whether the error is standard normal or standard logistic.
    """

    name = "threshold"
    saved = ("distribution", "frequencies", "level_names", "empty")
    discrete = True
    levels: FloatArray

    def __init__(self, distribution: str = "probit") -> None:
        if distribution not in _ERRORS:
            raise ValueError(f'Threshold takes "probit" or "logit"; got {distribution!r}.')
        self.distribution = distribution

    @property
    def label(self) -> str:
        return f"threshold link ({self.distribution})"

    @property
    def is_logit(self) -> bool:
        return self.distribution == "logit"

    @property
    def _error(self) -> Error:
        return _ERRORS[self.distribution]

    def check(self, outcome: Outcome) -> None:
        outcome.require_single(self.label)
        outcome.check_range()
        if len(outcome.values) > MAX_LEVELS:
            raise ValueError(
                f"{outcome.name!r} has too many levels for thresholds: {len(outcome.values)} "
                f'distinct scores, and the limit is {MAX_LEVELS}. Use link="beta" or '
                'link="splines".'
            )
        outcome.require_grid(self.label, self.grid_of(outcome))

    def grid_of(self, outcome: Outcome) -> Grid | None:
        return Grid(float(self.levels[0]), self.step) if self.is_bound else outcome.grid

    def possible_scores(self) -> FloatArray:
        low, high = self.score_range or self.levels[[0, -1]]
        ends = min(low, self.levels[0]), max(high, self.levels[-1])
        points = Grid(float(self.levels[0]), self.step).points(*ends, self.levels)
        return self.levels if points is None else np.union1d(points, self.levels)

    def learn(self, outcome: Outcome) -> None:
        labels, (values, counts) = outcome.labels, outcome.table
        if self.grid_of(outcome) is None:
            self.step = 1.0  # Whole numbers, however far apart.
        # Scores that differ by rounding error alone are one level.
        firsts = np.flatnonzero(np.diff(values, prepend=-np.inf) > 1e-3 * self.step)
        self.levels, self.frequencies = values[firsts], np.add.reduceat(counts, firsts)
        if labels is None:
            self.level_names = _names(self.levels, self.step)
            self.empty = _runs(np.setdiff1d(self.possible_scores(), self.levels), self.step)
        else:
            self.level_names = [str(labels[int(level)]) for level in self.levels]
            self.empty = ", ".join(str(x) for x in labels if str(x) not in self.level_names)

    def notes(self) -> list[str]:
        if not self.empty:
            return []
        return [f"No row has a score of {self.empty}. Empty levels get no cut."]

    def cautions(self, outcome: Outcome) -> list[str]:
        distance = np.abs(outcome.values[:, None] - self.levels).min(axis=1)
        unseen = outcome.values[distance > 0.1 * self.step]
        if not unseen.size:
            return []
        return [
            f"{outcome.name!r} has level(s) unseen in the fit: {_runs(unseen, self.step)}. Each is "
            "treated as the nearest score that was seen, or as either of two that are equally near."
        ]

    @property
    def parameters(self) -> dict[str, str]:
        pairs = zip(self.level_names[:-1], self.level_names[1:], strict=True)
        return {f"cut({below}|{above})": "location" for below, above in pairs}

    @property
    def size(self) -> int:
        return len(self.levels) - 1

    @staticmethod
    def _cuts(params: Jet) -> Jet:
        """The cuts, from the middle one and the gaps, which are kept positive."""
        rises = Jet.concatenate([params.constant(0.0), params[1:].softplus()]).cumsum()
        return rises + (params[0] - rises[len(params) // 2])

    def coefficients(self, params: FloatArray) -> Jet:
        return self._cuts(Jet.variables(params))

    def reported(self, params: Jet, shift: Jet, scale: Jet) -> Jet:
        return (self._cuts(params) + shift) / scale

    def working(self, reported: FloatArray, shift: float, scale: float) -> FloatArray:
        cuts = reported * scale - shift
        return np.concatenate([[cuts[len(cuts) // 2]], inverse_softplus(np.diff(cuts))])

    def prepare(self, response: Response) -> Ranked:
        if isinstance(response, Ranked):
            return response
        values, codes = response.distinct
        middles = (self.levels[:-1] + self.levels[1:]) / 2
        first, last = middles.searchsorted(values), middles.searchsorted(values, "right")
        return Ranked(
            response.y, response.trials, response.designs, first=first[codes], last=last[codes]
        )

    def _normal_cuts(self) -> FloatArray:
        return NORMAL.quantile(self.frequencies.cumsum()[:-1] / self.frequencies.sum())

    def working_response(self, response: Response) -> FloatArray:
        heights = np.exp(NORMAL.log_pdf(self._normal_cuts()))
        shares = self.frequencies / self.frequencies.sum()
        means: FloatArray = -np.diff(heights, prepend=0.0, append=0.0) / shares
        return means[self.prepare(response).first]

    def start(self, response: Response, error_sd: float) -> Start:
        stretch = _ERROR_SD[self.distribution] / max(error_sd, 0.15)
        return Start(self.working(self._normal_cuts(), 0.0, stretch), {}, stretch)

    def predictors(self, coefficients: FloatArray, response: Response) -> list[Predictor]:
        ranked, where = (
            self.prepare(response),
            slice(len(coefficients) - self.size, len(coefficients)),
        )
        edges = np.concatenate([[-OPEN_END], coefficients[where], [OPEN_END]])
        # An open end has no density, so the cut that it is filed under gains nothing.
        return [
            Predictor(edges[ranked.first], where, picks=np.maximum(ranked.first - 1, 0)),
            Predictor(edges[1:][ranked.last], where, picks=np.minimum(ranked.last, self.size - 1)),
            *super().predictors(coefficients, response),
        ]

    def density(self, eta: FloatArray, predictors: list[Predictor], response: Response) -> Density:
        lower, upper, *log_sigma = (predictor.value for predictor in predictors)
        if log_sigma:
            return self._error.scaled_interval(lower - eta, upper - eta, np.exp(log_sigma[0]))
        return self._error.interval(lower - eta, upper - eta)

    def cuts(self, params: FloatArray) -> FloatArray:
        """The cuts, on the working latent scale."""
        return self.coefficients(params[-self.size :]).value

    def sigma(self, params: FloatArray, response: Response) -> FloatArray | float:
        """The scale of the error."""
        scales = super().predictors(params, response)
        return np.exp(scales[0].value) if scales else 1.0

    def curve(self, params: FloatArray) -> tuple[FloatArray, FloatArray]:
        return (self.levels[:-1] + self.levels[1:]) / 2, self.cuts(params)

    def mean(
        self,
        params: FloatArray,
        response: Response,
        eta: FloatArray,
        spread: FloatArray | float = 0.0,
    ) -> FloatArray:
        cuts, sigma = self.cuts(params), self.sigma(params, response)
        if np.size(sigma) == 1:
            sigma = float(np.squeeze(sigma))
        eta, spread = eta / sigma, spread / sigma if np.any(spread) else 0.0

        def expected(eta: FloatArray) -> FloatArray:
            total = np.full(np.broadcast_shapes(eta.shape, np.shape(spread)), self.levels[0])
            for cut, step in zip(cuts, np.diff(self.levels), strict=True):
                total += step * self._error.spread_cdf(eta - cut / sigma, spread)
            return total

        mean = expected(eta) if np.ndim(spread) or np.ndim(sigma) else tabulated(expected, eta)
        return np.asarray(np.clip(mean, self.levels[0], self.levels[-1]))

    def probabilities(
        self,
        params: FloatArray,
        response: Response,
        eta: FloatArray,
        spread: FloatArray | float = 0.0,
    ) -> FloatArray:
        cuts, sigma = self.cuts(params).reshape(-1, *[1] * eta.ndim), self.sigma(params, response)
        below = self._error.spread_cdf((cuts - eta) / sigma, spread / sigma)
        return np.diff(below, axis=0, prepend=0.0, append=1.0)

    def cdf(
        self, params: FloatArray, response: Response, eta: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        ranked, sigma = self.prepare(response), self.sigma(params, response)
        edges = np.concatenate([[-OPEN_END], self.cuts(params), [OPEN_END]])
        lower, upper = edges[ranked.first] - eta, edges[1:][ranked.last] - eta
        return self._error.cdf(lower / sigma), self._error.cdf(upper / sigma)

    def draw(
        self, params: FloatArray, response: Response, eta: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        error = self.sigma(params, response) * self._error.quantile(rng.random(eta.shape))
        return self.levels[self.cuts(params).searchsorted(eta + error)]
