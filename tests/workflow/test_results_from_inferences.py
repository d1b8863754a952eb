import random
import re
import warnings
from collections import Counter

import pandas as pd
import pytest

import truthset as ts
from support import truthset
from truthset._experimental.classification import upload_multilabel_classification_results
from truthset._experimental.instance_segmentation import upload_instance_segmentation_results
from truthset._experimental.object_detection import (
    compute_object_detection_results,
    upload_object_detection_results,
)
from truthset.analysis import fit_thresholds, operating_point
from truthset.annotation import (
    BoundingBox,
    Label,
    LabeledPolygon,
    ScoredLabel,
    ScoredLabeledBoundingBox,
    ScoredLabeledPolygon,
)
from truthset.dataset import download_results, upload_dataset, upload_results


def box(x, label="car", **more):
    return BoundingBox((x, 0), (x + 2, 2), **({"label": label} if label else {}), **more)


def found(x, score, label="car", **more):
    return ScoredLabeledBoundingBox((x, 0), (x + 2, 2), label, score, **more)


def frame(column, cells, **more):
    locators = [f"{number}.jpg" for number in range(len(cells))]
    return pd.DataFrame({"locator": locators, column: cells, **more})


def dataset(truths, **more):
    upload_dataset("street", frame("ground_truths", truths, **more))


def upload(inferences, rows=slice(None), **settings):
    upload_object_detection_results(
        "street", "v1", frame("raw_inferences", inferences)[rows], **settings
    )
    return ts.Store().evaluation("v1")


def compute(inferences, **settings):
    return compute_object_detection_results(
        "street", frame("raw_inferences", inferences), **settings
    )


def counts(evaluation):
    names = "true_positives", "false_positives", "false_negatives"
    return [evaluation.metrics[name] for name in names]


TRUTHS = [[box(0, occluded=True), box(4, "bus")], [box(0), box(4, "bus"), box(8, crowd=True)]]
INFERENCES = [
    [found(9, 0.1), found(4, 0.85), found(0, 0.9)],
    [found(0, 0.8), found(4, 0.3, "bus"), found(8, 0.95), found(20, 0.2, "bus")],
]


def test_uploaded_detections_have_matches_classes_and_slices():
    dataset(TRUTHS, weather=["sun", "fog"])
    evaluation = upload(INFERENCES, gt_ignore_property="crowd")
    assert (counts(evaluation), evaluation.score) == ([3, 1, 1], 0.75)
    assert evaluation.labels["bus"]["recall"] == 0.5
    assert evaluation.where("weather = 'fog'").metrics["f1"] == 1
    assert evaluation.configuration["gt_ignore_property"] == "crowd"
    query = """SELECT sample_id, source_index, target_index, source_outcome, target_outcome
        FROM matches WHERE outcome != 'true_positive' ORDER BY 1"""
    assert ts.Store().sql(query).fetchall() == [
        ("0.jpg", 1, 1, "false_positive", "false_negative"),
        ("1.jpg", None, 2, None, "ignored"),
    ]
    _, [(config, results)] = download_results("street", "v1")
    assert config == {
        "iou_threshold": 0.5,
        "threshold_strategy": "F1-Optimal",
        "min_confidence_score": 0.01,
    }
    assert (results["TP"][0][0].occluded, results["TP"][0][0].score) == (True, 0.9)
    assert results["Confused"][0][0].actual_label == "bus"
    assert results["thresholds"][1] == [ScoredLabel("bus", 0.3), ScoredLabel("car", 0.8)]


