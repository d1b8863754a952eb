"""Describe your data in your own types, score a detector on it, and slice by your own fields."""

import random
from dataclasses import dataclass
from typing import Literal

import truthset as ts
from truthset.annotation import LabeledBoundingBox, ScoredLabeledBoundingBox
from truthset.evaluators import DetectionEvaluator


@dataclass(frozen=True)
class Frame(ts.Image):
    weather: Literal["sun", "rain", "fog"]


@dataclass(frozen=True)
class Vehicle(LabeledBoundingBox):
    parked: bool


@dataclass(frozen=True)
class Labels(ts.GroundTruth):
    vehicles: list[Vehicle]
    visibility: int


@dataclass(frozen=True)
class Detections(ts.Inference):
    vehicles: list[ScoredLabeledBoundingBox]


rng = random.Random(0)


def made_up_frame(number: int) -> tuple[Frame, Labels]:
    weather = rng.choice(["sun", "rain", "fog"])
    vehicles = [
        Vehicle((left, 200), (left + 80, 260), rng.choice(["car", "bus"]), rng.random() < 0.3)
        for left in range(0, 100 * rng.randint(1, 4), 100)
    ]
    visibility = rng.randint(1, 3) if weather == "fog" else rng.randint(3, 5)
    return Frame(f"frames/{number:03}.jpg", weather), Labels(vehicles, visibility)


case = ts.TestCase("highway", [made_up_frame(number) for number in range(200)])
labels_of = dict(case)


def detect(frame: Frame) -> Detections:
    """Simulate a detector that copies the labels, less exactly in poor visibility."""
    labels = labels_of[frame]
    found = []
    for vehicle in labels.vehicles:
        shift = rng.gauss(0, 20 / labels.visibility)
        left, right = vehicle.top_left[0] + shift, vehicle.bottom_right[0] + shift
        found.append(
            ScoredLabeledBoundingBox((left, 200), (right, 260), vehicle.label, rng.random())
        )
    return Detections(found)


if __name__ == "__main__":
    evaluation = ts.evaluate(ts.Model("detector-v2", infer=detect), case, DetectionEvaluator())

    print(f"all frames   mAP {evaluation.metrics['map']:.3f}")
    for weather, part in evaluation.by("weather").items():
        print(f"{weather:<12} mAP {part.metrics['map']:.3f} on {len(part)} frames")
    murky = evaluation.where("weather = 'fog' AND ground_truth.visibility < 2")
    print(f"thickest fog mAP {murky.metrics['map']:.3f} on {len(murky)} frames")

    try:
        Labels([], visibility="good")
    except ts.TruthsetError as error:
        print(f"A wrong value is refused at once: {error}")
