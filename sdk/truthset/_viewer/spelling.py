"""Writes a value out in full, as tokens that can be compared with another value's."""

from __future__ import annotations

import re
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from truthset._viewer.drawing.registry import drawing_functions
from truthset._viewer.formatting import (
    by_confidence,
    format_value,
    is_flat,
    is_nested,
    visible_fields,
)
from truthset_schemas.data_object import DataObject
from truthset_schemas.match_columns import confidence_of, label_of

_MAX_WORD = 50
# Scripts that put no spaces between words are compared by character.
_TOKEN = re.compile(r"[^\W\u0e00-\u0eff\u2e80-\u9fff]{1,50}|\s{1,50}|.", re.DOTALL)


class Filler(str):
    """Punctuation, or a field that only one side has. It is shown, but not compared."""


@dataclass(frozen=True)
class Speller:
    """Writes every item and character of values, but only names shapes.

    `shared` has the names of the fields to compare, or is None if nothing is compared. Unless it
    `is_exact`, a number that has more than 12 digits, and so was computed, is rounded.
    """

    shared: Collection[str] | None = None
    is_exact: bool = False

    def text(self, value: Any) -> str:
        return "".join(self.tokens(value))

    def tokens(self, value: Any) -> Sequence[str]:
        if type(value) is str:
            return [value] if self.shared is None else _TOKEN.findall(value)
        if not is_nested(value) or drawing_functions(value):
            return [self._word(value)]
        return self._list(value) if isinstance(value, list | tuple) else [*self._record(value)]

    def _word(self, value: Any) -> str:
        if isinstance(value, float) and (self.is_exact or float(f"{value:.12g}") == value):
            return repr(float(value) + 0).removesuffix(".0")  # Adding 0 turns -0.0 into 0.0.
        if isinstance(value, bytes):
            return f"{format_value(value)}, CRC-32 {zlib.crc32(value):08x}"
        return str(value) if type(value) is int else format_value(value) or "''"

    def _list(self, items: Sequence[Any]) -> list[str]:
        """Numbers, words and labels go on one line. Anything longer has a line of its own."""
        if is_flat(items) and not any(map(_is_phrase, items)):
            tokens: list[str] = [Filler(", ")] * (2 * len(items) - 1)
            tokens[::2] = map(self._word, items)
            return tokens or ["none"]
        separator = Filler(", ") if all(map(_is_label, items)) else "\n"
        ordered = by_confidence(items) if self.shared is None else items
        return [token for item in ordered for token in (separator, *self._inner(item))][1:]

    def _record(self, record: Any) -> Iterator[str]:
        fields = dict(visible_fields(record))
        is_unlike = bool(fields) and not any(self._compares(record, name) for name in fields)
        if _is_label(record) or (is_unlike and label_of(record) is not None):
            yield self._word(label_of(record))
            if (score := confidence_of(record)) is not None:
                yield from [Filler(" "), *self._field(record, "score", score)]
            return
        if is_unlike:  # With no field to compare, it would pass for equal to anything.
            yield from [type(record).__name__, Filler(" ")]
        for index, (name, item) in enumerate(fields.items()):
            yield Filler(", " if index else "")
            yield name if self._compares(record, name) else Filler(name)
            yield from [Filler(": "), *self._field(record, name, item)]

    def _field(self, record: Any, name: str, item: Any) -> Sequence[str]:
        if not self._compares(record, name):
            return [Filler("".join(Speller()._field(record, name, item)))]
        if isinstance(item, DataObject | Mapping) and not (
            _is_label(item) or drawing_functions(item)
        ):
            return ["(", *self.tokens(item), ")"]
        return self._inner(item)

    def _inner(self, item: Any) -> Sequence[str]:
        """A list inside another value has brackets, which show where it ends."""
        tokens = self.tokens(item)
        return ["[", *(tokens if item else ()), "]"] if isinstance(item, list | tuple) else tokens

    def _compares(self, record: Any, name: str) -> bool:
        return self.shared is None or name in self.shared or isinstance(record, Mapping)


def _is_phrase(item: Any) -> bool:
    return isinstance(item, str) and (len(item) > _MAX_WORD or "," in item)


def _is_label(value: Any) -> bool:
    """Whether a value reads as a label, perhaps with a score."""
    if not isinstance(value, DataObject) or label_of(value) is None:
        return False
    names = {name for name, _ in visible_fields(value)}
    return names <= {"label", "score"} or bool(drawing_functions(value))
