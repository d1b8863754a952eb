"""Datasets, models and metrics, both ways."""

import gc
import json
import sys
import threading
import tracemalloc
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import pytest
from maite import tasks
from maite.protocols import object_detection
from PIL import Image

import truthset as ts
from pictures import (
    COLOURS,
    Brightest,
    Colours,
    Dim,
    Finder,
    Marks,
    Photo,
    Squares,
    Target,
    case_on_disk,
    find_square,
)
from support import VISION, needs_shared, python
from truthset.annotation import Label, ScoredLabel, ScoredLabeledBoundingBox
from truthset.evaluators import ClassificationEvaluator, DetectionEvaluator
from truthset.formats import read_coco, read_coco_predictions
from truthset.maite import (
    evaluate,
    from_dataset,
    from_metric,
    from_model,
    load_image,
    to_dataset,
    to_metric,
    to_model,
)

RECALL = 7 / 9


@dataclass(frozen=True)
class Found(ts.Inference):
    squares: list[ScoredLabeledBoundingBox]


def look_at_file(photo):
    target = find_square(np.asarray(Image.open(photo.locator)).transpose(2, 0, 1))
    rows = zip(target.boxes, target.labels, target.scores, strict=True)
    return Found(
        [
            ScoredLabeledBoundingBox(box[:2], box[2:], COLOURS[label], score)
            for box, label, score in rows
        ]
    )


class Foreign:
    """Hides that a dataset is ours, and keeps only what MAITE promises."""

    def __init__(self, dataset):
        self.dataset, self.metadata = dataset, dataset.metadata

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, index):
        image, target, metadata = self.dataset[index]
        return (
            image,
            Target(target.boxes, target.labels, target.scores)
            if hasattr(target, "boxes")
            else target,
            metadata,
        )


def test_all_four_ways_to_run_give_the_same_numbers(tmp_path):
    case, model = case_on_disk(tmp_path), ts.Model("finder", look_at_file)
    expected = ts.evaluate(model, case, DetectionEvaluator()).metrics
    assert expected["mar_100"] == pytest.approx(RECALL)
    assert evaluate(Finder(), Squares()).metrics == expected
    assert (
        ts.evaluate(from_model(Finder(), batch_size=5), case, DetectionEvaluator()).metrics
        == expected
    )
    for dataset in (to_dataset(case), Squares()):
        results = tasks.evaluate(
            model=to_model(model, case),
            dataset=dataset,
            metric=to_metric(DetectionEvaluator()),
            batch_size=5,
        )[0]
        assert results == {name: value for name, value in expected.items() if value is not None}


def test_reading_labels_decodes_no_image(tmp_path):
    squares = Squares()
    case = from_dataset(squares)
    again = to_dataset(case)
    assert isinstance(again, object_detection.FieldwiseDataset)
    assert (
        again.get_target(0).labels.tolist(),
        again.get_metadata(0)["site"],
        squares.decoded,
    ) == ([1], "a", [])
    assert (again.get_input(2) == load_image(case[2][0])).all()
    assert squares.decoded == [2, 2]
    missing = to_dataset(
        ts.TestCase("gone", [(Photo("gone.png", "a"), Marks([], True))], labels=COLOURS)
    )
    assert missing.get_target(0).boxes.shape == (0, 4)
    with pytest.raises(ts.TruthsetError, match=r"datum \w+: gone\.png: cannot be read"):
        missing[0]


def test_a_round_trip_from_maite_keeps_ids_labels_boxes_scores_and_metadata():
    class Doubtful(Squares):
        def get_target(self, index):
            target = super().get_target(index)
            return replace(target, boxes=target.boxes + 0.1, scores=target.scores / (1 + index))

    for original in (Doubtful(), Colours()):
        again = to_dataset(from_dataset(original))
        assert (
            again.index2label == again.metadata["index2label"] == original.metadata["index2label"]
        )
        for row, (image, target, metadata) in enumerate(again):
            assert (image == original[row][0]).all()
            assert metadata == original[row][2]
            theirs = (
                vars(original[row][1]) if hasattr(target, "boxes") else {"real": original[row][1]}
            )
            assert all(
                np.array_equal(np.ravel(getattr(target, name)), np.ravel(one))
                for name, one in theirs.items()
            )
        assert row == len(original) - 1