@pytest.mark.filterwarnings("ignore:.*no row for", "ignore:.*fitted in an earlier")
@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.full) for n in (0, 2, 3))])
def test_matches_and_sql_agree_with_the_uploaded_columns(seed):
    rng, labels = random.Random(seed), ["abc", "a"][seed == 3]

    def place():
        return {"label": rng.choice(labels), "frame": rng.randrange(2), "x": rng.randrange(6) / 2}

    def some(make):
        return [[make() for _ in range(rng.randrange(7))] for _ in range(40)]

    dataset(some(lambda: box(**place(), hard=rng.random() < 0.2)))
    inferences = some(lambda: found(score=rng.randrange(5) / 4, **place()))
    settings = {"gt_ignore_property": "hard", "required_match_fields": ["frame"] * (seed % 2)}
    upload(inferences, slice(15), **settings)
    evaluation = upload(inferences, slice(15, None), **settings)
    _, [(_, results)] = download_results("street", "v1")
    expected = [results[f"count_{name}"].sum() for name in ("TP", "FP", "FN")]
    query = """SELECT count_if(outcome = 'true_positive'),
        count_if(source_outcome = 'false_positive'), count_if(target_outcome = 'false_negative')
        FROM matches"""
    assert counts(evaluation) == list(ts.Store().sql(query).fetchall()[0]) == expected
    assert evaluation.metrics["recall"] == expected[0] / (expected[0] + expected[2])
    assert ["fitted in an earlier" in warning for warning in evaluation.warnings] == [True]
    for result, true_positives in zip(evaluation, results["TP"], strict=True):
        hits = [match for match in result.matches if match.score]
        assert [match.source.score for match in hits] == [hit.score for hit in true_positives]
        assert all(ts.metrics.iou(hit.source, hit.target) == hit.affinity for hit in hits)


def test_analyses_that_need_the_dropped_predictions_say_so():
    dataset(TRUTHS)
    evaluation = upload(INFERENCES, threshold_strategy={"car": 0.9, "bus": 0.1})
    with pytest.raises(ts.TruthsetError, match=r"confidence up to 0\.85"):
        fit_thresholds(evaluation)
    assert evaluation.metrics["max_dropped_confidence"] == 0.85
    assert operating_point(evaluation, 0.9).metrics["true_positives"] == 2
    ts.Store().delete(evaluation.id)
    assert fit_thresholds(upload(INFERENCES, threshold_strategy=0)) == {"car": 0.8, "bus": 0.3}


@pytest.mark.full
def test_a_report_draws_the_matches_and_not_the_copies_in_kolenas_columns(tmp_path):
    dataset([[box(0)]] * 3)
    upload([[found(4, 0.1)], [found(4, 0.6)], []], threshold_strategy=0.5)
    done = truthset("report", "v1", "-o", tmp_path / "report.html")
    assert done.returncode == 0, done.stderr
    marks = re.findall(
        r'class="mark (\w+ \w+)" data-', (tmp_path / "report.html").read_text("utf-8")
    )
    assert Counter(marks) == {"truth false_negative": 3, "prediction false_positive": 1}


def test_rows_stay_aligned_whatever_the_batch_size_order_and_index():
    dataset([[box(0)], [], [box(0), box(4)]])
    given = frame("raw_inferences", [[found(0, 0.9)], [found(0, 0.9)], []], note=list("abc"))
    results = compute_object_detection_results("street", given[::-1], batch_size=1)
    assert results[["note", "count_TP", "count_FP", "count_FN"]].to_numpy().tolist() == [
        ["c", 0, 0, 2],
        ["b", 0, 1, 0],
        ["a", 1, 0, 0],
    ]
    assert results["thresholded"][2] == [
        {"threshold": 0.9, "label": "car", "tp": 1, "fp": 0, "fn": 0}
    ]


@pytest.mark.parametrize(("strategy", "hits"), [(1, 0), ({"bus": 0.9, "car": 0.1}, 1)])
def test_the_threshold_is_the_one_that_was_given(strategy, hits):
    dataset([[box(0)]])
    assert compute([[found(0, 0.5)]], threshold_strategy=strategy)["count_TP"][0] == hits


