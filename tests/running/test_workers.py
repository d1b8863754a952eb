"""Custom evaluators in several processes."""

import gc
import multiprocessing
import os
from dataclasses import dataclass

import pytest
from sameness import rows_of

import truthset as ts
from support import CountError, highway
from truthset._core.running import workers
from truthset.evaluators import DetectionEvaluator


class WholeBatches(DetectionEvaluator):
    def evaluate_batch(self, batch):
        return super().evaluate_batch(batch)


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("evaluator", [CountError(), WholeBatches()], ids=["samples", "batches"])
def test_the_result_is_that_of_one_process(evaluator, method, monkeypatch):
    monkeypatch.setattr(workers, "START_METHOD", method)
    case, predictions = highway(70)
    alone = ts.evaluate(predictions, case, evaluator)
    together = ts.evaluate(predictions, case, evaluator, workers=3, store=ts.Store())
    for evaluation in (together, ts.Store().evaluation(together.id)):
        assert list(evaluation) == list(alone)
        assert evaluation.by("weather")["fog"].metrics == alone.by("weather")["fog"].metrics
        assert rows_of(evaluation) == rows_of(alone)


def test_local_classes_work_and_the_work_is_spread():
    @dataclass(frozen=True)
    class Note(ts.DataObject):
        process: int

    class Where(ts.Evaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            rare = {"rare": 0.5} if sample.locator == "7.jpg" else {}
            return ts.SampleResult(
                [ts.Match("word", None, metrics=rare)], metrics={"note": Note(os.getpid()), **rare}
            )

    evaluation = ts.evaluate(*highway()[::-1], Where(), workers=2)
    processes = {one.metrics["note"].process for one in evaluation}
    assert len(processes - {os.getpid()}) == 2
    assert evaluation.metrics == {"rare": 0.5}
    assert evaluation[7].matches == [ts.Match("word", None, metrics={"rare": 0.5})]


@pytest.mark.parametrize(
    ("fault", "message"),
    [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: os._exit(3), "ended with status 3")],
)
def test_a_worker_that_fails_or_dies_is_reported_with_its_sample(fault, message):
    class Faulty(ts.Evaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            return fault() if sample.locator == "9.jpg" else ts.SampleResult()

    case, predictions = highway()
    with pytest.raises(ts.TruthsetError, match=message) as raised:
        ts.evaluate(predictions, case, Faulty(), workers=2)
    assert case.sample_ids[9] in str(raised.value)
    assert multiprocessing.active_children() == []


def test_a_worker_leaves_its_parents_unreachable_databases_alone():
    class Collecting(CountError):
        def evaluate_sample(self, *row):
            gc.collect()
            return super().evaluate_sample(*row)

    case, found = highway(4)
    gc.disable()
    try:
        cycle = [ts.evaluate(found, case, CountError()).where("true")]
        expected = cycle[0].score
        cycle.append(cycle)
        del cycle
        assert ts.evaluate(found, case, Collecting(), workers=2).score == expected
    finally:
        gc.enable()
