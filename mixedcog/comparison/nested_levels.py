"""Whether one model's serial process, visits and families are among another's."""

from mixedcog.results.fit import Fit
from mixedcog.spec.levels import Intercepts
from mixedcog.spec.serial import Process


def _variances(fit: Fit) -> dict[str, str]:
    """The name of each one's variance, by a description of it."""
    found = {}
    for part in fit.structure.parts:
        if isinstance(part, Process):
            found[f"{part.kind}({part.time!r})"] = "var(serial)"
        elif isinstance(part, Intercepts):
            found[part.name] = f"var({part.grouping.name})"
    return found


def compare_levels(small: Fit, large: Fit) -> tuple[list[str], list[str]]:
    """The terms that only the smaller has, and the variances that only the larger has."""
    own, other = _variances(small), _variances(large)
    return [x for x in own if x not in other], [name for x, name in other.items() if x not in own]
