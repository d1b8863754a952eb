"""Error types, confusions, calibration and label errors of detectors."""

import dataclasses
import json
import pickle
from collections import Counter

import hotcoco
import numpy as np
import pytest
from sklearn.calibration import calibration_curve

import truthset as ts
from coco_reference import IOU_TYPES, expects_awkward_files, pycocotools_on, random_files
from support import (
    BLANK,
    VISION,
    CountError,
    Detections,
    Frame,
    Labels,
    from_scratch,
    highway,
    needs_shared,
    score_coco,
    truthset,
    truthset_json,
    write_json,
)
from truthset.analysis import calibration, confusion_matrix, error_types, label_errors
from truthset.annotation import BoundingBox, LabelMap, ScoredBoundingBox
from truthset.annotation import LabeledBoundingBox as Box
from truthset.annotation import ScoredLabeledBoundingBox as Found
from truthset.evaluators import DetectionEvaluator, SegmentationEvaluator

pytestmark = expects_awkward_files

TIDE = dict(
    zip(
        ("class", "location", "both", "duplicate", "background", "missed"),
        ("Cls", "Loc", "Both", "Dupe", "Bkg", "Miss"),
        strict=True,
    )
)
DERIVED = ("errors", "error_gains", "confusion", "calibration", "label_errors")


def rows_of(source, view, where=""):
    rows = source.sql(f"SELECT * EXCLUDE (evaluation_id) FROM {view} {where}").fetchall()
    return sorted(rows, key=repr)


def detect(*images, evaluator=None, **options):
    pairs = [(Frame(f"{n}.jpg", "sun"), Labels(true)) for n, (true, _) in enumerate(images)]
    found = ts.Predictions("model", [Detections(found) for _, found in images])
    case = ts.TestCase("case", pairs, labels=["car", "bus"])
    return ts.evaluate(found, case, evaluator or DetectionEvaluator(), **options)


def at(left, width=10):
    return (left, 0), (left + width, 10)


@pytest.fixture
def one_of_each():
    return detect(
        ([Box(*at(0), "car")], [Found(*at(0), "car", 0.6), Found(*at(1), "car", 0.55)]),
        ([Box(*at(0), "car")], [Found(*at(0), "bus", 0.9)]),
        ([Box(*at(0), "car")], [Found(*at(0, 3), "car", 0.8)]),
        ([Box(*at(0), "bus")], [Found(*at(0, 3), "car", 0.7), Found(*at(50), "car", 0.95)]),
    )


def test_each_error_has_its_type_its_objects_and_its_samples(one_of_each):
    query = "SELECT type, source_index, target_index, source_label, target_label, affinity "
    assert one_of_each.sql(query + "FROM errors").fetchall() == [
        ("duplicate", 1, 0, "car", "car", 9 / 11),
        ("class", 0, 0, "bus", "car", 1),
        ("location", 0, 0, "car", "car", 0.3),
        ("both", 0, 0, "car", "bus", 0.3),
        ("background", 1, None, "car", None, None),
        ("missed", None, 0, None, "bus", None),
    ]
    found = error_types(one_of_each)
    samples = {name: [one.sample.locator[0] for one in found[name].samples] for name in TIDE}
    assert samples == dict(zip(TIDE, map(list, "123033"), strict=True))
    # One car of three is found, behind three false positives, and so behind two after a fix.
    assert found["background"].gain == pytest.approx((1 / 3 - 1 / 4) * 34 / 101 / 2)


def test_the_confusion_matrix_has_a_background(one_of_each):
    confusion = confusion_matrix(one_of_each)
    assert confusion.labels == ["bus", "car", None]
    assert confusion.matrix == [[0, 0, 1], [1, 1, 1], [0, 4, 0]]
    assert list(confusion.plot.labels) == ["bus", "car", "(background)"]
    assert [one.sample.locator for one in confusion.samples("car", "bus")] == ["1.jpg"]
    assert len(confusion.samples(None, "car")) == 3
    assert not confusion.samples("bus", "bus")
    assert confusion_matrix(one_of_each, confidence=0.9).cells == {
        ("bus", None): 1,
        ("car", "bus"): 1,
        ("car", None): 2,
        (None, "car"): 1,
    }
    with pytest.raises(ts.TruthsetError, match="no class 'van'"):
        confusion.samples("van", None)


