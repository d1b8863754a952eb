"""The version of truthset."""

__version__ = "0.1.0"
