"""Reads transcripts from lines of text or from tables."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Literal

from truthset._io.files import StrPath, as_path
from truthset._io.joining import rows_by_id
from truthset._io.spelling import to_nfc
from truthset._io.subsets import reads_for_subsets
from truthset._io.tables.table import ID_NAMES, header_names, read_table, snake_case
from truthset._tasks.reading import HEAD_LINES, FileReading
from truthset._tasks.transcripts.types import TranscriptGroundTruth, TranscriptInference, Utterance
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.errors import InputError, option, shown
from truthset_schemas.models import Predictions
from truthset_schemas.settings import one_of, validate_settings

Layout = Literal["ids", "trn", "plain", "table"]

_LAYOUT = one_of("ids", "trn", "plain", "table", None)
_LINES = {
    "ids": ("`id text`", re.compile(r"\s*(?P<id>\S+)\s?(?P<text>.*)")),
    "trn": ("`text (id)`", re.compile(r"(?P<text>.*)\((?P<id>[^()\s]+)\)\s*")),
}
_ID_COLUMNS = (*ID_NAMES, "utt_id", "utterance_id", "key", "audio_filepath", "audio", "wav")
_TEXT_COLUMNS = ("text", "transcript", "transcription", "sentence")
_TRUE_COLUMNS = ("reference", "ref", "ground_truth", "truth", *_TEXT_COLUMNS)
_PREDICTED_COLUMNS = ("pred_text", "prediction", "hypothesis", "hyp", *_TEXT_COLUMNS)

Rows = tuple[list[str], list[str], Sequence[Any]]  # Ids, texts and the other columns.


@validate_settings(layout=_LAYOUT)
def read_transcripts(
    path: StrPath,
    *,
    name: str | None = None,
    layout: Layout | None = None,
    id_column: str | None = None,
    text_column: str | None = None,
) -> TestCase[Utterance, TranscriptGroundTruth]:
    """Read true transcripts, and return a `TestCase` with a sample for each.

    Raises `TruthsetError` if the file cannot be read, or an id repeats.

    Parameters
    ----------
    layout
        `ids` for lines of `id text`, `trn` for `text (id)`, `plain` for lines that are only text
        and are paired in order, or `table`. By default `table` if the file has a header, `trn` if
        all its lines end in an id, and otherwise `ids`.
    id_column, text_column
        A table's columns, if they have unusual names.
    """
    file = FileReading(as_path(path))
    ids, texts, others = _read(file, layout, id_column, "text_column", text_column, _TRUE_COLUMNS)
    return file.case(name, [*map(Utterance, ids, others)], [*map(TranscriptGroundTruth, texts)])


@validate_settings(layout=_LAYOUT)
@reads_for_subsets
def read_transcript_predictions(
    path: StrPath,
    case: TestCase[Any, Any],
    *,
    name: str | None = None,
    layout: Layout | None = None,
    id_column: str | None = None,
    predicted_text_column: str | None = None,
) -> Predictions[TranscriptInference]:
    """Read a model's transcripts as `read_transcripts` does, and return them as `Predictions`.

    Raises `TruthsetError` if the file cannot be read, or its ids are not those of `case`.
    """
    file = FileReading(as_path(path), content_of(case).provenance.path)
    ids, texts, _ = _read(
        file, layout, id_column, "predicted_text_column", predicted_text_column, _PREDICTED_COLUMNS
    )
    rows = rows_by_id(ids, case.sample_ids, str(file.path), repr(case.name), "transcript")
    return file.predictions(name, case, [TranscriptInference(texts[row]) for row in rows.tolist()])


def _read(
    file: FileReading,
    layout: str | None,
    id_column: str | None,
    text_option: str,
    text_column: str | None,
    usual_columns: Sequence[str],
) -> Rows:
    lines, is_assumed = file.lines(), layout is None
    filled = [line for line in lines or () if line.strip()]
    has_header = any(
        _is_header(line, id_column, text_column, usual_columns) for line in filled[:HEAD_LINES]
    )
    is_csv = ".csv" in map(str.lower, file.path.suffixes)
    if lines is None or layout == "table" or (is_assumed and (has_header or is_csv)):
        return _read_table(file, id_column, text_option, text_column, usual_columns)
    if layout == "plain":
        texts = lines[: len(lines) - (not lines[-1])]  # The last line end starts no line.
        rows: Rows = [str(number + 1) for number in range(len(texts))], texts, [{}] * len(texts)
    else:
        is_trn = filled and all(map(_LINES["trn"][1].fullmatch, filled))
        layout = layout or ("trn" if is_trn else "ids")
        file.record("lines", _LINES[layout][0], "--layout", assumed=is_assumed)
        rows = _read_lines(file, lines, layout, usual_columns)
        if is_assumed and min((line.count("\t") for line in filled), default=0) > 1:
            file.warnings.append(
                f"{file.path}: it has several columns and no header, so all after the id count as "
                f"words. Add a header that names `id` and `text`, or set {option('layout')} to ids"
            )
    if not rows[0]:
        raise InputError(f"{file.path}: the file is empty")
    return rows


def _is_header(line: str, id_column: str | None, text: str | None, usual: Sequence[str]) -> bool:
    """Whether its cells name the ids and the texts, or its first, before a tab, names the ids."""
    names = header_names(line)
    ids = {snake_case(id_column)} if id_column else set(_ID_COLUMNS)
    has_text = any(snake_case(name) in names for name in ([text] if text else usual))
    return (has_text and not ids.isdisjoint(names)) or ("\t" in line and names[0] in ids)


def _read_lines(file: FileReading, lines: list[str], layout: str, usual: Sequence[str]) -> Rows:
    (form, pattern), first_lines, texts = _LINES[layout], dict[str, int](), list[str]()
    for number, line in enumerate(lines, 1):
        is_first_pair = not texts and len(words := line.lower().split()) == 2
        if not line.strip() or (is_first_pair and words[0] in _ID_COLUMNS and words[1] in usual):
            continue
        if (parts := pattern.fullmatch(line)) is None:
            raise InputError(f"{file.path}: line {number} is {shown(line)}, and not {form}")
        if (first := first_lines.setdefault(parts["id"], number)) != number:
            raise InputError(
                f"{file.path}: lines {first} and {number} both have the id {shown(parts['id'])}. "
                f"If the lines have no ids, set {option('layout')} to plain"
            )
        texts.append(parts["text"].strip())
    return list(first_lines), texts, [{}] * len(texts)


def _read_table(
    file: FileReading,
    id_column: str | None,
    text_option: str,
    text_column: str | None,
    usual_columns: Sequence[str],
) -> Rows:
    table, flag = read_table(file.path, file.truth), f"--{text_option.replace('_', '-')}"
    key = table.require(id_column, _ID_COLUMNS, "id", "--id-column")
    column = table.require(text_column, usual_columns, "text", flag)
    ids, cells = table.ids(key), table.texts(column)
    if not table.is_untyped(column):
        table.check(cells.valid(), column, "text, which is empty if nothing was said")
    file.record("id column", repr(key), "--id-column", assumed=id_column is None)
    file.record("text column", repr(column), flag, assumed=text_column is None)
    # A table with both sides must not make the test case depend on the model.
    predicted = [name for name in table if snake_case(name) in _PREDICTED_COLUMNS]
    others = table.others([key, column, *predicted])[:]
    file.note(table)
    return ids, ["" if cell is None else to_nfc(str(cell)) for cell in cells], others
