"""Numbered tests cover soundevent's faults, as listed in docs/reference/differences.md."""

import itertools
import json
import pickle
import warnings
from dataclasses import dataclass, replace

import pytest

import truthset as ts
from calls import annotation, as_tests, pairs_of, prediction, random_rows, score
from truthset import sound
from truthset.annotation import LabeledTimeSegment, ScoredLabeledTimeSegment
from truthset.formats import read_sound_event_predictions, read_sound_events, write_aoef
from truthset.sound import SoundEventEvaluator, Tag, TimeInterval, match_geometries
from truthset_evaluators.sound.settings import TASKS

TWO = annotation(((1, 2), "a"), ((3, 4), "b"))
RIGHT = ((1, 2), {"a": 0.9}), ((3, 4), {"b": 0.8})
MULTILABEL = "clip_multilabel_classification"


def test_a_worked_case_has_the_cores_types():
    truth = annotation(((1, 2), "a"), ((3, 4), "b"), ((5, 6), "c"))
    found = prediction(
        ((1.1, 2), {"a": 0.7, "b": 0.2}), ((3, 4.2), {"a": 0.5, "b": 0.4}), ((8, 9), {"c": 0.6})
    )
    evaluation = score((truth, found))
    (clip,) = evaluation
    assert [one.score for one in clip.matches] == [0.7, 0.4, 0, 0]
    assert evaluation.score == pytest.approx(0.275)
    names = "accuracy", "balanced_accuracy", "top_3_accuracy", "map", "precision"
    assert [evaluation.metrics[name] for name in names] == pytest.approx(
        [0.25, 0.25, 0.5, 2 / 3, 1 / 3]
    )
    assert (clip.annotations, clip.predictions) == (truth, found)
    assert (clip.matches[1].source, clip.matches[3].target) == (
        found.sound_events[1],
        truth.sound_events[2],
    )
    assert isinstance(clip, sound.ClipEvaluation)
    assert (evaluation.evaluation_task, evaluation.created_on) == (
        "sound_event_detection",
        evaluation.created_at,
    )
    assert [plot.title for plot in evaluation.plots] == ["Confusion matrix", "PSD-ROC"]


def test_1_the_stored_affinity_is_the_real_one():
    pair = annotation(((1, 2), "a")), prediction(((1.99, 9), {"a": 1}))
    assert score(pair)[0].matches[0].affinity == pytest.approx(0.03 / 8.02)
    assert score(pair, affinity_threshold=0.1).metrics["pairs"] == 0
    wrong = score((TWO, prediction(((1, 2), {"b": 0.9}))))[0].matches[0]
    assert (wrong.affinity, wrong.score) == (1, 0)


def test_2_false_alarms_lower_map():
    alarms = [((6, 7), {"a": 1.0})] * 20
    assert score((TWO, prediction(*RIGHT, *alarms))).metrics["map"] == pytest.approx(
        (1 / 21 + 1) / 2
    )


def test_3_predicting_nothing_earns_nothing():
    metrics = score((TWO, prediction()), classes="ab").metrics
    assert (metrics["map"], metrics["top_3_accuracy"]) == (0, 0)


def test_4_a_class_that_never_occurs_is_left_out():
    assert score((TWO, prediction(*RIGHT)), classes="abcd").metrics["map"] == 1


def test_5_a_silent_clip_does_not_lower_the_score():
    evaluation = score((TWO, prediction(*RIGHT)), (annotation(), prediction()))
    assert (evaluation.score, evaluation[1].score) == (pytest.approx(0.85), None)


def test_6_a_clip_with_no_prediction_is_all_missed(tmp_path):
    pairs = [(TWO, prediction(*RIGHT))] * 2
    write_aoef(score(pairs[0]), tmp_path / "one.json")
    case, _ = as_tests(pairs)
    with pytest.warns(ts.TruthsetWarning, match="nothing for 1 clip.*1.wav"):
        evaluation = ts.evaluate(
            read_sound_event_predictions(tmp_path / "one.json", case), case, SoundEventEvaluator()
        )
    assert (evaluation.metrics["misses"], evaluation.metrics["recall"]) == (2, 0.5)


