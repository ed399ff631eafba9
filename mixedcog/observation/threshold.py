"""The threshold link."""

import numpy as np

from mixedcog._typing import FloatArray, IntArray
from mixedcog.numerics.jet import Jet, inverse_softplus
from mixedcog.numerics.tabulated import tabulated
from mixedcog.observation.base import Density, Predictor, Start
from mixedcog.observation.errors import LOGISTIC, NORMAL, OPEN_END, Error
from mixedcog.observation.grid import Grid
from mixedcog.observation.link import Link
from mixedcog.observation.outcome import Outcome
from mixedcog.observation.scores import Scores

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


class Threshold(Link):
    """A score that counts the cuts below the latent level plus an error.

    There is one free cut between each two neighbouring scores that occur.

    Parameters
    ----------
    distribution : {"probit", "logit"}
        Whether the error is standard normal or standard logistic.
    """

    name = "threshold"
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
        return (
            Grid(float(self.levels[0]), self.step) if "frequencies" in vars(self) else outcome.grid
        )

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
        return [f"Empty levels, which never occur and so have no cut: {self.empty}."]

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

    @staticmethod
    def _cuts(own: Jet) -> Jet:
        """The cuts, from the middle one and the gaps, which are kept positive."""
        rises = Jet.concatenate([own.constant(0.0), own[1:].softplus()]).cumsum()
        return rises + (own[0] - rises[len(own) // 2])

    def coefficients(self, own: FloatArray) -> Jet:
        return self._cuts(Jet.variables(own))

    def reported(self, own: Jet, shift: Jet, scale: Jet) -> Jet:
        return (self._cuts(own) + shift) / scale

    def working(self, reported: FloatArray, shift: float, scale: float) -> FloatArray:
        cuts = reported * scale - shift
        return np.concatenate([[cuts[len(cuts) // 2]], inverse_softplus(np.diff(cuts))])

    def _positions(self, scores: Scores) -> tuple[IntArray, IntArray]:
        """The first and last of the levels nearest to each row's score."""

        def compute() -> tuple[IntArray, IntArray]:
            values, codes = scores.distinct
            middles = (self.levels[:-1] + self.levels[1:]) / 2
            slack = 0.05 * np.minimum(np.diff(self.levels), self.step)
            first, last = (
                (middles + slack).searchsorted(values),
                (middles - slack).searchsorted(values),
            )
            return first[codes], last[codes]

        return scores.remember("positions", compute)

    def _normal_cuts(self) -> FloatArray:
        return NORMAL.quantile(self.frequencies.cumsum()[:-1] / self.frequencies.sum())

    def working_response(self, scores: Scores) -> FloatArray:
        heights = np.exp(NORMAL.log_pdf(self._normal_cuts()))
        shares = self.frequencies / self.frequencies.sum()
        means: FloatArray = -np.diff(heights, prepend=0.0, append=0.0) / shares
        return means[self._positions(scores)[0]]

    def start(self, scores: Scores, error_sd: float) -> Start:
        stretch = _ERROR_SD[self.distribution] / max(error_sd, 0.15)
        return Start(self.working(self._normal_cuts(), 0.0, stretch), {}, stretch)

    def predictors(self, coefficients: FloatArray, scores: Scores) -> list[Predictor]:
        first, last = self._positions(scores)
        edges = np.concatenate([[-OPEN_END], coefficients, [OPEN_END]])
        size = len(coefficients)
        # An open end has no density, so the cut that it is filed under gains nothing.
        below, above = scores.remember(
            "cuts", lambda: (np.maximum(first - 1, 0), np.minimum(last, size - 1))
        )
        return [
            Predictor(edges[first], slice(0, size), picks=below),
            Predictor(edges[1:][last], slice(0, size), picks=above),
        ]

    def density(self, eta: FloatArray, predictors: list[Predictor], scores: Scores) -> Density:
        return self._error.interval(predictors[0].value - eta, predictors[1].value - eta)

    def curve(self, own: FloatArray) -> tuple[FloatArray, FloatArray]:
        return (self.levels[:-1] + self.levels[1:]) / 2, self.coefficients(own).value

    def mean(
        self, own: FloatArray, scores: Scores, eta: FloatArray, spread: FloatArray | float = 0.0
    ) -> FloatArray:
        cuts = self.coefficients(own).value

        def expected(eta: FloatArray) -> FloatArray:
            total = np.full(np.broadcast_shapes(eta.shape, np.shape(spread)), self.levels[0])
            for cut, step in zip(cuts, np.diff(self.levels), strict=True):
                total += step * self._error.spread_cdf(eta - cut, spread)
            return total

        mean = expected(eta) if np.ndim(spread) else tabulated(expected, eta)
        return np.asarray(np.clip(mean, self.levels[0], self.levels[-1]))

    def probabilities(
        self, own: FloatArray, scores: Scores, eta: FloatArray, spread: FloatArray | float = 0.0
    ) -> FloatArray:
        cuts = self.coefficients(own).value.reshape(-1, *[1] * eta.ndim)
        return np.diff(self._error.spread_cdf(cuts - eta, spread), axis=0, prepend=0.0, append=1.0)

    def cdf(
        self, own: FloatArray, scores: Scores, eta: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        lower, upper = self.predictors_at(own, scores)
        return self._error.cdf(lower.value - eta), self._error.cdf(upper.value - eta)

    def draw(
        self, own: FloatArray, scores: Scores, eta: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        latent = eta + self._error.quantile(rng.random(eta.shape))
        return self.levels[self.coefficients(own).value.searchsorted(latent)]