def check_against_hotcoco(folder, truth, results, geometry):
    evaluation = score_coco(folder, truth, results, geometry)
    dataset = hotcoco.COCO(str(write_json(folder / "peer.json", truth | {"info": {}})))
    peer = hotcoco.COCOeval(
        dataset, dataset.load_res(str(folder / "pred.json")), IOU_TYPES[geometry]
    )
    peer.evaluate()
    expected, found = peer.tide_errors(), error_types(evaluation)
    assert {TIDE[name]: one.count for name, one in found.items()} == expected["counts"]
    for name, one in found.items():
        assert (one.gain or 0) == pytest.approx(expected["delta_ap"][TIDE[name]], abs=1e-9), name


@needs_shared
@pytest.mark.parametrize(
    ("name", "file", "geometry"),
    [
        ("coco-val2014-100", "pred_bbox.json", "box"),
        ("coco-val2014-100", "pred_segm.json", "mask"),
        ("coco-keypoints-crowded", "pred.json", "keypoints"),
        ("roboflow-medical-waste", "pred.json", "box"),
    ],
)
def test_error_types_of_real_files_equal_hotcocos(tmp_path, name, file, geometry):
    truth, results = (json.loads((VISION / name / one).read_text()) for one in ("gt.json", file))
    check_against_hotcoco(tmp_path, truth, results, geometry)


def without_ties(truth, results, seed):
    """Peers break ties each in its own way, and hotcoco types errors by ignored objects too."""
    random = np.random.default_rng(seed)
    truth["annotations"] = [
        one for one in truth["annotations"] if one["num_keypoints"] and not one["iscrowd"]
    ]
    for one in (*truth["annotations"], *results):
        if "bbox" in one:
            one["bbox"] = (one["bbox"] + random.random(4) / 10).tolist()
    for one in results:
        one["score"] = random.random()
    return truth, results


@pytest.mark.parametrize("geometry", IOU_TYPES)
@pytest.mark.parametrize("seed", range(8))
def test_error_types_of_awkward_files_equal_hotcocos(tmp_path, geometry, seed):
    truth, results = without_ties(*random_files(seed, geometry), seed)
    if geometry == "keypoints":  # Across classes, hotcoco does not go by OKS.
        truth, results = as_one_class(truth, results)
    if truth["annotations"]:
        check_against_hotcoco(tmp_path, truth, results, geometry)


def as_one_class(truth, results):
    true, found = (
        [one | {"category_id": 1} for one in side] for side in (truth["annotations"], results)
    )
    return truth | {"annotations": true, "categories": [{"id": 1, "name": "all"}]}, found


@pytest.mark.parametrize("geometry", IOU_TYPES)
@pytest.mark.parametrize("seed", [0, 5, 9])
def test_types_follow_from_pycocotools_overlaps_among_crowds_and_ties(tmp_path, geometry, seed):
    truth, results = random_files(seed, geometry)
    peer = pycocotools_on(*as_one_class(truth, results), geometry, maxDets=[1000])
    query = "SELECT sample_id::INT, source_index, type FROM errors WHERE type != 'missed'"
    for image, index, kind in score_coco(tmp_path, truth, results, geometry).sql(query).fetchall():
        true, found = (
            [one for one in side if one["image_id"] == image]
            for side in (truth["annotations"], results)
        )
        row = sorted(range(len(found)), key=lambda n: -found[n]["score"]).index(index)
        best = {True: 0, False: 0}
        for column, one in enumerate(true):
            if not one["iscrowd"] and (one["num_keypoints"] or geometry != "keypoints"):
                alike = one["category_id"] == found[index]["category_id"]
                best[alike] = max(best[alike], peer.ious[image, 1][row, column])
        rules = {
            "location": 0.1 <= best[True] <= 0.5,
            "class": best[False] >= 0.5,
            "duplicate": best[True] >= 0.5,
            "both": best[False] > 0.1,
            "background": True,
        }
        assert kind == next(filter(rules.get, rules))


