"""Tracking datasets, models and metrics, to and from MAITE."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import pytest

import moving_squares
import truthset as ts
from mot_files import score
from moving_squares import FRAMES, Found, Tracker, Video
from peers import peer_python
from support import ROOT
from truthset.annotation import BoundingBox
from truthset.evaluators import TrackingEvaluator
from truthset.formats import TrackedBox, TrackingGroundTruth, TrackingInference, read_mot
from truthset.maite import (
    evaluate,
    from_dataset,
    from_metric,
    load_frames,
    to_dataset,
    to_metric,
    to_model,
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return moving_squares.write(tmp_path_factory.mktemp("squares"))


@pytest.fixture
def case(folder):
    return read_mot(folder / "truth")


@pytest.fixture(scope="module")
def expected(folder):
    metrics = score(folder).metrics
    assert (metrics["id_switches"], metrics["false_positives"]) == (1, 0)
    return pytest.approx(metrics)


class Foreign:
    """Another package's dataset. It has no distractor, and its streams are generators."""

    def __init__(self, case):
        self.metadata = {"id": "foreign", "index2label": {1: "pedestrian"}}
        self.ours, self.decoded = to_dataset(case), 0

    def __len__(self):
        return 1

    def __getitem__(self, index):
        stream, target, _ = self.ours[index]
        frames = [Found(**vars(frame)) for frame in target.frame_tracks]
        metadata = {"id": 7, "width": 96, "height": 64, "time_base": Fraction(1, 25), "size": 9}
        return self.frames(stream), Video(frames), metadata | {"weather": "fog"}

    def frames(self, stream):
        for frame in stream:
            self.decoded += 1
            yield frame


def by_colour(sample):
    """The tracker, as a truthset model."""
    boxes = [
        TrackedBox(box[:2], box[2:], frame.frame_index + 1, track_id)
        for frame in load_frames(sample)
        for found in [Tracker().find(frame)]
        for box, track_id in zip(found.boxes, found.track_ids, strict=True)
    ]
    return TrackingInference(boxes)


def test_a_case_is_a_dataset_whose_frames_are_decoded_only_when_reached(tmp_path):
    case = read_mot(moving_squares.write(tmp_path) / "truth")
    (tmp_path / "truth" / "square" / "img1" / "9.png").write_text("damaged")
    stream, target, metadata = to_dataset(case)[0]
    assert [frame.track_ids.tolist() for frame in target.frame_tracks] == [[1, 2]] * FRAMES
    assert (metadata["width"], metadata["time_base"]) == (96, Fraction(1, 25))
    frames = iter(stream)
    assert next(frames).pixels.shape == (3, 64, 96)
    second = next(frames)
    assert (second.frame_index, second.pts, second.time_s) == (1, 1, 0.04)
    with pytest.raises(ts.TruthsetError, match=r"9\.png: cannot be read"):
        next(frames)
    (tmp_path / "truth" / "square" / "img1" / "9.png").unlink()
    with pytest.raises(ts.TruthsetError, match="has 5 frames, but its annotations are for 6"):
        list(stream)


def test_a_maite_tracker_runs_on_a_case_and_on_its_dataset(case, expected):
    assert evaluate(Tracker(), case).metrics == expected
    assert evaluate(Tracker(), to_dataset(case)).metrics == expected


def test_a_maite_dataset_is_a_case_with_slices_and_no_frame_is_decoded_for_that(case):
    dataset = Foreign(case)
    converted = from_dataset(dataset)
    assert dataset.decoded == 0
    assert to_dataset(converted).get_metadata(0)["time_base"] == Fraction(1, 25)
    model = ts.Model("colours", by_colour, version=1)
    for run in (1, 2):  # The frames may have changed, so nothing is reused.
        metrics = evaluate(model, dataset, store=ts.Store()).where("weather = 'fog'").metrics
        assert (metrics["id_switches"], metrics["false_positives"]) == (1, FRAMES)
        assert dataset.decoded == run * FRAMES


def test_users_own_types_are_filled_from_a_dataset(case):
    @dataclass(frozen=True)
    class Clip(ts.BaseVideo):
        weather: str

    @dataclass(frozen=True)
    class People(ts.GroundTruth):
        people: list[BoundingBox]

    own = from_dataset(Foreign(case), sample_type=Clip, ground_truth_type=People)
    assert (own[0][0].weather, own[0][1].people[2].frame) == ("fog", 2)
    assert evaluate(Tracker(), own).metrics == evaluate(Tracker(), Foreign(case)).metrics


def test_a_maite_metric_is_an_evaluator(case):
    metric = from_metric(to_metric(TrackingEvaluator()))
    assert evaluate(Tracker(), case, metric).score == evaluate(Tracker(), case).score


def test_ignored_objects_are_restored_or_else_warned_of(case, expected):
    dataset = to_dataset(case)
    stream, target, metadata = dataset[0]
    copied, found = Video(list(target.frame_tracks)), Tracker()([stream])
    metric = to_metric(TrackingEvaluator(), dataset=dataset)
    metric.update(found, [copied], [metadata])
    assert metric.compute() == expected
    moved = [replace(frame, boxes=frame.boxes + 1) for frame in target.frame_tracks]
    for changed in copied, replace(target, frame_tracks=moved):
        with pytest.warns(ts.TruthsetWarning, match="lost 6 ignored objects"):
            to_metric(TrackingEvaluator()).update(found, [changed], [metadata])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda frames: frames[1:], "it has 5 frames, but the video has 6"),
        (lambda frames: [replace(one, track_ids=[1]) for one in frames], r"\[0\]: each of its 3"),
        (lambda frames: [replace(one, track_ids=[1, 2, np.nan]) for one in frames], "track_ids"),
        (lambda frames: [replace(one, boxes=-one.boxes) for one in frames], "inverted"),
    ],
)
def test_a_malformed_prediction_is_refused(case, change, message):
    def tracker(batch):
        return [Video(change(Tracker()(batch)[0].frame_tracks))]

    with pytest.raises(ts.TruthsetError, match=message):
        evaluate(tracker, case)


