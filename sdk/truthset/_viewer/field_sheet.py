"""Arranges the fields of a sample's page: those to compare, those of matches, and the rest."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from truthset._viewer.differences import Value, compare_values, full_text, plain_value
from truthset._viewer.drawing.registry import drawing_functions, drawn_fields
from truthset._viewer.drawing.scene import MatchRow, Scene
from truthset._viewer.formatting import (
    format_value,
    inner_prefix,
    is_nested,
    leaf_fields,
    nested_values,
    visible_fields,
)
from truthset_schemas.annotation import ScoredInstance
from truthset_schemas.data_object import DataObject

# In characters. Each value has the minimum, and long ones share the rest of a page's.
_PAGE_LIMIT, _VALUE_LIMIT, _MIN_LIMIT = 1_000_000, 200_000, 300
_MAX_FIELDS = 1000


class _Absent:
    def __str__(self) -> str:
        return "(absent)"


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
        sides = [item for scene in scenes for m in scene.matches for item in (m.source, m.target)]
        self._matched = {id(item) for item in sides if isinstance(item, DataObject)}
        roots = [scenes[-1].ground_truth, *(scene.inference for scene in scenes)]
        marked = {passage.own_field for scene in scenes for passage in scene.passages}
        pairs = [
            (names, values)
            for names, values in list(self._shared(roots, "")) or self._only_pair(roots)
            if not marked.intersection(names)  # Its evaluator's own marks are shown instead.
        ]
        if len(pairs) > _MAX_FIELDS:
            pairs.sort(key=lambda pair: all(value == pair[1][0] for value in pair[1]))
        self._names = {name for names, _ in pairs for name in names}
        rows = [self._compare(" / ".join(dict.fromkeys(n)), v) for n, v in pairs[:_MAX_FIELDS]]
        self.compared = Fields(rows, len(pairs) - len(rows))

    def fields(self, *owners: Any) -> Fields:
        """Return the named values of some objects."""
        return self._listed(list(_leaves(*owners)))

    def uncompared(self, side: Any) -> Fields:
        """Return the rest of a ground truth or an inference."""
        return self._listed([leaf for leaf in _leaves(side) if leaf[0] not in self._names])

    def metrics(self, *owners: Mapping[str, Any]) -> Fields:
        """Return a sample's or a match's metrics, with numbers rounded."""
        leaves = _leaves(*owners)
        return self._listed([(n, format_value(v) if type(v) is float else v) for n, v in leaves])

    def sides(self, match: MatchRow) -> list[Value]:
        """Return a match's truth and prediction.

        Objects that are drawn show their labels, and the fields of their own in which they differ.
        """
        items, texts = (match.target, match.source), (match.true or "", match.predicted or "")
        if match.tracks:
            return [self._plain(text) for text in texts]
        if match.is_drawn:
            return self._drawn_sides(items, texts)
        values = [
            item if is_nested(item) or isinstance(item, float) else text
            for item, text in zip(items, texts, strict=True)
        ]
        if match.target is None or match.source is None:
            return [self._plain(value) for value in values]
        return self._marked(values)

    def _drawn_sides(self, items: Sequence[Any], texts: Sequence[str]) -> list[Value]:
        true, predicted = map(_undrawn_fields, items)
        sides = [self._plain(text) for text in texts]
        for name, value in true.items():
            other = predicted.get(name, value)
            if other != value and not self._are_matched([value, other]):
                for side, marked in zip(sides, self._marked([value, other]), strict=True):
                    cut = "\N{HORIZONTAL ELLIPSIS}" if marked.cut_before or marked.cut_after else ""
                    side.pieces.extend([(f"\n{name}: ", False), *marked.pieces, (cut, False)])
        return sides

    def _shared(self, owners: Sequence[Any], prefix: str) -> Iterator[tuple[list[str], list[Any]]]:
        """Yield the fields that all have, and the keys that any of several dicts has."""
        fields = [dict(visible_fields(owner)) for owner in owners]
        are_dicts = bool(prefix) and all(isinstance(owner, Mapping) for owner in owners)
        for key in dict.fromkeys(key for own in fields for key in own):
            values = [own.get(key, _ABSENT) for own in fields]
            if not are_dicts and any(value is _ABSENT for value in values):
                continue
            if all(map(_has_fields, values)) and not self._are_matched(values):
                yield from self._shared(values, inner_prefix(prefix, key))
            elif not self._are_matched(values) and any(v is not None and v != [] for v in values):
                yield [prefix + key], values

    def _only_pair(self, roots: Sequence[Any]) -> list[tuple[list[str], list[Any]]]:
        """Pair a ground truth's only field with each inference's only one of the same type."""
        true, *inferences = (list(_leaves(root)) for root in roots)
        if len(true) != 1:
            return []
        alike = [[leaf for leaf in own if type(leaf[1]) is type(true[0][1])] for own in inferences]
        if any(len(own) != 1 for own in alike):
            return []
        names, values = map(list, zip(true[0], *(own[0] for own in alike), strict=True))
        return [] if self._are_matched(values) else [(names, values)]

    def _are_matched(self, value: Any) -> bool:
        """Whether a value holds shapes or matched objects, which are not compared by position."""
        if isinstance(value, list | tuple):
            return any(self._are_matched(item) for _, item in nested_values(value))
        return id(value) in self._matched or bool(drawing_functions(value))

    def _compare(self, name: str, values: Sequence[Any]) -> ComparedField:
        return ComparedField(name, self._marked(values), [_gap(values[0], v) for v in values])

    def _listed(self, leaves: Sequence[tuple[str, Any]]) -> Fields:
        rows = [(name, self._plain(value)) for name, value in leaves[:_MAX_FIELDS]]
        return Fields(rows, len(leaves) - len(rows))

    def _plain(self, value: Any) -> Value:
        return self._spend([plain_value(full_text(value), self._limit)])[0]

    def _marked(self, values: Sequence[Any]) -> list[Value]:
        return self._spend(compare_values(values, self._limit))

    @property
    def _limit(self) -> int:
        return max(min(self._left // 4, _VALUE_LIMIT), _MIN_LIMIT)

    def _spend(self, values: list[Value]) -> list[Value]:
        self._left -= sum(value.size for value in values)
        return values


_ABSENT = _Absent()


def as_plain_text(owners: Mapping[str, Any]) -> str:
    """Return every field of some named objects in full, each under its dotted name."""
    return "\n".join(f"{name}\n{full_text(value)}\n" for name, value in _leaves(owners))


def _leaves(*owners: Any) -> Iterator[tuple[str, Any]]:
    return (leaf for owner in owners for leaf in leaf_fields(owner, _has_fields))


def _has_fields(value: Any) -> bool:
    """Whether a value is shown field by field. A shape is only named."""
    return isinstance(value, Mapping | DataObject) and not drawing_functions(value)


def _undrawn_fields(item: Any) -> dict[str, Any]:
    """Return the fields that a subclass of a shape adds, besides those that any object may have."""
    if not (drawn := drawn_fields(item)):
        return {}
    usual = {*drawn, *ScoredInstance.__dataclass_fields__}
    return {name: value for name, value in visible_fields(item) if name not in usual}


def _gap(true: Any, predicted: Any) -> str:
    """Return the difference of two numbers as they are written, with no rounding noise."""
    if not {type(true), type(predicted)} <= {int, float}:
        return ""
    ends = Decimal(repr(true)), Decimal(repr(predicted))
    is_finite = all(end.is_finite() for end in ends)
    return f"{float(ends[1] - ends[0]):+.6g}" if is_finite and true != predicted else ""
