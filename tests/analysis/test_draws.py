"""A bootstrap draw equals evaluating the resampled data from scratch, for every task."""

from dataclasses import dataclass, replace
from statistics import mean

import numpy as np
import pytest
from trials import COUNT, TASKS, Amount, Losses, of_task, scored

import quiz
import truthset as ts
from support import VISION, needs_shared, score_files
from truthset import workflow
from truthset.analysis import Gate, check, compare, interval, intervals, weak_slices
from truthset.analysis._bootstrap import Bootstrap
from truthset.analysis._metrics import subset_of
from truthset.analysis._statistics import make_statistic
from truthset.evaluators import DetectionEvaluator
from truthset_evaluators.detection import draw_kernels
from truthset_evaluators.resampling import MetricKey
from truthset_schemas.errors import ParameterError

pytestmark = pytest.mark.filterwarnings("ignore::truthset.TruthsetWarning")


def numbers_of(evaluation):
    rows = [(None, evaluation.metrics), *evaluation.labels.items()]
    return {MetricKey(name, label): value for label, row in rows for name, value in row.items()}


def assert_same(wanted, drawn, scratch):
    for one, value in zip(wanted, drawn, strict=True):
        if one in scratch:
            expected = np.nan if scratch[one] is None else float(scratch[one])
            assert value == pytest.approx(expected, abs=1e-12, nan_ok=True), one
        else:  # A class that the draw lacks.
            assert np.isnan(value) or value == 0, one


@pytest.mark.parametrize("task", TASKS)
def test_a_draw_equals_evaluating_the_resampled_data_from_scratch(task):
    store = ts.Store()
    fresh = of_task(task, store=store)
    stored = store.evaluation(fresh.id, evaluator=TASKS[task](0)[2])
    wanted = list(numbers_of(fresh))
    for evaluation, rows in (fresh, np.arange(COUNT)), (stored, np.arange(1, COUNT, 2)):
        part = subset_of(evaluation, rows)
        weights = Bootstrap().weights(np.arange(len(rows)), 0, 3)
        assert weights.max() > 1
        together = make_statistic(part, wanted).compute(weights)
        for times, drawn in zip(weights, together, strict=True):
            scratch = numbers_of(of_task(task, rows=np.repeat(rows, times)))
            assert_same(wanted, drawn, scratch)
            plain = numbers_of(subset_of(evaluation, np.repeat(rows, times)))
            assert_same(plain, np.array(list(plain.values()), float), scratch)
    # Asked for alone, a number may take a shorter way.
    alone = [make_statistic(part, [one]).compute(weights[-1:])[0, 0] for one in wanted[:80]]
    assert_same(wanted[:80], alone, scratch)


@needs_shared
@pytest.mark.parametrize(("geometry", "file"), [("box", "bbox"), ("mask", "segm")])
def test_a_draw_of_real_images_with_crowds_equals_scoring_it_from_scratch(geometry, file):
    folder = VISION / "coco-val2014-100"
    evaluation = score_files(folder / "gt.json", folder / f"pred_{file}.json", geometry)
    wanted, weights = list(numbers_of(evaluation)), Bootstrap().weights(np.arange(100), 0, 1)
    drawn = [evaluation[row] for row in np.repeat(np.arange(100), weights[0]).tolist()]
    pairs = [(replace(one.sample, id=n), one.ground_truth) for n, one in enumerate(drawn)]
    found = ts.Predictions("again", [one.inference for one in drawn])
    scratch = ts.evaluate(found, ts.TestCase("draw", pairs), DetectionEvaluator(geometry))
    assert_same(wanted, make_statistic(evaluation, wanted).compute(weights)[0], numbers_of(scratch))


def test_the_kernel_stays_within_its_arrays(monkeypatch):
    """As plain Python it checks its bounds."""
    evaluation = of_task("detection")
    weights = np.vstack([Bootstrap().weights(np.arange(COUNT), 0, 3), 9 * np.eye(COUNT, dtype=int)])
    statistic = make_statistic(evaluation, [MetricKey("map"), MetricKey("map_small")])
    compiled = statistic.compute(weights)
    monkeypatch.setattr(
        draw_kernels, "average_precisions", draw_kernels.average_precisions.function
    )
    np.testing.assert_array_equal(statistic.compute(weights), compiled)


@pytest.mark.parametrize("task", TASKS)
def test_every_question_has_an_answer_in_every_task(task):
    before, after = of_task(task, 0), of_task(task, 1)
    estimate = interval(after, draws=20)
    assert estimate.value == pytest.approx(after.score)
    assert estimate.low <= estimate.value <= estimate.high
    found = compare(before, after, by="site", draws=20)
    assert found.difference == pytest.approx(after.score - before.score)
    assert found.interval[0] <= found.difference <= found.interval[1]
    assert bool(found.fixed or found.broken) == (task != "maite")  # It scores no sample.
    assert set(found.labels) == set(before.labels) | set(after.labels)
    assert [one.candidate for one in found.slices["site"].values()] == pytest.approx(
        [one.score for one in after.by("site").values()]
    )
    same = compare(after, after, draws=20)
    assert (same.interval, same.verdict) == ((0, 0), "unclear")
    assert same.fixed == same.broken == same.fixed_objects == same.broken_objects == []
    assert weak_slices(after, min_samples=4, draws=20, confidence=0.999) == []
    assert check(after, Gate(min=after.score, max_regression=1), baseline=before)
    assert not check(after, Gate(min=after.score + 0.01))


