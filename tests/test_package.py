"""The package's public names, and what importing it costs."""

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
