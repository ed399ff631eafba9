"""The parameters that one of several tests has to itself."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.numerics.jet import Jet
from mixedcog.params.group import Group, Parameter, Working
from mixedcog.params.link import LinkParameters

#: The effects that differ by test, and the random intercepts that do.
SPECIFIC, OWN_INTERCEPTS = "specific", "own intercepts"
#: The titles of the tests' parameters, which a summary shows in a form of their own.
TEST_ERRORS, TEST_LINKS, TEST_EFFECTS = "Errors", "Links", "Effects that differ by test"


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnError(Group):
    """The log of a test's error SD over the first test's, reported as an SD in latent units."""

    size: int = 1
    test: str
    title: str = TEST_ERRORS

    def parameters(self, components: Sequence[str]) -> list[Parameter]:
        return [Parameter(f"{self.test}:sd(error)", self.name, "positive")][self.anchored :]

    def every_value(self, working: Working) -> Jet:
        """The SD, even where it is the unit."""
        return working.groups[self.name].exp() * (working.error / working.scale)

    def reported(self, working: Working) -> Jet:
        return self.every_value(working)[self.anchored :]

    def working(self, reported: FloatArray, others: Working) -> FloatArray:
        return super().working(np.log(reported * others.scale.value / others.error.value), others)


@dataclass(frozen=True, eq=False, kw_only=True)
class OwnLink(LinkParameters):
    """A test's link. It absorbs the centring of the test's own terms, by the weights ``moves``."""

    moves: FloatArray
    title: str = TEST_LINKS

    def shifted(self, working: Working) -> Working:
        """With the origin of this test's latent level."""
        if not self.moves.size:
            return working
        return working._replace(shift=working.shift + self.moves[None] @ working.groups[SPECIFIC])

    def reported(self, working: Working) -> Jet:
        return super().reported(self.shifted(working))

    def working(self, reported: FloatArray, others: Working) -> FloatArray:
        return super().working(reported, self.shifted(others))


@dataclass(frozen=True, eq=False, kw_only=True)
class Deviations(Group):
    """Each test's departure from the common effects. They sum to 0, so the last is not reported.

    Attributes
    ----------
    whitener : ndarray
        From one test's working coefficients to those of the user's ``columns``.
    basis : ndarray, shape (tests, tests - 1)
        Orthonormal contrasts, which favour no test.
    """

    name: str = SPECIFIC
    tests: Sequence[str]
    columns: Sequence[str]
    whitener: FloatArray
    basis: FloatArray
    title: str = TEST_EFFECTS

    def units(self, values: FloatArray, spread: float) -> float:
        return spread

    def parameters(self, components: Sequence[str]) -> list[Parameter]:
        return [
            Parameter(f"{test}:{column}", self.name, "coefficient", column)
            for test in self.tests[:-1]
            for column in self.columns
        ]

    def every_value(self, working: Working) -> Jet:
        """The reported values, and then the last test's."""
        every: Jet = np.kron(self.basis, self.whitener).astype(float) @ working.groups[self.name]
        return every / working.scale

    def reported(self, working: Working) -> Jet:
        return self.every_value(working)[: self.size]

    def working(self, reported: FloatArray, others: Working) -> FloatArray:
        matrix = np.kron(self.basis[:-1], self.whitener)
        return np.linalg.solve(matrix, reported * others.scale.value).astype(float)
