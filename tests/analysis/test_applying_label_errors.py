"""Chosen label errors are corrected in the user's own types, and stale rows are refused."""

import dataclasses
import enum
from dataclasses import dataclass, replace

import numpy as np
import pytest

import truthset as ts
from support import CountError, Detections, Labels, highway
from truthset import annotation as shapes
from truthset.analysis import apply_label_errors, label_errors
from truthset.evaluators import ClassificationEvaluator, DetectionEvaluator
from truthset.formats import CocoGroundTruth, CocoInference
from truthset_schemas.errors import InputError, UsageError

Kind = enum.Enum("Kind", {"CAR": "car", "BUS": "bus"})


def made(name, base, **fields):
    return dataclasses.make_dataclass(name, fields.items(), bases=(base,), frozen=True)


@dataclass(frozen=True)
class Thing(ts.DataObject):
    box: shapes.BoundingBox
    label: Kind
    note: str = ""


@dataclass(frozen=True)
class Guess(ts.DataObject):
    box: shapes.BoundingBox
    label: str
    score: float


@dataclass(frozen=True)
class Spot(ts.DataObject):
    x: float
    size: float
    label: str
    score: float | None = None


def corners(x, size):
    return (x, 0), (x + size, size)


def outline(x, size):
    return [(x, 0), (x + size, 0), (x + size, size), (x, size)]


def mask(x, size):
    pixels = np.zeros((50, 500), bool)
    pixels[:size, x : x + size] = True
    return shapes.Mask.from_array(pixels)


def overlap(a, b):
    shared = max(0, min(a.x + a.size, b.x + b.size) - max(a.x, b.x)) * min(a.size, b.size)
    return shared / (a.size**2 + b.size**2 - shared)


# A true and a predicted object from x, a size and a class, and the evaluator's settings.
FORMS = {
    "boxes": (
        lambda x, size, label: shapes.LabeledBoundingBox(*corners(x, size), label),
        lambda x, size, label: shapes.ScoredLabeledBoundingBox(*corners(x, size), label, 0.9),
        {},
    ),
    "labels in extras": (
        lambda x, size, label: shapes.BoundingBox(*corners(x, size), label=label),
        lambda x, size, label: shapes.ScoredBoundingBox(*corners(x, size), 0.9, label=label),
        {},
    ),
    "wrapped boxes": (
        lambda x, size, label: Thing(shapes.BoundingBox(*corners(x, size)), Kind(label)),
        lambda x, size, label: Guess(shapes.BoundingBox(*corners(x, size)), label, 0.9),
        {},
    ),
    "wrapped on one side": (
        lambda x, size, label: Thing(shapes.BoundingBox(*corners(x, size)), Kind(label)),
        lambda x, size, label: shapes.ScoredLabeledBoundingBox(*corners(x, size), label, 0.9),
        {},
    ),
    "polygons": (
        lambda x, size, label: shapes.LabeledPolygon(outline(x, size), label),
        lambda x, size, label: shapes.ScoredLabeledPolygon(outline(x, size), label, 0.9),
        {"geometry": "mask"},
    ),
    "masks": (
        lambda x, size, label: shapes.Instance(*corners(x, size), label, mask=mask(x, size)),
        lambda x, size, label: shapes.ScoredInstance(
            *corners(x, size), label, 0.9, mask=mask(x, size)
        ),
        {"geometry": "mask"},
    ),
    "outlined masks": (
        lambda x, size, label: shapes.LabeledMask((50, 500), label, polygons=[outline(x, size)]),
        lambda x, size, label: shapes.ScoredLabeledMask(
            (50, 500), label, 0.9, polygons=[outline(x, size)]
        ),
        {"geometry": "mask"},
    ),
    "poses": (
        lambda x, size, label: shapes.Instance(
            *corners(x, size), label, keypoints=shapes.Keypoints(outline(x, size))
        ),
        lambda x, size, label: shapes.ScoredInstance(
            *corners(x, size), label, 0.9, keypoints=shapes.Keypoints(outline(x, size))
        ),
        {"geometry": "keypoints", "sigmas": [0.1] * 4},
    ),
    "shapes and frequencies in extras": (
        lambda x, size, label: shapes.Instance(
            *corners(x, size), label, turned=shapes.Polygon(outline(x, size)), frequency=label[0]
        ),
        lambda x, size, label: shapes.ScoredInstance(
            *corners(x, size), label, 0.9, turned=shapes.Polygon(outline(x, size))
        ),
        {},
    ),
    "own geometry": (Spot, lambda *fields: Spot(*fields, 0.9), {"affinity": overlap}),
}
RIGHT = [(0, 40, "car"), (200, 40, "bus"), (300, 40, "car"), (450, 40, "bus"), (400, 40, "bus")]
WRONG = [(100, 40, "car"), (0, 40, "car"), (200, 40, "car"), (300, 20, "car"), (450, 40, "bus")]


