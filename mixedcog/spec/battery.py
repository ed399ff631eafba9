"""The structure of a model of several tests, and of one test within it.

Rows are visits. The level that the tests share is built for those as for any model, further parts
included, and only then is it dealt out to a row for each score.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np
from scipy.linalg import helmert

from mixedcog._typing import FloatArray, IntArray
from mixedcog.engine.block import Block, Linear, RandomDesign
from mixedcog.engine.data import GroupedData
from mixedcog.engine.segments import Segments
from mixedcog.engine.sources import Correlated
from mixedcog.formula import Rows
from mixedcog.numerics.jet import Jet
from mixedcog.observation.battery import Battery
from mixedcog.observation.items import Items
from mixedcog.observation.link import Link
from mixedcog.observation.threshold import Threshold
from mixedcog.params.battery import (
    OWN_INTERCEPTS,
    SPECIFIC,
    TEST_ERRORS,
    Deviations,
    OwnError,
    OwnLink,
)
from mixedcog.params.covariance import Covariance
from mixedcog.params.group import Group, Working
from mixedcog.params.layout import Point
from mixedcog.params.parameters import ErrorScale, Parameters
from mixedcog.response import Response
from mixedcog.spec import groups
from mixedcog.spec.structure import Structure

# The log of a test's error over the median test's, beyond which it measures nothing.
_UNRELATED = np.log(50.0)


@dataclass(frozen=True, eq=False)
class BatteryStructure(Structure):
    """Several tests. ``scores`` gives the level that they share, with a row a visit."""

    @property
    def battery(self) -> Battery:
        """The tests' links."""
        assert isinstance(self.observation, Battery)
        return self.observation

    @cached_property
    def links(self) -> list[Link]:
        """The links, in the order of the formula."""
        return list(self.battery.links.values())

    @cached_property
    def _views(self) -> dict[int, OneTestStructure]:
        return {}

    def of_test(self, test: int) -> OneTestStructure:
        if test not in self._views:
            name, own = (
                self.design.tests[test],
                {x.name: getattr(self, x.name) for x in fields(Structure)},
            )
            own |= {"design": self.design.focused(name), "observation": self.links[test]}
            self._views[test] = OneTestStructure(**own, among=self, test=test)
        return self._views[test]

    @property
    def has_effects(self) -> bool:
        return super().has_effects or self.battery.own_intercepts

    # Parameters.

    @cached_property
    def errors(self) -> list[OwnError]:
        """The group of each test's error. The first is the working unit."""
        return [
            OwnError(f"error of {name}", anchored=int(k == 0), test=name)
            for k, name in enumerate(self.design.tests)
        ]

    @cached_property
    def deviations(self) -> Deviations:
        """The group of the effects that differ by test, which may be empty."""
        tests = self.design.tests
        columns = self.design.parts[SPECIFIC].names[1:] if SPECIFIC in self.design.parts else []
        return Deviations(
            size=(len(tests) - 1) * len(columns),
            tests=tests,
            columns=columns,
            whitener=self._specific_whitener[1:, 1:],
            basis=helmert(len(tests)).T,
        )

    @property
    def _specific_whitener(self) -> FloatArray:
        return self.coordinates.parts.get(SPECIFIC, np.ones((1, 1)))

    @cached_property
    def link_groups(self) -> list[OwnLink]:
        """The group of each test's link."""
        centring, basis = -self._specific_whitener[0, 1:], self.deviations.basis
        return [
            OwnLink(
                f"link of {name}",
                link.size,
                link=link,
                prefix=f"{name}:",
                moves=np.outer(contrasts, centring).ravel(),
            )
            for (name, link), contrasts in zip(self.battery.links.items(), basis, strict=True)
        ]

    @cached_property
    def own_intercepts(self) -> Covariance:
        """The group of the tests' own random intercepts, which may be empty."""
        names = [f"{name}:Intercept" for name in self.design.tests] * self.battery.own_intercepts
        each = np.arange(len(names))
        return Covariance(
            OWN_INTERCEPTS,
            len(names),
            effects=names,
            entries=(each, each),
            whitener=np.eye(len(names)),
        )

    @cached_property
    def _scales(self) -> groups.Groups:
        """What multiplies every test's error, by row or by class."""
        return groups.scale_groups(self.design, self.coordinates, self.battery, self.mixing, True)

    @cached_property
    def _shared_scales(self) -> tuple[str, ...]:
        varies = self.mixing.error == "class" or len(self.design.parts["sigma"].names) > 1
        return tuple(group.name for group in self._scales.groups) * varies

    @cached_property
    def _family(self) -> groups.Groups:
        return self._scales._replace(groups=(*self._scales.groups, *self.errors, *self.link_groups))

    @property
    def _level_groups(self) -> tuple[Group, ...]:
        return self.deviations, self.own_intercepts

    @property
    def _error_scale(self) -> Group:
        return ErrorScale(title=TEST_ERRORS, label=f"{self.design.tests[0]}:sd(error)")

    def groups_of(self, tests: list[int]) -> tuple[str, ...]:
        """The groups that make up the coefficients of some tests' family."""
        own = [group[k].name for group in (self.errors, self.link_groups) for k in tests]
        return *self._shared_scales, *own

    def unrelated(self, point: Point) -> list[int]:
        """The tests whose error is so large that the level does not show in their scores."""
        logs = np.concatenate([point[group.name] for group in self.errors])
        return np.flatnonzero(logs > np.quantile(logs, 0.5, method="lower") + _UNRELATED).tolist()

    # Data.

    @cached_property
    def stacks(self) -> list[list[int]]:
        """The tests of each block. Those with thresholds and one kind of error share one."""
        stacks = defaultdict(list)
        for k, link in enumerate(self.links):
            stacks[
                link.label if isinstance(link, Threshold) and not self._shared_scales else k
            ].append(k)
        return list(stacks.values())

    def places(self, rows: Rows) -> Iterator[tuple[list[int], IntArray, IntArray]]:
        """For each block that has rows: its tests, and each row's visit and place among them."""
        assert rows.y is not None
        for tests in self.stacks:
            visit, item = np.nonzero(~np.isnan(rows.y[:, tests]))
            if len(visit):
                yield tests, visit, item

    def _scores(self, rows: Rows, weights: FloatArray | None) -> GroupedData:
        data = super()._scores(replace(rows, y=None if rows.y is None else rows.y[:, 0]), weights)
        if not (own := self.own_intercepts).size:
            return data
        source = Correlated(name=own.name, groups=(own.name,), width=own.size, entries=own.entries)
        return replace(data, sources=(*data.sources, source))

    def _level_of(self, common: Linear, rows: Rows, visit: IntArray, test: IntArray) -> Linear:
        """The level of some tests at some visits."""
        level = common.take(visit)
        if self.deviations.size:
            terms = self._working(rows, SPECIFIC)[1:].take(visit, axis=1)
            own = (self.deviations.basis.T[:, None, test] * terms).reshape(-1, len(visit))
            design = np.concatenate([level.design, own])
            level = replace(level, groups=(*level.groups, SPECIFIC), design=design)
        if size := self.own_intercepts.size:
            intercepts = RandomDesign(np.eye(size).take(test, axis=1))
            level = replace(level, random={**level.random, OWN_INTERCEPTS: intercepts})
        return level

    def block(
        self, common: Block, rows: Rows, tests: list[int], visit: IntArray, item: IntArray
    ) -> Block:
        """The block of some tests' scores, from that of the level at each visit."""
        test, links = np.array(tests)[item], [self.links[k] for k in tests]
        segments = Segments(np.bincount(rows.subject[visit], minlength=len(rows.ids)))
        y = np.full(len(visit), np.nan) if rows.y is None else rows.y[visit, test]
        linear = (self._level_of(common.linear[0], rows, visit, test),)
        if len(tests) > 1:
            items = Items([link for link in links if isinstance(link, Threshold)])
            return Block(segments, linear, items, items.answers(y, item), self.groups_of(tests))
        shared = [common.response.designs["sigma"].take(visit, axis=1)] * bool(self._shared_scales)
        response = Response(y, designs={"sigma": np.concatenate([*shared, np.ones((1, len(y)))])})
        if not np.isnan(y).any() and len(y):
            response = links[0].prepare(response)
        return Block(segments, linear, links[0], response, self.groups_of(tests))

    def observed(self, rows: Rows, weights: FloatArray | None = None) -> GroupedData:
        data = self._scores(rows, weights)
        blocks = (self.block(data.blocks[0], rows, *place) for place in self.places(rows))
        return replace(data, blocks=(*blocks, *data.blocks[1:]))


