"""Counts each sample's pixels by true and predicted class, and checks that the masks agree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.class_names import in_natural_order
from truthset_evaluators.merged_classes import Merges, new_names, unknown_members
from truthset_evaluators.segmentation.checks import PooledCounts
from truthset_evaluators.segmentation.value_counts import SIDES, ValueCounts
from truthset_schemas.errors import InputError, counted, listed
from truthset_schemas.match import Match, SampleResult
from truthset_schemas.pixels.conventions import IGNORED

_BACKGROUND = "background"

# One sample's pixels by true and predicted class. A predicted None is the ignore value.
Confusion = Counter[tuple[str, str | None]]


def pair_counts(truth: NDArray[Any], prediction: NDArray[Any]) -> dict[tuple[int, int], int]:
    """Count the pixels with each pair of values. Counting runs of pixels is faster."""
    true, predicted = truth.ravel(), prediction.ravel()
    starts = np.flatnonzero(
        np.append(True, (true[1:] != true[:-1]) | (predicted[1:] != predicted[:-1]))[: len(true)]
    )
    keys = true[starts].astype(np.int64) << 32 | predicted[starts].astype(np.int64) & 0xFFFFFFFF
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    counts = np.bincount(codes, np.diff(starts, append=len(true))).astype(np.int64)
    pairs = zip(true[starts[first]].tolist(), predicted[starts[first]].tolist(), strict=True)
    return dict(zip(pairs, counts.tolist(), strict=True))


def _name_of(value: int, labels: Mapping[Any, str]) -> str | None:
    """The class of a pixel value: its label, or its number if there are no labels at all.

    A value that the labels lack is the background if it is 0, and otherwise None.
    """
    if not labels:
        return str(value)
    return labels.get(value, _BACKGROUND if value == 0 else None)


def confusion_of(sample: ValueCounts, ignored: int | None, renamed: Mapping[str, str]) -> Confusion:
    """Return a sample's pixels by class. `renamed` has the new name of each merged class."""
    confusion, uncounted = Confusion(), (ignored, IGNORED)
    labels = [side.labels for side in sample.sides]
    for values, pixels in sample.pairs.items():
        if values[0] not in uncounted:
            names = [name and renamed.get(name, name) for name in map(_name_of, values, labels)]
            confusion[names[0] or "", None if values[1] in uncounted else names[1]] += pixels
    return confusion


def check_counts(
    ignored: int | None,
    declared: frozenset[str] | None,
    merges: Merges,
    samples: Sequence[ValueCounts],
) -> list[str]:
    """Refuse masks that cannot be compared, and return any warnings."""
    _check_sizes(samples)
    renamed = new_names(merges)
    pooled, uncounted = PooledCounts(samples, ignored, renamed), (ignored, IGNORED)
    known = {*(declared or ()), _BACKGROUND}
    unnamed_ids: dict[tuple[str, Any], dict[str, None]] = {}
    for sample in samples:
        labels = [side.labels for side in sample.sides]
        known.update(*(side.values() for side in labels) if merges else ())
        for values in sample.pairs:
            if values[0] in uncounted:
                continue
            names = list(map(_name_of, values, labels))
            for side, value, name in zip(SIDES, values, names, strict=True):
                undeclared = declared is not None and name not in declared and name != _BACKGROUND
                undeclared = undeclared and name not in merges and name not in renamed
                if value not in uncounted and (name is None or undeclared):
                    key = side, value if name is None else name
                    unnamed_ids.setdefault(key, {})[sample.sample_id] = None
            if merges:
                known.update(filter(None, names))
    if unnamed_ids:
        (side, _), ids = next(iter(unnamed_ids.items()))
        unknown = [value for other, value in unnamed_ids if other == side]
        causes = "".join(f". Note that {cause}" for cause in pooled.suspicions())
        raise InputError(
            f"the {side} masks have {listed(unknown)}, which the labels do not name. "
            f"{unknown[0]!r} is in {counted(len(ids), 'sample')}: {listed(ids)}{causes}"
        )
    warnings = [*pooled.check_binary_values(), *pooled.suspicions()]
    warnings += unknown_members(merges, known)
    return [*warnings, *_class_warnings(samples, ignored, renamed)]


def _check_sizes(samples: Sequence[ValueCounts]) -> None:
    mismatched = [sample for sample in samples if sample.sides[0].shape != sample.sides[1].shape]
    if mismatched:
        sizes = ", ".join(
            f"{sample.sample_id!r} "
            f"({' and '.join(f'{side.shape[1]}x{side.shape[0]}' for side in sample.sides)})"
            for sample in mismatched[:5]
        )
        raise InputError(
            "the true and the predicted mask differ in size in "
            f"{counted(len(mismatched), 'sample')}: {sizes}{', ...' if len(mismatched) > 5 else ''}"
        )


def _class_warnings(
    samples: Sequence[ValueCounts],
    ignored: int | None,
    renamed: Mapping[str, str],
) -> list[str]:
    warnings, confusions = [], [confusion_of(sample, ignored, renamed) for sample in samples]
    cells = {cell for confusion in confusions for cell in confusion}
    if abstaining := [
        sample.sample_id
        for sample, confusion in zip(samples, confusions, strict=True)
        if any(cell[1] is None for cell in confusion)
    ]:
        is_mapped = any(pair[1] == IGNORED for sample in samples for pair in sample.pairs)
        value = (
            "a value that is mapped to ignore" if is_mapped else f"{ignored}, the value to ignore,"
        )
        warnings.append(
            f"{value} is predicted where there is a true class in "
            f"{counted(len(abstaining), 'sample')}, and counts as wrong: {listed(abstaining)}"
        )
    known = {name for sample in samples for name in sample.sides[0].labels.values()}
    known = {renamed.get(name, name) for name in known} | {cell[0] for cell in cells}
    extra = sorted({cell[1] for cell in cells if cell[1] is not None} - known - {_BACKGROUND})
    if extra and len(samples) > 1:
        warnings.append(
            f"the classes {listed(extra)} are predicted, but no true mask has or names them"
        )
    return warnings


def sample_result(confusion: Confusion) -> SampleResult:
    """A match for each class that either mask has. The sample's score is their mean IoU."""
    true, predicted = Counter[str](), Counter[Any]()
    confused: dict[str, list[dict[str, Any]]] = {}
    for (label, predicted_label), pixels in confusion.items():
        true[label] += pixels
        predicted[predicted_label] += pixels
        if predicted_label != label:
            confused.setdefault(label, []).append({"label": predicted_label, "pixels": pixels})
    matches = []
    for label in in_natural_order(name for name in (*true, *predicted) if name is not None):
        shared = confusion[label, label]
        iou = shared / (true[label] + predicted[label] - shared)
        metrics = {
            "true_pixels": true[label],
            "predicted_pixels": predicted[label],
            "shared_pixels": shared,
            "confused_with": confused.get(label, []),
        }
        source, target = (label if pixels[label] else None for pixels in (predicted, true))
        matches.append(Match(source, target, iou, iou, metrics))
    total, correct = true.total(), sum(confusion[label, label] for label in true)
    score = sum(match.affinity for match in matches) / len(matches) if matches else None
    accuracy = correct / total if total else None
    return SampleResult(matches, score, {"pixel_accuracy": accuracy, "pixels": total})
