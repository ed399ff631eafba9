"""A model without its data: all that prediction needs, beside the parameters."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.layout import Layout
from mixedcog.engine.panel import Panel
from mixedcog.formula import Design, Rows
from mixedcog.mixing import Mixing
from mixedcog.models.coordinates import Coordinates
from mixedcog.observation.base import Observation
from mixedcog.observation.link import Link
from mixedcog.observation.scores import Scores


@dataclass(frozen=True, eq=False)
class Structure:
    """The coding of the formulas, the link or family, and the mixing distribution.

    Attributes
    ----------
    design : Design
    observation : Observation
        Bound to the fitted scores.
    mixing : Mixing
    coordinates : Coordinates
    latent_scale : {"residual", "intercept"}
    """

    design: Design
    observation: Observation
    mixing: Mixing
    coordinates: Coordinates
    latent_scale: str = "residual"

    @property
    def link(self) -> Link | None:
        """The observation block, if it is a link."""
        return self.observation if isinstance(self.observation, Link) else None

    @cached_property
    def varying_names(self) -> list[str]:
        """The columns whose coefficients differ between components."""
        part = self.mixing.varying_part
        return self.design.parts[part].names if part else []

    @cached_property
    def common_names(self) -> list[str]:
        """The fixed effects that all components share."""
        names = [self.design.parts["fixed"].names[k] for k in self.coordinates.fixed_columns]
        return [name for name in names if not (self.link and name == "Intercept")]

    @cached_property
    def random_names(self) -> list[str]:
        """The Gaussian effects."""
        return self.design.parts["random"].names if self.mixing.has_gaussian_effects else []

    @cached_property
    def membership_names(self) -> list[str]:
        """The columns of the components' log odds."""
        part = self.design.parts.get("membership")
        return part.names if part else ["Intercept"]

    @cached_property
    def layout(self) -> Layout:
        """The layout of the working parameters."""
        scales = sum(len(self.coordinates.parts[name]) for name in self.observation.scale_names)
        return Layout(
            n_common=len(self.common_names),
            n_varying=len(self.varying_names),
            n_own=scales + (len(self.link.parameters) if self.link else 0),
            blocks=tuple(map(tuple, self.design.random_blocks)) if self.random_names else (),
            n_components=self.mixing.n_components,
            n_membership=len(self.membership_names),
            floating=self.link is not None and "Intercept" in self.varying_names,
        )

    def panel(self, rows: Rows, weights: FloatArray | None = None) -> Panel:
        """Rows in working coordinates. A part that was not built is left at zero."""
        coordinates, n_rows = self.coordinates, len(rows.subject)
        counts = np.bincount(rows.subject)

        def working(part: str) -> FloatArray:
            whitener = coordinates.parts[part]
            if part not in rows.matrices or not whitener.size:
                return np.zeros((len(whitener), n_rows))
            return whitener.T @ rows.matrices[part].T

        fixed, varying = rows.matrices["fixed"], self.mixing.varying_part
        of_fixed = np.zeros((fixed.shape[1], coordinates.location.shape[1]))
        of_fixed[coordinates.fixed_columns] = coordinates.location[len(self.varying_names) :]
        location = of_fixed.T @ fixed.T
        if varying:
            location += coordinates.location[: len(self.varying_names)].T @ rows.matrices[varying].T
        membership = (
            working("membership")[:, counts.cumsum() - counts]
            if "membership" in coordinates.parts
            else np.ones((1, len(counts)))
        )
        designs = {name: working(name) for name in self.observation.scale_names}
        return Panel(
            Scores(np.full(n_rows, np.nan) if rows.y is None else rows.y, rows.trials, designs),
            location,
            working("random"),
            rows.offset,
            membership,
            np.ones(len(counts)) if weights is None else weights,
            counts,
        )
