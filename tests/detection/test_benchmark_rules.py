"""Each of a benchmark's rules on its own, what users declare for them, and what is refused."""

from dataclasses import dataclass, replace

import pytest
from benchmark_reference import Found, Photo, Thing, Truth, own_types, write_dota, write_voc

import truthset as ts
from support import score_coco, small_coco, write_json
from truthset import formats
from truthset.analysis import confusion_matrix, error_types
from truthset.annotation import LabeledBoundingBox, ScoredLabeledBoundingBox
from truthset.evaluators import DetectionEvaluator


def cat(left=0, width=10, label="cat", **extras):
    marks = {name: extras.pop(name) for name in ("crowd", "ignore") if name in extras}
    return LabeledBoundingBox((left, 0), (left + width, 10), label, **marks, extras=extras)


def said(left=0, width=10, label="cat", score=0.9):
    return ScoredLabeledBoundingBox((left, 0), (left + width, 10), label, score)


def evaluate(truth, found, rules, *geometry, **settings):
    truth = Truth(truth) if isinstance(truth, list) else truth
    case = ts.TestCase("one", [(Photo(0), truth)], labels=["cat", "dog", "fox"])
    evaluator = DetectionEvaluator(*geometry, rules=rules, **settings)
    return ts.evaluate(ts.Predictions("model", [Found(found)]), case, evaluator)


def statuses(evaluation):
    return [match.status for match in evaluation[0].matches]


def small_lvis():
    truth, results = small_coco()
    truth["categories"] = [{"id": 1, "name": "crate", "frequency": "c"}, {"id": 2, "name": "keg"}]
    for image in truth["images"]:
        image |= {"neg_category_ids": [2, 99], "not_exhaustive_category_ids": []}
    return truth, results


def test_lvis_counts_a_false_positive_only_where_its_class_is_fully_labelled():
    truth = Truth([cat(frequency="r"), cat(50, label="fox", frequency="Common")], [], ["fox"])
    found = [said(), said(20), said(20, label="dog"), said(50, label="fox"), said(20, label="fox")]
    expected = ["matched", "false_positive", "ignored", "matched", "ignored"]
    evaluation = evaluate(truth, found, "lvis")
    assert statuses(evaluation) == expected
    assert [evaluation.metrics[f"map_{name}"] for name in ("rare", "common", "frequent")] == (
        pytest.approx([1, 1, None])
    )
    expected[2] = "false_positive"
    assert statuses(evaluate(replace(truth, negative_labels=["dog"]), found, "lvis")) == expected


def test_lvis_caps_an_images_predictions_before_it_drops_any():
    truth, dogs = [cat(frequency="f")], [said(label="dog")] * 300
    assert evaluate(truth, [said(), *dogs], "lvis").metrics["mar_300"] == 1
    with pytest.warns(ts.TruthsetWarning, match="cap of 300 predictions for each image cut 1.*301"):
        assert evaluate(truth, [*dogs, said()], "lvis").metrics["mar_300"] == 0
    metrics = evaluate(truth, [*dogs, said()], "lvis", max_detections=[300, 301]).metrics
    assert (metrics["mar_300"], metrics["mar_301"]) == (0, 1)


def test_lvis_apis_faults_are_corrected(tmp_path):
    truth, results = small_lvis()
    assert score_coco(tmp_path, truth, [], rules="lvis").metrics["map_common"] == 0
    for annotation in truth["annotations"]:
        annotation |= {"id": 0, "area": 0 if annotation["image_id"] == 1 else 10000}
    metrics = score_coco(tmp_path, truth, results, rules="lvis").metrics
    assert (metrics["true_positives"], metrics["map_50"]) == (2, pytest.approx(1))


@pytest.mark.parametrize(("rules", "objects"), [("lvis", 1), ("coco", 2)])
def test_an_lvis_files_ignore_is_honoured_by_lvis_alone(tmp_path, rules, objects):
    truth, results = small_lvis()
    truth["annotations"][0]["ignore"] = 1
    assert score_coco(tmp_path, truth, results, rules=rules).metrics["true_positives"] == objects


def test_an_lvis_file_is_read_into_what_a_user_would_declare(tmp_path):
    _, truth = formats.read_coco(write_json(tmp_path / "lvis.json", small_lvis()[0]))[0]
    assert isinstance(truth, formats.LvisGroundTruth)
    assert (truth.negative_labels, truth.not_exhaustive_labels) == (["keg"], [])
    assert truth.objects[0].frequency == "c"


