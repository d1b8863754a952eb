"""Kolena's path to `Inference`."""

from truthset_schemas.sample import Inference

__all__ = ["Inference"]
