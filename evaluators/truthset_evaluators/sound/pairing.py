"""Rules for pairing sources with targets, given the pairs that are allowed.

Those are sorted by source. Each rule returns the pair that each source takes, or -1.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import numpy as np

from truthset_evaluators.matching.sparse import greedy, optimal
from truthset_evaluators.sound.settings import checked_choice, checked_number
from truthset_evaluators.sound.shapes import Shapes, affinities, candidates
from truthset_schemas.errors import InputError, UsageError, shown
from truthset_schemas.sound.geometry import Geometry


def _grown(owner: str, geometries: Any, time: float, frequency: float) -> Shapes:
    given = list(geometries)
    for one in given:
        if not isinstance(one, Geometry) or type(one) is Geometry:
            raise UsageError(f"{owner} takes geometries, such as TimeInterval, not {shown(one)}")
    return Shapes.of(given).grown(
        checked_number(owner, "time_buffer", time), checked_number(owner, "freq_buffer", frequency)
    )


def compute_affinity(
    geometry1: Geometry, geometry2: Geometry, time_buffer: float = 0.01, freq_buffer: float = 100
) -> float:
    """Return the intersection over union of two geometries, once both are grown by the buffers.

    It is that of their times if either is a stamp or an interval, and otherwise of their areas.

    Examples
    --------
    >>> from truthset_schemas.sound.geometry import TimeInterval
    >>> compute_affinity(TimeInterval([1, 2]), TimeInterval([1, 3]), time_buffer=0)
    0.5
    """
    one, other = (
        _grown("compute_affinity", [given], time_buffer, freq_buffer)
        for given in (geometry1, geometry2)
    )
    return float(affinities(one, other)[0])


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
    """Pair geometries one to one, and give `(source index, target index, affinity)` for each.

    One that is left alone has None for its partner, and the affinity 0.

    Parameters
    ----------
    affinity_threshold
        Only pairs whose affinity is above it are considered.
    matching
        `optimal` makes the summed affinity greatest. With `greedy`, each source takes its best free
        target, from the highest of `scores` down, or else in order.
    """
    owner = "match_geometries"
    shapes = [_grown(owner, side, time_buffer, freq_buffer) for side in (source, target)]
    count, others = (len(side.starts) for side in shapes)
    threshold = checked_number(owner, "affinity_threshold", affinity_threshold, most=1)
    ranks = np.zeros(count) if scores is None else np.asarray(scores, np.float64)
    if ranks.shape != (count,) or np.isnan(ranks).any():
        raise InputError(f"{owner}: scores cannot be {shown(scores)}: it takes one for each source")
    groups = np.zeros(count, np.int64), np.zeros(others, np.int64)
    rows, columns, found = candidates(shapes[0], shapes[1], groups, threshold)
    if checked_choice(owner, "matching", matching, ("optimal", "greedy")) == "optimal":
        chosen = optimal(rows, columns, found, count)
    else:
        chosen = greedy(rows, columns, found, ranks)
    triples: list[tuple[int | None, int | None, float]] = [
        (row, None, 0.0) if pair < 0 else (row, int(columns[pair]), float(found[pair]))
        for row, pair in enumerate(chosen.tolist())
    ]
    alone = np.setdiff1d(np.arange(others), columns[chosen[chosen >= 0]])
    return iter(triples + [(None, column, 0.0) for column in alone.tolist()])