@pytest.mark.parametrize(
    ("key", "changes", "message"),
    [
        ("images", {"neg_category_ids": None}, "gt.json: sample 1 has no `neg_category_ids`"),
        ("images", {"neg_category_ids": 2}, r"images\[0\].neg_category_ids is 2, but should be a"),
        ("images", {"not_exhaustive_category_ids": [1.5]}, r"category_ids\[0\] is 1.5"),
        ("categories", {"frequency": 12}, r"categories\[0\].frequency is 12"),
        ("categories", {"frequency": "often"}, "of sample 1 has the frequency 'often'"),
    ],
)
def test_a_damaged_lvis_file_is_refused(tmp_path, key, changes, message):
    truth, results = small_lvis()
    truth[key][0] |= changes
    with pytest.raises(ts.TruthsetError, match=message):
        score_coco(tmp_path, truth, results, rules="lvis")


def test_lvis_refuses_what_it_cannot_apply(tmp_path):
    with pytest.raises(ts.TruthsetError, match="no `neg_category_ids`, which LVIS's rules need"):
        score_coco(tmp_path, *small_coco(), rules="lvis")
    with pytest.raises(ts.TruthsetError, match=r"objects\[0\].*the same frequency"):
        evaluate([cat(frequency="r"), cat(20, frequency="f")], [], "lvis")
    with pytest.raises(ts.TruthsetError, match="by_label cannot be False"):
        DetectionEvaluator(rules="lvis", by_label=False)
    with pytest.raises(ts.TruthsetError, match="map_rare is for the rare classes"):
        DetectionEvaluator(rules="lvis", area_ranges={"rare": (0, 9)})
    with pytest.raises(ts.TruthsetError, match=r"rules cannot be 'voc'.*'voc07', 'voc12'"):
        DetectionEvaluator(rules="voc")


def test_lvis_warns_of_declarations_that_are_absent_or_have_no_effect():
    with pytest.warns(ts.TruthsetWarning, match="'cat', has no `frequency`"):
        assert evaluate([cat()], [said()], "lvis").metrics["map_frequent"] is None
    with pytest.warns(ts.TruthsetWarning, match="negative_labels has 'Dog', which no object"):
        evaluate(Truth([], ["Dog", "fox"]), [said(label="dog")], "lvis")


@dataclass(frozen=True)
class Shelf(ts.GroundTruth):
    objects: list[LabeledBoundingBox]
    checked: tuple[str, ...]

    @property
    def negative_labels(self):
        return sorted(set(self.checked) - {one.label for one in self.objects})


def test_a_property_can_declare_the_negative_labels():
    found = [said(label="dog"), said(label="fox")]
    assert statuses(evaluate(Shelf([], ("dog",)), found, "lvis")) == ["false_positive", "ignored"]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("lvis", ["false_positive", "false_negative"]),
        ("voc12", ["false_positive", "ignored"]),
    ],
)
def test_only_coco_has_crowds(rules, expected):
    with pytest.warns(ts.TruthsetWarning, match="has no crowds"):
        evaluation = evaluate([cat(width=90, crowd=True, frequency="f")], [said()], rules)
    assert statuses(evaluation) == expected


def test_pascal_has_no_second_choice_and_the_errors_agree():
    evaluation = evaluate([cat(), cat(1)], [said(), said(score=0.8)], "voc12")
    assert statuses(evaluation) == ["matched", "false_positive", "false_negative"]
    assert evaluation.score == pytest.approx(0.5)
    counts = {name: one.count for name, one in error_types(evaluation).items() if one.count}
    assert counts == {"duplicate": 1, "missed": 1}
    cells = confusion_matrix(evaluation).cells
    assert cells == {("cat", "cat"): 1, ("cat", None): 1, (None, "cat"): 1}


@pytest.mark.parametrize(
    "mark",
    [{"ignore": True}, {"difficult": 2}, {"difficult": "1"}, {"attributes": {"difficult": True}}],
)
def test_a_difficult_object_excuses_every_prediction_that_is_nearest_to_it(mark):
    evaluation = evaluate([cat(**mark), cat()], [said(), said()], "voc07")
    assert statuses(evaluation) == ["ignored", "ignored", "false_negative"]


def test_a_mark_that_is_not_a_flag_is_refused():
    with pytest.raises(ts.TruthsetError, match=r"objects\[0\] of sample 0 has difficult='very'"):
        evaluate([cat(difficult="very")], [], "voc07")


def test_an_object_outside_the_overall_range_still_counts_once_in_another():
    ranges = {"all": (0, 10), "big": (10, 1000)}
    metrics = evaluate([cat()], [said(), said()], "voc12", area_ranges=ranges).metrics
    assert (metrics["map"], metrics["mar_big"]) == (None, 1)


