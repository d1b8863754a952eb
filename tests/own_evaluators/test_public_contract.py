"""An evaluator written with public names alone gets all that a built-in one does."""

import os
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pytest

import truthset as ts
from support import highway
from truthset import analysis
from truthset._core import tasks
from truthset._core.results.run_data import RunInfo
from truthset.evaluators import (
    AggregateMeasures,
    Batch,
    BatchResult,
    DetectionEvaluator,
    ErrorAnalysis,
    MatchColumns,
    ObjectFields,
    Results,
    with_subclass_measures,
)
from truthset.matching import match
from truthset.measures import Computed, Sum


@dataclass(frozen=True)
class Grade(ts.GroundTruth):
    grade: int


@dataclass(frozen=True)
class Guess(ts.Inference):
    grade: int


TRUE, GUESSED = np.random.default_rng(0).integers(0, 4, (2, 60))
GAPS = abs(TRUE - GUESSED)
CASE = ts.TestCase("essays", [(ts.Text(f"{n:02}"), Grade(int(g))) for n, g in enumerate(TRUE)])
GUESSES = ts.Predictions("grader", [Guess(int(grade)) for grade in GUESSED])


def gaps_of(whole):
    states = whole.matches.array.field("state")
    return whole.cached("gaps", lambda: np.frombuffer(b"".join(states.to_pylist()), np.int64))


def score_grades(batch, ignored=None):
    true, guessed = (
        side.array.field("grade").to_numpy() for side in (batch.ground_truths, batch.inferences)
    )
    gaps, first = abs(true - guessed), np.zeros(len(batch), int)
    matches = MatchColumns(
        source_field="grade",
        source_index=first,
        source_label=guessed,
        target_field="grade",
        target_index=first,
        target_label=true,
        label_names=list("0123"),
        affinity=1 / (1 + gaps),
        score=gaps == 0,
        ignored=ignored,
        state=gaps[:, None],
    )
    metrics = {"batch_size": np.full(len(batch), len(batch))}
    return BatchResult.from_arrays(batch, scores=gaps == 0, metrics=metrics, matches=matches)


class GradeErrors(ErrorAnalysis):
    error_types = ("near", "far")

    def errors(self):
        gaps = gaps_of(self.results.whole)
        matches = replace(self.matches, kind_names=self.error_types, kinds=(gaps > 1) * 1)
        return matches.take(gaps > 0).within(self.results)

    def gains(self):
        counts = (int(self.errors().has_kind(name).sum()) for name in self.error_types)
        return [(count, count / len(self.results)) for count in counts]

    def object_fields(self):
        batch = self.results.whole.batch
        return tuple(
            ObjectFields(np.arange(len(batch)), {"grade": side.array.field("grade")}, frozenset())
            for side in (batch.inferences, batch.ground_truths)
        )

    def restrict(self, sources, targets):
        return score_grades(self.results.whole.batch, ignored=~targets)


class Grades(ts.Evaluator):
    score_metric = "close"
    batch_splitting = "never"
    resampled = 0

    def __init__(self, tolerance=0):
        self._tolerance = tolerance

    def required_configuration(self):
        return {"tolerance": self._tolerance}

    @AggregateMeasures
    def measures(self):
        return {"close": Computed(lower_is_better=False)}

    def evaluate_sample(self, *row):
        return score_grades(Batch.from_sample(*row))[0]

    def evaluate_batch(self, batch):
        return score_grades(batch)

    @with_subclass_measures(not_averaged=["batch_size"])
    def aggregate(self, results):
        return {"close": self._is_close(Results.of(results)).mean() if len(results) else None}

    def make_resampler(self, results, metrics):
        Grades.resampled += 1
        is_close = self._is_close(results)
        return lambda counts: (counts @ is_close / counts.sum(axis=1))[:, None]

    def explain_errors(self, results):
        return GradeErrors(results)

    def _is_close(self, results):
        return gaps_of(results.whole)[results.rows] <= self._tolerance


class SlowGrades(Grades):
    def make_resampler(self, results, metrics):
        return None


TASK = ts.Task("grades", evaluator=Grades)


