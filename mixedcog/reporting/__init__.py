"""What a paper reports: adjusted means and slopes, pooled imputations, and tables of models."""
