"""A model without its data: all that prediction needs, beside the parameters."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.block import Block, Linear, RandomDesign
from mixedcog.engine.data import GroupedData
from mixedcog.engine.segments import Segments
from mixedcog.engine.sources import Correlated, Source
from mixedcog.formula import Design, Rows
from mixedcog.mixing import Mixing
from mixedcog.numerics.jet import Jet
from mixedcog.observation.base import Observation
from mixedcog.observation.link import Link
from mixedcog.params.covariance import Covariance
from mixedcog.params.group import COMPONENT, COVARIANCE, FIXED, Group, Working
from mixedcog.params.layout import Layout
from mixedcog.params.link import LinkParameters
from mixedcog.params.parameters import ErrorScale, LatentScale, Parameters
from mixedcog.response import Response
from mixedcog.spec import groups
from mixedcog.spec.coordinates import Coordinates
from mixedcog.spec.part import Part

LINK = "link"


@dataclass(frozen=True, eq=False)
class Structure:
    """The coding of the formulas, the link or family, the mixing distribution and further parts.

    Attributes
    ----------
    design : Design
    observation : Observation
        Bound to the fitted scores.
    mixing : Mixing
    coordinates : Coordinates
    latent_scale : {"residual", "intercept"}
    parts : tuple of Part
    """

    design: Design
    observation: Observation
    mixing: Mixing
    coordinates: Coordinates
    latent_scale: str = "residual"
    parts: tuple[Part, ...] = ()

    @property
    def link(self) -> Link | None:
        """The link of a latent process model."""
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
        """The Gaussian effects of the subject's random terms."""
        return list(self.covariance.effects)

    @cached_property
    def membership_names(self) -> list[str]:
        """The columns of the components' log odds."""
        part = self.design.parts.get("membership")
        return part.names if part else ["Intercept"]

    @property
    def has_effects(self) -> bool:
        """Whether a subject's rows share anything that their covariates do not show."""
        return bool(self.random_names or self.mixing.n_components > 1 or self.parts)

    # What differs where the score is one of several tests.

    @property
    def whole(self) -> Structure:
        """The structure of all the tests."""
        return self

    def of_test(self, test: int) -> Structure:
        """The structure with one test, by its position, as the score."""
        return self

    @property
    def own_parts(self) -> list[str]:
        """The parts of the design that move this score's level, but not the other tests'."""
        return []

    def with_origin(self, working: Working) -> Working:
        """The working parameters, with the origin of this score's level."""
        return working

    def error_in(self, working: Working) -> Jet:
        """The working scale of this score's error, where sigma's terms are 0."""
        return working.error

    def scores_in(self, rows: Rows) -> FloatArray:
        """The score in each row."""
        assert rows.y is not None
        return rows.y

    # Parameters.

    @property
    def _level_groups(self) -> tuple[Group, ...]:
        return ()

    @property
    def _error_scale(self) -> Group:
        return ErrorScale()

    @cached_property
    def _covariances(self) -> tuple[Covariance] | tuple[Covariance, Group]:
        sets_scale = self.latent_scale == "intercept"
        return groups.covariance_groups(self.design, self.coordinates, self.mixing, sets_scale)

    @property
    def covariance(self) -> Covariance:
        """The group of the subject's random terms."""
        return self._covariances[0]

    @cached_property
    def _family(self) -> groups.Groups:
        scales = groups.scale_groups(
            self.design, self.coordinates, self.observation, self.mixing, self.link is not None
        )
        if self.link is None:
            return scales
        own = LinkParameters(LINK, len(self.link.parameters), link=self.link)
        return scales._replace(groups=(*scales.groups, own))

    @cached_property
    def family_groups(self) -> tuple[str, ...]:
        """The groups that make up the link's or family's parameters."""
        return tuple(group.name for group in self._family.groups)

    @cached_property
    def parameters(self) -> Parameters:
        """The reported parameters, and the layout of the working ones."""
        location = groups.location_groups(
            self.common_names, self.varying_names, self.coordinates.location, self.link is not None
        )
        by_intercept = self.covariance.sets_scale
        every = (
            *location.groups,
            *self._covariances,
            *self._level_groups,
            *[self._error_scale] * by_intercept,
            *self._family.groups,
            *(group for part in self.parts for group in part.groups()),
            groups.membership_group(self.design, self.coordinates, self.mixing),
        )
        return Parameters(
            Layout(every, self.mixing.n_components),
            LatentScale(
                location.weights, self._family.weights, self.covariance if by_intercept else None
            ),
            self.mixing.component_names,
        )

    @property
    def layout(self) -> Layout:
        """The layout of the working parameters."""
        return self.parameters.layout

    @property
    def threshold_groups(self) -> list[LinkParameters]:
        """The groups that are the cuts of a score."""
        return [x for x in self.layout.groups if isinstance(x, LinkParameters) and x.link.discrete]

    # Data in working coordinates. A part of the design that was not built is left at zero.

    def _working(self, rows: Rows, part: str) -> FloatArray:
        whitener = self.coordinates.parts[part]
        if part not in rows.matrices or not whitener.size:
            return np.zeros((len(whitener), len(rows.subject)))
        return whitener.T @ rows.matrices[part].T

    def level(self, rows: Rows) -> Linear:
        """The latent level of some rows, with the subject's random terms."""
        coordinates, fixed, varying = self.coordinates, rows.matrices["fixed"], self.varying_names
        of_fixed = np.zeros((fixed.shape[1], coordinates.location.shape[1]))
        of_fixed[coordinates.fixed_columns] = coordinates.location[len(varying) :]
        design = of_fixed.T @ fixed.T
        if part := self.mixing.varying_part:
            design += coordinates.location[: len(varying)].T @ rows.matrices[part].T
        random = {COVARIANCE: RandomDesign(self._working(rows, "random"))}
        return Linear((FIXED, COMPONENT), design, rows.offset, random if self.random_names else {})

    def scores(self, rows: Rows, weights: FloatArray | None = None) -> GroupedData:
        """The scores of some rows, or their places if they have none, as the engine takes them."""
        return self.joined(self._scores(rows, weights), rows)

    def joined(self, data: GroupedData, rows: Rows) -> GroupedData:
        """The data of single subjects, in the units that are integrated: perhaps families."""
        for part in self.parts:
            data = part.joined(data, rows)
        return data

    def _scores(self, rows: Rows, weights: FloatArray | None) -> GroupedData:
        segments = Segments(np.bincount(rows.subject, minlength=len(rows.ids)))
        n, observation = len(segments.counts), self.observation
        designs = {name: self._working(rows, name) for name in observation.scale_names}
        if rows.y is None:
            response = Response(np.full(segments.n_rows, np.nan), rows.trials, designs)
        else:
            response = observation.prepare(Response(rows.y, rows.trials, designs))
        sources: tuple[Source, ...] = ()
        if self.random_names:
            names = tuple(group.name for group in self._covariances)
            entries, width = self.covariance.entries, len(self.random_names)
            sources = (Correlated(name=COVARIANCE, groups=names, width=width, entries=entries),)
        membership = np.ones((int(bool(self.mixing.varying_part)), n))
        if "membership" in self.coordinates.parts:
            membership = self._working(rows, "membership").take(segments.starts, 1, mode="clip")
        data = GroupedData(
            (Block(segments, (self.level(rows),), observation, response, self.family_groups),),
            sources,
            membership,
            np.ones(n) if weights is None else weights,
        )
        for part in self.parts:
            data = part.with_effects(data, rows)
        return data

    def observed(self, rows: Rows, weights: FloatArray | None = None) -> GroupedData:
        """Every score of some rows, of all the tests, before any subjects are ``joined``."""
        return self._scores(rows, weights)

    def data(self, rows: Rows, weights: FloatArray | None = None) -> GroupedData:
        """``observed``, and after them the blocks of the further parts."""
        data = self.observed(rows, weights)
        for part in self.parts:
            data = part.with_blocks(data, rows, self)
        return self.joined(data, rows)
