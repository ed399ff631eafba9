"""How much rival maxima inflate a likelihood ratio between two mixtures."""

import numpy as np

from mixedcog.models.results import MixedResults


def rival_scale(small: MixedResults, large: MixedResults) -> float:
    """The mean design effect of the parameters that ``large`` adds, as in Rao and Scott's test.

    That is their covariance across rival maxima, over the inverse information. It is 1 for a
    fit whose errors do not allow for rivals.
    """
    if large.cov_type != "rivals":
        return 1.0
    local = large.model.fit_quietly(start_params=large.params, cov_type="nonrobust")
    bounded = large.bse.notna() & local.bse.notna()
    added = bounded & ~large.params.index.isin(small.params.index)
    rows = (added if added.any() else bounded).to_numpy()
    ratio = np.linalg.pinv(local.params_root[rows]) @ large.params_root[rows]
    return max(float(np.square(ratio).sum() / rows.sum()), 1.0)
