"""The links of ``LatentProcessModel``, for when a name alone does not say enough."""

from mixedcog.observation.beta import Beta
from mixedcog.observation.splines import Splines
from mixedcog.observation.threshold import Threshold
from mixedcog.observation.transform import Linear, Log, Sqrt, Transform

__all__ = ["Beta", "Linear", "Log", "Splines", "Sqrt", "Threshold", "Transform"]
