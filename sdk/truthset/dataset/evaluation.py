"""Kolena's path to the functions on results."""

from truthset._kolena.datasets.results import (
    EvalConfig,
    EvalConfigResults,
    ModelEntity,
    download_results,
    get_models,
    upload_results,
)

__all__ = [
    "EvalConfig",
    "EvalConfigResults",
    "ModelEntity",
    "download_results",
    "get_models",
    "upload_results",
]
