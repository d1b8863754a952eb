"""Kolena's path to `Timestamp`."""

from truthset_schemas.timestamp import Timestamp

__all__ = ["Timestamp"]
