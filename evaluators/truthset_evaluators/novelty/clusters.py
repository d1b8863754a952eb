"""Agreement between clusters and true classes."""

from __future__ import annotations

import math

import numpy as np

from truthset_native import Ints


def _entropy(codes: Ints) -> float:
    proportions = np.unique(codes, return_counts=True)[1] / len(codes)
    return -math.fsum((proportions * np.log(proportions)).tolist())


def normalized_mutual_information(labels: Ints, clusters: Ints) -> float | None:
    """Mutual information over the arithmetic mean of the entropies, as in scikit-learn."""
    if not len(labels):
        return None
    codes = np.unique(labels, return_inverse=True)[1]
    entropies = _entropy(codes) + _entropy(clusters)
    if not entropies:
        return 1.0  # A single class and a single cluster.
    joint_entropy = _entropy(codes * (clusters.max() + 1) + clusters)
    return min(1.0, max(0.0, 2 * (entropies - joint_entropy) / entropies))