def test_a_round_trip_from_users_own_types_gives_them_back(tmp_path):
    case = case_on_disk(tmp_path)
    assert from_dataset(to_dataset(case)) is case
    again = from_dataset(Foreign(to_dataset(case)), sample_type=Photo, ground_truth_type=Marks)
    assert again.sample_ids == case.sample_ids
    assert [(sample.site, truth) for sample, truth in again] == [
        (sample.site, truth) for sample, truth in case
    ]
    model = from_model(to_model(ts.Model("m", look_at_file), COLOURS), inference_type=Found)
    made = ts.evaluate(model, again, DetectionEvaluator())
    assert [one.inference for one in made] == [look_at_file(sample) for sample, _ in case]


def test_classification_with_users_own_types_both_ways():
    @dataclass(frozen=True)
    class Colour(ts.GroundTruth):
        colour: Label

    @dataclass(frozen=True)
    class Ranked(ts.Inference):
        ranked: list[ScoredLabel]

    case = from_dataset(Colours(), ground_truth_type=Colour)
    ours = from_model(Brightest(), inference_type=Ranked)
    evaluation = ts.evaluate(ours, case, ClassificationEvaluator())
    assert (evaluation.score, case[1][1], evaluation[0].inference.ranked[0].label) == (
        8 / 9,
        Colour(Label("green")),
        "red",
    )
    results, batches, _ = tasks.evaluate(
        model=to_model(ours),
        dataset=to_dataset(case),
        metric=to_metric(ClassificationEvaluator()),
        return_preds=True,
    )
    assert results["accuracy"] == 8 / 9
    assert batches[0][0].tolist() == Brightest()([Colours()[0][0]])[0].tolist()


def test_a_model_gets_its_own_sample_only_while_the_image_is_unchanged(tmp_path):
    dataset, seen = to_dataset(case_on_disk(tmp_path)), []
    model = to_model(
        ts.Model("m", lambda photo: seen.append(photo) or look_at_file(photo)), dataset
    )
    image = dataset.get_input(2)
    found = [len(model([image])[0].boxes), len(model([image.copy()])[0].boxes)]
    image[:] = 0
    assert [*found, len(model([image])[0].boxes)] == [1, 1, 0]
    assert (seen[0], type(seen[1]), seen[2].site) == (dataset.test_case[2][0], ts.Image, "a")
    assert seen[2].locator != seen[0].locator


def test_one_changed_line_gives_a_maite_user_every_match_and_slices():
    dataset, model = Squares(), Finder()
    metric = to_metric(
        DetectionEvaluator(), store=ts.Store(), dataset=dataset, model=model, return_key="map_50"
    )
    results = tasks.evaluate(model=model, dataset=dataset, metric=metric)[0]
    assert metric.compute() == results
    assert metric.return_key in results
    assert all(float(value) == value.numpy() == np.asarray(value) for value in results.values())
    (stored,) = ts.Store().evaluations()
    assert (stored.model, stored.tests, stored.where("sensor.gain > 1").metrics["recall"]) == (
        "finder",
        "squares",
        6 / 7,
    )
    missed = (
        "SELECT sample_id, target_label FROM matches WHERE status = 'false_negative' ORDER BY 1"
    )
    assert ts.Store().sql(missed).fetchall() == [("100", "red"), ("101", "green")]


def test_the_per_class_form_has_class_numbers_the_headline_and_a_flag():
    metric = to_metric(
        DetectionEvaluator(), return_key="mar_100", per_class=True, index2label=COLOURS
    )
    results = tasks.evaluate(model=Finder(), dataset=Squares(), metric=metric)[0]
    assert results == pytest.approx(
        {"1": 2 / 3, "2": 2 / 3, "5": 1, "mar_100": RECALL, "per_class_flag": 1}
    )
    again = evaluate(Finder(), Squares(), from_metric(metric))
    assert (again.score, again.labels["blue"]) == (pytest.approx(RECALL), {"mar_100": 1})