def test_a_resampler_of_the_wrong_shape_is_reported():
    class Flat(Losses):
        def aggregate(self, results):
            return {"worst": max(result.metrics["loss"] for result in results)}

        def make_resampler(self, results, metrics):
            return lambda weights: weights.max(axis=1)

    evaluation = scored([ts.GroundTruth()] * 8, [Amount(n) for n in range(8)], Flat())
    with pytest.raises(ts.TruthsetError, match=r"Flat.make_resampler.*\(20, 1\) here, not \(20,\)"):
        interval(evaluation, "worst", draws=20)


def test_settings_take_numpys_numbers_and_errors_name_their_parameter():
    evaluation = of_task("multiclass")
    given = {"draws": np.int32(20), "seed": np.uint8(1), "confidence": np.float32(0.5)}
    assert interval(evaluation, **given) == interval(evaluation, draws=20, seed=1, confidence=0.5)
    assert Gate(min=np.int64(1), label=np.int64(3)) == Gate(min=1.0, label="3")
    for parameter, call in [
        ("draws", lambda: compare(evaluation, evaluation, draws=True)),
        ("limit", lambda: weak_slices(evaluation, limit=0)),
        ("max_failures", lambda: check(evaluation, Gate(min=0), max_failures=-1)),
        ("min_samples", lambda: Gate(min=0, min_samples=None)),
        ("lower_is_better", lambda: weak_slices(evaluation, lower_is_better="yes")),
    ]:
        with pytest.raises(ParameterError) as caught:
            call()
        assert caught.value.parameter == parameter


@dataclass(frozen=True)
class Marks(workflow.MetricsTestSample):
    error: int


@dataclass(frozen=True)
class Totals(workflow.MetricsTestCase):
    mean_error: float
    asked: int


def by_function(questions, solutions, replies, test_cases):
    marks = [Marks(abs(a.value - b.value)) for a, b in zip(solutions, replies, strict=True)]
    totals = [
        (case, Totals(mean(one.error for one in own), len(questions)))
        for case, *_, own in test_cases.iter(questions, solutions, replies, marks)
    ]
    return workflow.EvaluationResults(list(zip(questions, marks, strict=True)), totals)


class ByClass(workflow.Evaluator):
    def compute_test_sample_metrics(self, test_case, inferences, configuration=None):
        return [(asked, Marks(abs(a.value - b.value))) for asked, a, b in inferences]

    def compute_test_case_metrics(self, test_case, inferences, metrics, configuration=None):
        return Totals(mean(one.error for one in metrics), len(inferences))


@pytest.mark.parametrize("evaluator", [by_function, ByClass()])
def test_a_workflows_evaluator_is_given_every_copy_of_a_sample(evaluator):
    pairs = quiz.pairs(*range(0, 40, 2), parity="even") + quiz.pairs(*range(1, 40, 2), parity="odd")
    suite = quiz.TestSuite("sums", test_cases=[quiz.TestCase("all", test_samples=pairs)])
    workflow.test(quiz.Model("sloppy", quiz.Solver()), suite, evaluator)
    workflow.test(quiz.Model("exact", lambda one: quiz.Reply(2 * one.number)), suite, evaluator)
    sloppy, exact = (ts.Store().evaluation(one, evaluator=evaluator) for one in ("sloppy", "exact"))
    weights = Bootstrap().weights(np.arange(40), 0, 4)
    drawn = make_statistic(sloppy, [MetricKey("mean_error"), MetricKey("asked")]).compute(weights)
    errors = [one.metrics["error"] for one in sloppy]
    assert drawn.tolist() == [[pytest.approx(times @ errors / 40), 40] for times in weights]

    assert intervals(sloppy, draws=50)["mean_error"].value == 0.5
    assert compare(sloppy, exact, "mean_error", draws=50).verdict == "better"
    assert weak_slices(sloppy, "mean_error", draws=20)[0].where == "parity = 'odd'"
    with pytest.raises(ts.TruthsetError, match=r"name a metric.*'mean_error'.*'metrics\.error'"):
        interval(sloppy)

    # Stored numbers and the samples' own metrics need no evaluator.
    sloppy, exact = map(ts.Store().evaluation, ("sloppy", "exact"))
    assert len(compare(sloppy, exact, "metrics.error", draws=50).fixed) == 20
    for case in None, "all":
        gate = Gate("mean_error", max=0.1, max_regression=0, case=case)
        assert check(exact, gate, baseline=sloppy)
        assert len(check(sloppy, gate, baseline=exact).failures) == 2
    with pytest.raises(ts.TruthsetError, match="evaluator="):
        interval(sloppy, "mean_error")
