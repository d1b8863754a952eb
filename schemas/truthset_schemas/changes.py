"""The differences between two versions of a test case."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from truthset_schemas.evolution import Comparer
from truthset_schemas.identity import canonical, is_content_key, stated_ids

Pair = tuple[Any, Any]


@dataclass(frozen=True)
class Changes:
    """The result of `TestCase.diff`. It is falsy if nothing changed.

    Samples are identified by their `id` field if they have one, and otherwise by all their fields
    except `metadata`.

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
    """Compare two collections of `(sample, ground_truth)` pairs, ignoring their order."""
    sides = list(older), list(newer)
    newest_first = [*sides[1], *sides[0]]
    samples = Comparer(sample for sample, _ in newest_first)
    truths = Comparer(truth for _, truth in newest_first)
    keys = [ids for ids in map(_given_ids, (older, newer), sides) if ids is not None]
    if len(keys) < len(sides):
        keys = content_keys(samples, *([sample for sample, _ in side] for side in sides))
    old, new = (dict(zip(*side, strict=True)) for side in zip(keys, sides, strict=True))
    kept = [(old[key], new[key]) for key in new if key in old]

    def differ(comparer: Comparer, a: Any, b: Any) -> bool:
        # Instances of two definitions of a class are never equal, even with the same content.
        return bool(a != b and comparer.comparable(a) != comparer.comparable(b))

    return Changes(
        [pair for key, pair in new.items() if key not in old],
        [pair for key, pair in old.items() if key not in new],
        [(b[0], a[1], b[1]) for a, b in kept if differ(truths, a[1], b[1])],
        [(a[0], b[0]) for a, b in kept if differ(samples, a[0], b[0])],
    )


def _given_ids(case: object, pairs: list[Pair]) -> Sequence[str] | None:
    """Return the samples' `id` fields, or else the ids from the case's source table, or None."""
    ids = getattr(case, "sample_ids", ())
    stated = stated_ids([sample for sample, _ in pairs])
    return ids if stated is None and not all(map(is_content_key, ids)) else stated


def content_keys(comparer: Comparer, *sides: Sequence[Any]) -> list[Sequence[str]]:
    """Return a key for each sample of each side, which does not depend on its metadata."""
    forms = [list(map(comparer.comparable, side)) for side in sides]
    keys = [[canonical(form | {"metadata": None}) for form in side] for side in forms]
    # Samples that differ only in their metadata keep it in their key.
    shared = {key for side in keys for key, uses in Counter(side).items() if uses > 1}
    return [
        [canonical(form) if key in shared else key for key, form in zip(*side, strict=True)]
        for side in zip(keys, forms, strict=True)
    ]
