"""The descriptive table and figures, and the style that all figures share."""

import io
import subprocess
import sys

import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from mixedcog.describe import describe_waves
from mixedcog.plotting import style
from mixedcog.plotting.descriptive import plot_scores, plot_spaghetti

CALLS = {
    "waves": lambda data, **options: describe_waves(data, "y", "t", **options),
    "spaghetti": lambda data, **options: plot_spaghetti(data, "y", "t", "id", **options),
    "scores": lambda data, **options: plot_scores(data, "y", **options),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
each_plot = pytest.mark.parametrize("plot", [CALLS["spaghetti"], CALLS["scores"]])


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture
def small():
    return pd.DataFrame(
        {
            "id": ["b", "a", "a", "b", "c", "c"],
            "t": [2, 2, 1, 1, 1, 2],
            "y": [2, 4, 5, 3, 1, np.nan],
            "arm": ["x", "x", "x", "x", "z", "z"],
        }
    )


def courses(figure):
    return [path.vertices.tolist() for path in figure.axes[0].collections[0].get_paths()]


def heights(ax):
    return [[bar.get_height() for bar in bars] for bars in ax.containers]


def test_waves_match_hand_calculation(small):
    expected = pd.DataFrame(
        {"count": [3, 2], "mean": [3.0, 3.0], "sd": [2, 2**0.5]}, index=pd.Index([1, 2], name="t")
    )
    assert_frame_equal(describe_waves(small, "y", "t"), expected)
    assert_frame_equal(describe_waves(small.convert_dtypes(), "y", "t"), expected)


def test_a_level_absent_from_a_wave_has_count_zero(small):
    table = describe_waves(small, "y", "t", by="arm")
    assert table["z", "count"].tolist() == [1, 0]
    assert table["z", "count"].dtype.kind == "i"
    assert_allclose(table["x", "mean"], [4, 3])


def test_waves_keep_their_declared_order(small):
    waves = pd.Categorical.from_codes(small["t"], ["unused", "start", "end"])
    table = describe_waves(small.assign(t=waves), "y", "t", by="arm")
    assert table.index.tolist() == ["start", "end"]


def test_spaghetti_joins_each_subject_in_time_order(small):
    figure = plot_spaghetti(small, "y", "t", "id")
    (ax,) = figure.axes
    assert courses(figure) == [[[1, 5], [2, 4]], [[1, 3], [2, 2]], [[1, 1]]]
    assert np.count_nonzero(ax.collections[1].get_sizes()) == 1
    assert_allclose(ax.lines[0].get_xydata(), [[1, 3], [2, 3]])
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("t", "y")


def test_spaghetti_samples_subjects_but_averages_all(cohort):
    def draw(data, n):
        return plot_spaghetti(data, "mmse", "age", "id", max_subjects=n)

    few, everyone = draw(cohort, 20), draw(cohort, None)
    assert (len(courses(few)), len(courses(everyone))) == (20, 500)
    assert courses(few) == courses(draw(cohort.sample(frac=1, random_state=0), 20))
    assert few.axes[0].get_title(loc="left") == "20 of 500 subjects drawn"
    assert_allclose(few.axes[0].lines[0].get_xydata(), everyone.axes[0].lines[0].get_xydata())


def test_spaghetti_copes_with_levels_that_the_sample_misses(small):
    figure = plot_spaghetti(small, "y", "t", "id", by="arm", max_subjects=1)
    assert len(figure.axes[0].lines) == 2


def test_scores_get_a_bar_each_across_the_declared_range(small):
    (ax,) = plot_scores(small, "y", by="arm", score_range=(0, 6)).axes
    assert_allclose(heights(ax), [[0, 0, 25, 25, 25, 25, 0], [0, 100, 0, 0, 0, 0, 0]])


@pytest.mark.parametrize("values", [np.arange(1000), np.linspace(0, 1, 77), [7], [0.5], [0, 1e9]])
def test_bins_are_few_and_hold_every_score(values):
    (percent,) = heights(plot_scores(pd.DataFrame({"y": values}), "y").axes[0])
    assert len(percent) <= 31
    assert sum(percent) == pytest.approx(100)


def test_each_score_has_its_own_panel_rows_and_range(small):
    data = small.assign(w=[np.nan] * 4 + [1, 2])
    first, second = plot_scores(data, ["w", "y"], by="arm", score_range={"w": (0, 3)}).axes
    assert_allclose(heights(first), [[np.nan] * 4, [0, 50, 50, 0]])
    assert len(heights(second)[0]) == 5


@each_plot
def test_plots_use_the_given_axes_and_change_nothing_else(plot, small):
    figure = plt.figure()
    ax = figure.subfigures(1, 2)[0].subplots()
    settings, before = dict(matplotlib.rcParams), small.copy()
    assert plot(small, ax=ax) is figure
    assert ax.has_data()
    assert len(plt.get_fignums()) == 1
    assert dict(matplotlib.rcParams) == settings
    assert_frame_equal(small, before)


@each_plot
@pytest.mark.parametrize("parse_math", [True, False])
def test_names_and_levels_show_as_typed(plot, parse_math, small):
    names = ["$x$", "_a", r"\$\frac$", "5% a_b", "$", "one"]
    data = small.assign(y=1, **{"$by$": names})
    with plt.rc_context({"svg.fonttype": "none", "text.parse_math": parse_math}):
        plot(data, by="$by$").savefig(svg := io.StringIO(), format="svg")
    for name in [*(f">{name}" for name in names), "$by$"]:
        assert f"{name}</text>" in svg.getvalue()


def test_text_is_escaped_for_latex_when_that_draws_it():
    with plt.rc_context({"text.usetex": True}):
        assert style.literal("a_b $") == r"a\_b \$"


def test_series_differ_in_colour_or_pattern():
    styles = {str(style.series_style(i)) for i in range(style.N_SERIES_STYLES)}
    assert len(styles) == style.N_SERIES_STYLES >= 30


@each_call
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.rename(columns={"y": "Y"}), "'y' is not in the data.*Did you mean 'Y'"),
        (lambda d: d.assign(y=[1, 2, 3, 4, 5, "refused"]), "'y' is not numeric.*refused"),
        (lambda d: d.assign(y=np.inf), "'y' has infinite"),
        (lambda d: d.assign(y=np.nan), "no complete rows.*'y'"),
        (lambda d: d.iloc[:0], "empty"),
    ],
)
def test_bad_columns_are_named(call, change, message, small):
    with pytest.raises(ValueError, match=message):
        call(change(small))
    assert not plt.get_fignums()


@each_call
def test_columns_are_given_by_name(call, small):
    with pytest.raises(TypeError, match="by its name"):
        call(small, by=small["arm"])


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda d: plot_scores(d, "mmse", score_range=(0, 29)), "outside its range 0-29"),
        (lambda d: plot_scores(d, "mmse", score_range=30), "such as"),
        (lambda d: plot_scores(d, "mmse", score_range=(30, 0)), "such as"),
        (lambda d: plot_scores(d, []), "at least one"),
        (lambda d: plot_scores(d, ["mmse", "ist"], ax=plt.gca()), "2 panel"),
        (lambda d: plot_scores(d, "mmse", by="id"), "'id' has 500 levels"),
        (lambda d: plot_spaghetti(d, "mmse", "age", "id", max_subjects=0), "max_subjects"),
    ],
)
def test_bad_options_are_named(draw, message, cohort):
    with pytest.raises(ValueError, match=message):
        draw(cohort)


def test_a_figure_is_not_taken_for_axes(small):
    with pytest.raises(TypeError, match="got Figure"):
        plot_scores(small, "y", ax=plt.figure())


def test_matplotlib_is_imported_on_first_use():
    code = "import sys, mixedcog.plotting.descriptive; sys.exit('matplotlib' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
