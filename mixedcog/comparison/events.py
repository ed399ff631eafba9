"""Whether two fits model the same event, and whether one's hazard is a special case."""

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.results.fit import Fit
from mixedcog.spec.event.baseline import Nodes
from mixedcog.spec.event.part import EventPart, event_of

_ASSOCIATIONS = {
    None: (None, "level", "level + slope", "class"),
    "level": ("level", "level + slope"),
}


def _outcomes(fit: Fit) -> FloatArray:
    """Each subject's exit, cause and entry, in order of those."""
    follow_up = fit.model.rows.follow_up
    assert follow_up is not None
    table = np.array([follow_up.exit, follow_up.cause, follow_up.entry])
    table = np.repeat(table, np.rint(fit.model.repeats).astype(np.intp), axis=1)
    table = table[:, ~np.isnan(table[0])]
    return np.asarray(table[:, np.lexsort(table[::-1])])


def check_same_event(first: Fit, second: Fit, names: str) -> None:
    """Raise unless both likelihoods are of the same event times, or neither has any."""
    parts = [event_of(fit.structure.parts) for fit in (first, second)]
    if parts[0] is None or parts[1] is None:
        if parts != [None, None]:
            raise ValueError(
                f"Only one of {names} has an event, whose times are part of its likelihood. To "
                "test the association, give the other the same Event with association=None."
            )
        return
    a, b = _outcomes(first), _outcomes(second)
    # With no column of entries, the origin is the baseline's own choice.
    kept = 3 if any(part and part.option.surv.entry for part in parts) else 2
    if a.shape != b.shape or not np.allclose(a[:kept], b[:kept], rtol=1e-6, atol=0):
        raise ValueError(
            f"{names} were fitted to different event times or statuses, so their likelihoods "
            "cannot be compared. Give both the same Surv(...), in the same units."
        )


def _columns(fit: Fit, part: EventPart, shares: FloatArray) -> FloatArray:
    """The hazard's own columns at some shares of each subject's follow-up."""
    follow_up = fit.model.rows.follow_up
    assert follow_up is not None
    follow_up = follow_up.take(np.flatnonzero(~np.isnan(follow_up.exit)))
    start = follow_up.entry[:, None]
    times = (start + (follow_up.exit[:, None] - start) * shares).ravel()
    nodes = Nodes(np.repeat(np.arange(len(start)), len(shares)), times, np.ones(len(times)))
    return part.blocks_at(fit.structure, follow_up, nodes)[0].linear[0].design.T


def unnested_hazard(small: Fit, large: Fit) -> str | None:
    """Why the smaller fit's hazard is not a special case of the larger's, if it is not."""
    a, b = event_of(small.structure.parts), event_of(large.structure.parts)
    if a is None or b is None:
        return None
    association = a.option.association
    is_idle = association == "class" and small.point.n_components == 1
    if b.option.association not in _ASSOCIATIONS.get(
        None if is_idle else association, [association]
    ):
        return f"only the smaller has association={association!r}"
    shares = np.array([0.3, 0.7, 1.0])
    own, basis = _columns(small, a, shares), _columns(large, b, shares)
    if len(own) != len(basis):
        return "their subjects are weighted differently"
    left = own - basis @ np.linalg.lstsq(basis, own)[0]
    if (outside := np.flatnonzero(np.abs(left).max(axis=0) > 1e-5)).size:
        if outside[0] < len(a.baseline.names):
            return "the larger's baseline hazard cannot take the shape of the smaller's"
        name = a.covariates[outside[0] - len(a.baseline.names)]
        return f"only the smaller has {name} among the event's covariates"
    return None
