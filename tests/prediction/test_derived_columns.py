"""Columns that are made from time follow it, as if they had been written in the formula."""

import io
import json

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import mixedcog as mc
from mixedcog.formula import FormulaError, build
from mixedcog.formula.derived import Relations


def visits(n=150, seed=0):
    rng = np.random.default_rng(seed)
    each = {
        "id": np.arange(n),
        "entry": rng.uniform(65, 80, n),
        "g": 1.0 * (rng.random(n) < 0.6),
        "male": 1.0 * (rng.random(n) < 0.4),
        "z": rng.normal(size=n),
        "site": rng.choice(list("abc"), n),
    }
    data = pd.DataFrame(each).loc[np.repeat(np.arange(n), 5)].reset_index(drop=True)
    data["age"] = data["entry"] + np.tile(np.arange(5), n) * rng.uniform(2, 4, 5 * n)
    data["mood"] = rng.normal(size=5 * n)
    level = rng.normal(size=n)[data["id"]] + data["g"] + data["male"] * data["g"]
    return data.assign(y=level - (data["age"] - 60) ** 2 / 150 + rng.normal(size=5 * n))


def learn(data, names):
    design, rows = build(f"y ~ {' + '.join(names)} + (1|id)", data, context={})
    state = Relations.learn(rows.frame, design.variables, rows.subject).to_state()
    return Relations.from_state(json.loads(json.dumps(state, allow_nan=False))), design.variables


def hinge(x):
    return np.maximum(x, 0)


