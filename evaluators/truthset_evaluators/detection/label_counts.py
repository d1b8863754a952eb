"""Counts the classes of a batch's objects, and checks the predicted ones against the true ones."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from truthset_evaluators.detection.settings import Settings
from truthset_evaluators.fields import Items
from truthset_evaluators.merged_classes import new_names, unknown_members
from truthset_native import Ints
from truthset_schemas.errors import InputError, counted, listed


@dataclass
class LabelCounts:
    """The labels of one side's objects, which may be added a part at a time.

    Attributes
    ----------
    counts
        The number of objects with each label. A file may name labels that have none.
    unlabelled
        The place of the first object that has no label.
    other_fields
        The fields that might hold the class of such objects.
    """

    counts: Counter[str] = field(default_factory=Counter)
    unlabelled: str | None = None
    other_fields: set[str] = field(default_factory=set)

    def add(self, items: Items, codes: Ints, names: list[str]) -> LabelCounts:
        """Count objects, given their `labels()`."""
        unlabelled, *counts = np.bincount(codes + 1, minlength=len(names) + 1).tolist()
        for name, count in zip(names, counts, strict=True):
            self.counts[name] += count
        if unlabelled:
            self.unlabelled = self.unlabelled or items.place(int(codes.argmin()))
            extras = items.fields["extras"].fields() if "extras" in items.fields else {}
            self.other_fields |= {
                name
                for name, column in (items.fields | extras).items()
                if column.layout.kind in ("str", "int", "enum") and name not in ("counts", "id")
            }
        return self

    def merged(self, settings: Settings) -> Counter[str]:
        """Return the counts of the classes that are scored and have objects."""
        renamed, counts = new_names(settings.merge_classes or {}), Counter[str]()
        for name, count in self.counts.items():
            counts[renamed.get(name, name)] += count
        return +counts


def check_labels(
    predicted: LabelCounts, true: LabelCounts, declared: frozenset[str] | None, settings: Settings
) -> list[str]:
    """Refuse a mix of labelled and unlabelled objects, and return warnings of unknown classes."""
    merges = settings.merge_classes or {}
    warnings = unknown_members(merges, {*predicted.counts, *true.counts, *(declared or ())})
    if not settings.by_label:
        return warnings
    predicted_classes, true_classes = predicted.merged(settings), true.merged(settings)
    if (place := predicted.unlabelled or true.unlabelled) and (predicted_classes or true_classes):
        raise InputError(
            f"{place} has no label, but other objects do: label them all, or pass by_label=False"
        )
    if shared := predicted.other_fields & true.other_fields:
        warnings.append(
            f"no object has a `label`, so all are scored as one class. If {min(shared)!r} is the "
            "class, name it `label`, and if not, pass by_label=False"
        )
    known = {*true_classes, *(declared.union(merges) if declared else ())}
    if unknown := sorted(predicted_classes.keys() - known):
        kind = "predictions" if settings.rules.is_federated else "false positives"
        count = sum(predicted_classes[name] for name in unknown)
        warnings.append(
            f"the ground truth has no class {listed(unknown)}, the label of "
            f"{counted(count, 'prediction')}. These are {kind} that "
            "enter no class's average precision"
        )
    return warnings
