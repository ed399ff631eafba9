"""Read a whole formula: its response, fixed terms, offsets and random terms."""

import ast
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from mixedcog.formula.battery import read_tests
from mixedcog.formula.errors import FormulaError, listing
from mixedcog.formula.expression import QUOTED, Expression, compile_expression
from mixedcog.formula.terms import INTERCEPT, Bar, Term, read_side, term_label

_STRUCTURE = re.compile(rf"{QUOTED}|[][(){{}}~]")
# What word processors and PDFs put in place of the characters that were typed.
_TYPOGRAPHY = {"−": "-", "–": "-", "∼": "~", "˜": "~", "∗": "*", "\u200b": "", "\ufeff": ""}
_TYPOGRAPHY |= {"“": '"', "”": '"', "‘": "'", "’": "'"}
_TYPOGRAPHIC = re.compile(rf"{QUOTED}|[{''.join(_TYPOGRAPHY)}]")


@dataclass(frozen=True)
class Formula:
    """A parsed formula, not yet tied to any data.

    Attributes
    ----------
    response_name : str
        The left-hand side as typed.
    response : Expression
        The score, the first of several tests, or the first argument of ``cbind``.
    failures, total : Expression or None
        The second argument of ``cbind``, and ``n`` if that argument reads ``n - response``.
    fixed : tuple of Term
        In order of degree, then as typed.
    """

    response_name: str
    response: Expression
    failures: Expression | None
    total: Expression | None
    fixed: tuple[Term, ...]
    offsets: tuple[Expression, ...]
    bars: tuple[Bar, ...]

    @cached_property
    def tests(self) -> tuple[Expression, ...]:
        """The tests on the left, if there are several."""
        return read_tests(_left_side(self.response_name))

    @property
    def has_random(self) -> bool:
        return bool(self.bars)

    @property
    def sloped(self) -> str | None:
        """The grouping that has more than an intercept, if any."""
        return next((bar.group for bar in self.bars if bar.terms != (INTERCEPT,)), None)

    @property
    def group(self) -> str | None:
        """The subjects' grouping, as far as the text alone can tell."""
        return self.sloped or (self.bars[0].group if self.bars else None)

    @property
    def random(self) -> tuple[Term, ...]:
        """The terms of that grouping's bars, the intercept first."""
        own = (bar for bar in self.bars if bar.group == self.group)
        return tuple(sorted((term for bar in own for term in bar.terms), key=len))

    def without(self, groupings: Collection[str]) -> Formula:
        """The formula without the random terms of some groupings."""
        kept = tuple(bar for bar in self.bars if bar.group not in groupings)
        return replace(self, bars=kept) if groupings else self

    @property
    def random_terms(self) -> str:
        """The random terms as a right-hand side, such as ``"1 + t"``; empty if there are none."""
        if not self.bars:
            return ""
        slopes = [":".join(factor.source for factor in term) for term in self.random if term]
        return " + ".join(["1" if INTERCEPT in self.random else "0", *slopes])

    @property
    def outcomes(self) -> tuple[Expression, ...]:
        """The expressions on the left-hand side."""
        return (self.response, self.failures) if self.failures else self.tests or (self.response,)


def parse(formula: str) -> Formula:
    """Parse a mixed-model formula such as ``"mmse ~ age*educ + (age | id)"``.

    Parameters
    ----------
    formula : str
        Nothing in it is evaluated.

    Returns
    -------
    Formula

    Raises
    ------
    FormulaError
        For any string that is not a valid formula.
    """
    if not isinstance(formula, str):
        raise TypeError(
            "The formula must be a string like 'y ~ t + (1|id)', and come before the data; "
            f"got {type(formula).__name__}."
        )
    return _parse(formula)


def terms_by_part(
    formula: Formula, extra: Mapping[str, str], force_intercept: bool
) -> dict[str, tuple[Term, ...]]:
    """The terms of the fixed part, the random part and each one-sided formula in ``extra``."""
    for name, text in extra.items():
        if not isinstance(text, str):
            raise TypeError(f"{name} must be a formula string like '1' or 'age', not {text!r:.60}.")
    forced = force_intercept and INTERCEPT not in formula.fixed
    parts = {"fixed": (INTERCEPT, *formula.fixed) if forced else formula.fixed}
    parts["random"] = formula.random
    parts |= {name: _parse_part(name, text) for name, text in extra.items()}
    for score in formula.tests or (formula.response,):
        if any(score in term for terms in parts.values() for term in terms):
            raise FormulaError(f"The score {score.label!r} is also a covariate; remove that term.")
    return parts


