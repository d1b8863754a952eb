"""An evaluation's inferences are scored again, joined only to the samples that they are of."""

import os
import shutil
import time
from dataclasses import dataclass, replace

import numpy as np
import pytest
from trials import TASKS, inputs_of

import truthset as ts
from support import ROOT, CountError, Frame, Labels, highway, small_coco, write_json
from truthset import formats
from truthset.annotation import SegmentationMask
from truthset.evaluators import ClassificationEvaluator, DetectionEvaluator, SegmentationEvaluator
from truthset_schemas.columns import column
from truthset_schemas.errors import InputError

QUICK = ("detection", "multiclass", "segmentation", "sound events", "custom, measures")


def with_samples(case, change, name="changed"):
    pairs = [(change(sample), truth) for sample, truth in case]
    return ts.TestCase(name, pairs, labels=case.labels)


@pytest.fixture(scope="module")
def road():
    case, predictions = highway(12)
    return case, predictions, ts.evaluate(predictions, case, DetectionEvaluator())


@pytest.mark.filterwarnings("ignore:the cap of")
@pytest.mark.parametrize(
    "task",
    [pytest.param(name, marks=[] if name in QUICK else [pytest.mark.full]) for name in TASKS],
)
def test_stored_inferences_score_as_the_predictions_do_on_fewer_reordered_samples(task, tmp_path):
    case, predictions, evaluator = inputs_of(task)
    old = ts.evaluate(predictions, case, evaluator, store=tmp_path)
    rows = [row for row in np.random.default_rng(1).permutation(len(case)).tolist() if row % 5]
    rows = sorted(rows) if task == "novelty" else rows
    other = ts.TestCase("other", [case[row] for row in rows], labels=case.labels)
    expected = ts.evaluate(
        ts.Predictions("m", [predictions[row] for row in rows]), other, evaluator
    )
    new = ts.evaluate(ts.Store(tmp_path).evaluation(old.id), other, evaluator)
    assert (new.metrics, new.labels) == (expected.metrics, expected.labels)


def test_the_model_its_step_its_tags_and_how_it_was_read_carry_over(tmp_path, monkeypatch):
    truth, results = small_coco()
    case = formats.read_coco(write_json(tmp_path / "gt.json", truth))
    with pytest.warns(ts.TruthsetWarning, match="exact duplicate"):
        old = ts.evaluate(
            formats.read_coco_predictions(
                write_json(tmp_path / "net.json", [*results, results[0]]), case
            ).with_version("v7"),
            case,
            DetectionEvaluator(),
            step=0,
            tags={"git": "3f2a", "lr": 0.1},
        )
    store = ts.Store(tmp_path / "store")
    store.add(old.with_metadata([{"id": 2, "site": "b"}, {"id": 1, "site": "a"}]))
    for name in ("gt.json", "net.json"):
        (tmp_path / name).unlink()
    stored, evaluator = store.evaluation("net"), DetectionEvaluator(thresholds=[0.9])
    monkeypatch.setattr(column, "decode", lambda *_: pytest.fail("it made objects"))
    with pytest.warns(ts.TruthsetWarning, match="net.json: .*exact duplicate"):
        new = ts.evaluate(stored, store.test_case("gt"), evaluator, tags={"lr": 1}, store=store)
    monkeypatch.undo()
    assert (new.model, new.model_version, new.step) == ("net", "v7", 0)
    assert new.tags == {"git": "3f2a", "lr": 1}
    assert new.reader_choices == stored.reader_choices
    assert {site: part.metrics["recall"] for site, part in new.by("site").items()} == {
        "a": 1,
        "b": 0,
    }


def test_every_evaluation_of_the_first_store_format_scores_the_same_again(tmp_path):
    store = ts.Store(shutil.copytree(ROOT / "tests/released/format-1/store", tmp_path / "store"))
    tasks = set()
    for old in store.evaluations():
        run = old._run
        if run.info.aggregation.is_built_in and run.info.workflow is None:
            new = ts.evaluate(old, run.scored.tests, run.evaluator)
            assert {name: new.metrics[name] for name in old.metrics} == pytest.approx(old.metrics)
            tasks.add(old.task)
    assert len(tasks) >= 6


