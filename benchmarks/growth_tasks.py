"""Made-up data for every task, of any number of samples, classes, and objects in a sample."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

import truthset as ts
from truthset import annotation, evaluators, formats, scene_graph, sound
from truthset.matching import match
from truthset.measures import F1, AveragePrecision


@dataclass(frozen=True)
class Item(ts.TestSample):
    id: int
    metadata: ts.Metadata = field(default_factory=dict)


@dataclass(frozen=True)
class Truth(ts.GroundTruth):
    value: list[annotation.LabeledBoundingBox] | annotation.LabelMap | int | list[int]


@dataclass(frozen=True)
class Output(ts.Inference):
    value: list[annotation.ScoredLabeledBoundingBox] | annotation.LabelMap | list[float]


class Matcher(ts.Evaluator):
    score_metric = "f1"
    measures = {"f1": F1(average="macro"), "ap": AveragePrecision()}

    def evaluate_sample(self, sample, ground_truth, inference):
        return ts.SampleResult(match(inference.value, ground_truth.value))


# Each of these makes one sample's ground truth and inference, from the classes of its true objects
# and of its predicted ones.


def boxes(true, found, classes, random):
    def place(at):
        return (at % 30 * 20, at // 30 * 20), (at % 30 * 20 + 15, at // 30 * 20 + 15)

    scored = annotation.ScoredLabeledBoundingBox
    return (
        Truth([annotation.LabeledBoundingBox(*place(at), f"c{n}") for at, n in enumerate(true)]),
        Output([scored(*place(at), f"c{n}", random.random()) for at, n in enumerate(found)]),
    )


def one_class(true, found, classes, random):
    scores = random.random(classes) / classes
    scores[found[0]] += 0.4
    return Truth(true[0]), Output(scores.tolist())


def several_classes(true, found, classes, random):
    scores = random.random(classes) / 2
    scores[found] += 0.4
    return Truth(sorted(set(true))), Output(scores.tolist())


def stripes(values):
    return np.repeat(np.array([values] * 16), 4, axis=1)


def label_maps(true, found, classes, random):
    first, second = (annotation.LabelMap.from_array(stripes(side)) for side in (true, found))
    return Truth(first), Output(second)


def segments(true, found, classes, random):
    ids = stripes(range(len(true)))
    first, second = (
        [annotation.LabeledMask.from_array(ids == at, label=f"c{n}") for at, n in enumerate(side)]
        for side in (true, found)
    )
    return formats.PanopticGroundTruth(first, []), formats.PanopticInference(second)


def spans(true, found, classes, random):
    first, second = (
        [annotation.LabeledTextSegment("text", at, at + 1, f"c{n}") for at, n in enumerate(side)]
        for side in (true, found)
    )
    return formats.SpanGroundTruth(first), formats.SpanInference(second)


def transcripts(true, found, classes, random):
    first, second = (" ".join(f"word{n}" for n in side) for side in (true, found))
    return formats.TranscriptGroundTruth(first), formats.TranscriptInference(second)


def events(true, found, classes, random):
    def event(at):
        return sound.SoundEvent(sound.TimeInterval((at, at + 0.8)))

    def predicted(at, n):
        tag = sound.PredictedTag(sound.Tag("species", f"c{n}"), round(random.random(), 3))
        return sound.SoundEventPrediction(event(at), tag.score, [tag])

    annotated = [
        sound.SoundEventAnnotation(event(at), [sound.Tag("species", f"c{n}")])
        for at, n in enumerate(true)
    ]
    return (
        sound.ClipAnnotation(sound_events=annotated),
        sound.ClipPrediction(sound_events=[predicted(*pair) for pair in enumerate(found)]),
    )


def graphs(true, found, classes, random):
    things = boxes([0] * (len(true) + 1), [], classes, random)[0].value
    first, second = (
        [scene_graph.Relation(at, at + 1, f"c{n}") for at, n in enumerate(side)]
        for side in (true, found)
    )
    return scene_graph.SceneGraph(things, first), scene_graph.SceneGraphPrediction(things, second)


def tracks(true, found, classes, random):
    first, second = (
        [
            formats.TrackedBox((20 * at, frame), (20 * at + 15, frame + 15), frame, at, f"c{n}")
            for frame in range(1, 11)
            for at, n in enumerate(side)
        ]
        for side in (true, found)
    )
    return formats.TrackingGroundTruth(first), formats.TrackingInference(second)


def novelty(true, found, classes, random):
    scores = np.array(one_class(true, found, classes, random)[1].value)
    truth = formats.NoveltyGroundTruth(true[0] == 0, true[0])
    return truth, formats.NoveltyInference(random.random(), (scores / math.fsum(scores)).tolist())


# The maker of samples, the evaluator, and the usual numbers of samples, classes and objects.
TASKS = {
    "detection": (boxes, evaluators.DetectionEvaluator, (1000, 80, 10)),
    "own evaluator": (boxes, Matcher, (1000, 80, 10)),
    "classification": (one_class, evaluators.ClassificationEvaluator, (5000, 100, 1)),
    "multilabel": (several_classes, evaluators.ClassificationEvaluator, (2000, 80, 3)),
    "segmentation": (label_maps, evaluators.SegmentationEvaluator, (500, 20, 5)),
    "panoptic": (segments, evaluators.PanopticEvaluator, (500, 130, 10)),
    "spans": (spans, evaluators.SpanEvaluator, (3000, 10, 3)),
    "transcripts": (transcripts, evaluators.TranscriptEvaluator, (2000, 1000, 20)),
    "sound": (events, evaluators.SoundEventEvaluator, (1000, 10, 4)),
    "scene graphs": (graphs, evaluators.SceneGraphEvaluator, (1000, 50, 10)),
    "tracking": (tracks, evaluators.TrackingEvaluator, (20, 3, 20)),
    "novelty": (novelty, evaluators.NoveltyEvaluator, (2500, 50, 1)),
}


def make(task: str, samples: int, classes: int, objects: int) -> tuple[ts.TestCase, list]:
    """Return a test case, and the predictions of two models."""
    random, maker = np.random.default_rng(0), TASKS[task][0]
    truth, models = random.integers(0, classes, (samples, objects)), []
    for name, skill in ("baseline", 0.7), ("candidate", 0.75):
        guesses = random.integers(0, classes, truth.shape)
        found = np.where(random.random(truth.shape) < skill, truth, guesses)
        rows = zip(truth.tolist(), found.tolist(), strict=True)
        truths, inferences = zip(*(maker(*row, classes, random) for row in rows), strict=True)
        models.append(ts.Predictions(name, inferences))

    def sample(row: int) -> ts.TestSample:
        metadata = {"site": f"s{row % 7}", "weather": f"w{row % 3}", "light": row * 37 % 101 / 100}
        if task == "sound":
            recording = sound.Recording(f"{row}.wav", duration=objects)
            return sound.Clip(recording, id=str(row), metadata=metadata)
        return Item(row, metadata)

    return ts.TestCase(task, zip(map(sample, range(samples)), truths, strict=True)), models
