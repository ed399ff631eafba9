"""The scripts in papers/, on a scale small enough for a test."""

import importlib
from pathlib import Path

import numpy as np
import pytest

import mixedcog as mc

PAPERS = Path(__file__).resolve().parents[2] / "papers"


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(PAPERS)
    return importlib.import_module


@pytest.fixture
def output(script, tmp_path):
    return script("reporting").Output(tmp_path, "x")


def written(output, name):
    return (output.folder / "_tables" / f"x_{name}.md").read_text(encoding="utf-8")


def test_each_null_changes_only_the_tested_effect(script, paquid):
    scenarios = script("scenarios")
    visits = scenarios.samples(paquid)["pre-diagnosis"]
    last = visits.sort_values("age").groupby("ID").last()
    assert (last["t"] == 0).all()
    assert (last["age"] >= last["agedem"]).all()
    truth = scenarios.population(visits, "pre-diagnosis", "CALC")
    level, slope = (scenarios.under_null(truth, "X2", term).params for term in ("x", "t:x"))
    np.testing.assert_allclose(level[["x", "t:x"]], [0, 4 * -0.045])
    np.testing.assert_allclose(slope[["x", "t:x"]], [1.198 / 2, 0])
    assert truth.sample(500, 0)["CALC"].value_counts().index[0] == 5


def test_rates_are_printed_beside_the_papers(script, paquid, output, monkeypatch):
    study = script("type_one_error")
    assert len(study.RUNS) == 2 * 16
    assert study.sound_range(500) == pytest.approx((3.09, 6.91), abs=0.005)
    monkeypatch.setattr(study, "RUNS", [("ageing", "MMSE", "X1", "t:x")])
    study.report(script("scenarios").samples(paquid), output, 2, 0, 1, None)
    assert "**100.0** (93.2)" in written(output, "rates_ageing")


def test_mass_point_report_counts_the_papers_parameters(script, output, monkeypatch):
    paper = script("mass_points")
    monkeypatch.setattr(paper, "SIZES", range(4, 5))
    monkeypatch.setattr(paper, "FAMILIES", ("normal", "binomial"))
    paper.report("men", paper.published_population().sample(80, 0), output)
    normal = next(line for line in written(output, "path").splitlines() if "| normal" in line)
    assert normal.split("|")[4].strip() == "14"
    assert len(list((output.folder / "_figures").iterdir())) == 3


def test_each_familys_points_are_listed_by_slope(script):
    visits = script("mass_points").published_population().sample(80, 0)
    options = {"score_range": (0, 30), "mixing": mc.MassPoints(2)}
    fits = {
        family: mc.mixed_gamlss(
            "MMSE ~ age75 + low + (age75|id)", visits, family=family, **options
        ).fit_quietly()
        for family in ("normal", "binomial")
    }
    table, note = script("family_points").points_table(fits)
    for family, fit in fits.items():
        slopes = table.loc[family, "Slope"].str.split().str[0].astype(float)
        np.testing.assert_allclose(slopes, np.sort(fit.mass_points["age75"]), rtol=0.005)
        assert f"- {family}: `low`" in note


def test_the_links_are_reported_for_both_cohorts(script, paquid, output, monkeypatch):
    links = script("links_on_paquid")
    monkeypatch.setattr(links, "draw_figures", lambda *args: None)
    links.report(script("scenarios").samples(paquid), output)
    # The known maximum of the threshold model, -4598.022, with its 33 parameters.
    assert "9262.0 (33)" in written(output, "aic")
    assert written(output, "aic").count("| pre-diagnosis") == len(links.LINKS)
    assert "perfectly correlated" in written(output, "estimates_prediagnosis")
    assert "perfectly correlated" not in written(output, "estimates_ageing")
