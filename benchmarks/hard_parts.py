"""Further parts of the hard data sets: several tests, serial processes, events and centres."""

import numpy as np
from common import LINKS
from hard_cases import MODELS, Array, Draft

import mixedcog as mc

# The t family's grids would cost as much as all the other cases.
QUICK = tuple(model for model in MODELS if model != "t")


def _effects(draft: Draft, codes: Array) -> Array:
    """An effect of each code, with an SD that may be 0 or large."""
    sd = draft.rng.choice([0.0, 0.3, 1.5])
    return np.asarray(draft.rng.normal(0, sd, int(codes.max()) + 1)[codes.astype(int)])


def several_tests(draft: Draft) -> None:
    """Two or three tests, perhaps with intercepts of their own or an effect of the visit."""
    data, kind = draft.data, draft.rng.integers(3)
    draft.tests = dict.fromkeys("abc"[: draft.rng.integers(2, 4)], 0.0)
    if kind == 1:
        draft.tests = {name: _effects(draft, data["id"].to_numpy()) for name in draft.tests}
        draft.options["specific"] = "x + (1|id)"
    if kind == 2:
        data["wave"] = data.groupby("id").cumcount()
        draft.level += _effects(draft, np.arange(len(data)))
        draft.formula += " + (1|id:wave)"


def serial_process(draft: Draft) -> None:
    """An autoregressive or a Brownian process."""
    rng, time = draft.rng, draft.data["t"].to_numpy()
    sd, rate, is_brownian = rng.choice([0.0, 0.7, 2.0]), rng.choice([0.3, 2.0]), rng.random() < 0.4
    for rows in draft.data.groupby("id").indices.values():
        since = time[rows] - time.min()
        decay = np.exp(-rate * np.abs(np.subtract.outer(since, since)))
        covariance = np.minimum.outer(since, since) if is_brownian else decay
        draft.level[rows] += sd * rng.multivariate_normal(np.zeros(len(rows)), covariance)
    draft.options["serial"] = mc.Brownian("t") if is_brownian else mc.AR1("t")


def event(draft: Draft) -> None:
    """A death, rare or common, that follows the mean level and ends the visits."""
    rng, data = draft.rng, draft.data
    by_subject = data.assign(level=draft.level).groupby("id")
    entry, level = by_subject["t"].min().to_numpy(), by_subject["level"].mean().to_numpy()
    risk = rng.choice([0.15, 0.7]) * np.exp(
        -rng.choice([0, 0.7]) * (level - level.mean()) / level.std()
    )
    wait = rng.exponential(1 / risk)
    times = {"entry": entry, "exit": entry + np.minimum(wait, 2.0), "died": wait < 2.0}
    data = data.assign(**{name: values[data["id"]] for name, values in times.items()})
    seen = (data["t"] <= data["exit"]).to_numpy()
    draft.data, draft.level = data[seen], draft.level[seen]
    baseline = str(rng.choice(["splines", "piecewise"]))
    draft.options["event"] = mc.Event("Surv(entry, exit, died) ~ x", time="t", baseline=baseline)


def centres(draft: Draft) -> None:
    """Centres that hold subjects, and perhaps interviewers who cross them."""
    data, rng = draft.data, draft.rng
    data["centre"] = data["id"] % rng.choice([4, 10, data["id"].max() // 2])
    draft.level += _effects(draft, data["centre"].to_numpy())
    draft.formula += " + (1|centre)"
    draft.options["groups"] = "id"
    if rng.random() < 0.3:
        data["interviewer"] = rng.integers(8, size=len(data))
        draft.level += _effects(draft, data["interviewer"].to_numpy())
        draft.formula += " + (1|interviewer)"


def smooth(draft: Draft) -> None:
    """A covariate whose effect is nil, slight or wavy."""
    draft.data["w"] = draft.rng.uniform(0, 1, len(draft.data))
    draft.level += draft.rng.choice([0, 0.3, 2]) * np.sin(6 * draft.data["w"].to_numpy())
    draft.formula += " + s(w)"


def reml(draft: Draft) -> None:
    """The same data, fitted by REML and so with Gaussian effects."""
    draft.fit_options["reml"], draft.is_gaussian = True, True


PARTS = {
    "several tests": (LINKS, several_tests),
    "serial process": (QUICK, serial_process),
    "event": (QUICK, event),
    "centres": (QUICK, centres),
    "smooth": (QUICK, smooth),
    "REML": (("normal", "linear", "sqrt"), reml),
}
