"""From a model to its maximum, and from that to its estimate."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from numbers import Integral
from typing import Any

from mixedcog._progress import progress
from mixedcog.numerics.threads import numerical_work
from mixedcog.optimise.maximise import Maximum
from mixedcog.results.estimate import Estimate, estimate
from mixedcog.search.mixture import Search, refit
from mixedcog.search.single import fit_single
from mixedcog.spec.model import Model
from mixedcog.spec.start import first_point

#: The most Newton steps from one start.
MAXITER = 300
_COV_TYPES = {"nonrobust": "nonrobust", "robust": "robust", "HC0": "robust", "rivals": "rivals"}


def maxima(model: Model, sizes: Iterable[int], maxiter: int = MAXITER) -> dict[int, Maximum]:
    """A mixture's best maximum with each of some numbers of components, from one search."""
    sizes, structure = sorted(sizes), model.structure
    with numerical_work():
        search = Search(model.objective(), partial(first_point, structure), maxiter)
        for _ in progress(range(1, sizes[-1]), f"Searching for {structure.mixing.plural}"):
            search.advance()
        return {size: search.result(size) for size in sizes}


def maximum_of(model: Model, start_params: Any = None, maxiter: int = MAXITER) -> Maximum:
    """The maximum that ``start_params`` lead to, or else the best that can be found."""
    size = model.structure.mixing.n_components
    with numerical_work():
        if start_params is not None:
            return refit(model.objective(), model.point_of(start_params), maxiter)
        if size == 1:
            return fit_single(model.objective(), partial(first_point, model.structure), maxiter)
    return maxima(model, [size], maxiter)[size]


def fit_model(
    model: Model, start_params: Any = None, cov_type: str | None = None, maxiter: int = MAXITER
) -> Estimate:
    """Check the options of ``fit``, maximise, and work out the standard errors."""
    if cov_type is not None and cov_type not in _COV_TYPES:
        raise ValueError(f'cov_type must be "nonrobust", "robust" or "rivals"; got {cov_type!r}.')
    if model.design.weights and cov_type == "nonrobust":
        raise ValueError(
            "Sampling weights need robust standard errors. Leave cov_type out or, if the "
            "weights count repeated subjects, pass them as freq_weights."
        )
    if not isinstance(maxiter, Integral) or maxiter < 0:
        raise ValueError(f"maxiter must be a whole number, 0 or more; got {maxiter!r}.")
    maximum = maximum_of(model, start_params, int(maxiter))
    return estimate(model, maximum, _COV_TYPES[cov_type or "rivals"])
