"""The statsmodels classes: a thin layer over the rest."""
