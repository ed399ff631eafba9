"""Several tests of one latent level, each with its own link and error."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, Self

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.formula.errors import listing
from mixedcog.observation.base import Observation
from mixedcog.observation.link import Link
from mixedcog.observation.outcome import Outcome
from mixedcog.response import Response

# A correlation needs this many pairs of scores.
_FEWEST_PAIRS = 10


def normal_scores(link: Link, response: Response) -> tuple[FloatArray, float]:
    """Rough values of the level plus the error, over their SD; and that SD in working units.

    Their covariances are near those of what they stand for, even where the scores are few.
    """
    rough = link.working_response(response)
    variance = float(rough.var()) or 1.0
    return (rough / variance, 1.0) if link.discrete else (rough / variance**0.5, variance**0.5)


def _loadings(scores: FloatArray) -> FloatArray:
    """The one-factor loadings of centred columns with gaps, most of them positive."""
    is_known, filled = 1.0 - np.isnan(scores), np.nan_to_num(scores)
    pairs = is_known.T @ is_known
    is_paired = (pairs >= _FEWEST_PAIRS) & ~np.eye(len(pairs), dtype=bool)
    seen = filled.T @ filled / np.maximum(pairs, 1) * is_paired
    # Tests that are never given together tell nothing about each other's direction.
    implied = np.diag(np.abs(seen).max(axis=1))
    for _ in range(4):
        sizes, axes = np.linalg.eigh(np.where(is_paired, seen, implied))
        loadings = axes[:, -1] * np.sqrt(max(sizes[-1], 0.0))
        implied = np.outer(loadings, loadings)
    loadings[np.abs(loadings) < 1e-8] = 0.0
    signs = np.sign(loadings)
    return np.asarray(loadings * np.sign(signs.sum() + 0.5 * signs[np.abs(signs).argmax()]))


class Battery(Link):
    """The links of several tests. Their scores stand side by side, with NaN in the gaps.

    It describes the level that they share. Whatever concerns a score belongs to one link.

    Attributes
    ----------
    links : dict of str to Link
        By the test's name. Each has a ``sigma``, and holds its ``score_range``.
    own_intercepts : bool
        Whether each test has a random intercept of its own.
    loadings : ndarray
        Each test's rough correlation with what they share, from which a fit starts.
    counts : list of int
        Each test's number of scores.
    """

    scale_names = ("sigma",)

    def __init__(self, links: Mapping[str, Link], own_intercepts: bool = False) -> None:
        self.links, self.own_intercepts = dict(links), own_intercepts
        self.loadings = np.zeros(len(links))
        self.counts = [0] * len(links)
        self.has_gaussian_error = all(link.has_gaussian_error for link in links.values())
        vars(self).update(name="battery", discrete=all(x.discrete for x in links.values()))

    @property
    def label(self) -> str:
        labels = dict.fromkeys(link.label for link in self.links.values())
        return f"{len(self.links)} tests: {', '.join(labels)}"

    @property
    def is_logit(self) -> bool:
        return False

    def with_links(self, links: Mapping[str, Link]) -> Self:
        """The same battery, with other objects for its links."""
        twin = copy.copy(self)
        twin.links = dict(links)
        return twin

    def as_drawn(self) -> Self:
        return self.with_links({name: link.as_drawn() for name, link in self.links.items()})

    def _each(self, outcome: Outcome) -> Iterator[tuple[Link, Outcome]]:
        for k, (name, link) in enumerate(self.links.items()):
            yield link, outcome.of_test(k, name, link.score_range)

    def bind(self, outcome: Outcome) -> Self:
        links, scores = {}, np.full(outcome.y.shape, np.nan, order="F")
        for column, given, (link, own) in zip(
            scores.T, outcome.y.T, self._each(outcome), strict=True
        ):
            if not len(own.y):
                raise ValueError(
                    f"The test {own.name!r} is missing in every row used. Check how the data was "
                    "read, or take it out of the formula."
                )
            links[own.name] = link = link.bind(own)
            values = normal_scores(link, Response(own.y))[0]
            column[~np.isnan(given)] = values - values.mean()
        bound = self.with_links(links)
        bound.loadings, bound.is_bound = _loadings(scores), True
        repeats = np.ones(len(scores)) if outcome.repeats is None else outcome.repeats
        bound.counts = [round(count) for count in (repeats @ ~np.isnan(scores)).tolist()]
        if against := [x for x, sign in zip(links, bound.loadings, strict=True) if sign < 0]:
            turned = against[0] if against[0].isidentifier() else f"`{against[0]}`"
            raise ValueError(
                f"The scores of {listing(against)} fall as the other tests' rise, so they are in "
                f"reverse, or measure something else. Write I(-{turned}) on the left, or reverse "
                "the column, or take it out of the formula."
            )
        return bound

    def check_new(self, outcome: Outcome) -> None:
        for link, own in self._each(outcome):
            if len(own.y):
                link.check_new(own)

    def cautions(self, outcome: Outcome) -> list[str]:
        return [x for link, own in self._each(outcome) if len(own.y) for x in link.cautions(own)]

    def identifies_single_visits(self, trials: FloatArray | None) -> bool:
        return not self.own_intercepts

    def to_state(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "tests": [{"test": name, **link.to_state()} for name, link in self.links.items()],
            "own_intercepts": self.own_intercepts,
            "loadings": self.loadings,
            "counts": self.counts,
        }

    @staticmethod
    def from_state(state: dict[str, Any]) -> Battery:
        links: dict[str, Any] = {own["test"]: Observation.from_state(own) for own in state["tests"]}
        battery = Battery(links, state["own_intercepts"])
        battery.loadings, battery.is_bound = state["loadings"], True
        battery.counts = list(state["counts"])
        return battery

    @property
    def parameters(self) -> dict[str, str]:
        return {}

    def needs_test(self, *args: Any, **options: Any) -> NoReturn:
        """Raise, for something that concerns one test's score."""
        names = list(self.links)
        raise ValueError(
            f"This concerns one test's score, and the model has several: {listing(names)}. "
            f"Name one, as in test={names[0]!r}."
        )

    start = density = mean = probabilities = cdf = draw = needs_test
    reported = working = curve = needs_test
