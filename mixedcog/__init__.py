"""Mixed models for cognitive test scores and other bounded scales."""

import importlib
from typing import Any

from mixedcog import datasets, links
from mixedcog._version import __version__
from mixedcog.describe import describe_waves
from mixedcog.mixing import Gaussian, LatentClasses, MassPoints
from mixedcog.models.gamlss import MixedGAMLSS, mixed_gamlss
from mixedcog.models.latent_process import LatentProcessModel, latent_process
from mixedcog.plotting.descriptive import plot_scores, plot_spaghetti

_LATER = {
    "MixedResults": "results.results",
    "load": "results.saving",
    "compare": "comparison",
    "lr_test": "comparison",
    "select_components": "comparison",
    "check_curvilinearity": "comparison",
    "bootstrap_lr_test": "comparison",
    "plot_links": "plotting.links",
}


def __getattr__(name: str) -> Any:
    if name == "simulation":
        return importlib.import_module("mixedcog.simulation")
    if name in _LATER:
        return getattr(importlib.import_module(f"mixedcog.{_LATER[name]}"), name)
    raise AttributeError(name)