@pytest.mark.parametrize("seed", range(4))
def test_a_gain_is_what_evaluating_the_fixed_predictions_gains(seed):
    case, predictions = highway(60, seed)  # It has tied scores.
    evaluation = ts.evaluate(predictions, case, DetectionEvaluator())
    query = """
        SELECT sample_id, errors.source_index, target_index, type,
            status = 'false_negative' AND type IN ('class', 'location') AND 1 = row_number() OVER (
                PARTITION BY sample_id, target_index, type IN ('class', 'location')
                ORDER BY errors.confidence DESC, errors.source_index)
        FROM errors LEFT JOIN matches USING (sample_id, target_index)
    """
    errors = evaluation.sql(query).fetchall()
    for name, expected in error_types(evaluation).items():
        objects = {
            one.sample_id: (list(one.ground_truth.objects), list(one.inference.objects))
            for one in evaluation
        }
        for sample, source, target, _, mends in (one for one in errors if one[3] == name):
            true, found = objects[sample]
            if name == "missed":
                true[target] = None
            elif mends:
                box = true[target]
                found[source] = Found(
                    box.top_left, box.bottom_right, box.label, found[source].score
                )
            else:
                found[source] = None
        fixed = ts.evaluate(
            ts.Predictions(
                "fixed", [Detections([*filter(None, found)]) for _, found in objects.values()]
            ),
            ts.TestCase(
                "fixed",
                [
                    (one.sample, Labels([*filter(None, objects[one.sample_id][0])]))
                    for one in evaluation
                ],
            ),
            DetectionEvaluator(),
        )
        gain = fixed.metrics["map_50"] - evaluation.metrics["map_50"]
        assert expected.gain == pytest.approx(gain, abs=1e-12), name


@pytest.mark.full
@pytest.mark.parametrize("geometry", IOU_TYPES)
@pytest.mark.parametrize("by_label", [True, False])
@pytest.mark.parametrize("seed", [1, 5])
def test_a_slice_of_a_stored_run_equals_its_samples_evaluated_alone(
    tmp_path, geometry, by_label, seed
):
    truth, results = random_files(seed, geometry)
    results = [one | {"score": min(abs(one["score"]), 1)} for one in results]
    store = ts.Store(tmp_path / "store")
    store.add(whole := score_coco(tmp_path, truth, results, geometry, by_label=by_label))
    first = truth["images"][0]["id"]
    part = store.evaluation(whole.id).where(f"id % 3 != 0 OR id = {first}")
    kept = {one.sample.id for one in part}
    truth["images"] = [one for one in truth["images"] if one["id"] in kept]
    truth["annotations"] = [one for one in truth["annotations"] if one["image_id"] in kept]
    results = [one for one in results if one["image_id"] in kept]
    alone = score_coco(tmp_path, truth, results, geometry, by_label=by_label)
    for view in DERIVED:
        assert rows_of(part, view) == rows_of(alone, view)
        assert rows_of(store, view) == rows_of(whole, view)


@pytest.mark.parametrize("geometry", IOU_TYPES)
@pytest.mark.parametrize("seed", range(6))
def test_errors_and_confusions_add_up_to_the_evaluators_counts(tmp_path, geometry, seed):
    evaluation = score_coco(tmp_path, *random_files(seed, geometry), geometry)
    cells = confusion_matrix(evaluation).cells
    for label, numbers in evaluation.labels.items():
        hits = cells.get((label, label), 0)
        row, column = (sum(n for cell, n in cells.items() if cell[at] == label) for at in (0, 1))
        assert [hits, column - hits, row - hits] == [
            numbers[name] for name in ("true_positives", "false_positives", "false_negatives")
        ]
    keys = "SELECT sample_id, source_index FROM "
    assert sorted(evaluation.sql(keys + "errors WHERE type != 'missed'").fetchall()) == sorted(
        evaluation.sql(keys + "matches WHERE status = 'false_positive'").fetchall()
    )


def test_calibration_equals_scikit_learns():
    evaluation = ts.evaluate(*highway(80)[::-1], DetectionEvaluator())
    query = "SELECT status = 'matched', confidence FROM matches WHERE confidence IS NOT NULL"
    right, confidences = np.array(evaluation.sql(query).fetchall(), float).T
    observed, means = calibration_curve(right, confidences, n_bins=4, strategy="uniform")
    found = calibration(evaluation, bins=4)
    assert [one.observed for one in found.bins] == pytest.approx(observed)
    assert list(found.plot.curves[0].x) == pytest.approx(means)
    weights = [one.count for one in found.bins]
    assert found.error == pytest.approx(np.average(abs(observed - means), weights=weights))
    assert [(one.low, one.high) for one in found.bins[:2]] == [(0, 0.25), (0.25, 0.5)]


def test_a_pair_that_its_evaluator_scores_0_is_wrong_in_calibration():
    class Reading(ts.Evaluator):
        measures = {"precision": ts.measures.Precision()}

        def evaluate_sample(self, sample, truth, inference):
            pairs = zip(inference.objects, truth.objects, strict=True)
            return ts.SampleResult([ts.Match(a, b, 1.0, float(a.text == b.text)) for a, b in pairs])

    true = [Box(*at(20 * n), "car", text="AB") for n in range(4)]
    read = [Found(*at(20 * n), "car", 0.9, text="AB" if n else "A8") for n in range(4)]
    evaluation = detect((true, read), evaluator=Reading())
    observed = [one.observed for one in calibration(evaluation).bins if one.count]
    assert observed == [evaluation.metrics["precision"]] == [0.75]


