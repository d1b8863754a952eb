"""`truthset.models`, against the bare networks, and `truthset run`."""

import hashlib
import json
import os

import numpy as np
import pytest
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file

import coco_reference
import truthset as ts
from support import ROOT, VISION, needs_shared, python, truthset, truthset_json
from truthset import models
from truthset.maite import from_model, load_image

pytestmark = pytest.mark.full

IMAGES = [np.random.default_rng(n).integers(0, 256, (3, 70 + 9 * n, 90), np.uint8) for n in (0, 1)]
DETECTORS = [
    f"{kind}_resnet50_fpn{version}"
    for kind in ("fasterrcnn", "maskrcnn", "retinanet")
    for version in ("", "_v2")
]


def seeded(name, **options):
    torch.manual_seed(0)
    if name in DETECTORS:
        options["weights_backbone"] = None
    return torchvision.models.get_model(name, weights=None, **options).eval()


def saved(module, path):
    save_file(module.state_dict(), path) if path.suffix == ".safetensors" else torch.save(
        module.state_dict(), path
    )
    return path


@pytest.mark.parametrize(
    ("name", "file"),
    [("alexnet", "w.pth"), ("resnext50_32x4d", "w.safetensors"), ("squeezenet1_1", "w.bin")],
)
def test_a_classifier_gives_the_bare_networks_probabilities(name, file, tmp_path):
    bare = seeded(name, num_classes=7)
    model = models.torchvision(name, saved(bare, tmp_path / file), index2label=list("abcdefg"))
    prepare = torchvision.models.get_model_weights(name).DEFAULT.transforms()
    with torch.no_grad():
        expected = bare(torch.stack([prepare(torch.from_numpy(one)) for one in IMAGES])).softmax(1)
    assert np.array_equal(model(IMAGES), expected.numpy())
    assert np.array_equal(model([np.float32(one) for one in IMAGES]), expected.numpy())
    assert np.allclose(model([torch.from_numpy(one) / 255 for one in IMAGES]), expected, atol=0.02)
    assert (type(model.model), model.index2label[6], model.metadata["index2label"][0]) == (
        type(bare),
        "g",
        "a",
    )


@pytest.mark.parametrize("name", DETECTORS)
def test_a_detector_gives_the_bare_networks_objects_and_keeps_its_masks(name, tmp_path):
    options = {"min_size": 96, "max_size": 128}
    options |= (
        {"score_thresh": 0, "detections_per_img": 6}
        if "retina" in name
        else {"box_score_thresh": 0, "box_detections_per_img": 6, "rpn_post_nms_top_n_test": 20}
    )
    bare = seeded(name, num_classes=3, **options)
    model = models.torchvision(
        name, saved(bare, tmp_path / "w.pth"), index2label=["cat", "dog"], **options
    )
    assert model.index2label == {0: "__background__", 1: "cat", 2: "dog"}
    with torch.no_grad():
        (expected,) = bare([torch.from_numpy(IMAGES[1]).to(torch.float32).div(255)])
    target = model(IMAGES)[1]
    assert len(target.boxes) > 0
    assert all(
        np.array_equal(getattr(target, key), expected[key]) for key in ("boxes", "labels", "scores")
    )
    (inference,) = from_model(model).infer.on_images(IMAGES[1:])
    if name.startswith("mask"):
        assert np.array_equal(
            [one.mask.to_array() for one in inference.objects], expected["masks"][:, 0] > 0.5
        )


def test_the_id_follows_the_weights_and_not_their_file(tmp_path):
    bare = seeded("squeezenet1_1")
    first = models.torchvision("squeezenet1_1", saved(bare, tmp_path / "a.pth"))
    torch.save(
        {"epoch": 3, "model": {f"module.{key}": one for key, one in bare.state_dict().items()}},
        tmp_path / "b.pth",
    )
    assert models.torchvision("squeezenet1_1", tmp_path / "b.pth").metadata == first.metadata
    assert first.index2label[285] == "Egyptian cat"
    version = from_model(first).version
    first.model.classifier[1].bias.data += 1
    assert from_model(first).version != version
    assert (
        models.torchvision("squeezenet1_1", saved(first.model, tmp_path / "a.pth")).metadata["id"]
        != first.metadata["id"]
    )


