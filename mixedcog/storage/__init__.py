"""The format of saved fits."""
