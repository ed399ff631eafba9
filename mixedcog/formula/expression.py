"""Compile one piece of a formula, such as ``age`` or ``I((age - 65)^2)``.

Every name is swapped for an alias before Python reads the text. So any column name works,
dots and keywords included, and a column can never hide a function.
"""

import ast
import re
import warnings
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce
from types import CodeType
from typing import Any, Literal

import numpy as np

from mixedcog._typing import BoolArray
from mixedcog.formula.errors import FormulaError

STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""
QUOTED = rf"`[^`]+`|{STRING}"
# Any character beyond ASCII may be part of a name: combining accents are not in \w.
_LETTER = r"[A-Za-z_]|(?![\s\d])[^\x00-\x7f]"
NAME = rf"(?:{_LETTER})(?:{_LETTER}|[\d.])*"

_TOKEN = re.compile(
    rf"""(?P<patsy>Q\(\s*(?:{STRING})\s*\))
    |(?P<quoted>`[^`]+`)
    |(?P<string>{STRING})
    |(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)L?
    |(?P<attribute>\.{NAME})
    |(?P<keyword>{NAME})\s*=(?!=)(?:\s*(?P<flag>[TF])(?=\s*[,)]))?
    |(?P<name>{NAME})
    |(?P<operator>%in%|%/%|%%|&&?|\|\|?|!(?!=)|[\^#]|\s+)""",
    re.VERBOSE,
)
# "and" and "or" bind as R's & and | do, so ``a > 0 & b > 0`` means what it seems to.
_OPERATORS = {"^": "**", "%%": "%", "%/%": "//", "%in%": " in ", "!": " not "}
_OPERATORS |= {"&": " and ", "&&": " and ", "|": " or ", "||": " or ", "#": "?"}
_WORDS = {"TRUE": "True", "FALSE": "False", "NULL": "None"}
_WORDS |= {word: word for word in ("True", "False", "None", "and", "or", "not", "in")}
_RESTORED = re.compile(rf"{STRING}|\b_\d+\b| and | or |\bnot (?!in )")

FACTOR_FUNCTIONS = frozenset({"C", "factor", "as.factor", "ordered", "as.ordered", "relevel"})

Role = Literal["bare", "call", "factor", "label", "option", "value"]


@dataclass(frozen=True)
class Name:
    """One occurrence of a name.

    ``role`` says where it stands: alone (``"bare"``), called, declared a factor, compared with
    text (``"label"``), as a keyword argument (``"option"``), or anywhere else (``"value"``).
    """

    text: str
    typed: str
    alias: str
    role: Role = "value"


