"""A store of small evaluations, each of which needs something of a sample's page."""

import random
from dataclasses import dataclass, field

from PIL import Image as Picture
from shown_store import MARKUP

import truthset as ts
from truthset import annotation as marks
from truthset import evaluators, formats


@dataclass(frozen=True)
class Photo(ts.Image):
    take: int


@dataclass(frozen=True)
class Objects(ts.GroundTruth):
    objects: list[marks.Annotation]


@dataclass(frozen=True)
class Found(ts.Inference):
    objects: list[marks.Annotation]


def box(left, top, size, label, score=None):
    corners = (left, top), (left + size, top + size)
    if score is None:
        return marks.LabeledBoundingBox(*corners, label)
    return marks.ScoredLabeledBoundingBox(*corners, label, score)


# One car is found and one is taken for a bus. A weak duplicate and two weak ghosts are hidden.
STREET = [box(20, 20, 80, "car"), box(300, 200, 40, "car"), box(150, 20, 60, "bus")]
SEEN = [
    box(20, 20, 80, "car", 0.9),
    box(300, 200, 40, "bus", 0.8),
    box(150, 20, 60, "bus", 0.7),
    box(22, 22, 80, "car", 0.3),
    box(200, 150, 20, "car", 0.2),
    box(40, 240, 20, "bus", 0.1),
]
CROWD = [box(150 + 9 * (n % 6), 120 + 9 * (n // 6), 8, "pedestrian") for n in range(24)]
POINTS = [(100 + 5 * n, 100 + 6 * (n % 5)) for n in range(17)]
TRIANGLE = marks.Mask.from_polygons([[(100, 100), (180, 100), (100, 160)]], (300, 400))


@dataclass(frozen=True)
class Word(marks.ScoredLabeledBoundingBox):
    text: str


@dataclass(frozen=True)
class Line(ts.DataObject):
    item: str
    amount: float


@dataclass(frozen=True)
class Invoice(ts.GroundTruth):
    vendor: str
    total: float
    codes: list[int]
    terms: str
    lines: list[Line] = field(default_factory=list)


@dataclass(frozen=True)
class Reading(ts.Inference):
    vendor: str
    total: float
    codes: list[int]
    terms: str
    lines: list[Line] = field(default_factory=list)
    pages: list[int] = field(default_factory=list)


REASON = f"{'the digits are smudged ' * 30}{MARKUP}"
TERMS = [f"clause{number}" for number in range(3000)]
AMENDED = [*TERMS[:1500], MARKUP, *TERMS[1501:2900], *TERMS[2901:]]
ESSAY = "word " * 400_000


class LineByLine(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        metrics = {"reason": REASON, "page": 7}
        return ts.SampleResult(
            [
                ts.Match(source=read, target=true, affinity=1, score=read == true, metrics=metrics)
                for read, true in zip(inference.lines, ground_truth.lines, strict=True)
            ]
        )


def fill(store):
    def evaluate(name, truths, inferences, evaluator, tests=None, sample=None):
        samples = [sample] if sample else [Photo("a.png", take) for take in range(len(truths))]
        case = ts.TestCase(tests or name, list(zip(samples, truths, strict=True)))
        ts.evaluate(ts.Predictions(name, inferences), case, evaluator, store=store)

    def detect(name, true, found, geometry="box", tests=None, samples=1):
        detector = evaluators.DetectionEvaluator(geometry)
        evaluate(name, [Objects(true)] * samples, [Found(found)] * samples, detector, tests)

    detect("street", STREET, SEEN, samples=3)
    detect("better", STREET, SEEN[:1], tests="street", samples=3)
    detect("crowd", CROWD, [box(*CROWD[7].top_left, 8, "pedestrian", 0.9)])
    corners = (100, 100), (180, 160)
    detect("words", [Word(*corners, "word", 1, "12.50")], [Word(*corners, "word", 0.9, "12.80")])

    pose = marks.Keypoints(POINTS)
    lacking = marks.Keypoints([(0, 0), *POINTS[1:]], visibility=[0, 0] + [2] * 15)
    true = marks.Instance(*corners, "person", mask=TRIANGLE, keypoints=pose)
    found = marks.ScoredInstance(*corners, "person", 0.9, mask=TRIANGLE, keypoints=lacking)
    for geometry in "box", "mask", "keypoints":
        detect(f"by-{geometry}", [true], [found], geometry)
    detect("no-masks-found", [true], [], "mask")
    polygon = marks.ScoredLabeledPolygon(TRIANGLE.polygons[0], "person", 0.9)
    detect("polygon-by-box", [true], [polygon])

    lines = [Line(f"bolt {number}", 1000.5 + number) for number in range(12)]
    misread, codes = [*lines[:11], Line("bolt 11", 1011.501)], list(range(30))
    evaluate(
        "invoice",
        [Invoice("Acme", 12345.67, codes, " ".join(TERMS), lines)],
        [Reading("Acme", 12345.71, [*codes[:20], *codes[21:]], " ".join(AMENDED), misread, codes)],
        LineByLine(),
        sample=ts.Text("scan"),
    )
    evaluate(
        "huge",
        [Invoice("Acme", 1, [], f"{ESSAY}north")],
        [Reading("Acme", 1, [], f"{ESSAY}south", pages=list(range(100_000)))],
        LineByLine(),
        sample=ts.Text(ESSAY),
    )

    rng = random.Random(0)
    said = [f"w{rng.randrange(2000)}" for _ in range(1800)]
    heard = [word if number % 3 else "um" for number, word in enumerate(said)]
    evaluate(
        "transcript",
        [formats.TranscriptGroundTruth(" ".join(said))],
        [formats.TranscriptInference(" ".join(heard))],
        evaluators.TranscriptEvaluator(),
        sample=formats.Utterance("1"),
    )
    Picture.new("L", (400, 300), 90).save(store.path / "a.png")
