"""Works out how a model numbers the classes of a test case."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from truthset._tasks.detection.reading import Reading
from truthset_evaluators.detection.objects import find_boxes
from truthset_native import Floats, Ints
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.errors import InputError, listed

Numbering = Mapping[int, str]

# COCO's 80 classes have these ids, which Ultralytics writes for a model of those classes.
_COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
_MIN_SUPPORT_RATIO = 2
_MIN_AGREEING_IMAGES = 10


def candidate_numberings(case: TestCase[Any, Any], first: int | None) -> dict[str, Numbering]:
    """Return the ways in which a model may number a case's classes, keyed by description."""
    labels, starts = dict(case.labels or {}), (0, 1) if first is None else (first,)
    candidates: dict[str, Numbering] = {}
    if first is None:
        stated = {number: name for number, name in labels.items() if isinstance(number, int)}
        candidates["as the ground truth does"] = stated
    candidates |= {f"from {start}": dict(enumerate(labels.values(), start)) for start in starts}
    if first is None and len(labels) == len(_COCO_IDS):
        candidates["with COCO's ids"] = dict(zip(_COCO_IDS, labels.values(), strict=True))
    # Roboflow's COCO files begin with an empty parent class that its YOLO files lack.
    if is_from_coco(case) and len(labels) > 1 and next(iter(labels)) == 0:
        codes, names = find_boxes(content_of(case).ground_truths, case.sample_ids, None).labels()
        parent = labels.pop(0)
        if parent not in {names[code] for code in np.unique(codes).tolist() if code >= 0}:
            for start in starts:
                title = f"from {start} without {parent!r}"
                candidates[title] = dict(enumerate(labels.values(), start))
    return candidates


def is_from_coco(case: TestCase[Any, Any]) -> bool:
    """Whether a case was read from JSON, whose category ids need not be a model's numbers."""
    is_json = (content_of(case).provenance.path or "").lower().endswith((".json", ".json.gz"))
    return is_json or any(choice.value == "COCO" for choice in case.reader_choices)


def choose_numbering(
    candidates: Mapping[str, Numbering],
    predicted: tuple[Ints, Ints, Floats],
    case: TestCase[Any, Any],
    reading: Reading,
) -> Numbering:
    """Return the only numbering that covers the predicted numbers, or else the clear best fit.

    `predicted` has each prediction's class number, sample and score.
    """
    numbers, source, warnings = np.unique(predicted[0]).tolist(), reading.path, reading.warnings
    fitting: dict[tuple[str, ...], str] = {}
    for title, names in candidates.items():
        if all(number in names for number in numbers):
            fitting.setdefault(tuple(names[number] for number in numbers), title)
    if not fitting:
        unknown = min((sorted(numbers - names.keys()) for names in candidates.values()), key=len)
        raise InputError(
            f"{source}: it has the class numbers {listed(unknown)}, but the ground truth has "
            f"{len(case.labels or ())} classes: {listed((case.labels or {}).values())}. "
            "Give the model's classes (--classes)"
        )
    titles, votes = list(fitting.values()), _class_votes(predicted, case)
    support = [
        sum(votes[number][candidates[title][number]] for number in votes) for title in titles
    ]
    best, *others = np.argsort(np.negative(support), kind="stable").tolist()
    advice = "the model's classes (--classes)"
    if "as the ground truth does" in candidates:
        advice = f"the number of the first class (--first-class), or {advice}"
    if others and support[best] <= _MIN_SUPPORT_RATIO * support[others[0]]:
        raise InputError(
            f"{source}: its classes may be numbered {titles[best]} or {titles[others[0]]}: give "
            f"{advice}"
        )
    if others:
        warnings.append(
            f"{source}: its classes were taken as numbered {titles[best]}, which fits the ground "
            f"truth best. To be sure, give {advice}"
        )
    repeats = sum(max(counts.values(), default=1) - 1 for counts in votes.values())
    if repeats >= _MIN_AGREEING_IMAGES and repeats > _MIN_SUPPORT_RATIO * support[best]:
        warnings.append(
            f"{source}: its class numbers would fit the ground truth far better in another order "
            f"than {listed(candidates[titles[best]].values())}: "
            "check the model's classes (--classes)"
        )
    # Without `classes` or `first_class`, the ground truth's own numbers are always a candidate.
    flag = "--classes" if titles[best] in ("as given", "by their names") else "--first-class"
    is_assumed = "as the ground truth does" in candidates
    reading.choose("classes", f"numbered {titles[best]}", flag, assumed=is_assumed)
    return candidates[titles[best]]


def _class_votes(
    predicted: tuple[Ints, Ints, Floats], case: TestCase[Any, Any]
) -> dict[int, Counter[str]]:
    """For each class number, count the true classes of the images whose top prediction has it."""
    truths = find_boxes(content_of(case).ground_truths, case.sample_ids, None)
    codes, names = truths.labels()
    numbers, samples, scores = predicted
    order = np.argsort(-scores, kind="stable")
    votes: dict[int, Counter[str]] = {}
    for top in order[np.unique(samples[order], return_index=True)[1]].tolist():
        true_codes = codes[slice(*truths.offsets[samples[top] : samples[top] + 2])].tolist()
        classes = {names[code] for code in true_codes if code >= 0}
        votes.setdefault(int(numbers[top]), Counter()).update(classes)
    return votes
