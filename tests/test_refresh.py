"""docs/refresh.py writes what the examples give, and notices when that changes."""

import importlib
import json
from pathlib import Path

import pytest

DOCS = Path(__file__).resolve().parents[1] / "docs"
CODE = """\
import matplotlib.pyplot as plt, numpy as np, pandas as pd
print("mean", 1.234)
figure, axes = plt.subplots(figsize=(2, 2))
axes.plot([0, 1], [0, 2.0])
axes.fill_between([0, 1], 0, [1, 3.0])
axes.bar([0, 1], [1, 4.0])
axes.scatter(np.arange(1000), 5.0 * np.sin(np.arange(1000)))
axes.set_xlabel("age")
pd.DataFrame({"cut(1|2)": [0.512], "count": [17]}, ["<b>"])
"""


@pytest.fixture
def refresh(monkeypatch):
    monkeypatch.syspath_prepend(DOCS)
    return importlib.import_module("refresh").refresh


@pytest.fixture(params=["page.md", "lab.ipynb"])
def page(request, tmp_path, refresh):
    path = tmp_path / request.param
    cell = {"cell_type": "code", "source": CODE, "outputs": []}
    path.write_text(
        f"```python\n{CODE}```\n" if path.suffix == ".md" else json.dumps({"cells": [cell]})
    )
    assert not refresh(path, check=True)[0]
    assert refresh(path) == (True, "rewritten")
    return path


def edit_code(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def test_noise_is_not_a_change(page, refresh):
    edit_code(page, "1.234)", "1.235)")
    edit_code(page, "2.0]", "2.00001]")
    before = page.read_bytes()
    assert refresh(page) == (True, "up to date")
    assert page.read_bytes() == before


def test_a_changed_result_fails_the_check(page, refresh):
    original = page.read_text()
    numbers = [("1.234)", "1.236)"), ("[0.512]", "[-0.512]"), ("[17]", "[18]")]
    drawn = [("2.0]", "2.1]"), ("3.0]", "3.1]"), ("4.0]", "4.1]"), ("5.0 *", "5.1 *")]
    for old, new in [*numbers, *drawn, ("set_xlabel", "set_title")]:
        edit_code(page, old, new)
        good, report = refresh(page, check=True)
        assert not good and "out of date" in report, new
        page.write_text(original)
    assert refresh(page, check=True) == (True, "up to date")


def test_a_page_shows_text_tables_and_figures(tmp_path, refresh):
    page, table = tmp_path / "page.md", tmp_path / "_tables" / "times.md"
    table.parent.mkdir()
    table.write_text("1.0 s\n")
    others = "<!-- not run -->\n```python\n1/0\n```\n\n<!-- table: times -->\n<!-- end -->\n"
    page.write_text(f"```python\n{CODE}```\n\nProse.\n\n```python\n6 * 7;\n```\n\n{others}")
    refresh(page)
    text = page.read_text()
    for part in ["mean 1.234", r"cut(1\|2)", r"| \<b>", "(_figures/page-1.png)", "Prose.", "1.0 s"]:
        assert part in text
    assert "42" not in text

    table.write_text("1.1 s\n")
    assert not refresh(page, check=True)[0]
    edit_code(page, 'axes.set_xlabel("age")', "plt.close()")
    refresh(page)
    assert "1.1 s" in page.read_text()
    assert list((tmp_path / "_figures").iterdir()) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```python\n1/0\n```\n", "ZeroDivisionError"),
        ("```python\nimport warnings; warnings.warn('poor fit')\n```\n", "poor fit"),
        ("```python\n1\n```\n\n<!-- output -->\nProse.\n<!-- output -->\n<!-- end -->\n", "lost"),
    ],
)
def test_a_failure_leaves_the_page_as_it_was(tmp_path, refresh, text, cause):
    page = tmp_path / "page.md"
    page.write_text(text)
    good, report = refresh(page)
    assert not good and cause in report
    assert page.read_text() == text
