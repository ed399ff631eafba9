"""The likelihood of the scores as points on their grid, comparable across all models."""

from dataclasses import replace

from mixedcog.engine.block import Block
from mixedcog.engine.likelihood import Likelihood, inaccurate
from mixedcog.numerics.rules import MAX_DIMENSIONS
from mixedcog.numerics.threads import numerical_work
from mixedcog.observation.continuous import CUT_RULES, Continuous
from mixedcog.observation.rounded import Rounded
from mixedcog.results.fit import Fit
from mixedcog.results.one_test import each_test
from mixedcog.spec.outer_groups import outer_groups


def discrete_loglike(fit: Fit, cuts: str = "score") -> float:
    """The log-probability of the whole-number scores, comparable across all models.

    Parameters
    ----------
    cuts : {"score", "latent"}
        Where a continuous model's interval for each score ends: half a step
        away, or half way to the next score on the latent scale.
    """
    if cuts not in CUT_RULES:
        raise ValueError(f'cuts must be "score" or "latent"; got {cuts!r}.')
    tests = {name: own.structure.observation for name, own in each_test(fit).items()}
    continuous, point = {k: x for k, x in tests.items() if isinstance(x, Continuous)}, fit.point
    if not continuous:
        return fit.llf
    if off_grid := [name for name, link in continuous.items() if link.levels is None]:
        raise ValueError(
            "The discrete likelihood needs whole-number scores, or others in at most 2,000 "
            f"equal steps, which {off_grid[0]!r} is not. Use llf."
        )
    if (count := fit.model.grouped.n_random) > MAX_DIMENSIONS:
        raise ValueError(
            f"The discrete likelihood needs an integral over all {count} random effects, and "
            f"the limit is {MAX_DIMENSIONS}. Drop some, or compare continuous models by llf "
            "and aic."
        )

    def rounded(block: Block) -> Block:
        if not isinstance(block.family, Continuous):
            return block
        return replace(block, family=Rounded(block.family, point.working(block.groups), cuts))

    def of_intervals(likelihood: Likelihood) -> Likelihood:
        blocks = tuple(map(rounded, likelihood.data.blocks))
        return Likelihood.of(replace(likelihood.data, blocks=blocks))

    with numerical_work():
        check = fit.in_groups.objective().map(of_intervals).refine(point)
        # Outer groups are integrated out at the same cost as under the density.
        cost = 0.0
        if outer_groups(fit.structure):
            cost = fit.objective.refine(point).value - fit.llf
    if fit.converged and not check.error <= 1:
        raise inaccurate(check.error)
    return check.value - cost


def llf_discrete(fit: Fit) -> float:
    """The log-probability of the whole-number scores: ``discrete_loglike()``."""
    return discrete_loglike(fit)


def aic_discrete(fit: Fit) -> float:
    """AIC from ``llf_discrete``."""
    return 2 * (fit.df_modelwc - llf_discrete(fit))
