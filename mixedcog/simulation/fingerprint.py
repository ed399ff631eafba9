"""Digests of the user's analyses, which change when one is edited but not when it is moved."""

from __future__ import annotations

import dis
import hashlib
import re
import site
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from functools import partial
from types import CodeType, FunctionType, LazyImportType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
lazy from joblib import hash as hash_of

_CONSTANTS = (type(None), bool, int, float, complex, str, bytes, range, np.generic)
_MEMBERS = (FunctionType, staticmethod, *_CONSTANTS)
_LABELS = ("__doc__", "__firstlineno__", "__module__")


def fingerprint(analyses: list[Any]) -> tuple[str, str]:
    """Two digests of the analyses and all that they reach.

    The first is of code and constants. The second is of lists, dicts and tables, which may be
    settings but may as well be logs that a function fills.
    """
    walk = _Walk()
    for analysis in analyses:
        walk.visit(analysis, firm=True)
    return walk.digests[True].hexdigest(), walk.digests[False].hexdigest()


def _is_installed(module: str | None) -> bool:
    """Whether a module is a library's, and not the user's own."""
    top = str(module).partition(".")[0]
    if top == "__main__":
        return False
    path = getattr(sys.modules.get(top), "__file__", None) or ""
    homes = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
    return top == "mixedcog" or top in sys.stdlib_module_names or path.startswith(homes)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _operands(code: CodeType, *operations: str) -> list[Any]:
    steps = (step for inner in _nested(code) for step in dis.get_instructions(inner))
    return list(dict.fromkeys(step.argval for step in steps if step.opname in operations))


class _Walk:
    def __init__(self) -> None:
        self.digests = {True: hashlib.sha256(), False: hashlib.sha256()}
        # The values are kept, so that no id is used again.
        self.seen: dict[tuple[int, bool], Any] = {}

    def add(self, text: object, firm: bool) -> None:
        self.digests[firm].update(repr(text).encode() + b"\0")

    def visit(self, value: Any, firm: bool) -> None:
        if isinstance(value, _CONSTANTS):
            self.add(value, firm)
        elif isinstance(value, tuple):
            for item in value:
                self.visit(item, firm)
        elif isinstance(value, set | frozenset):
            self.add(sorted(map(repr, value)), firm and isinstance(value, frozenset))
        elif (id(value), firm) not in self.seen:
            self.seen[id(value), firm] = value
            self.visit_object(value, firm)

    def visit_object(self, value: Any, firm: bool) -> None:
        if isinstance(value, list | Mapping):
            items = sorted(value.items(), key=repr) if isinstance(value, Mapping) else value
            self.visit(tuple(items), False)
        elif isinstance(value, np.ndarray | pd.Series | pd.DataFrame):
            self.add(hash_of(value), False)
        elif isinstance(value, partial):
            self.visit((value.func, value.args, *sorted(value.keywords.items())), firm)
        elif isinstance(value, MethodType):
            self.visit((value.__func__, value.__self__), firm)
        elif isinstance(value, CodeType):
            self.visit((value.co_code, value.co_names, value.co_consts), firm)
        elif isinstance(value, ModuleType):
            self.add(value.__name__, firm)
        elif isinstance(value, FunctionType) and not _is_installed(value.__module__):
            self.visit_function(value, firm)
        elif isinstance(value, type) and not _is_installed(value.__module__):
            members = sorted(item for item in vars(value).items() if isinstance(item[1], _MEMBERS))
            self.visit((*value.__bases__, *(x for x in members if x[0] not in _LABELS)), firm)
        elif isinstance(name := getattr(value, "__name__", None), str):
            self.visit((name, getattr(value, "__wrapped__", None)), firm)
        else:
            self.visit_instance(value, firm)

    def visit_instance(self, value: Any, firm: bool) -> None:
        kind = type(value)
        self.visit(kind, firm)
        if _is_installed(kind.__module__) and not kind.__module__.startswith(("mixedcog", "types")):
            return
        # An object that changes itself when called has a state, not settings.
        code = getattr(vars(kind).get("__call__"), "__code__", None)
        if code is None or not _operands(code, "STORE_ATTR"):
            self.visit(getattr(value, "__dict__", None), False)

    def visit_function(self, function: FunctionType, firm: bool) -> None:
        code = function.__code__
        keywords = sorted((function.__kwdefaults__ or {}).items())
        self.visit((code, function.__defaults__, *keywords), firm)
        outer = dict(function.__globals__)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            try:
                outer[name] = cell.cell_contents
            except ValueError:  # Not yet assigned.
                continue
        counters = _operands(code, "STORE_GLOBAL", "STORE_DEREF")
        attributes = _operands(code, "LOAD_ATTR", "LOAD_METHOD")
        for name in (*_operands(code, "LOAD_GLOBAL"), *code.co_freevars):
            value = outer.get(name)
            value = value.resolve() if isinstance(value, LazyImportType) else value
            self.visit(value, firm and name not in counters)
            if isinstance(value, ModuleType) and not _is_installed(value.__name__):
                self.visit(tuple(vars(value).get(key) for key in attributes), firm)
        # A formula names functions and constants, but also columns that a variable may be called.
        texts = [x for inner in _nested(code) for x in inner.co_consts if isinstance(x, str)]
        for word in re.findall(r"\w+", " ".join(text for text in texts if "~" in text)):
            if word in outer:
                self.visit(outer[word], firm and isinstance(outer[word], FunctionType))
