"""Random types with random values go to JSON, Arrow, Parquet and SQL, and come back the same."""

import dataclasses
import enum
import functools
import itertools
import operator
from datetime import date, datetime, time, timedelta, timezone
from pathlib import Path
from typing import Literal
from uuid import UUID

import jsonschema
import pyarrow as pa
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import truthset as ts
from support import BLANK, Frame, Labels
from truthset import annotation as a
from truthset import asset
from truthset_schemas.columns.column import Column, fingerprint


class Word(str, enum.Enum):
    YES = "yes"
    NO = "no"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Odd(enum.Enum):
    PAIR = (1, 2)
    HALF = 0.5


@dataclasses.dataclass(frozen=True)
class Car(a.LabeledBoundingBox):
    doors: int


@dataclasses.dataclass(frozen=True)
class Boat(a.LabeledBoundingBox):
    doors: str


@dataclasses.dataclass(frozen=True)
class Outline(a.Polygon):
    pass


integers = st.integers(-(2**63), 2**63 - 1)
floats = st.floats(allow_nan=False)
words = st.text(max_size=3) | st.sampled_from(
    ["yes", "1", "2020-01-01", "Infinity", "$type", "_type", "A", "a"]
)
points = st.lists(st.tuples(st.floats(-9, 9), st.floats(-9, 9)), min_size=3, max_size=4)
zones = st.none() | st.sampled_from([timezone.utc, timezone(timedelta(hours=9))])
datetimes = st.datetimes(datetime(1900, 1, 1), datetime(2200, 1, 1), timezones=zones)
plain = st.recursive(
    st.none() | st.booleans() | words | floats | st.sampled_from([2**60, -(2**60)]) | datetimes,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=2),
    max_leaves=4,
)
extras = st.dictionaries(
    words | st.sampled_from(["label", "score", "area", "crowd"]), plain, max_size=2
)
corners = st.just((0, 0)), st.tuples(st.floats(0, 9), st.floats(0.1, 9))
labelled = st.one_of(
    st.builds(a.LabeledBoundingBox, *corners, words, crowd=st.booleans(), extras=extras),
    st.builds(Car, *corners, words, integers),
    st.builds(Boat, *corners, words, words),
    st.builds(a.Instance, *corners, words, mask=st.none() | st.just(a.Mask((1, 2), polygons=[]))),
)
boxes = labelled | st.builds(a.BoundingBox, *corners, extras=extras)
polygons = (
    st.builds(a.Polygon, points)
    | st.builds(Outline, points)
    | st.builds(a.LabeledPolygon, points, words)
)
LEAVES = [
    (bool, st.booleans()),
    (int, integers),
    (float, floats),
    (str, words),
    (datetime, datetimes),
    (date, st.dates()),
    (time, st.times(timezones=zones)),
    (timedelta, st.timedeltas(timedelta(days=-9999), timedelta(days=9999))),
    (UUID, st.uuids()),
    (Path, st.sampled_from([Path("a/b.jpg"), Path("yes")])),
    (Word, st.sampled_from(Word)),
    (Level, st.sampled_from(Level)),
    (Odd, st.sampled_from(Odd)),
    (Literal["a", 1], st.sampled_from(["a", 1])),
    (ts.Metadata, st.dictionaries(words, plain, max_size=3)),
    (a.BoundingBox, boxes),
    (a.LabeledBoundingBox, labelled),
    (a.Polygon, polygons),
    (a.Keypoints, st.builds(a.Keypoints, points)),
    (a.Annotation, boxes | polygons | st.builds(a.ScoredLabel, words, st.floats(0, 1))),
    (
        a.SegmentationMask,
        st.builds(a.SegmentationMask, st.dictionaries(integers, words, max_size=2), words),
    ),
    (
        asset.BaseVideoAsset,
        st.builds(asset.BaseVideoAsset, words) | st.builds(asset.VideoAsset, words),
    ),
]
NUMBERS = itertools.count()


def class_of(fields, base=ts.DataObject, decorator=dataclasses.dataclass):
    annotations = {f"f{position}": annotation for position, (annotation, _) in enumerate(fields)}
    body = {"__annotations__": annotations, "__module__": __name__}
    cls = decorator(frozen=True)(type(base)(f"Made{next(NUMBERS)}", (base,), body))
    return cls, st.builds(cls, *(values for _, values in fields))


def union_of(members):
    annotations, values = zip(*members, strict=True)
    return functools.reduce(operator.or_, annotations), st.one_of(values)


def compound(types):
    several = st.lists(types, min_size=1, max_size=3)
    return st.one_of(
        types.map(lambda t: (list[t[0]], st.lists(t[1], max_size=3))),
        types.map(lambda t: (tuple[t[0], ...], st.lists(t[1], max_size=2).map(tuple))),
        types.map(lambda t: (t[0] | None, t[1] | st.none())),
        types.map(lambda t: (dict[str, t[0]], st.dictionaries(words, t[1], max_size=2))),
        types.map(lambda t: (dict[Level, t[0]], st.dictionaries(st.sampled_from(Level), t[1]))),
        several.map(lambda ts: (tuple[tuple(t[0] for t in ts)], st.tuples(*(t[1] for t in ts)))),
        several.map(union_of),
        several.map(class_of),
    )


