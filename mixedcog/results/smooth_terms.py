"""The degrees of freedom and the tests of smooth curves."""

import numpy as np
import pandas as pd

from mixedcog._typing import BoolArray
from mixedcog.results.fit import Fit
from mixedcog.results.inference import curve_constraints, wald_test


def smooth_terms(fit: Fit) -> pd.DataFrame:
    """One row for each smooth curve, with a test that it is flat.

    Returns
    -------
    DataFrame
        ``edf``, the effective degrees of freedom, of which a straight line has 1; and the Wald
        test's ``statistic``, ``df`` and ``pvalue``. It is a chi-square or, under REML, an F.
    """
    rows, curves = {}, fit.curves
    for name, curve in curves.items():
        test = wald_test(fit, curve_constraints(fit, curve))
        rows[name] = curve["edf"], float(test.statistic), curve["rank"], float(test.pvalue)
    table = pd.DataFrame.from_dict(rows, "index", columns=["edf", "statistic", "df", "pvalue"])
    return table.astype({"df": int})


def is_basis(fit: Fit) -> BoolArray:
    """Which parameters are coefficients of a smooth's basis, and so mean nothing alone."""
    curves = fit.curves.values()
    return np.isin(fit.parameters.names, [name for curve in curves for name in curve["names"]])
