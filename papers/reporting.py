"""What the two scripts share: their options, PAQUID, and the writing of tables and figures."""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image

_HERE = Path(__file__).resolve().parent
_COLUMNS = ("ID", "MMSE", "BVRT", "IST", "age", "agedem", "dem", "CEP")


def options(description: str | None) -> argparse.ArgumentParser:
    """The command line of either script."""
    matplotlib.use("Agg")
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument(
        "--data",
        type=Path,
        default=_HERE.parents[1] / "shared" / "data",
        help="paquid.csv, or its folder (default: ../shared/data beside the checkout)",
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=_HERE / "output",
        help="where _tables and _figures go; docs updates the manual (default: papers/output)",
    )
    return parser


def read_paquid(path: Path) -> pd.DataFrame:
    """The 500 subjects of PAQUID that come with the R package lcmm."""
    file = path / "paquid.csv" if path.is_dir() else path
    remedy = 'Write it in R with write.csv(lcmm::paquid, "paquid.csv"), then pass --data.'
    if not file.is_file():
        raise SystemExit(f"There is no PAQUID data at {file}. {remedy}")
    data = pd.read_csv(file)
    if absent := [name for name in _COLUMNS if name not in data]:
        raise SystemExit(f"{file} lacks the columns {', '.join(absent)}. {remedy}")
    return data


def markdown(table: pd.DataFrame) -> str:
    """A table of formatted cells, aligned for a terminal too. Its index gives the left columns."""
    cells = table.reset_index().astype(str).fillna("")
    grid = [[str(name) for name in cells.columns], *cells.to_numpy().tolist()]
    widths = [max(4, *map(len, column)) for column in zip(*grid, strict=True)]
    left = table.index.nlevels
    rules = [":".ljust(w, "-") if k < left else ":".rjust(w, "-") for k, w in enumerate(widths)]

    def line(row: Sequence[str]) -> str:
        padded = [
            cell.ljust(width) if k < left else cell.rjust(width)
            for k, (cell, width) in enumerate(zip(row, widths, strict=True))
        ]
        return f"| {' | '.join(padded)} |"

    return "\n".join(map(line, [grid[0], rules, *grid[1:]]))


@dataclass(frozen=True)
class Output:
    """Prints each table, and saves tables and figures under names with one prefix."""

    folder: Path
    prefix: str

    def _path(self, kind: str, name: str) -> Path:
        (self.folder / kind).mkdir(parents=True, exist_ok=True)
        return self.folder / kind / f"{self.prefix}_{name}"

    def table(self, name: str, title: str, table: pd.DataFrame, *notes: str) -> None:
        """A table between its title and its notes, as Markdown."""
        text = "\n\n".join([f"**{title}**", markdown(table), *notes]) + "\n"
        print(text, flush=True)
        self._path("_tables", f"{name}.md").write_text(text, encoding="utf-8")

    def figure(self, name: str, figure: Figure) -> None:
        """A figure, as a PNG with a palette, which takes a third of the space."""
        path = self._path("_figures", f"{name}.png")
        figure.savefig(path, dpi=100)
        plt.close(figure)
        with Image.open(path) as image:
            small = image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
        small.save(path, optimize=True)
        print(f"Figure: {path}\n", flush=True)


def panels(n_rows: int, n_columns: int, **shared: bool) -> tuple[Figure, list[plt.Axes]]:
    """A grid of axes that fits the width of a page."""
    size = (min(4.6 * n_columns, 11), 3.1 * n_rows + 0.2)
    figure, grid = plt.subplots(
        n_rows, n_columns, figsize=size, layout="constrained", squeeze=False, **shared
    )
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, list(grid.flat)
