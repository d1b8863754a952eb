"""Lane detection, as a Kolena workflow: a custom evaluator, and results by visibility in SQL."""

import random
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from PIL import Image as Picture
from PIL import ImageDraw

import truthset as ts
from truthset.measures import Computed
from truthset.workflow import (
    BarPlot,
    Evaluator,
    EvaluatorConfiguration,
    GroundTruth,
    Image,
    Inference,
    Metadata,
    MetricsTestCase,
    MetricsTestSample,
    MetricsTestSuite,
    define_workflow,
    test,
)
from truthset.workflow.annotation import Polyline, SegmentationMask
from truthset.workflow.metrics import f1_score, precision, recall

WIDTH, HEIGHT, HORIZON = 160, 90, 30
ROWS = range(HORIZON, HEIGHT, 10)


@dataclass(frozen=True)
class Frame(Image):
    metadata: Metadata = field(default_factory=dict)


@dataclass(frozen=True)
class Road(GroundTruth):
    road_area: SegmentationMask
    lane_boundaries: list[Polyline]
    visibility_score: int


@dataclass(frozen=True)
class Lanes(Inference):
    lane_boundaries: list[Polyline]


_, TestCase, TestSuite, Model = define_workflow("lane detection", Frame, Road, Lanes)


def draw_frame(folder, number):
    """A road with three painted lines, which fade as the visibility falls."""
    rng, visibility = random.Random(number), 1 + number % 5
    tops, bottoms = (60, 80, 100), [x + rng.uniform(-8, 8) for x in (15, 80, 145)]
    lanes = [
        Polyline([(np.interp(y, [HORIZON, HEIGHT], ends), y) for y in ROWS])
        for ends in zip(tops, bottoms, strict=True)
    ]
    photo, mask = Picture.new("L", (WIDTH, HEIGHT), 60), Picture.new("L", (WIDTH, HEIGHT))
    ImageDraw.Draw(mask).polygon(lanes[0].points + lanes[-1].points[::-1], fill=1)
    for lane in lanes:
        ImageDraw.Draw(photo).line(lane.points, fill=60 + 14 * visibility, width=3)
    noise = np.random.default_rng(number).normal(0, 14, (HEIGHT, WIDTH))
    paths = folder / f"{number}.png", folder / f"{number}-road.png"
    if not paths[0].exists():  # A new file would make it a changed sample.
        Picture.fromarray((photo + noise).clip(0, 255).astype(np.uint8)).save(paths[0])
        mask.save(paths[1])
    road_area = SegmentationMask({1: "road"}, str(paths[1]))
    return Frame(str(paths[0]), {"drive": number // 10}), Road(road_area, lanes, visibility)


def find_lanes(frame):
    """The model: the brightest spot in each third of each row."""
    pixels = np.asarray(Picture.open(frame.locator), float)
    smooth = {y: np.convolve(pixels[y], np.ones(3), "same") for y in ROWS}
    thirds = (0, 70), (70, 90), (90, WIDTH)
    return Lanes([Polyline([(a + smooth[y][a:b].argmax(), y) for y in ROWS]) for a, b in thirds])


@dataclass(frozen=True)
class Tolerance(EvaluatorConfiguration):
    pixels: float

    def display_name(self):
        return f"within {self.pixels:g} px"


@dataclass(frozen=True)
class FrameMetrics(MetricsTestSample):
    found: int
    spurious: int
    missed_lanes: list[Polyline]


@dataclass(frozen=True)
class CaseMetrics(MetricsTestCase):
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class SuiteMetrics(MetricsTestSuite):
    worst_f1: float


def pixels_apart(found, true):
    """The mean sideways distance between two lanes."""
    return np.abs(np.subtract(found.points, true.points)[:, 0]).mean()


class LaneEvaluator(Evaluator):
    measures = dict.fromkeys(
        ["precision", "recall", "f1", "worst_f1"], Computed(lower_is_better=False)
    )

    def compute_test_sample_metrics(self, test_case, inferences, configuration=None):
        results = []
        for frame, road, lanes in inferences:
            matches = ts.matching.match(
                lanes.lane_boundaries,
                road.lane_boundaries,
                distance=pixels_apart,
                threshold=configuration.pixels,
                method="optimal",
            )
            found = sum(match.status == "matched" for match in matches)
            missed = [match.target for match in matches if match.source is None]
            results.append((frame, FrameMetrics(found, len(lanes.lane_boundaries) - found, missed)))
        return results

    def compute_test_case_metrics(self, test_case, inferences, metrics, configuration=None):
        found, spurious = (
            sum(frame.found for frame in metrics),
            sum(frame.spurious for frame in metrics),
        )
        missed = sum(len(frame.missed_lanes) for frame in metrics)
        return CaseMetrics(
            precision(found, spurious), recall(found, missed), f1_score(found, spurious, missed)
        )

    def compute_test_case_plots(self, test_case, inferences, metrics, configuration=None):
        frames = np.bincount([frame.found for frame in metrics], minlength=4)
        return [BarPlot("Lanes found", "Lanes", "Frames", range(4), frames)]

    def compute_test_suite_metrics(self, test_suite, metrics, configuration=None):
        return SuiteMetrics(min(case_metrics.f1 for _, case_metrics in metrics))


if __name__ == "__main__":
    images = Path("driving-images").absolute()
    images.mkdir(exist_ok=True)
    frames = [draw_frame(images, number) for number in range(40)]
    cases = TestCase.init_many(
        [
            ("all frames", frames),
            ("poor visibility", [pair for pair in frames if pair[1].visibility_score <= 2]),
        ],
        reset=True,
    )
    suite = TestSuite("highway", test_cases=cases, reset=True)
    test(Model("brightest-line", find_lanes), suite, LaneEvaluator([Tolerance(2), Tolerance(5)]))

    print(
        ts.Store().sql("""
            SELECT configuration ->> 'display_name' AS tolerance, ground_truth.visibility_score,
                round(sum(metrics.found) / sum(len(ground_truth.lane_boundaries)), 2) AS recall
            FROM samples JOIN evaluations USING (evaluation_id)
            WHERE task = 'lane detection' GROUP BY ALL ORDER BY ALL
        """)
    )
