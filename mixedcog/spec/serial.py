"""Serial correlation: a Gaussian process in time, added to each subject's latent level."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from decimal import ROUND_FLOOR
from typing import Any, ClassVar, Self

import numpy as np

from mixedcog._typing import FloatArray
from mixedcog.engine.data import GroupedData
from mixedcog.engine.markov import Exponential, Markov, Wiener
from mixedcog.formula import Design, Rows
from mixedcog.formula.disclosure import rounded
from mixedcog.numerics.jet import Jet
from mixedcog.params.group import COVARIANCE, VARIANCES, Group, Parameter, Working
from mixedcog.params.layout import Point
from mixedcog.spec.levels import single_variance, with_places
from mixedcog.spec.part import Part

#: The name of the process's source, of its variance's group and of the design part of its time.
SERIAL = "serial"
RATE = "serial rate"
# A weak process can pass for part of the error or of the subject's own effects, with a maximum
# for each. They lie some 3 apart in the log of the rate: within reach of this standard error.
_DOUBTFUL = 0.6
_RIVAL_RATES = (2.0, 0.7, 0.05)


@dataclass(frozen=True)
class Serial:
    """A serial process, as a user asks for it."""

    time: str

    def __post_init__(self) -> None:
        if not isinstance(self.time, str) or not self.time.strip():
            raise TypeError(
                f'{type(self).__name__} takes the name of the column of times, such as "age"; '
                f"got {self.time!r:.60}."
            )


class AR1(Serial):
    """Swings about a subject's trajectory that fade: ``serial=AR1("age")``.

    Their covariance between the times s and t is ``var(serial) * exp(-rate(serial) * |s - t|)``.
    The error stays in the model.

    Parameters
    ----------
    time : str
        The column of visit times. They may be uneven.
    """


class Brownian(Serial):
    """Steps away from a subject's trajectory that add up: ``serial=Brownian("age")``.

    Their covariance between the times s and t is ``var(serial) * min(s, t)``, counted from the
    earliest time in the fitted data. The error stays in the model.

    Parameters
    ----------
    time : str
        The column of visit times. They may be uneven.
    """


def serial_formulas(serial: Serial | None) -> dict[str, str]:
    """The formula that reads the times of ``serial=``."""
    if serial is None:
        return {}
    if not isinstance(serial, AR1 | Brownian):
        raise TypeError(
            f'serial must be mixedcog.AR1("time") or mixedcog.Brownian("time"); got {serial!r:.60}.'
        )
    return {SERIAL: f"0 + `{serial.time.strip('`')}`"}


@dataclass(frozen=True, eq=False, kw_only=True)
class Rate(Group):
    """The log of a rate in ``step`` units of time, reported for one unit."""

    name: str = RATE
    size: int = 1
    title: str = VARIANCES
    step: float

    def initial(self) -> FloatArray:
        return np.log([0.2])

    def rivals(self, errors: FloatArray) -> list[FloatArray]:
        return list(np.log(_RIVAL_RATES)[:, None]) if errors[0] > _DOUBTFUL else []

    def parameters(self, components: Sequence[str]) -> list[Parameter]:
        return [Parameter("rate(serial)", self.name, "positive")]

    def reported(self, working: Working) -> Jet:
        return working.groups[self.name].exp() * (1 / self.step)

    def working(self, reported: FloatArray, others: Working) -> FloatArray:
        return np.log(reported * self.step)


@dataclass(frozen=True)
class Process(Part):
    """A serial process, whose working time is counted in steps from an origin.

    Attributes
    ----------
    time : str
    origin : float
    step : float
        A typical gap between visits.
    unit : float
        The working unit of the latent level.
    """

    time: str
    origin: float
    step: float
    unit: float

    source: ClassVar[type[Markov]]

    def places(self, times: FloatArray) -> FloatArray:
        """Working times."""
        return (times - self.origin) / self.step

    def with_effects(self, data: GroupedData, rows: Rows) -> GroupedData:
        times = rows.matrices.get(SERIAL, np.zeros((len(rows.subject), 1)))[:, 0]
        groups = tuple(group.name for group in self.groups())
        return with_places(data, rows, self.source, groups, self.places(times), self.unit)

    def anonymous(self) -> Self:
        return replace(self, origin=rounded(self.origin, self.step, ROUND_FLOOR))

    def to_state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)


class Autoregression(Process):
    """The part that `AR1` asks for."""

    kind = "AR1"
    source = Exponential

    def groups(self) -> tuple[Group, ...]:
        return single_variance(SERIAL, SERIAL, self.unit), Rate(step=self.step)

    def design_parts(self, level: str) -> list[str]:
        return [SERIAL] * (level == "subject")

    def start(self, point: Point, data: GroupedData) -> Point:
        # A slow process takes over some of what the subject's own effects seemed to explain.
        sd = min(data.error_scale(point), 1.0)
        return point.replace({SERIAL: sd, COVARIANCE: 0.7 * point[COVARIANCE]})

    def facts(self) -> Iterator[tuple[str, str]]:
        yield "Serial correlation", f"AR1 in {self.time}"


class RandomWalk(Process):
    """The part that `Brownian` asks for."""

    kind = "Brownian"
    source = Wiener

    def groups(self) -> tuple[Group, ...]:
        return (single_variance(SERIAL, SERIAL, self.unit / self.step**0.5),)

    def places(self, times: FloatArray) -> FloatArray:
        return np.maximum(super().places(times), 0.0)

    def design_parts(self, level: str) -> list[str]:
        return [SERIAL]

    def start(self, point: Point, data: GroupedData) -> Point:
        return point.replace({SERIAL: 0.4 * min(data.error_scale(point), 1.0)})

    def facts(self) -> Iterator[tuple[str, str]]:
        yield "Serial correlation", f"Brownian motion in {self.time}, from {self.origin:.4g}"


def serial_parts(serial: Serial | None, design: Design, rows: Rows, unit: float) -> list[Part]:
    """The part that ``serial=`` asks for, if any. Raises if these rows cannot identify it."""
    if serial is None:
        return []
    if design.group is None:
        raise ValueError(
            "Serial correlation needs to know the subjects. Add a random term such as (1|id), or "
            'pass groups="id".'
        )
    (name,) = design.part_variables(SERIAL) or (serial.time,)
    if name not in design.variables or len(design.parts[SERIAL].names) > 1:
        raise ValueError(
            f"The times of a serial process must be a numeric column, and {name!r} is not. "
            "Make a column of elapsed time, such as age or years since entry."
        )
    times = rows.matrices[SERIAL][:, 0]
    gaps = np.diff(times[np.lexsort((times, rows.subject))])[np.diff(rows.subject) == 0]
    if not gaps.any():
        raise ValueError(
            f"{name!r} does not change within any subject ({design.group}), so there is no serial "
            "correlation to estimate. Name the column of each visit's time, or leave serial= out."
        )
    step = float(np.median(gaps[gaps > 0]))
    kind = Autoregression if isinstance(serial, AR1) else RandomWalk
    return [kind(name, float(times.min()), rounded(step, step), unit)]
