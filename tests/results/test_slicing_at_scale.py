"""Slicing reads only what it needs, and its cost in threads does not grow with the evaluations."""

import os
from dataclasses import dataclass

import pytest

import truthset as ts
from truthset._core.results.slicing import Slicer
from truthset_schemas.columns import build
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.lazy import Deferred
from truthset_schemas.columns.parts import chain


@dataclass(frozen=True)
class Answer(ts.Inference):
    text: str
    seconds: int


@dataclass(frozen=True)
class Note(ts.Text):
    metadata: ts.Metadata


class Length(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        return ts.SampleResult(metrics={"length": len(sample.text)})


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="it counts threads as Linux does")
def test_slicing_many_evaluations_starts_no_more_threads_than_slicing_one():
    case = ts.TestCase("words", [(ts.Text(word), ts.GroundTruth()) for word in ("a", "bcd")])
    model = ts.Model("m", lambda sample: ts.Inference())
    first, *others = (ts.evaluate(model, case, Length()) for _ in range(12))
    assert len(first.where("text = 'a'")) == 1
    before = len(os.listdir("/proc/self/task"))
    assert {len(other.where("text = 'a'")) for other in others} == {1}
    assert len(os.listdir("/proc/self/task")) <= before + 2


def test_a_field_of_inferences_in_parts_is_read_alone():
    paths = []

    def part(numbers):
        column = Column.of([Answer("x" * number, number) for number in numbers])

        def read(path):
            paths.append(path)
            return column.array.flatten()[path[0]] if path else column.array

        return Deferred(len(column), column.layout, read)

    fields = {
        "sample": Column.of([ts.Text(str(number)) for number in range(6)]),
        "inference": chain([part([0, 1]), part([2, 3]), part([4, 5])]),
    }
    slicer = Slicer(build.records(fields, 6))
    assert slicer.where("inference.seconds % 2 = 1 AND text != '3'", None).tolist() == [1, 5]
    assert slicer.where("inference.seconds > avg(inference.seconds) OVER ()", None).tolist() == [
        3,
        4,
        5,
    ]
    assert set(paths) == {(1,)}
    assert slicer.where("length(inference.text) = 4", None).tolist() == [4]
    assert slicer.where("inference.to_json() LIKE '%xxxxx%'", None).tolist() == [5]


def test_sql_on_consecutive_samples_has_their_own_nested_fields():
    samples = [Note("a" * n, {"n": n}) for n in range(1, 9)]
    case = ts.TestCase("words", [(sample, ts.GroundTruth()) for sample in samples])
    part = ts.evaluate(ts.Model("m", lambda _: ts.Inference()), case, Length()).where("n > 5")
    assert part.sql("SELECT sample.metadata.n FROM samples").fetchall() == [(6,), (7,), (8,)]
    assert len(part.where("sample.metadata.n = 7")) == 1