def detected(true, predicted, settings, labels=WRONG, found=RIGHT, **options):
    truths, guesses = [true(*row) for row in labels], [predicted(*row) for row in found]
    scene = made("Scene", ts.DataObject, things=list[type(truths[0])])
    truth = made("Truth", ts.GroundTruth, scene=scene)(scene(truths))
    inference = made("Found", ts.Inference, things=list[type(guesses[0])])(guesses)
    case = ts.TestCase("yard", [(ts.Text("a"), truth)], labels=["car", "bus"], description="Mine")
    evaluator = DetectionEvaluator(**settings)
    return ts.evaluate(ts.Predictions("m", [inference]), case, evaluator, **options)


@pytest.mark.parametrize("form", FORMS)
def test_each_kind_of_error_is_corrected_in_each_form_of_object(form, tmp_path):
    true, *_ = FORMS[form]
    old = detected(*FORMS[form], store=tmp_path)
    errors = label_errors(old)
    assert {error.type for error in errors} == {"wrong_class", "missing", "misplaced", "spurious"}
    mended = ts.Store(tmp_path).save(apply_label_errors(old, errors))
    assert mended[0][1].scene.things == [true(*row) for row in RIGHT]
    assert (mended.name, mended.version, mended.description) == ("yard", 2, "Mine")
    assert ts.evaluate(old, mended, DetectionEvaluator(**FORMS[form][2])).score == 1


def test_a_moved_box_keeps_its_own_fields_and_the_mask_that_was_not_scored():
    truth = shapes.Instance(*corners(0, 20), "car", mask=mask(0, 20), stated_area=400, id=7)
    found = shapes.ScoredInstance(*corners(0, 40), "car", 0.9, mask=mask(0, 40), id=1)
    case = ts.TestCase("one", [(ts.Text("a"), CocoGroundTruth([truth]))])
    old = ts.evaluate(ts.Predictions("m", [CocoInference([found])]), case, DetectionEvaluator())
    (moved,) = apply_label_errors(old, label_errors(old))[0][1].objects
    assert moved == shapes.Instance(*corners(0, 40), "car", mask=mask(0, 20), id=7)


@pytest.mark.parametrize("outlined", ["truth", "prediction"])
def test_a_moved_mask_takes_the_form_of_the_predictions(outlined):
    def mask_of(side, size):
        polygons = shapes.Mask((50, 500), polygons=[outline(0, size)])
        return polygons if side == outlined else mask(0, size)

    truth = shapes.Instance(*corners(0, 20), "car", mask=mask_of("truth", 20))
    found = shapes.ScoredInstance(*corners(0, 40), "car", 0.9, mask=mask_of("prediction", 40))
    case = ts.TestCase("one", [(ts.Text("a"), CocoGroundTruth([truth]))])
    old = ts.evaluate(
        ts.Predictions("m", [CocoInference([found])]), case, DetectionEvaluator("mask")
    )
    assert apply_label_errors(old, label_errors(old))[0][1].objects[0].mask == found.mask


def test_a_missing_kitti_object_is_added_with_its_visibility_unknown(tmp_path):
    row = "Car 0 0 0.5 {0}0 0 {0}9 9 2 2 4 {0}0 1 30 0"
    for folder, rows in (
        ("true", [row.format(1)]),
        ("found", [f"{row.format(n)} 1" for n in (1, 5)]),
    ):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "0.txt").write_text("\n".join(rows))
    case = ts.formats.read_kitti(tmp_path / "true")
    found = ts.formats.read_kitti_predictions(tmp_path / "found", case)
    old = ts.evaluate(found, case, DetectionEvaluator("3d"))
    added = apply_label_errors(old, label_errors(old))[0][1].objects[1]
    assert (added.center, added.box.top_left, added.occluded) == ((50, 30, 0), (50, 0), -1)


def test_a_row_that_only_a_person_can_complete_is_named():
    cls = made("Careful", shapes.LabeledBoundingBox, occluded=bool)
    old = detected(lambda x, size, label: cls(*corners(x, size), label, True), *FORMS["boxes"][1:])
    errors = sorted(label_errors(old), key=lambda error: error.type != "missing")
    with pytest.raises(
        InputError, match=r"because row 1 \(missing in .*\): a new Careful needs 'occ"
    ):
        apply_label_errors(old, errors)
    assert all(one.occluded for one in apply_label_errors(old, errors[1:])[0][1].scene.things)


def test_conflicting_and_stale_rows_are_each_named():
    old = detected(*FORMS["boxes"], found=[*RIGHT, (401, 40, "bus")])
    by_type = {}
    for error in label_errors(old):
        by_type.setdefault(error.type, []).append(error)
    (spurious,), (wrong,) = by_type["spurious"], by_type["wrong_class"]
    with pytest.raises(InputError, match=r"row 1 \(missing.* and row 2 .* 4 and 5 overlap"):
        apply_label_errors(old, by_type["missing"])
    with pytest.raises(InputError, match=r"row 2 .* same label as row 1; row 3 .* is not among"):
        apply_label_errors(old, [spurious, spurious, replace(wrong, target_index=1)])
    mended = apply_label_errors(old, spurious)
    with pytest.raises(InputError, match=r"row 1 .*: its labels in 'yard' have changed"):
        apply_label_errors(old, [wrong], to=mended)
    new = ts.evaluate(old, mended, DetectionEvaluator())
    with pytest.raises(InputError, match=f"row 1 .* is from evaluation {old.id}, not {new.id}"):
        apply_label_errors(new, [wrong])
    with pytest.raises(InputError, match="'none' has no such sample"):
        apply_label_errors(old, [wrong], to=ts.TestCase("none", []))