def test_planted_label_errors_rank_first():
    """The model is good but not perfect, and is less sure where it errs."""
    random, images, planted = np.random.default_rng(0), [], set()
    faults = dict(enumerate(["wrong_class", "missing", "misplaced", "spurious"] * 3))
    for number in range(150):
        true = [Box(*at(30 * n), random.choice(["car", "bus"])) for n in range(3)]
        found = [
            Found(*at(30 * n), one.label, random.uniform(0.85, 1)) for n, one in enumerate(true)
        ]
        if random.random() < 0.3:
            found.append(Found(*at(200), "car", random.uniform(0.05, 0.45)))
        if random.random() < 0.1:
            found[2] = Found(*at(60, 4), found[2].label, random.uniform(0.3, 0.6))
        fault, other = faults.get(number), "car" if true[0].label == "bus" else "bus"
        true[:1] = {
            "wrong_class": [Box(*at(0), other)],
            "missing": [],
            "misplaced": [Box(*at(6), true[0].label)],
            "spurious": [true[0], Box(*at(300), "car")],
            None: true[:1],
        }[fault]
        planted.add((f"{number}.jpg", fault))
        images.append((true, found))
    evaluation = detect(*images)
    names = {one.sample_id: one.sample.locator for one in evaluation}
    suspects = label_errors(evaluation, limit=None)
    assert len(suspects) > len(faults)
    assert {(names[one.sample_id], one.type) for one in suspects[: len(faults)]} == {
        one for one in planted if one[1]
    }
    assert label_errors(evaluation, limit=3) == suspects[:3]
    query = "SELECT sample_id, type, score FROM label_errors ORDER BY rank"
    assert evaluation.sql(query).fetchall() == [dataclasses.astuple(one)[:3] for one in suspects]


def test_objects_with_no_label_are_told_from_the_background():
    @dataclasses.dataclass(frozen=True)
    class Plain(ts.GroundTruth):
        boxes: list[BoundingBox]

    @dataclasses.dataclass(frozen=True)
    class Guesses(ts.Inference):
        boxes: list[ScoredBoundingBox]

    case = ts.TestCase("case", [(ts.Image("a"), Plain([BoundingBox(*at(n)) for n in (0, 50)]))])
    guesses = Guesses([ScoredBoundingBox(*at(n), 0.9) for n in (0, 56)])
    evaluation = ts.evaluate(ts.Predictions("model", [guesses]), case, DetectionEvaluator())
    assert confusion_matrix(evaluation).matrix == [[1, 1], [1, 0]]
    assert error_types(evaluation)["location"].gain == pytest.approx(50 / 101)


@pytest.mark.parametrize(
    "image", [([], []), ([Box(*at(0), "car")], []), ([], [Found(*at(0), "car", 1)])]
)
def test_nothing_on_one_side_or_in_a_slice_is_no_fault(image):
    evaluation = detect(image)
    counts = Counter({name: one.count for name, one in error_types(evaluation).items()})
    assert +counts == +Counter(missed=len(image[0]), background=len(image[1]))
    empty = evaluation.where("false")
    assert {one.gain for one in error_types(empty).values()} == {None}
    assert (calibration(empty).error, label_errors(empty)) == (None, [])
    assert (confusion_matrix(empty).matrix, confusion_matrix(empty).plot) == ([], None)
    for view in DERIVED:
        rows_of(evaluation, view)
    assert len(pickle.loads(pickle.dumps(evaluation))) == 1


def test_a_suite_has_rows_for_each_case_and_for_the_whole():
    case, found = highway()
    by_name = {sample: one for (sample, _), one in zip(case, found, strict=True)}
    foggy = ts.TestCase("fog", [pair for pair in case if pair[0].weather == "fog"])
    suite = ts.TestSuite("roads", [case, foggy])
    evaluation = ts.evaluate(ts.Model("model", by_name.get), suite, DetectionEvaluator())
    alone = from_scratch(evaluation.cases["fog"], DetectionEvaluator())
    query = "SELECT type, count, gain FROM error_gains WHERE test_case IS NOT DISTINCT FROM ?"
    for name, expected in (("fog", alone), (None, evaluation)):
        rows = [(one.name, one.count, one.gain) for one in error_types(expected).values()]
        assert evaluation.sql(query, [name]).fetchall() == rows
    assert error_types(evaluation.cases["fog"])["class"].samples.tests == "fog"


