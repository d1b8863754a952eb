"""The version of truthset."""

__version__ = "0.2.0"
