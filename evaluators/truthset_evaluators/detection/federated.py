"""Reads what a federated ground truth, such as LVIS's, declares about its classes."""

from __future__ import annotations

import numpy as np

from truthset_evaluators.detection.objects import NEGATIVE, NOT_EXHAUSTIVE, Objects, per_sample
from truthset_evaluators.detection.rules import Rules
from truthset_evaluators.fields import Items, flatten
from truthset_native import Bools, Ints
from truthset_schemas.columns import arrays
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed, shown
from truthset_schemas.match_columns import class_text
from truthset_schemas.results import Batch


def are_exhaustive(keys: Ints, true_keys: Ints, batch: Batch, objects: Objects) -> Bools:
    """Return whether each class is completely labelled in each sample, given `Groups`' keys.

    Only there is an unmatched prediction known to be false.
    """
    for items, labels in (
        (objects.targets, objects.target_labels),
        (objects.sources, objects.source_labels),
    ):
        if (unlabelled := labels == len(objects.names)).any():
            place = items.place(int(unlabelled.argmax()))
            raise InputError(f"{place} has no label, which LVIS's rules need")
    truths = per_sample(batch, objects.targets)
    negative = truths.attribute(NEGATIVE)
    if negative is None or not negative.valid().all():
        row = 0 if negative is None else int(negative.valid().argmin())
        wanted = "`neg_category_ids`" if truths.file else f"`{NEGATIVE}`"
        raise InputError(
            f"{truths.file or truths.owner}: sample {batch.sample_ids[row]} has no {wanted}, which "
            "LVIS's rules need: a list, even an empty one, of the classes known to be absent"
        )
    verified = np.concatenate([true_keys, _keys(truths, NEGATIVE, batch, objects)])
    partial = _keys(truths, NOT_EXHAUSTIVE, batch, objects)
    exhaustive = np.zeros(len(keys), np.bool_)
    for declared, is_exhaustive in (verified, True), (partial, False):
        places = np.searchsorted(keys, declared)
        exhaustive[places[np.append(keys, -1)[places] == declared]] = is_exhaustive
    return exhaustive


def _keys(truths: Items, name: str, batch: Batch, objects: Objects) -> Ints:
    """Return a key for each class in each sample's list, if some object has that class."""
    column = truths.attribute(name)
    if column is None or not column.valid().any():
        return np.zeros(0, np.int64)
    if column.layout.kind not in ("list", "tuple"):
        row = int(column.valid().argmax())
        raise InputError(
            f"{truths.owner}.{name} of sample {batch.sample_ids[row]} is {shown(column[row])}: it "
            "takes a list of labels"
        )
    items, offsets, _ = flatten(column)
    codes, labels = _texts(items)
    numbers = {label: number for number, label in enumerate(objects.names)}
    unknown = set(labels) - numbers.keys() - (batch.labels or set())
    if unknown and (batch.labels is not None or len(unknown) == len(labels)):
        objects.warnings.append(
            f"{truths.owner}.{name} has {listed(sorted(unknown))}, which no object or prediction "
            f"has as its label, so it has no effect. The labels are {listed(objects.names, 3)}"
        )
    classes = np.array([*(numbers.get(label, -1) for label in labels), -1])[codes]
    keys: Ints = (classes * len(batch) + arrays.owners_of(offsets))[classes >= 0]
    return keys


def _texts(column: Column) -> tuple[Ints, list[str]]:
    """Return each value as an index into a list of labels, or -1 for None."""
    if column.layout.kind != "str":
        column = Column.of(list(map(class_text, column)))
    return arrays.codes_of(column.array)


def frequency_groups(objects: Objects, rules: Rules) -> Ints:
    """Return each target's position in `rules.frequencies`, or -1 if it states no `frequency`."""
    targets, column = objects.targets, objects.targets.attribute("frequency")
    codes, values = (np.full(len(targets), -1), []) if column is None else _texts(column)
    known = {key: at for at, name in enumerate(rules.frequencies) for key in (name, name[0])}
    groups: Ints = np.array([*(known.get(value.lower(), -2) for value in values), -1])[codes]
    if (groups == -2).any():
        row = int(groups.argmin())
        raise InputError(
            f"{targets.place(row)} has the frequency {values[codes[row]]!r}: it takes one of "
            f"{listed(rules.frequencies)}, or its first letter"
        )

    by_class = np.full(len(objects.names) + 1, -1)
    np.maximum.at(by_class, objects.target_labels, groups)
    if (differs := groups != by_class[objects.target_labels]).any():
        row = int(differs.argmax())
        label = objects.target_labels[row]
        raise InputError(
            f"{targets.place(row)} lacks the frequency {rules.frequencies[by_class[label]]!r} of "
            f"another {objects.names[label]!r}: give all objects of a class the same frequency"
        )
    if unstated := [objects.names[at] for at in np.unique(objects.target_labels[groups < 0])]:
        objects.warnings.append(
            f"{counted(len(unstated), 'label')} with objects, {listed(unstated)}, "
            f"{'has' if len(unstated) == 1 else 'have'} no `frequency`, and so no part in "
            f"{', '.join(f'map_{name}' for name in rules.frequencies)}"
        )
    return groups
