"""Runs in CheckMAITE's environment, with MAITE 0.9.5 and NumPy 1.26, and prints JSON."""

import json
import sys
import warnings
from pathlib import Path

import checkmaite
import maite
import numpy as np
from checkmaite.core import image_classification as ic
from checkmaite.core import object_detection as od
from checkmaite.core.image_classification.metrics import accuracy_multiclass_torch_metric_factory
from checkmaite.core.object_detection.dataset_loaders import load_coco_detection_dataset
from checkmaite.core.object_detection.metrics import map50_torch_metric_factory
from maite import tasks
from nrtk.impls.perturb_image.photometric.enhance import BrightnessPerturber
from nrtk.interop import MAITEObjectDetectionAugmentation

import truthset as ts
from pictures import COLOURS, Brightest, Colours, Finder, Marks, case_on_disk
from truthset.evaluators import ClassificationEvaluator, DetectionEvaluator
from truthset.maite import evaluate, from_dataset, from_model, to_dataset, to_metric, to_model

folder, coco = map(Path, sys.argv[1:])
checkmaite.cache_path(folder / "cache")
warnings.filterwarnings("error", "Cache publication")
case = case_on_disk(folder)
filled = ts.TestCase("filled", [pair for pair in case if pair[1].squares], labels=COLOURS)
model = to_model(from_model(Finder(), version=1), COLOURS)


def checkmaite_run(task, dataset, model, metric):
    run = task.MaiteEvaluation().run(datasets=[dataset], models=[model], metrics=[metric])
    return run.outputs.metrics[metric.metadata["id"]]


def our_metric(**options):
    return to_metric(DetectionEvaluator(), return_key="mar_100", **options)


def brightness(factor):
    return MAITEObjectDetectionAugmentation(
        augment=BrightnessPerturber(factor=factor), augment_id="brightness"
    )


class Truthful:
    """Answers with the true boxes of every second image of the dataset."""

    def __init__(self, dataset):
        self.metadata = {"id": "truthful", "index2label": dataset.metadata["index2label"]}
        self.answers = {
            np.asarray(dataset[row][0]).tobytes(): dataset[row][1]
            for row in range(0, len(dataset), 2)
        }

    def __call__(self, batch):
        nothing = ts.maite.DetectionTarget(
            np.zeros((0, 4), "f4"), np.zeros(0, int), np.zeros(0, "f4")
        )
        return [self.answers.get(np.asarray(image).tobytes(), nothing) for image in batch]


found = {"versions": [maite.__version__, np.__version__]}
found["maite"] = tasks.evaluate(model=model, dataset=to_dataset(case), metric=our_metric())[0][
    "mar_100"
]
found["checkmaite"] = [
    checkmaite_run(od, to_dataset(case), model, our_metric()).overall_metric_value for _ in range(2)
]
relabelled = ts.TestCase(
    case.name, [(photo, Marks(marks.squares * 2, True)) for photo, marks in case], labels=COLOURS
)
found["relabelled"] = checkmaite_run(
    od, to_dataset(relabelled), model, our_metric()
).overall_metric_value
found["per_class"] = checkmaite_run(
    od, to_dataset(case), model, our_metric(per_class=True)
).class_metrics
found["their_metric_on_ours"] = checkmaite_run(
    od, to_dataset(case), model, map50_torch_metric_factory()
).overall_metric_value
colours = to_dataset(from_dataset(Colours()))
found["classification"] = [
    checkmaite_run(ic, colours, to_model(from_model(Brightest())), metric).overall_metric_value
    for metric in (
        to_metric(ClassificationEvaluator()),
        accuracy_multiclass_torch_metric_factory(3),
    )
]

found["nrtk_in_maite"] = tasks.evaluate(
    model=model, dataset=to_dataset(filled), metric=our_metric(), augmentation=brightness(0.7)
)[0]["mar_100"]
dimmed = evaluate(Finder(), case, augmentations=[brightness(1.0), brightness(0.7)])
found["nrtk_in_ours"] = {
    factor: part.metrics["mar_100"] for factor, part in dimmed.by("factor").items()
}

theirs = load_coco_detection_dataset(coco / "images", coco / "instances.json")
truthful, metric = Truthful(theirs), map50_torch_metric_factory()
ours = evaluate(truthful, theirs, metric)
found["theirs_in_ours"] = [
    ours.score,
    float(tasks.evaluate(model=truthful, dataset=theirs, metric=metric)[0]["map_50"]),
]
wide = [
    theirs[row] for row in range(len(theirs)) if theirs[row][2]["width"] > theirs[row][2]["height"]
]
found["their_slice"] = [
    ours.where("width > height").score,
    float(tasks.evaluate(model=truthful, dataset=wide, metric=metric)[0]["map_50"]),
]
print(json.dumps(found))
