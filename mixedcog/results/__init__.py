"""Fitted models, and everything that is asked of them."""
