"""What the README and the manual print without running. docs/refresh.py runs the rest."""

import json
import re
import runpy
import types
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import mixedcog as mc
from mixedcog.formula.bases import MAX_DEGREE
from mixedcog.formula.battery import MAX_TESTS
from mixedcog.formula.errors import MAX_COLUMNS
from mixedcog.formula.smooths import MOST_CURVES, MOST_KNOTS
from mixedcog.mixing.base import MAX_COMPONENTS
from mixedcog.numerics.rules import MAX_DIMENSIONS
from mixedcog.observation.grid import MAX_SCORES
from mixedcog.observation.outcome import MAX_SIZE
from mixedcog.observation.splines import MAX_KNOTS
from mixedcog.observation.threshold import MAX_LEVELS
from mixedcog.results.standard import MAX_COMBINATIONS
from mixedcog.spec.event.option import MAX_KNOTS as MAX_HAZARD_KNOTS
from mixedcog.spec.event.reading import MAX_CAUSES
from mixedcog.spec.levels import MOST_EFFECTS
from mixedcog.spec.outer_groups import MOST_CROSSED, MOST_LEVELS

ROOT = Path(__file__).resolve().parents[1]
FALSE_FINDING = "age:educ is a finding of the linear link alone"


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def python_blocks(name):
    return re.findall(r"^```python\n(.*?)^```", read(name), flags=re.DOTALL | re.MULTILINE)


def table_rows(name, heading):
    """The cells of the first table under a heading, without its header."""
    section = read(name).split(f"## {heading}\n")[1]
    lines = re.search(r"(^\|.*\n)+", section, flags=re.MULTILINE)[0].splitlines()[2:]
    return [[cell.replace(r"\|", "|") for cell in line[2:-2].split(" | ")] for line in lines]


def snippets(cell):
    return re.findall(r"`([^`]+)`", cell)


def printed(capsys):
    return " ".join(capsys.readouterr().out.split())


def test_the_readme_example_runs_as_printed(capsys):
    (example,) = python_blocks("README.md")
    exec(example, {})
    output = printed(capsys)
    assert "Converged: yes" in output
    assert "event:level" in output
    assert "discrimination" in output


def test_the_quickstart_runs(capsys):
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"))
    output = printed(capsys)
    assert "Converged: yes" in output
    assert FALSE_FINDING in output


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"^(python .*pytest.*?) *#", read("README.md"), flags=re.MULTILINE)
    assert command in read(".ci/run")


@pytest.mark.parametrize("section", ["multlcmm and mirt", "Jointlcmm and JM", "mgcv and others"])
def test_the_calls_for_further_r_packages_run(section):
    data = mc.datasets.battery_cohort(120, n_centres=6)
    data = data.rename(columns={"mmse": "y", "educ": "x", "age": "t", "item1": "a", "item2": "b"})
    names = {"d": data.assign(c=data["item3"])}
    exec("import mixedcog as mc\n" + python_blocks("docs/from-r.md")[0], names)
    names["new"] = names["d"].head(2)
    cells = [row[1] for row in table_rows("docs/from-r.md", section)]
    calls = [x for cell in cells for x in snippets(cell) if x.startswith(("m.", "mc.", "e = "))]
    assert calls
    for call in calls:
        if call.startswith("e = "):
            exec(call, names)
        elif isinstance(result := eval(call, names), mc.LatentProcessModel | mc.MixedGAMLSS):
            names["m"] = result.fit_quietly()
            assert names["m"].converged, call
    plt.close("all")


def test_the_readme_links_to_every_page_and_to_nothing_absent():
    linked = {ROOT / target for target in re.findall(r"\]\(([^)#]+)", read("README.md"))}
    assert [path for path in linked if not path.exists()] == []
    assert set((ROOT / "docs").glob("*.md")) - linked == {ROOT / "docs" / "index.md"}


def test_labs_are_stored_with_their_outputs():
    labs = list((ROOT / "docs" / "labs").glob("*.ipynb"))
    assert labs
    for lab in labs:
        assert any(cell.get("outputs") for cell in json.loads(read(lab))["cells"]), lab.name


