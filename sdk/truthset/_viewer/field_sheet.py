"""Arranges the fields of a sample's page: those to compare, those of matches, and the rest."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from truthset._viewer.differences import Value, compare_values, plain_value
from truthset._viewer.drawing.scene import MatchRow, Scene
from truthset._viewer.formatting import is_nested
from truthset._viewer.shared_fields import SharedField, added_fields, leaves, shared_fields
from truthset._viewer.spelling import Speller

# In characters. Each value has the minimum, and long ones share the rest of a page's.
_PAGE_LIMIT, _VALUE_LIMIT, _MIN_LIMIT = 1_000_000, 200_000, 300
_MAX_FIELDS = 1000


class ComparedField(NamedTuple):
    """A field's true value and then each model's, with how far each number is from the truth."""

    name: str
    values: list[Value]
    gaps: list[str]

    @property
    def differs(self) -> bool:
        return self.values[0].differs


class Fields(NamedTuple):
    """The rows that are shown, and the number of those that are not."""

    rows: list[Any]
    omitted: int


class FieldSheet:
    """The values of one page, which has a scene for each model.

    `compared` has the fields that the ground truth and the inferences share.
    """

    def __init__(self, scenes: Sequence[Scene]) -> None:
        self._left = _PAGE_LIMIT
        shared = shared_fields(scenes)
        if len(shared) > _MAX_FIELDS:
            shared.sort(key=lambda field: all(value == field.values[0] for value in field.values))
        self._names = {name for field in shared for name in field.names}
        rows = list(map(self._compare, shared[:_MAX_FIELDS]))
        self.compared = Fields(rows, len(shared) - len(rows))

    def fields(self, *owners: Any) -> Fields:
        """Return the named values of some objects."""
        return self._listed(list(leaves(*owners)))

    def uncompared(self, side: Any) -> Fields:
        """Return the rest of a ground truth or an inference."""
        return self._listed([leaf for leaf in leaves(side) if leaf[0] not in self._names])

    def sides(self, match: MatchRow) -> list[Value]:
        """Return a match's truth and prediction. Objects that are not drawn are written in full."""
        items, texts = (match.target, match.source), (match.true or "", match.predicted or "")
        if match.is_drawn or match.tracks:
            return self._labels(match, texts)
        values = [
            item if is_nested(item) or isinstance(item, float) else text
            for item, text in zip(items, texts, strict=True)
        ]
        if match.target is None or match.source is None:
            return [self._plain(value) for value in values]
        return self._marked(values)

    def _labels(self, match: MatchRow, labels: Sequence[str]) -> list[Value]:
        """Return labels, with the words of spans and the added fields in which shapes differ."""
        quotes = match.quotes.get("truth"), match.quotes.get("prediction")
        sides = [
            self._plain(label if quote is None else f'{label} "{quote}"')
            for label, quote in zip(labels, quotes, strict=True)
        ]
        for name, values in () if match.tracks else added_fields(match.target, match.source):
            for side, value in zip(sides, self._marked(values), strict=True):
                before, after = (
                    "\N{HORIZONTAL ELLIPSIS}" if cut else ""
                    for cut in (value.cut_before, value.cut_after)
                )
                side.pieces.extend([(f"\n{name}: {before}", False), *value.pieces, (after, False)])
        return sides

    def _compare(self, field: SharedField) -> ComparedField:
        gaps = [_gap(field.values[0], value) for value in field.values]
        return ComparedField(" / ".join(field.names), self._marked(field.values), gaps)

    def _listed(self, named: Sequence[tuple[str, Any]]) -> Fields:
        rows = [(name, self._plain(value)) for name, value in named[:_MAX_FIELDS]]
        return Fields(rows, len(named) - len(rows))

    def _plain(self, value: Any) -> Value:
        return self._spend([plain_value(value, self._limit)])[0]

    def _marked(self, values: Sequence[Any]) -> list[Value]:
        return self._spend(compare_values(values, self._limit))

    @property
    def _limit(self) -> int:
        return max(min(self._left // 4, _VALUE_LIMIT), _MIN_LIMIT)

    def _spend(self, values: list[Value]) -> list[Value]:
        self._left -= sum(value.size for value in values)
        return values


def first_difference(scene: Scene, limit: int) -> ComparedField | None:
    """Return the first field in which truth and inference differ, cut down for a thumbnail."""
    for names, values in shared_fields([scene]):
        is_quick = all(len(v) <= _VALUE_LIMIT for v in values if isinstance(v, str | list))
        if (
            is_quick
            and values[0] != values[1]
            and (cut := compare_values(values, limit))[0].differs
        ):
            return ComparedField(" / ".join(names), cut, [])
    return None


def as_plain_text(owners: Mapping[str, Any]) -> str:
    """Return every field of some named objects in full, each under its dotted name."""
    speller = Speller(is_exact=True)
    return "\n".join(f"{name}\n{speller.text(value)}\n" for name, value in leaves(owners))


def _gap(true: Any, predicted: Any) -> str:
    """Return the difference of two numbers as they are written, with no rounding noise."""
    if not {type(true), type(predicted)} <= {int, float}:
        return ""
    ends = Decimal(repr(true)), Decimal(repr(predicted))
    is_finite = all(end.is_finite() for end in ends)
    return f"{float(ends[1] - ends[0]):+.6g}" if is_finite and true != predicted else ""
