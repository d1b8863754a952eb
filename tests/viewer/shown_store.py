"""A store with one evaluation of each kind, and a real viewer and browser to look at it with."""

import contextlib
import json
import random
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field

import numpy as np
import soundfile
from PIL import Image as Picture

import truthset as ts
from support import SHARED, VISION, Detections, Labels, WorstCountError, highway
from truthset import annotation as marks
from truthset import formats, sound
from truthset.evaluators import (
    ClassificationEvaluator,
    DetectionEvaluator,
    NoveltyEvaluator,
    SceneGraphEvaluator,
    SegmentationEvaluator,
    SoundEventEvaluator,
)
from truthset.matching import match
from truthset_schemas.novelty import NoveltyGroundTruth, NoveltyInference, NoveltySample

COCO = VISION / "coco-val2017-20"
MARKUP = "<img src=x onerror=markupRan=1></script><b>'\"&amp;$x$"
FORMULA = '=HYPERLINK("x")'
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextlib.contextmanager
def viewer(store, *options, cwd=None):
    """The address of a running `truthset view`."""
    command = [sys.executable, "-m", "truthset", "view", "--store", store, "--port", 0, *options]
    with subprocess.Popen(
        list(map(str, command)), stdout=subprocess.PIPE, text=True, cwd=cwd
    ) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
        finally:
            process.terminate()


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "these tests need chromium on PATH"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


def settle(page):
    """Wait until the page has its panels and its plots."""
    page.wait_for_selector("body:not(:has([aria-busy=true], .plot:not(.js-plotly-plot)))")


def fill(store, media):
    """Evaluate everything. The models' names say what each is for."""
    media.mkdir(exist_ok=True)
    for name, make in WORKS.items():
        case, found, evaluator = make(media)
        ts.evaluate(ts.Predictions(name, list(found)), case, evaluator, store=store)


def guesses(truth, seed, sloppiness):
    """COCO results: true objects moved, misnamed, repeated or left out."""
    rng, results = random.Random(seed), []
    classes = sorted({one["category_id"] for one in truth["annotations"]})
    for one in truth["annotations"]:
        for _ in range(0 if one["iscrowd"] else rng.choices([0, 1, 2], [sloppiness, 1, 0.15])[0]):
            x, y, width, height = one["bbox"]
            dx, dy = (rng.gauss(0, sloppiness / 2.5) * side for side in (width, height))
            result = {
                "image_id": one["image_id"],
                "category_id": rng.choice(classes) if rng.random() < 0.12 else one["category_id"],
                "bbox": [x + dx, y + dy, width, height],
                "score": round(rng.betavariate(4, 2), 3),
            }
            if "keypoints" in one:
                unseen = np.reshape(one["keypoints"], (17, 3))[:, 2:] == 0
                noise = [(rng.gauss(0, 4), rng.gauss(0, 4), 0) for _ in range(17)]
                noise += unseen * np.array([x + width / 2, y + height / 2, 0])
                result["keypoints"] = (
                    (np.reshape(one["keypoints"], (17, 3)) + noise).ravel().tolist()
                )
            else:
                moved = [
                    np.reshape(ring, (-1, 2)) + np.array([dx, dy]) for ring in one["segmentation"]
                ]
                size = next(
                    (i["height"], i["width"]) for i in truth["images"] if i["id"] == one["image_id"]
                )
                pixels = marks.Mask.from_polygons(
                    [ring.tolist() for ring in moved], size
                ).to_array()
                result["segmentation"] = {
                    "size": size,
                    "counts": marks.Mask.from_array(pixels).counts,
                }
            results.append(result)
    return results


def coco(geometry, seed, sloppiness):
    def make(media):
        path = COCO / ("person_keypoints.json" if geometry == "keypoints" else "instances.json")
        results = guesses(json.loads(path.read_text()), seed, sloppiness)
        for one in results if geometry == "box" else ():
            del one["segmentation"]
        (media / "results.json").write_text(json.dumps(results))
        case = formats.read_coco(path)
        found = formats.read_coco_predictions(media / "results.json", case)
        return case, found, DetectionEvaluator(geometry)

    return make


def classification(media):
    folder = VISION / "cifar10-probabilities"
    np.save(media / "labels.npy", np.load(folder / "labels.npy")[:400])
    np.save(media / "scores.npy", np.load(folder / "probabilities.npy")[:400])
    names = ["plane", "car", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]
    case = formats.read_classification(media / "labels.npy", classes=names)
    found = formats.read_classification_predictions(media / "scores.npy", case)
    return case, found, ClassificationEvaluator()


def segmentation(media):
    for side in ("true", "said"):
        (media / side).mkdir(exist_ok=True)
        for number in range(4):
            pixels, shift = np.zeros((120, 160), np.uint8), 6 * number * (side == "said")
            pixels[60:] = 1
            pixels[70:100, 30 + shift : 90 + shift] = 2 if (side, number) != ("said", 2) else 3
            Picture.fromarray(pixels).save(media / side / f"{number}.png")
    case = formats.read_segmentation(media / "true", classes=["sky", "road", "car", "bus"])
    return (
        case,
        formats.read_segmentation_predictions(media / "said", case),
        SegmentationEvaluator(),
    )


