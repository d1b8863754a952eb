"""`check_evaluator` passes every built-in, and names the fault of each broken evaluator."""

import itertools
import re

import numpy as np
import pytest
import trials

import truthset as ts
from quiz import Reply, pairs
from truthset.measures import Mean
from truthset.testing import check_evaluator

CASE = ts.TestCase("quiz", pairs(*range(12)))
PREDICTIONS = ts.Predictions("model", [Reply(n * n) for n in range(12)])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("task", trials.TASKS)
def test_every_built_in_passes(task, seed):
    case, predictions, evaluator = trials.inputs_of(task, seed)
    assert check_evaluator(evaluator, predictions, case, seed=seed) is None


class Error(ts.Evaluator):
    def evaluate_sample(self, sample, ground_truth, inference):
        return ts.SampleResult(metrics={"error": abs(inference.value - ground_truth.value)})


class Counts(Error):
    def __init__(self):
        self.calls = itertools.count()

    def evaluate_sample(self, sample, ground_truth, inference):
        return ts.SampleResult(metrics={"error": next(self.calls)})


class Normalises(ts.Evaluator):
    def evaluate_batch(self, batch):
        total = sum(inference.value for inference in batch.inferences)
        return [ts.SampleResult(metrics={"share": i.value / total}) for i in batch.inferences]


class SeesOtherSamples(Error):
    def aggregate(self, results):
        return {"worst": sum(metrics["error"] for metrics in results.whole.metrics)}


class IndexesById(Error):
    def aggregate(self, results):
        return {"total": sum({r.sample_id: r.metrics["error"] for r in results}.values())}


class WrongResampler(Error):
    def aggregate(self, results):
        return {"total": sum(result.metrics["error"] for result in results)}

    def make_resampler(self, results, metrics):
        errors = np.array([[result.metrics["error"]] for result in results])
        return lambda counts: (counts > 0) @ errors


class CachesOnItself(Error):
    def __init__(self):
        self.seen = {}

    def evaluate_sample(self, sample, ground_truth, inference):
        self.seen[sample] = inference.value
        return ts.SampleResult()

    def aggregate(self, results):
        return {"total": sum(self.seen.get(result.sample, 0) for result in results)}


class ChangesItsSettings(Error):
    def __init__(self, largest=0):
        self.largest = largest

    def evaluate_sample(self, sample, ground_truth, inference):
        self.largest = max(self.largest, inference.value)
        return super().evaluate_sample(sample, ground_truth, inference)


@pytest.mark.parametrize(
    ("evaluator", "checks", "detail"),
    [
        (Counts, {"pure", "splitting", "slices", "repeated samples", "merging"}, "is 0 at first"),
        (Normalises, {"splitting", "slices", "repeated samples", "merging"}, "'share' of sample"),
        (SeesOtherSamples, {"slices", "repeated samples"}, "worst is 376 on a slice"),
        (IndexesById, {"repeated samples"}, "in a bootstrap draw"),
        (WrongResampler, {"repeated samples"}, "in a bootstrap draw"),
        (CachesOnItself, {"storing"}, "total is 506 in memory, but 0 when stored"),
        (ChangesItsSettings, {"pure"}, "largest is 0 before scoring, but 121 after it"),
    ],
)
def test_a_fault_fails_just_the_checks_that_it_breaks(evaluator, checks, detail):
    with pytest.raises(AssertionError) as raised:
        check_evaluator(evaluator(), PREDICTIONS, CASE)
    assert isinstance(raised.value, ts.TruthsetError)
    assert set(re.findall(r"^- ([a-z ]+):", str(raised.value), re.MULTILINE)) == checks
    assert detail in str(raised.value)


def test_the_model_runs_once_and_the_default_store_is_not_touched(tmp_path):
    class Declared(Error):
        measures = {"error": Mean("error", lower_is_better=True)}

    asked = []
    check_evaluator(Declared(), ts.Model("m", lambda q: asked.append(q.number) or Reply(0)), CASE)
    assert asked == list(range(12))
    assert not (tmp_path / "default-store").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((Error, PREDICTIONS, CASE), "takes an Evaluator"),
        ((Error(), PREDICTIONS, CASE[:3]), "has 3"),
    ],
)
def test_wrong_arguments_are_refused(arguments, message):
    with pytest.raises(ts.TruthsetError, match=message):
        check_evaluator(*arguments)
