"""Reads SAIL-ON's result files as inferences."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.files import StrPath, as_path, read_string, stem_of
from truthset._io.folders import files_under
from truthset._io.spelling import to_nfc
from truthset._io.subsets import reads_for_subsets
from truthset._tasks.novelty.answers import (
    CHARACTERIZATION,
    DETECTION,
    KINDS,
    Answers,
    parse_answers,
    parse_result_type,
)
from truthset_schemas.cases import TestCase
from truthset_schemas.columns import arrays, build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.joining import concatenate
from truthset_schemas.errors import InputError, UsageError, listed, memory_errors, shown
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.novelty import NoveltyInference
from truthset_schemas.provenance import Provenance, ReaderChoice


@memory_errors("reading files")
@reads_for_subsets
def read_sail_on_predictions(
    files: StrPath | Mapping[str, StrPath], case: TestCase[Any, Any], *, name: str | None = None
) -> Predictions[NoveltyInference]:
    """Read an agent's results for a whole SAIL-ON test. Rows are joined by id.

    Returns a `NoveltyInference` for each sample of `case`. Raises `TruthsetError` if a file is
    malformed, or its ids are not those of `case`.

    Parameters
    ----------
    files
        A file for each type of result, or a folder that holds `[<session>.]<test>_<type>.csv`.
        The types are `detection`, `classification`, `characterization` and `transcription`. In a
        dict, any other is an annotation.
    """
    if not isinstance(case, TestCase):
        raise UsageError(f"case cannot be {shown(case)}: it takes what read_sail_on returns")
    if isinstance(files, Mapping):
        paths = {parse_result_type(kind): as_path(path) for kind, path in files.items()}
    else:
        paths = _find_result_files(as_path(files), case.name)
    if not paths:
        raise InputError(f"{shown(files)} has no results, such as {case.name}_detection.csv")
    answers, warnings = {}, []
    for kind, path in paths.items():
        text, file_warnings = read_string(path)
        whole = kind != CHARACTERIZATION
        answers[kind] = [
            parse_answers(text, kind, case.sample_ids, str(path), case.name, whole=whole)
        ]
        warnings += file_warnings
    folder = next(iter(paths.values())).absolute().parent
    choices = [
        *(
            ReaderChoice(f"{kind} file", shown(path.name), assumed=False)
            for kind, path in paths.items()
        ),
        ReaderChoice("pairing", "by the id in the first column", assumed=False),
    ]
    origin = Provenance(str(folder), tuple(warnings), choices=tuple(choices))
    content = PredictionContent(inferences_of(answers, len(case)), case.sample_ids, origin)
    return predictions_from_content(stem_of(folder) if name is None else name, content)


def _find_result_files(folder: Path, test: str) -> dict[str, Path]:
    pattern = re.compile(
        rf"(.*\.)?{re.escape(test)}_({'|'.join(KINDS)})\.csv(\.gz)?", re.IGNORECASE
    )
    files = files_under(folder, (".csv", ".gz"))
    results = {path: match for path in files if (match := pattern.fullmatch(to_nfc(path.name)))}
    paths = {match[2].lower(): path for path, match in results.items()}
    runs = {(path.parent, match[1]) for path, match in results.items()}
    if len(paths) < len(results) or len(runs) > 1:
        names = [path.name for path in results]
        raise InputError(
            f"{folder}: it holds several runs of {test}, in {listed(names)}: name each file, in "
            "a dict by type"
        )
    return paths


def inferences_of(answers: Mapping[str, Sequence[Answers]], count: int) -> Column:
    """A `NoveltyInference` for each row of a test, from the parts of each type of result."""
    fields: dict[str, Column] = {}
    annotations: dict[str, Column] = {}
    for kind, parts in sorted(answers.items()):
        rows = np.concatenate([part.rows for part in parts])
        places = np.full(count, -1)
        places[rows] = np.arange(len(rows))
        values = concatenate([part.values for part in parts])
        if (places != np.arange(count)).any():
            values = Column(values.array.take(arrays.to_arrow(places, places >= 0)), values.layout)
        if kind == DETECTION:
            items, offsets = values.items()
            scores, has_second = arrays.to_numpy(items.array), np.diff(offsets) > 1
            fields[DETECTION] = build.numbers(scores[offsets[:-1]])
            if has_second.any():
                fields["novelty"] = build.numbers(scores[offsets[1:] - 1], has_second)
        else:
            (fields if kind in KINDS else annotations)[kind] = values
    if annotations:
        fields["annotations"] = build.records(annotations, count)
    return build.objects(NoveltyInference, fields)
