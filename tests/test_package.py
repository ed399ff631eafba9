"""The package's public names, and what importing it costs."""

import importlib
import inspect
import pkgutil
import subprocess
import sys

import pytest

import mixedcog as mc


def test_every_public_name_resolves():
    assert dir(mc) == sorted(mc.__all__)
    assert all(getattr(mc, name) is not None for name in mc.__all__)
    with pytest.raises(AttributeError, match="lcmm"):
        _ = mc.lcmm


def test_importing_leaves_the_heavy_optional_packages_alone():
    code = "import sys, mixedcog; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "mixedcog" in loaded
    assert not loaded & {"matplotlib", "joblib", "tqdm", "dask", "statsmodels.api"}


def test_every_signature_can_be_read():
    # help() evaluates annotations, and pd.Series[float] is only valid to a type checker.
    for found in pkgutil.walk_packages(mc.__path__, "mixedcog."):
        objects = list(vars(importlib.import_module(found.name)).values())
        classes = [x for x in objects if inspect.isclass(x) and x.__module__ == found.name]
        for member in objects + [x for kind in classes for x in vars(kind).values()]:
            if inspect.isfunction(member) and member.__module__ == found.name:
                assert isinstance(inspect.get_annotations(member), dict)