MADE = {
    "line": (lambda d: (d.age - 65) / 10, 1e-8),
    "square": (lambda d: (d.age - 75) ** 2, 1e-8),
    "log": (lambda d: np.log(d.age - 60), 1e-5),
    "root": (lambda d: np.sqrt(d.age - 64), 1e-5),
    "exp": (lambda d: np.exp(d.age / 10), 1e-4),
    "hinge": (lambda d: hinge(d.age - 80), 1e-8),
    "spline": (lambda d: hinge(d.age - 72) ** 3 - 2 * hinge(d.age - 81) ** 3, 1e-3),
    "wave": (lambda d: np.sin(d.age / 3), 1e-2),
    "step": (lambda d: 1.0 * (d.age >= 80), 0),
    "five years": (lambda d: d.age // 5 * 5, 0),
    "rounded": (lambda d: (((d.age - 65) / 10) ** 2).round(2), 0.01),
    "whole years": (lambda d: np.floor(d.age), 0.1),
    "product": (lambda d: d.age * d.g, 1e-8),
    "hinge by group": (lambda d: hinge(d.age - 80) * d.g, 1e-8),
    "by level": (lambda d: d.age * (d.site == "b"), 1e-8),
    "three-way": (lambda d: d.age * d.g * d.male, 1e-8),
    "numeric product": (lambda d: (d.age - 65) * d.z, 1e-8),
    "since entry": (lambda d: (d.age - d.entry) / 10, 1e-8),
    "since entry, squared": (lambda d: (d.age - d.entry) ** 2, 1e-8),
    "since entry, by group": (lambda d: (d.age - d.entry) * d.g, 1e-8),
    "late in the study": (lambda d: hinge(d.age - d.entry - 5), 1e-8),
    "both groups": (lambda d: d.g * (1 - d.male), 0),
}


@pytest.mark.parametrize("name", MADE)
def test_a_made_column_follows_and_the_rest_stay(name):
    make, tolerance = MADE[name]
    data = visits().assign(made=make)
    relations, variables = learn(data, ["made", "age", "entry", "g", "male", "z", "site", "mood"])
    plan = relations.plan(variables, ["age", "g"])
    rows = plan.complete({"age": np.tile(np.linspace(73.2, 88.3, 9), 2), "g": np.repeat([0, 1], 9)})
    assert sorted(plan.held) == ["entry", "male", "mood", "site", "z"]
    assert_allclose(rows["made"], make(rows), atol=tolerance * data["made"].std())


def test_unrelated_columns_are_held_in_small_samples():
    for seed in range(15):
        relations, variables = learn(visits(12, seed), ["age", "entry", "g", "male", "z", "mood"])
        assert not relations.plan(variables, ["age", "g"]).steps


def test_each_subject_is_followed_between_visits():
    data = visits().assign(time=lambda d: d.age - d.entry, square=lambda d: d.time**2)
    relations, variables = learn(data, ["age", "time", "square", "mood", "g"])
    rows = relations.plan(variables, ["time"]).complete({"time": data["time"] + 0.5}, base=data)
    expected = data.assign(time=data.time + 0.5, age=data.age + 0.5, square=(data.time + 0.5) ** 2)
    assert_allclose(rows, expected[rows.columns], atol=1e-8)


def test_no_subjects_value_is_kept():
    data = visits().assign(
        late=lambda d: hinge(d.age - 80),
        old=lambda d: d.age > 85,
        rare=lambda d: 137.4821 * (d.id == 3),
    )
    data["site"] = data["site"].mask(data["id"] == 3, "own")
    text = json.dumps(learn(data, ["age", "late", "old", "rare", "site"])[0].to_state())
    assert '"late"' in text
    assert "137.48" not in text
    assert not any(f"{age:.8f}"[:8] in text for age in data["age"])


def fit(formula, data):
    return mc.latent_process(formula, data, link="linear").fit_quietly()


def curves(results, *arguments, **options):
    ax = results.plot_trajectories(*arguments, **options).axes[0]
    plt.close("all")
    return np.array([line.get_ydata() for line in ax.lines]), ax.get_title("left")


def test_bands_follow_age_in_a_file_without_data():
    data = visits().assign(
        band=lambda d: np.where(d.age >= 80, "old", "young"), a2=lambda d: d.age**2
    )
    results = fit("y ~ band + (age + a2)*g + (1|id)", data)
    results.save(file := io.BytesIO(), remove_data=True)
    file.seek(0)
    loaded, written = mc.load(file), fit("y ~ I(age >= 80) + (age + I(age^2))*g + (1|id)", data)
    drawn, caption = curves(loaded, age=(70, 90))
    assert_allclose(drawn, curves(written, age=(70, 90))[0], atol=1e-5)
    assert caption == "band, a2 follow age"
    years = [x.years_equivalent("g", "age", 72) for x in (loaded, written)]
    assert_allclose(*years, rtol=1e-4)
    with pytest.raises(FormulaError, match="'band' is a function of 'age'"):
        results.plot_trajectories("age", by="band")


def test_plots_and_years_hold_the_same_values_and_say_so():
    results = fit("y ~ age + g*male + z + (1|id)", visits())
    years = results.years_equivalent("g", "age", 72)
    assert_allclose(years["estimate"], -results.params["g"] / results.params["age"])
    caption = curves(results, "age", by="g")[1]
    assert caption.startswith("At male = 0, z = ")
    assert repr(years.round(1)).endswith(caption)


def test_what_cannot_follow_is_named():
    data = visits().assign(odd=lambda d: np.sin(d.age / 3), late=lambda d: hinge(d.age - 80))
    results = fit("y ~ age + odd + late + g + (1|id)", data)
    with pytest.raises(FormulaError, match=r"'odd'.*do not show its value"):
        results.plot_trajectories("age", age=(70, 130))
    with pytest.raises(FormulaError, match=r"'late'.*cannot be varied"):
        results.plot_trajectories("late")
    results.remove_data()
    earlier = type(results)(results.model, results.estimate)
    with pytest.raises(FormulaError, match=r"earlier release.*'odd'"):
        earlier.years_equivalent("g", "age")


@pytest.mark.parametrize(
    ("made", "written", "time", "at", "value"),
    [
        ("(t + t2)*CEP + (t|ID)", "(t + I(t^2))*CEP + (t|ID)", None, 1, 0.982),
        ("ns(age, df=3)*CEP + (t|ID)", "ns(age, df=3)*CEP + (age|ID)", "age", 80, 7.13),
        (
            "(age + post80)*CEP + (1|ID)",
            "(age + I(np.maximum(age-80, 0)))*CEP + (1|ID)",
            "age",
            78,
            None,
        ),
    ],
)
def test_paquid_years(paquid, made, written, time, at, value):
    data = paquid.assign(t2=paquid.t**2, post80=hinge(paquid.age - 80))
    first, second = (
        mc.latent_process(f"MMSE ~ {terms}", data).fit().years_equivalent("CEP", time, [at])
        for terms in (made, written)
    )
    assert_allclose(first, second, rtol=2e-3)
    assert value is None or first["estimate"][at] == pytest.approx(value, rel=1e-3)


def test_nimh_arms_part(reference_data):
    data = reference_data("nimh_schizophrenia")
    made, written = (
        curves(
            mc.latent_process(f"imps79o ~ {x} + (SqrtWeek|id)", data).fit(), "SqrtWeek", "TxDrug"
        )
        for x in ("TxDrug + SqrtWeek + TxSWeek", "TxDrug*SqrtWeek")
    )
    assert_allclose(made[0], written[0], atol=1e-3)


@pytest.mark.parametrize(
    "time", ["age", "ns(age, df=3)", "poly(age, 2)", "(age + a2)", "(age + late)", "log(age)"]
)
def test_terms_are_tested_at_the_mean(time):
    data = visits().assign(a2=lambda d: d.age**2, late=lambda d: hinge(d.age - 72))
    results, age = fit(f"y ~ {time}*site + (1|id)", data), data["age"].mean()
    rows = {"age": age, "a2": age**2, "late": age - 72, "site": list("abc")}
    design = results.structure.design
    matrix = design.rows(pd.DataFrame(rows), parts=["fixed"]).matrices["fixed"][:, 1:]
    contrasts, names = matrix[1:] - matrix[0], results.fe_params.index
    gaps = contrasts @ results.fe_params
    covariance = contrasts @ results.cov_params().loc[names, names].to_numpy() @ contrasts.T
    row = results.wald_test_terms().table.loc["site"]
    assert row["statistic"] == pytest.approx(gaps @ np.linalg.solve(covariance, gaps), rel=1e-5)
    assert (row["at"], row["df_constraint"]) == (f"age = {age:.4g}", 2)
    assert_allclose(results.effects_at_means()["estimate"], gaps, rtol=1e-5)


def test_paquid_education_is_not_tested_at_birth(paquid):
    results = mc.latent_process("MMSE ~ age*CEP + (age|ID)", paquid).fit()
    tests = results.wald_test_terms()
    assert tests.table.loc["CEP", "pvalue"] < 0.001
    assert results.effects_at_means().loc["CEP", "at"] in str(tests)
