"""The results class, put together from its parts."""

from mixedcog.results.components import Components
from mixedcog.results.effects import Effects
from mixedcog.results.inference import Inference
from mixedcog.results.plots import Plots
from mixedcog.results.prediction import Prediction
from mixedcog.results.resampling import Resampling
from mixedcog.results.residuals import Residuals
from mixedcog.results.saving import Saving
from mixedcog.results.summary import Summary


class MixedResults(
    Summary, Plots, Saving, Resampling, Residuals, Effects, Prediction, Components, Inference
):
    """A fitted ``LatentProcessModel`` or ``MixedGAMLSS``."""
