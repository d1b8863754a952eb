"""The rules of LVIS, Pascal VOC and DOTA give those benchmarks' numbers."""

import json
import subprocess
from statistics import mean

import pytest
from benchmark_reference import NAMES, pascal_ap, random_images, random_lvis, write_dota, write_voc

import truthset as ts
from peers import peer_python
from support import SHARED, needs_shared, score_coco, truthset_json, write_json
from truthset import formats
from truthset.evaluators import DetectionEvaluator

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*exact duplicate", "ignore:the cap of", "ignore:.*met the threshold exactly"
)

LVIS_API = """
import json, sys, numpy
numpy.float = float
from lvis import LVISEval
rows = []
for truth, results, kind in json.load(sys.stdin):
    evaluation = LVISEval(truth, results, kind)
    evaluation.run()
    precision = evaluation.eval["precision"][..., 0].mean(axis=(0, 1))
    rows.append([list(evaluation.results.values()), precision.tolist()])
print(json.dumps(rows))
"""
MMEVAL = """
import json, sys, numpy
from mmeval import VOCMeanAP
def arrays(things, suffix=""):
    return {
        "bboxes" + suffix: numpy.reshape([one["shape"] for one in things], (-1, 4)),
        "labels" + suffix: numpy.array([one["label"] for one in things], int),
    }
rows = []
for images, mode in json.load(sys.stdin):
    metric = VOCMeanAP(num_classes=4, eval_mode=mode, use_legacy_coordinate=True, nproc=1)
    for true, found in images:
        easy, hard = ([one for one in true if one["difficult"] == flag] for flag in (False, True))
        scores = {"scores": numpy.array([one["score"] for one in found])}
        metric.add([arrays(found) | scores], [arrays(easy) | arrays(hard, "_ignore")])
    rows.append(metric.compute()["mAP"])
print(json.dumps(rows))
"""


def exactly(expected):
    return pytest.approx(expected, abs=1e-12)


def ask(peer, script, jobs):
    command = [peer_python(peer), "-c", script]
    done = subprocess.run(command, input=json.dumps(jobs), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def score_pascal(folder, images, rules, **settings):
    if rules == "dota":
        write, read, read_results = write_dota, formats.read_dota, formats.read_dota_predictions
    else:
        write, read, read_results = write_voc, formats.read_voc, formats.read_voc_predictions
    truth, results = write(folder, images)
    case = read(truth, classes=NAMES)
    evaluator = DetectionEvaluator(rules=rules, **settings)
    return ts.evaluate(read_results(results, case), case, evaluator)


@needs_shared
def test_the_command_gives_lvis_apis_published_numbers():
    folder = SHARED / "data" / "lvis" / "val-100"
    expected = json.loads((folder / "expected.json").read_text())
    files = folder / "gt.json", folder / "pred.json"
    report = truthset_json("evaluate", "detection", *files, "--rules", "lvis")
    assert {name: report["metrics"][name] for name in expected["values"]} == exactly(
        expected["values"]
    )
    labels = formats.read_coco(files[0]).labels
    found = {label: row["map"] for label, row in report["labels"].items() if row["map"] is not None}
    assert found == exactly(
        {labels[int(n)]: ap for n, ap in expected["ap_per_category_id"].items()}
    )


@needs_shared
def test_the_command_gives_the_dota_devkits_published_numbers():
    folder = SHARED / "data" / "rotated" / "dota-synthetic"
    expected = json.loads((folder / "expected.json").read_text())
    files = folder / "labelTxt", folder / "results"
    report = truthset_json("evaluate", "detection", *files, "--rules", "dota")
    assert report["metrics"]["map_50"] == exactly(expected["values"]["map_50"])
    assert not report["warnings"]

    case = formats.read_dota(files[0])
    evaluator = DetectionEvaluator("rotated", rules="voc12", thresholds=[0.5 + 1e-10])
    all_points = ts.evaluate(formats.read_dota_predictions(files[1], case), case, evaluator)
    for label, row in expected["per_class"].items():
        assert report["labels"][label]["map_50"] == exactly(row["ap_50"])
        assert all_points.labels[label]["map_50"] == exactly(row["ap_50_all_points"])


@pytest.mark.full
@pytest.mark.parametrize(("geometry", "kind"), [("box", "bbox"), ("mask", "segm")])
def test_random_files_against_lvis_api(tmp_path, geometry, kind):
    data = [random_lvis(seed, geometry) for seed in range(30)]
    jobs = [
        [*(str(write_json(tmp_path / f"{at}-{n}.json", part)) for n, part in enumerate(pair)), kind]
        for at, pair in enumerate(data)
    ]
    capped = 0
    for pair, (summary, by_class) in zip(data, ask("more-tasks", LVIS_API, jobs), strict=True):
        evaluation = score_coco(tmp_path, *pair, geometry, rules="lvis")
        found = list(evaluation.metrics.values())[: len(summary)]
        assert [-1 if value is None else value for value in found] == exactly(summary)
        ids = sorted(category["id"] for category in pair[0]["categories"])
        found = [evaluation.labels.get(f"class {n}", {}).get("map") for n in ids]
        assert [-1 if value is None else value for value in found] == exactly(by_class)
        capped += any("the cap of 300" in warning for warning in evaluation.warnings)
    assert capped


@pytest.mark.parametrize("rules", ["voc07", "voc12", "dota"])
@pytest.mark.parametrize("seed", range(8))
def test_random_files_against_the_written_rules(tmp_path, rules, seed):
    images = random_images(seed, rotated=rules == "dota")
    evaluation = score_pascal(tmp_path, images, rules, thresholds=[0.3, 0.5])
    for name, threshold in ("map_30", 0.3), ("map_50", 0.5):
        expected = {label: pascal_ap(images, label, rules, threshold) for label in NAMES}
        found = {label: evaluation.labels.get(label, {}).get(name) for label in NAMES}
        assert found == exactly(expected)
        defined = [value for value in expected.values() if value is not None]
        assert evaluation.metrics[name] == exactly(mean(defined))


@pytest.mark.full
@pytest.mark.parametrize(("rules", "mode"), [("voc07", "11points"), ("voc12", "area")])
def test_random_files_against_mmeval(tmp_path_factory, rules, mode):
    data = [random_images(seed, ties=False) for seed in range(20)]

    def numbered(things):
        return [vars(one) | {"label": NAMES.index(one.label)} for one in things]

    jobs = [[[list(map(numbered, image)) for image in images], mode] for images in data]
    found = [score_pascal(tmp_path_factory.mktemp("voc"), one, rules).score for one in data]
    assert found == pytest.approx(ask("voc", MMEVAL, jobs), abs=1e-6)  # It has 32 bits.
