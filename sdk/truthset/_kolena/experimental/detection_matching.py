"""Matches the boxes or polygons of a dataset's rows, and chooses confidence thresholds."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from truthset._kolena.experimental import curves
from truthset._kolena.experimental.curves import Matches, predictions_in
from truthset._kolena.experimental.detection_types import validate_strategy
from truthset._kolena.experimental.image_results import ImageResult, Thresholds
from truthset._kolena.experimental.raw_inferences import Row
from truthset._kolena.experimental.uploaded_matches import COUNTS, Pair, Pairing
from truthset._kolena.matching import match_inferences, match_inferences_multiclass
from truthset_evaluators.error_analysis import HIGHEST_DROPPED
from truthset_schemas.annotation.shapes import Region
from truthset_schemas.declarations import field_types
from truthset_schemas.errors import InputError, ParameterError, listed, shown
from truthset_schemas.frozen import FrozenDict
from truthset_schemas.settings import FRACTION

Strategy = str | float | dict[str, float]


def check_region(item: Any, is_inference: bool) -> str | None:
    """Return why an item cannot be matched, or None."""
    if not isinstance(item, Region):
        return "is not a box or a polygon"
    score = getattr(item, "score", None) if is_inference else 0
    return (
        None if isinstance(score, int | float) and 0 <= score <= 1 else "has no score from 0 to 1"
    )


def as_strategy(given: object) -> Strategy:
    """Validate a `threshold_strategy` that may be a dict by label."""
    if not isinstance(given, Mapping):
        return validate_strategy(given, more=", a dict by label")
    return {
        str(label): FRACTION.validate(f"threshold_strategy[{shown(label)}]", value)
        for label, value in given.items()
    }


def labels_of(title: str, rows: Collection[Row]) -> tuple[list[str], bool]:
    """Return the labels that occur, and whether they must match.

    They need not if there is only one, or if the ground truths or the inferences have none.
    """
    true = {getattr(item, "label", None) for row in rows for item in row.truths}
    predicted = {getattr(item, "label", None) for row in rows for item in row.inferences}
    given = (true | predicted) - {None}
    labels = sorted(set(map(str, given)))
    if len(labels) < len(given):
        raise InputError(f"{title}: some labels are text and some are not: {listed(given, 12)}")
    is_multiclass = len(labels) > 1 and {None} not in (true, predicted)
    if is_multiclass and None in true | predicted:
        raise InputError(
            f"{title}: some {'ground truths' if None in true else 'inferences'} have no label. "
            "Label them all or, to match whatever the labels are, none"
        )
    return labels, is_multiclass


def choose_thresholds(
    strategy: Strategy, images: Sequence[Matches], labels: Sequence[str], is_multiclass: bool
) -> Thresholds:
    """Return the threshold of each label, or of None where labels play no part."""
    if isinstance(strategy, float):
        return lambda _: strategy
    if not isinstance(strategy, dict):
        if not is_multiclass:
            best = curves.compute_optimal_f1_threshold(images)
            return lambda _: best
        return curves.compute_optimal_f1_threshold_multiclass(images).__getitem__
    if is_multiclass:
        labels = sorted({str(item.label) for one in images for item in predictions_in(one)})
    if missing := [label for label in labels if label not in strategy]:
        raise ParameterError("threshold_strategy", f"has no threshold for {listed(missing)}")
    if is_multiclass:
        return lambda label: strategy[str(label)]
    values = {strategy[label] for label in labels or strategy}
    if len(values) != 1:
        problem = f"cannot be {shown(strategy)}: labels play no part here, so give one number"
        raise ParameterError("threshold_strategy", problem)
    return lambda _: next(iter(values))


@dataclass(frozen=True)
class Matcher:
    """Pascal VOC's rule, with the settings of one upload."""

    iou_threshold: float
    min_confidence_score: float
    required: Sequence[str]

    def match(self, row: Row, is_multiclass: bool) -> Matches:
        """Match one datapoint's inferences."""
        kept = [item for item in row.inferences if item.score >= self.min_confidence_score]
        flagged = list(zip(row.truths, row.ignored, strict=True))
        items = row.truths + kept
        return (match_inferences_multiclass if is_multiclass else match_inferences)(
            [truth for truth, flag in flagged if not flag],
            kept,
            ignored_ground_truths=[truth for truth, flag in flagged if flag],
            iou_threshold=self.iou_threshold,
            required_match_fields=[
                name for name in self.required if any(hasattr(item, name) for item in items)
            ],
        )

    def pairing(self, row: Row, matches: Matches, result: ImageResult) -> Pairing:
        """Return the matches at the thresholds. A confused prediction is paired with its object."""
        counted = [inference for _, inference in result.found] + result.wrong
        least = min((inference.score for inference in counted), default=math.inf)
        sources = _positions(row.inferences, (item.score >= least for item in row.inferences))
        targets = _positions(row.truths, (not flag for flag in row.ignored))

        def take(positions: Mapping[Any, deque[int]], item: Any) -> int:
            return positions[_identity(item)].popleft()

        pairs = [
            Pair(take(sources, inference), take(targets, truth), inference.iou, score)
            for score, group in ((1, result.found), (0, result.confused))
            for truth, inference in group
        ]
        wrong = Counter(map(_identity, result.wrong))
        wrong.subtract(_identity(inference) for _, inference in result.confused)
        pairs += [Pair(sources[key].popleft(), -1) for key in wrong.elements()]
        pairs += [Pair(-1, at) for at in sorted(at for left in targets.values() for at in left)]
        kept = set(map(id, counted))
        dropped = [item.score for item in predictions_in(matches) if id(item) not in kept]
        dropped += [one.score for one in row.inferences if one.score < self.min_confidence_score]
        return Pairing(row, pairs, {HIGHEST_DROPPED: max(dropped, default=None)})

    def rematch(self, row: Row, stored: Mapping[str, Any]) -> tuple[Pairing, Sequence[Any]]:
        """Match an earlier upload's row at the thresholds that it was given."""
        if not isinstance(stored["thresholds"], list | float):
            raise InputError("it has no thresholds")
        given: Any = stored.get("thresholds")
        by_label = {one.label: one.score for one in given} if isinstance(given, list) else None
        matches = self.match(row, is_multiclass=by_label is not None)
        result = ImageResult.of(
            matches, lambda label: given if by_label is None else by_label.get(str(label), 1.0)
        )
        return self.pairing(row, matches, result), [stored[name] for name in COUNTS]


def _identity(item: Any) -> tuple[Any, ...]:
    """What an inference shares with the copy of it that a matcher returns."""
    names = (name for name in field_types(type(item)) if name not in ("extras", "iou"))
    return FrozenDict(item.extras, iou=None), *(getattr(item, name) for name in names)


def _positions(items: Sequence[Any], mask: Iterable[bool]) -> dict[Any, deque[int]]:
    positions: dict[Any, deque[int]] = {}
    for position, (item, is_wanted) in enumerate(zip(items, mask, strict=True)):
        if is_wanted:
            positions.setdefault(_identity(item), deque()).append(position)
    return positions