@st.composite
def ground_truths(draw):
    fields = draw(
        st.lists(st.recursive(st.sampled_from(LEAVES), compound, max_leaves=4), max_size=3)
    )
    decorator = draw(st.sampled_from([dataclasses.dataclass, pydantic.dataclasses.dataclass]))
    _, values = class_of(fields, ts.GroundTruth, decorator)
    return draw(st.lists(values, min_size=1, max_size=4))


def types_in(value):
    """Equality alone would let 1 pass for 1.0, or "yes" for Word.YES."""
    if isinstance(value, a.Annotation):  # JSON puts the extras that are named as fields last.
        value = dataclasses.replace(value, extras=dict(sorted(value.extras.items())))
    if dataclasses.is_dataclass(value):
        return type(value), [
            types_in(getattr(value, one.name)) for one in dataclasses.fields(value)
        ]
    if isinstance(value, dict):
        return type(value), [(key, type(key), types_in(item)) for key, item in value.items()]
    if isinstance(value, datetime):
        return value.utcoffset()
    return (
        (type(value), list(map(types_in, value)))
        if isinstance(value, list | tuple)
        else type(value)
    )


def assert_same(back, values):
    assert back == values
    assert types_in(back) == types_in(values)


@pytest.mark.full
@settings(max_examples=300)
@given(ground_truths())
def test_json_and_arrow_round_trips(values):
    cls = type(values[0])
    assert_same([cls.from_json(value.to_json()) for value in values], values)
    assert_same(cls.from_arrow(cls.to_arrow(values)), values)
    validator = jsonschema.Draft202012Validator(cls.json_schema())
    for value in values:
        validator.validate(value.to_dict())

    column = Column.of(values)
    column.array.validate(full=True)
    assert_same(Column(column.array, column.layout)[::-2], values[::-2])


@pytest.mark.full
@settings(max_examples=40)
@given(ground_truths(), ground_truths())
def test_store_round_trips_and_unrelated_types_share_the_views(tmp_path_factory, first, second):
    store = ts.Store(tmp_path_factory.mktemp("store"))
    for values in (first, second):
        case = ts.TestCase("case", [(ts.Text(str(n)), value) for n, value in enumerate(values)])
        made = ts.evaluate(
            ts.Model("model", lambda sample: ts.Inference()), case, BLANK, store=store
        )
        reopened = ts.Store(store.path).evaluation(made.id)
        assert_same([one.ground_truth for one in reopened], values)
        assert len(made.sql("SELECT * FROM samples").fetchall()) == len(values)
        columns = Column.of(values), reopened._results.whole.batch.ground_truths
        assert fingerprint(columns[0]) == fingerprint(columns[1])
    assert len(store.sql("SELECT * FROM samples").fetchall()) == len(first) + len(second)


def test_columns_are_typed_even_with_no_values_to_go_by():
    objects = Column.of([Labels([])]).array.type.field("objects").type
    assert objects.value_type.field("top_left").type == pa.list_(pa.float64())
    assert objects.value_type.field("label").type == pa.string()


def test_a_dict_with_very_many_keys_becomes_a_map():
    frames = [Frame("a.jpg", "sun", {f"key{n}": n}) for n in range(1100)]
    column = Column.of(frames)
    assert pa.types.is_map(column.array.type.field("metadata").type)
    assert list(Column(column.array, column.layout)) == frames


@pytest.mark.parametrize(
    "data",
    [{"objects": []}, {"objects": [], "visibility": "high"}, {"objects": [{"label": "car"}]}, {}],
)
def test_the_schema_and_the_reader_agree_on_what_is_valid(data):
    if jsonschema.Draft202012Validator(Labels.json_schema()).is_valid(data):
        assert Labels.from_dict(data) == Labels([])
    else:
        with pytest.raises(ts.TruthsetError):
            Labels.from_dict(data)


def test_an_arrow_table_may_be_filtered_and_is_checked_when_edited():
    boxes = [a.LabeledBoundingBox((0, 0), (n, n), "car") for n in range(4)]
    table = a.BoundingBox.to_arrow(boxes)
    assert a.BoundingBox.from_arrow(table.filter([False, True, False, True])) == boxes[1::2]
    assert a.BoundingBox.from_arrow(a.BoundingBox.to_arrow([])) == []
    for edited in (
        table.set_column(0, "top_left", [[[9.0, 9.0]] * 4]),
        table.drop_columns("label"),
        pa.table({}),
    ):
        with pytest.raises(ts.TruthsetError, match="BoundingBox"):
            a.BoundingBox.from_arrow(edited)
