"""How unlikely it is that a random subset of some samples scores as low as a slice does."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from truthset_native import Bools, Floats, Ints

_LEVELS = 32
_MOST_STEPS = 60


def graded(scores: Floats) -> Floats:
    """The scores as a few whole numbers from 0 up, with outliers drawn in."""
    centred = scores - scores.mean()
    if len(scores) > 20:
        centred = centred.clip(*np.sort(centred)[[2, -3]])
    if np.ptp(centred) <= 1e-9 * np.abs(scores).max():
        return np.zeros(len(scores))
    tamed = np.arcsinh(centred / (2 * np.abs(centred).mean()))
    grades: Floats = np.rint((tamed - tamed.min()) / np.ptp(tamed) * _LEVELS)
    return grades


def standardized(grades: Floats, sizes: Floats, sums: Floats) -> Floats:
    """How many standard deviations each subset's sum is above that of a random one."""
    count = len(grades)
    spread = np.sqrt(sizes * (count - sizes) / max(count - 1, 1) * grades.var())
    scores: Floats = (sums - sizes * grades.mean()) / np.where(spread > 0, spread, np.inf)
    return scores


def log_chances(grades: Floats, sizes: Floats, sums: Floats) -> Floats:
    """The log of the chance that a random subset of each size has at most each sum.

    It is Skovgaard's saddlepoint approximation to the permutation test. Unlike the normal one, it
    holds far into the tail, for small subsets and for rare errors.
    """
    levels, counts = np.unique(grades, return_counts=True)
    sums = sums + np.diff(levels).max(initial=0) / 2  # Sums come in steps.
    low, found = np.flatnonzero(standardized(grades, sizes, sums) < -1), np.zeros(len(sizes))
    if len(low):
        centre, spread = grades.mean(), grades.std()
        totals = (sums[low] - sizes[low] * centre) / spread
        found[low] = _saddlepoint((levels - centre) / spread, counts, sizes[low], totals)
    return found


def _saddlepoint(levels: Floats, counts: Ints, sizes: Floats, sums: Floats) -> Floats:
    """Tilt each sample's odds of being taken until the size and the sum are as expected."""
    shares = sizes / counts.sum()
    odds, powers = special.logit(shares)[:, None], np.vander(levels, 3, True) * counts[:, None]

    def tilted(tilts: Floats) -> Floats:
        logits: Floats = odds + tilts[0][:, None] + tilts[1][:, None] * levels
        return logits

    def gain_at(tilts: Floats) -> Floats:
        cumulant = np.logaddexp(0, tilted(tilts)) @ counts + counts.sum() * np.log1p(-shares)
        gain: Floats = tilts[0] * sizes + tilts[1] * sums - cumulant
        return gain

    tilts, gains, pace = np.zeros((2, len(sizes))), np.zeros(len(sizes)), np.ones(len(sizes))
    for _ in range(_MOST_STEPS):  # Newton's method, with shorter steps where it overshoots.
        taken = special.expit(tilted(tilts))
        short, low = np.array([sizes, sums]) - (taken @ powers[:, :2]).T
        a, b, c = ((taken * (1 - taken)) @ powers).T
        volume = np.maximum(a * c - b * b, 1e-12)
        steps = np.array([c * short - b * low, a * low - b * short]) / volume
        if (np.abs(steps[0] * short + steps[1] * low) < 1e-5).all():
            break
        moved = tilts + steps * pace / np.maximum(np.abs(steps).max(axis=0) / 3, 1)
        is_better = (tried := gain_at(moved)) >= gains
        tilts, gains = np.where(is_better, moved, tilts), np.maximum(tried, gains)
        pace = np.where(is_better, 1, pace / 2)
    root = np.sqrt(2 * np.maximum(gains, 1e-6))
    wald = np.abs(tilts[1]) * np.sqrt(volume / (sizes * (1 - shares)))
    found: Floats = special.log_ndtr(-root - np.log(np.maximum(wald, 1e-12) / root) / root)
    return found


def log_chance_by_groups(grades: Floats, inside: Bools, groups: Ints) -> float:
    """The same for one slice, if samples come in groups, or vary more in the slice than outside.

    A slice of whole groups is tested as a set of groups. Any other gets a cluster-robust t-test.
    """
    sizes, held = np.bincount(groups), np.bincount(groups, inside)
    present, touched = np.flatnonzero(sizes), np.count_nonzero(held)
    if sizes.max() > 1 and ((held == 0) | (held == sizes)).all():
        means = graded(np.bincount(groups, grades)[present] / sizes[present])
        total = means[held[present] > 0].sum(keepdims=True)
        return float(log_chances(means, np.array([touched], np.float64), total)[0])
    freedom = min(touched, np.count_nonzero(sizes - held)) - 1
    if freedom < 1:
        return 0
    own, others = grades[inside].mean(), grades[~inside].mean()
    pulls = np.where(inside, (grades - own) / inside.sum(), (others - grades) / (~inside).sum())
    error = math.sqrt((np.bincount(groups, pulls) ** 2).sum() * (freedom + 1) / freedom)
    return math.log(max(special.stdtr(freedom, (own - others) / max(error, 1e-9)), 1e-300))
