"""Reads predictions with rows such as `name confidence x1 y1 x2 y2`, in a file for each image."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from truthset._io.limits import MAX_COORDINATE
from truthset._io.numbers import as_number
from truthset._io.spelling import to_nfc
from truthset._tasks.detection.boxes import Boxes
from truthset._tasks.detection.named_rows import named_rows
from truthset._tasks.detection.reading import Reading
from truthset._tasks.detection.text_rows import refuse_other_format
from truthset._tasks.detection.yolo.fitting import MAX_SAMPLED_IMAGES, Truths
from truthset._tasks.detection.yolo.rows import MAX_FRACTION, Rows, settle_repeats
from truthset_native import FloatGrid
from truthset_schemas.cases import TestCase
from truthset_schemas.errors import InputError, option, shown

BOX_FORMATS = {"xyxy": "x1 y1 x2 y2", "xywh": "left top width height", "cxcywh": "cx cy w h"}


def has_box_rows(files: Iterable[Path]) -> bool:
    """Whether most files begin with a class's name and a box, or with a box in pixels."""
    votes = []
    for file in files:
        for _, _, start, numbers in named_rows(file, 4):
            first = start.replace(",", " ").replace(";", " ").split()
            is_named = bool(first) and math.isnan(as_number(first[0]))
            is_in_pixels = len(first) <= 2 and sum(abs(one) > MAX_FRACTION for one in numbers) > 1
            if len(numbers) == 4 and all(map(math.isfinite, numbers)):
                votes.append(is_named or is_in_pixels)
            break
        if len(votes) == MAX_SAMPLED_IMAGES:
            break
    return 2 * sum(votes) > len(votes)


def read_box_rows(
    files: Mapping[int, Path],
    case: TestCase[Any, Any],
    reading: Reading,
    row_format: str | None,
    confidence: str | None,
) -> tuple[dict[int, Boxes], list[str]]:
    """Return each sample's boxes, and the class names that their `numbers` index."""
    codes: dict[str, int] = {}
    known = set((case.labels or {}).values())
    parsed = [_parse(file, codes, known, confidence == "none") for file in files.values()]
    by_sample = dict(zip(files, settle_repeats(parsed, reading), strict=True))
    tables = {sample: np.reshape(rows.values, (-1, 6)) for sample, rows in by_sample.items()}
    whole = np.concatenate([np.zeros((0, 6)), *tables.values()])
    truths, scales = Truths(case), dict.fromkeys(files, (1, 1))
    if are_fractions := len(whole) and np.abs(whole[:, 2:5]).max() <= MAX_FRACTION:
        scales = truths.sizes(files, reading.path)
    reading.choose("coordinates", "fractions of the image" if are_fractions else "pixels")

    def boxes(sample: int, column: str, form: str) -> Boxes:
        table, is_second = tables[sample], column == "second"
        corners = _corners(table[:, 2:] if is_second else table[:, 1:5], form)
        scores = table[:, 1 if is_second else 5]
        return Boxes(corners * (scales[sample] * 2), table[:, 0].astype(np.int64), scores)

    def count_found(sample: int, column: str, form: str) -> int:
        corners = boxes(sample, column, form).corners
        return truths.count_found(sample, corners[~_is_inverted(corners)])

    sampled = [sample for sample, table in tables.items() if len(table)][:MAX_SAMPLED_IMAGES]
    fits = {
        (column, form): sum(count_found(sample, column, form) for sample in sampled)
        for column in ([confidence] if confidence else _possible_columns(whole))
        for form in ([row_format] if row_format else BOX_FORMATS)
    }
    column, form = _best_fit(fits, reading)
    reading.choose("boxes", BOX_FORMATS[form], "--row-format", assumed=not row_format)
    value = "none, so all are 1" if column == "none" else f"{column} value"
    reading.choose("confidence", value, "--confidence-column", assumed=not confidence)
    images = {sample: boxes(sample, column, form) for sample in files}
    for sample, image in images.items():
        if (inverted := _is_inverted(image.corners)).any():
            raise by_sample[sample].error(
                int(inverted.argmax()),
                f"has a negative width or height, if its box is {BOX_FORMATS[form]}. "
                f"{option('row_format')} says what it is: {', '.join(BOX_FORMATS)}",
            )
    return images, list(codes)


def _parse(file: Path, codes: dict[str, int], known: Collection[str], unscored: bool) -> Rows:
    """Read rows of a class's code and five numbers. Unscored rows get a last one of 1."""
    rows, count = Rows(file, [], []), 4 if unscored else 5
    for number, line, name, values in named_rows(file, count):
        rows.lines.append(number)
        # A name that is unknown and ends in a number has most likely swallowed a column.
        ending, name = name.replace(",", " ").split()[1:][-1:], to_nfc(name)
        has_more = name not in known and any(math.isfinite(as_number(word)) for word in ending)
        is_valid = len(values) == count and all(abs(value) < MAX_COORDINATE for value in values)
        if not name or has_more or not is_valid:
            refuse_other_format(file)
            advice = "a confidence and an upright box. If it has no confidence, give "
            advice = "and an upright box" if unscored else f"{advice}--confidence-column none"
            raise rows.error(-1, f"is {shown(line)}, but should be a class, {advice}")
        rows.values.append([codes.setdefault(name, len(codes)), *values, *[1.0] * unscored])
    return rows


def _corners(boxes: FloatGrid, form: str) -> FloatGrid:
    if form == "xyxy":
        return boxes
    starts = boxes[:, :2] - boxes[:, 2:] / 2 if form == "cxcywh" else boxes[:, :2]
    return np.hstack([starts, starts + boxes[:, 2:]])


def _is_inverted(corners: FloatGrid) -> Any:
    return (corners[:, 2:] < corners[:, :2]).any(axis=1)


def _possible_columns(table: FloatGrid) -> list[str]:
    """The columns whose values are all from 0 to 1, or both if neither's are."""
    columns = {"second": table[:, 1], "last": table[:, 5]}
    fitting = [name for name, values in columns.items() if ((values >= 0) & (values <= 1)).all()]
    return fitting or list(columns)


def _best_fit(fits: Mapping[tuple[str, str], int], reading: Reading) -> tuple[str, str]:
    """The first reading, unless another finds more objects. That must then find far more."""
    best, *others = sorted(fits, key=lambda key: -fits[key])
    if best == next(iter(fits)):
        return best
    first, second = (
        f"{BOX_FORMATS[form]} with the confidence {at}" for at, form in (best, others[0])
    )
    advice = f"give {option('row_format')} and --confidence-column"
    if fits[best] <= 2 * fits[others[0]]:
        raise InputError(f"{reading.path}: its rows may be {first}, or {second}: {advice}")
    reading.warn(
        f"its rows were taken as {first}, which fits the ground truth best. To be sure, {advice}"
    )
    return best
