"""Columns that were encoded apart come out as if they had been encoded at once."""

import datetime
import enum
import random
from dataclasses import dataclass, field
from itertools import pairwise

import pyarrow as pa
import pytest

import truthset as ts
from truthset.annotation import BoundingBox, ScoredBoundingBox
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column, fingerprint
from truthset_schemas.columns.joining import common_layout, concatenate, conformed


class Mood(enum.Enum):
    CALM = "calm"
    CROSS = "cross"


@dataclass(frozen=True)
class Answer(ts.Inference):
    value: int | float | str | Mood | list[int] | datetime.datetime | None = None
    boxes: list[BoundingBox] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    by_number: dict[int, str] | None = None
    pair: tuple[int, str] | None = None
    notes: ts.Metadata = field(default_factory=dict)


@dataclass(frozen=True)
class Explained(Answer):
    why: str = "because"


def plain(rng, depth=2):
    kinds = [lambda: None, lambda: "text", lambda: rng.random() < 0.5, lambda: rng.randrange(9)]
    if depth:
        kinds += [
            lambda: [plain(rng, depth - 1) for _ in range(rng.randrange(3))],
            lambda: {key: plain(rng, depth - 1) for key in rng.sample("abAc", rng.randrange(3))},
        ]
    return rng.choice(kinds)()


def answer(rng):
    moment = datetime.datetime(2020, 1, 2, tzinfo=rng.choice([None, datetime.timezone.utc]))
    boxes = [BoundingBox((0, 0), (1, 1)), ScoredBoundingBox((0, 0), (2, 2), 0.5)]
    boxes.append(BoundingBox((0, 0), (3, 3), area_name="porch"))
    start = rng.randrange(200)
    options = {
        "value": rng.choice([1, 2.5, "three", Mood.CROSS, [4], moment]),
        "boxes": rng.sample(boxes, rng.randrange(3)),
        "scores": {f"class {number}": 0.5 for number in range(start, start + rng.choice([1, 70]))},
        "by_number": {rng.randrange(3): "x"},
        "pair": (1, "one"),
        "notes": {key: plain(rng) for key in rng.sample("xyz", rng.randrange(3))},
    }
    chosen = {name: value for name, value in options.items() if rng.random() < 0.4}
    return rng.choice([Answer, Answer, Explained])(**chosen)


def joined(columns):
    layout = common_layout(columns)
    whole = Column(pa.concat_arrays([conformed(one, layout).array for one in columns]), layout)
    assert fingerprint(concatenate(columns)) == fingerprint(whole)
    return whole


@pytest.mark.parametrize("seed", range(60))
def test_random_parts_are_as_if_encoded_at_once(seed):
    rng = random.Random(seed)
    values = [answer(rng) for _ in range(rng.randrange(2, 9))]
    cuts = sorted({0, len(values), *rng.choices(range(len(values)), k=3)})
    column = joined([Column.of(values[start:stop]) for start, stop in pairwise(cuts)])
    whole = Column.of(values)
    assert repr(list(column)) == repr(list(whole))
    assert column.layout == whole.layout
    assert fingerprint(column) == fingerprint(whole)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(1, 2.5, "[1.0, 2.5]"), (2**53 + 1, 2.5, f"[{2**53 + 1}, 2.5]"), (1, "a", "[1, 'a']")],
)
def test_integers_become_floats_only_where_that_is_exact(first, second, expected):
    assert repr(list(joined([Column.of([first]), Column.of([second])]))) == expected


def test_a_field_that_a_reader_left_out_keeps_its_default():
    read = build.objects(Explained, {"value": build.texts(["a"])})
    values = [Explained("a"), Explained("b", why="so", notes={"x": 1})]
    assert list(joined([read, Column.of(values[1:])])) == values
