from dataclasses import dataclass

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics as sk

import truthset as ts
from support import truthset, truthset_json
from truthset.annotation import LabelMap, SegmentationMask
from truthset.evaluators import SegmentationEvaluator
from truthset.formats import read_segmentation, read_segmentation_predictions


@dataclass(frozen=True)
class Tile(ts.TestSample):
    id: int


@dataclass(frozen=True)
class Painted(ts.GroundTruth):
    mask: LabelMap | SegmentationMask


@dataclass(frozen=True)
class Guessed(ts.Inference):
    mask: LabelMap | SegmentationMask


def evaluate(truths, guesses, evaluator=None, labels=None):
    case = ts.TestCase(
        "tiles", [(Tile(n), Painted(one)) for n, one in enumerate(truths)], labels=labels
    )
    return ts.evaluate(
        ts.Predictions("m", map(Guessed, guesses)),
        case,
        evaluator or SegmentationEvaluator(),
        store=ts.Store(),
    )


@pytest.mark.filterwarnings("ignore:::sklearn", "ignore:.*no true mask has")
@pytest.mark.parametrize(
    ("seed", "ignored", "step"),
    [(0, 255, 1), (1, -100, 1), (2, 255, 300), (3, 0, 1), (4, None, 70_000)],
)
def test_the_whole_and_each_slice_equal_scikit_learn_on_their_pixels(seed, ignored, step):
    random = np.random.default_rng(seed)
    truths = [
        (random.integers(1, 3 + n, random.integers(1, 20, 2)) * step).repeat(2, axis=1)
        for n in range(9)
    ]
    guesses = [
        np.where(random.random(one.shape) < 0.7, one, random.integers(1, 13, one.shape) * step)
        for one in truths
    ]
    for one in truths if ignored is not None else ():
        one[random.random(one.shape) < 0.2] = ignored
    evaluation = evaluate(
        *(map(LabelMap.from_array, side) for side in (truths, guesses)),
        SegmentationEvaluator(ignore_value=ignored),
    )
    parts = ts.Store().evaluation(evaluation.id).by("id % 3")
    for part, rows in [
        (evaluation, slice(None)),
        *((parts[n], slice(n, None, 3)) for n in range(3)),
    ]:
        true, said = (
            np.concatenate([one.ravel() for one in side[rows]]) for side in (truths, guesses)
        )
        true, said = true[true != ignored], said[true != ignored]
        assert part.metrics == pytest.approx(
            {
                "mean_iou": sk.jaccard_score(true, said, average="macro"),
                "mean_dice": sk.f1_score(true, said, average="macro"),
                "pixel_accuracy": sk.accuracy_score(true, said),
                "mean_accuracy": sk.balanced_accuracy_score(true, said),
                "frequency_weighted_iou": sk.jaccard_score(true, said, average="weighted"),
                "pixels": len(true),
            },
            abs=1e-12,
        )
        assert list(part.labels) == list(map(str, np.union1d(true, said)))
        assert [one["iou"] for one in part.labels.values()] == pytest.approx(
            sk.jaccard_score(true, said, average=None)
        )
        assert part.plots[0].matrix == sk.confusion_matrix(true, said).tolist()


def test_classes_are_compared_by_name_and_an_unnamed_0_is_the_background():
    truth = LabelMap.from_array([[0, 1, 1, 2]], {1: "road", 2: "car"})
    evaluation = evaluate([truth], [LabelMap.from_array([[0, 7, 1, 1]], {7: "road", 1: "car"})])
    assert {name: one["iou"] for name, one in evaluation.labels.items()} == {
        "background": 1,
        "car": 0.5,
        "road": 0.5,
    }
    query = "SELECT affinity, metrics.confused_with FROM matches WHERE target_label = 'road'"
    assert evaluation.sql(query).fetchall() == [(0.5, [{"label": "car", "pixels": 1}])]
    assert evaluate([truth], [LabelMap.from_array([[0, 1, 1, 2]])]).score == 1


def test_a_mask_that_is_all_ignored_has_undefined_metrics():
    evaluation = evaluate([LabelMap.from_array([[255]])], [LabelMap.from_array([[1]])])
    assert (
        evaluation.score,
        evaluation.metrics["pixel_accuracy"],
        evaluation[0].score,
        evaluation.plots,
    ) == (None, None, None, [])


def test_predicting_the_ignore_value_is_a_miss_and_no_class():
    with pytest.warns(ts.TruthsetWarning, match="counts as wrong"):
        evaluation = evaluate(
            [LabelMap.from_array([[1, 1, 2]])], [LabelMap.from_array([[1, 255, 2]])]
        )
    assert {name: one["iou"] for name, one in evaluation.labels.items()} == {"1": 0.5, "2": 1}


def test_masks_can_come_from_anywhere_through_read_mask():
    class Remote(SegmentationEvaluator):
        def read_mask(self, locator):
            return [[int(digit) for digit in locator[5:]]]

    masks = [SegmentationMask({}, "s3://011")], [SegmentationMask({}, "s3://001")]
    assert (
        evaluate(*masks, Remote()).score == ts.Store().evaluation("m").where("id = 0").score == 0.5
    )
    with pytest.raises(ts.TruthsetError, match="override read_mask"):
        evaluate(*masks)


@pytest.mark.parametrize(
    "array", [[[0.5]], [[2**40]], [[np.nan]], [1, 2], np.zeros((3, 4, 4)), "text", [[1], [1, 2]]]
)
def test_what_is_no_image_of_class_numbers_is_refused(array):
    with pytest.raises(ts.TruthsetError, match=r"LabelMap\.from_array"):
        LabelMap.from_array(array)