def test_7_multilabel_map_is_the_mean_of_the_classes():
    first = annotation(tags="a"), prediction(tags={"a": 0.9, "b": 0.2})
    second = annotation(tags="b"), prediction(tags={"a": 0.05, "b": 0.1})
    evaluation = score(first, second, task=MULTILABEL)
    assert (evaluation.metrics["map"], evaluation.metrics["jaccard"]) == (0.75, 0.5)
    assert [[match.status for match in one.matches] for one in evaluation] == [
        ["matched"],
        ["false_negative"],
    ]
    assert [one.metrics["average_precision"] for one in evaluation] == [1, 1]


def test_8_wrong_tags_lower_a_multilabel_score():
    def of(**scores):
        return score((annotation(tags="a"), prediction(tags=scores)), task=MULTILABEL).score

    assert of(a=1, b=1, c=1) < 1e-12
    assert of(a=0.9, b=0.2) == pytest.approx(0.72)


def test_9_the_threshold_comes_before_the_assignment():
    sources, targets = (
        list(map(TimeInterval, side)) for side in ([(0, 10), (0, 2.7)], [(0, 6), (5.5, 10)])
    )
    assert list(match_geometries(sources, targets, 0, 0, 0.5)) == [
        (0, 0, 0.6),
        (1, None, 0),
        (None, 1, 0),
    ]


@pytest.mark.parametrize("matching", ["optimal", "greedy"])
def test_10_a_confident_right_prediction_beats_a_doubtful_wrong_one(matching):
    found = prediction(((1, 2), {"b": 0.01}), ((1.05, 2), {"a": 0.99}))
    matches = score((annotation(((1, 2), "a")), found), matching=matching)[0].matches
    assert [(one.status, one.score) for one in matches] == [
        ("false_positive", 0),
        ("matched", 0.99),
    ]


def test_11_the_top_class_is_named_however_low_its_score():
    pair = annotation(tags="a"), prediction(tags={"a": 0.4, "b": 0.1})
    assert score(pair, task="clip_classification").metrics["accuracy"] == 1
    assert (
        score(pair, task="clip_classification", confidence_threshold=0.5).metrics["accuracy"] == 0
    )


def test_12_scores_may_sum_to_more_than_1():
    pairs = (
        (annotation(), prediction(tags={"a": 0.9, "b": 0.8})),
        (annotation(tags="a"), prediction()),
    )
    evaluation = score(*pairs, (annotation(), prediction()), task="clip_classification")
    assert [one.score for one in evaluation] == [0, 0, 1]
    assert evaluation.metrics["accuracy"] == 1 / 3


def test_13_one_class_or_no_annotated_event_will_do():
    assert score((annotation(((1, 2), "a")), prediction(RIGHT[0])), classes="a").metrics["map"] == 1
    metrics = score((annotation(), prediction(*RIGHT))).metrics
    assert [metrics[name] for name in ("false_alarms", "map", "segment_error_rate", "psds")] == [
        2,
        None,
        None,
        None,
    ]
    assert score((annotation(), prediction()), classes=None, window=3).score is None


def test_14_clips_may_have_events_and_events_may_go_unpredicted():
    pair = annotation(((1, 2), "a"), ((3, 4), "b"), tags="a"), prediction(RIGHT[0], tags={"a": 0.7})
    assert score(pair, task="clip_classification").score == 0.7
    events = score(pair, task="sound_event_classification")
    assert [(one.affinity, one.score) for one in events[0].matches] == [(1, 0.9), (0, 0)]


def test_15_unused_evaluation_tags_survive_a_file(tmp_path):
    case, _ = as_tests([(annotation(((1, 2), "a")), prediction())], "abcd")
    write_aoef(case, tmp_path / "set.json")
    assert read_sound_events(tmp_path / "set.json").tags == case.tags


def test_16_terms_and_licences_survive_and_a_dangling_uuid_is_refused(tmp_path):
    term = sound.Term("my:call", "Call", "A kind of call", "urn:call")
    tag, feature = Tag("my:call", "alarm", term=term), sound.Feature("snr", 3, term=term)
    event = sound.SoundEvent(sound.LineString([(1, 5), (2, 9)]), features=[feature])
    truth = sound.ClipAnnotation(sound_events=[sound.SoundEventAnnotation(event, [tag])])
    clip = sound.Clip(sound.Recording("a.wav", license="CC0-1.0"), metadata={"depth": 4})
    write_aoef(
        sound.EvaluationSet("set", [(clip, truth)], tags=[tag]), path := tmp_path / "set.json"
    )
    ((back, again),) = read_sound_events(path)
    assert replace(back, id=None, recording=replace(back.recording, id=None)) == clip
    assert again.sound_events[0].tags == [tag]
    assert replace(again.sound_events[0].sound_event, id=None) == event
    data = json.loads(path.read_text())
    data["data"]["sound_events"] = []
    path.write_text(json.dumps(data))
    with pytest.raises(
        ts.TruthsetError, match=r"sound_event_annotations\[0\].*not in sound_events"
    ):
        read_sound_events(path)