def test_voc_adds_a_pixel_accepts_the_threshold_itself_and_says_so():
    truth, found = [cat(width=9)], [said(width=4)]  # 5 of 10 pixels, though 4 of 9 units.
    assert evaluate(truth, found, "coco").metrics["map_50"] == 0
    with pytest.warns(ts.TruthsetWarning, match=r"exactly.*--thresholds\) 0.5000000001$"):
        evaluation = evaluate(truth, found, "voc07")
    assert evaluation.metrics["map_50"] == pytest.approx(1)
    assert [choice.subject for choice in evaluation.reader_choices if choice.source == "rules"] == [
        "box corners",
        "an overlap at the threshold",
        "tied scores",
        "recall levels",
    ]
    assert evaluate(truth, found, "voc07", thresholds=[0.5000000001]).metrics["map_50"] == 0
    assert evaluate(truth, found, "dota", "box").metrics["map_50"] == 0
    assert evaluate(truth, [said(width=4.1)], "dota", "box").metrics["map_50"] == pytest.approx(1)


def test_voc07_takes_the_recall_levels_of_the_python_ports():
    """A recall of 3 in 10 falls just short of their fourth level."""
    truth = [cat(20 * n) for n in range(10)]
    evaluation = evaluate(truth, [said(20 * n) for n in range(3)], "voc07")
    assert evaluation.score == pytest.approx(3 / 11)
    assert evaluation.plots[0].curves[0].y == pytest.approx([1] * 3 + [0] * 8)


def test_voc_has_no_cap():
    found = [said(50)] * 400 + [said(score=0.1)]
    assert evaluate([cat()], found, "voc12").score == pytest.approx(1 / 401)


def test_voc_refuses_boxes_in_fractions_of_the_image():
    images = [([Thing("cat", (0, 0, 0.1, 0.1))], [Thing("cat", (0.1, 0.1, 0.2, 0.2), score=1)])]
    with pytest.raises(ts.TruthsetError, match="fractions of the image"):
        ts.evaluate(*own_types(images), DetectionEvaluator(rules="voc12"))


@pytest.mark.filterwarnings("ignore::truthset.TruthsetWarning")
@pytest.mark.parametrize(("rules", "warnings"), [("coco", 0), (None, 1)])
def test_stored_shards_merge_with_the_warning_of_other_rules_only_if_they_had_it(rules, warnings):
    store, evaluator = ts.Store(), DetectionEvaluator(rules=rules)
    case = ts.TestCase("two", [(Photo(at), Truth([cat()], ["dog"])) for at in range(2)])
    model = ts.Model("model", lambda sample: Found([said()]))
    ids = [ts.evaluate(model, case[at::2], evaluator, store=store).id for at in range(2)]
    merged = ts.merge(map(store.evaluation, ids))
    assert sum("scored by COCO's rules" in note for note in merged.warnings) == warnings


def test_cocos_rules_warn_of_another_benchmarks_files_unless_they_are_named(tmp_path):
    def files(name, difficult, shape, write, read):
        (tmp_path / name).mkdir()
        return read(write(tmp_path / name, [([Thing("cat", shape, difficult)], [])])[0])

    box, corners = (0, 0, 9, 9), (0, 0, 9, 0, 9, 9, 0, 9)
    lvis = formats.read_coco(write_json(tmp_path / "lvis.json", small_lvis()[0]))
    for case, geometry, advice in [
        (lvis, "box", "lvis, or coco"),
        (files("voc", True, box, write_voc, formats.read_voc), "box", "voc07 or voc12"),
        (files("dota", False, corners, write_dota, formats.read_dota), "rotated", "dota, or"),
        (files("plain", False, box, write_voc, formats.read_voc), "box", None),
    ]:
        nothing = ts.Predictions("nothing", [Found([])] * len(case))
        stated = ts.evaluate(nothing, case, DetectionEvaluator(geometry, rules="coco"))
        if advice:
            with pytest.warns(ts.TruthsetWarning, match=f"scored by COCO's rules.*{advice}"):
                default = ts.evaluate(nothing, case, DetectionEvaluator(geometry))
        else:
            default = ts.evaluate(nothing, case, DetectionEvaluator(geometry))
        assert (stated.metrics, stated.configuration) == (default.metrics, default.configuration)
        assert "rules" not in default.configuration


def test_a_subclasss_own_setting_named_rules_is_not_taken_for_a_benchmark():
    class House(DetectionEvaluator):
        def __init__(self, rules):
            super().__init__()
            self.rules = rules

    images = [([Thing("cat", (0, 0, 9, 9))], [Thing("cat", (0, 0, 9, 7), score=1)])]
    store = ts.Store()
    with pytest.warns(ts.TruthsetWarning, match="as LVIS does"):
        fresh = ts.evaluate(*own_types(images), House(["strict"]), store=store)
    assert store.evaluation(fresh.id).where("id = 0").metrics == fresh.metrics