def test_pages_are_plain_markdown():
    # Directives, roles, definition lists and front matter, which only Sphinx can show.
    raw = re.compile(r"^```\{|(?<!\w)\{\w+\}`|^: |\A---", re.MULTILINE)
    pages = [*(ROOT / "docs").glob("*.md"), ROOT / "docs" / "labs" / "index.md"]
    assert [page.name for page in pages if raw.search(read(page))] == []


def test_every_stored_figure_and_table_is_shown():
    pages = "".join(map(read, (ROOT / "docs").glob("*.md")))
    figures = {path.name for path in (ROOT / "docs" / "_figures").iterdir()}
    assert set(re.findall(r"\(_figures/(.*?)\)", pages)) == figures
    tables = {path.stem for path in (ROOT / "docs" / "_tables").iterdir()}
    assert set(re.findall(r"<!-- table: (\w+)", pages)) == tables


def test_the_api_reference_has_every_public_name():
    documented = set(re.findall(r"^### `(\w+)`", read("docs/api.md"), re.MULTILINE))
    for module in (mc, mc.links, mc.simulation, mc.datasets):
        names = [x for x in module.__all__ if not isinstance(getattr(module, x), types.ModuleType)]
        assert set(names) - documented <= {"__version__"}


def test_the_stated_limits_are_those_enforced():
    stated = [float(row[1].replace(",", "")) for row in table_rows("docs/limits.md", "Sizes")]
    enforced = [MAX_LEVELS, MAX_TESTS, MAX_DIMENSIONS, MOST_EFFECTS, MOST_CROSSED, MOST_LEVELS]
    enforced += [MAX_COMPONENTS, MAX_CAUSES, MAX_KNOTS, MAX_HAZARD_KNOTS, MOST_KNOTS, MOST_CURVES]
    enforced += [MAX_DEGREE, MAX_COLUMNS, MAX_COMBINATIONS, MAX_SCORES - 1, MAX_SIZE]
    assert stated == enforced


def test_the_listed_formula_terms_are_accepted(cohort):
    data = cohort.assign(x=cohort["age"] / 10, t=cohort["age"] - 65)
    # The last two rows are left-hand sides and column names.
    terms = [x for row in table_rows("docs/data.md", "Terms")[:-2] for x in snippets(row[1])]
    bars = [x for row in table_rows("docs/data.md", "Random effects") for x in snippets(row[0])]
    assert terms and bars
    for term in terms + bars:
        assert mc.latent_process(f"mmse ~ {term}", data, link="linear").fit_quietly().converged


def test_the_link_objects_fit(cohort):
    (example,) = python_blocks("docs/scales.md")
    data = cohort.query("id <= 100 and mmse > 0")
    for line in example.splitlines():
        link = eval(line, {"mc": mc, "np": np})
        model = mc.latent_process("mmse ~ age + (1|id)", data, link=link, score_range=(1, 30))
        assert model.fit().converged


@pytest.mark.parametrize("package", ["lcmm", "gamlss.mx", "lme4 and ordinal"])
def test_the_calls_for_r_users_run(package, cohort, tmp_path):
    data = cohort.assign(y=cohort["mmse"], x=cohort["educ"], t=(cohort["age"] - 65) / 10)
    names = {"mc": mc, "d": data, "new": data.head(5), "path": tmp_path / "fit.zip"}
    exec(python_blocks("docs/from-r.md")[0], names)
    mixing = {"lcmm": mc.LatentClasses(2), "gamlss.mx": mc.MassPoints(2)}.get(package)
    options = {"link": "linear", "mixing": mixing}
    names["m"] = names["m1"] = mc.latent_process(names["f"], data, **options).fit_quietly()
    names["m0"] = mc.latent_process("y ~ t + (t|id)", data, **options).fit_quietly()

    cells = [row[1] for row in table_rows("docs/from-r.md", package)]
    calls = [x for cell in cells for x in snippets(cell) if x.startswith(("m.", "mc."))]
    assert calls
    for call in calls:
        eval(call.replace("1000", "3"), names)
    plt.close("all")