TRUE = np.uint8([[0, 0, 1], [2, 255, 1]])
SAID = np.uint8([[0, 1, 1], [2, 2, 1]])
MEAN_IOU = (1 / 2 + 2 / 3 + 1) / 3


def with_palette(array):
    image = Image.fromarray(array)
    image.putpalette([channel for index in range(256) for channel in (255 - index, index, 7)])
    return image


@pytest.fixture
def folders(tmp_path):
    def folders(truths, guesses):
        for side, masks in (("truth", truths), ("guesses", guesses)):
            for name, mask in masks.items():
                (path := tmp_path / side / name).parent.mkdir(parents=True, exist_ok=True)
                if isinstance(mask, bytes):
                    path.write_bytes(mask)
                elif path.suffix == ".npy":
                    np.save(path, mask)
                else:
                    (Image.fromarray(mask) if isinstance(mask, np.ndarray) else mask).save(path)
        return tmp_path / "truth", tmp_path / "guesses"

    return folders


def score(truth, guesses, **options):
    case = read_segmentation(truth, **options)
    return ts.evaluate(read_segmentation_predictions(guesses, case), case, SegmentationEvaluator())


@pytest.mark.parametrize(
    ("name", "mask"),
    [
        ("a.png", with_palette(TRUE)),
        ("a.PNG", TRUE.astype(np.uint16)),
        ("a.png", Image.fromarray(TRUE).convert("RGBA")),
        ("a.png", Image.fromarray(TRUE).convert("LA")),
        ("a.gif", TRUE),
        ("a.png", Image.fromarray(TRUE).convert("RGB").quantize()),
        ("a.tif", TRUE.astype(np.int32)),
        ("a.npy", TRUE[None].astype(float)),
    ],
)
def test_a_mask_is_the_same_in_every_format(folders, name, mask):
    clutter = {"._a.png": b"resource fork", "notes.txt": b"", ".cache/b.png": TRUE}
    assert score(*folders({name: mask, **clutter}, {"a.png": SAID})).score == pytest.approx(
        MEAN_IOU
    )


@pytest.mark.parametrize(
    ("truths", "guesses", "options", "message"),
    [
        (
            {"a.png": TRUE, "b.png": TRUE},
            {"a.png": SAID, "c.png": SAID},
            {},
            "no mask for 1 sample of 'truth': 'b'.*lacks: 'c'",
        ),
        (
            dict.fromkeys(["a.png", "b.png"], TRUE),
            {"a.png": SAID.T, "b.png": SAID[:1]},
            {},
            r"2 samples: 'a' \(3x2 and 2x3\), 'b'",
        ),
        (
            {"a.png": TRUE},
            {"a.png": SAID + 1},
            {"classes": ["x", "y", "z"]},
            "predicted masks have 3.*1 sample: 'a'",
        ),
        (
            {"a.png": TRUE},
            {"a.png": with_palette(SAID).convert("RGB")},
            {},
            r"a\.png: its pixels are colours",
        ),
        ({"a.png": TRUE}, {"a.png": b"\x89PNG cut"}, {}, r"a\.png: cannot be read as an image"),
        ({"a.png": TRUE, "a.npy": TRUE}, {"a.png": SAID}, {}, "both the mask of 'a'"),
        (
            {"a.png": TRUE},
            {"a.png": np.stack([0 * SAID, SAID], axis=2)},
            {},
            "only its transparency",
        ),
        ({"a.png": np.uint8([[0, 255]])}, {"a.png": np.uint8([[0, 1]])}, {}, "name them alike"),
        ({"a.jpg": TRUE}, {"a.png": SAID}, {}, "it has no masks"),
        ({"a.png": TRUE}, {}, {}, "cannot be read as a folder"),
        ({"a.png": np.uint8([[0, 255]])}, {"a.png": np.uint8([[255, 0]])}, {}, "ignore nothing"),
    ],
)
def test_folders_that_do_not_go_together_are_refused(folders, truths, guesses, options, message):
    with pytest.raises(ts.TruthsetError, match=message):
        score(*folders(truths, guesses), **options)


def test_the_command_stores_all_that_slices_need_and_sees_a_repainted_mask(folders, tmp_path):
    truth, guesses = folders(
        {"oslo/a.png": TRUE, "rome/a.png": SAID}, dict.fromkeys(["oslo/a.png", "rome/a.png"], SAID)
    )
    (tmp_path / "fields.csv").write_text("file,weather\nrome/a.png,sun\noslo/a.png,fog\n")
    (tmp_path / "classes.txt").write_text("0 sky\n1 road\n2 parked car\n")
    command = (
        "evaluate",
        "segmentation",
        truth,
        guesses,
        "--classes",
        tmp_path / "classes.txt",
        "--metadata",
        tmp_path / "fields.csv",
    )
    assert list(truthset_json(*command)["labels"]) == ["parked car", "road", "sky"]
    folders({"rome/a.png": TRUE}, {})
    assert truthset_json(*command)["tests_version"] == 2
    assert "1 relabelled" in truthset("diff", "truth", 1).stdout
    assert truthset(*command, "--ignore-value", "none").returncode == 2
    guesses.rename(tmp_path / "gone")
    first = ts.Store().evaluations()[0]
    assert [part.score for part in first.by("weather", "folder").values()] == pytest.approx(
        [MEAN_IOU, 1]
    )
