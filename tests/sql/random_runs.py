"""Small random inputs for every task, with many ties and many undefined metrics."""

import dataclasses
import math
from dataclasses import dataclass, field

import custom_runs
import numpy as np
from custom_runs import pick

import truthset as ts
from truthset import annotation as shapes
from truthset import sound
from truthset.evaluators import (
    ClassificationEvaluator,
    DetectionEvaluator,
    NoveltyEvaluator,
    PanopticEvaluator,
    SceneGraphEvaluator,
    SegmentationEvaluator,
    SoundEventEvaluator,
    SpanEvaluator,
    TranscriptEvaluator,
)
from truthset.formats import TranscriptGroundTruth, TranscriptInference
from truthset.scene_graph import Relation, SceneGraph, SceneGraphPrediction
from truthset_schemas.novelty import NoveltyGroundTruth, NoveltyInference

COUNT = 16
NAMES = ["cat", "Cat's", "émeu", "7"]


@dataclass(frozen=True)
class Item(ts.TestSample):
    id: int
    round: int = 0
    metadata: ts.Metadata = field(default_factory=dict)


def _type(name, base, **fields):
    return dataclasses.make_dataclass(name, fields.items(), bases=(base,), frozen=True)


def _types(name, true, predicted, field="objects"):
    """The classes of a ground truth and an inference that have one field each."""
    return (
        _type(f"True{name}", ts.GroundTruth, **{field: true}),
        _type(f"Found{name}", ts.Inference, **{field: predicted}),
    )


Boxes, FoundBoxes = _types(
    "Boxes",
    list[shapes.BoundingBox | shapes.LabeledBoundingBox],
    list[shapes.ScoredBoundingBox | shapes.ScoredLabeledBoundingBox],
)
Shapes, FoundShapes = _types("Shapes", list[shapes.Annotation], list[shapes.Annotation])
Mask, FoundMask = _types("Mask", shapes.LabelMap, shapes.LabelMap)
Name, FoundName = _types("Name", str, str | None, "label")
Tags, Scores = _types("Tags", list[str], list[shapes.ScoredClassificationLabel], "labels")
Probability = _type("Probability", ts.Inference, score=float)
Seed = _type("Seed", ts.Inference, seed=int)


def some(random, most):
    return range(random.integers(most + 1))


def tied_score(random):
    return int(random.integers(0, 5)) / 4


def _boxes(random, names=NAMES):
    true, found = [], []
    for _ in some(random, 4):
        corner, label = random.integers(0, 60, 2), pick(random, names)
        end, flags = corner + random.integers(10, 130, 2), random.random(2) < 0.1
        true.append(_box(corner, end, label, crowd=bool(flags[0]), ignore=bool(flags[1])))
        for _ in some(random, 2):
            said = label if random.random() < 0.8 else pick(random, names)
            found.append(_box(corner, end + random.integers(0, 20, 2), said, tied_score(random)))
    found += [_box((300, 0), (340, 40), pick(random, names), 0.5) for _ in some(random, 1)]
    return Boxes(true), FoundBoxes(found)


def _partly_labelled(random):
    return _boxes(random, [*NAMES, None])


def _box(corner, end, label, *score, **flags):
    kind = f"{'Scored' * bool(score)}{'Labeled' * bool(label)}BoundingBox"
    return getattr(shapes, kind)(corner, end, *filter(None, [label]), *score, **flags)


def _crowded(random):
    """An image with more predictions of one class than a byte can rank."""
    truth, found = _boxes(random)
    if random.random() < 0.2:
        alarms = [_box((300, 0), (340, 40), "cat", 0.6)] * 270
        return truth, FoundBoxes([*alarms, *found.objects])
    return truth, found


def _redrawn(random, draw):
    truth, found = _boxes(random)
    return (
        Shapes([draw(box, "Labeled") for box in truth.objects]),
        FoundShapes([draw(box, "ScoredLabeled", box.score) for box in found.objects]),
    )


def _pose(box, kind, *score):
    points, area = [box.top_left, box.bottom_right], box.width * box.height
    return getattr(shapes, f"{kind}Keypoints")(points, box.label, *score, extras={"area": area})


def _polygon(box, kind, *score):
    (left, top), (right, bottom) = box.top_left, box.bottom_right
    points = [(left, top), (right, top), (right, bottom)]
    return getattr(shapes, f"{kind}Polygon")(points, box.label, *score)


def _gap(source, target):
    return math.dist(source.bottom_right, target.bottom_right)


def _classes(random, names):
    scores = [shapes.ScoredClassificationLabel(name, tied_score(random)) for name in names]
    return Name(pick(random, names)), Scores(scores)


def _stated_classes(random):
    said = pick(random, [*NAMES, None])
    return Name(pick(random, NAMES[:3])), FoundName(said)


def _tags(random):
    true = [name for name in NAMES if random.random() < 0.25]
    return Tags(true), _classes(random, NAMES)[1]


def _masks(random):
    true = random.choice([0, 1, 2, 255][random.integers(4) :], (3, 4))
    said = np.where(random.random(true.shape) < 0.6, true % 255, random.integers(5))
    return Mask(shapes.LabelMap.from_array(true)), FoundMask(shapes.LabelMap.from_array(said))


