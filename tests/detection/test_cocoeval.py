"""`truthset.cocoapi.COCOeval` beside pycocotools', called as other programs call it."""

import contextlib
import copy
import io
import pickle
import re

import numpy as np
import pytest
from pycocotools import cocoeval as theirs
from pycocotools.coco import COCO

import truthset as ts
from coco_reference import IOU_TYPES, expects_awkward_files, random_files, summary_of
from support import SMALL_COCO_MAP, VISION, needs_shared, score_coco, small_coco
from truthset.cocoapi import COCOeval, Params

pytestmark = expects_awkward_files
ARRAYS = ("precision", "recall", "scores")


def coco_of(dataset):
    coco = COCO()
    coco.dataset = copy.deepcopy(dataset)
    coco.createIndex()
    return coco


def loaded(truth, results):
    dataset = coco_of(truth)
    return dataset, dataset.loadRes(copy.deepcopy(results))


def run(cls, cocos, iou_type="bbox", *, summarize=True, **params):
    """Return the finished evaluation, with what it printed in `printed`, less the times."""
    scoring = cls(*cocos, iou_type)
    vars(scoring.params).update(copy.deepcopy(params))
    with contextlib.redirect_stdout(io.StringIO()) as output:
        scoring.evaluate()
        scoring.accumulate()
        if summarize:
            scoring.summarize()
    scoring.printed = re.sub(r"t=[\d.]+s", "", output.getvalue())
    return scoring


def assert_same_arrays(ours, expected):
    assert ours.eval["counts"] == expected.eval["counts"]
    for name in ARRAYS:
        np.testing.assert_array_equal(ours.eval[name], expected.eval[name], name, strict=True)


def assert_agrees(files, iou_type="bbox", **params):
    ours, expected = (
        run(cls, loaded(*files), iou_type, **params) for cls in (COCOeval, theirs.COCOeval)
    )
    assert_same_arrays(ours, expected)
    assert ours.eval.keys() == expected.eval.keys()
    assert ours.printed == expected.printed
    np.testing.assert_array_equal(ours.stats, expected.stats, strict=True)
    for name, value in vars(expected.eval["params"]).items():
        assert np.array_equal(getattr(ours.eval["params"], name), value), name
    return ours


@pytest.mark.parametrize("iou_type", IOU_TYPES.values())
def test_the_default_params_are_pycocotools(iou_type):
    np.testing.assert_equal(vars(Params(iou_type)), vars(theirs.Params(iou_type)))


@pytest.mark.parametrize("geometry", IOU_TYPES)
@pytest.mark.parametrize("seed", range(4))
def test_arrays_stats_and_output_equal_pycocotools(geometry, seed):
    assert_agrees(random_files(seed, geometry), IOU_TYPES[geometry])


@pytest.mark.parametrize("geometry", IOU_TYPES)
@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(seed, marks=pytest.mark.full) for seed in range(6, 30))]
)
def test_random_params_are_honoured(geometry, seed):
    truth, _ = files = random_files(seed, geometry)
    random = np.random.default_rng(seed)

    def some(values, most):
        return [values[at] for at in random.integers(len(values), size=random.integers(1, most))]

    ranges = some([[0, 1e10], [0, 1024], [1024, 9216], [300, np.inf], [64, 64]], 7)
    params = {
        "imgIds": np.array(some([image["id"] for image in truth["images"]], 12)),
        "catIds": list(dict.fromkeys(some([one["id"] for one in truth["categories"]], 6))),
        "iouThrs": np.array(some([0, 0.5, 0.75, 1, *random.random(20)], 20)),
        "recThrs": np.sort(some([0, 0.25, 0.5, 1, *random.random(9)], 12)),
        "maxDets": [20 if geometry == "keypoints" else 100, *set(some([1, 2, 5, 30, 300], 4)), 3],
        "areaRng": ranges,
        "areaRngLbl": random.permutation(["all", "small", "medium", "large", "", "9"]).tolist(),
        "useCats": int(geometry == "keypoints" or random.random() < 0.6),
        "kpt_oks_sigmas": random.uniform(0.02, 0.2, 17),
    }
    del params["areaRngLbl"][len(ranges) :]
    assert_agrees(files, IOU_TYPES[geometry], **params)


def test_use_segm_chooses_the_geometry():
    ours = assert_agrees(random_files(1, "mask"), "bbox", useSegm=1)
    assert ours.evaluation.configuration["geometry"] == "mask"


