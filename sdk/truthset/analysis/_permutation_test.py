"""A one-sided permutation test of whether a slice's samples score lower than a random subset."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from truthset_native import Bools, Floats, Ints

_LEVELS = 32
_MAX_STEPS = 60


def quantize(scores: Floats) -> Floats:
    """Map scores to integers from 0 to 32, after winsorizing and compressing outliers."""
    centred = scores - scores.mean()
    if len(scores) > 20:
        centred = centred.clip(*np.sort(centred)[[2, -3]])
    if np.ptp(centred) <= 1e-9 * np.abs(scores).max():
        return np.zeros(len(scores))
    compressed = np.arcsinh(centred / (2 * np.abs(centred).mean()))
    levels: Floats = np.rint((compressed - compressed.min()) / np.ptp(compressed) * _LEVELS)
    return levels


def z_scores(scores: Floats, sizes: Floats, sums: Floats) -> Floats:
    """Standardize each subset's sum by its mean and variance under random sampling."""
    count = len(scores)
    std = np.sqrt(sizes * (count - sizes) / max(count - 1, 1) * scores.var())
    z: Floats = (sums - sizes * scores.mean()) / np.where(std > 0, std, np.inf)
    return z


def log_p_values(scores: Floats, sizes: Floats, sums: Floats) -> Floats:
    """Return the log probability that a random subset of each size has at most each sum.

    This is Skovgaard's saddlepoint approximation to the permutation test. Unlike the normal
    approximation, it is accurate far into the tail, for small subsets and for rare errors.
    """
    levels, counts = np.unique(scores, return_counts=True)
    sums = sums + np.diff(levels).max(initial=0) / 2  # Continuity correction.
    tail, log_p = np.flatnonzero(z_scores(scores, sizes, sums) < -1), np.zeros(len(sizes))
    if len(tail):
        centre, std = scores.mean(), scores.std()
        totals = (sums[tail] - sizes[tail] * centre) / std
        log_p[tail] = _saddlepoint((levels - centre) / std, counts, sizes[tail], totals)
    return log_p


def _saddlepoint(levels: Floats, counts: Ints, sizes: Floats, sums: Floats) -> Floats:
    """Find the exponential tilt under which the expected size and sum equal the observed ones."""
    fractions = sizes / counts.sum()
    log_odds = special.logit(fractions)[:, None]
    powers = np.vander(levels, 3, True) * counts[:, None]

    def tilted(tilts: Floats) -> Floats:
        logits: Floats = log_odds + tilts[0][:, None] + tilts[1][:, None] * levels
        return logits

    def objective(tilts: Floats) -> Floats:
        cumulant = np.logaddexp(0, tilted(tilts)) @ counts + counts.sum() * np.log1p(-fractions)
        value: Floats = tilts[0] * sizes + tilts[1] * sums - cumulant
        return value

    tilts, best, step_size = np.zeros((2, len(sizes))), np.zeros(len(sizes)), np.ones(len(sizes))
    for _ in range(_MAX_STEPS):  # Newton's method, halving the step where it overshoots.
        probabilities = special.expit(tilted(tilts))
        size_error, sum_error = np.array([sizes, sums]) - (probabilities @ powers[:, :2]).T
        a, b, c = ((probabilities * (1 - probabilities)) @ powers).T
        determinant = np.maximum(a * c - b * b, 1e-12)
        steps = np.array([c * size_error - b * sum_error, a * sum_error - b * size_error])
        steps /= determinant
        if (np.abs(steps[0] * size_error + steps[1] * sum_error) < 1e-5).all():
            break
        moved = tilts + steps * step_size / np.maximum(np.abs(steps).max(axis=0) / 3, 1)
        is_better = (trial := objective(moved)) >= best
        tilts, best = np.where(is_better, moved, tilts), np.maximum(trial, best)
        step_size = np.where(is_better, 1, step_size / 2)
    root = np.sqrt(2 * np.maximum(best, 1e-6))
    wald = np.abs(tilts[1]) * np.sqrt(determinant / (sizes * (1 - fractions)))
    log_p: Floats = special.log_ndtr(-root - np.log(np.maximum(wald, 1e-12) / root) / root)
    return log_p


def grouped_log_p_value(scores: Floats, inside: Bools, groups: Ints) -> float:
    """Return one slice's log p-value, allowing for grouped samples and unequal variances.

    A slice of whole groups gets a permutation test of groups. Any other gets a cluster-robust
    t-test.
    """
    sizes, n_inside = np.bincount(groups), np.bincount(groups, inside)
    present, n_slice_groups = np.flatnonzero(sizes), np.count_nonzero(n_inside)
    if sizes.max() > 1 and ((n_inside == 0) | (n_inside == sizes)).all():
        means = quantize(np.bincount(groups, scores)[present] / sizes[present])
        total = means[n_inside[present] > 0].sum(keepdims=True)
        return float(log_p_values(means, np.array([n_slice_groups], np.float64), total)[0])
    dof = min(n_slice_groups, np.count_nonzero(sizes - n_inside)) - 1
    if dof < 1:
        return 0
    mean_inside, mean_outside = scores[inside].mean(), scores[~inside].mean()
    residuals = np.where(
        inside, (scores - mean_inside) / inside.sum(), (mean_outside - scores) / (~inside).sum()
    )
    standard_error = math.sqrt((np.bincount(groups, residuals) ** 2).sum() * (dof + 1) / dof)
    t = (mean_inside - mean_outside) / max(standard_error, 1e-9)
    return math.log(max(special.stdtr(dof, t), 1e-300))
