"""What happens to an evaluation that is open when its store changes, moves or goes."""

import pickle
import shutil

import pyarrow.parquet
import pytest

import truthset as ts
from running.sameness import assert_same, use_parts_of
from support import ROOT, highway
from truthset._core.store import drafts
from truthset.evaluators import DetectionEvaluator

CASE, PREDICTIONS = highway(24)
BY_SAMPLE = dict(zip((sample for sample, _ in CASE), PREDICTIONS, strict=True))
MODEL = ts.Model("detector", BY_SAMPLE.__getitem__)
FOG = "weather = 'fog'"


@pytest.fixture
def store(tmp_path):
    return ts.Store(tmp_path / "store")


@pytest.fixture
def _large(monkeypatch):
    use_parts_of(700, monkeypatch)


def scored(store=None, model=MODEL, case=CASE):
    return ts.evaluate(model, case, DetectionEvaluator(), store=store)


def opened(store, evaluation_id):
    evaluation = store.evaluation(evaluation_id)
    evaluation.where("true")
    return evaluation


@pytest.mark.parametrize("is_opened", [False, True])
@pytest.mark.parametrize("fate", ["deleted", "removed"])
def test_a_small_evaluation_outlives_its_files(store, tmp_path, is_opened, fate):
    evaluation, expected = scored(store), scored()
    if is_opened:
        evaluation = opened(store, evaluation.id)
    store.delete(evaluation) if fate == "deleted" else shutil.rmtree(store.path)
    assert evaluation.where(FOG).metrics == expected.where(FOG).metrics
    assert_same(evaluation, expected)
    assert scored(ts.Store(tmp_path / "again"), evaluation).metrics == expected.metrics
    for destination in (tmp_path / "other", store.path):
        ts.Store(destination).add(evaluation)
        assert_same(ts.Store(destination).evaluation(evaluation.id), expected)


def test_an_evaluation_of_format_1_outlives_its_files(store):
    shutil.copytree(ROOT / "tests/released/format-1/store", store.path)
    expected = [list(one) for one in store.evaluations()]
    kept = [opened(store, one.id) for one in store.evaluations()]
    shutil.rmtree(store.path)
    assert [list(one) for one in kept] == expected != []


@pytest.mark.usefixtures("_large")
def test_a_large_evaluation_says_that_its_files_were_deleted(store):
    evaluation = opened(store, scored(store).id)
    store.delete(evaluation)
    with pytest.raises(ts.TruthsetError, match="has been deleted"):
        list(evaluation)


@pytest.mark.usefixtures("_large")
@pytest.mark.parametrize("is_opened", [False, True])
def test_a_pickled_evaluation_needs_no_store(store, is_opened):
    evaluation, expected = scored(store), scored()
    if is_opened:
        evaluation = opened(store, evaluation.id)
    pickled = pickle.dumps((evaluation, evaluation.where(FOG), evaluation.to_case("all")))
    shutil.rmtree(store.path)
    whole, fog, case = pickle.loads(pickled)
    assert_same(whole, expected)
    assert (fog.metrics, list(case)) == (expected.where(FOG).metrics, list(CASE))
    assert ts.merge([whole]).metrics == expected.metrics


@pytest.mark.parametrize("is_large", [False, True])
def test_merged_shards_share_their_inferences(store, is_large, request):
    if is_large:
        request.getfixturevalue("_large")
    shards = [store.evaluation(scored(store, case=CASE[rank::2]).id) for rank in range(2)]
    before = set(store.path.glob("parts/*"))
    merged = ts.merge(shards, tests=CASE, store=store)
    store.delete(*shards)
    assert set(store.path.glob("parts/*")) == before
    assert_same(merged, scored())
    assert list(store.evaluation(merged.id)) == list(merged)


def test_a_merge_in_memory_needs_no_store(store, request):
    request.getfixturevalue("_large")
    merged = ts.merge([scored(store)])
    shutil.rmtree(store.path)
    assert_same(merged, scored())


@pytest.mark.usefixtures("_large")
def test_deleting_an_evaluation_does_not_harm_a_run_that_scores_it_again(store):
    class Deleting(ts.Evaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            store.delete(*store.evaluations())
            return ts.SampleResult(score=len(inference.objects))

    again = ts.evaluate(opened(store, scored(store).id), CASE, Deleting(), store=store)
    assert [one.inference for one in store.evaluation(again.id)] == list(PREDICTIONS)


def test_a_few_samples_are_read_without_the_rest_of_their_parts(store, monkeypatch):
    monkeypatch.setattr(drafts, "_GROUP_BYTES", 1)
    scored(store, ts.Model("detector", MODEL.infer, version=1))
    shuffled = ts.TestCase("shuffled", [CASE[at * 7 % 24] for at in range(24)], labels=CASE.labels)
    evaluation = scored(store, ts.Model("detector", MODEL.infer, version=1), shuffled)
    reopened = opened(store, evaluation.id)
    read, groups = pyarrow.parquet.ParquetFile.read_row_group, []
    monkeypatch.setattr(
        pyarrow.parquet.ParquetFile,
        "read_row_group",
        lambda *given: groups.append(given[1]) or read(*given),
    )
    assert [reopened[at] for at in (5, 1, 5)] == [evaluation[at] for at in (5, 1, 5)]
    assert groups == [11, 7]
    assert_same(reopened, scored(case=shuffled))
