"""Write the files in version_1/, and what their fits gave when they were written.

Run ``python tests/saving/make_version_1.py`` only until version 1 has been released. After
that the files stand for those that users have, and every release must open them as they are.
"""

import json
from pathlib import Path

import pandas as pd

import mixedcog as mc

FOLDER = Path(__file__).with_name("version_1")
NEW = pd.DataFrame({"age": [70.0, 85.0], "educ": [0, 1], "sex": ["female", "male"]})


def answers(results):
    """Numbers that depend on every part of a saved fit."""
    bands = results.get_prediction(NEW).summary_frame()
    found = {
        "params": results.params,
        "bse": results.bse,
        "fit": pd.Series({"aic": results.aic, "bic": results.bic, "nobs": results.nobs}),
        "mean": bands["mean"],
        "mean_se": bands["mean_se"],
    }
    if results.model.has_data:
        found["random_effects"] = results.random_effects["Intercept"].head(3)
        found["resid"] = results.resid.head(3)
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


def main():
    FOLDER.mkdir(exist_ok=True)
    expected = {}
    for name, model in models().items():
        results = model.fit_quietly()
        assert results.converged, name
        if name != "threshold":
            results.remove_data()
        results.save(FOLDER / f"{name}.zip")
        expected[name] = answers(results)
    lines = (f"{json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items())
    (FOLDER / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