def test_17_greedy_matching_takes_the_same_types():
    truth = annotation(((0, 6), "a"), ((5.5, 10), "a"))
    found = prediction(((0, 2.7), {"a": 0.1}), ((0, 10), {"a": 0.9}))
    assert [
        score((truth, found), matching=one).metrics["pairs"] for one in ("greedy", "optimal")
    ] == [1, 2]
    places = [[one.sound_event.geometry for one in side.sound_events] for side in (found, truth)]
    assert [one[:2] for one in match_geometries(*places, matching="greedy", scores=[0, 1])] == [
        (0, None),
        (1, 0),
        (None, 1),
    ]


def test_sed_evals_traps_are_avoided():
    metrics = score(
        (annotation(((0.6, 2), "a"), ((3, 4), "b")), prediction(((0.8, 2), {"a": 1})))
    ).metrics
    assert (metrics["event_recall"], metrics["event_f1_macro"]) == (0.5, 0.5)
    pair = annotation(((0.3, 0.6), "a")), prediction(((0.31, 0.59), {"a": 1}))
    assert score(pair, segment_length=0.1).metrics["segment_f1"] == 1


def test_overlapping_detections_cover_a_moment_once():
    truth = annotation(((0, 6), "a"), ((4, 10), "a"))
    assert score((truth, prediction(*[((0, 3), {"a": 1})] * 3))).metrics["intersection_f1"] == 0
    found = prediction(((0, 3), {"a": 0.9}), ((2, 5), {"a": 0.4}))
    assert [
        score((truth, found), confidence_threshold=one).metrics["intersection_f1"]
        for one in (0.4, 0.5)
    ] == [1, 0]
    assert score((truth, found), duration=None).metrics["psds"] is None


def test_one_window_may_cover_many_calls():
    truth = annotation(*(((start, start + 0.1), "a") for start in (0, 1, 2, 6)), ((2.5, 3.5), "b"))
    found = prediction(((0, 3), {"a": 0.9, "b": 0.3}), ((3, 6), {"a": 0.95}))
    evaluation = score((truth, found), window=3)
    names = "window_precision", "window_recall", "window_call_recall", "window_map"
    assert [evaluation.metrics[name] for name in names] == pytest.approx([2 / 3, 0.5, 0.8, 0.375])
    assert evaluation.labels["b"]["window_f1"] == pytest.approx(2 / 3)
    overlapping = (
        annotation(((3.5, 4), "a")),
        prediction(((1.5, 4.5), {"a": 1}), ((3, 6), {"a": 1})),
    )
    assert score(overlapping, window=3, window_hop=1.5).metrics["window_f1"] == 1


@pytest.mark.parametrize(("task", "classes"), list(itertools.product(TASKS, ["abc", None])))
def test_a_slice_equals_its_clips_alone_also_from_a_store(task, classes, tmp_path):
    pairs = [
        (
            replace(truth, tags=[one.tags[0] for one in truth.sound_events[::2]]),
            replace(
                found,
                tags=[one.tags[0] for one in found.sound_events],
                sound_events=[
                    *found.sound_events,
                    *prediction(
                        *((one.sound_event.geometry, {"a": 0.5}) for one in truth.sound_events[:1])
                    ).sound_events,
                ],
            ),
        )
        for truth, found in pairs_of(*random_rows(3))
    ]
    options = {
        "task": task,
        "classes": classes,
        "window": 2,
        "confidence_threshold": 0.3,
        "max_efpr": 900,
    }
    fresh = score(*pairs, store=tmp_path, **options)
    stored = ts.Store(tmp_path).evaluation(fresh.id)
    assert list(stored) == list(fresh)
    for whole, site in itertools.product((fresh, stored), range(3)):
        part, alone = whole.by("site")[site], score(*pairs[site::3], **options)
        assert (part.score, part.metrics, part.labels) == (alone.score, alone.metrics, alone.labels)
        assert part.plots == alone.plots
    evaluator = SoundEventEvaluator(**fresh.configuration)
    assert evaluator.aggregate(list(fresh)[::3]) == pytest.approx(dict(fresh.by("site")[0].metrics))


