"""What a fit says about particular subjects, given their visits."""

from typing import Any

from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog._warn import warn
from mixedcog.engine.likelihood import Likelihood
from mixedcog.formula import Rows
from mixedcog.formula.history import one_subject
from mixedcog.numerics.threads import numerical_work
from mixedcog.results.fit import Fit
from mixedcog.spec.checks import check_membership
from mixedcog.spec.learn import outcome_of


def conditioned(fit: Fit, history: Any = None) -> tuple[Rows, Likelihood]:
    """Subjects' rows, and their likelihood with integrals that are accurate at the estimates.

    Parameters
    ----------
    history : DataFrame, optional
        Visits, with ids, scores and covariates; by default those that were fitted.
        Those of one subject need no id. Rows with a missing value are left out.
    """
    if history is None:
        return fit.model.rows, fit.objective.likelihood
    design, observation = fit.structure.whole.design, fit.structure.whole.observation
    history = one_subject(design, history, fit.model.rows if fit.model.has_data else None)
    rows = design.rows(history, response=True, groups=True)
    if not len(rows.subject):
        lacking = ", ".join(rows.dropped_by_column) or "any row"
        raise ValueError(f"history has no complete visit: it lacks {lacking}.")
    outcome = outcome_of(design, rows, observation.score_range)
    observation.check_new(outcome)
    check_membership(design, rows)
    for message in observation.cautions(outcome):
        warn(message, ValueWarning)
    for part in fit.structure.parts:
        rows = part.with_history(rows, history, design)
    with numerical_work():
        return rows, Likelihood.of(fit.in_groups.structure.data(rows)).settled(
            fit.point, strict=fit.converged
        )
