"""soundevent's functions for comparing and matching geometries."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

import numpy as np

from truthset_evaluators.matching import sparse
from truthset_evaluators.sound.settings import FRACTION, MATCHING, NON_NEGATIVE
from truthset_evaluators.sound.shapes import Shapes, affinities, candidates
from truthset_schemas.errors import ParameterError, UsageError, shown
from truthset_schemas.settings import validate_settings
from truthset_schemas.sound.geometry import Geometry


def _as_shapes(caller: str, geometries: Iterable[Any]) -> Shapes:
    items = list(geometries)
    for item in items:
        if not isinstance(item, Geometry) or type(item) is Geometry:
            raise UsageError(f"{caller} takes geometries, such as TimeInterval, not {shown(item)}")
    return Shapes.of(items)


@validate_settings(time_buffer=NON_NEGATIVE, freq_buffer=NON_NEGATIVE)
def compute_affinity(
    geometry1: Geometry, geometry2: Geometry, time_buffer: float = 0.01, freq_buffer: float = 100
) -> float:
    """Intersection over union of two geometries, after adding a buffer around each.

    The buffers are on each side, in seconds and in hertz. Returns the IoU in time if either
    geometry is a time stamp or an interval, and otherwise in area. Raises `TruthsetError` if an
    argument is not a geometry, or a buffer is negative.

    Examples
    --------
    >>> from truthset_schemas.sound.geometry import TimeInterval
    >>> compute_affinity(TimeInterval([1, 2]), TimeInterval([1, 3]), time_buffer=0)
    0.5
    """
    first, second = (
        _as_shapes("compute_affinity", [geometry]).buffered(time_buffer, freq_buffer)
        for geometry in (geometry1, geometry2)
    )
    return float(affinities(first, second)[0])


@validate_settings(
    time_buffer=NON_NEGATIVE,
    freq_buffer=NON_NEGATIVE,
    affinity_threshold=FRACTION,
    matching=MATCHING,
)
def match_geometries(
    source: Sequence[Geometry],
    target: Sequence[Geometry],
    time_buffer: float = 0.01,
    freq_buffer: float = 100,
    affinity_threshold: float = 0,
    *,
    matching: Literal["optimal", "greedy"] = "optimal",
    scores: Sequence[float] | None = None,
) -> Iterator[tuple[int | None, int | None, float]]:
    """Match geometries one to one by `compute_affinity`.

    Returns an iterator of (source index, target index, affinity): every source in order, and then
    the unmatched targets. An unmatched geometry has None for the other index, and the affinity 0.
    Raises `TruthsetError` if an item is not a geometry, or a setting is invalid.

    Parameters
    ----------
    affinity_threshold
        Only pairs whose affinity is strictly above it can match.
    matching
        `optimal` maximises the total affinity. With `greedy`, each source takes its best free
        target, by decreasing `scores` or else in order. Ties go to the first source and target.
    """
    sources, targets = (
        _as_shapes("match_geometries", side).buffered(time_buffer, freq_buffer)
        for side in (source, target)
    )
    n_sources, n_targets = len(sources.starts), len(targets.starts)
    priorities = np.zeros(n_sources) if scores is None else np.asarray(scores, np.float64)
    if priorities.shape != (n_sources,) or np.isnan(priorities).any():
        raise ParameterError("scores", f"cannot be {shown(scores)}: it takes one for each source")
    groups = np.zeros(n_sources, np.int64), np.zeros(n_targets, np.int64)
    rows, columns, ious = candidates(sources, targets, groups, affinity_threshold)
    if matching == "optimal":
        chosen = sparse.optimal(rows, columns, ious, n_sources)
    else:
        chosen = sparse.greedy(rows, columns, ious, priorities)
    affinity = np.append(ious, 0)[chosen].tolist()
    pairs = np.column_stack(sparse.with_unmatched(np.append(columns, -1)[chosen], n_targets))
    return (
        (None, column, 0.0) if row < 0 else (row, None if column < 0 else column, affinity[row])
        for row, column in pairs.tolist()
    )
