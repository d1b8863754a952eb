"""Custom evaluators in several processes."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

import pytest
from sameness import rows_of

import truthset as ts
from support import CountError, highway, started
from truthset._core.running import workers
from truthset._core.running.saved_results import SavedResults
from truthset.evaluators import DetectionEvaluator


class WholeBatches(DetectionEvaluator):
    batch_splitting = "always"

    def evaluate_batch(self, batch):
        return super().evaluate_batch(batch)


@pytest.fixture
def new_children():
    """A viewer of an earlier test may have left the process in which it runs SQL."""
    earlier = set(multiprocessing.active_children())
    return lambda: set(multiprocessing.active_children()) - earlier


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

    both_started, seen = multiprocessing.Barrier(2), set()

    class Where(ts.Evaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            if os.getpid() not in seen:  # Otherwise the first worker might take all the work.
                seen.add(os.getpid())
                both_started.wait(60)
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
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: os._exit(3), "ended with status 3"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "ended with status -9"),
        (lambda: sys.exit(3), r"SystemExit\(3\)"),
    ],
)
def test_a_worker_that_fails_or_dies_is_reported_with_its_sample(fault, message, new_children):
    class Faulty(ts.Evaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            return fault() if sample.locator == "9.jpg" else ts.SampleResult()

    case, predictions = highway()
    with pytest.raises(ts.TruthsetError, match=message) as raised:
        ts.evaluate(predictions, case, Faulty(), workers=2)
    assert case.sample_ids[9] in str(raised.value)
    assert new_children() == set()


def test_a_failure_stops_the_workers_that_are_still_busy(new_children):
    class Slow(ts.Evaluator):
        def evaluate_sample(self, sample, ground_truth, inference):
            return 1 / 0 if sample.locator == "0.jpg" else time.sleep(3600)

    with pytest.raises(ts.TruthsetError, match="ZeroDivisionError"):
        ts.evaluate(*highway()[::-1], Slow(), workers=3)
    assert new_children() == set()


def test_an_error_in_the_parent_stops_the_workers(monkeypatch, new_children):
    class Slow(ts.Evaluator):
        version = "1"

        def evaluate_sample(self, sample, ground_truth, inference):
            return ts.SampleResult() if sample.locator == "0.jpg" else time.sleep(3600)

    monkeypatch.setattr(SavedResults, "add", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError) as raised:
        ts.evaluate(*highway(4)[::-1], Slow(), workers=2, store=ts.Store())
    assert raised.traceback  # It keeps the frames, and so their generators, alive.
    assert new_children() == set()


@pytest.fixture
def temporary(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


HANGING = """
import os, signal, time
import truthset as ts

class Hanging(ts.Evaluator):
    def evaluate_sample(self, *row):
        os.write(1, b"started\\n")
        time.sleep(3600)

signal.signal(signal.SIGINT, signal.default_int_handler)
case = ts.TestCase("c", [(ts.Text(word), ts.GroundTruth()) for word in "abcdef"])
ts.evaluate(ts.Model("m", lambda sample: ts.Inference()), case, Hanging(), workers=2)
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_an_interrupted_or_killed_parent(number, temporary):
    with started([sys.executable, "-c", HANGING], stdout=subprocess.PIPE) as parent:
        assert [parent.stdout.readline() for _ in range(2)] == [b"started\n"] * 2
        parent.send_signal(number)
        parent.communicate(timeout=60)  # The pipe stays open while any worker lives.
    assert parent.returncode == -number
    assert list(temporary.iterdir()) == []


KILLED_WHILE_SENDING = """
import os, signal
from multiprocessing.connection import Connection
import truthset as ts

def send_and_die(self, data, send=Connection._send):
    send(self, data[:100_000])
    if len(data) > 8:  # The header of a long message is sent on its own.
        os.kill(os.getpid(), signal.SIGKILL)

class Large(ts.Evaluator):
    def evaluate_sample(self, *row):
        Connection._send = send_and_die
        return ts.SampleResult(metrics={"text": "x" * 1_000_000})

case = ts.TestCase("c", [(ts.Text(word), ts.GroundTruth()) for word in "abcdef"])
ts.evaluate(ts.Model("m", lambda sample: ts.Inference()), case, Large(), workers=2)
"""


def test_a_worker_that_is_killed_while_it_sends_a_large_result_is_reported(temporary):
    run = subprocess.run(
        [sys.executable, "-c", KILLED_WHILE_SENDING],
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert "a process running Large ended with status -9" in run.stderr
    assert list(temporary.iterdir()) == []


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