def sounds(media):
    """The first clip's file has a 2 kHz tone from 1 s to 2 s. The second's is absent."""
    times = np.arange(4 * 8000) / 8000
    noise = np.random.default_rng(0).normal(0, 0.01, len(times))
    tone = np.sin(2 * np.pi * 2000 * times) * ((times > 1) & (times < 2)) / 2
    soundfile.write(media / "dawn.wav", tone + noise, 8000)
    wren, robin = sound.Tag("species", "wren"), sound.Tag("species", "robin")

    def true(tag, *place):
        return sound.SoundEventAnnotation(sound.SoundEvent(sound.BoundingBox(place)), [tag])

    def said(tag, score, *place):
        event = sound.SoundEvent(sound.BoundingBox(place))
        return sound.SoundEventPrediction(event, score, [sound.PredictedTag(tag, score)])

    truth = sound.ClipAnnotation(
        sound_events=[true(wren, 1, 1500, 2, 2500), true(robin, 3, 500, 3.5, 1200)]
    )
    found = sound.ClipPrediction(
        sound_events=[said(wren, 0.9, 1.1, 1400, 2.1, 2600), said(robin, 0.7, 0.2, 2800, 0.7, 3500)]
    )
    clips = [sound.Clip(sound.Recording(name, duration=4)) for name in ("dawn.wav", "dusk.wav")]
    return ts.TestCase("birds", [(one, truth) for one in clips]), [found] * 2, SoundEventEvaluator()


def scene_graphs(media):
    folder = SHARED / "data" / "scene-graph" / "psg-boxes"
    case = formats.read_scene_graphs(folder / "ground_truth.json")
    found = formats.read_scene_graph_predictions(folder / "predictions.json", case)
    return case, found, SceneGraphEvaluator()


def novelty(media):
    rng, pairs, found = random.Random(0), [], []
    for number in range(60):
        is_novel = number >= 30 and number % 2 == 0
        sample = NoveltySample(f"{number}.jpg", number // 10, is_novel)
        pairs.append((sample, NoveltyGroundTruth(is_novel, 2 if is_novel else number % 2)))
        found.append(NoveltyInference(number / 60, [rng.random() for _ in range(3)]))
    return ts.TestCase("stream", pairs), found, NoveltyEvaluator()


@dataclass(frozen=True)
class Road(ts.DataObject):
    lanes: list[marks.Polyline]
    signs: list[marks.LabeledPolygon]


@dataclass(frozen=True)
class Drive(ts.Composite):
    front: ts.Image
    rear: ts.Image
    remark: ts.Text


@dataclass(frozen=True)
class DriveTruth(ts.GroundTruth):
    front: Road
    rear: Road
    places: list[marks.LabeledTextSegment]
    cars: list[marks.BoundingBox3D]


@dataclass(frozen=True)
class DriveGuess(ts.Inference):
    front: Road
    places: list[marks.ScoredLabeledTextSegment]


class DriveEvaluator(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        matches = [*match(inference.front.signs, ground_truth.front.signs)]
        matches += match(inference.places, ground_truth.places)
        right = sum(one.status == "matched" for one in matches)
        return ts.SampleResult(matches, right / len(matches), {"right": right})

    def plots(self, results):
        return [
            ts.plot.Histogram("Scores", "Score", "Drives", [0, 0.5, 1], [0, len(results)]),
            ts.plot.BarPlot(MARKUP, MARKUP, "Count", [MARKUP, "plain"], [1, 2]),
        ]


def own_types(media):
    photographs = [ts.Image(one.name) for one in sorted((COCO / "images").iterdir())]
    sign = marks.LabeledPolygon([(200, 60), (300, 60), (250, 160)], "yield")
    road = Road([marks.Polyline([(40, 400), (200, 260), (260, 200)])], [sign])
    places = [marks.LabeledTextSegment("text", *span, "town") for span in ((5, 10), (14, 18))]
    truth = DriveTruth(
        road, Road([], [sign]), places, [marks.BoundingBox3D((3, 8, 0), (4, 2, 1), (0, 0, 0.4))]
    )
    guess = DriveGuess(
        road,
        [
            marks.ScoredLabeledTextSegment("text", *span, "town", 0.8)
            for span in ((5, 10), (22, 28))
        ],
    )
    remark = ts.Text("From Leeds to York by Monday")
    pairs = [(Drive(*photographs[at : at + 2], remark), truth) for at in (1, 6)]
    return ts.TestCase("drives", pairs), [guess] * 2, DriveEvaluator()


@dataclass(frozen=True)
class Odd(ts.Image):
    note: str
    metadata: ts.Metadata = field(default_factory=dict)


def awkward(media):
    """Markup and formulas in every place that takes text."""
    pairs, found = [], []
    for number in range(6):
        label, other = (MARKUP, FORMULA) if number % 2 else (FORMULA, MARKUP)
        sample = Odd(f"{number}{MARKUP}.jpg", label, {MARKUP: other, "group": f"a\n{number % 2}"})
        pairs.append((sample, Labels([marks.LabeledBoundingBox((5, 5), (50, 40), label)])))
        said = marks.ScoredLabeledBoundingBox((5, 5), (50, 40), other if number < 2 else label, 0.9)
        found.append(Detections([said]))
    return ts.TestCase(MARKUP, pairs), found, DetectionEvaluator()


def with_own_aggregate(media):
    return *highway(), WorstCountError()


def suite(media):
    case, found = highway()
    cases = ts.stratify(case, {"wet": "weather = 'rain'", "dry": "weather != 'rain'"})
    return cases, found, DetectionEvaluator()


WORKS = {
    "old-boxes": coco("box", 1, 0.4),
    "boxes": coco("box", 2, 0.25),
    "masks": coco("mask", 3, 0.2),
    "poses": coco("keypoints", 4, 0.2),
    "classes": classification,
    "pixels": segmentation,
    "sounds": sounds,
    "graphs": scene_graphs,
    "novelty": novelty,
    "own-types": own_types,
    "own-aggregate": with_own_aggregate,
    "suite": suite,
    MARKUP: awkward,
}
