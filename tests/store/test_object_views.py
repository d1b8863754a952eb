"""The views of objects give each one's size, and join to the matches."""

from dataclasses import dataclass, field

import duckdb
import numpy as np
import pytest

import truthset as ts
from truthset.annotation import (
    BoundingBox,
    Instance,
    Keypoints,
    LabeledBoundingBox,
    LabeledTimeSegment,
    Mask,
    Polygon,
    ScoredBoundingBox,
)


@dataclass(frozen=True)
class Shot(BoundingBox):
    boxes: list[BoundingBox]


@dataclass(frozen=True)
class Tracked(ts.DataObject):
    box: BoundingBox
    label: str


@dataclass(frozen=True)
class Tile(ts.DataObject):
    width: int
    height: int


@dataclass(frozen=True)
class Parcel(ts.DataObject):
    box: BoundingBox
    area: float | None


@dataclass(frozen=True)
class Scene(ts.GroundTruth):
    shots: list[Shot]
    cameras: dict[str, list[LabeledBoundingBox]]
    lanes: dict[int, Polygon]
    rows: list[list[Tile]]
    tracks: list[Tracked]
    shapes: list[Instance | Keypoints | Mask | LabeledTimeSegment]
    main: BoundingBox | None
    parcels: list[Parcel] = field(default_factory=list)
    loose: BoundingBox | None = None


@dataclass(frozen=True)
class Found(ts.Inference):
    boxes: list[ScoredBoundingBox]


def box(width, height=2):
    return BoundingBox((1, 1), (1 + width, 1 + height))


def masks():
    random = np.random.default_rng(0)
    for share in (0, 0.02, 0.1, 0.5, 1) * 4:
        pixels = np.zeros((40, 30), bool)
        top, left = random.integers(0, 20, 2) * random.integers(0, 2)
        pixels[top:, left:-3] = random.random(pixels[top:, left:-3].shape) < share
        extents = [np.ptp(at) + 1 if len(at) else 0 for at in np.nonzero(pixels)[::-1]]
        yield Mask.from_array(pixels), (None, *extents, pixels.sum())


TRIANGLE = [(0, 0), (4, 0), (0, 3)]
DIAMOND = [(2, 0), (4, 2), (2, 4), (0, 2)]
SHAPES = [
    (Instance((0, 0), (3, 4), "a", stated_area=7, mask=next(masks())[0]), ("a", 3, 4, 7)),
    (Keypoints([(0, 0), (5, 5), (7, 8)], visibility=[0, 2, 1]), (None, 2, 3, 6)),
    (Mask.from_polygons([TRIANGLE, [(5, 5), (7, 5), (7, 7), (5, 7)]], (9, 9)), (None, 7, 7, 10)),
    (
        Instance(
            (0, 0), (4, 4), "a", mask=Mask.from_polygons([DIAMOND], (9, 9)), oriented_box="corners"
        ),
        ("a", 4, 4, 8),
    ),
    (LabeledTimeSegment(1, 3.5, "b"), ("b", 2.5, None, None)),
    *masks(),
]
SCENE = Scene(
    [Shot((0, 0), (9, 9), []), Shot((0, 0), (8, 8), [box(1), box(2)])],
    {'the "front"': [LabeledBoundingBox((0, 0), (3, 2), "car")]},
    {7: Polygon(TRIANGLE)},
    [[], [Tile(4, 5)]],
    [Tracked(box(5), "bus")],
    [shape for shape, _ in SHAPES],
    box(6),
    [Parcel(box(7), None), Parcel(box(8), 5)],
    BoundingBox((0, 0), (2, 2), extras={"label": "van", "area": 3}),
)
# Each object, with its label, width, height and area.
OBJECTS = [
    (SCENE.shots[0], (None, 9, 9, 81)),
    (SCENE.shots[1], (None, 8, 8, 64)),
    (SCENE.shots[1].boxes[0], (None, 1, 2, 2)),
    (SCENE.shots[1].boxes[1], (None, 2, 2, 4)),
    (SCENE.cameras['the "front"'][0], ("car", 3, 2, 6)),
    (SCENE.lanes[7], (None, 4, 3, 6)),
    (SCENE.rows[1][0], (None, 4, 5, 20)),
    (SCENE.tracks[0], ("bus", 5, 2, 10)),
    (SCENE.tracks[0].box, (None, 5, 2, 10)),
    (SCENE.main, (None, 6, 2, 12)),
    (SCENE.parcels[0], (None, 7, 2, 14)),
    (SCENE.parcels[0].box, (None, 7, 2, 14)),
    (SCENE.parcels[1], (None, 8, 2, 5)),
    (SCENE.parcels[1].box, (None, 8, 2, 16)),
    (SCENE.loose, ("van", 2, 2, 3)),
    *zip(SCENE.shapes, (size for _, size in SHAPES), strict=True),
]


class Everything(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        true = OBJECTS if ground_truth.main else []
        missed = [ts.Match(None, item, score=number) for number, (item, _) in enumerate(true)]
        return ts.SampleResult([*missed, *map(ts.Match, inference.boxes)])


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    store = ts.Store(folder / "store")
    store.export(folder / "live.duckdb", live=True)
    pairs = [(ts.Text("a"), Scene([], {}, {}, [], [], [], None)), (ts.Text("b"), SCENE)]
    found = [Found([]), Found([ScoredBoundingBox((0, 0), (8, 2), 0.25, extras={"area": 1})])]
    predictions = ts.Predictions("m", found)
    evaluation = ts.evaluate(predictions, ts.TestCase("scenes", pairs), Everything(), store=store)
    with duckdb.connect(folder / "live.duckdb") as live:
        yield {"memory": evaluation, "store": store, "live": live}


@pytest.mark.parametrize("source", ["memory", "store", "live"])
def test_every_object_has_its_size_and_joins_to_its_match(sources, source):
    true = sources[source].sql(
        "SELECT label, width, height, area FROM true_objects LEFT JOIN matches "
        "USING (evaluation_id, sample_id, target_field, target_index) ORDER BY score"
    )
    assert true.fetchall() == [size for _, size in OBJECTS]
    predicted = sources[source].sql(
        "SELECT predicted_objects.confidence, area, outcome FROM predicted_objects JOIN matches "
        "USING (evaluation_id, sample_id, source_field, source_index)"
    )
    assert predicted.fetchall() == [(0.25, 16, "false_positive")]
