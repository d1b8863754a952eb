"""Names the values of masks, and refuses masks that do not go together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from truthset_evaluators.segmentation.counting import BACKGROUND, Tally, name_of
from truthset_schemas.errors import InputError, counted, listed

_SIDES = ("true", "predicted")


class Counted(NamedTuple):
    """One sample's pixels by pair of values. Each pair has the true side first."""

    sample_id: str
    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    labels: tuple[Mapping[Any, str], Mapping[Any, str]]
    pairs: Mapping[tuple[int, int], int]


def check_all(
    samples: Sequence[Counted], ignored: int | None, declared: frozenset[str] | None
) -> tuple[list[Tally], list[str]]:
    """Return each sample's pixels by class, and any warnings."""
    _check_sizes(samples)
    tallies = [Tally() for _ in samples]
    strays: dict[tuple[str, Any], dict[str, None]] = {}
    for sample, tally in zip(samples, tallies, strict=True):
        for values, pixels in sample.pairs.items():
            if values[0] == ignored:
                continue
            names = list(map(name_of, values, sample.labels))
            for side, value, name in zip(_SIDES, values, names, strict=True):
                undeclared = declared is not None and name not in declared and name != BACKGROUND
                if value != ignored and (name is None or undeclared):
                    strays.setdefault((side, value if name is None else name), {})[
                        sample.sample_id
                    ] = None
            tally.cells[names[0] or "", None if values[1] == ignored else names[1]] += pixels
    if strays:
        (side, _), ids = next(iter(strays.items()))
        unknown = [what for one, what in strays if one == side]
        raise InputError(
            f"the {side} masks have {listed(unknown)}, which the labels do not name. "
            f"{unknown[0]!r} is in {counted(len(ids), 'sample')}: {listed(ids)}"
        )
    return tallies, _warnings(samples, tallies, ignored)


def _check_sizes(samples: Sequence[Counted]) -> None:
    odd = [one for one in samples if one.shapes[0] != one.shapes[1]]
    if odd:
        sizes = ", ".join(
            f"{one.sample_id!r} "
            f"({' and '.join(f'{width}x{height}' for height, width in one.shapes)})"
            for one in odd[:5]
        )
        raise InputError(
            f"the true and the predicted mask differ in size in {counted(len(odd), 'sample')}: "
            f"{sizes}{', ...' if len(odd) > 5 else ''}"
        )


def _warnings(
    samples: Sequence[Counted], tallies: Sequence[Tally], ignored: int | None
) -> list[str]:
    pairs: Counter[tuple[int, int]] = Counter()
    for sample in samples:
        pairs.update(sample.pairs)
    true, said = ({pair[side] for pair in pairs} for side in (0, 1))
    advice = f"If {ignored} is a class, ignore nothing (ignore_value=None, --ignore-value none)"
    if ignored and ignored in said and said <= {0, ignored} and len(true - {ignored}) <= 2:
        raise InputError(
            f"the predicted masks hold only 0 and {ignored}, which is the value to ignore, and the "
            f"true ones {listed(sorted(true))}. {advice}"
        )
    unnamed = not any(one.labels[0] for one in samples)
    if unnamed and true == {0, 255} and said == {0, 1} and pairs[255, 1] > pairs[0, 1]:
        raise InputError(
            "the true masks hold 0 and 255, and the predicted ones 0 and 1. If 255 and 1 are one "
            "class, ignore nothing and name them alike: --ignore-value none --classes 1=a,255=a"
        )
    notes = []
    if ignored and true == {0, ignored} and len(samples) > 1:
        notes.append(f"the true masks hold only 0 and {ignored}, which is ignored. {advice}")
    cells = {cell for tally in tallies for cell in tally.cells}
    if abstaining := [
        one.sample_id
        for one, tally in zip(samples, tallies, strict=True)
        if any(cell[1] is None for cell in tally.cells)
    ]:
        notes.append(
            f"{ignored}, the value to ignore, is predicted where there is a true class in "
            f"{counted(len(abstaining), 'sample')}, and counts as wrong: {listed(abstaining)}"
        )
    known = {name for one in samples for name in one.labels[0].values()} | {
        cell[0] for cell in cells
    }
    foreign = sorted({cell[1] for cell in cells if cell[1] is not None} - known - {BACKGROUND})
    if foreign and len(samples) > 1:
        notes.append(
            f"the classes {listed(foreign)} are predicted, but no true mask has or names them"
        )
    return notes
