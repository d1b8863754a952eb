"""Writes an evaluation's errors as Raven selections."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from truthset._core.results.evaluation import Evaluation, run_of
from truthset._io.files import StrPath, checked_path
from truthset._tasks.sound.recordings import short_ids, stem
from truthset._tasks.sound.writing import require_clips, write_whole
from truthset_evaluators.sound.shapes import Shapes
from truthset_schemas.errors import InputError, UsageError, shown
from truthset_schemas.match import SampleEvaluation
from truthset_schemas.results import Results

_HEADER = (
    "Selection,View,Channel,Begin Time (s),End Time (s),Low Freq (Hz),High Freq (Hz),Begin Path,"
    "File Offset (s),Error,Annotated,Predicted,Confidence,Affinity"
)
_USUAL_RATE = 48_000


def write_raven_errors(evaluation: Evaluation, path: StrPath) -> None:
    """Write each miss, false alarm and wrong class as a selection, with times in its own recording.

    A path with an ending gets one table. Any other is a folder, with a table for each recording.
    """
    if not isinstance(evaluation, Evaluation) or evaluation.task.startswith("clip_"):
        raise UsageError(
            f"write_raven_errors takes an Evaluation of sound events, not {shown(evaluation)}"
        )
    target, (run, rows) = checked_path(path), run_of(evaluation)
    whole = run.scored.results
    records = iter(whole.matches.values_at(whole.match_rows(Results(whole, rows).rows)))
    least = evaluation.configuration.get("confidence_threshold", 0)
    tables: dict[str, list[list[Any]]] = {}
    for one in evaluation:
        require_clips("write_raven_errors", [(one.sample, one.ground_truth, one.inference)])
        own = [next(records) for _ in one.matches]
        tables.setdefault(one.sample.recording.path, []).extend(_errors(one, own, least))
    for table in tables.values():
        table.sort(key=lambda row: row[:2])
    if target.suffix and not target.is_dir():
        write_whole(target, _text([row for table in tables.values() for row in table]))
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
        write_whole(Path(target, f"{name}.errors.selections.txt"), _text(table))


def _errors(result: SampleEvaluation, records: Sequence[Any], least: float) -> Iterator[list[Any]]:
    recording = result.sample.recording
    for match, record in zip(result.matches, records, strict=True):
        true, named = record.get("target_label"), record.get("source_label")
        is_weak = named is not None and all(
            one.score < least
            for one in match.source.tags
            if named in (one.label, f"{one.tag.key}={one.label}")
        )
        if match.ignored or (match.status == "matched" and true == (None if is_weak else named)):
            continue
        error = "miss" if match.source is None or is_weak else "wrong class"
        error = "false alarm" if match.target is None else error
        place = Shapes.of([(match.target or match.source).sound_event.geometry])
        start, low, end, high = (
            float(one[0]) for one in (place.starts, place.lows, place.ends, place.highs)
        )
        if math.isnan(low):
            low, high = 0.0, (recording.samplerate or _USUAL_RATE) / 2
        labels = (
            true or getattr(match.target, "label", None),
            named or getattr(match.source, "label", None),
        )
        yield [
            start,
            end,
            low,
            high,
            recording.path,
            start,
            error,
            *labels,
            record.get("confidence"),
            match.affinity,
        ]


def _cell(value: Any) -> str:
    """Text stays in its cell, and no spreadsheet takes it for a formula."""
    if not isinstance(value, str):
        return "" if value is None else repr(value)
    text = re.sub(r"[\x00-\x1f\x7f\x85\u2028\u2029]", " ", value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@", '"')) else text


def _text(rows: Sequence[Sequence[Any]]) -> str:
    lines = [
        _HEADER.split(","),
        *(
            [str(number), "Spectrogram 1", "1", *map(_cell, row)]
            for number, row in enumerate(rows, 1)
        ),
    ]
    return "".join("\t".join(line) + "\r\n" for line in lines)