def _panoptic(random):
    true = random.integers(0, 4, (2, 3)).repeat(2, axis=1)
    said = np.where(random.random(true.shape) < 0.8, true, random.integers(0, 5, true.shape))
    labels = [pick(random, NAMES) for _ in range(5)]

    def segments(ids, crowd):
        masks = ((ids == n, labels[n], n == crowd) for n in np.unique(ids[ids > 0]))
        return [shapes.LabeledMask.from_array(m, label=name, crowd=bool(c)) for m, name, c in masks]

    return Shapes(segments(true, random.integers(9))), FoundShapes(segments(said, 0))


def _spans(random):
    def spans():
        starts = random.integers(3, size=random.integers(4)).tolist()
        ends = (("text", at, at + 1, pick(random, NAMES[:3])) for at in starts)
        return [shapes.LabeledTextSegment(*one, ignore=random.random() < 0.1) for one in ends]

    return Shapes(spans()), FoundShapes(spans())


def _transcripts(random):
    true, heard = (" ".join(pick(random, NAMES) for _ in some(random, 3)) for _ in range(2))
    return TranscriptGroundTruth(true), TranscriptInference(heard)


def _scored_tags(random):
    """The class `x` is not among the test case's."""
    return [
        sound.PredictedTag(sound.Tag("species", name), tied_score(random))
        for name in "abcx"
        if random.random() < 0.4
    ]


def _true_tags(random):
    return [sound.Tag("species", name) for name in "abc" if random.random() < 0.35]


def _events(random):
    """An event's own score is unrelated to its tags'."""
    events = [sound.SoundEvent(sound.TimeInterval((2 * at, 2 * at + 1))) for at in range(4)]
    true, found = ([event for event in events if random.random() < 0.5] for _ in range(2))
    return (
        sound.ClipAnnotation(
            sound_events=[sound.SoundEventAnnotation(one, _true_tags(random)) for one in true],
            tags=_true_tags(random),
        ),
        sound.ClipPrediction(
            sound_events=[
                sound.SoundEventPrediction(one, tied_score(random), _scored_tags(random))
                for one in found
            ],
            tags=_scored_tags(random),
        ),
    )


def _segments(random):
    true = [shapes.LabeledTimeSegment(at, at + 1, pick(random, "abc")) for at in some(random, 3)]
    found = [
        shapes.ScoredLabeledTimeSegment(at, at + 0.7, pick(random, "abc"), tied_score(random))
        for at in some(random, 3)
    ]
    return Shapes(true), FoundShapes(found)


def _graphs(random):
    boxes = [shapes.LabeledBoundingBox((50 * at, 0), (50 * at + 40, 90), "on") for at in range(3)]

    def relations(most):
        ends = (random.permutation(3)[:2].tolist() for _ in some(random, most))
        return [Relation(*pair, pick(random, ["on", "near"])) for pair in ends]

    found = [*boxes[:2], pick(random, [boxes[2], _box((500, 0), (510, 9), "on")])]
    unconstrained = relations(9) if random.random() < 0.5 else None
    return (
        SceneGraph(boxes, relations(5)),
        SceneGraphPrediction(found, relations(9), ng_triplets=unconstrained),
    )


def _stream(random):
    truth = NoveltyGroundTruth(random.random() < 0.35, int(random.integers(-1, 4)))
    scores = [pick(random, [0.0, 0.175, 0.3, 0.5, 0.95]) for _ in range(4)]
    clusters = random.random(3).tolist() if random.random() < 0.7 else None
    return truth, NoveltyInference(pick(random, [0.0, 0.3, 0.5, 0.9]), scores, clusters)


def _detections_only(random):
    truth, answer = _stream(random)
    return truth, NoveltyInference(answer.detection)


def _seed(random):
    return ts.GroundTruth(), Seed(int(random.integers(2**32)))


_OVERLAPS = np.linspace(0.1, 0.9, 17)
_AREAS = {"all": (200, 1e10), "tiny": (0, 900), "mid": (500, 5000), "huge": (1e6, "inf")}
_BASELINE = {"m_acc/pre_top1": 0.4, "m_acc/pre_top3": None}
_SCORED = r"roc_auc.*|average_precision.*|calibration_error"
_BINARY = rf"{_SCORED}|equal_error_rate|fnmr_at_.*"
_SOUND = r"map|window_map|top_3_accuracy|psds.?"

