"""Latent classes."""

from dataclasses import dataclass

from mixedcog.formula import Formula
from mixedcog.mixing.base import Mixing


@dataclass(frozen=True)
class LatentClasses(Mixing):
    """Classes with their own mean trajectories and one shared covariance of the random effects.

    Classes are numbered from the largest to the smallest.

    Parameters
    ----------
    n_components : int
        The number of classes, G.
    membership : str
        Covariates, constant within a subject, of a multinomial logit for the classes.
    varying : str, optional
        The terms whose coefficients differ by class, an intercept included unless it
        is removed. By default the random terms, or the intercept if there are none.
    """

    membership: str = "1"
    varying: str | None = None

    noun = "class"
    plural = "latent classes"
    varying_part = "varying"

    @property
    def label(self) -> str:
        return f"{self.n_components} latent class{'es' * (self.n_components > 1)}"

    def formulas(self, formula: Formula) -> dict[str, str]:
        varying = formula.random_terms or "1" if self.varying is None else self.varying
        return {
            "varying": varying,
            "membership": "1" if self.membership is None else self.membership,
        }
