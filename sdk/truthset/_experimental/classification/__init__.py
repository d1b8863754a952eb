"""A dataset's results from the labels that a multi-label classifier predicts."""

from truthset._kolena.experimental.multilabel_results import (
    upload_multilabel_classification_results,
)

__all__ = ["upload_multilabel_classification_results"]
