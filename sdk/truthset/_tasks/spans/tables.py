"""Reads tables with a row for each span, or with a list of spans or of tags for each text."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from truthset._io.tables.literals import LITERAL_ERRORS, literal_value
from truthset._io.tables.table import ID_NAMES, Table, as_label, header_names
from truthset._tasks.reading import FileReading
from truthset._tasks.spans.tags import Sentence
from truthset_schemas.annotation import LabeledTextSegment, ScoredLabeledTextSegment
from truthset_schemas.errors import InputError, TruthsetError, listed, shown

_IDS = ("doc_id", "document_id", "text_id", "sentence_id", *ID_NAMES)
_PARTS = {
    "start": ("start", "start_offset", "start_char", "begin"),
    "end": ("end", "end_offset", "end_char"),
    "label": ("label", "entity_group", "type", "entity_type", "entity", "tag", "class"),
    "score": ("score", "confidence"),
}
_LISTS = ("spans", "entities", "ents", "labels", "label")
_TAGS = ("ner_tags", "tags")

Span = LabeledTextSegment | ScoredLabeledTextSegment


class Passage(NamedTuple):
    """A text, if the file has it, and its spans."""

    text: str | None
    spans: list[Span]
    metadata: dict[str, Any]


def is_header(line: str) -> bool:
    """Whether a line is a table's header, and not a token with its tags."""
    names = set(header_names(line))
    has_parts = all(names.intersection(_PARTS[part]) for part in ("start", "end"))
    return has_parts or bool(names & {*_IDS, "text", "tokens"} and names & {*_LISTS, *_TAGS})


def tagged_sentences(file: FileReading, table: Table, id_column: str | None) -> list[Sentence]:
    """Return a sentence for each row, or none if the table has no column of tags."""
    if (tags := table.find(None, _TAGS)) is None or table.find(None, _PARTS["start"]):
        return []
    tokens, (key, ids) = table.find(None, ("tokens", "words")), _row_ids(file, table, id_column)
    words = _lists(table, tokens) if tokens else [None] * table.rows
    rows = zip(ids, words, _lists(table, tags), table.others([key, tokens, tags]), strict=True)
    sentences = []
    for row, (sample_id, own, labels, others) in enumerate(rows):
        if own is not None and len(own) != len(labels):
            raise InputError(f"{table.place(row)} has {len(own)} tokens, but {len(labels)} tags")
        texts, place = own and list(map(str, own)), table.row_name(row)
        sentences.append(Sentence(sample_id, place, texts, [*map(str, labels)], others))
    return sentences


def passages(
    file: FileReading, table: Table, id_column: str | None, inclusive_ends: bool
) -> tuple[dict[str, Passage], bool]:
    """Return the passages by id, and whether the table has a row for each span."""
    ends = "its last character" if inclusive_ends else "the character after it"
    file.record("a span's end", ends, "--inclusive-ends", assumed=not inclusive_ends)
    text = table.find(None, ["text"])
    texts = [cell and str(cell) for cell in table.texts(text)] if text else [None] * table.rows
    if table.find(None, _PARTS["start"]):
        return _from_span_rows(file, table, id_column, texts, inclusive_ends), True
    column, (key, ids) = table.require(None, _LISTS, "spans"), _row_ids(file, table, id_column)
    rows = zip(ids, texts, _lists(table, column), table.others([key, text, column]), strict=True)
    return {
        sample_id: Passage(own, [_span(table, row, one, inclusive_ends) for one in spans], others)
        for row, (sample_id, own, spans, others) in enumerate(rows)
    }, False


def _from_span_rows(
    file: FileReading, table: Table, id_column: str | None, texts: list[Any], inclusive_ends: bool
) -> dict[str, Passage]:
    key = table.require(id_column, _IDS, "text's id", "--id-column")
    table.check(table.cells(key).valid(), key, "an id")
    file.record("id column", repr(key), "--id-column", assumed=id_column is None)
    names = {part: table.require(None, _PARTS[part], part) for part in ("start", "end", "label")}
    cells: dict[str, Any] = {"label": table.cells(names["label"])[:]}
    for part in ("start", "end", "score"):
        if (name := table.find(None, _PARTS[part])) is not None:
            numbers = table.numbers(name, optional=True).tolist()
            cells[part], names[part] = [None if n != n else n for n in numbers], name
    others = table.others([key, table.find(None, ["text"]), *names.values()])[:]
    rows: dict[str, list[int]] = {}
    for row, cell in enumerate(table.cells(key)):
        rows.setdefault(as_label(cell) or "", []).append(row)

    def span_at(row: int) -> Span | None:
        """A row without a span stands for a text that has none."""
        parts = {part: column[row] for part, column in cells.items() if column[row] is not None}
        return _span(table, row, parts, inclusive_ends) if parts else None

    spans = list(map(span_at, range(table.rows)))
    pairs = [(span, text) for span, text in zip(spans, texts, strict=True) if span and text]
    if 2 * sum(len(text) < span.end for span, text in pairs) > len(pairs):
        texts = [None] * table.rows  # The column has each span's own words.

    def passage(own: list[int]) -> Passage:
        first = others[own[0]].items()
        shared = {name: v for name, v in first if all(others[row].get(name) == v for row in own)}
        text = texts[own[0]] if len({texts[row] for row in own}) == 1 else None
        return Passage(text, [span for row in own if (span := spans[row])], shared)

    return {sample_id: passage(own) for sample_id, own in rows.items()}


def _row_ids(file: FileReading, table: Table, given: str | None) -> tuple[str | None, list[str]]:
    key = table.find(given, _IDS)
    value = repr(key) if key else "none, so rows pair in order"
    file.record("id column", value, "--id-column", assumed=given is None)
    return key, table.ids(key) if key else [str(row + 1) for row in range(table.rows)]


def _lists(table: Table, name: str) -> list[Any]:
    lists = []
    for row, cell in enumerate(table.texts(name)):
        try:
            lists.append(literal_value(cell) if isinstance(cell, str) else cell or [])
        except LITERAL_ERRORS:
            lists.append(cell)
        if not isinstance(lists[-1], list | tuple):
            raise InputError(f"{table.place(row)} has {shown(cell)} as {name!r}, not a list")
    return lists


def _span(table: Table, row: int, given: Any, inclusive_ends: bool) -> Span:
    """Convert a dict, or a list of a start, an end and a label."""
    if not isinstance(given, Mapping):
        given = dict(zip(_PARTS, given if isinstance(given, list | tuple) else (), strict=False))
    values: Any = (
        next((given[name] for name in names if given.get(name) is not None), None)
        for names in _PARTS.values()
    )
    start, end, label, score = values
    place = table.place(row)
    if label is None or not all(type(at) in (int, float) and at % 1 == 0 for at in (start, end)):
        raise InputError(
            f"{place} has the span {shown(dict(given))}, but a span has {listed(_PARTS)}: two "
            "whole numbers, a class and an optional number"
        )
    parts = "text", int(start), int(end) + inclusive_ends, as_label(label) or ""
    try:
        return (
            LabeledTextSegment(*parts) if score is None else ScoredLabeledTextSegment(*parts, score)
        )
    except TruthsetError as error:
        raise InputError(f"{place}: {error}") from None
