"""The components of one fit, put in the order of another's."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from mixedcog._typing import FloatArray
from mixedcog.numerics.jet import Jet
from mixedcog.params.layout import Point
from mixedcog.results.estimate import Estimate
from mixedcog.results.fit import Fit


def posterior_of(fit: Fit) -> FloatArray:
    """Each subject's probability of each component, shape (C, n)."""
    return fit.objective.likelihood.mixed(fit.point).posterior


def relabelled(fit: Fit, overlap: FloatArray) -> Estimate:
    """The estimate with each component in the place of the one that it shares most with.

    Sharing subjects is a likeness that no shift or stretch of the latent scale alters.

    Parameters
    ----------
    overlap : ndarray, shape (C, C)
        How many subjects each of the other fit's components shares with each of this one's.
    """
    old, layout, items = fit.estimate, fit.point.layout, fit.parameters.items
    order = linear_sum_assignment(overlap, maximize=True)[1]
    if (order == np.arange(len(order))).all():
        return old
    moved = Point(layout, np.arange(float(layout.size))).select(order).theta.astype(np.intp)
    odd = {(item.group, item.component) for item, x in zip(items, old.masked, strict=True) if x}
    # Some groups are measured from the first component, and share any fault of that one.
    masked = [
        was
        if item.component is None
        else bool({(item.group, order[item.component]), (item.group, order[0])} & odd)
        for item, was in zip(items, old.masked, strict=True)
    ]
    return replace(
        old,
        theta=old.theta[moved],
        root=old.root[moved],
        flat=old.flat[moved],
        params=fit.parameters.reported(Jet.variables(old.theta[moved])).value,
        masked=np.array(masked, dtype=bool),
        sizes=old.sizes[order],
        shares=old.shares[order],
        shares_jacobian=old.shares_jacobian[order][:, moved],
        marks=[old.marks[k] for k in order],
    )
