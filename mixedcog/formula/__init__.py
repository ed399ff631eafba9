"""Turn a formula and a DataFrame into checked float64 arrays. Knows no model."""

from mixedcog.formula.builder import build
from mixedcog.formula.design import Design
from mixedcog.formula.errors import FormulaError
from mixedcog.formula.groupings import Grouping
from mixedcog.formula.layout import Part
from mixedcog.formula.parser import Formula, parse
from mixedcog.formula.rows import Rows
from mixedcog.formula.variables import Variable

__all__ = [
    "Design",
    "Formula",
    "FormulaError",
    "Grouping",
    "Part",
    "Rows",
    "Variable",
    "build",
    "parse",
]
