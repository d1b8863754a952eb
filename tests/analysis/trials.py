"""Models whose true quality is known, and a small evaluation of every task."""

import math
from dataclasses import dataclass, field

import numpy as np

import calls
import truthset as ts
from support import CountError, Detections, Labels, WorstCountError, highway
from truthset import formats
from truthset.annotation import (
    ClassificationLabel,
    LabeledBoundingBox,
    LabeledMask,
    LabeledTextSegment,
    LabelMap,
    ScoredClassificationLabel,
    ScoredLabeledBoundingBox,
    ScoredLabeledBoundingBox3D,
    ScoredLabeledRotatedBox,
)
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
from truthset.formats import TrackedBox, TrackingGroundTruth, TrackingInference
from truthset.measures import F1, AveragePrecision, Mean, Precision, Quantile, Ratio, Recall, Sum
from truthset.scene_graph import Relation, SceneGraph, SceneGraphPrediction
from truthset_schemas.novelty import NoveltyGroundTruth, NoveltyInference


@dataclass(frozen=True)
class Item(ts.TestSample):
    id: int
    metadata: ts.Metadata = field(default_factory=dict)


@dataclass(frozen=True)
class Truth(ts.GroundTruth):
    label: ClassificationLabel


@dataclass(frozen=True)
class Guess(ts.Inference):
    label: ClassificationLabel


@dataclass(frozen=True)
class Truths(ts.GroundTruth):
    labels: list[ClassificationLabel]


@dataclass(frozen=True)
class Scores(ts.Inference):
    labels: list[ScoredClassificationLabel]


@dataclass(frozen=True)
class Painted(ts.GroundTruth):
    mask: LabelMap


@dataclass(frozen=True)
class Sketched(ts.Inference):
    mask: LabelMap


@dataclass(frozen=True)
class Shapes(ts.GroundTruth):
    objects: list[ts.DataObject]


@dataclass(frozen=True)
class FoundShapes(ts.Inference):
    objects: list[ts.DataObject]


@dataclass(frozen=True)
class Amount(ts.Inference):
    value: float


class Losses(ts.Evaluator):
    score_metric = "loss"
    measures = {"loss": Mean("loss", lower_is_better=True)}

    def evaluate_sample(self, sample, ground_truth, inference):
        return ts.SampleResult(metrics={"loss": inference.value})


def items(count, fields, ids=None):
    columns = {name: np.asarray(values).tolist() for name, values in fields.items()}
    return [
        Item(own, {name: values[row] for name, values in columns.items()})
        for row, own in enumerate(range(count) if ids is None else ids)
    ]


def scored(truths, found, evaluator, *, name="model", ids=None, labels=None, store=None, **fields):
    pairs = zip(items(len(truths), fields, ids), truths, strict=True)
    case = ts.TestCase("trial", pairs, labels=labels)
    return ts.evaluate(ts.Predictions(name, found), case, evaluator, store=store)


CAT, DOG = ClassificationLabel("cat"), ClassificationLabel("dog")


def classified(right, *, ids=None, **options):
    """Samples of even id are cats, and the others dogs."""
    ids = range(len(right)) if ids is None else ids
    truths, guesses = [Truth(CAT), Truth(DOG)], [Guess(CAT), Guess(DOG)]
    found = [guesses[(own + (not one)) % 2] for own, one in zip(ids, right, strict=True)]
    labels = [truths[own % 2] for own in ids]
    return scored(labels, found, ClassificationEvaluator(), ids=ids, **options)


def with_losses(losses, **options):
    found = [Amount(float(one)) for one in losses]
    return scored([ts.GroundTruth()] * len(found), found, Losses(), **options)


def detected(random, recalls, classes=4, most_found=None, **options):
    """Each image's objects are found with its own chance, loosely, among false alarms."""
    truths, found = [], []
    for recall in recalls:
        names = [f"class-{one}" for one in random.integers(0, classes, random.integers(1, 6))]
        true = [
            LabeledBoundingBox((100 * at, 0), (100 * at + 50, 50), name)
            for at, name in enumerate(names)
        ]
        boxes = [
            ScoredLabeledBoundingBox(
                one.top_left,
                (one.bottom_right[0], 50 + 30 * random.random()),
                one.label,
                random.beta(3, 2),
            )
            for one in true[:most_found]
            if random.random() < recall
        ]
        boxes += [
            ScoredLabeledBoundingBox((0, 200), (50, 250), f"class-{one}", random.beta(2, 3))
            for one in random.integers(0, classes, 2)
        ]
        truths.append(Labels(true))
        found.append(Detections(boxes))
    return scored(truths, found, DetectionEvaluator(), **options)


def _detection(seed, evaluator):
    """Its scores tie within and across images."""
    case, found = highway(COUNT, 3)
    random = np.random.default_rng(seed)
    found = [Detections([box for box in one.objects if random.random() < 0.8]) for one in found]
    return [truth for _, truth in case], found, evaluator


