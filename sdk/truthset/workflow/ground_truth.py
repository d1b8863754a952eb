"""Kolena's path to `GroundTruth`."""

from truthset_schemas.sample import GroundTruth

__all__ = ["GroundTruth"]