def test_rows_come_from_sql_or_a_file_and_reach_every_case_of_a_suite(tmp_path):
    case, predictions = highway()
    old = ts.evaluate(
        predictions, ts.stratify(case, {"fog": "weather = 'fog'"}), DetectionEvaluator()
    )
    rows = [error for error in label_errors(old, limit=None) if error.type == "wrong_class"]
    whole, fog = apply_label_errors(old, rows)
    assert len(case.diff(whole).relabelled) == len({row.sample_id for row in rows}) > 3
    assert list(fog) == [pair for pair in whole if pair[0].weather == "fog"]
    relation = old.sql("FROM label_errors WHERE type = 'wrong_class'")
    relation.write_csv(str(tmp_path / "rows.csv"))
    for table in (relation, relation.df(), tmp_path / "rows.csv", iter(rows)):
        assert apply_label_errors(old, table, to=case) == whole
    assert apply_label_errors(old, [], to=case) == case
    with pytest.raises(InputError, match="is known as the target_index"):
        apply_label_errors(old, relation.project("* EXCLUDE target_index"))
    with pytest.raises(UsageError, match="only for the results of DetectionEvaluator"):
        apply_label_errors(ts.evaluate(predictions, case, CountError()), rows)


@pytest.mark.parametrize("seed", range(4))
def test_damaged_labels_are_restored_by_a_perfect_model(seed):
    random, clean, damaged = np.random.default_rng(seed), [], []
    true, predicted, _ = FORMS["boxes"]
    for _ in range(15):
        rows = [(100 * at, 40, random.choice(["car", "bus"])) for at in range(random.integers(5))]
        faults = random.integers(6, size=len(rows))
        wrong = [
            (x, 20 if fault == 0 else size, "van" if fault == 1 else label)
            for (x, size, label), fault in zip(rows, faults, strict=True)
            if fault != 2
        ]
        wrong += [(900 + 50 * at, 30, "car") for at in range(random.integers(3))]
        clean.append(rows)
        damaged.append([true(*wrong[at]) for at in random.permutation(len(wrong))])
    case = ts.TestCase("c", [(ts.Text(str(at)), Labels(one)) for at, one in enumerate(damaged)])
    found = ts.Predictions("m", [Detections([predicted(*row) for row in rows]) for rows in clean])
    old = ts.evaluate(found, case, DetectionEvaluator())
    mended = apply_label_errors(old, label_errors(old, limit=None))
    for (_, truth), rows in zip(mended, clean, strict=True):
        assert sorted(truth.objects, key=lambda box: box.top_left) == [true(*row) for row in rows]


Scores = made("Scores", ts.Inference, scores=list[float])
LABELS = {
    "text": (str, ["car", "bus"], ["car", "bus"]),
    "numbers": (int, [0, 1], ["car", "bus"]),
    "numbers of digits": (int, [0, 1], ["1", "2"]),
    "digits": (int, [1, 2], ["1", "2"]),
    "enum": (Kind, list(Kind), ["car", "bus"]),
    "objects": (shapes.Label, [shapes.Label("car"), shapes.Label("bus")], ["car", "bus"]),
    "booleans": (bool, [False, True], None),
}


def classified(declared, truths, scores, names, **settings):
    cls = made("Truth", ts.GroundTruth, label=declared)
    pairs = [(ts.Text(str(at)), cls(label)) for at, label in enumerate(truths)]
    case, found = ts.TestCase("pets", pairs, labels=names), ts.Predictions("m", map(Scores, scores))
    return ts.evaluate(found, case, ClassificationEvaluator(**settings))


@pytest.mark.parametrize("form", LABELS)
def test_a_class_is_corrected_in_the_form_that_the_labels_have(form):
    kind, (a, b), names = LABELS[form]
    scores = [[0.9, 0.1], [0.1, 0.9], [0.2, 0.8]]
    old = classified(kind, [b, a, b], scores, names)
    assert [truth.label for _, truth in apply_label_errors(old, label_errors(old))] == [a, b, b]
    if kind is not bool:
        old = classified(list[kind], [[b], [], [a, b]], scores, names)
        mended = apply_label_errors(old, label_errors(old))
        assert [truth.label for _, truth in mended] == [[a], [b], [b]]


def test_a_merged_class_never_enters_the_labels():
    merges = {"merge_classes": {"vehicle": ["car", "bus"]}}
    old = classified(str, ["cat"], [[0.5, 0.4, 0.1]], ["car", "bus", "cat"], **merges)
    with pytest.raises(InputError, match="'vehicle' stands for 'bus', 'car'"):
        apply_label_errors(old, label_errors(old))
    old = detected(*FORMS["boxes"][:2], merges)
    things = apply_label_errors(old, label_errors(old))[0][1].scene.things
    assert [thing.label for thing in things] == ["car", "car", "car", "bus", "bus"]
