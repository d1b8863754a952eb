"""Writes a sample of a new store format: `python tests/released/write_store.py FOLDER`.

Run it once for each format. A released sample is never written again.
"""

import gc
import gzip
import json
import os
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import ledger
import numpy as np

import truthset as ts
from truthset import annotation as shapes
from truthset import evaluators, formats, harness, scene_graph, sound, workflow
from truthset._core.store import inferences, writing

LABELS = ["cat", "dog", "émeu"]
BLIND_TEST = "OND.1.1.1"
VIEWS = ("evaluations", "metrics", "samples", "matches", "plots")


@dataclass(frozen=True)
class Picture(ts.Image):
    width: int = 64
    height: int = 64


@dataclass(frozen=True)
class Objects(ts.GroundTruth):
    objects: list[shapes.Instance]


@dataclass(frozen=True)
class Found(ts.Inference):
    objects: list[shapes.ScoredInstance]


@dataclass(frozen=True)
class Animal(ts.GroundTruth):
    label: shapes.ClassificationLabel


@dataclass(frozen=True)
class Scores(ts.Inference):
    scores: list[shapes.ScoredClassificationLabel]


@dataclass(frozen=True)
class Painted(ts.GroundTruth):
    mask: shapes.LabelMap


@dataclass(frozen=True)
class Guessed(ts.Inference):
    mask: shapes.LabelMap


def instance(cls, corner, *rest):
    pixels = np.zeros((64, 64), bool)
    pixels[corner[1] : corner[1] + 20, corner[0] : corner[0] + 20] = True
    pose = shapes.Keypoints([corner + 5, corner + 15])
    return cls(corner, corner + 20, *rest, mask=shapes.Mask.from_array(pixels), keypoints=pose)


def objects(number, random):
    true = list(zip(random.integers(0, 36, (3, 2)), random.choice(LABELS, 3), strict=True))
    found = [
        instance(shapes.ScoredInstance, corner + random.integers(0, 5, 2), label, random.random())
        for corner, label in [*true[1:], true[1]]
    ]
    truth = Objects([instance(shapes.Instance, *one) for one in true])
    return Picture(f"{number}.jpg"), truth, Found(found)


def classes(number, random):
    scores = map(shapes.ScoredClassificationLabel, LABELS, random.dirichlet([1, 1, 1]))
    truth = Animal(shapes.ClassificationLabel(LABELS[number % 3]))
    return Picture(f"{number}.jpg"), truth, Scores(list(scores))


def pixels(number, random):
    true, guessed = map(shapes.LabelMap.from_array, random.integers(0, 3, (2, 6, 6)))
    return Picture(f"{number}.jpg"), Painted(true), Guessed(guessed)


def calls(number, random):
    def call(start):
        return sound.SoundEvent(sound.BoundingBox([start, 3000, start + 1, 8000]))

    true, heard = (sound.Tag("species", name) for name in random.choice(LABELS[:2], 2))
    guess = sound.SoundEventPrediction(
        call(1 + random.random() / 3), 0.9, [sound.PredictedTag(heard, random.random())]
    )
    annotations = [sound.SoundEventAnnotation(call(start), [true]) for start in (1, 5)]
    return (
        sound.Clip(sound.Recording(f"{number}.wav", duration=10)),
        sound.ClipAnnotation(sound_events=annotations),
        sound.ClipPrediction(sound_events=[guess]),
    )


def graphs(number, random):
    def triplets():
        return [scene_graph.Relation(one, one + 1, random.choice(["on", "by"])) for one in (0, 1)]

    boxes = [
        shapes.LabeledBoundingBox((20 * place, 0), (20 * place + 9, 9), label)
        for place, label in enumerate(LABELS)
    ]
    return (
        scene_graph.SceneGraphImage(f"{number}.jpg", str(number)),
        scene_graph.SceneGraph(boxes, triplets()),
        scene_graph.SceneGraphPrediction(boxes, triplets()),
    )