@pytest.mark.full
def test_ours_run_inside_maites_own_evaluate(case, expected):
    from maite.tasks import evaluate as maite_evaluate

    dataset, metric = to_dataset(case), to_metric(TrackingEvaluator(), store=ts.Store())
    ours = to_model(ts.Model("colours", by_colour), dataset, task="tracking")
    wrapped = to_model(ts.maite.from_model(Tracker()), dataset, task="tracking")
    for model in Tracker(), ours, wrapped:
        assert maite_evaluate(model=model, dataset=dataset, metric=metric)[0] == expected
        numbers = maite_evaluate(model=model, dataset=Foreign(case), metric=metric)[0]
        assert (numbers["id_switches"], numbers["false_positives"]) == (1, FRAMES)
    switches = ts.Store().sql("SELECT DISTINCT metrics.frame FROM matches WHERE metrics.switch")
    assert switches.fetchall() == [(4,)]


@pytest.mark.full
def test_a_video_file_gives_its_frames_in_order(case, tmp_path, expected):
    pytest.importorskip("av")
    moving_squares.write_video(tmp_path / "squares.mp4")
    video = ts.Video(str(tmp_path / "squares.mp4"))
    assert [frame.time_s for frame in load_frames(video)] == pytest.approx(np.arange(FRAMES) / 10)
    files = ts.TestCase("files", [(video, case[0][1])], labels=case.labels)
    assert evaluate(Tracker(), files).metrics["idf1"] == expected.expected["idf1"]
    assert to_dataset(files).get_metadata(0)["height"] == 64
    with pytest.raises(ts.TruthsetError, match="not from a start to an end"):
        list(load_frames(replace(video, start=0.2)))


TYPED = """
import maite.protocols.multiobject_tracking as mot
from maite.tasks import evaluate

import truthset as ts
from truthset.evaluators import TrackingEvaluator
from truthset.maite import to_dataset, to_metric, to_model

def check(case: ts.TestCase[ts.Video, ts.GroundTruth], ours: ts.Model) -> None:
    dataset: mot.FieldwiseDataset = to_dataset(case, task="tracking")
    model: mot.Model = to_model(ours, case, task="tracking")
    metric: mot.Metric = to_metric(TrackingEvaluator())
    evaluate(model=model, dataset=dataset, metric=metric)
    wrong: mot.Dataset = to_dataset(case, task="detection")
"""


@pytest.mark.full
def test_the_adapters_pass_pyright_against_maites_protocols(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED)
    command = [sys.executable, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable]
    done = subprocess.run([*command, "typed.py"], capture_output=True, text=True, cwd=tmp_path)
    errors = json.loads(done.stdout[done.stdout.index("{") :])["generalDiagnostics"]
    lines = [TYPED.splitlines()[error["range"]["start"]["line"]].split()[0] for error in errors]
    assert lines == ["wrong:"], errors


@pytest.mark.full
def test_they_also_run_under_maite_0_9(folder, expected):
    program = """
import json, sys, maite, moving_squares, truthset as ts
assert maite.__version__.startswith("0.9.")
case = ts.formats.read_mot(sys.argv[1])
evaluation = ts.maite.evaluate(moving_squares.Tracker(), ts.maite.to_dataset(case))
print(json.dumps(dict(evaluation.metrics)))
"""
    paths = [ROOT / name for name in ("tests", "sdk", "evaluators", "schemas", "native")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, paths))}
    command = [peer_python("checkmaite"), "-c", program, folder / "truth"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == expected


def test_an_object_outside_its_video_is_refused():
    truth = TrackingGroundTruth([TrackedBox((0, 0), (1, 1), 0, 1)])
    with pytest.raises(ts.TruthsetError, match=r"objects\[0\] .* is in frame 0"):
        to_dataset(ts.TestCase("early", [(ts.Video("a.mp4"), truth)]))


def test_videos_with_labels_and_no_tracks_are_still_classified():
    @dataclass(frozen=True)
    class Action(ts.GroundTruth):
        label: str

    case = ts.TestCase("actions", [(ts.Video("a.mp4"), Action("run"))])
    assert type(to_dataset(case)) is ts.maite.ClassificationDataset


def test_augmentations_and_loaders_of_videos_are_refused_before_any_frame_is_read(case):
    dataset = Foreign(case)
    for metric in (None, to_metric(TrackingEvaluator())):
        with pytest.raises(ts.TruthsetError, match=r"for videos, use maite\.tasks\.evaluate"):
            evaluate(Tracker(), dataset, metric, augmentations=[lambda batch: batch])
    with pytest.raises(ts.TruthsetError, match="loader of videos: pass its dataset"):
        evaluate(Tracker(), iter([tuple([part] for part in dataset[0])]))
    assert dataset.decoded == 0
