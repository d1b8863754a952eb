"""Counts each sample's pixels by true and predicted class, and checks that the masks agree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from truthset_evaluators.class_names import in_natural_order
from truthset_schemas.errors import InputError, counted, listed
from truthset_schemas.match import Match, SampleResult

_BACKGROUND = "background"
_SIDES = ("true", "predicted")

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


class ValueCounts(NamedTuple):
    """One sample's pixel counts by pair of values. In every pair, the true side is first."""

    sample_id: str
    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    labels: tuple[Mapping[Any, str], Mapping[Any, str]]
    pairs: Mapping[tuple[int, int], int]


def count_by_class(
    samples: Sequence[ValueCounts], ignored: int | None, declared: frozenset[str] | None
) -> tuple[list[Confusion], list[str]]:
    """Return each sample's pixels by class, and any warnings."""
    _check_sizes(samples)
    confusions = [Confusion() for _ in samples]
    unnamed_ids: dict[tuple[str, Any], dict[str, None]] = {}
    for sample, confusion in zip(samples, confusions, strict=True):
        for values, pixels in sample.pairs.items():
            if values[0] == ignored:
                continue
            names = list(map(_name_of, values, sample.labels))
            for side, value, name in zip(_SIDES, values, names, strict=True):
                undeclared = declared is not None and name not in declared and name != _BACKGROUND
                if value != ignored and (name is None or undeclared):
                    key = side, value if name is None else name
                    unnamed_ids.setdefault(key, {})[sample.sample_id] = None
            confusion[names[0] or "", None if values[1] == ignored else names[1]] += pixels
    if unnamed_ids:
        (side, _), ids = next(iter(unnamed_ids.items()))
        unknown = [value for other, value in unnamed_ids if other == side]
        raise InputError(
            f"the {side} masks have {listed(unknown)}, which the labels do not name. "
            f"{unknown[0]!r} is in {counted(len(ids), 'sample')}: {listed(ids)}"
        )
    return confusions, _warnings(samples, confusions, ignored)


def _check_sizes(samples: Sequence[ValueCounts]) -> None:
    mismatched = [sample for sample in samples if sample.shapes[0] != sample.shapes[1]]
    if mismatched:
        sizes = ", ".join(
            f"{sample.sample_id!r} "
            f"({' and '.join(f'{width}x{height}' for height, width in sample.shapes)})"
            for sample in mismatched[:5]
        )
        raise InputError(
            "the true and the predicted mask differ in size in "
            f"{counted(len(mismatched), 'sample')}: {sizes}{', ...' if len(mismatched) > 5 else ''}"
        )


def _warnings(
    samples: Sequence[ValueCounts], confusions: Sequence[Confusion], ignored: int | None
) -> list[str]:
    pairs: Counter[tuple[int, int]] = Counter()
    for sample in samples:
        pairs.update(sample.pairs)
    true, predicted = ({pair[side] for pair in pairs} for side in (0, 1))
    advice = f"If {ignored} is a class, ignore nothing (ignore_value=None, --ignore-value none)"
    looks_binary = predicted <= {0, ignored} and len(true - {ignored}) <= 2
    if ignored and ignored in predicted and looks_binary:
        raise InputError(
            f"the predicted masks hold only 0 and {ignored}, which is the value to ignore, and the "
            f"true ones {listed(sorted(true))}. {advice}"
        )
    unnamed = not any(sample.labels[0] for sample in samples)
    if unnamed and true == {0, 255} and predicted == {0, 1} and pairs[255, 1] > pairs[0, 1]:
        raise InputError(
            "the true masks hold 0 and 255, and the predicted ones 0 and 1. If 255 and 1 are one "
            "class, ignore nothing and name them alike: --ignore-value none --classes 1=a,255=a"
        )
    warnings = []
    if ignored and true == {0, ignored} and len(samples) > 1:
        warnings.append(f"the true masks hold only 0 and {ignored}, which is ignored. {advice}")
    cells = {cell for confusion in confusions for cell in confusion}
    if abstaining := [
        sample.sample_id
        for sample, confusion in zip(samples, confusions, strict=True)
        if any(cell[1] is None for cell in confusion)
    ]:
        warnings.append(
            f"{ignored}, the value to ignore, is predicted where there is a true class in "
            f"{counted(len(abstaining), 'sample')}, and counts as wrong: {listed(abstaining)}"
        )
    known = {name for sample in samples for name in sample.labels[0].values()}
    known |= {cell[0] for cell in cells}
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
