"""Figures of fitted models, read back from what they draw."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import beta, norm

import mixedcog as mc

RANGE = (0, 30)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def data(cohort):
    kept = cohort[cohort["id"].isin(cohort["id"].unique()[:120])].dropna(subset="mmse")
    return kept.sample(frac=1, random_state=0).set_axis([0] * len(kept))


@pytest.fixture(scope="module")
def linear(data):
    return mc.latent_process("mmse ~ sex + age*educ + (1|id)", data, link="linear").fit()


@pytest.fixture(scope="module")
def threshold(data):
    return mc.latent_process("mmse ~ age*educ + (1|id)", data, latent_scale="intercept").fit()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_links_are_drawn_on_the_reported_scale(linear, threshold):
    latent, score = linear.plot_link().axes[0].lines[0].get_data()
    assert_allclose(latent, (score - linear.params["link(a)"]) / linear.params["link(b)"])
    edges = threshold.plot_link().axes[0].lines[0].get_xdata()
    assert_allclose(edges[1:-1], threshold.thresholds)


def test_overlaid_links_share_a_scale(data, linear, threshold):
    ax = mc.plot_links({"_$x$": linear, "threshold": threshold}).axes[0]
    latent, score = ax.lines[0].get_data()
    assert_allclose(latent, (score - data["mmse"].mean()) / data["mmse"].std(ddof=0))
    assert np.abs(ax.lines[1].get_xdata()).max() < 6
    assert legend(ax) == [r"_\$x\$", "threshold"]


def test_trajectories_default_to_time_and_the_interacting_factor(data, linear):
    ax = linear.plot_trajectories().axes[0]
    sex = data["sex"].mode()[0]
    assert (ax.get_xlabel(), ax.get_title("left"), legend(ax)) == (
        "age",
        f"At sex = {sex}",
        ["0", "1"],
    )
    for educ, (line, band) in enumerate(zip(ax.lines, ax.collections, strict=True)):
        rows = {"age": line.get_xdata(), "educ": educ, "sex": sex}
        expected = linear.get_prediction(rows).summary_frame()
        assert_allclose(line.get_ydata(), expected["mean"])
        assert_allclose(band.get_paths()[0].vertices[:, 1].max(), expected["mean_ci_upper"].max())


def test_fixed_values_and_ends_after_remove_data(data):
    fit = mc.latent_process("mmse ~ educ + age + (age|id)", data, link="linear").fit()
    fit.remove_data()
    (line,) = fit.plot_trajectories(educ=1, at={"age": (70, 80)}).axes[0].lines
    assert_allclose(line.get_ydata()[[0, -1]], fit.predict({"age": [70, 80], "educ": 1}))


def test_a_column_of_squared_time_follows_time(data):
    formulas = "mmse ~ square + age + (1|id)", "mmse ~ I(age^2) + age + (1|id)"
    frame = data.assign(square=(data["age"] - 80) ** 2)
    first, second = (
        mc.latent_process(formula, frame, link="linear").fit().plot_trajectories().axes[0]
        for formula in formulas
    )
    assert_allclose(first.lines[0].get_xydata(), second.lines[0].get_xydata(), rtol=1e-5)


def test_components_are_the_points_curves(data):
    formula = "cbind(mmse, 30 - mmse) ~ age + educ + (age|id)"
    fit = mc.mixed_gamlss(formula, data, family="binomial", mixing=mc.MassPoints(3)).fit()
    panels = fit.plot_components(by="educ").axes
    for educ, ax in enumerate(panels):
        for line, (_, point) in zip(ax.lines, fit.mass_points.iterrows(), strict=True):
            eta = point["Intercept"] + point["age"] * line.get_xdata() + fit.params["educ"] * educ
            assert_allclose(line.get_ydata(), 30 / (1 + np.exp(-eta)))
    assert legend(panels[1])[0] == f"point1 ({fit.mass_points['mass'].iloc[0]:.1%})"
    assert panels[0].get_ylabel() == "Mean mmse"


def test_qq_plot_and_band(data, threshold):
    scatter, qq = threshold.plot_residuals(rng=3).axes
    residuals, count = threshold.resid_quantile(rng=3), len(data)
    assert_allclose(scatter.collections[0].get_offsets(), np.c_[threshold.fittedvalues, residuals])
    band, dots = qq.collections
    assert_allclose(dots.get_offsets()[:, 1], np.sort(residuals))
    assert_allclose(band.get_paths()[0].vertices[:, 1].max(), norm.ppf(beta.ppf(0.975, count, 1)))


def test_observed_and_fitted_means_by_wave(data):
    frame = data[data["wave"].isin(np.unique(data["wave"])[:4])]
    fit = mc.latent_process("mmse ~ C(wave) + educ + (1|id)", frame, link="linear").fit()
    ax = fit.plot_fit(educ=1).axes[0]
    waves = frame.assign(fitted=fit.fittedvalues.to_numpy()).query("educ == 1").groupby("wave")
    assert_allclose(ax.lines[0].get_ydata(), waves["fitted"].mean())
    assert_allclose(ax.lines[1].get_ydata().astype(float), waves["mmse"].mean())
    heights = [np.ptp(bar[:, 1]) for bar in ax.collections[0].get_segments()]
    assert_allclose(heights, 2 * norm.ppf(0.975) * waves["mmse"].sem())


def test_frequency_weights_draw_as_repeated_subjects(data):
    twice = pd.concat([data, data.assign(id="copy" + data["id"].astype(str))]).astype({"id": str})
    weighted, repeated = (
        mc.latent_process("mmse ~ age + (1|id)", frame, link="linear", freq_weights=w).fit()
        for frame, w in ((data.assign(w=2), "w"), (twice, None))
    )
    bars = [fit.plot_fit().axes[0].collections[0].get_segments() for fit in (weighted, repeated)]
    assert_allclose(*bars)


@pytest.mark.parametrize(
    ("build", "options"),
    [
        (mc.latent_process, {"link": "beta", "mixing": mc.LatentClasses(2)}),
        (mc.latent_process, {"mixing": mc.MassPoints(2)}),
        (mc.mixed_gamlss, {"family": "tobit", "sigma": "age", "mixing": mc.MassPoints(2)}),
        (mc.mixed_gamlss, {"family": "t", "mixing": mc.MassPoints(2)}),
        (mc.mixed_gamlss, {"family": "betabinomial", "mixing": mc.LatentClasses(1)}),
    ],
)
def test_every_figure_draws_on_the_users_axes(data, build, options):
    fit = build("mmse ~ age + educ + (1|id)", data, score_range=RANGE, **options).fit_quietly()
    figure, panels = plt.subplots(1, 5)
    names = ["link", "trajectories", "components", "residuals", "fit"]
    for name, ax in zip(names, panels, strict=True):
        assert getattr(fit, f"plot_{name}")(ax=ax) is figure
        assert all(np.isfinite(line.get_xydata()).all() for line in ax.lines)
        assert ax.lines
        assert ax.get_ylabel()
    assert plt.get_fignums() == [figure.number]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("trajectories", {"by": "height"}, "sex, age, educ.*'height'"),
        ("trajectories", {"height": 1}, "'height'"),
        ("trajectories", {"educ": np.nan}, "'educ' is missing"),
        ("trajectories", {"time": "age", "age": 70}, "two ends"),
        ("components", {}, "Gaussian random effects have no components"),
        ("residuals", {"panel": "both"}, "panel must be"),
        ("fit", {"educ": 7}, "No fitted row has educ = 7"),
    ],
)
def test_bad_requests_leave_no_figure(linear, name, options, message):
    with pytest.raises(ValueError, match=message):
        getattr(linear, f"plot_{name}")(**options)
    assert not plt.get_fignums()
