"""A store as a team leaves it: versions, steps, tags, settings, a suite and a workflow."""

import os
from unittest import mock

import numpy as np

import speech
import truthset as ts
from support import ROOT, Detections, highway, python
from truthset.evaluators import ClassificationEvaluator, DetectionEvaluator
from truthset.formats import ClassificationGroundTruth, ClassificationInference

DRIVING = ROOT / "examples" / "driving.py"
SECOND_DRIVER = """
from driving import *

def straight(frame):
    return Lanes([Polyline([(top + (low - top) * (y - 30) / 60, y) for y in ROWS])
                  for top, low in ((60, 15), (80, 80), (100, 145))])

test(Model("straight", straight), TestSuite.load("highway"), LaneEvaluator([Tolerance(2)]))
"""


def detector(name, skill, version=None):
    """The highway's predictions, in `skill` of every 4 frames of each weather."""
    case, found = highway()
    kept = [
        inference if number // 3 % 4 < skill[sample.weather] else Detections([])
        for number, ((sample, _), inference) in enumerate(zip(case, found, strict=True))
    ]
    return ts.Predictions(name, kept, version=version)


def fill(store):
    """`detr` is best on the roads, `yolo-n@2` in their sun, and `lenient` only by its settings."""
    case = ts.TestCase("roads", list(highway()[0]), labels=["car", "bus", "van"])
    boxes = DetectionEvaluator()

    def score(found, tests=case, evaluator=boxes, **tracking):
        ts.evaluate(found, tests, evaluator, store=store, **tracking)

    def even(skill):
        return dict.fromkeys(("sun", "rain", "fog"), skill)

    score(detector("lenient", even(4)), evaluator=DetectionEvaluator(thresholds=[0.5]))
    score(detector("yolo-n", even(2), "1"), tags={"git": "3f2a"})
    score(detector("yolo-n", even(4) | {"fog": 1}, "2"), tags={"git": "9c1e", "lr": 0.01})
    score(detector("detr", even(2) | {"fog": 4}))
    suite = ts.stratify(case, {"wet": "weather = 'rain'", "dry": "weather != 'rain'"}, name="skies")
    for name, skill in {"wader": even(1) | {"rain": 4}, "camel": even(3) | {"rain": 1}}.items():
        rows = {sample: row for row, (sample, _) in enumerate(case)}
        found = list(detector(name, skill))
        score(ts.Model(name, lambda sample, f=found, r=rows: f[r[sample]]), suite)
    for name, errors in {"asr": (0.3, 0.1, 0.15), "asr-big": (0.25, 0.2, 0.05)}.items():
        for step, error in zip((100, 200, 300), errors, strict=True):
            calls, heard = speech.calls(error=error)
            score(ts.Predictions(name, list(heard)), calls, speech.WordErrors(), step=step)


def drive(store, folder):
    """Run the example of a workflow, and then test a second model."""
    paths = os.pathsep.join(filter(None, [str(DRIVING.parent), os.environ.get("PYTHONPATH")]))
    with mock.patch.dict(os.environ, TRUTHSET_STORE=str(store.path), PYTHONPATH=paths):
        for arguments in ([DRIVING], ["-c", SECOND_DRIVER]):
            done = python(*arguments, cwd=folder)
            assert done.returncode == 0, done.stderr


def thousand_classes(store, name, accuracy, rows=3000):
    random, names = np.random.default_rng(0), [f"class {number}" for number in range(1000)]
    true = np.arange(rows) % 1000
    said = np.where(random.random(rows) < accuracy, true, random.integers(0, 1000, rows))
    pairs = [
        (ts.Text(str(row)), ClassificationGroundTruth(names[at])) for row, at in enumerate(true)
    ]
    found = ts.Predictions(name, [ClassificationInference(names[at]) for at in said])
    return ts.evaluate(found, ts.TestCase("species", pairs), ClassificationEvaluator(), store=store)
