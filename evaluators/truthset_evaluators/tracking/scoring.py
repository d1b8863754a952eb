"""CLEAR, identity and HOTA matching of the objects of one class in one video, as in TrackEval."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from truthset_evaluators.matching import sparse
from truthset_evaluators.tracking.assignment import assign, assign_continuing
from truthset_evaluators.tracking.overlaps import EPSILON, Overlaps
from truthset_native import Bools, Floats, Ints

ALPHAS = np.arange(0.05, 0.99, 0.05)  # The overlaps at which HOTA is computed.
_EXCUSING_OVERLAP = 0.5
_MOSTLY_TRACKED, _MOSTLY_LOST = 0.8, 0.2


def excused_pairs(overlaps: Overlaps, ignored: Bools, crowds: Bools) -> tuple[Ints, Ints, Floats]:
    """Return the predictions that lie on ignored objects or crowds, those, and the overlaps.

    Predictions are assigned to all true objects, so one that fits a counted object better is kept.
    """
    close = overlaps.reaching(_EXCUSING_OVERLAP - EPSILON)
    on_crowd = crowds[close.targets]
    excused = np.zeros(len(close), np.bool_)
    if on_crowd.any() or ignored[close.targets].any():
        singles = close.among(np.ones(len(close.source_frames), np.bool_), ~crowds)
        chosen = np.flatnonzero(~on_crowd)[assign(singles, singles.values)]
        excused[chosen] = ignored[close.targets[chosen]]
        rest = np.flatnonzero(on_crowd & ~np.isin(close.sources, close.sources[chosen]))
        excused[rest[np.unique(close.sources[rest], return_index=True)[1]]] = True
    return close.sources[excused], close.targets[excused], close.values[excused]


class TrackMatching:
    """Matches the counted objects. Their tracks are numbered from 0, without gaps.

    Attributes
    ----------
    sources, targets, values
        CLEAR's matches and their overlaps, in order of true track and then of frame.
    switched_from
        For a match that is an identity switch, the object's previous prediction. Otherwise -1.
    resumes
        Whether a match follows a gap in its object's matches, which is a fragmentation.
    """

    def __init__(
        self, overlaps: Overlaps, source_tracks: Ints, target_tracks: Ints, threshold: float
    ) -> None:
        self._overlaps, self._threshold = overlaps, threshold
        self._source_tracks, self._target_tracks = source_tracks, target_tracks
        self._source_lengths = np.bincount(source_tracks)
        self._target_lengths = np.bincount(target_tracks)

        close = overlaps.reaching(threshold - EPSILON)
        steps = self._steps[close.frames]
        links = self._links(close)
        order = np.argsort(links, kind="stable")
        continues = (np.diff(links[order]) == 0) & (np.diff(steps[order]) == 1)
        previous = np.full(len(close), -1)
        previous[order[1:][continues]] = order[:-1][continues]
        chosen = np.flatnonzero(assign_continuing(close, previous))

        chosen = chosen[np.argsort(target_tracks[close.targets[chosen]], kind="stable")]
        self.sources, self.targets = close.sources[chosen], close.targets[chosen]
        self.values = close.values[chosen]
        follows = np.diff(target_tracks[self.targets], prepend=-1) == 0
        switches = follows & (np.diff(source_tracks[self.sources], prepend=-1) != 0)
        self.switched_from = np.where(switches, np.roll(self.sources, 1), -1)
        self.resumes = follows & (np.diff(steps[chosen], prepend=0) > 1)

    @cached_property
    def _steps(self) -> Ints:
        """Number the frames that have objects on both sides. The others interrupt no track."""
        overlaps = self._overlaps
        has_sources, has_targets = (
            np.bincount(frames, minlength=overlaps.frame_count) > 0
            for frames in (overlaps.source_frames, overlaps.target_frames)
        )
        return np.cumsum(has_sources & has_targets)

    def _links(self, pairs: Overlaps) -> Ints:
        """A number for each pair's two tracks, which sorts by the true one."""
        true, predicted = self._target_tracks[pairs.targets], self._source_tracks[pairs.sources]
        return true * len(self._source_lengths) + predicted

    def totals(self) -> dict[str, Any]:
        """The counts and sums that add up over videos, and from which every metric follows."""
        lengths = self._target_lengths
        found = np.bincount(self._target_tracks[self.targets], minlength=len(lengths)) / lengths
        return {
            "true_boxes": len(self._target_tracks),
            "predicted_boxes": len(self._source_tracks),
            "true_tracks": len(lengths),
            "matches": len(self.values),
            "overlap": float(self.values.sum()),
            "id_switches": int((self.switched_from >= 0).sum()),
            "fragmentations": int(self.resumes.sum()),
            "mostly_tracked": int((found > _MOSTLY_TRACKED).sum()),
            "mostly_lost": int((found < _MOSTLY_LOST).sum()),
            "id_matches": self._identity_matches(),
            **self._hota_totals(),
        }

    def _identity_matches(self) -> int:
        """The frames that the best one-to-one pairing of whole tracks gets right."""
        close = self._overlaps.reaching(self._threshold)  # TrackEval has no slack here.
        links, frames = np.unique(self._links(close), return_counts=True)
        if not len(links):
            return 0
        true, predicted = np.divmod(links, len(self._source_lengths))
        chosen = sparse.optimal(
            true, predicted, frames.astype(np.float64), len(self._target_lengths)
        )
        return int(frames[chosen[chosen >= 0]].sum())

    def _hota_totals(self) -> dict[str, list[float]]:
        """At each alpha: the matches, their total overlap, and their total association."""
        pairs, values = self._overlaps, self._overlaps.values
        links, link_of = np.unique(self._links(pairs), return_inverse=True)
        true, predicted = np.divmod(links, max(len(self._source_lengths), 1))
        lengths = self._target_lengths[true] + self._source_lengths[predicted]
        rivals = sum(np.bincount(side, values)[side] for side in (pairs.sources, pairs.targets))
        shared = np.bincount(link_of, values / (rivals - values))
        chosen = assign(pairs, (shared / (lengths - shared))[link_of] * values)

        # A match counts at the first `levels` alphas.
        values, width = values[chosen], len(ALPHAS) + 1
        levels = np.searchsorted(ALPHAS - EPSILON, values, side="right")
        counts = np.bincount(link_of[chosen] * width + levels, minlength=len(links) * width)
        matches = _above(counts.reshape(-1, width))
        return {
            "hota_matches": matches.sum(axis=0).tolist(),
            "hota_overlap": _above(np.bincount(levels, values, width) * 1.0).tolist(),
            "hota_association": (matches**2 / (lengths[:, None] - matches)).sum(axis=0).tolist(),
        }


def _above(by_level: Any) -> Any:
    """For each alpha, the total of the levels above it."""
    return np.cumsum(by_level[..., :0:-1], axis=-1)[..., ::-1]
