"""The ``event=`` option."""

import ast
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from mixedcog.formula import FormulaError
from mixedcog.formula.labels import Level, as_level
from mixedcog.mixing import LatentClasses, Mixing

#: The parts of the design that hold the hazard's covariates, and the time.
EVENT, EVENT_TIME = "event", "event time"
MAX_KNOTS = 20

_ASSOCIATIONS = ("level", "level + slope", "class", None)
_BASELINES = ("splines", "piecewise", "weibull")
_NAME = r"\s*(`[^`]+`|[^\W\d][\w.]*)\s*"
_SURV = re.compile(rf"\s*Surv\((?:{_NAME},)?{_NAME},{_NAME}(?:==(.+?))?\)\s*(?:~(.+))?", re.DOTALL)


class Surv(NamedTuple):
    """An event's formula. ``equals`` is the value in ``status == value``, if that was written."""

    entry: str | None
    exit: str
    status: str
    equals: Level | None
    covariates: str


@dataclass(frozen=True)
class Event:
    """Death, dementia or dropout, modelled together with the scores.

    The hazard is ``h0(t) exp(w'gamma + a level(t) + b slope(t))``, where ``level`` is the
    subject's linear predictor, in the units of the fixed effects.

    Parameters
    ----------
    formula : str
        ``"Surv(exit, status) ~ sex"`` or, for delayed entry, ``"Surv(entry, exit, status) ~ sex"``.
        These columns are constant within a subject. A status of 0 or False is censored, and
        several other values are competing causes. ``status == 'dead'`` picks one value.
    time : str, optional
        The column of visit times, whose axis ``entry`` and ``exit`` share. Between visits, other
        columns follow it if they are functions of it, and otherwise keep their last value.
    association : {"level", "level + slope", "class", None}
        What ties the hazard to the scores. By default ``"class"`` (a baseline for each class)
        under `LatentClasses`, and otherwise ``"level"``.
    baseline : {"splines", "piecewise", "weibull"}
        The log of ``h0`` is a natural spline or a step function from the earliest entry, or
        linear in log time from time 0.
    knots : int or sequence of float, optional
        The inner knots or steps, or their number. By default up to 2 knots or 4 steps, at
        quantiles of the event times.
    censored : optional
        The status, or a list of those, that means no event. Text statuses need it.

    Examples
    --------
    >>> Event("Surv(entry, exit, dem) ~ educ + male", time="t").surv.exit
    'exit'
    """

    formula: str
    _: KW_ONLY
    time: str | None = None
    association: str | None = "default"
    baseline: str = "splines"
    knots: int | Sequence[float] | None = None
    censored: Any = None

    def __post_init__(self) -> None:
        self.surv  # noqa: B018  A formula that cannot be read is an error here, not later.
        if isinstance(self.association, str):
            terms = sorted(term.strip() for term in self.association.split("+"))
            object.__setattr__(self, "association", " + ".join(terms))
        if self.association not in (*_ASSOCIATIONS, "default"):
            raise ValueError(
                'association must be "level", "level + slope", "class" or None; got '
                f"{self.association!r}."
            )
        if self.baseline not in _BASELINES:
            raise ValueError(
                f'baseline must be "splines", "piecewise" or "weibull"; got {self.baseline!r}.'
            )
        if not isinstance(self.time, str | None):
            raise TypeError(
                f'time must be the name of a column, such as "t"; got {self.time!r:.60}.'
            )
        if self.censored is not None:
            values = self.censored if np.ndim(self.censored) else [self.censored]
            object.__setattr__(self, "censored", tuple(map(as_level, values)))
        if self.knots is not None:
            object.__setattr__(self, "knots", self._checked_knots())

    def _checked_knots(self) -> int | tuple[float, ...]:
        if self.baseline == "weibull":
            raise ValueError("A Weibull baseline has no knots. Leave knots= out.")
        if isinstance(self.knots, Integral) and 0 <= int(self.knots) <= MAX_KNOTS:
            return int(self.knots)
        values = np.asarray(self.knots)
        is_list = values.ndim == 1 and values.dtype.kind in "iuf" and len(values) <= MAX_KNOTS
        if not (is_list and np.isfinite(values).all() and (np.diff(values) > 0).all()):
            raise ValueError(
                f"knots must be a number from 0 to {MAX_KNOTS}, or that many increasing times; "
                f"got {self.knots!r}."
            )
        return tuple(map(float, values))

    @property
    def surv(self) -> Surv:
        """The formula's columns and covariates."""
        match = _SURV.fullmatch(self.formula) if isinstance(self.formula, str) else None
        try:
            equals = as_level(ast.literal_eval(match[4].strip())) if match and match[4] else None
        except ValueError, SyntaxError:
            match = None
        if match is None:
            raise FormulaError(
                'An event\'s formula reads "Surv(exit, status) ~ sex" or "Surv(entry, exit, '
                f'status) ~ sex", where Surv takes names of columns; got {self.formula!r}. Work '
                "out any expression as a column first."
            )
        entry, exit, status = (name and name.strip("`") for name in match.groups()[:3])
        return Surv(entry, exit, status, equals, (match[5] or "1").strip())

    def association_under(self, mixing: Mixing) -> str | None:
        """The association, with the default settled. Raises if it has no meaning."""
        association = self.association
        if association == "default":
            association = "class" if isinstance(mixing, LatentClasses) else "level"
        if association == "class" and not mixing.varying_part:
            raise ValueError(
                'association="class" needs mixing=LatentClasses(G) or MassPoints(K). With '
                'Gaussian random effects, use association="level".'
            )
        if association not in ("class", None) and self.time is None:
            raise ValueError(
                f"association={association!r} needs to know when each visit was. Pass time=, the "
                f"column of visit times on the axis of {self.surv.exit!r}."
            )
        return association


def event_formulas(event: Event | None) -> dict[str, str]:
    """The further parts of the design that an ``event=`` option needs."""
    if event is None:
        return {}
    if not isinstance(event, Event):
        raise TypeError(
            'event must be like mixedcog.Event("Surv(exit, status) ~ sex", time="t"); got '
            f"{event!r:.60}."
        )
    time = {} if event.time is None else {EVENT_TIME: f"0 + `{event.time}`"}
    return {EVENT: event.surv.covariates, **time}
