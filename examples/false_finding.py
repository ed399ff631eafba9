"""Draw the README's figure: a risk factor that only the linear mixed model finds."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import mixedcog as mc

FIGURE = Path(__file__).resolve().parents[1] / "docs" / "_figures" / "false_finding.png"
N_COHORTS = 500
MODELS = {"linear": {"link": "linear"}, "threshold": {"link": "threshold"}}

data = mc.datasets.ageing_cohort()
fit = mc.latent_process("mmse ~ age*educ + (age|id)", data).fit()
population = mc.simulation.Population.from_fit(fit, params={"age:educ": 0})
study = mc.simulation.run_study(population, MODELS, terms="age:educ", n_samples=N_COHORTS)

figure, (latent, score, errors) = plt.subplots(1, 3, figsize=(10, 3.3), layout="constrained")
ages = np.arange(65, 96)
origin = fit.predict({"age": [65], "educ": 0}, which="latent").item()
for educ, label, style in [(1, "diploma", "--"), (0, "no diploma", "-")]:
    rows = {"age": ages, "educ": educ}
    latent.plot(ages, fit.predict(rows, which="latent") - origin, style, label=label)
    score.plot(ages, fit.predict(rows), style)
latent.legend(frameon=False)
latent.set(title="Both groups decline alike,", xlabel="Age", ylabel="Latent cognition")
score.axhline(30, color="#666666", linewidth=0.8)
score.annotate("ceiling", (95, 29.8), ha="right", va="top", color="#666666")
score.set(title="but their scores fan out,", xlabel="Age", ylabel="Mean MMSE score")

bars = errors.bar(
    ["linear\nmixed model", "threshold model\n(mixedcog's default)"],
    100 * study.table["rejection"],
    width=0.6,
    color=["#999999", "#009E73"],
)
errors.bar_label(bars, fmt="%.0f%%", padding=3)
errors.set_ylim(0, 110)
errors.set_ylabel(f"% of {N_COHORTS} cohorts with p < 0.05\nfor a difference in decline")
errors.set_title("so a linear model is fooled.")
for axes in figure.axes:
    axes.spines[["top", "right"]].set_visible(False)

figure.get_layout_engine().set(wspace=0.08)
figure.savefig(FIGURE, dpi=110)
print(study)
print(f"Wrote {FIGURE}")
