"""Whether what differs between several tests in one model is a special case of that in another."""

from mixedcog.params.battery import OWN_INTERCEPTS
from mixedcog.results.fit import Fit


def compare_own_intercepts(small: Fit, large: Fit) -> tuple[list[str], list[str]]:
    """The variances of the tests' own intercepts that only the smaller has, and only the larger."""
    a, b = (
        [item.name for item in fit.parameters.items if item.group == OWN_INTERCEPTS]
        for fit in (small, large)
    )
    return [name for name in a if name not in b], [name for name in b if name not in a]
