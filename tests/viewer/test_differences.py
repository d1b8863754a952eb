"""Which fields a sample's page compares, and what it marks in them."""

import random
from dataclasses import dataclass, make_dataclass

import numpy as np
import pytest

import truthset as ts
from support import BLANK
from truthset._viewer.differences import compare_values
from truthset._viewer.field_sheet import FieldSheet, first_difference
from truthset._viewer.gallery import Gallery
from truthset._viewer.media import MediaRoots
from truthset.annotation import BoundingBox, Label, ScoredLabel
from truthset.evaluators import ClassificationEvaluator
from truthset.sound import PredictedTag, Tag


@dataclass(frozen=True)
class Amount(ts.DataObject):
    value: float


@dataclass(frozen=True)
class ScoredAmount(Amount):
    score: float


@dataclass(frozen=True)
class Remark(ts.DataObject):
    text: str


def text_of(value):
    return "".join(text for text, _ in value.pieces)


def marks_of(value):
    return [text for text, is_changed in value.pieces if is_changed]


@pytest.mark.parametrize(
    ("true", "predicted", "marks"),
    [
        (0.1 + 0.2, 0.3, (["0.30000000000000004"], ["0.3"])),
        (2**63 + 1, 2**63, ([str(2**63 + 1)], [str(2**63)])),
        (1, 1.0, ([], [])),
        (float("nan"), float("nan"), ([], [])),
        (1, "1", ([], ["'", "'"])),
        ("Acme", "Acme ", ([], [" "])),
        ("東京に行く", "東北に行く", (["京"], ["北"])),
        (b"ab", b"ac", (["2 bytes, CRC-32 9e83486d"], ["2 bytes, CRC-32 e98478fb"])),
        (["a b"], ["a", "b"], (["a b"], ["a, b"])),
        ([[1], [2]], [[1, 2]], (["]\n["], [])),
        ([Amount(1), Amount(2)], [ScoredAmount(1, 0.9), ScoredAmount(3, 0.5)], (["2"], ["3"])),
        ([Amount(1)], [Remark("1")], (["Amount"], ["Remark"])),
        ([Label("cat")], [ScoredLabel("cat", 0.9)], ([], [])),
        ([Tag("species", "wren")], [PredictedTag(Tag("species", "wren"), 0.9)], ([], [])),
        ([Tag("species", "wren")], [PredictedTag(Tag("species", "owl"), 1)], (["wren"], ["owl"])),
    ],
)
def test_exactly_the_differences_are_marked(true, predicted, marks):
    values = compare_values([true, predicted], 1000)
    assert tuple(map(marks_of, values)) == marks
    assert values[0].differs == any(marks)


def test_each_model_is_compared_with_the_truth_even_if_another_gave_nothing():
    _, blind, near = compare_values([[Amount(1)], [], [Amount(2)]], 1000)
    assert (marks_of(blind), marks_of(near)) == (["none"], ["2"])


@pytest.mark.parametrize("seed", range(40))
def test_any_cut_is_a_part_of_the_text_and_shows_the_first_difference(seed):
    rng = random.Random(seed)
    words = [f"w{number}" + "x" * rng.choice([0, 3, 70]) for number in range(rng.randint(1, 300))]
    at = rng.randrange(len(words))
    texts = [" ".join(words), " ".join([*words[:at], "new", *words[at:]])]
    limit = rng.choice([90, 300, 100_000])
    values = compare_values(texts, limit)
    for text, value in zip(texts, values, strict=True):
        assert text_of(value) == text[value.cut_before : len(text) - value.cut_after]
        assert len(text_of(value)) <= limit
    assert [[mark.strip() for mark in marks_of(value)] for value in values] == [[], ["new"]]


def scene_of(true, predicted, evaluator=BLANK):
    def made(base, values):
        fields = [(name, kind) for name, (kind, _) in values.items()]
        cls = make_dataclass(f"Own{base.__name__}", fields, bases=(base,), frozen=True)
        return cls(*(value for _, value in values.values()))

    case = ts.TestCase("one", [(ts.Text("one"), made(ts.GroundTruth, true))])
    evaluation = ts.evaluate(ts.Predictions("m", [made(ts.Inference, predicted)]), case, evaluator)
    return Gallery(evaluation, MediaRoots(None)).scenes(np.arange(1))[0]


def compared(*arguments):
    rows = FieldSheet([scene_of(*arguments)]).compared.rows
    return {row.name: [text_of(value) for value in row.values] for row in rows}


def test_nested_fields_and_the_keys_of_either_dict_are_compared():
    true = {"sum": (Amount, Amount(1)), "form": (dict[str, str], {"name": "Ada", "town": "York"})}
    read = {"sum": (ScoredAmount, ScoredAmount(2, 1)), "form": (dict[str, str], {"name": "Ada"})}
    assert compared(true, read) == {
        "sum.value": ["1", "2"],
        "form.name": ["Ada", "Ada"],
        "form.town": ["York", "(absent)"],
    }


def test_fields_of_different_names_are_paired_only_if_there_is_no_other_choice():
    true, said = {"answer": (str, "noon")}, {"reply": (str, "one"), "seconds": (float, 2.0)}
    assert compared(true, said) == {"answer / reply": ["noon", "one"]}
    assert compared(true, said | {"reason": (str, "none")}) == {}


def test_shapes_and_a_classifiers_unset_label_are_not_compared():
    shapes = {"boxes": (list[BoundingBox], [BoundingBox((0, 0), (1, 1))])}
    assert compared(shapes, shapes) == {}
    true, unset = {"label": (str, "cat")}, {"label": (str | None, None)}
    assert compared(true, unset) == {"label": ["cat", "\N{EN DASH}"]}
    scores = {"scores": (dict[str, float], {"cat": 0.9, "dog": 0.1})}
    assert compared(true, unset | scores, ClassificationEvaluator()) == {}


def test_a_thumbnail_gets_the_first_field_that_differs():
    true = {"name": (str, "Ada"), "text": (str, "and so on " * 50 + "to York")}
    field = first_difference(
        scene_of(true, true | {"text": (str, "and so on " * 50 + "to Leeds")}), 90
    )
    assert (field.name, *map(marks_of, field.values)) == ("text", ["York"], ["Leeds"])
    assert first_difference(scene_of(true, true), 90) is None
