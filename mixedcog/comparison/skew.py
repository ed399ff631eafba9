"""Tell a curved scale from a skewed population.

A curved link can gain merely by making skewed random effects look normal. Latent classes take
up that skew, and leave the link only what is curved within subjects too.
"""

from __future__ import annotations

from collections.abc import Mapping

import pandas as pd

from mixedcog.comparison.criteria import criteria
from mixedcog.models.base import MixedModel
from mixedcog.models.results import MixedResults

#: On linear data, two more parameters gain this much AIC about once in 1,000 times.
DECISIVE_AIC = 10.0
# Knowing that a random effect is exponential, and not normal, is worth 0.84 points a subject.
_MOST_FROM_SKEW = 1.0
_USUAL_CLASSES, _MOST_CLASSES = 3, 4


def charged_aic(fits: dict[str, MixedResults], table: pd.DataFrame) -> pd.Series[float]:
    """AIC with a parameter counted for each score that a link rules out for being unseen.

    Otherwise thresholds would win on any sparse score, however linear.
    """
    return table["aic"][list(fits)] + [2 * _n_ruled_out(fit) for fit in fits.values()]


def _n_ruled_out(fit: MixedResults) -> int:
    levels, step = fit.structure.observation.levels, fit.structure.observation.step
    return 0 if levels is None else round((levels[-1] - levels[0]) / step) + 1 - len(levels)


def could_be_skew(gains: pd.Series[float], n_subjects: int) -> bool:
    """Whether the curved links' gain in AIC is decisive, yet small enough for skew to give."""
    return bool(DECISIVE_AIC < gains.max() <= _MOST_FROM_SKEW * n_subjects)


def _gain(models: Mapping[str, MixedModel], link: str, n_classes: int) -> float:
    fits = {
        name: models[name].with_components(n_classes).fit_quietly(cov_type="nonrobust")
        for name in ("linear", link)
    }
    aic = charged_aic(fits, criteria(fits))
    return float(aic["linear"] - aic[link])


def gain_within_classes(gains: pd.Series[float], models: Mapping[str, MixedModel]) -> float:
    """What is left of the curved links' gain in AIC once every link has latent classes.

    Parameters
    ----------
    gains : Series
        Of each curved link over the linear one, with normal random effects; the quickest first.
    models : dict
        The model under each link, with latent classes.
    """
    left, from_skew = [], 0.0
    for link, gain in gains.items():
        # A slower link is tried only if the skew found so far does not explain its gain.
        if gain - from_skew <= DECISIVE_AIC:
            continue
        for count in range(2, _MOST_CLASSES + 1):
            remaining = _gain(models, str(link), count)
            # A further class is worth its time only if those so far took most of the gain.
            if remaining <= DECISIVE_AIC or (count == _USUAL_CLASSES and remaining > gain / 2):
                break
        if remaining > DECISIVE_AIC:
            return remaining
        left.append(remaining)
        from_skew = gain - remaining
    return max(left)
