"""Mixed models for cognitive test scores and other bounded scales."""

from mixedcog import datasets, links, simulation
from mixedcog._version import __version__
from mixedcog.comparison import (
    bootstrap_lr_test,
    check_curvilinearity,
    compare,
    lr_test,
    select_components,
)
from mixedcog.describe import describe_waves
from mixedcog.mixing import Gaussian, LatentClasses, MassPoints
from mixedcog.models.gamlss import MixedGAMLSS, mixed_gamlss
from mixedcog.models.latent_process import LatentProcessModel, latent_process
from mixedcog.plotting.descriptive import plot_scores, plot_spaghetti
from mixedcog.plotting.links import plot_links
from mixedcog.results.results import MixedResults
from mixedcog.results.saving import load

__all__ = [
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
    "select_components",
    "simulation",
]