@needs_shared
@pytest.mark.full
@pytest.mark.parametrize(
    ("folder", "found", "iou_type"),
    [
        ("coco-val2014-100", "pred_bbox.json", "bbox"),
        ("coco-val2014-100", "pred_segm.json", "segm"),
        ("coco-val2014-100", "pred_segm.json", "bbox"),
        ("coco-keypoints-crowded", "pred.json", "keypoints"),
    ],
)
def test_real_files_agree(folder, found, iou_type):
    truth = COCO(str(VISION / folder / "gt.json"))
    cocos = truth, truth.loadRes(str(VISION / folder / found))
    ours, expected = (run(cls, cocos, iou_type) for cls in (COCOeval, theirs.COCOeval))
    assert_same_arrays(ours, expected)
    assert ours.printed == expected.printed


def test_detectron2s_calls_and_its_subclass_with_a_summary_of_its_own():
    def subclass_of(base):
        class MaxDets(base):
            def summarize(self):
                p, cells = self.params, self.eval["precision"]
                cells = cells[np.where(p.iouThrs == 0.5)[0]][..., p.maxDets.index(p.maxDets[2])]
                cells = cells[..., p.areaRngLbl.index("all")]
                self.stats = np.array([cells[cells > -1].mean()])

        return MaxDets

    truth, results = random_files(3, "mask")
    for result in results:  # So that the masks decide the areas.
        result.pop("bbox", None)
    ours, expected = (
        run(subclass_of(base), loaded(truth, results), "segm", maxDets=[1, 10, 300])
        for base in (COCOeval, theirs.COCOeval)
    )
    assert ours.stats == expected.stats
    assert_same_arrays(ours, expected)
    assert hasattr(COCOeval(iouType="keypoints").params, "kpt_oks_sigmas")


@pytest.mark.parametrize("use_cats", [1, 0])
def test_mmdetections_calls_for_detections_and_for_proposals(use_cats):
    truth, _ = files = random_files(5, "box")
    assert_agrees(
        files,
        catIds=[one["id"] for one in truth["categories"]],
        imgIds=[one["id"] for one in truth["images"]],
        maxDets=[100, 300, 1000],
        iouThrs=np.linspace(0.5, 0.95, 10),
        useCats=use_cats,
    )


def test_ultralytics_calls_with_file_names_and_both_kinds_of_shape():
    truth, results = random_files(1, "box")
    for result in results:
        result["file_name"] = f"{result['image_id']:012}.jpg"
    images = [image["id"] for image in truth["images"]][:-1]
    cocos, reference = loaded(truth, results), loaded(truth, results)
    for iou_type in ("bbox", "segm"):
        ours = run(COCOeval, cocos, iou_type, imgIds=images)
        expected = run(theirs.COCOeval, reference, iou_type, imgIds=images)
        assert ours.stats[:2].tolist() == expected.stats[:2].tolist()


def test_torchvisions_references_are_told_that_eval_imgs_is_missing():
    truth, found = loaded(*small_coco())
    scoring = COCOeval(truth, iouType="bbox")
    scoring.cocoDt, scoring.params.imgIds = found, list(np.unique([2, 1]))
    scoring.evaluate()
    with pytest.raises(ts.TruthsetError, match=r"does not support evalImgs.*Accumulator"):
        np.asarray(scoring.evalImgs)
    assert not hasattr(scoring, "ious")
    scoring.evalImgs = [None] * 8
    with pytest.raises(ts.TruthsetError, match="does not support evalImgs"):
        scoring.accumulate()


@pytest.mark.full
def test_torchmetrics_gives_the_same_numbers_on_it(monkeypatch):
    import torch
    from torchmetrics.detection import MeanAveragePrecision

    def side(seed, scored):
        random = np.random.default_rng(seed)
        corners = random.integers(0, 12, (30, 2))
        boxes = np.hstack([corners, corners + random.integers(20, 40, (30, 2))])
        masks = np.zeros((30, 60, 60), bool)
        for mask, (left, top, right, bottom) in zip(masks, boxes, strict=True):
            mask[top:bottom, left:right] = True
        parts = {"boxes": boxes * 1.0, "labels": random.integers(3, size=30), "masks": masks}
        parts |= {"scores": random.random(30)} if scored else {}
        return {name: torch.from_numpy(part) for name, part in parts.items()}

    def numbers():
        metric = MeanAveragePrecision(iou_type=("bbox", "segm"), class_metrics=True)
        metric.update([side(n, True) for n in (0, 1)], [side(n, False) for n in (2, 3)])
        return {name: value.tolist() for name, value in metric.compute().items()}

    expected, calls = numbers(), []
    monkeypatch.setattr(theirs, "COCOeval", lambda *a, **k: calls.append(a) or COCOeval(*a, **k))
    assert numbers() == expected
    assert calls


