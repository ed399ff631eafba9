"""Mixed models for cognitive test scores and other bounded scales."""

from mixedcog import datasets, links
from mixedcog._version import __version__
from mixedcog.mixing import Gaussian, LatentClasses, MassPoints
from mixedcog.models.gamlss import MixedGAMLSS, mixed_gamlss
from mixedcog.models.latent_process import LatentProcessModel, latent_process
from mixedcog.spec.event.option import Event
from mixedcog.spec.serial import AR1, Brownian
lazy from mixedcog import simulation
lazy from mixedcog.comparison import (
    bootstrap_lr_test,
    check_curvilinearity,
    compare,
    lr_test,
    select_components,
)
lazy from mixedcog.describe import describe_waves
lazy from mixedcog.models.results import MixedResults, load
lazy from mixedcog.plotting.descriptive import plot_scores, plot_spaghetti
lazy from mixedcog.plotting.links import plot_links
lazy from mixedcog.reporting.journal import table
lazy from mixedcog.reporting.pooling import pool

__all__ = [
    "AR1",
    "Brownian",
    "Event",
    "Gaussian",
    "LatentClasses",
    "LatentProcessModel",
    "MassPoints",
    "MixedGAMLSS",
    "MixedResults",
    "__version__",
    "bootstrap_lr_test",
    "check_curvilinearity",
    "compare",
    "datasets",
    "describe_waves",
    "latent_process",
    "links",
    "load",
    "lr_test",
    "mixed_gamlss",
    "plot_links",
    "plot_scores",
    "plot_spaghetti",
    "pool",
    "select_components",
    "simulation",
    "table",
]


def __dir__() -> list[str]:
    return __all__