def test_rows_are_joined_by_the_id_fields_or_else_by_a_locator_that_is_unique():
    clips = pd.DataFrame({"locator": "a.mp4", "n": [1, 2], "ground_truths": [[box(0)], []]})
    upload_dataset("street", clips, id_fields=["locator", "n"])
    given = clips[["locator", "n"]].assign(raw_inferences=[[found(0, 0.9)]] * 2)
    assert compute_object_detection_results("street", given)["count_TP"].tolist() == [1, 0]
    with pytest.raises(ts.TruthsetError, match="no column for the id field 'n'"):
        compute_object_detection_results("street", given.drop(columns="n"))
    upload_dataset("named", frame("ground_truths", TRUTHS, n=[7, 8]), id_fields=["n"])
    upload_object_detection_results("named", "v1", frame("raw_inferences", INFERENCES)[::-1])
    assert download_results("named", "v1")[1][0].results["count_TP"].tolist() == [1, 3]


def test_ground_truths_without_labels_are_found_by_any_label_and_have_no_classes():
    dataset([[box(0, None), box(4, None), box(8, None)]])
    evaluation = upload([[found(0, 0.9), found(4, 0.9, "bus")]])
    assert (counts(evaluation), dict(evaluation.labels)) == ([2, 0, 1], {})


def test_annotations_may_be_in_their_json_form():
    dataset(TRUTHS)
    as_json = [tuple(item.to_dict() for item in row) for row in INFERENCES]
    assert counts(upload(as_json)) == [4, 1, 1]


