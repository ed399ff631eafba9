"""The bundled battery has the truth that its docstring states."""

import numpy as np
import pytest

import mixedcog as mc


def test_visits_lie_between_entry_and_exit():
    data = mc.datasets.battery_cohort(2000)
    subjects = data.groupby("id")
    assert subjects.ngroups == 2000 and data.notna().all(axis=None)
    assert (subjects[["centre", "educ", "sex", "entry", "exit", "died"]].nunique() == 1).all(
        axis=None
    )
    assert (subjects["age"].first() == subjects["entry"].first()).all()
    assert (data["age"] < data["exit"]).all()
    assert data.equals(mc.datasets.battery_cohort(2000))
    with pytest.raises(ValueError, match="n_centres"):
        mc.datasets.battery_cohort(n_centres=0)


def test_a_joint_model_recovers_the_truth():
    data = mc.datasets.battery_cohort(3000, n_centres=3000)
    event = mc.Event("Surv(entry, exit, died) ~ sex", time="age")
    fit = mc.latent_process("item3 ~ age*educ + (age|id)", data, event=event).fit()
    unit = np.hypot(0.8, 0.4)  # Alone, an item's error takes in the good and bad days.
    truth = {"age": -0.12 / unit, "age:educ": 0, "var(age)": 0.005 / unit**2}
    truth |= {"event:level": -0.5 * unit, "event:sex[T.male]": 0.4}
    for name, value in truth.items():
        assert abs(fit.params[name] - value) < 3 * fit.bse[name], name
