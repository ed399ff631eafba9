"""Latent process models."""

from typing import Any, Self

import pandas as pd
from formulaic.utils.context import capture_context

from mixedcog.mixing import Mixing
from mixedcog.models.base import MixedModel
from mixedcog.models.options import explains_options, read_link
from mixedcog.models.results import MixedResults
from mixedcog.observation.link import Link
from mixedcog.spec.event.option import Event
from mixedcog.spec.serial import Serial


class LatentProcessModel(MixedModel):
    """A linear mixed model of a latent level, and a link from that level to the score."""

    @classmethod
    @explains_options
    def from_formula(
        cls,
        formula: str,
        data: pd.DataFrame,
        *,
        link: str | Link = "threshold",
        sigma: str | None = "1",
        score_range: tuple[float, float] | None = None,
        mixing: Mixing | None = None,
        serial: Serial | None = None,
        latent_scale: str = "residual",
        event: Event | None = None,
        groups: str | None = None,
        subset: Any = None,
        missing: str = "drop",
        weights: Any = None,
        freq_weights: Any = None,
        eval_env: int = 0,
    ) -> Self:
        """Build the model.

        Parameters
        ----------
        formula : str
            Such as ``"mmse ~ age*educ + (age|id)"``. The link absorbs the intercept.
            An ``offset(x)`` is in units of the error's scale.
        data : DataFrame
            One row a visit. It is neither changed nor kept.
        link : str or a link from ``mixedcog.links``
            ``"threshold"``, ``"linear"``, ``"sqrt"``, ``"log"``, ``"beta"`` or ``"splines"``.
            lcmm's names, such as ``"5-quant-splines"``, work too.
        sigma : str
            A formula for the log of the error's SD, relative to a row whose terms are all 0.
        score_range : (float, float), optional
            The lowest and the highest possible score. The sqrt, log, Beta and spline
            links need it.
        mixing : Gaussian, MassPoints or LatentClasses, optional
            The distribution of the random effects; Gaussian by default.
        serial : AR1 or Brownian, optional
            A process in time that is added to each subject's level, such as ``AR1("age")``.
        latent_scale : {"residual", "intercept"}
            What has an SD of 1: the error, or the random intercept.
        event : Event, optional
            Death, dementia or dropout, to model together with the scores.
        groups : str, optional
            The subjects' column. By default, the grouping with random slopes, or else the
            finest that has repeated rows.
        subset : boolean mask or index labels, optional
            The rows to use.
        missing : {"drop", "raise"}
            What to do with rows that lack a value that the model uses.
        weights, freq_weights : str, optional
            A column, constant within a subject, of sampling weights or of the number
            of times that the subject is repeated.
        eval_env : int
            How many calls above the caller to look for the formula's functions and constants.
        """
        if latent_scale not in ("residual", "intercept"):
            raise ValueError(
                f'latent_scale must be "residual" or "intercept"; got {latent_scale!r}.'
            )
        observation, scales = read_link(link), {}
        if str(sigma or 1).strip("~ ") != "1" or getattr(mixing, "error", None) == "class":
            observation, scales = observation.with_sigma(), {"sigma": sigma or "1"}
        return cls._from_formula(
            formula,
            data,
            observation,
            mixing,
            score_range,
            scales,
            latent_scale,
            context=capture_context(eval_env + 2),  # Past this frame and its decorator's.
            serial=serial,
            event=event,
            groups=groups,
            subset=subset,
            missing=missing,
            weights=weights,
            freq_weights=freq_weights,
        )


MixedResults.model_classes["link"] = LatentProcessModel
latent_process = LatentProcessModel.from_formula