def _turned(seed, evaluator):
    """The same boxes, each turned by its own angle, and as solids for 3D."""

    def turn(box):
        center, size = np.add(box.top_left, box.bottom_right) / 2, (box.width, box.height)
        fields = {"label": box.label, "score": getattr(box, "score", 1)}
        if evaluator.configuration["geometry"] == "rotated":
            return ScoredLabeledRotatedBox.from_center(center, size, degrees=box.width, **fields)
        return ScoredLabeledBoundingBox3D(
            (*center, 0), (*size, 2), (0, 0, box.width / 60), **fields
        )

    truths, found, _ = _detection(seed, evaluator)
    truths = [Shapes(list(map(turn, one.objects))) for one in truths]
    return truths, [FoundShapes(list(map(turn, one.objects))) for one in found], evaluator


def _classification(seed, names, multilabel=False):
    truth, random = np.random.default_rng(99), np.random.default_rng(seed)
    labels = [ClassificationLabel(name) for name in names]
    if multilabel:
        truths = [Truths([one for one in labels if truth.random() < 0.4]) for _ in range(COUNT)]
    else:
        truths = [Truth(labels[truth.integers(len(labels))]) for _ in range(COUNT)]
    found = [
        Scores([ScoredClassificationLabel(name, random.integers(1, 6) / 6) for name in names])
        for _ in truths
    ]
    return truths, found, ClassificationEvaluator(top_k=None if multilabel else 2)


def _segmentation(seed):
    truth, random = np.random.default_rng(99), np.random.default_rng(seed)
    masks = [truth.integers(0, 2 + n % 3, (4, 5)) for n in range(COUNT)]
    found = [np.where(random.random(one.shape) < 0.6, one, random.integers(4)) for one in masks]
    return (
        [Painted(LabelMap.from_array(one)) for one in masks],
        [Sketched(LabelMap.from_array(one)) for one in found],
        SegmentationEvaluator(),
    )


def _panoptic(seed):
    truth, random = np.random.default_rng(99), np.random.default_rng(seed)
    true = [truth.integers(0, 3 + n % 3, (4, 5)) for n in range(COUNT)]
    found = [np.where(random.random(ids.shape) < 0.7, ids, random.integers(4)) for ids in true]

    def masks(ids):
        return [LabeledMask.from_array(ids == n, label="abcd"[n - 1]) for n in set(ids[ids > 0])]

    truths = [formats.PanopticGroundTruth(masks(ids), ["a"]) for ids in true]
    return truths, [formats.PanopticInference(masks(ids)) for ids in found], PanopticEvaluator()


def _spans(seed):
    def spans(random):
        labels = random.choice(list("abc"), random.integers(4)).tolist()
        return [LabeledTextSegment("text", at, at + 1, name) for at, name in enumerate(labels)]

    truth, random = np.random.default_rng(99), np.random.default_rng(seed)
    truths = [formats.SpanGroundTruth(spans(truth)) for _ in range(COUNT)]
    return truths, [formats.SpanInference(spans(random)) for _ in truths], SpanEvaluator()


def _transcripts(seed):
    def text(random):
        return " ".join(random.choice(["call", "me", "back"], random.integers(5)))

    truth, random = np.random.default_rng(99), np.random.default_rng(seed)
    truths = [formats.TranscriptGroundTruth(text(truth)) for _ in range(COUNT)]
    heard = [formats.TranscriptInference(text(random)) for _ in truths]
    return truths, heard, TranscriptEvaluator()


def _sound(seed, task, **options):
    true, found = calls.random_rows(5, COUNT)
    random = np.random.default_rng(seed)
    if task == "sound_event_classification":
        found = [(*row[:3], str(random.choice(list("abc"))), 0.5) for row in true]
    pairs = calls.pairs_of(true, [row for row in found if random.random() < 0.8], COUNT)
    if task.startswith("clip"):
        pairs = [
            (
                calls.annotation(tags="abc"[n % 3 : n % 3 + 1 + ("multi" in task)]),
                calls.prediction(
                    tags={
                        name: random.integers(1, 4) / 9 * (1 + ("multi" in task)) for name in "abc"
                    }
                ),
            )
            for n in range(COUNT)
        ]
    return *map(list, zip(*pairs, strict=True)), SoundEventEvaluator(task, **options)


def _scene_graph(seed):
    truth, random = np.random.default_rng(99), np.random.default_rng(seed)
    boxes = [LabeledBoundingBox((50 * at, 0), (50 * at + 40, 90), "thing") for at in range(4)]
    names, truths, found = ["on", "near", "under"], [], []
    for _ in range(COUNT):
        own = [Relation(at, at + 1, names[truth.integers(3)]) for at in range(truth.integers(4))]
        said = [Relation(at, at + 1, names[random.integers(3)]) for at in range(3)]
        truths.append(SceneGraph(boxes, own))
        found.append(SceneGraphPrediction(boxes, said))
    return truths, found, SceneGraphEvaluator(k=(1, 50))


