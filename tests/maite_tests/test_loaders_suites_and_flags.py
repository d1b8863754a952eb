"""Data loaders, labels in a column, suites, and the flags of augmented boxes."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from maite import tasks

import truthset as ts
from pictures import Brightest, Colours, Dim, Finder, Squares, Target, case_on_disk
from truthset.annotation import Instance
from truthset.evaluators import ClassificationEvaluator, DetectionEvaluator
from truthset.formats import CocoGroundTruth
from truthset.maite import evaluate, from_dataset, load_image, to_dataset, to_metric
from truthset.maite._loaders import SpooledImages


class Loader:
    def __init__(self, dataset):
        self.dataset = dataset

    def __iter__(self):
        items = [self.dataset[index] for index in range(len(self.dataset))]
        for start in range(0, len(items), 5):
            yield tuple(map(list, zip(*items[start : start + 5], strict=True)))


@pytest.mark.parametrize(("model", "dataset"), [(Finder(), Squares()), (Brightest(), Colours())])
def test_a_loader_scores_as_its_dataset_does(model, dataset):
    expected, names = evaluate(model, dataset), dataset.metadata["index2label"]
    evaluation = evaluate(model, Loader(dataset))
    assert (evaluation.tests, evaluation.labels) == (expected.tests, expected.labels)
    assert evaluate(model, list(Loader(dataset))).metrics == expected.metrics
    once = iter(Loader(dataset))
    case = from_dataset(once, index2label=names)
    assert evaluate(model, case, augmentations=[None, Dim(1)]).score == pytest.approx(
        expected.score
    )
    assert (load_image(case[4][0]) == dataset[4][0]).all()
    with pytest.raises(ts.TruthsetError, match="gives its batches only once"):
        from_dataset(once)


def test_a_loaders_images_reach_another_process():
    copy = pickle.loads(pickle.dumps(SpooledImages([np.zeros((3, 2, 2)), np.ones((3, 2, 2))])))
    assert copy.get_input(1).sum() == 12


@pytest.mark.full
def test_torchs_loader_with_its_default_collation_and_shuffling():
    from torch.utils.data import DataLoader

    def model(images):
        return Brightest()([image.numpy() for image in images])

    evaluation = evaluate(model, DataLoader(Colours(), 4, shuffle=True))
    expected = evaluate(Brightest(), Colours())
    assert evaluation.by("big")[True].score == expected.by("big")[True].score
    assert evaluation.score == expected.score


@pytest.mark.full
@pytest.mark.parametrize("batch_size", [2, 3])
def test_lists_in_collated_metadata_stay_with_their_image(batch_size):
    from torch.utils.data import DataLoader

    metadata = [{"size": [10 + n, 20 + n], "tags": [f"a{n}", f"b{n}"]} for n in range(4)]
    items = [(np.zeros((3, 2, 2)), np.ones(1), {"id": n} | metadata[n]) for n in range(4)]
    case = from_dataset(DataLoader(items, batch_size))
    assert [sample.metadata for sample, _ in case] == metadata


def test_a_loaders_bad_batch_is_named():
    def failing():
        yield next(iter(Loader(Squares())))
        raise OSError("disk")

    with pytest.raises(ts.TruthsetError, match="failed on batch 1: OSError: disk"):
        from_dataset(failing())
    batches = list(Loader(Squares()))
    batches[2][1].pop()
    with pytest.raises(ts.TruthsetError, match=r"batch 2 .*targets has 1 item for 2 samples"):
        from_dataset(batches)


def in_a_column(target):
    return replace(target, labels=target.labels[:, None])


def test_detection_labels_may_be_a_column():
    class Columns(Squares):
        def get_target(self, index):
            return in_a_column(super().get_target(index))

    model = Finder(change=lambda targets: list(map(in_a_column, targets)))
    assert evaluate(model, Columns()).metrics == evaluate(Finder(), Squares()).metrics


def test_class_numbers_may_be_a_column():
    dataset = Colours()
    dataset[:] = [(image, target.argmax()[None], datum) for image, target, datum in dataset]
    expected = evaluate(Brightest(), Colours()).metrics
    assert evaluate(Brightest(), dataset).metrics == expected
    metric = to_metric(ClassificationEvaluator())
    numbers = tasks.evaluate(model=Brightest(), dataset=dataset, metric=metric)[0]
    assert numbers["f1_macro"] == expected["f1_macro"]
    with pytest.raises(ts.TruthsetError, match="datum x: it is the class 2, but the classes are"):
        metric.update([[0.5, 0.5]], np.array([[2]]), [{"id": "x"}])
    with pytest.raises(ts.TruthsetError, match="class number 2, which needs index2label"):
        from_dataset(list(dataset))


@pytest.mark.parametrize("augmentations", [None, [None, Dim(0.7)]])
def test_a_suites_cases_score_as_they_do_alone_and_share_their_inferences(tmp_path, augmentations):
    case, model = case_on_disk(tmp_path), Finder()
    suite = ts.TestSuite("both", [case[:8], case[4:], case[:0]])
    evaluation = evaluate(model, suite, augmentations=augmentations, store=ts.Store())
    assert model.seen == len(evaluation) == 12 * len(augmentations or [None])
    for part in suite.test_cases[:2]:
        alone = evaluate(Finder(), part, augmentations=augmentations)
        assert ts.Store().evaluation(evaluation.id).cases[alone.tests].metrics == alone.metrics


def test_a_suite_of_two_tasks_is_refused():
    suite = ts.TestSuite("mixed", [from_dataset(Squares()), from_dataset(Colours())])
    with pytest.raises(ts.TruthsetError, match="'squares' is for detection and 'colours' is for"):
        evaluate(Finder(), suite)


@pytest.fixture
def crowded(tmp_path):
    """One image with three red boxes of different sizes. The second is a crowd."""
    sample = case_on_disk(tmp_path)[0][0]
    boxes = [
        Instance((8 * n, 2), (8 * n + 4 + n, 12), "red", crowd=n == 1, stated_area=7 + n)
        for n in range(3)
    ]
    return ts.TestCase("crowded", [(sample, CocoGroundTruth(boxes))], labels={1: "red"})


class Change:
    metadata = {"id": "change"}

    def __init__(self, rows, move=lambda boxes: boxes, keeps="scores"):
        self._rows, self._move, self._keeps = rows, move, keeps

    def __call__(self, batch):
        (target,), rows = batch[1], self._rows
        scores = np.float32(target.scores[rows]) if self._keeps else np.ones(len(rows))
        parts = Target(self._move(target.boxes[rows]), target.labels[rows], scores)
        changed = replace(target, **vars(parts)) if self._keeps == "stale flags" else parts
        return batch[0], [changed], batch[2]


def crowds(evaluation):
    return [box.crowd for box in evaluation[0].ground_truth.objects]


def by_to_metric(case, change):
    dataset = to_dataset(case)
    metric = to_metric(DetectionEvaluator(), dataset=Loader(dataset))
    tasks.evaluate(model=Finder(), dataset=dataset, metric=metric, augmentation=change)
    return metric.evaluation


@pytest.mark.filterwarnings("ignore:the augmentation 'change' left no box")
@pytest.mark.parametrize("keeps", ["scores", "stale flags", None])
@pytest.mark.parametrize("rows", [[1, 2], [0, 1], [0, 2], [1], [], [2, 1]])
@pytest.mark.parametrize("shift", [0, 3])
def test_dropping_boxes_keeps_the_others_crowd_flags(crowded, rows, keeps, shift):
    change = Change(rows, lambda boxes: boxes + shift, keeps)
    for evaluation in (
        evaluate(Finder(), crowded, augmentations=[change]),
        by_to_metric(crowded, change),
    ):
        assert crowds(evaluation) == [row == 1 for row in rows]
        areas = [box.stated_area for box in evaluation[0].ground_truth.objects]
        assert areas == [None if shift else 7 + row for row in rows]
        assert not any(box.extras for box in evaluation[0].ground_truth.objects)


@pytest.mark.parametrize("rows", [[1, 2], [1, 0, 2]])
@pytest.mark.parametrize("keeps", ["scores", "stale flags"])
def test_resized_boxes_are_known_by_their_scores(crowded, rows, keeps):
    change = Change(rows, lambda boxes: boxes * 0.7, keeps)
    assert crowds(evaluate(Finder(), crowded, augmentations=[change])) == [row == 1 for row in rows]


def test_an_augmentation_that_keeps_only_scores_of_1_is_warned_of(crowded):
    def certain(batch):
        return Change(np.flatnonzero(batch[1][0].scores == 1))(batch)

    with pytest.warns(ts.TruthsetWarning, match="'certain' left no box .* just below 1"):
        evaluation = evaluate(Finder(), crowded, augmentations=[None, Change([0]), certain])
    assert sum("left no box" in warning for warning in evaluation.warnings) == 1


def test_boxes_that_cannot_be_told_apart_are_warned_of(crowded):
    change = Change([1, 2], lambda boxes: boxes * 0.7, None)
    with pytest.warns(ts.TruthsetWarning, match="unclear which are crowds.*'change/"):
        assert crowds(evaluate(Finder(), crowded, augmentations=[change])) == [False, False]
    with pytest.warns(ts.TruthsetWarning, match="unclear which are crowds"):
        by_to_metric(crowded, change)
