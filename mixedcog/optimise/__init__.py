"""Maximisation. It knows objectives, and nothing of the models behind them."""
