"""A slice becomes a test case, which takes the predictions of the case that it was cut from."""

import pickle

import numpy as np
import pytest
from specimens import SPECIMENS, save

import truthset as ts
from support import BLANK, CountError, highway, small_coco, write_json
from truthset import formats
from truthset.evaluators import ClassificationEvaluator, DetectionEvaluator
from truthset_schemas.errors import InputError


def cut(case, predicate, name="part"):
    blank = ts.Predictions("none", [ts.Inference()] * len(case))
    return ts.evaluate(blank, case, BLANK).where(predicate).to_case(name)


@pytest.mark.filterwarnings("ignore::truthset.TruthsetWarning")
@pytest.mark.parametrize("name", SPECIMENS)
def test_every_reader_reads_the_whole_cases_files_for_a_stored_subset(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    specimen = SPECIMENS[name]
    save(specimen.files)
    case, predictions = specimen.read()
    ts.Store().save(cut(case, f"sample_id = '{case.sample_ids[-1]}'"))
    _, read = specimen.read(ts.Store().test_case("part"))
    assert list(read) == [predictions[-1]]


def test_sail_on_results_are_found_under_the_whole_tests_name(tmp_path):
    pairs = [(formats.NoveltySample(key), formats.NoveltyGroundTruth(False, 1)) for key in "abc"]
    subset = cut(ts.TestCase("OND.1", pairs), "sample_id = 'c'")
    for rows in ("a,0.1\nb,0.2\nc,0.3\n", "c,0.3\nb,0.2\n"):
        (tmp_path / "OND.1_detection.csv").write_text(rows)
        (inference,) = formats.read_sail_on_predictions(tmp_path, subset)
        assert inference == formats.NoveltyInference(0.3)


def test_a_subset_takes_any_file_from_its_own_rows_to_the_wholes_but_no_other(tmp_path):
    truth, found = tmp_path / "truth.csv", tmp_path / "found.csv"
    truth.write_text("id,label\na,x\nb,y\nc,x\nd,y\n")
    case = formats.read_classification(truth)
    subset = cut(case, "sample_id IN ('b', 'c')")

    def read(ids, tests=subset):
        found.write_text("id,prediction\n" + "".join(f"{key},{'xy'[key == 'b']}\n" for key in ids))
        return [one.label for one in formats.read_classification_predictions(found, case=tests)]

    assert read("dcba") == read("cbd") == read("cb") == ["y", "x"]
    with pytest.raises(InputError, match="no row for 1 sample of 'truth': 'c'"):
        read("ab")
    with pytest.raises(InputError, match="1 id that 'truth' lacks: 'z'"):
        read("abcdz")
    with pytest.raises(InputError, match="2 ids that 'plain' lacks"):
        read("abcd", ts.TestCase("plain", subset))
    for values in (["x", "y", "x", "x"], ["y", "x"]):
        np.save(tmp_path / "found.npy", values)
        array = formats.read_classification_predictions(tmp_path / "found.npy", subset)
        assert ts.evaluate(array, subset, ClassificationEvaluator()).score == 1


def test_a_file_of_numbered_lines_that_has_lost_one_is_refused(tmp_path):
    (tmp_path / "true.txt").write_text("one\ntwo\nthree\n")
    (tmp_path / "found.txt").write_text("two\nthree\n")
    subset = cut(formats.read_transcripts(tmp_path / "true.txt", layout="plain"), "sample_id = '1'")
    with pytest.raises(InputError, match="no transcript for 1 sample"):
        formats.read_transcript_predictions(tmp_path / "found.txt", subset, layout="plain")


def test_a_subset_survives_copying_collecting_and_being_cut_again(tmp_path):
    truth, results = small_coco()
    truth["images"].append({"id": 3, "file_name": "3.jpg"})
    case = formats.read_coco(write_json(tmp_path / "gt.json", truth))
    path, store = write_json(tmp_path / "net.json", results), ts.Store(tmp_path / "first")
    subset = store.save(cut(cut(case, "id > 1", "two"), "id = 2"))
    evaluator = DetectionEvaluator()
    old = ts.evaluate(formats.read_coco_predictions(path, subset), subset, evaluator, store=store)
    assert "1 of the 3 that were read for 'gt'" in old.reader_choices[-1].value
    store.gc(remove=True)
    store.copy_to(tmp_path / "second")
    copy = pickle.loads(pickle.dumps(ts.Store(tmp_path / "second").test_case("part")))
    assert (
        ts.evaluate(formats.read_coco_predictions(path, copy), copy, evaluator).score == old.score
    )
    assert store.sql("SELECT count(*) FROM samples").fetchall() == [(1,)]
    with pytest.raises(InputError, match="no such image"):
        formats.read_coco_predictions(path, case[1:])


def test_a_subset_scores_as_its_slice_from_predictions_in_any_form():
    case, predictions = highway()
    evaluation = ts.evaluate(predictions, ts.stratify(case, {"first": "lane = 0"}), CountError())
    for part in (evaluation.where("weather = 'fog'"), evaluation.cases["first"]):
        subset = part.to_case("subset")
        for keys in (None, case.sample_ids, [sample for sample, _ in case]):
            given = dict(zip(keys, predictions, strict=True)) if keys else predictions
            scored = ts.evaluate(ts.Predictions("m", given), subset, CountError())
            assert scored.metrics == part.metrics
    with pytest.warns(ts.TruthsetWarning, match="no sample for 1 inference"):
        ts.evaluate(ts.Predictions("m", given | {"z": predictions[0]}), subset, CountError())


def test_a_slice_across_the_cases_of_a_suite_is_one_case():
    case, predictions = highway(12)
    suite = ts.TestSuite("halves", [case[:6], case[6:]])
    evaluation = ts.evaluate(predictions, suite, DetectionEvaluator())
    for predicate in "weather = 'fog'", "locator = '7.jpg'":
        part = evaluation.where(predicate)
        subset = part.to_case("part")
        assert ts.evaluate(predictions, subset, DetectionEvaluator()).metrics == part.metrics
    part = evaluation.cases[suite.test_cases[1].name].where("weather = 'fog'")
    half = ts.Predictions("half", predictions[6:])
    assert ts.evaluate(half, part.to_case("part"), DetectionEvaluator()).metrics == part.metrics


def test_failures_are_the_samples_with_a_false_positive_or_a_miss():
    case, predictions = highway()
    fog = ts.evaluate(predictions, case, DetectionEvaluator()).where("weather = 'fog'")
    expected = [one.sample_id for one in fog if one.score is not None and one.score < 1]
    assert 0 < len(expected) < len(fog)
    assert list(fog.to_case("hard", failures=True).sample_ids) == expected
    with pytest.raises(InputError, match="no matches to tell its failures by"):
        ts.evaluate(predictions, case, BLANK).to_case("hard", failures=True)


def test_samples_that_raised_are_failures_too():
    case, predictions = highway(6)
    model = ts.Model("m", lambda sample: predictions[0] if sample.weather != "fog" else 1 / 0)
    with pytest.warns(ts.TruthsetWarning, match="failed"):
        plain, matched = (
            ts.evaluate(model, case, one, on_failure="record") for one in (BLANK, CountError())
        )
    assert list(plain.to_case("crashes", failures=True)) == [case[2], case[5]]
    wrong = matched.where("true").to_case("wrong", failures=True)
    assert set(matched.to_case("all", failures=True)) == {*wrong, case[2], case[5]}
    with pytest.raises(InputError, match="no samples, so 'a' would be empty"):
        plain.where("false").to_case("a")
    with pytest.raises(InputError, match="their next version"):
        plain.to_case("highway")


def test_a_subset_of_a_subset_keeps_the_whole_case_and_cannot_take_its_name():
    case, predictions = highway()
    fog = cut(case, "weather = 'fog'", "fog")
    suite = ts.stratify(fog, {"first": "lane = 0", "others": "lane > 0"})
    expected = ts.evaluate(predictions, case, CountError()).where("weather = 'fog'").metrics
    scored = ts.evaluate(predictions, suite, CountError())
    assert scored.metrics == expected
    with pytest.raises(InputError, match="their next version"):
        scored.to_case("highway")
    halves = ts.evaluate(predictions, ts.TestSuite("halves", [fog[:2], fog[2:]]), CountError())
    assert ts.evaluate(predictions, halves.to_case("again"), CountError()).metrics == expected