def test_a_sample_without_an_inference_is_named(road):
    case, _, old = road
    more = ts.TestCase("more", [*case, (Frame("new.jpg", "sun"), Labels([]))], labels=case.labels)
    with pytest.raises(
        InputError, match=f"no inference for 1 sample of 'more': '{more.sample_ids[-1]}"
    ):
        ts.evaluate(old, more, DetectionEvaluator())
    with pytest.raises(InputError, match=r"this part of evaluation .* no inference for 8 samples"):
        ts.evaluate(old.where("weather = 'fog'"), case, DetectionEvaluator())


def test_a_sample_that_failed_is_named_as_such(road):
    case, predictions, _ = road
    answers = dict(zip((sample for sample, _ in case[1:]), predictions[1:], strict=True))
    with pytest.warns(ts.TruthsetWarning, match="failed"):
        old = ts.evaluate(
            ts.Model("m", answers.__getitem__), case, CountError(), on_failure="record"
        )
    with pytest.raises(InputError, match=f"which failed there: '{case.sample_ids[0]}'"):
        ts.evaluate(old, case, CountError())
    assert len(ts.evaluate(old, old.to_case("scored"), CountError())) == 11


def test_new_metadata_changes_the_hashed_ids_but_not_the_join(road):
    case, _, old = road
    added = with_samples(case[::-1], lambda one: replace(one, metadata={**one.metadata, "new": 1}))
    assert set(added.sample_ids).isdisjoint(case.sample_ids)
    new = ts.evaluate(old, added, DetectionEvaluator())
    assert [one.inference for one in new] == [one.inference for one in old][::-1]
    edited = with_samples(case, lambda one: replace(one, metadata={**one.metadata, "lane": 0}))
    with pytest.warns(ts.TruthsetWarning, match="the metadata of 9 samples differs"):
        assert ts.evaluate(old, edited, DetectionEvaluator()).metrics == old.metrics
    foggy = with_samples(case, lambda one: replace(one, metadata={"augmentation": "fog"}))
    with pytest.raises(InputError, match="no inference for 12 samples"):
        ts.evaluate(old, foggy, DetectionEvaluator())


@dataclass(frozen=True)
class Photo(ts.Image):
    id: int


@dataclass(frozen=True)
class Named(ts.GroundTruth):
    label: str


@dataclass(frozen=True)
class Said(ts.Inference):
    label: str


def photos(*rows, name="photos"):
    return ts.TestCase(name, [(Photo(str(path), key), Named(label)) for key, path, label in rows])


def classify(model, tests, **options):
    if isinstance(model, str):
        model = ts.Predictions("m", list(map(Said, model)))
    return ts.evaluate(model, tests, ClassificationEvaluator(), **options)


def test_an_id_whose_input_changed_is_refused_unless_ids_are_trusted():
    old = classify("ab", photos((5, "x/a.jpg", "a"), (7, "x/b.jpg", "b")))
    moved = photos((5, "x/a.jpg", "a"), (7, "fog/b.jpg", "b"))
    with pytest.raises(InputError, match=r"1 sample, '7'\. .* 'x/b.jpg', and has 'fog/b.jpg'"):
        classify(old, moved)
    assert classify(old, moved, trust_ids=True).score == 1
    with pytest.raises(InputError, match="trust_ids applies only to an Evaluation"):
        classify("ab", moved, trust_ids=True)
    texts = ts.TestCase.from_table(
        "texts", [{"id": 5, "text": "hi", "label": "a"}], sample=ts.Text, ground_truth=Named
    )
    with pytest.raises(InputError, match="inputs cannot be compared"):
        classify(old, texts)


def test_renumbered_images_are_joined_by_their_files():
    old = classify("ab", photos((5, "a.jpg", "a"), (7, "b.jpg", "b")))
    new = classify(old, photos((7, "/data/a.jpg", "a"), (5, "/data/b.jpg", "b")))
    assert new.score == 1
    assert "2 by their input" in new.reader_choices[0].value
    with pytest.raises(InputError, match="no inference for 2 samples"):
        classify(old, photos((1, "a.jpg", "a"), (2, "a.jpg", "b")))