def test_repeated_ids_and_odd_metadata_are_kept():
    metric = to_metric(ClassificationEvaluator())
    metric.update(
        [np.array([0.2, 0.8])] * 2,
        list(np.eye(2)),
        [{"id": np.int64(7), "rate": Fraction(1, 3), 4: {5: (1,)}}] * 2,
    )
    assert metric.compute()["accuracy"] == 0.5
    assert [one.sample_id for one in metric.evaluation] == ["7", "7#2"]
    assert metric.evaluation[0].sample.metadata == {"rate": "1/3", "4": {"5": [1]}}


class BoxCount:
    def __init__(self):
        self.metadata, self.return_key = {"id": "box-count"}, "found"

    def reset(self):
        self.found, self.sites = [], set()

    def update(self, predictions, targets, metadata):
        self.found += [label for one in predictions for label in one.labels]
        self.sites |= {one["site"] for one in metadata}

    def compute(self):
        return {
            "found": np.float32(len(self.found)),
            "of": {"sites": len(self.sites)},
            "counts": np.bincount(self.found, minlength=6)[4:],
            "note": "text",
        }


def test_any_maite_metric_can_be_sliced_also_from_a_store():
    evaluate(Finder(), Squares(), BoxCount(), store=ts.Store())
    stored = ts.Store().evaluation("finder", evaluator=from_metric(BoxCount()))
    assert (stored.task, stored.score, stored.metrics["of.sites"]) == ("box-count", 7, 2)
    assert stored.by("site")["b"].metrics == {
        "found": 2,
        "of.sites": 1,
        "counts.0": 0,
        "counts.1": 1,
    }


@needs_shared
def test_coco_follows_the_conventions_and_loses_nothing_by_default():
    folder = VISION / "coco-val2017-20"
    file = json.loads((folder / "instances.json").read_text())
    case = read_coco(folder / "instances.json", image_root=folder / "images")
    dataset, written = to_dataset(case), to_dataset(case, convention="written")
    entry = min(file["images"], key=lambda one: one["id"])
    assert dataset.index2label == {one["id"]: one["name"] for one in file["categories"]}
    assert dataset.get_metadata(0) == entry
    assert written.get_metadata(0) == {key: str(value) for key, value in entry.items()}
    image, target, _ = dataset[0]
    assert (image.shape, image.dtype, target.labels.dtype) == (
        (3, entry["height"], entry["width"]),
        np.uint8,
        np.int64,
    )
    x, y, width, height = next(
        one["bbox"] for one in file["annotations"] if one["image_id"] == entry["id"]
    )
    assert target.boxes[0].tolist() == [x, y, x + width, y + height]
    assert written.get_target(0).boxes[0].tolist() == [round(one) for one in target.boxes[0]]
    assert written.get_target(0).boxes.dtype == np.int64


@needs_shared
@pytest.mark.parametrize("copied", [False, True])
def test_our_metric_equals_pycocotools_with_crowds_even_if_targets_are_copied(copied):
    folder = VISION / "coco-val2014-100"
    case = read_coco(folder / "gt.json")
    dataset = to_dataset(case)
    guesses = read_coco_predictions(folder / "pred_bbox.json", case)
    found = to_dataset(
        ts.TestCase(
            "found",
            [
                (
                    sample,
                    ts.formats.CocoGroundTruth(
                        [
                            ts.annotation.Instance(
                                b.top_left, b.bottom_right, b.label, score=b.score
                            )
                            for b in one.objects
                        ]
                    ),
                )
                for (sample, _), one in zip(case, guesses, strict=True)
            ],
            labels=case.labels,
        )
    )
    metric = to_metric(DetectionEvaluator(), dataset=dataset if copied else None)
    for row in range(len(case)):
        target = dataset.get_target(row)
        target = (
            Target(np.float32(target.boxes), target.labels, target.scores) if copied else target
        )
        metric.update([found.get_target(row)], [target], [dataset.get_metadata(row)])
    assert metric.compute()["map"] == pytest.approx(
        ts.evaluate(guesses, case, DetectionEvaluator()).score, abs=1e-12
    )


