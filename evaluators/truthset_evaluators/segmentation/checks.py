"""Finds signs that the two sides' pixel values do not mean the same, from their counts alone."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

from truthset_evaluators.segmentation.palettes import palette_problems
from truthset_evaluators.segmentation.value_counts import SIDES, ValueCounts
from truthset_schemas.errors import InputError, listed, option
from truthset_schemas.pixels.conventions import CITYSCAPES_TRAIN_IDS, IGNORED

_WHITE, _DEEP_WHITE = 255, 65535
_NEARLY = 15  # Levels this close to black or to white look like it.
_MANY_CLASSES = 100
_FEW_GREYS = 8
_CITYSCAPES_IDS = {number: value for value, number in CITYSCAPES_TRAIN_IDS.items()}
_OTHER_NUMBERINGS: dict[str, Callable[[int], int | None]] = {
    "the classes look off by one: most predicted values are one lower than the true ones. If the "
    "true masks count classes from 1, and the predicted ones from 0, set "
    f"{option('true_value_map')} to reduce-zero": lambda true: true - 1 if true > 0 else None,
    "the classes look off by one: most predicted values are one higher than the true ones. If the "
    "true masks count classes from 0, and the predicted ones from 1, set "
    f"{option('predicted_value_map')} to reduce-zero": lambda true: true + 1,
    "the true masks seem to hold Cityscapes' label ids, and the predicted ones its train ids. If "
    f"so, set {option('true_value_map')} to cityscapes": CITYSCAPES_TRAIN_IDS.get,
    "the true masks seem to hold Cityscapes' train ids, and the predicted ones its label ids. If "
    f"so, set {option('predicted_value_map')} to cityscapes": _CITYSCAPES_IDS.get,
}


class PooledCounts:
    """The counts of all samples together. `renamed` has the new name of each merged class."""

    def __init__(
        self, samples: Sequence[ValueCounts], ignored: int | None, renamed: Mapping[str, str]
    ) -> None:
        self._samples, self._ignored, self._renamed = samples, ignored, renamed
        self._pairs: Counter[tuple[int, int]] = Counter()
        for sample in samples:
            self._pairs.update(sample.pairs)
        self._totals = Counter[int](), Counter[int]()
        for values, pixels in self._pairs.items():
            for totals, value in zip(self._totals, values, strict=True):
                if value != IGNORED:
                    totals[value] += pixels

    def check_binary_values(self) -> list[str]:
        """Refuse, or warn of, black and white masks whose white is ignored or is 1 on one side."""
        true, predicted = map(set, self._totals)
        ignored, pairs = self._ignored, self._pairs
        advice = f"If {ignored} is a class, ignore nothing (ignore_value=None, --ignore-value none)"
        looks_binary = predicted <= {0, ignored} and len(true - {ignored}) <= 2
        alike = (
            "If 1 and 255 are one class, as in 1-bit or palette files against 8-bit ones, set "
            f"{option('threshold')} to 0"
        )
        if ignored and ignored in predicted and looks_binary:
            raise InputError(
                f"the predicted masks hold only 0 and {ignored}, which is the value to ignore, and "
                f"the true ones {listed(sorted(true))}. {f'{alike}. ' * (1 in true)}{advice}"
            )
        warnings = []
        if not any(sample.sides[0].labels for sample in self._samples):
            if true == {0, _WHITE} and predicted == {0, 1} and pairs[_WHITE, 1] > pairs[0, 1]:
                raise InputError(
                    f"the true masks hold 0 and 255, and the predicted ones 0 and 1. {alike}, or "
                    "ignore nothing and name them alike: --ignore-value none --classes 1=a,255=a"
                )
            if true | predicted == {0, 1, _WHITE} and self._has_two_whites():
                warnings.append(f"some masks hold only 0 and 1, and others 0 and 255. {alike}")
            whites = {_WHITE, _DEEP_WHITE}
            if (true | predicted) - {0} == whites and true ^ predicted == whites:
                warnings.append(
                    f"white is {_WHITE} on one side and {_DEEP_WHITE} on the other, as in 8-bit "
                    f"files against 16-bit ones. If so, set {option('threshold')} to 0"
                )
        if ignored and true == {0, ignored} and len(self._samples) > 1:
            warnings.append(f"the true masks hold only 0 and {ignored}, which is ignored. {advice}")
        return warnings

    def suspicions(self) -> list[str]:
        """Return a message for each likely cause of a wrong number."""
        # Another order of colours would also look like another numbering.
        palettes = list(islice(palette_problems(self._samples, self._pairs, self._ignored), 1))
        return [*self._soft_edges(), *self._thresholds(), *(palettes or self._other_numbering())]

    def _has_two_whites(self) -> bool:
        """Whether no mask has both 1 and 255, and a 1 meets a 255 more often than a 0 does."""
        for sample in self._samples:
            if any({1, _WHITE} <= set(values) for values in zip(*sample.pairs, strict=True)):
                return False
        pairs = self._pairs
        crossed, missed = pairs[1, _WHITE] + pairs[_WHITE, 1], pairs[0, _WHITE] + pairs[_WHITE, 0]
        return self._ignored != _WHITE or crossed > missed

    def _soft_edges(self) -> Iterator[str]:
        for side, totals in enumerate(self._totals):
            named = {value for sample in self._samples for value in sample.sides[side].labels}
            strays = sorted(totals.keys() - named - {0, _WHITE, self._ignored})
            if strays and _looks_blurred(totals, strays, self._totals[1 - side].keys()):
                name = option("predicted_threshold" if side else "threshold")
                yield (
                    f"the {SIDES[side]} masks have stray greys, {listed(strays)}, such as resizing "
                    f"or JPEG leaves, and each is taken for a class. If the masks are black and "
                    f"white, set {name} to 127. Resize others with nearest-neighbour sampling"
                )
            elif edges := self._between_levels(totals, strays):
                yield (
                    f"the {SIDES[side]} masks have a few grey levels and stray greys beside them, "
                    f"{listed(edges)}, such as resizing or JPEG leaves, and each is taken for a "
                    "class. Resize masks with nearest-neighbour sampling, or give each stray its "
                    f"class with {option(f'{SIDES[side]}_value_map')}"
                )

    def _between_levels(self, totals: Counter[int], strays: Collection[int]) -> list[int]:
        """The rare unnamed values, if the common ones are levels spread from black to white."""
        ranked = [value for value, _ in totals.most_common()]
        for count in range(2, min(len(ranked), _FEW_GREYS + 1)):
            levels, rare = sorted(ranked[:count]), [one for one in ranked[count:] if one in strays]
            if min(high - low for low, high in pairwise(levels)) <= 2 * _NEARLY:
                break
            is_near = any(abs(value - level) <= _NEARLY for value in rare for level in levels)
            is_thin = is_near and 4 * totals[rare[0]] < totals[ranked[count - 1]]
            # A rare class is found by a model at least sometimes, and an edge only by chance.
            are_missed = sum(2 * self._pairs[one, one] - totals[one] for one in rare) < 0
            if is_thin and are_missed and _MANY_CLASSES < levels[-1] <= _WHITE:
                return sorted(rare)
        return []

    def _thresholds(self) -> Iterator[str]:
        for side, totals in enumerate(self._totals):
            thresholds = {sample.sides[side].threshold for sample in self._samples}
            if totals.keys() == {0} and None not in thresholds:
                yield (
                    f"no pixel of the {SIDES[side]} masks is above the threshold, "
                    f"{listed(thresholds)}. If the sides have different ranges, set both "
                    f"{option('threshold')} and {option('predicted_threshold')}"
                )

    def _class_of(self, value: int) -> object:
        """The name of the merged class that a pixel value belongs to, or else the value."""
        name = self._samples[0].sides[0].labels.get(value, str(value))
        merged = self._renamed.get(name, name)
        return merged if merged in self._renamed.values() else value

    def _other_numbering(self) -> list[str]:
        """Name a numbering under which most classes would be right, if few are as they stand."""
        if any(sample.sides[0].labels != sample.sides[1].labels for sample in self._samples):
            return []
        rows: dict[int, Counter[int]] = {}
        for (true, predicted), pixels in self._pairs.items():
            if true not in (self._ignored, IGNORED):
                is_merged = self._class_of(true) == self._class_of(predicted)
                rows.setdefault(true, Counter())[true if is_merged else predicted] += pixels
        # Both sides may keep 0 for a large background, and number only the other classes apart.
        foreground = {true: row for true, row in rows.items() if true != 0}
        backgrounds_agree = 0 in rows and rows[0].most_common(1)[0][0] == 0
        if backgrounds_agree and _fits_better(foreground, lambda true: true + 1):
            value_map = ",".join(f"{true + 1}={true}" for true in sorted(foreground))
            return [
                "the classes look off by one: apart from 0, most predicted values are one higher "
                f"than the true ones. If so, set {option('predicted_value_map')} to {value_map}"
            ]
        for message, counterpart in _OTHER_NUMBERINGS.items():
            if any(_fits_better(part, counterpart) for part in (rows, foreground)):
                return [message]
        if not (moves := _permutation(rows)):
            return []
        examples = listed(f"{true} as {value}" for true, value in moves.items())
        return [
            "the sides seem to number their classes differently, since true values are mostly "
            f"predicted as others: {examples}. If so, set {option('true_value_map')} or "
            f"{option('predicted_value_map')}, or {option('color_map')} for palettes"
        ]


def _looks_blurred(totals: Counter[int], strays: Sequence[int], other: Collection[int]) -> bool:
    """Whether unnamed values are the edges between black and white, and not classes."""
    if min(totals) < 0 or max(totals) > _WHITE:
        return False
    if set(other) == {0, _WHITE} and _WHITE in totals:
        return True
    middle = sum(pixels for value, pixels in totals.items() if _NEARLY < value < _WHITE - _NEARLY)
    bright = [value for value in totals if value >= _WHITE - _NEARLY]
    if not bright or 2 * middle > totals.total():
        return False
    if len(bright) > 1 and strays[-1] > _WHITE - 5:
        return True
    if strays[-1] <= _MANY_CLASSES:
        return False
    if set(other) == {0, 1} or (_WHITE in totals and set(other) == {0}):
        return True
    is_spread = len(strays) > 2 and strays[-1] >= _WHITE * 3 // 4
    # A few greys that both sides have may be classes, unless they are as thin as edges.
    are_shared = len(strays) <= _FEW_GREYS and 2 * len(set(strays) & set(other)) > len(strays)
    is_thin = 2 * sum(totals[value] for value in strays) < totals[max(bright)]
    is_rare = max(totals[value] for value in strays) <= max(totals[value] for value in bright)
    return is_spread and is_rare and (is_thin or not are_shared)


def _fits_better(rows: Mapping[int, Counter[int]], counterpart: Callable[[int], Any]) -> bool:
    """Whether true values are mostly predicted as their counterparts, and seldom as themselves."""
    rows = {true: row for true, row in rows.items() if counterpart(true) is not None}
    commonest = {true: row.most_common(1)[0][0] for true, row in rows.items()}
    moved_classes = sum(counterpart(true) == value for true, value in commonest.items())
    kept_classes = sum(true == value for true, value in commonest.items())
    moved = sum(row[counterpart(true)] for true, row in rows.items())
    kept = sum(row[true] for true, row in rows.items())
    is_common = moved > 0.4 * sum(row.total() for row in rows.values())
    return moved_classes >= max(2, 2 * kept_classes) and moved > 2 * kept and is_common


def _permutation(rows: Mapping[int, Counter[int]]) -> dict[int, int]:
    """The classes that move, if each has a predicted value of its own and half or more move."""
    commonest = {true: row.most_common(1)[0][0] for true, row in sorted(rows.items())}
    moves = {true: value for true, value in commonest.items() if true != value}
    is_one_to_one = len(set(commonest.values())) == len(commonest)
    is_clear = _fits_better({true: rows[true] for true in moves}, moves.get)
    return moves if is_one_to_one and is_clear and 2 * len(moves) >= len(rows) else {}
