"""A model from which no subject's value can be read."""

import copy
import math
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

from statsmodels.tools.sm_exceptions import ValueWarning

from mixedcog._warn import warn
from mixedcog.formula import Variable
from mixedcog.models.base import MixedModel
from mixedcog.observation.link import ContinuousLink


def _rounded(value: float, spread: float, direction: str) -> float:
    """Three digits of the value, or of the spread if that is smaller. The sign is kept."""
    size = min(abs(value), spread)
    if size == 0 or not math.isfinite(spread):
        return value
    step = Decimal(1).scaleb(math.floor(math.log10(size)) - 2)
    return float(Decimal(repr(value)).quantize(step, direction))


def _blurred(variable: Variable) -> Variable:
    """A covariate's extremes and mode are somebody's values; its range only widens."""
    if variable.levels is not None or variable.binary:
        return variable
    spread = variable.max - variable.min
    return replace(
        variable,
        min=_rounded(variable.min, spread, ROUND_FLOOR),
        max=_rounded(variable.max, spread, ROUND_CEILING),
        mode=_rounded(variable.mode, spread, ROUND_CEILING),
    )


def anonymous(model: MixedModel) -> MixedModel:
    """A copy without the rows, in which the observed extremes are rounded."""
    if not model.has_data:
        return model
    design, observation = model.structure.design, copy.copy(model.structure.observation)
    if design.group in design.variables:
        warn(
            f"The formula uses the ids in {design.group!r} as a covariate, so they may remain in "
            "the model after its data is removed. Recode them before sharing it.",
            ValueWarning,
        )
    if isinstance(observation, ContinuousLink) and observation.score_range is None:
        # Inwards, where the link is known to be defined.
        low, high = observation.span
        observation.span = (
            _rounded(low, high - low, ROUND_CEILING),
            _rounded(high, high - low, ROUND_FLOOR),
        )
    design = replace(design, variables={k: _blurred(v) for k, v in design.variables.items()})
    return type(model)(replace(model.structure, design=design, observation=observation))