def test_published_weights_are_built_as_torchvision_does_from_its_cache_or_from_a_file(
    tmp_path, monkeypatch
):
    """Seeded weights stand in for the download, under a URL of a local file."""
    name, published = (
        "fasterrcnn_resnet50_fpn",
        torchvision.models.detection.FasterRCNN_ResNet50_FPN_Weights.COCO_V1,
    )
    file = saved(seeded(name), tmp_path / "w.pth")
    file = file.rename(
        tmp_path / f"weights-{hashlib.sha256(file.read_bytes()).hexdigest()[:8]}.pth"
    )
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    monkeypatch.setitem(vars(published.value), "url", (tmp_path / "absent-00000000.pth").as_uri())
    with pytest.raises(ts.TruthsetError, match=r"cannot be fetched.*--weights"):
        models.torchvision(name)
    monkeypatch.setitem(vars(published.value), "url", file.as_uri())
    fetched, read = models.torchvision(name), models.torchvision(name, file)
    assert fetched.metadata == read.metadata
    assert (read.model.backbone.body.bn1.eps, read.index2label[18]) == (0, "dog")


class Harmful:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_faulty_weights_and_arguments_are_refused_and_no_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    torch.save({"weight": Harmful()}, "code.pth")
    saved(seeded("resnet18"), tmp_path / "resnet18.pth")
    (tmp_path / "cut.pth").write_bytes((tmp_path / "resnet18.pth").read_bytes()[:9000])
    for name, options, message in [
        ("resnet18", {"weights": "code.pth"}, r"code\.pth: it holds Python objects"),
        ("resnet18", {"weights": "cut.pth"}, r"cut\.pth: .*cut short"),
        ("resnet18", {"weights": "absent.pth"}, r"absent\.pth: cannot be read"),
        (
            "resnet34",
            {"weights": "resnet18.pth"},
            r"resnet18\.pth: these are not weights of resnet34",
        ),
        ("squeezenet1_1", {"weights": "resnet18.pth"}, "not weights of squeezenet1_1"),
        ("resnet18", {"weights": "resnet18.pth", "index2label": ["a"]}, "for 1000 classes, but 1"),
        ("resnet18", {"weights": "resnet18.pth", "device": "gpu"}, "device cannot be 'gpu'"),
        ("resnet19", {}, "It has 'resnet1"),
    ]:
        with pytest.raises(ts.TruthsetError, match=message):
            models.torchvision(name, **options)
    assert not (tmp_path / "ran").exists()
    model = models.torchvision("resnet18", "resnet18.pth")
    for image, message in (
        (IMAGES[0].transpose(1, 2, 0), "channels last"),
        (IMAGES[0] - 128.0, "normalisation"),
    ):
        with pytest.raises(ts.TruthsetError, match=f"image 1 of the batch.*{message}"):
            model([IMAGES[0], image])


@pytest.fixture(scope="module")
def resnet18():
    return hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")


@needs_shared
def test_trained_weights_know_a_daisy_and_a_second_run_reuses_every_inference(resnet18):
    flowers = VISION / "yolo-classify-flowers"
    command = (
        "run",
        flowers,
        "--model",
        "torchvision:resnet18",
        "--weights",
        resnet18,
    )
    done = truthset(*command)
    assert (done.returncode, "'tench' to the model and 'daisy' to the dataset" in done.stderr) == (
        2,
        True,
    )
    report = truthset_json(*command, "--remap")
    case, model = (
        ts.formats.read_yolo_classification(flowers),
        models.torchvision("resnet18", resnet18),
    )
    daisies = model([load_image(sample) for sample, truth in case if truth.label == "daisy"])
    right = sum(model.index2label[one.argmax()] == "daisy" for one in daisies)
    assert right == 2
    assert (report["score"], report["labels"]["daisy"]["recall"]) == (0.2, 1)
    assert "reused 10 of 10" in truthset(*command, "--remap").stderr


