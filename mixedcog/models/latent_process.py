"""Latent process models."""

from collections.abc import Mapping
from typing import Any, Self

import pandas as pd
from formulaic.utils.context import capture_context

from mixedcog.formula import parse
from mixedcog.formula.battery import read_specific
from mixedcog.mixing import Mixing
from mixedcog.models.base import MixedModel
from mixedcog.models.battery import for_one_score, read_battery
from mixedcog.models.options import explains_options, read_link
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
        link: str | Link | Mapping[str, str | Link] = "threshold",
        sigma: str | None = "1",
        score_range: tuple[float, float] | Mapping[str, tuple[float, float]] | None = None,
        specific: str | None = None,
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
            An ``offset(x)`` is in units of the error's scale. Several tests or items of one
            level go on the left, as in ``"mmse + ist + bvrt ~ age + (age|id)"``.
        data : DataFrame
            One row a visit. It is neither changed nor kept.
        link : str or a link from ``mixedcog.links``
            ``"threshold"``, ``"linear"``, ``"sqrt"``, ``"log"``, ``"beta"`` or ``"splines"``.
            lcmm's names, such as ``"5-quant-splines"``, work too. A dict gives each test its own.
        sigma : str
            A formula for the log of the error's SD, relative to a row whose terms are all 0.
        score_range : (float, float), optional
            The lowest and the highest possible score. The sqrt, log, Beta and spline
            links need it. A dict gives each test its own.
        specific : str, optional
            What differs between several tests: terms, whose effects then depart from the
            common one, and ``(1|id)`` for a random intercept of each test's own.
        mixing : Gaussian, MassPoints or LatentClasses, optional
            The distribution of the random effects; Gaussian by default.
        serial : AR1 or Brownian, optional
            A process in time that is added to each subject's level, such as ``AR1("age")``.
        latent_scale : {"residual", "intercept"}
            What has an SD of 1: the (first test's) error, or the random intercept.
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
        parsed, scales = parse(formula), {"sigma": sigma or "1"}
        observation: Link
        if parsed.tests:
            terms, owner = read_specific(specific)
            if not (parsed.bars or serial or getattr(mixing, "varying_part", None)):
                raise ValueError(
                    "With no random term, a subject's tests would count as independent. Add one "
                    "such as (1|id); if each row is another person, add a column that numbers them."
                )
            groups = owner if groups is None else groups
            observation = read_battery(parsed, link, score_range, owner, groups)
            score_range, scales = None, scales | ({"specific": terms} if terms else {})
        else:
            link, score_range = for_one_score(parsed, link, score_range, specific)
            observation = read_link(link)
            if str(sigma or 1).strip("~ ") != "1" or getattr(mixing, "error", None) == "class":
                observation = observation.with_sigma()
            else:
                scales = {}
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


MixedModel.classes["link"] = LatentProcessModel
latent_process = LatentProcessModel.from_formula
