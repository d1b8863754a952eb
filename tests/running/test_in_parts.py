"""With a store, a large run flows through in parts, and gives what it would in memory."""

import gc
import os
import shutil
import subprocess
import sys
import weakref
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sameness import assert_same, use_parts_of

import truthset as ts
from analysis import trials
from support import ROOT
from truthset._core.results.evaluation import run_of
from truthset.annotation import LabelMap
from truthset.evaluators import BatchResult, ClassificationEvaluator, SegmentationEvaluator
from truthset.measures import Mean
from truthset_schemas.columns.column import Column
from truthset_schemas.columns.lazy import Deferred
from truthset_schemas.columns.parts import chain, parts_of
from truthset_schemas.models import PredictionContent, predicted_content, predictions_from_content

pytestmark = pytest.mark.filterwarnings("ignore::truthset.TruthsetWarning")


@dataclass(frozen=True)
class Essay(ts.Inference):
    words: list[str]
    notes: ts.Metadata


def write(item):
    """The types of its notes differ between samples, and so between parts."""
    notes = {"odd": item.id} if item.id % 2 else {"late": "yes" if item.id > 30 else None}
    return Essay([f"{item.id}-{at % 3}" * 9 for at in range(item.id % 6)], notes)


class Words(ts.Evaluator):
    def __init__(self):
        self.asked = []

    def evaluate_sample(self, sample, ground_truth, inference):
        self.asked.append(sample.id)
        metrics = {"words": len(inference.words), **({"rare": 0.1} if sample.id == 33 else {})}
        matches = [ts.Match(word, None, metrics={"id": sample.id}) for word in inference.words]
        return ts.SampleResult(matches, 1 / (1 + sample.id), metrics)


class MeasuredWords(Words):
    """Its measure makes the run score the first samples while the model is still running."""

    measures = {"mean_words": Mean("words", lower_is_better=False)}


class Judge(MeasuredWords):
    version = 1


CASE = ts.TestCase("essays", [(trials.Item(n), ts.GroundTruth()) for n in range(40)])
WHOLE = "multiclass", "binary", "multilabel", "novelty", "maite"  # These need all samples.
MODEL = ts.Model("writer", write)


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    use_parts_of(600, monkeypatch)


def stored(model=MODEL, tests=CASE, evaluator=None, **options):
    return ts.evaluate(model, tests, evaluator or Words(), store=ts.Store(), **options)


def match_parts(evaluation):
    return len(parts_of(run_of(evaluation)[0].scored.results.matches))


def failing(function, ids):
    def call(item, *rest):
        if item.id in ids:
            raise OSError("down")
        return function(item, *rest)

    return call


