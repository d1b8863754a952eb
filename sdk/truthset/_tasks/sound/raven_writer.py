"""Writes an evaluation's errors as Raven selections."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._io.audio import stem
from truthset._io.files import StrPath, as_path, write_text
from truthset._tasks.sound.aoef_writer import require_clips
from truthset._tasks.sound.recordings import short_ids
from truthset_evaluators.sound.shapes import Shapes
from truthset_schemas.errors import InputError, UsageError, shown
from truthset_schemas.match import SampleEvaluation
from truthset_schemas.results import Results

_HEADER = (
    "Selection,View,Channel,Begin Time (s),End Time (s),Low Freq (Hz),High Freq (Hz),Begin Path,"
    "File Offset (s),Error,Annotated,Predicted,Confidence,Affinity"
)
_DEFAULT_SAMPLERATE = 48_000


def write_raven_errors(evaluation: Evaluation, path: StrPath) -> None:
    """Write each miss, false alarm and wrong class as a Raven selection.

    Times are relative to each recording. A path with a suffix gets one table. Any other path is a
    folder, which gets a table for each recording.

    Raises `TruthsetError` if the evaluation is not of sound events, or a file cannot be written.
    """
    if not isinstance(evaluation, Evaluation) or evaluation.task.startswith("clip_"):
        raise UsageError(
            f"write_raven_errors takes an Evaluation of sound events, not {shown(evaluation)}"
        )
    target, (run, rows) = as_path(path), run_of(evaluation)
    whole = run.scored.results
    records = iter(whole.matches.values_at(whole.match_rows(Results(whole, rows).rows)))
    threshold = evaluation.configuration.get("confidence_threshold", 0)
    tables: dict[str, list[list[Any]]] = {}
    for result in evaluation:
        require_clips("write_raven_errors", (result.sample, result.ground_truth, result.inference))
        match_records = [next(records) for _ in result.matches]
        table = tables.setdefault(result.sample.recording.path, [])
        table += _error_rows(result, match_records, threshold)
    for table in tables.values():
        table.sort(key=lambda row: row[:2])
    if target.suffix and not target.is_dir():
        write_text(target, _format_table([row for table in tables.values() for row in table]))
        return
    try:
        target.mkdir(exist_ok=True)
    except OSError as error:
        raise InputError(f"{target} cannot be made: {error.strerror or error}") from None
    taken: set[str] = set()
    for name, table in zip(short_ids(list(tables)), tables.values(), strict=True):
        name = re.sub(r"[^\w -]", "_", stem(name))[-200:]
        while name.lower() in taken:
            name += "_"
        taken.add(name.lower())
        write_text(Path(target, f"{name}.errors.selections.txt"), _format_table(table))


def _error_rows(
    result: SampleEvaluation, records: Sequence[Any], threshold: float
) -> Iterator[list[Any]]:
    recording = result.sample.recording
    for match, record in zip(result.matches, records, strict=True):
        true_label, predicted_label = record.get("target_label"), record.get("source_label")
        is_below_threshold = predicted_label is not None and all(
            tag.score < threshold
            for tag in match.source.tags
            if predicted_label in (tag.label, f"{tag.tag.key}={tag.label}")
        )
        is_right = true_label == (None if is_below_threshold else predicted_label)
        if match.ignored or (match.status == "matched" and is_right):
            continue
        error = "miss" if match.source is None or is_below_threshold else "wrong class"
        error = "false alarm" if match.target is None else error
        place = Shapes.of([(match.target or match.source).sound_event.geometry])
        start, low, end, high = (
            float(side[0]) for side in (place.starts, place.lows, place.ends, place.highs)
        )
        if math.isnan(low):
            low, high = 0.0, (recording.samplerate or _DEFAULT_SAMPLERATE) / 2
        true_label = true_label or getattr(match.target, "label", None)
        predicted_label = predicted_label or getattr(match.source, "label", None)
        outcome = [error, true_label, predicted_label, record.get("confidence"), match.affinity]
        yield [start, end, low, high, recording.path, start, *outcome]


def _format_cell(value: Any) -> str:
    """Remove control characters, and escape text that a spreadsheet would run as a formula."""
    if not isinstance(value, str):
        return "" if value is None else repr(value)
    text = re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]", " ", value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@", '"')) else text


def _format_table(rows: Sequence[Sequence[Any]]) -> str:
    lines = [_HEADER.split(",")]
    for number, row in enumerate(rows, 1):
        lines.append([str(number), "Spectrogram 1", "1", *map(_format_cell, row)])
    return "".join("\t".join(line) + "\r\n" for line in lines)
