"""Expand the right-hand side of a formula into terms, with formulaic's parser."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from formulaic.parser import DefaultFormulaParser, DefaultOperatorResolver
from formulaic.parser.types import ASTNode, Operator

from mixedcog.formula.errors import MAX_COLUMNS, FormulaError
from mixedcog.formula.expression import NAME, QUOTED, Expression, compile_expression

# A product of expressions. The intercept is the empty product.
Term = tuple[Expression, ...]
INTERCEPT: Term = ()

_BRACKET = re.compile(rf"{QUOTED}|[][(){{}}]")
_PIECE = re.compile(
    rf"""\s*(?:(?P<operator>%in%|\*\*|\|\||[-+*/:^|()])
    |(?P<number>\d+(?:\.\d*)?)(?![\w.])
    |(?P<quoted>`[^`]+`)
    |(?P<opening>\{{|{NAME}\s*\(|{NAME}\[)
    |(?P<name>{NAME}))""",
    re.VERBOSE,
)


class _BarResolver(DefaultOperatorResolver):
    @property
    def operators(self) -> list[Operator]:
        kept = [operator for operator in super().operators if operator.symbol != "|"]
        return kept + [Operator(symbol, arity=2, precedence=50) for symbol in ("|", "||")]


_PARSER = DefaultFormulaParser(_BarResolver(), include_intercept=False)


@dataclass(frozen=True)
class Bar:
    """A random term, ``(terms | group)``, whose group is a combination of ``columns``."""

    terms: tuple[Term, ...]
    columns: tuple[str, ...]
    correlated: bool

    @property
    def group(self) -> str:
        return ":".join(self.columns)


@dataclass
class Side:
    """The contents of a right-hand side."""

    terms: tuple[Term, ...] = ()
    bars: list[Bar] = field(default_factory=list)
    offsets: list[Expression] = field(default_factory=list)


def term_label(term: Term) -> str:
    return ":".join(expression.label for expression in term) or "Intercept"


def read_side(text: str) -> Side:
    """Parse the text to the right of ``~``."""
    skeleton, atoms = _skeleton(text)
    try:
        tree = _PARSER.get_ast(skeleton)
    except Exception:  # formulaic's messages would show the placeholders, in colour codes.
        tree = None
    if tree is None:
        raise FormulaError(
            f"Cannot read {text.strip()!r} in the formula. Join terms with +, close every "
            "bracket, and put backticks round a column name that has spaces: `my score`."
        )
    side = Side()
    try:
        side.terms = _Expander(atoms).total(tree, [INTERCEPT], side)
    except RecursionError:
        raise FormulaError("The formula is nested too deeply; remove some brackets.") from None
    return side


def _skeleton(text: str) -> tuple[str, list[Expression | float]]:
    """Swap each name, call and number for a placeholder, leaving formulaic the operators."""
    pieces: list[str] = []
    atoms: list[Expression | float] = []
    text, position, depth = text.rstrip(), 0, 0
    while position < len(text):
        match = _PIECE.match(text, position)
        if match is None:
            raise FormulaError(_unexpected(text[position:].strip()))
        start, position = position, match.end()
        if operator := match["operator"]:
            depth += (operator == "(") - (operator == ")")
            if "|" in operator and depth == 0:
                raise FormulaError("A random term needs brackets: write y ~ t + (t | id).")
            if operator == "(" and pieces and pieces[-1][0] in "v)":
                raise FormulaError(f"A + is missing before {text[start:].strip()!r}.")
            pieces.append(operator)
            continue
        if match["opening"]:
            position = _end_of_call(text, position - 1)
        source = text[start:position].strip()
        if match["number"]:
            atoms.append(float(source))
        else:
            atoms.append(compile_expression(f"I({source[1:-1]})" if source[0] == "{" else source))
        pieces.append(f"v{len(atoms) - 1}")
    return " ".join(pieces), atoms


def _unexpected(rest: str) -> str:
    if rest.split()[0] == ".":
        return "The shorthand '.' for all other columns is not supported; name each covariate."
    return (
        f"Cannot read the formula from {rest!r} on. Put arithmetic and comparisons inside I(), "
        "and backticks round a column name that has symbols or starts with a digit: `2nd score`."
    )


def _end_of_call(text: str, opening: int) -> int:
    """Find the end of the brackets at ``opening`` and of any chained calls after them."""
    depth = 0
    for match in _BRACKET.finditer(text, opening):
        depth += (match.group() in "([{") - (match.group() in ")]}")
        if depth == 0:
            chained = re.match(rf"\.{NAME}\(|\[", text[match.end() :])
            if chained is None:
                return match.end()
    raise FormulaError(f"A bracket is never closed in {text.strip()!r}.")


def _symbol(node: Any) -> str:
    return str(node.operator.symbol) if isinstance(node, ASTNode) else ""


def _summands(node: Any) -> Iterator[tuple[bool, Any]]:
    """Yield (added, operand) from left to right, without recursing along a long sum."""
    stack = [(True, node)]
    while stack:
        added, node = stack.pop()
        if _symbol(node) not in ("+", "-"):
            yield added, node
        elif _symbol(node) == "-" and _symbol(node.args[-1]) in ("+", "-"):
            yield from ((added, left) for left in node.args[:-1])
            yield not added, node.args[-1]
        else:
            stack.append((added == (_symbol(node) == "+"), node.args[-1]))
            stack += [(added, left) for left in node.args[:-1]]


def _distinct(terms: Iterable[Term]) -> list[Term]:
    found: dict[frozenset[Expression], Term] = {}
    for term in terms:
        found.setdefault(frozenset(term), tuple(dict.fromkeys(term)))
        if len(found) > MAX_COLUMNS:
            raise FormulaError(
                f"The formula expands to more than {MAX_COLUMNS:,} terms, the limit. "
                "Use fewer interactions."
            )
    return list(found.values())


def _products(left: list[Term], right: list[Term]) -> list[Term]:
    return _distinct(a + b for a in left for b in right)


class _Expander:
    """Wilkinson's algebra on formulaic's syntax tree."""

    def __init__(self, atoms: list[Expression | float]) -> None:
        self.atoms = atoms

    def atom(self, node: Any) -> Expression | float | None:
        return None if isinstance(node, ASTNode) else self.atoms[int(node.token[1:])]

    def total(self, node: Any, start: list[Term], side: Side | None = None) -> tuple[Term, ...]:
        """Add and remove terms in order; bars and offsets go to ``side``, if there is one."""
        return tuple(sorted(self.sum(node, start, side), key=len))

    def sum(self, node: Any, terms: list[Term], side: Side | None = None) -> list[Term]:
        for added, operand in _summands(node):
            atom = self.atom(operand)
            if side and added and _symbol(operand) in ("|", "||"):
                side.bars += self.bars(operand)
            elif side and added and isinstance(atom, Expression) and atom.function == "offset":
                if len(atom.arguments()) != 1:
                    raise FormulaError(f"{atom.label!r} must have one argument: offset(x).")
                side.offsets += atom.arguments()
            elif added and _symbol(operand) in ("+", "-"):
                terms = self.sum(operand, terms, side)
            else:
                changed = [INTERCEPT] if atom == 0 else self.expand(operand)
                if added != (atom == 0):
                    terms = _distinct(terms + changed)
                else:
                    removed = set(map(frozenset, changed))
                    terms = [term for term in terms if frozenset(term) not in removed]
        return terms

    def bars(self, node: Any) -> list[Bar]:
        groups, terms = self.groups(node.args[1]), self.total(node.args[0], [INTERCEPT])
        if not terms:
            raise FormulaError(f"A random term has no effects; write (1 | {':'.join(groups[0])}).")
        return [Bar(terms, columns, correlated=_symbol(node) == "|") for columns in groups]

    def groups(self, node: Any) -> list[tuple[str, ...]]:
        """The columns of each grouping after a bar: ``a/b`` is ``a`` and ``a:b``."""
        if _symbol(node) in (":", "/"):
            outer, inner = map(self.groups, node.args)
            joined = [tuple(dict.fromkeys(outer[-1] + columns)) for columns in inner]
            return (outer if _symbol(node) == "/" else outer[:-1]) + joined
        group = self.atom(node)
        if isinstance(group, Expression) and group.function in ("C", "factor", "as.factor"):
            group = next(iter(group.arguments()), None)
        if not (isinstance(group, Expression) and group.is_name):
            raise FormulaError(
                "After the bar comes a grouping column, as in (t | id), or columns that are "
                "nested or combined: (1 | centre/id), (1 | id:wave). Give each crossed grouping "
                "a term of its own."
            )
        return [(group.label,)]

    def expand(self, node: Any) -> list[Term]:
        symbol = _symbol(node)
        if not symbol:
            return [self.single(node)]
        if symbol in ("+", "-"):
            return self.sum(node, [])
        if symbol in ("|", "||"):
            raise FormulaError(
                "A random term can only be added to the formula, as in y ~ t + (t | id); "
                "it cannot be subtracted, nested or part of an interaction."
            )
        left = self.expand(node.args[0])
        if symbol in ("^", "**"):
            return self.power(left, self.atom(node.args[1]))
        right = self.expand(node.args[1])
        if len(left) == 1 and left == right and left != [INTERCEPT]:
            raise _square(left[0], 2)
        if symbol == ":":
            return _products(left, right)
        if symbol == "*":
            return _distinct(left + right + _products(left, right))
        outer, inner = (left, right) if symbol == "/" else (right, left)
        nested = _products([sum(outer, INTERCEPT)], inner)
        return _distinct(outer + nested if symbol == "/" else nested)

    def single(self, node: Any) -> Term:
        atom = self.atom(node)
        if atom == 1:
            return INTERCEPT
        if not isinstance(atom, Expression):
            raise FormulaError(
                f"The number {atom:g} cannot be a term. Put arithmetic inside I(), "
                "as in I((age - 65) / 10)."
            )
        if atom.function == "offset":
            raise FormulaError(
                f"{atom.label!r} can only be added to the fixed terms: y ~ t + offset(x)."
            )
        return (atom,)

    def power(self, base: list[Term], exponent: Expression | float | None) -> list[Term]:
        if len(base) == 1:
            raise _square(base[0], exponent if isinstance(exponent, float) else 2)
        if not (isinstance(exponent, float) and exponent >= 1 and exponent.is_integer()):
            raise FormulaError("The power in (a + b)^2 must be a positive whole number.")
        terms = base
        for _ in range(min(int(exponent), len(base)) - 1):
            terms = _products(terms, base)
        return terms


def _square(term: Term, exponent: float) -> FormulaError:
    name = " * ".join(expression.source for expression in term) or "t"
    name = f"({name})" if len(term) > 1 else name
    return FormulaError(
        f"In a formula, {name} crossed with itself is just {name}, not a power. "
        f"Use I({name}**{exponent:g})."
    )