def test_a_copied_file_is_the_same_input_and_a_rewritten_one_is_reported(tmp_path):
    paths = [tmp_path / name for name in ("a.jpg", "copy.jpg", "other.jpg")]
    for path, content in zip(paths, ("one", "one", "two"), strict=True):
        path.write_text(content)
    old = classify("a", photos((5, paths[0], "a")))
    assert classify(old, photos((5, paths[1], "a"))).score == 1
    with pytest.raises(InputError, match="had the locator"):
        classify(old, photos((5, paths[2], "a")))
    os.utime(paths[0], (time.time() + 9,) * 2)
    with pytest.warns(ts.TruthsetWarning, match="samples of evaluation .* 1 file that changed"):
        classify(old, photos((5, paths[0], "a")))


def test_predicted_masks_that_were_overwritten_are_reported(tmp_path):
    for name in ("true", "found"):
        np.save(tmp_path / name, np.eye(3, dtype=int))
    true, found = (
        SegmentationMask({}, str(tmp_path / f"{name}.npy")) for name in ("true", "found")
    )
    case = ts.TestCase("masks", [(ts.Text("a"), formats.SegmentationGroundTruth(true))])
    predictions = ts.Predictions("m", [formats.SegmentationInference(found)])
    old = ts.evaluate(predictions, case, SegmentationEvaluator())
    os.utime(found.locator, (time.time() + 9,) * 2)
    with pytest.warns(ts.TruthsetWarning, match="inferences of evaluation .* changed after"):
        ts.evaluate(old, case, SegmentationEvaluator())


def numbered(labels, texts=None):
    samples = (
        formats.ClassificationSample(row, {"text": texts[row]} if texts else {})
        for row in range(len(labels))
    )
    return ts.TestCase("rows", zip(samples, map(Named, labels), strict=True))


def test_row_numbers_are_not_trusted_once_rows_are_removed_or_moved():
    old = classify("abcabcab", numbered("abcabcab"))
    mended = classify(old, numbered("abcabcaa"))
    assert (mended.score, mended.reader_choices[0].value) == (7 / 8, "by row number")
    assert classify(old, numbered("abcabcab")[:3]).score == 1
    with pytest.raises(InputError, match=r"only by their row numbers.* some were removed, and '1'"):
        classify(old, numbered("acabcab"))
    with pytest.warns(ts.TruthsetWarning, match="If the rows were reordered"):
        classify(old, numbered("aaabbbcc"))
    old = classify("ab", numbered("ab", ["one", "two"]))
    with pytest.raises(InputError, match="some were moved"):
        classify(old, numbered("ba", ["two", "one"]))


def test_cases_of_a_suite_that_share_ids_keep_their_own_inferences():
    day, night = (photos((1, f"{name}.jpg", name[0]), name=name) for name in ("day", "night"))
    old = classify("dn", ts.TestSuite("both", [day, night]))
    assert classify(old, ts.TestSuite("both", [night, day])).score == 1
    assert classify(old, night).score == 1
    disputed = photos((1, "day.jpg", "n"), name="second opinion")
    new = classify(old, ts.TestSuite("opinions", [day, disputed]))
    assert [part.score for part in new.cases.values()] == [1, 0]
    assert classify(new, day).score == 1


def test_classes_that_were_renumbered_under_numbered_scores_are_reported():
    @dataclass(frozen=True)
    class Vector(ts.Inference):
        scores: list[float]

    pairs = list(photos((5, "a.jpg", "a"), (7, "b.jpg", "b")))
    first, second = (ts.TestCase("pets", pairs, labels=list(names)) for names in ("ab", "ba"))
    old = classify(ts.Predictions("m", [Vector([0.9, 0.1]), Vector([0.2, 0.8])]), first)
    with pytest.warns(ts.TruthsetWarning, match="class 0 was 'a' .* and is 'b'"):
        classify(old, second)
    assert classify(classify("ab", first), second).score == 1
