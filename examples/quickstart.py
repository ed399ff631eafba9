"""Fit a latent process model to the bundled cohort, and check the linear mixed model against it."""

import mixedcog as mc

data = mc.datasets.ageing_cohort()
formula = "mmse ~ age*educ + (age|id)"

fit = mc.latent_process(formula, data).fit()
print(fit.summary())

print("\nEducation is worth this many years of ageing:")
print(fit.years_equivalent("educ", at=[65, 70, 75]).round(1), end="\n\n")

print(mc.check_curvilinearity(formula, data, score_range=(0, 30)))
