"""Mixed models for cognitive test scores and other bounded scales."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mixedcog import datasets, links
from mixedcog._version import __version__
from mixedcog.mixing import Gaussian, LatentClasses, MassPoints
from mixedcog.models.gamlss import MixedGAMLSS, mixed_gamlss
from mixedcog.models.latent_process import LatentProcessModel, latent_process
from mixedcog.spec.event.option import Event
from mixedcog.spec.serial import AR1, Brownian

if TYPE_CHECKING:
    from mixedcog import simulation
    from mixedcog.comparison import (
        bootstrap_lr_test,
        check_curvilinearity,
        compare,
        lr_test,
        select_components,
    )
    from mixedcog.describe import describe_waves
    from mixedcog.models.results import MixedResults, load
    from mixedcog.plotting.descriptive import plot_scores, plot_spaghetti
    from mixedcog.plotting.links import plot_links
    from mixedcog.reporting.journal import table
    from mixedcog.reporting.pooling import pool

# What is not needed to build a model is imported on first use, from these modules.
_ON_FIRST_USE = {
    "MixedResults": "models.results",
    "bootstrap_lr_test": "comparison",
    "check_curvilinearity": "comparison",
    "compare": "comparison",
    "describe_waves": "describe",
    "load": "models.results",
    "lr_test": "comparison",
    "plot_links": "plotting.links",
    "plot_scores": "plotting.descriptive",
    "plot_spaghetti": "plotting.descriptive",
    "pool": "reporting.pooling",
    "select_components": "comparison",
    "table": "reporting.journal",
}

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


def __getattr__(name: str) -> Any:
    if name == "simulation":
        return import_module("mixedcog.simulation")
    if name in _ON_FIRST_USE:
        return getattr(import_module(f"mixedcog.{_ON_FIRST_USE[name]}"), name)
    raise AttributeError(f"module 'mixedcog' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
