"""Curves, thresholds and average precision, from the results of `truthset.metrics`' matchers."""

from truthset._kolena.experimental.curves import (
    compute_average_precision,
    compute_confusion_matrix_plot,
    compute_f1_plot,
    compute_f1_plot_multiclass,
    compute_optimal_f1_threshold,
    compute_optimal_f1_threshold_multiclass,
    compute_pr_curve,
    compute_pr_plot,
    compute_pr_plot_multiclass,
    filter_inferences,
)

__all__ = [
    "compute_average_precision",
    "compute_confusion_matrix_plot",
    "compute_f1_plot",
    "compute_f1_plot_multiclass",
    "compute_optimal_f1_threshold",
    "compute_optimal_f1_threshold_multiclass",
    "compute_pr_curve",
    "compute_pr_plot",
    "compute_pr_plot_multiclass",
    "filter_inferences",
]
