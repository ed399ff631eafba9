"""The heading under which a parameter stands in a table."""

from mixedcog.params.group import COMPONENT, FIXED, MEMBERSHIP, Parameter
from mixedcog.results.fit import Fit


def section_of(fit: Fit, item: Parameter) -> str:
    """The title of a parameter's group."""
    structure = fit.structure
    if item.group in (COMPONENT, MEMBERSHIP):
        return structure.mixing.plural.capitalize()
    title = structure.layout.by_name[item.group].title
    return "Fixed effects" if item.group == FIXED else title or item.group.capitalize()
