"""How much rival maxima inflate a likelihood ratio between two mixtures."""

import numpy as np

from mixedcog.models.results import MixedResults


def rival_scale(small: MixedResults, large: MixedResults, at_boundary: bool) -> float:
    """The mean design effect of the parameters that ``large`` adds, as in Rao and Scott's test.

    That is their covariance across rival maxima, over the inverse information. It is 1 for a
    fit whose errors do not allow for rivals, and for a test of variances alone, ``at_boundary``:
    their spread away from 0 says nothing of that at 0.
    """
    same_effects = large.fe_params.index.isin(small.params.index).all()
    if large.cov_type != "rivals" or (at_boundary and same_effects):
        return 1.0
    local = large.model.fit_quietly(start_params=large.params, cov_type="nonrobust")
    bounded = large.bse.notna() & local.bse.notna()
    added = bounded & ~large.params.index.isin(small.params.index)
    rows = (added if added.any() else bounded).to_numpy()
    ratio = np.linalg.pinv(local.params_root[rows]) @ large.params_root[rows]
    return max(float(np.square(ratio).sum() / rows.sum()), 1.0)