def test_ids_follow_the_content(tmp_path):
    case = case_on_disk(tmp_path)
    relabelled = ts.TestCase(
        case.name, [(sample, replace(truth, squares=[])) for sample, truth in case], labels=COLOURS
    )
    ids = [
        to_dataset(one, **options).metadata["id"]
        for one, options in (
            (case, {}),
            (case, {}),
            (relabelled, {}),
            (case, {"convention": "written"}),
        )
    ]
    Image.new("RGB", (9, 9)).save(tmp_path / "0.png")
    assert ids[0] == ids[1]
    assert len({*ids, to_dataset(case).metadata["id"]}) == 4
    models = [
        to_model(ts.Model("m", look_at_file, version=version), COLOURS).metadata["id"]
        for version in (1, 1, 2, None, None)
    ]
    assert (models[0] == models[1], len(set(models))) == (True, 4)
    metrics = [
        to_metric(DetectionEvaluator(thresholds=[one])).metadata["id"] for one in (0.5, 0.5, 0.6)
    ]
    assert metrics[0] == metrics[1] != metrics[2]


def test_two_datasets_with_the_same_labels_each_keep_their_own_images():
    class Black(Squares):
        def get_input(self, index):
            return 0 * super().get_input(index)

    cases = from_dataset(Squares()), from_dataset(Black())
    gc.collect()
    assert [evaluate(Finder(), case).metrics["mar_100"] for case in cases] == pytest.approx(
        [RECALL, 0]
    )


def test_a_versioned_model_is_not_served_inferences_of_pixels_that_have_changed():
    class Changing(Squares):
        gain = 1

        def get_input(self, index):
            return super().get_input(index) * (self.gain if index == 6 else 1)

    dataset, model = Changing(), from_model(Finder(), version=1)
    evaluate(model, dataset, store=ts.Store())
    assert dataset.decoded == list(range(12))
    dataset.gain = 0
    evaluation = evaluate(model, dataset, store=ts.Store())
    assert (evaluation.reused, evaluation.metrics["mar_100"]) == (11, pytest.approx(6 / 9))


SWAPPED = {1: "green", 2: "red", 5: "blue"}


def swap(targets):
    return [
        replace(one, labels=np.array([{1: 2, 2: 1}.get(label, label) for label in one.labels], int))
        for one in targets
    ]


@pytest.mark.parametrize(
    "names", [SWAPPED, {1: "red", 2: "green", 4: "blue"}, {1: "red", 2: "lime", 5: "blue"}]
)
def test_maps_that_clash_are_refused_before_the_model_runs(names):
    model = Finder(names)
    with pytest.raises(ts.TruthsetError, match=r"number their classes differently.*remap=True"):
        evaluate(model, Squares())
    with pytest.raises(ts.TruthsetError, match="number their classes differently"):
        to_metric(DetectionEvaluator(), dataset=Squares(), model=model)
    assert model.seen == 0


@pytest.mark.parametrize(
    "model",
    [
        from_model(
            Finder(
                {
                    0: "__background__",
                    1: "Red",
                    2: "green",
                    3: "N/A",
                    4: "N/A",
                    5: "blue",
                    6: "pink",
                }
            )
        ),
        from_model(Finder(None)),
        from_model(Finder(SWAPPED, swap), remap=True),
        from_model(Finder(SWAPPED | {1: "lime"}, swap), remap={"lime": "green"}),
    ],
)
def test_a_superset_placeholders_and_remapping_all_score_the_same(model):
    assert evaluate(model, Squares()).metrics["mar_100"] == pytest.approx(RECALL)
    results = tasks.evaluate(
        model=to_model(model, COLOURS), dataset=Squares(), metric=to_metric(DetectionEvaluator())
    )[0]
    assert results["mar_100"] == pytest.approx(RECALL)


