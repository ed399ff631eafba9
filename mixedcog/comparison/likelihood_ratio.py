"""The likelihood-ratio test of nested models."""

from dataclasses import dataclass

from scipy.special import chdtrc
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from mixedcog._warn import warn
from mixedcog.comparison.checks import Pairing, check_comparable
from mixedcog.comparison.nesting import boundary_parameters
from mixedcog.comparison.rival_scale import rival_scale
from mixedcog.comparison.summarised import Summarised
from mixedcog.models.results import MixedResults
from mixedcog.report import Report, format_pvalue
from mixedcog.results.named import named
from mixedcog.spec.event.option import EVENT, EVENT_TIME
from mixedcog.spec.event.part import event_of

# Log-likelihoods are accurate to about 0.01 for each 500 subjects.
_NOISE = 0.1
_ZERO = 1e-4


def ordered(small: MixedResults, large: MixedResults) -> tuple[MixedResults, MixedResults, Pairing]:
    """Two comparable fits, the one with fewer parameters first, and their rows paired."""
    (pairing,) = check_comparable(named({"small": small, "large": large}))
    if small.n_marginal > large.n_marginal:
        return large, small, pairing[::-1]
    return small, large, pairing


def ratio(small: float, large: float) -> float:
    """Twice the gain in log-likelihood; exactly 0 where the two fits coincide."""
    statistic = 2 * (large - small)
    return statistic if statistic > _ZERO else 0.0


def describe(fit: MixedResults) -> str:
    """A fit in one line."""
    structure = fit.structure
    extra = [
        f"{part}: {formula}"
        for part, formula in structure.design.extra.items()
        if formula != "1" and part not in ("varying", EVENT, EVENT_TIME)
    ]
    if event := event_of(structure.parts):
        option = event.option
        extra += [option.formula, option.baseline, f"association: {option.association}"]
    mixing = [structure.mixing.label] if structure.mixing.varying_part else []
    model = "; ".join([fit.model.formula, structure.observation.label, *mixing, *extra])
    return f"{model} ({fit.n_marginal} parameters, log-likelihood {fit.marginal_llf:.3f})"


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodRatioTest(Summarised):
    """The outcome of ``lr_test``.

    Attributes
    ----------
    statistic : float
        Twice the difference in log-likelihood.
    df : int
        The difference in the number of parameters.
    boundary : tuple of str
        The parameters that the smaller model holds at a limit of their range.
    small, large : str
        The two fits, in words.
    scale : float
        What the statistic is divided by, to allow for a mixture's rival maxima; otherwise 1.
    """

    statistic: float
    df: int
    boundary: tuple[str, ...]
    small: str
    large: str
    scale: float = 1.0

    @property
    def pvalue(self) -> float:
        """The chance of a statistic at least as large, under ``distribution``."""
        if not self.statistic:
            return 1.0
        degrees = [self.df - 1, self.df] if self.boundary else [self.df]
        scaled = self.statistic / self.scale
        return sum(float(chdtrc(df, scaled)) for df in degrees if df) / len(degrees)

    @property
    def distribution(self) -> str:
        """The reference distribution."""
        times = "" if self.scale == 1 else f"{self.scale:.2f} times "
        if not self.boundary:
            return f"{times}chi2({self.df})"
        bound = ", conservative" if len(self.boundary) > 1 else ""
        mixture = f"50:50 mixture of chi2({self.df - 1}) and chi2({self.df})"
        return f"{times}{mixture}, boundary-corrected{bound}"

    def summary(self) -> Report:
        """The test as text, HTML or LaTeX."""
        facts = [
            ("Smaller", self.small),
            ("Larger", self.large),
            ("Statistic", f"{self.statistic:.3f} on {self.df} df"),
            ("Reference", self.distribution),
            ("p-value", format_pvalue(self.pvalue)),
        ]
        notes = []
        if self.scale > 1:
            notes.append("The reference is widened as the errors are, to allow for rival maxima.")
        if self.boundary:
            notes.append(
                f"The smaller model holds {', '.join(self.boundary)} at the boundary of the "
                "larger, where the plain chi-square gives too large a p-value."
            )
        if len(self.boundary) > 1:
            notes.append(
                "With several parameters at the boundary, this p-value is an upper bound. Test "
                "them one at a time for a sharper one."
            )
        return Report("Likelihood-ratio test", facts, notes=notes)


def lr_test(small: MixedResults, large: MixedResults) -> LikelihoodRatioTest:
    """Test a model against a larger one that contains it.

    The two may differ in fixed effects, random effects, scale formulas or membership, and one
    link or family may be a special case of the other: linear within Beta or splines, normal
    within t, binomial within beta-binomial.

    Parameters
    ----------
    small, large : results
        Fits to the same rows. The one with fewer parameters is taken as the null.

    Returns
    -------
    LikelihoodRatioTest
        With ``statistic``, ``df``, ``pvalue`` and ``distribution``.

    Raises
    ------
    ValueError
        If the models are not nested, differ in their number of components, were fitted to
        different rows, or have sampling weights.

    Notes
    -----
    A variance of 0, or a dispersion at its limit, is on the boundary. For one such parameter the
    statistic follows an equal mixture of chi-squares on ``df - 1`` and ``df`` degrees of freedom.
    For several, the weights depend on the data, and that mixture bounds the p-value from above.
    A smooth's wiggles count as one such variance, and are integrated out of its likelihood.
    """
    small, large, pairing = ordered(small, large)
    first, second = small.structure.mixing, large.structure.mixing
    if first.n_components != second.n_components:
        raise ValueError(
            f"The number of components differs ({first.label} against {second.label}), so the "
            "chi-square distribution is invalid. Use BIC, from compare or select_components, or "
            "bootstrap_lr_test."
        )
    df = large.n_marginal - small.n_marginal
    if not df:
        raise ValueError(
            f"Both models have {small.n_marginal} parameters, so they are the same model or are "
            "not nested. Use compare."
        )
    boundary = tuple(boundary_parameters(small, large, pairing))
    loss = small.marginal_llf - large.marginal_llf
    if loss > _NOISE * max(1.0, small.n_groups / 5000) and large.converged:
        warn(
            f"The larger model has the lower log-likelihood, by {loss:.2f}, so it "
            "stopped at a local maximum and this test is not reliable. Refit it with start_params "
            "taken from the smaller.",
            ConvergenceWarning,
        )
    return LikelihoodRatioTest(
        ratio(small.marginal_llf, large.marginal_llf),
        df,
        boundary,
        describe(small),
        describe(large),
        rival_scale(small, large, bool(boundary)),
    )