@pytest.fixture
def registered(tmp_path, monkeypatch):
    info = tmp_path / "site" / "grades-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: grades\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[truthset.tasks]\ngrades = {__name__}:TASK\n")
    monkeypatch.syspath_prepend(info.parent)
    tasks.entry_points.cache_clear()
    yield
    tasks.entry_points.cache_clear()


@pytest.fixture(params=["in memory", "reopened with the evaluator", "reopened by its task"])
def evaluation(request):
    if request.param == "reopened by its task":
        request.getfixturevalue("registered")
    made = ts.evaluate(GUESSES, CASE, Grades(1), store=ts.Store())
    if request.param == "in memory":
        return made
    given = Grades(1) if request.param == "reopened with the evaluator" else None
    return ts.Store().evaluation(made.id, evaluator=given)


def test_columns_give_objects_slices_and_sql(evaluation):
    gap = int(GAPS[3])
    expected = ts.Match(int(GUESSED[3]), int(TRUE[3]), 1 / (1 + gap), gap == 0)
    assert evaluation[3].matches == [expected]
    assert evaluation.where("text < '20'").metrics == {"close": (GAPS[:20] <= 1).mean()}
    query = "SELECT count(*) FROM matches WHERE source_label = target_label AND status = 'matched'"
    assert evaluation.sql(query).fetchall() == [((GAPS == 0).sum(),)]


def test_the_resampler_is_used_and_agrees_with_aggregate(evaluation):
    before = Grades.resampled
    fast = analysis.interval(evaluation, draws=50)
    assert Grades.resampled > before
    slow = analysis.interval(ts.evaluate(GUESSES, CASE, SlowGrades(1)), draws=50)
    assert (fast.low, fast.high) == pytest.approx((slow.low, slow.high))


def test_its_own_error_types_and_object_slices(evaluation):
    types = analysis.error_types(evaluation.where("text < '20'"))
    assert {name: kind.count for name, kind in types.items()} == {
        "near": (GAPS[:20] == 1).sum(),
        "far": (GAPS[:20] > 1).sum(),
    }
    errors = evaluation.sql("SELECT count(*) FROM errors").fetchall()
    assert errors == [((GAPS > 0).sum(),)]
    top = analysis.where_objects(evaluation, "grade = 3")
    assert [not result.matches[0].ignored for result in top] == (TRUE == 3).tolist()


def test_a_subclass_of_a_registered_evaluator_adds_measures(registered):
    class Counted(Grades):
        measures = {"total": Sum("seen")}

        def __init__(self):
            super().__init__(tolerance=2)

        def evaluate_sample(self, *row):
            result = super().evaluate_sample(*row)
            return replace(result, metrics=result.metrics | {"seen": 1, "two": 2})

    class Doubled(Counted):
        def aggregate(self, results):
            metrics = super().aggregate(results)
            return {**metrics, "twice": 2 * metrics["total"]}

    made = ts.evaluate(GUESSES, CASE, Counted(), store=ts.Store())
    expected = {"close": (GAPS[:20] <= 2).mean(), "total": 20, "two": 2}
    assert ts.Store().evaluation(made.id).where("text < '20'").metrics == expected
    doubled = ts.evaluate(GUESSES, CASE, Doubled()).where("text < '20'")
    assert doubled.metrics == expected | {"twice": 40}


@pytest.mark.parametrize(
    ("splitting", "is_split"), [("always", True), ("across_machines", False), ("never", False)]
)
def test_a_batch_is_split_only_as_declared(splitting, is_split):
    evaluator = Grades()
    evaluator.batch_splitting = splitting
    evaluation = ts.evaluate(GUESSES, CASE, evaluator, workers=2)
    assert (evaluation[0].metrics["batch_size"] < len(CASE)) == is_split
    assert evaluation.score == (GAPS == 0).mean()


def test_a_subclass_that_scores_single_samples_is_split_again():
    class Each(Grades):
        def evaluate_sample(self, *row):
            return replace(super().evaluate_sample(*row), metrics={"process": os.getpid()})

    evaluation = ts.evaluate(GUESSES, CASE, Each(), workers=2)
    assert os.getpid() not in {result.metrics["process"] for result in evaluation}