def test_a_classifier_may_have_more_classes_or_fewer():
    more, fewer = Brightest(["red", "green", "blue", "crane", "crane"]), Brightest(["red", "green"])
    assert [evaluate(one, Colours()).score for one in (more, fewer)] == [8 / 9, 5 / 9]
    for model, expected in ((more, 8 / 9), (fewer, 5 / 9)):
        metric = to_metric(ClassificationEvaluator(), dataset=Colours(), model=model)
        assert (
            tasks.evaluate(model=model, dataset=Colours(), metric=metric)[0]["accuracy"] == expected
        )
    assert (
        evaluate(from_model(Brightest(["red", "green", "pink"]), remap=True), Colours()).score
        == 5 / 9
    )


def spoil(**changes):
    return lambda targets: [
        replace(one, **changes) if len(one.boxes) and one.scores[0] == 160 / 255 else one
        for one in targets
    ]


FAULTS = [
    (spoil(boxes=np.array([[np.nan, 0, 1, 1]])), "is not finite"),
    (spoil(boxes=np.array([[5, 5, 2, 9]])), "is inverted"),
    (spoil(boxes=np.array([1, 2, 3, 4])), r"shape \(N, 4\)"),
    (spoil(labels=np.array([9])), "class 9, which index2label does not declare"),
    (spoil(labels=np.array(["red"])), "whole numbers"),
    (spoil(scores=np.array([np.nan])), "needs a finite score"),
]


@pytest.mark.parametrize(("change", "message"), FAULTS)
def test_a_faulty_prediction_names_its_datum_and_the_other_inferences_are_kept(change, message):
    with pytest.raises(ts.TruthsetError, match=f"sample 106.*{message}"):
        evaluate(from_model(Finder(change=change), batch_size=4), Squares(), store=ts.Store())
    mended = Finder()
    assert (evaluate(mended, Squares(), store=ts.Store()).reused, mended.seen) == (11, 1)
    with pytest.raises(ts.TruthsetError, match=f"datum 106.*{message}"):
        tasks.evaluate(
            model=Finder(change=change),
            dataset=Squares(),
            metric=to_metric(DetectionEvaluator(), index2label=COLOURS),
        )


def test_too_few_predictions_and_channels_last_are_refused():
    short = Finder(change=lambda targets: targets[1:])
    with pytest.raises(ts.TruthsetError, match="3 values for 4 samples: '100', '101'"):
        evaluate(from_model(short, batch_size=4), Squares())
    with pytest.raises(
        ts.TruthsetError, match="3 predictions and 4 targets for 4 images: 100, 101"
    ):
        tasks.evaluate(
            model=short, dataset=Squares(), metric=to_metric(DetectionEvaluator()), batch_size=4
        )

    class Sideways(Squares):
        def get_input(self, index):
            return super().get_input(index).transpose(1, 2, 0)

    for dataset in (Sideways(), Foreign(Sideways())):
        with pytest.raises(ts.TruthsetError, match=r"100.*channels last"):
            evaluate(Finder(), dataset)


def test_a_corrupt_image_is_named(tmp_path):
    case = case_on_disk(tmp_path)
    (tmp_path / "4.png").write_bytes((tmp_path / "4.png").read_bytes()[:50])
    with pytest.raises(
        ts.TruthsetError, match=r"4\.png: cannot be read as an image.*11 other inferences"
    ):
        evaluate(Finder(), case, store=ts.Store())


def test_the_next_images_are_decoded_while_the_model_works():
    ahead = threading.Event()

    class Watched(Squares):
        def get_input(self, index):
            ahead.set() if index == 5 else None
            return super().get_input(index)

    def wait(targets):
        assert ahead.wait(30)
        return targets

    dataset = Watched()
    evaluate(from_model(Finder(change=wait), batch_size=4), dataset)
    assert dataset.decoded == list(range(12))


