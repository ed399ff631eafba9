"""Latent classes."""

from dataclasses import dataclass

from mixedcog.formula import Formula
from mixedcog.mixing.base import Mixing


@dataclass(frozen=True)
class LatentClasses(Mixing):
    """Classes with their own mean trajectories, and Gaussian random effects about them.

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
    covariance : {"shared", "proportional", "free"}
        The random effects' covariance is the same in every class; the first class's times
        ``sd_ratio`` squared; or each class's own.
    error : {"shared", "class"}
        Whether each class has its own sigma: the error's SD, or a family's dispersion.
    """

    membership: str = "1"
    varying: str | None = None
    covariance: str = "shared"
    error: str = "shared"

    noun = "class"
    plural = "latent classes"
    varying_part = "varying"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.covariance not in ("shared", "proportional", "free"):
            raise ValueError(
                f'covariance must be "shared", "proportional" or "free"; got {self.covariance!r}.'
            )
        if self.error not in ("shared", "class"):
            raise ValueError(f'error must be "shared" or "class"; got {self.error!r}.')

    @property
    def label(self) -> str:
        label = f"{self.n_components} latent class{'es' * (self.n_components > 1)}"
        label += f", {self.covariance} covariances" * (self.covariance != "shared")
        return label + ", an error for each" * (self.error != "shared")

    def formulas(self, formula: Formula) -> dict[str, str]:
        varying = formula.random_terms or "1" if self.varying is None else self.varying
        return {
            "varying": varying,
            "membership": "1" if self.membership is None else self.membership,
        }
