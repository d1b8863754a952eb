"""Reads a tracker's results in MOTChallenge's format."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.files import StrPath, as_path, stem_of
from truthset._io.spelling import match_spellings, to_nfc
from truthset._io.subsets import reads_for_subsets
from truthset._tasks.tracking.rows import CLASS, CONFIDENCE, Rows, objects_column, read_rows
from truthset._tasks.tracking.truth import folder_name, text_files
from truthset_schemas.cases import TestCase, content_of
from truthset_schemas.columns import build
from truthset_schemas.errors import InputError, UsageError, counted, listed, option, shown
from truthset_schemas.models import PredictionContent, Predictions, predictions_from_content
from truthset_schemas.provenance import Provenance
from truthset_schemas.tracking import TrackingInference

_ADVICE = f". To accept such boxes, give {option('untracked')}"
_SUBFOLDER = "data"  # TrackEval keeps a tracker's files there.


@reads_for_subsets
def read_mot_predictions(
    path: StrPath, case: TestCase[Any, Any], *, untracked: bool = False
) -> Predictions[TrackingInference]:
    """Return a tracker's results for the videos of a test case.

    Parameters
    ----------
    path
        A folder that has `<sequence>.txt` for each video, itself or in its folder `data`. For a
        single video, it may be that file.
    untracked
        Whether to accept the id -1, which becomes a `track_id` of None.

    Raises
    ------
    TruthsetError
        If a video has no file, or a row is malformed, repeats an id within its frame, or lies past
        its video's `frame_count`.
    """
    if not isinstance(case, TestCase) or not len(case):
        raise UsageError(f"read_mot_predictions takes a TestCase of videos, not {shown(case)}")
    root, ids = as_path(path), list(case.sample_ids)
    paths, warnings = _find_files(root, ids)
    files = [
        read_rows(file, getattr(video, "frame_count", None), untracked, _ADVICE)
        for file, video in zip(paths, content_of(case).samples, strict=True)
    ]
    for rows in files:
        warnings += rows.warnings + _check_classes(rows)
    scores = np.concatenate([rows.column(CONFIDENCE, -1) for rows in files])
    inferences = objects_column(
        TrackingInference, files, {"score": build.numbers(scores, scores != -1)}
    )
    origin = Provenance(os.path.abspath(root), tuple(warnings))
    if not root.is_dir():
        name = stem_of(root)
    else:
        name = folder_name(root.absolute().parent if folder_name(root) == _SUBFOLDER else root)
    return predictions_from_content(name, PredictionContent(inferences, ids, origin))


def _find_files(root: Path, ids: list[str]) -> tuple[list[Path], list[str]]:
    """Return each video's file, and any warnings."""
    if root.exists() and not root.is_dir():
        if len(ids) == 1:
            return [root], []
        hint = stem_of(root) if to_nfc(stem_of(root)) in ids else "NAME"
        raise InputError(
            f"{root} is one file, but the ground truth has {counted(len(ids), 'sequence')}: give a "
            f"folder with a file for each, or choose one with sequences (--sequence {hint})"
        )
    files = text_files(root)
    if files.keys().isdisjoint(ids) and (root / _SUBFOLDER).is_dir():
        files = text_files(root / _SUBFOLDER)
    spellings = match_spellings(list(files), ids)
    files = {spellings.get(name, name): file for name, file in files.items()}
    if missing := [name for name in ids if name not in files]:
        raise InputError(
            f"{root}: it has no file for {counted(len(missing), 'sequence')}: "
            f"{listed(f'{name}.txt' for name in missing)}. A tracker that found nothing needs an "
            "empty file. To score only some, choose them with sequences (--sequence)"
        )
    paths = [files.pop(name) for name in ids]
    spare = listed(file.name for file in files.values())
    return paths, [f"{root}: left out {spare}, of no sequence that is scored"] if files else []


def _check_classes(rows: Rows) -> list[str]:
    """Some trackers write a class in the eighth column, where MOT15 has a world coordinate."""
    classes = rows.column(CLASS, -1)
    if (classes != np.floor(classes)).any():
        return []
    advice = "MOTChallenge scores one class: keep only its rows, with -1 in that column"
    rows.refuse(classes > 1, CLASS, f"has the class {{}} in its eighth column, but {advice}")
    is_mixed = (classes == 0).any() and (classes == 1).any()
    return [f"{rows.path}: its eighth column has the classes 0 and 1. {advice}"] * bool(is_mixed)
