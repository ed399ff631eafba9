"""Mixed models for cognitive test scores and other bounded scales."""

from mixedcog._version import __version__

__all__ = ["__version__"]
