import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import mixedcog as mc
from mixedcog.report import Report, Table, format_number, format_pvalue

AWKWARD = ["<b>x</b>", "a_b & 5%", "$x$", "~ ^ | < > [ \\", "[0]", "*", r"\(x\)", "#{a}", "σ âge"]


def report_on(frame):
    return Report("Title", tables=[Table("Table", frame)])


def report_with_everywhere(text):
    frame = pd.DataFrame({text: [text, text]}, index=pd.Index([text, text], name=text))
    return Report(text, [(text, text)] * 2, [Table(text, frame, [text])], [text], [text])


PLACES = 15


def html_text_nodes(markup):
    nodes = []
    parser = HTMLParser()
    parser.handle_data = nodes.append
    parser.feed(markup)
    return nodes


@pytest.fixture
def report():
    frame = pd.DataFrame(
        {"Estimate": ["-1.203", "0.0250"], "p": ["<0.001", ""]}, index=["age", "age:educ"]
    )
    return Report(
        "A model",
        facts=[("Rows", "2,214"), ("Subjects", "500")],
        tables=[Table("Fixed effects", frame, ["On the latent scale."])],
        notes=["A last word."],
        alerts=["Not converged."],
    )


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (np.nan, ""),
        (-0.0, "0.000"),
        (-np.inf, "-inf"),
        (1.234e-9, "1.23e-09"),
        (0.0001234, "0.000123"),
        (-0.025, "-0.0250"),
        (0.09999, "0.100"),
        (-4598.0224, "-4598.022"),
        (1234567.89, "1234567.9"),
        (1.234e9, "1.23e+09"),
    ],
)
def test_format_number(value, shown):
    assert format_number(value) == shown


def test_numbers_keep_three_significant_digits():
    values = np.geomspace(1e-9, 1e9, 500)
    np.testing.assert_allclose([float(format_number(v)) for v in values], values, rtol=5e-3)


def test_format_pvalue():
    shown = [format_pvalue(p) for p in (np.nan, 0.0, 0.00099, 0.001, 0.0456, 1.0)]
    assert shown == ["", "<0.001", "<0.001", "0.001", "0.046", "1.000"]


def test_text_layout(report):
    assert report.as_text().splitlines() == [
        "A model",
        "=" * 80,
        "Warning: Not converged.",
        "",
        "Rows:      2,214",
        "Subjects:  500",
        "",
        "Fixed effects",
        "--------------------------",
        "          Estimate       p",
        "--------------------------",
        "age        -1.203   <0.001",
        "age:educ    0.0250",
        "--------------------------",
        "On the latent scale.",
        "",
        "Note: A last word.",
    ]


def test_display_hooks_and_frames(report):
    assert str(report) == repr(report) == report.as_text()
    assert report._repr_html_() == report.as_html()
    assert report.tables[0].loc["age", "Estimate"] == "-1.203"


def test_long_text_and_wide_tables_stay_within_80_columns():
    cells = [f"{1000 + column}.5" for column in range(30)]
    words = "word " * 60
    table = Table(words, pd.DataFrame([cells], index=["row"]), [words])
    text = Report(words, [("Formula", words)], [table], [words], [words]).as_text()
    assert max(map(len, text.splitlines())) <= 80
    rows = [line.split()[1:] for line in text.splitlines() if line.startswith("row")]
    assert [cell for row in rows for cell in row] == cells


def test_wide_and_combining_characters_stay_aligned():
    frame = pd.DataFrame({"n": ["1", "2", "3"]}, index=["年齢", "a\u0302ges", "educ"])
    assert "年齢  1\na\u0302ges  2\neduc  3" in report_on(frame).as_text()


@pytest.mark.parametrize("frame", [pd.DataFrame(), pd.DataFrame(columns=["Estimate"])])
def test_empty_tables_render(frame):
    report = report_on(frame)
    assert all("Table" in out for out in (report.as_text(), report.as_html(), report.as_latex()))


@pytest.mark.parametrize("text", AWKWARD)
def test_user_text_is_shown_as_typed(text):
    report = report_with_everywhere(text)
    assert report.as_text().count(text) == PLACES
    nodes = html_text_nodes(report.as_html())
    assert "".join(nodes).count(text) == PLACES
    # MathJax needs both of a pair of delimiters in one node.
    assert all(len(node) == 1 for node in nodes if "$" in node or "\\" in node)


@pytest.mark.parametrize(
    ("text", "escaped"),
    [
        ("a_b & 5%", r"a\_b \& 5\%"),
        ("$x$", r"\$x\$"),
        ("[-1, -2]", "{[}$-$1, $-$2{]}"),
        ("\\{", r"\textbackslash{}\{"),
        ("a--b 0-30", "a-{}-b 0-30"),
        ("σ<1", r"$\sigma$\textless{}1"),
    ],
)
def test_latex_escapes(text, escaped):
    assert report_with_everywhere(text).as_latex().count(escaped) == PLACES


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles_and_fits_the_page(report, tmp_path):
    tall = report_on(pd.DataFrame({"Cut": ["1.000"] * 200}))
    reports = [report, tall, *map(report_with_everywhere, AWKWARD)]
    (tmp_path / "report.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        + "".join(each.as_latex() for each in reports)
        + r"\end{document}",
        encoding="utf-8",
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "report.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout
    assert "Overfull" not in run.stdout


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_summaries_fit_the_page(cohort, tmp_path):
    data = cohort[cohort["id"] <= 100].rename(columns={"educ": "YEARS_OF_EDUCATION_ABOVE_MEDIAN"})
    terms = ["age*sex", 'ns(age,df=2)*YEARS_OF_EDUCATION_ABOVE_MEDIAN*relevel(sex,"male")']
    fits = [mc.latent_process(f"calc ~ {term} + (age|id)", data).fit_quietly() for term in terms]
    (tmp_path / "report.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}"
        + "".join(fit.summary().as_latex() for fit in fits)
        + r"\end{document}"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "report.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout
    assert "Overfull" not in run.stdout
