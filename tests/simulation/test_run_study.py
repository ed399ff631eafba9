"""Studies, against the exact theory of a balanced normal model."""

import os

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import mixedcog as mc
from mixedcog.simulation import Population, VisitTable, WaveCohort, run_study

FORMULA = "y ~ t + x + (1|id)"
PLAN = VisitTable(
    pd.DataFrame({"id": [1, 1, 2, 2], "t": [0, 1, 0, 1], "x": [0, 0, 1, 1]}), "id", resample=False
)
PARAMS = {"Intercept": 3, "t": 0, "x": 0.5, "var(Intercept)": 1, "log(sigma):Intercept": 0}


@pytest.fixture(scope="module")
def population():
    return Population.from_params(FORMULA, PARAMS, PLAN, family="normal")


@pytest.fixture(scope="module")
def study(population):
    return run_study(population, n_subjects=[100, 300], n_samples=200)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def exact_se(n_subjects):
    """Of the difference between two halves, in which a subject's mean has variance 1.5."""
    return np.sqrt(4 * 1.5 / n_subjects)


@pytest.mark.parametrize("size", [100, 300])
def test_rates_agree_with_theory(study, size):
    effect, null = (study.table.loc[size, "normal", term] for term in ("x", "t"))
    power = stats.norm.cdf(0.5 / exact_se(size) - 1.96)
    assert abs(effect["rejection"] - power) < 3 * effect["rejection_mcse"]
    assert abs(effect["bias"]) < 3 * effect["bias_mcse"]
    assert effect["mean_se"] == pytest.approx(exact_se(size), rel=0.03)
    assert effect["sd_estimate"] == pytest.approx(exact_se(size), rel=0.15)
    assert stats.binomtest(round(200 * effect["coverage"]), 200, 0.95).pvalue > 0.003
    assert stats.binomtest(round(200 * null["rejection"]), 200, 0.05).pvalue > 0.003
    assert null["coverage"] == pytest.approx(1 - null["rejection"])


def test_monte_carlo_errors_are_standard_errors_of_means(study):
    fits = study.estimates.query("n_subjects == 100 and term == 'x'")
    row = study.table.loc[100, "normal", "x"]
    assert row["bias_mcse"] == pytest.approx(stats.sem(fits["estimate"]))
    assert row["rejection_mcse"] == pytest.approx(stats.sem(fits["pvalue"] < 0.05, ddof=0))


def test_subjects_needed_agrees_with_the_formula(study):
    needed = study.subjects_needed(0.8)
    assert needed.index.tolist() == [("normal", "x")]
    size, error = needed.iloc[0]
    assert abs(size - 6 * ((1.96 + 0.8416) / 0.5) ** 2) < 3 * error < 50
    with pytest.warns(UserWarning, match="add larger sizes"):
        assert study.subjects_needed(0.999).isna().all(axis=None)
    with pytest.raises(ValueError, match="for 80%"):
        study.subjects_needed(80)


def test_each_row_is_what_a_fit_of_that_sample_reports(population):
    terms = ["x", "var(Intercept)"]
    study = run_study(population, terms=terms, n_subjects=60, n_samples=2, alpha=0.1)
    fit = mc.mixed_gamlss(FORMULA, study.data(60, 1), family="normal").fit()
    expected = pd.concat([fit.params, fit.bse, fit.pvalues, fit.conf_int(0.1)], axis=1).loc[terms]
    columns = ["estimate", "se", "pvalue", "ci_lower", "ci_upper"]
    np.testing.assert_allclose(study.estimates.query("sample == 1")[columns], expected, rtol=1e-6)
    assert np.isnan(study.table.loc[(60, "normal", "var(Intercept)"), "rejection"])


def test_bias_needs_the_truth_on_the_fitted_scale(population):
    models = {"latent": {"link": "linear"}}
    unknown = run_study(population, models, n_subjects=50, n_samples=3)
    assert unknown.table["bias"].isna().tolist() == [False, True]
    assert "true value is unknown" in str(unknown)
    stated = run_study(population, models, terms={"x": 0.5}, n_subjects=50, n_samples=3).table
    assert stated["bias"].item() == pytest.approx(unknown.table["mean_estimate"].iloc[1] - 0.5)


def test_the_linear_link_finds_an_effect_that_is_not_there(cohort):
    fit = mc.latent_process("mmse ~ age*educ + (age|id)", cohort).fit()
    population = Population.from_fit(fit, params={"age:educ": 0})
    models = {"linear": {"link": "linear"}, "threshold": None}
    rates = run_study(population, models, terms="age:educ", n_samples=15).table["rejection"]
    assert rates.iloc[0] > 0.8
    assert rates.iloc[1] < 0.25