@dataclass(frozen=True)
class Call(sound.SoundEventAnnotation):
    loudness: float


@dataclass(frozen=True)
class Marks(ts.GroundTruth):
    calls: list[Call] | list[LabeledTimeSegment]


@dataclass(frozen=True)
class Found(ts.Inference):
    calls: list[ScoredLabeledTimeSegment]


@pytest.mark.parametrize(
    "call",
    [
        Call(sound.SoundEvent(TimeInterval([1, 2])), [Tag("x", "a")], 3),
        LabeledTimeSegment(1, 2, "a"),
    ],
)
def test_users_own_types_and_time_segments_are_scored(call):
    case = ts.TestCase("own", [(ts.Audio("a.wav"), Marks([call]))])
    found = ts.Predictions("own", [Found([ScoredLabeledTimeSegment(1, 2, "a", 0.5)])])
    evaluation = ts.evaluate(found, case, SoundEventEvaluator())
    assert (evaluation.score, evaluation.metrics["event_f1"], evaluation[0].matches[0].target) == (
        0.5,
        1,
        call,
    )


def test_every_geometry_survives_json_pickle_and_a_store(tmp_path):
    ring = [(1, 5), (2, 5), (2, 900)]
    places = [
        sound.TimeStamp(1),
        TimeInterval([1, 2]),
        sound.BoundingBox([1, 5, 2, 9]),
        sound.Point([1, 5]),
        sound.LineString(ring),
        sound.MultiPoint(ring),
        sound.Polygon([ring]),
        sound.MultiLineString([ring]),
        sound.MultiPolygon([[ring]]),
    ]
    truth = annotation(*((one, "a") for one in places))
    assert (
        sound.ClipAnnotation.from_json(truth.to_json())
        == truth
        == pickle.loads(pickle.dumps(truth))
    )
    evaluation = score((truth, prediction(*((one, {"a": 1}) for one in places))), store=tmp_path)
    assert evaluation.metrics["mean_affinity"] == pytest.approx(1)
    assert ts.Store(tmp_path).evaluation(evaluation.id)[0].ground_truth == truth
    assert ts.Store(tmp_path).sql("SELECT len(ground_truth.sound_events) FROM samples").fetchall()[
        0
    ] == (9,)


def test_bad_values_are_refused():
    for make, message in [
        (lambda: TimeInterval([2, 1]), r"TimeInterval.coordinates cannot be \(2.0, 1.0\)"),
        (lambda: sound.Polygon([[(0, 0)]]), "three or more points"),
        (lambda: sound.compute_affinity((1, 2), (1, 2)), "takes geometries"),
        (lambda: SoundEventEvaluator("detection"), "task cannot be 'detection'"),
        (lambda: SoundEventEvaluator(collar=-1), "collar cannot be -1"),
        (lambda: SoundEventEvaluator(window=3, window_hop=4), "window_hop cannot be 4"),
        (lambda: sound.EvaluationSet("set", [], tags=["a"]), "a list of Tag"),
        (
            lambda: score((annotation(((0, 1e12), "a")), prediction()), window=1, duration=None),
            "in seconds",
        ),
    ]:
        with pytest.raises(ts.TruthsetError, match=message):
            make()


def test_a_call_heard_as_a_species_outside_the_set_is_not_found():
    wren, call = sound.Tag("species", "Wren"), sound.SoundEvent(sound.TimeInterval([1, 2]))
    truth = sound.ClipAnnotation(sound_events=[sound.SoundEventAnnotation(call, [wren])])
    clip = sound.Clip(sound.Recording("dawn.wav", duration=9))
    survey = sound.EvaluationSet("survey", [(clip, truth)], tags=[wren])

    def hearing(species):
        tags = [sound.PredictedTag(sound.Tag("species", species), 0.8)]
        heard = sound.ClipPrediction(sound_events=[sound.SoundEventPrediction(call, 0.9, tags)])
        return ts.evaluate(ts.Predictions(species, [heard]), survey, sound.SoundEventEvaluator())

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ts.TruthsetWarning)
        comparison = ts.analysis.compare(hearing("Wren"), hearing("Emu"), draws=20)
    assert [one.label for one in comparison.broken_objects] == ["Wren"]
