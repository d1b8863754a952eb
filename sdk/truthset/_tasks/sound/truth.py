"""Reads annotated recordings as a test case."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.audio import ends_with, stem
from truthset._io.files import StrPath, as_path, stem_of
from truthset._io.spelling import similar_name_warnings
from truthset._io.tables.rows import first_true
from truthset._tasks.class_lists import Classes, read_classes
from truthset._tasks.sound import recordings
from truthset._tasks.sound.aoef import Document
from truthset._tasks.sound.columns import ClipEvents
from truthset._tasks.sound.copies import without_annotated_copies
from truthset._tasks.sound.folders import read_contents
from truthset._tasks.sound.labels import LabelMap, label_renamer, respell, true_labels
from truthset._tasks.sound.reading import Reading
from truthset._tasks.sound.recordings import match_recordings, short_ids
from truthset._tasks.sound.tables import (
    EventTable,
    event_location,
    event_tables,
    first_repeat,
)
from truthset_native import Floats
from truthset_schemas.cases import CaseContent
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed, memory_errors
from truthset_schemas.frozen import FrozenList
from truthset_schemas.sound.clips import (
    Clip,
    ClipAnnotation,
    EvaluationSet,
    Recording,
    Tag,
    short_key,
)

TABLE_KEY = "label"


@memory_errors("reading files")
def read_sound_events(
    path: StrPath,
    *,
    name: str | None = None,
    label_column: str | None = None,
    label_map: LabelMap | None = None,
    classes: Classes | None = None,
    durations: StrPath | None = None,
    metadata: StrPath | None = None,
    columns: Mapping[str, str] | None = None,
    exclude: str | Sequence[str] | None = None,
) -> EvaluationSet:
    """Read AOEF, or tables such as those of Raven, Audacity and DCASE, from a file or a folder.

    Returns a test case of clips and their annotations. Raises `TruthsetError` if a file is
    malformed or ambiguous. The message names the file and the row.

    Parameters
    ----------
    label_column
        The column of the classes or, in AOEF, the key of their tags.
    label_map
        A new name for some labels: a dict, or a file of JSON or of two columns.
    classes
        The only classes to score: a list, or a file. A table's other rows are left out.
    durations
        A table of `filename` and `duration`, which PSDS needs. A recording that is only in
        this table counts as silent.
    metadata
        A table with a row for each recording, by `filename`, whose other columns can be sliced by.
    columns
        The column's name for any of `file`, `start`, `end`, `duration`, `low`, `high` and
        `file_offset`, where it is not a usual one. The name `"none"` says that there is none.
    exclude
        Patterns, such as `"old/*"`, of the files in a folder that are not to be read.

    Examples
    --------
    >>> case = read_sound_events("tables/", durations="durations.tsv")  # doctest: +SKIP
    """
    root, rename = as_path(path), label_renamer(label_map)
    reading = Reading(predicted=False, columns=columns, label_column=label_column, exclude=exclude)
    files, sheets = read_contents(root, (durations, metadata, label_map, classes), reading)
    wanted = [rename(label) for label in (read_classes(classes) or {}).values()]
    seconds = {} if durations is None else recordings.read_durations(as_path(durations), reading)
    title, description = stem_of(root.resolve() if root.is_dir() else root), ""
    if files:
        documents = [Document(file, "clip_annotations", rename) for file in files]
        clips, truths, tags = _from_aoef(documents, wanted, reading)
        if durations is not None:
            lengths = _durations_of(_recording_paths(clips), seconds, durations)
            for index, clip in enumerate(clips):
                recording = replace(clip.recording, duration=lengths[clip.recording.path])
                clips[index] = replace(clip, recording=recording)
        title = documents[0].name or title
        description = str(documents[0].data.get("description") or "")
    else:
        tables = event_tables(sheets, root, reading)
        labels = true_labels(tables, reading, rename)
        tables, labels = without_annotated_copies(tables, labels, _recording_keys(tables), reading)
        clips, truths = _from_tables(
            root, tables, labels, wanted, seconds, durations, reading.warnings
        )
        tags = [Tag(TABLE_KEY, label) for label in wanted]
    if not clips:
        raise InputError(f"{root}: it has no annotated recording")
    if metadata is not None:
        rows = recordings.read_metadata(as_path(metadata), _recording_paths(clips), reading)
        clips = [
            replace(clip, metadata={**clip.metadata, **rows.get(clip.recording.path, {})})
            for clip in clips
        ]
    case = EvaluationSet(title if name is None else name, (), description=description, tags=tags)
    origin = reading.provenance(root)
    case._content = CaseContent(
        FrozenList(str(clip.id) for clip in clips), Column.of(clips), truths, origin
    )
    return case


def _from_aoef(
    documents: Sequence[Document], wanted: Sequence[str], reading: Reading
) -> tuple[list[Clip], Column, list[Tag]]:
    reading.note_aoef(documents[0].path)
    key = reading.columns.get("label")
    by_id: dict[Any, tuple[Clip, ClipAnnotation]] = {}
    for place, clip, truth in (row for document in documents for row in document.entries()):
        if by_id.setdefault(clip.id, (clip, truth))[1] is not truth:
            raise InputError(
                f"{place} annotates the clip {clip.id} again: keep one annotation of it"
            )
    truths = [truth for _, truth in by_id.values()]
    tags = [tag for document in documents for tag in document.evaluation_tags()]
    if key is not None or wanted:
        owners: list[Any] = [owner for truth in truths for owner in (*truth.sound_events, truth)]
        used = list(dict.fromkeys([*tags, *(tag for owner in owners for tag in owner.tags)]))
        tags = [
            tag
            for tag in used
            if (key is None or tag.key == short_key(key)) and (not wanted or tag.value in wanted)
        ]
        if not tags:
            raise InputError(
                f"{documents[0].path}: it has no tag {listed(filter(None, [key, *wanted]))}, but "
                f"{listed(f'{tag.key}={tag.value}' for tag in used)}"
            )
        tags += [
            Tag(tags[0].key, label) for label in wanted if all(tag.value != label for tag in tags)
        ]
    keys = listed(dict.fromkeys(tag.key for tag in tags)) or "that of each event's first tag"
    reading.note("key of the classes", keys, reading.label_flag, assumed=not tags)
    reading.warnings += [warning for document in documents for warning in document.warnings]
    return [clip for clip, _ in by_id.values()], Column.of(truths), tags


def _from_tables(
    root: Path,
    tables: Sequence[EventTable],
    labels: list[list[str]],
    wanted: Sequence[str],
    seconds: Mapping[str, float],
    durations: StrPath | None,
    warnings: list[str],
) -> tuple[list[Clip], Column]:
    stems = _recording_keys(tables)
    names: dict[str, str] = {}
    for name, key in stems.items():
        names[key] = max(names.get(key, ""), name, key=len)
    annotated = match_recordings(list(seconds), list(names.values()))
    if silent := [name for name in seconds if name not in annotated]:
        warnings.append(
            f"{root}: it lacks {counted(len(silent), 'recording')} of the durations table, taken "
            f"as silent: {listed(silent)}"
        )
        names |= {stem(name): name for name in silent}
    numbers = {key: number for number, key in enumerate(names)}
    paths = list(names.values())
    lengths = {} if durations is None else _durations_of(paths, seconds, durations)
    ends = np.array([lengths.get(path, np.inf) for path in paths])
    labels = respell(labels, wanted, root, warnings)
    warnings += similar_name_warnings(sorted(set[str]().union(*labels)), root)
    placed = ClipEvents.of(
        tables, labels, (numbers[stems[name]] for table in tables for name in table.names)
    )
    if unused := sorted(set(wanted).difference(*labels)):
        warnings.append(f"{root}: it has no event of the classes {listed(unused)}")
    warnings += _row_warnings(tables, placed, ends)
    if wanted:
        placed = placed.take(placed.is_among(set(wanted)))
    clips = [
        Clip(Recording(path, duration=lengths.get(path)), id=clip_id)
        for path, clip_id in zip(paths, short_ids(paths), strict=True)
    ]
    fields = placed.fields(len(clips), lambda _: TABLE_KEY, predicted=False)
    return clips, build.objects(ClipAnnotation, fields)


def _recording_keys(tables: Sequence[EventTable]) -> dict[str, str]:
    """Map each recording's name to a key that is the same in every table that refers to it."""
    rows = [item for table in tables for item in table.recordings.items()]
    named = [name for name, row in rows if row >= 0]
    same = match_recordings([name for name, row in rows if row < 0], named)
    same = {name: other for name, other in same.items() if ends_with(stem(other), stem(name))}
    return {name: stem(same.get(name, name)) for name, _ in rows}


