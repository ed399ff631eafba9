"""The effects of centres, interviewers and families, and their place in a subject's prediction."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from mixedcog._typing import IntArray
from mixedcog.engine.data import GroupedData
from mixedcog.formula import Rows
from mixedcog.results.family_effects import family_effects
from mixedcog.results.fit import Fit
from mixedcog.results.targets import Targets
from mixedcog.spec.levels import Families
from mixedcog.spec.outer_groups import KnownGroups, outer_groups


def group_effects(fit: Fit) -> dict[str, pd.Series[Any]]:
    """For each grouping outside or across the subjects, the estimated effect of each level.

    They are shrunk towards 0, as lme4's ``ranef`` are, and in the units of the fixed effects.
    """
    found, rows = {}, fit.model.rows
    if isinstance(part := outer_groups(fit.in_groups.structure), KnownGroups):
        for grouping, effects in zip(part.groupings, part.effects, strict=True):
            found[grouping.name] = pd.Series(effects) * (part.unit / fit.working.scale.value[0])
    for families in (x for x in fit.structure.parts if isinstance(x, Families) and len(rows.ids)):
        found[families.grouping.name] = family_effects(fit, families)["estimate"]
    return {name: own.rename("effect").rename_axis(name) for name, own in found.items()}


def in_groups(fit: Fit, targets: Targets, known: Rows, subject: IntArray) -> GroupedData:
    """Some rows of ``known`` subjects, with the effects of the outer groups that the fit saw.

    A subject keeps their nested group. A row whose crossed level is new is averaged over those.
    """
    part = outer_groups(fit.in_groups.structure)
    if not isinstance(part, KnownGroups):
        return targets.data
    effects, theirs = part.by_row(targets.source), part.by_row(known)
    if targets.kept is not None:
        effects = effects[:, targets.kept]
    for own, grouping, of_known in zip(effects, part.groupings, theirs, strict=True):
        if grouping.kind == "nested":
            own[:] = of_known[known.subject.searchsorted(subject).clip(max=len(of_known) - 1)]
    unknown = dict(zip(part.names, 1.0 * np.isnan(effects), strict=True))
    return part.with_unknown(part.shifted(targets.data, effects), unknown)
