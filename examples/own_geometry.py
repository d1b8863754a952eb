"""COCO's average precision on objects of your own, matched by their distance in metres."""

import math
import random
from dataclasses import dataclass

import truthset as ts
from truthset.analysis import error_types, where_objects
from truthset.evaluators import DetectionEvaluator


@dataclass(frozen=True)
class Cuboid(ts.DataObject):
    centre: tuple[float, float, float]
    label: str


@dataclass(frozen=True)
class ScoredCuboid(Cuboid):
    score: float


@dataclass(frozen=True)
class Scene(ts.GroundTruth):
    cuboids: list[Cuboid]


@dataclass(frozen=True)
class Detected(ts.Inference):
    cuboids: list[ScoredCuboid]


def metres_apart(found: Cuboid, true: Cuboid) -> float:
    return math.dist(found.centre[:2], true.centre[:2])


def made_up_sweep(rng: random.Random) -> tuple[Scene, Detected]:
    """The model places far objects less exactly."""
    true = [
        Cuboid((rng.uniform(2, 80), rng.uniform(-30, 30), 0), rng.choice(["car", "cyclist"]))
        for _ in range(6)
    ]
    found = [
        ScoredCuboid(
            [rng.gauss(x, cuboid.centre[0] / 30) for x in cuboid.centre], cuboid.label, rng.random()
        )
        for cuboid in true
    ]
    return Scene(true), Detected(found)


if __name__ == "__main__":
    scenes, detected = zip(
        *(made_up_sweep(random.Random(seed)) for seed in range(100)), strict=True
    )
    case = ts.TestCase(
        "drive", [(ts.PointCloud(f"{n}.pcd"), scene) for n, scene in enumerate(scenes)]
    )
    evaluator = DetectionEvaluator(distance=metres_apart, thresholds=[0.5, 1, 2, 4])
    ts.evaluate(ts.Predictions("lidar", detected), case, evaluator, store=ts.Store())

    evaluation = ts.Store().evaluation("lidar")  # From here on, the function is not needed.
    print({name: round(value, 3) for name, value in evaluation.metrics.items() if "map" in name})
    print("nearer than 30 m:", round(where_objects(evaluation, "centre[1] < 30").score, 3))
    print({name: kind.count for name, kind in error_types(evaluation).items()})