def test_a_replaced_overlap_is_refused_and_not_ignored():
    class Rotated(COCOeval):
        def computeIoU(self, imgId, catId):
            return []

    with pytest.raises(ts.TruthsetError, match=r"does not support computeIoU.*affinity"):
        Rotated(*loaded(*small_coco()), "bbox").evaluate()


def test_the_evaluation_can_be_sliced_and_stored(tmp_path):
    truth, results = random_files(2, "box")
    for image in truth["images"]:
        image["night"] = image["id"] % 2 == 0
    scoring = COCOeval(*loaded(truth, results), "bbox", model="detr", tests="val")
    scoring.evaluate()
    store = ts.Store(tmp_path / "store")
    store.add(scoring.evaluation)
    stored = ts.Store(tmp_path / "store").evaluation(scoring.evaluation.id)
    assert (stored.model, stored.tests) == ("detr", "val")
    from_files = score_coco(tmp_path, truth, results)
    assert (stored.metrics, stored.configuration) == (from_files.metrics, from_files.configuration)
    nights = [image["id"] for image in truth["images"] if image["night"]]
    expected = run(theirs.COCOeval, loaded(truth, results), imgIds=nights)
    assert summary_of(stored.where("night").metrics) == pytest.approx(expected.stats, abs=1e-12)
    assert run(COCOeval, loaded(truth, results), imgIds=nights).evaluation.tests == "part of cocoGt"


def test_the_coco_objects_are_unchanged_and_may_have_been_used_by_pycocotools():
    cocos = loaded(*random_files(2, "mask"))
    before = pickle.dumps([vars(coco) for coco in cocos])
    ours = run(COCOeval, cocos, "segm")
    assert pickle.dumps([vars(coco) for coco in cocos]) == before
    run(theirs.COCOeval, cocos, "segm")  # It turns polygons into bytes, and adds `ignore`.
    assert_same_arrays(run(COCOeval, cocos, "segm"), ours)
    for clone in (copy.deepcopy(ours), pickle.loads(pickle.dumps(ours))):
        clone.accumulate()
        assert_same_arrays(clone, ours)


def test_accumulate_takes_any_part_of_what_was_evaluated():
    truth, _ = files = random_files(5, "box")
    ours = run(COCOeval, loaded(*files))
    part = {
        "imgIds": ours.params.imgIds[1:],
        "catIds": ours.params.catIds[1:],
        "iouThrs": ours.params.iouThrs[5::-5],
        "recThrs": np.linspace(0, 1, 11),
        "areaRng": ours.params.areaRng[2:],
        "maxDets": [2, 7],
    }
    assert len(truth["categories"]) > 1
    params = copy.copy(ours.params)
    vars(params).update(part)
    ours.accumulate(params)
    assert_same_arrays(ours, run(theirs.COCOeval, loaded(*files), summarize=False, **part))
    for name, value in [
        ("imgIds", [999]),
        ("catIds", [999]),
        ("iouThrs", [0.3]),
        ("areaRng", [[0, 5]]),
        ("maxDets", [101]),
        ("useCats", 0),
        ("iouType", "segm"),
    ]:
        params = copy.copy(ours.params)
        setattr(params, name, value)
        with pytest.raises(ts.TruthsetError, match=f"params.{name} has .* evaluate.. again"):
            ours.accumulate(params)


def test_pycocotools_faults_are_corrected():
    truth, results = small_coco()
    for annotation in truth["annotations"]:
        annotation["id"] = 0
    cocos = loaded(truth, results)
    assert run(COCOeval, cocos).stats[0] == pytest.approx(SMALL_COCO_MAP)
    assert run(COCOeval, cocos, maxDets=[1, 10, 300]).stats[0] == pytest.approx(SMALL_COCO_MAP)
    assert run(COCOeval, cocos, maxDets=[5]).stats[[0, 8]] == pytest.approx([SMALL_COCO_MAP, 0.75])
    assert run(COCOeval, cocos, iouThrs=[0.5]).stats[:3] == pytest.approx([1, 1, -1])
    unsorted = run(COCOeval, cocos, recThrs=[1, 0.5], iouThrs=[0.75])
    assert unsorted.eval["scores"][0, :, 0, 0, -1].tolist() == [0, 0.9]
    assert run(COCOeval, (cocos[0], COCO())).stats[0] == 0

    truth, results = random_files(0, "keypoints")
    pooled = run(COCOeval, loaded(truth, results), "keypoints", useCats=0)
    for entry in (*truth["annotations"], *results):
        entry["category_id"] = truth["categories"][0]["id"]
    merged = run(theirs.COCOeval, loaded(truth, results), "keypoints")
    assert pooled.stats[5] == merged.stats[5] > 0