def _tracking(seed):
    def boxes(random):
        return [
            TrackedBox((50 * at, 0), (50 * at + width, 9), frame, at + 3 * (width > 20), "aba"[at])
            for frame in range(1, 5)
            for at, width in enumerate(random.integers(5, 25, random.integers(1, 4)).tolist())
        ]

    truth, random = np.random.default_rng(99), np.random.default_rng(seed)
    truths = [TrackingGroundTruth(boxes(truth)) for _ in range(COUNT)]
    return (
        truths,
        [TrackingInference(boxes(random)) for _ in truths],
        ts.evaluators.TrackingEvaluator(),
    )


def _novelty(seed):
    random = np.random.default_rng(seed)
    truths = [NoveltyGroundTruth(n > 8 and n % 2 == 1, n % 3) for n in range(COUNT)]
    found = [NoveltyInference(random.random(), random.dirichlet([1] * 4).tolist()) for _ in truths]
    return truths, found, NoveltyEvaluator()


class Counting:
    """A MAITE metric."""

    metadata = {"id": "counting"}

    def reset(self):
        self.found = self.true = 0

    def update(self, preds, targets, metadata):
        self.found += sum(len(one.labels) for one in preds)
        self.true += sum(len(one.labels) for one in targets)

    def compute(self):
        return {"share": self.found / max(self.true, 1), "found": self.found}


class Halved(DetectionEvaluator):
    def aggregate(self, results):
        return {name: value and value / 2 for name, value in super().aggregate(results).items()}


class Measured(CountError):
    score_metric = "f1"
    measures = {
        "f1": F1(),
        "precision_macro": Precision(average="macro"),
        "sure_recall": Recall(confidence_threshold=0.5),
        "ap": AveragePrecision(),
        "pooled_ap": AveragePrecision(average="micro"),
        "errors": Sum("count_error", lower_is_better=True),
        "mean_error": Mean("count_error", lower_is_better=True),
        "error_p80": Quantile("count_error", 0.8, lower_is_better=True),
        "one": Ratio("count_error", "count_error", lower_is_better=True),
    }


def corners_apart(source, target):
    return math.dist(source.top_left, target.top_left) + abs(source.width - target.width)


COUNT = 24
TASKS = {
    "detection": lambda seed: _detection(seed, DetectionEvaluator()),
    "detection, odd settings": lambda seed: _detection(
        seed,
        DetectionEvaluator(
            thresholds=np.linspace(0.1, 0.9, 17), max_detections=[1, 2], by_label=False
        ),
    ),
    "detection, own aggregate": lambda seed: _detection(seed, Halved()),
    "rotated, DOTA's rules": lambda seed: _turned(seed, DetectionEvaluator(rules="dota")),
    "3d": lambda seed: _turned(seed, DetectionEvaluator("3d")),
    "multiclass": lambda seed: _classification(seed, "abcd"),
    "binary": lambda seed: _classification(seed, ["no", "yes"]),
    "multilabel": lambda seed: _classification(seed, "abc", multilabel=True),
    "segmentation": _segmentation,
    "panoptic": _panoptic,
    "spans": _spans,
    "transcripts": _transcripts,
    "sound events": lambda seed: _sound(seed, "sound_event_detection", window=2),
    "sound event classes": lambda seed: _sound(seed, "sound_event_classification"),
    "clip classes": lambda seed: _sound(seed, "clip_classification"),
    "clip tags": lambda seed: _sound(seed, "clip_multilabel_classification"),
    "scene graphs": _scene_graph,
    "tracking": _tracking,
    "novelty": _novelty,
    "custom, means": lambda seed: _detection(seed, CountError()),
    "custom, own aggregate": lambda seed: _detection(seed, WorstCountError()),
    "custom, measures": lambda seed: _detection(seed, Measured()),
    "detection, own distance": lambda seed: _detection(
        seed, DetectionEvaluator(distance=corners_apart, thresholds=[2, 8, 30])
    ),
    "maite": lambda seed: _detection(seed, ts.maite.from_metric(Counting(), return_key="share")),
}


def inputs_of(task, seed=0, rows=range(COUNT)):
    """The case, predictions and evaluator for some of a task's samples, which may repeat."""
    truths, found, evaluator = TASKS[task](seed)
    truths, found = ([side[row] for row in rows] for side in (truths, found))
    if isinstance(evaluator, SoundEventEvaluator):
        case, found = calls.as_tests(list(zip(truths, found, strict=True)))
    else:
        samples = items(len(truths), {"site": [row % 3 for row in rows]})
        case = ts.TestCase("trial", zip(samples, truths, strict=True))
    return case, ts.Predictions(f"model-{seed}", found), evaluator


def of_task(task, seed=0, rows=range(COUNT), store=None):
    """A model's evaluation of those inputs, from scratch."""
    case, predictions, evaluator = inputs_of(task, seed, rows)
    return ts.evaluate(predictions, case, evaluator, store=store)
