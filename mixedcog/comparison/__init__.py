"""Comparisons of fitted models."""

from mixedcog.comparison.bootstrap import BootstrapLikelihoodRatioTest, bootstrap_lr_test
from mixedcog.comparison.criteria import compare
from mixedcog.comparison.curvilinearity import CurvilinearityCheck, check_curvilinearity
from mixedcog.comparison.likelihood_ratio import LikelihoodRatioTest, lr_test
from mixedcog.comparison.selection import ComponentSelection, select_components

__all__ = [
    "BootstrapLikelihoodRatioTest",
    "ComponentSelection",
    "CurvilinearityCheck",
    "LikelihoodRatioTest",
    "bootstrap_lr_test",
    "check_curvilinearity",
    "compare",
    "lr_test",
    "select_components",
]
