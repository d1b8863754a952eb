"""Kolena's path to `upload_multilabel_classification_results`."""

from truthset._kolena.experimental.multilabel_results import (
    upload_multilabel_classification_results,
)

__all__ = ["upload_multilabel_classification_results"]
