"""The metrics and matches of tracking, on built-in types and on users' own."""

import json
import math
from dataclasses import dataclass, replace

import pytest

import truthset as ts
from mot_files import score, write_random
from support import SHARED, needs_shared
from truthset import analysis
from truthset.annotation import BoundingBox
from truthset.evaluators import TrackingEvaluator
from truthset.formats import TrackedBox, TrackingGroundTruth, TrackingInference
from truthset.matching import iou


def box(frame, track_id, left=0, label=None, **fields):
    return TrackedBox((left, 0), (left + 10, 10), frame, track_id, label, **fields)


def evaluate(videos, store=None, **settings):
    """Each video is a ground truth and an inference, or two lists of boxes."""
    truths, found = (
        [cls(side) if isinstance(side, list) else side for side in sides]
        for cls, sides in zip(
            (TrackingGroundTruth, TrackingInference), zip(*videos, strict=True), strict=True
        )
    )
    case = ts.TestCase("videos", [(ts.Video(f"{at}.mp4"), one) for at, one in enumerate(truths)])
    predictions = ts.Predictions("tracker", found)
    return ts.evaluate(predictions, case, TrackingEvaluator(**settings), store=store)


@needs_shared
@pytest.mark.parametrize("name", ["tud", "mot17-synthetic"])
def test_the_public_files_give_trackevals_numbers(name):
    folder = SHARED / "data" / "tracking" / name
    expected = json.loads((folder / "expected.json").read_text())
    evaluation = score(folder, expected["benchmark"])
    parts = {None: evaluation, **evaluation.by("id")}
    for sequence, numbers in {None: expected["combined"], **expected["sequences"]}.items():
        metrics = parts[sequence].metrics
        assert {key: metrics[key] for key in numbers} == pytest.approx(numbers, abs=1e-12)
    counts = expected["peer_counts"]["combined"]
    statuses = dict(evaluation.sql("SELECT status, count(*) FROM matches GROUP BY ALL").fetchall())
    assert [statuses[key] for key in ("matched", "false_positive", "false_negative")] == [
        counts[key] for key in ("CLR_TP", "CLR_FP", "CLR_FN")
    ]


def test_each_switch_and_fragmentation_is_a_match_in_sql():
    truth = [box(frame, 1) for frame in range(1, 6)]
    found = [box(1, 7), box(2, 7), box(3, 9, left=50), box(4, 8), box(5, 8)]
    evaluation = evaluate([(truth, found)])
    query = """SELECT metrics.frame, metrics.target_track, metrics.switched_from,
        metrics.source_track, metrics.fragmentation FROM matches WHERE metrics.switch"""
    assert evaluation.sql(query).fetchall() == [(4, 1, 7, 8, True)]
    assert evaluation.metrics["mota"] == pytest.approx(1 - 3 / 5)
    assert evaluation.metrics["idf1"] == pytest.approx(2 * 2 / 10)
    assert evaluation.metrics["hota"] == pytest.approx(math.sqrt(4 / 6 * 2 / 5))
    assert [kind.count for kind in analysis.error_types(evaluation).values()] == [1, 1, 1]


def test_a_match_is_kept_from_a_closer_rival_even_across_an_empty_frame():
    truth = [box(frame, 1) for frame in (1, 2, 3)]
    metrics = evaluate([(truth, [box(1, 7), box(3, 7, left=2), box(3, 8)])]).metrics
    assert (metrics["id_switches"], metrics["fragmentations"]) == (0, 0)


def test_ignored_objects_excuse_predictions_and_excluded_ones_do_not():
    crowd = TrackedBox((100, 0), (200, 50), 1, None, crowd=True)
    truth = [box(1, 1), box(1, 2, 30, ignore=True), box(1, 3, 60, excluded=True), crowd]
    found = [box(1, at, left) for at, left in enumerate([0, 30, 60, 110, 150])]
    statuses = {
        match.source.track_id: match.status
        for match in evaluate([(truth, found)])[0].matches
        if match.source
    }
    assert statuses == {0: "matched", 1: "ignored", 2: "false_positive", 3: "ignored", 4: "ignored"}


@pytest.mark.parametrize(
    ("truth", "found", "defined"),
    [
        ([], [], {}),
        ([], [box(1, 1)], {"hota": 0, "det_a": 0, "idf1": 0, "false_positives": 1}),
        (
            [box(1, 1)],
            [],
            dict.fromkeys(["hota", "det_a", "mota", "idf1", "mostly_tracked"], 0)
            | {"mostly_lost": 1, "false_negatives": 1},
        ),
    ],
)
def test_undefined_metrics_are_none(truth, found, defined):
    counts = ["id_switches", "fragmentations", "false_positives", "false_negatives"]
    metrics = evaluate([(truth, found)]).metrics
    numbers = {name: value for name, value in metrics.items() if value is not None}
    assert numbers == dict.fromkeys(counts, 0) | defined


def test_untracked_boxes_join_no_track():
    videos = [([box(1, 1), box(2, 1), box(3, 1)], [box(1, 5), box(2, -1), box(3, None)])]
    with pytest.warns(ts.TruthsetWarning, match=r"2 objects with no track_id.*objects\[1\]"):
        assert evaluate(videos).metrics["id_switches"] == 2
    assert evaluate(videos, untracked="separate").metrics["idf1"] == pytest.approx(1 / 3)
    assert evaluate(videos, untracked="ignore").metrics["idf1"] == pytest.approx(1 / 2)


