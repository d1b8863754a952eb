"""Reads annotated recordings as a test case."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from truthset.formats._class_lists import Classes, read_classes
from truthset.formats._files import StrPath, checked_path, kind_of_file, stem_of
from truthset.formats._sound.aoef import Document
from truthset.formats._sound.columns import Placed
from truthset.formats._sound.labels import LabelMap, Rename, renamer, true_labels
from truthset.formats._sound.recordings import (
    known_as,
    read_durations,
    read_metadata,
    short_ids,
    stem,
)
from truthset.formats._sound.tables import files_at, read_event_table, without
from truthset_schemas.cases import CaseContent, Provenance
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, counted, listed
from truthset_schemas.frozen import FrozenList
from truthset_schemas.sound.clips import Clip, ClipAnnotation, EvaluationSet, Recording
from truthset_schemas.sound.tags import Tag, short_key

TABLE_KEY = "label"


def read_sound_events(
    path: StrPath,
    *,
    name: str | None = None,
    label_column: str | None = None,
    label_map: LabelMap | None = None,
    classes: Classes | None = None,
    durations: StrPath | None = None,
    metadata: StrPath | None = None,
) -> EvaluationSet:
    """Read AOEF, or the tables of Raven, Audacity or DCASE, from a file or a folder.

    Parameters
    ----------
    label_column
        The column of the classes or, in AOEF, the key of their tags.
    label_map
        A new name for some labels: a dict, or a file of JSON or of two columns.
    classes
        The only classes to score: a list, or a file. A table's other rows are left out.
    durations
        A table of `filename` and `duration`, which PSDS needs. A recording that only it has is
        silent.
    metadata
        A table with a row for each recording, by `filename`, whose other columns can be sliced by.
    """
    root, rename = checked_path(path), renamer(label_map)
    others = [
        Path(one) for one in (durations, metadata, label_map) if isinstance(one, str | os.PathLike)
    ]
    files = without(files_at(root), others) if root.is_dir() else [root]
    wanted = [rename(one) for one in (read_classes(classes) or {}).values()]
    seconds = {} if durations is None else read_durations(checked_path(durations))
    warnings: list[str] = []
    title, description = stem_of(root.resolve() if root.is_dir() else root), ""
    if are_aoef(files):
        documents = [Document(one, "clip_annotations", rename) for one in files]
        clips, truths, tags = _from_aoef(documents, label_column, wanted, warnings)
        title = documents[0].name or title
        description = str(documents[0].data.get("description") or "")
    else:
        clips, truths = _from_tables(files, root, (label_column, rename, wanted), seconds, warnings)
        tags = [Tag(TABLE_KEY, one) for one in wanted]
    if not clips:
        raise InputError(f"{root}: it has no annotated recording")
    recordings = list(dict.fromkeys(clip.recording.path for clip in clips))
    if durations is not None:
        clips = _with_durations(clips, recordings, seconds, durations)
    if metadata is not None:
        rows = read_metadata(checked_path(metadata), recordings, warnings)
        clips = [
            replace(one, metadata={**one.metadata, **rows.get(one.recording.path, {})})
            for one in clips
        ]
    case = EvaluationSet(title if name is None else name, (), description=description, tags=tags)
    origin = Provenance(os.path.abspath(root), tuple(warnings))
    case._content = CaseContent(
        FrozenList(str(one.id) for one in clips), Column.of(clips), truths, origin
    )
    return case


def are_aoef(files: Sequence[Path]) -> bool:
    """Whether the files are AOEF, and not tables."""
    found = [one for one in files if kind_of_file(one) == "json"]
    if 0 < len(found) < len(files):
        raise InputError(
            f"{found[0]}: it is JSON, and {next(one for one in files if one not in found)} is a "
            "table: name one file, or a folder of one kind"
        )
    return bool(found)


def _from_aoef(
    documents: Sequence[Document], key: str | None, wanted: Sequence[str], warnings: list[str]
) -> tuple[list[Clip], Column, list[Tag]]:
    found: dict[Any, tuple[Clip, ClipAnnotation]] = {}
    for place, clip, truth in (one for document in documents for one in document.annotations()):
        if found.setdefault(clip.id, (clip, truth))[1] is not truth:
            raise InputError(
                f"{place} annotates the clip {clip.id} again: keep one annotation of it"
            )
    truths = [truth for _, truth in found.values()]
    tags = [tag for document in documents for tag in document.evaluation_tags()]
    if key is not None or wanted:
        owners: list[Any] = [one for truth in truths for one in (*truth.sound_events, truth)]
        used = list(dict.fromkeys([*tags, *(tag for one in owners for tag in one.tags)]))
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
        tags += [Tag(tags[0].key, one) for one in wanted if all(tag.value != one for tag in tags)]
    warnings += [one for document in documents for one in document.warnings]
    return [clip for clip, _ in found.values()], Column.of(truths), tags


def _from_tables(
    files: Sequence[Path],
    root: Path,
    labelling: tuple[str | None, Rename, Sequence[str]],
    seconds: Mapping[str, float],
    warnings: list[str],
) -> tuple[list[Clip], Column]:
    tables, (column, rename, wanted) = [read_event_table(one, root) for one in files], labelling
    names: dict[str, str] = {}
    for name in (name for table in tables for name in table.recordings):
        names.setdefault(stem(name), name)
    annotated = known_as(list(seconds), list(names.values()))
    if silent := [name for name in seconds if name not in annotated]:
        warnings.append(
            f"{root}: it lacks {counted(len(silent), 'recording')} of the durations table, taken "
            "as "
            f"silent: {listed(silent)}"
        )
        names |= {stem(name): name for name in silent}
    numbers = {key: number for number, key in enumerate(names)}
    placed, blank = Placed(len(names), lambda label: TABLE_KEY), []
    for table, labels in zip(tables, true_labels(tables, column, rename), strict=True):
        warnings += table.sheet.warnings
        clip_of = {name: numbers[stem(name)] for name in table.recordings}
        for event, label in zip(table.events, labels, strict=True):
            if not wanted or label in wanted:
                placed.rows.append((clip_of[event.recording], label, event))
            if not label:
                blank.append(table.place(event.row))
    if unused := sorted(set(wanted) - {label for _, label, _ in placed.rows}):
        warnings.append(f"{root}: it has no event of the classes {listed(unused)}")
    if blank:
        warnings.append(
            f"{blank[0]} has no label, and {counted(len(blank), 'such row')} in all will count for "
            "no class"
        )
    paths = list(names.values())
    clips = [
        Clip(Recording(path), id=own) for path, own in zip(paths, short_ids(paths), strict=True)
    ]
    fields = {
        "sound_events": placed.events(predicted=False),
        "tags": placed.clip_tags(predicted=False),
    }
    return clips, build.objects(ClipAnnotation, fields)


def _with_durations(
    clips: Sequence[Clip], recordings: Sequence[str], seconds: Mapping[str, float], source: StrPath
) -> list[Clip]:
    own = {target: seconds[name] for name, target in known_as(list(seconds), recordings).items()}
    if missing := [name for name in recordings if name not in own]:
        raise InputError(
            f"{source}: it has no duration for {counted(len(missing), 'recording')}: "
            f"{listed(missing)}"
        )
    return [
        replace(one, recording=replace(one.recording, duration=own[one.recording.path]))
        for one in clips
    ]
