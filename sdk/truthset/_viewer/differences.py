"""Marks where values differ, and cuts those that are too long for a page."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from rapidfuzz.distance import Levenshtein

from truthset._viewer.formatting import nested_values
from truthset._viewer.spelling import Filler, Speller
from truthset_schemas.data_object import DataObject

_MAX_CONTEXT = 100  # The characters that a value which is cut keeps before its first difference.
_MAX_TOKENS = 60_000  # Aligning takes quadratic time.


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


def plain_value(value: Any, limit: int) -> Value:
    """Return a value that is compared with nothing, cut at `limit` characters."""
    text = Speller().text(value)
    return Value([(text[:limit], False)], 0, max(len(text) - limit, 0))


def compare_values(values: Sequence[Any], limit: int) -> list[Value]:
    """Mark where the first value and each of the others differ.

    Values of more than `limit` characters are cut, and start shortly before their first difference.
    """
    shared = _shared_names(values)
    if any(isinstance(value, int | float) for value in values):
        values = [repr(value) if type(value) is str else value for value in values]  # 1 is not '1'.
    sides = [Speller(shared, is_exact=True).tokens(value) for value in values]
    is_cut = any(len(side) > _MAX_TOKENS or sum(map(len, side)) > limit for side in sides)
    places = [[i for i, token in enumerate(side) if type(token) is not Filler] for side in sides]
    words = [[side[i] for i in own] for side, own in zip(sides, places, strict=True)]
    first = _first_difference(words)
    context = min(limit // 3, _MAX_CONTEXT)
    start = _with_context(sides[0], places[0], first or 0, context) if is_cut else 0

    # More is aligned than is shown, since the cut itself would read as a difference.
    count = min(limit, _MAX_TOKENS)
    true, *others = (own[start : start + count * 5 // 4] for own in words)
    changed: list[set[int]] = [set() for _ in sides]
    for number, other in enumerate(others, 1):
        for edit in Levenshtein.opcodes(true, other, score_hint=64):
            if edit.tag != "equal":
                changed[0].update(places[0][start + edit.src_start : start + edit.src_end])
                low, high = start + edit.dest_start, start + edit.dest_end
                changed[number].update(places[number][low:high])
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


def _with_context(tokens: Sequence[str], places: list[int], first: int, size: int) -> int:
    """Go back `size` characters from the `first` of the compared tokens, which are at `places`."""
    start, end = first, places[first] if first < len(places) else len(tokens)
    while start and sum(map(len, tokens[places[start - 1] : end])) <= size:
        start -= 1
    return start


def _window(tokens: Sequence[str], changed: Collection[int], positions: range, limit: int) -> Value:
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


def _shared_names(values: Sequence[Any]) -> set[str]:
    """Return the names of the fields that every value with data objects has, at any depth."""
    records = [own for value in values if (own := list(_records(value)))]
    if not records:
        return set()
    names = [{name for record in own for name in record.__dataclass_fields__} for own in records]
    shared = set.intersection(*names)
    inner = [
        [item for record in own for name, item in nested_values(record) if name in shared]
        for own in records
    ]
    return shared | _shared_names(inner)


def _records(value: Any) -> Iterator[DataObject]:
    """Yield the outermost data objects in a value."""
    if isinstance(value, DataObject):
        yield value
    else:
        for _, item in nested_values(value):
            yield from _records(item)
