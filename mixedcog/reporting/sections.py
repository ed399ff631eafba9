"""The headings and the cells of tables of estimates."""

import pandas as pd

from mixedcog.cells import estimates_table, format_column
from mixedcog.params.group import COMPONENT, FIXED, MEMBERSHIP, Parameter
from mixedcog.results.fit import Fit


def section_of(fit: Fit, item: Parameter) -> str:
    """The title of a parameter's group."""
    structure = fit.structure
    if item.group in (COMPONENT, MEMBERSHIP):
        return structure.mixing.plural.capitalize()
    title = structure.layout.by_name[item.group].title
    return "Fixed effects" if item.group == FIXED else title or item.group.capitalize()


def estimate_cells(frame: pd.DataFrame, alpha: float) -> pd.DataFrame:
    """A summary frame as text, with any fraction of missing information and no empty column."""
    cells = estimates_table(frame, alpha).drop(columns="z", errors="ignore")
    if "fmi" in frame:
        cells["FMI"] = format_column(frame["fmi"].round(2), 2)
    return cells.loc[:, (cells != "").any()]