@pytest.mark.parametrize(
    ("inferences", "settings", "message"),
    [
        ([[], None], {}, "datapoint '1.jpg', column 'raw_inferences' is None: it takes a list"),
        ([[box(0)], []], {}, "datapoint '0.jpg'.* has no score"),
        ([["car"], []], {}, "'car', which is not a box"),
        ([[box(0, None, score=0.5), found(0, 0.5)], []], {}, "some inferences have no label"),
        (INFERENCES, {"threshold_strategy": {"car": 0.5}}, "no threshold for 'bus'"),
        (INFERENCES, {"threshold_strategy": "f1"}, "threshold_strategy cannot be 'f1'"),
        (INFERENCES, {"iou_threshold": 50}, "iou_threshold cannot be 50"),
        (INFERENCES, {"ground_truths_field": "boxes"}, "'street' has no column 'boxes'"),
        (INFERENCES, {"raw_inferences_field": "boxes"}, "dataframe has no column 'boxes'"),
        (INFERENCES, {"required_match_fields": ["fram"]}, "names 'fram'"),
        (INFERENCES, {"gt_ignore_property": "label"}, "label is 'car', not True or False"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(inferences, settings, message):
    dataset(TRUTHS)
    with pytest.raises(ts.TruthsetError, match=message):
        upload(inferences, **settings)
    assert ts.Store().sql("SELECT count(*) FROM evaluations").fetchall() == [(0,)]


def test_a_column_of_the_users_is_not_overwritten():
    dataset(TRUTHS)
    with pytest.raises(ts.TruthsetError, match="already has the results' 'FP'"):
        compute_object_detection_results("street", frame("raw_inferences", INFERENCES, FP=1))


@pytest.mark.parametrize(
    ("inferences", "settings", "message"),
    [
        (INFERENCES[:1], {}, "no row for 1 datapoint with ground truths.*'1.jpg'"),
        ([*INFERENCES, []], {}, "no datapoint for 1 row.*'2.jpg'"),
        (INFERENCES, {"gt_ignore_property": "hard"}, "no ground truth has the property 'hard'"),
    ],
)
def test_input_that_may_not_be_meant_gets_a_warning(inferences, settings, message):
    dataset(TRUTHS)
    with pytest.warns(ts.TruthsetWarning, match=message):
        compute(inferences, **settings)


@pytest.mark.filterwarnings("ignore:.*no row for")
def test_a_part_with_one_class_is_completed_by_a_part_with_several():
    dataset([[box(0)], *TRUTHS])
    inferences = [[found(0, 0.5)], *INFERENCES]
    upload(inferences, slice(1), threshold_strategy=0.25)
    evaluation = upload(inferences, slice(1, None), threshold_strategy=0.25)
    assert (counts(evaluation), evaluation.labels["car"]["recall"]) == ([5, 1, 1], 1)
    assert download_results("street", "v1")[1][0].results["thresholds"][0] == 0.25


def test_only_datapoints_that_no_upload_covers_are_said_to_be_left_out():
    dataset(TRUTHS)
    with pytest.warns(ts.TruthsetWarning, match=r"do not count as missed: '1\.jpg'"):
        partial = upload(INFERENCES, slice(1), threshold_strategy=0.5)
    assert "do not count as missed" in partial.warnings[-1]
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert not upload(INFERENCES, slice(1, 2), threshold_strategy=0.5).warnings


@pytest.mark.filterwarnings("ignore:.*no row for")
def test_thresholds_that_were_fitted_part_by_part_get_a_warning():
    dataset([[box(0)]] * 2)
    inferences = [[found(0, 0.9), found(5, 0.6)], [found(0, 0.3)]]
    upload(inferences, slice(1))
    with pytest.warns(ts.TruthsetWarning, match="thresholds of 1 datapoint were fitted"):
        assert upload(inferences, slice(1, 2)).score == 1
    whole = upload(inferences)
    assert (whole.score, list(whole.warnings)) == (0.8, [])


@pytest.mark.filterwarnings("ignore:.*no row for")
def test_earlier_rows_are_matched_under_the_latest_settings_with_a_warning():
    dataset(TRUTHS)
    upload(INFERENCES, slice(1, 2), threshold_strategy=0)
    with pytest.warns(ts.TruthsetWarning, match="other ground truths or settings"):
        evaluation = upload(INFERENCES, slice(1), threshold_strategy=0, gt_ignore_property="crowd")
    assert counts(evaluation)[0] == 3
    assert "other ground truths or settings" in evaluation.warnings[0]


@pytest.mark.filterwarnings("ignore:.*no row for")
def test_an_earlier_row_with_no_inferences_is_not_taken_for_an_empty_one():
    dataset([["a"], ["b"]])
    upload_results("street", "v1", frame("seconds", [1, 2]))
    with pytest.raises(ts.TruthsetError, match=r"earlier upload gave for '1\.jpg'"):
        upload_multilabel_classification_results("street", "v1", frame("raw_inferences", [["a"]]))


def test_polygons_are_matched_by_their_own_area():
    lower, upper = [(0, 0), (4, 0), (0, 4)], [(4, 4), (4, 0), (0, 4)]
    dataset([[LabeledPolygon(lower, "a")]] * 2)
    cells = [[ScoredLabeledPolygon(points, "a", 0.9)] for points in (lower, upper)]
    upload_instance_segmentation_results("street", "v1", frame("raw_inferences", cells))
    assert counts(ts.Store().evaluation("v1")) == [1, 1, 1]


def test_labels_are_matched_as_text_or_as_objects():
    dataset([["cat", "dog"], [Label("cat"), Label("cow", unsure=True)], []])
    cells = [["cat", "cow"], [ScoredLabel("cow", 0.2), "cat"], []]
    upload_multilabel_classification_results(
        "street", "v1", frame("raw_inferences", cells), gt_ignore_property="unsure", batch_size=1
    )
    evaluation = ts.Store().evaluation("v1")
    assert (counts(evaluation), evaluation.metrics["exact_match"]) == ([2, 1, 1], 2 / 3)
    assert evaluation.labels["cat"]["f1"] == 1
    assert not [name for name in evaluation.metrics if "." in name]
    first = download_results("street", "v1")[1][0].results["multilabel_classification.metrics"][0]
    assert (first["TP"], first["FN"], first["Jaccard_Index"]) == (["cat"], ["dog"], 1 / 3)
