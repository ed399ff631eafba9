"""Whether one model's serial process, groupings and smooths are among another's."""

from mixedcog.results.fit import Fit
from mixedcog.spec.integrated import smooths_of
from mixedcog.spec.levels import Intercepts
from mixedcog.spec.outer_groups import OuterGroups
from mixedcog.spec.serial import Process


def _variances(fit: Fit) -> dict[str, str]:
    """The name of each one's variance, by a description of it."""
    found = {}
    for part in fit.structure.parts:
        if isinstance(part, Process):
            found[f"{part.kind}({part.time!r})"] = "var(serial)"
        elif isinstance(part, Intercepts):
            found[part.name] = f"var({part.grouping.name})"
        elif isinstance(part, OuterGroups):
            found |= {f"(1|{x.name})": f"var({x.name})" for x in part.groupings}
    return found | {x.name: f"the wiggles of {x.name}" for x in smooths_of(fit.structure)}


def compare_levels(small: Fit, large: Fit) -> tuple[list[str], list[str]]:
    """The terms that only the smaller has, and the variances that only the larger has."""
    own, other = _variances(small), _variances(large)
    return [x for x in own if x not in other], [name for x, name in other.items() if x not in own]