@dataclass(frozen=True, eq=False, kw_only=True)
class OneTestStructure(Structure):
    """One test as if it were the model's score. Its likelihood is still that of all the tests.

    Attributes
    ----------
    among : BatteryStructure
    test : int
        Its position there.
    """

    among: BatteryStructure
    test: int

    @property
    def whole(self) -> BatteryStructure:
        return self.among

    @property
    def has_effects(self) -> bool:
        return self.among.has_effects

    @cached_property
    def parameters(self) -> Parameters:
        return self.among.parameters

    @cached_property
    def family_groups(self) -> tuple[str, ...]:
        return self.among.groups_of([self.test])

    @property
    def own_parts(self) -> list[str]:
        return [SPECIFIC] * bool(self.among.deviations.size)

    def with_origin(self, working: Working) -> Working:
        return self.among.link_groups[self.test].shifted(working)

    def error_in(self, working: Working) -> Jet:
        return working.groups[self.among.errors[self.test].name].exp() * working.error

    def scores_in(self, rows: Rows) -> FloatArray:
        return super().scores_in(rows)[:, self.test]

    def _scores(self, rows: Rows, weights: FloatArray | None) -> GroupedData:
        data, visits = self.among._scores(rows, weights), np.arange(len(rows.subject))
        block = self.among.block(data.blocks[0], rows, [self.test], visits, np.zeros_like(visits))
        return replace(data, blocks=(block, *data.blocks[1:]))

    def observed(self, rows: Rows, weights: FloatArray | None = None) -> GroupedData:
        return self.among.observed(rows, weights)

    def data(self, rows: Rows, weights: FloatArray | None = None) -> GroupedData:
        return self.among.data(rows, weights)