def test_shards_of_an_evaluator_that_is_never_split_are_scored_again():
    shards = [
        ts.evaluate(ts.Predictions("grader", list(GUESSES)[n::2]), CASE[n::2], Grades())
        for n in (0, 1)
    ]
    assert {result.metrics["batch_size"] for result in ts.merge(shards)} == {len(CASE)}


def test_an_unknown_way_of_splitting_is_refused():
    evaluator = Grades()
    evaluator.batch_splitting = False
    with pytest.raises(ts.TruthsetError, match="batch_splitting cannot be False"):
        ts.evaluate(GUESSES, CASE, evaluator)


@pytest.mark.parametrize("convert", [list, np.array, pa.array])
def test_columns_may_be_lists_or_numpy_or_arrow_arrays(convert):
    matches = MatchColumns(
        source_field=convert(["grade"] * 3),
        source_index=convert([0, -1, -1]),
        source_label=convert(["a", "b", "c"]),
        target_value=convert([1.5, 2.5, 3.5]),
        affinity=convert([1, 0, 0]),
        score=convert([0.5, 0, np.nan]),
        ignored=convert([False, False, True]),
        metrics={"note": convert(["x", "y", "z"])},
    )
    batch = Batch.from_sample(ts.Text(""), Grade(1), Guess(2))
    metrics = {"small": convert(np.uint8([7])), "undefined": convert([np.nan])}
    (result,) = BatchResult.from_arrays(batch, metrics=metrics, matches=matches, match_counts=[3])
    assert (result.score, result.metrics["small"]) == (None, 7)
    assert result.metrics.get("undefined") is None
    assert result.matches == [
        ts.Match(2, 1.5, 1, 0.5, {"note": "x"}),
        ts.Match(None, 2.5, 0, 0, {"note": "y"}),
        ts.Match(None, 3.5, 0, None, {"note": "z"}, ignored=True),
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"affinity": [1, 1]}, "affinity must have a row for each match, which is 1, but it has 2"),
        ({"affinity": [np.nan]}, "affinity must be a number"),
        ({"source_index": [-1]}, "row 0 has no source and no target"),
        ({"source_field": None}, "source_index needs source_field"),
        ({"source_label": [2]}, "source_label must be text"),
        ({"source_label": [2], "label_names": ["a"]}, "source_label 2 is beyond label_names"),
    ],
)
def test_inconsistent_match_columns_are_refused(changes, message):
    columns = {"source_field": "grade", "source_index": [0], "affinity": [0]} | changes
    batch = Batch.from_sample(ts.Text(""), Grade(1), Guess(2))
    with pytest.raises(ts.TruthsetError, match=message):
        BatchResult.from_arrays(batch, matches=MatchColumns(**columns))


class OwnDetection(ts.Evaluator):
    task = "detection"

    def evaluate_sample(self, sample, ground_truth, inference):
        return ts.SampleResult(match(inference.objects, ground_truth.objects))

    def aggregate(self, results):
        return {"samples": len(results)}


class CountingDetection(DetectionEvaluator):
    def aggregate(self, results):
        return {**super().aggregate(results), "samples": len(results)}


def stored_in_first_format(evaluator, folder):
    """The first format recorded no base class."""
    to_json = RunInfo.to_json

    def without_base(info):
        return {name: value for name, value in to_json(info).items() if name != "aggregation"}

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RunInfo, "to_json", without_base)
        return ts.evaluate(*highway()[::-1], evaluator, store=folder)


def test_an_evaluator_filed_under_a_built_in_task_keeps_its_confusion_matrix(tmp_path):
    current = ts.evaluate(*highway()[::-1], OwnDetection(), store=tmp_path)
    for made in current, stored_in_first_format(OwnDetection(), tmp_path):
        reopened = ts.Store(tmp_path).evaluation(made.id)
        assert analysis.confusion_matrix(reopened).plot == analysis.confusion_matrix(made).plot


def test_a_subclass_in_the_first_format_is_not_analysed_without_its_base(tmp_path):
    made = stored_in_first_format(CountingDetection(), tmp_path)
    with pytest.raises(ts.TruthsetError, match="evaluator=CountingDetection"):
        analysis.confusion_matrix(ts.Store(tmp_path).evaluation(made.id))
