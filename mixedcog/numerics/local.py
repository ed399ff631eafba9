"""Arrays that carry their derivatives in a row's few predictors."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from mixedcog._typing import FloatArray

Value = FloatArray | float


def _summed[Key](terms: Iterable[tuple[Key, Value]]) -> dict[Key, Value]:
    total: dict[Key, Value] = {}
    for key, value in terms:
        total[key] = total[key] + value if key in total else value
    return total


@dataclass(frozen=True, eq=False)
class Local:
    """Element-wise values, with the first and second derivatives that are not zero.

    ``second`` holds the pairs ``(r, s)`` with ``r <= s``.
    """

    value: FloatArray
    first: dict[int, Value]
    second: dict[tuple[int, int], Value] = field(default_factory=dict)

    def __add__(self, other: Local) -> Local:
        return Local(
            self.value + other.value,
            _summed([*self.first.items(), *other.first.items()]),
            _summed([*self.second.items(), *other.second.items()]),
        )

    def __mul__(self, other: Local) -> Local:
        sides = (self, other.value), (other, self.value)
        crossed = [
            ((min(r, s), max(r, s)), (1 + (r == s)) * left * right)
            for r, left in self.first.items()
            for s, right in other.first.items()
        ]
        return Local(
            self.value * other.value,
            _summed((r, d * by) for side, by in sides for r, d in side.first.items()),
            _summed([*crossed, *((p, d * by) for x, by in sides for p, d in x.second.items())]),
        )

    def apply(self, value: FloatArray, first: FloatArray, second: FloatArray) -> Local:
        """A function of this, given its value and its two derivatives there."""
        scaled = {r: second * d for r, d in self.first.items()}
        squares = [
            ((r, s), left * right)
            for r, left in scaled.items()
            for s, right in self.first.items()
            if r <= s
        ]
        return Local(
            value,
            {r: first * d for r, d in self.first.items()},
            _summed([*squares, *((pair, first * d) for pair, d in self.second.items())]),
        )
