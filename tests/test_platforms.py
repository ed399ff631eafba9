"""Thread limits and progress bars, where the surroundings are not the usual ones."""

import io
import os
import subprocess
import sys
import threading

import pytest
from threadpoolctl import ThreadpoolController

from mixedcog import _progress
from mixedcog.numerics import threads


@pytest.mark.parametrize("name", ["VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"])
@pytest.mark.parametrize("limit", [1, 2])
def test_a_limit_holds_where_no_blas_is_seen(name, limit, monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: ThreadpoolController().select(user_api="none"))
    monkeypatch.setattr(threads, "_cores", lambda: 8)
    monkeypatch.setattr(os, "environ", {name: str(limit)})
    together = threading.Barrier(limit)

    def task(_):
        together.wait(timeout=30)
        return threading.get_ident()

    assert len(set(threads.thread_map(task, range(16)))) == limit


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(("kind", "shown"), [(Terminal, True), (io.StringIO, False), (None, False)])
def test_a_bar_shows_only_on_a_terminal(kind, shown, monkeypatch):
    monkeypatch.setattr(_progress, "_DELAY_SECONDS", 0)
    monkeypatch.setattr("multiprocessing.parent_process", lambda: None)
    monkeypatch.setattr(sys, "stderr", stream := kind and kind())
    assert list(_progress.progress(range(3), "Working")) == [0, 1, 2]
    assert bool(stream and stream.getvalue()) == shown


def test_tqdm_disable_is_honoured():
    script = (
        f"import runpy; module = runpy.run_path({_progress.__file__!r}); bar = module['progress'];"
        "bar.__globals__.update(_DELAY_SECONDS=0, _is_watched=lambda: True);"
        "list(bar(range(3), 'Working'))"
    )
    for setting, shown in ({}, True), ({"TQDM_DISABLE": "1"}, False):
        run = subprocess.run([sys.executable, "-c", script], env=setting, capture_output=True)
        assert run.returncode == 0
        assert (b"Working" in run.stderr) == shown