@dataclass(frozen=True)
class Expression:
    """Compiled code, equal to any other expression with the same ``label``."""

    label: str
    source: str = field(compare=False)
    names: tuple[Name, ...] = field(compare=False)
    tree: ast.expr = field(compare=False, repr=False)
    code: CodeType = field(compare=False, repr=False)
    # Whether it has methods, subscripts or ``in``, any of which can read other rows.
    may_mix_rows: bool = field(compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return compile_expression, (self.source,)

    @property
    def is_name(self) -> bool:
        return isinstance(self.tree, ast.Name)

    @property
    def function(self) -> str | None:
        """The name of the outermost function, if the whole expression is a call."""
        return self.names[0].text if _is_named_call(self.tree) else None

    def arguments(self) -> list[Expression]:
        """The arguments of the outermost call."""
        assert isinstance(self.tree, ast.Call)
        nodes = [*self.tree.args, *(keyword.value for keyword in self.tree.keywords)]
        return [self.piece(node) for node in nodes]

    def piece(self, node: ast.expr) -> Expression:
        """The expression for one node of ``tree``."""
        return compile_expression(_as_text(node, self.names))

    def run(self, values: dict[str, Any]) -> Any:
        """Evaluate, given a value for each alias."""
        return eval(self.code, {"__builtins__": {}, **_ELEMENTWISE, **values})


@lru_cache(maxsize=4096)
def compile_expression(source: str) -> Expression:
    """Compile Python or R-like text. Nothing is evaluated."""
    names: list[Name] = []
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Python's remarks on syntax would show the aliases.
            python = _TOKEN.sub(lambda match: _translate(match, names), source).strip()
            tree = ast.parse(python, mode="eval").body
            body = ast.Expression(_Elementwise().visit(ast.parse(python, mode="eval").body))
            code = compile(ast.fix_missing_locations(body), "formula", "eval")
        roles = _roles(tree, {name.alias: name.text for name in names})
        label = names[0].text if isinstance(tree, ast.Name) else _as_text(tree, tuple(names))
    except SyntaxError, ValueError, LookupError, RecursionError, MemoryError:
        raise FormulaError(
            f"Cannot read {source.strip()!r} in the formula. Check its brackets and commas, and "
            "put backticks round a column name that has spaces or symbols: `my score`."
        ) from None
    return Expression(
        label,
        source,
        tuple(replace(name, role=roles.get(name.alias, "value")) for name in names),
        tree,
        code,
        any(
            isinstance(node, ast.Attribute | ast.Subscript | ast.In | ast.NotIn)
            for node in ast.walk(tree)
        ),
    )


def _translate(match: re.Match[str], names: list[Name]) -> str:
    """Rewrite one token as Python, adding to ``names``."""
    typed = match.group()
    if match["keyword"]:
        flag = {"T": "True", "F": "False", None: ""}[match["flag"]]
        return f"{match['keyword'].replace('.', '_')}={flag}"
    if match["operator"]:
        return _OPERATORS.get(typed, " ")
    if match["name"] in _WORDS:
        return _WORDS[typed]
    if match["patsy"]:
        text = ast.literal_eval(typed[2:-1].strip())
    elif match["quoted"] or match["name"]:
        text = typed.strip("`")
    else:
        return match["number"] or typed
    names.append(Name(text, typed, f"_{len(names)}"))
    return f" {names[-1].alias} "


def _as_text(node: ast.expr, names: tuple[Name, ...]) -> str:
    """Write a node with standard spacing and the user's own names."""
    typed = {" and ": " & ", " or ": " | ", "not ": "!"} | {n.alias: n.typed for n in names}
    return _RESTORED.sub(lambda match: typed.get(match.group(), match.group()), ast.unparse(node))


def _is_named_call(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and isinstance(node.func, ast.Name)


def _roles(tree: ast.expr, texts: dict[str, str]) -> dict[str, Role]:
    placed: list[tuple[ast.expr, Role]] = [(tree, "bare")]
    for node in ast.walk(tree):
        if isinstance(node, ast.Call):
            placed.append((node.func, "call"))
            if isinstance(node.func, ast.Name) and texts[node.func.id] in FACTOR_FUNCTIONS:
                placed += [(argument, "factor") for argument in node.args[:1]]
        elif isinstance(node, ast.keyword):
            placed.append((node.value, "option"))
        elif isinstance(node, ast.Compare) and any(
            isinstance(inner, ast.Constant) and isinstance(inner.value, str)
            for inner in ast.walk(node)
        ):
            placed += [(side, "label") for side in (node.left, *node.comparators)]
    return {node.id: role for node, role in placed if isinstance(node, ast.Name)}


def _is_in(values: Any, allowed: Any) -> BoolArray:
    return np.isin(
        np.asarray(values), [allowed] if isinstance(allowed, str | float | int) else list(allowed)
    )


_ELEMENTWISE: dict[str, Any] = {
    "And": lambda *values: reduce(np.logical_and, values),
    "Or": lambda *values: reduce(np.logical_or, values),
    "Not": np.logical_not,
    "In": _is_in,
    "NotIn": lambda values, allowed: ~_is_in(values, allowed),
    # NumPy adds booleans as "or"; a formula means their count.
    "Number": lambda value: value * 1.0 if getattr(value, "dtype", None) == np.bool_ else value,
}


class _Elementwise(ast.NodeTransformer):
    """Make logic and arithmetic act row by row, as they do in R."""

    def visit(self, node: ast.AST) -> Any:
        node = self.generic_visit(node)
        if isinstance(node, ast.BoolOp):
            return _call(type(node.op).__name__, *node.values)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not | ast.Invert):
            return _call("Not", node.operand)
        if isinstance(node, ast.BinOp):
            node.left, node.right = _call("Number", node.left), _call("Number", node.right)
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
            return _call("And", *map(_comparison, sides, node.ops, sides[1:], strict=False))
        return node


def _comparison(left: ast.expr, operator: ast.cmpop, right: ast.expr) -> ast.expr:
    if isinstance(operator, ast.In | ast.NotIn):
        return _call(type(operator).__name__, left, right)
    return ast.Compare(left, [operator], [right])


def _call(function: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Name(function, ast.Load()), list(arguments), [])
