"""The true objects, of any class, that each false positive overlaps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from truthset_evaluators.detection.groups import Groups, compare_groups
from truthset_evaluators.detection.matching import always_ignored
from truthset_evaluators.detection.stored_objects import StoredObjects
from truthset_evaluators.fields import Items
from truthset_evaluators.match_arrays import MatchArrays
from truthset_evaluators.matching.candidates import Candidates
from truthset_evaluators.matching.pairs import Pairs
from truthset_native import Bools, Floats, Ints

Classes = tuple[Ints, Ints]


@dataclass(frozen=True)
class Neighbours:
    """Pairs of rows of the matches.

    With a threshold of 0, all objects of an image are neighbours. For a large image, `pairs` then
    has only those pairs at 0 that can decide an error type or a label error, and `large` has the
    rows of all its false positives and targets.
    """

    pairs: Pairs
    large: list[tuple[Ints, Ints]]


def neighbours_of(
    stored: StoredObjects, matches: MatchArrays, classes: Classes, minimum: float
) -> Neighbours:
    """Pair each false positive with the targets that it overlaps by `minimum`, unless ignored."""
    objects, geometry, large = stored.objects, stored.geometry, []

    def groups(items: Items, kinds: Ints, mask: Bools) -> Groups:
        rows = np.flatnonzero(mask)
        grouped = Groups.of(kinds[rows], items.samples[rows], len(items.sample_ids))
        return replace(grouped, order=rows[grouped.order])

    def near(candidates: Candidates, sources: Ints, targets: Ints) -> Pairs:
        sources, targets = stored.source_rows[sources], stored.target_rows[targets]
        pairs = candidates.pairs
        if candidates.floor >= minimum:
            large.append((sources, targets))
            sides = classes[0][sources], classes[1][targets]
            pairs = Pairs.join([pairs, _deciding(*sides, matches.confidences[sources])]).in_order()
        return Pairs(sources[pairs.sources], targets[pairs.targets], pairs.overlaps)

    source_kinds, target_kinds = geometry.comparable_groups()
    is_false = matches.has_kind("false_positive")[stored.source_rows]
    predicted = groups(objects.sources, source_kinds, is_false)
    true = groups(objects.targets, target_kinds, ~always_ignored(objects, geometry))
    parts = compare_groups(geometry, predicted, np.diff(predicted.offsets), true, minimum, near)
    return Neighbours(Pairs.join(parts), large)


def _deciding(predicted: Ints, true: Ints, confidences: Floats) -> Pairs:
    """Pair each source with the first target of its class and of another, and the top with all."""
    labels, firsts = np.unique(true, return_index=True)
    same = firsts[np.searchsorted(labels, predicted) % len(labels)]
    other = np.where(predicted == true[0], (true != true[0]).argmax(), 0)
    rows = np.arange(len(predicted))
    sources = np.concatenate([rows, rows, np.full(len(true), confidences.argmax())])
    targets = np.concatenate([same, other, np.arange(len(true))])
    return Pairs(sources, targets, np.zeros(len(sources)))


def confusable(
    near: Neighbours, classes: Classes, kept: Bools, free: Bools, confidences: Floats
) -> Pairs:
    """Return the pairs of a `kept` source and a `free` target of different classes.

    Of a large image's pairs at 0, it has those that greedy matching takes.
    """
    # Pascal VOC's rule can leave a prediction unmatched beside a free object of its class.
    pairs = near.pairs
    differs = classes[0][pairs.sources] != classes[1][pairs.targets]
    pairs = pairs.where(differs & kept[pairs.sources] & free[pairs.targets])
    if not near.large:
        return pairs
    is_large = np.isin(pairs.sources, np.concatenate([sources for sources, _ in near.large]))
    pairs, wishes = pairs.where(~is_large | (pairs.overlaps > 0)), defaultdict(list)
    best_first = pairs.where(np.argsort(-pairs.overlaps, kind="stable"))
    for source, target in zip(*(side.tolist() for side in best_first[:2]), strict=True):
        wishes[source].append(target)

    is_free, (predicted, true) = free.tolist(), (side.tolist() for side in classes)
    added = []
    for sources, targets in near.large:
        sources, others = sources[kept[sources]], dict[int, Iterator[int]]()
        in_order = targets.tolist()
        for source in sources[np.argsort(-confidences[sources], kind="stable")].tolist():
            taken = next((target for target in wishes[source] if is_free[target]), None)
            if taken is None:
                label = predicted[source]
                rest = others.setdefault(label, iter(in_order))
                taken = next((one for one in rest if is_free[one] and true[one] != label), None)
                added += [(source, taken)] * (taken is not None)
            if taken is not None:
                is_free[taken] = False
    rows, columns = np.array(added, np.int64).reshape(-1, 2).T
    return Pairs.join([pairs, Pairs(rows, columns, np.zeros(len(rows)))])
