"""Kolena's path to `Timestamp`."""

from truthset._kolena.timestamp import Timestamp

__all__ = ["Timestamp"]
