"""Sides that number their frames differently, which shifts every match."""

from dataclasses import dataclass

import pytest

import truthset as ts
from truthset.annotation import BoundingBox
from truthset.evaluators import TrackingEvaluator
from truthset.formats import TrackedBox, TrackingGroundTruth, TrackingInference

BOX = BoundingBox((0, 0), (9, 9), track_id=1)


@dataclass(frozen=True)
class FromZero(ts.Video):
    first_frame: int = 0


@dataclass(frozen=True)
class Frames(ts.Inference):
    frames: list[list[BoundingBox]]


def boxes(*frames):
    return [TrackedBox((0, 0), (9, 9), frame, 1) for frame in frames]


def mota(video, true_frames, inference):
    case = ts.TestCase("walk", [(video("a.mp4"), TrackingGroundTruth(boxes(*true_frames)))])
    return ts.evaluate(ts.Predictions("m", [inference]), case, TrackingEvaluator()).metrics["mota"]


def test_listed_frames_count_from_the_samples_first_frame():
    assert mota(FromZero, (0, 2), Frames([[BOX], [], [BOX]])) == 1
    assert mota(ts.Video, (1, 3), Frames([[BOX], [], [BOX]])) == 1


def test_a_frame_0_on_one_side_gives_a_warning_unless_the_sample_declares_it():
    late = TrackingInference(boxes(1))
    with pytest.warns(ts.TruthsetWarning, match="in frame 0, but the other side has nothing"):
        assert mota(ts.Video, (0, 1), late) == 0.5
    assert mota(FromZero, (0, 1), late) == 0.5


def test_a_list_that_leaves_out_frames_gives_a_warning():
    with pytest.warns(ts.TruthsetWarning, match="lists 2 frames, .* is in frame 3"):
        assert mota(ts.Video, (1, 3), Frames([[BOX], [BOX]])) == 0
