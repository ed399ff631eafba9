"""Simulation studies: type I error, power, bias and coverage.

A *cohort* says who is seen and when, a `Population` adds their scores, and `run_study`
fits models to many samples of it.

Examples
--------
>>> import mixedcog as mc
>>> fit = mc.latent_process("mmse ~ age*educ + (age|id)", mc.datasets.ageing_cohort()).fit()
>>> population = mc.simulation.Population.from_fit(fit, params={"age:educ": 0})
>>> models = {"linear": {"link": "linear"}}
>>> study = mc.simulation.run_study(population, models, terms="age:educ", n_samples=20)
>>> bool(study.table["rejection"].iloc[0] > 0.5)
True
"""

from mixedcog.simulation.cohorts import AgeingCohort, PrediagnosisCohort, VisitTable, WaveCohort
from mixedcog.simulation.population import Population
from mixedcog.simulation.runner import run_study
from mixedcog.simulation.study import Study

__all__ = [
    "AgeingCohort",
    "Population",
    "PrediagnosisCohort",
    "Study",
    "VisitTable",
    "WaveCohort",
    "run_study",
]
