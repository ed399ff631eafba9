"""Mixed models for location, scale and shape."""

from typing import Any, Self

import pandas as pd
from formulaic.utils.context import capture_context

from mixedcog.mixing import Mixing
from mixedcog.models.base import MixedModel
from mixedcog.models.options import explains_options, read_family
from mixedcog.spec.event.option import Event
from mixedcog.spec.serial import Serial


class MixedGAMLSS(MixedModel):
    """A distribution of the score, with random effects in its location."""

    @classmethod
    @explains_options
    def from_formula(
        cls,
        formula: str,
        data: pd.DataFrame,
        *,
        family: str,
        link: str | None = None,
        sigma: str | None = "1",
        nu: str | None = "1",
        tau: str | None = "1",
        score_range: tuple[float, float] | None = None,
        mixing: Mixing | None = None,
        serial: Serial | None = None,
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
            Such as ``"mmse ~ age*educ + (age|id)"``. Counts may be given as
            ``cbind(correct, wrong)``.
        data : DataFrame
            One row a visit. It is neither changed nor kept.
        family : {"normal", "t", "shash", "binomial", "betabinomial", "tobit"}
            R's names, such as ``"gaussian"`` and ``"BB"``, work too.
        link : {"logit", "probit", "cloglog"}, optional
            For the binomial and beta-binomial families; logit by default.
        sigma, nu, tau : str
            Formulas for the log of the scale or dispersion; for the log of the t family's
            degrees of freedom, or the shash family's skew; and for the log of its tail weight.
        score_range : (float, float), optional
            The lowest and the highest possible score. The Tobit family needs it, and
            so do counts, unless they are 0/1 or come from ``cbind``.
        mixing, serial, event, groups, subset, missing, weights, freq_weights, eval_env
            As in :meth:`LatentProcessModel.from_formula`.
        """
        observation = read_family(family, link)
        given = {"sigma": sigma, "nu": nu, "tau": tau}
        formulas = {name: "1" if text is None else text for name, text in given.items()}
        for name, text in formulas.items():
            if name not in observation.scale_names and str(text).strip("~ ") != "1":
                raise ValueError(f"The {observation.label} has no {name}. Leave {name}= out.")
        return cls._from_formula(
            formula,
            data,
            observation,
            mixing,
            score_range,
            {name: formulas.get(name, "1") for name in observation.scale_names},
            context=capture_context(eval_env + 2),  # Past this frame and its decorator's.
            serial=serial,
            event=event,
            groups=groups,
            subset=subset,
            missing=missing,
            weights=weights,
            freq_weights=freq_weights,
        )


MixedModel.classes["family"] = MixedGAMLSS
mixed_gamlss = MixedGAMLSS.from_formula
