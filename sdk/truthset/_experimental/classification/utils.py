"""Histograms, confusion matrices, and ROC and threshold curves for classifiers."""

from truthset._kolena.experimental.classification_plots import (
    compute_confusion_matrix,
    compute_roc_curves,
    compute_threshold_curves,
    create_histogram,
    get_histogram_range,
    get_label_confidence,
)

__all__ = [
    "compute_confusion_matrix",
    "compute_roc_curves",
    "compute_threshold_curves",
    "create_histogram",
    "get_histogram_range",
    "get_label_confidence",
]
