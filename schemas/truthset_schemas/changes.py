"""How one version of a test case differs from another."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from truthset_schemas.identity import canonical, stated_ids, without_metadata

Pair = tuple[Any, Any]


@dataclass(frozen=True)
class Changes:
    """What `TestCase.diff` finds. It is false if nothing changed.

    Samples are told apart by their `id` field if they have one, and otherwise by all their fields
    but `metadata`.

    Attributes
    ----------
    added, removed
        `(sample, ground_truth)` pairs.
    relabelled
        `(sample, old_ground_truth, new_ground_truth)`.
    changed
        `(old_sample, new_sample)`, where the sample itself differs, as in its metadata.
    """

    added: Sequence[Pair]
    removed: Sequence[Pair]
    relabelled: Sequence[tuple[Any, Any, Any]]
    changed: Sequence[Pair]

    def __bool__(self) -> bool:
        return any((self.added, self.removed, self.relabelled, self.changed))


def changes_between(older: Iterable[Pair], newer: Iterable[Pair]) -> Changes:
    """Compare two sets of `(sample, ground_truth)` pairs. Their order plays no part."""
    old, new = _by_identity(list(older), list(newer))
    kept = [(old[key], new[key]) for key in new if key in old]
    return Changes(
        [pair for key, pair in new.items() if key not in old],
        [pair for key, pair in old.items() if key not in new],
        [(after[0], before[1], after[1]) for before, after in kept if _differ(before[1], after[1])],
        [(before[0], after[0]) for before, after in kept if _differ(before[0], after[0])],
    )


def _differ(one: Any, other: Any) -> bool:
    # Objects of two definitions of a class are never equal, but may say the same.
    return bool(one != other and one.to_dict() != other.to_dict())


def _by_identity(*sides: list[Pair]) -> list[dict[str, Pair]]:
    samples = [[sample for sample, _ in side] for side in sides]
    keys = [ids for ids in map(stated_ids, samples) if ids is not None]
    if len(keys) < len(sides):
        keys = [list(map(without_metadata, side)) for side in samples]
        # Where only the metadata tells samples apart, it is part of what they are.
        shared = {key for side in keys for key, uses in Counter(side).items() if uses > 1}
        keys = [
            [
                canonical(one.to_dict()) if key in shared else key
                for key, one in zip(*side, strict=True)
            ]
            for side in zip(keys, samples, strict=True)
        ]
    return [dict(zip(*side, strict=True)) for side in zip(keys, sides, strict=True)]
