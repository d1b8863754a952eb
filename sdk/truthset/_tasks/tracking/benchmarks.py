"""MOTChallenge's benchmarks, which differ in the true objects that they count."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from truthset._io.tables.rows import first_true
from truthset._tasks.tracking.rows import CLASS, CONFIDENCE, VISIBILITY, Rows
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.errors import InputError, ParameterError, listed, option, shown
from truthset_schemas.provenance import ReaderChoice

CLASSES = {
    1: "pedestrian",
    2: "person_on_vehicle",
    3: "car",
    4: "bicycle",
    5: "motorbike",
    6: "non_mot_vehicle",
    7: "static_person",
    8: "distractor",
    9: "occluder",
    10: "occluder_on_ground",
    11: "occluder_full",
    12: "reflection",
    13: "crowd",
}
PEDESTRIAN, _VEHICLE = 1, 6
# The classes on which a prediction is excused. MOT15's files have no classes.
_DISTRACTORS = {
    "MOT15": (),
    "MOT16": (2, 7, 8, 12),
    "MOT17": (2, 7, 8, 12),
    "MOT20": (2, _VEHICLE, 7, 8, 12),
}
_MOT15_COLUMNS = 10


def as_benchmark(given: object) -> str | None:
    """Validate the name of a benchmark, which may be in lower case."""
    if given is None or str(given).upper() in _DISTRACTORS:
        return None if given is None else str(given).upper()
    raise ParameterError("benchmark", f"cannot be {shown(given)}: it takes {listed(_DISTRACTORS)}")


def choose_benchmark(
    given: str | None, names: Sequence[str], files: Sequence[Rows]
) -> tuple[ReaderChoice, list[str]]:
    """Return the benchmark, and a warning if it is a guess that another would score differently."""

    def choice(benchmark: str, assumed: bool) -> ReaderChoice:
        return ReaderChoice("benchmark", benchmark, "--benchmark", assumed=assumed)

    if given is not None:
        return choice(given, False), []
    named = {(re.match(r"MOT(15|16|17|20)(?!\d)", name.upper()) or [None])[0] for name in names}
    filled = [rows for rows in files if len(rows)]
    with_classes = [rows for rows in filled if _has_classes(rows)]
    if 0 < len(with_classes) < len(filled):
        plain = next(rows for rows in filled if not _has_classes(rows))
        raise InputError(
            f"{with_classes[0].path} has classes in its eighth column, but {plain.path} does not: "
            f"score them apart, or give {option('benchmark')} MOT15 to count every class"
        )
    if not with_classes:
        doubts = [
            f"{rows.path}: scored as MOT15, so every object counts, though its eighth column may "
            f"have classes. Say which with {option('benchmark')}"
            for rows in filled
            if len(values := np.unique(rows.column(CLASS, -1))) > 1 and not (values % 1).any()
        ]
        return choice("MOT15", True), doubts[:1]
    if len(named) == 1 and (name := named.pop()) not in (None, "MOT15"):
        return choice(str(name), False), []
    return choice("MOT17", True), [*filter(None, map(_doubt, with_classes))][:1]


def _has_classes(rows: Rows) -> bool:
    """Whether the eighth column has classes, and neither -1 nor MOT15's world coordinates."""
    classes = rows.column(CLASS, -1)
    if rows.values.shape[1] >= _MOT15_COLUMNS:
        return bool(np.isin(classes, list(CLASSES)).all())
    return bool((classes != -1).any())


def _doubt(rows: Rows) -> str | None:
    """Say why the rules of MOT17 may be the wrong ones for a file, if they change anything."""
    classes, advice = rows.column(CLASS, PEDESTRIAN), f"Say which with {option('benchmark')}"
    is_flagged = rows.column(CONFIDENCE, 1) != 0
    # MOTChallenge flags all but pedestrians with 0, so these classes may mean something else.
    if (row := first_true((classes != PEDESTRIAN) & is_flagged)) is not None:
        other = "MOT15 would count it"
        if (vehicle := first_true(classes == _VEHICLE)) is not None:
            other += (
                f", and MOT20 would excuse predictions on class 6, as in row {rows.lines[vehicle]}"
            )
    elif (row := first_true(classes == _VEHICLE)) is not None:
        other = "MOT20 would excuse predictions on it"
    else:
        return None
    return (
        f"{rows.path}: scored as MOT17, which counts only class 1. Row {rows.lines[row]} has class "
        f"{classes[row]:.0f}: {other}. {advice}"
    )


def benchmark_fields(benchmark: str, files: Sequence[Rows]) -> dict[str, Column]:
    """The fields of all the files' boxes that say how a benchmark treats them."""
    for rows in files:
        flags = rows.column(CONFIDENCE, 1)
        problem = "has the flag {}, but it takes 0 or 1. Are these predictions?"
        rows.refuse(flags != np.floor(flags), CONFIDENCE, problem)
    is_flagged = np.concatenate([rows.column(CONFIDENCE, 1) != 0 for rows in files])
    if benchmark == "MOT15":
        return {"excluded": build.numbers(~is_flagged)}
    for rows in files:
        rows.refuse(
            ~np.isin(rows.column(CLASS, -1), list(CLASSES)),
            CLASS,
            f"has {'the class {}' if rows.values.shape[1] > CLASS else 'no class'}, but "
            f"{benchmark}'s are 1 to {len(CLASSES)}. To count every object whatever its class, "
            f"give {option('benchmark')} MOT15",
        )
    classes = np.concatenate([rows.column(CLASS, -1) for rows in files]).astype(np.int64)
    visibility = np.concatenate([rows.column(VISIBILITY, -1) for rows in files])
    is_distractor = np.isin(classes, _DISTRACTORS[benchmark])
    return {
        "ignore": build.numbers(is_distractor),
        "label": build.coded_texts(classes - 1, list(CLASSES.values())),
        "visibility": build.numbers(visibility, visibility >= 0),
        "excluded": build.numbers(~(is_distractor | (is_flagged & (classes == PEDESTRIAN)))),
    }