@pytest.mark.parametrize("task", trials.TASKS)
def test_every_task_gives_in_parts_what_it_gives_in_memory(task, monkeypatch):
    case, predictions, evaluator = trials.inputs_of(task)
    whole = ts.evaluate(predictions, case, evaluator)
    use_parts_of(predicted_content(predictions).inferences.array.nbytes // 7, monkeypatch)
    in_parts = stored(predictions, case, evaluator)
    assert (match_parts(in_parts) > 4) == (task not in WHOLE)
    assert_same(in_parts, whole)
    assert in_parts.plots == whole.plots
    some = f"sample_id IN {tuple(case.sample_ids[3:17])}"
    reopened = ts.Store().evaluation(in_parts.id, evaluator=evaluator)
    assert reopened.where(some).metrics == whole.where(some).metrics


@pytest.mark.parametrize("evaluator", [Words, MeasuredWords, Judge])
@pytest.mark.parametrize("options", [{}, {"concurrency": 7}, {"workers": 2}], ids=str)
def test_a_models_inferences_and_results_are_the_same_in_parts(evaluator, options):
    in_parts = stored(evaluator=evaluator(), **options)
    assert match_parts(in_parts) > 4
    whole = ts.evaluate(MODEL, CASE, evaluator())
    assert_same(in_parts, whole)
    assert list(ts.Store().evaluation(in_parts.id)) == list(whole)
    assert ts.Store().gc() == []  # Not even the parts that were rewritten in a common layout.


def test_inferences_and_results_are_dropped_as_the_run_goes():
    alive, counts = weakref.WeakValueDictionary(), []

    def note(value):
        alive[id(value)] = value
        gc.collect(0)
        counts.append(len(alive))
        return value

    class Watching(MeasuredWords):
        def evaluate_sample(self, sample, ground_truth, inference):
            return super().evaluate_sample(sample, ground_truth, note(inference))

    case = ts.TestCase("essays", [(trials.Item(n), ts.GroundTruth()) for n in range(200)])
    evaluation = stored(ts.Model("writer", lambda item: note(write(item))), case, Watching())
    gc.collect()
    assert (len(counts), len(evaluation), len(alive)) == (400, 200, 0)
    assert max(counts) < 25


def test_deferred_predictions_are_read_a_part_at_a_time():
    whole, read = ts.evaluate(MODEL, CASE, Words()), Counter()

    def deferred(start):
        column = Column.of([one.inference for one in whole[start : start + 5]])

        def array(path):
            read[start] += 1
            return column.array

        return Deferred(5, column.layout, array)

    content = PredictionContent(chain(list(map(deferred, range(0, 40, 5)))), None)
    in_parts = stored(predictions_from_content("writer", content))
    assert read == dict.fromkeys(range(0, 40, 5), 1)
    assert_same(in_parts, whole)


def test_several_evaluators_a_rerun_and_a_rescoring_share_the_same_parts():
    model, whole = ts.Model("writer", write, version=1), ts.evaluate(MODEL, CASE, Words())
    found = stored(model, evaluator={"a": Words(), "b": MeasuredWords()})
    parts = sorted((ts.Store().path / "parts").iterdir())
    again, rescored = stored(model), stored(ts.Store().evaluation(found["b"].id))
    assert again.reused == 40
    assert sorted((ts.Store().path / "parts").iterdir()) == parts
    assert found["b"].metrics["mean_words"] == whole.metrics["words"]
    for evaluation in (found["a"], again, rescored):
        assert list(evaluation) == list(whole)


def test_a_suite_reuses_inferences_in_any_order_and_for_several_ground_truths():
    model = ts.Model("writer", write, version=1)
    stored(model, CASE[:30])
    shuffled = [trials.Item(n) for n in np.random.default_rng(0).permutation(40).tolist()]
    cases = [
        ts.TestCase(str(label), [(item, trials.Truth(label)) for item in shuffled[start:]])
        for start, label in ((0, trials.CAT), (25, trials.DOG))
    ]
    suite = ts.TestSuite("both", cases)
    in_parts = stored(model, suite)
    assert (in_parts.reused, len(in_parts)) == (30, 55)
    whole = ts.evaluate(model, suite, Words())
    assert (list(in_parts), in_parts.metrics) == (list(whole), whole.metrics)


def test_scattered_inferences_are_sorted_once_and_not_stored_again(monkeypatch):
    def case_of(numbers):
        return ts.TestCase("essays", [(trials.Item(n), ts.GroundTruth()) for n in numbers])

    use_parts_of(2000, monkeypatch)
    model = ts.Model("writer", lambda item: Essay([f"{item.id:0100}"], {}), version=1)
    stored(model, case_of(range(200)))
    parts, reads = sorted(ts.Store().path.glob("parts/*")), []
    read = pq.ParquetFile.__init__
    monkeypatch.setattr(
        pq.ParquetFile, "__init__", lambda *given, **options: reads.append(read(*given, **options))
    )
    monkeypatch.setattr("truthset_schemas.columns.parts._RECENT_BYTES", 0)
    shuffled = case_of(np.random.default_rng(0).permutation(200).tolist())
    in_parts = stored(model, shuffled)
    assert 8 < len(parts) <= len(reads) < 4 * len(parts)
    assert sorted(ts.Store().path.glob("parts/*")) == parts
    assert list(in_parts) == list(ts.evaluate(model, shuffled, Words()))


@pytest.mark.parametrize("options", [{}, {"concurrency": 3}, {"workers": 2}], ids=str)
def test_failures_are_recorded_wherever_parts_end(options):
    class Flaky(MeasuredWords):
        def evaluate_sample(self, *row):
            return failing(super().evaluate_sample, {2, *range(20, 32)})(*row)

    model = ts.Model("writer", failing(write, {0, 7, 39}))
    in_parts = stored(model, evaluator=Flaky(), on_failure="record", **options)
    whole = ts.evaluate(model, CASE, Flaky(), on_failure="record")
    assert (len(in_parts), in_parts.failures) == (24, whole.failures)
    assert_same(in_parts, whole)


def test_a_failed_run_leaves_no_evaluation_and_resumes_both_model_and_judge():
    asked, broken = [], {5, 21}

    class Flaky(Judge):
        def evaluate_sample(self, *row):
            return failing(super().evaluate_sample, frozenset(broken))(*row)

    def infer(item):
        asked.append(item.id)
        return write(item)

    with pytest.raises(ts.TruthsetError, match="38 other inferences"):
        stored(ts.Model("writer", failing(infer, {12, 30})), evaluator=Words())
    with pytest.raises(ts.TruthsetError, match="38 other results"):
        stored(ts.Model("writer", infer), evaluator=Flaky())
    assert ts.Store().evaluations() == list((ts.Store().path / "staging").iterdir()) == []
    broken.clear()
    resumed = stored(ts.Model("writer", infer), evaluator=(judge := Flaky()))
    assert (sorted(asked), judge.asked) == (list(range(40)), [5, 21])
    assert_same(resumed, ts.evaluate(MODEL, CASE, Flaky()))
    assert list(stored(evaluator=(judge := Flaky()))) == list(resumed)
    assert judge.asked == []


KILLED = """
import os, sys
import pytest, test_in_parts as it, truthset as ts
it.use_parts_of(600, pytest.MonkeyPatch())

def die_at(stage, item):
    if (stage, item.id) == (sys.argv[1], 35):
        os.kill(os.getpid(), 9)

class Mortal(it.Words):
    def evaluate_sample(self, *row):
        return die_at("scoring", row[0]) or super().evaluate_sample(*row)

model = ts.Model("writer", lambda item: die_at("inferring", item) or it.write(item))
it.stored(model, it.CASE, Mortal())
"""


@pytest.mark.full
@pytest.mark.parametrize(("stage", "kept"), [("inferring", 31), ("scoring", 40)])
def test_a_killed_run_leaves_no_evaluation_and_resumes_even_after_gc(stage, kept):
    paths = [str(ROOT / "tests" / folder) for folder in ("", "running")]
    program = f"import sys; sys.path += {paths}\n{KILLED}"
    assert subprocess.run([sys.executable, "-c", program, stage]).returncode == -9
    assert ts.Store().evaluations() == []
    ts.Store().gc(remove=True)
    resumed = stored()
    assert resumed.reused >= kept
    assert_same(resumed, ts.evaluate(MODEL, CASE, Words()))
    assert not list(ts.Store().path.rglob("*.log"))


def test_only_the_samples_of_a_damaged_part_are_inferred_again():
    model = ts.Model("writer", write, version=1)
    ts.Store().delete(stored(model))
    max(ts.Store().path.glob("parts/*/*.parquet"), key=os.path.getmtime).write_bytes(b"PAR1")
    with pytest.warns(ts.TruthsetWarning, match="not reused, because .* is damaged"):
        assert 25 < stored(model).reused < 40
    assert stored(model).reused == 40


def test_a_small_run_outlives_its_store(monkeypatch):
    use_parts_of(4000, monkeypatch)
    model, whole = ts.Model("writer", write, version=1), ts.evaluate(MODEL, CASE, Words())
    evaluations = [stored(model), stored(model)]
    evaluations.append(stored(ts.Store().evaluation(evaluations[0].id)))
    shutil.rmtree(ts.Store().path)
    for evaluation in evaluations:
        assert list(evaluation) == list(whole)


def test_an_evaluator_of_whole_batches_reads_only_the_field_that_it_scores(monkeypatch):
    @dataclass(frozen=True)
    class Explained(trials.Guess):
        reason: str

    case = ts.TestCase("pets", [(trials.Item(n), trials.Truth(trials.CAT)) for n in range(40)])
    model = ts.Model("m", lambda item: Explained(trials.CAT, f"{item.id:02}" * 100_000))
    use_parts_of(10**6, monkeypatch)
    before, peaks = pa.total_allocated_bytes(), []

    class Watching(ClassificationEvaluator):
        def aggregate(self, results):
            peaks.append(pa.total_allocated_bytes() - before)
            return super().aggregate(results)

    assert stored(model, case, Watching()).score == 1
    assert max(peaks) < 10**6


class Longest(ts.Evaluator):
    """Its scores depend on the whole batch, and it does not say so."""

    longest = None

    def evaluate_batch(self, batch):
        counts = np.array([len(essay.words) for essay in batch.inferences])
        SIZES.append(len(batch))
        return BatchResult.from_arrays(batch, scores=counts / (self.longest or counts.max()))


class Settled(Longest):
    def for_parts(self, batch):
        settled = Settled()
        settled.longest = max(map(len, batch.inferences.fields()["words"]))
        return settled


class Overridden(Settled):
    def evaluate_batch(self, batch):
        return super().evaluate_batch(batch)


class Declared(Longest):
    batch_splitting, longest = "always", 5


class Suspicious(Declared):
    batch_splitting = "always"

    def evaluate_batch(self, batch):
        return BatchResult.of(batch, super().evaluate_batch(batch), warnings=[str(len(batch))])


SIZES = []


@pytest.mark.parametrize(
    ("evaluator", "is_split"),
    [(Longest, False), (Settled, True), (Overridden, False), (Declared, True), (Suspicious, False)],
)
def test_a_batch_is_split_only_if_its_evaluator_says_that_it_can_be(evaluator, is_split):
    whole = ts.evaluate(MODEL, CASE, evaluator())
    assert_same(stored(evaluator=evaluator()), whole)
    assert (SIZES[-1] < 40) == is_split


def test_for_parts_must_return_an_evaluator():
    class Wrong(Longest):
        def for_parts(self, batch):
            return 5

    with pytest.raises(ts.TruthsetError, match="for_parts must return an Evaluator or None"):
        stored(evaluator=Wrong())


@pytest.mark.parametrize(
    ("last", "message"),
    [([[0, 255, 255]], "some masks hold only 0 and 1"), ([[0, 1]], "differ in size in 2 samples")],
)
def test_masks_are_judged_over_all_parts(last, message, monkeypatch):
    use_parts_of(20, monkeypatch)
    true, found = [[[0, 1, 1]]] * 10 + [[[0, 255, 255]]] * 2, [[[0, 1, 1]]] * 10 + [last] * 2
    truths = [trials.Painted(LabelMap.from_array(np.array(mask))) for mask in true]
    inferences = [trials.Sketched(LabelMap.from_array(np.array(mask))) for mask in found]
    try:
        evaluator = SegmentationEvaluator(ignore_value=None)
        said = trials.scored(truths, inferences, evaluator, store=ts.Store()).warnings
    except ts.TruthsetError as error:
        said = [str(error)]
    assert [message in text for text in said] == [True]
