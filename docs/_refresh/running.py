"""Run the examples of one page, as the cells of a notebook would run."""

import ast
import contextlib
import io
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure

from _refresh import figures


@dataclass(frozen=True)
class Result:
    """What one example printed, its last value as text or as a table, and what it drew."""

    printed: str
    value: str | pd.DataFrame
    images: list[tuple[str, bytes]]  # Each a description and a PNG.


def run(examples: Sequence[str], name: str) -> list[Result]:
    """Run examples in one namespace and in an empty folder. A warning is an error."""
    namespace = {"__name__": "__main__"}
    plt.switch_backend("Agg")
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        contextlib.redirect_stderr(io.StringIO()),  # Progress bars.
        warnings.catch_warnings(action="error"),
    ):
        return [
            _run_one(code, f"<{name}, example {number}>", namespace)
            for number, code in enumerate(examples, 1)
        ]


def _run_one(code: str, name: str, namespace: dict[str, Any]) -> Result:
    tree, last = ast.parse(code, name), "None"
    if tree.body and isinstance(tree.body[-1], ast.Expr) and not code.rstrip().endswith(";"):
        last = ast.Expression(tree.body.pop().value)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(tree, name, "exec"), namespace)
        value = eval(compile(last, name, "eval"), namespace)
    drawn = map(plt.figure, plt.get_fignums())
    images = [(figures.describe(figure), figures.render(figure)) for figure in drawn]
    plt.close("all")
    return Result(printed.getvalue(), _shown(value), images)


def _shown(value: object) -> str | pd.DataFrame:
    if isinstance(value, pd.Series):
        return value.to_frame("value" if value.name is None else value.name)
    if isinstance(value, pd.DataFrame):
        return value.copy()
    return "" if value is None or isinstance(value, Figure) else repr(value)
