"""Settles which class each of a model's numbers is, when its files do not say."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from truthset_evaluators.detection.objects import find_boxes
from truthset_native import Floats, Ints
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.errors import InputError, listed

Numbering = Mapping[int, str]

# COCO's 80 classes have these ids, which Ultralytics writes for a model of those classes.
_COCO_IDS = sorted(set(range(1, 91)) - {12, 26, 29, 30, 45, 66, 68, 69, 71, 83})
_CLEARLY_BETTER = 2
_ENOUGH_IMAGES = 10


def numberings(labels: Mapping[Any, str], first: int | None) -> dict[str, Numbering]:
    """The ways in which a model may number a dataset's classes, by description."""
    names = list(labels.values())
    if first is not None:
        return {f"from {first}": dict(enumerate(names, first))}
    own = {number: name for number, name in labels.items() if isinstance(number, int)}
    found: dict[str, Numbering] = {"as the ground truth does": own}
    found |= {f"from {start}": dict(enumerate(names, start)) for start in (0, 1)}
    if len(names) == len(_COCO_IDS):
        found["with COCO's ids"] = dict(zip(_COCO_IDS, names, strict=True))
    return found


def numberings_for(case: TestCase[Any, Any], first: int | None) -> dict[str, Numbering]:
    """Those of a case. Roboflow's COCO files begin with an empty class that its YOLO ones lack."""
    labels = dict(case.labels or {})
    found = numberings(labels, first)
    if is_from_coco(case) and len(labels) > 1 and next(iter(labels)) == 0:
        codes, names = find_boxes(content_of(case).ground_truths, case.sample_ids, None).labels()
        parent = labels.pop(0)
        if parent not in {names[code] for code in np.unique(codes).tolist() if code >= 0}:
            for start in (0, 1) if first is None else (first,):
                found[f"from {start} without {parent!r}"] = dict(enumerate(labels.values(), start))
    return found


def is_from_coco(case: TestCase[Any, Any]) -> bool:
    """Whether a case was read from JSON, whose category ids need not be a model's numbers."""
    return (content_of(case).provenance.path or "").lower().endswith((".json", ".json.gz"))


def choose(
    options: Mapping[str, Numbering],
    predicted: tuple[Ints, Ints, Floats],
    case: TestCase[Any, Any],
    source: str,
    warnings: list[str],
) -> Numbering:
    """The one way that covers all the numbers, or else the one that clearly fits the truth.

    `predicted` has each prediction's class number, sample and score.
    """
    numbers = np.unique(predicted[0]).tolist()
    fitting: dict[tuple[str, ...], str] = {}
    for title, names in options.items():
        if all(number in names for number in numbers):
            fitting.setdefault(tuple(names[number] for number in numbers), title)
    if not fitting:
        strays = min(
            ([one for one in numbers if one not in names] for names in options.values()), key=len
        )
        raise InputError(
            f"{source}: it has the class numbers {listed(strays)}, but the ground truth has "
            f"{len(case.labels or ())} classes: {listed((case.labels or {}).values())}. "
            "Give the model's (--classes)"
        )
    titles, seen = list(fitting.values()), _classes_seen(predicted, case)
    support = [sum(seen[number][options[title][number]] for number in seen) for title in titles]
    best, *others = np.argsort(np.negative(support), kind="stable").tolist()
    advice = "the model's classes (--classes)"
    if "as the ground truth does" in options:
        advice = f"the number of the first class (--first-class), or {advice}"
    if others and support[best] <= _CLEARLY_BETTER * support[others[0]]:
        raise InputError(
            f"{source}: its classes may be numbered {titles[best]} or {titles[others[0]]}: give "
            f"{advice}"
        )
    if others:
        warnings.append(
            f"{source}: its classes were taken as numbered {titles[best]}, which fits the ground "
            f"truth best. To be sure, give {advice}"
        )
    repeats = sum(max(counts.values(), default=1) - 1 for counts in seen.values())
    if repeats >= _ENOUGH_IMAGES and repeats > _CLEARLY_BETTER * support[best]:
        warnings.append(
            f"{source}: its class numbers would fit the ground truth far better in another order "
            f"than {listed(options[titles[best]].values())}: check the model's (--classes)"
        )
    return options[titles[best]]


def _classes_seen(
    predicted: tuple[Ints, Ints, Floats], case: TestCase[Any, Any]
) -> dict[int, Counter[str]]:
    """For each number, the true classes of the images whose most confident prediction has it."""
    truths = find_boxes(content_of(case).ground_truths, case.sample_ids, None)
    codes, names = truths.labels()
    numbers, samples, scores = predicted
    order = np.argsort(-scores, kind="stable")
    seen: dict[int, Counter[str]] = {}
    for top in order[np.unique(samples[order], return_index=True)[1]].tolist():
        own = codes[slice(*truths.offsets[samples[top] : samples[top] + 2])].tolist()
        seen.setdefault(int(numbers[top]), Counter()).update(
            {names[code] for code in own if code >= 0}
        )
    return seen