def test_ids_that_match_nothing_are_warned_of():
    truth, results = small_coco()
    for annotation in truth["annotations"]:
        annotation["iscrowd"] = 0
    with pytest.warns(ts.TruthsetWarning, match="imgIds has 1 id that cocoGt does not list: 9"):
        assert_agrees((truth, results), imgIds=[1, 9])
    with pytest.warns(ts.TruthsetWarning, match="catIds has 1 id that cocoGt does not list: 0"):
        assert_agrees((truth, results), catIds=[0, 1])
    with pytest.warns(ts.TruthsetWarning, match="cocoDt: left out .* categories .*: 5") as caught:
        assert_agrees((truth, [*results, results[0] | {"category_id": 5}]))
    assert caught[0].filename == __file__
    as_text = [one | {"id": 1, "image_id": str(one["image_id"])} for one in results]
    with pytest.warns(ts.TruthsetWarning, match="cocoDt: left out .* 2 images .*: '1', '2'"):
        run(COCOeval, (coco_of(truth), coco_of({"annotations": as_text})))


@pytest.mark.parametrize("name", ["imgIds", "catIds"])
def test_no_images_or_no_categories_give_minus_one(name):
    ours, expected = (
        run(cls, loaded(*small_coco()), **{name: []}) for cls in (COCOeval, theirs.COCOeval)
    )
    assert_same_arrays(ours, expected)
    assert set(ours.stats) == {-1}


def test_text_ids_and_numpy_values_are_read():
    truth, results = random_files(4, "box")
    for image in truth["images"]:
        image["id"] = f"frame {image['id']}"
    for one in (*truth["annotations"], *results):
        one |= {"image_id": f"frame {one['image_id']}", "category_id": np.int64(one["category_id"])}
    for one in results:
        one |= {"bbox": list(np.float32(one["bbox"])), "score": np.float32(one["score"])}
    assert_agrees((truth, results))


def test_cvats_rotations_and_lvis_lists_give_pycocotools_numbers_and_no_flags_to_set():
    truth, results = random_files(4, "box")
    for annotation in truth["annotations"]:
        annotation["attributes"] = {"rotation": 30.0}
    choices = assert_agrees((truth, results)).evaluation.reader_choices
    assert ("rotations", "ignored") in {(choice.subject, choice.value) for choice in choices}
    for image in truth["images"]:
        image["neg_category_ids"] = []
    with pytest.warns(ts.TruthsetWarning, match="as LVIS does.* give other numbers$"):
        assert_agrees((truth, results))


def test_bad_input_names_the_parameter_or_the_annotation():
    truth, results = small_coco()
    cocos = loaded(truth, results)
    for params, message in [
        ({"iouThrs": [50]}, "params.iouThrs cannot be"),
        ({"maxDets": [1.5]}, "params.maxDets cannot be"),
        ({"areaRng": [0, 100]}, "params.areaRng cannot be"),
        ({"areaRng": [[9, 1]]}, "params.areaRng 'all' cannot be"),
        ({"recThrs": "all"}, "params.recThrs cannot be"),
        ({"imgIds": [[1, 2]]}, "params.imgIds cannot be"),
        ({"iouType": "box"}, "iouType cannot be 'box'"),
    ]:
        with pytest.raises(ts.TruthsetError, match=message):
            run(COCOeval, cocos, **params)
    results[1]["score"] = float("nan")
    with pytest.raises(ts.TruthsetError, match=r"cocoDt: anns\[2\].score is NaN"):
        run(COCOeval, loaded(truth, results), imgIds=[2])
    with pytest.raises(ts.TruthsetError, match=r"5 OKS sigmas: pass params\.kpt_oks_sigmas"):
        run(COCOeval, loaded(*random_files(0, "keypoints")), "keypoints", kpt_oks_sigmas=[1] * 5)
    unindexed = COCO()
    unindexed.dataset = truth
    for call, message in [
        (lambda: COCOeval(truth), "takes pycocotools' COCO object"),
        (COCOeval(cocos[0]).evaluate, "cocoDt cannot be None"),
        (COCOeval(unindexed, cocos[1]).evaluate, "createIndex"),
        (COCOeval(*cocos).accumulate, r"call evaluate\(\) first"),
        (lambda: COCOeval(*cocos).evaluation, r"call evaluate\(\) first"),
        (COCOeval(*cocos).summarize, r"call accumulate\(\) first"),
    ]:
        with pytest.raises(ts.TruthsetError, match=message):
            call()
