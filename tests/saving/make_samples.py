"""Write sample files in today's format, and what their fits gave when they were written.

Run ``python tests/saving/make_samples.py`` only until that format has been released. After
that its folder stands for the files that users have, and every release must open them as they are.
"""

import json
from pathlib import Path

import pandas as pd

import mixedcog as mc
from mixedcog.storage.archive import VERSION

NEW = pd.DataFrame({"age": [70.0, 85.0], "educ": [0, 1], "sex": ["female", "male"]})
WITH_DATA = ("threshold", "battery", "event", "centres")


def folder(version):
    """Where the samples of a format are."""
    return Path(__file__).with_name(f"version_{version}")


def answers(results):
    """Numbers that depend on every part of a saved fit."""
    test = {"test": "bvrt"} if "bvrt" in results.model.formula else {}
    bands = results.get_prediction(NEW, **test).summary_frame()
    found = {
        "params": results.params,
        "bse": results.bse,
        "fit": pd.Series({"aic": results.aic, "bic": results.bic, "nobs": results.nobs}),
        "mean": bands["mean"],
        "mean_se": bands["mean_se"],
    }
    if results.model.has_data:
        found["random_effects"] = results.random_effects["Intercept"].head(3)
        found["resid"] = (results.resid["bvrt"] if test else results.resid).head(3)
    return {name: {str(k): v for k, v in values.items()} for name, values in found.items()}


def models():
    """One of each link and family, and among them each mixing distribution."""
    data = mc.datasets.ageing_cohort().query("id <= 60")
    mmse = {"data": data, "score_range": (0, 30)}
    named = data.assign(id=data["id"].map("p{}".format)).set_index("wave")
    level, slope = "mmse ~ age + (1|id)", "mmse ~ age*educ + (age|id)"
    classes = mc.LatentClasses(2, membership="sex")
    return {
        "threshold": mc.latent_process("calc ~ ns(age, 3) + sex + (1|id)", named),
        "linear": mc.latent_process(level, link="linear", latent_scale="intercept", **mmse),
        "sqrt": mc.latent_process("mmse ~ poly(age, 2) + (1|id)", link="sqrt", **mmse),
        "log": mc.latent_process("mmse ~ bs(age, df=4) + (1|id)", link="log", **mmse),
        "beta": mc.latent_process(level, link="beta", mixing=classes, **mmse),
        "splines": mc.latent_process(slope, link="splines", **mmse),
        "normal": mc.mixed_gamlss(slope, family="normal", sigma="age", **mmse),
        "t": mc.mixed_gamlss("mmse ~ scale(age) + (1|id)", family="t", **mmse),
        "binomial": mc.mixed_gamlss(level, family="binomial", link="probit", **mmse),
        "betabinomial": mc.mixed_gamlss(
            slope, family="betabinomial", mixing=mc.MassPoints(2), **mmse
        ),
        "tobit": mc.mixed_gamlss(level, family="tobit", **mmse),
    }


def models_with_parts():
    """One with each further part."""
    data = mc.datasets.battery_cohort(80, n_centres=6).eval("pair = id // 2")
    beta = {"data": data, "link": "beta", "score_range": (0, 30)}
    level = "mmse ~ age + (1|id)"
    classes = mc.LatentClasses(2, covariance="proportional", error="class")
    return {
        "battery": mc.latent_process(
            "mmse + bvrt + item2 ~ age + sex + (1|id)",
            data,
            link={"mmse": "beta"},
            score_range={"mmse": (0, 30)},
            specific="sex",
        ),
        "visits": mc.latent_process(
            "ist + bvrt ~ age + (1|id) + (1|id:wave)", data, link="linear", specific="(1|id)"
        ),
        "event": mc.latent_process(
            level, event=mc.Event("Surv(entry, exit, died) ~ sex", time="age"), **beta
        ),
        "ar1": mc.latent_process(level, serial=mc.AR1("age"), **beta),
        "brownian": mc.latent_process(level, serial=mc.Brownian("age"), sigma="educ", **beta),
        "centres": mc.latent_process(f"{level} + (1|centre)", **beta),
        "families": mc.latent_process(f"{level} + (1|pair)", **beta),
        "reml": mc.mixed_gamlss("mmse ~ s(age, by=educ) + (1|id)", data, family="normal"),
        "classes": mc.mixed_gamlss("ist ~ age + (1|id)", data, family="normal", mixing=classes),
        "shash": mc.mixed_gamlss("ist ~ age + (1|id)", data, family="shash"),
    }


def main():
    here, expected = folder(VERSION), {}
    here.mkdir(exist_ok=True)
    for name, model in (models() | models_with_parts()).items():
        results = model.fit_quietly(reml=name == "reml")
        assert results.converged, name
        if name not in WITH_DATA:
            results.remove_data()
        results.save(here / f"{name}.zip")
        expected[name] = answers(results)
    lines = (f"{json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items())
    (here / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
