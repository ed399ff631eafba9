"""Several fits under the names that label them in a figure or a table."""

from collections.abc import Mapping, Sequence
from typing import Any

from mixedcog.results.fit import Fit
from mixedcog.spec.model import Model


def named[AnyFit: Fit](fits: Mapping[Any, AnyFit] | Sequence[AnyFit]) -> dict[Any, AnyFit]:
    """Fits by name. Those given in a list are numbered."""
    if isinstance(fits, list | tuple):
        fits = {f"model {number}": fit for number, fit in enumerate(fits, start=1)}
    if not isinstance(fits, Mapping):
        raise TypeError(
            'Pass the fits in a dict, such as {"linear": first, "threshold": second}; got '
            f"{type(fits).__name__}."
        )
    if not fits:
        raise ValueError("No fit was given. Pass at least one.")
    for name, fit in fits.items():
        if not isinstance(fit, Fit):
            remedy = "Call its fit() first." if isinstance(fit, Model) else ""
            raise TypeError(
                f"{name!r} is a {type(fit).__name__}, not the results of a mixedcog model. {remedy}"
            )
    return dict(fits)