# For each kind of run: a maker of one sample, the evaluator, and a pattern of the metrics that may
# be absent. A class's metric is written as `name of a class`.
KINDS = {
    "boxes": (_boxes, DetectionEvaluator(), ""),
    "boxes, 68 lanes": (
        _boxes,
        DetectionEvaluator(thresholds=_OVERLAPS, area_ranges=_AREAS, confidence_threshold=0.75),
        "",
    ),
    "boxes, no labels": (lambda random: _boxes(random, [None]), DetectionEvaluator(), ""),
    "boxes, one class": (
        _partly_labelled,
        DetectionEvaluator(thresholds=[0.6], max_detections=[1, 2], by_label=False),
        "",
    ),
    "boxes, crowded": (_crowded, DetectionEvaluator(max_detections=[20, 271, 300]), ""),
    "masks": (lambda random: _redrawn(random, _polygon), DetectionEvaluator("mask"), ""),
    "keypoints": (
        lambda random: _redrawn(random, _pose),
        DetectionEvaluator("keypoints", sigmas=[0.1, 0.1], max_detections=[1, 20]),
        "",
    ),
    "distance": (_boxes, DetectionEvaluator(distance=_gap, thresholds=[0.5, 8, 1e10]), ""),
    "affinity": (
        _boxes,
        DetectionEvaluator(affinity=lambda *pair: 9 - _gap(*pair), thresholds=[-9, 1e-5, 3]),
        "",
    ),
    "affinity to 1": (
        _boxes,
        DetectionEvaluator(affinity=lambda *pair: 1 / (1 + _gap(*pair)), thresholds=[0.07, 1 / 3]),
        "",
    ),
    "multiclass": (
        lambda random: _classes(random, NAMES),
        ClassificationEvaluator(top_k=[1, 2]),
        _SCORED,
    ),
    "multiclass, no scores": (_stated_classes, ClassificationEvaluator(top_k=2), ""),
    "binary": (
        lambda random: _classes(random, ["No", "Yes"]),
        ClassificationEvaluator(top_k=1),
        rf"{_BINARY}|top_1_accuracy",
    ),
    "binary, one score": (
        lambda random: (Name(pick(random, ["ham", "spam"])), Probability(tied_score(random))),
        ClassificationEvaluator(positive_label="ham", threshold=0.75),
        _BINARY,
    ),
    "multilabel": (_tags, ClassificationEvaluator(threshold=1), _SCORED),
    "segmentation": (_masks, SegmentationEvaluator(), ""),
    "panoptic": (_panoptic, PanopticEvaluator(stuff=NAMES[:2]), ""),
    "panoptic, no stuff": (_panoptic, PanopticEvaluator(), ""),
    "spans": (_spans, SpanEvaluator(), ""),
    "transcripts": (_transcripts, TranscriptEvaluator(), ""),
    "sound events": (_events, SoundEventEvaluator(window=1.5, window_hop=0.5), _SOUND),
    "sound events, threshold": (
        _events,
        SoundEventEvaluator(confidence_threshold=0.5, families=["event"]),
        _SOUND,
    ),
    "sound segments": (
        _segments,
        SoundEventEvaluator(confidence_threshold=0.5, segment_length=0.3, collar=0.6),
        _SOUND,
    ),
    "sound event classes": (
        _events,
        SoundEventEvaluator("sound_event_classification", confidence_threshold=0.75),
        _SOUND,
    ),
    "sound clips": (
        _events,
        SoundEventEvaluator("clip_classification", confidence_threshold=0.5),
        _SOUND,
    ),
    "sound tags": (_events, SoundEventEvaluator("clip_multilabel_classification"), _SOUND),
    "scene graphs": (
        _graphs,
        SceneGraphEvaluator(k=[1, 3], relative_k=[0.5, 2], graph_constraint=True),
        r"PRank|mNgR@.*|mR@inf|ngR@.*|(pr@.*|R@inf) of a class",
    ),
    "novelty": (_stream, NoveltyEvaluator(baseline=_BASELINE), ""),
    "novelty, detection only": (_detections_only, NoveltyEvaluator(baseline=_BASELINE), ""),
    "default means": (_seed, custom_runs.Means(), ""),
    "sample measures": (_seed, custom_runs.OverSamples(), ""),
    "match measures": (_partly_labelled, custom_runs.OverMatches(), ""),
    "subclass": (_boxes, custom_runs.Extended(), ""),
    "subclass, own aggregate": (_boxes, custom_runs.OwnAggregate(), "map"),
    "subclass, own labels": (_boxes, custom_runs.OwnLabels(), r".* of a class"),
    "subclass, own states": (_boxes, custom_runs.Replaced(), "map"),
    "subclass, unchanged": (_stated_classes, custom_runs.Renamed(), ""),
    "subclass, other metrics": (_stream, custom_runs.Reworded(), ".*"),
    "subclass, other matches": (_stated_classes, custom_runs.Relabelled(), ".*"),
}


def evaluate(kind, seed, store=None, count=COUNT):
    """Evaluate random samples. Each has a list of `parts`, which may be empty or repeat an item."""
    make, evaluator, _ = KINDS[kind]
    random = np.random.default_rng([seed, *kind.encode()])
    truths, answers = zip(*(make(random) for _ in range(count)), strict=True)
    samples = [
        Item(row, row // 7, {"parts": [int(random.integers(6) ** 2 // 6) for _ in some(random, 2)]})
        for row in range(count)
    ]
    labels = {f"species={name}": name for name in "abc"} if make is _events else None
    case = ts.TestCase(f"{kind} {seed}", zip(samples, truths, strict=True), labels=labels)
    return ts.evaluate(ts.Predictions(kind, answers), case, evaluator, store=store)
