"""Matching rules on a list of candidate pairs, so that a long recording needs no matrix.

Candidate `i` joins `sources[i]` to `targets[i]`. Candidates are sorted by source, and the caller
has already applied its threshold. Each rule returns the candidate that each source takes, or -1.
"""

from __future__ import annotations

import numpy as np

from truthset_evaluators.matching import assignment
from truthset_native import Bools, Floats, Ints


def best(sources: Ints, weights: Floats, n_sources: int) -> Ints:
    """Each source takes its heaviest candidate, the first on ties. Sources may share a target."""
    highest, first = np.full(n_sources, -np.inf), np.full(n_sources, len(sources))
    np.maximum.at(highest, sources, weights)
    tied = np.flatnonzero(weights == highest[sources])
    np.minimum.at(first, sources[tied], tied)
    return np.where(first < len(sources), first, -1)


def first_come(sources: Ints, targets: Ints, order: Ints, n_sources: int) -> Ints:
    """Take each candidate in `order` whose source and target are both still free."""
    chosen, taken = [-1] * n_sources, set()
    ends = sources[order].tolist(), targets[order].tolist()
    for candidate, source, target in zip(order.tolist(), *ends, strict=True):
        if chosen[source] < 0 and target not in taken:
            chosen[source] = candidate
            taken.add(target)
    return np.array(chosen, np.int64)


def greedy(sources: Ints, targets: Ints, weights: Floats, scores: Floats) -> Ints:
    """By decreasing score, each source takes its heaviest candidate whose target is free.

    Ties go to the first source, and to its first candidate. `dense.greedy` takes the last target.
    """
    order = np.lexsort((-weights, sources, -scores[sources]))
    return first_come(sources, targets, order, len(scores))


def optimal(sources: Ints, targets: Ints, weights: Floats, n_sources: int) -> Ints:
    """Maximise the total weight. With equal weights, this is a maximum bipartite matching.

    Sources are added in order, and one displaces another only if that raises the total. Of equal
    free targets, a source takes its first. `dense.optimal` can break ties differently.
    """
    n_targets = int(targets.max(initial=0)) + 1
    marks, costs = np.zeros((5, n_targets), np.int64), np.zeros((2, n_targets))
    marks[assignment.OWNER] = -1
    offsets, chosen = np.searchsorted(sources, np.arange(n_sources + 1)), np.full(n_sources, -1)
    assignment.assign(offsets, targets, weights, np.zeros(n_sources), marks, costs, chosen)
    return chosen


def replace_misclassified(
    chosen: Ints, sources: Ints, targets: Ints, weights: Floats, is_correct: Bools
) -> Ints:
    """Let an unmatched source of the correct class take a target from one of a wrong class.

    It needs a strictly greater weight. The heaviest such candidate wins, the first on ties.
    """
    taken = chosen[chosen >= 0]
    by_target = np.full(targets.max(initial=0) + 1, -1)
    by_target[targets[taken]] = taken
    current = by_target[targets]
    better = np.flatnonzero(
        (chosen[sources] < 0) & is_correct & ~is_correct[current] & (weights > weights[current])
    )
    order = better[np.argsort(-weights[better], kind="stable")]
    winners = first_come(sources, targets, order, len(chosen))
    by_target[targets[winners[winners >= 0]]] = winners[winners >= 0]
    taken, updated = by_target[by_target >= 0], np.full(len(chosen), -1)
    updated[sources[taken]] = taken
    return updated


def with_unmatched(matched_targets: Ints, n_targets: int) -> tuple[Ints, Ints]:
    """List the source and target of every match, given each source's target. -1 is an absent side.

    Every source comes first, in order, and then each target that no source took.
    """
    missed = np.flatnonzero(np.bincount(matched_targets + 1, minlength=n_targets + 1)[1:] == 0)
    sources = np.append(np.arange(len(matched_targets)), np.full(len(missed), -1))
    return sources, np.append(matched_targets, missed)
