"""Face verification: a sample of two images, and false match rates for each kind of pair."""

import random
from dataclasses import dataclass

import truthset as ts
from truthset.annotation import BoundingBox, Keypoints
from truthset.evaluators import ClassificationEvaluator


@dataclass(frozen=True)
class FacePair(ts.Composite):
    source: ts.Image
    target: ts.Image
    lighting: str


@dataclass(frozen=True)
class Face(ts.DataObject):
    box: BoundingBox
    keypoints: Keypoints


@dataclass(frozen=True)
class PairTruth(ts.GroundTruth):
    source: Face  # Each is named after the member of the sample that it describes.
    target: Face
    is_same_person: bool


@dataclass(frozen=True)
class Comparison(ts.Inference):
    similarity: float


def face(size):
    eyes_and_mouth = [(0.3 * size, 0.4 * size), (0.7 * size, 0.4 * size), (0.5 * size, 0.8 * size)]
    return Face(BoundingBox((0, 0), (size, size)), Keypoints(eyes_and_mouth))


def pair(number):
    rng, same = random.Random(number), number % 2 == 0
    source, target = f"person-{number}/id.jpg", f"person-{number if same else number + 1}/door.jpg"
    sample = FacePair(ts.Image(source), ts.Image(target), rng.choice(["daylight", "dim"]))
    return sample, PairTruth(face(120), face(rng.randrange(24, 120)), same)


def compare(pairs):
    """Simulate a batched model: compare the file names, and add more noise in dim light."""
    for faces in pairs:
        same = faces.source.locator.split("/")[0] == faces.target.locator.split("/")[0]
        noise = random.Random(faces.source.locator).gauss(
            0, 0.2 if faces.lighting == "dim" else 0.1
        )
        yield Comparison((0.7 if same else 0.2) + noise)


if __name__ == "__main__":
    case = ts.TestCase("door camera", map(pair, range(2000)))
    suite = ts.stratify(
        case,
        {
            "dim light": "lighting = 'dim'",
            "small faces": "ground_truth.target.box.bottom_right[1] < 48",
        },
    )
    model = ts.Model("verifier", compare, version="1.0", batch_size=64)
    evaluation = ts.evaluate(
        model, suite, ClassificationEvaluator(threshold=0.45), store=ts.Store()
    )

    for name, part in evaluation.cases.items():
        metrics = part.metrics
        print(
            f"{name} (version {part.tests_version}): "
            f"false matches {metrics['false_match_rate']:.1%}, "
            f"false non-matches {metrics['false_non_match_rate']:.1%}, "
            f"or {metrics['fnmr_at_fmr_0.01']:.1%} at 1% false matches"
        )