def stream(number, random):
    novel = number >= 3
    return (
        formats.NoveltySample(f"{number}.jpg", number // 2, novel),
        formats.NoveltyGroundTruth(novel, 2 if novel else number % 2, novel),
        formats.NoveltyInference(number / 5, list(random.dirichlet([1, 1, 1]))),
    )


TASKS = {
    "box": (objects, evaluators.DetectionEvaluator()),
    "mask": (objects, evaluators.DetectionEvaluator("mask", thresholds=[0.5, 0.7])),
    "keypoints": (objects, evaluators.DetectionEvaluator("keypoints", sigmas=[0.2, 0.3])),
    "classification": (classes, evaluators.ClassificationEvaluator()),
    "segmentation": (pixels, evaluators.SegmentationEvaluator()),
    "sound": (calls, evaluators.SoundEventEvaluator()),
    "scene-graph": (graphs, evaluators.SceneGraphEvaluator()),
    "novelty": (stream, evaluators.NoveltyEvaluator()),
}
# The evaluators that a store cannot make again by itself.
OWN = {"reader": ledger.Totals(), "clerk": ledger.tally}


def fill(store):
    for name, (make, evaluator) in TASKS.items():
        random = np.random.default_rng(0)
        rows = [make(number, random) for number in range(6)]
        labels = LABELS if make in (objects, classes, pixels) else None
        case = ts.TestCase(make.__name__, [row[:2] for row in rows], labels=labels)
        predictions = ts.Predictions(name, [row[2] for row in rows])
        with mock.patch.object(writing, "_PART_BYTES", 1000):  # So that most have several parts.
            ts.evaluate(predictions, case, evaluator, store=store)

    store.save(ts.TestCase("invoices", ledger.invoices(3), description="The first few"))
    case = store.save(ts.TestCase("invoices", ledger.invoices(5)))
    suite = store.save(ts.stratify(case, {"yen": "currency = 'JPY'"}, name="books"))
    ts.evaluate(ts.Model("reader", ledger.read, version=1), suite, OWN["reader"], store=store)

    case, suite, model = ledger.bound()
    tests = suite("audit", test_cases=[case("paid", test_samples=ledger.invoices(4))], tags={"q1"})
    workflow.test(model("clerk", infer=ledger.read, metadata={"size": 3}), tests, OWN["clerk"])


def take_round(blind, session, number):
    """Post one of the two rounds of the test that `begin_session` writes."""
    ids = Path(blind.dataset_request(BLIND_TEST, number, session)).read_text().split()
    with tempfile.TemporaryDirectory() as scratch:
        posts = {"detection": f"{number}", "classification": "0.7,0.2,0.1"}
        for kind, cells in posts.items():
            Path(scratch, kind).write_text("".join(f"{one},{cells}\n" for one in ids))
        files = {kind: str(Path(scratch, kind)) for kind in posts}
        blind.post_results(files, BLIND_TEST, number, session)


def begin_session(folder):
    """Leave a blind test half taken."""
    (tests := folder / "blind" / "OND" / "pets").mkdir(parents=True)
    rows = "id,novel,class\na,0,0\nb,0,1\nc,0,0\nd,1,2\n"
    (tests / f"{BLIND_TEST}_single_df.csv").write_text(rows)
    (tests / f"{BLIND_TEST}_metadata.json").write_text('{"known_classes": 2, "round_size": 2}')
    (tests / "pets.json").write_text('{"id": 0, "novel": 1, "classification": 2}')
    blind = harness.LocalHarness(folder / "blind", result_dir=folder / "store")
    session = blind.session_request([BLIND_TEST], "OND", "pets", "agent", [], 0.5)
    take_round(blind, session, 0)
    (folder / "session.txt").write_text(session)


def interrupt(store):
    """Die in the middle of a run, which leaves two inferences in parts, and one in a log."""

    def read_three(invoice):
        if invoice.metadata["pages"] == 3:
            shutil.rmtree(store.path / "staging")
            os._exit(0)
        inferences.PART_BYTES = 1 if invoice.metadata["pages"] < 2 else 2**20
        return ledger.read(invoice)

    model = ts.Model("interrupted", read_three, version=1)
    ts.evaluate(model, store.test_case("invoices"), OWN["reader"], store=store)


def contents(store):
    """All that a user can see of each evaluation, as JSON, by model."""

    def seen(evaluation):
        part = evaluation.where(f"sample_id <> '{first_id(evaluation)}'")
        views = {
            view: evaluation.sql(f"SELECT to_json(v) FROM {view} v").fetchall() for view in VIEWS
        }
        return {
            "metrics": dict(evaluation.metrics),
            "labels": {label: dict(own) for label, own in evaluation.labels.items()},
            "slice": dict(part.metrics),
            "objects": [
                [part.to_dict() for part in (one.sample, one.ground_truth, one.inference)]
                for one in evaluation
            ],
            "views": {
                view: [json.loads(row) for (row,) in sorted(rows)] for view, rows in views.items()
            },
        }

    def first_id(evaluation):
        return evaluation.sql("SELECT min(sample_id) FROM samples").fetchall()[0][0]

    opened = (store.evaluation(one.id, evaluator=OWN.get(one.model)) for one in store.evaluations())
    return {evaluation.model: seen(evaluation) for evaluation in opened}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir()
    os.environ["TRUTHSET_STORE"] = str(folder / "store")
    fill(ts.Store())
    seen = json.dumps(contents(ts.Store())).encode()
    (folder / "contents.json.gz").write_bytes(gzip.compress(seen))
    begin_session(folder)
    gc.collect()  # Closes the sessions' database.
    interrupt(ts.Store())
