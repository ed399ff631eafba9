"""The options that take one value, or a dict by test."""

from collections.abc import Mapping, Sequence
from typing import Any

from mixedcog.formula import Formula
from mixedcog.formula.errors import listing
from mixedcog.models.options import read_link
from mixedcog.observation.battery import Battery
from mixedcog.observation.outcome import checked_range


def _by_test(option: str, given: Any, tests: Sequence[str], default: Any) -> list[Any]:
    if not isinstance(given, Mapping):
        return [given] * len(tests)
    if unknown := [key for key in given if key not in tests]:
        raise ValueError(
            f"{option} has the key {unknown[0]!r}, which is no test. The left of the formula has "
            f"{listing(tests, 12)}."
        )
    return [given.get(test, default) for test in tests]


def read_battery(
    formula: Formula, link: Any, score_range: Any, owner: str | None, groups: Any
) -> Battery:
    """The tests' links. ``owner`` is the group that ``specific`` gives their own intercepts."""
    subject = formula.sloped or (groups if isinstance(groups, str) else None)
    if owner is not None and subject not in (None, owner):
        raise ValueError(
            f"A test's own intercept belongs to a subject, but specific names {owner!r}. Write "
            f"(1|{subject})."
        )
    tests, links = [test.label for test in formula.tests], {}
    kinds = _by_test("link", link, tests, "threshold")
    ranges = _by_test("score_range", score_range, tests, None)
    for test, kind, ends in zip(tests, kinds, ranges, strict=True):
        links[test] = read_link(kind).with_sigma()
        links[test].score_range = checked_range(ends)
    return Battery(links, owner is not None)


def for_one_score(formula: Formula, link: Any, score_range: Any, specific: Any) -> tuple[Any, Any]:
    """The link and the range of a model with one score."""
    if specific is not None:
        raise ValueError(
            f"specific says what differs between tests, and {formula.response_name!r} is one "
            'score. Put several on the left, as in "a + b ~ age + (1|id)", or leave it out.'
        )
    names = [formula.response.label]
    (link,) = _by_test("link", link, names, "threshold")
    return link, _by_test("score_range", score_range, names, None)[0]
