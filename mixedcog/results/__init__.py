"""Inference, as plain functions of a frozen `Fit`."""
