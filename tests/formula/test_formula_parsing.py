"""Reading formulas, with no data."""

import pickle
import random

import pytest

from mixedcog.formula import FormulaError, parse
from mixedcog.formula.terms import term_label


def fixed(right):
    return " + ".join(term_label(term) for term in parse(f"y ~ {right}").fixed)


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("a*b", "Intercept + a + b + a:b"),
        ("b:a + a + a:b", "Intercept + a + b:a"),
        ("0 + a", "a"),
        ("a - 1", "a"),
        ("-1 + a", "a"),
        ("a + -1", "a"),
        ("0 + a + 1", "Intercept + a"),
        ("(0 + a) + b", "a + b"),
        ("a*b - a:b", "Intercept + a + b"),
        ("a*b*c - (a:b:c + b:c)", "Intercept + a + b + c + a:b + a:c"),
        ("(a + b + c)^2", "Intercept + a + b + c + a:b + a:c + b:c"),
        ("(a + b)**1000000", "Intercept + a + b + a:b"),
        ("a/b", "Intercept + a + a:b"),
        ("a + b %in% a", "Intercept + a + a:b"),
        ("a +\n\t b", "Intercept + a + b"),
        ("(1 | id)", "Intercept"),
        ("I((a-65)^2)", "Intercept + I((a - 65) ** 2)"),
        ("I(a^2) + I( a ** 2 ) + {a^2}", "Intercept + I(a ** 2)"),
        ("I(s == 'x^)|~')", "Intercept + I(s == 'x^)|~')"),
        ("`a^b|c` + log(`a b`)", "Intercept + a^b|c + log(`a b`)"),
        ("poly(a, 2L, raw = T)", "Intercept + poly(a, 2, raw=True)"),
        ("class + log(lambda) + a.1", "Intercept + class + log(lambda) + a.1"),
        ("I(a − 1) + C(s, Treatment(“x”))", "Intercept + I(a - 1) + C(s, Treatment('x'))"),
    ],
)
def test_fixed_terms(right, expected):
    assert fixed(right) == expected


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("t", ""),
        ("(1|id)", "1"),
        ("(t|id)", "1 + t"),
        ("(1 + t || factor(id))", "1 + t"),
        ("(0 + t|id)", "0 + t"),
        ("(t - 1|id)", "0 + t"),
        ("(0 + t|id) + (1|id)", "1 + t"),
        ("(`my t` + I(t^2)|id)", "1 + `my t` + I(t^2)"),
    ],
)
def test_random_terms(right, expected):
    formula = parse(f"y ~ {right}")
    assert formula.random_terms == expected
    assert formula.has_random == bool(expected)
    assert pickle.loads(pickle.dumps(formula)) == formula


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("", "needs a score"),
        ("~ t", "needs a score"),
        ("y ~ a ~ b", "one ~"),
        ("y ~ a +", "Cannot read"),
        ("y ~ my var", "backticks"),
        ("my score ~ t", "backticks"),
        ("y ~ (a + b", "close every bracket"),
        ("y ~ log(a", "never closed"),
        ("y ~ (1|id) (0+t|id)", r"\+ is missing"),
        ("y ~ .", "name each covariate"),
        ("y ~ a > 1", r"inside I\(\)"),
        ("y ~ a/10", r"number 10 cannot be a term"),
        ("y ~ t^2", r"I\(t\*\*2\)"),
        ("y ~ t**3", r"I\(t\*\*3\)"),
        ("y ~ t*t", r"I\(t\*\*2\)"),
        ("y ~ (t + t^2|id)", r"I\(t\*\*2\)"),
        ("y ~ (a + b)^0.5", "whole number"),
        ("y ~ a + t|id", "needs brackets"),
        ("y ~ a:(1|id)", "only be added"),
        ("y ~ a - (1|id)", "only be added"),
        ("y ~ ((1|a)|id)", "only be added"),
        ("y ~ (t|id) + (t|male)", "Only the subject can have random slopes.*'id', 'male'"),
        ("y ~ (1|site + id)", "After the bar comes a grouping column"),
        ("y ~ (1|id) + (t|id)", "'Intercept' is in two random terms"),
        ("y ~ (0|id)", "no effects"),
        ("y ~ a:offset(x)", "only be added"),
        ("y ~ offset(a, b)", "one argument"),
        ("a + b + a ~ t", "on the left twice"),
        ("y | trials(n) ~ t", "cbind"),
        ("cbind(y) ~ t", "two arguments"),
        ("cbind(y, 30) ~ t", r"failures.*cbind\(y, 30 - y\)"),
        ("y ~ " + "*".join(f"x{i}" for i in range(40)), "1,000 terms"),
    ],
)
def test_errors_say_what_to_do(formula, message):
    with pytest.raises(FormulaError, match=message) as caught:
        parse(formula)
    assert "\x1b" not in str(caught.value)


def test_formula_must_be_text():
    with pytest.raises(TypeError, match="string"):
        parse(None)


@pytest.mark.parametrize("depth", [300, 3000])
@pytest.mark.parametrize("shape", ["({})", "I({})", "-({})", "a:(b + {})"])
def test_deep_nesting_parses_or_is_refused(shape, depth):
    before, after = shape.split("{}")
    assert outcome(f"y ~ {before * depth}x{after * depth}") in ("parsed", "refused")


def outcome(text):
    try:
        assert isinstance(parse(text).random_terms, str)
    except FormulaError:
        return "refused"
    return "parsed"


def test_any_string_parses_or_raises_formula_error():
    words = ["a", "b", "id", "0", "1", "2", "+", "+", "*", ":", "(", ")", "(t|id)", " "] * 4
    words += ["I(", "C(", "offset(", "cbind(", "Q('", "||", "**", "%in%", "TRUE", "not ", "1e999"]
    words += [*"~|^/-`'\"{}[].,=\\#%&!<\n\x00é\u0301²٣\ud800", "lambda", "x.y", "_0", "k=T"]
    rng = random.Random(1)
    outcomes = [
        outcome(shape.format("".join(rng.choices(words, k=rng.randint(0, 7)))))
        for shape in ("{}", "y ~ {}", "{} ~ a", "y ~ I({})", "y ~ ({}|id)", "cbind(y, {}) ~ 1")
        for _ in range(600)
    ]
    assert outcomes.count("parsed") > 100
    assert outcomes.count("refused") > 100