def test_classes_are_scored_apart_unless_that_is_turned_off():
    truth = [box(1, 1, 0, "car"), box(1, 2, 50, "bus")]
    found = [box(1, 1, 0, "car"), box(1, 2, 50, "car")]
    evaluation = evaluate([(truth, found)])
    assert {name: row["mota"] for name, row in evaluation.labels.items()} == {"bus": 0, "car": 0}
    assert (evaluation.metrics["idf1"], evaluation.labels["car"]["support"]) == (0.5, 1)
    pooled = evaluate([(truth, found)], by_label=False)
    assert (pooled.metrics["mota"], pooled.labels) == (1, {})
    with pytest.warns(ts.TruthsetWarning, match="only one side has labels"):
        evaluate([(truth, [box(1, 1)])])
    with pytest.warns(ts.TruthsetWarning, match="'van' is not among the true ones"):
        evaluate([(truth, [box(1, 1, 0, "van")])])


@dataclass(frozen=True)
class Sighting(ts.DataObject):
    box: BoundingBox
    frame: int
    track_id: str


@dataclass(frozen=True)
class Still(ts.DataObject):
    boxes: list[BoundingBox]


@dataclass(frozen=True)
class Track(ts.DataObject):
    track_id: int
    boxes: list[BoundingBox]


@dataclass(frozen=True)
class Wrapped(ts.Inference):
    sightings: list[Sighting]


@dataclass(frozen=True)
class ByFrame(ts.Inference):
    frames: list[Still]


@dataclass(frozen=True)
class AsLists(ts.Inference):
    frames: list[list[BoundingBox]]


@dataclass(frozen=True)
class ByTrack(ts.Inference):
    tracks: list[Track]


def plain(one, *names):
    extras = {name: getattr(one, name) for name in names}
    return BoundingBox(one.top_left, one.bottom_right, **extras)


def by_frame(boxes):
    frames = range(1, max((one.frame for one in boxes), default=0) + 1)
    return [[plain(one, "track_id") for one in boxes if one.frame == frame] for frame in frames]


OWN_TYPES = {
    "wrapped": lambda boxes: Wrapped(
        [Sighting(plain(one), one.frame, f"#{one.track_id}") for one in boxes]
    ),
    "by frame": lambda boxes: ByFrame(list(map(Still, by_frame(boxes)))),
    "as lists": lambda boxes: AsLists(by_frame(boxes)),
    "by track": lambda boxes: ByTrack(
        [
            Track(key, [plain(one, "frame") for one in boxes if one.track_id == key])
            for key in sorted({one.track_id for one in boxes})
        ]
    ),
}


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    """Sorted by track, so that every arrangement has a frame's boxes in the same order."""
    evaluation = score(write_random(tmp_path_factory.mktemp("mot"), 3, "MOT17"), "MOT17")
    pairs = [
        (one.ground_truth, sorted(one.inference.objects, key=lambda box: box.track_id))
        for one in evaluation
    ]
    return [*pairs, (pairs[0][0], [])]


@pytest.mark.parametrize("kind", OWN_TYPES)
def test_users_own_types_give_the_same_results(kind, videos):
    own = [(truth, OWN_TYPES[kind](found)) for truth, found in videos]
    expected, evaluation = evaluate(videos), evaluate(own, store=ts.Store())
    assert evaluation.metrics == pytest.approx(expected.metrics)
    stored = ts.Store().evaluation(evaluation.id)[0].matches
    corners = [
        match.source and getattr(match.source, "box", match.source).top_left for match in stored
    ]
    assert corners == [match.source and match.source.top_left for match in expected[0].matches]
    assert evaluate(own[-1:]).metrics == evaluate(videos[-1:]).metrics


def test_an_affinity_function_replaces_iou_and_is_not_needed_for_slices(videos):
    evaluation = evaluate(videos, store=ts.Store(), affinity=lambda a, b: iou(a, b))
    assert evaluation.metrics == pytest.approx(evaluate(videos).metrics)
    stored = ts.Store().evaluation(evaluation.id).where("locator = '0.mp4'")
    assert stored.metrics == pytest.approx(evaluate(videos[:1]).metrics)
    with pytest.raises(ts.TruthsetError, match="HOTA needs one from 0 to 1"):
        evaluate(videos, affinity=lambda a, b: 2.0)


def test_the_truth_is_a_perfect_prediction_and_renaming_ids_changes_nothing(videos):
    counted = [one for one in videos[0][0].objects if not (one.ignore or one.excluded)]
    metrics = evaluate([(counted, counted)]).metrics
    assert [metrics[name] for name in ("hota", "mota", "idf1")] == pytest.approx([1, 1, 1])
    renamed = [
        (truth, [replace(one, track_id=1000 - one.track_id) for one in found])
        for truth, found in videos
    ]
    assert evaluate(renamed).metrics == pytest.approx(evaluate(videos).metrics)


@pytest.mark.parametrize(
    ("found", "message"),
    [
        (
            [box(1, 4), box(1, 4, 50)],
            r"objects\[1\] of video .* track_id 4, which another .* frame 1",
        ),
        ([box(1, 4, 0, "car"), box(2, 4)], r"objects\[1\] of video .* has no label"),
        (ByTrack([Track(1, [plain(box(1, 1))])]), r"tracks\[0\].boxes\[0\] .* no whole number"),
        (AsLists([[plain(box(1, 1))]]), "no list of objects with a `track_id`"),
    ],
)
def test_bad_objects_are_refused_by_their_place(found, message):
    with pytest.raises(ts.TruthsetError, match=message):
        evaluate([([box(1, 1, 0, "car")], found)])
