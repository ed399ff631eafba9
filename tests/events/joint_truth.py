"""A small cohort, and its joint likelihood by brute force from the reported parameters."""

import numpy as np
import pandas as pd
from scipy.interpolate import CubicSpline
from scipy.special import logsumexp, ndtr
from scipy.stats import norm

import mixedcog as mc


def joint_cohort(n=150, seed=0, delayed=True):
    """Scores ``y`` and ``grade``, until cause "a" or "b". ``drug`` may start at any visit."""
    rng = np.random.default_rng(seed)
    x, u0, u1 = rng.integers(2, size=n), rng.normal(size=n), 0.5 * rng.normal(size=n)
    entry = rng.uniform(0.1, 0.8, n) * delayed
    grid = entry[:, None] + np.linspace(0, 1.6, 161)
    level = (x + u0)[:, None] + (u1[:, None] - 1) * grid
    hazards = np.exp([-1.6 - 0.7 * level, -1.5 + 0 * level])
    happens = rng.random(hazards.shape) < 0.01 * hazards
    step = np.where(happens.any(axis=(0, 2)), happens.any(axis=0).argmax(axis=1), 160)
    status = np.select(happens[:, np.arange(n), step], ["a", "b"], "none")
    exit = grid[np.arange(n), step] + rng.uniform(0, 0.01, n)
    who, wave = np.nonzero(grid[:, ::40] <= exit[:, None])
    y = level[:, ::40][who, wave] + 0.7 * rng.normal(size=len(who))
    columns = {"x": x, "entry": entry, "exit": exit, "status": status, "dead": status == "a"}
    return pd.DataFrame({"id": who, "t": grid[:, ::40][who, wave], "y": y}).assign(
        grade=np.digitize(y, [-2, -1, 0, 1]),
        drug=1 * (wave >= rng.integers(6, size=n)[who]),
        **{name: values[who] for name, values in columns.items()},
    )


def normal_fit(data, surv="Surv(entry, exit, dead) ~ x", formula="y ~ t + x + (t|id)", **options):
    event = mc.Event(surv, **{"time": "t", **options})
    return mc.mixed_gamlss(formula, data, family="normal", event=event).fit()


class Brute:
    """``score ~ t + x + (t|id)`` on a dense grid of the effects, with midpoint sums in time."""

    def __init__(self, fit, params=None):
        self.p = p = dict(fit.params if params is None else params)
        self.part = fit.structure.parts[-1]
        axis = np.linspace(-6.0, 6.0, 41)
        v = np.array(np.meshgrid(axis, axis)).reshape(2, -1)
        covariance = p["cov(Intercept, t)"]
        factor = np.linalg.cholesky([[p["var(Intercept)"], covariance], [covariance, p["var(t)"]]])
        self.u = (factor @ v)[:, :, None]
        self.prior = -(v**2).sum(axis=0) / 2 - logsumexp(-(v**2).sum(axis=0) / 2)

    def level(self, t, x):
        return self.p.get("Intercept", 0) + self.p["x"] * x + self.u[0] + self.slope * t

    @property
    def slope(self):
        return self.p["t"] + self.u[1]

    def log_hazard(self, cause, t, visits):
        own = {k.split(":")[1]: x for k, x in self.p.items() if k.startswith(f"{cause}:")}
        knots, x = self.part.baseline.knots, visits["x"].iloc[0]
        total = own["Intercept"] + own.get("x", 0) * x + own.get("slope", 0) * self.slope
        total = total + own.get("level", 0) * self.level(t, x)
        if "drug" in own:
            last = np.maximum(visits["t"].to_numpy().searchsorted(t) - 1, 0)
            total = total + own["drug"] * visits["drug"].to_numpy()[last]
        if "log(time)" in own:
            return total + own["log(time)"] * np.log(t)
        values = np.array([0, *(x for k, x in own.items() if k.startswith(("knot", "step")))])
        if self.part.baseline.kind == "piecewise":
            return total + values[knots[1:-1].searchsorted(t)]
        return total + CubicSpline(knots, values, bc_type="natural")(t)

    def log_survival(self, until, visits):
        origin = self.part.baseline.origin
        edges = origin + (until - origin) * np.linspace(0, 1, 31) ** 3
        inner = np.r_[self.part.baseline.knots, visits["t"]]
        edges = np.union1d(edges, inner[(inner > origin) & (inner < until)])
        # Two Gauss points in each of many short stretches.
        t = (edges[:-1] + np.diff(edges) * (0.5 + np.c_[[-1, 1]] / 12**0.5)).ravel()
        weights = np.tile(np.diff(edges) / 2, 2)
        return -sum(np.exp(self.log_hazard(k, t, visits)) @ weights for k in self.part.causes)

    def log_scores(self, visits):
        level = self.level(visits["t"].to_numpy(), visits["x"].to_numpy())
        if "log(sigma):Intercept" in self.p:
            sd = np.exp(self.p["log(sigma):Intercept"])
            return norm.logpdf(visits["y"].to_numpy(), level, sd).sum(axis=1)
        cuts = np.r_[-np.inf, [x for k, x in self.p.items() if k.startswith("cut")], np.inf]
        grade = visits["grade"].to_numpy()
        return np.log(ndtr(cuts[grade + 1] - level) - ndtr(cuts[grade] - level) + 1e-300).sum(
            axis=1
        )

    def loglik(self, visits):
        first = visits.iloc[0]
        joint = self.prior + self.log_scores(visits) + self.log_survival(first["exit"], visits)
        single = len(self.part.causes) == 1
        if first["dead"] if single else first["status"] != "none":
            cause = "event" if single else first["status"]
            joint = joint + self.log_hazard(cause, np.array([first["exit"]]), visits)[:, 0]
        return logsumexp(joint) - logsumexp(self.prior + self.log_survival(first["entry"], visits))