def test_failed_fits_are_counted_and_explained():
    rare = Population.from_params(FORMULA, PARAMS, WaveCohort({"x": 0.1}), family="normal")
    models = {
        "true": None,
        "stopped": lambda data: mc.latent_process(
            "y ~ x + (t|id)", data, link="linear"
        ).fit_quietly(maxiter=0),
    }
    with pytest.warns(ConvergenceWarning, match="20 of a model's 20 fits failed"):
        study = run_study(rare, models, terms="x", n_subjects=10, n_samples=20)
    constant = sum(study.data(10, k)["x"].nunique() == 1 for k in range(20))
    assert 0 < constant < 20
    assert study.table["failed"].tolist() == [constant, 20]
    assert study.table["fits"].tolist() == [20 - constant, 0]
    assert study.failures.sum() == constant + 20
    assert np.isnan(study.table["rejection"].iloc[1])
    assert f"{constant} fit(s) of true failed and are left out. x is constant" in str(study)
    assert "did not converge" in str(study)
    assert len(study.plot().axes) == 1


def test_samples_depend_only_on_seed_size_and_number(population, study):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    fewer = run_study(population, n_subjects=300, n_samples=3).estimates
    same = study.estimates.query("n_subjects == 300 and sample < 3").reset_index(drop=True)
    pd.testing.assert_frame_equal(fewer, same, check_exact=True)
    other = run_study(population, n_subjects=300, n_samples=3, rng=1).estimates
    assert not set(other["estimate"]) & set(fewer["estimate"])
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


def run_anywhere(folder, **options):
    """A study whose last model leaves the id of each process that fits it."""

    def leave_id(data):
        (folder / str(os.getpid())).touch()
        return mc.latent_process(FORMULA, data, link="linear")

    folder.mkdir()
    params = {"t": -0.1, "x": 0.5, "var(Intercept)": 1}
    population = Population.from_params(FORMULA, params, WaveCohort(), cuts=[-2, -1, 0])
    models = {"true": None, "counts": {"family": "binomial"}, "own": leave_id}
    study = run_study(population, models, n_subjects=[40, 60], n_samples=4, **options)
    return study.estimates, {int(path.name) for path in folder.iterdir()} - {os.getpid()}


def test_processes_give_the_same_numbers(tmp_path):
    serial, _ = run_anywhere(tmp_path / "serial")
    parallel, workers = run_anywhere(tmp_path / "processes", n_jobs=2)
    assert workers
    pd.testing.assert_frame_equal(parallel, serial, check_exact=True)


def test_a_dask_cluster_gives_the_same_numbers(tmp_path):
    distributed = pytest.importorskip("distributed")
    serial, _ = run_anywhere(tmp_path / "serial")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=tmp_path,
        ) as cluster,
        distributed.Client(cluster) as client,
        joblib.parallel_config(backend="dask"),
    ):
        parallel, workers = run_anywhere(tmp_path / "dask", checkpoint=tmp_path / "saved")
        assert workers
        assert workers <= set(client.run(os.getpid).values())
    pd.testing.assert_frame_equal(parallel, serial, check_exact=True)
    assert len((tmp_path / "saved").read_text().splitlines()) == 1 + 8


def test_summary_and_plots_show_the_table(study):
    row = study.table.loc[100, "normal", "x"]
    assert f"{100 * row['rejection']:.1f} ({100 * row['rejection_mcse']:.1f})" in str(study)
    null, effect = study.plot().axes
    assert (null.get_ylabel(), effect.get_ylabel()) == ("Type I error (%)", "Power (%)")
    line, _, (bars,) = effect.containers[0]
    rates = study.table.xs("x", level="term")["rejection"]
    np.testing.assert_allclose(line.get_ydata().astype(float), 100 * rates)
    wilson = stats.binomtest(round(200 * row["rejection"]), 200).proportion_ci(method="wilson")
    np.testing.assert_allclose(bars.get_segments()[0][:, 1], 100 * np.array(wilson))
    figure, axes = plt.subplots(1, 2)
    assert study.plot("bias", ax=axes) is figure
    with pytest.raises(ValueError, match="measure"):
        study.plot("power!")


def test_names_are_shown_as_typed(population):
    study = run_study(population, {"<b>$a$</b>": None}, terms="x", n_subjects=30, n_samples=2)
    assert "&lt;b&gt;" in study._repr_html_()
    assert "<b>" not in study._repr_html_()
    assert study.plot("coverage").axes[0].get_xticklabels()[0].get_text() == r"<b>\$a\$</b>"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"models": {"a": {"link": "lineer"}}}, ValueError, "Did you mean 'linear'"),
        ({"models": {"a": "linear"}}, TypeError, "dict of options"),
        ({"models": ["linear"]}, TypeError, "dict by name"),
        ({"terms": "z"}, ValueError, "no term 'z'.*'x'"),
        ({"terms": ["x", "z"]}, ValueError, "No model has the term 'z'"),
        ({"n_subjects": []}, ValueError, "n_subjects"),
        ({"n_subjects": [100, 1]}, ValueError, "n_subjects"),
        ({"n_samples": 0}, ValueError, "n_samples"),
        ({"alpha": 5}, ValueError, "alpha"),
    ],
)
def test_mistakes_are_errors_and_not_failed_fits(population, options, error, message):
    with pytest.raises(error, match=message):
        run_study(population, **options)