def test_memory_does_not_grow_with_the_images():
    class Large(Squares):
        def get_input(self, index):
            return np.full((3, 600, 600), index % 200, np.uint8)

    def nothing(batch):
        return [Target([], [], []) for _ in batch]

    evaluate(nothing, Large(4))
    tracemalloc.start()
    evaluate(from_model(nothing, batch_size=4), Large(200), augmentations=[None])
    evaluate(from_model(nothing, batch_size=4), Large(200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * 3 * 600 * 600


def test_an_augmentations_settings_become_fields_to_slice_by(tmp_path):
    for model, dataset in (
        (Finder(), Squares()),
        (ts.Model("finder", look_at_file), case_on_disk(tmp_path)),
    ):
        evaluate(model, dataset, augmentations=[None, Dim(0.7), Dim(0.1)], store=ts.Store())
        stored = ts.Store().evaluation("finder")
        assert {
            factor: part.metrics["mar_100"] for factor, part in stored.by("factor").items()
        } == pytest.approx({0.1: 0, 0.7: 3 / 9, None: RECALL})
        assert list(stored.where("site = 'a'").by("augmentation")) == ["dim #1", "dim #2", "none"]


@pytest.mark.parametrize("augmentations", [None, [Dim(0.7)]])
def test_a_misspelt_measure_is_refused_with_or_without_augmentations(augmentations):
    class Misspelt(ts.Evaluator):
        measures = {"boxes": ts.measures.Mean("boxse")}

        def evaluate_sample(self, sample, ground_truth, inference):
            return ts.SampleResult(metrics={"boxes": len(inference.objects)})

    with pytest.raises(ts.TruthsetError, match=r"none of the first 5 samples has.*'boxes'"):
        evaluate(Finder(), Squares(), Misspelt(), augmentations=augmentations)


def test_a_built_in_evaluator_gives_its_tasks_class_of_metric():
    assert type(to_metric(DetectionEvaluator())) is ts.maite.DetectionMetric
    assert type(to_metric(ClassificationEvaluator())) is ts.maite.ClassificationMetric


def test_a_random_augmentation_that_moves_objects_is_scored_against_its_own_truth_after_a_resume():
    class Shift:
        def __init__(self):
            self.metadata = {"id": "shift"}

        def __call__(self, batch):
            (image,), (target,), (metadata,) = batch
            step = int(np.random.default_rng().integers(1, 9))
            moved = Target(
                target.boxes + np.array([step, 0, step, 0]), target.labels, target.scores
            )
            return (
                [np.roll(image, step, axis=2)],
                [moved],
                [metadata | {"config": [{"step": step}]}],
            )

    with pytest.raises(ts.TruthsetError, match="sample shift/106"):
        evaluate(Finder(change=FAULTS[0][0]), Squares(), augmentations=[Shift()], store=ts.Store())
    evaluation = evaluate(Finder(), Squares(), augmentations=[Shift()], store=ts.Store())
    assert (evaluation.reused, evaluation.metrics["mar_100"]) == (11, pytest.approx(RECALL))
    assert len(evaluation.where("step BETWEEN 1 AND 8")) == 12


@pytest.mark.full
def test_our_adapters_pass_pyright_under_maites_own_check(tmp_path):
    program = (
        "import json; from maite._internals.testing import project; "
        "print(json.dumps(project.statically_verify_exposed_component_entrypoints(package_name='truthset')))"
    )
    path = f"{sys.prefix}/bin:/usr/bin:/bin"
    done = python("-c", program, cwd=tmp_path, env={"PATH": path, "HOME": str(tmp_path)})
    verdicts = json.loads(done.stdout.splitlines()[-1])
    assert (len(verdicts), set(verdicts.values())) == (14, {True}), done.stdout


def test_without_torch_only_the_models_are_missing():
    program = """
import sys
sys.modules["torch"] = sys.modules["torchvision"] = None
import truthset as ts, pictures
print(ts.maite.evaluate(pictures.Finder(), pictures.Squares()).task)
try:
    ts.models.torchvision("resnet18")
except ts.TruthsetError as error:
    print(error)
"""
    done = python("-c", program, cwd=ts.__path__[0] + "/../../tests")
    assert (
        done.stdout
        == "detection\nthis needs torchvision, which pip install 'truthset[torch]' installs\n"
    ), done.stderr