@needs_shared
def test_detr_as_a_users_model_gets_the_map_that_pycocotools_gives_its_outputs(tmp_path):
    folder = VISION / "coco-val2017-20"
    done = python(
        ROOT / "examples" / "with_downloads" / "detr.py",
        folder / "instances.json",
        folder / "images",
        cwd=tmp_path,
    )
    assert done.returncode == 0, done.stderr
    evaluation = ts.Store().evaluation("facebook/detr-resnet-50")
    truth = json.loads((folder / "instances.json").read_text())
    numbers = {one["name"]: one["id"] for one in truth["categories"]}
    results = [
        {
            "image_id": one.sample.id,
            "category_id": numbers.get(box.label, 0),
            "score": box.score,
            "bbox": [*box.top_left, box.width, box.height],
        }
        for one in evaluation
        for box in one.inference.objects
    ]
    expected = coco_reference.pycocotools_on(truth, results, "box").stats.tolist()
    assert evaluation.score > 0.3
    assert coco_reference.summary_of(evaluation.metrics) == pytest.approx(expected, abs=1e-12)


def test_a_users_dataset_model_and_augmentation_run_by_name(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from pictures import *\nprint('loading')\ndims = [Dim(0.7), Dim(0.1)]\n"
    )
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(ROOT / "tests")}}
    done = truthset(
        "run",
        "mine:Squares",
        "--model",
        "mine.py:Finder",
        "--augment",
        "mine:dims",
        "--augment",
        "none",
        "--by",
        "factor",
        "--json",
        **options,
    )
    assert done.returncode == 0, done.stderr
    assert [
        one["metrics"]["mar_100"] for one in json.loads(done.stdout)["slices"]
    ] == pytest.approx([0, 3 / 9, 7 / 9])
    for model, message in (
        ("mine:Absent", "has no attribute 'Absent'"),
        ("resnet18", "module:object"),
        ("torchvision:alexnet", "the dataset is for detection"),
    ):
        done = truthset("run", "mine:Squares", "--model", model, **options)
        assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (
            2,
            True,
            False,
        )


@needs_shared
def test_a_detector_runs_on_a_yolo_dataset_with_no_code(tmp_path):
    weights = saved(seeded("fasterrcnn_resnet50_fpn", num_classes=2), tmp_path / "w.pth")
    command = [
        "run",
        VISION / "yolo-roboflow-bok-choy",
        "--split",
        "test",
        "--model",
        "torchvision:fasterrcnn_resnet50_fpn",
        "--weights",
        weights,
    ]
    command += ["--set", "min_size=64", "--set", "rpn_post_nms_top_n_test=10"]
    done = truthset(*command)
    assert (done.returncode, "keeps 0 for the background" in done.stderr) == (2, True)
    report = truthset_json(*command, "--classes", "Bok-Choy-Diseased,", "--remap")
    assert (report["samples"], list(report["labels"])) == (4, ["Bok-Choy-Diseased"])
    assert ts.Store().sql("SELECT count(source_label) FROM matches").fetchall()[0][0] > 0


def test_a_detectors_id_follows_each_setting_that_changes_its_answers():
    name = "fasterrcnn_mobilenet_v3_large_320_fpn"
    state = torchvision.models.get_model(name, weights=None, weights_backbone=None).state_dict()
    settings = [{}, {"rpn_post_nms_top_n_test": 5}, {"image_mean": [0, 0, 0]}, {"batch_size": 2}]
    made = [models.torchvision(name, state, **one) for one in settings]
    assert len({one.metadata["id"] for one in made}) == len(settings)
    made[0](IMAGES[:1])
    assert made[0].metadata["id"] == f"{name}-{from_model(made[0]).version}"
