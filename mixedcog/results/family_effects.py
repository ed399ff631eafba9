"""What the scores say about each family's effect."""

import numpy as np
import pandas as pd

from mixedcog.engine.likelihood import Posterior
from mixedcog.results.fit import Fit
from mixedcog.spec.levels import Families


def family_effects(fit: Fit, part: Families) -> pd.DataFrame:
    """The posterior ``estimate`` of each family's effect and its ``se``, in the reported units."""
    model, point = fit.model, fit.point
    moments = np.empty((model.grouped.n_subjects, 2))

    def fill(posterior: Posterior) -> None:
        at, (weights, nodes, within) = posterior.data.columns[part.name].start, posterior.effects
        mean = (weights[0] * nodes[0, at]).sum(axis=0)
        variance = (weights[0] * (nodes[0, at] - mean) ** 2).sum(axis=0)
        variance += 0.0 if within is None else within[0, at, at]
        moments[posterior.subjects] = np.c_[mean, np.sqrt(variance)]

    fit.objective.likelihood.map_posteriors(point, fill)
    sd, labels = (
        point[part.name] * part.unit / fit.working.scale.value,
        model.rows.labels(part.grouping),
    )
    assert labels is not None
    index = pd.Index(labels.levels, name=part.grouping.name)
    return pd.DataFrame(moments * np.r_[sd, np.abs(sd)], index, ["estimate", "se"])
