"""A fit of several tests, seen through one of them. Every function of a fit then applies."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd

from mixedcog.engine.data import GroupedData
from mixedcog.engine.objective import Objective
from mixedcog.formula.derived import Relations
from mixedcog.formula.errors import listing
from mixedcog.observation.battery import Battery
from mixedcog.params.group import Working
from mixedcog.results.fit import Fit
from mixedcog.spec.model import Model

_NOTE = "With several tests, ``test=`` names the one that is meant."


@dataclass(frozen=True, eq=False, repr=False)
class _OneTestModel(Model):
    among: Model | None = None

    @functools.cached_property
    def grouped(self) -> GroupedData:
        return super().grouped if self.among is None else self.among.grouped


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _OneTestFit(Fit):
    """It shares the whole fit's integrals."""

    among: Fit

    def __reduce__(self) -> tuple[Any, ...]:
        return of_test, (self.among, self.structure.design.response_name)

    @functools.cached_property
    def objective(self) -> Objective:
        return self.among.objective

    @functools.cached_property
    def relations(self) -> Relations:
        return self.among.relations

    @functools.cached_property
    def working(self) -> Working:
        return self.structure.with_origin(self.among.working)


def whole_fit(fit: Fit) -> Fit:
    """The fit of which this is one test, or else itself."""
    return fit.among if isinstance(fit, _OneTestFit) else fit


def of_test(fit: Fit, test: object) -> Fit:
    """The fit with one test as its score."""
    fit = whole_fit(fit)
    model, design = fit.model, fit.structure.design
    names = list(design.tests or [design.response_name])
    if not isinstance(test, str) or test not in names:
        raise ValueError(f"{test!r} is not a test of this model, which has {listing(names, 12)}.")
    if not design.tests:
        return fit
    own = _OneTestModel(fit.structure.of_test(names.index(test)), model.kept_rows, model)
    return _OneTestFit(own, fit.estimate, fit.kept, among=fit)


def each_test(fit: Fit) -> dict[str, Fit]:
    """The fit through each of its tests, by name. One score is its own only test."""
    design = fit.structure.design
    if not design.tests or design.focus:
        return {design.response_name: fit}
    return {name: of_test(fit, name) for name in design.tests}


def require_one_test(fit: Fit) -> None:
    """Raise if the fit has several tests, and none was named."""
    if isinstance(observation := fit.structure.observation, Battery):
        observation.needs_test()


def side_by_side(answers: dict[str, Any]) -> pd.DataFrame:
    """Each test's Series as a column, or its DataFrame under its name."""
    index = next(iter(answers.values())).index
    plain = {name: answer.reset_index(drop=True) for name, answer in answers.items()}
    return pd.DataFrame(pd.concat(plain, axis=1, names=["test"])).set_axis(index)


def takes_test(function: Callable[..., Any], every: bool = False) -> Callable[..., Any]:
    """Give a function of a fit the option ``test=``.

    Without it, the latent level is the one that the tests share. If ``every``, any other answer
    has a column a test; otherwise the function says that it needs one.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def method(fit: Fit, *args: Any, test: str | None = None, **options: Any) -> Any:
        if test is not None:
            return function(of_test(fit, test), *args, **options)
        is_one = not (every and fit.structure.design.tests)
        if is_one or signature.bind(fit, *args, **options).arguments.get("which") == "latent":
            return function(fit, *args, **options)
        tests = each_test(fit).items()
        return side_by_side({name: function(x, *args, **options) for name, x in tests})

    option = inspect.Parameter(
        "test", inspect.Parameter.KEYWORD_ONLY, default=None, annotation="str | None"
    )
    parameters = sorted([*signature.parameters.values(), option], key=lambda x: x.kind)
    method.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    head, _, rest = inspect.cleandoc(function.__doc__ or "").partition("\n\n")
    method.__doc__ = (
        f"{head}\n\n{_NOTE}{' Without it there is a column for each.' * every}\n\n{rest}"
    )
    return method
