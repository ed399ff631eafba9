"""The beta-binomial family."""

from typing import ClassVar

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.numerics.gamma import log_rising_ratio
from mixedcog.observation.base import Density, Derivatives, Predictor, Start
from mixedcog.observation.binomial import Binomial
from mixedcog.observation.outcome import Outcome
from mixedcog.response import Response


class BetaBinomial(Binomial):
    """A binomial whose probability is Beta at each visit, with ``sigma = 1 / (alpha + beta)``.

    The density is the binomial's times three ratios of gamma functions, each of
    which tends to 1 with ``sigma``, so the binomial limit is reached exactly.
    """

    name = "betabinomial"
    saved = ("link",)
    scale_names = ("sigma",)
    limits: ClassVar[dict[str, str]] = {
        "sigma": "there is no dispersion beyond the binomial's, and that family fits as well"
    }

    def learn(self, outcome: Outcome) -> None:
        super().learn(outcome)
        if self.trials(Response(outcome.y, outcome.trials)).max() < 2:
            raise ValueError(
                f"{outcome.name!r} counts a single item, which cannot show extra dispersion. "
                'Use family="binomial".'
            )

    def start(self, response: Response, error_sd: float) -> Start:
        items = float(np.mean(self.trials(response)))
        return super().start(response, error_sd)._replace(log_scales={"sigma": np.log(0.3 / items)})

    def density(self, eta: FloatArray, predictors: list[Predictor], response: Response) -> Density:
        counts = self.prepare(response)
        right, wrong, log_choose = counts.right, counts.wrong, counts.log_choose
        log_sigma, total = predictors[0].value, self.trials(response)
        chances = self.chances(eta)
        by_right, right_derivatives = log_rising_ratio(chances.right - log_sigma, right)
        by_wrong, wrong_derivatives = log_rising_ratio(chances.wrong - log_sigma, wrong)
        by_total, total_derivatives = log_rising_ratio(np.zeros_like(total) - log_sigma, total)

        def derivatives(every: bool) -> Derivatives:
            (up, down), (up_bend, down_bend) = chances.derivatives()
            right_first, right_second = right_derivatives()
            wrong_first, wrong_second = wrong_derivatives()
            as_right, as_wrong = right + right_first, wrong + wrong_first
            rise, fall = right_second * up, wrong_second * down
            first = [as_right * up + as_wrong * down]
            second = {(0, 0): as_right * up_bend + as_wrong * down_bend + rise * up + fall * down}
            if every:
                total_first, total_second = total_derivatives()
                first.append(total_first - right_first - wrong_first)
                second[0, 1] = -rise - fall
                second[1, 1] = right_second + wrong_second - total_second
            return Derivatives(first, second)

        log = right * chances.right + wrong * chances.wrong + (log_choose - by_total)
        return Density(log + by_right + by_wrong, derivatives)

    def _effective_items(self, params: FloatArray, response: Response) -> float:
        log_sigma = self.predictors(params, response)[0].value.min(initial=np.inf)
        return 1 + float(np.exp(min(-log_sigma, 30.0)))

    def _along_runs(
        self, params: FloatArray, like: Response, runs: FloatArray, eta: FloatArray
    ) -> FloatArray:
        # Each probability is a simple multiple of the one before, which spares gamma functions.
        total, predictors = self.trials(like), self.predictors(params, like)
        first = like.with_scores(self._lowest + np.minimum(runs[:, :1], total))
        logs = self.chances(eta)[:2]
        alpha, beta = (np.exp(np.clip(log - predictors[0].value, -300.0, 300.0)) for log in logs)
        right = np.minimum(runs[:, :-1], np.maximum(total - 1, 0))
        wrong = np.maximum(total - right, 1)
        rises = np.log((alpha + right) * wrong / ((beta + (wrong - 1)) * (right + 1)))
        log = np.c_[self.density(eta, predictors, first).log, rises].cumsum(axis=1)
        chances = np.exp(np.where(runs <= total, log, -np.inf))
        # Where an answer is all but certain, alpha or beta is too small to compute with.
        is_certain = np.minimum(*logs) < -100
        return np.where(is_certain, runs == total * (logs[0] > logs[1]), chances)

    def draw_chance(
        self, params: FloatArray, response: Response, eta: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        chances = self.chances(eta)
        log_sigma = np.maximum(self.predictors(params, response)[0].value, -30.0)
        alpha, beta = (np.exp(np.maximum(log - log_sigma, -100.0)) for log in chances[:2])
        return rng.beta(alpha, beta)
