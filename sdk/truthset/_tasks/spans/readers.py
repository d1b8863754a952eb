"""Reads spans of text, from CoNLL columns or from tables."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, Literal

from truthset._io.files import StrPath, as_path
from truthset._io.joining import positions_by_id, rows_by_id
from truthset._io.spelling import folded, match_spellings
from truthset._io.subsets import reads_for_subsets
from truthset._io.tables.table import read_table
from truthset._tasks.reading import HEAD_LINES, FileReading
from truthset._tasks.spans import tables
from truthset._tasks.spans.tables import Passage
from truthset._tasks.spans.tags import SCHEMES, Sentence, read_columns, spans_of_tags
from truthset._tasks.spans.types import SpanGroundTruth, SpanInference, SpanSample
from truthset_schemas.annotation import LabeledTextSegment
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.errors import InputError, counted, listed, shown
from truthset_schemas.models import Predictions
from truthset_schemas.settings import FLAG, Setting, one_of, validate_settings

Scheme = Literal["iob2", "bioes", "bilou", "io"]

_SCHEME = one_of(*SCHEMES, None)
_COLUMN = Setting(int, "a column's number, from 1", ge=1)


@validate_settings(scheme=_SCHEME, tag_column=_COLUMN, inclusive_ends=FLAG)
def read_spans(
    path: StrPath,
    *,
    name: str | None = None,
    scheme: Scheme | None = None,
    tag_column: int | None = None,
    id_column: str | None = None,
    inclusive_ends: bool = False,
) -> TestCase[SpanSample, SpanGroundTruth]:
    """Read true spans, and return a `TestCase` with a sample for each sentence or text.

    Raises `TruthsetError` if the file cannot be read, or a tag or a span is malformed.

    Parameters
    ----------
    scheme
        Keep only the spans whose tags are well formed in this scheme. By default, any tag that
        does not continue a span starts one, as in conlleval.
    tag_column
        The CoNLL column of tags, counting from 1. By default the last.
    id_column
        A table's column of the texts' ids.
    inclusive_ends
        Whether a table's `end` is a span's last character, and not the one after it.
    """
    file = FileReading(as_path(path))
    sentences, passages, _ = _read(file, tag_column, "--tag-column", id_column, inclusive_ends)
    pairs = []
    for sentence, runs in zip(sentences, _runs(file, sentences, scheme), strict=True):
        tokens = sentence.tokens or ["_"] * len(sentence.tags)
        text = " ".join(token.replace(" ", "\N{NO-BREAK SPACE}") or "_" for token in tokens)
        sample = SpanSample(text, sentence.id, len(tokens), sentence.metadata)
        pairs.append((sample, SpanGroundTruth(_in_characters(runs, text))))
    for key, (own_text, spans, metadata) in passages.items():
        true = [LabeledTextSegment("text", span.start, span.end, span.label) for span in spans]
        pairs.append((SpanSample(own_text or "", key, None, metadata), SpanGroundTruth(true)))
    _check_bounds(file, [(sample.id, sample.text, truth.spans) for sample, truth in pairs])
    return file.case(name, [pair[0] for pair in pairs], [pair[1] for pair in pairs])


@validate_settings(scheme=_SCHEME, predicted_tag_column=_COLUMN, inclusive_ends=FLAG)
@reads_for_subsets
def read_span_predictions(
    path: StrPath,
    case: TestCase[Any, Any],
    *,
    name: str | None = None,
    scheme: Scheme | None = None,
    predicted_tag_column: int | None = None,
    id_column: str | None = None,
    inclusive_ends: bool = False,
) -> Predictions[SpanInference]:
    """Read a model's spans as `read_spans` does, and return them as `Predictions`.

    Raises `TruthsetError` if the file cannot be read, or its sentences or texts are not the case's.
    """
    file = FileReading(as_path(path), content_of(case).provenance.path)
    samples = [sample for sample, _ in case]
    sentences, passages, may_lack_texts = _read(
        file, predicted_tag_column, "--predicted-tag-column", id_column, inclusive_ends
    )
    if bool(sentences) != all(getattr(sample, "tokens", None) is not None for sample in samples):
        raise InputError(
            f"{file.path}: of it and {case.name!r}, one has tags for tokens and the other has "
            "spans of characters, which cannot be lined up: save both in the same form"
        )
    if sentences:
        runs = _runs(file, sentences, scheme)
        rows = _line_up(file, sentences, case, samples)
        spans = [
            _in_characters(runs[row], one.text) for row, one in zip(rows, samples, strict=True)
        ]
    else:
        spans = _joined(file, passages, case, samples, may_lack_texts)
    _check_labels(file, spans, case)
    return file.predictions(name, case, list(map(SpanInference, spans)))


def _read(
    file: FileReading, column: int | None, flag: str, id_column: str | None, inclusive_ends: bool
) -> tuple[list[Sentence], dict[str, Passage], bool]:
    """Return tagged sentences or else passages, and whether a text without spans may be absent."""
    lines = file.lines()
    is_csv = ".csv" in map(str.lower, file.path.suffixes)
    if lines and not (is_csv or any(map(tables.is_header, lines[:HEAD_LINES]))):
        return read_columns(file, lines, column, flag), {}, False
    table = read_table(file.path, file.truth)
    sentences = tables.tagged_sentences(file, table, id_column)
    rest = ({}, False) if sentences else tables.passages(file, table, id_column, inclusive_ends)
    file.note(table)
    return sentences, *rest


def _runs(file: FileReading, sentences: list[Sentence], scheme: str | None) -> list[Any]:
    return spans_of_tags(file, sentences, scheme) if sentences else []


def _in_characters(runs: Sequence[tuple[int, int, str]], text: str) -> list[Any]:
    starts = list(accumulate((len(token) + 1 for token in text.split(" ")), initial=0))
    return [
        LabeledTextSegment("text", starts[first], starts[last + 1] - 1, label)
        for first, last, label in runs
    ]


def _line_up(
    file: FileReading, sentences: list[Sentence], case: TestCase[Any, Any], samples: list[Any]
) -> list[int]:
    """Return the sentence of each sample, once it is clear that they have the same tokens."""
    ids, differing = [sentence.id for sentence in sentences], []
    positions = positions_by_id(ids, case.sample_ids, str(file.path))
    # A lost line or sentence shifts all that follow, so the first difference shows where it is.
    for key, sample in zip(case.sample_ids, samples, strict=True):
        if key not in positions:
            continue
        sentence, true = sentences[positions[key]], sample.text.split(" ")
        if len(sentence.tags) != sample.tokens:
            raise InputError(
                f"{file.path}: the sentence at {sentence.place} has "
                f"{counted(len(sentence.tags), 'token')}, but sentence {key} of {case.name!r} has "
                f"{sample.tokens}: {shown(sample.text)}"
            )
        pairs = zip(sentence.tokens or true, true, strict=True)
        others = [(a, b) for a, b in pairs if a != b and b != "_" and folded(a) != folded(b)]
        if len(others) > max(sample.tokens / 2, 3):
            raise InputError(
                f"{file.path}: the sentence at {sentence.place} is not sentence {key} of "
                f"{case.name!r}, {shown(sample.text)}: the two need the same order"
            )
        differing += [f"{sentence.place}: {a} for {b}" for a, b in others]
    if differing:
        file.warnings.append(
            f"{file.path}: it differs from {case.name!r} in {counted(len(differing), 'token')}, "
            f"which were paired by position: {listed(differing, 3)}"
        )
    rows = rows_by_id(ids, case.sample_ids, str(file.path), repr(case.name), "sentence")
    return list(rows.tolist())


def _joined(
    file: FileReading,
    passages: dict[str, Passage],
    case: TestCase[Any, Any],
    samples: list[Any],
    may_lack_texts: bool,
) -> list[list[Any]]:
    if may_lack_texts:
        present = positions_by_id(list(passages), case.sample_ids, str(file.path))
        absent = [key for key in case.sample_ids if key not in present]
        value = f"{len(absent):,}, in which nothing is predicted"
        file.record("texts with no row", value, None, assumed=bool(absent))
        passages = passages | dict.fromkeys(absent, Passage(None, [], {}))
    rows = rows_by_id(list(passages), case.sample_ids, str(file.path), repr(case.name), "row")
    every = list(passages.values())
    texts = [getattr(sample, "text", "") for sample in samples]
    found = list(zip(case.sample_ids, texts, (every[row] for row in rows.tolist()), strict=True))
    for key, text, passage in found:
        if text and passage.text and not may_lack_texts and folded(text) != folded(passage.text):
            raise InputError(
                f"{file.path}: its text {shown(key)} is {shown(passage.text)}, but that of "
                f"{case.name!r} is {shown(text)}"
            )
    _check_bounds(file, [(key, text, passage.spans) for key, text, passage in found])
    return [passage.spans for _, _, passage in found]


def _check_bounds(file: FileReading, texts: list[tuple[str, str, list[Any]]]) -> None:
    if past := [key for key, text, spans in texts if any(0 < len(text) < s.end for s in spans)]:
        file.warnings.append(
            f"{file.path}: spans run past the end of {counted(len(past), 'text')}: {listed(past)}. "
            "Offsets should count characters from 0, and not bytes"
        )


def _check_labels(file: FileReading, spans: list[list[Any]], case: TestCase[Any, Any]) -> None:
    true = {span.label for _, truth in case for span in getattr(truth, "spans", ())}
    predicted = {span.label for own in spans for span in own}
    if alike := match_spellings(predicted, true):
        file.warnings.append(
            f"{file.path}: its classes {listed(alike)} count as other than the truth's "
            f"{listed(alike.values())}. If they are not, spell them alike"
        )
    elif true and predicted and true.isdisjoint(predicted):
        file.warnings.append(
            f"{file.path}: none of its classes, {listed(sorted(predicted))}, is among the "
            f"truth's, {listed(sorted(true))}"
        )
