"""The COCO readers on dicts, lists and `COCO` objects."""

import copy
from types import MappingProxyType

import numpy as np
import pytest
from pycocotools.coco import COCO

import truthset as ts
from coco_reference import expects_awkward_files, random_files
from support import SMALL_COCO_MAP, score_coco, score_files, small_coco, write_json
from truthset.formats import read_coco, read_coco_predictions, read_yolo_predictions


@expects_awkward_files
@pytest.mark.parametrize("geometry", ["box", "mask", "keypoints"])
@pytest.mark.parametrize("seed", range(4))
def test_data_and_coco_objects_score_as_their_files_do(tmp_path, geometry, seed):
    truth, results = random_files(seed, geometry)
    expected = score_coco(tmp_path, truth, results, geometry)
    assert list(score_files(truth, results, geometry)) == list(expected)
    dataset = COCO(tmp_path / "gt.json")
    found = dataset.loadRes(copy.deepcopy(results))
    assert score_files(dataset, found, geometry).metrics == expected.metrics


def test_a_dict_is_the_same_stored_version_as_its_file(tmp_path):
    truth, store = small_coco()[0], ts.Store(tmp_path / "store")
    store.save(read_coco(write_json(tmp_path / "dataset.json", truth)))
    assert store.save(read_coco(truth)).version == 1


def test_numpy_values_tuples_and_bytes_are_read():
    truth, results = random_files(1, "mask")
    as_numpy = tuple(
        MappingProxyType(
            {
                "image_id": np.int64(one["image_id"]),
                "category_id": np.array(one["category_id"], np.uint8),
                "score": np.float64(one["score"]),
                "segmentation": {
                    "size": np.array(one["segmentation"]["size"]),
                    "counts": one["segmentation"]["counts"].encode(),
                },
            }
            | ({"bbox": np.array(one["bbox"])} if "bbox" in one else {})
        )
        for one in results
    )
    case = read_coco(truth)
    assert list(read_coco_predictions(as_numpy, case)) == list(read_coco_predictions(results, case))


def test_no_results_are_no_predictions():
    truth, results = small_coco()
    assert score_files(truth, results).score == pytest.approx(SMALL_COCO_MAP)
    assert score_files(truth, []).score == score_files(truth, COCO()).score == 0


def test_yolo_predictions_are_numbered_for_a_dict_as_for_a_file(tmp_path):
    truth = small_coco()[0]
    truth["categories"].insert(0, {"id": 0, "name": "crates"})  # Roboflow's unused parent.
    (tmp_path / "found").mkdir()
    (tmp_path / "found" / "1.txt").write_text("0 0.15 0.2 0.25 0.33 0.9")
    ts.Store(tmp_path / "store").save(read_coco(truth))
    stored = ts.Store(tmp_path / "store").test_case("dataset")
    for case in (read_coco(write_json(tmp_path / "gt.json", truth)), read_coco(truth), stored):
        assert read_yolo_predictions(tmp_path / "found", case)[0].objects[0].label == "crate"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"score": np.float32("nan")}, r"results: \[1\].score is NaN"),
        ({"score": object()}, r"\[1\].score is '<object>', but should be a finite number"),
        ({"bbox": np.zeros((2, 2))}, r"\[1\].bbox is '<ndarray of shape \(2, 2\)>'"),
        ({"bbox": None, "segmentation": np.ones((300, 400), "u1")}, r"\[1\].segmentation is '<nd"),
        ({"note": b"\xff"}, "results: it holds a value that JSON cannot"),
        ({"note": "\ud800"}, "results: it holds a value that JSON cannot"),
    ],
)
def test_bad_values_are_refused(changes, message):
    truth, results = small_coco()
    with pytest.raises(ts.TruthsetError, match=message):
        read_coco_predictions([results[0], results[1] | changes], read_coco(truth))


def test_other_objects_are_refused_as_input_and_warned_of_as_extras():
    truth, results = small_coco()
    with pytest.raises(ts.TruthsetError, match="7 is not a file's path, a dict, a list or a COCO"):
        read_coco(7)
    truth["images"][0]["pixels"] = np.zeros((3, 4))
    with pytest.warns(ts.TruthsetWarning, match="dataset: .* only the type is kept: '<ndarray"):
        score_files(truth, results)
    truth["images"][0]["pixels"] = truth
    with pytest.raises(ts.TruthsetError, match="Circular reference"):
        read_coco(truth)
