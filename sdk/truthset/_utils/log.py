"""Kolena's path to its logging functions."""

from truthset._kolena.log import error, info, progress_bar, success, warn

__all__ = ["error", "info", "progress_bar", "success", "warn"]
