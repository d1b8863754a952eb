"""Writes values out in full for a sample's page, and marks where truth and inference differ."""

from __future__ import annotations

import re
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from rapidfuzz.distance import Levenshtein

from truthset._viewer.drawing.registry import drawing_functions
from truthset._viewer.formatting import (
    by_confidence,
    format_value,
    is_flat,
    is_nested,
    nested_values,
    visible_fields,
)
from truthset_schemas.data_object import DataObject

# Scripts that put no spaces between words are compared by character.
_TOKEN = re.compile(r"[^\W\u0e00-\u0eff\u2e80-\u9fff]{1,50}|\s{1,50}|.", re.DOTALL)
_MAX_WORD = 50
_CONTEXT = 100  # The characters that are kept before the first difference of a value that is cut.
_MAX_TOKENS = 60_000  # Aligning takes quadratic time.


class Filler(str):
    """Punctuation, or a field that only one side has. It is shown, but not compared."""


class Value(NamedTuple):
    """A text in pieces, each with whether it is marked, and the numbers of characters left out.

    `differs` says whether any of the values that it was compared with differ, even where it is cut.
    """

    pieces: list[tuple[str, bool]]
    cut_before: int = 0
    cut_after: int = 0
    differs: bool = False

    @property
    def size(self) -> int:
        return sum(len(text) for text, _ in self.pieces)


def full_text(value: Any) -> str:
    """Return a value with every digit, item and character. Shapes are only named."""
    return value if isinstance(value, str) else "".join(_tokens(value, None))


def plain_value(text: str, limit: int) -> Value:
    """Return a text that is compared with nothing, cut at `limit` characters."""
    return Value([(text[:limit], False)], 0, max(len(text) - limit, 0))


