from dataclasses import dataclass

import pytest

import truthset as ts
from support import highway
from truthset import TestCase, TestSample, TestSuite  # noqa: F401  pytest must not collect them.

TRUTH = ts.GroundTruth()


@dataclass(frozen=True)
class Row(ts.TestSample):
    id: int
    text: str = ""


def test_a_case_is_a_value():
    case, again = highway()[0], highway()[0]
    assert (case, hash(case), case.sample_ids) == (again, hash(again), again.sample_ids)
    assert case != highway(seed=1)[0]
    assert case[-1] == list(case)[-1]
    assert list(case[5:8]) == list(case)[5:8]
    assert case[5:8].sample_ids == case.sample_ids[5:8]
    assert case.labels == {0: "car", 1: "bus", 2: "van"}


def test_an_id_field_names_samples_if_it_tells_them_apart():
    assert TestCase("c", [(Row(7), TRUTH), (Row(8), TRUTH)]).sample_ids == ["7", "8"]
    assert len(set(TestCase("c", [(Row(7, "a"), TRUTH), (Row(7, "b"), TRUTH)]).sample_ids)) == 2


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: TestCase(" ", []), r"TestCase\.name cannot be ' '"),
        (lambda: TestCase("c", [Row(1)]), r"item 0 is Row\(id=1"),
        (lambda: TestCase("c", [(TRUTH, Row(1))]), r"\(TestSample, GroundTruth\) pairs"),
        (lambda: TestCase("c", [(Row(1), TRUTH)] * 2), "twice, as items 0 and 1"),
        (lambda: TestCase("c", [], labels="abc"), "labels cannot be 'abc'"),
        (lambda: TestCase("c", [], labels=3), "labels cannot be 3"),
        (lambda: TestSuite("s", [TestCase("c", [])] * 2), "more than one case named 'c'"),
        (lambda: TestSuite("s", TestCase("c", [])), "a list of TestCase"),
        (lambda: ts.Model("m", [1]), r"Model: infer cannot be \[1\]"),
        (lambda: ts.Model("m", len, batch_size=True), "Model: batch_size cannot be True"),
        (lambda: TestCase("c", [], description=1), "TestCase: description cannot be 1"),
        (lambda: ts.Predictions("m", [TRUTH]), r"item 0 is GroundTruth\(\)"),
    ],
)
def test_wrong_contents_are_refused(make, words):
    with pytest.raises(ts.TruthsetError, match=words):
        make()
