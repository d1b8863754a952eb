"""Kolena's path to the functions on results."""

from truthset._kolena.datasets.results import (
    EvalConfigResults,
    ModelEntity,
    download_results,
    get_models,
    upload_results,
)
from truthset._kolena.datasets.uploaded import EvalConfig

__all__ = [
    "EvalConfig",
    "EvalConfigResults",
    "ModelEntity",
    "download_results",
    "get_models",
    "upload_results",
]