def compare_values(values: Sequence[Any], limit: int) -> list[Value]:
    """Mark where the first value and each of the others differ.

    Values of more than `limit` characters are cut, and start shortly before their first difference.
    """
    shared = set.intersection(*(set(_field_names(value)) for value in values))
    if len({isinstance(value, str) for value in values if value is not None}) > 1:
        values = [repr(value) if type(value) is str else value for value in values]  # 1 is not '1'.
    sides = [list(_tokens(value, shared)) for value in values]
    is_cut = any(len(side) > _MAX_TOKENS or sum(map(len, side)) > limit for side in sides)
    places = [[i for i, token in enumerate(side) if type(token) is not Filler] for side in sides]
    words = [[side[i] for i in own] for side, own in zip(sides, places, strict=True)]
    first = _first_difference(words)
    start = _with_context(sides[0], places[0], first or 0) if is_cut else 0

    # More is aligned than is shown, since the cut itself would read as a difference.
    count = min(limit, _MAX_TOKENS)
    true, *others = (own[start : start + count * 5 // 4] for own in words)
    changed: list[set[int]] = [set() for _ in sides]
    for number, other in enumerate(others, 1):
        for tag, *ends in Levenshtein.opcodes(true, other, score_hint=64):
            for side, low, high in ((0, *ends[:2]), (number, *ends[2:])) if tag != "equal" else ():
                changed[side].update(places[side][start + low : start + high])
    windows = []
    for side, marked, own in zip(sides, changed, places, strict=True):
        low, high = (own[i] if i < len(own) else len(side) for i in (start, start + count))
        windows.append(_window(side, marked, range(low if start else 0, high), limit))
    return [value._replace(differs=first is not None) for value in windows]


def _first_difference(sides: Sequence[list[str]]) -> int | None:
    """Return the first position at which any two differ, or None if all are equal."""
    if all(side == sides[0] for side in sides):
        return None
    unequal = (i for i, row in enumerate(zip(*sides, strict=False)) if len(set(row)) > 1)
    return next(unequal, min(map(len, sides)))


def _with_context(tokens: list[str], places: list[int], first: int) -> int:
    """Go back from the `first` of the compared tokens, whose positions are `places`."""
    start, end = first, places[first] if first < len(places) else len(tokens)
    while start and sum(map(len, tokens[places[start - 1] : end])) <= _CONTEXT:
        start -= 1
    return start


def _window(tokens: list[str], changed: Collection[int], positions: range, limit: int) -> Value:
    """Join the tokens at some positions, up to `limit` characters."""
    pieces, left = [], limit

    def is_marked(i: int) -> bool:
        is_gap = tokens[i] in (" ", ", ")  # Neighbouring differences read as one.
        return i in changed or (is_gap and i - 1 in changed and i + 1 in changed)

    for is_changed, run in groupby(positions, is_marked):
        text = "".join(tokens[i] for i in run)[:left]
        pieces.append((text, is_changed))
        if not (left := left - len(text)):
            break
    before = sum(map(len, tokens[: positions.start]))
    return Value(pieces, before, sum(map(len, tokens)) - before - (limit - left))


def _field_names(value: Any) -> Iterator[str]:
    """Yield the names of the fields of all the data objects in a value."""
    if isinstance(value, DataObject):
        yield from value.__dataclass_fields__
    for _, item in nested_values(value):
        yield from _field_names(item)


def _tokens(value: Any, shared: Collection[str] | None) -> Iterator[str]:
    """Yield a value's text. The fields of data objects are compared only if they are `shared`."""
    if type(value) is str:
        yield from [value] if shared is None else _TOKEN.findall(value)
    elif not is_nested(value) or drawing_functions(value):
        yield _word(value)
    elif isinstance(value, list | tuple):
        yield from _list_tokens(value, shared)
    else:
        yield from _record_tokens(value, shared)


def _word(value: Any) -> str:
    """Write a value that is compared as a whole."""
    if isinstance(value, float):
        return repr(float(value) + 0).removesuffix(".0")  # So -0.0 and 0 read alike.
    if isinstance(value, bytes):
        return f"{format_value(value)}, CRC-32 {zlib.crc32(value):08x}"
    return str(value) if type(value) is int else format_value(value) or "''"


def _list_tokens(items: Sequence[Any], shared: Collection[str] | None) -> list[str]:
    """Numbers, words and labels go on one line. Anything longer has a line of its own."""
    if is_flat(items) and not any(isinstance(item, str) and _is_phrase(item) for item in items):
        tokens: list[str] = [Filler(", ")] * (2 * len(items) - 1)
        tokens[::2] = map(_word, items)
        return tokens or ["none"]
    separator = Filler(", " if all(map(_is_label, items)) else "\n")
    ordered = by_confidence(items) if shared is None else items
    return [token for item in ordered for token in (separator, *_inner_tokens(item, shared))][1:]


def _is_phrase(text: str) -> bool:
    return len(text) > _MAX_WORD or "," in text


def _record_tokens(record: Any, shared: Collection[str] | None) -> Iterator[str]:
    fields = dict(visible_fields(record))
    if _is_label(record):
        yield from _tokens(fields["label"], shared)
        if fields.get("score") is not None:
            yield Filler(" ")
            yield from _field_tokens(record, "score", fields["score"], shared)
        return
    for index, (name, item) in enumerate(fields.items()):
        yield Filler(", " if index else "")
        yield Filler(name) if isinstance(record, DataObject) else name
        yield Filler(": ")
        yield from _field_tokens(record, name, item, shared)


def _field_tokens(
    record: Any, name: str, item: Any, shared: Collection[str] | None
) -> Iterator[str]:
    is_compared = shared is None or name in shared or isinstance(record, Mapping)
    tokens = _inner_tokens(item, shared)
    if isinstance(item, DataObject | Mapping) and not (_is_label(item) or drawing_functions(item)):
        tokens = iter([Filler("("), *tokens, Filler(")")])
    return tokens if is_compared else map(Filler, tokens)


def _inner_tokens(item: Any, shared: Collection[str] | None) -> Iterator[str]:
    """A list inside another value has brackets, which show where it ends."""
    is_list = isinstance(item, list | tuple)
    yield from ["[", *_tokens(item, shared), "]"] if is_list else _tokens(item, shared)


def _is_label(value: Any) -> bool:
    """Whether a value reads as a label, perhaps with a score."""
    if not isinstance(value, DataObject):
        return False
    names = {name for name, _ in visible_fields(value)}
    return "label" in names and bool(names <= {"label", "score"} or drawing_functions(value))
