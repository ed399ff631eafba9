"""Non-parametric random effects."""

from dataclasses import dataclass

from mixedcog.formula import Formula, FormulaError
from mixedcog.mixing.base import Mixing


@dataclass(frozen=True)
class MassPoints(Mixing):
    """Random effects on free points with free masses.

    The points absorb the fixed effects of the random terms, and are numbered from
    the heaviest to the lightest.

    Parameters
    ----------
    n_components : int
        The number of points, K.
    """

    noun = "point"
    plural = "mass points"
    varying_part = "random"
    has_gaussian_effects = False

    @property
    def label(self) -> str:
        return f"{self.n_components} mass point{'s' * (self.n_components > 1)}"

    def formulas(self, formula: Formula) -> dict[str, str]:
        if not formula.has_random:
            raise FormulaError(
                "MassPoints needs a random term to put the points on. Add one to the formula, "
                "such as (1|id) or (age|id)."
            )
        return {}