def _row_warnings(tables: Sequence[EventTable], placed: ClipEvents, ends: Floats) -> Iterator[str]:
    """Yield warnings for rows that are likely to be mistakes. `ends` has each clip's duration."""
    blank, late = placed.labels == "", placed.bounds[:, 0] > ends[placed.clips]
    if (at := first_true(blank)) is not None:
        yield (
            f"{event_location(tables, at)} has no label, and "
            f"{counted(int(blank.sum()), 'such row')} in all will count for no class"
        )
    if (at := first_true(late)) is not None:
        yield (
            f"{event_location(tables, at)} starts after its recording's "
            f"{ends[placed.clips[at]]:g} s, with {counted(int(late.sum()), 'such row')} in all: "
            "check that durations are seconds. If Raven's times run on through several files, add "
            "the measurements 'Begin File' and 'File Offset (s)'"
        )
    for table in tables:
        silent_names = table.recordings.keys() - set(table.names)
        suspicious = [
            name for name in silent_names if stem(name) == name and table.recordings[name] >= 0
        ]
        if suspicious and len(table) and all(stem(name) != name for name in set(table.names)):
            name = min(suspicious, key=table.recordings.__getitem__)
            yield (
                f"{table.place(table.recordings[name])} was taken as a silent recording, but "
                f"{name!r} is not the name of an audio file"
            )
    if len(tables) > 1:
        bounds = np.nan_to_num(placed.bounds).T.tolist()
        keys = zip(placed.clips.tolist(), placed.labels.tolist(), *bounds, strict=True)
        if repeat := first_repeat(tables, (itertools.islice(keys, len(table)) for table in tables)):
            table, row, earlier = repeat
            yield (
                f"{table.place(row)} repeats an event of {earlier.sheet.path}, and both count: if "
                "one file is a copy, remove it"
            )


def _durations_of(
    paths: Sequence[str], seconds: Mapping[str, float], source: StrPath
) -> dict[str, float]:
    matched = match_recordings(list(seconds), paths)
    durations = {path: seconds[name] for name, path in matched.items()}
    if missing := [name for name in paths if name not in durations]:
        raise InputError(
            f"{source}: it has no duration for {counted(len(missing), 'recording')}: "
            f"{listed(missing)}"
        )
    return durations


def _recording_paths(clips: Sequence[Clip]) -> list[str]:
    return list(dict.fromkeys(clip.recording.path for clip in clips))