@lru_cache(maxsize=256)
def _parse(formula: str) -> Formula:
    sides = _split(formula)
    if len(sides) != 2 or not all(sides):
        raise FormulaError(
            "A formula needs a score, one ~ and some terms, as in 'mmse ~ age + (1 | id)'; "
            f"got {formula!r}."
        )
    right = read_side(sides[1])
    _check_bars(right.bars)
    response, failures, total = _read_response(sides[0])
    return Formula(
        sides[0], response, failures, total, right.terms, tuple(right.offsets), tuple(right.bars)
    )


@lru_cache(maxsize=256)
def _parse_part(name: str, text: str) -> tuple[Term, ...]:
    *left, right = _split(text)
    if left not in ([], [""]) or not right:
        raise FormulaError(f"{name} takes only a right-hand side, like '1' or 'age'; got {text!r}.")
    side = read_side(right)
    if side.bars or side.offsets:
        kind = "random terms" if side.bars else "offsets"
        raise FormulaError(f"{name}={text!r} cannot have {kind}; put them in the main formula.")
    return side.terms


def _split(text: str) -> list[str]:
    """Split at each ``~`` outside brackets and quotes."""
    text = _TYPOGRAPHIC.sub(lambda match: _TYPOGRAPHY.get(match.group(), match.group()), text)
    sides, start, depth = [], 0, 0
    for match in _STRUCTURE.finditer(text):
        depth += (match.group() in "([{") - (match.group() in ")]}")
        if match.group() == "~" and depth == 0:
            sides.append(text[start : match.start()].strip())
            start = match.end()
    return [*sides, text[start:].strip()]


def _check_bars(bars: list[Bar]) -> None:
    sloped = list(dict.fromkeys(bar.group for bar in bars if bar.terms != (INTERCEPT,)))
    if len(sloped) > 1:
        raise FormulaError(
            f"Only the subject can have random slopes, but {listing(sloped)} have them. Give "
            "the other groupings an intercept alone, as in (t | id) + (1 | centre)."
        )
    seen: set[tuple[str, frozenset[Expression]]] = set()
    for group, term in ((bar.group, term) for bar in bars for term in bar.terms):
        if (group, frozenset(term)) in seen:
            raise FormulaError(
                f"The random effect {term_label(term)!r} is in two random terms. Each has an "
                "intercept unless it starts with 0: write (1 | id) + (0 + t | id), or (t | id)."
            )
        seen.add((group, frozenset(term)))


def _left_side(text: str) -> Expression:
    return compile_expression(f"I({text[1:-1]})" if text[0] + text[-1] == "{}" else text)


def _read_response(text: str) -> tuple[Expression, Expression | None, Expression | None]:
    """Return the score, and the failures and total of ``cbind``. Arithmetic works, as in R."""
    left = _left_side(text)
    if tests := read_tests(left):
        return tests[0], None, None
    match left.tree:
        case ast.BinOp(ast.Name() | ast.BinOp(op=ast.Add()), ast.Add(), ast.Name()) | ast.Tuple():
            raise FormulaError(
                f"Cannot read {text!r} as scores. Write a + b for several tests, and put a sum or "
                "other arithmetic inside I()."
            )
        case ast.BoolOp():
            raise FormulaError(
                f"Cannot use {text!r} as the score. For counts write cbind(correct, n - correct); "
                "put a condition inside I()."
            )
    if left.function != "cbind":
        return left, None, None
    if len(left.arguments()) != 2:
        raise FormulaError(f"{text!r} must have two arguments: cbind(correct, wrong).")
    correct, wrong = left.arguments()
    if not wrong.names:
        raise total_in_cbind(text, correct, wrong)
    match wrong.tree:
        case ast.BinOp(total, ast.Sub(), subtracted) if wrong.piece(subtracted) == correct:
            return correct, wrong, wrong.piece(total)
    return correct, wrong, None


def total_in_cbind(text: str, correct: Expression, wrong: Expression) -> FormulaError:
    """The error for ``cbind(correct, total)``."""
    return FormulaError(
        f"The second column of {text} must be the failures, not the total. "
        f"Write cbind({correct.source}, {wrong.source} - {correct.source})."
    )