def test_the_views_of_a_mixed_store_hold_the_evaluations_that_they_apply_to(tmp_path):
    store, (case, found) = ts.Store(tmp_path / "store"), highway()
    detection, counting, blank = (
        ts.evaluate(found, case, one, store=store)
        for one in (DetectionEvaluator(), CountError(), BLANK)
    )
    for view in DERIVED:
        ids = {one for (one,) in store.sql(f"SELECT evaluation_id FROM {view}").fetchall()}
        assert ids == {detection.id, *[counting.id] * (view in ("confusion", "calibration"))}
    query = "SELECT type, count FROM error_gains"
    assert truthset_json("sql", query, "--store", store.path) == [
        {"type": name, "count": one.count} for name, one in error_types(detection).items()
    ]
    done = truthset("sql", f"FROM errors WHERE evaluation_id = '{blank.id}'", "--store", store.path)
    assert "only for the results of DetectionEvaluator" in done.stderr
    with pytest.warns(ts.TruthsetWarning, match="gave no matches"):
        assert rows_of(blank, "confusion") == []


def test_the_classes_in_a_mask_do_not_pass_for_a_confusion_of_pixels():
    @dataclasses.dataclass(frozen=True)
    class Drawn(ts.GroundTruth):
        mask: LabelMap

    @dataclasses.dataclass(frozen=True)
    class Painted(ts.Inference):
        mask: LabelMap

    mask = LabelMap.from_array(np.eye(2, dtype=np.uint8), {0: "road", 1: "sky"})
    case = ts.TestCase("masks", [(ts.Image("a"), Drawn(mask))])
    evaluation = ts.evaluate(
        ts.Predictions("model", [Painted(mask)]), case, SegmentationEvaluator()
    )
    with pytest.raises(ts.TruthsetError, match="see its `labels` and `plots`"):
        confusion_matrix(evaluation)


def test_confidences_on_another_scale_have_no_calibration(tmp_path):
    truth, results = random_files(1, "box")
    logits = [one | {"score": 20 * one["score"]} for one in results]
    evaluation = score_coco(tmp_path, truth, logits)
    with pytest.raises(ts.TruthsetError, match="needs confidences from 0 to 1"):
        calibration(evaluation)
    with pytest.warns(ts.TruthsetWarning, match="not in the view calibration"):
        assert rows_of(evaluation, "calibration") == []
    assert 0 < max(one.score for one in label_errors(evaluation)) <= 1


def test_an_evaluator_that_changes_the_objects_is_refused():
    class Confident(DetectionEvaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            kept = Detections([one for one in inference.objects if one.score > 0.5])
            return super().evaluate_sample(sample, ground_truth, kept)

    class Counting(DetectionEvaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            result = super().evaluate_sample(sample, ground_truth, inference)
            return dataclasses.replace(result, metrics={"count": len(inference.objects)})

    case, found = highway()
    plain, counting = (ts.evaluate(found, case, one()) for one in (DetectionEvaluator, Counting))
    assert error_types(counting) == error_types(plain)
    with pytest.raises(ts.TruthsetError, match="not of all the objects"):
        error_types(ts.evaluate(found, case, Confident()))


def test_objects_that_need_their_class_are_refused_without_it(tmp_path):
    @dataclasses.dataclass(frozen=True)
    class Herd(ts.DataObject):
        box: Box
        heads: int

        @property
        def crowd(self):
            return self.heads > 1

    @dataclasses.dataclass(frozen=True)
    class Herds(ts.GroundTruth):
        herds: list[Herd]

    case = ts.TestCase("herds", [(ts.Image("a"), Herds([Herd(Box(*at(0), "cow"), 5)]))])
    found = ts.Predictions("model", [Detections([Found(*at(7), "cow", 1)])])
    evaluation = ts.evaluate(found, case, DetectionEvaluator(), store=tmp_path / "store")
    assert error_types(evaluation)["background"].count == 1
    done = truthset("sql", "FROM errors", "--store", tmp_path / "store")
    assert "import that class" in done.stderr


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda one: error_types("model"), "takes an Evaluation"),
        (lambda one: calibration(one, bins=0), "bins cannot be 0"),
        (lambda one: calibration(one, bins=10**9), "from 1 to 10,000"),
        (lambda one: confusion_matrix(one, confidence=float("nan")), "confidence cannot be nan"),
        (lambda one: label_errors(one, limit=-1), "limit cannot be -1"),
    ],
)
def test_bad_arguments_are_named(one_of_each, call, words):
    with pytest.raises(ts.TruthsetError, match=words):
        call(one_of_each)
